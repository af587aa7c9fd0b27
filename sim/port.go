package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// Port is one client of a simulated end port, and a transport.Port. As the
// kernel does, it overwrites the upper half of a request's TID, by which the
// response finds its way back.
type Port struct {
	// QP is where the client's general-service MADs come from and arrive. It starts as 1.
	QP uint32

	// Claims, if set, picks the requests that the client receives. By default a subnet
	// manager gets those for it and its administrator, and other clients get Reports.
	Claims func(mad.Header) bool

	// ExactPKey sends with the P_Key index that a packet gives. Otherwise an Omni-Path
	// port uses its best management key, as the transport for real hardware does.
	ExactPKey bool

	// WideTID leaves the client 48 bits of the TID, as ibsim does.
	WideTID bool

	fabric   *Fabric
	at       *port
	id       uint16
	isSM     bool
	receiver transport.Receiver
	closed   atomic.Bool
}

var _ transport.Port = (*Port)(nil)

const clientShift = 48

// Attach opens a client on what Find gives for the name: port 0 of a switch,
// or an adapter's first port with a cable unless the name gives another.
func (f *Fabric) Attach(node string) (*Port, error) {
	guid, num, err := f.Find(node)
	if err != nil {
		return nil, err
	}
	return f.AttachAt(guid, cmp.Or(num, f.byLabel[guid].home().num))
}

// AttachAt opens a client on the given end port.
func (f *Fabric) AttachAt(node mad.GUID, num uint8) (*Port, error) {
	at, err := f.port(node, num)
	if err != nil {
		return nil, err
	}
	at = at.end()
	h := at.hosted()
	h.clients = slices.DeleteFunc(h.clients, func(c *Port) bool { return c.closed.Load() })
	if len(h.clients) == maxClients {
		return nil, fmt.Errorf("%v already has %d clients: close some", at.ref(), maxClients)
	}
	for h.lastClient++; h.lastClient == 0 || at.client(func(c *Port) bool { return c.id == h.lastClient }) != nil; {
		h.lastClient++
	}
	c := &Port{QP: 1, fabric: f, at: at, id: h.lastClient}
	h.clients = append(h.clients, c)
	return c, nil
}

const maxClients = 1024

// client returns the first open client of p that suits, or nil.
func (p *port) client(suits func(*Port) bool) *Port {
	if p.host != nil {
		for _, c := range p.host.clients {
			if !c.closed.Load() && suits(c) {
				return c
			}
		}
	}
	return nil
}

func (p *port) manager() *Port { return p.client(func(c *Port) bool { return c.isSM }) }

// Name tells which port this is.
func (c *Port) Name() string { return "simulated " + c.at.ref().String() }

// Node is the GUID by which the fabric's methods know the client's node.
func (c *Port) Node() mad.GUID { return c.at.node.label }

// SharesPort reports whether two clients are on one port.
func (c *Port) SharesPort(other *Port) bool { return c.at == other.at }

// NodeInfo is what the client's node says of itself.
func (c *Port) NodeInfo() mad.NodeInfo { return c.at.nodeInfo() }

// PortInfo is the state of the client's port.
func (c *Port) PortInfo() mad.PortInfo { return c.at.read(c.at) }

// Signal is what the link at the client's port carries.
func (c *Port) Signal() events.Signal { return c.at.signal() }

// Dialect is the kind of hardware that the port is.
func (c *Port) Dialect() mad.Dialect { return c.fabric.dialect }

// Home is what a subnet manager has told the client's port.
func (c *Port) Home() transport.Home {
	return transport.Home{LID: c.at.info.LID, SMLID: c.at.info.MasterSMLID, SMSL: c.at.info.MasterSMSL}
}

// PKeys is the P_Key table of the client's port, without its unused tail.
func (c *Port) PKeys() []mad.PKey { return slices.Clone(c.at.pkeys) }

// Listen starts delivery.
func (c *Port) Listen(r transport.Receiver) { c.receiver = r }

// SetIsSM announces or withdraws a subnet manager. A port holds one at most.
func (c *Port) SetIsSM(on bool) error {
	if other := c.at.manager(); on && other != nil && other != c {
		return fmt.Errorf("%s already has a subnet manager: stop it, or choose another node", c.Name())
	}
	if c.isSM != on {
		c.isSM = on
		c.fabric.raise(c.at, mad.TrapLocalChange, c.at.changed())
	}
	return nil
}

