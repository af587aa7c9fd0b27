package mad

import "math/bits"

// The attributes of the subnet administration class that only Omni-Path has.
const (
	AttrSCToSCRecord               Attribute = 0x0013 // InfiniBand's SLtoVLMappingTableRecord has the same number
	AttrTraceRecord                Attribute = 0x0039
	AttrSLToSCRecord               Attribute = 0x0080
	AttrSCToSLRecord               Attribute = 0x0081
	AttrSCToVLntRecord             Attribute = 0x0082
	AttrSCToVLtRecord              Attribute = 0x0083
	AttrSCToVLrRecord              Attribute = 0x0084
	AttrPortGroupFTRecord          Attribute = 0x0085
	AttrCableInfoRecord            Attribute = 0x0088
	AttrVFInfoRecord               Attribute = 0x0089
	AttrPortGroupRecord            Attribute = 0x008b
	AttrBufferControlRecord        Attribute = 0x008c
	AttrFabricInfoRecord           Attribute = 0x008d
	AttrQuarantinedNodeRecord      Attribute = 0x0090
	AttrCongestionInfoRecord       Attribute = 0x0091
	AttrSwitchCongestionRecord     Attribute = 0x0092
	AttrSwitchPortCongestionRecord Attribute = 0x0093
	AttrHFICongestionRecord        Attribute = 0x0094
	AttrHFICongestionTableRecord   Attribute = 0x0095
	AttrDeviceGroupMemberRecord    Attribute = 0x009b
	AttrDeviceGroupNameRecord      Attribute = 0x009c
	AttrDeviceTreeRecord           Attribute = 0x009d
	AttrSwitchCostRecord           Attribute = 0x00a3
)

// Hosts ask for paths, groups and services in InfiniBand's format only.
var stlRecordTypes = []*RecordType{
	OmniPath.describe(AttrNodeRecord, &NodeRecord{}),
	OmniPath.describe(AttrPortInfoRecord, &PortInfoRecord{}),
	OmniPath.describe(AttrLinkRecord, &LinkRecord{}),
	OmniPath.describe(AttrSwitchInfoRecord, &SwitchInfoRecord{}),
	OmniPath.describe(AttrSMInfoRecord, &SMInfoRecord{}),
	OmniPath.describe(AttrLFTRecord, &LFTRecord{}),
	OmniPath.describe(AttrMFTRecord, &MFTRecord{}),
	OmniPath.describe(AttrPKeyRecord, &PKeyRecord{}),
	OmniPath.describe(AttrInformInfoRecord, &InformInfoRecord{}),
	OmniPath.describe(AttrInformInfo, &InformInfo{}),
	OmniPath.describe(AttrClassPortInfo, &ClassPortInfo{}),
	OmniPath.describe(AttrNotice, &Notice{}),
	OmniPath.describe(AttrPortGroupRecord, &PortGroupRecord{}),
	OmniPath.describe(AttrPortGroupFTRecord, &PortGroupFTRecord{}),
	OmniPath.describe(AttrCableInfoRecord, &CableInfoRecord{}),
	OmniPath.describe(AttrTraceRecord, &TraceRecord{}),
	OmniPath.describe(AttrVFInfoRecord, &VFInfoRecord{}),
	OmniPath.describe(AttrFabricInfoRecord, &FabricInfoRecord{}),
	OmniPath.describe(AttrQuarantinedNodeRecord, &QuarantinedNodeRecord{}),
	describeTable(AttrSCToSCRecord, SCMapSize),
	describeTable(AttrSLToSCRecord, SCMapSize),
	describeTable(AttrSCToSLRecord, SCMapSize),
	describeTable(AttrSCToVLntRecord, SCMapSize),
	describeTable(AttrSCToVLtRecord, SCMapSize),
	describeTable(AttrSCToVLrRecord, SCMapSize),
	describeTable(AttrVLArbitrationRecord, STLVLArbitrationSize),
	describeTable(AttrBufferControlRecord, BufferControlSize),

	// Weft has none of these, so it knows only how they start.
	describeTable(AttrCongestionInfoRecord, 0),
	describeTable(AttrSwitchCongestionRecord, 0),
	describeTable(AttrSwitchPortCongestionRecord, 0),
	describeTable(AttrHFICongestionRecord, 0),
	describeTable(AttrHFICongestionTableRecord, 0),
	describeTable(AttrDeviceGroupMemberRecord, 0),
	describeTable(AttrDeviceGroupNameRecord, 0),
	describeTable(AttrDeviceTreeRecord, 0),
	describeTable(AttrSwitchCostRecord, 0),
}

