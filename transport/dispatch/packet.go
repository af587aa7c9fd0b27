package dispatch

import (
	"bytes"
	"cmp"

	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// shortcut is the switch to whose LID a request can go, or nil. A host may hold any LID, so its last hop is always directed.
func (d *Dispatcher) shortcut(r *Request) *Device {
	sw := r.Device
	if sw.LID == 0 && sw.Via != nil {
		sw = sw.Via
	}
	if sw.LID == 0 || sw.Via == nil || sw.directedOnly || r.Priority == Repair || d.Source == nil || d.Source() == 0 {
		return nil
	}
	return sw
}

// route is the class of a try, the LID that it goes to, and the directed route from there.
func (s *slot) route(try uint32) (mad.Class, mad.LID, []byte) {
	switch sw := s.shortcut; {
	case try > 0 || sw == nil:
		return mad.ClassSubnDirected, mad.PermissiveLID, s.path
	case sw == s.request.Device:
		return mad.ClassSubnLID, sw.LID, nil
	default:
		return mad.ClassSubnDirected, sw.LID, s.path[len(s.path)-1:]
	}
}

// compose makes the packet for a slot's next try.
func (d *Dispatcher) compose(s *slot, id uint32) transport.Packet {
	r := s.request
	if !r.isSMP() {
		d.stats.GMPs++
		size := mad.Size
		if d.Dialect == mad.OmniPath {
			size = mad.HeaderSize + len(r.Data)
		}
		wire := d.begin(r, mad.ClassPerf, id, size)
		copy(r.attributeIn(wire), r.Data)
		return transport.Packet{Address: *r.Device.Performance, MAD: wire}
	}
	class, to, path := s.route(s.tries)
	size := len(r.Data)
	if d.stats.Sent++; r.Method == mad.Set {
		d.stats.Sets++
		size = cmp.Or(mad.STLDataSize(r.Attribute, r.Modifier), size)
	}
	smp, source := mad.SMP(d.begin(r, class, id, d.Dialect.SMPSize(class, size))), mad.PermissiveLID
	if to != mad.PermissiveLID {
		d.stats.ByLID++
		source = d.Source()
	}
	if class == mad.ClassSubnDirected {
		smp.SetMixedPath(source, mad.Path(path))
	}
	s.keys[s.tries] = r.Device.key(s.tries)
	smp.SetMKey(s.keys[s.tries])
	copy(smp.Data(), r.Data)
	return transport.Packet{Address: transport.Address{LID: to}, MAD: smp}
}

// begin clears room for a MAD, and gives it its header.
func (d *Dispatcher) begin(r *Request, class mad.Class, id uint32, size int) []byte {
	wire := d.wire[:min(size, len(d.wire))]
	clear(wire)
	header := d.Dialect.NewHeader(class, r.Method, r.Attribute, r.Modifier)
	header.TID = uint64(id)
	header.Encode(wire)
	return wire
}

// expects checks that a packet answers the request in the slot, and came from where that went.
func (d *Dispatcher) expects(index int, try uint32, header *mad.Header, packet transport.Packet) bool {
	s := &d.slots[index]
	r := s.request
	switch {
	case r == nil || try >= s.tries || uint32(header.TID) != transactionID(index, try, s.serial):
		return false
	case packet.Undelivered:
		return true
	case header.Method != mad.GetResp || header.Attribute != r.Attribute || header.Dialect() != d.Dialect:
		return false
	case !r.isSMP():
		return header.Class == mad.ClassPerf && packet.LID == r.Device.Performance.LID && (d.Dialect == mad.OmniPath || len(packet.MAD) >= mad.Size)
	}
	smp := mad.SMP(packet.MAD)
	class, to, path := s.route(try)
	if header.Class != class || !smp.Whole() || (header.Modifier^r.Modifier)&^mad.ExtendedSpeedsModifier != 0 {
		return false
	}
	if class == mad.ClassSubnLID {
		return packet.LID == to
	}
	_, beyond := smp.DrLIDs()
	return header.Returning && beyond == mad.PermissiveLID && bytes.Equal(smp.InitialPath(), path)
}
