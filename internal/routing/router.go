// Package routing plans forwarding tables, and the stages in which to write them.
//
// The invariant is that the channel dependency graph, derived from the tables
// alone, has no cycle, whichever of a stage's blocks have been written. Every
// entry of every switch counts in it. See docs/routing.md.
package routing

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Options choose how to route.
type Options struct {
	Engine string // empty for the default
}

// Intent says what a plan is for. The zero Intent repairs what needs it.
type Intent struct {
	Cold      bool // nothing carries traffic: every link is usable, and the tables held do not matter
	Rebalance bool // move to the routes that a cold start would give
}

// Plan is a change of tables. With no stages there is nothing to do.
type Plan struct {
	Summary events.RoutesPlanned
	Stages  []Stage

	// For Tree.
	links *graph
	rank  ranks
}

// Stage is writes that are safe in any order, once the stages before it are acknowledged.
type Stage struct {
	Pause  bool // wait out the packet lifetime first
	Writes []events.Routes
}

// Router plans routes. It caches what it derived from the last snapshot, and
// assumes nothing about how much of a plan was carried out. It serves one caller at a time.
type Router struct {
	state   *state
	planned []fabric.Table // what the last plan leaves
	cold    bool           // those are a cold start's tables

	// Owed until a plan is seen to be carried out.
	fresh []bool // by channel: it is to be brought into use
	pause bool
}

// New returns a router, or an error if the options name no engine.
func New(o Options) (*Router, error) {
	if o.Engine != "" && o.Engine != "default" {
		return nil, fmt.Errorf("there is no routing engine %q", o.Engine)
	}
	return &Router{}, nil
}

// Plan returns the checked way from the tables in f to sound ones. f must not change afterwards.
func (r *Router) Plan(f *fabric.Fabric, intent Intent) (*Plan, error) {
	var prev *graph
	if r.state != nil {
		prev = r.state.graph
	}
	g, reseated := newGraph(f, prev, intent.Cold)
	carriedOut := !reseated && slices.EqualFunc(g.held, r.planned, func(a, b fabric.Table) bool { return bytes.Equal(a, b) })
	p := &planner{plan: &Plan{Summary: events.RoutesPlanned{Engine: "default", Why: "it needs one lane, on any fabric"}}}
	if g.tooHigh > 0 {
		p.note("%d LIDs have no routes, because some switch's table is too small for them", g.tooHigh)
	}
	var err error
	switch {
	case !intent.Cold:
		r.follow(f, g, reseated, carriedOut)
		err = r.planLive(p, intent.Rebalance)
	case r.cold && carriedOut && slices.Equal(g.head, prev.head) && slices.Equal(g.use, prev.use) && slices.Equal(g.homes, prev.homes):
		r.state.graph, r.planned = g, g.held
	default:
		err = r.planCold(p, g)
	}
	if r.cold = intent.Cold; err != nil {
		*r = Router{}
		return nil, err
	}
	p.plan.links, p.plan.rank = r.state.graph, r.state.rank
	return p.plan, nil
}

func (r *Router) planCold(p *planner, g *graph) error {
	*r = Router{fresh: make([]bool, len(g.head))}
	cols, held := g.routeCold(g.bestOrder(nil)), g.held
	g.held = cols.tables(g)
	p.plan.add(g, held, g.held, false)
	r.state, r.planned = loadState(g, cols), g.held
	if r.state.rank == nil {
		return fmt.Errorf("they have a credit loop: %w", errUnsafe)
	}
	return r.state.checkComplete(nil)
}

// follow brings the cache up to date with g.
func (r *Router) follow(f *fabric.Fabric, g *graph, reseated, carriedOut bool) {
	r.pause = r.pause && !carriedOut
	if reseated {
		r.state = nil // its memory is free for the next
		g.barSuspects(f)
		r.state, r.fresh = loadState(g, columns{}), g.idle()
		return
	}
	for c, use := range g.use {
		r.fresh[c] = use == open && (g.gained(r.state.graph, channel(c)) || r.fresh[c] && !carriedOut)
	}
	r.state.follow(g)
}

func (r *Router) planLive(p *planner, rebalance bool) (err error) {
	p.state, p.pause = r.state, r.pause
	if rebalance {
		o := p.bestOrder(nil)
		err = p.rebalance(o, p.routeCold(o))
	} else {
		err = p.repair(p.openPorts(func(c channel) bool { return r.fresh[c] }))
	}
	if err != nil {
		return err
	}
	if r.planned = p.ahead; r.planned == nil {
		r.planned = p.held
	}
	r.pause = slices.ContainsFunc(p.plan.Stages, func(s Stage) bool { return s.Pause })
	return p.checkComplete(p.routes)
}

// idle marks the links that no entry names at either end: they came up while no one was routing.
func (g *graph) idle() []bool {
	idle := make([]bool, len(g.head))
	for u, arcs := range g.open {
		for _, a := range arcs {
			idle[a.out] = !bytes.Contains(g.held[u], []byte{a.port}) && !bytes.Contains(g.held[a.to], []byte{g.portOf(a.to, a.back)})
		}
	}
	return idle
}

// tables turns columns into one table for each switch.
func (c columns) tables(g *graph) []fabric.Table {
	const group = 64 // switches that share a cache line of a column
	tables := make([]fabric.Table, c.height)
	inParallel((c.height+group-1)/group, func(i int) {
		some := tables[i*group : min((i+1)*group, c.height)]
		for first := 0; first < g.size; first += mad.LFTBlockSize {
			for j := range some {
				u := i*group + j
				if first == 0 && g.nodes[u] != nil {
					some[j] = make(fabric.Table, g.tableSize(int32(u), 0))
				}
				for lid := first; lid < min(first+mad.LFTBlockSize, len(some[j])); lid++ {
					some[j][lid] = c.ports[lid*c.height+u]
				}
			}
		}
	})
	return tables
}

// Apply returns a fork of f that holds the tables of a cold start, for use offline.
func Apply(f *fabric.Fabric, o Options) (*fabric.Fabric, *Plan, error) {
	r, err := New(o)
	if err != nil {
		return nil, nil, err
	}
	plan, err := r.Plan(f, Intent{Cold: true})
	if err != nil {
		return nil, nil, err
	}
	routed := f.Fork()
	for _, body := range plan.bodies() {
		if err := routed.Add(body); err != nil {
			return nil, nil, err
		}
	}
	return routed.Snapshot(), plan, nil
}

// bodies lists the events that carrying out p gives.
func (p *Plan) bodies() []events.Body {
	if p.Stages == nil {
		return nil
	}
	all := []events.Body{&p.Summary}
	for _, stage := range p.Stages {
		for _, routes := range stage.Writes {
			all = append(all, &events.RoutesWritten{Routes: routes})
		}
	}
	return all
}

// HostOrder lists the host ports on switches, leaf by leaf. On an intact fat tree with a cold
// start's routes, no two flows share a link when each host sends to the one a fixed distance on.
func HostOrder(f *fabric.Fabric) (hosts []fabric.End) {
	g, _ := newGraph(f, nil, true)
	lids := g.lidsByHome()
	for _, u := range newTree(g).order {
		for _, lid := range lids[u] {
			if end := f.ByLID(mad.LID(lid)); g.homes[lid].host && int(f.Port(end).LID) == lid {
				hosts = append(hosts, end)
			}
		}
	}
	return hosts
}
