package actors_test

import (
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

// once causes a fault when a node first applies a Set of an attribute.
func once(w *simtest.World, node string, attribute mad.Attribute, fault func() error) {
	guid := w.GUID(node)
	w.OnSet(func(write sim.Write) {
		if write.Node == guid && write.Attribute == attribute {
			w.OnSet(nil)
			w.Must(fault())
		}
	})
}

func TestAdapterThatLosesOnePortKeepsTheOther(t *testing.T) {
	for _, fault := range []string{"cut", "deaf"} {
		w := simtest.New(t, dualRail(t), 1, slow)
		h1 := w.GUID("h1")
		m := w.BringUp(actors.Config{})
		after(m, w.Kill(h1))
		once(w, "h1", mad.AttrPortInfo, func() error {
			if fault == "cut" {
				return w.Unlink(h1, 2)
			}
			return w.SetErrorRate(h1, 2, 1, 0)
		})
		w.Must(w.Revive(h1))
		m.Settle()
		if info, _ := w.PortInfo(h1, 1); info.State != mad.PortActive {
			t.Errorf("with port 2 %s, port 1 is %v; problems: %v", fault, info.State, m.Snapshot().Problems())
		}
	}
}

func TestSwitchThatLostItsTableIsRoutedAgainAtOnce(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(usual)
	spine := w.GUID("spine2")
	w.Must(w.CorruptSwitch(spine, func(s *mad.SwitchInfo) { s.LinearFDBTop = 0 }))
	w.Must(w.CorruptRoute(spine, lidOf(w, "node00009"), 1)) // back the way it came
	w.Must(w.SetLID(spine, 0, 0, 0))
	m.ForbidLoops()
	w.Loop.RunFor(usual.Sweep)
	after(m, nil)
}

func TestSwitchThatStalledDelaysNoLaterRepair(t *testing.T) {
	w, m := running(t)
	spine := w.GUID("spine1")
	w.Must(w.Silence(spine, true))
	w.Must(w.Unlink(w.GUID("leaf5"), 6))
	w.Loop.RunFor(900 * time.Millisecond)
	after(m, w.Silence(spine, false))
	incidents := simtest.Of[*events.Incident](after(m, w.Unlink(w.GUID("leaf3"), 7)))
	if len(incidents) != 1 || incidents[0].RepairSeconds > 0.03 {
		t.Errorf("incidents: %v", incidents)
	}
}

func TestHoldMayExpireWhileTheLocalDeviceStalls(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(usual)
	for range 3 {
		after(m, w.Bounce(w.GUID("leaf3"), 6))
	}
	if len(m.Snapshot().Holds()) != 1 {
		t.Fatal("the link is not held")
	}
	w.Must(w.Silence(w.GUID("node00000"), true))
	w.Loop.RunFor(2 * time.Minute)
	w.Must(w.Silence(w.GUID("node00000"), false))
	w.Loop.RunFor(2 * time.Minute)
	if after(m, nil); len(m.Snapshot().Holds()) > 0 {
		t.Error("the link is still held")
	}
}

// A device that can be read and not written is tried again and again, and each try must not come as soon as the last.
func TestHopelessDevicesAreTriedEverLessOften(t *testing.T) {
	for name, fault := range map[string]func(*simtest.World) error{
		"the first switch is locked": func(w *simtest.World) error { return lockOut(w, "leaf0", 0) },
		"the first switch is silent": func(w *simtest.World) error { return w.Silence(w.GUID("leaf0"), true) },
		"the own port is locked":     func(w *simtest.World) error { return lockOut(w, "node00000", 1) },
		"a spine is locked":          func(w *simtest.World) error { return lockOut(w, "spine1", 0) },
	} {
		w := simtest.New(t, "ft2:4", 1, slow)
		w.Must(fault(w))
		m := w.Start("", nil, usual)
		w.Loop.RunFor(30 * time.Minute)
		m.News()
		w.Loop.RunFor(10 * time.Minute)
		if raised := simtest.Of[*events.ProblemRaised](m.News()); len(raised) > 12 || len(m.Snapshot().Problems()) == 0 {
			t.Errorf("%s: %d problems were raised in 10 minutes, and %v stand", name, len(raised), m.Snapshot().Problems())
		}
	}
}

func lockOut(w *simtest.World, node string, port uint8) error {
	return w.SetMKey(w.GUID(node), port, 77, 1, 0)
}

func TestLongSilenceLeavesTheNextSweepItsRetries(t *testing.T) {
	w := simtest.New(t, tree, 1, sim.Options{Latency: time.Millisecond, Loss: 0.02})
	w.Must(w.Silence(w.GUID("leaf0"), true))
	m := w.Start("", nil, actors.Config{})
	w.Loop.RunFor(10 * time.Minute)
	w.Must(w.Silence(w.GUID("leaf0"), false))
	w.Loop.RunFor(5 * time.Second)
	after(m, nil)
}

func TestHostThatKeepsChangingItsGUIDUsesFewLIDs(t *testing.T) {
	w := simtest.New(t, "ft2:4", 1, slow)
	m := w.BringUp(usual)
	host := w.GUID("node00003")
	for i := range mad.GUID(600) {
		w.Must(w.SetGUID(host, 0xbad00000+16*i))
		w.Must(w.Trap(host, 1, mad.TrapLocalChange))
		w.Loop.RunFor(time.Second)
	}
	if assigned := simtest.Of[*events.LIDAssigned](m.News()); len(assigned) == 0 || len(assigned) > 12 {
		t.Errorf("it was given %d LIDs", len(assigned))
	}
}

func TestLinkTrapsFromHostsShareOneSweep(t *testing.T) {
	w, m := running(t)
	before := m.Status().SMPs.Sent
	for n := range w.Model.Nodes() {
		if !n.IsSwitch() {
			w.Must(w.Trap(n.GUID, 1, mad.TrapLinkState))
			w.Loop.RunFor(20 * time.Millisecond)
		}
	}
	if sent, switches := m.Status().SMPs.Sent-before, w.Model.Census().Switches; sent != uint64(switches) {
		t.Errorf("%d SMPs went to %d switches", sent, switches)
	}
}

func TestSwitchWithASmallTableUnroutesNoOne(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	spine := w.GUID("spine3")
	w.Must(w.Unlink(spine, 0))
	m := w.BringUp(usual)
	w.Must(w.CorruptSwitch(spine, func(s *mad.SwitchInfo) { s.LinearFDBCap = 16 }))
	w.Must(w.Relink(spine, 0))
	m.Settle()
	if news := m.News(); simtest.Of[*events.RoutesWritten](news) != nil || simtest.Of[*events.ProblemRaised](news) == nil {
		t.Errorf("recorded %v", news)
	}
}

func TestAuditFindsCablesThatMovedUnseen(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	leaf := w.GUID("leaf5")
	once(w, "node00000", mad.AttrPortInfo, func() error {
		w.Must(w.Unlink(leaf, 7))
		w.Must(w.Unlink(leaf, 8))
		w.Must(w.Link(leaf, 7, w.GUID("spine3"), 6))
		return w.Link(leaf, 8, w.GUID("spine2"), 6)
	})
	m := w.Start("", nil, usual)
	w.Loop.RunFor(3 * time.Minute)
	after(m, nil)
}

func TestFrequentSweepsSpareNoSilentSwitch(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(actors.Config{Sweep: 100 * time.Millisecond})
	w.Must(w.Silence(w.GUID("spine3"), true))
	if w.Loop.RunFor(5 * time.Second); m.Snapshot().ByGUID(w.GUID("spine3")) != nil {
		t.Error("it is still in use")
	}
}

func TestAuditThatFindsNothingPlansNothing(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	plans := w.BringUp(usual).CountPlans()
	if w.Loop.RunFor(100 * time.Second); *plans > 1 { // the manager's own port has a round
		t.Errorf("it made %d plans", *plans)
	}
}

// To a probe, a loopback plug is the same as a twin that is cabled port to like port.
func TestLoopbackIsLeftOut(t *testing.T) {
	w := simtest.New(t, "ft2:4", 1, slow)
	leaf, spine := w.GUID("leaf2"), w.GUID("spine0")
	w.Must(w.Unlink(spine, 0))
	m := w.BringUp(usual)
	w.Must(w.SetGUID(spine, leaf))
	w.Must(w.Link(leaf, 3, spine, 3))
	w.Loop.RunFor(time.Minute)
	if problems := m.Snapshot().Problems(); m.Stopped || len(problems) != 1 {
		t.Errorf("it stopped with %v, and has problems %v", m.Err, problems)
	}
}

func TestEnhancedPort0IsGivenItsMTU(t *testing.T) {
	w := simtest.New(t, testenv.File(t, "net", "Hca 1 \"h\"\n[1] \"s\"[1]\n\nSwitch 2 \"s\" # \"s\" enhanced port 0 lid 0 lmc 0\n[1] \"h\"[1]\n"), 1, slow)
	w.Must(w.CorruptPort(w.GUID("s"), 0, func(p *mad.PortInfo) { p.NeighborMTU = 1 }))
	w.BringUp(usual)
	if info, _ := w.PortInfo(w.GUID("s"), 0); info.NeighborMTU != info.MTUCap {
		t.Errorf("it has MTU %v of %v", info.NeighborMTU, info.MTUCap)
	}
}

// All that is found by way of a cable that moved contradicts what was found before.
func TestDiscoveryEndsThoughItsFirstCableMoves(t *testing.T) {
	for delay := range 16 {
		w := simtest.New(t, "torus:7:1:1:1", 1, slow)
		m := w.Start("", nil, usual)
		w.Loop.RunFor(time.Duration(delay) * time.Millisecond)
		a, b := w.GUID("node00000"), w.GUID("node00001")
		w.Must(w.Unlink(a, 1))
		w.Must(w.Unlink(b, 1))
		w.Must(w.Link(a, 1, w.GUID("sw1"), 1))
		w.Must(w.Link(b, 1, w.GUID("sw0"), 1))
		if w.Loop.RunFor(5 * time.Second); m.Status().Phase == "discovering" {
			t.Errorf("moved after %d ms, it has sent %d SMPs", delay, m.Status().SMPs.Sent)
		}
	}
}

func TestActiveTrunksAreRoutedInStagesThoughNoHostIsActive(t *testing.T) {
	w := simtest.New(t, "torus:7:1:1:1", 1, slow)
	w.Must(w.Unlink(w.GUID("sw5"), 0))
	log := w.BringUp(usual).Quit()
	for n := range w.Model.Nodes() {
		if !n.IsSwitch() {
			w.Must(w.Bounce(n.GUID, 1))
		}
	}
	w.Must(w.Relink(w.GUID("sw5"), 0))
	w.Must(w.Unlink(w.GUID("sw2"), 3))
	m := w.Start("", log, usual)
	m.ForbidLoops()
	after(m, nil)
}

func TestManagerNeverDisablesItsOwnLink(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(usual)
	if _, err := m.Do(actors.Command{Verb: actors.Disable, Target: "leaf0:2"}); err != nil {
		t.Fatal(err)
	}
	leaf, home := w.GUID("leaf0"), w.GUID("node00000")
	w.Must(w.Kill(leaf))
	w.Must(w.Unlink(leaf, 1))
	w.Must(w.Unlink(leaf, 2))
	w.Must(w.Link(home, 1, leaf, 2))
	w.Must(w.Revive(leaf))
	w.Loop.RunFor(time.Minute)
	if info, _ := w.PortInfo(home, 1); info.State != mad.PortActive {
		t.Errorf("its link is %v", info.State)
	}
}

func TestAuditRestoresMulticast(t *testing.T) {
	for _, options := range []sim.Options{slow, omniPath} {
		w := simtest.New(t, "ft2:4", 1, options)
		m := w.BringUp(usual)
		group, leaf := m.Snapshot().Groups()[0], w.GUID("leaf1")
		join := func(host string) {
			if !attach(w, host).join(group.MGID) {
				t.Fatalf("%s could not join", host)
			}
			m.Settle()
		}
		requireMended := func(fault string) {
			reached := func() int { return len(must(w.Multicast(w.GUID("node00001"), 1, group.MLID))) }
			before := reached()
			if w.Loop.RunFor(3 * time.Minute); before == 2 || reached() != 2 {
				t.Errorf("%v: after %s, a packet reaches %d members, and then %d", options.Dialect, fault, before, reached())
			}
		}
		join("node00001")
		join("node00002")
		w.Must(w.IgnoreSets(leaf, true))
		join("node00003")
		w.Must(w.IgnoreSets(leaf, false))
		requireMended("a write that was lost")
		w.Must(w.CorruptSwitch(leaf, func(s *mad.SwitchInfo) { s.MulticastFDBTop = mad.MinMulticastLID - 1 }))
		requireMended("a fall of MulticastFDBTop")
	}
}

func TestSwitchWithItsHostsGUIDLeavesNoGhost(t *testing.T) {
	w := simtest.New(t, "ft2:4", 1, slow)
	leaf := w.GUID("leaf2")
	w.Must(w.Unlink(leaf, 1))
	w.Must(w.SetGUID(leaf, w.GUID("node00005")))
	m := w.Start("", nil, usual)
	w.Loop.RunFor(time.Second)
	if problems := m.Snapshot().Problems(); len(problems) != 1 {
		t.Errorf("the problems are %v", problems)
	}
	w.Must(w.SetGUID(leaf, leaf))
	w.Loop.RunFor(5 * time.Minute)
	after(m, nil)
}
