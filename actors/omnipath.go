package actors

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// omniPath is the dialect of long SMPs, and of ports whose hardware knows its neighbour.
type omniPath struct{}

func (omniPath) portInfo(e end) smp {
	return smp{port: e.num, attribute: mad.AttrPortInfo, modifier: mad.STLPorts(e.num, 1)}
}

func (omniPath) decodePort(data []byte) portInfo {
	stl := new(mad.STLPortInfo)
	stl.Decode(data)
	return portInfo{stl.Common(), stl}
}

func (omniPath) decodeSwitch(d *device, data []byte) {
	d.stlSwitch = new(mad.STLSwitchInfo)
	d.stlSwitch.Decode(data)
	d.switchInfo = d.stlSwitch.Common()
}

func (omniPath) encodeSwitch(s *switchActor, info mad.SwitchInfo) ([]byte, bool) {
	want := *s.stlSwitch
	if want.RoutingModeEnabled = mad.RoutingModeLinear; want.Capabilities&mad.SwitchCapAddrRangeConfig != 0 {
		want.MulticastMask, want.CollectiveMask = multicastMask, collectiveMask
	}
	if want.Capabilities&mad.SwitchCapAdaptiveRouting != 0 {
		want.PortGroupTop, want.AdaptiveRouting = s.groupTop, mad.AdaptiveRouting{}
		if s.manager.config.Routing.Adaptive {
			const randomGreedy, threshold = 2, 3 // any of a group's least busy ports, once the present one is congested
			want.AdaptiveRouting = mad.AdaptiveRouting{Enable: true, Algorithm: randomGreedy, Threshold: threshold}
		}
	}
	changes := want != *s.stlSwitch
	want.SetCommon(&info)
	return sized(mad.STLSwitchInfoSize, want.Encode), changes
}

func (omniPath) neighbour(from end) (mad.GUID, uint8) {
	if p := from.seen().stl; p != nil && p.NeighborNodeType == mad.NeighborSwitch && !p.NeighborFWAuthenBypass {
		return p.NeighborNodeGUID, p.NeighborPortNum
	}
	return 0, 0
}

func (omniPath) vet(from end, info mad.NodeInfo) error {
	p, kind := from.seen().stl, mad.Adapter
	if p == nil {
		return nil
	}
	if p.NeighborNodeType == mad.NeighborSwitch {
		kind = mad.Switch
	}
	if info.NodeGUID == p.NeighborNodeGUID && info.LocalPortNum == p.NeighborPortNum && info.Type == kind {
		return nil
	}
	return fmt.Errorf("it calls itself port %d of %v %v, and the link's hardware knows it as port %d of %v %v; "+
		"it stays in quarantine until they agree: look for a changed driver on it",
		info.LocalPortNum, info.Type, info.NodeGUID, p.NeighborPortNum, kind, p.NeighborNodeGUID)
}

// mayManage reports whether an end port may be a full member of the management partition. A host's switch decides that, not the host.
func (m *Manager) mayManage(e end) bool {
	if m.wire() != mad.OmniPath || e.num == 0 || e == m.discovery.root {
		return m.wire() == mad.OmniPath
	}
	peer := e.peer()
	return peer.valid() && peer.seen().stl != nil && peer.seen().stl.MgmtAllowed
}

// followSwitch lets SMPs go by a switch's LID once it holds it, and tells of links that have dropped lanes.
func (m *Manager) followSwitch(dev *device, n *fabric.Node) {
	if dev.agent(0).LID = 0; dev.seen[0].LID == n.Ports[0].LID {
		dev.agent(0).LID = n.Ports[0].LID
	}
	for e := range dev.cabled() {
		p := e.seen().stl
		if p == nil || switchSide(e) != e {
			continue
		}
		if left := min(p.LinkWidthDowngradeTxActive, p.LinkWidthDowngradeRxActive); left == 0 || left >= p.LinkWidthActive {
			m.clear(e.ref(), causeNarrowed)
		} else {
			m.raise(e.ref(), causeNarrowed, fmt.Sprintf("the link at %v has dropped from %v to %v: replace its cable", e.ref(), p.LinkWidthActive.Widest(), left.Widest()))
		}
	}
}

func (e end) isHFI() bool { return e.device.wire() == mad.OmniPath && !e.device.isSwitch() }

func portState(num uint8) smp {
	return smp{port: num, attribute: mad.AttrPortStateInfo, modifier: mad.STLPorts(num, 1)}
}

