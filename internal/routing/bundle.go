package routing

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// A bundle is the LIDs at one switch that share their routes.
type bundle struct {
	home   int32
	column []byte // with port 0 at home
	lids   []int
	ports  []uint8 // by which each LID leaves home
	hosts  int64   // the LIDs that count towards balance
}

func (g *graph) emptyBundle(home int32) *bundle {
	b := &bundle{home: home, column: slices.Repeat([]byte{mad.NoRoute}, len(g.seats))}
	b.column[home] = 0
	return b
}

func (b *bundle) add(lid int, h home) {
	if b.lids, b.ports = append(b.lids, lid), append(b.ports, h.port); h.host {
		b.hosts++
	}
}

// bundles sorts the LIDs by home and by the routes that cols gives them. A LID that is
// new to its home joins a bundle there. One that is absent stays in its bundle, if it has one.
func (g *graph) bundles(cols columns) [][]*bundle {
	byHome, byRoutes := make([][]*bundle, len(g.seats)), map[string]*bundle{}
	var column []byte
	routesOf := func(lid int, home int32) []byte {
		column = append(column[:0], cols.of(lid)...)
		column[home] = 0
		return column
	}
	var rest []int
	for lid, h := range g.homes {
		if h.sw == nowhere || cols.of(lid)[h.sw] != h.port {
			rest = append(rest, lid)
			continue
		}
		b := byRoutes[string(routesOf(lid, h.sw))]
		if b == nil || b.home != h.sw {
			b = &bundle{home: h.sw, column: slices.Clone(column)}
			byRoutes[string(column)], byHome[h.sw] = b, append(byHome[h.sw], b)
		}
		b.add(lid, h)
	}
	for _, lid := range rest {
		if h := g.homes[lid]; h.sw != nowhere {
			if byHome[h.sw] == nil {
				byHome[h.sw] = []*bundle{g.emptyBundle(h.sw)}
			}
			byHome[h.sw][lid%len(byHome[h.sw])].add(lid, h)
			continue
		}
		for u, port := range cols.of(lid) {
			if c := g.channel(int32(u), port); c != 0 && g.use[c] == edge {
				if b := byRoutes[string(routesOf(lid, int32(u)))]; b != nil && b.home == int32(u) {
					b.add(lid, home{port: port})
				}
				break
			}
		}
	}
	return byHome
}

// lay writes a bundle's routes into the columns of its LIDs.
func (b *bundle) lay(cols columns) {
	for i, lid := range b.lids {
		copy(cols.of(lid), b.column)
		cols.of(lid)[b.home] = b.ports[i]
	}
}

// upstream lists u and the switches whose routes pass it, nearest first. It goes no further than keep allows.
func (g *graph) upstream(column []byte, u int32, keep func(int32, channel) bool) []int32 {
	list := []int32{u}
	for i := 0; i < len(list); i++ {
		for _, a := range g.live[list[i]] {
			if a.to != u && g.channel(a.to, column[a.to]) == a.back && (keep == nil || keep(a.to, a.back)) {
				list = append(list, a.to)
			}
		}
	}
	return list
}

// serviceLevels holds the service level of each pair of switches, both ways round.
type serviceLevels struct {
	switches int
	sls      []mad.SL
}

const noSL = 0xff

func (s serviceLevels) of(u, v int32) mad.SL { return s.sls[int(u)*s.switches+int(v)] }

func (s serviceLevels) set(u, v int32, sl mad.SL) {
	s.sls[int(u)*s.switches+int(v)], s.sls[int(v)*s.switches+int(u)] = sl, sl
}

// readLevels takes the SLs from an event, which may be nil.
func (g *graph) readLevels(e *events.LanesAssigned) serviceLevels {
	n := len(g.seats)
	s := serviceLevels{n, slices.Repeat([]mad.SL{noSL}, n*n)}
	if e == nil {
		return s
	}
	place := slices.Repeat([]int{nowhere}, n)
	for u, sw := range g.switches {
		i, found := slices.BinarySearch(e.Switches, sw.GUID)
		if !found {
			continue
		}
		place[u] = i
		for v, j := range place[:u] {
			if j != nowhere {
				s.set(u, int32(v), e.Between(i, j))
			}
		}
	}
	return s
}

// event states the SLs. It is nil if they are those of before.
func (s serviceLevels) event(g *graph, before serviceLevels) *events.LanesAssigned {
	if slices.Equal(s.sls, before.sls) {
		return nil
	}
	e := &events.LanesAssigned{Lanes: 1}
	var listed []int32
	for u, sw := range g.switches {
		for j, v := range listed {
			sl, was := s.of(u, v), before.of(u, v)
			if sl == noSL {
				continue
			}
			if e.Assign(len(listed), j, sl); was == noSL || was == sl {
				continue
			}
			if e.Changed++; e.Changed <= events.MaxChangedPairs {
				e.ChangedPairs = append(e.ChangedPairs, [2]mad.GUID{e.Switches[j], sw.GUID})
			}
		}
		listed, e.Switches = append(listed, u), append(e.Switches, sw.GUID)
	}
	return e
}

// laneTurns is the dependency graph of each lane.
type laneTurns [][]uint16

// add follows the routes in a column that arrive and have an SL, and returns their switches, nearest first.
func (t *laneTurns) add(g *graph, sls serviceLevels, column []byte, home int32) []int32 {
	routed := g.upstream(column, home, func(u int32, _ channel) bool { return sls.of(u, home) < fabric.MaxLayers })
	for _, u := range routed[1:] {
		t.take(g, sls.of(u, home), column, u)
	}
	return routed
}

// take adds the route from u to a lane.
func (t *laneTurns) take(g *graph, sl mad.SL, column []byte, u int32) {
	for len(*t) <= int(sl) {
		*t = append(*t, g.noTurns())
	}
	turns := (*t)[sl]
	for c, port := range g.path(column, u) {
		turns[g.turn(c, port)] = 1
	}
}

// checkLayers judges tables by following them. Each must be complete, and no lane may have a cycle in
// the routes of all together. That covers the mixes of two in a row which differ in one entry of each LID.
func (g *graph) checkLayers(sls serviceLevels, states ...[]fabric.Table) error {
	var turns laneTurns
	cols, followed := g.readColumns(states[0]), map[string]bool{}
	changed := slices.Repeat([]bool{true}, len(g.homes))
	size := make([]int, len(g.seats))
	for u := range g.switches {
		size[g.part[u]]++
	}
	for i, tables := range states {
		for u := range g.switches {
			differences(states[max(i-1, 0)][u], tables[u], func(lid int, port uint8) { cols.of(lid)[u], changed[lid] = port, true })
		}
		for lid, h := range g.homes {
			if !changed[lid] || h.sw == nowhere {
				continue
			}
			column := slices.Clone(cols.of(lid))
			arrives := column[h.sw] == h.port
			if column[h.sw] = 0; arrives && !followed[string(column)] {
				followed[string(column)], arrives = true, len(turns.add(g, sls, column, h.sw)) == size[g.part[h.sw]]
			}
			if !arrives {
				return fmt.Errorf("LID %d would not be reached from everywhere: %w", lid, errUnsafe)
			}
		}
		clear(changed)
	}
	for i, turns := range turns {
		if make(ranks, len(g.head)).sort(g, turns) == nil {
			return fmt.Errorf("lane %d would have a credit loop: %w", i, errUnsafe)
		}
	}
	return nil
}
