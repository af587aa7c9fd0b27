package actors_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestLASHProgramsLanesAndOutlastsARestart(t *testing.T) {
	w, config := simtest.New(t, "torus:5:4:1:1", 1, slow), actors.Config{Routing: routing.Options{Engine: "lash"}}
	sets := map[mad.Attribute]int{}
	count := func(write sim.Write) { sets[write.Attribute]++ }
	w.OnSet(count)
	m := w.BringUp(config)
	ports := 2 * w.Model.Census().Links
	if lanes := m.Log.Fabric().Manager.Lanes; lanes == nil || lanes.Lanes < 2 || sets[mad.AttrVLArbitration] < ports || sets[mad.AttrSLToVLTable] < ports {
		t.Fatalf("%v, after Sets %v for %d ports", lanes, sets, ports)
	}

	clear(sets)
	m = w.Start("", m.Crash(), config)
	if news := after(m, nil); sets[mad.AttrSLToVLTable]+sets[mad.AttrLFT] > 0 || simtest.Of[*events.LanesAssigned](news) != nil {
		t.Errorf("a restart made Sets %v", sets)
	}

	m.ForbidLoops()
	after(m, w.Unlink(w.GUID("sw7"), 2))
	after(m, w.Relink(w.GUID("sw7"), 2))
	after(m, w.Kill(w.GUID("sw12")))
	after(m, w.Revive(w.GUID("sw12")))
	if engine := m.Log.Fabric().Manager.Routes.Engine; engine != "lash" {
		t.Errorf("%s is in force", engine)
	}
}

func levelOf(m *simtest.Manager, from, to string) (level *actors.Level) {
	m.World.Loop.Do(func() {
		m.Level(actors.LevelRequest{From: from, To: to}, func(l *actors.Level, err error) { level = l; m.World.Must(err) })
	})
	m.World.Loop.RunFor(time.Second)
	return level
}

func TestLASHSharesItsLanesWithQoS(t *testing.T) {
	w := simtest.New(t, "torus:7:3:1:1", 1, slow)
	start := func(yaml string) actors.Config {
		return actors.Config{Routing: routing.Options{Engine: "lash"}, Policy: simtest.Configuration(t, yaml)}
	}
	// wantLanes checks that each path takes its layer's lane, and those to the first hosts so many higher.
	wantLanes := func(m *simtest.Manager, sl mad.SL, offset uint8) {
		t.Helper()
		layers, _ := m.Snapshot().Layers()
		seen := map[uint8]bool{}
		for host := range 7 * 14 {
			near, far := fmt.Sprintf("node%05d", host%7), fmt.Sprintf("node%05d", 7+host/7)
			layer := layers.SL(m.Snapshot().ByGUID(w.GUID(far)).End(1), lidOf(w, near))
			seen[layer] = true
			on := func(l *actors.Level, sl mad.SL, vl uint8) bool {
				return l.SL == sl && !slices.ContainsFunc(l.Hops, func(h actors.Hop) bool { return h.VL != vl })
			}
			if out, back := levelOf(m, near, far), levelOf(m, far, near); !on(out, mad.SL(layer), layer) || !on(back, sl+mad.SL(layer), offset+layer) {
				t.Fatalf("in layer %d:\n%v\n%v", layer, out, back)
			}
		}
		if len(seen) < 2 {
			t.Errorf("the paths take only layers %v", seen)
		}
	}
	m := w.BringUp(start("groups: {g: {names: 'node0000[0-6]'}}\nqos: {high: ['1:32'], rules: {to: g, sl: 8}}"))
	wantLanes(m, 8, 4)
	if _, err := m.Reconfigure(simtest.Configuration(t, "{}")); err == nil {
		t.Error("the layers were given lanes that QoS still uses")
	}
	written := 0
	w.OnSet(func(write sim.Write) {
		if write.Attribute == mad.AttrSLToVLTable {
			written++
		}
	})
	m = w.Start("", m.Crash(), start("{}"))
	if m.Settle(); written < 2*w.Model.Census().Links {
		t.Errorf("without QoS, %d tables were written anew", written)
	}
	wantLanes(m, 0, 0)
}

func TestLASHGivesWayWhenHalfTheLanesAreTooFew(t *testing.T) {
	for yaml, engine := range map[string]string{"max-vls: 2": "lash", "{max-vls: 2, qos: {}}": "default"} {
		w := simtest.New(t, "torus:6:1:1:1", 1, slow)
		m := w.BringUp(actors.Config{Routing: routing.Options{Engine: "lash"}, Policy: simtest.Configuration(t, yaml)})
		if got := m.Snapshot().Manager.Routes.Engine; got != engine {
			t.Errorf("with %s, %s is in force", yaml, got)
		}
	}
}

func TestAuditRestoresLanes(t *testing.T) {
	w := simtest.New(t, "ft2:4", 1, slow)
	m := w.BringUp(governed(t, "qos: {rules: {sl: 3}}"))
	sets := w.Counters().Sets
	if w.Loop.RunFor(3 * time.Minute); w.Counters().Sets != sets {
		t.Errorf("a sound fabric took %d Sets", w.Counters().Sets-sets)
	}
	w.Must(w.CorruptLanes(w.GUID("leaf0"), 1, 2))
	if level := levelOf(m, "node00000", "node00001"); level.Hops[1].VL != 0 {
		t.Fatalf("the table was not corrupted: %v", level)
	}
	w.Loop.RunFor(6 * time.Minute)
	if level, drifts := levelOf(m, "node00000", "node00001"), simtest.Of[*events.DriftFound](m.News()); level.Hops[1].VL != 3 || len(drifts) != 1 {
		t.Errorf("%v\nafter %v", level, drifts)
	}
}

func TestLASHTakesNoTrafficFromASilentSwitch(t *testing.T) {
	w, config := simtest.New(t, "torus:5:4:1:1", 1, slow), usual
	config.Routing.Engine = "lash"
	m, silent := w.BringUp(config), w.GUID("sw7")
	m.ForbidLoops()
	w.Must(w.Silence(silent, true))
	w.Loop.RunFor(20 * time.Second)
	now := w.Snapshot()
	for num, p := range now.ByGUID(silent).Links() {
		if p.Active && now.Node(p.Peer.Node).IsSwitch() {
			t.Errorf("its port %d is still Active", num)
		}
	}
	w.Must(w.Silence(silent, false))
	w.Loop.RunFor(2 * time.Minute)
	if after(m, nil); m.Log.Fabric().Manager.Routes.Engine != "lash" {
		t.Error("lash is no longer in force")
	}
}
