package actors_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

var omniPath = sim.Options{Dialect: mad.OmniPath, Latency: 50 * time.Microsecond, Jitter: 100 * time.Microsecond, NeighborDelay: 30 * time.Millisecond}

func TestOmniPathComesUp(t *testing.T) {
	for _, shape := range []string{"ft2:4", "ft2:48", "ft3:6:3", "torus:4:3:1:2"} {
		w := simtest.New(t, shape, 1, omniPath)
		m := w.BringUp(actors.Config{})
		w.Must(w.CheckData(nil))
		if drops := w.Counters().Drops(); drops+m.Status().SMPs.Retries > 0 || len(m.Snapshot().Problems()) > 0 {
			t.Errorf("%s: %d MADs were dropped; problems: %v", shape, drops, m.Snapshot().Problems())
		}
	}
}

func inspect(w *simtest.World, node string) sim.Device { return must(w.Inspect(w.GUID(node))) }

func TestOmniPathPortsAreProgrammed(t *testing.T) {
	w := simtest.New(t, tree, 1, omniPath)
	w.Must(w.AllowManagement(w.GUID("node00005"), 1, false))
	w.BringUp(governed(t, "links: {dropped-lanes: {switches: 2}}"))
	host, ports := inspect(w, "node00005").Ports[1], inspect(w, "leaf1").Ports
	facing, trusted, trunk := ports[2].Info, ports[1].Info, ports[6].Info
	if !slices.Equal(host.PKeys, []mad.PKey{0x8001, 0x7fff}) || !facing.PartitionEnforcementInbound || slices.Contains(ports[2].PKeys, mad.FullManagementPKey) {
		t.Errorf("a host that may not manage has P_Keys %v, and its switch checks %v", host.PKeys, ports[2].PKeys)
	}
	if facing.LID != host.Info.LID || trunk.LID != 0 || facing.BufferUnits.VL15CreditRate == 0 || trusted.BufferUnits.VL15CreditRate != 0 {
		t.Errorf("LID %d is let in by %+v", host.Info.LID, facing)
	}
	if facing.LinkWidthDowngradeEnabled != mad.STLWidth4x|mad.STLWidth3x || trunk.LinkWidthDowngradeEnabled != mad.STLWidth4x|mad.STLWidth3x|mad.STLWidth2x {
		t.Errorf("links may fall to %#x and %#x", facing.LinkWidthDowngradeEnabled, trunk.LinkWidthDowngradeEnabled)
	}
	if mtus := host.Info.NeighborMTU; mtus[0] != mad.MTU10240 || mtus[1] != 0 || mtus[15] != mad.MTU2048 {
		t.Errorf("the lanes have MTUs %v", mtus)
	}
}

func TestANodeThatLiesIsQuarantinedUntilItStops(t *testing.T) {
	w := simtest.New(t, tree, 1, omniPath)
	m, liar, victim := w.BringUp(usual), w.GUID("node00005"), w.GUID("node00022")
	lid := lidOf(w, "node00022")
	w.Must(w.Forge(liar, func(info *mad.NodeInfo) { info.NodeGUID, info.PortGUID = victim, victim+1 }))
	w.Loop.RunFor(3 * time.Minute)
	if port := inspect(w, "leaf1").Ports[2].Info; port.State != mad.PortInit || port.LinkInitReason != mad.InitQuarantined || !port.LEDEnabled {
		t.Errorf("its switch port is %v, for the reason %v", port.State, port.LinkInitReason)
	}
	if !complains(m, "the link's hardware knows it as port 1 of adapter "+liar.String()) || lidOf(w, "node00022") != lid {
		t.Errorf("the problems are %v", m.Snapshot().Problems())
	}
	w.Must(w.Forge(liar, nil))
	w.Loop.RunFor(3 * time.Minute)
	after(m, w.CheckData(nil))
	if port := inspect(w, "leaf1").Ports[2].Info; port.LinkInitReason != mad.InitLinkUp || port.LEDEnabled || len(m.Snapshot().Problems()) > 0 {
		t.Errorf("its switch port has the reason %v; problems: %v", port.LinkInitReason, m.Snapshot().Problems())
	}
}

func TestLinksThatCannotServeAreToldWhy(t *testing.T) {
	w := simtest.New(t, tree, 1, omniPath)
	w.Must(w.SetSignal(w.GUID("node00005"), 1, events.Signal{Width: mad.Width2x}))
	w.Must(w.SetSignal(w.GUID("node00006"), 1, events.Signal{MTU: mad.MTU1024}))
	m := w.Start("", nil, governed(t, "links: {hosts: 4x, action: quarantine}"))
	m.Settle()
	ports := inspect(w, "leaf1").Ports
	for num, want := range map[int]mad.LinkInitReason{2: mad.InitOutsidePolicy, 3: mad.InitInsufficientCapability} {
		if got := ports[num].Info; got.State != mad.PortInit || got.LinkInitReason != want {
			t.Errorf("port %d is %v, for the reason %v", num, got.State, got.LinkInitReason)
		}
	}
	if got := inspect(w, "node00005").Ports[1].Info.LinkInitReason; got != mad.InitOutsidePolicy || !complains(m, "SMPs need 2048") {
		t.Errorf("the host is given the reason %v; problems: %v", got, m.Snapshot().Problems())
	}
}

