// Package ibsim speaks the socket protocol of the ibsim fabric simulator,
// which Weft's own simulator serves too.
//
// All sockets are abstract Unix datagram sockets. A client asks for a slot on
// the control socket, then exchanges frames on that slot's data socket.
package ibsim

import (
	"encoding/binary"
	"fmt"

	"github.com/weft-fabric/weft/transport/mad"
)

// ControlSocket is where the simulator called name takes control messages.
func ControlSocket(name string) string { return socket("%s:ctl", name) }

// SlotSocket is where the simulator takes the frames of one slot.
func SlotSocket(name string, slot uint32) string { return socket("%s:out%d", name, slot) }

// ClientSocket is where a client, known by a number of its choice, takes frames.
func ClientSocket(name string, client uint32) string { return socket("%s:in%d", name, client) }

// socket names an abstract socket. ibsim counts the closing NUL as part of the name.
func socket(format string, args ...any) string { return "@" + fmt.Sprintf(format, args...) + "\x00" }

// ControlType says what a control message asks for.
type ControlType uint32

// The control messages. A reply repeats its request's type, or is Refused.
const (
	Refused     ControlType = 0
	Connect     ControlType = 1 // data: client number (in the reply, slot), QP, is-SM, node name
	Disconnect  ControlType = 2
	GetPort     ControlType = 3
	GetVendor   ControlType = 4
	GetNodeInfo ControlType = 7
	GetPortInfo ControlType = 8
	SetIsSM     ControlType = 9 // data: 0 or 1
	GetPKeys    ControlType = 10
)

// ControlMagic starts every control message.
const ControlMagic = 0xdeadbeef

// Control is a control message, sent as it is in the host's byte order.
type Control struct {
	Magic  uint32
	Slot   uint32
	Type   ControlType
	Length uint32
	Data   [64]byte
}

// Where a Connect's data holds the node's name, and how much room it has.
const (
	ConnectNameAt   = 12
	ConnectNameSize = 32
)

// Sizes of a frame, in bytes.
const (
	frameHeaderSize = 32
	FrameSize       = frameHeaderSize + mad.Size
)

// statusTimedOut is ETIMEDOUT, with which ibsim returns what it cannot deliver.
const statusTimedOut = 110

// Frame is a MAD on a data socket.
type Frame struct {
	DestinationLID, SourceLID mad.LID
	DestinationQP, SourceQP   uint32
	Undelivered               bool
	MAD                       []byte
}

// Encode writes the frame to the first FrameSize bytes of b. ibsim has no RMPP, so a longer MAD is cut.
func (f *Frame) Encode(b []byte) {
	clear(b[:FrameSize])
	binary.BigEndian.PutUint16(b[0:], uint16(f.DestinationLID))
	binary.BigEndian.PutUint16(b[4:], uint16(f.SourceLID))
	binary.BigEndian.PutUint32(b[8:], f.DestinationQP)
	binary.BigEndian.PutUint32(b[12:], f.SourceQP)
	if f.Undelivered {
		binary.BigEndian.PutUint32(b[16:], statusTimedOut)
	}
	binary.BigEndian.PutUint64(b[24:], uint64(copy(b[frameHeaderSize:FrameSize], f.MAD)))
}

// Decode reads a frame, whose MAD then points into b. It reports whether b is one.
func (f *Frame) Decode(b []byte) bool {
	if len(b) != FrameSize {
		return false
	}
	*f = Frame{
		DestinationLID: mad.LID(binary.BigEndian.Uint16(b[0:])),
		SourceLID:      mad.LID(binary.BigEndian.Uint16(b[4:])),
		DestinationQP:  binary.BigEndian.Uint32(b[8:]),
		SourceQP:       binary.BigEndian.Uint32(b[12:]),
		Undelivered:    binary.BigEndian.Uint32(b[16:]) != 0,
		MAD:            b[frameHeaderSize:],
	}
	// Only an RMPP message is told by its length; other senders are careless with it.
	if length := binary.BigEndian.Uint64(b[24:]); length >= mad.HeaderSize && length < mad.Size && !mad.Class(f.MAD[1]).IsSMP() {
		f.MAD = f.MAD[:length]
	}
	return true
}
