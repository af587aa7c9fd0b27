package mad

// VendorIntel is the VendorID of Omni-Path's first devices.
const VendorIntel = 0x001175

// HFIPort is the GUID that a port of the HFI with node GUID g must have. Two bits of it number the port.
func (g GUID) HFIPort(num uint8) GUID { return g&^(3<<30) | GUID((num-1)&3)<<30 }

// DecodeSTL reads Omni-Path's form of the attribute from b.
func (n *NodeInfo) DecodeSTL(b []byte) { n.stlLayout(reader(b)) }

// EncodeSTL writes Omni-Path's form of the attribute to b.
func (n *NodeInfo) EncodeSTL(b []byte) { n.stlLayout(writer(b)) }

func (n *NodeInfo) stlLayout(c *cursor) {
	n.kind(c)
	c.reserved(32)
	n.identity(c)
}

// DecodeSTL reads Omni-Path's form of the attribute from b.
func (s *SMInfo) DecodeSTL(b []byte) { s.stlLayout(reader(b)) }

// EncodeSTL writes Omni-Path's form of the attribute to b.
func (s *SMInfo) EncodeSTL(b []byte) { s.stlLayout(writer(b)) }

func (s *SMInfo) stlLayout(c *cursor) {
	field(c, &s.GUID, 64)
	field(c, &s.SMKey, 64)
	field(c, &s.ActCount, 32)
	field(c, &s.ElapsedTime, 32)
	field(c, &s.Priority, 4)
	field(c, &s.ElevatedPriority, 4)
	field(c, &s.InitialPriority, 4)
	field(c, &s.State, 4)
}

// DecodeSTL reads Omni-Path's form of the attribute from b: the same bit, for each port that the modifier counts.
func (l *LEDInfo) DecodeSTL(b []byte) { l.Decode(b) }

// EncodeSTL writes Omni-Path's form of the attribute to b.
func (l *LEDInfo) EncodeSTL(b []byte) { l.Encode(b) }

// STLSwitchCapabilities is an Omni-Path switch's CapabilityMask.
type STLSwitchCapabilities uint16

// The capabilities of a switch.
const (
	SwitchCapAdaptiveRouting STLSwitchCapabilities = 1 << 0
	SwitchCapAddrRangeConfig STLSwitchCapabilities = 1 << 2
	SwitchCapExtendedSCToSC  STLSwitchCapabilities = 1 << 3
)

// RoutingModeLinear is the one routing mode there is. In a Set, zero leaves the mode alone.
const RoutingModeLinear = 1

// AdaptiveRouting says whether and how eagerly a switch moves a LID to another port of its group.
type AdaptiveRouting struct {
	Enable, Pause, LostRoutesOnly   bool
	Algorithm, Frequency, Threshold uint8
}

// STLSwitchInfo describes and configures an Omni-Path switch.
type STLSwitchInfo struct {
	LinearFDBCap, PortGroupFDBCap, MulticastFDBCap, CollectiveCap uint32
	LinearFDBTop, MulticastFDBTop, CollectiveTop                  LID

	IPv6 [16]byte
	IPv4 [4]byte

	LifeTimeValue           uint8
	PortStateChange         bool // writing true clears it
	PartitionEnforcementCap uint16
	EnhancedPort0           bool

	PortGroupCap, PortGroupTop               uint8 // counts of groups
	RoutingModeSupported, RoutingModeEnabled uint8
	CollectiveMask, MulticastMask            uint8 // how many top bits of a LID mark these ranges

	AdaptiveRouting        AdaptiveRouting
	Capabilities           STLSwitchCapabilities
	CollectiveCapabilities uint16
}

// Decode reads the attribute from b.
func (s *STLSwitchInfo) Decode(b []byte) { s.layout(reader(b)) }

// Encode writes the attribute to b.
func (s *STLSwitchInfo) Encode(b []byte) { s.layout(writer(b)) }

func (s *STLSwitchInfo) layout(c *cursor) {
	field(c, &s.LinearFDBCap, 32)
	field(c, &s.PortGroupFDBCap, 32)
	field(c, &s.MulticastFDBCap, 32)
	field(c, &s.LinearFDBTop, 32)
	c.wideLID(&s.MulticastFDBTop)
	field(c, &s.CollectiveCap, 32)
	field(c, &s.CollectiveTop, 32)
	c.reserved(32)
	c.octets(s.IPv6[:])
	c.octets(s.IPv4[:])
	c.reserved(120)
	field(c, &s.LifeTimeValue, 5)
	c.flag(&s.PortStateChange)
	c.reserved(18)
	field(c, &s.PartitionEnforcementCap, 16)
	field(c, &s.PortGroupCap, 8)
	field(c, &s.PortGroupTop, 8)
	field(c, &s.RoutingModeSupported, 8)
	field(c, &s.RoutingModeEnabled, 8)
	c.reserved(4)
	c.flag(&s.EnhancedPort0)
	c.reserved(5)
	field(c, &s.CollectiveMask, 3)
	field(c, &s.MulticastMask, 3)
	c.flag(&s.AdaptiveRouting.Enable)
	c.flag(&s.AdaptiveRouting.Pause)
	field(c, &s.AdaptiveRouting.Algorithm, 3)
	field(c, &s.AdaptiveRouting.Frequency, 3)
	c.flag(&s.AdaptiveRouting.LostRoutesOnly)
	field(c, &s.AdaptiveRouting.Threshold, 3)
	c.reserved(4)
	field(c, &s.Capabilities, 16)
	field(c, &s.CollectiveCapabilities, 16)
}
