package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/transport/mad"
)

// Range is a number, or all from one to another: 0x10 or 0x10-0x1f.
type Range struct{ First, Last uint64 }

// Only is the range of one number.
func Only(n uint64) Range { return Range{n, n} }

// MarshalText writes hexadecimal.
func (r Range) MarshalText() ([]byte, error) {
	text := strconv.AppendUint([]byte("0x"), r.First, 16)
	if r.Last != r.First {
		text = strconv.AppendUint(append(text, "-0x"...), r.Last, 16)
	}
	return text, nil
}

// UnmarshalText reads decimal, or hexadecimal after 0x.
func (r *Range) UnmarshalText(text []byte) error {
	from, to, isRange := strings.Cut(string(text), "-")
	first, err := number(from, 64)
	last := first
	if err == nil && isRange {
		last, err = number(to, 64)
	}
	if *r = (Range{first, last}); err != nil || last < first {
		return fmt.Errorf("%.60q is neither a number nor a rising range: write it like 26, 0x1a or 0x10-0x1f", text)
	}
	return nil
}

// number refuses a leading zero, since 0010 may be meant for 8, 10 or 16.
func number(text string, bits int) (uint64, error) {
	if text = strings.ToLower(strings.TrimSpace(text)); len(text) > 1 && text[0] == '0' && text[1] != 'x' {
		return 0, strconv.ErrSyntax
	}
	return strconv.ParseUint(text, 0, bits)
}

func (r Range) has(n uint64) bool { return r.First <= n && n <= r.Last }

// admits reports whether a list has a number. An empty list has all.
func admits(list []Range, n uint64) bool {
	return len(list) == 0 || slices.ContainsFunc(list, func(r Range) bool { return r.has(n) })
}

// admitsKey is admits for P_Keys, which may be written with or without their top bit.
func admitsKey(list []Range, key mad.PKey) bool {
	return admits(list, uint64(key.Partition())) || admits(list, uint64(key|mad.FullMember))
}

// PKey names a partition: a P_Key without its membership bit.
type PKey mad.PKey

// Default is the partition that every port is in.
const Default PKey = 0x7fff

func (k PKey) String() string { return mad.PKey(k).String() }

// MarshalText writes hexadecimal.
func (k PKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText drops the membership bit.
func (k *PKey) UnmarshalText(text []byte) error {
	n, err := number(string(text), 16)
	if *k = PKey(mad.PKey(n).Partition()); err != nil || *k == 0 {
		return fmt.Errorf("%.40q is not a P_Key: write one from 0x0001 to 0x7fff, with its 0x", text)
	}
	return nil
}

// Rate is a static rate. As text it is in Gb/s.
type Rate mad.Rate

// MarshalText writes a number of Gb/s.
func (r Rate) MarshalText() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(mad.Rate(r).Mbps())/1000, 'f', -1, 64), nil
}

// UnmarshalText reads a number of Gb/s.
func (r *Rate) UnmarshalText(text []byte) error {
	gbps, err := strconv.ParseFloat(string(text), 64)
	if *r = Rate(mad.RateOf(int(gbps * 1000))); err != nil || *r == 0 || float64(mad.Rate(*r).Mbps()) != gbps*1000 {
		return fmt.Errorf("%.40q is not a rate: give the Gb/s of a link, such as 10, 56, 100 or 400", text)
	}
	return nil
}

// VLs is a limit on a link's data lanes. As text it is their number.
type VLs mad.VLs

// MarshalText writes the number of lanes.
func (v VLs) MarshalText() ([]byte, error) { return []byte(strconv.Itoa(mad.VLs(v).Count())), nil }

// UnmarshalText reads the number of lanes.
func (v *VLs) UnmarshalText(text []byte) error {
	if *v = VLs(slices.Index([]string{"1", "2", "4", "8", "15"}, string(text)) + 1); *v == 0 {
		return fmt.Errorf("no link has %.40q lanes: give 1, 2, 4, 8 or 15", text)
	}
	return nil
}

// choose reads one of a few words.
func choose[T ~string](into *T, text []byte, words ...T) error {
	if *into = T(strings.ToLower(string(text))); !slices.Contains(words, *into) {
		return fmt.Errorf("%.40q is not one of %q", text, words)
	}
	return nil
}

// atMost checks a number's range.
func atMost[T ~uint8 | ~uint32](what string, value, most T) error {
	if value > most {
		return fmt.Errorf("%s is %d: it must be from 0 to %d", what, value, most)
	}
	return nil
}

func checkMTU(mtu mad.MTU) error {
	if mtu > mad.MTU10240 {
		return fmt.Errorf("mtu is %v: it must be 256, 512, 1024, 2048 or 4096, or on Omni-Path 8192 or 10240", mtu)
	}
	return nil
}
