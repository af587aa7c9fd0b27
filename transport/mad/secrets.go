package mad

import "iter"

// secret is where an attribute holds a key, in bytes.
type secret struct{ offset, size int }

const keySize = 8

var (
	smpSecrets = map[Attribute]secret{AttrPortInfo: {0, keySize}, AttrSMInfo: {8, keySize}}
	saSecrets  = map[Attribute]secret{
		AttrPortInfoRecord: {4, keySize}, AttrSMInfoRecord: {12, keySize}, AttrServiceRecord: {32, len(ServiceKey{})},
	}
	badMKeySecret = secret{24, keySize}
)

// Secrets yields each part of a MAD that holds an M_Key, SM_Key, SA_Key or
// ServiceKey. Of a key that the MAD's end cuts short, it yields what is there.
func Secrets(b []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var h SAHeader
		if h.Header.Decode(b) != nil {
			return
		}
		header, data, within, stride := secret{HeaderSize, keySize}, 64, smpSecrets[h.Attribute], 0
		if h.Class == ClassSubnAdm {
			_ = h.Decode(b) // one that is too short has no records
			header, data, within, stride = secret{36, keySize}, SAHeaderSize, saSecrets[h.Attribute], int(h.Offset)*8
		} else if !h.Class.IsSMP() {
			return
		}
		if h.Attribute == AttrNotice && len(b) > data {
			var n Notice
			if n.Decode(b[data:]); n.Generic && n.Number == TrapBadMKey {
				within, stride = badMKeySecret, 0
			}
		}
		visit := func(at, size int) bool { return at < len(b) && yield(b[at:min(at+size, len(b))]) }
		more := visit(header.offset, header.size) && within.size > 0
		for at := data + within.offset; more; at += stride {
			more = visit(at, within.size) && stride >= within.offset+within.size
		}
	}
}
