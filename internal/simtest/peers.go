package simtest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
)

var errUnreachable = errors.New("no route to host")

// Team is managers that are each other's peers, with the network between them.
type Team struct {
	World   *World
	Members []*Manager
	Down    bool          // the network carries nothing
	Delay   time.Duration // of a message

	nodes []string
	keys  []*keyStore
}

// NewTeam prepares a manager for each of the named nodes.
func (w *World) NewTeam(nodes ...string) *Team {
	t := &Team{World: w, Members: make([]*Manager, len(nodes)), Delay: 2 * time.Millisecond, nodes: nodes}
	for range nodes {
		t.keys = append(t.keys, &keyStore{})
	}
	return t
}

// Start runs a member, with the keys that it last stored. A nil log starts a new one.
func (t *Team) Start(i int, log *Log, config actors.Config) *Manager {
	t.World.T.Helper()
	if log == nil {
		log = &Log{}
		log.Fabric().Position.Log = fmt.Sprintf("%016x", t.World.Loop.Rand().Uint64())
	}
	k := &link{Team: t}
	config.Keys, config.Peers = t.keys[i], &actors.Peers{Addresses: t.nodes, Self: i, Link: k, Log: log}
	k.self = t.World.Start(t.nodes[i], log, config)
	t.Members[i] = k.self
	return k.self
}

// Keys is what a member has stored.
func (t *Team) Keys(i int) policy.Keyring { return t.keys[i].ring }

type keyStore struct{ ring policy.Keyring }

func (s *keyStore) Load() (policy.Keyring, error)  { return s.ring, nil }
func (s *keyStore) Save(ring policy.Keyring) error { s.ring = ring; return nil }

// Adopt implements actors.Replica.
func (l *Log) Adopt(f *fabric.Fabric) {
	l.abandoned = max(l.abandoned, l.model.Position.Epoch)
	l.Events, l.base, l.replay, *l.model = nil, f, nil, *f.Fork()
}

// Abandoned implements actors.Replica.
func (l *Log) Abandoned() uint32 { return l.abandoned }

// since returns the events after a position, if that is in the log.
func (l *Log) since(at events.Position) ([]events.Event, bool) {
	if l.base != nil && l.base.Position == at {
		return l.Events, true
	}
	i, found := slices.BinarySearchFunc(l.Events, at.Seq, func(e events.Event, seq uint64) int { return int(e.Seq) - int(seq) })
	if !found || l.Events[i].Position != at {
		return nil, false
	}
	return l.Events[i+1:], true
}

type link struct {
	*Team
	self *Manager
}

func (k *link) reach(peer int) *Manager {
	if m := k.Members[peer]; m != nil && !m.Stopped && !k.Down && !m.Paused() {
		return m
	}
	return nil
}

func (k *link) Greet(peer int, own actors.Greeting, done func(actors.Greeting, error)) {
	l := k.World.Loop
	patience := l.After(time.Second, func() { k.self.process.run(func() { done(actors.Greeting{}, errUnreachable) }) })
	l.After(k.Delay, func() {
		answer := func(theirs actors.Greeting, err error) {
			if patience.Pending() {
				patience.Stop()
				l.After(k.Delay, func() { k.self.process.run(func() { done(theirs, err) }) })
			}
		}
		if m := k.reach(peer); m != nil {
			m.process.run(func() { m.Hear(own, answer) })
		} else {
			answer(actors.Greeting{}, errUnreachable)
		}
	})
}

func (k *link) Follow(peer int, after events.Position, into actors.Feed) (stop func()) {
	stopped := false
	var pull func()
	pull = func() {
		m := k.reach(peer)
		if stopped || k.self.Stopped {
			return
		} else if m == nil {
			into.End(errUnreachable)
			return
		}
		news, continues := m.Log.since(after)
		if after = m.Log.Fabric().Position; !continues {
			into.Adopt(m.Snapshot())
		}
		for _, e := range news {
			into.Mirror(e)
		}
		k.World.Loop.After(5*k.Delay, func() { k.self.process.run(pull) })
	}
	k.World.Loop.After(k.Delay, func() { k.self.process.run(pull) })
	return func() { stopped = true }
}
