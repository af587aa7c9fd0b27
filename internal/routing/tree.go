package routing

import (
	"cmp"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// levels gives each switch its distance from the nearest leaf. A leaf has hosts,
// and not far fewer than a neighbour has, so a few hosts do not make a spine a leaf.
// In a torus or a dragonfly all switches are leaves. Roots, if any are named, make the top level
// instead. Levels bear on the choice of paths, never on safety.
func (g *graph) levels() []int32 {
	if g.roots != nil {
		level := g.distances(g.roots)
		top := slices.Max(level)
		for u, hops := range level {
			level[u] = top - hops
		}
		return level
	}
	return g.distances(slices.DeleteFunc(slices.Clone(g.senders), func(u int32) bool {
		return slices.ContainsFunc(g.open[u], func(a arc) bool { return g.hosts[a.to] > 2*g.hosts[u] })
	}))
}

// distances gives each switch's hops from the nearest of some, or nowhere.
func (g *graph) distances(from []int32) []int32 {
	hops, queue := slices.Repeat([]int32{nowhere}, len(g.seats)), slices.Clone(from)
	for _, u := range from {
		hops[u] = 0
	}
	for i := 0; i < len(queue); i++ {
		for _, a := range g.open[queue[i]] {
			if hops[a.to] == nowhere {
				hops[a.to], queue = hops[queue[i]]+1, append(queue, a.to)
			}
		}
	}
	return hops
}

// findRoots notes the switches that the GUIDs of nodes or ports stand for.
func (g *graph) findRoots(f *fabric.Fabric, guids []mad.GUID) {
	named := map[fabric.NodeID]bool{}
	for _, guid := range guids {
		n := cmp.Or(f.ByGUID(guid), f.Node(f.ByPortGUID(guid).Node))
		if n == nil {
			continue
		}
		for port := range n.EndPorts() {
			named[f.Attachment(n.End(port)).Node] = true
		}
	}
	for u, n := range g.switches {
		if named[n.ID] {
			g.roots = append(g.roots, u)
		}
	}
}

// tree is a graph seen as a fat tree.
type tree struct {
	level   []int32
	plane   []int32 // the lowest top switch above each switch, which names its plane in every pod
	divider []int   // by level: the product of the upward fan-outs below it
	order   []int32 // the switches, with the leaves of each subtree together
	flat    int     // switches cabled to their own level
	odd     int     // switches cabled unlike the first of their level, or to their own level
}

func newTree(g *graph) *tree {
	t := &tree{level: g.levels(), plane: make([]int32, len(g.seats)), divider: []int{1}}
	var topDown []int32
	for u := range g.switches {
		topDown = append(topDown, u)
	}
	slices.SortStableFunc(topDown, func(u, v int32) int { return cmp.Compare(t.level[v], t.level[u]) })
	type cabling struct{ hosts, down, up, parents int }
	usual := map[int32]cabling{}
	for _, u := range topDown {
		c, flat := cabling{hosts: int(g.hosts[u])}, false
		t.plane[u] = u
		for i, a := range g.open[u] {
			if flat = flat || t.level[a.to] == t.level[u]; t.level[a.to] <= t.level[u] {
				c.down++
				continue
			}
			if c.up++; c.up == 1 || t.plane[a.to] < t.plane[u] {
				t.plane[u] = t.plane[a.to]
			}
			if twinsBefore(g.open[u], i) == 0 {
				c.parents++
			}
		}
		if flat {
			t.flat++
		}
		if first, ok := usual[t.level[u]]; flat || ok && c != first {
			t.odd++
		}
		if _, ok := usual[t.level[u]]; !ok {
			usual[t.level[u]] = c
		}
	}
	for level := int32(0); usual[level].parents > 0; level++ {
		t.divider = append(t.divider, t.divider[level]*usual[level].parents)
	}
	seen := make([]bool, len(g.seats))
	for _, u := range topDown {
		t.descend(g, u, seen)
	}
	return t
}

// twinsBefore counts the arcs before arcs[i] that lead to the same switch.
func twinsBefore(arcs []arc, i int) (n int) {
	for _, a := range arcs[:i] {
		if a.to == arcs[i].to {
			n++
		}
	}
	return n
}

func (t *tree) descend(g *graph, u int32, seen []bool) {
	if seen[u] {
		return
	}
	seen[u], t.order = true, append(t.order, u)
	for _, a := range g.open[u] {
		if t.level[a.to] < t.level[u] {
			t.descend(g, a.to, seen)
		}
	}
}

// byPlane sorts arcs so that the same position means the same plane on every
// switch of a level. Second cables to a neighbour follow all first ones.
func (t *tree) byPlane(arcs []arc) []arc {
	var twin [256]int
	for i, a := range arcs {
		twin[a.port] = twinsBefore(arcs, i)
	}
	return slices.SortedFunc(slices.Values(arcs), func(a, b arc) int {
		return cmp.Or(cmp.Compare(twin[a.port], twin[b.port]), cmp.Compare(t.plane[a.to], t.plane[b.to]), cmp.Compare(a.to, b.to))
	})
}
