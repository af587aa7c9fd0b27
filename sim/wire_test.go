package sim_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

func (w *world) reaches(class mad.Class, lid mad.LID) bool {
	status, _ := w.manager.ask(packet(class, lid, mad.Get, mad.AttrNodeInfo, 0, nil))
	return status != noAnswer
}

func (w *world) answersAt(path mad.Path) bool {
	status, _ := w.manager.ask(directed(path, mad.Get, mad.AttrNodeInfo, 0, nil))
	return status != noAnswer
}

func TestDirectedRoutes(t *testing.T) {
	w := newWorld(t, sim.Options{})
	equal(t, "an empty port", w.answersAt(toLeft.Then(9)), false)
	equal(t, "no such port", w.answersAt(toLeft.Then(99)), false)
	equal(t, "through an adapter", w.answersAt(toBee.Then(1)), false)
	equal(t, "dropped", w.Counters().Unroutable, 3)
	equal(t, "leaving by another port", w.manager.Send(directed("\x02", mad.Get, mad.AttrNodeInfo, 0, nil)) != nil, true)

	status, data := w.attach("right").ask(directed("\x04\x01", mad.Get, mad.AttrNodeDescription, 0, nil))
	equal(t, "from a switch", status, mad.StatusOK)
	equal(t, "name", mad.Description(data), "ant")

	hybrid := directed("\x02", mad.Get, mad.AttrNodeDescription, 0, nil)
	hybrid.LID = rightLID
	binary.BigEndian.PutUint16(hybrid.MAD[32:], uint16(antLID))
	_, data = w.address().manager.ask(hybrid)
	equal(t, "by LID, then directed", mad.Description(data), "cat")
}

func TestLIDRoutesFollowTheTables(t *testing.T) {
	w := newWorld(t, sim.Options{}).address()
	equal(t, "SMP in Init", w.reaches(mad.ClassSubnLID, catLID), true)
	equal(t, "GMP in Init", w.reaches(mad.ClassSubnAdm, catLID), false)
	equal(t, "GMP when Active", w.activate().reaches(mad.ClassSubnAdm, catLID), true)

	check(w.CorruptRoute(right, catLID, 4))
	equal(t, "a loop", w.reaches(mad.ClassSubnLID, catLID), false)
	equal(t, "looped", w.Counters().Looped, 1)
	check(w.CorruptRoute(right, catLID, 1))
	equal(t, "the wrong host", w.reaches(mad.ClassSubnLID, catLID), false)

	check(w.CorruptSwitch(left, func(s *mad.SwitchInfo) { s.LinearFDBTop = leftLID }))
	equal(t, "at the top", w.reaches(mad.ClassSubnLID, leftLID), true)
	equal(t, "above the top", w.reaches(mad.ClassSubnLID, rightLID), false)
	check(w.CorruptRoute(right, antLID, mad.NoRoute))
	equal(t, "no way back", w.reaches(mad.ClassSubnLID, beeLID), false)
}

