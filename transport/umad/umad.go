// Package umad reaches a real fabric through Linux's ib_umad driver, without cgo.
//
// Each of the kernel's agents gets a descriptor and a reader of its own. The
// kernel queues by descriptor, so a flood of traps or queries never stands in
// front of the answers that a repair is waiting for.
package umad

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// Options says which port to open.
type Options struct {
	// Device is a device, such as mlx5_0, or one of its ports, such as mlx5_0:1.
	// Empty picks the first InfiniBand or Omni-Path port whose link is up.
	Device string

	// GSIDevice is the device for QP1, on adapters that have a separate one.
	// Empty finds it by its port GUID.
	GSIDevice string

	// QP1Only is for clients that send no SMPs, and so can run on a virtual function.
	QP1Only bool
}

const (
	// anyClass registers an agent that can ask in every class of QP1 that does without RMPP.
	anyClass mad.Class = 0

	managerMethods = 1<<mad.Get | 1<<mad.Set | 1<<mad.Trap | 1<<mad.TrapRepress
	adminMethods   = 1<<mad.Get | 1<<mad.Set | 1<<mad.GetTable | 1<<mad.GetTraceTable | 1<<mad.GetMulti | 1<<mad.Delete

	// rmppRetries is how often the kernel repeats a window of a long response that is not acknowledged.
	rmppRetries = 3
)

// Port is a port of this machine. It implements transport.Port.
type Port struct {
	loop     *loop.Loop
	kernel   kernel
	smi, gsi *hostPort
	receiver transport.Receiver
	readers  sync.WaitGroup

	asking  agents // claim no requests, so they can run beside another manager
	serving agents // only while IsSM is set
	issm    io.Closer

	key      managementKey
	frame    []byte
	timeouts uint64
	failed   bool
}

type agent struct {
	Device
	id     uint32
	closed bool
}

// claim is what the kernel tells requests apart by. Responses find their agent by TID, in either dialect.
type claim struct {
	class   mad.Class
	dialect mad.Dialect
}

type agents map[claim]*agent

func (all agents) close() {
	for _, a := range all {
		a.closed = true
		a.Close()
	}
	clear(all)
}

// Open opens a port. It disturbs no subnet manager that already runs there.
func Open(l *loop.Loop, o Options) (*Port, error) { return linux().openPort(l, o) }

// OpenEmulated opens umad0 of something that stands in for the kernel, such as Weft's simulator.
func OpenEmulated(l *loop.Loop, sysfs fs.FS, open func(path string) (Device, error)) (*Port, error) {
	port := readHostPort(sysfs, madClass+"/umad0")
	return kernel{sysfs: sysfs, open: open}.attach(l, port, port)
}

func (k kernel) openPort(l *loop.Loop, o Options) (*Port, error) {
	ports, err := hostPorts(k.sysfs)
	if err != nil {
		return nil, err
	}
	smi, gsi, err := choose(ports, o)
	if err != nil {
		return nil, err
	}
	return k.attach(l, smi, gsi)
}

func (k kernel) attach(l *loop.Loop, smi, gsi *hostPort) (p *Port, err error) {
	p = &Port{loop: l, kernel: k, smi: smi, gsi: gsi}
	p.asking, err = p.registerAll(map[mad.Class]uint64{mad.ClassSubnDirected: 0, mad.ClassSubnLID: 0, mad.ClassSubnAdm: 0, anyClass: 0})
	if err != nil {
		return nil, err
	}
	return p, nil
}

// registerAll makes an agent for each class, claiming the given methods, or else none at all.
func (p *Port) registerAll(methods map[mad.Class]uint64) (agents, error) {
	all := agents{}
	for _, class := range []mad.Class{mad.ClassSubnDirected, mad.ClassSubnLID, mad.ClassSubnAdm, anyClass} {
		claimed, wanted := methods[class]
		if !wanted || class.IsSMP() && p.smi == nil {
			continue
		}
		for dialect := range p.Dialect() + 1 {
			if dialect != mad.InfiniBand && claimed == 0 {
				break
			}
			a, err := p.register(claim{class, dialect}, claimed)
			if err != nil {
				all.close()
				return nil, err
			}
			all[claim{class, dialect}] = a
		}
	}
	return all, nil
}

