package sim_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestBringUp(t *testing.T) {
	w := newWorld(t, sim.Options{})
	equal(t, "cold", w.Snapshot().Census(), fabric.Census{Switches: 2, Adapters: 3, Links: 5, Inactive: 5})
	var info mad.NodeInfo
	info.Decode(w.get(toRight, mad.AttrNodeInfo, 0))
	equal(t, "node", info.NodeGUID, right)
	equal(t, "way in", info.LocalPortNum, 3)
	equal(t, "name", mad.Description(w.get(toCat, mad.AttrNodeDescription, 0)), "cat")

	var writes uint64
	w.OnSet(func(sim.Write) { writes++ })
	held := w.address().activate().Snapshot()
	equal(t, "inactive links", held.Census().Inactive, 0)
	equal(t, "owner of LID", held.Ref(held.ByLID(catLID)).GUID, cat)
	equal(t, "table", string(held.ByGUID(left).LFT), "\xff\x01\x03\x03\x00\x03")
	equal(t, "signal", held.ByGUID(bee).Ports[1].Signal, hdr)
	equal(t, "hook calls", writes, w.Counters().Sets)
	w.violated("")
}

func TestLastRouted(t *testing.T) {
	w := newWorld(t, sim.Options{})
	written := w.loop.Now()
	w.ok(w.set(toLeft, mad.AttrLFT, 0, raw{255, 1}))
	w.ok(w.set(toLeft, mad.AttrLFT, 0, raw{255, 1}))
	equal(t, "the write that changed something", w.Counters().LastRouted, written)
}

func TestPortStates(t *testing.T) {
	w := newWorld(t, sim.Options{}).address()
	equal(t, "arming", w.setState(toLeft, 3, mad.PortArmed), mad.StatusOK)
	equal(t, "arming again", w.setState(toLeft, 3, mad.PortArmed), mad.StatusBadValue)
	w.violated("")
	equal(t, "peer in Init", w.setState(toLeft, 3, mad.PortActive), mad.StatusBadValue)
	w.violated("from Armed to Active")
	equal(t, "skipping", w.setState(toRight, 3, mad.PortActive), mad.StatusBadValue)
	w.violated("from Init to Active")
	equal(t, "arming the peer", w.setState(toRight, 3, mad.PortArmed), mad.StatusOK)
	equal(t, "activating", w.setState(toLeft, 3, mad.PortActive), mad.StatusOK)

	equal(t, "Down", w.setState(toLeft, 3, mad.PortDown), mad.StatusOK)
	equal(t, "near end", w.state(left, 3), mad.PortInit)
	equal(t, "far end", w.state(right, 3), mad.PortInit)
	equal(t, "PortStateChange", must(w.SwitchInfo(right)).PortStateChange, true)
	equal(t, "traps", len(w.manager.take()), 2)
}

func TestIllegalPortInfo(t *testing.T) {
	for _, c := range []struct {
		violation string
		path      mad.Path
		port      uint8
		change    func(*mad.PortInfo)
	}{
		{"PhysicalState 5", toBee, 1, func(p *mad.PortInfo) { p.PhysicalState = mad.PhysicalLinkUp }},
		{"PortState Init", toBee, 1, func(p *mad.PortInfo) { p.State = mad.PortInit }},
		{"NeighborMTU", toBee, 1, func(p *mad.PortInfo) { p.NeighborMTU = 0 }},
		{"OperationalVLs", toBee, 1, func(p *mad.PortInfo) { p.OperationalVLs = mad.VLs15 }},
		{"widths or speeds", toBee, 1, func(p *mad.PortInfo) { p.LinkWidthEnabled = mad.Width12x }},
		{"not a unicast LID", toBee, 1, func(p *mad.PortInfo) { p.LID = mad.MinMulticastLID }},
		{"not aligned", toBee, 1, func(p *mad.PortInfo) { p.LID, p.LMC = 6, 2 }},
		{"no LMC", toLeft, 0, func(p *mad.PortInfo) { p.LID, p.LMC = 8, 2 }},
		{"no state changes", toLeft, 0, func(p *mad.PortInfo) { p.State = mad.PortArmed }},
		{"ClientReregister", toRight, 0, func(p *mad.PortInfo) { p.ClientReregister = true }},
	} {
		w := newWorld(t, sim.Options{})
		before := w.get(c.path, mad.AttrPortInfo, uint32(c.port))
		equal(t, c.violation, w.setPort(c.path, c.port, c.change), mad.StatusBadValue)
		w.violated(c.violation)
		equal(t, "unchanged", bytes.Equal(w.get(c.path, mad.AttrPortInfo, uint32(c.port)), before), true)
	}
}

