package routing

import (
	"bytes"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// follow brings s up to date with g, which has the same seats.
func (s *state) follow(g *graph) {
	old := s.graph
	s.grow(len(g.homes))
	s.loads = s.loads.grown(g)
	s.suspect = append(s.suspect, make([]bool, len(g.homes)-len(s.suspect))...)
	old.homes = append(old.homes, slices.Repeat([]home{{sw: nowhere}}, len(g.homes)-len(old.homes))...)

	changed, scale := s.changes(g), newScale(g, s.loads)
	fits, merged := s.rank != nil, false
	for u, part := range g.part {
		merged = merged || old.part[u] != old.part[part]
	}
	for c := range g.head {
		fits = fits && !g.gained(old, channel(c))
	}
	s.graph = g
	for lid, after := range changed {
		if s.suspect[lid] = s.suspect[lid] || merged || after != nil; after != nil {
			before := s.of(lid)
			scale.weigh(old, lid, before, -1)
			scale.weigh(g, lid, after, +1)
			fits = s.recount(old, before, after, fits)
			copy(before, after)
		}
	}
	for u := range int32(len(g.seats)) {
		if more := int64(g.hosts[u] - old.hosts[u]); more != 0 {
			for lid, h := range g.homes {
				if h.host && changed[lid] == nil {
					scale.weighFrom(old, u, lid, s.of(lid), more)
				}
			}
		}
	}
	s.forgetLost(old)
	if !fits {
		s.reorder()
	}
}

// gained reports whether channel c has come to life, or into use, since the old graph.
func (g *graph) gained(old *graph, c channel) bool {
	return g.head[c] != nowhere && (g.head[c] != old.head[c] || g.use[c] == open && old.use[c] != open)
}

// changes gives the columns in g of the LIDs whose routes or home differ, or that cross a link that does.
// A lost switch's entries are no change: they matter only to routes that lead there.
func (s *state) changes(g *graph) [][]byte {
	changed := make([][]byte, len(g.homes))
	touch := func(lid int) []byte {
		if changed[lid] == nil {
			changed[lid] = slices.Clone(s.of(lid))
		}
		return changed[lid]
	}
	for lid, h := range g.homes {
		if h != s.homes[lid] {
			touch(lid)
		}
	}
	var rewritten []int32
	for u, n := range g.switches {
		if !sameMemory(s.held[u], g.held[u]) {
			rewritten = append(rewritten, u)
		}
		for port := range n.Ports {
			if c := g.channel(u, uint8(port)); g.head[c] != s.head[c] || g.use[c] != s.use[c] {
				for lid, out := range s.held[u] {
					if int(out) == port {
						touch(lid)
					}
				}
			}
		}
	}
	// A few columns at a time stay in the cache, where a table at a time would miss it at every entry.
	const span = 4 * mad.LFTBlockSize
	for first := 0; first < len(g.homes); first += span {
		part := func(t fabric.Table) fabric.Table { return t[min(first, len(t)):min(first+span, len(t))] }
		for _, u := range rewritten {
			differences(part(s.held[u]), part(g.held[u]), func(lid int, port uint8) { touch(first + lid)[u] = port })
		}
	}
	return changed
}

// recount moves one LID's turns from its old routes to its new ones. It reports whether the ranks, if they fitted, still do.
func (s *state) recount(old *graph, before, after []byte, fits bool) bool {
	for u, port := range before {
		was := s.channel(int32(u), port)
		v := old.head[was]
		if after[u] == port && s.head[was] == v && (v == nowhere || before[v] == after[v]) {
			continue
		}
		if v != nowhere && int32(before[v]) < s.width {
			s.turns[s.turn(was, before[v])]--
		}
		is := s.channel(int32(u), after[u])
		if v := s.head[is]; v != nowhere && int32(after[v]) < s.width {
			s.turns[s.turn(is, after[v])]++
			fits = fits && s.rises(is, after[v])
		}
	}
	return fits
}

func (s *state) forgetLost(old *graph) {
	for u := range old.switches {
		if seat := s.seats[u]; s.nodes[u] == nil {
			clear(s.turns[s.turn(seat.base, 0):s.turn(seat.base+seat.ports, 0)])
			for lid := range s.homes {
				s.of(lid)[u] = mad.NoRoute
			}
		}
	}
}

// differences calls found with each entry of after that differs from before.
func differences(before, after fabric.Table, found func(lid int, port uint8)) {
	if sameMemory(before, after) {
		return
	}
	for first := 0; first < max(len(before), len(after)); first += mad.LFTBlockSize {
		end := first + mad.LFTBlockSize
		if end <= min(len(before), len(after)) && bytes.Equal(before[first:end], after[first:end]) {
			continue
		}
		for lid := mad.LID(first); int(lid) < end; lid++ {
			if port := after.Out(lid); port != before.Out(lid) {
				found(int(lid), port)
			}
		}
	}
}

func sameMemory[S ~[]E, E any](a, b S) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
}
