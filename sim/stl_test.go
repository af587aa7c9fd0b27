package sim_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// omniWorld is the test fabric in Omni-Path's hardware.
type omniWorld struct{ *world }

func newOmniWorld(t testing.TB) omniWorld {
	return omniWorld{newWorld(t, sim.Options{Dialect: mad.OmniPath})}
}

// stl is a request to a LID, along a path, or both. A Get has no data.
func stl(lid mad.LID, path mad.Path, attribute mad.Attribute, modifier uint32, data encoder) transport.Packet {
	h, size := mad.OmniPath.NewHeader(mad.ClassSubnDirected, mad.Get, attribute, modifier), 0
	if data != nil {
		h.Method, size = mad.Set, mad.STLDataSize(attribute, modifier)
	}
	if r, isRaw := data.(raw); isRaw {
		size = len(r)
	}
	if lid != mad.PermissiveLID && path == "" {
		h.Class = mad.ClassSubnLID
	}
	smp := make(mad.SMP, mad.OmniPath.SMPSize(h.Class, size))
	if h.Encode(smp); data != nil {
		data.Encode(smp.Data())
	}
	if lid == mad.PermissiveLID {
		smp.SetPath(path)
	} else if path != "" {
		smp.SetMixedPath(antLID, path)
	}
	return transport.Packet{Address: transport.Address{LID: lid}, MAD: smp, Timeout: time.Second}
}

func (w omniWorld) do(path mad.Path, attribute mad.Attribute, modifier uint32, data encoder) (mad.Status, []byte) {
	return w.manager.ask(stl(mad.PermissiveLID, path, attribute, modifier, data))
}

func (w omniWorld) put(path mad.Path, attribute mad.Attribute, modifier uint32, data encoder) []byte {
	w.Helper()
	status, held := w.do(path, attribute, modifier, data)
	w.ok(status)
	return held
}

func (w omniWorld) port(path mad.Path, num uint8, change func(*mad.STLPortInfo)) mad.Status {
	var info mad.STLPortInfo
	info.Decode(w.put(path, mad.AttrPortInfo, mad.STLPorts(num, 1), nil))
	info = info.ForSet()
	change(&info)
	status, _ := w.do(path, mad.AttrPortInfo, mad.STLPorts(num, 1), &info)
	return status
}

func (w omniWorld) enter(path mad.Path, num uint8, state mad.PortState) mad.Status {
	status, _ := w.do(path, mad.AttrPortStateInfo, mad.STLPorts(num, 1), &mad.PortStateInfo{PortStates: mad.PortStates{State: state}})
	return status
}

func (w omniWorld) held(node mad.GUID, num uint8) mad.STLPortInfo {
	return must(w.Inspect(node)).Ports[num].Info
}

type omniPort struct {
	path mad.Path
	num  uint8
	lid  mad.LID // its own, or the one that it lets in
}

var omniPorts = []omniPort{
	{toAnt, 1, antLID}, {toBee, 1, beeLID}, {toCat, 1, catLID}, {toLeft, 0, leftLID}, {toRight, 0, rightLID},
	{toLeft, 1, antLID}, {toLeft, 3, 0}, {toLeft, 4, 0}, {toRight, 1, beeLID}, {toRight, 2, catLID}, {toRight, 3, 0}, {toRight, 4, 0},
}

