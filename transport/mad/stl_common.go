package mad

import "math/bits"

// Portable is an attribute that means the same in both dialects, and differs only in layout.
type Portable interface {
	Decode([]byte)
	Encode([]byte)
	DecodeSTL([]byte)
	EncodeSTL([]byte)
}

// Decode reads an attribute in the dialect's layout.
func (d Dialect) Decode(attribute Portable, b []byte) {
	if d == OmniPath {
		attribute.DecodeSTL(b)
	} else {
		attribute.Decode(b)
	}
}

// Encode returns an attribute in the dialect's layout, followed by zeros.
func (d Dialect) Encode(attribute Portable) []byte {
	b := make([]byte, STLNoticeSize) // the longest
	if d == OmniPath {
		attribute.EncodeSTL(b)
		return b
	}
	attribute.Encode(b)
	return b[:DataSize]
}

// Mirror copies a field one way or the other, so that one list of fields serves both directions.
func Mirror[T any](leftward bool, left, right *T) {
	if leftward {
		*left = *right
	} else {
		*right = *left
	}
}

// stlGranted are capabilities that every Omni-Path port has, and none announces.
const stlGranted = CapClientReregister | CapMulticastFDBTop | CapLEDInfo

// Common says in InfiniBand's words what the dialects share. Of what Omni-Path keeps for each lane,
// it gives the largest MTU and the first lane's lifetimes.
func (p *STLPortInfo) Common() PortInfo {
	c := PortInfo{
		Capabilities: p.Capabilities | stlGranted, LocalPortNum: p.LocalPortNum, LinkWidthActive: p.LinkWidthActive.Widest(),
		MTUCap: p.MTUCap, VLCap: vlsWithin(p.VLCap), OperationalVLs: vlsWithin(p.OperationalVLs),
		VLHighLimit: uint8(min(p.VLHighLimit, 0xff)), VLArbitrationHighCap: p.VLArbitrationHighCap, VLArbitrationLowCap: p.VLArbitrationLowCap,
		VLStallCount: p.TransmitQueues[0].VLStallCount, HOQLife: p.TransmitQueues[0].HOQLife,
	}
	for _, mtu := range p.NeighborMTU[:ManagementVL] {
		c.NeighborMTU = max(c.NeighborMTU, mtu)
	}
	p.mirror(false, &c)
	return c
}

// SetCommon takes over from c what a Set may change, but for what Omni-Path keeps for each lane.
func (p *STLPortInfo) SetCommon(c *PortInfo) {
	p.OperationalVLs, p.VLHighLimit = uint8(c.OperationalVLs.Count()), uint16(c.VLHighLimit)
	p.mirror(true, c)
}

func (p *STLPortInfo) mirror(set bool, c *PortInfo) {
	Mirror(set, &p.State, &c.State)
	Mirror(set, &p.PhysicalState, &c.PhysicalState)
	Mirror(set, &p.LID, &c.LID)
	Mirror(set, &p.LMC, &c.LMC)
	Mirror(set, &p.MasterSMLID, &c.MasterSMLID)
	Mirror(set, &p.MasterSMSL, &c.MasterSMSL)
	Mirror(set, &p.GIDPrefix, &c.GIDPrefix)
	Mirror(set, &p.SubnetTimeout, &c.SubnetTimeout)
	Mirror(set, &p.ClientReregister, &c.ClientReregister)
	Mirror(set, &p.MKey, &c.MKey)
	Mirror(set, &p.MKeyProtectBits, &c.MKeyProtectBits)
	Mirror(set, &p.MKeyLeasePeriod, &c.MKeyLeasePeriod)
	Mirror(set, &p.PartitionEnforcementInbound, &c.PartitionEnforcementInbound)
	Mirror(set, &p.PartitionEnforcementOutbound, &c.PartitionEnforcementOutbound)
}

// ManagementVL is the lane of SMPs, and on Omni-Path their channel too.
const ManagementVL = 15

// vlsWithin is the largest of InfiniBand's numbers of lanes that a count covers.
func vlsWithin(count uint8) VLs {
	if count >= 15 {
		return VLs15
	}
	return VLs(bits.Len8(count))
}

// Common says in InfiniBand's words what the dialects share.
func (s *STLSwitchInfo) Common() SwitchInfo {
	enforces := s.PartitionEnforcementCap > 0
	return SwitchInfo{
		LinearFDBCap: s.LinearFDBCap, MulticastFDBCap: s.MulticastFDBCap, LinearFDBTop: s.LinearFDBTop,
		MulticastFDBTop: max(s.MulticastFDBTop, MinMulticastLID-1), // zero forwards none here, and all on InfiniBand
		LifeTimeValue:   s.LifeTimeValue, PortStateChange: s.PortStateChange, EnhancedPort0: s.EnhancedPort0,
		PartitionEnforcementCap: s.PartitionEnforcementCap, InboundEnforcementCap: enforces, OutboundEnforcementCap: enforces,
	}
}

// SetCommon takes over from c what a Set may change.
func (s *STLSwitchInfo) SetCommon(c *SwitchInfo) {
	s.LinearFDBTop, s.MulticastFDBTop, s.LifeTimeValue, s.PortStateChange = c.LinearFDBTop, c.MulticastFDBTop, c.LifeTimeValue, c.PortStateChange
	if s.MulticastFDBTop < MinMulticastLID {
		s.MulticastFDBTop = 0
	}
}
