package sim

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// start notes that a manager has begun to configure a new link.
func (r request) start(p *port) {
	if r.Modifier&mad.STLStartConfiguration != 0 && (p.info.State == mad.PortInit || p.isBase()) {
		p.stl.info.IsSMConfigurationStarted = true
	}
}

func (f *Fabric) stlPortInfo(r request, p *port) (status mad.Status) {
	r.start(p)
	var want mad.STLPortInfo
	if r.set {
		want.Decode(r.data)
		status = f.setSTLPortInfo(p, &want)
	}
	info := p.stlRead(r.in)
	info.ClientReregister = want.ClientReregister
	if r.hidesKey(p.end()) {
		info.MKey = 0
	}
	info.Encode(r.data)
	return status
}

func (f *Fabric) portStateInfo(r request, p *port) (status mad.Status) {
	r.start(p)
	var want mad.PortStateInfo
	if r.set {
		want.Decode(r.data)
		if status = f.checkStates(p, want.PortStates); status == mad.StatusOK {
			f.setStates(p, want.PortStates)
		}
	}
	info := p.stl.info.StateInfo()
	info.PortStates = p.stlStates()
	info.LEDEnabled = info.LEDEnabled && p.node.isSwitch() // an HFI shows it only in PortInfo
	info.Encode(r.data)
	return status
}

// setSTLPortInfo applies all of a Set, or none of it.
func (f *Fabric) setSTLPortInfo(p *port, want *mad.STLPortInfo) mad.Status {
	address := mad.PortInfo{
		MKey: want.MKey, MKeyProtectBits: want.MKeyProtectBits, MKeyLeasePeriod: want.MKeyLeasePeriod,
		GIDPrefix: want.GIDPrefix, LID: want.LID, LMC: want.LMC, MasterSMLID: want.MasterSMLID, MasterSMSL: want.MasterSMSL,
		SubnetTimeout: want.SubnetTimeout, MulticastPKeyTrapSuppression: want.MulticastPKeyTrapSuppression,
		MKeyViolations: want.MKeyViolations, PKeyViolations: want.PKeyViolations, QKeyViolations: want.QKeyViolations,
	}
	if problem := cmp.Or(p.checkAddress(&address), p.checkSTL(want)); problem != "" {
		f.violate(p, "refused a Set of PortInfo: %s", problem)
		return mad.StatusBadValue
	}
	if status := f.checkStates(p, want.PortStates); status != mad.StatusOK {
		return status
	}
	if p.isEnd() {
		address.ClientReregister = want.ClientReregister
		p.setAddress(&address)
	} else {
		p.info.LID, p.info.LMC = want.LID, want.LMC
		p.info.PartitionEnforcementInbound = want.PartitionEnforcementInbound
		p.info.PartitionEnforcementOutbound = want.PartitionEnforcementOutbound
	}
	p.setSTL(want)
	f.setStates(p, want.PortStates)
	if info := &p.stl.info; p.peer != nil && !p.tolerates(info.LinkWidthDowngradeTxActive) {
		f.retrain(p)
	}
	return mad.StatusOK
}

// everyWidth, in a Set, enables all that is supported.
const everyWidth mad.STLWidths = 0xffff

func (p *port) checkSTL(want *mad.STLPortInfo) (problem string) {
	held := &p.stl.info
	unsupported := func(w mad.STLWidths) bool { return w != everyWidth && w&^held.LinkWidthSupported != 0 }
	switch {
	case p.isEnd() && !p.isBase() && p.info.State > mad.PortInit && min(want.LID, want.MasterSMLID) == 0:
		return "a port beyond Init must keep a LID and a MasterSMLID"
	case want.LMC > mad.MaxLMC:
		return fmt.Sprintf("LMC %d is too large", want.LMC)
	case slices.Max(want.NeighborMTU[:]) > held.MTUCap:
		return fmt.Sprintf("NeighborMTU %v is beyond its %v", slices.Max(want.NeighborMTU[:]), held.MTUCap)
	case want.OperationalVLs > held.VLCap:
		return fmt.Sprintf("OperationalVLs %d is beyond its %d", want.OperationalVLs, held.VLCap)
	case unsupported(want.LinkWidthEnabled), unsupported(want.LinkWidthDowngradeEnabled), want.LinkSpeedEnabled&^held.LinkSpeedSupported != 0:
		return "it does not support the widths or speeds to be enabled"
	case want.PacketFormatsEnabled&^held.PacketFormatsSupported != 0:
		return fmt.Sprintf("it does not support the packet formats %#x", want.PacketFormatsEnabled)
	}
	return ""
}