// configure does the least that data needs, but for one attribute, and leaves the ports in Init.
func (w omniWorld) configure(omitted mad.Attribute) omniWorld {
	w.Helper()
	put := func(path mad.Path, attribute mad.Attribute, modifier uint32, data encoder) {
		if attribute != omitted {
			w.put(path, attribute, modifier, data)
		}
	}
	for _, p := range omniPorts {
		one := mad.STLPorts(p.num, 1)
		put(p.path, mad.AttrPortStateInfo, one|mad.STLStartConfiguration, nil)
		w.ok(w.port(p.path, p.num, func(info *mad.STLPortInfo) {
			info.LID, info.MasterSMLID, info.NeighborMTU[0] = p.lid, antLID, mad.MTU8192
		}))
		put(p.path, mad.AttrSLToSC, 0, &mad.SCMap{})
		put(p.path, mad.AttrSCToSL, 0, &mad.SCMap{})
		put(p.path, mad.AttrSCToVLt, one, &mad.SCMap{})
		put(p.path, mad.AttrSCToVLnt, one, &mad.SCMap{})
		put(p.path, mad.AttrVLArbitration, mad.STLVLArbitrationModifier(p.num, 1, mad.SectionLow), &mad.STLVLArbitration{{Weight: 1}})
		put(p.path, mad.AttrBufferControl, one, &mad.BufferControl{VL: [32]mad.BufferLimits{{Dedicated: 200}}})
	}
	for path, table := range map[mad.Path][]byte{toLeft: {255, 1, 3, 3, 0, 3}, toRight: {255, 3, 1, 2, 3, 0}} {
		put(path, mad.AttrLFT, mad.STLBlocks(0, 1), raw(append(table, make([]byte, 58)...)))
		put(path, mad.AttrSCToSC, mad.SCToSCModifier(1, 1, 1)|mad.STLAllIngress|mad.STLAllEgress, &mad.SCMap{})
		put(path, mad.AttrSwitchInfo, 0, &mad.STLSwitchInfo{LinearFDBTop: rightLID})
	}
	return w
}

func (w omniWorld) activate() omniWorld {
	w.Helper()
	for _, state := range []mad.PortState{mad.PortArmed, mad.PortActive} {
		for _, p := range omniPorts {
			w.ok(w.enter(p.path, p.num, state))
		}
	}
	return w
}

func omniRunning(t testing.TB) omniWorld { return newOmniWorld(t).configure(0).activate() }

func counters(lid mad.LID, method mad.Method, attribute mad.Attribute, ports int, data encoder) transport.Packet {
	h := mad.OmniPath.NewHeader(mad.ClassPerf, method, attribute, mad.STLPorts(0, ports))
	b := make([]byte, mad.HeaderSize+mad.PortSelectionSize)
	h.Encode(b)
	data.Encode(b[mad.HeaderSize:])
	return transport.Packet{Address: transport.Address{LID: lid, QP: 1, QKey: transport.GSIQKey}, MAD: b, Timeout: time.Second}
}

func (c *client) reaches(lid mad.LID) bool {
	status, _ := c.ask(counters(lid, mad.Get, mad.AttrPortStatus, 1, raw{1}))
	return status != noAnswer
}

func TestOmniPathAnswersInfiniBandOnlyAtHome(t *testing.T) {
	w := newOmniWorld(t)
	var info mad.NodeInfo
	info.Decode(w.get(toAnt, mad.AttrNodeInfo, 0))
	equal(t, "dialect", mad.DialectOf(info.BaseVersion), mad.OmniPath)
	status, _ := w.manager.ask(directed(toAnt, mad.Get, mad.AttrPortInfo, 0, nil))
	equal(t, "PortInfo", status, mad.StatusBadAttribute)
	status, _ = w.manager.ask(directed(toLeft, mad.Get, mad.AttrNodeInfo, 0, nil))
	equal(t, "a neighbour", status, noAnswer)
	status, _ = newWorld(t, sim.Options{}).manager.ask(stl(mad.PermissiveLID, toAnt, mad.AttrNodeInfo, 0, nil))
	equal(t, "Omni-Path's format on InfiniBand", status, noAnswer)
}

func TestDataNeedsEveryTable(t *testing.T) {
	w := omniRunning(t)
	w.violated("")
	equal(t, "CheckData", w.CheckData(nil), nil)
	equal(t, "reached", w.manager.reaches(beeLID), true)
	for _, a := range []mad.Attribute{mad.AttrSLToSC, mad.AttrSCToSC, mad.AttrSCToVLt, mad.AttrSCToVLnt, mad.AttrVLArbitration} {
		if w := newOmniWorld(t).configure(a).activate(); w.manager.reaches(beeLID) || w.CheckData(nil) == nil {
			t.Errorf("data passes without %v", a)
		}
	}
	newOmniWorld(t).configure(mad.AttrVLArbitration).activate().violated("no lane for data")
}

