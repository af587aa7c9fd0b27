package actors

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	greetEvery = 500 * time.Millisecond

	// A master that waits for a standby to catch up asks it this often.
	awaitEvery = 5 * time.Millisecond
)

// Peers are the Wefts that share one history. They have no say in who is master.
type Peers struct {
	Addresses []string // the same on each, with its own; at most config.MaxManagers
	Self      int
	Link      Link
	Log       Replica
}

// Link carries greetings and events between peers, which it knows by index. It calls back on the loop, and never at once.
type Link interface {
	// Greet has a peer's manager Hear a greeting, and returns its answer within a second or so.
	Greet(peer int, own Greeting, done func(Greeting, error))

	// Follow feeds a peer's events that follow a position. It starts from a snapshot if the position is zero, or not in its history.
	Follow(peer int, after events.Position, into Feed) (stop func())
}

// Feed takes a master's history.
type Feed interface {
	Adopt(*fabric.Fabric)
	Mirror(events.Event)
	End(error)
}

// Replica is what a Log must also do for a manager with peers.
type Replica interface {
	// Adopt replaces the content of the log's Fabric, and goes on from there.
	Adopt(*fabric.Fabric)

	// Abandoned is the highest epoch that Adopt has left behind.
	Abandoned() uint32
}

// Greeting is what peers tell each other. It holds secrets.
type Greeting struct {
	Port   mad.GUID
	Master bool
	Head   events.Position
	Keys   policy.Keyring `json:"-"`
}

// contact is what is known of a peer.
type contact struct {
	events.Peer
	index  int
	port   mad.GUID // from its last answer
	asking bool
	timer  *loop.Timer
}

func (s *standby) greeting() Greeting {
	g := Greeting{Port: s.election.own().GUID, Master: s.election.state == mad.SMMaster, Head: s.model.Position}
	if s.keys.unsaved == nil { // or else no port has them yet
		g.Keys = s.keys.Keyring
	}
	return g
}

// Hear takes a peer's greeting. It answers once any new key in it is stored.
func (m *Manager) Hear(theirs Greeting, answer func(Greeting, error)) {
	own := m.standby.greeting()
	m.standby.learn(theirs, func(err error) { answer(own, err) })
}

// introduce calls then once the peers have had a chance to give this manager the keys, without which it may read nothing.
func (s *standby) introduce(then func()) {
	if s == nil || s.introduced {
		then()
		return
	}
	s.introduced = true
	var heard barrier
	for _, c := range s.contacts {
		s.greet(c, heard.add())
	}
	heard.wait(then)
}

// greetAll keeps in touch with each peer, starting now.
func (s *standby) greetAll() {
	for _, c := range s.contacts {
		s.greet(c, func() {})
	}
}

func (s *standby) greet(c *contact, done func()) {
	if c.timer.Stop(); c.asking || s.stopped {
		return
	}
	own := s.greeting()
	c.asking = true
	s.config.Peers.Link.Greet(c.index, own, func(theirs Greeting, err error) {
		c.asking, c.timer = false, s.loop.After(greetEvery, func() { s.greet(c, func() {}) })
		if c.Peer = (events.Peer{Address: c.Address}); err != nil {
			c.Error = err.Error()
			done()
			return
		}
		c.port = theirs.Port
		ahead, behind := own.Head.Seq, theirs.Head.Seq
		if c.Master = theirs.Master; c.Master {
			ahead, behind, s.led = theirs.Head.Seq, s.model.Position.Seq, s.loop.Now()
		}
		if c.Lag = ahead - min(ahead, behind); own.Head.Log != theirs.Head.Log {
			c.Lag = ahead
		}
		if s.leads(theirs) {
			s.follow(c, own.Head, theirs.Head)
		}
		s.learn(theirs, func(error) { done() }) // after a failure, the next greeting tries again
	})
}

// knows reports whether a port is a peer's.
func (s *standby) knows(port mad.GUID) bool {
	return s != nil && slices.ContainsFunc(s.contacts, func(c *contact) bool { return c.port == port })
}

// ports lists those of the peers that are within reach.
func (s *standby) ports() (ports []end) {
	if s == nil {
		return nil
	}
	for _, c := range s.contacts {
		if at := s.discovery.owners[c.port]; at.valid() {
			ports = append(ports, at)
		}
	}
	return ports
}

// leads reports whether a greeting is from the master that this manager waits for.
func (s *standby) leads(g Greeting) bool {
	return s.following && g.Master && g.Port == s.master && s.master != 0
}

