package routing

import (
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// Tree spans each component of switches, for multicast: it gives every switch
// but a root the port that leads towards that root. It reports whether packets
// may go between any two of its links without a credit loop beside the plan's routes.
func (p *Plan) Tree() (uplinks map[mad.GUID]uint8, safe bool) { return p.tree() }

// tree is Plan.Tree for routes on one lane.
func (s *state) tree() func() (map[mad.GUID]uint8, bool) {
	g, rank := s.graph, s.rank
	return func() (map[mad.GUID]uint8, bool) {
		s := newSpanner(g, rank)
		if rank != nil {
			// Where the ranks come from an order, going down from its first switch reaches all.
			s.grow(func(u int32, a arc) bool { return !s.climbs(a) && s.fits(u, a) })
			s.grow(s.fits)
		}
		return s.finish()
	}
}

// span is Plan.Tree for the lane that multicast shares. The lane takes the tree's turns.
func (l *lane) span() func() (map[mad.GUID]uint8, bool) {
	s := newSpanner(l.graph, nil)
	s.grow(func(u int32, a arc) bool {
		return l.end(!slices.ContainsFunc(s.links[u], func(b arc) bool { return !l.take(a.back, b.port) || !l.take(b.back, a.port) }))
	})
	uplinks, safe := s.finish()
	return func() (map[mad.GUID]uint8, bool) { return uplinks, safe }
}

// newSpanner picks the roots. The ranks may be nil.
func newSpanner(g *graph, rank ranks) *spanner {
	s := &spanner{graph: g, rank: rank, links: make([][]arc, len(g.seats)), reached: make([]bool, len(g.seats))}
	s.uplinks = make(map[mad.GUID]uint8, len(g.seats))
	rooted := make([]bool, len(g.seats)) // by component
	for _, anyWill := range [...]bool{false, true} {
		for u := range g.switches {
			if !rooted[g.part[u]] && (anyWill || s.rank != nil && !slices.ContainsFunc(g.open[u], s.climbs)) {
				rooted[g.part[u]], s.reached[u], s.queue = true, true, append(s.queue, u)
			}
		}
	}
	return s
}

// finish reaches the remaining switches by any link, and reports whether there were none.
func (s *spanner) finish() (uplinks map[mad.GUID]uint8, safe bool) {
	proven := len(s.queue)
	s.grow(func(int32, arc) bool { return true })
	return s.uplinks, len(s.queue) == proven
}

// spanner grows a forest breadth first.
type spanner struct {
	*graph
	rank    ranks
	queue   []int32
	reached []bool
	links   [][]arc // by switch: those in the forest
	uplinks map[mad.GUID]uint8
}

func (s *spanner) climbs(a arc) bool { return s.rank[a.out] < s.rank[a.back] }

// fits reports whether the turns between a and the forest's other links at u all rise.
func (s *spanner) fits(u int32, a arc) bool {
	return !slices.ContainsFunc(s.links[u], func(b arc) bool {
		return s.rank[a.back] >= s.rank[b.out] || s.rank[b.back] >= s.rank[a.out]
	})
}

func (s *spanner) grow(allowed func(from int32, a arc) bool) {
	for i := 0; i < len(s.queue); i++ {
		u := s.queue[i]
		for _, a := range s.open[u] {
			if !s.reached[a.to] && allowed(u, a) {
				up := arc{to: u, out: a.back, back: a.out, port: s.portOf(a.to, a.back)}
				s.links[u], s.links[a.to] = append(s.links[u], a), append(s.links[a.to], up)
				s.reached[a.to], s.queue, s.uplinks[s.seats[a.to].guid] = true, append(s.queue, a.to), up.port
			}
		}
	}
}