// Close stops delivery and withdraws IsSM, with no trap. It may be called on or off the loop.
func (c *Port) Close() error {
	c.closed.Store(true)
	return nil
}

// Send puts a MAD on the wire. It refuses what the kernel would.
func (c *Port) Send(out transport.Packet) error {
	var h mad.Header
	if err := c.check(&h, out.MAD); err != nil {
		return err
	}
	f := c.fabric
	f.counters.Sent++
	f.counters.LastSent = f.loop.Now()
	if !answers(h.Method) {
		kept := uint64(1<<32 - 1)
		if c.WideTID {
			kept = 1<<clientShift - 1
		}
		h.TID = uint64(c.id)<<clientShift | h.TID&kept
		if out.Timeout <= 0 && (h.Method == mad.Get || h.Method == mad.Set) && !IsRMPP(&h, out.MAD) {
			f.violate(c.at, "sent a request for %v with no timeout, so the kernel would discard the response", h.Attribute)
		}
	}
	p := f.newPacket(h, out.MAD)
	p.origin, p.fromManager, p.timeout = c.Node(), c.isSM, out.Timeout
	if c.at.stl != nil && !c.ExactPKey {
		out.PKeyIndex = uint16(c.at.managementIndex(mad.FullManagementPKey))
	}
	p.address(c.at, out.Address, c.QP)
	f.transmit(p, c.at)
	return nil
}

func (c *Port) check(h *mad.Header, b []byte) error {
	if c.closed.Load() {
		return fmt.Errorf("%s is closed", c.Name())
	}
	if err := h.Decode(b); err != nil {
		return err
	}
	if len(b) > h.Dialect().MaxSize() && !IsRMPP(h, b) {
		return fmt.Errorf("a MAD of %d bytes must have the RMPP Active flag", len(b))
	}
	switch {
	case (h.Class == mad.ClassSubnDirected || h.Class.IsSMP() && h.Dialect() == mad.OmniPath) && !mad.SMP(b).Whole():
		return mad.ErrShort
	case h.Class != mad.ClassSubnDirected:
		return nil
	case h.HopCount > mad.MaxHops:
		return fmt.Errorf("a directed route has at most %d hops, not %d", mad.MaxHops, h.HopCount)
	case h.Returning && h.HopPointer != h.HopCount+1:
		return errors.New("a directed-route response must keep the hop pointer of its request")
	case h.Returning:
		return nil
	case h.HopPointer != 0:
		return fmt.Errorf("a directed-route request starts with hop pointer 0, not %d", h.HopPointer)
	}
	path := mad.SMP(b).InitialPath()
	if source, _ := mad.SMP(b).DrLIDs(); source == mad.PermissiveLID && len(path) > 0 && c.at.num != 0 && path[0] != c.at.num {
		return fmt.Errorf("a directed route from %s cannot start at port %d", c.Name(), path[0])
	}
	return nil
}

// IsRMPP reports whether b is a whole RMPP message, whose length has a meaning.
func IsRMPP(h *mad.Header, b []byte) bool {
	const flags, active = 26, 1
	vendor := h.Class >= 0x30 && h.Class <= 0x4f
	return (h.Class == mad.ClassSubnAdm || h.Class == mad.ClassDevMgt || vendor) && len(b) > flags && b[flags]&active != 0
}

// answers reports whether a MAD with this method carries the TID of another.
func answers(m mad.Method) bool { return m.IsResponse() || m == mad.TrapRepress }

// takes reports whether a packet that reached the client's port is for it.
func (c *Port) takes(p *packet) bool {
	switch {
	case c.receiver == nil, !p.Class.IsSMP() && p.destinationQP != c.QP:
		return false
	case answers(p.Method):
		return uint16(p.TID>>clientShift) == c.id
	case c.Claims != nil:
		return c.Claims(p.Header)
	case p.Method == mad.Report:
		return !c.isSM
	}
	return c.isSM && (p.Class.IsSMP() || p.Class == mad.ClassSubnAdm)
}
