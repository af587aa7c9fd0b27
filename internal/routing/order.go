package routing

import (
	"cmp"
	"slices"
)

// An order of switches makes routes safe: a route climbs towards the first
// switch and then descends, so no route passes a switch between two that come
// before it. Each switch but the first of a component must have a neighbour before it.
type order []int32 // each switch's position

// bestOrder finds an order that forbids little. It peels switches off the graph,
// last first, each time the one whose remaining turns are worth least. Routes in
// turns, which may be nil, are worth most, then nearness to named roots, and then the turns
// that shortest paths between leaves could take. If the routes fit any order, they fit the one found.
func (g *graph) bestOrder(turns []uint16) order {
	p := peeler{graph: g, turns: turns, level: g.levels()}
	n := len(g.seats)
	p.position, p.cost, p.degree = slices.Repeat(order{nowhere}, n), make([]int64, n), make([]int, n)
	p.bridge, p.seen, p.wanted = make([]bool, n), make([]int, n), make([]int, n)
	inParallel(n, func(v int) {
		if p.degree[v] = len(g.open[v]); g.roots != nil {
			p.cost[v] = int64(p.level[v]) << 16
		}
		for i, a := range g.live[v] {
			for _, b := range g.live[v][:i] {
				p.cost[v] += p.worth(int32(v), a, b)
			}
		}
	})
	for left := int32(n); left > 0; {
		v := p.cheapest()
		if p.bridge[v] = p.splits(v); !p.bridge[v] {
			left--
			p.remove(v, left)
		}
	}
	return p.position
}

type peeler struct {
	*graph
	turns    []uint16
	level    []int32
	position order   // nowhere while a switch remains
	cost     []int64 // the worth of a switch's turns between remaining neighbours
	degree   []int
	bridge   []bool // known to hold the remaining switches together

	search       int
	seen, wanted []int // the latest search to reach, and to look for, each switch
	queue        []int32
}

// worth values the two turns at v between the links of a and b.
func (p *peeler) worth(v int32, a, b arc) int64 {
	var routes int64
	if p.turns != nil {
		routes = int64(p.turns[p.turn(a.back, b.port)]) + int64(p.turns[p.turn(b.back, a.port)])
	}
	if !natural(p.level, v, a, b) || p.use[a.out] != open || p.use[b.out] != open {
		return routes << 24
	}
	return routes<<34 + 1
}

// natural reports whether a shortest path between leaves could turn at v from one arc's link to the other's.
func natural(level []int32, v int32, a, b arc) bool {
	return a.to != b.to && level[v] >= min(level[a.to], level[b.to])
}

func (p *peeler) cheapest() int32 {
	best := nowhere
	for v, at := range p.position {
		if at == nowhere && !p.bridge[v] &&
			(best == nowhere || p.cost[v] < p.cost[best] || p.cost[v] == p.cost[best] && p.degree[v] <= p.degree[best]) {
			best = v
		}
	}
	return int32(best)
}

// splits reports whether v's remaining neighbours need v to reach each other.
func (p *peeler) splits(v int32) bool {
	p.search++
	missing := 0
	for _, a := range p.open[v] {
		if p.position[a.to] == nowhere && p.wanted[a.to] != p.search {
			p.wanted[a.to], p.queue = p.search, append(p.queue[:0], a.to)
			missing++
		}
	}
	if missing--; missing <= 0 {
		return false
	}
	p.seen[v], p.seen[p.queue[0]] = p.search, p.search
	for i := 0; i < len(p.queue) && missing > 0; i++ {
		for _, a := range p.open[p.queue[i]] {
			if p.position[a.to] == nowhere && p.seen[a.to] != p.search {
				p.seen[a.to], p.queue = p.search, append(p.queue, a.to)
				if p.wanted[a.to] == p.search {
					missing--
				}
			}
		}
	}
	return missing > 0
}

func (p *peeler) remove(v, position int32) {
	for _, a := range p.live[v] {
		w := a.to
		if p.position[w] != nowhere {
			continue
		}
		if p.bridge[w] = false; p.use[a.out] == open {
			p.degree[w]--
		}
		gone := arc{to: v, out: a.back, back: a.out, port: p.portOf(w, a.back)}
		for _, b := range p.live[w] {
			// A pair of cables to v is counted once.
			if p.position[b.to] == nowhere && (b.to != v || b.out < gone.out) {
				p.cost[w] -= p.worth(w, gone, b)
			}
		}
	}
	p.position[v] = position
}

// ranks places every channel on a line. If each route takes channels in rising
// rank, the dependency graph has no cycle. Channels that lead to no switch rank highest.
type ranks []int32

const topRank = 1<<31 - 1

// ranks allows exactly the turns that the order does.
func (o order) ranks(g *graph) ranks {
	r := slices.Repeat(ranks{topRank}, len(g.head))
	for u, arcs := range g.live {
		for _, a := range arcs {
			if r[a.out] = o[u] + 1; o[a.to] < o[u] {
				r[a.out] = -o[u]
			}
		}
	}
	return r
}

// fit returns ranks under which every turn in use rises, as close to r as it
// easily can. It returns nil if the turns form a cycle.
func (r ranks) fit(g *graph, turns []uint16) ranks {
	if r.admit(g, turns) {
		return r
	}
	return r.sort(g, turns)
}

// sort is fit, and always numbers the channels that lead to a switch from 1 up.
func (r ranks) sort(g *graph, turns []uint16) ranks {
	var highFirst []channel
	for c, v := range g.head {
		if v != nowhere {
			highFirst = append(highFirst, channel(c))
		}
	}
	slices.SortStableFunc(highFirst, func(a, b channel) int { return cmp.Compare(r[b], r[a]) })
	const visiting = -1
	fitted, next := slices.Repeat(ranks{topRank}, len(r)), int32(len(highFirst))
	var place func(c channel) bool
	place = func(c channel) bool {
		if fitted[c] != topRank {
			return fitted[c] != visiting
		}
		fitted[c] = visiting
		for _, a := range g.live[g.head[c]] {
			if turns[g.turn(c, a.port)] > 0 && !place(a.out) {
				return false
			}
		}
		fitted[c], next = next, next-1
		return true
	}
	for _, c := range highFirst {
		if !place(c) {
			return nil
		}
	}
	return fitted
}

// admit reports whether every turn in use rises.
func (r ranks) admit(g *graph, turns []uint16) bool {
	for c, v := range g.head {
		if v == nowhere {
			continue
		}
		next := r[g.seats[v].base:][:g.seats[v].ports]
		for port, routes := range turns[g.turn(channel(c), 0):][:len(next)] {
			if routes > 0 && next[port] <= r[c] && g.head[g.channel(v, uint8(port))] != nowhere {
				return false
			}
		}
	}
	return true
}
