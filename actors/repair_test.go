package actors_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

// running is a tree that is up, under a manager that hears of faults by trap alone.
func running(t *testing.T) (*simtest.World, *simtest.Manager) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(actors.Config{Grace: time.Minute})
	m.ForbidLoops()
	return w, m
}

// after makes a change, and requires a sound fabric once the manager has dealt with it.
func after(m *simtest.Manager, change error) []events.Event {
	m.World.T.Helper()
	m.World.Must(change)
	m.Settle()
	m.RequireSound()
	return m.News()
}

func entriesOn(f *fabric.Fabric, sw mad.GUID, port uint8) int {
	return strings.Count(string(f.ByGUID(sw).LFT), string([]byte{port}))
}

func TestLinkRepairMovesOnlyWhatCrossed(t *testing.T) {
	w, m := running(t)
	leaf, before := w.GUID("leaf5"), w.Snapshot()
	link := before.ByGUID(leaf).End(6)
	news := after(m, w.Unlink(leaf, 6))

	now := w.Snapshot()
	for sw := range before.Nodes() {
		for lid, out := range sw.LFT {
			if out == now.ByGUID(sw.GUID).LFT[lid] {
				continue
			}
			hops, _ := before.Route(sw.End(0), mad.LID(lid))
			if !slices.Contains(hops, link) && !slices.Contains(hops, before.Port(link).Peer) {
				t.Errorf("%v moved LID %d, which did not cross the link", sw.Ref(), lid)
			}
		}
	}
	if incidents := simtest.Of[*events.Incident](news); len(incidents) != 1 || incidents[0].Slowed.Count != 4 || incidents[0].RepairSeconds > 0.03 {
		t.Errorf("incidents: %v", incidents)
	}
	if after(m, w.Relink(leaf, 6)); entriesOn(w.Snapshot(), leaf, 6) == 0 {
		t.Error("the restored link is not used")
	}
}

func TestEveryLinkAndSwitchCanFailWithoutATimeout(t *testing.T) {
	w, m := running(t)
	try := func(what string, fault, undo func() error) {
		began := w.Loop.Now()
		if after(m, fault()); w.Loop.Now().Sub(began) > 200*time.Millisecond {
			t.Errorf("losing %s took %v of simulated time", what, w.Loop.Now().Sub(began))
		}
		after(m, undo())
		w.Loop.RunFor(20 * time.Minute) // so that it does not count as flapping
	}
	for _, n := range w.Model.Sorted() {
		if n.IsSwitch() && n.Name != "leaf0" {
			try(n.Name, func() error { return w.Kill(n.GUID) }, func() error { return w.Revive(n.GUID) })
		}
		if n.Name == "leaf0" || n.Name == "leaf3" {
			for port := uint8(5); port <= 8; port++ {
				try(n.PortRef(port).String(), func() error { return w.Unlink(n.GUID, port) }, func() error { return w.Relink(n.GUID, port) })
			}
		}
	}
}

func TestHostComingAndGoingWritesNoRoute(t *testing.T) {
	w, m := running(t)
	host := w.GUID("node00013")
	lid := lidOf(w, "node00013")
	news := append(after(m, w.Kill(host)), after(m, w.Revive(host))...)
	if written := simtest.Of[*events.RoutesWritten](news); len(written) > 0 || lidOf(w, "node00013") != lid {
		t.Errorf("it has LID %d after %d, and %v", lidOf(w, "node00013"), lid, written)
	}
}

func TestHostsSwapPlaces(t *testing.T) {
	w, m := running(t)
	a, b := w.GUID("node00005"), w.GUID("node00022")
	w.Must(w.Unlink(a, 1))
	w.Must(w.Unlink(b, 1))
	w.Must(w.Link(a, 1, w.GUID("leaf5"), 3))
	if news := after(m, w.Link(b, 1, w.GUID("leaf1"), 2)); len(simtest.Of[*events.GUIDDuplicated](news)) > 0 {
		t.Error("moving a cable was taken for a duplicate GUID")
	}
}

func TestDeadSwitchIsOneIncident(t *testing.T) {
	w, m := running(t)
	news := after(m, w.Kill(w.GUID("leaf3")))
	incidents := simtest.Of[*events.Incident](news)
	if len(incidents) != 1 || incidents[0].Dead.Count != 1 || incidents[0].Dead.Nodes[0].Name != "leaf3" || incidents[0].CutOff.Count != 4 {
		t.Fatalf("incidents: %v", incidents)
	}
	for _, down := range simtest.Of[*events.LinkDown](news) {
		if down.Incident != incidents[0].ID {
			t.Errorf("%v is not beneath the incident", down)
		}
	}
}