// Components that have another place in Omni-Path's layout of a record.
const (
	STLNodeRecordPortGUID         Mask = 1 << 9
	STLPortInfoRecordCapabilities Mask = 1 << 3
	STLLinkToLID                  Mask = 1 << 4
)

// unnamed moves bits that take no place in a component mask.
func (c *cursor) unnamed(move func(*cursor)) {
	spans := c.spans
	c.spans = nil
	move(c)
	c.spans = spans
}

// gap passes over reserved bits that take no place in a component mask.
func (c *cursor) gap(width uint) { c.unnamed(func(c *cursor) { c.reserved(width) }) }

// The CapabilityMask is the only component within the PortInfo.
func (r *PortInfoRecord) stlLayout(c *cursor) {
	const capabilitiesAt, linkDownReasons = 216 * 8, 8 * 128
	c.gap(16)
	if c.spans != nil {
		*c.spans = append(*c.spans, span{c.bit + capabilitiesAt, 32})
	}
	if c.unnamed(r.STL.layout); !c.writing {
		r.Info.Capabilities = r.STL.Capabilities
	}
	c.bit += linkDownReasons
}

// Only the LID is a component.
func (r *SwitchInfoRecord) stlLayout(c *cursor) { c.unnamed(r.STL.layout) }

func (r *MFTRecord) stlLayout(c *cursor) {
	field(c, &r.Position, 2)
	c.reserved(9)
	field(c, &r.Block, 21)
	each(c, r.STL[:], 64)
}

func (p *ClassPortInfo) stlAddresses(c *cursor) {
	for _, a := range [...]*ClassAddress{&p.Redirect, &p.Trap} {
		c.octets(a.GID[:])
		field(c, &a.TrafficClass, 8)
		c.reserved(4)
		field(c, &a.FlowLabel, 20)
		if c.lid(&a.LID); a == &p.Trap {
			field(c, &a.HopLimit, 8)
		} else {
			field(c, &a.SL, 5)
			c.reserved(3)
		}
		field(c, &a.QP, 24)
		field(c, &a.QKey, 32)
	}
	field(c, &p.Trap.PKey, 16)
	field(c, &p.Redirect.PKey, 16)
	field(c, &p.Trap.SL, 5)
}

// TableRecord is a port's map, arbitration table or buffer limits, as the device gives them.
type TableRecord struct {
	LID   LID
	Port  uint8
	Index uint8  // the egress port of an SCtoSC map, or a VLArbitrationSection
	Data  []byte // decoding fills as much as there is room for
}

// Components of a TableRecord.
const (
	TablePort  Mask = 1 << 1
	TableIndex Mask = 1 << 2
)

func describeTable(attribute Attribute, size int) *RecordType {
	return OmniPath.describe(attribute, &TableRecord{Data: make([]byte, size)})
}

func (r *TableRecord) layout(c *cursor) {
	c.lid(&r.LID)
	field(c, &r.Port, 8)
	field(c, &r.Index, 8)
	c.reserved(16)
	c.octets(r.Data)
}

// PortGroupRecord is one position of one block of a switch's port groups.
type PortGroupRecord struct {
	LID             LID
	Position, Block uint8
	Masks           PortMaskBlock
}

func (r *PortGroupRecord) layout(c *cursor) {
	c.lid(&r.LID)
	field(c, &r.Position, 2)
	c.gap(9)
	field(c, &r.Block, 5)
	c.reserved(16)
	each(c, r.Masks[:], 64)
}

// PortGroupFTRecord is one block of the table that gives each LID a port group.
type PortGroupFTRecord LFTRecord

func (r *PortGroupFTRecord) layout(c *cursor) {
	c.lid(&r.LID)
	c.gap(14)
	field(c, &r.Block, 18)
	c.octets(r.Ports[:])
}

// CableInfoRecord is a piece of the memory of a port's cable.
type CableInfoRecord struct {
	LID      LID
	Port     uint8
	Last     uint8 // the length, less one
	Address  uint16
	PortType uint8
	Data     [DataSize]byte
}

// Components of a CableInfoRecord.
const (
	CableInfoPort   Mask = 1 << 1
	CableInfoExtent Mask = 1<<2 | 1<<4 // Last and Address
)

func (r *CableInfoRecord) layout(c *cursor) {
	c.lid(&r.LID)
	field(c, &r.Port, 8)
	field(c, &r.Last, 7)
	c.reserved(1)
	field(c, &r.Address, 12)
	field(c, &r.PortType, 4)
	c.octets(r.Data[:])
}

