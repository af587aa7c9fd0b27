package routing

import (
	"cmp"
	"slices"
)

// restore brings fresh ports into use. The routes that move onto them leave room behind, so a second
// round offers the ports that lost much of their load; without it balance would wear away fault by fault.
func (p *planner) restore(fresh []port) error {
	p.catchUp()
	if rank := p.tidyRanks(); rank != nil {
		p.withdraw(rank, "repairs have left switches' own routes in the way of shortest paths between hosts")
		if _, err := p.mend(true); err != nil {
			return err
		}
		p.catchUp()
		fresh = p.openPorts(func(channel) bool { return true })
	}
	if target, ok := p.perfectRoutes(); ok {
		return p.moveTo(target)
	}
	search, routes := newSearch(p.state, p.loads), make([][]byte, len(p.homes))
	for lid := range routes {
		routes[lid] = p.of(lid)
	}
	search.attract(routes, fresh)
	search.attract(routes, p.openPorts(func(c channel) bool {
		for offset, before := range p.loads {
			if search.loads[offset][c] < before[c]-before[c]/4 {
				return true
			}
		}
		return false
	}))
	schedule := newSchedule(p.state)
	for lid, column := range routes {
		schedule.move(lid, column)
	}
	return p.commit(schedule)
}

// tidyRanks gives a cold start's ranks, if faults near the root have made the present ones
// forbid many more turns that hosts could use, and if no host's route stands in their way.
func (p *planner) tidyRanks() ranks {
	const tolerated = 8 // and a hundredth: more than any one fault costs
	level := p.levels()
	survey := func(rank ranks) (all, forbidden, inUse int) {
		for v, arcs := range p.open {
			for _, a := range arcs {
				for _, b := range arcs {
					if !natural(level, int32(v), a, b) {
						continue
					}
					if all++; rank[a.back] >= rank[b.out] {
						forbidden, inUse = forbidden+1, inUse+int(p.turns[p.turn(a.back, b.port)])
					}
				}
			}
		}
		return all, forbidden, inUse
	}
	all, now, _ := survey(p.rank)
	if now -= tolerated + all/100; now <= 0 {
		return nil
	}
	rank := p.bestOrder(nil).ranks(p.graph)
	if _, then, inUse := survey(rank); now <= then || inUse > 0 {
		return nil
	}
	return rank
}

// perfectRoutes gives D-mod-K's routes if the fabric is an intact fat tree again, and the
// tables were those routes before its faults. Search alone would not keep shifts apart.
func (p *planner) perfectRoutes() (target columns, ok bool) {
	if newTree(p.graph).odd > 0 {
		return target, false
	}
	o := p.bestOrder(nil)
	rank := o.ranks(p.graph)
	if !rank.admit(p.graph, p.turns) {
		return target, false
	}
	target = p.routeCold(o)
	agreement := 0
	for lid, h := range p.homes {
		held, wanted := p.of(lid), target.of(lid)
		if h.sw == nowhere {
			copy(wanted, held)
			continue
		}
		for _, u := range p.senders {
			if agreement--; held[u] == wanted[u] {
				agreement += 2
			}
		}
	}
	if agreement > 0 {
		p.rank = rank
	}
	return target, agreement > 0
}

// attract moves routes onto the given ports. The LIDs with most to gain choose
// first: they are those that were driven off when the ports were lost.
func (s *search) attract(routes [][]byte, ports []port) {
	if ports == nil {
		return
	}
	gains := make([]int64, len(routes))
	inParallel(shares, func(share int) {
		trial := newSearch(s.state, s.loads)
		for lid := share; lid < len(routes); lid += shares {
			gains[lid] = trial.improve(lid, routes[lid], ports)
		}
	})
	var lids []int
	for lid, gain := range gains {
		if gain > 0 {
			lids = append(lids, lid)
		}
	}
	slices.SortStableFunc(lids, func(a, b int) int { return cmp.Compare(gains[b], gains[a]) })
	for _, lid := range lids {
		if s.improve(lid, routes[lid], ports) > 0 {
			routes[lid] = slices.Clone(s.column)
			s.scale.weigh(s.graph, lid, s.old, -1)
			s.scale.weigh(s.graph, lid, s.column, +1)
		}
	}
}

func (g *graph) openPorts(keep func(channel) bool) (ports []port) {
	for u, arcs := range g.open {
		for _, a := range arcs {
			if keep(a.out) {
				ports = append(ports, port{int32(u), a.port})
			}
		}
	}
	return ports
}
