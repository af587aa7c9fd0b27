package actors

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/multicast"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	causeMulticast = "multicast"

	// multicastBatch is how long joins and acknowledgements gather before the next plan.
	multicastBatch = time.Millisecond

	// A switch that fails a job rests, for longer each time.
	multicastRest    = 100 * time.Millisecond
	multicastStrikes = 8

	// prunePatience is how long ports wait for stale entries to go before they are activated anyway.
	prunePatience = 2 * time.Second
)

// trees keeps the multicast tables in step with the groups. Its SMPs give way to those of a repair.
type trees struct {
	*Manager
	planner *multicast.Planner
	changed map[mad.GUID]bool // ports whose memberships the planner has yet to see
	next    *spanningTree     // that it has yet to see
	spanned bool
	foreign bool // the log may not know all that was written to switches
	strikes map[mad.GUID]int
	timer   *loop.Timer
	planned func() // runs after each plan, if set
}

// spanningTree is what routing offers to multicast.
type spanningTree struct {
	snapshot *fabric.Fabric
	uplinks  map[mad.GUID]uint8
	safe     bool
}

func newTrees(m *Manager) *trees {
	last := m.model.Manager.Stopped
	return &trees{
		Manager: m, planner: multicast.New(), changed: map[mad.GUID]bool{}, strikes: map[mad.GUID]int{},
		foreign: last == nil || last.MulticastUnsure,
	}
}

// unsure reports whether the next manager must read the tables, though this one stops in good order.
func (t *trees) unsure() bool {
	return !t.mayWrite() || !t.planner.Settled() || t.foreign && !t.spanned
}

// meet takes on a switch that has just entered the model, or may have restarted, before anything is written to it.
func (t *trees) meet(sw *device) {
	n := t.model.ByGUID(sw.info.NodeGUID)
	if n == nil || t.config.Observe {
		return
	}
	found := multicast.Found{HasTop: sw.seen[0].Capabilities.Has(mad.CapMulticastFDBTop), Top: sw.switchInfo.MulticastFDBTop}
	// A write may have reached a switch that was here before, just after it restarted. With a top there is little to read.
	_, returns := t.model.Lease(sw.sockets[0].guid)
	switch {
	case sw.switchInfo.LinearFDBTop == 0 && (!returns || !found.HasTop && sw.seen[0].LID == 0):
		found.Past = multicast.Blank
	case !sw.committed && len(n.LFT) > 0 && !t.foreign && !t.unclean && !found.HasTop:
		// Without a top, the unicast routes vouch for the rest.
		found.Past = multicast.AsLogged
	}
	t.note(t.planner.Meet(n, found))
	delete(t.strikes, n.GUID)
	t.wake()
}

// readBack audits a switch's table, and returns about how many SMPs that takes.
func (t *trees) readBack(sw *device) (cost int) {
	n := t.model.ByGUID(sw.info.NodeGUID)
	if t.planner.TopMoved(n.GUID, sw.switchInfo.MulticastFDBTop) {
		t.meet(sw)
	}
	if cost = t.planner.Audit(n.GUID) * n.MFTPositions(); cost > 0 {
		t.wake()
	}
	return cost
}

func (t *trees) note(body events.Body) {
	if body != nil {
		t.record(body)
	}
}

func (t *trees) follow(port mad.GUID) {
	t.changed[port] = true
	t.wake()
}

func (t *trees) span(next *spanningTree) {
	if next == nil {
		return
	}
	if t.next, t.spanned = next, true; next.safe {
		t.clear(events.Port{}, causeMulticast)
	} else {
		t.raise(events.Port{}, causeMulticast, "multicast may form a credit loop with the present routes: rebalance them")
	}
	t.wake()
}

// afterPruning calls next once no switch forwards multicast by the given ports, which are new to the
// trees: entries from before a cable was moved could close a loop. One round waits at a time.
func (t *trees) afterPruning(ports map[mad.GUID]fabric.PortSet, next func()) {
	noSender := !t.unclean && t.planner.Unused() && len(t.changed) == 0 && t.activation.up
	if noSender || !t.planner.MayUse(ports) {
		next()
		return
	}
	patience := t.loop.After(prunePatience, next)
	t.planned = func() {
		if !patience.Pending() {
			t.planned = nil
		} else if !t.planner.MayUse(ports) {
			patience.Stop()
			t.planned = nil
			next()
		}
	}
}

func (t *trees) idle() bool { return !t.mayWrite() || !t.timer.Pending() && t.planner.Settled() }

func (t *trees) wake() {
	if !t.timer.Pending() && t.spanned {
		t.timer = t.loop.After(multicastBatch, t.plan)
	}
}

func (t *trees) plan() {
	if !t.mayWrite() || t.multicast != t {
		if t.guard.claimed && !t.stopped {
			t.timer = t.loop.After(multicastRest, t.plan) // until the other master gives way
		}
		return
	}
	t.planner.Follow(t.model, t.changed)
	if t.changed = map[mad.GUID]bool{}; t.next != nil {
		t.planner.Span(t.next.snapshot, t.next.uplinks)
		t.next = nil
	}
	for _, job := range t.planner.Plan(t.model) {
		priority := dispatch.Background
		if job.Urgent {
			priority = dispatch.Bulk
		}
		t.tell(t.discovery.devices[job.Switch], multicastJob{job}, priority, func(err error) { t.finished(job, err) })
	}
	if t.planned != nil {
		t.planned()
	}
}

func (t *trees) finished(job *multicast.Job, err error) {
	finish := func() {
		t.note(t.planner.Finish(t.model, job, err == nil))
		t.wake()
	}
	n := t.model.ByGUID(job.Switch)
	if err == nil || n == nil {
		delete(t.strikes, job.Switch)
		t.clear(events.Port{Node: events.Node{GUID: job.Switch}}, causeMulticast)
		finish()
		return
	}
	strikes := min(t.strikes[job.Switch]+1, multicastStrikes)
	if t.strikes[job.Switch] = strikes; strikes == multicastStrikes/2 {
		t.raise(n.PortRef(0), causeMulticast, fmt.Sprintf("the multicast table of %v cannot be kept up: %v; check the switch", n.Ref(), err))
	}
	t.loop.After(multicastRest<<(strikes-1), finish)
}

// multicastJob reads or writes blocks of a switch's multicast table.
type multicastJob struct{ *multicast.Job }

func (multicastJob) lane() laneID { return multicastLane }

func (s *switchActor) multicast(j *job, t multicastJob) {
	if s.dialect().multicast(s, j, t); t.Top != 0 {
		s.updateInfo(j, func(info *mad.SwitchInfo) { info.MulticastFDBTop = t.Top })
	}
}
