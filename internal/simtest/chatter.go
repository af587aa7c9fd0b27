package simtest

import (
	"crypto/rand"

	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// Chatter has a host renew a service n times, with data that does not compress. Each renewal that the manager takes is an event.
func Chatter(host *sim.Port, n int) {
	header := mad.SAHeader{
		Header: mad.Header{BaseVersion: 1, Class: mad.ClassSubnAdm, ClassVersion: mad.ClassSubnAdm.Version(), Method: mad.Set, Attribute: mad.AttrServiceRecord},
		Mask:   mad.ServiceID | mad.ServiceGID | mad.ServiceLease,
	}
	service := mad.ServiceRecord{ID: 1, GID: mad.NewGID(mad.DefaultPrefix, host.NodeInfo().PortGUID), Lease: 60}
	packet := transport.Packet{Address: transport.Address{LID: host.Home().SMLID, QP: 1, QKey: transport.GSIQKey}, MAD: make([]byte, mad.Size)}
	for range n {
		copy(service.Name[:], rand.Text()+rand.Text())
		header.Encode(packet.MAD)
		mad.EncodeRecord(packet.MAD[mad.SAHeaderSize:], &service)
		_ = host.Send(packet) // a host whose link is down has nothing to say
	}
}
