package actors

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/lids"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// lidPatience is how long new LIDs wait to reach the disk before they are set anyway.
	lidPatience = 2 * time.Second

	// firstRounds is how many rounds a restless fabric may take before it is called up.
	firstRounds = 4
)

// activation brings ports to Active, in rounds of whatever has changed.
type activation struct {
	*Manager
	waiting deviceSet
	failed  deviceSet // to try again at the next sweep
	running bool
	rounds  int
	up      bool
}

func newActivation(m *Manager) *activation {
	return &activation{Manager: m, waiting: deviceSet{}, failed: deviceSet{}}
}

func (a *activation) add(devices ...*device) {
	for _, dev := range devices {
		a.waiting.add(dev)
	}
	if a.running {
		return
	}
	if !a.up && a.guard.claimed && !a.discovery.halted && (a.rounds >= firstRounds || len(a.waiting) == 0 && a.discovery.pending == 0) {
		a.announce()
	}
	if len(a.waiting) > 0 && !a.stopped && !a.discovery.halted {
		a.running = true
		a.rounds++
		(&round{activation: a, devices: a.take()}).run()
	}
}

// finished reports whether a round would find nothing to do at a device.
func (a *activation) finished(dev *device) bool {
	for e := range dev.ends() {
		hasState := e.peer().valid() || e.num == 0 && dev.switchInfo.EnhancedPort0
		if hasState && e.state() != mad.PortActive || e.socket().agent != nil && !e.socket().met || isManager(e) || a.unmarked(e) {
			return false
		}
	}
	_, failed := a.failed[dev]
	return !failed && !dev.unmapped
}

// take returns the devices that wait, with those at the far end of their inactive links.
func (a *activation) take() []*device {
	for _, dev := range a.waiting.take() {
		a.waiting.add(dev)
		for e := range dev.cabled() {
			if peer := e.peer(); peer.device.committed && (e.state() != mad.PortActive || peer.state() != mad.PortActive) {
				a.waiting.add(peer.device)
			}
		}
	}
	return a.waiting.take()
}

func (a *activation) announce() {
	if problem, failed := a.model.Problem(events.Port{}, causeRouting); failed {
		if a.config.Once {
			a.Stop(errors.New(problem.Text))
		}
		return
	}
	a.up = true
	census := a.model.Census()
	a.record(&events.SubnetUp{
		Switches: census.Switches, Adapters: census.Adapters, Links: census.Links, Inactive: census.Inactive,
		SMPs: a.dispatcher.Stats().Sent, Seconds: a.loop.Now().Sub(a.discovery.started).Seconds(),
	})
	if a.unclean = false; a.config.Once {
		a.routes.update(func(err error) { a.Stop(err) })
	}
}

// round takes a set of devices through the steps of activation.
type round struct {
	*activation
	devices  []*device
	view     *policy.View
	priority dispatch.Priority
	cold     *barrier                    // open while a cold fabric's tables are written
	trunks   map[mad.GUID]fabric.PortSet // the ports between switches that this round activates
	refusals []refusal
	lost     bool  // a device failed its job
	err      error // from routing
}

// run lists the steps. Their order is what makes a change safe: P_Keys are taken before any is given, stale routes
// leave a link before it carries traffic, routes use a link only once it can,
// and a host is Active only once it can be reached.
func (r *round) run() {
	if r.priority = dispatch.Bulk; r.up {
		r.priority = dispatch.Repair
	}
	r.series(
		func(next func()) { r.guard.clearToWrite(r.devices, next) },
		r.review,
		r.assignLIDs,
		r.revoke,
		r.prepare,
		// An Omni-Path host that is armed second says in its answer that it hears its switch, and need not be asked.
		func(next func()) { r.advance(mad.PortArmed, func(e end) bool { return e.device.isSwitch() }, next) },
		func(next func()) { r.advance(mad.PortArmed, func(e end) bool { return !e.device.isSwitch() }, next) },
		r.clearTrunks,
		func(next func()) { r.advance(mad.PortActive, end.joinsSwitches, next) },
		r.route,
		func(next func()) {
			r.advance(mad.PortActive, func(e end) bool { return r.err == nil && !e.joinsSwitches() }, next)
		},
		func(func()) { r.conclude() },
	)
}

