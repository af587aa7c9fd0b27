package routing

import (
	"github.com/weft-fabric/weft/internal/fabric"
)

// state is what follows from the tables in a snapshot. No engine writes to it,
// so plans are judged against it. Following a change costs in proportion to the LIDs that it touches.
type state struct {
	*graph
	columns
	turns   []uint16 // the dependency graph: how many LIDs take each turn
	loads   loads
	rank    ranks  // proof that the dependency graph has no cycle; nil if it has one
	suspect []bool // by LID: not known to be routed as it should be
}

// loadState reads whole tables. If cols is not empty, it already holds them.
func loadState(g *graph, cols columns) *state {
	s := &state{
		graph: g, columns: cols, turns: g.noTurns(),
		loads: g.noLoads(), suspect: make([]bool, len(g.homes)),
	}
	if cols.ports == nil {
		s.columns = g.readColumns(g.held)
	}
	inParallel(len(g.seats), func(u int) { s.countTurns(int32(u)) })
	var parts [shares]loads
	inParallel(shares, func(share int) {
		parts[share] = g.noLoads()
		scale := newScale(g, parts[share])
		for lid := share * len(g.homes) / shares; lid < (share+1)*len(g.homes)/shares; lid++ {
			scale.weigh(g, lid, s.of(lid), +1)
			s.suspect[lid] = s.flaw(lid, s.of(lid)) != nowhere
		}
	})
	for _, part := range parts {
		for offset, load := range part {
			for c, pairs := range load {
				s.loads[offset][c] += pairs
			}
		}
	}
	s.reorder()
	return s
}

// countTurns counts the turns that begin on switch u's channels.
func (s *state) countTurns(u int32) {
	var (
		next  [256]fabric.Table
		turns [256][]uint16
	)
	for _, a := range s.live[u] {
		next[a.port], turns[a.port] = s.held[a.to], s.turns[s.turn(a.out, 0):][:s.width]
	}
	for lid, port := range s.held[u] {
		if table := next[port]; lid < len(table) && int32(table[lid]) < s.width {
			turns[port][table[lid]]++
		}
	}
}

// reorder finds ranks afresh.
func (s *state) reorder() { s.rank = s.bestOrder(s.turns).ranks(s.graph).fit(s.graph, s.turns) }

// wrong reports whether switch u's entry for a LID must change. Where the
// dependency graph has no cycle and no entry is wrong, every packet arrives.
func (g *graph) wrong(u int32, h home, port uint8) bool {
	switch use := g.use[g.channel(u, port)]; {
	case u == h.sw:
		return port != h.port
	case use == edge:
		return g.serves(u, h)
	default:
		return use != open
	}
}

// flaw finds a switch whose entry in a column is wrong.
func (g *graph) flaw(lid int, column []byte) int32 {
	h := g.homes[lid]
	for u, port := range column {
		if g.wrong(int32(u), h, port) {
			return int32(u)
		}
	}
	return nowhere
}

// loops reports whether some packets would circle for ever.
func (s *state) loops() bool {
	walk := make([]int32, s.height) // by switch: one more than the switch from which it was first reached
	for lid := range s.homes {
		column := s.of(lid)
		clear(walk)
		for start := range int32(s.height) {
			u := start
			for ; u != nowhere && walk[u] == 0; u = s.head[s.channel(u, column[u])] {
				walk[u] = start + 1
			}
			if u != nowhere && walk[u] == start+1 {
				return true
			}
		}
	}
	return false
}

// safeForAdapters reports whether the routes from adapters to adapters are free of credit loops.
func (s *state) safeForAdapters() bool {
	sends, seen, turns := make([]bool, s.height), make([]bool, s.height), s.noTurns()
	for _, h := range s.homes {
		if h.port != 0 {
			sends[h.sw] = true
		}
	}
	for lid, h := range s.homes {
		column := s.of(lid)
		clear(seen)
		for u := range int32(s.height) {
			for follow := sends[u] && h.port != 0; follow && u != nowhere && !seen[u]; {
				c := s.channel(u, column[u])
				if seen[u], u = true, s.head[c]; u != nowhere && int32(column[u]) < s.width {
					turns[s.turn(c, column[u])] = 1
				}
			}
		}
	}
	return make(ranks, len(s.head)).sort(s.graph, turns) != nil
}

// rises reports whether the ranks allow channel c to be followed by a port of the next switch.
func (s *state) rises(c channel, port uint8) bool { return s.rank[c] < s.rankOf(s.head[c], port) }

func (s *state) rankOf(u int32, port uint8) int32 {
	if c := s.channel(u, port); s.head[c] != nowhere {
		return s.rank[c]
	}
	return topRank
}
