package ibsim

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/umad"
)

// Weft's simulator also plays the ib_umad driver of any node, on a stream
// socket. A connection stands for one open file, or for one ioctl.
//
// A call, and a reply, is two 32-bit words in the host's byte order and a
// payload: first the call's number, or the result, then the payload's length.
// A result below zero is an errno, and its payload a message. After the reply
// to CallOpen comes what the file gives to read: a sysfs file's text, or the
// frames of a umad device, each of which holds its own length.
const (
	// CallOpen carries a node's name, a NUL, and a path. Its result is a handle.
	CallOpen = 1

	// CallWrite carries a frame, and has no reply. A frame that the kernel would refuse comes back with a status.
	CallWrite = 2

	// Any other call is the ioctl of that number. It carries a handle and the argument, which the reply gives back.

	// CallHeaderSize is the size of the two words.
	CallHeaderSize = 8
)

// What every simulated node calls its one device, on InfiniBand and on Omni-Path.
const (
	DeviceName = "sim0"
	HFIName    = "hfi1_0"
)

// DriverSocket is where Weft's simulator called name takes calls.
func DriverSocket(name string) string { return "@" + name + ":umad" }

// AppendCall appends a call, or a reply, to b.
func AppendCall(b []byte, word uint32, payload []byte) []byte {
	b = binary.NativeEndian.AppendUint32(b, word)
	return append(binary.NativeEndian.AppendUint32(b, uint32(len(payload))), payload...)
}

// ErrNoDriver says that the simulator is not Weft's own, or is not running.
var ErrNoDriver = errors.New("none of Weft's simulators listens")

// Driver is the ib_umad driver of a simulated node. As a file system it is the node's /sys, without directories.
type Driver struct{ Simulator, Node string }

// refusal is a call's failure.
type refusal struct {
	errno   unix.Errno
	message string
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.errno }

// call makes the first call on a new connection.
func (d Driver) call(number uint32, payload []byte) (f *file, reply []byte, err error) {
	conn, err := net.Dial("unix", DriverSocket(d.Simulator))
	if err != nil {
		return nil, nil, fmt.Errorf("%w on %q: start `weft sim serve FABRIC --ibsim %[2]s` first", ErrNoDriver, d.Simulator)
	}
	f = &file{Conn: conn, driver: d, in: bufio.NewReader(conn)}
	defer time.AfterFunc(controlTimeout, func() { conn.Close() }).Stop()
	var header struct {
		Result int32
		Length uint32
	}
	if _, err = conn.Write(AppendCall(nil, number, payload)); err == nil {
		err = binary.Read(f.in, binary.NativeEndian, &header)
	}
	if err == nil {
		reply, err = io.ReadAll(io.LimitReader(f.in, int64(header.Length)))
	}
	if err != nil {
		err = fmt.Errorf("simulator %s does not answer: %w", d.Simulator, err)
	} else if header.Result < 0 {
		err = refusal{unix.Errno(-header.Result), string(reply)}
	}
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	f.handle = uint32(header.Result)
	return f, reply, nil
}

func (d Driver) open(path string) (*file, error) {
	f, _, err := d.call(CallOpen, []byte(d.Node+"\x00"+path))
	return f, err
}

// OpenDevice opens /dev/infiniband/umad0 or issm0.
func (d Driver) OpenDevice(path string) (umad.Device, error) { return d.open(path) }

// Open fails: ReadFile is the only way to read.
func (Driver) Open(string) (fs.File, error) { return nil, errors.ErrUnsupported }

// ReadFile reads a file under /sys, as it is now.
func (d Driver) ReadFile(name string) ([]byte, error) {
	f, err := d.open("/sys/" + name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f.in)
}

// file is an open file of a Driver.
type file struct {
	net.Conn
	driver Driver
	handle uint32
	in     *bufio.Reader
	out    []byte
}

func (f *file) Read(b []byte) (int, error) {
	head, err := f.in.Peek(umad.HeaderSize)
	if err != nil {
		return 0, err
	}
	h, _ := umad.DecodeHeader(head)
	if int(h.Length) > len(b) {
		copy(b, head)
		return 0, unix.ENOSPC
	}
	return io.ReadFull(f.in, b[:max(h.Length, umad.HeaderSize)])
}

func (f *file) Write(frame []byte) (int, error) {
	f.out = AppendCall(f.out[:0], CallWrite, frame)
	_, err := f.Conn.Write(f.out)
	return len(frame), err
}

func (f *file) Register(r *umad.Registration) error {
	payload, _ := binary.Append(binary.NativeEndian.AppendUint32(nil, f.handle), binary.NativeEndian, r) // its size is fixed
	ioctl, reply, err := f.driver.call(umad.RegisterAgent2, payload)
	if err != nil {
		return err
	}
	defer ioctl.Close()
	_, err = binary.Decode(reply, binary.NativeEndian, r)
	return err
}

// driverPort is the transport for real hardware, run on a Driver.
type driverPort struct {
	*umad.Port
	name string
}

func (d Driver) openPort(l *loop.Loop) (transport.Port, error) {
	if _, err := d.ReadFile("class/infiniband_mad/abi_version"); err != nil {
		return nil, err
	}
	port, err := umad.OpenEmulated(l, d, d.OpenDevice)
	if err != nil {
		return nil, err
	}
	return driverPort{port, "simulator " + d.Simulator}, nil
}

func (p driverPort) Name() string { return p.name }

func (p driverPort) Listen(r transport.Receiver) { p.Port.Listen(mourner{r, p.name}) }

// mourner keeps advice about adapters out of the news that a simulator has stopped.
type mourner struct {
	transport.Receiver
	name string
}

func (m mourner) Fail(error) { m.Receiver.Fail(fmt.Errorf("%s has gone", m.name)) }
