package formats

import (
	"cmp"
	"fmt"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// The size of the largest fabric that a Builder takes: several times what 16-bit LIDs can address.
const (
	MaxNodes = 1 << 18
	MaxPorts = 1 << 22
)

// Builder collects nodes and cables in any order, and fills in what they leave unsaid.
type Builder struct {
	parts  []*Part
	ports  int
	path   string
	design bool // it tells how a fabric should be, in ibdm's terms
	noLMC  bool // it gives each port's first LID only
}

// Part is a node that is not yet in a fabric.
type Part struct {
	events.Hardware
	guid    mad.GUID
	name    string
	sockets []socket // by port number
	line    int
	standIn bool   // its GUID is made up
	system  string // in a design, the name of its chassis
	slot    string // its place in a chassis
}

// socket is what is known of a port.
type socket struct {
	peer   plug
	signal events.Signal
	guid   mad.GUID
	lid    mad.LID
	lmc    mad.LMC
	panel  string // what is printed beside its connector
}

// plug addresses a socket.
type plug struct {
	part *Part
	num  uint8
}

func (p plug) socket() *socket { return &p.part.sockets[p.num] }
func (p plug) String() string  { return p.ref().String() }
func (p plug) ref() events.Port {
	return events.Port{Node: events.Node{GUID: p.part.guid, Name: p.part.name}, Num: p.num}
}

func (p plug) exists() error {
	if p.num == 0 || p.num > p.part.NumPorts {
		return fmt.Errorf("%v has no port %d: its ports are 1 to %d", p.ref().Node, p.num, p.part.NumPorts)
	}
	return nil
}

// Add starts a node with the given number of ports. The first becomes NodeID 1.
func (b *Builder) Add(kind mad.NodeType, name string, ports int) (*Part, error) {
	if len(b.parts) == MaxNodes {
		return nil, fmt.Errorf("there are more than %d nodes, which is the limit", MaxNodes)
	}
	p := &Part{Hardware: events.Hardware{Type: kind}, name: mad.Description([]byte(name))}
	b.parts = append(b.parts, p)
	return p, b.grow(p, ports)
}

// grow gives a node at least the given number of ports.
func (b *Builder) grow(p *Part, ports int) error {
	if ports > mad.MaxPorts {
		return fmt.Errorf("%s would have %d ports, and the most is %d", p.name, ports, mad.MaxPorts)
	}
	more := max(ports+1-len(p.sockets), 0)
	if b.ports += more; b.ports > MaxPorts {
		return fmt.Errorf("there are more than %d ports, which is the limit", MaxPorts)
	}
	p.sockets = append(p.sockets, make([]socket, more)...)
	p.NumPorts = uint8(len(p.sockets) - 1)
	return nil
}

// Cable joins the lowest free ports of two nodes, and adds a port to one that has none free.
func (b *Builder) Cable(from, to *Part) error {
	x, y := from.free(1), to.free(1)
	if from == to {
		y = to.free(x + 1)
	}
	if err := cmp.Or(b.grow(from, x), b.grow(to, y)); err != nil {
		return err
	}
	return join(plug{from, uint8(x)}, plug{to, uint8(y)}, events.Signal{})
}

func (p *Part) free(num int) int {
	for num < len(p.sockets) && p.sockets[num].peer.part != nil {
		num++
	}
	return num
}

// join records a cable. Files name most cables twice, once from each end.
func join(a, b plug, signal events.Signal) error {
	for _, ends := range [...][2]plug{{a, b}, {b, a}} {
		near, far := ends[0], ends[1]
		if err := near.exists(); err != nil {
			return err
		}
		if near == far {
			return fmt.Errorf("%v is cabled to itself", near)
		}
		s := near.socket()
		if s.peer.part != nil && s.peer != far {
			return fmt.Errorf("%v is cabled to both %v and %v", near, s.peer, far)
		}
		s.peer, s.signal = far, slower(s.signal, signal)
	}
	return nil
}

// slower settles two reports of one link, which differ if it retrained between them.
func slower(a, b events.Signal) events.Signal {
	if a.Mbps() == 0 || b.Mbps() != 0 && b.Mbps() < a.Mbps() {
		a, b = b, a
	}
	return events.Signal{Width: cmp.Or(a.Width, b.Width), Speed: cmp.Or(a.Speed, b.Speed)}
}

// complete fills in what a file does not say of a link.
func (b *Builder) complete(s events.Signal) events.Signal {
	speed := mad.HDR
	if b.design {
		speed = mad.SDR
	}
	return events.Signal{Width: cmp.Or(s.Width, mad.Width4x), Speed: cmp.Or(s.Speed, speed), MTU: mad.MTU4096, VLs: mad.VLs8}
}

// Build makes the fabric.
func (b *Builder) Build() (*Model, error) {
	m := &Model{Fabric: fabric.New(), from: *b}
	b.identify(m)
	var err error
	add := func(body events.Body) { err = cmp.Or(err, m.Add(body)) }
	for _, p := range b.parts {
		add(p.found())
		for _, at := range p.endPorts() {
			add(b.described(at))
		}
	}
	for _, p := range b.parts {
		for num, s := range p.sockets {
			near := plug{p, uint8(num)}
			if s.peer.part != nil && cmp.Or(cmp.Compare(p.guid, s.peer.part.guid), cmp.Compare(near.num, s.peer.num)) < 0 {
				add(&events.LinkUp{OnLink: events.OnLink{A: near.ref(), B: s.peer.ref()}, Signal: b.complete(s.signal)})
			}
		}
	}
	b.address(m)
	return m, err
}

func (p *Part) found() *events.NodeFound {
	hardware := p.Hardware
	hardware.SystemGUID = cmp.Or(p.SystemGUID, p.guid)
	hardware.PartitionCap = 128
	if p.Type == mad.Switch {
		hardware.PartitionCap = 8
		hardware.LinearFDBCap = uint32(mad.MaxUnicastLID) + 1
		hardware.MulticastFDBCap = uint32(mad.MaxMulticastLID-mad.MinMulticastLID) + 1
	}
	return &events.NodeFound{OnNode: events.OnNode{Node: plug{part: p}.ref().Node}, Hardware: hardware}
}

func (b *Builder) described(p plug) *events.PortDescribed {
	e := &events.PortDescribed{OnPort: events.OnPort{Port: p.ref()}, PortGUID: p.socket().guid, PKeys: []mad.PKey{mad.DefaultPKey}}
	if p.num == 0 {
		e.Internal = b.complete(events.Signal{})
	}
	return e
}

func (p *Part) endPorts() (ends []plug) {
	if p.Type == mad.Switch {
		return []plug{{p, 0}}
	}
	for num, s := range p.sockets {
		if s.peer.part != nil {
			ends = append(ends, plug{p, uint8(num)})
		}
	}
	return ends
}
