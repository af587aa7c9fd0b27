package capture

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// The types of pcapng blocks. Those with the top bit set are for private use.
const (
	sectionBlock   = 0x0a0d0d0a
	interfaceBlock = 1
	packetBlock    = 6
	recordBlock    = 0x80005746
	batchBlock     = 0x80005747
)

// Sizes in bytes.
const (
	blockFrame = 12 // a block's type, and its length at either end
	batchHead  = blockFrame + 8
	recordHead = 24
	routeSize  = 52

	packetHead = 20
	erfHead    = 16
	wireHead   = 28 // LRH, BTH and DETH
	wireTail   = 6  // the two CRCs
	stlTail    = 4  // Omni-Path has only one
)

var (
	little, big = binary.LittleEndian, binary.BigEndian

	errBlock = errors.New("a block is malformed")
)

// appendBlock frames what body appends.
func appendBlock(b []byte, blockType uint32, body func([]byte) []byte) []byte {
	start := len(b)
	b = body(little.AppendUint64(b, uint64(blockType)))
	b = append(b, make([]byte, -len(b)&3)...)
	length := uint32(len(b) - start + 4)
	little.PutUint32(b[start+4:], length)
	return little.AppendUint32(b, length)
}

// cutBlock takes a block of the given type off the front of b.
func cutBlock(b []byte, blockType uint32) (body, rest []byte, err error) {
	if len(b) < blockFrame || little.Uint32(b) != blockType {
		return nil, nil, errBlock
	}
	length := int(little.Uint32(b[4:]))
	if length < blockFrame || length > len(b) {
		return nil, nil, errBlock
	}
	return b[8 : length-4], b[length:], nil
}

// lead is the block that goes before a batch.
func lead(batch []byte) []byte {
	sum := crc32.Checksum(batch, crc32.MakeTable(crc32.Castagnoli))
	return appendBlock(nil, batchBlock, func(b []byte) []byte { return words(b, uint32(len(batch)), sum) })
}

// preamble opens a section of unknown length, with one interface: ERF, timed in nanoseconds.
func preamble() []byte {
	const byteOrder, linkERF, resolution = 0x1a2b3c4d, 197, 9
	b := appendBlock(nil, sectionBlock, func(b []byte) []byte {
		return little.AppendUint64(words(b, byteOrder, 1), 1<<64-1)
	})
	return appendBlock(b, interfaceBlock, func(b []byte) []byte { return words(b, linkERF, 0, 1<<16|resolution, 9, 0) })
}

func words(b []byte, values ...uint32) []byte {
	for _, v := range values {
		b = little.AppendUint32(b, v)
	}
	return b
}

func bit(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}

// appendRecord writes a record's blocks. Of a long message, the packet block has the first segment and the record the rest.
func appendRecord(b []byte, r *Record) []byte {
	b = appendBlock(b, recordBlock, func(b []byte) []byte {
		b = words(b, uint32(r.Kind), uint32(len(r.Data)))
		b = little.AppendUint64(little.AppendUint64(b, uint64(r.Time.UnixNano())), r.N)
		if b = append(b, r.Data...); r.Kind.hasPacket() {
			b = append(appendRoute(b, &r.Packet), r.Packet.MAD[min(dialectOf(r.Packet.MAD).MaxSize(), len(r.Packet.MAD)):]...)
		}
		return b
	})
	if r.Kind.hasPacket() {
		b = appendBlock(b, packetBlock, func(b []byte) []byte { return appendPacket(b, r) })
	}
	return b
}

// cutRecord takes a record's blocks off the front of a batch. What it puts in r may point into that.
func cutRecord(batch []byte, r *Record) (rest []byte, err error) {
	b, rest, err := cutBlock(batch, recordBlock)
	if err != nil || len(b) < recordHead || int(little.Uint32(b[4:])) > len(b)-recordHead {
		return nil, errBlock
	}
	end := recordHead + int(little.Uint32(b[4:]))
	*r = Record{Kind: Kind(b[0]), Time: time.Unix(0, int64(little.Uint64(b[8:]))).UTC(), N: little.Uint64(b[16:]), Data: b[recordHead:end]}
	if !r.Kind.hasPacket() {
		return rest, nil
	}
	const start = packetHead + erfHead + wireHead
	frame, rest, err := cutBlock(rest, packetBlock)
	if b = b[end:]; err != nil || len(frame) < start || len(b) < routeSize {
		return nil, errBlock
	}
	length, segment, later := parseRoute(b, &r.Packet), frame[start:], b[routeSize:]
	first := min(length, dialectOf(segment).MaxSize())
	if first > len(segment) || length-first > len(later) {
		return nil, errBlock
	}
	r.Packet.MAD = append(slices.Clip(segment[:first]), later[:length-first]...)
	return rest, nil
}

