package actors

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// leaseTime is shorter than the silence after which a standby takes over, which is two allowances of 750 ms.
const leaseTime = time.Second

var errNoLease = errors.New("the manager is not sure that it is the only master")

// lease is a master's right to write. It lasts while the loop runs, for then
// SMInfo is being answered. After a pause, another manager may have taken over.
type lease struct {
	until    time.Time // on the monotonic clock
	renewal  *loop.Timer
	checking bool
}

func (l *lease) lapsed(now time.Time) bool { return l.checking || now.After(l.until) }

// leasedPort lets no Set out without a lease, nor one that was queued before a second master came.
type leasedPort struct {
	transport.Port
	m *Manager
}

func (p leasedPort) Send(packet transport.Packet) error {
	var header mad.Header
	e := p.m.election
	if header.Decode(packet.MAD) == nil && needsLease(header.Method, header.Attribute) && (!e.holdsLease() || e.contested) {
		return errNoLease
	}
	return p.Port.Send(packet)
}

func needsLease(method mad.Method, attribute mad.Attribute) bool {
	return method == mad.Set && attribute != mad.AttrSMInfo
}

// withholds keeps writes back while the lease is checked. Lost, they would crowd the check out, and their devices would pass for silent.
// Those left from an earlier term would undo another master's work, so they wait for the new sweep to cancel them.
func (e *election) withholds(r *dispatch.Request) bool {
	return needsLease(r.Method, r.Attribute) && e.state == mad.SMMaster && (!e.holdsLease() || r.Term != 0 && r.Term != e.term)
}

// checkPorts reads ports ahead of the jobs that wait for the lease.
type checkPorts struct{ readPorts }

func (checkPorts) lane() laneID { return leaseLane }

// hasLease reports whether the manager at a port is known to stop writing by itself: it is the master that this one's log came from.
func (e *election) hasLease(at end) bool {
	claimed := e.model.Manager.Claimed
	return claimed != nil && claimed.PortGUID == at.socket().guid
}

func (e *election) renewLease() {
	l := &e.lease
	l.renewal.Stop()
	l.until, l.checking = e.loop.Now().Add(leaseTime), false
	e.loop.Soon(e.dispatcher.Resume)
	l.renewal = e.loop.After(leaseTime/4, func() {
		if e.holdsLease() && !e.stopped {
			e.renewLease()
		}
	})
}

func (e *election) holdsLease() bool {
	if e.state != mad.SMMaster || e.lease.checking {
		return false
	}
	if e.lease.lapsed(e.loop.Now()) {
		e.lease.checking = true
		e.loop.Soon(func() { e.checkLease(leaseChecks) })
	}
	return !e.lease.checking
}

// leaseChecks bounds the wait for a standby that began to take over during the pause to finish or give up.
const leaseChecks = 240

// checkLease asks every port that is known to have a manager, or a peer. Any other would have put its LID in this port.
func (e *election) checkLease(checks int) {
	d := e.discovery
	e.lease.renewal = e.loop.After(leaseTime, func() {
		if !d.current() {
			e.renewLease() // the new sweep asks every manager before it writes
		} else if e.state == mad.SMMaster {
			e.checkLease(checks)
		}
	})
	if !d.complete {
		return
	}
	renewal, named := e.lease.renewal, d.root.seen().MasterSMLID
	others := slices.Concat(e.peerPorts(), managersAmong(d.sorted(), d.root), e.standby.ports())
	slices.SortFunc(others, compareEnds)
	e.tell(d.root.device, checkPorts{readPorts{d.root.num}}, dispatch.Repair, func(error) {
		e.canvass(slices.Compact(others), false, func() {
			if !d.current() || e.lease.renewal != renewal || e.state != mad.SMMaster {
				return
			}
			_, undecided := e.best(mad.SMDiscovering)
			successor, succeeded := e.best(mad.SMMaster)
			switch renewal.Stop(); {
			case succeeded: // whatever its rank, since it has the later history
				e.standBy(successor, fmt.Sprintf("%v took over while this one was paused", successor))
			case undecided && checks > 0:
				e.loop.After(pollEvery, func() { e.checkLease(checks - 1) })
			case (e.activation.up || d.root.seen().MasterSMLID != named) && d.root.seen().MasterSMLID != e.smLID():
				e.rediscover("another manager took this port while this one was paused")
			default:
				e.renewLease()
			}
		})
	})
}
