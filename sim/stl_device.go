package sim

import (
	"math/bits"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// An Omni-Path device is an ordinary node, whose ports and switch hold more.
// What both dialects have stays where the rest of the simulator looks for it.

// What a device of the first generation has.
const (
	hfiDevice        = 0x24f0
	switchDevice     = 0x2718
	hfiPKeys         = 16
	stlArbitration   = 16 // entries in each table
	stlGroups        = 8192
	portGroupEntries = 8192
	bufferSpace      = 2176 // in units of 64 bytes
	management       = 15   // the channel and the lane on which data is dropped
)

// Lanes is the tables that decide how data uses an Omni-Path port.
type Lanes struct {
	SLToSC, SCToSL    mad.SCMap // of an end port
	SCToVLt, SCToVLnt mad.SCMap
	SCToVLr           mad.SCMap // of a node with receive maps
	Arbitration       [mad.SectionMatrix][stlArbitration]mad.VLWeight
	Preemption        mad.PreemptionMatrix
	Buffers           mad.BufferControl
}

type stlNode struct {
	mad.STLSwitchInfo // but for the fields that stlSwitchInfo fills in
	congestion        map[mad.Attribute][]byte
}

type stlPort struct {
	Lanes
	info   mad.STLPortInfo // but for the fields that stlRead fills in
	scToSC []*mad.SCMap    // by ingress port; nil until written
	arming bool            // the peer has yet to hear that the port is Armed
	denied bool            // a switch's port that keeps its HFI from managing
}

// unmapped is a map that was never written. It drops all data, so that no manager can lean on a default.
func unmapped() (m mad.SCMap) {
	for i := range m {
		m[i] = management
	}
	return m
}

// becomeOmniPath gives a node that is being built Omni-Path's hardware, unless the model already does.
func (n *node) becomeOmniPath() {
	if n.stl = new(stlNode); n.VendorID == mad.VendorIntel {
		return
	}
	n.VendorID, n.DeviceID, n.PartitionCap = mad.VendorIntel, hfiDevice, hfiPKeys
	if n.isSwitch() {
		n.DeviceID, n.PartitionCap, n.LinearFDBCap, n.MulticastFDBCap = switchDevice, enforcedPKeys, linearEntries, stlGroups
	}
}

// stlSignal is 4x at 25G, unless s is something else that Omni-Path has.
func stlSignal(s events.Signal) events.Signal {
	if s.Speed.STL() == 0 {
		s.Speed, s.MTU = mad.Speed25G, mad.MTU10240
	}
	if s.Width.STL() == 0 {
		s.Width = mad.Width4x
	}
	return s
}

func (n *node) resetSTL() {
	n.stl.congestion = map[mad.Attribute][]byte{}
	n.stl.STLSwitchInfo = mad.STLSwitchInfo{
		PortGroupFDBCap: portGroupEntries, PortGroupCap: mad.NoPortGroup, MulticastMask: 4, CollectiveMask: 1,
		RoutingModeSupported: mad.RoutingModeLinear, RoutingModeEnabled: mad.RoutingModeLinear,
		Capabilities: mad.SwitchCapAdaptiveRouting | mad.SwitchCapAddrRangeConfig,
	}
	n.switchInfo.MulticastFDBTop = 0
}

func (p *port) resetSTL() {
	const crc14and16, everyFormat = 3, mad.Format8B | mad.Format9B | mad.Format10B | mad.Format16B
	none := unmapped()
	p.stl = &stlPort{Lanes: Lanes{SLToSC: none, SCToSL: none, SCToVLt: none, SCToVLnt: none, SCToVLr: none}, denied: p.stl != nil && p.stl.denied}
	p.stl.info = mad.STLPortInfo{
		PortType: mad.PortTypeStandard, Capabilities3: mad.CapSharedSpace, SAQP: 1, MulticastMask: 4, CollectiveMask: 1,
		LinkModeSupported: mad.LinkModeSTL, LinkModeEnabled: mad.LinkModeSTL, LinkModeActive: mad.LinkModeSTL,
		CRCModeSupported: crc14and16, CRCModeEnabled: crc14and16, CRCModeActive: 1,
		PacketFormatsSupported: mad.Format9B | mad.Format16B, PacketFormatsEnabled: mad.Format9B | mad.Format16B,
		VLArbitrationHighCap: stlArbitration, VLArbitrationLowCap: stlArbitration,
		FlitControl: mad.FlitControl{DistanceSupported: 1, DistanceEnabled: 1},
		BufferUnits: mad.BufferUnits{VL15Init: 272, BufferAlloc: 3}, OverallBufferSpace: bufferSpace,
		ReplayBufferDepth: 128, ReplayWireDepth: 12,
	}
	info := &p.stl.info
	info.NeighborMTU[management] = mad.MTU2048
	p.pkeys = []mad.PKey{mad.FullMember | 1, mad.LimitedManagementPKey}
	if p.node.isSwitch() {
		p.pkeys = append(p.pkeys, mad.FullManagementPKey)
		info.Capabilities3 |= mad.CapAsyncSCToVL | mad.CapAddrRangeConfig | mad.CapVLMarker
		info.PacketFormatsSupported, info.PacketFormatsEnabled = everyFormat, mad.Format9B
		info.FlitControl = mad.FlitControl{DistanceSupported: 3, DistanceEnabled: 1, MaxNestLevelRxSupported: 1, MaxSmallPacketLimit: 255}
	}
	if p.num == 0 {
		info.PortType, info.MgmtAllowed = mad.PortTypeFixed, true
	}
}

func (p *port) advertiseSTL() {
	info := &p.stl.info
	info.LinkWidthSupported, info.LinkSpeedSupported = p.fastest.Width.STL()<<1-1, p.fastest.Speed.STL()<<1-1
	info.LinkWidthDowngradeSupported, info.LinkWidthDowngradeEnabled = info.LinkWidthSupported, info.LinkWidthSupported
	info.LinkWidthEnabled, info.LinkSpeedEnabled = info.LinkWidthSupported, info.LinkSpeedSupported
	info.MTUCap, info.VLCap = p.fastest.MTU, uint8(p.fastest.VLs.Count())
	info.OperationalVLs = info.VLCap
}

// agrees reports whether the two ends of p's cable have a width and a speed in common.
func (p *port) agrees() bool {
	if p.stl == nil {
		return true
	}
	near, far := &p.stl.info, &p.cable.stl.info
	return near.LinkWidthEnabled&far.LinkWidthEnabled != 0 && near.LinkSpeedEnabled&far.LinkSpeedEnabled != 0
}

// runSTL trains p against the far end, which for port 0 is itself.
func (p *port) runSTL(far *port) {
	info := &p.stl.info
	info.LinkWidthActive = 1 << bits.Len16(uint16(info.LinkWidthEnabled&far.stl.info.LinkWidthEnabled)) >> 1
	info.LinkWidthDowngradeTxActive, info.LinkWidthDowngradeRxActive = info.LinkWidthActive, info.LinkWidthActive
	info.LinkSpeedActive = (info.LinkSpeedEnabled & far.stl.info.LinkSpeedEnabled).Fastest().STL()
	if info.LinkInitReason != mad.InitFlapping { // the one reason that outlasts a link
		info.LinkInitReason = mad.InitLinkUp
	}
	if p.num == 0 {
		return
	}
	info.NeighborNodeGUID, info.NeighborPortNum, info.NeighborNodeType = far.node.guid, far.num, mad.NeighborHFI
	if far.node.isSwitch() {
		info.NeighborNodeType = mad.NeighborSwitch
	}
	if info.MgmtAllowed = !p.stl.denied && !far.stl.denied; info.MgmtAllowed && p.isEnd() {
		p.setManagementKey(mad.FullManagementPKey)
	}
}

// stopSTL forgets what lasts only as long as a link does.
func (p *port) stopSTL() {
	info := &p.stl.info
	info.IsSMConfigurationStarted, p.stl.Buffers = false, mad.BufferControl{}
	info.LinkWidthActive, info.LinkWidthDowngradeTxActive, info.LinkWidthDowngradeRxActive = 0, 0, 0
	info.NeighborNodeGUID, info.NeighborPortNum, info.NeighborNodeType, info.MgmtAllowed = 0, 0, 0, false
	info.LinkDownReason, info.NeighborLinkDownReason = p.downReason(), p.cable.downReason()
	if p.isEnd() {
		p.setManagementKey(0)
	}
}

// downReason is why p's link is going down, as p's end sees it.
func (p *port) downReason() mad.LinkDownReason {
	switch {
	case p.unplugged:
		return mad.DownDisconnected
	case p.node.dead:
		return mad.DownReboot
	case p.disabled:
		return mad.DownDisabled
	}
	return p.stl.info.LinkDownReason
}

// setManagementKey writes the third P_Key, which an HFI's driver takes for itself whenever the link changes.
func (p *port) setManagementKey(key mad.PKey) {
	const index = 2
	table := slices.Concat(p.pkeys, make([]mad.PKey, index+1))
	table[index] = key
	p.pkeys = trimKeys(table)
}

// stlRead is p's PortInfo, as told to someone who came in at the given port.
func (p *port) stlRead(in *port) mad.STLPortInfo {
	info, shared := p.stl.info, p.read(in)
	if info.PortStates = p.stlStates(); !p.node.isSwitch() {
		info.OperationalVLs = p.creditedLanes() // whatever was written
	}
	info.LID, info.LMC, info.GIDPrefix, info.LocalPortNum = shared.LID, shared.LMC, shared.GIDPrefix, shared.LocalPortNum
	info.MasterSMLID, info.MasterSMSL, info.SubnetTimeout = shared.MasterSMLID, shared.MasterSMSL, shared.SubnetTimeout
	info.MKey, info.MKeyProtectBits, info.MKeyLeasePeriod = p.end().info.MKey, shared.MKeyProtectBits, shared.MKeyLeasePeriod
	info.MKeyViolations, info.PKeyViolations, info.QKeyViolations = shared.MKeyViolations, shared.PKeyViolations, shared.QKeyViolations
	info.Capabilities, info.RespTimeValue = shared.Capabilities, shared.RespTimeValue
	info.MulticastPKeyTrapSuppression = shared.MulticastPKeyTrapSuppression
	info.PartitionEnforcementInbound = shared.PartitionEnforcementInbound
	info.PartitionEnforcementOutbound = shared.PartitionEnforcementOutbound
	return info
}

// credited reports whether a lane may use any of the far end's buffer.
func (p *port) credited(vl uint8) bool {
	return p.stl.Buffers.VL[vl].Dedicated|p.stl.Buffers.VL[vl].Shared != 0
}

func (p *port) creditedLanes() (count uint8) {
	for vl := range p.stl.info.VLCap {
		if p.credited(vl) {
			count++
		}
	}
	return count
}

func (p *port) stlStates() mad.PortStates {
	s := p.stl.info.PortStates
	s.State, s.PhysicalState = p.info.State, p.info.PhysicalState
	s.NeighborNormal = p.num == 0 || p.peer != nil && p.peer.info.State >= mad.PortArmed && !p.peer.stl.arming
	if p.disabled {
		s.OfflineDisabledReason = mad.OfflineDisabled
	} else if p.num != 0 && (p.cable == nil || p.unplugged) {
		s.PhysicalState, s.OfflineDisabledReason = mad.PhysicalOffline, mad.OfflineNoCable
	}
	return s
}

func (n *node) stlSwitchInfo() mad.STLSwitchInfo {
	info, shared := n.stl.STLSwitchInfo, &n.switchInfo
	info.LinearFDBCap, info.MulticastFDBCap = shared.LinearFDBCap, shared.MulticastFDBCap
	info.LinearFDBTop, info.MulticastFDBTop = shared.LinearFDBTop, shared.MulticastFDBTop
	info.LifeTimeValue, info.PortStateChange = shared.LifeTimeValue, shared.PortStateChange
	info.PartitionEnforcementCap, info.EnhancedPort0 = shared.PartitionEnforcementCap, shared.EnhancedPort0
	return info
}

// resumeSTL sets a port up for one lane of data, as the least that its manager can have done.
func (p *port) resumeSTL() {
	s := p.stl
	s.SLToSC[0], s.SCToSL[0], s.SCToVLt[0], s.SCToVLnt[0] = 0, 0, 0, 0
	s.Arbitration[mad.SectionLow][0].Weight, s.Buffers.VL[0].Dedicated = 1, bufferSpace/2
	s.info.IsSMConfigurationStarted, s.info.NeighborMTU[0] = true, p.signal().MTU
	if !p.isEnd() {
		s.scToSC = slices.Repeat([]*mad.SCMap{new(s.SCToVLt)}, len(p.node.ports))
	}
	if p.peer != nil && p.isEnd() && !p.peer.isEnd() {
		p.peer.info.LID, p.peer.info.LMC = p.info.LID, p.info.LMC
	}
}
