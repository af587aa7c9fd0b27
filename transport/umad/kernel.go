package umad

import (
	"encoding/binary"
	"io"
	"io/fs"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// kernel is all that a port needs of the operating system.
type kernel struct {
	sysfs fs.FS
	open  func(path string) (Device, error)

	access func(path string, mode uint32) error // nil where there are no permissions
}

// Device is an open umad or issm file. Each Read or Write moves one header and one whole message.
type Device interface {
	io.ReadWriteCloser
	Register(*Registration) error
}

func linux() kernel {
	return kernel{os.DirFS("/sys"), func(path string) (Device, error) {
		// Without O_NONBLOCK, opening issm waits for its holder to end.
		f, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
		return deviceFile{f}, err
	}, unix.Access}
}

// RegisterAgent2 is the ioctl that takes a Registration.
const RegisterAgent2 = 0xc0281b04

// UserRMPP is the flag of an agent that runs RMPP itself.
const UserRMPP = 1

// Registration is struct ib_user_mad_reg_req2.
type Registration struct {
	ID           uint32 // filled in by the kernel
	QP           uint32
	Class        mad.Class
	ClassVersion uint8
	_            [2]byte
	Flags        uint32
	Methods      [2]uint64 // bit n claims requests of method n
	OUI          uint32
	RMPPVersion  uint8
	_            [3]byte
}

type deviceFile struct{ *os.File }

func (f deviceFile) Register(r *Registration) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var errno unix.Errno
	err = conn.Control(func(fd uintptr) {
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, RegisterAgent2, uintptr(unsafe.Pointer(r)))
	})
	if errno != 0 {
		return errno
	}
	return err
}

// HeaderSize is the size of struct ib_user_mad_hdr.
const HeaderSize = 64

// Header is the part of struct ib_user_mad_hdr that is no address. It is in the machine's byte order.
type Header struct {
	Agent, Status, TimeoutMs, Retries uint32
	Length                            uint32 // of the header and the message
}

func (h *Header) words() [5]*uint32 {
	return [...]*uint32{&h.Agent, &h.Status, &h.TimeoutMs, &h.Retries, &h.Length}
}

// AppendHeader appends a struct ib_user_mad_hdr to b.
func AppendHeader(b []byte, h Header, a transport.Address) []byte {
	for _, word := range h.words() {
		b = binary.NativeEndian.AppendUint32(b, *word)
	}
	b = binary.BigEndian.AppendUint32(b, a.QP)
	b = binary.BigEndian.AppendUint32(b, a.QKey)
	b = binary.BigEndian.AppendUint16(b, uint16(a.LID))
	var global byte
	if a.GRH.Present {
		global = 1
	}
	b = append(b, byte(a.SL), a.PathBits, global, a.GRH.GIDIndex, a.GRH.HopLimit, a.GRH.TrafficClass)
	b = append(b, a.GRH.GID[:]...)
	b = binary.BigEndian.AppendUint32(b, a.GRH.FlowLabel)
	b = binary.NativeEndian.AppendUint16(b, a.PKeyIndex)
	return append(b, 0, 0, 0, 0, 0, 0)
}

// DecodeHeader reads the first HeaderSize bytes of b.
func DecodeHeader(b []byte) (h Header, a transport.Address) {
	for i, word := range h.words() {
		*word = binary.NativeEndian.Uint32(b[4*i:])
	}
	a = transport.Address{
		QP: binary.BigEndian.Uint32(b[20:]), QKey: binary.BigEndian.Uint32(b[24:]), LID: mad.LID(binary.BigEndian.Uint16(b[28:])),
		SL: mad.SL(b[30]), PathBits: b[31], PKeyIndex: binary.NativeEndian.Uint16(b[56:]),
		GRH: transport.GRH{
			Present: b[32] != 0, GIDIndex: b[33], HopLimit: b[34], TrafficClass: b[35],
			GID: mad.GID(b[36:]), FlowLabel: binary.BigEndian.Uint32(b[52:]),
		},
	}
	return h, a
}

// milliseconds rounds up, because the kernel takes zero to mean that no response is wanted.
func milliseconds(d time.Duration) uint32 {
	return uint32((d + time.Millisecond - 1) / time.Millisecond)
}
