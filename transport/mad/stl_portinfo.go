package mad

// STLCapabilities is an Omni-Path port's CapabilityMask3.
type STLCapabilities uint16

// The capabilities.
const (
	CapVLr              STLCapabilities = 1 << 0
	CapVLMarker         STLCapabilities = 1 << 1
	CapSharedGroupSpace STLCapabilities = 1 << 2
	CapSharedSpace      STLCapabilities = 1 << 3
	CapPassThrough      STLCapabilities = 1 << 4
	CapAddrRangeConfig  STLCapabilities = 1 << 5
	CapAsyncSCToVL      STLCapabilities = 1 << 6
	CapSnoop            STLCapabilities = 1 << 7
	CapMaxLID           STLCapabilities = 1 << 12
)

// Has reports whether c includes all of want.
func (c STLCapabilities) Has(want STLCapabilities) bool { return c&want == want }

// The port types that matter to a manager. Only a standard port has a cable to read.
const (
	PortTypeDisconnected = 1
	PortTypeFixed        = 2
	PortTypeStandard     = 4
)

// The values of NeighborNodeType.
const (
	NeighborHFI    = 0
	NeighborSwitch = 1
)

// LinkModeSTL is the one link mode there is.
const LinkModeSTL = 4

// STLVLs is the number of lanes that Omni-Path's tables have room for. Lane 15 carries management, as on InfiniBand.
const STLVLs = 32

// FlitControl says how packets of different lanes may interleave and preempt each other on a link.
type FlitControl struct {
	DistanceSupported, DistanceEnabled             uint8
	MaxNestLevelTxEnabled, MaxNestLevelRxSupported uint8
	MinInitial, MinTail                            uint16
	LargePacketLimit, SmallPacketLimit             uint8
	MaxSmallPacketLimit, PreemptionLimit           uint8
}

// BufferUnits gives the units of a port's receive buffer. A Set writes only VL15CreditRate.
type BufferUnits struct {
	VL15Init                               uint16
	VL15CreditRate, CreditAck, BufferAlloc uint8 // a unit is 8<<BufferAlloc bytes
}

// TransmitQueue limits how long a lane's packets may wait.
type TransmitQueue struct{ VLStallCount, HOQLife uint8 }

// STLPortInfo describes and configures one Omni-Path port. The modifier is STLPorts.
//
// On a switch port that faces an HFI, LID and LMC are the source LIDs that the port lets in. PermissiveLID lets in any.
type STLPortInfo struct {
	PortStates
	LID, MasterSMLID, MaxLID LID
	LMC                      LMC
	MasterSMSL               SL
	GIDPrefix                GUID
	LocalPortNum, PortType   uint8
	Capabilities             Capabilities
	Capabilities3            STLCapabilities
	DiagCode                 uint16
	IPv6                     [16]byte
	IPv4                     [4]byte

	MKey                                           Key
	MKeyProtectBits                                uint8
	MKeyLeasePeriod                                uint16
	MKeyViolations, PKeyViolations, QKeyViolations uint16
	PKey8B, PKey10B                                PKey // the keys that packets of these formats imply

	PartitionEnforcementInbound, PartitionEnforcementOutbound bool

	SMTrapQP, SAQP                uint32
	ClientReregister              bool
	MulticastPKeyTrapSuppression  uint8
	SubnetTimeout, RespTimeValue  uint8
	CollectiveMask, MulticastMask uint8

	// The link's hardware learns these while it trains, so software at the far end cannot forge them.
	NeighborNodeGUID                    GUID
	NeighborPortNum, NeighborNodeType   uint8
	MgmtAllowed, NeighborFWAuthenBypass bool

	LinkInitReason                         LinkInitReason
	LinkDownReason, NeighborLinkDownReason LinkDownReason

	LinkSpeedSupported, LinkSpeedEnabled, LinkSpeedActive  STLSpeeds
	LinkWidthSupported, LinkWidthEnabled, LinkWidthActive  STLWidths
	LinkWidthDowngradeSupported, LinkWidthDowngradeEnabled STLWidths
	LinkWidthDowngradeTxActive, LinkWidthDowngradeRxActive STLWidths
	LinkModeSupported, LinkModeEnabled, LinkModeActive     uint8
	CRCModeSupported, CRCModeEnabled, CRCModeActive        uint8
	PacketFormatsSupported, PacketFormatsEnabled           PacketFormats

	ActiveOptimize, PassThrough, VLMarker, TrapQuery16B bool
	PassThroughEgressPort                               uint8
	PassThroughDRControl                                bool
	BundleNextPort, BundleLane                          uint8
	PortErrorAction                                     uint32 // a bit for each error that takes the link down

	VLCap, OperationalVLs                                   uint8 // counts, not InfiniBand's codes
	VLPreemptCap, VLArbitrationHighCap, VLArbitrationLowCap uint8
	VLHighLimit, VLPreemptingLimit                          uint16
	FlowControlMask                                         uint32
	MTUCap                                                  MTU
	NeighborMTU                                             [STLVLs]MTU
	TransmitQueues                                          [STLVLs]TransmitQueue
	FlitControl                                             FlitControl
	BufferUnits                                             BufferUnits
	OverallBufferSpace                                      uint16

	ReplayBufferDepth, ReplayWireDepth         uint8
	ReplayBufferDepthHigh, ReplayWireDepthHigh uint8
}

