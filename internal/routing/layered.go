package routing

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
)

// maxLayeredSwitches keeps the event that holds every pair's SL within one message of the stream.
const maxLayeredSwitches = 1400

// maxBundles is the most sets of routes that LASH gives the LIDs of one switch.
const maxBundles = 4

// lash is the engine that takes shortest paths, on several lanes. It keeps nothing between plans.
type lash struct{ twoLevels bool }

func (e lash) plan(r *request) error {
	limit, err := laneLimit(r.graph, e.twoLevels)
	if err != nil {
		return err
	}
	p := layeredPlanner{request: r, g: r.graph, limit: limit, sls: r.readLevels(r.f.Manager.Lanes)}
	switch {
	case r.Cold || r.Rebalance:
		err = p.start()
	case r.f.Manager.Lanes == nil || r.f.Manager.Lanes.Paths != nil:
		return declined("live connections would keep the wrong service levels; stop them, then run weft rebalance")
	default:
		err = p.repair()
	}
	if err == nil && len(r.plan.Stages) > 0 {
		r.note("%d of %d lanes are in use", p.lanes, limit)
	}
	return err
}

// laneLimit is the number of lanes that every link between switches has, for each level of QoS.
func laneLimit(g *graph, twoLevels bool) (int, error) {
	limit, switches := fabric.MaxLayers, 0
	for u, n := range g.switches {
		switches++
		for _, a := range g.live[u] {
			limit = min(limit, max(n.Ports[a.port].VLs.Count(), 1))
		}
	}
	if switches > maxLayeredSwitches {
		return 0, declined(fmt.Sprintf("it routes at most %d switches", maxLayeredSwitches))
	}
	if twoLevels {
		limit = max(limit/2, 1)
	}
	return limit, nil
}

// layeredPlanner makes one plan, in steps. Its graph and SLs are as the last step leaves them.
type layeredPlanner struct {
	*request
	g     *graph
	sls   serviceLevels
	limit int
	lanes int
}

// start routes from nothing. It gives a switch's LIDs several sets of routes
// where an LMC or parallel cables call for that, if the lanes allow.
func (p *layeredPlanner) start() error {
	if newTree(p.g).flat == 0 {
		return declined("in a tree the default engine takes shortest paths too, on one lane")
	}
	arcs, twins := 0, 0
	for _, open := range p.g.open {
		for i := range open {
			arcs, twins = arcs+1, twins+min(twinsBefore(open, i), 1)
		}
	}
	bundles := arcs / (arcs - twins) // the usual number of cables to a neighbour
	for n := range p.f.Nodes() {
		for _, port := range n.EndPorts() {
			bundles = max(bundles, int(port.LMC.Count()))
		}
	}
	l, err := p.layOut(min(bundles, maxBundles))
	if err != nil && bundles > 1 {
		p.note("the lanes do not suffice to give the LIDs of one switch different paths")
		l, err = p.layOut(1)
	}
	if err != nil {
		return err
	}
	if p.f.Manager.Lanes == nil && !p.Cold {
		clear(p.sls.sls) // what live connections use
	} else if p.Cold {
		p.sls = p.g.readLevels(nil)
	}
	return p.replace(l, !p.Cold)
}

// layOut tries the two better styles at once, and keeps the one that needs fewer lanes, unless bundles are to differ.
func (p *layeredPlanner) layOut(bundles int) (*layering, error) {
	var (
		tries [2]*layering
		errs  [2]error
	)
	inParallel(len(tries), func(i int) { tries[i], errs[i] = p.try(style(i), bundles) })
	switch {
	case errs[balanced] == nil && (errs[straight] != nil || bundles > 1 || len(tries[balanced].lanes) <= len(tries[straight].lanes)):
		return tries[balanced], nil
	case errs[straight] != nil && p.g.torusLike():
		return p.try(datelines, bundles)
	}
	return tries[straight], errs[straight]
}

func (p *layeredPlanner) try(s style, bundles int) (*layering, error) {
	byHome, lids := make([][]*bundle, len(p.seats)), p.lidsByHome()
	var first []int32
	for u := range p.switches {
		if p.part[u] == u {
			first = append(first, u)
		}
		for i, lid := range lids[u] {
			if i < bundles {
				byHome[u] = append(byHome[u], p.emptyBundle(u))
			}
			byHome[u][i%bundles].add(lid, p.homes[lid])
		}
	}
	l, err := newLayering(p.g, byHome, p.readLevels(nil), p.limit)
	if err != nil {
		return nil, err
	}
	l.style, l.pole = s, p.distances(first)
	return l, l.mend(false)
}

func (p *layeredPlanner) repair() error {
	err := p.mend(false)
	if err != nil || !p.g.draining && !slices.Contains(p.fresh, true) {
		return err
	}
	l, err := p.resume()
	if err != nil {
		return err
	}
	stages := l.shift(p.fresh).tables()
	if err := p.g.checkLayers(p.sls, append([][]fabric.Table{p.g.held}, stages...)...); err != nil {
		return err
	}
	for _, tables := range stages {
		p.write(tables, Stage{})
	}
	if p.g, p.plan.tree = p.g.holding(p.planned), l.tree; !p.g.draining {
		return nil
	}
	return p.mend(true)
}

func (p *layeredPlanner) resume() (*layering, error) {
	return newLayering(p.g, p.g.bundles(p.g.readColumns(p.g.held)), p.sls, p.limit)
}

func (p *layeredPlanner) mend(vacate bool) error {
	l, err := p.resume()
	if err == nil {
		err = l.mend(vacate)
	}
	if err != nil {
		return err
	}
	stages := len(p.plan.Stages)
	if err = p.replace(l, vacate); vacate && len(p.plan.Stages) > stages {
		p.note("some routes cannot leave the drained links and keep their lanes, so they are withdrawn and replaced after a pause")
	}
	return err
}

// replace leads to a layering's routes and SLs.
func (p *layeredPlanner) replace(l *layering, pause bool) error {
	p.request.replace(l.columns(), l.sls.event(p.g, p.sls), pause)
	p.g, p.sls, p.lanes, p.plan.tree = p.g.holding(p.planned), l.sls, len(l.lanes), l.tree
	return p.g.checkLayers(p.sls, p.planned)
}
