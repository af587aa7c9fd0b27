package sim

import (
	"cmp"
	"fmt"

	"github.com/weft-fabric/weft/transport/mad"
)

// In a Set, these enable all that is supported, or no extended speed.
const (
	allWidths        = 0xff
	allSpeeds        = 0x0f
	allExtended      = 0x1f
	noExtendedSpeeds = 0x1e
)

// read is p's PortInfo, as told to someone who came in at the given port.
func (p *port) read(in *port) mad.PortInfo {
	info := p.info
	info.LocalPortNum = in.num
	if p.manager() != nil {
		info.Capabilities |= mad.CapIsSM
	}
	return info
}

func (f *Fabric) portInfo(r request) (status mad.Status) {
	num, p := r.Modifier&^mad.ExtendedSpeedsModifier, r.in
	if num != 0 || r.node.isSwitch() {
		if p = r.node.port(num); p == nil {
			return f.reject(r, "it has no port %d", num)
		}
	}
	// Only an end port's first reading can tell a manager that the bit is due.
	knows := r.set || r.fromManager && !p.isEnd()
	if knows && r.Modifier&mad.ExtendedSpeedsModifier == 0 && p.end().info.Capabilities.Has(mad.CapExtendedSpeeds) {
		f.violate(p, "has extended speeds, but was sent PortInfo without bit 31 of the modifier")
	}
	var want mad.PortInfo
	if r.set {
		want.Decode(r.data)
		status = f.setPortInfo(p, &want)
	}
	info := p.read(r.in)
	info.ClientReregister = want.ClientReregister // there for a careless manager to echo
	if r.hidesKey(p) {
		info.MKey = 0
	}
	info.Encode(r.data)
	return status
}

func (r request) hidesKey(p *port) bool {
	return !r.set && p.info.MKeyProtectBits == 1 && mad.SMP(r.mad).MKey() != p.info.MKey
}

// setPortInfo applies all of a Set, or none of it.
func (f *Fabric) setPortInfo(p *port, want *mad.PortInfo) mad.Status {
	if problem := cmp.Or(p.checkAddress(want), p.checkLink(want)); problem != "" {
		f.violate(p, "refused a Set of PortInfo: %s", problem)
		return mad.StatusBadValue
	}
	if !p.mayEnter(want.State) {
		// A retry repeats a state, and a link may have changed behind its manager's back.
		if want.State > p.info.State && !p.retrained {
			f.violate(p, "cannot go from %v to %v: ports step through Armed, and Active needs the peer Armed", p.info.State, want.State)
		}
		return mad.StatusBadValue
	}
	if p.isEnd() {
		p.setAddress(want)
	}
	if !p.isBase() {
		p.setLink(want)
	}
	if want.PhysicalState != mad.PhysicalUnchanged {
		p.disabled = want.PhysicalState != mad.PhysicalPolling
	}
	if want.State == mad.PortDown || want.PhysicalState != mad.PhysicalUnchanged {
		f.retrain(p)
	} else if want.State != mad.PortUnchanged {
		p.info.State = want.State
		f.checkReady(p)
	}
	return mad.StatusOK
}

func (p *port) checkAddress(want *mad.PortInfo) (problem string) {
	switch {
	case want.ClientReregister && !p.info.Capabilities.Has(mad.CapClientReregister):
		return "it does not support ClientReregister"
	case !p.isEnd():
		return ""
	case want.LID > mad.MaxUnicastLID && want.LID != p.info.LID:
		return fmt.Sprintf("LID %d is not a unicast LID", want.LID)
	case want.MasterSMLID > mad.MaxUnicastLID:
		return fmt.Sprintf("MasterSMLID %d is not a unicast LID", want.MasterSMLID)
	case p.isBase() && want.LMC != 0:
		return "a base port 0 takes no LMC"
	case want.LID%want.LMC.Count() != 0:
		return fmt.Sprintf("LID %d is not aligned for LMC %d", want.LID, want.LMC)
	}
	return ""
}

