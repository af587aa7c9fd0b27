package routing

import (
	"bytes"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// maxHops ends the walk along a route, which in found tables may be a loop.
const maxHops = 64

// state is what follows from the tables in a snapshot. No engine writes to it,
// so plans are judged against it. Following a change costs in proportion to the LIDs that it touches.
type state struct {
	*graph
	columns
	turns   []uint16 // the dependency graph: how many LIDs take each turn
	load    []int64  // by channel: the pairs of a host and a host's LID whose route takes it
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
		for lid := share * len(g.homes) / shares; lid < (share+1)*len(g.homes)/shares; lid++ {
			s.weigh(loads[share], lid, s.of(lid), +1)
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

// weigh adds one LID's routes to load, or with a sign of -1 takes them off.
func (g *graph) weigh(load []int64, lid int, column []byte, sign int64) {
	if !g.homes[lid].host {
		return
	}
	for u, hosts := range g.hosts {
		if hosts > 0 {
			g.weighPath(load, int32(u), column, sign*int64(hosts))
		}
	}
}

func (g *graph) weighPath(load []int64, u int32, column []byte, pairs int64) {
	for range maxHops {
		c := g.channel(u, column[u])
		if u = g.head[c]; u == nowhere {
			return
		}
		load[c] += pairs
	}
}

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

// follow brings s up to date with g, which has the same seats.
func (s *state) follow(g *graph) {
	old := s.graph
	s.grow(len(g.homes))
	s.suspect = append(s.suspect, make([]bool, len(g.homes)-len(s.suspect))...)
	old.homes = append(old.homes, slices.Repeat([]home{{sw: nowhere}}, len(g.homes)-len(old.homes))...)

	touched, edits := s.changes(g)
	for lid, h := range g.homes {
		switch {
		case touched[lid] || h != old.homes[lid]:
			touched[lid] = true
			s.account(lid, -1)
		case h.sw != nowhere && g.part[h.sw] != old.part[h.sw]:
			s.suspect[lid] = true
		}
	}
	for u := range int32(len(g.seats)) {
		s.followSwitch(g, u, touched)
	}
	s.graph = g
	for _, e := range edits {
		s.of(int(e.lid))[e.sw] = e.port
	}
	fits, merged := s.rank != nil, false
	for u, part := range g.part {
		merged = merged || old.part[u] != old.part[part]
	}
	for c, v := range g.head {
		fits = fits && (v == nowhere || v == old.head[c])
	}
	for lid := range g.homes {
		if touched[lid] {
			fits = s.account(lid, +1) && fits
		}
		s.suspect[lid] = s.suspect[lid] || touched[lid] || merged
	}
	if !fits {
		s.reorder()
	}
}

// entry is one entry of one table.
type entry struct {
	sw, lid int32
	port    uint8
}

// changes finds the entries that differ in g, and the LIDs whose routes they or a change of links affect.
func (s *state) changes(g *graph) (touched []bool, edits []entry) {
	touched = make([]bool, len(g.homes))
	for u, n := range g.switches {
		before := s.held[u]
		differences(before, g.held[u], func(lid int, port uint8) {
			touched[lid], edits = true, append(edits, entry{u, int32(lid), port})
		})
		for port := range n.Ports {
			if c := g.channel(u, uint8(port)); g.head[c] != s.head[c] || g.use[c] != s.use[c] {
				for lid, out := range before {
					if int(out) == port {
						touched[lid] = true
					}
				}
			}
		}
	}
	return touched, edits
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

func sameMemory(a, b fabric.Table) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

// followSwitch accounts, in the LIDs not touched, for hosts that came to or left u, and for the loss of u.
func (s *state) followSwitch(g *graph, u int32, touched []bool) {
	if more := int64(g.hosts[u] - s.hosts[u]); more != 0 {
		for lid, h := range g.homes {
			if h.host && !touched[lid] {
				s.weighPath(s.load, u, s.of(lid), more)
			}
		}
	}
	if g.nodes[u] == nil && s.nodes[u] != nil {
		seat := g.seats[u]
		clear(s.turns[g.turn(seat.base, 0):g.turn(seat.base+seat.ports, 0)])
		for lid := range g.homes {
			s.of(lid)[u] = mad.NoRoute
		}
	}
}

// account adds one LID's routes to the turns and loads, or with a sign of -1
// takes them off. It reports whether the turns that it adds fit the ranks.
func (s *state) account(lid, sign int) (fits bool) {
	column, fits := s.of(lid), s.rank != nil
	s.weigh(s.load, lid, column, int64(sign))
	for u, port := range column {
		c := s.channel(int32(u), port)
		if v := s.head[c]; v != nowhere && int32(column[v]) < s.width {
			routes := &s.turns[s.turn(c, column[v])]
			if *routes += uint16(sign); *routes == 1 && fits {
				fits = s.rises(c, column[v])
			}
		}
	}
	return fits
}

// rises reports whether the ranks allow channel c to be followed by a port of the next switch.
func (s *state) rises(c channel, port uint8) bool { return s.rank[c] < s.rankOf(s.head[c], port) }

func (s *state) rankOf(u int32, port uint8) int32 {
	if c := s.channel(u, port); s.head[c] != nowhere {
		return s.rank[c]
	}
	return topRank
}
