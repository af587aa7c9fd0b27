package routing

import "slices"

// style is a way to choose among shortest paths. Each balances less than the one before, and on a torus needs fewer lanes.
type style int

const (
	balanced style = iota

	// straight keeps to the order of the ports where paths differ only in the order
	// of their steps. On a torus that is dimension order.
	straight

	// datelines also cuts every ring where it is furthest from the first switch. Ties avoid
	// the cuts, and a pair's lane says in which dimensions it crosses one.
	datelines
)

// toll is what a channel adds to the cost of a route.
func (l *layering) toll(c channel) int64 {
	if l.style == datelines {
		return int64(l.pole[l.head[c]])
	}
	return l.load[c]
}

// crossings has a bit for each dimension in which the route from u crosses a dateline.
func (l *layering) crossings(column []byte, u int32) (bits int) {
	for c, port := range l.path(column, u) {
		v := l.head[c]
		w := l.head[l.channel(v, port)]
		if l.pole[v] >= max(l.pole[u], l.pole[w]) && !l.commute(v, u, w) {
			bits |= 1 << l.dimension(v, w)
		}
		u = v
	}
	return bits
}

// dimension numbers the direction from u to its neighbour v, in the order of u's ports.
func (l *layering) dimension(u, v int32) int {
	var firsts []int32
	for _, a := range l.open[u] {
		along := func(first int32) bool { return !l.commute(u, first, a.to) }
		if !slices.ContainsFunc(firsts, along) {
			firsts = append(firsts, a.to)
		}
		if a.to == v {
			return slices.IndexFunc(firsts, along)
		}
	}
	return 0
}

// commute reports whether two neighbours of u are corners of a square with it.
func (l *layering) commute(u, v, w int32) bool {
	return v != w && slices.ContainsFunc(l.open[v], func(a arc) bool {
		return a.to != u && slices.ContainsFunc(l.open[w], func(b arc) bool { return b.to == a.to })
	})
}

// torusLike reports whether no switch has more neighbours than in a torus of three dimensions.
func (g *graph) torusLike() bool {
	return !slices.ContainsFunc(g.open, func(arcs []arc) bool {
		neighbours := 0
		for i := range arcs {
			if twinsBefore(arcs, i) == 0 {
				neighbours++
			}
		}
		return neighbours > 6
	})
}