func TestKeysAndLanes(t *testing.T) {
	w := running(t)
	check(w.SetPKeys(bee, 1, 0x8001, 0x7fff))
	check(w.SetPKeys(cat, 1, 0x7fff))
	host := w.attach("bee")
	query := func(lid mad.LID, change func(*transport.Packet)) bool {
		p := packet(mad.ClassSubnAdm, lid, mad.Get, 0, 0, nil)
		p.PKeyIndex = 1
		change(&p)
		before := w.Counters().Refused
		host.send(p)
		return w.Counters().Refused == before
	}
	plain := func(*transport.Packet) {}
	equal(t, "limited to full", query(antLID, plain), true)
	equal(t, "limited to limited", query(catLID, plain), false)
	equal(t, "another partition", query(antLID, func(p *transport.Packet) { p.PKeyIndex = 0 }), false)
	equal(t, "counted", must(w.PortInfo(ant, 1)).PKeyViolations, 1)
	equal(t, "Q_Key", query(antLID, func(p *transport.Packet) { p.QKey = 0 }), false)
	equal(t, "GID", query(antLID, func(p *transport.Packet) { p.GRH = transport.GRH{Present: true, GID: mad.NewGID(0, 9)} }), false)

	w.ok(w.set(toRight, mad.AttrSLToVLTable, mad.SLToVLModifier(1, 3), &mad.SLToVLTable{1: 7, 2: 15}))
	equal(t, "VL7", query(antLID, func(p *transport.Packet) { p.SL = 1 }), true)
	equal(t, "VL15", query(antLID, func(p *transport.Packet) { p.SL = 2 }), false)

	w.ok(w.set(toRight, mad.AttrPKeyTable, mad.PKeyModifier(1, 0), &mad.PKeyBlock{0x8001}))
	equal(t, "not enforced", query(antLID, plain), true)
	w.ok(w.setPort(toRight, 1, func(p *mad.PortInfo) { p.PartitionEnforcementInbound = true }))
	equal(t, "enforced", query(antLID, plain), false)
}

func TestClientsTalk(t *testing.T) {
	w := running(t)
	other, host := w.attach("bee"), w.attach("bee")
	host.QP = 9
	request := packet(mad.ClassSubnAdm, antLID, mad.GetTable, 0, 0, nil)
	request.SL, request.GRH = 3, transport.GRH{Present: true, GID: mad.NewGID(mad.DefaultPrefix, ant+1)}
	host.send(request)
	got := w.manager.take()[0]
	equal(t, "sender", got.Address, transport.Address{
		LID: beeLID, QP: 9, QKey: transport.GSIQKey, SL: 3, GRH: transport.GRH{Present: true, GID: mad.NewGID(mad.DefaultPrefix, bee+1)},
	})

	h := mad.SAHeader{Header: header(got).Response(mad.StatusOK)}
	response := transport.Packet{Address: got.Address, MAD: make([]byte, 5000)}
	h.Encode(response.MAD)
	equal(t, "long without RMPP", w.manager.Send(response) != nil, true)
	h.RMPP = mad.WholeRMPP()
	h.Encode(response.MAD)
	w.manager.send(response)
	equal(t, "length", len(host.take()[0].MAD), 5000)

	report := packet(mad.ClassSubnAdm, beeLID, mad.Report, mad.AttrNotice, 0, nil)
	report.QP = 9
	w.manager.send(report)
	equal(t, "reports", len(host.take()), 1)
	equal(t, "for the other client", len(other.take()), 0)
}

func TestSMInfoGoesToTheManager(t *testing.T) {
	w := newWorld(t, sim.Options{})
	request := directed(toBee, mad.Get, mad.AttrSMInfo, 0, nil)
	status, _ := w.manager.ask(request)
	equal(t, "no manager", status, mad.StatusBadAttribute)

	rival := w.attach("bee")
	check(rival.SetIsSM(true))
	equal(t, "a second on the port", w.attach("bee").SetIsSM(true) != nil, true)
	w.manager.send(request)
	got := rival.take()[0]
	h := header(got).Response(mad.StatusOK)
	h.Encode(got.MAD)
	rival.send(got)
	equal(t, "responses", len(w.manager.take()), 1)

	equal(t, "IsSM", must(w.PortInfo(bee, 1)).Capabilities.Has(mad.CapIsSM), true)
	check(rival.Close())
	equal(t, "IsSM after Close", must(w.PortInfo(bee, 1)).Capabilities.Has(mad.CapIsSM), false)
}

func TestDeviceServesOneAtATime(t *testing.T) {
	w := newWorld(t, sim.Options{Latency: time.Millisecond, QueueDepth: 2})
	for _, path := range []mad.Path{toBee, toBee, toBee, toCat} {
		w.manager.send(directed(path, mad.Get, mad.AttrNodeInfo, 0, nil))
	}
	for _, want := range []int{2, 3, 3} {
		w.loop.RunFor(time.Millisecond)
		equal(t, "responses", len(w.manager.inbox), want)
	}
	equal(t, "overflowed", w.Counters().Overflowed, 1)
}

