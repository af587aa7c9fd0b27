package serve

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/ibsim"
	"github.com/weft-fabric/weft/transport/mad"
	"github.com/weft-fabric/weft/transport/umad"
)

const (
	maxSockets = 900 // under the usual limit on descriptors
	maxWrite   = 256 << 20
	maxCall    = 8 << 10 // any other
	maxAgents  = 32
)

// The ioctls of ib_umad, besides umad.RegisterAgent2.
const (
	registerAgent   = 0xc01c1b01
	unregisterAgent = 0x40041b02
	enablePKey      = 0x1b03
)

// file is a connection to the driver. The protocol is described at ibsim.CallOpen.
type file struct {
	*socket
	server *Server
	in     []byte
	ending bool // it closes once out is written

	port   *sim.Port // holds the place of an open file, and for issm the capability
	node   string
	handle uint32
	agents [maxAgents]*agent
}

func (s *Server) accept(listener *socket) {
	fd, _, err := unix.Accept4(listener.fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	if err != nil {
		return
	}
	if len(s.watched) >= maxSockets {
		unix.Close(fd)
		return
	}
	f := &file{socket: s.watch(fd), server: s}
	f.readable, f.flush = f.read, f.write
}

func (f *file) free() {
	for _, a := range f.agents {
		if a != nil {
			a.unregister()
		}
	}
	if f.port != nil {
		_ = f.port.SetIsSM(false) // withdrawing cannot fail
		f.port.Close()
	}
	delete(f.server.files, f.handle)
	f.close()
}

func (f *file) read() {
	n, err := unix.Read(f.fd, f.server.buffer)
	if errors.Is(err, unix.EAGAIN) {
		return
	}
	if n <= 0 {
		f.free()
		return
	}
	f.in = append(f.in, f.server.buffer[:n]...)
	rest := f.in
	for len(rest) >= ibsim.CallHeaderSize {
		number, length := native.Uint32(rest), native.Uint32(rest[4:])
		if !f.takes(number, length) {
			f.free()
			return
		}
		end := ibsim.CallHeaderSize + int(length)
		if end > len(rest) {
			break
		}
		f.call(number, rest[ibsim.CallHeaderSize:end])
		rest = rest[end:]
	}
	if len(rest) < len(f.in) {
		f.in = append(f.in[:0], rest...)
	}
}

// takes reports whether a call is in order: an open device takes writes, and a new connection anything else.
func (f *file) takes(number, length uint32) bool {
	if number == ibsim.CallWrite {
		return !f.ending && f.port != nil && length <= maxWrite
	}
	return !f.ending && f.port == nil && length <= maxCall
}

func (f *file) write() {
	switch n, err := unix.SendmsgN(f.fd, f.out, nil, nil, unix.MSG_NOSIGNAL); {
	case errors.Is(err, unix.EAGAIN):
	case err != nil, f.ending && n == len(f.out):
		f.free()
	default:
		f.sent(n)
	}
}

func (f *file) call(number uint32, payload []byte) {
	var err error
	switch number {
	case ibsim.CallWrite:
		f.send(payload)
	case ibsim.CallOpen:
		node, path, _ := strings.Cut(string(payload), "\x00")
		err = f.open(node, path)
	default:
		err = f.ioctl(number, payload)
	}
	if err != nil {
		errno := unix.ENODEV
		errors.As(err, &errno)
		f.out, f.ending = ibsim.AppendCall(f.out, uint32(-int32(errno)), []byte(err.Error())), true
	}
}

func (f *file) open(node, path string) (err error) {
	if f.port, err = f.server.fabric.Attach(node); err != nil {
		return err
	}
	var content string
	switch f.node, path = node, filepath.Clean(path); path {
	case "/dev/infiniband/umad0":
		f.server.handles = f.server.handles%(1<<31-1) + 1
		f.handle = f.server.handles
		f.server.files[f.handle] = f
	case "/dev/infiniband/issm0":
		f.server.reap()
		if err := f.port.SetIsSM(true); err != nil {
			return fmt.Errorf("%w (%w)", err, unix.EAGAIN)
		}
	default:
		if content, f.ending = sysfs(f.port, path), true; content == "" {
			return fmt.Errorf("%s: %w", path, unix.ENOENT)
		}
		content += "\n"
	}
	f.out = append(ibsim.AppendCall(f.out, f.handle, nil), content...)
	return nil
}

func (f *file) ioctl(request uint32, payload []byte) (err error) {
	if len(payload) < 4 || f.server.files[native.Uint32(payload)] == nil {
		return unix.EBADF
	}
	device, argument := f.server.files[native.Uint32(payload)], payload[4:]
	switch request {
	case enablePKey: // the long header is the only one spoken
	case unregisterAgent:
		if len(argument) < 4 || device.agent(native.Uint32(argument)) == nil {
			return unix.EINVAL
		}
		device.agent(native.Uint32(argument)).unregister()
	case registerAgent, umad.RegisterAgent2:
		r, err := decodeRegistration(request, argument)
		if err != nil {
			return unix.EINVAL
		}
		if err := device.register(&r); err != nil {
			return err
		}
		native.PutUint32(argument, r.ID)
	default:
		return unix.ENOTTY
	}
	f.out, f.ending = ibsim.AppendCall(f.out, 0, argument), true
	return nil
}

func decodeRegistration(request uint32, b []byte) (r umad.Registration, err error) {
	if request == umad.RegisterAgent2 {
		_, err = binary.Decode(b, native, &r)
		return r, err
	}
	var old struct {
		ID           uint32
		Methods      [2]uint64
		QP           uint8
		Class        mad.Class
		ClassVersion uint8
		OUI          [3]byte
		RMPPVersion  uint8
	}
	_, err = binary.Decode(b, native, &old)
	return umad.Registration{
		QP: uint32(old.QP), Class: old.Class, ClassVersion: old.ClassVersion, Methods: old.Methods,
		OUI: binary.BigEndian.Uint32(append([]byte{0}, old.OUI[:]...)), RMPPVersion: old.RMPPVersion,
	}, err
}

func (f *file) agent(id uint32) *agent {
	if id >= maxAgents {
		return nil
	}
	return f.agents[id]
}
