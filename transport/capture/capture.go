// Package capture writes and reads recordings of a manager.
//
// A capture is a pcapng file in one zstd frame, which Wireshark opens as it is.
// Each record is a block of a private type, which Wireshark passes over. The
// record of a MAD is followed by a packet block with that MAD as ERF.
// Blocks come in batches of whole turns, each led by its length and checksum.
package capture

import (
	"encoding/json"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport"
)

// version is the format of a capture. New kinds of record and new fields of the header do not change it.
const version = 1

// Header is all that a manager starts from.
type Header struct {
	Version int             `json:"version"`
	Began   time.Time       `json:"began"`
	Port    string          `json:"port"`
	Seed    uint64          `json:"seed,string"`
	Config  json.RawMessage `json:"config"`
	Fabric  *fabric.Fabric  `json:"-"` // the checkpoint
}

// Kind is a sort of record. The numbers are part of the format.
type Kind uint8

// What frames a capture.
const (
	header     Kind = 1
	checkpoint Kind = 2
	End        Kind = 3 // Data says why
)

// The manager's inputs. Each begins a turn, which lasts until the next.
const (
	Received Kind = 16 + iota // Packet arrived
	Rang                      // timers were due
	Worked                    // the Nth piece of work off the loop ended
	Synced                    // the Nth wait for the disk ended, with the error in Data
	Called                    // the order in Data was given
	Failed                    // the port was lost, with the error in Data
)

// What happens within a turn.
const (
	Sent      Kind = 64 + iota // Packet was sent, or else refused with the error in Data
	Logged                     // an event was recorded
	Announced                  // IsSM was set to N, with the error in Data
	Ticked                     // the clock had moved on by its Nth reading in this turn
)

// BeginsTurn reports whether k is an input.
func (k Kind) BeginsTurn() bool { return k >= Received && k < Sent }

func (k Kind) hasPacket() bool { return k == Received || k == Sent }

// Record is one thing that happened.
type Record struct {
	Kind   Kind
	Time   time.Time
	N      uint64
	Data   []byte
	Packet transport.Packet

	event *events.Event // not yet encoded as Data
}
