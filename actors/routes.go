package actors

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// suspectPatience is how long a repair waits to learn whether a link or a whole switch has gone.
	suspectPatience = 50 * time.Millisecond

	// drainTime lets packets that follow withdrawn routes leave the fabric. Their
	// queues are free of credit loops, so this is thousands of times what they need.
	drainTime = 50 * time.Millisecond

	// maxFollowUps bounds the plans that are made with no new cause.
	maxFollowUps = 4
)

// planner is a routing.Router.
type planner interface {
	Plan(*fabric.Fabric, routing.Intent) (*routing.Plan, error)
}

// routes keeps the forwarding tables in step with the model: it has the router
// make a plan off the loop, then has the switches carry it out, stage by stage.
type routes struct {
	*Manager
	router planner

	sound     bool // the tables lead everywhere, as far as is known
	wanted    bool
	running   bool
	intent    routing.Intent
	warmingUp bool // a cold fabric's links are still being activated, so the model would mislead the router
	waiters   []func(error)
	followUps int

	// What happened since the running plan's snapshot.
	superseded bool // a link was lost: its later stages may not be worth waiting for
	invalid    bool // a switch or its table was lost: none of it may be written

	unsure   deviceSet // switches whose tables must be read again before any plan
	doubted  bool      // there has been such a one since the cold start
	patience *loop.Timer
}

// update calls done when the tables suit the model as it is now.
func (r *routes) update(done func(error)) {
	r.waiters, r.wanted, r.followUps = append(r.waiters, done), true, 0
	if r.resume(); r.election.state != mad.SMMaster {
		r.loop.Soon(r.resign)
	}
}

func (r *routes) startCold(done func(error)) {
	r.intent.Cold, r.warmingUp, r.doubted = true, true, false
	r.update(done)
}

func (r *routes) endCold() {
	r.warmingUp = false
	r.resume()
}

// linkLost is told before discovery has caught up, so discovery resumes routing.
func (r *routes) linkLost() {
	r.wanted, r.superseded, r.sound, r.followUps = true, true, false, 0
	if !r.patience.Pending() {
		r.patience = r.loop.After(suspectPatience, r.resume)
	}
}

func (r *routes) switchLost() { r.invalid = true }

// distrust stops all routing until a switch's table has been read again.
func (r *routes) distrust(sw *device) {
	r.unsure.add(sw)
	r.invalid, r.sound, r.doubted = true, false, true
}

func (r *routes) tableRead(sw *device) {
	delete(r.unsure, sw)
	r.invalid, r.wanted = true, true
}

// resign fails those who wait for a plan that another manager must now make.
func (r *routes) resign() {
	waiters := r.waiters
	r.waiters = nil
	for _, done := range waiters {
		done(errNotMaster)
	}
}

// abandon forgets what was intended, when the manager starts over.
func (r *routes) abandon() {
	r.intent, r.warmingUp, r.invalid, r.sound = routing.Intent{}, false, true, false
}

// source is the LID from which SMPs may go by the tables, or zero. Omni-Path's switches forward those in hardware.
func (r *routes) source() mad.LID {
	if r.wire() != mad.OmniPath || !r.sound || !r.mayWrite() {
		return 0
	}
	return r.discovery.root.seen().LID
}

func (r *routes) idle() bool { return !r.running && (!r.wanted || !r.mayWrite()) }