func TestAnHFIIsNotArmedWithoutBufferSpace(t *testing.T) {
	w := newOmniWorld(t).configure(mad.AttrBufferControl)
	w.ok(w.enter(toAnt, 1, mad.PortArmed))
	equal(t, "state", must(w.Inspect(ant)).Ports[1].Info.State, mad.PortInit)
	w.violated("stays in Init")
}

func TestOmniPathStates(t *testing.T) {
	w := newOmniWorld(t).configure(mad.AttrPortStateInfo)
	equal(t, "Armed before the start", w.enter(toLeft, 3, mad.PortArmed), mad.StatusBadValue)
	w.violated("IsSMConfigurationStarted is clear")
	w.configure(0)
	w.ok(w.enter(toLeft, 3, mad.PortArmed))
	w.ok(w.enter(toLeft, 3, mad.PortArmed))
	equal(t, "Active before the neighbour", w.enter(toLeft, 3, mad.PortActive), mad.StatusBadValue)
	w.violated("NeighborNormal is clear")
	status, _ := w.do(toLeft, mad.AttrSCToVLnt, mad.STLPorts(3, 1), &mad.SCMap{})
	equal(t, "a map when Armed", status, mad.StatusBadValue)
	w.put(toLeft, mad.AttrSCToVLt, mad.STLPorts(3, 1)|mad.STLAsyncUpdate, &mad.SCMap{})
	equal(t, "Down", w.activate().enter(toLeft, 4, mad.PortDown), mad.StatusBadValue)

	w.ok(w.port(toLeft, 4, func(p *mad.STLPortInfo) { p.PhysicalState = mad.PhysicalPolling }))
	far := must(w.Inspect(right)).Ports[4]
	equal(t, "after a bounce", far.Info.PortStates, mad.PortStates{State: mad.PortInit, PhysicalState: mad.PhysicalLinkUp})
	equal(t, "reason", far.Info.NeighborLinkDownReason, mad.DownBounced)
	equal(t, "buffers", far.Buffers, mad.BufferControl{})
}

func TestNeighborNormalTakesTime(t *testing.T) {
	w := newOmniWorld(t).configure(0)
	w.SetOptions(sim.Options{NeighborDelay: time.Second})
	w.ok(w.enter(toLeft, 3, mad.PortArmed))
	w.ok(w.enter(toRight, 3, mad.PortArmed))
	equal(t, "too soon", w.enter(toLeft, 3, mad.PortActive), mad.StatusBadValue)
	w.loop.RunFor(time.Second)
	w.ok(w.enter(toLeft, 3, mad.PortActive))
	w.violated("")
}

func TestAggregateStopsAtItsFirstFailure(t *testing.T) {
	w := newOmniWorld(t)
	segments, data := mad.AppendSegment(nil, mad.AttrLFT, mad.STLBlocks(1, 2), 128)
	copy(data, bytes.Repeat([]byte{7}, 128))
	segments, _ = mad.AppendSegment(segments, mad.AttrPortInfo, mad.STLPorts(21, 1), mad.STLPortInfoSize)
	segments, data = mad.AppendSegment(segments, mad.AttrLEDInfo, mad.STLPorts(1, 1), mad.STLLEDInfoSize)
	(&mad.LEDInfo{On: true}).EncodeSTL(data)
	status, answer := w.do(toLeft, mad.AttrAggregate, 3, raw(segments))
	equal(t, "status", status, mad.StatusBadValue)
	for s := range mad.Segments(answer, 3) {
		equal(t, s.Attribute().String(), s.Failed(), s.Attribute() == mad.AttrPortInfo)
	}
	equal(t, "LED", must(w.LED(left)), false)
	equal(t, "blocks", string(w.put(toLeft, mad.AttrLFT, mad.STLBlocks(1, 2), nil)), strings.Repeat("\x07", 128))
	status, _ = w.do(toLeft, mad.AttrLFT, mad.STLBlocks(0, 30), nil)
	equal(t, "more blocks than fit", status, mad.StatusBadValue)
	status, _ = w.do(toLeft, mad.AttrLFT, mad.STLBlocks(0, 2), raw(make([]byte, 64)))
	equal(t, "a Set that is cut short", status, mad.StatusBadValue)
}

