package actors

import (
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// receiver sorts what arrives at the manager's port.
type receiver struct{ *Manager }

// Fail implements transport.Receiver.
func (r receiver) Fail(err error) { r.Stop(err) }

// Receive implements transport.Receiver.
func (r receiver) Receive(packet transport.Packet) {
	var header mad.Header
	if r.stopped || header.Decode(packet.MAD) != nil {
		return
	}
	switch {
	case header.Class == mad.ClassSubnAdm:
		r.admin.receive(&header, packet)
	case header.Class == mad.ClassPerf:
		r.dispatcher.Receive(&header, packet)
	case !header.Class.IsSMP() || !mad.SMP(packet.MAD).Whole():
	case header.Method.IsResponse() != packet.Undelivered:
		r.dispatcher.Receive(&header, packet)
	case packet.Undelivered || r.config.Observe:
	case header.Method == mad.Trap && header.Attribute == mad.AttrNotice:
		r.traps.receive(header, packet)
	case header.Method != mad.Get && header.Method != mad.Set:
	case header.Attribute == mad.AttrSMInfo:
		r.election.receiveSMInfo(header, packet)
	default:
		r.answer(header.Response(mad.StatusBadAttribute), packet, 0, nil)
	}
}

// answer returns an SMP the way it came, under a new header and M_Key, and with new data if there is any.
func (m *Manager) answer(header mad.Header, request transport.Packet, key mad.Key, data []byte) {
	size := header.Dialect().SMPSize(header.Class, mad.STLDataSize(header.Attribute, header.Modifier))
	smp := make(mad.SMP, min(size, mad.MaxSize))
	copy(smp, request.MAD)
	header.Encode(smp)
	copy(smp.Data(), data)
	smp.SetMKey(key)
	// If it is dropped, the sender asks again.
	_ = m.port.Send(transport.Packet{Address: request.Address, MAD: smp})
}
