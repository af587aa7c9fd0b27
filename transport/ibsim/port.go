package ibsim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// maxBacklog bounds the frames that wait for room in the socket. Sending
	// never blocks, because ibsim stalls while one of its clients is not reading.
	maxBacklog = 4096

	// While the simulator has more than busyBytes of ours to read (some 25
	// frames, as the kernel counts), replies are left to gather for a nap.
	// Waking a reader for each one would cost the simulator a third of its time.
	busyBytes = 32 << 10
	nap       = 100 * time.Microsecond
)

var errBacklog = errors.New("the simulator is not reading: the send queue is full")

// slotPort is a client in one of ibsim's slots.
type slotPort struct {
	loop     *loop.Loop
	name     string
	control  *controller
	fd       int // kept from Go's poller, which would wake for every frame
	receiver transport.Receiver
	isSM     bool

	backlog  []byte
	flushing bool
	out      batch

	closing atomic.Bool
	reader  sync.WaitGroup
}

// Open attaches to a node of the simulator called name; if node is empty, to its first.
// Weft's own simulator is reached through its driver, which carries long MADs and whole addresses.
func Open(l *loop.Loop, name, node string) (transport.Port, error) {
	if port, err := (Driver{name, node}).openPort(l); !errors.Is(err, ErrNoDriver) {
		return port, err
	}
	return OpenSlot(l, name, node)
}

// OpenSlot is Open, by ibsim's own protocol whatever the simulator.
func OpenSlot(l *loop.Loop, name, node string) (transport.Port, error) {
	client := rand.Uint32N(1<<31-1) + 1
	control, err := dialControl(name, client)
	if err != nil {
		return nil, err
	}
	p := &slotPort{loop: l, name: name, control: control}
	if err := p.attach(client, node); err != nil {
		control.conn.Close()
		return nil, fmt.Errorf("attaching to %s: %w", p.Name(), err)
	}
	return p, nil
}

func (p *slotPort) attach(client uint32, node string) (err error) {
	if p.fd, err = unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return err
	}
	// The simulator connects back during the handshake, so bind first.
	if err = unix.Bind(p.fd, &unix.SockaddrUnix{Name: ClientSocket(p.name, client)}); err == nil {
		err = p.control.connect(client, node)
	}
	if err == nil {
		err = unix.Connect(p.fd, &unix.SockaddrUnix{Name: SlotSocket(p.name, p.control.slot)})
	}
	if err != nil {
		unix.Close(p.fd)
	}
	return err
}

// Name implements transport.Port.
func (p *slotPort) Name() string { return "simulator " + p.name }

// SetIsSM implements transport.Port.
func (p *slotPort) SetIsSM(on bool) error {
	p.isSM = on
	return p.control.setIsSM(on)
}

// Send implements transport.Port.
func (p *slotPort) Send(packet transport.Packet) error {
	if len(p.backlog) >= maxBacklog*FrameSize {
		return errBacklog
	}
	frame := Frame{DestinationLID: packet.LID, DestinationQP: packet.QP, MAD: packet.MAD}
	if packet.LID == mad.PermissiveLID {
		frame.SourceLID = mad.PermissiveLID
	}
	if packet.QP != 0 {
		frame.SourceQP = 1
	}
	p.backlog = append(p.backlog, make([]byte, FrameSize)...)
	frame.Encode(p.backlog[len(p.backlog)-FrameSize:])
	if !p.flushing {
		p.flushing = true
		p.loop.Soon(p.flush)
	}
	return nil
}

func (p *slotPort) flush() {
	rest := p.backlog
	for len(rest) > 0 && !p.closing.Load() {
		n, err := p.out.move(unix.SYS_SENDMMSG, p.fd, rest)
		if err != nil {
			p.fail(err)
			return
		}
		if n == 0 {
			p.loop.After(nap, p.flush)
			break
		}
		rest = rest[n*FrameSize:]
	}
	p.backlog, p.flushing = append(p.backlog[:0], rest...), len(rest) > 0
}

func (p *slotPort) fail(err error) {
	p.receiver.Fail(fmt.Errorf("%s has gone: %w", p.Name(), err))
}

// Listen implements transport.Port.
func (p *slotPort) Listen(r transport.Receiver) {
	p.receiver = r
	p.reader.Go(func() {
		if err := p.read(); err != nil {
			p.loop.Do(func() { p.fail(err) })
		}
	})
}

func (p *slotPort) read() error {
	var in batch
	frames := make([]byte, batchSize*FrameSize)
	for !p.closing.Load() {
		n, err := in.move(unix.SYS_RECVMMSG, p.fd, frames)
		if err != nil {
			return err
		}
		if n > 0 && !p.loop.Do(func() {
			for i := range n {
				p.deliver(frames[i*FrameSize:][:in.headers[i].length])
			}
		}) {
			return nil
		}
		if n < batchSize {
			p.wait(n > 0)
		}
	}
	return nil
}

// wait returns when there may be more to read. An interruption only ends it early.
func (p *slotPort) wait(flowing bool) {
	if unread, _ := unix.IoctlGetInt(p.fd, unix.SIOCOUTQ); flowing && unread > busyBytes {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(nap)}, nil)
	} else {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(p.fd), Events: unix.POLLIN}}, -1)
	}
}

func (p *slotPort) deliver(wire []byte) {
	var frame Frame
	if frame.Decode(wire) {
		p.receiver.Receive(transport.Packet{
			Address: transport.Address{LID: frame.SourceLID, QP: frame.SourceQP}, MAD: frame.MAD, Undelivered: frame.Undelivered,
		})
	}
}

// Close implements transport.Port. It frees the slot, of which ibsim has ten.
func (p *slotPort) Close() error {
	p.closing.Store(true)
	p.loop.Do(func() {}) // a flush under way ends before the descriptor goes
	_ = unix.Shutdown(p.fd, unix.SHUT_RD)
	p.reader.Wait()
	// A simulator that has gone needs no farewell. ibsim keeps IsSM set unless told.
	if p.isSM {
		_ = p.control.setIsSM(false)
	}
	_, _ = p.control.ask(Disconnect, nil)
	return errors.Join(unix.Close(p.fd), p.control.conn.Close())
}