func TestMixedRoutes(t *testing.T) {
	w := newOmniWorld(t).configure(0)
	w.manager.send(stl(rightLID, "\x02", mad.AttrNodeDescription, 0, nil))
	got := w.manager.take()
	equal(t, "answer", mad.Description(mad.SMP(got[0].MAD).Data()), "cat")
	equal(t, "source", got[0].LID, rightLID)
	check(w.RefuseLIDRouted(right, true))
	for request, want := range map[*transport.Packet]mad.Status{
		new(stl(rightLID, "\x02", mad.AttrNodeInfo, 0, nil)): noAnswer, new(stl(rightLID, "", mad.AttrNodeInfo, 0, nil)): noAnswer,
		new(stl(catLID, "", mad.AttrNodeInfo, 0, nil)): mad.StatusOK, new(stl(mad.PermissiveLID, toCat, mad.AttrNodeInfo, 0, nil)): mad.StatusOK,
	} {
		status, _ := w.manager.ask(*request)
		equal(t, "status", status, want)
	}
}

func TestNeighbourCannotBeForged(t *testing.T) {
	w := newOmniWorld(t)
	check(w.Forge(bee, func(n *mad.NodeInfo) { n.NodeGUID = cat }))
	var claimed mad.NodeInfo
	claimed.DecodeSTL(w.put(toBee, mad.AttrNodeInfo, 0, nil))
	equal(t, "claimed", claimed.NodeGUID, cat)
	equal(t, "seen", w.held(right, 1).NeighborNodeGUID, bee)
	equal(t, "port", w.held(cat, 1).NeighborPortNum, 2)
	equal(t, "type", w.held(cat, 1).NeighborNodeType, mad.NeighborSwitch)
}

func TestSourceLIDIsChecked(t *testing.T) {
	w := omniRunning(t)
	check(w.SetLID(bee, 1, catLID, 0))
	host := w.attach("bee")
	host.send(counters(antLID, mad.Get, mad.AttrPortStatus, 1, raw{1}))
	equal(t, "refused", w.Counters().Refused, 1)
	w.ok(w.port(toRight, 1, func(p *mad.STLPortInfo) { p.LID = mad.PermissiveLID }))
	host.send(counters(antLID, mad.Get, mad.AttrPortStatus, 1, raw{1}))
	equal(t, "refused with no check", w.Counters().Refused, 1)
}

func TestManagementKeys(t *testing.T) {
	w := newOmniWorld(t)
	check(w.AllowManagement(bee, 1, false))
	w.configure(0).activate()
	host := w.attach("bee")
	equal(t, "has the full key", slices.Contains(host.PKeys(), mad.FullManagementPKey), false)
	asks := func(lid mad.LID) mad.Status {
		status, _ := host.ask(stl(lid, "", mad.AttrNodeInfo, 0, nil))
		return status
	}
	equal(t, "its own agent", asks(beeLID), mad.StatusOK)
	equal(t, "a switch's agent", asks(rightLID), noAnswer)
	reachesSA := func() bool {
		w.manager.take()
		host.send(packet(mad.ClassSubnAdm, antLID, mad.Get, mad.AttrClassPortInfo, 0, nil))
		return slices.ContainsFunc(w.manager.take(), func(p transport.Packet) bool { return header(p).Class == mad.ClassSubnAdm })
	}
	equal(t, "reaches the SA", reachesSA(), true)
	equal(t, "reads counters", host.reaches(antLID), false)
	check(w.SetPKeys(bee, 1, mad.LimitedManagementPKey, mad.FullManagementPKey))
	equal(t, "with a key that it gave itself", asks(rightLID), noAnswer)
	check(w.SetPKeys(bee, 1, 0x8001))
	equal(t, "reaches it with no key", reachesSA(), false)
	status, _ := w.do(toCat, mad.AttrPKeyTable, mad.STLPKeyModifier(0, 0, 1), &mad.PKeyBlock{mad.FullManagementPKey})
	equal(t, "a table without 0x7fff", status, mad.StatusBadValue)
}

