package mad

// The records in this file wrap what devices hold. Each starts with the base
// LID of its port, or of its switch.

// RecordLID is the first component of each of them.
const RecordLID Mask = 1

// lid moves a record's LID, which Omni-Path widens.
func (c *cursor) lid(l *LID) {
	if c.stl {
		c.wideLID(l)
	} else {
		field(c, l, 16)
	}
}

// paddedLID moves a record's LID, and as many reserved bits.
func (c *cursor) paddedLID(l *LID) {
	start := c.bit
	c.lid(l)
	c.reserved(c.bit - start)
}

// Name is a node's description or a service's name, padded with zeros.
type Name [64]byte

// NewName cuts text to fit.
func NewName(text string) (n Name) {
	copy(n[:], text)
	return n
}

func (n Name) String() string { return Description(n[:]) }

// MarshalText writes the name, made safe to print.
func (n Name) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText reads a name.
func (n *Name) UnmarshalText(text []byte) error {
	*n = NewName(string(text))
	return nil
}

// NodeRecord describes a node, as one of its end ports shows it.
type NodeRecord struct {
	LID         LID
	Info        NodeInfo
	Description Name
}

// Components of a NodeRecord.
const (
	NodeRecordType        Mask = 1 << 4
	NodeRecordNodeGUID    Mask = 1 << 7
	NodeRecordPortGUID    Mask = 1 << 8
	NodeRecordDescription Mask = 1 << 14
)

func (r *NodeRecord) layout(c *cursor) {
	if c.paddedLID(&r.LID); c.stl {
		r.Info.stlLayout(c)
	} else {
		r.Info.layout(c)
	}
	c.octets(r.Description[:])
}

// PortInfoRecord is the PortInfo of one port.
type PortInfoRecord struct {
	LID           LID
	Port, Options uint8
	Info          PortInfo
	STL           STLPortInfo `json:"-"` // what Omni-Path's layout has in its place
}

// Components of a PortInfoRecord.
const (
	PortInfoRecordPort          Mask = 1 << 1
	PortInfoRecordOptions       Mask = 1 << 2
	PortInfoRecordCapabilities  Mask = 1 << 7
	PortInfoRecordCapabilities2 Mask = 1 << 53
)

const (
	// MatchCapabilityBits is the modifier of a query for ports with at least the capabilities given.
	MatchCapabilityBits = 1 << 31

	// OptionExtendedSpeeds says that the requester knows extended speeds.
	OptionExtendedSpeeds = 0x80
)

func (r *PortInfoRecord) layout(c *cursor) {
	c.lid(&r.LID)
	field(c, &r.Port, 8)
	if field(c, &r.Options, 8); c.stl {
		r.stlLayout(c)
	} else {
		r.Info.layout(c)
	}
}

// SwitchInfoRecord is the SwitchInfo of one switch.
type SwitchInfoRecord struct {
	LID  LID
	Info SwitchInfo
	STL  STLSwitchInfo `json:"-"` // what Omni-Path's layout has in its place
}

func (r *SwitchInfoRecord) layout(c *cursor) {
	if c.paddedLID(&r.LID); c.stl {
		r.stlLayout(c)
	} else {
		r.Info.layout(c)
	}
}

// LinkRecord is one direction of a link.
type LinkRecord struct {
	FromLID          LID
	FromPort, ToPort uint8
	ToLID            LID
}

// Components of a LinkRecord.
const (
	LinkFromLID Mask = 1 << iota
	LinkFromPort
	LinkToPort
	LinkToLID
)

func (r *LinkRecord) layout(c *cursor) {
	c.lid(&r.FromLID)
	field(c, &r.FromPort, 8)
	if field(c, &r.ToPort, 8); c.stl {
		c.reserved(16)
	}
	c.lid(&r.ToLID)
}

// SMInfoRecord is the SMInfo of one subnet manager.
type SMInfoRecord struct {
	LID  LID
	Info SMInfo
}