func TestSweepCatchesLostTraps(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(usual)
	w.LoseTraps(1)
	for _, change := range []func(mad.GUID) error{w.Kill, w.Revive} {
		w.Must(change(w.GUID("spine0")))
		w.Loop.RunFor(usual.Sweep)
		after(m, nil)
	}
}

func TestIdleFabricGetsNoSetAndLogsNothing(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(usual)
	before := w.Counters().Sets
	if w.Loop.RunFor(30 * time.Minute); w.Counters().Sets != before || len(m.News()) > 0 {
		t.Errorf("%d Sets, or events", w.Counters().Sets-before)
	}
}

func TestAuditRestoresDrift(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(usual)
	before := w.Snapshot()
	w.Must(w.CorruptRoute(w.GUID("spine2"), lidOf(w, "node00009"), 8))
	w.Must(w.CorruptPort(w.GUID("node00030"), 1, func(p *mad.PortInfo) { p.MasterSMLID = 99 }))
	w.Must(w.CorruptPort(w.GUID("leaf2"), 6, func(p *mad.PortInfo) { p.HOQLife = 31 }))
	w.Must(w.CorruptSwitch(w.GUID("leaf4"), func(s *mad.SwitchInfo) { s.LinearFDBTop = 300 }))
	w.Must(w.SetPKeys(w.GUID("node00011"), 1))
	w.Loop.RunFor(3 * time.Minute)
	if drift := simtest.Of[*events.DriftFound](after(m, nil)); len(drift) != 5 || !logtest.Same(before, w.Snapshot()) {
		t.Errorf("found %v", drift)
	}
}

func TestAuditCatchesIgnoredWrites(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(usual)
	leaf := w.GUID("leaf5")
	w.Must(w.IgnoreSets(leaf, true))
	w.Must(w.Unlink(leaf, 6))
	if m.Settle(); m.Sound() == nil {
		t.Fatal("the switch did not ignore the repair")
	}
	w.Must(w.IgnoreSets(leaf, false))
	w.Loop.RunFor(3 * time.Minute)
	after(m, nil)
}

func TestRestartWritesNothing(t *testing.T) {
	w, m := running(t)
	after(m, w.Unlink(w.GUID("leaf5"), 6))
	host := w.GUID("node00009")
	before, sets := w.Snapshot(), w.Counters().Sets

	m = w.Start("", m.Quit(), usual)
	if news := after(m, nil); w.Counters().Sets != sets || len(news) > 5 {
		t.Errorf("a clean restart made %d Sets and %d events", w.Counters().Sets-sets, len(news))
	}
	m = w.Start("", m.Crash(), usual)
	after(m, nil)
	if times, _ := w.Reregistrations(host, 1); times != 2 {
		t.Errorf("after a crash, a host has been asked to reregister %d times in all", times)
	}
	m.Quit()
	if after(w.Start("", nil, usual), nil); !logtest.Same(before, w.Snapshot()) {
		t.Error("a manager with no log changed the fabric")
	}
}

func TestRestartCatchesUp(t *testing.T) {
	w, m := running(t)
	log := m.Quit()
	w.OnSet(nil)
	w.Must(w.Kill(w.GUID("leaf6")))
	w.Must(w.Bounce(w.GUID("leaf2"), 7))
	w.Must(w.Rename(w.GUID("node00003"), "renamed"))
	m = w.Start("", log, usual)
	m.ForbidLoops()
	if lost := simtest.Of[*events.NodeLost](after(m, nil)); len(lost) != 5 {
		t.Errorf("lost %v", lost)
	}
}

func TestManagersOwnLink(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(usual)
	m.ForbidLoops()
	own := w.GUID("node00000")
	w.Must(w.Unlink(own, 1))
	w.Loop.RunFor(time.Minute)
	if news := m.News(); len(simtest.Of[*events.ProblemRaised](news)) != 1 || len(simtest.Of[*events.NodeLost](news)) > 0 {
		t.Errorf("while it was cut off, it recorded %v", news)
	}
	w.Must(w.Kill(w.GUID("spine3")))
	w.Must(w.Relink(own, 1))
	w.Loop.RunFor(time.Second)
	if after(m, nil); len(m.Snapshot().Problems()) > 0 {
		t.Errorf("problems remain: %v", m.Snapshot().Problems())
	}
}