func TestPortGroups(t *testing.T) {
	w := omniRunning(t)
	groups := bytes.Repeat([]byte{mad.NoPortGroup}, 64)
	groups[beeLID] = 0
	w.put(toLeft, mad.AttrPortGroupFT, mad.STLBlocks(0, 1), raw(groups))
	w.put(toLeft, mad.AttrPortGroupTable, mad.STLMaskBlocks(0, 1, 0), &mad.PortMaskBlock{1<<2 | 1<<3})
	adaptive := &mad.STLSwitchInfo{LinearFDBTop: rightLID, PortGroupTop: 1, AdaptiveRouting: mad.AdaptiveRouting{Enable: true}}
	w.put(toLeft, mad.AttrSwitchInfo, 0, adaptive)
	equal(t, "members", slices.Equal(must(w.Inspect(left)).PortGroups[0], []int{3, 4}), true)
	check(w.CheckData(nil))

	check(w.CorruptMaps(left, 4, func(l *sim.Lanes) { l.Buffers = mad.BufferControl{} }))
	outcomes := map[bool]int{}
	for range 20 {
		outcomes[w.manager.reaches(beeLID)]++
	}
	if err := w.CheckData(nil); len(outcomes) != 2 || err == nil || !strings.Contains(err.Error(), "left port 4") {
		t.Errorf("with one member unfit, the outcomes are %v, and the check says %v", outcomes, err)
	}
}

func TestCheckDataFindsCreditLoops(t *testing.T) {
	w := omniRunning(t)
	check(w.CorruptRoute(right, beeLID, 4))
	if err := w.CheckData(nil); err == nil || !strings.Contains(err.Error(), "can circle") {
		t.Errorf("a forwarding loop gives %v", err)
	}
	// Each leaf of a ring sends everything clockwise.
	ring := must(shapes.Generate("torus:3:1:1:1"))
	for i, n := range ring.Sorted() {
		for num := range n.EndPorts() {
			check(ring.Add(&events.LIDAssigned{OnPort: events.OnPort{Port: n.PortRef(num)}, PortGUID: n.Ports[num].GUID, LID: mad.LID(i + 1)}))
		}
		check(ring.Add(&events.PortsActivated{OnNode: events.OnNode{Node: n.Ref()}, Ports: []int{1, 2, 3}[:n.NumPorts]}))
	}
	for i, n := range ring.Sorted()[3:] {
		table := slices.Repeat([]byte{[]byte{2, 3, 3}[i]}, 4)
		table[i+1] = 1
		check(ring.Add(&events.RoutesFound{Routes: events.Routes{OnNode: events.OnNode{Node: n.Ref()}, Size: 4, Runs: []events.Run{{Ports: table}}}}))
	}
	err := sim.New(w.loop, ring, sim.Options{Dialect: mad.OmniPath, Resume: true}).CheckData(nil)
	if err == nil || !strings.Contains(err.Error(), "credit loop") {
		t.Errorf("a ring gives %v", err)
	}
}

func TestDowngrade(t *testing.T) {
	w := omniRunning(t)
	w.ok(w.port(toLeft, 4, func(p *mad.STLPortInfo) { p.LinkWidthDowngradeEnabled = mad.STLWidth4x | mad.STLWidth3x }))
	check(w.Downgrade(left, 4, mad.Width3x))
	var n mad.Notice
	n.DecodeSTL(mad.SMP(w.manager.take()[0].MAD).Data())
	equal(t, "trap", n.Number, mad.TrapLinkWidth)
	equal(t, "from", n.Details().LID, leftLID)
	equal(t, "width", w.held(right, 4).LinkWidthDowngradeRxActive, mad.STLWidth3x)
	equal(t, "state", w.state(right, 4), mad.PortActive)
	check(w.Downgrade(left, 4, mad.Width2x))
	equal(t, "state beyond the policy", w.state(right, 4), mad.PortInit)
}

