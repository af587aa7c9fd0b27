package actors

import (
	"cmp"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	causeDiffers = "differs"

	// refreshAfter gathers the master's news of the topology before a standby looks for itself.
	refreshAfter = 50 * time.Millisecond

	// An epoch that was closed for this manager longer ago belongs to a handover that failed.
	bequestLife = 2 * time.Second
)

// standby keeps a manager with peers warm. Until it is master it is following:
// its log and model are a copy of the master's, and what it sees for itself stays out of both.
type standby struct {
	*Manager
	following bool
	own       *fabric.Fabric // its role and problems while it follows
	contacts  []*contact
	master    mad.GUID // the port that SMInfo says to follow
	feed      *feed
	refresh   *loop.Timer
	bequeath  time.Time // when the master last closed its epoch for this manager
	led       time.Time // when a peer last said that it is master
	storing   bool      // a peer's keys

	introduced bool
}

func newStandby(m *Manager) *standby {
	if m.config.Peers == nil || m.config.Observe {
		return nil
	}
	s := &standby{Manager: m, following: true, own: fabric.New()}
	for i, address := range m.config.Peers.Addresses {
		if i != m.config.Peers.Self {
			s.contacts = append(s.contacts, &contact{index: i, Peer: events.Peer{Address: address, Error: "no answer yet"}})
		}
	}
	return s
}

// follows reports whether the log is another manager's to write.
func (m *Manager) follows() bool { return m.standby != nil && m.standby.following }

// Own is the fabric that holds this manager's role and problems: the model, unless that is a copy of the master's.
func (m *Manager) Own() *fabric.Fabric {
	if m.follows() {
		return m.standby.own
	}
	return m.model
}

// note stands in for record while the manager follows.
func (s *standby) note(body events.Body) {
	switch body := body.(type) {
	case *events.PolicyApplied:
		s.governor.opening, s.config.Policy = body, cmp.Or(s.config.Policy, &config.Config{})
		s.refreshSoon()
	case *events.RoleChanged, *events.ProblemRaised, *events.ProblemCleared, *events.PolicyRefused, *events.ManagerStopped:
		_ = s.own.Add(body) // these cannot fail
		if s.config.Recorded != nil {
			s.config.Recorded(events.Event{Time: s.loop.Now().UTC(), Body: body})
		}
	}
}

// settled stands in for a commit. The first time, it holds the election.
func (s *standby) settled() {
	d := s.discovery
	if d.changed.take(); d.complete {
		return
	}
	d.complete = true
	s.election.elect(d.sorted(), func() {
		s.election.lead("no better manager was found")
		s.open() // it is master already if a handover failed
		for _, dev := range d.devices {
			d.changed.add(dev)
		}
		d.complete = false
		s.Manager.settled()
	})
}

// open starts an epoch after the last event that this manager has.
func (s *standby) open() {
	if s == nil || !s.following {
		return
	}
	last, self := s.model.Manager, s.election.own().GUID
	inherited := last.Claimed != nil && last.Claimed.PortGUID != self
	flushed := last.Stopped != nil && last.Stopped.Heir == self && s.loop.Now().Sub(s.bequeath) < bequestLife
	_, differed := s.model.Problem(events.Port{}, causeDiffers)

	s.followOnly(0)
	s.following, s.multicast, s.incident = false, newTrees(s.Manager), &incident{Manager: s.Manager}
	// Each manager has its own residue, so that two who cannot see each other never give the same number.
	used := max(s.epoch, s.model.Position.Epoch, s.config.Peers.Log.Abandoned())
	s.openEpoch((used/config.MaxManagers+1)*config.MaxManagers + uint32(s.config.Peers.Self))
	s.unclean = s.unclean || inherited && !flushed
	for _, p := range s.own.Problems() {
		s.raise(p.Port, p.Cause, p.Text)
	}
	if s.own = fabric.New(); inherited || differed {
		s.keepPolicy()
	}
}

// mirrors reports whether the model comes from the master that this manager has been waiting for.
func (s *standby) mirrors() bool {
	claimed := s.model.Manager.Claimed
	return claimed != nil && claimed.PortGUID == s.master
}

// close ends this manager's part in the log.
func (s *standby) close() {
	if s != nil {
		s.following = true
	}
}

// differs returns the policy in the log, if this manager has another.
func (s *standby) differs() *policy.Policy {
	logged := s.model.Manager.Policy
	if logged == nil || logged.Policy == (&config.Config{Policy: s.governor.policy}).Record().Policy {
		return nil
	}
	p, err := policy.Recorded(logged)
	if err != nil {
		s.Stop(fmt.Errorf("the master's policy cannot be read, so this manager could never take over: %w; upgrade it", err))
	}
	return p
}