func TestSplitAndRejoin(t *testing.T) {
	w := simtest.New(t, "torus:8:1:1:2", 1, slow)
	m := w.BringUp(usual)
	m.ForbidLoops()
	w.Must(w.Unlink(w.GUID("sw2"), 4))
	after(m, w.Unlink(w.GUID("sw6"), 3))
	w.Must(w.Relink(w.GUID("sw6"), 3))
	if news := after(m, w.Relink(w.GUID("sw2"), 4)); len(simtest.Of[*events.LIDAssigned](news)) > 0 || len(simtest.Of[*events.NodeFound](news)) == 0 {
		t.Errorf("the rejoin gave %v", news)
	}
}

func TestTrapsAreRepressedRecordedAndFollowedUp(t *testing.T) {
	w, m := running(t)
	leaf := w.GUID("leaf3")
	for _, number := range []mad.TrapNumber{128, 129, 130, 131, 144, 145, 256, 257, 258, 259} {
		traps := simtest.Of[*events.Trap](after(m, w.Trap(leaf, 2, number)))
		if len(traps) != 1 || traps[0].Number != number || traps[0].Port.Name != "leaf3" {
			t.Errorf("trap %d gave %v", number, traps)
		}
	}
	if w.Loop.RunFor(5 * time.Second); len(m.News()) > 0 {
		t.Error("a trap was repeated")
	}
	if changed := simtest.Of[*events.NodeChanged](after(m, w.Rename(w.GUID("node00003"), "renamed"))); len(changed) != 1 {
		t.Errorf("a new description gave %v", changed)
	}
}

func TestTrapStormDelaysNoRepairAndFillsNoLog(t *testing.T) {
	for _, number := range []mad.TrapNumber{mad.TrapLinkState, mad.TrapLinkIntegrity, mad.TrapLocalChange} {
		w, m := running(t)
		w.OnSet(nil)
		stop, err := w.Storm(w.GUID("leaf2"), 6, number, 100*time.Microsecond)
		w.Must(err)
		w.Loop.RunFor(time.Second)
		w.Must(w.Unlink(w.GUID("leaf5"), 6))
		if w.Loop.RunFor(30 * time.Millisecond); m.Sound() != nil {
			t.Errorf("in a storm of trap %d: %v", number, m.Sound())
		}
		w.Must(w.Relink(w.GUID("leaf5"), 6))
		w.Loop.RunFor(time.Second)
		m.RequireSound()
		stop()
		w.Loop.RunFor(time.Minute)
		told := 0
		traps := simtest.Of[*events.Trap](m.News())
		for _, trap := range traps {
			told += 1 + trap.Suppressed
		}
		if len(traps) > 20 || told != int(m.Status().Traps) {
			t.Errorf("%d events tell of %d traps, of %d", len(traps), told, m.Status().Traps)
		}
	}
}

func TestSilentHostKeepsItsPlaceForAWhile(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(usual)
	host := w.GUID("node00013")
	w.Must(w.Silence(host, true))
	w.Loop.RunFor(5 * time.Minute)
	m = w.Start("", m.Quit(), usual)
	if after(m, nil); len(m.Snapshot().Problems()) != 1 {
		t.Errorf("problems: %v", m.Snapshot().Problems())
	}
	if w.Loop.RunFor(usual.Grace + time.Minute); m.Snapshot().ByGUID(host) != nil {
		t.Error("it has kept its place for too long")
	}
	w.Must(w.Silence(host, false))
	w.Loop.RunFor(2 * time.Minute)
	if after(m, nil); len(m.Snapshot().Problems()) > 0 {
		t.Errorf("problems remain: %v", m.Snapshot().Problems())
	}
}

func TestSilentSwitchIsRoutedAround(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(usual)
	spine := w.GUID("spine0")
	w.Must(w.Silence(spine, true))
	w.Loop.RunFor(20 * time.Second)
	if f := m.Snapshot(); f.ByGUID(spine) != nil || f.Census().Adapters != 32 || entriesOn(w.Snapshot(), w.GUID("leaf4"), 5) > 0 {
		t.Errorf("the model has %+v", f.Census())
	}
	w.Must(w.Silence(spine, false))
	w.Loop.RunFor(2 * time.Minute)
	after(m, nil)
}

func flap(m *simtest.Manager, sw string, port uint8, times int) {
	for range times {
		after(m, m.World.Bounce(m.World.GUID(sw), port))
	}
}

