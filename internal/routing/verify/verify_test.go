package verify_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/lids"
	"github.com/weft-fabric/weft/internal/routing/verify"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/transport/mad"
)

// ring has four switches with a host each, and sends everything the same way round,
// except that switch 0 sends the LID of switch 2's host to the port that stray gives.
func ring(t *testing.T, stray func(onward, back uint8) uint8) *fabric.Fabric {
	f, err := shapes.Generate("torus:4:1:1:1")
	if err == nil {
		f, err = lids.Offline(f, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	sw := func(i int) *fabric.Node { return f.Node(f.Match("sw" + string(rune('0'+i%4)))[0].Node) }
	towards := func(from, to *fabric.Node) uint8 {
		for num, p := range from.Links() {
			if p.Peer.Node == to.ID {
				return num
			}
		}
		return mad.NoRoute
	}
	for i := range 4 {
		table := fabric.Table{}.Resized(int(f.MaxLID()) + 1)
		for lid := mad.LID(1); lid <= f.MaxLID(); lid++ {
			switch at, onward := f.Attachment(f.ByLID(lid)), towards(sw(i), sw(i+1)); {
			case at.Node == sw(i).ID:
				table[lid] = at.Port
			case i == 0 && at.Node == sw(2).ID && at.Port > 0:
				table[lid] = stray(onward, towards(sw(i), sw(3)))
			default:
				table[lid] = onward
			}
		}
		routes := events.Routes{OnNode: events.OnNode{Node: sw(i).Ref()}, Size: len(table), Runs: table.Diff(nil)}
		if err := f.Add(&events.RoutesFound{Routes: routes}); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

func onward(port, _ uint8) uint8 { return port }

// bySource gives each switch's hosts a lane of their own.
type bySource struct{}

func (bySource) SL(src fabric.End, _ mad.LID) uint8      { return uint8(src.Node % 8) }
func (bySource) VL(_ *fabric.Node, _, _, sl uint8) uint8 { return sl }

func TestCreditLoop(t *testing.T) {
	f := ring(t, onward)
	if r := verify.Check(f, verify.Options{}); r.Unreachable != 0 || len(r.CreditLoops) != 1 || len(r.CreditLoops[0].Hops) != 4 {
		t.Errorf("on one lane: %+v", r)
	}
	if r := verify.Check(f, verify.Options{Lanes: bySource{}}); !r.Sound() {
		t.Errorf("on four: %+v", r)
	}
	if r := verify.Check(f, verify.Options{ActiveOnly: true}); !r.Sound() || r.Components != 4 {
		t.Errorf("with no link Active: %+v", r)
	}
}

func TestDeadEndAndForwardingLoop(t *testing.T) {
	// Switches 3 and 0 depend on the stray entry.
	r := verify.Check(ring(t, func(_, _ uint8) uint8 { return mad.NoRoute }), verify.Options{})
	if r.Unreachable != 2 || len(r.DeadEnds) != 2 || !strings.HasSuffix(r.DeadEnds[1].String(), "sw0 has no route") {
		t.Errorf("%+v", r)
	}
	r = verify.Check(ring(t, func(_, back uint8) uint8 { return back }), verify.Options{})
	if r.Unreachable != 2 || len(r.ForwardingLoops) != 1 || len(r.ForwardingLoops[0].Ports) != 2 {
		t.Errorf("%+v", r)
	}
}

// line routes a ring so that only switch 3's traffic for 0 takes the cable between them, which is sound.
// Each group is a switch, the switch whose host it is for, and the neighbour that it adds; or -1 for its own host's port.
func line(t *testing.T, groups ...[3]int) *fabric.Fabric {
	f := ring(t, onward)
	sw := func(i int) *fabric.Node { return f.Node(f.Match("sw" + string(rune('0'+i)))[0].Node) }
	port := func(from, to int) (uint8, fabric.End) {
		for num, p := range sw(from).Links() {
			if to >= 0 && p.Peer.Node == sw(to).ID || to < 0 && !f.Node(p.Peer.Node).IsSwitch() {
				return num, p.Peer
			}
		}
		panic("no such cable")
	}
	for i := range 4 {
		table := slices.Clone(sw(i).LFT)
		for j := range i {
			_, host := port(j, -1)
			back, _ := port(i, i-1)
			if i == 3 && j == 0 {
				back, _ = port(3, 0)
			}
			table[f.Port(host).LID], table[sw(j).Ports[0].LID] = back, back
		}
		held := fabric.PortGroups{Table: fabric.Table{}.Resized(len(table))}
		for _, g := range groups {
			if g[0] == i {
				_, host := port(g[1], -1)
				out, _ := port(i, g[2])
				held.Table[f.Port(host).LID], held.Masks = uint8(len(held.Masks)), append(held.Masks, 1<<(out-1))
			}
		}
		routes := events.Routes{OnNode: events.OnNode{Node: sw(i).Ref()}, Size: len(table), Runs: table.Diff(nil)}
		if err := errors.Join(f.Add(&events.RoutesFound{Routes: routes}), f.Add(&events.PortGroupsHeld{PortGroups: held.Diff(sw(i).Ref(), fabric.PortGroups{})})); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

func TestPortGroups(t *testing.T) {
	for name, c := range map[string]struct {
		groups                     [][3]int
		lanes                      verify.Lanes
		astray, circles, deadlocks int
	}{
		"a harmless choice":           {groups: [][3]int{{0, 2, 3}}},
		"a port to another host":      {groups: [][3]int{{0, 2, -1}}, astray: 1},
		"a way back":                  {groups: [][3]int{{1, 2, 0}}, circles: 1, deadlocks: 1},
		"choices that close the ring": {groups: [][3]int{{2, 0, 3}, {3, 1, 0}}, deadlocks: 1},
		"the same on four lanes":      {groups: [][3]int{{2, 0, 3}, {3, 1, 0}}, lanes: bySource{}},
	} {
		r := verify.Check(line(t, c.groups...), verify.Options{Lanes: c.lanes})
		if r.Unreachable != c.astray || len(r.ForwardingLoops) != c.circles || len(r.CreditLoops) != c.deadlocks {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestMeasure(t *testing.T) {
	// Each host's routes take 1, 2 and 3 hops, where 1, 2 and 1 would do.
	q := verify.Measure(ring(t, onward), nil)
	if q.Hosts != 4 || q.WorstShift != 3 || q.MostRoutes != 6 || math.Abs(q.Stretch-1.5) > 1e-9 || q.Bisection < 0.6 || q.Bisection > 0.9 {
		t.Errorf("%+v", q)
	}
}
