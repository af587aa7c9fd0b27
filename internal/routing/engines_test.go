package routing

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/routing/verify"
	"github.com/weft-fabric/weft/transport/mad"
)

func (w *world) wantEngine(engine, why string) {
	w.Helper()
	if sum := w.plan(Intent{}).Summary; sum.Engine != engine || !strings.Contains(sum.Why, why) {
		w.Errorf("%s is in force: %s", sum.Engine, sum.Why)
	}
}

func TestEngineNames(t *testing.T) {
	f := load(t, "torus:5:3:1:1", 0)
	for name, engine := range map[string]string{
		"minhop": "default", "updn": "default", "FTree": "default", "dor": "default", "nue": "default", "dfsssp": "lash",
	} {
		bringUp(t, f, Options{Engine: name}).wantEngine(engine, "stands in for "+strings.ToLower(name))
	}
	for _, o := range []Options{{Engine: "torus-2QoS"}, {Engine: "file"}, {AllowDeadlock: true}, {Roots: []mad.GUID{1}}} {
		if _, err := New(o); err == nil {
			t.Errorf("%+v is accepted", o)
		}
	}
}

func TestRoutesClimbTowardsTheRoots(t *testing.T) {
	f := load(t, "torus:7:1:1:1", 0)
	for _, root := range (&world{Fabric: f}).switches() {
		w := bringUp(t, f, Options{Engine: "updn", Roots: []mad.GUID{root.GUID}})
		w.wantSound()
		s := w.router.fallback.state
		depth := s.distances(s.roots)
		for v, arcs := range s.open {
			a, b := arcs[0], arcs[1]
			if passes := s.turns[s.turn(a.back, b.port)] > 0; !passes && depth[v] < 3 || s.nodes[s.roots[0]].GUID != root.GUID {
				t.Errorf("with %v as the root, no route passes %v", root.Ref(), s.nodes[v].Ref())
			}
		}
	}
}

func TestLASHTakesShortestPaths(t *testing.T) {
	for spec, want := range map[string]struct {
		lanes     int
		bisection float64
	}{"torus:6:6:3:2": {7, 0.35}, "random:64:6:4": {5, 0.35}, "dragonfly:4:2:2": {4, 0.5}, "torus:8:8:8:1": {8, 0.35}} {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			w := bringUp(t, load(t, spec, 0), Options{Engine: "lash"})
			report, q := w.check(), verify.Measure(w.Fabric, nil)
			if !report.Sound() || report.Lanes < 2 || report.Lanes > want.lanes || q.Stretch != 1 || q.Bisection < want.bisection {
				t.Errorf("%+v %+v", report, q)
			}
			if _, safe := w.plan(Intent{}).Tree(); !safe {
				t.Error("multicast could deadlock")
			}
		})
	}
}

func TestLASHListsThePairsWhoseSLChanges(t *testing.T) {
	w := bringUp(t, load(t, "random:32:4:1", 0), Options{Engine: "lash"})
	total := 0
	for range 10 {
		before := w.Manager.Lanes
		link := w.unlink(pick(w, w.trunks(w.switches()...)))
		w.restart()
		w.repairGently()
		after := w.Manager.Lanes
		var changed [][2]mad.GUID
		for i, b := range before.Switches {
			for j, a := range before.Switches[:i] {
				if before.Between(i, j) != after.Between(i, j) {
					changed = append(changed, [2]mad.GUID{a, b})
				}
			}
		}
		if total += len(changed); after != before && (!slices.Equal(changed, after.ChangedPairs) || after.Changed != len(changed)) {
			t.Fatalf("it lists %v, and %v changed", after.ChangedPairs, changed)
		}
		w.link(link)
		if plan := w.settle(Intent{}); plan.pauses() || w.Manager.Lanes != after {
			t.Fatalf("a link's return disturbed traffic: %v", &plan.Summary)
		}
	}
	if pairs := 32 * 31 / 2; total == 0 || total > 10*pairs/50 {
		t.Errorf("ten faults changed %d SLs", total)
	}
}

