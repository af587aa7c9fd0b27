package actors

import (
	"strings"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// observerPace is the least time that an observer leaves for each port that it polls: 500 SMPs a second.
const observerPace = 2 * time.Millisecond

// observer is the part of a manager that watches beside the master. Traps go
// only to the master, which also clears PortStateChange, so it reads every switch port in turn.
type observer struct {
	*Manager
	last       events.ObserverReported
	seq        uint64 // of the model that it reported on
	previewing bool
}

// period is how long one poll of all switches takes.
func (o *observer) period(switches []*device) (total time.Duration) {
	for _, sw := range switches {
		total += time.Duration(len(sw.seen)) * observerPace
	}
	return max(total, o.config.Sweep)
}

// poll spreads the switches over the period.
func (o *observer) poll(left []*device, gap time.Duration) {
	if len(left) == 0 && o.discovery.complete && !o.discovery.halted {
		o.dispatcher.BeginSweep()
		o.report()
		o.election.canvass(managersAmong(o.discovery.sorted(), o.discovery.root), false, func() {})
		left = o.discovery.switches()
		gap = o.period(left) / time.Duration(max(len(left), 1))
	}
	o.loop.After(gap, func() {
		if o.stopped {
			return
		}
		if len(left) > 0 && !o.discovery.halted {
			if sw := shift(&left); !sw.gone && sw.ready {
				o.discovery.surveyChanges(sw, dispatch.Background)
			}
		}
		o.poll(left, gap)
	})
}

// report records what Weft would do as master, if that is news.
func (o *observer) report() {
	if !o.config.Observe || !o.discovery.complete || o.previewing || o.seq == o.model.Position.Seq {
		return
	}
	o.judgeLinks(o.governor.view())
	o.seq, o.previewing = o.model.Position.Seq, true
	e, p, f := events.ObserverReported{}, o.governor.policy, o.model.Snapshot()
	if o.config.Sweep > 0 {
		e.Delay = o.period(o.discovery.switches()).Seconds()
	}
	o.loop.Go(func() {
		none, _ := policy.New(policy.Spec{})
		if changes, err := p.Preview(none, f, o.config.Routing); err != nil {
			e.Changes = "it could not route: " + err.Error()
		} else if unread := changes.Sections; unread == nil {
			e.Changes = changes.Summary()
		} else {
			changes.Sections = nil
			e.Changes = changes.Summary() + "; not compared with the fabric: " + strings.Join(unread, ", ")
		}
	}, func() {
		if o.previewing = false; e != o.last {
			o.last = e
			o.record(&e)
		}
		if o.config.Once {
			o.Stop(nil)
		}
	})
}

// wary reports whether a silent device must be left alone. One that the master brought
// up does answer, so it has another M_Key, and each wrong one starts the lease that unlocks it.
func (o *observer) wary(e end) bool {
	return o.config.Observe && o.discovery.blockedFor(e, causeSilent) && e.state() > mad.PortInit
}

// lockedOut is wary for the observer's own port, which has the site's M_Key like any other.
func (o *observer) lockedOut() {
	o.discovery.halted = true
	o.raise(events.Port{}, causeIsolated, o.port.Name()+" itself gives no answer, which suggests an M_Key mismatch, "+
		"so Weft has stopped asking: put the site's key in m-key-file, and run `weft apply`")
}
