package mad

import (
	"bytes"
	"strings"
	"unicode"
)

// NodeType tells adapters, switches and routers apart.
type NodeType uint8

// The node types.
const (
	Adapter NodeType = iota + 1
	Switch
	Router
)

var nodeTypeNames = names[NodeType]{Adapter: "adapter", Switch: "switch", Router: "router"}

func (t NodeType) String() string { return nodeTypeNames.of(t) }

// MarshalText writes the type's name.
func (t NodeType) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a type's name.
func (t *NodeType) UnmarshalText(text []byte) error { return nodeTypeNames.parse(t, "node type", text) }

// MaxPorts is the most ports that a node can have: 255 means no route.
const MaxPorts = 254

// NodeInfo identifies a node, and the port by which the question reached it.
type NodeInfo struct {
	BaseVersion, ClassVersion           uint8
	Type                                NodeType
	NumPorts, LocalPortNum              uint8
	PartitionCap, DeviceID              uint16
	Revision, VendorID                  uint32
	SystemImageGUID, NodeGUID, PortGUID GUID
}

// Decode reads the attribute from b.
func (n *NodeInfo) Decode(b []byte) { n.layout(reader(b)) }

// Encode writes the attribute to b.
func (n *NodeInfo) Encode(b []byte) { n.layout(writer(b)) }

func (n *NodeInfo) layout(c *cursor) {
	n.kind(c)
	n.identity(c)
}

func (n *NodeInfo) kind(c *cursor) {
	field(c, &n.BaseVersion, 8)
	field(c, &n.ClassVersion, 8)
	field(c, &n.Type, 8)
	field(c, &n.NumPorts, 8)
}

func (n *NodeInfo) identity(c *cursor) {
	field(c, &n.SystemImageGUID, 64)
	field(c, &n.NodeGUID, 64)
	field(c, &n.PortGUID, 64)
	field(c, &n.PartitionCap, 16)
	field(c, &n.DeviceID, 16)
	field(c, &n.Revision, 32)
	field(c, &n.LocalPortNum, 8)
	field(c, &n.VendorID, 24)
}

// Description reads a NodeDescription. Hosts choose their own, so whatever a
// terminal might act on becomes a question mark here, at the door.
func Description(b []byte) string {
	b, _, _ = bytes.Cut(b[:min(len(b), DataSize)], []byte{0})
	return strings.Map(func(r rune) rune {
		if r == unicode.ReplacementChar || !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, string(b))
}

// SwitchInfo describes and configures a switch.
type SwitchInfo struct {
	LinearFDBCap, RandomFDBCap, MulticastFDBCap uint32
	LinearFDBTop, MulticastFDBTop               LID

	DefaultPort, DefaultMulticastPrimaryPort, DefaultMulticastNotPrimaryPort uint8

	LifeTimeValue                        uint8
	PortStateChange                      bool // writing true clears it
	OptimizedSLToVLMapping               uint8
	LIDsPerPort, PartitionEnforcementCap uint16

	InboundEnforcementCap, OutboundEnforcementCap bool
	FilterRawInboundCap, FilterRawOutboundCap     bool
	EnhancedPort0                                 bool
}

// Decode reads the attribute from b.
func (s *SwitchInfo) Decode(b []byte) { s.layout(reader(b)) }

// Encode writes the attribute to b.
func (s *SwitchInfo) Encode(b []byte) { s.layout(writer(b)) }

func (s *SwitchInfo) layout(c *cursor) {
	field(c, &s.LinearFDBCap, 16)
	field(c, &s.RandomFDBCap, 16)
	field(c, &s.MulticastFDBCap, 16)
	field(c, &s.LinearFDBTop, 16)
	field(c, &s.DefaultPort, 8)
	field(c, &s.DefaultMulticastPrimaryPort, 8)
	field(c, &s.DefaultMulticastNotPrimaryPort, 8)
	field(c, &s.LifeTimeValue, 5)
	c.flag(&s.PortStateChange)
	field(c, &s.OptimizedSLToVLMapping, 2)
	field(c, &s.LIDsPerPort, 16)
	field(c, &s.PartitionEnforcementCap, 16)
	c.flag(&s.InboundEnforcementCap)
	c.flag(&s.OutboundEnforcementCap)
	c.flag(&s.FilterRawInboundCap)
	c.flag(&s.FilterRawOutboundCap)
	c.flag(&s.EnhancedPort0)
	c.reserved(11)
	field(c, &s.MulticastFDBTop, 16)
}

// Blocks is how many blocks of a size it takes to hold a table's entries.
func Blocks(entries, size int) int { return (entries + size - 1) / size }

// A linear forwarding table holds an output port for each LID, and travels in blocks.
const (
	LFTBlockSize = 64
	NoRoute      = 255
)

// PKeyBlock is one block of a P_Key table.
type PKeyBlock [32]PKey

// PKeyModifier addresses a block of a port's P_Key table. Only switches heed the port.
func PKeyModifier(port uint8, block int) uint32 { return uint32(port)<<16 | uint32(block) }

// Decode reads the attribute from b.
func (p *PKeyBlock) Decode(b []byte) { p.layout(reader(b)) }

// Encode writes the attribute to b.
func (p *PKeyBlock) Encode(b []byte) { p.layout(writer(b)) }

func (p *PKeyBlock) layout(c *cursor) { each(c, p[:], 16) }

// LEDInfo lights a device's identification LED.
type LEDInfo struct{ On bool }

// Decode reads the attribute from b.
func (l *LEDInfo) Decode(b []byte) { reader(b).flag(&l.On) }

// Encode writes the attribute to b.
func (l *LEDInfo) Encode(b []byte) { writer(b).flag(&l.On) }

// SMState is a subnet manager's part in the election.
type SMState uint8

// The states of a subnet manager.
const (
	SMNotActive SMState = iota
	SMDiscovering
	SMStandby
	SMMaster
)

var smStateNames = names[SMState]{
	SMNotActive: "not active", SMDiscovering: "discovering", SMStandby: "standby", SMMaster: "master",
}

func (s SMState) String() string { return smStateNames.of(s) }

// MarshalText writes the state's name.
func (s SMState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's name.
func (s *SMState) UnmarshalText(text []byte) error {
	return smStateNames.parse(s, "manager state", text)
}

// SMInfo is what one subnet manager tells another about itself.
type SMInfo struct {
	GUID     GUID
	SMKey    Key
	ActCount uint32
	Priority uint8
	State    SMState

	// Only Omni-Path has these.
	ElapsedTime                       uint32 // seconds as master
	ElevatedPriority, InitialPriority uint8
}

// Decode reads the attribute from b.
func (s *SMInfo) Decode(b []byte) { s.layout(reader(b)) }

// Encode writes the attribute to b.
func (s *SMInfo) Encode(b []byte) { s.layout(writer(b)) }

func (s *SMInfo) layout(c *cursor) {
	field(c, &s.GUID, 64)
	field(c, &s.SMKey, 64)
	field(c, &s.ActCount, 32)
	field(c, &s.Priority, 4)
	field(c, &s.State, 4)
}
