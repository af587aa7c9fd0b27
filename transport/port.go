// Package transport defines the port through which Weft reaches a fabric.
// Its subpackages hold the wire codec, the dispatcher and the implementations.
package transport

import (
	"time"

	"github.com/weft-fabric/weft/transport/mad"
)

// Port sends and receives MADs. A port is opened with a loop: it calls its
// Receiver on that loop, and every method but Close must be called there.
type Port interface {
	// Name tells an operator which port this is.
	Name() string

	// Listen starts delivery. Call it once, before Send.
	Listen(Receiver)

	// Send queues a packet without blocking, and keeps no reference to it.
	// An error means that this packet was dropped.
	Send(Packet) error

	// SetIsSM announces or withdraws a subnet manager on the port. Requests
	// for the manager and the subnet administrator arrive only while it is set.
	SetIsSM(bool) error

	// Close stops delivery and withdraws IsSM.
	Close() error
}

// Receiver takes what arrives at a port.
type Receiver interface {
	// Receive handles one packet. Its MAD is valid only during the call.
	Receive(Packet)

	// Fail reports that the port is gone. Only opening it again can bring it back.
	Fail(error)
}

// Packet is a MAD with its remote end: where it goes, or where it came from.
// A response must go to the very Address of its request.
type Packet struct {
	Address

	// MAD may be longer than its dialect's MaxSize if it is an RMPP message, given whole.
	MAD []byte

	// Timeout is how long a response to this request is still wanted. It is zero for what gets no response.
	Timeout time.Duration

	// Undelivered marks a request that came back because it could not be
	// delivered. Only simulators do this; hardware is silent.
	Undelivered bool
}

// GSIQKey is the Q_Key of every QP1.
const GSIQKey = 0x80010000

// Address is the remote end of a packet.
type Address struct {
	LID       mad.LID // permissive for a directed route
	QP        uint32
	QKey      uint32
	SL        mad.SL
	PathBits  uint8
	PKeyIndex uint16 // an Omni-Path port ignores it, and sends with its best management key
	GRH       GRH
}

// GRH is the global route header that a packet may carry.
type GRH struct {
	Present      bool
	GIDIndex     uint8
	HopLimit     uint8
	TrafficClass uint8
	FlowLabel    uint32
	GID          mad.GID
}

// Home is what the subnet manager has told a port. All is zero until one has.
type Home struct {
	LID, SMLID mad.LID
	SMSL       mad.SL
}