func TestLASHGivesWayToTheDefaultEngine(t *testing.T) {
	lash := Options{Engine: "lash"}
	bringUp(t, load(t, "ft2:6", 0), lash).wantEngine("default", "in a tree")

	f := load(t, "torus:5:5:1:1", 0)
	w := bringUp(t, rebuilt(t, f, func(body events.Body) {
		if e, ok := body.(*events.LinkUp); ok {
			e.VLs = mad.VLs1
		}
	}), lash)
	w.wantSound()
	w.wantEngine("default", "more lanes than the 1")

	// A live fabric changes to lanes only when asked, and back at once.
	w = bringUp(t, f, Options{})
	w.options = lash
	w.restart()
	w.wantIdle("a restart")
	w.wantEngine("default", "weft rebalance")
	w.settle(Intent{Rebalance: true})
	if w.wantEngine("lash", ""); w.Manager.Lanes.Changed == 0 {
		t.Error("no pair is said to have left SL 0")
	}
	w.options = Options{}
	w.restart()
	if w.settle(Intent{}); w.Manager.Lanes != nil {
		t.Error("the SLs are still given out")
	}
}

func (w *world) holds(tables map[mad.GUID]fabric.Table) bool {
	return !slices.ContainsFunc(w.switches(), func(sw *fabric.Node) bool { return !bytes.HasPrefix(sw.LFT, tables[sw.GUID]) })
}

func TestFileTablesAreLoadedAndReturnAfterAFault(t *testing.T) {
	f := load(t, "ft2:8", 0)
	o := Options{Engine: "file", Tables: minHop(f)}
	w := bringUp(t, f, o)
	if w.wantEngine("file", ""); !w.holds(o.Tables) {
		t.Fatal("the switches hold other tables")
	}
	link := w.unlink(w.trunks(w.leaf())[0])
	w.settle(Intent{})
	w.restart()
	w.wantIdle("a restart")
	w.link(link)
	w.write(w.plan(Intent{}))
	if w.wantIdle("the link came back"); !w.holds(o.Tables) {
		t.Error("the tables did not return")
	}
}

func TestFileTablesFollowPortsToOtherLIDs(t *testing.T) {
	f := load(t, "ft2:4", 0)
	o := Options{Engine: "file", Tables: map[mad.GUID]fabric.Table{}, Owners: make([]mad.GUID, 2)}
	want := minHop(f)
	for guid, table := range want {
		o.Tables[guid] = append(fabric.Table{mad.NoRoute}, table...)
	}
	for lid := mad.LID(1); lid <= f.MaxLID(); lid++ {
		o.Owners = append(o.Owners, f.Port(f.ByLID(lid)).GUID)
	}
	if !bringUp(t, f, o).holds(want) {
		t.Error("the switches hold other tables")
	}
}

func TestFileTablesThatCouldDeadlockNeedAsking(t *testing.T) {
	f := load(t, "torus:5:5:1:1", 0)
	o := Options{Engine: "file", Tables: minHop(f)}
	w := bringUp(t, f, o)
	w.wantSound()
	w.wantEngine("default", "--allow-deadlock")
	if o.AllowDeadlock = true; !bringUp(t, f, o).holds(o.Tables) {
		t.Error("the switches hold other tables")
	}
}

func TestFileUnderFaults(t *testing.T) {
	f := load(t, "ft3:4:4", 0)
	o := Options{Engine: "file", Tables: map[mad.GUID]fabric.Table{}}
	for _, sw := range bringUp(t, f, Options{Engine: "updn", Roots: []mad.GUID{f.Node(1).GUID}}).switches()[1:] {
		o.Tables[sw.GUID] = sw.LFT
	}
	s := storm{world: bringUp(t, f, o)}
	for range 300 {
		s.step(3)
		s.settle(Intent{Rebalance: s.random.IntN(20) == 0})
	}
}
