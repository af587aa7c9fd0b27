package replay

import (
	"encoding/json"
	"sync/atomic"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/capture"
	"github.com/weft-fabric/weft/transport/mad"
)

// settings is a manager's Config as it is recorded. Every key is a stand-in.
type settings struct {
	Manager     actors.Config  `json:"manager"`
	Policy      *configuration `json:"policy"`
	PolicyError failure        `json:"policy_error"`
	MKey        mad.GUID       `json:"m_key"`
	SAKey       mad.GUID       `json:"sa_key"`
	Stored      storedKeys     `json:"stored"`
	Peers       *team          `json:"peers,omitzero"`
}

type storedKeys struct {
	Generation int        `json:"generation"`
	MKeys      []mad.GUID `json:"m_keys"`
	SMKey      mad.GUID   `json:"sm_key"`
	SAKey      mad.GUID   `json:"sa_key"`
}

func redactKeys(ring policy.Keyring, r *capture.Redactor) storedKeys {
	s := storedKeys{Generation: ring.Generation, SMKey: r.Key(ring.SMKey), SAKey: r.Key(ring.SAKey)}
	for _, key := range ring.MKeys {
		s.MKeys = append(s.MKeys, r.Key(key))
	}
	return s
}

func (s storedKeys) restore() policy.Keyring {
	ring := policy.Keyring{Generation: s.Generation, SMKey: mad.Key(s.SMKey), SAKey: mad.Key(s.SAKey)}
	for _, key := range s.MKeys {
		ring.MKeys = append(ring.MKeys, mad.Key(key))
	}
	return ring
}

func encodeConfig(c actors.Config, ring policy.Keyring, r *capture.Redactor) []byte {
	s := settings{
		Manager: c, Policy: redact(c.Policy, r), PolicyError: failure{c.PolicyError}, MKey: r.Key(c.MKey), SAKey: r.Key(c.SA.Key),
		Stored: redactKeys(ring, r),
	}
	if p := c.Peers; p != nil {
		s.Peers = &team{p.Addresses, p.Self, p.Log.Abandoned()}
	}
	text, _ := json.Marshal(&s) // a field that JSON cannot hold would fail every test of this package
	return text
}

func decodeConfig(text []byte, peers *playedPeers) (c actors.Config, err error) {
	var s settings
	if err := json.Unmarshal(text, &s); err != nil {
		return c, err
	}
	keys := &keyStore{}
	keys.ring.Store(new(s.Stored.restore()))
	if c = s.Manager; s.Peers != nil {
		peers.abandoned, c.Peers = s.Peers.Abandoned, &actors.Peers{Addresses: s.Peers.Addresses, Self: s.Peers.Self, Link: peers, Log: peers}
	}
	c.MKey, c.SA.Key, c.Keys, c.PolicyError = mad.Key(s.MKey), mad.Key(s.SAKey), keys, s.PolicyError.err
	c.Policy, err = s.Policy.restore()
	return c, err
}

// configuration is a configuration file as it is recorded.
type configuration struct {
	*events.PolicyApplied
	Secrets [3]*mad.GUID `json:"secrets"`
}

func secretsOf(c *config.Config) [3]**mad.Key {
	return [...]**mad.Key{&c.Secrets.MKey, &c.Secrets.SMKey, &c.Secrets.SAKey}
}

func redact(c *config.Config, r *capture.Redactor) *configuration {
	if c == nil {
		return nil
	}
	recorded := &configuration{PolicyApplied: c.Record()}
	for i, key := range secretsOf(c) {
		if *key != nil {
			recorded.Secrets[i] = new(r.Key(**key))
		}
	}
	return recorded
}

func (c *configuration) restore() (*config.Config, error) {
	if c == nil {
		return nil, nil
	}
	restored, err := config.Recorded(c.PolicyApplied)
	for i, key := range secretsOf(restored) {
		if c.Secrets[i] != nil {
			*key = new(mad.Key(*c.Secrets[i]))
		}
	}
	return restored, err
}

// keyStore remembers what a store holds, so that a new manager need not wait for the disk. In replay there is no store.
type keyStore struct {
	store actors.KeyStore
	ring  atomic.Pointer[policy.Keyring]
}

func (k *keyStore) last() (ring policy.Keyring) {
	if known := k.ring.Load(); known != nil {
		ring = *known
	}
	return ring
}

func (k *keyStore) Load() (policy.Keyring, error) {
	if k.ring.Load() != nil {
		return k.last(), nil
	}
	ring, err := k.store.Load()
	k.ring.Store(&ring)
	return ring, err
}

func (k *keyStore) Save(ring policy.Keyring) (err error) {
	if k.store != nil {
		err = k.store.Save(ring)
	}
	if err == nil {
		k.ring.Store(&ring)
	}
	return err
}
