package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

const keysVersion = 1

// KeyStore keeps a manager's keys in its state folder, in a file that only the owner can read.
type KeyStore string

// storedKeys has the keys as GUIDs, since a mad.Key refuses to be written.
type storedKeys struct {
	Version    int        `json:"version"`
	Generation int        `json:"generation"`
	MKeys      []mad.GUID `json:"m_keys"`
	SMKey      mad.GUID   `json:"sm_key"`
	SAKey      mad.GUID   `json:"sa_key"`
}

func (s KeyStore) path() string { return filepath.Join(string(s), "keys.json") }

// Load returns the keys that were last saved, if any were.
func (s KeyStore) Load() (policy.Keyring, error) {
	var stored storedKeys
	text, err := os.ReadFile(s.path())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return policy.Keyring{}, nil
	case err != nil:
		return policy.Keyring{}, err
	case json.Unmarshal(text, &stored) != nil || stored.Version != keysVersion: // the error might quote a key
		return policy.Keyring{}, fmt.Errorf("%s is damaged, or of a later release: restore it, or remove it and give the keys that the ports hold", s.path())
	}
	ring := policy.Keyring{Generation: stored.Generation, SMKey: mad.Key(stored.SMKey), SAKey: mad.Key(stored.SAKey)}
	for _, key := range stored.MKeys {
		ring.MKeys = append(ring.MKeys, mad.Key(key))
	}
	return ring, nil
}

// Save returns once the keys would outlast a power cut. A crash leaves the old ones or the new.
func (s KeyStore) Save(ring policy.Keyring) error {
	stored := storedKeys{Version: keysVersion, Generation: ring.Generation, SMKey: mad.GUID(ring.SMKey), SAKey: mad.GUID(ring.SAKey)}
	for _, key := range ring.MKeys {
		stored.MKeys = append(stored.MKeys, mad.GUID(key))
	}
	file, err := os.CreateTemp(string(s), ".keys-*") // mode 0600
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(stored), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), s.path()); err != nil {
		return err
	}
	folder, err := os.Open(string(s))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
