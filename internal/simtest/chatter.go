package simtest

import (
	"crypto/rand"

	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// Chatter has a host renew a service n times, with data that does not compress. Each renewal that the manager takes is an event.
func Chatter(host *sim.Port, n int) {
	service := &mad.ServiceRecord{ID: 1, GID: mad.NewGID(mad.DefaultPrefix, host.NodeInfo().PortGUID), Lease: 60}
	for range n {
		copy(service.Name[:], rand.Text()+rand.Text())
		Register(host, service, mad.ServiceID|mad.ServiceGID|mad.ServiceLease)
	}
}

// Register has a host set a record at the subnet administrator, and awaits no answer.
func Register(host *sim.Port, r mad.Record, mask mad.Mask) {
	to := transport.Address{LID: host.Home().SMLID, QP: 1, QKey: transport.GSIQKey}
	_ = host.Send(transport.Packet{Address: to, MAD: mad.NewSARequest(mad.Set, r, mask, 0)}) // a host whose link is down has nothing to say
}