func (p *Port) register(c claim, methods uint64) (*agent, error) {
	class := c.class
	port, r := p.gsi, Registration{QP: 1, Class: class, ClassVersion: c.dialect.Version(class), Methods: [2]uint64{methods}}
	if class.IsSMP() {
		port, r.QP = p.smi, 0
	} else if class == mad.ClassSubnAdm {
		r.RMPPVersion = 1
	}
	d, err := p.open("umad", port)
	if err != nil {
		return nil, err
	}
	if err = d.Register(&r); err == nil {
		return &agent{Device: d, id: r.ID}, nil
	}
	d.Close()
	switch {
	case errors.Is(err, unix.EINVAL) && methods != 0:
		return nil, occupied(port)
	case errors.Is(err, unix.EPROTONOSUPPORT):
		return nil, fmt.Errorf("%v has no QP%d, as on a virtual function: choose another port", port, r.QP)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("the security policy keeps Weft from managing %v: allow it manage_subnet in SELinux", port)
	}
	return nil, fmt.Errorf("registering for class 0x%02x on %v: %w", class, port, err)
}

func (p *Port) open(kind string, port *hostPort) (Device, error) {
	path := port.deviceFile(kind)
	d, err := p.kernel.open(path)
	if err != nil {
		return nil, explainOpen(err, path, port)
	}
	return d, nil
}

// MayManage tells whether SetIsSM has the permission that it needs. Trying would announce a manager to the fabric.
func (p *Port) MayManage() error {
	path := p.smi.deviceFile("issm")
	if p.kernel.access == nil {
		return nil
	}
	if err := p.kernel.access(path, unix.R_OK|unix.W_OK); err != nil {
		return explainOpen(err, path, p.smi)
	}
	return nil
}

func explainOpen(err error, path string, port *hostPort) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no permission to open %s for %v: run as root, or give your group the device with a udev rule (see docs/hardware.md)", path, port)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%v exists, but %s does not: in a container, pass /dev/infiniband through; otherwise run udevadm trigger", port, path)
	case errors.Is(err, unix.EAGAIN):
		return occupied(port)
	}
	return fmt.Errorf("opening %v: %w", port, err)
}

func occupied(port *hostPort) error {
	return fmt.Errorf("another subnet manager is running on %v (fuser /dev/infiniband/issm%s names it): stop it, or choose another port", port, port.index)
}

// Name is the device and port, such as mlx5_0:1.
func (p *Port) Name() string {
	if p.smi == nil || p.smi == p.gsi {
		return p.gsi.String()
	}
	return fmt.Sprintf("%v (SMPs by %v)", p.gsi, p.smi)
}

// Home reads the port's addresses from the kernel, which needs no SMP and no M_Key.
func (p *Port) Home() transport.Home {
	read := func(name string) uint64 { return number(p.kernel.sysfs, p.gsi.file(name)) }
	return transport.Home{LID: mad.LID(read("lid")), SMLID: mad.LID(read("sm_lid")), SMSL: mad.SL(read("sm_sl"))}
}

// Timeouts counts the requests, and the long responses, that the kernel gave up on.
func (p *Port) Timeouts() uint64 { return p.timeouts }

// Listen starts delivery.
func (p *Port) Listen(r transport.Receiver) {
	p.receiver = r
	p.startReading(p.asking)
	p.startReading(p.serving)
}

func (p *Port) startReading(all agents) {
	if p.receiver != nil {
		for _, a := range all {
			p.readers.Go(func() { p.read(a) })
		}
	}
}

func (p *Port) read(a *agent) {
	var frame []byte
	var err error
	deliver := func() { p.deliver(a, frame, err) }
	buffer := make([]byte, HeaderSize+p.Dialect().MaxSize()) // the kernel refuses less room than one MAD needs
	for err == nil {
		if frame, err = readFrame(a, buffer); !p.loop.Do(deliver) {
			return
		}
	}
}

