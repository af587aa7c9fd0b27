package dispatch

import (
	"errors"
	"time"

	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// Why a request can fail, besides a mad.Status from the device.
var (
	ErrTimeout   = errors.New("no answer")
	ErrCancelled = errors.New("cancelled")
	ErrQueueFull = errors.New("too many SMPs are waiting")
	ErrTooFar    = errors.New("the directed route is longer than 63 hops")
)

// Device is a management agent, and the way to it. The zero Device is the local port.
type Device struct {
	// The device lies behind this port of Via. Since routes are linked, moving
	// one moves all that lie beyond it; call Dispatcher.Redirect afterwards.
	Via  *Device
	Port uint8

	// LID, if set, is a switch's. It and what lies behind it are then tried by that LID first,
	// until a directed route brings an answer where that brought none.
	LID          mad.LID
	directedOnly bool

	MKey mad.Key

	// Spare are keys that the device may hold instead. Tries present all the keys in turn, with an
	// allowance for each, and one that gets an answer changes places with MKey.
	Spare []mad.Key

	// Performance, if set, makes the device a performance agent at this address, with no route or key.
	// Its GMPs have flow control, so they wait for the window to open but take no place in it: the caller bounds them.
	Performance *transport.Address

	busy   int // requests admitted and not yet finished
	parked [priorities]queue
}

func (d *Device) keyCount() int { return 1 + len(d.Spare) }

// key is the one to present on a try.
func (d *Device) key(try uint32) mad.Key {
	if turn := int(try) % d.keyCount(); turn > 0 {
		return d.Spare[turn-1]
	}
	return d.MKey
}

// Path is the directed route to the device.
func (d *Device) Path() (mad.Path, error) {
	var room [mad.MaxHops]byte
	path, err := d.path(&room)
	return mad.Path(path), err
}

func (d *Device) path(room *[mad.MaxHops]byte) ([]byte, error) {
	at := len(room)
	for ; d.Via != nil; d = d.Via {
		if at--; at < 0 {
			return nil, ErrTooFar
		}
		room[at] = d.Port
	}
	return room[at:], nil
}

// Priority orders the requests that wait.
type Priority uint8

// The priorities, first to last.
const (
	Repair Priority = iota
	Bulk
	Background
	priorities
)

// Request is one SMP, or one GMP. It may be submitted again once Done has been called.
type Request struct {
	Device    *Device
	Method    mad.Method
	Attribute mad.Attribute
	Modifier  uint32
	Data      []byte // of a Set, an Aggregate or a GMP; read again for each try
	Priority  Priority
	Term      uint32 // means nothing to the dispatcher: Withhold may go by it

	// Done runs exactly once, on the loop, and never from within Submit or
	// Cancel. The data is valid only during the call.
	Done func(data []byte, err error)

	state state
	next  *Request
}

func (r *Request) isSMP() bool { return r.Device.Performance == nil }

// attributeIn is the part of the request's MAD, or of its reply, that holds the attribute.
func (r *Request) attributeIn(wire []byte) []byte {
	switch smp := mad.SMP(wire); {
	case r.isSMP():
		return smp.Data()
	case smp.Dialect() == mad.OmniPath:
		return wire[mad.HeaderSize:]
	}
	return wire[mad.PerfDataOffset:]
}

type state uint8

const (
	idle     state = iota
	waiting        // in a queue, with no claim on the device
	admitted       // in a queue, counted against the device
	flying
	cancelled // still linked into a queue, which will skip it
)

// queue is a FIFO linked through its requests.
type queue struct{ head, tail *Request }

func (q *queue) push(r *Request) {
	if q.head == nil {
		q.head = r
	} else {
		q.tail.next = r
	}
	q.tail = r
}

// pop returns the oldest request that still stands, or nil.
func (q *queue) pop() *Request {
	for r := q.head; r != nil; r = q.head {
		if q.head, r.next = r.next, nil; r.state != cancelled {
			return r
		}
	}
	q.tail = nil
	return nil
}

// slot is the context of a request that has been sent.
type slot struct {
	request  *Request
	serial   uint32 // tells this use of the slot from earlier ones
	tries    uint32
	inWindow bool
	started  time.Time
	retryAt  time.Time
	giveUpAt time.Time
	keys     [maxTries]mad.Key // that the tries presented
	shortcut *Device           // the switch to whose LID the first try went, if any
	path     []byte            // within room
	room     [mad.MaxHops]byte
}

// A transaction ID holds the slot, the try and the slot's serial number.
// Only 32 bits are ours: the kernel takes the rest.
const (
	slotBits = 10
	tryBits  = 4
	maxSlots = 1 << slotBits
	maxTries = 1 << tryBits
)

func transactionID(index int, try, serial uint32) uint32 {
	return (serial<<tryBits|try)<<slotBits | uint32(index)
}

func splitTransactionID(id uint32) (index int, try uint32) {
	return int(id % maxSlots), id >> slotBits % maxTries
}