// resume makes a plan if one is wanted and the model is fit to make it from.
func (r *routes) resume() {
	d := r.discovery
	if !r.wanted || r.running || !r.mayWrite() || r.warmingUp && !r.intent.Cold || d.outdated || len(d.suspects) > 0 && r.patience.Pending() {
		return
	}
	for sw := range r.unsure {
		if !sw.gone {
			return
		}
	}
	clear(r.unsure)
	r.patience.Stop()
	snapshot, intent, waiters := r.model.Snapshot(), r.intent, r.waiters
	r.wanted, r.running, r.superseded, r.invalid, r.intent, r.waiters = false, true, false, false, routing.Intent{}, nil
	var plan *routing.Plan
	var err error
	var tree *spanningTree
	last := r.followUps >= maxFollowUps
	r.loop.Go(func() { plan, tree, err = r.plan(snapshot, intent, last) }, func() {
		if err != nil {
			r.refuse(err, waiters)
			return
		}
		r.clear(events.Port{}, causeRouting)
		if inlets := r.inlets(); len(inlets) > 0 && !r.invalid && r.mayWrite() {
			r.shut(inlets, func() { r.finish(false, true, intent, waiters) })
			return
		}
		if fence := r.fence(); len(fence) > 0 && !r.invalid {
			r.carryOut(fence, intent, func(bool) { r.finish(false, true, intent, waiters) })
			return
		}
		r.multicast.span(tree)
		if last := r.model.Manager.Routes; !r.invalid && (plan.Moves() || last == nil || last.Engine != plan.Summary.Engine || last.Why != plan.Summary.Why) {
			summary := plan.Summary
			r.record(&summary)
			r.incident.moved += summary.Moved
		}
		r.carryOut(plan.Stages, intent, func(complete bool) { r.finish(complete, plan.Moves(), intent, waiters) })
	})
}

// plan runs off the loop. A fault in an engine must not take the manager with it.
func (r *routes) plan(f *fabric.Fabric, intent routing.Intent, last bool) (plan *routing.Plan, tree *spanningTree, err error) {
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("internal error, please report it: %v", reason)
		}
	}()
	// Multicast moves once the routes have, and so takes no time from a repair.
	if plan, err = r.router.Plan(f, intent); err == nil && (!plan.Moves() || last) {
		tree = &spanningTree{snapshot: f}
		tree.uplinks, tree.safe = plan.Tree()
	}
	return plan, tree, err
}

func (r *routes) refuse(err error, waiters []func(error)) {
	e := &events.RoutesFailed{Error: err.Error()}
	if r.raise(events.Port{}, causeRouting, e.String()) {
		r.record(e)
	}
	r.release(waiters, err)
}

func (r *routes) finish(complete, changed bool, intent routing.Intent, waiters []func(error)) {
	switch r.sound = complete && !r.superseded; {
	case !complete:
		r.wanted, r.waiters, waiters = true, append(waiters, r.waiters...), nil
		r.intent.Rebalance = r.intent.Rebalance || intent.Rebalance
	case changed && r.followUps < maxFollowUps:
		// One more plan proves this one, and readies the router for the next fault.
		r.wanted = true
		r.followUps++
		r.incident.repaired = r.loop.Now()
	}
	r.release(waiters, nil)
}

func (r *routes) release(waiters []func(error), err error) {
	r.running = false
	for _, done := range waiters {
		done(err)
	}
	if r.resume(); r.election.state != mad.SMMaster {
		r.resign()
	}
	r.incident.conclude()
}

// carryOut writes each stage once the one before is acknowledged in full. Any
// part of a stage is safe, so a plan can be given up at any point. A pause is
// waited out even then, so none is ever owed to the first stage of the next plan.
func (r *routes) carryOut(stages []routing.Stage, intent routing.Intent, done func(complete bool)) {
	if len(stages) == 0 || r.invalid || !r.mayWrite() {
		done(len(stages) == 0 && !r.invalid)
		return
	}
	r.sound = false
	priority := dispatch.Repair
	if intent.Cold || intent.Rebalance {
		priority = dispatch.Bulk
	}
	if lanes := stages[0].Lanes; lanes != nil {
		r.record(lanes)
	}
	var written barrier
	write := func(node events.Node, t task) {
		sw, acknowledged := r.discovery.devices[node.GUID], written.add()
		r.tell(sw, t, priority, func(err error) {
			if r.invalid = r.invalid || err != nil; err != nil && sw != nil {
				r.distrust(sw)
				r.discovery.failed(sw, err)
			}
			acknowledged()
		})
	}
	for _, change := range stages[0].Writes {
		write(change.Node, writeRoutes{change})
	}
	for _, change := range stages[0].Groups {
		write(change.Node, writeGroups{change})
	}
	rest := stages[1:]
	next := func() {
		if r.superseded && len(rest) > 0 {
			done(false)
		} else {
			r.carryOut(rest, intent, done)
		}
	}
	written.wait(func() {
		if len(rest) > 0 && rest[0].Pause {
			r.loop.After(drainTime, next)
		} else {
			next()
		}
	})
}
