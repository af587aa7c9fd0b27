// Package routing plans forwarding tables, and the stages in which to write them.
//
// The invariant is that no lane's channel dependency graph, derived from the
// tables alone, has a cycle, whichever of a stage's blocks have been written.
// Every entry of every switch counts in it. See docs/routing.md.
package routing

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

const engines = "default, lash, file, minhop, updn, ftree, dor, dfsssp or nue"

// Options choose how to route.
type Options struct {
	Engine string // empty for the default

	// Adaptive gives port groups to the switches that have a PortGroupCap. Without it, groups found are emptied.
	//
	// The caller writes stages in order as ever, and plans again after a plan that Moves: such a plan
	// only narrows groups, and the next one widens them. A switch must not use groups that the model
	// lacks, so one whose groups were not read needs a PortGroupTop of 0 before any route is written.
	// Like a linear entry, a group must not name a port while its link is being activated.
	Adaptive bool

	// Roots are the top switches, for updn. An adapter stands for its switch.
	Roots []mad.GUID

	// Tables are the tables of the file engine, by switch. Owners gives the port GUID that each
	// of their LIDs stood for, where it is known, so that routes follow a port to another LID.
	// With AllowDeadlock they are written even if routes between adapters have a credit loop.
	Tables        map[mad.GUID]fabric.Table
	Owners        []mad.GUID
	AllowDeadlock bool

	// TwoLevels leaves lash half of each link's lanes, since QoS gives the other half to a second level.
	TwoLevels bool

	// PathSLs are the SLs that go with the tables found, if those are another manager's and layered.
	PathSLs *events.PathLevels
}

// Layered reports whether the engine needs every link to hold fabric.LayerTable before it carries traffic.
func (o Options) Layered() bool {
	return o.name() == "lash" || o.name() == "dfsssp" || o.PathSLs != nil
}

func (o Options) name() string { return cmp.Or(strings.ToLower(o.Engine), "default") }

// Intent says what a plan is for. The zero Intent repairs what needs it.
type Intent struct {
	Cold      bool // nothing carries traffic: every link is usable, and the tables held do not matter
	Rebalance bool // move to the routes that a cold start would give
}

// An engine adds stages to a request's plan.
type engine interface{ plan(*request) error }

// declined is an engine's reason for leaving a fabric to the default one.
type declined string

func (d declined) Error() string { return string(d) }

// Router plans routes. It caches what it derived from the last snapshot, and
// assumes nothing about how much of a plan was carried out. It serves one caller at a time.
type Router struct {
	options  Options
	name     string
	why      string
	chosen   engine // nil for the default
	fallback *upDown
	declined declined // why the chosen engine is not in force

	last *request
}

// New returns a router, or an error if the options make no sense.
func New(o Options) (*Router, error) {
	const guarantee = "complete, balanced and free of credit loops on one lane"
	r := &Router{options: o, name: "default", fallback: &upDown{allowDeadlock: o.AllowDeadlock}}
	switch name := o.name(); name {
	case "default":
		r.why = "it is " + guarantee
	case "minhop", "ftree", "updn", "dor", "nue":
		r.why = fmt.Sprintf("it stands in for %s, and is %s", name, guarantee)
	case "lash", "dfsssp":
		r.name, r.chosen, r.why = "lash", lash{o.TwoLevels}, "it takes shortest paths, with each pair of switches on a lane where they cannot deadlock"
		if name != r.name {
			r.why = fmt.Sprintf("it stands in for %s: %s", name, r.why)
		}
	case "file":
		r.name, r.chosen, r.why = name, &given{upDown: r.fallback, Options: o}, "its tables were given; the default engine repairs them"
	default:
		return nil, fmt.Errorf("there is no routing engine %q: choose %s", o.Engine, engines)
	}
	switch {
	case r.name == "file" && len(o.Tables) == 0:
		return nil, errors.New("the file engine needs forwarding tables: name a dump of them with --tables")
	case r.name != "file" && (o.Tables != nil || o.AllowDeadlock):
		return nil, errors.New("only the file engine takes --tables and --allow-deadlock: add --routing file")
	case r.name == "file" && o.PathSLs != nil:
		return nil, errors.New("--path-sls goes with the tables that are found, and the file engine loads others: leave one out")
	case o.name() != "updn" && o.Roots != nil:
		return nil, errors.New("only updn takes --roots: add --routing updn")
	}
	return r, nil
}

