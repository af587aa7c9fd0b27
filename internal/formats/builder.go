package formats

import (
	"cmp"
	"errors"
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
	parts []*Part
	ports int
}

// Part is a node that is not yet in a fabric.
type Part struct {
	events.Hardware
	guid    mad.GUID
	name    string
	sockets []socket // by port number
	line    int
}

// socket is what is known of a port.
type socket struct {
	peer   plug
	signal events.Signal
	guid   mad.GUID
	lid    mad.LID
	lmc    mad.LMC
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
		if near.num == 0 || near.num > near.part.NumPorts {
			return fmt.Errorf("%v has no port %d: its ports are 1 to %d", near.ref().Node, near.num, near.part.NumPorts)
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
func complete(s events.Signal) events.Signal {
	return events.Signal{Width: cmp.Or(s.Width, mad.Width4x), Speed: cmp.Or(s.Speed, mad.HDR), MTU: mad.MTU4096, VLs: mad.VLs8}
}

// Build makes the fabric.
func (b *Builder) Build() (*Model, error) {
	if len(b.parts) == 0 {
		return nil, errors.New("it describes no node")
	}
	m := &Model{Fabric: fabric.New()}
	b.identify(m)
	var err error
	add := func(body events.Body) { err = cmp.Or(err, m.Add(body)) }
	for _, p := range b.parts {
		add(p.found())
		for _, at := range p.endPorts() {
			add(at.described())
		}
	}
	for _, p := range b.parts {
		for num, s := range p.sockets {
			near := plug{p, uint8(num)}
			if s.peer.part != nil && cmp.Or(cmp.Compare(p.guid, s.peer.part.guid), cmp.Compare(near.num, s.peer.num)) < 0 {
				add(&events.LinkUp{OnLink: events.OnLink{A: near.ref(), B: s.peer.ref()}, Signal: complete(s.signal)})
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

func (p plug) described() *events.PortDescribed {
	e := &events.PortDescribed{OnPort: events.OnPort{Port: p.ref()}, PortGUID: p.socket().guid, PKeys: []mad.PKey{mad.DefaultPKey}}
	if p.num == 0 {
		e.Internal = complete(events.Signal{})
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

// identify gives each node and end port a GUID of its own. Those that lack one
// are numbered as ibsim does it; a second claim to a GUID is a flaw, and gets a stand-in.
func (b *Builder) identify(m *Model) {
	nodes, ports := map[mad.GUID]plug{}, map[mad.GUID]plug{}
	claim := func(claims map[mad.GUID]plug, guid *mad.GUID, by plug) {
		if holder, taken := claims[*guid]; taken {
			m.flaw(DuplicateGUID, "%v (line %d) has GUID %v, as %v (line %d) does",
				by.ref().Node, by.part.line, *guid, holder.ref().Node, holder.part.line)
			*guid = 0
		} else if *guid != 0 {
			claims[*guid] = by
		}
	}
	for _, p := range b.parts {
		stated := p.guid
		claim(nodes, &p.guid, plug{part: p})
		for _, at := range p.endPorts() {
			if p.guid != stated && ports[at.socket().guid].part == nodes[stated].part {
				at.socket().guid = 0 // part of the same flaw
			}
			claim(ports, &at.socket().guid, at)
		}
	}
	unused := func(claims map[mad.GUID]plug, guid mad.GUID, by plug) mad.GUID {
		for guid == 0 || claims[guid].part != nil {
			guid += 1 << 40
		}
		claims[guid] = by
		return guid
	}
	next := map[mad.NodeType]mad.GUID{mad.Adapter: 0x100000, mad.Switch: 0x200000, mad.Router: 0x300000}
	for _, p := range b.parts {
		if p.guid == 0 {
			p.guid = unused(nodes, next[p.Type], plug{part: p})
			if next[p.Type]++; p.Type != mad.Switch {
				next[p.Type] += mad.GUID(p.NumPorts)
			}
		}
		for _, at := range p.endPorts() {
			if at.socket().guid == 0 {
				at.socket().guid = unused(ports, p.guid+mad.GUID(at.num), at)
			}
		}
	}
}

// address gives ports the LIDs that they may keep. A fabric with no LID at all has no flaw: it was never brought up.
func (b *Builder) address(m *Model) {
	var bare []plug
	for _, p := range b.parts {
		for _, at := range p.endPorts() {
			s := at.socket()
			if !s.lid.IsUnicast() || s.lid%s.lmc.Count() != 0 {
				bare = append(bare, at)
			} else if err := m.Add(&events.LIDAssigned{OnPort: events.OnPort{Port: at.ref()}, PortGUID: s.guid, LID: s.lid, LMC: s.lmc}); err != nil {
				m.flaw(DuplicateLID, "%v", err)
			}
		}
	}
	addressed := m.MaxLID() > 0
	for _, at := range bare {
		if s := at.socket(); addressed || s.lid != 0 {
			m.flaw(InvalidLID, "%v has LID %d with LMC %d, so nothing can reach it", at, s.lid, s.lmc)
		}
	}
}
