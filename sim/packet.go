package sim

import (
	"cmp"
	"time"

	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// packet is a MAD under way. A device turns a request into its response in place.
type packet struct {
	mad.Header
	mad []byte
	envelope

	buffer         []byte // room that mad may reuse
	serve, deliver func() // bound once, since packets are reused
}

// envelope is what travels around a MAD.
type envelope struct {
	source, destination     mad.LID
	sourceQP, destinationQP uint32
	qkey                    uint32
	sl                      mad.SL
	sc                      uint8 // on Omni-Path, of the link last crossed
	pkey                    mad.PKey
	grh                     transport.GRH // its GID is the destination's
	sourceGID               mad.GID

	in        *port // where it last entered a node
	pkeyIndex uint16
	resets    int // of that node, when its agent queued the packet

	origin      mad.GUID // the node of the client that sent it
	fromManager bool
	timeout     time.Duration
	delay       time.Duration
}

// maxSpare bounds the packets kept for reuse.
const maxSpare = 4096

func (f *Fabric) newPacket(h mad.Header, b []byte) (p *packet) {
	if last := len(f.spare) - 1; last >= 0 {
		p, f.spare = f.spare[last], f.spare[:last]
	} else {
		p = new(packet)
		p.serve, p.deliver = func() { f.serve(p) }, func() { f.deliver(p) }
	}
	p.Header, p.envelope, p.mad = h, envelope{}, p.buffer[:0]
	p.mad = append(p.mad, b...)
	if len(b) < mad.Size && h.BaseVersion == mad.BaseVersion && !IsRMPP(&h, b) {
		p.resize(0, mad.Size)
	}
	return p
}

func (f *Fabric) release(p *packet) {
	if cap(p.mad) <= 2*mad.MaxSize {
		p.buffer = p.mad
	}
	if p.mad = nil; len(f.spare) < maxSpare {
		f.spare = append(f.spare, p)
	}
}

// drop ends a packet's journey, and counts why.
func (f *Fabric) drop(p *packet, counter *uint64) {
	*counter++
	f.release(p)
}

func (p *packet) address(from *port, to transport.Address, qp uint32) {
	p.source, p.destination = from.info.LID|mad.LID(to.PathBits)&(from.info.LMC.Count()-1), to.LID
	p.destinationQP, p.sl = to.QP, to.SL&15
	if from.stl != nil {
		p.sl = to.SL & 31
	}
	if p.pkey = 0; int(to.PKeyIndex) < len(from.pkeys) && (from.stl != nil || !p.Class.IsSMP()) {
		p.pkey = from.pkeys[to.PKeyIndex]
	}
	if p.Class.IsSMP() {
		return
	}
	p.sourceQP, p.qkey, p.grh = qp, to.QKey, to.GRH
	if to.QKey>>31 != 0 { // stands for the sending QP's own
		p.qkey = transport.GSIQKey
	}
	if to.GRH.Present {
		p.sourceGID = mad.NewGID(from.info.GIDPrefix, from.alias(to.GRH.GIDIndex))
	}
}

// sender is the address that a client sees on a packet that arrived.
func (p *packet) sender() transport.Address {
	at := p.in.end()
	a := transport.Address{LID: p.source, QP: p.sourceQP, QKey: p.qkey, SL: p.sl, PKeyIndex: p.pkeyIndex, GRH: p.grh}
	if at.hasLID(p.destination) {
		a.PathBits = uint8(p.destination & (at.info.LMC.Count() - 1))
	}
	a.GRH.GID = p.sourceGID
	return a
}

// transmit sends a packet from an end port, and hands it to whoever it reaches.
func (f *Fabric) transmit(p *packet, from *port) {
	p.Encode(p.mad)
	if dropped := f.carry(p, from); dropped != nil {
		f.drop(p, dropped)
		return
	}
	if p.forAgent() {
		f.enqueue(p)
	} else {
		f.after(p.delay+f.upTo(f.options.Jitter), p.deliver)
	}
}

// forAgent reports whether the device itself, and no client, handles the packet.
func (p *packet) forAgent() bool {
	if p.Method == mad.TrapRepress {
		return p.Class.IsSMP() && p.TID>>clientShift == 0
	}
	return (p.Method == mad.Get || p.Method == mad.Set) && (p.Class.IsSMP() && p.Attribute != mad.AttrSMInfo || p.forService())
}

func (f *Fabric) deliver(p *packet) {
	c := p.in.end().client(func(c *Port) bool { return c.takes(p) })
	switch {
	case p.in.node.dead:
		f.drop(p, &f.counters.Unheard)
	case c != nil:
		c.receiver.Receive(transport.Packet{Address: p.sender(), MAD: p.mad})
		f.release(p)
	case (p.Method == mad.Get || p.Method == mad.Set) && p.destinationQP <= 1 && !p.in.node.silent:
		f.respond(p, mad.StatusBadAttribute)
	default:
		f.drop(p, &f.counters.Unheard)
	}
}

// respond sends a request back as its response.
func (f *Fabric) respond(p *packet, status mad.Status) {
	from := p.in.end()
	p.Header = p.Response(status)
	if i := from.managementIndex(mad.LimitedManagementPKey); from.stl != nil && i >= 0 {
		p.pkeyIndex = uint16(i)
	}
	p.address(from, p.sender(), 1)
	if f.chance(f.options.Late) {
		timeout := cmp.Or(p.timeout, time.Second)
		p.delay = timeout + 1 + f.upTo(timeout)
		f.counters.Late++
	}
	f.transmit(p, from)
}