// Decode reads one port's part of the attribute from b.
func (p *STLPortInfo) Decode(b []byte) { p.layout(reader(b)) }

// Encode writes one port's part of the attribute to b.
func (p *STLPortInfo) Encode(b []byte) { p.layout(writer(b)) }

func (p *STLPortInfo) layout(c *cursor) {
	p.subnetLayout(c)
	p.linkLayout(c)
	p.managerLayout(c)
	p.hardwareLayout(c)
}

func (p *STLPortInfo) subnetLayout(c *cursor) {
	c.wideLID(&p.LID)
	field(c, &p.FlowControlMask, 32)
	field(c, &p.VLPreemptCap, 8)
	c.reserved(3)
	field(c, &p.VLCap, 5)
	field(c, &p.VLHighLimit, 16)
	field(c, &p.VLPreemptingLimit, 16)
	field(c, &p.VLArbitrationHighCap, 8)
	field(c, &p.VLArbitrationLowCap, 8)
	p.PortStates.layout(c)
	c.reserved(4)
	field(c, &p.PortType, 4)
	c.reserved(2)
	field(c, &p.CollectiveMask, 3)
	field(c, &p.MulticastMask, 3)
	field(c, &p.MKeyProtectBits, 2)
	c.reserved(2)
	field(c, &p.LMC, 4)
	c.reserved(3)
	field(c, &p.MasterSMSL, 5)
	field(c, &p.LinkInitReason, 4)
	c.flag(&p.PartitionEnforcementInbound)
	c.flag(&p.PartitionEnforcementOutbound)
	c.reserved(5)
	field(c, &p.OperationalVLs, 5)
	field(c, &p.PKey8B, 16)
	field(c, &p.PKey10B, 16)
	field(c, &p.MKeyViolations, 16)
	field(c, &p.PKeyViolations, 16)
	field(c, &p.QKeyViolations, 16)
	c.reserved(8)
	field(c, &p.SMTrapQP, 24)
	c.reserved(8)
	field(c, &p.SAQP, 24)
	field(c, &p.NeighborPortNum, 8)
	field(c, &p.LinkDownReason, 8)
	field(c, &p.NeighborLinkDownReason, 8)
	c.flag(&p.ClientReregister)
	field(c, &p.MulticastPKeyTrapSuppression, 2)
	field(c, &p.SubnetTimeout, 5)
}

