// Package mad encodes and decodes management datagrams. It does no I/O and,
// but for text and SA records, allocates nothing.
//
// Names follow the InfiniBand Architecture specification. Decoding never
// panics: bytes missing from a short attribute read as zero.
package mad

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Sizes in bytes. Omni-Path MADs and reassembled RMPP messages are longer than
// Size, so a MAD travels as a slice.
const (
	Size       = 256
	HeaderSize = 24
)

// BaseVersion is the version of the common header on InfiniBand.
const BaseVersion = 1

// ErrShort reports a datagram that ends before its headers do.
var ErrShort = errors.New("the MAD is shorter than its header")

// Class is a management class.
type Class uint8

// The management classes that Weft speaks.
const (
	ClassSubnLID      Class = 0x01
	ClassSubnAdm      Class = 0x03
	ClassPerf         Class = 0x04
	ClassDevMgt       Class = 0x06
	ClassSubnDirected Class = 0x81
)

// IsSMP reports whether the class travels on QP0 and VL15.
func (c Class) IsSMP() bool { return c == ClassSubnLID || c == ClassSubnDirected }

// Version is the class version that InfiniBand uses for c.
func (c Class) Version() uint8 {
	if c == ClassSubnAdm {
		return 2
	}
	return 1
}

// Method says what a MAD asks for. Its top bit marks a response.
type Method uint8

// The methods, common and of the subnet administration class.
const (
	Get           Method = 0x01
	Set           Method = 0x02
	Trap          Method = 0x05
	Report        Method = 0x06
	TrapRepress   Method = 0x07
	GetTable      Method = 0x12
	GetTraceTable Method = 0x13
	GetMulti      Method = 0x14
	Delete        Method = 0x15
	GetResp       Method = 0x81
	ReportResp    Method = 0x86
)

const responseBit Method = 0x80

// IsResponse reports whether m answers a request.
func (m Method) IsResponse() bool { return m&responseBit != 0 }

// Response is the method that answers m.
func (m Method) Response() Method {
	if m == Set {
		return GetResp
	}
	return m | responseBit
}

// Status is the outcome that a response carries. All but StatusOK are errors.
type Status uint16

// The statuses common to every class.
const (
	StatusOK           Status = 0x0000
	StatusBusy         Status = 0x0001
	StatusBadVersion   Status = 0x0004
	StatusBadMethod    Status = 0x0008
	StatusBadAttribute Status = 0x000c
	StatusBadValue     Status = 0x001c
)

func (s Status) Error() string {
	meaning := map[Status]string{
		StatusBusy:         " (busy)",
		StatusBadVersion:   " (unsupported version)",
		StatusBadMethod:    " (unsupported method)",
		StatusBadAttribute: " (unsupported attribute)",
		StatusBadValue:     " (invalid value)",

		StatusNoResources:            " (no resources)",
		StatusRequestInvalid:         " (invalid request)",
		StatusNoRecords:              " (no records)",
		StatusTooManyRecords:         " (too many records)",
		StatusInvalidGID:             " (invalid GID)",
		StatusInsufficientComponents: " (insufficient components)",
		StatusDenied:                 " (denied)",
	}
	return fmt.Sprintf("status 0x%04x%s", uint16(s), meaning[s])
}

// Header is the part that every MAD starts with.
type Header struct {
	BaseVersion  uint8
	Class        Class
	ClassVersion uint8
	Method       Method
	Status       Status
	TID          uint64
	Attribute    Attribute
	Modifier     uint32

	// These three exist only in directed-route SMPs.
	Returning  bool // the direction bit
	HopPointer uint8
	HopCount   uint8
}

const directionBit = 0x8000

// NewHeader starts an InfiniBand request.
func NewHeader(class Class, method Method, attribute Attribute, modifier uint32) Header {
	return Header{
		BaseVersion: BaseVersion, Class: class, ClassVersion: class.Version(),
		Method: method, Attribute: attribute, Modifier: modifier,
	}
}

// Response is the header that answers h.
func (h Header) Response(status Status) Header {
	h.Method, h.Status, h.Returning = h.Method.Response(), status, h.Class == ClassSubnDirected
	return h
}

// Decode reads the header at the start of b.
func (h *Header) Decode(b []byte) error {
	if len(b) < HeaderSize {
		return ErrShort
	}
	*h = Header{
		BaseVersion:  b[0],
		Class:        Class(b[1]),
		ClassVersion: b[2],
		Method:       Method(b[3]),
		Status:       Status(binary.BigEndian.Uint16(b[4:])),
		TID:          binary.BigEndian.Uint64(b[8:]),
		Attribute:    Attribute(binary.BigEndian.Uint16(b[16:])),
		Modifier:     binary.BigEndian.Uint32(b[20:]),
	}
	if h.Class == ClassSubnDirected {
		h.Returning, h.HopPointer, h.HopCount = h.Status&directionBit != 0, b[6], b[7]
		h.Status &^= directionBit
	}
	return nil
}

// Encode writes the header to the first HeaderSize bytes of b.
func (h *Header) Encode(b []byte) {
	status := uint16(h.Status)
	if h.Returning {
		status |= directionBit
	}
	b[0], b[1], b[2], b[3] = h.BaseVersion, byte(h.Class), h.ClassVersion, byte(h.Method)
	binary.BigEndian.PutUint16(b[4:], status)
	b[6], b[7] = h.HopPointer, h.HopCount
	binary.BigEndian.PutUint64(b[8:], h.TID)
	binary.BigEndian.PutUint32(b[16:], uint32(h.Attribute)<<16)
	binary.BigEndian.PutUint32(b[20:], h.Modifier)
}