// Plan returns the checked way from the tables in f to sound ones. f must not change afterwards.
func (r *Router) Plan(f *fabric.Fabric, intent Intent) (plan *Plan, err error) {
	next := r.request(f, intent)
	defer func() {
		// After an error or a panic, the cache is not to be trusted.
		if r.last = next; plan == nil {
			r.last, r.fallback.state = nil, nil
		}
	}()
	if err := r.run(next); err != nil {
		return nil, err
	}
	var ranked *state // lash's lanes are proven for one path only
	if r.options.Adaptive && next.plan.Summary.Engine != "lash" {
		ranked = r.fallback.state
	}
	next.adapt(ranked, r.last)
	if next.count(); next.tooHigh > 0 {
		next.note("%d LIDs have no routes, because some switch's table is too small for them", next.tooHigh)
	}
	if r.options.Roots != nil && next.roots == nil {
		next.note("none of the roots given is in the fabric, so they are ignored")
	}
	return next.plan, nil
}

func (r *Router) run(next *request) error {
	adopted, unfit := r.fallback.adopt(next, r.options)
	if adopted {
		return nil
	}
	if unfit != nil {
		defer next.note("the dump of path SLs does not apply: %v", unfit)
	}
	next.begin(r.name, r.why)
	if r.chosen != nil {
		var reason declined
		if err := r.chosen.plan(next); !errors.As(err, &reason) {
			r.declined = ""
			return err
		}
		// The first reason is the true one: later the engine declines because it is not in force.
		if r.declined == "" || next.Cold || next.Rebalance {
			r.declined = reason
		}
		next.begin("default", fmt.Sprintf("%s is not in force: %s", r.options.name(), r.declined))
	}
	if err := r.fallback.plan(next); err != nil {
		return err
	}
	if next.f.Manager.Lanes != nil {
		// Routes that are safe on one lane are safe whatever SLs connections still use.
		next.write(next.planned, Stage{Lanes: &events.LanesAssigned{}})
	}
	return nil
}

// request is one call of Plan.
type request struct {
	*graph
	Intent
	f        *fabric.Fabric
	reseated bool // the graph's numbers are not those of the last request

	// Owed until a plan is seen to be carried out.
	fresh []bool // by channel: it is to be brought into use
	owed  bool   // a pause

	plan    *Plan
	planned []fabric.Table // what its stages leave
	pause   bool           // before the next stage

	grouping
	proven int              // the stages, from the first on, that rise in the grouping's ranks
	steps  [][]fabric.Table // what each of them leaves
}

func (r *Router) request(f *fabric.Fabric, intent Intent) *request {
	next, last := &request{Intent: intent, f: f}, cmp.Or(r.last, &request{})
	next.graph, next.reseated = newGraph(f, last.graph, intent.Cold)
	next.findRoots(f, r.options.Roots)
	switch next.fresh = make([]bool, len(next.head)); {
	case intent.Cold:
	case next.reseated:
		next.barSuspects(f)
		next.markIdle(next.fresh)
	default:
		cutShort := !slices.EqualFunc(next.held, last.planned, func(a, b fabric.Table) bool { return sameMemory(a, b) || bytes.Equal(a, b) })
		next.owed = cutShort && last.plan.pauses()
		for c, use := range next.use {
			next.fresh[c] = use == open && (next.gained(last.graph, channel(c)) || cutShort && last.fresh[c])
		}
	}
	return next
}

// markIdle marks the links that no entry names at either end: they came up while no one
// was routing. A parallel cable may also be idle because its twins have too few routes to share.
func (g *graph) markIdle(idle []bool) {
	const few = 4
	entries := func(u, to int32) (n int) {
		for _, a := range g.open[u] {
			if a.to == to {
				n += bytes.Count(g.held[u], []byte{a.port})
			}
		}
		return n
	}
	for u, arcs := range g.open {
		for _, a := range arcs {
			if !bytes.Contains(g.held[u], []byte{a.port}) && !bytes.Contains(g.held[a.to], []byte{g.portOf(a.to, a.back)}) {
				shared := min(entries(int32(u), a.to), entries(a.to, int32(u)))
				idle[a.out] = shared == 0 || shared >= few
			}
		}
	}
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
	routed, err := plan.Apply(f)
	return routed, plan, err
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
