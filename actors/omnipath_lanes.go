package actors

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"unique"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// On Omni-Path a host turns a service level into a channel, which the packet keeps, and each port turns the channel into a lane.
// A port takes that second map only in Init. So it is always the same, channel n to lane n, and QoS changes only the first.

// oneLane is a port's tables without QoS: every level on lane 0, which may send a packet of the largest size in its turn.
var oneLane = policy.Lanes{Low: [...]mad.VLWeight{0: {Weight: 10240 / 64}, 63: {}}}

// planChannels gives a port its tables, and the lanes that carry traffic an MTU and a part of the far end's buffer.
// Without QoS, a port that is in use keeps what it has.
func (r *round) planChannels(e end, plan *portPlan, p *mad.STLPortInfo) {
	g, vls := r.governor, plan.want.vls
	if e.num == 0 {
		vls = e.seen().VLCap
	}
	switch {
	case g.policy.QoS != nil || g.config.Routing.Layered():
		plan.lanes = lanePlan{own: g.lanesOf(e.device.info.Type, e.num, vls), transit: g.lanesOf(mad.Adapter, 1, vls)}
	case !inUse(e) || e.seen().lanes.own != nil || e.device.unmapped:
		plan.lanes = lanePlan{own: &oneLane, transit: &oneLane}
	default:
		return
	}
	if plan.lanes.count = cmp.Or(p.OperationalVLs, p.VLCap); e.num == 0 && !e.device.switchInfo.EnhancedPort0 {
		return
	}
	p.NeighborMTU = [mad.STLVLs]mad.MTU{}
	for _, vl := range plan.lanes.transit.SLToVL {
		p.NeighborMTU[vl] = cmp.Or(plan.want.mtu, p.MTUCap)
	}
	if p.NeighborMTU[mad.ManagementVL] = mad.MTU2048; e.num == 0 {
		return
	}
	// The depth of a wire wanders, and a new division of the buffer stalls the link for a moment.
	if held := e.seen().lanes; same(held.transit, plan.lanes.transit) {
		plan.lanes.buffers = held.buffers
	} else {
		plan.lanes.buffers = unique.Make(policy.DivideBuffer(p, e.peer().seen().stl, stlCapabilities(e.peer()).Has(mad.CapSharedSpace)))
	}
}

func same(held, want *policy.Lanes) bool { return held != nil && *held == *want }

// channelLanes is the map from channels to lanes on a link that has so many.
func channelLanes(lanes uint8) (m mad.SCMap) {
	for sc := range m {
		m[sc] = uint8(sc) % max(lanes, 1)
	}
	m[mad.ManagementVL] = mad.ManagementVL
	return m
}

// levelMaps are an end port's maps from levels to channels, and back to the first level of each.
func levelMaps(levels mad.SLToVLTable) (slToSC, scToSL mad.SCMap) {
	for i := range slToSC {
		slToSC[i], scToSL[i] = mad.ManagementVL, mad.ManagementVL
	}
	for sl, sc := range slices.Backward(levels[:]) {
		if slToSC[sl] = sc; sc != mad.ManagementVL {
			scToSL[sc] = uint8(sl)
		}
	}
	return slToSC, scToSL
}

func (omniPath) laneWrites(e end, held, want lanePlan) (writes []smp) {
	p, port := e.seen().stl, mad.STLPorts(e.num, 1)
	write := func(attribute mad.Attribute, modifier uint32, size int, encode func([]byte)) {
		writes = append(writes, smp{port: e.num, attribute: attribute, modifier: modifier, data: sized(size, encode)})
	}
	if e.isEndPort() && !same(held.transit, want.transit) {
		slToSC, scToSL := levelMaps(want.transit.SLToVL)
		write(mad.AttrSLToSC, 0, mad.SCMapSize, slToSC.Encode)
		write(mad.AttrSCToSL, 0, mad.SCMapSize, scToSL.Encode)
	}
	switch channels := channelLanes(want.count); {
	case held.own != nil:
	case e.num == 0:
		write(mad.AttrSCToVLt, port, mad.SCMapSize, channels.Encode)
	case p.State == mad.PortInit:
		write(mad.AttrSCToVLt, port, mad.SCMapSize, channels.Encode)
		write(mad.AttrSCToVLnt, port, mad.SCMapSize, channels.Encode)
	}
	if e.isEndPort() && p.Capabilities3.Has(mad.CapVLr) && held.own == nil && !inUse(e) {
		modifier := port
		if e.num == 0 {
			modifier |= mad.STLAllPorts // a switch has one for all its ports
		}
		write(mad.AttrSCToVLr, modifier, mad.SCMapSize, new(channelLanes(p.VLCap)).Encode)
	}
	arbitrate := func(section mad.VLArbitrationSection, weights []mad.VLWeight, capacity uint8) {
		var table mad.STLVLArbitration
		if copy(table[:], weights); capacity > 0 {
			write(mad.AttrVLArbitration, mad.STLVLArbitrationModifier(e.num, 1, section), 2*min(int(capacity), len(table)), table.Encode)
		}
	}
	if (!same(held.own, want.own) || !same(held.transit, want.transit)) && p.VLCap > 1 && (e.num > 0 || e.device.switchInfo.EnhancedPort0) {
		arbitrate(mad.SectionLow, want.own.Low[:], p.VLArbitrationLowCap)
		arbitrate(mad.SectionHigh, want.own.High[:], p.VLArbitrationHighCap)
		if interleaves(p) { // an HFI does not, and refuses the matrix
			var matrix mad.PreemptionMatrix
			copy(matrix[:], want.transit.Preempts[:])
			write(mad.AttrVLArbitration, mad.STLVLArbitrationModifier(e.num, 1, mad.SectionMatrix), 4*len(matrix), matrix.Encode)
		}
	}
	if held.buffers != want.buffers {
		write(mad.AttrBufferControl, port, mad.BufferControlSize, new(want.buffers.Value()).Encode)
	}
	return writes
}