func (p *port) checkLink(want *mad.PortInfo) (problem string) {
	held := &p.info
	switch {
	case want.PhysicalState > mad.PhysicalDisabled:
		return fmt.Sprintf("PhysicalState %d cannot be written", want.PhysicalState)
	case p.num == 0 && want.PhysicalState != mad.PhysicalUnchanged:
		return "port 0 has no physical state"
	case p.isBase() && want.State != mad.PortUnchanged:
		return "a base port 0 takes no state changes"
	case p.isBase():
		return ""
	case want.State == mad.PortInit || want.State > mad.PortActive:
		return fmt.Sprintf("PortState %v cannot be written", want.State)
	case want.LinkDownDefaultState > mad.PhysicalPolling:
		return fmt.Sprintf("LinkDownDefaultState %d is neither Sleep nor Polling", want.LinkDownDefaultState)
	case want.NeighborMTU == 0 || want.NeighborMTU > held.MTUCap:
		return fmt.Sprintf("NeighborMTU %v is outside its range, which ends at %v", want.NeighborMTU, held.MTUCap)
	case want.OperationalVLs > held.VLCap:
		return fmt.Sprintf("OperationalVLs %v is beyond its %v", want.OperationalVLs, held.VLCap)
	case want.LinkWidthEnabled != allWidths && want.LinkWidthEnabled&^held.LinkWidthSupported != 0,
		want.LinkSpeedEnabled != allSpeeds && want.LinkSpeedEnabled&^held.LinkSpeedSupported != 0,
		want.LinkSpeedExtEnabled < noExtendedSpeeds && want.LinkSpeedExtEnabled&^held.LinkSpeedExtSupported != 0:
		return "it does not support the widths or speeds to be enabled"
	}
	return ""
}

func (p *port) mayEnter(state mad.PortState) bool {
	switch state {
	case mad.PortArmed:
		return p.info.State == mad.PortInit
	case mad.PortActive:
		return p.info.State == mad.PortArmed && (p.peer == nil || p.peer.info.State >= mad.PortArmed)
	}
	return true
}

func (p *port) setAddress(want *mad.PortInfo) {
	held := &p.info
	held.MKey, held.MKeyProtectBits, held.MKeyLeasePeriod = want.MKey, want.MKeyProtectBits, want.MKeyLeasePeriod
	held.GIDPrefix, held.LID, held.LMC = want.GIDPrefix, want.LID, want.LMC
	held.MasterSMLID, held.MasterSMSL, held.SubnetTimeout = want.MasterSMLID, want.MasterSMSL, want.SubnetTimeout
	held.MKeyViolations, held.PKeyViolations, held.QKeyViolations = want.MKeyViolations, want.PKeyViolations, want.QKeyViolations
	held.MulticastPKeyTrapSuppression, held.InitTypeReply = want.MulticastPKeyTrapSuppression, want.InitTypeReply
	if want.ClientReregister {
		p.hosted().reregistrations++
	}
}

func (p *port) setLink(want *mad.PortInfo) {
	held := &p.info
	held.NeighborMTU, held.OperationalVLs = want.NeighborMTU, cmp.Or(want.OperationalVLs, held.OperationalVLs)
	held.LinkDownDefaultState = cmp.Or(want.LinkDownDefaultState, held.LinkDownDefaultState)
	held.LinkWidthEnabled = cmp.Or(want.LinkWidthEnabled&held.LinkWidthSupported, held.LinkWidthEnabled)
	held.LinkSpeedEnabled = cmp.Or(want.LinkSpeedEnabled&held.LinkSpeedSupported, held.LinkSpeedEnabled)
	if want.LinkSpeedExtEnabled == noExtendedSpeeds {
		held.LinkSpeedExtEnabled = 0
	} else {
		held.LinkSpeedExtEnabled = cmp.Or(want.LinkSpeedExtEnabled&allExtended&held.LinkSpeedExtSupported, held.LinkSpeedExtEnabled)
	}
	held.VLHighLimit, held.LocalPhyErrors, held.OverrunErrors = want.VLHighLimit, want.LocalPhyErrors, want.OverrunErrors
	held.VLStallCount, held.HOQLife = want.VLStallCount, want.HOQLife
	if !p.isEnd() {
		held.PartitionEnforcementInbound = want.PartitionEnforcementInbound
		held.PartitionEnforcementOutbound = want.PartitionEnforcementOutbound
	}
}

// checkReady notes what a port accepts on its way to Active, and traffic then suffers from.
func (f *Fabric) checkReady(p *port) {
	if p.isEnd() && !p.info.LID.IsUnicast() {
		f.violate(p, "is %v without a LID", p.info.State)
	}
	if p.peer == nil || p.info.State != mad.PortActive {
		return
	}
	if p.stl != nil {
		f.checkSTLReady(p)
		return
	}
	near, far := &p.info, &p.peer.info
	if near.NeighborMTU != far.NeighborMTU {
		f.violate(p, "is Active with NeighborMTU %v, but its peer has %v", near.NeighborMTU, far.NeighborMTU)
	}
	if near.OperationalVLs != far.OperationalVLs {
		f.violate(p, "is Active with OperationalVLs %v, but its peer has %v", near.OperationalVLs, far.OperationalVLs)
	}
}