// A link that bounces in Init looks as it did before, but has lost what it was given.
func TestABounceAtAnyStepOfSettingUpIsNoticed(t *testing.T) {
	for step := range 24 {
		w := simtest.New(t, "ft2:4", 1, omniPath)
		host, leaf, writes := w.GUID("node00003"), w.GUID("leaf1"), 0
		w.OnSet(func(write sim.Write) {
			if write.Node != host && write.Node != leaf {
				return
			}
			if writes++; writes == step+1 {
				w.Loop.Soon(func() { w.Must(w.Bounce(host, 1)) })
			}
		})
		m := w.Start("", nil, usual)
		w.Loop.RunFor(time.Minute)
		if err := cmp.Or(m.Converged(), w.CheckData(nil)); err != nil {
			t.Errorf("after a bounce at write %d of %d: %v", step+1, writes, err)
		}
	}
}

func TestSMPsGoByLIDButToASwitchThatRefusesThem(t *testing.T) {
	w := simtest.New(t, tree, 1, omniPath)
	w.Must(w.RefuseLIDRouted(w.GUID("leaf3"), true))
	m := w.BringUp(usual)
	w.Loop.RunFor(2 * time.Minute)
	before := m.Status().SMPs
	w.Loop.RunFor(3 * time.Minute)
	now := m.Status().SMPs
	if before.Retries == 0 || now.Retries != before.Retries || now.Timeouts > 0 || now.ByLID-before.ByLID < (now.Sent-before.Sent)/2 {
		t.Errorf("%+v, and later %+v", before, now)
	}
}

func TestALinkThatDropsALaneIsReported(t *testing.T) {
	w := simtest.New(t, tree, 1, omniPath)
	m := w.BringUp(usual)
	if news := after(m, w.Downgrade(w.GUID("leaf1"), 6, mad.Width3x)); !complains(m, "dropped from 4x to 3x") || simtest.Of[*events.LinkDown](news) != nil {
		t.Errorf("it caused %v", news)
	}
	if after(m, w.Bounce(w.GUID("leaf1"), 6)); len(m.Snapshot().Problems()) > 0 {
		t.Errorf("these are left: %v", m.Snapshot().Problems())
	}
}

func TestQoSChangesOnALiveOmniPathFabric(t *testing.T) {
	w := simtest.New(t, tree, 1, omniPath)
	m := w.BringUp(usual)
	mustApply(m, "groups: {g: {names: node00031}}\nqos: {rules: {to: g, sl: 3}, preemption: [1, 1, 1, 2]}")
	level := levelOf(m, "node00001", "node00031")
	if news := after(m, w.CheckData(func(_, _ mad.LID) mad.SL { return 3 })); strings.Count(level.String(), "VL 3 ") != 4 || simtest.Of[*events.LinkDown](news) != nil {
		t.Errorf("%v\nafter %v", level, news)
	}
	if matrix := inspect(w, "leaf1").Ports[6].Preemption; matrix[3] != 0b111 {
		t.Errorf("lane 3 preempts %#b", matrix[3])
	}
	w.Must(w.CorruptMaps(w.GUID("leaf1"), 6, func(l *sim.Lanes) { l.Buffers = mad.BufferControl{} }))
	w.Loop.RunFor(3 * time.Minute)
	if drifts := simtest.Of[*events.DriftFound](after(m, w.CheckData(nil))); len(drifts) != 1 {
		t.Errorf("the audit found %v", drifts)
	}
}

func TestOmniPathMulticastReachesEachMemberOnce(t *testing.T) {
	w := simtest.New(t, "ft2:48", 1, omniPath)
	m := w.BringUp(usual)
	group, members := m.Snapshot().Groups()[0], []string{"node00001", "node00023", "node00500", "node01151"}
	for _, name := range members {
		if !attach(w, name).join(group.MGID) {
			t.Fatalf("%s could not join", name)
		}
	}
	for _, restart := range []bool{false, true} {
		if restart {
			m = w.Start("", m.Crash(), usual)
		}
		after(m, nil)
		copies := must(w.Multicast(w.GUID(members[0]), 1, group.MLID))
		if len(copies) != 3 || copies[w.GUID(members[1])] != 1 || copies[w.GUID(members[3])] != 1 {
			t.Errorf("the copies are %v", copies)
		}
	}
}

func TestAdaptiveRoutesAreSafeThroughFaults(t *testing.T) {
	adaptive := usual
	adaptive.Routing.Adaptive = true
	for _, shape := range []string{"ft2:6", "ft3:4:4", "torus:4:3:1:1"} {
		w := simtest.New(t, shape, 1, omniPath)
		m := w.BringUp(adaptive)
		m.ForbidLoops()
		choices := func() (most int) {
			for n := range w.Model.Nodes() {
				for _, group := range inspect(w, n.Name).PortGroups {
					most = max(most, len(group))
				}
			}
			return most
		}
		for range 10 {
			fault := w.RandomFault()
			m.Settle()
			fault.Undo()
			w.Loop.RunFor(5 * time.Second)
			after(m, w.CheckData(nil))
		}
		sets := w.Counters().Sets
		if m = w.Start("", m.Quit(), adaptive); len(after(m, nil)) > 6 || choices() < 2 || w.Counters().Sets != sets {
			t.Errorf("%s: groups hold up to %d ports, and a restart took %d Sets", shape, choices(), w.Counters().Sets-sets)
		}
		if after(w.Start("", m.Quit(), usual), nil); choices() > 0 {
			t.Errorf("%s: groups are left with adaptive routing off", shape)
		}
	}
}
