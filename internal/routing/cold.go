package routing

import (
	"cmp"
	"slices"
)

// Work is counted in arcs examined, which take a nanosecond or two each.
const (
	muchWork = 1 << 28

	// A large fabric's destinations are split into this many shares, balanced
	// apart. It is fixed so that the tables do not depend on the number of cores.
	shares = 4
)

// hop is an arc in a quarter of the space: a cold start reads every one for every switch.
type hop uint32

func hopOf(a arc) hop     { return hop(a.to)<<8 | hop(a.port) }
func (h hop) to() int32   { return int32(h >> 8) }
func (h hop) port() uint8 { return uint8(h) }

// coldStart routes a graph from nothing, along the shortest paths that an order allows.
type coldStart struct {
	*graph
	*tree
	columns
	up, down [][]hop // by switch: the arcs to earlier and to later switches
	lids     [][]int // by switch: the LIDs at home there, in order of port
	number   []int   // by LID: the host's place in the tree's order
}

func (g *graph) routeCold(o order) columns {
	c := newColdStart(g, o)
	work := 0
	for _, arcs := range g.open {
		work += len(arcs) * len(g.homes) / 2
	}
	// Arithmetic is perfect on a perfect tree. On a huge one with few flaws it is nearly so, and much quicker.
	modulo := c.odd == 0 || work > 2*muchWork && c.odd < len(c.order)/10
	n := 1
	if modulo || work > muchWork {
		n = shares
	}
	inParallel(n, func(share int) {
		p, loads := newPaths(c), g.noLoads()
		for _, load := range loads {
			for c, t := range g.tariffs {
				load[c] = t.cost(0)
			}
		}
		for _, to := range c.order[share*len(c.order)/n : (share+1)*len(c.order)/n] {
			p.find(to)
			for _, lid := range c.lids[to] {
				column := c.of(lid)
				h := g.homes[lid]
				if column[to] = h.port; modulo || !h.host {
					p.byNumber(column, c.number[lid])
				}
				if h.host && (!modulo || g.tariffs != nil) {
					load := loads[h.offset]
					p.shunSiblings(lid, load, +1)
					p.byLoad(column, load, modulo)
					p.shunSiblings(lid, load, -1)
				}
			}
		}
	})
	return c.columns
}

func newColdStart(g *graph, o order) *coldStart {
	n := len(g.seats)
	c := &coldStart{
		graph: g, tree: newTree(g), columns: g.noRoutes(),
		up: make([][]hop, n), down: make([][]hop, n), lids: g.lidsByHome(), number: make([]int, len(g.homes)),
	}
	hosts := -1
	for _, u := range c.order {
		for _, a := range c.byPlane(g.open[u]) {
			if o[a.to] < o[u] {
				c.up[u] = append(c.up[u], hopOf(a))
			} else {
				c.down[u] = append(c.down[u], hopOf(a))
			}
		}
		for i, lid := range c.lids[u] {
			switch h := g.homes[lid]; {
			case !h.host:
				c.number[lid] = int(u) + i
			case h.offset > 0:
				c.number[lid] = c.number[lid-1] + 1
			default:
				hosts++
				c.number[lid] = hosts
			}
		}
	}
	return c
}

func (g *graph) lidsByHome() [][]int {
	lids := make([][]int, len(g.seats))
	for lid, h := range g.homes {
		if h.sw != nowhere {
			lids[h.sw] = append(lids[h.sw], lid)
		}
	}
	for _, list := range lids {
		slices.SortStableFunc(list, func(a, b int) int { return cmp.Compare(g.homes[a].port, g.homes[b].port) })
	}
	return lids
}

// paths holds the shortest allowed paths from every switch to one.
type paths struct {
	*coldStart
	nearFirst []int32
	choices   []hop   // the first hops of nearFirst[i] are choices[first[i]:first[i+1]]
	first     []int32 // by place in nearFirst

	// By switch.
	hops     []int32
	descends []bool
	chosen   []hop
	sum      []int64
	slowness []int64 // the surcharges along the chosen route
}

func newPaths(c *coldStart) *paths {
	n := len(c.seats)
	return &paths{
		coldStart: c, hops: make([]int32, n), descends: make([]bool, n), chosen: make([]hop, n),
		sum: make([]int64, n), slowness: make([]int64, n),
	}
}