func dialectOf(packet []byte) mad.Dialect {
	if len(packet) == 0 {
		return mad.InfiniBand
	}
	return mad.DialectOf(packet[0])
}

// appendRoute writes all of a packet but its MAD.
func appendRoute(b []byte, p *transport.Packet) []byte {
	b = words(b, uint32(len(p.MAD)), uint32(p.LID), p.QP, p.QKey, p.GRH.FlowLabel)
	b = little.AppendUint16(little.AppendUint64(b, uint64(p.Timeout)), p.PKeyIndex)
	b = append(b, uint8(p.SL), p.PathBits, p.GRH.GIDIndex, p.GRH.HopLimit, p.GRH.TrafficClass, bit(p.Undelivered)<<1|bit(p.GRH.Present))
	return append(b, p.GRH.GID[:]...)
}

func parseRoute(b []byte, p *transport.Packet) (length int) {
	p.LID, p.QP, p.QKey, p.GRH.FlowLabel = mad.LID(little.Uint32(b[4:])), little.Uint32(b[8:]), little.Uint32(b[12:]), little.Uint32(b[16:])
	p.Timeout, p.PKeyIndex = time.Duration(little.Uint64(b[20:])), little.Uint16(b[28:])
	p.SL, p.PathBits, p.GRH.GIDIndex, p.GRH.HopLimit, p.GRH.TrafficClass = mad.SL(b[30]), b[31], b[32], b[33], b[34]
	p.Undelivered, p.GRH.Present, p.GRH.GID = b[35]&2 != 0, b[35]&1 != 0, mad.GID(b[36:routeSize])
	return int(little.Uint32(b))
}

// appendPacket writes a MAD as a tap on the link would show it. ERF's interface 0 is what was sent, and 1 what came.
func appendPacket(b []byte, r *Record) []byte {
	const erfInfiniBand, erfOmniPath9B, varyingLength = 21, 29, 4
	dialect := dialectOf(r.Packet.MAD)
	segment := r.Packet.MAD[:min(dialect.MaxSize(), len(r.Packet.MAD))]
	erfType, wireSize := byte(erfInfiniBand), uint32(wireHead+mad.Size+wireTail)
	if dialect == mad.OmniPath {
		erfType, wireSize = erfOmniPath9B, uint32(wireHead+(len(segment)+7)&^7+stlTail)
	}
	nanos := uint64(r.Time.UnixNano())
	b = words(b, 0, uint32(nanos>>32), uint32(nanos), erfHead+wireSize, erfHead+wireSize)
	b = words(b, uint32(uint64(r.Time.Nanosecond())<<32/uint64(time.Second)), uint32(r.Time.Unix()))
	b = append(b, erfType, varyingLength|bit(r.Kind == Received))
	b = big.AppendUint32(big.AppendUint16(b, uint16(erfHead+wireSize)), wireSize)
	b = append(appendHeaders(b, r, wireSize), segment...)
	return append(b, make([]byte, int(wireSize)-wireHead-len(segment))...)
}

// appendHeaders makes up the LRH, BTH and DETH, which a port does not show. The local LID is given as 0.
func appendHeaders(b []byte, r *Record, wireSize uint32) []byte {
	const localRoute, sendOnly, managementLane = 2, 0x64, 15
	type end struct {
		lid mad.LID
		qp  uint32
	}
	p, lane := &r.Packet, uint8(0)
	from, to := end{0, min(p.QP, 1)}, end{p.LID, p.QP}
	if p.QP == 0 {
		lane = managementLane
	}
	if p.LID == mad.PermissiveLID {
		from.lid = p.LID
	}
	if r.Kind == Received {
		from, to = to, from
	}
	b = big.AppendUint16(append(b, lane<<4, uint8(p.SL)<<4|localRoute), uint16(to.lid))
	b = big.AppendUint16(big.AppendUint16(b, uint16(wireSize/4)), uint16(from.lid))
	b = big.AppendUint16(append(b, sendOnly, 0), uint16(mad.DefaultPKey))
	b = big.AppendUint32(big.AppendUint32(b, to.qp), 0)
	return big.AppendUint32(big.AppendUint32(b, p.QKey), from.qp)
}
