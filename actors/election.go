package actors

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	maxPriority = 15

	// A standby polls its master this often, and a master the other managers.
	pollEvery  = 250 * time.Millisecond
	watchEvery = time.Second

	// lookAgainEvery spaces the readings of the fabric by a standby that waits for another standby.
	lookAgainEvery = 20 * pollEvery
)

// election is the SMInfo state machine, which alone decides who is master.
type election struct {
	*Manager
	state    mad.SMState
	priority uint8
	guid     mad.GUID // of its port, once that has been read
	term     uint32   // one more than the times that it has ceased to be master

	// dormant is a standby that an operator made one. It shows as not active, so
	// that no master hands back to it, and still takes over from one that dies.
	dormant bool

	heir      bool // it took over a model that was kept up by the last master, and has yet to read the fabric
	successor bool // it follows another master, and has yet to hold its policy against the ports
	contested bool // there is a second master, or a handover is under way
	yielding  bool // a better standby is catching up, before a handover
	reread    bool // it has started over, since a master was at work during its discovery
	peers     []peer
	leader    end // whom a standby polls
	timer     *loop.Timer
	nudged    time.Time
	lease     lease

	stalled map[mad.GUID]time.Duration // how long each manager has been waited for since it was last seen to manage
}

func newElection(m *Manager) *election {
	return &election{Manager: m, state: mad.SMDiscovering, priority: m.config.Priority, term: 1, stalled: map[mad.GUID]time.Duration{}}
}

// peer is another subnet manager, as it last answered.
type peer struct {
	at end
	mad.SMInfo
}

func (p peer) String() string {
	return fmt.Sprintf("the subnet manager on %v (GUID %v, priority %d)", p.at.ref(), p.GUID, p.Priority)
}

// own is this manager's SMInfo.
func (e *election) own() mad.SMInfo {
	if root := e.discovery.root; root.valid() {
		e.guid = root.socket().guid
	}
	info := mad.SMInfo{GUID: e.guid, Priority: e.priority, State: e.state, ActCount: uint32(e.loop.Now().Sub(e.started) / time.Millisecond)}
	if e.dormant && e.state == mad.SMStandby {
		info.State = mad.SMNotActive
	}
	return info
}

// precedence puts the better manager first: by higher priority, then by lower GUID.
func precedence(a, b mad.SMInfo) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.GUID, b.GUID))
}

func (e *election) outranked(by peer) bool { return precedence(by.SMInfo, e.own()) < 0 }

// trusts reports whether a peer showed the SM_Key. Without it a manager is still given way to, but is given nothing.
func (e *election) trusts(p peer) bool { return p.SMKey == e.smKey() }

// best returns the first peer, in order of precedence, that is in one of the states and does not pretend.
func (e *election) best(states ...mad.SMState) (peer, bool) {
	slices.SortFunc(e.peers, func(a, b peer) int { return precedence(a.SMInfo, b.SMInfo) })
	if i := slices.IndexFunc(e.peers, func(p peer) bool { return slices.Contains(states, p.State) && !e.pretends(p) }); i >= 0 {
		return e.peers[i], true
	}
	return peer{}, false
}

// consult asks the managers among the devices, and calls then if this one is, or now becomes, the only master.
func (e *election) consult(devices []*device, then func()) {
	e.canvass(managersAmong(devices, e.discovery.root), e.state != mad.SMMaster, func() {
		if e.state == mad.SMMaster {
			if e.unrivalled() {
				then()
			}
			return
		}
		if e.recall(devices, func() { e.consult(devices, then) }) {
			return
		}
		leader, found := e.best(mad.SMMaster)
		if !found {
			leader, found = e.best(mad.SMDiscovering, mad.SMStandby)
			found = found && e.outranked(leader)
		}
		switch {
		case !found:
			then()
		case e.config.Once:
			e.Stop(fmt.Errorf("%v is %v, so Weft has written nothing: stop it first, or leave out --once to stand by", leader, leader.State))
		default:
			if !e.follows() {
				e.observed(devices)
			}
			e.standBy(leader, fmt.Sprintf("%v is %v", leader, leader.State))
		}
	})
}

// elect is consult after a discovery, which may have missed a manager that set to work meanwhile. That would have written
// to this one's port or, as a peer, have said that it is master. A discovery that met no trouble and no sign of another manager is spared the reading.
func (e *election) elect(devices []*device, then func()) {
	d := e.discovery
	e.consult(devices, func() {
		if e.state == mad.SMMaster || e.standby == nil && len(e.peers) == 0 && e.dispatcher.Stats().Retries == 0 {
			then()
			return
		}
		named := d.root.seen().MasterSMLID
		e.tell(d.root.device, readPorts{d.root.num}, dispatch.Repair, func(err error) {
			if !d.current() {
				return
			} else if overlapped := e.standby != nil && e.standby.led.After(d.started) && !e.reread; overlapped || err != nil || d.root.seen().MasterSMLID != named {
				e.reread = true
				e.startOver()
			} else if !e.recall(devices, func() { e.elect(devices, then) }) {
				then()
			}
		})
	})
}

func (e *election) become(state mad.SMState, why string) {
	if e.timer.Stop(); e.state == mad.SMMaster {
		e.term++
	}
	if e.state = state; state != mad.SMMaster {
		e.priority = e.config.Priority
	}
	e.contested, e.heir, e.reread = false, false, false
	if e.clear(events.Port{}, causeRival); state != mad.SMMaster {
		e.guard.claimed = false
		e.loop.Soon(e.dispatcher.Resume) // the port now refuses what was withheld
		e.standby.close()
	}
	if e.record(&events.RoleChanged{State: state, Why: why}); state != mad.SMMaster {
		e.routes.resign()
		e.governor.resign()
	}
}

