package mad

import (
	"math/bits"
	"slices"
)

// The attributes of Omni-Path's performance management class, besides ClassPortInfo. They
// start right after the common header, and their modifier is STLPorts(0, the number of ports).
const (
	AttrPortStatus        Attribute = 0x0040
	AttrClearPortStatus   Attribute = 0x0041
	AttrDataPortCounters  Attribute = 0x0042
	AttrErrorPortCounters Attribute = 0x0043
	AttrErrorInfo         Attribute = 0x0044
)

// The statuses of that class.
const (
	StatusRequestTooLarge    Status = 0x0100
	StatusBlocksInconsistent Status = 0x0200
)

// stlCounters is Omni-Path's counters, in the order of the wire and of a selection's bits.
var stlCounters = [...]Counter{
	XmitData, RcvData, XmitPackets, RcvPackets, MulticastXmitPackets, MulticastRcvPackets, XmitWait, SwitchCongestion,
	RcvFECN, RcvBECN, XmitTimeCongested, XmitWastedBandwidth, XmitWaitData, RcvBubble, MarkFECN,

	RcvConstraintErrors, RcvSwitchRelayErrors, XmitDiscards, XmitConstraintErrors, RcvRemotePhysicalErrors,
	LocalLinkIntegrityErrors, RcvErrors, ExcessiveBufferOverruns, FMConfigErrors, LinkErrorRecoveries, LinkDowned,
	UncorrectableErrors,
}

const firstSTLError = 15

// STLSelect is the counter's bit in the Select of ClearPortStatus, or 0 if Omni-Path lacks it.
func (c Counter) STLSelect() uint32 { return 1 << 31 >> uint(slices.Index(stlCounters[:], c)) }

// IsSTLError reports whether ErrorPortCounters holds the counter.
func (c Counter) IsSTLError() bool { return slices.Index(stlCounters[:], c) >= firstSTLError }

// STLMax is the value at which the counter sticks on Omni-Path.
func (c Counter) STLMax() uint64 { return 1<<c.stlWidth() - 1 }

func (c Counter) stlWidth() uint {
	switch c {
	case LinkErrorRecoveries, LinkDowned:
		return 32
	case UncorrectableErrors:
		return 8
	}
	return 64
}

// PortSelectionSize is the length of a PortSelection, which the ports' counters follow in a response.
const PortSelectionSize = 40

// PortSelection starts DataPortCounters, ErrorPortCounters, ErrorInfo and ClearPortStatus.
type PortSelection struct {
	Ports  [4]uint64 // the last word has ports 0 to 63
	Select uint32    // the lanes to be counted apart; in ClearPortStatus, the counters to clear
}

// Add selects a port.
func (s *PortSelection) Add(port uint8) { s.Ports[3-port/64] |= 1 << (port % 64) }

// Has reports whether a port is selected.
func (s *PortSelection) Has(port uint8) bool { return s.Ports[3-port/64]>>(port%64)&1 != 0 }

// Decode reads the selection from b.
func (s *PortSelection) Decode(b []byte) { s.layout(reader(b)) }

// Encode writes the selection to b.
func (s *PortSelection) Encode(b []byte) { s.layout(writer(b)) }

func (s *PortSelection) layout(c *cursor) {
	each(c, s.Ports[:], 64)
	field(c, &s.Select, 32)
}

// STLPortCounters is one port's part of a response: the whole of PortStatus, or the half that
// DataPortCounters or ErrorPortCounters holds. The counters of single lanes, which follow it, are passed over.
//
// Data is counted in flits of eight bytes. A request for PortStatus needs only the first eight bytes.
type STLPortCounters struct {
	Port         uint8
	Lanes        uint32 // only in PortStatus: those to be counted apart
	LinkQuality  uint8  // from 1, bad, to 5, excellent; 0 while the link is down
	ErrorSummary uint64 // only in DataPortCounters: it changes whenever an error counter does
	Values       [UncorrectableErrors + 1]uint64
}

// STLPortCountersSize is the length of one port's part of an attribute, with a mask of the lanes that are counted apart.
func STLPortCountersSize(a Attribute, lanes uint32) int {
	switch n := bits.OnesCount32(lanes); a {
	case AttrDataPortCounters:
		return 136 + 104*n
	case AttrErrorPortCounters:
		return 96 + 8*n
	case AttrErrorInfo:
		return 72
	default:
		return 216 + 112*n
	}
}

// Decode reads the fields that an attribute holds from b, and leaves the others alone.
func (p *STLPortCounters) Decode(a Attribute, b []byte) { p.layout(reader(b), a) }

// Encode writes the fields that an attribute holds to b.
func (p *STLPortCounters) Encode(a Attribute, b []byte) { p.layout(writer(b), a) }

func (p *STLPortCounters) layout(c *cursor, a Attribute) {
	values := func(counters []Counter) {
		for _, counter := range counters {
			field(c, &p.Values[counter], counter.stlWidth())
		}
	}
	field(c, &p.Port, 8)
	switch a {
	case AttrDataPortCounters:
		c.reserved(53)
		field(c, &p.LinkQuality, 3)
		values(stlCounters[:firstSTLError])
		field(c, &p.ErrorSummary, 64)
	case AttrErrorInfo: // whose quotations of bad packets are passed over
	case AttrErrorPortCounters:
		c.reserved(56)
		values(stlCounters[firstSTLError:])
	default:
		c.reserved(24)
		field(c, &p.Lanes, 32)
		values(stlCounters[:])
		c.reserved(5)
		field(c, &p.LinkQuality, 3)
	}
}
