package routing

import (
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// state is what follows from the tables in a snapshot. No engine writes to it,
// so plans are judged against it. Following a change costs in proportion to the LIDs that it touches.
type state struct {
	*graph
	columns
	turns   []uint16 // the dependency graph: how many LIDs take each turn
	load    []int64  // by channel
	rank    ranks    // proof that the dependency graph has no cycle; nil if it has one
	suspect []bool   // by LID: not known to be routed as it should be
}

// loadState reads whole tables. If cols is not empty, it already holds them.
func loadState(g *graph, cols columns) *state {
	s := &state{
		graph: g, columns: cols, turns: make([]uint16, g.turn(channel(len(g.head)), 0)),
		load: make([]int64, len(g.head)), suspect: make([]bool, len(g.homes)),
	}
	if cols.ports == nil {
		s.height = len(g.seats)
		s.grow(len(g.homes))
		inParallel(len(g.homes)/mad.LFTBlockSize, s.readBlock)
	}
	inParallel(len(g.seats), func(u int) { s.countTurns(int32(u)) })
	var loads [shares][]int64
	inParallel(shares, func(share int) {
		loads[share] = make([]int64, len(g.head))
		scale := newScale(g, loads[share])
		for lid := share * len(g.homes) / shares; lid < (share+1)*len(g.homes)/shares; lid++ {
			scale.weigh(g, lid, s.of(lid), +1)
			s.suspect[lid] = s.flaw(lid, s.of(lid)) != nowhere
		}
	})
	for _, load := range loads {
		for c, pairs := range load {
			s.load[c] += pairs
		}
	}
	s.reorder()
	return s
}

func (s *state) readBlock(block int) {
	for u := range s.switches {
		table, first := s.held[u], block*mad.LFTBlockSize
		for lid := first; lid < min(first+mad.LFTBlockSize, len(table)); lid++ {
			s.ports[lid*s.height+int(u)] = table[lid]
		}
	}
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

// rises reports whether the ranks allow channel c to be followed by a port of the next switch.
func (s *state) rises(c channel, port uint8) bool { return s.rank[c] < s.rankOf(s.head[c], port) }

func (s *state) rankOf(u int32, port uint8) int32 {
	if c := s.channel(u, port); s.head[c] != nowhere {
		return s.rank[c]
	}
	return topRank
}