func TestChanceRepeatsFromTheSeed(t *testing.T) {
	run := func() (order []uint32, inTime int, counters sim.Counters) {
		w := newWorld(t, sim.Options{Jitter: time.Millisecond, Loss: 0.1, Late: 0.1})
		for i := range uint32(1000) {
			w.manager.send(directed(toBee, mad.Get, mad.AttrNodeInfo, i, nil))
		}
		w.loop.RunFor(time.Second)
		inTime = len(w.manager.inbox)
		w.loop.RunFor(2 * time.Second)
		for _, p := range w.manager.inbox {
			order = append(order, header(p).Modifier)
		}
		return order, inTime, w.Counters()
	}
	order, inTime, counters := run()
	again, _, _ := run()
	equal(t, "repeats", slices.Equal(order, again), true)
	equal(t, "in order", slices.IsSorted(order[:inTime]), false)
	equal(t, "accounted for", len(order)+int(counters.Lost), 1000)
	if late := len(order) - inTime; len(order) < 760 || len(order) > 860 || late < 50 || late > 115 {
		t.Errorf("%d responses, %d of them late; want about 810 and 81", len(order), late)
	}
}

func TestMulticast(t *testing.T) {
	const mlid = mad.MinMulticastLID + 33
	w := running(t)
	program := func(path mad.Path, ports uint16) { w.ok(w.set(path, mad.AttrMFT, 1, &mad.MFTBlock{1: ports})) }
	copies := func() string { return fmt.Sprint(must(w.Multicast(bee, 1, mlid))) }
	program(toLeft, 1<<1|1<<3)
	program(toRight, 1<<1|1<<2|1<<3)
	equal(t, "above MulticastFDBTop", copies(), "map[]")
	for _, path := range []mad.Path{toLeft, toRight} {
		w.ok(w.setSwitch(path, func(s *mad.SwitchInfo) { s.MulticastFDBTop = mlid }))
	}
	equal(t, "a tree", copies(), fmt.Sprint(map[mad.GUID]int{ant + 1: 1, cat + 1: 1}))
	program(toLeft, 1<<1)
	program(toRight, 1<<3|1<<4)
	equal(t, "two ways", copies(), fmt.Sprint(map[mad.GUID]int{ant + 1: 2}))
	program(toLeft, 1<<3|1<<4)
	_, err := w.Multicast(bee, 1, mlid)
	equal(t, "a loop", errors.Is(err, sim.ErrMulticastLoop), true)
}

func FuzzSend(f *testing.F) {
	for _, attribute := range []mad.Attribute{
		mad.AttrPortInfo, mad.AttrSwitchInfo, mad.AttrLFT, mad.AttrMFT, mad.AttrPKeyTable,
		mad.AttrSLToVLTable, mad.AttrVLArbitration, mad.AttrGUIDInfo, mad.AttrSMInfo,
	} {
		f.Add(directed(toRight, mad.Set, attribute, 1, nil).MAD, uint16(mad.PermissiveLID), false)
		f.Add(packet(mad.ClassSubnLID, 0, mad.Set, attribute, 0, nil).MAD, uint16(beeLID), false)
	}
	for _, class := range []mad.Class{mad.ClassPerf, mad.ClassDevMgt} {
		f.Add(packet(class, 0, mad.Get, 0x12, 0, nil).MAD, uint16(beeLID), true)
	}
	f.Fuzz(func(t *testing.T, b []byte, lid uint16, general bool) {
		w := running(t)
		p := transport.Packet{Address: transport.Address{LID: mad.LID(lid)}, MAD: b}
		if general {
			p.QP, p.QKey = 1, transport.GSIQKey
		}
		if w.manager.Send(p) == nil {
			w.manager.take()
			equal(t, "nodes", len(w.Snapshot().Sorted()), 5)
		}
	})
}