// readFrame reads one message, into buffer if it fits.
func readFrame(d Device, buffer []byte) ([]byte, error) {
	n, err := d.Read(buffer)
	if errors.Is(err, unix.ENOSPC) {
		// The message stays queued, and its header tells its length.
		h, _ := DecodeHeader(buffer)
		buffer = make([]byte, h.Length)
		n, err = d.Read(buffer)
	}
	return buffer[:n], err
}

func (p *Port) deliver(a *agent, frame []byte, err error) {
	if a.closed || p.failed {
		return
	}
	if err != nil {
		p.failed = true
		p.receiver.Fail(fmt.Errorf("%s is gone (%w): its adapter was removed or reset, or its driver unloaded", p.Name(), err))
		return
	}
	h, from := DecodeHeader(frame)
	if h.Status != 0 {
		p.timeouts++ // whoever sent it keeps a timer of its own
		return
	}
	if from.QP != 0 {
		from.QKey = transport.GSIQKey // the kernel leaves it out, and admits no other
	}
	if p.Dialect() == mad.OmniPath {
		from = p.inbound(from, frame[HeaderSize:])
	}
	p.receiver.Receive(transport.Packet{Address: from, MAD: frame[HeaderSize:]})
}

// Send hands a packet to the kernel, which sends a request once, and accepts its response until packet.Timeout.
func (p *Port) Send(packet transport.Packet) error {
	var m mad.Header
	if err := m.Decode(packet.MAD); err != nil {
		return err
	}
	a := p.agentFor(m)
	if a == nil {
		return fmt.Errorf("%s is not open for class 0x%02x", p.Name(), m.Class)
	}
	h := Header{Agent: a.id, TimeoutMs: milliseconds(packet.Timeout)}
	if m.Class == mad.ClassSubnAdm && m.Method.IsResponse() {
		h.Retries = rmppRetries
	}
	if p.Dialect() == mad.OmniPath {
		packet.Address = p.outbound(packet.Address)
	}
	frame := append(AppendHeader(p.frame[:0], h, packet.Address), packet.MAD...)
	if m.Dialect() == mad.OmniPath {
		frame = append(frame, make([]byte, max(minWrite-len(packet.MAD), -len(packet.MAD)&7))...)
	}
	if len(packet.MAD) <= mad.MaxSize {
		p.frame = frame // the room that a long table took is not kept
	}
	if _, err := a.Write(frame); err != nil {
		return fmt.Errorf("sending on %s: %w", p.Name(), err)
	}
	return nil
}

func (p *Port) agentFor(m mad.Header) *agent {
	// The acknowledgements of a long response go to the agent that claimed its request.
	if a := p.serving[claim{m.Class, m.Dialect()}]; a != nil && m.Method.IsResponse() {
		return a
	}
	if a := p.asking[claim{class: m.Class}]; a != nil || m.Class.IsSMP() {
		return a
	}
	return p.asking[claim{class: anyClass}]
}

// SetIsSM claims the manager's and the administrator's requests, and then sets
// the capability bit, so that no one who sees the bit is left without an answer.
func (p *Port) SetIsSM(on bool) (err error) {
	if !on {
		p.withdraw()
	}
	if !on || p.issm != nil {
		return nil
	}
	p.serving, err = p.registerAll(map[mad.Class]uint64{
		mad.ClassSubnDirected: managerMethods, mad.ClassSubnLID: managerMethods, mad.ClassSubnAdm: adminMethods,
	})
	if err != nil {
		return err
	}
	issm, err := p.open("issm", cmp.Or(p.smi, p.gsi))
	if err != nil {
		p.serving.close()
		return err
	}
	p.issm = issm
	p.startReading(p.serving)
	return nil
}

func (p *Port) withdraw() {
	if p.issm != nil {
		p.issm.Close()
		p.issm = nil
	}
	p.serving.close()
}

// Close withdraws IsSM and waits for the readers. It must be called off the loop.
func (p *Port) Close() error {
	release := func() { p.withdraw(); p.asking.close() }
	if !p.loop.Do(release) {
		release()
	}
	p.readers.Wait()
	return nil
}