// find searches breadth first from the destination. A switch descends where that
// is as short as climbing, since only then can switches before it route through it.
func (p *paths) find(to int32) {
	hops := p.hops
	for u := range hops {
		hops[u] = topRank
	}
	hops[to] = 0
	queue, choices, first := p.nearFirst[:0], p.choices[:0], p.first[:0]
	queue, first = append(queue, to), append(first, 0)
	for i := 0; i < len(queue); i++ {
		u := queue[i]
		h := hops[u]
		for _, a := range p.down[u] {
			if far := hops[a.to()]; far == topRank {
				hops[a.to()], queue = h+1, append(queue, a.to())
			} else if far < h && p.descends[a.to()] {
				choices = append(choices, a)
			}
		}
		descends := u == to || len(choices) > int(first[i])
		if descends && p.level[u] == 0 {
			// Nothing gains by passing through a leaf, so it keeps all its uplinks.
			descends = !slices.ContainsFunc(p.up[u], func(a hop) bool { return hops[a.to()] < h && p.level[a.to()] > 0 })
		}
		for _, a := range p.up[u] {
			if far := hops[a.to()]; far < h && !descends {
				choices = append(choices, a)
			} else if far == topRank && descends {
				hops[a.to()], queue = h+1, append(queue, a.to())
			}
		}
		p.descends[u], first = descends, append(first, int32(len(choices)))
	}
	p.nearFirst, p.choices, p.first = queue, choices, first
}

// byNumber is D-mod-K: each level of a tree takes its choice from one digit of the destination's number.
func (p *paths) byNumber(column []byte, number int) {
	var digits [8]uint32
	for level, divider := range p.divider[:min(len(p.divider), len(digits))] {
		digits[level] = uint32(number / divider)
	}
	choices, first, level := p.choices, p.first[1:], p.level
	for i, u := range p.nearFirst[1:] {
		column[u] = choices[uint32(first[i])+digits[level[u]&7]%uint32(first[i+1]-first[i])].port()
	}
}

// shunSiblings makes the channels that the port's lower LIDs take dearer than any load, or with a sign of -1 undoes that.
func (p *paths) shunSiblings(lid int, load []int64, sign int64) {
	for sibling := lid - int(p.homes[lid].offset); sibling < lid; sibling++ {
		for u, port := range p.of(sibling) {
			load[p.channel(int32(u), port)] += sign << 40
		}
	}
}

// byLoad gives each switch the path with the least load on it, tariffs included, and then adds the new routes to the load.
// If the column is already filled, only the switches whose routes are needlessly slow choose again.
func (p *paths) byLoad(column []byte, load []int64, filled bool) {
	sum := p.sum
	sum[p.nearFirst[0]], p.slowness[p.nearFirst[0]] = 0, 0
	for i := 1; i < len(p.nearFirst); i++ {
		u, choices := p.nearFirst[i], p.choices[p.first[i]:p.first[i+1]]
		if filled {
			choices = p.keepIfFast(u, choices, column[u])
		}
		out, least := load[p.seats[u].base:], int64(1<<63-1)
		for j, a := range choices {
			// The index rides in the low byte, so that the loop has no branch to mispredict.
			least = min(least, (out[a.port()]+sum[a.to()])<<8|int64(j))
		}
		p.chosen[u], sum[u], column[u] = choices[least&0xff], least>>8, choices[least&0xff].port()
		if filled {
			p.slowness[u] = p.slownessBy(u, p.chosen[u])
		}
	}
	clear(sum)
	for _, u := range slices.Backward(p.nearFirst[1:]) {
		a, flow := p.chosen[u], sum[u]+int64(p.hosts[u])
		c := p.seats[u].base + int32(a.port())
		load[c] += p.tariffs.of(c).weight(flow)
		sum[a.to()] += flow
	}
}

// keepIfFast narrows u's choices to the given port, unless another avoids slow links better.
func (p *paths) keepIfFast(u int32, choices []hop, port uint8) []hop {
	i := slices.IndexFunc(choices, func(a hop) bool { return a.port() == port })
	now := p.slownessBy(u, choices[i])
	if now > 0 && slices.ContainsFunc(choices, func(a hop) bool { return p.slownessBy(u, a) < now }) {
		return choices
	}
	return choices[i : i+1]
}

func (p *paths) slownessBy(u int32, a hop) int64 {
	return p.tariffs.of(p.channel(u, a.port())).surcharge + p.slowness[a.to()]
}
