package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// Keys says where the secrets are, and how ports guard their M_Key. A key without a file stays as it was.
type Keys struct {
	MKeyFile   string  `json:"m-key-file,omitzero"`
	SMKeyFile  string  `json:"sm-key-file,omitzero"`
	SAKeyFile  string  `json:"sa-key-file,omitzero"`
	Protection *uint8  `json:"protection,omitzero"`
	Lease      *uint32 `json:"lease,omitzero"` // seconds
}

// Check says what is out of range.
func (k Keys) Check() error {
	if k.MKeyFile == "" && (k.Protection != nil || k.Lease != nil) {
		return fmt.Errorf("protection and lease guard an M_Key: add m-key-file")
	}
	return cmp.Or(atMost("protection", valueOf(k.Protection), 3), atMost("lease", valueOf(k.Lease), math.MaxUint16))
}

// Guard is the protection level and lease. By default a port hides its key from
// those who lack it, and opens up a minute after a wrong one if no manager is left to know the right one.
func (k Keys) Guard() (protection uint8, lease uint16) {
	return *cmp.Or(k.Protection, new(uint8(1))), uint16(*cmp.Or(k.Lease, new(uint32(60))))
}

// Secrets are the keys that a configuration gives. Nil is one that it leaves alone.
type Secrets struct{ MKey, SMKey, SAKey *mad.Key }

// SAKey is the name of the administrator's key.
const SAKey = "SA_Key"

// keptMKeys is as many as one request's retries can try four times each.
const keptMKeys = 4

// Keyring is the keys that a manager knows.
type Keyring struct {
	Generation int       // rises with each change, and names it in events
	MKeys      []mad.Key // the one to set, then earlier ones, which ports that were away may hold
	SMKey      mad.Key   // zero for the well-known one
	SAKey      mad.Key
}

// MKey is the one that ports should hold.
func (r Keyring) MKey() mad.Key {
	if len(r.MKeys) == 0 {
		return 0
	}
	return r.MKeys[0]
}

// Knowing returns a ring that also tries the keys which another manager may have set, or that sets its newest
// for want of another. The earlier ones take only the room that is left. It reports whether any is new.
func (r Keyring) Knowing(keys ...mad.Key) (_ Keyring, changed bool) {
	for i, key := range keys {
		switch {
		case key == 0 || slices.Contains(r.MKeys, key):
		case i == 0:
			r.MKeys, changed = slices.Insert(slices.Clone(r.MKeys), min(1, len(r.MKeys)), key)[:min(len(r.MKeys)+1, keptMKeys)], true
		case len(r.MKeys) > 0 && len(r.MKeys) < keptMKeys:
			r.MKeys, changed = append(slices.Clip(r.MKeys), key), true
		}
	}
	return r, changed
}

// Following returns a master's ring, which also tries r's M_Keys. It reports whether that changes the keys in force.
func (r Keyring) Following(master Keyring) (Keyring, bool) {
	if len(master.MKeys) == 0 {
		master.MKeys = r.MKeys // it leaves the ports' keys alone
	}
	switch {
	case master.MKey() != r.MKey() || master.SMKey != r.SMKey || master.SAKey != r.SAKey:
	case len(master.MKeys) > 1:
		return r.Knowing(master.MKeys[1:]...)
	default:
		return r, false
	}
	master, _ = master.Knowing(r.MKeys...)
	return master, true
}

// With returns the ring that has the given secrets, and names those that are new.
func (r Keyring) With(s Secrets) (next Keyring, changed []string) {
	next = r
	if s.MKey != nil && *s.MKey != r.MKey() {
		// A port without a key accepts any, so zero is not worth remembering.
		earlier := slices.DeleteFunc(slices.Clone(r.MKeys), func(k mad.Key) bool { return k == *s.MKey || k == 0 })
		next.MKeys, changed = append([]mad.Key{*s.MKey}, earlier[:min(len(earlier), keptMKeys-1)]...), append(changed, "M_Key")
	}
	if s.SMKey != nil && *s.SMKey != r.SMKey {
		next.SMKey, changed = *s.SMKey, append(changed, "SM_Key")
	}
	if s.SAKey != nil && *s.SAKey != r.SAKey {
		next.SAKey, changed = *s.SAKey, append(changed, SAKey)
	}
	if changed != nil {
		next.Generation++
	}
	return next, changed
}
