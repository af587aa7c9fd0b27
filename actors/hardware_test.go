package actors_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

// These tests are about habits of real devices, as Linux's drivers show them.

func TestWhatAnEarlierManagerLeftIsPutRight(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	host := w.GUID("node00005")
	w.Must(w.CorruptPort(host, 1, func(p *mad.PortInfo) { p.MasterSMSL, p.LocalPhyErrors, p.OverrunErrors = 5, 0, 15 }))
	m := w.BringUp(usual)
	if p := must(w.PortInfo(host, 1)); p.MasterSMSL != 0 || p.LocalPhyErrors != 8 || p.OverrunErrors != 8 {
		t.Errorf("a new port holds %+v", p)
	}
	w.Must(w.CorruptPort(host, 1, func(p *mad.PortInfo) { p.MasterSMSL, p.LocalPhyErrors = 5, 3 }))
	w.Start("", m.Quit(), usual).Settle()
	if p := must(w.PortInfo(host, 1)); p.MasterSMSL != 0 || p.LocalPhyErrors != 3 {
		t.Errorf("a port in use holds %+v", p)
	}
}

func TestATrapIsRepressedWithItsPortsOwnKey(t *testing.T) {
	const first, second = 0x5ec2e701, 0x5ec2e702
	w := simtest.New(t, tree, 1, slow)
	m, host := w.BringUp(actors.Config{Policy: keyed(t, first, 2), Keys: &vault{}}), w.GUID("node00005")
	w.Must(w.SetErrorRate(host, 1, 1, mad.AttrPortInfo))
	w.Loop.Do(func() { m.Apply(keyed(t, second, 2), "", false, func(*policy.Changes, error) {}) })
	w.Loop.RunUntil(time.Second, func() bool { return holding(w, second) > 0 })
	before := w.Counters().Repressed
	w.Must(w.Trap(host, 1, mad.TrapBadPKey))
	w.Loop.RunFor(10 * time.Millisecond)
	if p := must(w.PortInfo(host, 1)); p.MKey != first || w.Counters().Repressed != before+1 || p.MKeyViolations > 0 {
		t.Errorf("the port has key %#x, and saw %d wrong ones", uint64(p.MKey), p.MKeyViolations)
	}
}

// Setting up an InfiniBand adapter restarts its link, and the manager's own is no exception.
func TestLinksThatTakeSecondsToRestart(t *testing.T) {
	for _, options := range []sim.Options{slow, omniPath} {
		options.Training = 3 * time.Second
		w := simtest.New(t, tree, 1, options)
		m := w.Start("", nil, usual)
		for _, target := range []string{"", "node00000", "node00009", "leaf3:5"} {
			if target == "node00000" {
				w.Must(w.Bounce(w.GUID(target), 1)) // no command may
			} else if target != "" {
				order(m, actors.Bounce, target)
			}
			w.Loop.RunFor(time.Minute)
			if err := m.Converged(); err != nil || len(m.Snapshot().Problems()) > 0 {
				t.Fatalf("%v, after %q: %v; problems: %v", options.Dialect, target, err, m.Snapshot().Problems())
			}
		}
	}
}

func TestAnHFIsLanesAreNotWhatItReports(t *testing.T) {
	w := simtest.New(t, tree, 1, omniPath)
	m := w.BringUp(usual)
	if reported := inspect(w, "node00005").Ports[1].Info.OperationalVLs; reported != 1 {
		t.Fatalf("it reports %d lanes", reported)
	}
	log, sets := m.Quit(), w.Counters().Sets
	m = w.Start("", log, usual)
	if m.Settle(); w.Counters().Sets != sets {
		t.Errorf("a restart took %d Sets", w.Counters().Sets-sets)
	}
	m.Quit()
	m = w.Start("", nil, usual)
	if m.Settle(); m.Snapshot().ByGUID(w.GUID("node00005")).Ports[1].VLs.Count() != 8 {
		t.Error("a new manager takes its link to have fewer than 8 lanes")
	}
}

func TestNodesWithReceiveMapsCarryData(t *testing.T) {
	w := simtest.New(t, tree, 1, omniPath)
	w.Must(cmp.Or(w.AddReceiveMaps(w.GUID("node00005")), w.AddReceiveMaps(w.GUID("leaf2"))))
	w.BringUp(usual)
	w.Must(w.CheckData(nil))
}

func TestAShortAnswerAboutACableIsTaken(t *testing.T) {
	w := simtest.New(t, tree, 1, omniPath)
	m := w.BringUp(usual)
	var found []actors.Cable
	w.Loop.Do(func() { m.Cables("node00005", func(cables []actors.Cable, err error) { w.Must(err); found = cables }) })
	if w.Loop.RunFor(time.Second); len(found) != 1 || found[0].Serial == "" {
		t.Errorf("found %v", found)
	}
}

func TestAnHFIsLEDGoesOutWhenItIsLetIn(t *testing.T) {
	w := simtest.New(t, tree, 1, omniPath)
	w.Must(w.SetSignal(w.GUID("node00005"), 1, events.Signal{Width: mad.Width2x}))
	m := w.Start("", nil, governed(t, "links: {hosts: 4x, action: quarantine}"))
	if m.Settle(); !inspect(w, "node00005").Ports[1].Info.LEDEnabled {
		t.Fatal("its LED is not lit")
	}
	mustApply(m, "links: {hosts: 2x}")
	if p := inspect(w, "node00005").Ports[1].Info; p.LEDEnabled || p.State != mad.PortActive {
		t.Errorf("it is %v, and its LED is lit: %v", p.State, p.LEDEnabled)
	}
}

func TestTakeoverLeavesAnHFIItsLanes(t *testing.T) {
	w := simtest.New(t, "ft2:4", 1, omniPath)
	team := w.NewTeam("node00000", "node00007")
	first := team.Start(0, nil, usual)
	first.Settle()
	second := team.Start(1, nil, usual)
	requireMaster(3*time.Second, first, second)
	requireWarm(first, second)
	first.Crash()
	requireMaster(5*time.Second, second)
	mustApply(second, "qos: {rules: {sl: 3}}")
	after(second, w.CheckData(func(_, _ mad.LID) mad.SL { return 3 }))
}
