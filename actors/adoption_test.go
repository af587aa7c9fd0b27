package actors_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/internal/routing/verify"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

// leftLayered is a torus with shortest paths, which have credit loops on one lane, and the SLs that its last manager gave out.
func leftLayered(t *testing.T) (w *simtest.World, dump map[mad.GUID]fabric.Table) {
	w, dump = simtest.New(t, "torus:6:5:1:2", 1, slow), map[mad.GUID]fabric.Table{}
	f := w.BringUp(actors.Config{Routing: routing.Options{Engine: "lash"}}).Quit().Fabric()
	layers, _ := f.Layers()
	for n := range f.Nodes() {
		for lid := range f.MaxLID() + 1 {
			if n.IsHost() {
				dump[n.GUID] = append(dump[n.GUID], layers.SL(n.End(1), lid))
			}
		}
	}
	if verify.Check(w.Snapshot(), verify.Options{}).CreditLoops == nil {
		t.Fatal("the tables are safe on one lane")
	}
	return w, dump
}

// requireStaged requires a plan that says why it withdrew routes, and added none until the loops were gone.
func requireStaged(m *simtest.Manager, words string) {
	t, withdrawing := m.World.T, true
	last := m.World.Snapshot()
	m.World.OnSet(func(write sim.Write) {
		if write.Attribute != mad.AttrLFT || t.Failed() {
			return
		}
		now := m.World.Snapshot()
		for lid, port := range now.ByGUID(write.Node).LFT {
			withdrawing = withdrawing && (port == mad.NoRoute || port == last.ByGUID(write.Node).LFT.Out(mad.LID(lid)))
		}
		if report := verify.Check(now, verify.Options{ActiveOnly: true}); !withdrawing && len(report.CreditLoops)+len(report.ForwardingLoops) > 0 {
			t.Errorf("routes were added beside %v", report.CreditLoops)
		}
		last = now
	})
	requireMaster(5*time.Second, m)
	plans := simtest.Of[*events.RoutesPlanned](m.News())
	if len(plans) == 0 || plans[0].Stages < 2 || !strings.Contains(plans[0].String(), "credit loop") || !strings.Contains(plans[0].String(), words) {
		t.Errorf("its plans were %v", plans)
	}
	if withdrawing || m.Snapshot().Manager.Lanes != nil {
		t.Errorf("it is not on routes of its own, on one lane: %v, %v", plans, m.Snapshot().Manager.Lanes)
	}
}

func TestTablesWithACreditLoopAreLeftInStages(t *testing.T) {
	for words, spoil := range map[string]func(map[mad.GUID]fabric.Table){
		"the tables found have": nil,
		"credit loop on lane 0": func(dump map[mad.GUID]fabric.Table) {
			for _, row := range dump {
				clear(row)
			}
		},
		"no SL below": func(dump map[mad.GUID]fabric.Table) {
			for guid, row := range dump {
				dump[guid] = row[:len(row)-1]
			}
		},
	} {
		w, dump := leftLayered(t)
		config := usual
		if spoil != nil {
			spoil(dump)
			config.Routing.PathSLs = must(routing.PathLevels(dump))
		}
		requireStaged(w.Start("node00020", nil, config), words)
	}
}

func TestLayeredTablesAreAdoptedWithTheirSLs(t *testing.T) {
	for _, engine := range []string{"default", "lash"} {
		w, dump := leftLayered(t)
		config := usual
		config.Routing = routing.Options{Engine: engine, PathSLs: must(routing.PathLevels(dump))}
		forbidDisturbance(w)
		m := w.Start("node00020", nil, config)
		requireMaster(time.Second, m)
		m = w.Start("node00020", m.Crash(), config)
		requireMaster(time.Minute, m)

		host := attach(w, "node00009")
		for n := range m.Snapshot().Nodes() {
			path := mad.PathRecord{SLID: host.PortInfo().LID, DLID: n.Ports[1].LID}
			if n.IsHost() && host.ask(mad.NewSARequest(mad.Get, &path, mad.PathSLID|mad.PathDLID, 0)) {
				path.Decode(host.last[mad.SAHeaderSize:])
			}
			if n.IsHost() && (host.last == nil || uint8(path.SL) != dump[host.Node()][path.DLID]) {
				t.Errorf("the path to %s has SL %d", n.Name, path.SL)
			}
		}
		w.OnSet(nil)
		after(m, w.Bounce(w.GUID("node00030"), 1))
		if routes := m.Snapshot().Manager.Routes; routes.Engine != "adopted" || len(m.Snapshot().Problems()) > 0 {
			t.Errorf("it has %v, and the problems %v", routes, m.Snapshot().Problems())
		}
		w.Must(w.Unlink(w.GUID("sw7"), 3))
		requireStaged(m, "the tables need repair")
	}
}
