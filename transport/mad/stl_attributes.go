package mad

import (
	"encoding/binary"
	"iter"
)

// The subnet management attributes that only Omni-Path has.
const (
	AttrSLToSC                  Attribute = 0x0017 // InfiniBand's SLtoVLMappingTable has the same number
	AttrCableInfo               Attribute = 0x0032
	AttrAggregate               Attribute = 0x0080
	AttrSCToSC                  Attribute = 0x0081
	AttrSCToSL                  Attribute = 0x0082
	AttrSCToVLr                 Attribute = 0x0083
	AttrSCToVLt                 Attribute = 0x0084
	AttrSCToVLnt                Attribute = 0x0085
	AttrPortStateInfo           Attribute = 0x0087
	AttrPortGroupFT             Attribute = 0x0088
	AttrPortGroupTable          Attribute = 0x0089
	AttrBufferControl           Attribute = 0x008a
	AttrCongestionInfo          Attribute = 0x008b
	AttrSwitchCongestionSetting Attribute = 0x008d
	AttrHFICongestionSetting    Attribute = 0x0090
	AttrHFICongestionTable      Attribute = 0x0091
)

// AttributeName is the name of a subnet management attribute in the dialect.
func (d Dialect) AttributeName(a Attribute) string {
	if d == OmniPath && a == AttrSLToSC {
		return "SLtoSCMappingTable"
	}
	return a.String()
}

// The sizes of Omni-Path's attributes, each padded to eight bytes. Those of a modifier's ports or blocks follow one another.
const (
	STLNodeInfoSize      = 48
	STLSwitchInfoSize    = 88
	STLPortInfoSize      = 248
	STLSMInfoSize        = 32
	STLNoticeSize        = 96
	STLLEDInfoSize       = 8
	STLVLArbitrationSize = 256
	STLBlockSize         = 64 // of a forwarding, port group or P_Key table
	PortStateInfoSize    = 8
	SCMapSize            = 32
	BufferControlSize    = 136
)

// STLDataSize is the length of the data that an Omni-Path attribute has under a modifier.
// It is 0 for an unknown attribute, and for an Aggregate, whose segments tell.
func STLDataSize(a Attribute, modifier uint32) int {
	n := STLCount(modifier)
	switch a {
	case AttrNotice:
		return STLNoticeSize
	case AttrNodeDescription, AttrCableInfo:
		return DataSize
	case AttrNodeInfo:
		return STLNodeInfoSize
	case AttrSwitchInfo:
		return STLSwitchInfoSize
	case AttrSMInfo:
		return STLSMInfoSize
	case AttrSLToSC, AttrSCToSL:
		return SCMapSize
	case AttrPortInfo:
		return n * STLPortInfoSize
	case AttrPortStateInfo:
		return n * PortStateInfoSize
	case AttrLEDInfo:
		return n * STLLEDInfoSize
	case AttrPKeyTable, AttrLFT, AttrMFT, AttrPortGroupFT, AttrPortGroupTable:
		return n * STLBlockSize
	case AttrSCToSC, AttrSCToVLr, AttrSCToVLt, AttrSCToVLnt:
		return n * SCMapSize
	case AttrVLArbitration:
		return n * STLVLArbitrationSize
	case AttrBufferControl:
		return n * BufferControlSize
	case AttrCongestionInfo:
		return 8
	case AttrSwitchCongestionSetting:
		return 80
	case AttrHFICongestionSetting:
		return 200
	case AttrHFICongestionTable:
		return 8 + n*128
	}
	return 0
}

// Bits of Omni-Path's modifiers. Those that say "all" exist only in a Set, and repeat its data to the last port or block.
const (
	STLAllPorts           = 1 << 8  // with STLPorts and STLVLArbitrationModifier, but not for PortStateInfo
	STLStartConfiguration = 1 << 9  // PortInfo and PortStateInfo, even in a Get: raises IsSMConfigurationStarted
	STLAsyncUpdate        = 1 << 12 // SCtoVLt, on a port beyond Init
	STLAllEgress          = 1 << 16 // SCtoSC
	STLAllIngress         = 1 << 17 // SCtoSC
	STLAllLFTBlocks       = 1 << 18 // the linear and port group forwarding tables
	STLAllMFTBlocks       = 1 << 20
	STLAllPortGroupBlocks = 1 << 5
)

