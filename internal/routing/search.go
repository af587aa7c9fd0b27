package routing

import (
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// search finds new routes for one LID at a time: the shortest, and of those the
// least loaded. Every turn that it makes rises in rank, as do those in the tables.
type search struct {
	*state
	scale *scale
	loads loads   // as they will be; while a LID is routed, without that LID, whose flows never meet in a permutation
	load  []int64 // that of the LID's offset

	old, column    []byte // the LID's routes before and after
	home           home
	mending        bool
	partly         bool // switches for which mend finds no route keep their old one, so it must stay safe
	marks          []mark
	queue          byHops
	loose, settled []int32
	gain           int64
}

// byHops lists switches by the length of their routes.
type byHops [][]int32

func (q *byHops) add(hops, u int32) {
	for len(*q) <= int(hops) {
		*q = append(*q, nil)
	}
	(*q)[hops] = append((*q)[hops], u)
}

// port is a port of a switch.
type port struct {
	sw  int32
	num uint8
}

// mark is the best route known from a switch.
type mark struct {
	cost    int64 // the load along the route
	before  int64 // the cost of the old route
	hops    int32
	port    uint8
	known   bool
	loose   bool // the switch has lost its route
	settled bool
	needed  bool // its move matters
}

func newSearch(s *state, loads loads) *search {
	loads = loads.clone()
	return &search{state: s, loads: loads, scale: newScale(s.graph, loads), marks: make([]mark, s.height)}
}

func (s *search) begin(lid int, column []byte, mending bool) {
	s.old, s.home, s.mending = column, s.homes[lid], mending
	s.column, s.load = append(s.column[:0], s.old...), s.loads[s.home.offset]
	s.scale.weigh(s.graph, lid, s.old, -1)
	s.loose, s.settled, s.gain = s.loose[:0], s.settled[:0], 0
	clear(s.marks)
}

func (s *search) cost(c channel) int64 { return s.tariffs.of(c).cost(s.load[c]) }

// mark returns u's mark, which at first describes the route that u has.
func (s *search) mark(u int32) *mark {
	m := &s.marks[u]
	if !m.known {
		m.known, m.port = true, s.column[u]
		if u != s.home.sw {
			c := s.channel(u, m.port)
			next := s.mark(s.head[c])
			cost := s.cost(c)
			m.hops, m.cost, m.before = next.hops+1, next.cost+cost, next.before+cost
		}
	}
	return m
}

// mend reroutes the switches whose route meets a wrong entry, and no others. Routes on
// drained links count as wrong only if vacate is set. It reports whether the ranks left
// a route for every switch. The new routes are in s.column.
func (s *search) mend(lid int, vacate bool) bool {
	s.begin(lid, s.of(lid), true)
	for u, port := range s.old {
		switch u := int32(u); {
		case !s.wrong(u, s.home, port):
		case u == s.home.sw:
			s.column[u] = s.home.port
		case !s.serves(u, s.home):
			s.column[u] = mad.NoRoute
		case vacate || s.use[s.channel(u, port)] != vacating:
			s.loosen(u)
		}
	}
	for i := 0; i < len(s.loose); i++ {
		for _, a := range s.live[s.loose[i]] {
			if s.channel(a.to, s.old[a.to]) == a.back {
				s.loosen(a.to)
			}
		}
	}
	for _, u := range s.loose {
		for _, a := range s.open[u] {
			if !s.marks[a.to].loose {
				s.offer(u, a.port, a.out)
			}
		}
	}
	s.spread()
	s.scale.weigh(s.graph, lid, s.column, +1)
	return len(s.settled) == len(s.loose)
}

func (s *search) loosen(u int32) {
	if !s.marks[u].loose && u != s.home.sw {
		s.marks[u], s.loose = mark{hops: topRank, known: true, loose: true}, append(s.loose, u)
	}
}

// improve puts in s.column a sound column with its routes moved onto the given ports, wherever that makes
// them better. It leaves the loads as they were. The gain is the load that hosts avoid, and one for each shorter route.
func (s *search) improve(lid int, column []byte, ports []port) (gain int64) {
	home := s.homes[lid]
	if !slices.ContainsFunc(ports, func(p port) bool { return s.tempts(p, home, column) }) {
		return 0
	}
	s.begin(lid, column, false)
	for _, e := range ports {
		if s.serves(e.sw, s.home) {
			s.offer(e.sw, e.num, s.channel(e.sw, e.num))
		}
	}
	s.spread()
	s.prune()
	s.scale.undo()
	return s.gain
}

// tempts reports whether the route by a port is short enough to be worth weighing.
func (s *search) tempts(p port, h home, column []byte) bool {
	if !s.serves(p.sw, h) {
		return false
	}
	// Walk both routes in step.
	u, v := p.sw, s.head[s.channel(p.sw, p.num)]
	for ; u != h.sw; v = s.head[s.channel(v, column[v])] {
		if u = s.head[s.channel(u, column[u])]; v == h.sw {
			return h.host || u != h.sw
		}
	}
	return false
}

// prune takes back the moves that no host's route uses and that save no hops, since each costs a write.
func (s *search) prune() {
	for _, u := range slices.Backward(s.settled) {
		m, was := &s.marks[u], s.channel(u, s.old[u])
		if m.needed || s.hosts[u] > 0 || !s.allowed(u, was) {
			s.marks[s.head[s.channel(u, m.port)]].needed = true
		} else {
			s.column[u] = s.old[u]
		}
	}
}

// offer proposes that u route by a port, whose channel is c.
func (s *search) offer(u int32, port uint8, c channel) {
	m, next := s.mark(u), s.mark(s.head[c])
	hops, cost := next.hops+1, next.cost+s.cost(c)
	switch {
	case m.settled || hops > m.hops:
		return
	case hops < m.hops, port == m.port:
	case s.mending && (port == s.old[u] || m.port == s.old[u]): // an entry that can stay saves a write
		if port != s.old[u] {
			return
		}
	case cost >= m.cost || !s.mending && !s.home.host:
		return
	}
	if s.allowed(u, c) {
		if hops < m.hops {
			m.needed = true
			s.gain++
		}
		m.hops, m.cost, m.port = hops, cost, port
		s.queue.add(hops, u)
	}
}

// allowed reports whether u may use channel c, given the routes after it and those that will still lead to it.
func (s *search) allowed(u int32, c channel) bool {
	if !s.rises(c, s.column[s.head[c]]) {
		return false
	}
	if s.mending && !s.partly || s.rank[c] >= s.rankOf(u, s.column[u]) {
		return true
	}
	return !slices.ContainsFunc(s.live[u], func(a arc) bool {
		return s.rank[a.back] >= s.rank[c] && s.channel(a.to, s.column[a.to]) == a.back
	})
}

// spread settles the switches that took an offer, nearest first, and lets each make offers to its neighbours.
func (s *search) spread() {
	for hops := 0; hops < len(s.queue); hops++ {
		for _, u := range s.queue[hops] {
			m := &s.marks[u]
			if m.settled || !s.allowed(u, s.channel(u, m.port)) {
				continue
			}
			m.settled, s.column[u], s.settled = true, m.port, append(s.settled, u)
			if s.home.host {
				s.gain += int64(s.hosts[u]) * max(m.before-m.cost, 0)
			}
			for _, a := range s.open[u] {
				if w := &s.marks[a.to]; !w.settled && (w.loose || !s.mending) {
					s.offer(a.to, s.portOf(a.to, a.back), a.back)
				}
			}
		}
		s.queue[hops] = s.queue[hops][:0]
	}
}
