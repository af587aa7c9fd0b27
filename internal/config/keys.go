package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

const keysVersion = 1

// KeyStore keeps a manager's keys in its state folder, in a file that only the owner can read.
type KeyStore string

// PlainKeys is a ring for the store or for a peer. It has the keys as GUIDs, since a mad.Key refuses to be written.
type PlainKeys struct {
	Version    int        `json:"version"`
	Generation int        `json:"generation"`
	MKeys      []mad.GUID `json:"m_keys"`
	SMKey      mad.GUID   `json:"sm_key"`
	SAKey      mad.GUID   `json:"sa_key"`
}

// sealedKeys is the file. Without the checksum, a flipped bit would be set on every port as a new key.
type sealedKeys struct {
	Keys     json.RawMessage `json:"keys"`
	Checksum uint32          `json:"crc32"`
}

var errKeysDamaged = errors.New("is damaged")

func (s KeyStore) path() string { return filepath.Join(string(s), "keys.json") }

// Load returns the keys that were last saved, if any were.
func (s KeyStore) Load() (policy.Keyring, error) {
	var stored sealedKeys
	var plain PlainKeys
	text, err := os.ReadFile(s.path())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return policy.Keyring{}, nil
	case err != nil:
		return policy.Keyring{}, err
	case json.Unmarshal(text, &stored) != nil || stored.Keys == nil || stored.Checksum != crc32.ChecksumIEEE(stored.Keys): // the error might quote a key
		return policy.Keyring{}, fmt.Errorf("%s %w: restore it, or give the key that the ports hold in m-key-file; if they hold none, remove it", s.path(), errKeysDamaged)
	case json.Unmarshal(stored.Keys, &plain) != nil || plain.Version != keysVersion:
		return policy.Keyring{}, fmt.Errorf("%s is of a later release: upgrade Weft", s.path())
	}
	return plain.Ring(), nil
}

// SetAsideIfDamaged renames a damaged store, and returns its new path. If that fails, Load goes on saying what is wrong.
func (s KeyStore) SetAsideIfDamaged() (kept string) {
	kept = fmt.Sprintf("%s.damaged.%d", s.path(), time.Now().UnixNano())
	if _, err := s.Load(); !errors.Is(err, errKeysDamaged) || os.Rename(s.path(), kept) != nil {
		return ""
	}
	return kept
}

// Ring hides the keys again.
func (p PlainKeys) Ring() policy.Keyring {
	ring := policy.Keyring{Generation: p.Generation, SMKey: mad.Key(p.SMKey), SAKey: mad.Key(p.SAKey)}
	for _, key := range p.MKeys {
		ring.MKeys = append(ring.MKeys, mad.Key(key))
	}
	return ring
}

// Reveal makes a ring fit to be written.
func Reveal(ring policy.Keyring) PlainKeys {
	p := PlainKeys{Version: keysVersion, Generation: ring.Generation, SMKey: mad.GUID(ring.SMKey), SAKey: mad.GUID(ring.SAKey)}
	for _, key := range ring.MKeys {
		p.MKeys = append(p.MKeys, mad.GUID(key))
	}
	return p
}

// Save returns once the keys would outlast a power cut. A crash leaves the old ones or the new.
func (s KeyStore) Save(ring policy.Keyring) error {
	file, err := os.CreateTemp(string(s), ".keys-*") // mode 0600
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	keys, _ := json.Marshal(Reveal(ring)) // numbers always encode
	if err := errors.Join(json.NewEncoder(file).Encode(sealedKeys{keys, crc32.ChecksumIEEE(keys)}), file.Sync(), file.Close()); err != nil {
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
