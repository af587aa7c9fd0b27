package actors_test

import (
	"bytes"
	"time"

	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// client is a host that talks to the SA.
type client struct {
	*sim.Port
	world   *simtest.World
	last    []byte // the answer to its last request
	reports int
}

func attach(w *simtest.World, host string) *client {
	port, err := w.Attach(host)
	w.Must(err)
	c := &client{Port: port, world: w}
	port.Listen(c)
	return c
}

func (c *client) Fail(error) {}
func (c *client) Receive(p transport.Packet) {
	var h mad.Header
	switch {
	case h.Decode(p.MAD) != nil || p.Undelivered:
	case h.Method == mad.Report:
		c.reports++
	case h.Status == mad.StatusOK:
		c.last = bytes.Clone(p.MAD)
	}
}

// exchange reports whether a request is granted.
func (c *client) exchange(to transport.Address, request []byte) bool {
	const patience = 5 * time.Millisecond
	c.last = nil
	c.world.Loop.Do(func() { c.world.Must(c.Send(transport.Packet{Address: to, MAD: request, Timeout: patience})) })
	return c.world.Loop.RunUntil(patience, func() bool { return c.last != nil })
}

// ask sends a request to the manager that the port names.
func (c *client) ask(request []byte) bool {
	return c.exchange(transport.Address{LID: c.PortInfo().MasterSMLID, QP: 1, QKey: transport.GSIQKey}, request)
}

func (c *client) gid() mad.GID { return mad.NewGID(mad.DefaultPrefix, c.NodeInfo().PortGUID) }

// join reports whether the manager that the port names lets it into the broadcast group.
func (c *client) join(group mad.GID) bool {
	r := &mad.MCMemberRecord{MGID: group, PortGID: c.gid(), PKey: mad.PKey(group[4])<<8 | mad.PKey(group[5]), JoinState: mad.JoinFull}
	return c.ask(mad.NewSARequest(mad.Set, r, mad.MemberMGID|mad.MemberPortGID|mad.MemberPKey|mad.MemberJoinState, 0))
}