// observeState takes a reading of PortStateInfo. All else about a port that has not bounced is as it was.
func (n *nodeActor) observeState(num uint8, data []byte) {
	var state mad.PortStateInfo
	state.Decode(data)
	seen := &n.seen[num]
	if state.State <= mad.PortDown {
		n.observe(num, portInfo{PortInfo: mad.PortInfo{State: mad.PortDown, PhysicalState: state.PhysicalState}})
		return
	}
	if !seen.known || seen.stl == nil {
		n.stale[num] = true
		return
	}
	stl := *seen.stl
	state.LEDEnabled = stl.LEDEnabled // an HFI leaves it out
	stl.PortStates, stl.LinkWidthDowngradeTxActive, stl.LinkWidthDowngradeRxActive = state.PortStates, state.LinkWidthDowngradeTxActive, state.LinkWidthDowngradeRxActive
	// The mark of configuration goes with every bounce. Without it, Init shows nothing.
	if n.stale[num] = state.State < seen.State || state.State < mad.PortActive && !state.IsSMConfigurationStarted; !n.stale[num] && stl != *seen.stl {
		n.observe(num, portInfo{stl.Common(), &stl})
	}
}

// readStates reads PortStateInfo of some ports, and then PortInfo of those whose state leaves a doubt.
func (n *nodeActor) readStates(j *job, ports []uint8, modifier uint32, thorough bool) {
	j.each(len(ports), func(i int) {
		request := portState(ports[i])
		request.modifier |= modifier
		request.refused = func(mad.Status) { n.stale[ports[i]] = true }
		j.send(request, func(data []byte) { n.observeState(ports[i], data) })
	})
	j.then(func() {
		j.each(len(ports), func(i int) {
			if num := ports[i]; n.stale[num] || thorough && n.seen[num].State > mad.PortDown {
				n.readPort(j, num)
			}
		})
	})
}

func (omniPath) refresh(n *nodeActor, j *job, ports []uint8, thorough bool) {
	n.readStates(j, ports, 0, thorough)
}

func (omniPath) lifetimes() lifetimes {
	return lifetimes{inSwitch: 13, trunkHOQ: 11, hostHOQ: 11, subnetTimeout: 17}
}

// begin marks the ports that are about to be set up, so that a bounce shows before they are armed, and those that are not to be.
func (omniPath) begin(n *nodeActor, j *job, t prepare) {
	var fresh []uint8
	for _, plan := range t.plans {
		switch p := n.seen[plan.num].stl; {
		case !n.plans[plan.num].valid || p.State != mad.PortInit || p.IsSMConfigurationStarted:
		case n.differs(plan.num):
			fresh = append(fresh, plan.num)
		default: // it seems to need no Set, but may have restarted since it was read
			request := n.end(plan.num).portInfo()
			request.modifier |= mad.STLStartConfiguration
			j.send(request, func(data []byte) { n.observe(plan.num, n.dialect().decodePort(data)) })
		}
	}
	n.readStates(j, fresh, mad.STLStartConfiguration, false)
	for _, w := range t.detained {
		j.then(func() { n.detain(j, w) })
	}
}

// unmarked reports whether a port that is kept in Init has yet to be told why.
func (m *Manager) unmarked(e end) bool {
	if e.seen().stl == nil {
		return false
	}
	reason := m.whyDetained(e)
	return reason != 0 && (e.seen().stl.LinkInitReason != reason || e.state() > mad.PortInit)
}

// detain tells a port why it stays in Init, and lights its LED. One that is past Init is restarted, and comes round again.
func (n *nodeActor) detain(j *job, w detention) {
	request := n.end(w.num).portInfo()
	switch seen := &n.seen[w.num]; {
	case seen.stl == nil:
	case seen.State > mad.PortInit:
		n.restart(j, w.num)
	default:
		n.light(j, w.num, true)
		request.refused = func(mad.Status) {} // it stays in Init all the same
		n.amend(j, request, func(info *portInfo) { info.stl.LinkInitReason = w.reason })
	}
}

// restart takes a link down by its physical state, which is the only way on Omni-Path.
func (n *nodeActor) restart(j *job, num uint8) {
	n.amend(j, n.end(num).portInfo(), func(info *portInfo) { info.PhysicalState = mad.PhysicalPolling })
}

func (n *nodeActor) light(j *job, num uint8, on bool) {
	request := n.end(num).led(on)
	request.refused = func(mad.Status) {}
	j.send(request, func([]byte) {})
}

// led is the Set for a port's LED. On InfiniBand a node has only one.
func (e end) led(on bool) smp {
	request := smp{port: e.num, attribute: mad.AttrLEDInfo, data: encoded((&mad.LEDInfo{On: on}).Encode)}
	if e.device.wire() == mad.OmniPath {
		request.modifier = mad.STLPorts(e.num, 1)
	}
	return request
}

