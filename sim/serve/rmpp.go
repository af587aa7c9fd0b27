package serve

import (
	"encoding/binary"

	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
	"github.com/weft-fabric/weft/transport/umad"
)

// Between agents that leave RMPP to the kernel, a message crosses the simulator whole, as segment 0.
// An agent that runs RMPP itself, as opa-fm's do, sends real segments, which the other end gathers.

const (
	segmentAt   = 28 // in a MAD
	classHeader = 20 // of the SA, which counts as payload in every segment
	window      = 64 // segments that may be sent unacknowledged

	rmppData, rmppAck = 1, 2
)

func (a *agent) kernelRMPP() bool { return a.RMPPVersion != 0 && a.Flags&umad.UserRMPP == 0 }

func markWhole(message []byte) { binary.BigEndian.PutUint32(message[segmentAt:], 0) }

func isWhole(h mad.RMPP) bool { return h.Segment == 0 && h.Type <= rmppData }

// gather takes a MAD with the RMPP Active flag that answers r. It returns the message once that is complete.
func (a *agent) gather(r *request, p transport.Packet) (message []byte) {
	var h mad.SAHeader
	if h.Decode(p.MAD) != nil || h.Class != mad.ClassSubnAdm || isWhole(h.RMPP) {
		return p.MAD
	}
	if h.RMPP.Type != rmppData {
		return nil
	}
	if h.RMPP.Segment == r.segments+1 && len(r.gathered) < maxWrite {
		data := p.MAD[mad.SAHeaderSize:]
		if r.segments++; r.segments == 1 {
			r.gathered = append(r.gathered, p.MAD[:mad.SAHeaderSize]...)
		}
		if h.RMPP.Last {
			data = data[:min(len(data), max(int(h.RMPP.PayloadLength)-classHeader, 0))]
		}
		if r.gathered = append(r.gathered, data...); h.RMPP.Last {
			message = r.gathered
		}
	}
	if message != nil || h.RMPP.Segment%window == 1 || h.RMPP.Segment != r.segments {
		h.Method ^= mad.GetResp ^ mad.Get
		h.RMPP = mad.RMPP{Version: 1, Type: rmppAck, Active: true, Segment: r.segments, PayloadLength: (r.segments-1)/window*window + window + 1}
		ack := make([]byte, mad.SAHeaderSize)
		h.Encode(ack)
		_ = a.port.Send(transport.Packet{Address: r.packet.Address, MAD: ack}) // a sender that hears none sends again
	}
	return message
}

// reassembled gives a whole message the RMPP header of its first segment. An agent without the kernel's RMPP gets only that segment.
func (a *agent) reassembled(m *mad.Header, message []byte) []byte {
	var h mad.SAHeader
	if !sim.IsRMPP(m, message) {
		return message
	}
	size := m.Dialect().MaxSize()
	if m.Class == mad.ClassSubnAdm && h.Decode(message) == nil && isWhole(h.RMPP) {
		data, room := len(message)-mad.SAHeaderSize, size-mad.SAHeaderSize
		segments := max((data+room-1)/room, 1)
		h.RMPP = mad.WholeRMPP()
		h.RMPP.Last, h.RMPP.Segment, h.RMPP.PayloadLength = segments == 1, 1, uint32(data+segments*classHeader)
		h.Encode(message)
	}
	if !a.kernelRMPP() {
		return message[:min(len(message), size)]
	}
	return message
}
