package mad

// Dialect is a wire format. Omni-Path's is called STL; its ports answer some InfiniBand MADs too.
type Dialect uint8

// The dialects.
const (
	InfiniBand Dialect = iota
	OmniPath
)

// STLVersion is Omni-Path's base version, and its class version in every class.
const STLVersion = 0x80

// MaxSize is the length of the longest MAD, which is one of Omni-Path's.
const MaxSize = 2048

var dialectNames = names[Dialect]{InfiniBand: "InfiniBand", OmniPath: "Omni-Path"}

func (d Dialect) String() string { return dialectNames.of(d) }

// MarshalText writes the dialect's name.
func (d Dialect) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads a dialect's name.
func (d *Dialect) UnmarshalText(text []byte) error { return dialectNames.parse(d, "dialect", text) }

// DialectOf is the dialect that a base version announces, in a header or in NodeInfo.
func DialectOf(baseVersion uint8) Dialect {
	if baseVersion == STLVersion {
		return OmniPath
	}
	return InfiniBand
}

// Dialect is the format of the MAD that h starts.
func (h *Header) Dialect() Dialect { return DialectOf(h.BaseVersion) }

// NewHeader starts a request in the dialect.
func (d Dialect) NewHeader(class Class, method Method, attribute Attribute, modifier uint32) Header {
	h := NewHeader(class, method, attribute, modifier)
	if d == OmniPath {
		h.BaseVersion, h.ClassVersion = STLVersion, STLVersion
	}
	return h
}

// Version is the class version that the dialect uses for c.
func (d Dialect) Version(c Class) uint8 { return d.NewHeader(c, 0, 0, 0).ClassVersion }

// MaxSize is the length of the dialect's longest single MAD.
func (d Dialect) MaxSize() int {
	if d == OmniPath {
		return MaxSize
	}
	return Size
}

// DataOffset is where the attribute starts in an SMP of the given class.
func (d Dialect) DataOffset(class Class) int {
	switch {
	case d == InfiniBand:
		return 64
	case class == ClassSubnDirected:
		return 176
	}
	return 32
}

// DataRoom is the most data that an SMP of the given class can carry.
func (d Dialect) DataRoom(class Class) int {
	if d == InfiniBand {
		return DataSize
	}
	return MaxSize - d.DataOffset(class)
}

// SMPSize is the length of an SMP of the given class that carries so many bytes of data.
func (d Dialect) SMPSize(class Class, data int) int {
	if d == InfiniBand {
		return Size
	}
	return d.DataOffset(class) + roundUp8(data)
}

// roundUp8 rounds a length up to Omni-Path's unit of eight bytes.
func roundUp8(size int) int { return (size + 7) &^ 7 }

// Omni-Path's multicast and permissive LIDs, as its MADs carry them.
const (
	STLMinMulticastLID LID = 0xf000_0000
	STLMaxMulticastLID     = STLMinMulticastLID + MaxMulticastLID - MinMulticastLID
	STLPermissiveLID   LID = 0xffff_ffff
)

// Wide is the 32-bit form of a multicast or permissive LID. Other LIDs have one form.
// Only the wire needs it: this package takes and gives the narrow form.
func (l LID) Wide() LID {
	switch {
	case l == PermissiveLID:
		return STLPermissiveLID
	case l >= MinMulticastLID && l <= MaxMulticastLID:
		return l - MinMulticastLID + STLMinMulticastLID
	}
	return l
}

// Narrow undoes Wide.
func (l LID) Narrow() LID {
	switch {
	case l == STLPermissiveLID:
		return PermissiveLID
	case l >= STLMinMulticastLID && l <= STLMaxMulticastLID:
		return l - STLMinMulticastLID + MinMulticastLID
	}
	return l
}

// wideLID moves a 32-bit LID that may be multicast or permissive.
func (c *cursor) wideLID(l *LID) {
	wide := l.Wide()
	if field(c, &wide, 32); !c.writing {
		*l = wide.Narrow()
	}
}

// The two memberships of Omni-Path's management partition. SMPs and the SA admit no other key.
const (
	FullManagementPKey    = DefaultPKey
	LimitedManagementPKey = DefaultPKey &^ FullMember
)