// laneChecks leaves out the preemption matrix, which a port that cannot preempt reads as zeros.
func (d omniPath) laneChecks(e end, want lanePlan, _ int) []smp {
	return slices.DeleteFunc(d.laneWrites(e, lanePlan{}, want), func(s smp) bool {
		return s.modifier == mad.STLVLArbitrationModifier(e.num, 1, mad.SectionMatrix)
	})
}

// writeLanes first gives all ports of a switch that is not in use the tables of one, and then each what it needs besides.
func (d omniPath) writeLanes(n *nodeActor, j *job, ports []uint8, refusals *[]refusal) {
	var common []smp // that the switch has taken
	if len(ports) > 0 && n.isSwitch() && (!n.active() || n.unmapped) {
		unchanged := channelLanes(mad.STLVLs)
		everyPair := mad.SCToSCModifier(1, 1, 1) | mad.STLAllIngress | mad.STLAllEgress
		j.send(smp{attribute: mad.AttrSCToSC, modifier: everyPair, data: sized(mad.SCMapSize, unchanged.Encode)}, func([]byte) { n.unmapped = false })
	}
	if last := len(ports) - 1; n.isSwitch() && n.unused() && last > 0 && n.plans[ports[last]].valid {
		for _, write := range d.laneWrites(n.end(ports[last]), lanePlan{}, n.plans[ports[last]].lanes) {
			all := write
			all.modifier, all.refused = write.modifier&^0xff|mad.STLAllPorts|1, func(mad.Status) {}
			j.send(all, func([]byte) { common = append(common, write) })
		}
	}
	j.then(func() {
		j.each(len(ports), func(i int) {
			e, plan := n.end(ports[i]), &n.plans[ports[i]]
			if !plan.valid {
				return
			}
			held := e.seen().lanes
			if e.num > 0 && common != nil {
				held = lanePlan{}
			} else if e.num > 0 && held.own == nil && e.state() > mad.PortInit {
				n.checkChannels(j, e, plan.lanes, refusals)
			}
			writes := slices.DeleteFunc(d.laneWrites(e, held, plan.lanes), func(own smp) bool {
				return e.num > 0 && slices.ContainsFunc(common, func(s smp) bool {
					return s.attribute == own.attribute && s.modifier>>8 == own.modifier>>8 && bytes.Equal(s.data, own.data)
				})
			})
			n.sendLanes(j, e.num, plan.lanes, writes, refusals)
		})
	})
}

// checkChannels looks at a port that another manager took past Init, and that may not carry the channels in use.
func (n *nodeActor) checkChannels(j *job, e end, want lanePlan, refusals *[]refusal) {
	j.send(smp{port: e.num, attribute: mad.AttrSCToVLt, modifier: mad.STLPorts(e.num, 1)}, func(data []byte) {
		var held mad.SCMap
		held.Decode(data)
		if sl := slices.IndexFunc(want.transit.SLToVL[:], func(sc uint8) bool { return held[sc] != sc }); sl >= 0 {
			sc := want.transit.SLToVL[sl]
			*refusals = append(*refusals, refusal{e, fmt.Errorf("it sends SL %d on VL %d, not %d, %w", sl, held[sc], sc, errNeedsRestart)})
			j.then(func() { e.seen().lanes = lanePlan{} })
		}
	})
}

func (omniPath) readLane(m *Manager, source, e end, _ uint8, sl mad.SL, done func(uint8, error)) {
	lookUp := func(at end, attribute mad.Attribute, modifier uint32, index uint8, done func(uint8, error)) {
		t := exchange{smp{port: at.num, attribute: attribute, modifier: modifier}, new([mad.DataSize]byte)}
		m.tell(at.device, t, dispatch.Bulk, func(err error) {
			var table mad.SCMap
			table.Decode(t.reply[:])
			done(table[index], err)
		})
	}
	lookUp(source, mad.AttrSLToSC, 0, uint8(sl), func(sc uint8, err error) {
		if err != nil {
			done(0, err)
		} else {
			lookUp(e, mad.AttrSCToVLt, mad.STLPorts(e.num, 1), sc, done)
		}
	})
}