// comparePolicy says so at once if a takeover would not put this manager's configuration in force.
func (s *standby) comparePolicy() {
	if s.differs() != nil && s.config.Policy != nil {
		s.raise(events.Port{}, causeDiffers, "the configuration on "+s.config.Peers.Addresses[s.config.Peers.Self]+" differs from the policy in the log, "+
			"which a takeover leaves in force: give every manager the same, and run `weft apply` on each")
	} else {
		s.clear(events.Port{}, causeDiffers)
	}
}

// keepPolicy carries on with the last master's policy. Only an operator can say that this manager's own is the right one.
func (s *standby) keepPolicy() {
	s.comparePolicy()
	if kept := s.differs(); kept != nil {
		s.governor.policy, s.governor.opening, s.governor.lanes = kept, nil, nil
	}
}

// followOnly names the port whose log is to be followed, if it is a peer's.
func (s *standby) followOnly(master mad.GUID) {
	if s == nil || s.master == master {
		return
	}
	if s.master = master; s.feed != nil {
		s.feed.stop()
		s.feed = nil
	}
	if master != 0 {
		s.greetAll()
	}
}

// follow makes sure that the master's log is coming in, given where each log ended when it was greeted.
func (s *standby) follow(master *contact, own, theirs events.Position) {
	astray := own.Log != theirs.Log || own.Epoch > theirs.Epoch || own.Seq > theirs.Seq
	old, after := s.feed, s.model.Position
	if old != nil && old.live && (old.fresh || !astray) {
		return
	}
	f := &feed{standby: s, from: master, live: true, fresh: astray || old != nil && old.fresh}
	if old != nil {
		old.stop()
		f.err = old.err
	}
	if s.feed = f; f.fresh {
		after = events.Position{}
	}
	f.stop = s.config.Peers.Link.Follow(master.index, after, f)
}

// feed is one attempt at following a master.
type feed struct {
	*standby
	from  *contact
	stop  func()
	live  bool
	fresh bool  // it started from a snapshot, or the next must
	err   error // why the last ended, until more comes
}

func (f *feed) current() bool { return f.feed == f && f.live && f.following && !f.stopped }

// Adopt implements Feed.
func (f *feed) Adopt(snapshot *fabric.Fabric) {
	if f.current() {
		f.config.Peers.Log.Adopt(snapshot)
		f.err = nil
		f.refreshSoon()
		// A greeting that is on its way still has the old position.
		f.loop.After(4*greetEvery, func() { f.fresh = f.fresh && !f.live })
	}
}

// Mirror implements Feed.
func (f *feed) Mirror(e events.Event) {
	if !f.current() {
		return
	}
	if _, unknown := e.Body.(*events.Unknown); unknown {
		f.End(fmt.Errorf("this release cannot store an event of kind %s: upgrade it", e.Body.Kind()))
		return
	}
	if at := f.model.Position; e.Log != at.Log || e.Seq != at.Seq+1 {
		f.fresh = true
		f.End(fmt.Errorf("event %d came after event %d", e.Seq, at.Seq))
		return
	}
	if err := f.model.Apply(e); err != nil {
		f.fresh = true
		f.End(err)
		return
	}
	f.log.Append(e)
	switch f.err = nil; e.Body.(type) {
	case *events.LinkUp, *events.LinkDown, *events.PortDescribed, *events.PolicyApplied, *events.SubnetUp:
		f.refreshSoon()
	case *events.ManagerStopped:
		f.bequeath = f.loop.Now()
	}
}

// End implements Feed. The next greeting starts another.
func (f *feed) End(err error) {
	if f.live {
		f.live, f.err = false, err
		f.stop()
	}
}

func (s *standby) refreshSoon() {
	if !s.refresh.Pending() {
		s.refresh = s.loop.After(refreshAfter, func() {
			if s.following && s.standingBy() && !s.stopped {
				s.comparePolicy()
				s.refreshView()
			}
		})
	}
}

// refreshView reads the ports of which the master knows something else, since
// traps go only to it. That keeps the directed routes, and the list of managers, fit for a takeover.
func (s *standby) refreshView() {
	d := s.discovery
	for _, dev := range d.sorted() {
		for e := range dev.ends() {
			at := s.locate(e)
			if !at.Valid() || !dev.ready || dev.gone {
				continue
			}
			switch p := s.model.Port(at); {
			case e.socket().agent != nil && p.Capabilities.Has(mad.CapIsSM) && !isManager(e):
				s.election.visit(e)
			case e.num > 0 && dev.isSwitch() && p.Peer.Valid() != e.peer().valid():
				d.inspect(dev, readPorts{e.num}, dispatch.Repair)
			}
		}
	}
}
