package mad

// The subnet administration class puts an RMPP header and one of its own after the common header.
const (
	SAHeaderSize = 56
	SADataSize   = Size - SAHeaderSize
)

// The statuses of the subnet administration class.
const (
	StatusNoResources Status = (iota + 1) << 8
	StatusRequestInvalid
	StatusNoRecords
	StatusTooManyRecords
	StatusInvalidGID
	StatusInsufficientComponents
	StatusDenied
)

// RMPP is the header of the protocol that carries a long message in segments.
// Ports send and receive whole messages, so their users need only Active.
type RMPP struct {
	Version, Type, RespTime uint8
	Last, First, Active     bool
	Status                  uint8
	Segment, PayloadLength  uint32
}

// WholeRMPP is the header of a message that is given to a port in one piece.
func WholeRMPP() RMPP { return RMPP{Version: 1, Type: 1, Active: true, First: true, Last: true} }

// Mask says which components of a request's record count: bit n for the nth on the wire.
type Mask uint64

// Has reports whether m includes all of want.
func (m Mask) Has(want Mask) bool { return m&want == want }

// SAHeader is all that comes before the records of a subnet administration MAD.
type SAHeader struct {
	Header
	RMPP   RMPP
	SMKey  Key    // the SA_Key; zero from an untrusted requester, and in every response
	Offset uint16 // from one record to the next, in units of 8 bytes
	Mask   Mask
}

// Decode reads the headers at the start of b.
func (h *SAHeader) Decode(b []byte) error {
	if len(b) < SAHeaderSize {
		return ErrShort
	}
	h.layout(reader(b[HeaderSize:]))
	return h.Header.Decode(b)
}

// Encode writes the headers to the first SAHeaderSize bytes of b.
func (h *SAHeader) Encode(b []byte) {
	h.Header.Encode(b)
	h.layout(writer(b[HeaderSize:]))
}

func (h *SAHeader) layout(c *cursor) {
	field(c, &h.RMPP.Version, 8)
	field(c, &h.RMPP.Type, 8)
	field(c, &h.RMPP.RespTime, 5)
	c.flag(&h.RMPP.Last)
	c.flag(&h.RMPP.First)
	c.flag(&h.RMPP.Active)
	field(c, &h.RMPP.Status, 8)
	field(c, &h.RMPP.Segment, 32)
	field(c, &h.RMPP.PayloadLength, 32)
	field(c, &h.SMKey, 64)
	field(c, &h.Offset, 16)
	c.reserved(16)
	field(c, &h.Mask, 64)
}

// ClassPortInfo says what a management class offers at a port.
type ClassPortInfo struct {
	BaseVersion, ClassVersion uint8
	Capabilities              uint16
	Capabilities2             uint32
	RespTimeValue             uint8
	Redirect, Trap            ClassAddress
}

// ClassAddress is where a class redirects requests, or sends traps.
type ClassAddress struct {
	GID          GID
	TrafficClass uint8
	SL           SL
	FlowLabel    uint32
	LID          LID
	PKey         PKey
	HopLimit     uint8 // for traps only
	QP, QKey     uint32
}

// What a subnet administrator's ClassPortInfo may offer in Capabilities.
const (
	SACapNotices   = 1 << 1
	SACapMask2     = 1 << 2 // Capabilities2 counts; only Omni-Path needs to be told
	SACapMulticast = 1 << 9
	SACapMultiPath = 1 << 10
	SACapMaskMatch = 1 << 13 // see MatchCapabilityBits
)

// What it may offer in Capabilities2.
const (
	SACap2MulticastFDBTop   = 1 << 3
	SACap2AliasGUIDs        = 1 << 5
	SACap2FullPortInfo      = 1 << 6
	SACap2ExtendedSpeeds    = 1 << 7
	SACap2MulticastServices = 1 << 8
	SACap2Mask2Match        = 1 << 10
	SACap2SendOnlyFull      = 1 << 12
	SACap2Width2x           = 1 << 13
	SACap2HDR               = 1 << 15
	SACap2NDR               = 1 << 17
)

func (p *ClassPortInfo) layout(c *cursor) {
	field(c, &p.BaseVersion, 8)
	field(c, &p.ClassVersion, 8)
	field(c, &p.Capabilities, 16)
	field(c, &p.Capabilities2, 27)
	field(c, &p.RespTimeValue, 5)
	if c.stl {
		p.stlAddresses(c)
		return
	}
	p.Redirect.layout(c)
	p.Trap.layout(c)
}

func (a *ClassAddress) layout(c *cursor) {
	c.octets(a.GID[:])
	field(c, &a.TrafficClass, 8)
	field(c, &a.SL, 4)
	field(c, &a.FlowLabel, 20)
	field(c, &a.LID, 16)
	field(c, &a.PKey, 16)
	field(c, &a.HopLimit, 8)
	field(c, &a.QP, 24)
	field(c, &a.QKey, 32)
}
