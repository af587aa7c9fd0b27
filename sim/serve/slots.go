package serve

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/ibsim"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	maxSlots = 64

	// maxBacklog bounds, in bytes, what waits for one client to read. At 320 bytes a MAD it is about the kernel's bound.
	maxBacklog = 64 << 20

	// burst is how many frames one slot may send before the others have a turn.
	burst = 64

	// patience is when a request that got no response comes back as timed out. ibsim's
	// preload has no timers, so without that a program would wait for ever.
	patience = time.Second
)

var native = binary.NativeEndian

// slot is a client that speaks ibsim's protocol.
type slot struct {
	*socket
	server *Server
	number uint32
	owner  string // the address of its control socket
	port   *sim.Port

	waiting map[transaction]*loop.Timer
}

func (s *Server) control(k *socket) {
	var message ibsim.Control
	n, from, err := unix.Recvfrom(k.fd, s.buffer, 0)
	if err != nil {
		return
	}
	sender, named := from.(*unix.SockaddrUnix)
	if _, err := binary.Decode(s.buffer[:n], native, &message); err != nil || !named || message.Magic != ibsim.ControlMagic {
		return
	}
	switch {
	case message.Type == ibsim.Connect:
		err = s.connect(sender.Name, message.Data[:])
	case message.Slot >= maxSlots || s.slots[message.Slot] == nil || s.slots[message.Slot].owner != sender.Name:
		err = unix.EBADF
	default:
		err = s.slots[message.Slot].answer(message.Type, message.Data[:])
	}
	if err != nil {
		message.Type = ibsim.Refused
	}
	reply, _ := binary.Append(nil, native, &message) // its size is fixed
	_ = unix.Sendto(k.fd, reply, 0, ownAddress(sender.Name))
}

func (s *Server) connect(owner string, data []byte) error {
	s.reap()
	free := slices.Index(s.slots[:], nil)
	if free < 0 {
		return unix.EUSERS
	}
	name := data[ibsim.ConnectNameAt:][:ibsim.ConnectNameSize]
	node, _, _ := bytes.Cut(name, []byte{0})
	port, err := s.fabric.Attach(string(node))
	if err != nil {
		return err
	}
	k, err := s.bind(unix.SOCK_DGRAM, ibsim.SlotSocket(s.name, uint32(free)))
	if err != nil {
		port.Close()
		return err
	}
	c := &slot{socket: k, server: s, number: uint32(free), owner: owner, port: port, waiting: map[transaction]*loop.Timer{}}
	s.slots[free], k.readable, k.flush, port.WideTID = c, c.read, c.write, true
	port.Listen(c)
	err = unix.Connect(k.fd, &unix.SockaddrUnix{Name: ibsim.ClientSocket(s.name, native.Uint32(data))})
	if err == nil {
		err = port.SetIsSM(native.Uint32(data[8:]) != 0)
	}
	if err != nil {
		c.free()
		return err
	}
	native.PutUint32(data, c.number)
	if len(node) == 0 {
		copy(name, fmt.Sprintf("%v", port.Node()))
	}
	return nil
}

// ownAddress restores the NUL that ends the name of each of ibsim's sockets, which Recvfrom leaves out.
func ownAddress(name string) *unix.SockaddrUnix { return &unix.SockaddrUnix{Name: name + "\x00"} }

// reap frees the slots of clients that ended without a word, which their sockets show.
func (s *Server) reap() {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(probe)
	for _, c := range s.slots {
		if c != nil && errors.Is(unix.Connect(probe, ownAddress(c.owner)), unix.ECONNREFUSED) {
			c.free()
		}
	}
}

func (c *slot) free() {
	for _, timer := range c.waiting {
		timer.Stop()
	}
	c.port.Close()
	c.close()
	c.server.slots[c.number] = nil
}

func (c *slot) answer(kind ibsim.ControlType, data []byte) error {
	node, port := c.port.NodeInfo(), c.port.PortInfo()
	switch kind {
	case ibsim.Disconnect:
		c.free()
	case ibsim.SetIsSM:
		c.server.reap()
		return c.port.SetIsSM(native.Uint32(data) != 0)
	case ibsim.GetPort:
		native.PutUint16(data, uint16(port.LID))
		data[2] = byte(port.State)
	case ibsim.GetVendor:
		for i, word := range [...]uint32{node.VendorID, uint32(node.DeviceID), node.Revision} {
			native.PutUint32(data[4*i:], word)
		}
	case ibsim.GetNodeInfo:
		node.Encode(data)
	case ibsim.GetPortInfo:
		port.MKey = 0
		port.Encode(data)
	case ibsim.GetPKeys:
		var keys mad.PKeyBlock
		copy(keys[:], c.port.PKeys())
		keys.Encode(data)
	default:
		return unix.ENOSYS
	}
	return nil
}

func (c *slot) read() {
	for range burst {
		var frame ibsim.Frame
		n, err := unix.Read(c.fd, c.server.buffer)
		if err != nil {
			return
		}
		if !frame.Decode(c.server.buffer[:n]) {
			c.server.rejected++
			continue
		}
		to := transport.Address{LID: frame.DestinationLID, QP: frame.DestinationQP, QKey: transport.GSIQKey}
		if c.port.Send(transport.Packet{Address: to, MAD: frame.MAD, Timeout: patience}) != nil {
			c.server.rejected++
		}
		c.await(frame)
	}
}

func (c *slot) await(frame ibsim.Frame) {
	h, key := identify(frame.MAD)
	if h.Method.IsResponse() || h.Method == mad.Trap || h.Method == mad.TrapRepress || len(c.waiting) >= maxWaiting {
		return
	}
	frame.MAD, frame.Undelivered = bytes.Clone(frame.MAD), true
	c.waiting[key].Stop()
	c.waiting[key] = c.server.loop.After(patience, func() {
		delete(c.waiting, key)
		c.queue(frame)
	})
}

func (c *slot) Receive(p transport.Packet) {
	if h, key := identify(p.MAD); h.Method.IsResponse() {
		c.waiting[key].Stop()
		delete(c.waiting, key)
	}
	c.queue(ibsim.Frame{SourceLID: p.LID, SourceQP: p.QP, DestinationLID: c.port.Home().LID, DestinationQP: min(p.QP, 1), MAD: p.MAD})
}

func (c *slot) queue(frame ibsim.Frame) {
	if len(c.out) >= maxBacklog {
		c.server.unsent++
		return
	}
	c.out = append(c.out, make([]byte, ibsim.FrameSize)...)
	frame.Encode(c.out[len(c.out)-ibsim.FrameSize:])
}

func (c *slot) Fail(error) {}

func (c *slot) write() {
	for len(c.out) > 0 {
		switch _, err := unix.Write(c.fd, c.out[:ibsim.FrameSize]); {
		case err == nil:
			c.sent(ibsim.FrameSize)
		case errors.Is(err, unix.EAGAIN):
			return
		default:
			c.free()
		}
	}
}