func TestOmniPathMulticast(t *testing.T) {
	const group = mad.MinMulticastLID + 9
	w := omniRunning(t)
	for path, mask := range map[mad.Path]uint64{toLeft: 1<<1 | 1<<3, toRight: 1<<2 | 1<<3} {
		w.put(path, mad.AttrMFT, mad.STLMaskBlocks(1, 1, 0), &mad.PortMaskBlock{1: mask})
		w.put(path, mad.AttrSwitchInfo, 0, &mad.STLSwitchInfo{LinearFDBTop: rightLID, MulticastFDBTop: group})
	}
	if copies := must(w.Multicast(ant, 1, group)); len(copies) != 1 || copies[cat+1] != 1 {
		t.Errorf("the copies are %v", copies)
	}
}

func TestOmniPathCounters(t *testing.T) {
	w := omniRunning(t)
	check(w.SetCounter(right, 2, mad.RcvErrors, 1<<40))
	var selection mad.PortSelection
	selection.Add(1)
	selection.Add(2)
	read := func(a mad.Attribute) (c mad.STLPortCounters) {
		status, data := w.manager.ask(counters(rightLID, mad.Get, a, 2, &selection))
		w.ok(status)
		c.Decode(a, data[mad.PortSelectionSize+mad.STLPortCountersSize(a, 0):])
		return c
	}
	equal(t, "summary", read(mad.AttrDataPortCounters).ErrorSummary, 1<<40)
	equal(t, "errors", read(mad.AttrErrorPortCounters).Values[mad.RcvErrors], 1<<40)
	status, _ := w.manager.ask(counters(rightLID, mad.Get, mad.AttrDataPortCounters, 3, &selection))
	equal(t, "a wrong count", status, mad.StatusBlocksInconsistent)
	status, _ = w.manager.ask(counters(rightLID, mad.Set, mad.AttrClearPortStatus, 1, &mad.PortSelection{Ports: selection.Ports, Select: mad.RcvErrors.STLSelect()}))
	w.ok(status)
	equal(t, "cleared", read(mad.AttrErrorPortCounters).Values[mad.RcvErrors], 0)
}

// No MAD may crash a device, or be answered with more than a MAD holds.
func FuzzOmniPathDevices(f *testing.F) {
	for _, a := range []mad.Attribute{0x12, 0x15, 0x16, 0x17, 0x18, 0x19, 0x1b, 0x31, 0x32, 0x40, 0x42, 0x80, 0x81, 0x84, 0x87, 0x88, 0x89, 0x8a, 0x91} {
		f.Add(uint8(a), uint16(a), uint32(0x01000101), bytes.Repeat([]byte{0, 0x15, 0, 1, 1, 0, 0, 1}, 40))
	}
	f.Fuzz(func(t *testing.T, how uint8, attribute uint16, modifier uint32, data []byte) {
		w, a := omniRunning(t), mad.Attribute(attribute)
		request := stl(mad.PermissiveLID, []mad.Path{toAnt, toLeft, toRight, toBee}[how&3], a, modifier, raw(data[:min(len(data), 1872)]))
		if a >= mad.AttrPortStatus && a <= mad.AttrErrorInfo {
			request = counters(mad.LID(how&3+1), mad.Set, a, int(modifier&0xff), raw(data))
		}
		request.MAD[3] -= how >> 2 & 1 // Set to Get
		w.manager.send(request)
		for _, p := range w.manager.take() {
			if len(p.MAD) > mad.MaxSize {
				t.Errorf("an answer has %d bytes", len(p.MAD))
			}
		}
		_ = w.CheckData(nil)
		must(w.Inspect(right))
	})
}