func (r *round) current() bool {
	return r.Manager.activation == r.activation && !r.stopped && !r.standingBy() && !r.follows()
}

func (r *round) series(steps ...func(next func())) {
	if r.current() {
		r.devices = slices.DeleteFunc(r.devices, func(dev *device) bool { return dev.gone })
		steps[0](func() { r.series(steps[1:]...) })
	}
}

func (r *round) assignLIDs(next func()) {
	found := map[mad.GUID]lids.Found{}
	for _, dev := range r.devices {
		for num, p := range r.model.ByGUID(dev.info.NodeGUID).EndPorts() {
			if e := dev.end(num); e.seen().known && !e.socket().met {
				e.socket().met = true
				found[p.GUID] = lids.Found{LID: e.seen().LID, Active: inUse(e)}
			}
		}
	}
	var moved []*device
	novel, exhausted, smLID := false, false, r.smLID()
	for _, body := range lids.Assign(r.model, r.config.LMC, found, r.view.Pins()) {
		switch e := body.(type) {
		case *events.LIDExhausted:
			if exhausted = true; !r.raise(events.Port{}, causeLIDs, e.String()) {
				continue
			}
		case *events.LIDAssigned:
			novel = novel || e.LID != found[e.PortGUID].LID
			if _, met := found[e.PortGUID]; !met && r.discovery.devices[e.Port.GUID] != nil {
				moved = append(moved, r.discovery.devices[e.Port.GUID]) // it has been waiting for a LID, or a pin moves it
			}
		}
		r.record(body)
	}
	if !exhausted {
		r.clear(events.Port{}, causeLIDs)
	}
	if r.smLID() == 0 {
		r.Stop(fmt.Errorf("no LID is left for the manager's own port, with LMC %d: lower it", r.config.LMC))
		return
	}
	if smLID != 0 && smLID != r.smLID() && r.rounds > 1 {
		moved = r.discovery.sorted()
	}
	r.include(moved...)
	r.startCold()
	if novel {
		r.durable(lidPatience, func(error) { next() })
	} else {
		next()
	}
}

// inUse reports whether anyone may be relying on an end port's LID.
func inUse(e end) bool {
	if e.num > 0 {
		return e.state() == mad.PortActive
	}
	return e.device.active()
}

func (m *Manager) smLID() mad.LID {
	lease, _ := m.model.Lease(m.discovery.root.socket().guid)
	return lease.LID
}

// startCold routes a fabric that carries no traffic yet while its ports are being set up.
func (r *round) startCold() {
	if r.rounds > 1 || slices.ContainsFunc(r.model.Holds(), func(h events.Hold) bool { return h.Action == events.Quarantine }) {
		return
	}
	for _, dev := range r.devices {
		if dev.active() {
			return
		}
	}
	r.cold = &barrier{}
	done := r.cold.add()
	r.routes.startCold(func(err error) { r.err = err; done() })
}

// each orders a job of every device that needs one, and goes on when all have ended.
func (r *round) each(job func(*device) task, next func()) {
	if !r.mayWrite() {
		// No later step may build on one that was left out.
		for _, dev := range r.devices {
			r.failed.add(dev)
		}
		r.devices, r.lost = nil, true
	}
	var all barrier
	dropped := map[*device]bool{}
	r.inTurns(r.devices, all.add(), func(dev *device) {
		t := job(dev)
		if t == nil {
			return
		}
		done := all.add()
		r.tell(dev, t, r.priority, func(err error) {
			if err != nil {
				// It comes round again when discovery has judged it, and delays the others no further.
				r.discovery.failed(dev, err)
				r.failed.add(dev)
				r.lost, dropped[dev] = true, true
			}
			if t, ok := t.(prepare); ok && err == nil {
				for _, plan := range t.plans {
					dev.sockets[plan.num].admitted = true
				}
			}
			r.commitState(dev)
			done()
		})
	})
	all.wait(func() {
		r.devices = slices.DeleteFunc(r.devices, func(dev *device) bool { return dropped[dev] })
		next()
	})
}