// configure writes PortInfo ahead of the tables, which depend on its lanes and MTUs.
func (omniPath) configure(n *nodeActor, j *job, num uint8, refusals *[]refusal) {
	switch p := n.seen[num].stl; {
	case num > 0 && p.State == mad.PortArmed && !p.IsSMConfigurationStarted:
		// It bounced just before it was armed, so it lacks tables that it takes only in Init.
		n.restart(j, num)
	case n.differs(num):
		if p.LEDEnabled && p.LinkInitReason > mad.InitLinkUp {
			n.light(j, num, false)
		}
		n.writePort(j, num, mad.PortUnchanged, refusals)
	}
}

func (d omniPath) advance(n *nodeActor, j *job, t advance) {
	if t.to == mad.PortActive {
		j.then(func() { n.awaitNeighbours(j, t.ports, 0) }, func() { n.advance(j, t, n.promote) })
	} else {
		n.advance(j, t, n.promote)
	}
}

// awaitNeighbours gives the news that the far ends are armed time to cross the links.
func (n *nodeActor) awaitNeighbours(j *job, ports []uint8, tries int) {
	const maxTries, pause = 10, 2 * time.Millisecond
	var waiting []uint8
	for _, num := range ports {
		if p := n.seen[num].stl; num > 0 && n.plans[num].valid && p.State == mad.PortArmed && !p.NeighborNormal {
			waiting = append(waiting, num)
		}
	}
	if waiting == nil || tries == maxTries {
		return
	}
	if tries > 0 {
		j.pause(time.Duration(tries*tries) * pause)
	}
	j.then(func() { n.readStates(j, waiting, 0, false) }, func() { n.awaitNeighbours(j, waiting, tries+1) })
}

// promote changes just the state where it can, since one SMP does that for a whole switch.
func (n *nodeActor) promote(j *job, num uint8, to mad.PortState, refusals *[]refusal) {
	e, plan := n.end(num), &n.plans[num]
	switch {
	case to == mad.PortArmed && plan.lanes != e.seen().lanes:
		// It refused a table, and would drop every packet.
	case to == mad.PortActive && num > 0 && !e.seen().stl.NeighborNormal:
		*refusals = append(*refusals, refusal{e, errNeighborNotNormal})
	case n.differs(num) || to == mad.PortActive && plan.reregister:
		n.writePort(j, num, to, refusals)
	default:
		request, state := portState(num), mad.PortStateInfo{PortStates: mad.PortStates{State: to}}
		request.data, request.refused = sized(mad.PortStateInfoSize, state.Encode), n.secondLook(j, num, refusals)
		j.send(request, func(data []byte) {
			if n.observeState(num, data); n.stale[num] || e.state() == to-1 {
				request.refused(mad.StatusOK)
			}
		})
	}
}

// multicast turns the planner's blocks, of 32 MLIDs by 16 ports, into Omni-Path's of 8 by 64. It is given every position of a block.
func (omniPath) multicast(s *switchActor, j *job, t multicastJob) {
	const wide, short = mad.PortMaskPositionSize / mad.MFTPositionSize, mad.MFTBlockSize / mad.PortMaskBlockSize
	j.each(len(t.Blocks)*short, func(i int) {
		first, quarter := &t.Blocks[i/short], i%short
		number := first.Number*short + quarter
		if first.Position%wide != 0 || number*mad.PortMaskBlockSize >= int(s.switchInfo.MulticastFDBCap) {
			return
		}
		// each visits the 16 bits of a position for each MLID of the quarter.
		each := func(visit func(narrow *uint16, entry, shift int)) {
			for p := 0; p < wide && i/short+p < len(t.Blocks) && t.Blocks[i/short+p].Number == first.Number; p++ {
				for entry := range mad.PortMaskBlockSize {
					visit(&t.Blocks[i/short+p].Masks[quarter*mad.PortMaskBlockSize+entry], entry, p*mad.MFTPositionSize)
				}
			}
		}
		var block mad.PortMaskBlock
		request := smp{attribute: mad.AttrMFT, modifier: mad.STLMaskBlocks(number, 1, first.Position/wide)}
		if t.Write {
			each(func(narrow *uint16, entry, shift int) { block[entry] |= uint64(*narrow) << shift })
			request.data = encoded(block.Encode)
		}
		j.confirm(request, func(data []byte) {
			block.Decode(data)
			each(func(narrow *uint16, entry, shift int) { *narrow = uint16(block[entry] >> shift) })
		})
	})
}