func TestFlappingLinkIsHeldWithBackOff(t *testing.T) {
	w, m := running(t)
	used := func() bool { return entriesOn(w.Snapshot(), w.GUID("leaf5"), 6) > 0 }
	if flap(m, "leaf5", 6, 3); used() || len(m.Snapshot().Holds()) != 1 {
		t.Fatalf("after three bounces the holds are %v", m.Snapshot().Holds())
	}
	if w.Loop.RunFor(61 * time.Second); !used() {
		t.Fatal("it is not back in use after a minute")
	}
	flap(m, "leaf5", 6, 1)
	if w.Loop.RunFor(61 * time.Second); used() {
		t.Error("the second hold is no longer than the first")
	}
	if _, err := m.Do(actors.Command{Verb: actors.Undrain, Target: "leaf5:6"}); err != nil || !used() {
		t.Errorf("undoing it: %v", err)
	}
}

func TestIsolationHasABudget(t *testing.T) {
	_, m := running(t)
	for _, leaf := range []string{"leaf1", "leaf2", "leaf3"} {
		flap(m, leaf, 6, 3)
	}
	f := m.Snapshot()
	if problems := f.Problems(); len(f.Holds()) != 2 || len(problems) != 1 || !strings.Contains(problems[0].Text, "isolated already") {
		t.Errorf("holds: %v; problems: %v", f.Holds(), problems)
	}
}

func TestNoisyPortIsDisabledUnlessItIsTheLastPath(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(actors.Config{TrapLimit: 20})
	leaf := w.GUID("leaf5")
	for range 21 {
		w.Must(w.Trap(leaf, 6, mad.TrapLinkIntegrity))
		w.Loop.RunFor(100 * time.Millisecond)
		w.Must(w.Trap(leaf, 1, mad.TrapBufferOverrun))
		w.Loop.RunFor(100 * time.Millisecond)
	}
	after(m, nil)
	f := m.Snapshot()
	if ports := f.ByGUID(leaf).Ports; ports[6].Peer.Valid() || !ports[1].Peer.Valid() || len(f.Holds()) != 1 || len(f.Problems()) != 1 {
		t.Errorf("holds: %v; problems: %v", f.Holds(), f.Problems())
	}
}

func TestLossyFabricKeepsEveryNode(t *testing.T) {
	w := simtest.New(t, tree, 3, sim.Options{Latency: time.Millisecond, QueueDepth: 2, Loss: 0.05})
	m := w.BringUp(usual)
	if w.Loop.RunFor(time.Hour); len(simtest.Of[*events.NodeLost](after(m, nil))) > 0 {
		t.Error("lost SMPs were taken for a lost node")
	}
}

func TestPanicInOneActorTouchesNoOther(t *testing.T) {
	for _, name := range []string{"leaf3", "node00009"} {
		w, m := running(t)
		w.Loop.Do(func() { m.Trip(w.GUID(name)) })
		if news := after(m, nil); len(news) != 1 || len(simtest.Of[*events.ActorRestarted](news)) != 1 {
			t.Errorf("a panic for %s gave %v", name, news)
		}
		after(m, w.Unlink(w.GUID("leaf3"), 6))
	}
}

func TestFailedEngineLeavesTheOldTables(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(usual)
	mend := m.BreakRouter(errors.New("no way"))
	w.Must(w.Unlink(w.GUID("leaf3"), 6))
	w.Loop.RunFor(time.Minute)
	if news := m.News(); len(simtest.Of[*events.RoutesFailed](news)) != 1 || len(simtest.Of[*events.RoutesWritten](news)) > 0 {
		t.Errorf("recorded %v", news)
	}
	mend()
	w.Loop.RunFor(usual.Sweep)
	if after(m, nil); len(m.Snapshot().Problems()) > 0 {
		t.Errorf("problems remain: %v", m.Snapshot().Problems())
	}
}

func TestManagerOutlastsAStallOfItsOwnDevice(t *testing.T) {
	for _, home := range []string{"node00000", "spine1"} {
		w := simtest.New(t, tree, 1, slow)
		m := w.Start(home, nil, usual)
		for range 2 { // as it starts, and once it is up
			w.Must(w.Silence(w.GUID(home), true))
			w.Loop.RunFor(time.Minute)
			w.Must(w.Silence(w.GUID(home), false))
			w.Loop.RunFor(5 * time.Second)
			if lost := simtest.Of[*events.NodeLost](after(m, nil)); len(lost)+len(m.Snapshot().Problems()) > 0 {
				t.Errorf("on %s it lost %v, and has problems %v", home, lost, m.Snapshot().Problems())
			}
		}
	}
}