func TestHarmThatDevicesAccept(t *testing.T) {
	for violation, act := range map[string]func(*world){
		"bit 31": func(w *world) { w.get(toLeft, mad.AttrPortInfo, 1|mad.ExtendedSpeedsModifier) },
		"without a LID": func(w *world) {
			check(w.SetLID(bee, 1, 0, 0))
			w.ok(w.setState(toBee, 1, mad.PortArmed))
		},
		"NeighborMTU": func(w *world) {
			w.ok(w.setPort(toBee, 1, func(p *mad.PortInfo) { p.NeighborMTU = mad.MTU4096 }))
			w.activate()
		},
		"OperationalVLs": func(w *world) {
			check(w.SetSignal(bee, 1, events.Signal{VLs: mad.VLs2}))
			w.activate()
		},
		"default P_Key":  func(w *world) { w.ok(w.set(toBee, mad.AttrPKeyTable, 0, &mad.PKeyBlock{0x8001})) },
		"more P_Keys":    func(w *world) { w.ok(w.set(toLeft, mad.AttrPKeyTable, 0, &mad.PKeyBlock{0xffff, 8: 0x8001})) },
		"which it lacks": func(w *world) { w.ok(w.set(toLeft, mad.AttrLFT, 1, raw{21})) },
	} {
		w := newWorld(t, sim.Options{}).address()
		act(w)
		w.violated(violation)
	}
}

func TestOneViolationDoesNotHideAnother(t *testing.T) {
	w := newWorld(t, sim.Options{})
	for range 200 {
		w.get(toLeft, mad.AttrPortInfo, 1|mad.ExtendedSpeedsModifier)
	}
	w.ok(w.set(toLeft, mad.AttrLFT, 1, raw{21}))
	w.violated("which it lacks")
	equal(t, "listed", len(w.Violations()), 11)
	equal(t, "counted", w.Counters().Violations, 201)
}

func TestDisableAndLimitSpeed(t *testing.T) {
	w := running(t)
	w.ok(w.setPort(toLeft, 4, func(p *mad.PortInfo) { p.PhysicalState = mad.PhysicalDisabled }))
	check(w.Unlink(left, 4))
	check(w.Relink(left, 4))
	equal(t, "disabled end", must(w.PortInfo(left, 4)).PhysicalState, mad.PhysicalDisabled)
	equal(t, "far end", w.state(right, 4), mad.PortDown)
	w.ok(w.setPort(toLeft, 4, func(p *mad.PortInfo) { p.PhysicalState, p.LinkSpeedExtEnabled = mad.PhysicalPolling, 0b11 }))
	equal(t, "far end", w.state(right, 4), mad.PortInit)
	equal(t, "speed", w.Snapshot().ByGUID(right).Ports[4].Speed, mad.EDR)
}

func TestSwitchInfoAndTableLimits(t *testing.T) {
	w := newWorld(t, sim.Options{})
	w.ok(w.setSwitch(toLeft, func(s *mad.SwitchInfo) { s.LinearFDBTop = 63 }))
	equal(t, "PortStateChange after writing 0", must(w.SwitchInfo(left)).PortStateChange, true)
	equal(t, "unwritten entries without a port", bytes.Count(w.Snapshot().ByGUID(left).LFT[1:], []byte{mad.NoRoute}), 0)
	w.ok(w.set(toLeft, mad.AttrSwitchInfo, 0, raw(w.get(toLeft, mad.AttrSwitchInfo, 0))))
	equal(t, "PortStateChange after an echo", must(w.SwitchInfo(left)).PortStateChange, false)

	equal(t, "top", w.setSwitch(toLeft, func(s *mad.SwitchInfo) { s.LinearFDBTop = 1024 }), mad.StatusBadValue)
	equal(t, "last block", w.set(toLeft, mad.AttrLFT, 15, nil), mad.StatusOK)
	equal(t, "block beyond", w.set(toLeft, mad.AttrLFT, 16, nil), mad.StatusBadValue)
	equal(t, "multicast position", w.set(toLeft, mad.AttrMFT, mad.MFTModifier(0, 2), nil), mad.StatusBadValue)
	equal(t, "adapter", w.set(toBee, mad.AttrLFT, 0, nil), mad.StatusBadAttribute)
}