// lead makes this manager master, unless it is.
func (e *election) lead(why string) {
	if e.state == mad.SMMaster {
		return
	}
	if e.leader.valid() {
		e.elevate()
	}
	// Without peers, a restart is how an operator brings in a new policy.
	root := e.discovery.root
	e.successor = e.leader.valid() || e.standby != nil && root.valid() && root.seen().MasterSMLID != root.seen().LID
	e.standby.open()
	e.become(mad.SMMaster, why)
	e.dormant, e.leader = false, end{}
	e.renewLease()
	e.timer = e.loop.After(watchEvery, e.watch)
}

// elevate stops needless failback. It waits until another manager has been seen, so that a preferred one that starts late still wins.
func (e *election) elevate() { e.priority = max(e.config.Priority, e.config.ElevatedPriority) }

// watch is a master's regular look at the other managers.
func (e *election) watch() {
	e.timer = e.loop.After(watchEvery, e.watch)
	if e.contested {
		return
	}
	e.canvass(e.peerPorts(), false, func() {
		if e.state != mad.SMMaster || e.contested || !e.unrivalled() {
			return
		}
		if e.guard.claimed {
			e.expose()
		}
		switch heir, found := e.best(mad.SMStandby); {
		case !found:
		case !e.outranked(heir):
			e.elevate()
		case e.trusts(heir) && e.Idle() && !e.yielding:
			e.yielding = true
			e.standby.await(heir.GUID, warmingPatience, func(bool) {
				if e.yielding = false; e.mayWrite() {
					e.handOver(heir, "it outranks this one", func(error) {})
				}
			})
		}
	})
}

// startedOver forgets the peers, which belong to the view of the fabric that was dropped.
func (e *election) startedOver() {
	e.peers, e.contested, e.heir = nil, false, false
	e.clear(events.Port{}, causeRival)
}

func (e *election) standBy(leader peer, why string) {
	e.become(mad.SMStandby, why)
	e.leader = leader.at
	e.standby.followOnly(leader.GUID)
	e.timer = e.loop.After(pollEvery, e.poll)
}

// poll is a standby's regular look at the manager that it waits for.
func (e *election) poll() {
	e.dispatcher.BeginSweep()
	e.canvass(e.peerPorts(), false, func() {})
	at, asked := e.leader, e.timer
	e.ask(at, 1, func(info mad.SMInfo) {
		if e.timer != asked || e.state != mad.SMStandby || e.stopped {
			return
		}
		switch leader := (peer{at: at, SMInfo: info}); {
		case info.State != mad.SMNotActive && !e.waitFor(leader):
			e.rediscover(fmt.Sprintf("%v manages nothing", leader))
			return
		case info.State == mad.SMMaster:
			if !e.outranked(leader) && !e.dormant {
				e.nudge(leader)
			}
		case info.State != mad.SMNotActive && e.outranked(leader):
			// The better standby that this one waited for may have found a master.
			if master, found := e.best(mad.SMMaster); found && master.at != at {
				e.standBy(master, fmt.Sprintf("%v is master", master))
				return
			} else if info.State == mad.SMStandby && e.stalled[info.GUID]%lookAgainEvery == 0 {
				e.rediscover(fmt.Sprintf("%v may stand by for a master that this one has not seen", leader))
				return
			}
		case info.GUID == 0:
			e.outlive(at, fmt.Sprintf("the manager on %v does not answer", at.ref()))
			return
		default:
			e.rediscover(fmt.Sprintf("%v is now %v", leader, info.State))
			return
		}
		e.timer = e.loop.After(pollEvery, e.poll)
	})
}

// outlive follows a master's silence. If it is certainly gone, and this
// manager has its model, the election is held at once and the fabric is read afterwards.
func (e *election) outlive(at end, why string) {
	d, cable, asked := e.discovery, at.peer(), e.timer
	if !e.follows() || !e.hasLease(at) {
		e.rediscover(why)
		return
	}
	// gone reads a port, and goes on to otherwise if that proves nothing.
	gone := func(port end, proof func() bool, otherwise func()) {
		e.tell(port.device, readPorts{port.num}, dispatch.Repair, func(err error) {
			switch {
			case !d.current() || e.timer != asked || e.state != mad.SMStandby:
			case err != nil || !proof():
				otherwise()
			default:
				e.note(at, mad.SMInfo{})
				e.become(mad.SMDiscovering, why)
				e.consult(d.sorted(), func() { e.takeOver(why) })
			}
		})
	}
	ended := func() {
		gone(at, func() bool { return !at.capabilities().Has(mad.CapIsSM) }, func() { e.rediscover(why) })
	}
	if cable.valid() {
		gone(cable, func() bool { return cable.state() == mad.PortDown }, ended)
	} else {
		ended()
	}
}

// interim reports whether the SA may answer from the model that this manager took over.
func (e *election) interim() bool { return e.heir && !e.guard.claimed && !e.contested && !e.stopped }

// rediscover reads the whole fabric and asks every manager again, for it may be only the way to the master that failed.
func (e *election) rediscover(why string) {
	e.become(mad.SMDiscovering, why)
	e.startOver()
}

// Managers lists every subnet manager that has been seen, this one first.
func (m *Manager) Managers() []events.SubnetManager {
	e, root := m.election, m.discovery.root
	if !root.valid() || m.config.Observe && len(e.peers) == 0 {
		return nil
	}
	var all []events.SubnetManager
	for _, p := range append([]peer{{at: root, SMInfo: e.own()}}, e.peers...) {
		all = append(all, events.SubnetManager{Port: p.at.ref(), PortGUID: p.GUID, Priority: p.Priority, State: p.State, Self: p.at == root})
	}
	if m.config.Observe {
		return all[1:]
	}
	return all
}
