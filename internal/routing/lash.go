package routing

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// layering is LASH at work on one step of a plan: it routes on shortest paths, and
// puts each pair of switches in a lane where its routes, both ways, close no cycle.
type layering struct {
	*graph
	byHome [][]*bundle
	sls    serviceLevels
	lanes  []*lane
	limit  int
	load   []int64
	tree   func() (map[mad.GUID]uint8, bool)

	style style
	pole  []int32 // by switch, for datelines: the hops from the first

	// By switch, for the bundle in hand.
	hops []int32
	cost []int64
}

// newLayering takes up the routes in the bundles. It fails if they have a credit loop.
func newLayering(g *graph, byHome [][]*bundle, sls serviceLevels, limit int) (*layering, error) {
	l := &layering{
		graph: g, byHome: byHome, sls: serviceLevels{sls.switches, slices.Clone(sls.sls)}, limit: limit,
		load: make([]int64, len(g.head)), hops: make([]int32, len(g.seats)), cost: make([]int64, len(g.seats)),
	}
	turns := laneTurns{g.noTurns()}
	for b := range l.all {
		l.weigh(b, turns.add(g, sls, b.column, b.home), +1)
	}
	if len(turns) > limit {
		return nil, l.tooFew()
	}
	for i, turns := range turns {
		if l.lanes = append(l.lanes, newLane(g, turns)); l.lanes[i] == nil {
			return nil, declined(fmt.Sprintf("the tables found have a credit loop on lane %d", i))
		}
	}
	l.tree = l.lanes[0].span()
	return l, nil
}

func (l *layering) tooFew() error {
	return declined(fmt.Sprintf("it needs more lanes than the %d that it may use here", l.limit))
}

func (l *layering) all(yield func(*bundle) bool) {
	for _, bundles := range l.byHome {
		for _, b := range bundles {
			if !yield(b) {
				return
			}
		}
	}
}

// weigh adds the routes of some switches, listed nearest first, to the load.
func (l *layering) weigh(b *bundle, routed []int32, sign int64) {
	flow := l.cost
	clear(flow)
	for _, u := range slices.Backward(routed[1:]) {
		c := l.channel(u, b.column[u])
		flow[u] += int64(l.hosts[u]) * b.hosts
		flow[l.head[c]] += flow[u]
		l.load[c] += sign * flow[u]
	}
}

// measure notes the hops and the cost of the routes of some switches, listed nearest first.
func (l *layering) measure(b *bundle, routed []int32) {
	for u := range l.hops {
		l.hops[u] = topRank
	}
	l.hops[b.home], l.cost[b.home] = 0, 0
	for _, u := range routed[1:] {
		l.settle(b, u, b.column[u])
	}
}

func (l *layering) settle(b *bundle, u int32, port uint8) {
	c := l.channel(u, port)
	b.column[u], l.hops[u], l.cost[u] = port, l.hops[l.head[c]]+1, l.cost[l.head[c]]+l.toll(c)
}

// pair is two switches whose routes are in no lane yet.
type pair struct{ u, v, hops int32 }

// mend routes the switches that have no route. With vacate, routes on drained links count as none.
func (l *layering) mend(vacate bool) error {
	var homeless []pair
	for b := range l.all {
		homeless = l.mendBundle(b, vacate, homeless)
	}
	// Long routes are the hardest to fit, so they go first.
	slices.SortStableFunc(homeless, func(a, b pair) int { return cmp.Compare(b.hops, a.hops) })
	placed := make([]bool, len(l.sls.sls))
	for _, p := range homeless {
		if at := int(min(p.u, p.v))*l.sls.switches + int(max(p.u, p.v)); !placed[at] {
			if placed[at] = true; !l.place(p) {
				return l.tooFew()
			}
		}
	}
	return nil
}

func (l *layering) mendBundle(b *bundle, vacate bool, homeless []pair) []pair {
	routed := l.upstream(b.column, b.home, func(u int32, c channel) bool {
		return l.sls.of(u, b.home) < fabric.MaxLayers && (!vacate || l.use[c] == open)
	})
	if len(routed) == len(l.seats) {
		return homeless
	}
	l.weigh(b, routed, -1)
	l.measure(b, routed)
	var queue byHops
	for _, u := range routed {
		queue.add(l.hops[u], u)
	}
	for hops := int32(0); int(hops) < len(queue); hops++ {
		for _, v := range queue[hops] {
			for _, a := range l.open[v] {
				if u := a.to; l.hops[u] == topRank {
					if !l.choose(b, u, hops) {
						homeless = append(homeless, pair{u, b.home, l.hops[u]})
					}
					routed = append(routed, u)
					queue.add(l.hops[u], u)
				}
			}
		}
	}
	for u, hops := range l.hops {
		if hops == topRank {
			b.column[u] = mad.NoRoute
		}
	}
	l.weigh(b, routed, +1)
	return homeless
}