func TestTablesReadBackUntilPowerIsLost(t *testing.T) {
	for _, c := range []struct {
		path            mad.Path
		attribute       mad.Attribute
		modifier, other uint32
		data            raw
	}{
		{toRight, mad.AttrPKeyTable, mad.PKeyModifier(2, 0), mad.PKeyModifier(3, 0), raw{0xff, 0xff, 0x80, 1}},
		{toBee, mad.AttrPKeyTable, 3, 2, raw{0, 0, 0x80, 1}},
		{toRight, mad.AttrSLToVLTable, mad.SLToVLModifier(1, 2), mad.SLToVLModifier(2, 1), raw{0x01, 0x23}},
		{toRight, mad.AttrVLArbitration, mad.VLArbitrationModifier(2, 1), mad.VLArbitrationModifier(2, 3), raw{1, 64}},
		{toBee, mad.AttrGUIDInfo, 1, 2, raw{1, 2, 3, 4, 5, 6, 7, 8}},
		{toRight, mad.AttrMFT, mad.MFTModifier(3, 1), mad.MFTModifier(3, 0), raw{0, 6}},
	} {
		w := newWorld(t, sim.Options{})
		holds := func(modifier uint32) bool { return bytes.HasPrefix(w.get(c.path, c.attribute, modifier), c.data) }
		equal(t, c.attribute.String(), w.set(c.path, c.attribute, c.modifier, c.data), mad.StatusOK)
		equal(t, "written", holds(c.modifier), true)
		equal(t, "elsewhere", holds(c.other), false)
		for _, node := range []mad.GUID{bee, right} {
			check(w.Kill(node))
			check(w.Revive(node))
		}
		equal(t, "after a reset", holds(c.modifier), false)
	}
}

func TestLEDAndReregistration(t *testing.T) {
	w := running(t)
	w.ok(w.set(toLeft, mad.AttrLEDInfo, 0, &mad.LEDInfo{On: true}))
	equal(t, "LED", must(w.LED(left)), true)
	w.ok(w.setPort(toBee, 1, func(p *mad.PortInfo) { p.ClientReregister = true }))
	w.ok(w.setPort(toBee, 1, func(*mad.PortInfo) {}))
	equal(t, "reregistrations", must(w.Reregistrations(bee, 1)), 1)
}

func TestMKey(t *testing.T) {
	w := running(t)
	read := func() (mad.Status, uint64) {
		var info mad.PortInfo
		status, data := w.manager.ask(directed(toBee, mad.Get, mad.AttrPortInfo, 1, nil))
		info.Decode(data)
		return status, uint64(info.MKey)
	}
	for level, want := range []struct {
		status mad.Status
		key    uint64
	}{{mad.StatusOK, 7}, {mad.StatusOK, 0}, {noAnswer, 0}, {noAnswer, 0}} {
		check(w.SetMKey(bee, 1, 7, uint8(level), 0))
		status, key := read()
		equal(t, "Get", status, want.status)
		equal(t, "key shown", key, want.key)
		equal(t, "Set", w.set(toBee, mad.AttrLEDInfo, 0, nil), noAnswer)
	}
	equal(t, "violations counted", must(w.PortInfo(bee, 1)).MKeyViolations, 6)
	equal(t, "trap", notice(w.manager.take()[0]).Number, mad.TrapBadMKey)

	after := func(d time.Duration, key mad.Key) mad.Status {
		w.loop.RunFor(d)
		w.manager.mkey = key
		status, _ := read()
		return status
	}
	equal(t, "an endless lease", after(time.Minute, 0), noAnswer)
	check(w.SetMKey(bee, 1, 7, 2, 10))
	equal(t, "starting the lease", after(0, 0), noAnswer)
	equal(t, "the right key stops it", after(9*time.Second, 7), mad.StatusOK)
	equal(t, "starting it again", after(9*time.Second, 0), noAnswer)
	equal(t, "expired", after(10*time.Second, 0), mad.StatusOK)
}
