package mad

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// GUID identifies a node, a port or a system for life. As text it is hexadecimal.
type GUID uint64

// ParseGUID reads hexadecimal digits, with or without 0x or colons.
func ParseGUID(text string) (GUID, error) {
	digits := strings.TrimPrefix(strings.ToLower(strings.ReplaceAll(text, ":", "")), "0x")
	v, err := strconv.ParseUint(digits, 16, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a GUID: write up to 16 hexadecimal digits", text)
	}
	return GUID(v), nil
}

func (g GUID) String() string {
	text, _ := g.MarshalText()
	return string(text)
}

// MarshalText writes 0x and 16 digits.
func (g GUID) MarshalText() ([]byte, error) {
	var wire [8]byte
	binary.BigEndian.PutUint64(wire[:], uint64(g))
	return hex.AppendEncode(append(make([]byte, 0, 18), "0x"...), wire[:]), nil
}

// UnmarshalText accepts what ParseGUID does.
func (g *GUID) UnmarshalText(text []byte) (err error) {
	*g, err = ParseGUID(string(text))
	return err
}

// LID is a port's address within its subnet: 16 bits on InfiniBand's wire, 32 on Omni-Path's.
type LID uint32

// InfiniBand's LID ranges.
const (
	MaxUnicastLID   LID = 0xbfff
	MinMulticastLID LID = 0xc000
	MaxMulticastLID LID = 0xfffe
	PermissiveLID   LID = 0xffff
)

// IsUnicast reports whether a port may hold l.
func (l LID) IsUnicast() bool { return l >= 1 && l <= MaxUnicastLID }

// LMC gives a port a block of 2^LMC consecutive LIDs.
type LMC uint8

// MaxLMC is the largest LMC.
const MaxLMC LMC = 7

// Count is the size of the block.
func (m LMC) Count() LID { return 1 << m }

// DefaultPrefix is the link-local subnet prefix, the upper half of a GID.
const DefaultPrefix GUID = 0xfe80 << 48

// GID is a port's or a multicast group's global address. As text it looks like an IPv6 address.
type GID [16]byte

// NewGID joins a subnet prefix and a port GUID.
func NewGID(prefix, port GUID) (g GID) {
	binary.BigEndian.PutUint64(g[:], uint64(prefix))
	binary.BigEndian.PutUint64(g[8:], uint64(port))
	return g
}

// Prefix is the upper half.
func (g GID) Prefix() GUID { return GUID(binary.BigEndian.Uint64(g[:])) }

// GUID is the lower half.
func (g GID) GUID() GUID { return GUID(binary.BigEndian.Uint64(g[8:])) }

// IsMulticast reports whether g names a group.
func (g GID) IsMulticast() bool { return g[0] == 0xff }

func (g GID) String() string { return netip.AddrFrom16(g).String() }

// MarshalText writes the IPv6 form.
func (g GID) MarshalText() ([]byte, error) { return netip.AddrFrom16(g).MarshalText() }

// UnmarshalText reads the IPv6 form.
func (g *GID) UnmarshalText(text []byte) error {
	addr, err := netip.ParseAddr(string(text))
	if err != nil || !addr.Is6() {
		return fmt.Errorf("%q is not a GID: write it like fe80::2:c903:1:2", text)
	}
	*g = addr.As16()
	return nil
}

// PKey names a partition. Its top bit marks a full member.
type PKey uint16

// DefaultPKey is full membership of the default partition.
const (
	DefaultPKey PKey = 0xffff
	FullMember  PKey = 0x8000
)

// Partition is the key without its membership bit; 0 is an unused table entry.
func (k PKey) Partition() PKey { return k &^ FullMember }

// Admits reports whether the holders of two keys may talk: one partition, and at least one full member.
func (k PKey) Admits(other PKey) bool {
	return k.Partition() != 0 && k.Partition() == other.Partition() && (k|other)&FullMember != 0
}

func (k PKey) String() string { return fmt.Sprintf("0x%04x", uint16(k)) }

// Key is a secret: an M_Key, SM_Key or SA_Key. No format prints its value.
type Key uint64

const redacted = "(secret)"

// Format hides the key from every verb of package fmt.
func (Key) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(redacted)) }

// MarshalText hides the key from JSON and loggers.
func (Key) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// ServiceKey is the secret that guards a ServiceRecord. No format prints its value.
type ServiceKey [16]byte

// Format hides the key from every verb of package fmt.
func (ServiceKey) Format(f fmt.State, verb rune) { Key(0).Format(f, verb) }

// MarshalText hides the key from JSON and loggers.
func (ServiceKey) MarshalText() ([]byte, error) { return Key(0).MarshalText() }
