package mad

import (
	"encoding/binary"
	"fmt"
	"strconv"
)

// DataSize is the room for an attribute in an InfiniBand SMP.
const DataSize = 64

// MaxHops is the length of the longest directed route.
const MaxHops = 63

// Attribute identifies what a MAD reads or writes, within its class.
type Attribute uint16

// The attributes of the subnet management classes.
const (
	AttrNotice          Attribute = 0x0002
	AttrNodeDescription Attribute = 0x0010
	AttrNodeInfo        Attribute = 0x0011
	AttrSwitchInfo      Attribute = 0x0012
	AttrGUIDInfo        Attribute = 0x0014
	AttrPortInfo        Attribute = 0x0015
	AttrPKeyTable       Attribute = 0x0016
	AttrSLToVLTable     Attribute = 0x0017
	AttrVLArbitration   Attribute = 0x0018
	AttrLFT             Attribute = 0x0019
	AttrMFT             Attribute = 0x001b
	AttrSMInfo          Attribute = 0x0020
	AttrLEDInfo         Attribute = 0x0031
)

var attributeNames = map[Attribute]string{
	AttrNotice: "Notice", AttrNodeDescription: "NodeDescription", AttrNodeInfo: "NodeInfo",
	AttrSwitchInfo: "SwitchInfo", AttrGUIDInfo: "GUIDInfo", AttrPortInfo: "PortInfo",
	AttrPKeyTable: "P_KeyTable", AttrSLToVLTable: "SLtoVLMappingTable", AttrVLArbitration: "VLArbitrationTable",
	AttrLFT: "LinearForwardingTable", AttrMFT: "MulticastForwardingTable", AttrSMInfo: "SMInfo", AttrLEDInfo: "LEDInfo",

	AttrCableInfo: "CableInfo", AttrAggregate: "Aggregate", AttrPortStateInfo: "PortStateInfo",
	AttrSCToSC: "SCtoSCMappingTable", AttrSCToSL: "SCtoSLMappingTable", AttrSCToVLr: "SCtoVLrMappingTable",
	AttrSCToVLt: "SCtoVLtMappingTable", AttrSCToVLnt: "SCtoVLntMappingTable", AttrBufferControl: "BufferControlTable",
	AttrPortGroupFT: "PortGroupForwardingTable", AttrPortGroupTable: "PortGroupTable",
}

func (a Attribute) String() string {
	if name, ok := attributeNames[a]; ok {
		return name
	}
	return fmt.Sprintf("attribute 0x%04x", uint16(a))
}

// Path is a directed route: the port by which an SMP leaves each node, a byte a hop.
// The empty path addresses the local port.
type Path string

// Then extends the path by one hop.
func (p Path) Then(port uint8) Path { return p + Path([]byte{port}) }

// String spells the path as smpquery -D takes it, such as "0,1,19".
func (p Path) String() string {
	text := []byte{'0'}
	for i := range len(p) {
		text = strconv.AppendUint(append(text, ','), uint64(p[i]), 10)
	}
	return string(text)
}

// SMP is a view of a subnet management packet that is Whole. The header, once encoded, decides the layout of the rest.
type SMP []byte

// Dialect is the packet's format.
func (s SMP) Dialect() Dialect { return DialectOf(s[0]) }

// Whole reports whether the packet is as long as its dialect and class demand. Omni-Path's data may be of any length.
func (s SMP) Whole() bool {
	return len(s) >= HeaderSize && len(s) >= s.Dialect().SMPSize(Class(s[1]), 0)
}

// MKey is the management key that the packet presents.
func (s SMP) MKey() Key { return Key(binary.BigEndian.Uint64(s[24:])) }

// SetMKey sets the management key.
func (s SMP) SetMKey(key Key) { binary.BigEndian.PutUint64(s[24:], uint64(key)) }

// Data is the attribute. On Omni-Path it runs to the packet's end.
func (s SMP) Data() []byte {
	if s.Dialect() == OmniPath {
		return s[OmniPath.DataOffset(Class(s[1])):]
	}
	return s[64 : 64+DataSize]
}

// DrLIDs are the ends of the LID-routed parts of a directed route; both are PermissiveLID if it has none.
func (s SMP) DrLIDs() (source, destination LID) {
	if s.Dialect() == OmniPath {
		return LID(binary.BigEndian.Uint32(s[32:])).Narrow(), LID(binary.BigEndian.Uint32(s[36:])).Narrow()
	}
	return LID(binary.BigEndian.Uint16(s[32:])), LID(binary.BigEndian.Uint16(s[34:]))
}

// InitialPath is the outward route, a port for each hop that the header counts.
func (s SMP) InitialPath() []byte { return s.paths()[1:][:min(s[7], MaxHops)] }

// ReturnPath is the port by which the packet entered each node of its route.
func (s SMP) ReturnPath() []byte { return s.paths()[MaxHops+2:][:min(s[7], MaxHops)] }

func (s SMP) paths() []byte {
	if s.Dialect() == OmniPath {
		return s[40:]
	}
	return s[128:]
}

// SetPath directs the packet along path all the way. Encode the header first.
func (s SMP) SetPath(path Path) { s.SetMixedPath(PermissiveLID, path) }

// SetMixedPath directs the packet along path from the switch whose LID it is sent to. The answer returns to source.
func (s SMP) SetMixedPath(source LID, path Path) {
	s[6], s[7] = 0, byte(len(path))
	if s.Dialect() == OmniPath {
		binary.BigEndian.PutUint32(s[32:], uint32(source.Wide()))
		binary.BigEndian.PutUint32(s[36:], uint32(STLPermissiveLID))
	} else {
		binary.BigEndian.PutUint16(s[32:], uint16(source))
		binary.BigEndian.PutUint16(s[34:], uint16(PermissiveLID))
	}
	copy(s.InitialPath(), path)
}