// inTurns visits the devices that are still there, and lets the loop read its port now and then:
// a large fabric takes seconds, and a master that answers no SMInfo for one is succeeded.
func (r *round) inTurns(devices []*device, done func(), visit func(*device)) {
	const portsInTurn = 4096
	for ports := 0; len(devices) > 0 && r.current(); {
		if ports >= portsInTurn {
			r.loop.After(time.Microsecond, func() { r.inTurns(devices, done, visit) })
			return
		}
		dev := devices[0]
		if devices, ports = devices[1:], ports+len(dev.seen); !dev.gone {
			visit(dev)
		}
	}
	done()
}

func (r *round) prepare(next func()) {
	smLID := r.smLID()
	r.each(func(dev *device) task {
		t := prepare{plans: make([]portPlan, 0, dev.info.NumPorts+1), refusals: &r.refusals}
		for e := range dev.ends() {
			if plan, ok := r.plan(e, smLID); ok {
				t.plans = append(t.plans, plan)
			} else if r.unmarked(e) {
				t.detained = append(t.detained, detention{e.num, r.whyDetained(e)})
			}
		}
		return t
	}, next)
}

// advance moves the chosen ports on to a state. A port becomes Active only if its peer is at least Armed.
func (r *round) advance(to mad.PortState, choose func(end) bool, next func()) {
	r.each(func(dev *device) task {
		t := advance{to: to, refusals: &r.refusals}
		for e := range dev.ends() {
			if peer := e.peer(); (e.num == 0 || peer.valid() && peer.state() >= to-1) && choose(e) {
				t.ports = append(t.ports, e.num)
			}
		}
		if t.ports == nil {
			return nil
		}
		return t
	}, next)
}

// clearTrunks has stale routes withdrawn from links between switches that are about to become Active.
func (r *round) clearTrunks(next func()) {
	r.trunks = map[mad.GUID]fabric.PortSet{}
	for _, dev := range r.devices {
		for e := range dev.cabled() {
			if guid := dev.info.NodeGUID; e.joinsSwitches() && e.state() == mad.PortArmed {
				r.trunks[guid] = r.trunks[guid].With(e.num)
			}
		}
	}
	if r.cold != nil || len(r.trunks) == 0 {
		next()
		return
	}
	r.routes.update(func(err error) {
		if r.err = err; err != nil {
			r.conclude()
		} else {
			r.multicast.afterPruning(r.trunks, next)
		}
	})
}

func (r *round) route(next func()) {
	if r.cold == nil {
		r.routes.update(func(err error) { r.err = err; next() })
		return
	}
	r.routes.endCold()
	r.cold.wait(func() {
		r.multicast.afterPruning(r.trunks, func() { // no host can send yet
			if r.cold = nil; r.routes.doubted {
				r.route(next)
			} else {
				next()
			}
		})
	})
}

func (r *round) conclude() {
	if r.Manager.activation != r.activation {
		return
	}
	refused := map[events.Port]bool{}
	for _, refusal := range r.refusals {
		if e := refusal.end; !e.device.gone && (e.num == 0 || e.peer().valid()) {
			refused[e.ref()] = true
			r.failed.add(e.device)
			r.raise(e.ref(), causeRefused, refusal.String())
		}
	}
	for _, p := range r.model.Problems() {
		if dev := r.discovery.devices[p.Port.GUID]; p.Cause == causeRefused && !refused[p.Port] && slices.Contains(r.devices, dev) {
			r.clear(p.Port, p.Cause)
		}
	}
	for _, dev := range r.devices {
		if r.err != nil {
			r.failed.add(dev)
		}
		r.health.enforce(dev)
	}
	r.running = false
	r.governor.conclude(r.lost || len(r.refusals) > 0)
	r.add()
	r.incident.conclude()
}
