package mad

import "math/bits"

// STLWidths is a set of link widths, as Omni-Path codes it. In a Set, the empty one leaves a field alone.
type STLWidths uint16

// The widths.
const (
	STLWidth1x STLWidths = 1 << iota
	STLWidth2x
	STLWidth3x
	STLWidth4x
)

var stlWidths = [...]Width{0, Width1x, Width2x, Width3x, Width4x}

// Widest is the widest of the set, or 0 if it is empty.
func (w STLWidths) Widest() Width { return stlWidths[bits.Len16(uint16(w&0xf))] }

// STL is the set that holds just w, or the empty one if Omni-Path has no such width.
func (w Width) STL() STLWidths { return STLWidths(1<<w.Lanes()>>1) & 0xf }

// STLSpeeds is a set of lane speeds, as Omni-Path codes it. In a Set, the empty one leaves a field alone.
type STLSpeeds uint16

// The speeds.
const (
	STLSpeed12G STLSpeeds = 1 << iota
	STLSpeed25G
)

// Fastest is the fastest of the set, or 0 if it is empty.
func (s STLSpeeds) Fastest() Speed { return [...]Speed{0, Speed12G, Speed25G, Speed25G}[s&3] }

// STL is the set that holds just s, or the empty one if Omni-Path has no such speed.
func (s Speed) STL() STLSpeeds {
	if s != Speed12G && s != Speed25G {
		return 0
	}
	return 1 << (s - Speed12G)
}

// PhysicalOffline is where an Omni-Path port rests while it has no cable, and between attempts to train.
const PhysicalOffline PhysicalState = 9

// LinkInitReason tells a host's administrator why its port is still in Init.
type LinkInitReason uint8

// The reasons. In a Set, zero leaves the reason alone.
const (
	InitLinkUp                 LinkInitReason = 1
	InitFlapping               LinkInitReason = 2
	InitOutsidePolicy          LinkInitReason = 8
	InitQuarantined            LinkInitReason = 9
	InitInsufficientCapability LinkInitReason = 10
)

var linkInitReasonNames = names[LinkInitReason]{
	InitLinkUp: "link up", InitFlapping: "flapping", InitOutsidePolicy: "outside policy",
	InitQuarantined: "quarantined", InitInsufficientCapability: "insufficient capability",
}

func (r LinkInitReason) String() string { return linkInitReasonNames.of(r) }

// LinkDownReason tells why a link last went down.
type LinkDownReason uint8

// The reasons that a manager gives or acts on.
const (
	DownUnknown         LinkDownReason = 33
	DownReboot          LinkDownReason = 35
	DownNeighborUnknown LinkDownReason = 36
	DownBounced         LinkDownReason = 39 // by the manager
	DownSpeedPolicy     LinkDownReason = 40
	DownWidthPolicy     LinkDownReason = 41
	DownDisconnected    LinkDownReason = 49
	DownDisabled        LinkDownReason = 61 // by the manager
)

// Some reasons for which a port is Offline or Disabled.
const (
	OfflineNoCable  = 2
	OfflineDisabled = 13 // by the manager
)

// PacketFormats is a set of Omni-Path's link headers. In a Set, the empty one leaves a field alone.
type PacketFormats uint16

// The packet formats. 9B is InfiniBand's header, with 16-bit LIDs.
const (
	Format8B PacketFormats = 1 << iota
	Format9B
	Format10B
	Format16B
)

// PortStates is the word that PortInfo and PortStateInfo share. A Set writes only State and PhysicalState.
type PortStates struct {
	State                    PortState
	PhysicalState            PhysicalState
	OfflineDisabledReason    uint8
	NeighborNormal           bool // the far end is Armed or Active, without which this one cannot become Active
	IsSMConfigurationStarted bool // raised by STLStartConfiguration, and cleared when the link goes down
	LEDEnabled               bool
}

func (s *PortStates) layout(c *cursor) {
	c.reserved(9)
	c.flag(&s.LEDEnabled)
	c.flag(&s.IsSMConfigurationStarted)
	c.flag(&s.NeighborNormal)
	field(c, &s.OfflineDisabledReason, 4)
	c.reserved(8)
	field(c, &s.PhysicalState, 4)
	field(c, &s.State, 4)
}

// PortStateInfo is the state of one port in brief, so that a whole switch fits in one SMP.
type PortStateInfo struct {
	PortStates
	LinkWidthDowngradeTxActive, LinkWidthDowngradeRxActive STLWidths
}

// Decode reads one port's part of the attribute from b.
func (p *PortStateInfo) Decode(b []byte) { p.layout(reader(b)) }

// Encode writes one port's part of the attribute to b.
func (p *PortStateInfo) Encode(b []byte) { p.layout(writer(b)) }

func (p *PortStateInfo) layout(c *cursor) {
	p.PortStates.layout(c)
	field(c, &p.LinkWidthDowngradeTxActive, 16)
	field(c, &p.LinkWidthDowngradeRxActive, 16)
}
