package actors

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const causeKey = "key"

var errKeyMismatch = errors.New("M_Key mismatch: it holds a key that Weft does not know; put that key in m-key-file, or restart the device")

// KeyStore keeps keys where no event, log or capture shows them.
type KeyStore interface {
	Load() (policy.Keyring, error)

	// Save is called off the loop. No port is given a key until it has returned nil for it.
	Save(policy.Keyring) error
}

// keys are the manager's secrets. Earlier M_Keys are tried on a port that does
// not answer to the newest, so a rotation can stop at any point and be taken up again.
type keys struct {
	*Manager
	policy.Keyring
	unsaved []string  // what the manager started with, and the store lacks
	stored  []mad.Key // the M_Keys that it had then
}

func newKeys(m *Manager, secrets policy.Secrets) (k *keys, err error) {
	k = &keys{Manager: m}
	if m.config.MKey != 0 {
		secrets.MKey = &m.config.MKey
	}
	if m.config.Keys != nil && !m.config.Observe {
		k.Keyring, err = m.config.Keys.Load()
	}
	k.stored = k.MKeys
	k.Keyring, k.unsaved = k.With(secrets)
	return k, err
}

func (m *Manager) smKey() mad.Key { return cmp.Or(m.keys.SMKey, m.publicSMKey()) }

// publicSMKey is the SM_Key that OpenSM, or opa-fm, uses unless told otherwise. Each ignores managers that have another.
func (m *Manager) publicSMKey() mad.Key {
	if m.wire() == mad.OmniPath {
		return 0
	}
	return 1
}

// secure stores the keys that the manager started with, before anything is written.
// Failing that, the fabric is managed with the M_Keys that it had.
func (k *keys) secure(then func()) {
	k.save(k.Keyring, k.unsaved, func(err error) {
		if k.unsaved = nil; err != nil {
			k.MKeys = k.stored
			k.raise(events.Port{}, causePolicy, fmt.Sprintf("%v; once that is mended, run `weft apply`", err))
		}
		then()
	})
}

// save stores a ring if some of its keys are new.
func (k *keys) save(ring policy.Keyring, renewed []string, done func(error)) {
	if renewed == nil || k.config.Observe {
		done(nil)
		return
	}
	if slices.Contains(renewed, policy.SAKey) {
		k.admin.logic.Distrust(k.model) // now, since a restart will not know that the key was new
	}
	k.standby.share(ring, func(err error) {
		if err != nil {
			done(err)
		} else {
			k.store(ring, renewed, done)
		}
	})
}

func (k *keys) store(ring policy.Keyring, renewed []string, done func(error)) {
	err := errors.New("there is no store for them")
	k.loop.Go(func() {
		if k.config.Keys != nil {
			err = k.config.Keys.Save(ring)
		}
	}, func() {
		if err != nil {
			done(fmt.Errorf("the new keys were not set, since they cannot be stored: %w", err))
			return
		}
		k.record(&events.KeysChanged{Keys: renewed, Generation: ring.Generation})
		done(nil)
	})
}

// agent is the way to a device whose key is not known yet. An observer never guesses.
func (k *keys) agent(via *dispatch.Device, port uint8) *dispatch.Device {
	agent := &dispatch.Device{Via: via, Port: port, MKey: k.MKey()}
	if len(k.MKeys) > 1 && !k.config.Observe {
		agent.Spare = slices.Clone(k.MKeys[1:])
	}
	return agent
}

// present has a manager that writes nothing use its newest keys.
func (k *keys) present() {
	for _, e := range k.discovery.owners {
		agent, fresh := e.socket().agent, k.agent(nil, 0)
		agent.MKey, agent.Spare = fresh.MKey, fresh.Spare
	}
}

// lock is an end port's M_Key and its guard.
type lock struct {
	key        mad.Key
	protection uint8
	lease      uint16
}

// lock plans a port's. A manager that never had a key leaves it alone.
func (k *keys) lock(held lock) lock {
	spec := k.governor.policy.Keys
	protection, lease := spec.Guard()
	switch {
	case len(k.MKeys) == 0:
		return held
	case k.MKey() == 0:
		return lock{}
	case spec.MKeyFile == "" && held.key != 0:
		protection, lease = held.protection, held.lease
	}
	return lock{k.MKey(), protection, lease}
}

// learnKey notes the key that an end port's PortInfo shows. A port shows zero to those who may not see it.
func (n *nodeActor) learnKey(num uint8) error {
	agent, shown := n.agent(num), n.seen[num].MKey
	switch {
	case agent == nil || shown == 0 || num != n.endPort(num) || n.manager.config.Observe:
	case shown == agent.MKey || slices.Contains(n.manager.keys.MKeys, shown):
		agent.MKey, agent.Spare = shown, nil
	default:
		return &smpError{num, mad.AttrPortInfo, uint32(num), errKeyMismatch}
	}
	return nil
}

// seekKey is learnKey, but a port that hid its key is asked again with each earlier one in
// turn, which costs no timeout and no violation, as a Set with the wrong key would.
func (n *nodeActor) seekKey(j *job, num uint8, tried int) {
	agent, seen := n.agent(num), &n.seen[num]
	if agent == nil || num != n.endPort(num) || !seen.hidesKey() || tried >= len(agent.Spare) {
		j.fail(n.learnKey(num))
		return
	}
	agent.MKey, agent.Spare = agent.Spare[0], slices.Concat(agent.Spare[1:], []mad.Key{agent.MKey})
	j.send(n.end(num).portInfo(), func(data []byte) {
		n.observe(num, n.dialect().decodePort(data))
		n.seekKey(j, num, tried+1)
	})
}

func (p *seenPort) hidesKey() bool { return p.MKeyProtectBits > 0 && p.MKey == 0 }

// straggler names a port that was not seen to take the newest M_Key, if there is one. It may be one that loss has put out of reach.
func (k *keys) straggler() string {
	for _, dev := range k.discovery.sorted() {
		for e := range dev.ends() {
			switch seen := e.seen(); {
			case e.socket().agent != nil && (!seen.known || seen.MKey != k.MKey()):
				return e.ref().String()
			case !e.isEndPort() && e.state() > mad.PortDown && !e.peer().valid():
				return fmt.Sprint("the device behind ", e.ref())
			}
		}
	}
	return ""
}

// blameKey explains a Set that got no answer from a port that answers Gets and hides its key.
func (n *nodeActor) blameKey(s smp, err error) error {
	if s.writes() && errors.Is(err, dispatch.ErrTimeout) && n.seen[n.endPort(s.port)].hidesKey() {
		return errKeyMismatch
	}
	return err
}

// refused follows a trap about a wrong M_Key. If Weft can reach the port, a word with the
// right key stops the lease that would open it. If not, the wrong key was Weft's own.
func (k *keys) refused(trap *events.Trap, issuer end) {
	d := k.discovery
	if issuer.valid() && issuer.socket().agent != nil {
		d.inspect(issuer.device, readPorts{issuer.num}, dispatch.Background)
		return
	}
	for _, e := range sortedEnds(d.blocked) {
		if at := k.locate(e); at.Valid() && k.model.Port(at).Peer == k.model.ByLID(trap.IssuerLID) && trap.Port.GUID != 0 {
			d.block(e, causeKey, fmt.Sprintf("%v, behind %v, cannot be managed: %v", trap.Port.Node, e.ref(), errKeyMismatch))
		}
	}
}
