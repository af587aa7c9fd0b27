package mad

import "math/bits"

// Capabilities is a port's CapabilityMask. A switch reports it on port 0 only.
type Capabilities uint32

// The capabilities that Weft acts on.
const (
	CapIsSM             Capabilities = 1 << 1
	CapTrap             Capabilities = 1 << 3
	CapSLMapping        Capabilities = 1 << 6
	CapLEDInfo          Capabilities = 1 << 9
	CapExtendedSpeeds   Capabilities = 1 << 14
	CapMask2            Capabilities = 1 << 15
	CapDeviceManagement Capabilities = 1 << 19
	CapClientReregister Capabilities = 1 << 25
	CapMulticastFDBTop  Capabilities = 1 << 30
)

// Has reports whether c includes all of want.
func (c Capabilities) Has(want Capabilities) bool { return c&want == want }

// ExtendedSpeedsModifier is the bit of PortInfo's modifier that tells a port that its manager knows extended speeds.
const ExtendedSpeedsModifier = 1 << 31

// PortInfo describes and configures one port. The modifier is the port's number.
type PortInfo struct {
	MKey                  Key
	GIDPrefix             GUID
	LID, MasterSMLID      LID
	Capabilities          Capabilities
	LinkRoundTripLatency  uint32
	DiagCode              uint16
	MKeyLeasePeriod       uint16
	MKeyViolations        uint16
	PKeyViolations        uint16
	QKeyViolations        uint16
	MaxCreditHint         uint16
	Capabilities2         uint16
	LocalPortNum          uint8
	State                 PortState
	PhysicalState         PhysicalState
	LinkDownDefaultState  PhysicalState
	MKeyProtectBits       uint8
	LMC                   LMC
	MasterSMSL            SL
	NeighborMTU, MTUCap   MTU
	OperationalVLs, VLCap VLs

	LinkWidthEnabled, LinkWidthSupported, LinkWidthActive          Width
	LinkSpeedEnabled, LinkSpeedSupported, LinkSpeedActive          uint8 // bits: SDR, DDR, QDR
	LinkSpeedExtEnabled, LinkSpeedExtSupported, LinkSpeedExtActive uint8 // bits: FDR, EDR, HDR, NDR

	VLHighLimit, VLArbitrationHighCap, VLArbitrationLowCap    uint8
	PartitionEnforcementInbound, PartitionEnforcementOutbound bool
	FilterRawInbound, FilterRawOutbound                       bool

	InitType, InitTypeReply       uint8
	VLStallCount, HOQLife         uint8
	SubnetTimeout, RespTimeValue  uint8
	LocalPhyErrors, OverrunErrors uint8
	GUIDCap                       uint8
	ClientReregister              bool
	MulticastPKeyTrapSuppression  uint8
}

// Decode reads the attribute from b.
func (p *PortInfo) Decode(b []byte) { p.layout(reader(b)) }

// Encode writes the attribute to b.
func (p *PortInfo) Encode(b []byte) { p.layout(writer(b)) }

func (p *PortInfo) layout(c *cursor) {
	field(c, &p.MKey, 64)
	field(c, &p.GIDPrefix, 64)
	field(c, &p.LID, 16)
	field(c, &p.MasterSMLID, 16)
	field(c, &p.Capabilities, 32)
	field(c, &p.DiagCode, 16)
	field(c, &p.MKeyLeasePeriod, 16)
	field(c, &p.LocalPortNum, 8)
	field(c, &p.LinkWidthEnabled, 8)
	field(c, &p.LinkWidthSupported, 8)
	field(c, &p.LinkWidthActive, 8)
	field(c, &p.LinkSpeedSupported, 4)
	field(c, &p.State, 4)
	field(c, &p.PhysicalState, 4)
	field(c, &p.LinkDownDefaultState, 4)
	field(c, &p.MKeyProtectBits, 2)
	c.reserved(3)
	field(c, &p.LMC, 3)
	field(c, &p.LinkSpeedActive, 4)
	field(c, &p.LinkSpeedEnabled, 4)
	field(c, &p.NeighborMTU, 4)
	field(c, &p.MasterSMSL, 4)
	field(c, &p.VLCap, 4)
	field(c, &p.InitType, 4)
	field(c, &p.VLHighLimit, 8)
	field(c, &p.VLArbitrationHighCap, 8)
	field(c, &p.VLArbitrationLowCap, 8)
	field(c, &p.InitTypeReply, 4)
	field(c, &p.MTUCap, 4)
	field(c, &p.VLStallCount, 3)
	field(c, &p.HOQLife, 5)
	field(c, &p.OperationalVLs, 4)
	c.flag(&p.PartitionEnforcementInbound)
	c.flag(&p.PartitionEnforcementOutbound)
	c.flag(&p.FilterRawInbound)
	c.flag(&p.FilterRawOutbound)
	field(c, &p.MKeyViolations, 16)
	field(c, &p.PKeyViolations, 16)
	field(c, &p.QKeyViolations, 16)
	field(c, &p.GUIDCap, 8)
	c.flag(&p.ClientReregister)
	field(c, &p.MulticastPKeyTrapSuppression, 2)
	field(c, &p.SubnetTimeout, 5)
	c.reserved(3)
	field(c, &p.RespTimeValue, 5)
	field(c, &p.LocalPhyErrors, 4)
	field(c, &p.OverrunErrors, 4)
	field(c, &p.MaxCreditHint, 16)
	c.reserved(8)
	field(c, &p.LinkRoundTripLatency, 24)
	field(c, &p.Capabilities2, 16)
	field(c, &p.LinkSpeedExtActive, 4)
	field(c, &p.LinkSpeedExtSupported, 4)
	c.reserved(3)
	field(c, &p.LinkSpeedExtEnabled, 5)
}

// Speed is the speed in use. The extended field counts only if caps, the end port's, say so.
func (p *PortInfo) Speed(caps Capabilities) Speed {
	if caps.Has(CapExtendedSpeeds) && p.LinkSpeedExtActive != 0 {
		return FDR10 + Speed(bits.Len8(p.LinkSpeedExtActive))
	}
	return min(Speed(bits.Len8(p.LinkSpeedActive)), QDR)
}

// ForSet turns a reading into a Set that changes nothing. A Set writes every
// field, and echoing some is illegal (LinkUp) or an order (ClientReregister).
func (p PortInfo) ForSet() PortInfo {
	p.State, p.PhysicalState, p.LinkDownDefaultState = PortUnchanged, PhysicalUnchanged, PhysicalPolling
	p.LinkWidthEnabled, p.LinkSpeedEnabled, p.LinkSpeedExtEnabled = 0, 0, 0
	p.ClientReregister = false
	return p
}
