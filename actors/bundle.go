package actors

import (
	"errors"
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// An Omni-Path SMP has room for many attributes. A job there asks for one port or block at a time, as it does on
// InfiniBand, and what it has asked is bundled: neighbours in a table under one count, and the rest in an Aggregate.

// maxParts is how many requests a job gathers before it sends any.
const maxParts = 64

var errShort = errors.New("its answer is cut short")

// part is a request that waits for a place in an SMP.
type part struct {
	smp
	use   func(data []byte)
	alone bool // it was in a bundle that was refused
}

func (j *job) gather(s smp, use func([]byte)) {
	if mad.STLDataSize(s.attribute, s.modifier) == 0 {
		s.modifier |= mad.STLBlocks(0, 1)
	}
	j.parts = append(j.parts, part{smp: s, use: use})
}

func (p part) size() int { return mad.STLDataSize(p.attribute, p.modifier) }

// counted reports whether the attribute is bundled by count. Switches are not known to take these in an Aggregate.
func (p part) counted() bool {
	switch p.attribute {
	case mad.AttrLFT, mad.AttrMFT, mad.AttrPortGroupFT, mad.AttrPortGroupTable, mad.AttrPortStateInfo:
		return true
	}
	return false
}

// follows reports whether p can come after q in one SMP.
func (j *job) follows(p, q part) bool {
	switch {
	case p.alone || q.alone || j.actor.endPort(p.port) != j.actor.endPort(q.port) || (p.data == nil) != (q.data == nil):
		return false
	case q.counted():
		return p.attribute == q.attribute && p.modifier == q.modifier+1
	}
	return !p.counted()
}

// sendParts sends as many of the waiting parts as one SMP holds.
func (j *job) sendParts() {
	first, count, overhead := j.parts[0], 1, mad.SegmentHeaderSize
	if first.counted() {
		overhead = 0
	}
	room := mad.OmniPath.DataRoom(mad.ClassSubnDirected) - overhead - first.size()
	for ; count < len(j.parts) && j.follows(j.parts[count], j.parts[count-1]); count++ {
		if room -= overhead + j.parts[count].size(); room < 0 {
			break
		}
	}
	parts := j.parts[:count:count]
	if j.parts = j.parts[count:]; count == 1 {
		j.submit(first.smp, func(data []byte) { j.deliver(first, data) })
		return
	}
	bundle := smp{port: first.port, bundled: true, set: first.data != nil, refused: func(mad.Status) { j.unbundle(parts) }}
	if first.counted() {
		j.sendCounted(bundle, parts)
	} else {
		j.sendAggregate(bundle, parts)
	}
}

func (j *job) sendCounted(bundle smp, parts []part) {
	size := parts[0].size()
	bundle.attribute, bundle.modifier = parts[0].attribute, parts[0].modifier+mad.STLBlocks(0, len(parts)-1)
	if bundle.set {
		bundle.data = make([]byte, len(parts)*size)
		for i, p := range parts {
			copy(bundle.data[i*size:][:size], p.data)
		}
	}
	j.submit(bundle, func(data []byte) {
		for i, p := range parts {
			j.deliver(p, data[min(i*size, len(data)):])
		}
	})
}

func (j *job) sendAggregate(bundle smp, parts []part) {
	bundle.attribute, bundle.modifier = mad.AttrAggregate, uint32(len(parts))
	size := 0
	for _, p := range parts {
		size += mad.SegmentHeaderSize + p.size()
	}
	bundle.data = make([]byte, 0, size)
	for _, p := range parts {
		var room []byte
		bundle.data, room = mad.AppendSegment(bundle.data, p.attribute, p.modifier, p.size())
		copy(room, p.data)
	}
	j.submit(bundle, func(data []byte) {
		answered := 0
		for segment := range mad.Segments(data, bundle.modifier) {
			if segment.Failed() || segment.Attribute() != parts[answered].attribute {
				break
			}
			j.deliver(parts[answered], segment.Data())
			answered++
		}
		j.unbundle(parts[answered:])
	})
}

// unbundle has parts sent one by one, which tells whose fault a refusal was.
func (j *job) unbundle(parts []part) {
	for i := range parts {
		parts[i].alone = true
	}
	j.parts = slices.Concat(parts, j.parts)
}

// deliver refuses a short answer, whose missing fields would be written back as zeros.
// Devices leave out the padding, the part of an arbitration table that they lack, and what was not asked of a cable.
func (j *job) deliver(p part, data []byte) {
	const padding = 7
	least := p.size() - padding
	switch p.attribute {
	case mad.AttrVLArbitration:
		least = 0
	case mad.AttrCableInfo:
		least = plugFieldSize
	}
	if len(data) < least {
		j.fail(&smpError{p.port, p.attribute, p.modifier, errShort})
	} else if j.err == nil {
		p.use(data[:min(len(data), p.size())])
	}
}
