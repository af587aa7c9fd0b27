package actors_test

import (
	"testing"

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