func (r *SMInfoRecord) layout(c *cursor) {
	if c.paddedLID(&r.LID); c.stl {
		r.Info.stlLayout(c)
	} else {
		r.Info.layout(c)
	}
}

// LFTRecord is one block of a linear forwarding table.
type LFTRecord struct {
	LID   LID
	Block uint16
	Ports [LFTBlockSize]uint8
}

// LFTRecordBlock is the component that holds the block's number.
const LFTRecordBlock Mask = 1 << 1

func (r *LFTRecord) layout(c *cursor) {
	if c.lid(&r.LID); c.stl {
		c.reserved(14)
		field(c, &r.Block, 18)
	} else {
		field(c, &r.Block, 16)
		c.reserved(32)
	}
	c.octets(r.Ports[:])
}

// MFTRecord is one position of one block of a multicast forwarding table.
type MFTRecord struct {
	LID      LID
	Position uint8
	Block    uint16
	Masks    MFTBlock
	STL      PortMaskBlock `json:"-"` // what Omni-Path's layout has in its place
}

func (r *MFTRecord) layout(c *cursor) {
	if c.lid(&r.LID); c.stl {
		r.stlLayout(c)
		return
	}
	field(c, &r.Position, 4)
	c.reserved(3)
	field(c, &r.Block, 9)
	c.reserved(32)
	r.Masks.layout(c)
}

// PKeyRecord is one block of a port's P_Key table.
type PKeyRecord struct {
	LID   LID
	Block uint16
	Port  uint8
	PKeys PKeyBlock
}

// Components of a PKeyRecord.
const (
	PKeyRecordBlock Mask = 1 << 1
	PKeyRecordPort  Mask = 1 << 2
)

func (r *PKeyRecord) layout(c *cursor) {
	c.lid(&r.LID)
	field(c, &r.Block, 16)
	field(c, &r.Port, 8)
	c.reserved(64 - c.bit)
	r.PKeys.layout(c)
}

// SLToVLRecord is the SL-to-VL table of an adapter's port, or of a pair of a switch's ports.
type SLToVLRecord struct {
	LID             LID
	InPort, OutPort uint8
	VLs             SLToVLTable
}

// Components of an SLToVLRecord.
const (
	SLToVLRecordInPort  Mask = 1 << 1
	SLToVLRecordOutPort Mask = 1 << 2
)

func (r *SLToVLRecord) layout(c *cursor) {
	field(c, &r.LID, 16)
	field(c, &r.InPort, 8)
	field(c, &r.OutPort, 8)
	c.reserved(32)
	r.VLs.layout(c)
}

// VLArbitrationRecord is one block of a port's arbitration tables.
type VLArbitrationRecord struct {
	LID         LID
	Port, Block uint8
	Weights     VLArbitrationBlock
}

// Components of a VLArbitrationRecord.
const (
	VLArbitrationRecordPort  Mask = 1 << 1
	VLArbitrationRecordBlock Mask = 1 << 2
)

func (r *VLArbitrationRecord) layout(c *cursor) {
	field(c, &r.LID, 16)
	field(c, &r.Port, 8)
	field(c, &r.Block, 8)
	c.reserved(32)
	r.Weights.layout(c)
}

// GUIDInfoRecord is one block of a port's GUIDs.
type GUIDInfoRecord struct {
	LID   LID
	Block uint8
	GUIDs GUIDBlock
}

// Components of a GUIDInfoRecord. The other GUIDs follow the first.
const (
	GUIDInfoRecordBlock Mask = 1 << 1
	GUIDInfoRecordGUID0 Mask = 1 << 4
)

func (r *GUIDInfoRecord) layout(c *cursor) {
	field(c, &r.LID, 16)
	field(c, &r.Block, 8)
	c.reserved(8)
	c.reserved(32)
	r.GUIDs.layout(c)
}