func (p *port) setSTL(want *mad.STLPortInfo) {
	held := &p.stl.info
	held.LinkInitReason = cmp.Or(want.LinkInitReason, held.LinkInitReason)
	if want.LinkDownReason == 0 {
		held.LinkDownReason = 0
	}
	if want.NeighborLinkDownReason == 0 {
		held.NeighborLinkDownReason = 0
	}
	held.LinkWidthEnabled = cmp.Or(want.LinkWidthEnabled&held.LinkWidthSupported, held.LinkWidthEnabled)
	held.LinkWidthDowngradeEnabled = want.LinkWidthDowngradeEnabled & held.LinkWidthDowngradeSupported
	held.LinkSpeedEnabled = cmp.Or(want.LinkSpeedEnabled, held.LinkSpeedEnabled)
	held.CRCModeEnabled = cmp.Or(want.CRCModeEnabled&held.CRCModeSupported, held.CRCModeEnabled)
	held.OperationalVLs, held.VLHighLimit = cmp.Or(want.OperationalVLs, held.OperationalVLs), want.VLHighLimit
	copy(held.NeighborMTU[:held.VLCap], want.NeighborMTU[:])
	held.NeighborMTU[management] = max(want.NeighborMTU[management], min(mad.MTU2048, held.MTUCap))
	held.SMTrapQP, held.SAQP, held.PortErrorAction, held.ActiveOptimize = want.SMTrapQP, want.SAQP, want.PortErrorAction, want.ActiveOptimize
	if !p.node.isSwitch() {
		return // an HFI ignores the rest
	}
	held.PacketFormatsEnabled = cmp.Or(want.PacketFormatsEnabled, held.PacketFormatsEnabled)
	held.PKey8B, held.PKey10B, held.VLMarker = want.PKey8B, want.PKey10B, want.VLMarker
	held.FlowControlMask, held.VLPreemptingLimit, held.TransmitQueues = want.FlowControlMask, want.VLPreemptingLimit, want.TransmitQueues
	held.BufferUnits.VL15CreditRate = want.BufferUnits.VL15CreditRate
	flits, was := want.FlitControl, held.FlitControl
	flits.DistanceSupported, flits.DistanceEnabled = was.DistanceSupported, cmp.Or(flits.DistanceEnabled, was.DistanceEnabled)
	flits.MaxNestLevelRxSupported, flits.MaxSmallPacketLimit = was.MaxNestLevelRxSupported, was.MaxSmallPacketLimit
	held.FlitControl = flits
}

// checkStates refuses the changes of state that hardware does. Unlike on InfiniBand, a Set may repeat a
// state or fall short of it, and only the physical state takes a link down.
func (f *Fabric) checkStates(p *port, want mad.PortStates) mad.Status {
	from, to, physical := p.info.State, want.State, want.PhysicalState
	moves := physical != mad.PhysicalUnchanged && (physical != p.stlStates().PhysicalState || physical == mad.PhysicalPolling)
	var problem string
	switch {
	case moves && (p.num == 0 || to > mad.PortDown || physical != mad.PhysicalPolling && physical != mad.PhysicalDisabled):
		f.violate(p, "cannot be set to state %v with physical state %d", to, physical)
		return mad.StatusBadValue
	case to == mad.PortUnchanged, to == from, to == mad.PortArmed && from == mad.PortActive:
		return mad.StatusOK
	case to != from+1 || to == mad.PortInit || to > mad.PortActive:
		problem = "ports step from Init through Armed to Active, and go down by their physical state"
	case to == mad.PortArmed && !p.stl.info.IsSMConfigurationStarted:
		problem = "IsSMConfigurationStarted is clear"
	case to == mad.PortActive && !p.stlStates().NeighborNormal:
		if p.peer.info.State >= mad.PortArmed {
			return mad.StatusBadValue // no manager can know when the word arrives
		}
		problem = "NeighborNormal is clear"
	default:
		return mad.StatusOK
	}
	if !p.retrained || to == mad.PortDown { // or else the link may have changed behind its manager's back
		f.violate(p, "cannot go from %v to %v: %s", from, to, problem)
	}
	return mad.StatusBadValue
}

func (f *Fabric) setStates(p *port, want mad.PortStates) {
	switch {
	case want.PhysicalState == mad.PhysicalPolling, want.PhysicalState == mad.PhysicalDisabled:
		if p.disabled = want.PhysicalState == mad.PhysicalDisabled; !p.disabled && p.peer != nil {
			p.stl.info.LinkDownReason = mad.DownBounced
		}
		f.retrain(p)
	case want.State == mad.PortArmed && p.info.State == mad.PortInit && !p.node.isSwitch() && !p.lanesAgree():
		if !p.retrained {
			f.violate(p, "stays in Init, though it reports success: an HFI needs a lane for data, and buffer space for just the lanes that have an MTU")
		}
	case want.State > p.info.State:
		p.info.State = want.State
		f.checkReady(p)
		if stl := p.stl; want.State == mad.PortArmed && f.options.NeighborDelay > 0 {
			stl.arming = true
			f.loop.After(f.options.NeighborDelay, func() { stl.arming = false })
		}
	}
}

func (p *port) lanesAgree() bool {
	for vl := range p.stl.info.VLCap {
		if p.credited(vl) != (p.stl.info.NeighborMTU[vl] != 0) {
			return false
		}
	}
	return p.creditedLanes() > 0
}

// checkSTLReady notes what an Active link's traffic will suffer from.
func (f *Fabric) checkSTLReady(p *port) {
	near, far := p.stl, p.peer.stl
	if near.info.OperationalVLs != far.info.OperationalVLs {
		f.violate(p, "is Active with %d OperationalVLs, but its peer has %d", near.info.OperationalVLs, far.info.OperationalVLs)
	}
	if near.SCToVLt != far.SCToVLnt {
		f.violate(p, "is Active with an SCtoVLt map that its peer's SCtoVLnt does not mirror")
	}
	for sc := range uint8(len(near.SCToVLt)) {
		if p.carries(sc) {
			return
		}
	}
	f.violate(p, "is Active with no lane for data: each needs an SC, an MTU, a weight and buffer space")
}
