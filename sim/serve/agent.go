package serve

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
	"github.com/weft-fabric/weft/transport/umad"
)

// maxWaiting bounds the requests of one agent that wait for responses.
const maxWaiting = 1 << 16

// agent does for a registration what the kernel's MAD layer does.
type agent struct {
	umad.Registration
	file    *file
	port    *sim.Port
	waiting map[transaction]*request
}

// transaction identifies a request within its agent. The rest of the TID identifies the agent.
type transaction struct {
	tid   uint32
	class mad.Class
}

// identify reads a MAD that is known to have a header.
func identify(b []byte) (h mad.Header, key transaction) {
	_ = h.Decode(b)
	return h, transaction{uint32(h.TID), h.Class}
}

// request is a MAD that waits for its response.
type request struct {
	header  umad.Header
	packet  transport.Packet
	retries uint32
	timer   *loop.Timer

	gathered []byte // of a response that comes in segments
	segments uint32
}

func (f *file) register(r *umad.Registration) error {
	id := slices.Index(f.agents[:], nil)
	switch {
	case id < 0:
		return unix.ENOMEM
	case r.QP > 1, r.RMPPVersion > 1, r.Class != 0 && r.Class.IsSMP() != (r.QP == 0), f.claimed(r):
		return unix.EINVAL
	}
	port, err := f.server.fabric.Attach(f.node)
	if err != nil {
		return err
	}
	r.ID = uint32(id)
	a := &agent{Registration: *r, file: f, port: port, waiting: map[transaction]*request{}}
	f.agents[id], port.Claims, port.ExactPKey = a, a.claims, true
	port.Listen(a)
	return nil
}

// claimed reports whether an agent on the same port already has one of r's methods.
func (f *file) claimed(r *umad.Registration) bool {
	rival := func(a *agent) bool {
		return a != nil && a.Class == r.Class && a.ClassVersion == r.ClassVersion && a.OUI == r.OUI &&
			a.Methods[0]&r.Methods[0]|a.Methods[1]&r.Methods[1] != 0
	}
	for _, other := range f.server.files {
		if other.port.SharesPort(f.port) && slices.ContainsFunc(other.agents[:], rival) {
			return true
		}
	}
	return false
}

func (a *agent) claims(h mad.Header) bool {
	return h.Class == a.Class && h.ClassVersion == a.ClassVersion && a.Methods[h.Method/64%2]>>(h.Method%64)&1 != 0
}

func (a *agent) unregister() {
	for _, r := range a.waiting {
		r.timer.Stop()
	}
	a.port.Close()
	a.file.agents[a.ID] = nil
}

// send takes what a client wrote to its device.
func (f *file) send(frame []byte) {
	const shortest = 36 // the common and RMPP headers
	if len(frame) < umad.HeaderSize+shortest {
		f.server.rejected++
		return
	}
	h, to := umad.DecodeHeader(frame)
	to.QKey = transport.GSIQKey // whatever the header says
	p := transport.Packet{Address: to, MAD: frame[umad.HeaderSize:], Timeout: time.Duration(h.TimeoutMs) * time.Millisecond}
	if a := f.agent(h.Agent); a == nil || !a.send(h, p) {
		f.server.rejected++
		f.complete(h, p, unix.EINVAL)
	}
}

func (a *agent) send(h umad.Header, p transport.Packet) (accepted bool) {
	m, key := identify(p.MAD)
	isRMPP := sim.IsRMPP(&m, p.MAD)
	if segment := isRMPP && !a.kernelRMPP(); a.waiting[key] != nil && !m.Method.IsResponse() && !segment || len(a.waiting) >= maxWaiting {
		return false
	}
	if isRMPP && a.kernelRMPP() {
		markWhole(p.MAD)
	}
	if !a.kernelRMPP() && len(p.MAD) > m.Dialect().MaxSize() || a.port.Send(p) != nil {
		return false
	}
	if p.Timeout > 0 && a.waiting[key] == nil {
		p.MAD = slices.Clone(p.MAD)
		a.waiting[key] = &request{header: h, packet: p, retries: h.Retries}
		a.await(key)
	}
	return true
}

func (a *agent) await(key transaction) {
	r := a.waiting[key]
	r.timer = a.file.server.loop.After(r.packet.Timeout, func() {
		if r.retries == 0 {
			delete(a.waiting, key)
			a.file.complete(r.header, r.packet, unix.ETIMEDOUT)
			return
		}
		r.retries--
		_ = a.port.Send(r.packet) // it was accepted before
		a.await(key)
	})
}

// complete hands a client back the headers of a MAD that failed.
func (f *file) complete(h umad.Header, p transport.Packet, status unix.Errno) {
	h.Status, p.MAD = uint32(status), p.MAD[:mad.HeaderSize]
	f.queue(h, p)
}

func (f *file) queue(h umad.Header, p transport.Packet) {
	if len(f.out) >= maxBacklog {
		f.server.unsent++
		return
	}
	h.Length = uint32(umad.HeaderSize + len(p.MAD))
	f.out = append(umad.AppendHeader(f.out, h, p.Address), p.MAD...)
}

func (a *agent) Receive(p transport.Packet) {
	m, key := identify(p.MAD)
	r, isRMPP := a.waiting[key], sim.IsRMPP(&m, p.MAD)
	switch {
	case !m.Method.IsResponse() && m.Method != mad.TrapRepress:
	case r == nil && isRMPP && a.Flags&umad.UserRMPP != 0: // a later segment
	case r == nil || !m.Class.IsSMP() && r.packet.GRH.Present != p.GRH.Present:
		return
	default:
		if isRMPP && a.kernelRMPP() {
			if p.MAD = a.gather(r, p); p.MAD == nil {
				return
			}
		}
		r.timer.Stop()
		delete(a.waiting, key)
	}
	p.MAD, p.QKey = a.reassembled(&m, p.MAD), 0
	a.file.queue(umad.Header{Agent: a.ID}, p)
}

func (a *agent) Fail(error) {}
