package routing

import "slices"

// maxHops ends the walk along a route, which in found tables may be a loop.
const maxHops = 64

// loads holds each channel's load: the number of pairs of a host and a host's LID whose route takes it.
// Each offset from the base LID is counted apart, since traffic may well use only one.
type loads [][]int64

func (g *graph) noLoads() loads { return loads{}.grown(g) }

func (l loads) grown(g *graph) loads {
	for len(l) < g.offsets {
		l = append(l, make([]int64, len(g.head)))
	}
	return l
}

func (l loads) clone() (other loads) {
	for _, load := range l {
		other = append(other, slices.Clone(load))
	}
	return other
}

// scale adds routes to loads.
type scale struct {
	loads       loads
	load        []int64 // that of the last call's offset
	here, there []int64 // by switch: the hosts whose packets are there after this hop and the next
	front, next []int32
	last        []weight // what the last call added
}

type weight struct {
	c     channel
	pairs int64
}

func newScale(g *graph, loads loads) *scale {
	return &scale{loads: loads, here: make([]int64, len(g.seats)), there: make([]int64, len(g.seats))}
}

// weigh adds one LID's routes, or with a sign of -1 takes them off.
func (s *scale) weigh(g *graph, lid int, column []byte, sign int64) {
	if s.last = s.last[:0]; !g.homes[lid].host {
		return
	}
	s.front = append(s.front[:0], g.senders...)
	for _, u := range s.front {
		s.here[u] = int64(g.hosts[u])
	}
	s.flow(g, lid, column, sign)
}

// weighFrom adds one route for the given number of hosts.
func (s *scale) weighFrom(g *graph, u int32, lid int, column []byte, hosts int64) {
	s.front, s.here[u] = append(s.front[:0], u), 1
	s.flow(g, lid, column, hosts)
}

// flow moves all packets on together, hop by hop, so that routes which merge are followed once.
func (s *scale) flow(g *graph, lid int, column []byte, factor int64) {
	s.load = s.loads[g.homes[lid].offset]
	load, here, there, front, next, last := s.load, s.here, s.there, s.front, s.next, s.last[:0]
	for hops := 0; len(front) > 0; hops++ {
		next = next[:0]
		for _, u := range front {
			hosts, c := here[u], g.channel(u, column[u])
			if here[u] = 0; g.head[c] == nowhere || hops == maxHops {
				continue
			}
			v := g.head[c]
			if there[v] == 0 {
				next = append(next, v)
			}
			there[v] += hosts
			load[c] += factor * hosts
			last = append(last, weight{c, factor * hosts})
		}
		here, there, front, next = there, here, next, front
	}
	s.front, s.next, s.last = front, next, last
}

// undo takes back the last call.
func (s *scale) undo() {
	for _, w := range s.last {
		s.load[w.c] -= w.pairs
	}
}