// choose routes u by a neighbour that is the given number of hops from home, or one more
// if that lets the pair keep its SL. It reports whether the route is in the pair's lane.
func (l *layering) choose(b *bundle, u, hops int32) bool {
	var room [16]arc
	ways, held, sl := room[:0], b.column[u], l.sls.of(u, b.home)
	for _, a := range l.open[u] {
		switch far := l.hops[a.to]; {
		case far > hops+1 || far > hops && sl == noSL:
		case l.style >= straight && len(ways) > 0 && l.commute(u, ways[0].to, a.to):
		default:
			ways = append(ways, a)
		}
	}
	cost := func(a arc) int64 {
		if a.port == held {
			return -1 // an entry that can stay saves a write
		}
		return l.cost[a.to] + l.toll(a.out)
	}
	slices.SortStableFunc(ways, func(a, b arc) int {
		return cmp.Or(cmp.Compare(l.hops[a.to], l.hops[b.to]), cmp.Compare(cost(a), cost(b)))
	})
	for _, a := range ways {
		if int(sl) >= len(l.lanes) {
			break
		}
		if l.settle(b, u, a.port); l.lanes[sl].end(l.lanes[sl].takePath(b.column, u)) {
			return true
		}
	}
	l.settle(b, u, ways[0].port)
	return false
}

// place finds a lane for all routes between two switches: the one to which they add least.
func (l *layering) place(p pair) bool {
	routes := func(yield func([]byte, int32) bool) {
		for _, ends := range [...][2]int32{{p.u, p.v}, {p.v, p.u}} {
			for _, b := range l.byHome[ends[1]] {
				if !yield(b.column, ends[0]) {
					return
				}
			}
		}
	}
	foreseen := nowhere
	if l.style == datelines {
		foreseen = l.crossings(l.byHome[p.v][0].column, p.u)
		for len(l.lanes) <= min(foreseen, l.limit-1) {
			l.lanes = append(l.lanes, newLane(l.graph, l.noTurns()))
		}
	}
	type option struct{ sl, novelty int }
	options := make([]option, 0, fabric.MaxLayers+1)
lanes:
	for sl, lane := range l.lanes {
		o := option{sl: sl}
		for column, u := range routes {
			turns := lane.novelty(column, u)
			if turns < 0 {
				continue lanes
			}
			o.novelty += turns
		}
		if sl == foreseen {
			o.novelty = -1
		}
		options = append(options, o)
	}
	slices.SortStableFunc(options, func(a, b option) int { return cmp.Compare(a.novelty, b.novelty) })
	if len(l.lanes) < l.limit {
		options = append(options, option{sl: len(l.lanes)})
	}
	for _, o := range options {
		if o.sl == len(l.lanes) {
			l.lanes = append(l.lanes, newLane(l.graph, l.noTurns()))
		}
		lane, fits := l.lanes[o.sl], true
		for column, u := range routes {
			fits = fits && lane.takePath(column, u)
		}
		if lane.end(fits) {
			l.sls.set(p.u, p.v, mad.SL(o.sl))
			return true
		}
	}
	return false
}

// shift moves working routes off drained links, onto shorter paths, and onto fresh links that
// have less load, wherever every pair that is affected can keep its SL. It moves one entry of a
// bundle in each stage, and the lanes keep the turns of all stages, so no packet is lost.
func (l *layering) shift(fresh []bool) *draft {
	d, restoring := &draft{graph: l.graph}, slices.Contains(fresh, true)
	for b := range l.all {
		routed, stage := l.upstream(b.column, b.home, nil), 0
		l.weigh(b, routed, -1)
		l.measure(b, routed)
		for _, u := range routed[1:] {
			for _, a := range l.open[u] {
				hops := l.hops[a.to] + 1
				better := hops < l.hops[u] || hops == l.hops[u] && fresh[a.out] && l.cost[a.to]+l.load[a.out] < l.cost[u]
				if (better && restoring || l.use[l.channel(u, b.column[u])] == vacating) && l.divert(b, u, a) {
					for _, lid := range b.lids {
						d.add(stage, u, lid, a.port)
					}
					stage++
					l.measure(b, l.upstream(b.column, b.home, nil))
				}
			}
		}
		l.weigh(b, l.upstream(b.column, b.home, nil), +1)
	}
	return d
}

// divert sends all that passes u along a, if that closes no cycle.
func (l *layering) divert(b *bundle, u int32, a arc) bool {
	sources, held := l.upstream(b.column, u, nil), b.column[u]
	fits := !slices.Contains(sources, a.to)
	b.column[u] = a.port
	for _, s := range sources {
		fits = fits && l.lanes[l.sls.of(s, b.home)].takePath(b.column, s)
	}
	for _, lane := range l.lanes {
		lane.end(fits)
	}
	if !fits {
		b.column[u] = held
	}
	return fits
}

// columns is the routes of all bundles.
func (l *layering) columns() columns {
	cols := l.noRoutes()
	for b := range l.all {
		b.lay(cols)
	}
	return cols
}