// await calls done when the peer on a port holds all of this manager's log so far, or is not likely to.
func (s *standby) await(port mad.GUID, patience time.Duration, done func(held bool)) {
	if s == nil {
		done(true)
		return
	}
	head := s.model.Position
	limit := s.loop.After(patience, func() { done(false) })
	var ask func(*contact)
	ask = func(c *contact) {
		s.config.Peers.Link.Greet(c.index, s.greeting(), func(theirs Greeting, err error) {
			switch at := theirs.Head; {
			case !limit.Pending() || err == nil && theirs.Port != port:
			case err == nil && at.Log == head.Log && at.Epoch == head.Epoch && at.Seq >= head.Seq:
				limit.Stop()
				done(true)
			case err == nil:
				s.loop.After(awaitEvery, func() { ask(c) })
			default:
				s.loop.After(pollEvery, func() { ask(c) })
			}
		})
	}
	for _, c := range s.contacts {
		ask(c)
	}
}

// share has the peers store keys before any is set. One that is not running fetches them when it starts.
func (s *standby) share(ring policy.Keyring, done func(error)) {
	if s == nil || s.following || s.keys.unsaved != nil && s.discovery.root.seen().MKey == ring.MKey() {
		done(nil)
		return
	}
	own := s.greeting()
	own.Keys = ring
	var asked barrier
	var holders []mad.GUID
	failures := make([]error, len(s.contacts))
	for i, c := range s.contacts {
		answered := asked.add()
		s.config.Peers.Link.Greet(c.index, own, func(theirs Greeting, err error) {
			if err == nil {
				holders = append(holders, theirs.Port)
			} else {
				failures[i] = fmt.Errorf("%s: %w", c.Address, err)
			}
			answered()
		})
	}
	asked.wait(func() {
		for _, p := range s.election.peers {
			if err := cmp.Or(failures...); err != nil && isManager(p.at) && !slices.Contains(holders, p.GUID) {
				done(fmt.Errorf("the new keys were not set, since %v has not acknowledged them (%w): mend the way to it, or stop it", p, err))
				return
			}
		}
		done(nil)
	})
}

// learn stores a peer's keys. The master's become this manager's own. Those of any other may be on some ports, as after a split.
func (s *standby) learn(theirs Greeting, done func(error)) { s.learnWithin(greetEvery, theirs, done) }

func (s *standby) learnWithin(patience time.Duration, theirs Greeting, done func(error)) {
	k := s.keys
	merge := func() (policy.Keyring, bool) {
		if s.following && theirs.Master && theirs.Keys.Generation > 0 {
			return k.Following(theirs.Keys)
		}
		ring, changed := k.Knowing(theirs.Keys.MKeys...)
		ring.Generation = max(ring.Generation, theirs.Keys.Generation)
		return ring, changed
	}
	ring, changed := merge()
	if s.following && theirs.Master && len(theirs.Keys.MKeys) > 0 && k.unsaved != nil {
		changed, k.unsaved = true, nil
	}
	if !changed || k.config.Keys == nil {
		s.loop.Soon(func() { done(nil) })
		return
	}
	// A ring that waits for its round is on disk already, and the round may be waiting for these keys.
	c := s.governor.change
	waits := !s.following && c != nil && c.policy != nil
	if waits && c.ready {
		c.ring, _ = c.ring.Knowing(theirs.Keys.MKeys...)
		ring = c.ring
	}
	if s.storing || waits && !c.ready {
		// Two rings must not race to the disk.
		s.loop.After(awaitEvery, func() {
			if patience > 0 {
				s.learnWithin(patience-awaitEvery, theirs, done)
			} else {
				done(errors.New("it is storing other keys"))
			}
		})
		return
	}
	s.storing = true
	var err error
	s.loop.Go(func() { err = k.config.Keys.Save(ring) }, func() {
		if s.storing = false; err == nil {
			k.Keyring, _ = merge()
			k.present()
		}
		done(err)
	})
}

// Peers says how the other Wefts are doing.
func (m *Manager) Peers() (all []events.Peer) {
	if m.standby == nil {
		return nil
	}
	for _, c := range m.standby.contacts {
		p := c.Peer
		if f := m.standby.feed; p.Error == "" && f != nil && f.from == c && f.err != nil {
			p.Error = "cannot follow its log: " + f.err.Error()
		}
		all = append(all, p)
	}
	return all
}