// STLCount is the number of ports or blocks that a modifier addresses.
func STLCount(modifier uint32) int { return int(modifier >> 24) }

// STLPorts addresses count ports from first on: for PortInfo, PortStateInfo, LEDInfo, BufferControl and the SCtoVL maps.
// An HFI answers for the port that received the SMP.
func STLPorts(first uint8, count int) uint32 { return STLBlocks(int(first), count) }

// STLBlocks addresses count blocks of the linear or the port group forwarding table.
func STLBlocks(first, count int) uint32 { return uint32(count)<<24 | uint32(first) }

// STLMaskBlocks addresses count blocks of the multicast or the port group table, at a position of 64 ports.
func STLMaskBlocks(first, count, position int) uint32 {
	return STLBlocks(first, count) | uint32(position)<<22
}

// STLPKeyModifier addresses count blocks of a port's P_Key table.
func STLPKeyModifier(port uint8, first, count int) uint32 {
	return STLBlocks(first, count) | uint32(port)<<16
}

// STLVLArbitrationModifier addresses one section of the arbitration tables of count ports.
func STLVLArbitrationModifier(first uint8, count int, section VLArbitrationSection) uint32 {
	return STLPorts(first, count) | uint32(section)<<16
}

// SCToSCModifier addresses the maps from one ingress port to count egress ports, or with STLAllEgress from count ingress ports.
func SCToSCModifier(in, out uint8, count int) uint32 { return STLPorts(out, count) | uint32(in)<<8 }

// CableInfoModifier addresses up to 64 bytes of a cable's memory, within one page of 128.
func CableInfoModifier(port uint8, address, length int) uint32 {
	return uint32(address)<<19 | uint32(length-1)<<13 | uint32(port)
}

// The limits of an Aggregate, whose modifier is its number of segments.
const (
	SegmentHeaderSize = 8
	MaxSegmentData    = 127 * 8
	MaxSegments       = 117
)

// Segment is a view of one attribute within an Aggregate. Even in a Get, its length is that of the answer.
type Segment []byte

// Attribute says what the segment reads or writes.
func (s Segment) Attribute() Attribute { return Attribute(binary.BigEndian.Uint16(s)) }

// Modifier is the attribute's modifier.
func (s Segment) Modifier() uint32 { return binary.BigEndian.Uint32(s[4:]) }

// Data is the attribute.
func (s Segment) Data() []byte { return s[SegmentHeaderSize:] }

// Failed reports that the device refused this segment, and so looked at none after it.
func (s Segment) Failed() bool { return s[2]&0x80 != 0 }

// Fail marks the segment as refused.
func (s Segment) Fail() { s[2] |= 0x80 }

// AppendSegment adds a segment with room for size bytes, at most MaxSegmentData, and returns that room too.
func AppendSegment(aggregate []byte, a Attribute, modifier uint32, size int) (longer, data []byte) {
	size = roundUp8(size)
	longer = binary.BigEndian.AppendUint16(aggregate, uint16(a))
	longer = binary.BigEndian.AppendUint16(longer, uint16(size/8))
	longer = binary.BigEndian.AppendUint32(longer, modifier)
	longer = append(longer, make([]byte, size)...)
	return longer, longer[len(longer)-size:]
}

// Segments yields the segments that an Aggregate's modifier counts. Of one that the data's end cuts short, it yields what is there.
func Segments(data []byte, modifier uint32) iter.Seq[Segment] {
	return func(yield func(Segment) bool) {
		rest := data
		for n := uint8(modifier); n > 0 && len(rest) >= SegmentHeaderSize; n-- {
			end := min(SegmentHeaderSize+8*int(rest[3]&0x7f), len(rest))
			if !yield(Segment(rest[:end:end])) {
				return
			}
			rest = rest[end:]
		}
	}
}
