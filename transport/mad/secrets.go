package mad

import "iter"

// secret is where an attribute holds a key, in bytes.
type secret struct{ offset, size int }

const keySize = 8

var (
	smpSecrets = [...]map[Attribute]secret{
		InfiniBand: {AttrPortInfo: {0, keySize}, AttrSMInfo: {8, keySize}, AttrNotice: {24, keySize}},
		OmniPath:   {AttrPortInfo: {112, keySize}, AttrSMInfo: {8, keySize}, AttrNotice: {48, keySize}},
	}
	saSecrets = [...]map[Attribute]secret{
		InfiniBand: {
			AttrPortInfoRecord: {4, keySize}, AttrSMInfoRecord: {12, keySize}, AttrServiceRecord: {32, len(ServiceKey{})},
			AttrNotice: {24, keySize},
		},
		OmniPath: {
			AttrPortInfoRecord: {120, keySize}, AttrSMInfoRecord: {16, keySize}, AttrServiceRecord: {40, len(ServiceKey{})},
			AttrNotice: {48, keySize},
		},
	}
)

// Secrets yields each part of a MAD that holds an M_Key, SM_Key, SA_Key or
// ServiceKey. Of a key that the MAD's end cuts short, it yields what is there.
func Secrets(b []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var h SAHeader
		if h.Header.Decode(b) != nil {
			return
		}
		d := h.Dialect()
		switch {
		case h.Class == ClassSubnAdm:
			_ = h.Decode(b) // one that is too short has no records
			data := b[min(SAHeaderSize, len(b)):]
			_ = secret{36, keySize}.visit(b, 0, yield) &&
				d.secretOf(saSecrets[d], h.Attribute, data).visit(data, int(h.Offset)*8, yield)
		case h.Class.IsSMP():
			_ = secret{HeaderSize, keySize}.visit(b, 0, yield) &&
				d.smpSecrets(h.Attribute, h.Modifier, b[min(d.DataOffset(h.Class), len(b)):], yield)
		}
	}
}

func (d Dialect) smpSecrets(a Attribute, modifier uint32, data []byte, yield func([]byte) bool) bool {
	stride := 0
	if d == OmniPath && a == AttrPortInfo {
		stride = STLPortInfoSize
	}
	if d == OmniPath && a == AttrAggregate {
		for s := range Segments(data, modifier) {
			if !d.smpSecrets(s.Attribute(), s.Modifier(), s.Data(), yield) {
				return false
			}
		}
	}
	return d.secretOf(smpSecrets[d], a, data).visit(data, stride, yield)
}

// secretOf looks an attribute up. Of all notices, only that of a bad M_Key quotes a key.
func (d Dialect) secretOf(table map[Attribute]secret, a Attribute, data []byte) secret {
	if a == AttrNotice {
		var n Notice
		if n.kind(reader(data)); !n.Generic || n.Number != TrapBadMKey {
			return secret{}
		}
	}
	return table[a]
}

// visit yields the secret of each of the attributes that lie stride bytes apart in data, and reports whether to go on.
func (s secret) visit(data []byte, stride int, yield func([]byte) bool) bool {
	for at := s.offset; s.size > 0 && at < len(data); at += stride {
		if !yield(data[at:min(at+s.size, len(data))]) {
			return false
		}
		if stride < s.offset+s.size {
			break
		}
	}
	return true
}