// TraceRecord is one node on a path. The request for it is a PathRecord.
type TraceRecord struct {
	Generation                             uint16
	Type                                   NodeType
	EntryPort, ExitPort                    uint8 // of a switch
	Node, Chassis, EntryPortID, ExitPortID GUID
}

func (r *TraceRecord) layout(c *cursor) {
	field(c, &r.Generation, 16)
	c.reserved(8)
	field(c, &r.Type, 8)
	field(c, &r.EntryPort, 8)
	field(c, &r.ExitPort, 8)
	c.reserved(16)
	for _, id := range [...]*GUID{&r.Node, &r.Chassis, &r.EntryPortID, &r.ExitPortID} {
		const disguise = 0x55555555
		order := func(v uint64) uint64 { return v }
		if id == &r.Node {
			order = bits.ReverseBytes64 // opa-fm and its tools leave this one in their host's order
		}
		wire := order(uint64(*id ^ disguise))
		if field(c, &wire, 64); !c.writing {
			*id = GUID(order(wire)) ^ disguise
		}
	}
}

// VFInfoRecord describes a virtual fabric: a partition with its service level.
type VFInfoRecord struct {
	Index               uint16
	PKey                PKey
	Name                Name
	ServiceID           uint64
	MGID                GID
	SL                  SL
	MTU                 MTU  // at most, unless zero
	Rate                Rate // likewise
	Secured, QoS        bool
	RoutingSLs, HOQLife uint8
}

// Components of a VFInfoRecord.
const (
	VFInfoPKey      Mask = 1 << 1
	VFInfoServiceID Mask = 1 << 4
	VFInfoMGID      Mask = 1 << 5
)

func (r *VFInfoRecord) layout(c *cursor) {
	field(c, &r.Index, 16)
	field(c, &r.PKey, 16)
	c.reserved(32)
	c.octets(r.Name[:])
	field(c, &r.ServiceID, 64)
	c.octets(r.MGID[:])
	options := func(c *cursor) {
		c.flag(&r.QoS)
		c.flag(&r.Secured)
	}
	c.unnamed(options) // here they say what a path query must name
	c.reserved(1)
	field(c, &r.SL, 5)
	c.unnamed(func(c *cursor) {
		limit(c, &r.MTU)
		limit(c, &r.Rate)
		c.flag(new(true)) // a multiplier of the packet's lifetime follows, and is 1
		c.reserved(7 + 6)
		options(c)
		c.reserved(16)
		field(c, &r.RoutingSLs, 8)
		c.reserved(8 + 3)
		field(c, &r.HOQLife, 5)
		c.bit += 22 * 8
	})
}

// limit moves a code behind the bit that says whether there is one.
func limit[T ~uint8](c *cursor, code *T) {
	c.flag(new(*code != 0))
	c.reserved(1)
	field(c, code, 6)
}

// LinkCounts counts links of one sort. An internal one lies within a chassis, and an omitted one is not in use.
type LinkCounts struct{ Internal, External, Degraded, Omitted uint32 }

// FabricInfoRecord counts what a fabric holds.
type FabricInfoRecord struct {
	HFIs, Switches uint32
	HFILinks, ISLs LinkCounts
}

func (r *FabricInfoRecord) layout(c *cursor) {
	h, s := &r.HFILinks, &r.ISLs
	for _, count := range [...]*uint32{
		&r.HFIs, &r.Switches, &h.Internal, &h.External, &s.Internal, &s.External, &h.Degraded, &s.Degraded, &h.Omitted, &s.Omitted,
	} {
		field(c, count, 32)
	}
	c.bit += 92 * 32
}

// QuarantinedNodeRecord is a node that is kept out, with the port in front of it.
type QuarantinedNodeRecord struct {
	TrustedLID             LID
	TrustedPort            uint8
	TrustedNode, Neighbour GUID // the second as the link's hardware reports it
	Description            Name
	Info                   NodeInfo
	Reasons                uint32 // none stands for an unknown one
}

// QuarantineSpoof is the reason for a node that is not what it says.
const QuarantineSpoof = 1

func (r *QuarantinedNodeRecord) layout(c *cursor) {
	const expectedNode = 80 * 8
	c.lid(&r.TrustedLID)
	field(c, &r.TrustedPort, 8)
	c.reserved(24)
	field(c, &r.TrustedNode, 64)
	field(c, &r.Neighbour, 64)
	c.octets(r.Description[:])
	r.Info.stlLayout(c)
	field(c, &r.Reasons, 32)
	c.bit += expectedNode
}