func (p *STLPortInfo) linkLayout(c *cursor) {
	field(c, &p.LinkSpeedSupported, 16)
	field(c, &p.LinkSpeedEnabled, 16)
	field(c, &p.LinkSpeedActive, 16)
	field(c, &p.LinkWidthSupported, 16)
	field(c, &p.LinkWidthEnabled, 16)
	field(c, &p.LinkWidthActive, 16)
	field(c, &p.LinkWidthDowngradeSupported, 16)
	field(c, &p.LinkWidthDowngradeEnabled, 16)
	field(c, &p.LinkWidthDowngradeTxActive, 16)
	field(c, &p.LinkWidthDowngradeRxActive, 16)
	c.reserved(1)
	field(c, &p.LinkModeSupported, 5)
	field(c, &p.LinkModeEnabled, 5)
	field(c, &p.LinkModeActive, 5)
	c.reserved(4)
	field(c, &p.CRCModeSupported, 4)
	field(c, &p.CRCModeEnabled, 4)
	field(c, &p.CRCModeActive, 4)
	c.reserved(9)
	c.flag(&p.ActiveOptimize)
	c.flag(&p.PassThrough)
	c.flag(&p.VLMarker)
	c.reserved(2)
	c.flag(&p.TrapQuery16B)
	c.reserved(1)
	field(c, &p.PacketFormatsSupported, 16)
	field(c, &p.PacketFormatsEnabled, 16)
	f := &p.FlitControl
	c.reserved(2)
	field(c, &f.DistanceSupported, 2)
	field(c, &f.DistanceEnabled, 2)
	field(c, &f.MaxNestLevelTxEnabled, 5)
	field(c, &f.MaxNestLevelRxSupported, 5)
	field(c, &f.MinInitial, 16)
	field(c, &f.MinTail, 16)
	field(c, &f.LargePacketLimit, 8)
	field(c, &f.SmallPacketLimit, 8)
	field(c, &f.MaxSmallPacketLimit, 8)
	field(c, &f.PreemptionLimit, 8)
}

func (p *STLPortInfo) managerLayout(c *cursor) {
	field(c, &p.MaxLID, 32)
	field(c, &p.PortErrorAction, 32)
	field(c, &p.PassThroughEgressPort, 8)
	c.reserved(7)
	c.flag(&p.PassThroughDRControl)
	field(c, &p.MKeyLeasePeriod, 16)
	c.reserved(9)
	field(c, &p.BufferUnits.VL15Init, 12)
	field(c, &p.BufferUnits.VL15CreditRate, 5)
	field(c, &p.BufferUnits.CreditAck, 3)
	field(c, &p.BufferUnits.BufferAlloc, 3)
	c.reserved(16)
	field(c, &p.BundleNextPort, 8)
	field(c, &p.BundleLane, 8)
	field(c, &p.MasterSMLID, 32)
	field(c, &p.MKey, 64)
	field(c, &p.GIDPrefix, 64)
	each(c, p.NeighborMTU[:], 4)
	for vl := range p.TransmitQueues {
		field(c, &p.TransmitQueues[vl].VLStallCount, 3)
		field(c, &p.TransmitQueues[vl].HOQLife, 5)
	}
}

func (p *STLPortInfo) hardwareLayout(c *cursor) {
	c.octets(p.IPv6[:])
	c.octets(p.IPv4[:])
	c.reserved(96)
	field(c, &p.NeighborNodeGUID, 64)
	field(c, &p.Capabilities, 32)
	c.reserved(16)
	field(c, &p.Capabilities3, 16)
	c.reserved(32)
	field(c, &p.OverallBufferSpace, 16)
	field(c, &p.ReplayBufferDepthHigh, 8)
	field(c, &p.ReplayWireDepthHigh, 8)
	field(c, &p.DiagCode, 16)
	field(c, &p.ReplayBufferDepth, 8)
	field(c, &p.ReplayWireDepth, 8)
	c.reserved(4)
	c.flag(&p.MgmtAllowed)
	c.flag(&p.NeighborFWAuthenBypass)
	field(c, &p.NeighborNodeType, 2)
	c.reserved(4)
	field(c, &p.MTUCap, 4)
	c.reserved(3)
	field(c, &p.RespTimeValue, 5)
	field(c, &p.LocalPortNum, 8)
	c.reserved(16)
}

// StateInfo is what PortStateInfo says of the port.
func (p *STLPortInfo) StateInfo() PortStateInfo {
	return PortStateInfo{p.PortStates, p.LinkWidthDowngradeTxActive, p.LinkWidthDowngradeRxActive}
}

// ForSet turns a reading into a Set that changes nothing, as PortInfo.ForSet does.
func (p STLPortInfo) ForSet() STLPortInfo {
	p.State, p.PhysicalState, p.LinkInitReason = PortUnchanged, PhysicalUnchanged, 0
	p.LinkSpeedEnabled, p.LinkWidthEnabled = 0, 0 // not LinkWidthDowngradeEnabled, where 0 forbids a downgrade
	p.LinkModeEnabled, p.CRCModeEnabled = 0, 0
	p.ClientReregister = false
	return p
}
