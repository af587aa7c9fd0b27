package mad

import (
	"reflect"
	"slices"
	"sync"
)

// The attributes of the subnet administration class. It shares AttrNotice with SMPs.
const (
	AttrClassPortInfo       Attribute = 0x0001
	AttrInformInfo          Attribute = 0x0003
	AttrNodeRecord          Attribute = 0x0011
	AttrPortInfoRecord      Attribute = 0x0012
	AttrSLToVLRecord        Attribute = 0x0013
	AttrSwitchInfoRecord    Attribute = 0x0014
	AttrLFTRecord           Attribute = 0x0015
	AttrMFTRecord           Attribute = 0x0017
	AttrSMInfoRecord        Attribute = 0x0018
	AttrLinkRecord          Attribute = 0x0020
	AttrGUIDInfoRecord      Attribute = 0x0030
	AttrServiceRecord       Attribute = 0x0031
	AttrPKeyRecord          Attribute = 0x0033
	AttrPathRecord          Attribute = 0x0035
	AttrVLArbitrationRecord Attribute = 0x0036
	AttrMCMemberRecord      Attribute = 0x0038
	AttrMultiPathRecord     Attribute = 0x003a
	AttrInformInfoRecord    Attribute = 0x00f3
)

// Record is a pointer to an attribute of the subnet administration class.
type Record interface{ layout(*cursor) }

// RecordType is what the layout of a record tells about it.
type RecordType struct {
	Name      string
	Attribute Attribute
	Dialect   Dialect
	Size      int // on the wire, padded to a multiple of 8; without GIDs for a MultiPathRecord

	goType     reflect.Type
	spans      []span
	fieldMasks func() []Mask
}

var recordTypes = []*RecordType{
	describe(AttrPathRecord, &PathRecord{}),
	describe(AttrMCMemberRecord, &MCMemberRecord{}),
	describe(AttrNodeRecord, &NodeRecord{}),
	describe(AttrPortInfoRecord, &PortInfoRecord{}),
	describe(AttrLinkRecord, &LinkRecord{}),
	describe(AttrSwitchInfoRecord, &SwitchInfoRecord{}),
	describe(AttrSMInfoRecord, &SMInfoRecord{}),
	describe(AttrLFTRecord, &LFTRecord{}),
	describe(AttrMFTRecord, &MFTRecord{}),
	describe(AttrPKeyRecord, &PKeyRecord{}),
	describe(AttrSLToVLRecord, &SLToVLRecord{}),
	describe(AttrVLArbitrationRecord, &VLArbitrationRecord{}),
	describe(AttrGUIDInfoRecord, &GUIDInfoRecord{}),
	describe(AttrServiceRecord, &ServiceRecord{}),
	describe(AttrMultiPathRecord, &MultiPathRecord{}),
	describe(AttrInformInfoRecord, &InformInfoRecord{}),
	describe(AttrInformInfo, &InformInfo{}),
	describe(AttrClassPortInfo, &ClassPortInfo{}),
	describe(AttrNotice, &Notice{}),
}

func describe(attribute Attribute, empty Record) *RecordType {
	return InfiniBand.describe(attribute, empty)
}

func (d Dialect) describe(attribute Attribute, empty Record) *RecordType {
	goType := reflect.TypeOf(empty)
	t := &RecordType{Name: goType.Elem().Name(), Attribute: attribute, Dialect: d, goType: goType}
	c := &cursor{spans: &t.spans, stl: d == OmniPath}
	empty.layout(c)
	t.Size, t.fieldMasks = padded(c.bit), sync.OnceValue(t.probeFields)
	return t
}

func padded(bits uint) int { return int(bits+63) / 64 * 8 }

// RecordTypes lists InfiniBand's types of record.
func RecordTypes() []*RecordType { return slices.Clone(recordTypes) }

// RecordTypeFor returns the type that an attribute ID stands for on InfiniBand, or nil.
func RecordTypeFor(attribute Attribute) *RecordType { return InfiniBand.RecordType(attribute) }

// RecordType returns the type that an attribute ID stands for in the dialect, or nil.
func (d Dialect) RecordType(attribute Attribute) *RecordType {
	types := recordTypes
	if d == OmniPath {
		types = stlRecordTypes
	}
	return findType(types, func(t *RecordType) bool { return t.Attribute == attribute })
}

// RecordTypeOf returns InfiniBand's type of r, or nil if it has none.
func RecordTypeOf(r Record) *RecordType {
	return findType(recordTypes, func(t *RecordType) bool { return t.goType == reflect.TypeOf(r) })
}

func findType(types []*RecordType, is func(*RecordType) bool) *RecordType {
	if i := slices.IndexFunc(types, is); i >= 0 {
		return types[i]
	}
	return nil
}

// New returns an empty record of the type.
func (t *RecordType) New() Record { return reflect.New(t.goType.Elem()).Interface().(Record) }

// DecodeRecord reads r from b.
func DecodeRecord(b []byte, r Record) { r.layout(reader(b)) }

// EncodeRecord writes as much of r as fits in b.
func EncodeRecord(b []byte, r Record) { r.layout(writer(b)) }

// Decode reads r from b, in the type's dialect.
func (t *RecordType) Decode(b []byte, r Record) {
	r.layout(&cursor{wire: b, stl: t.Dialect == OmniPath})
}

// Encode writes as much of r as fits in b, in the type's dialect.
func (t *RecordType) Encode(b []byte, r Record) {
	r.layout(&cursor{wire: b, writing: true, stl: t.Dialect == OmniPath})
}

// NewSARequest is Request for InfiniBand's type of r.
func NewSARequest(method Method, r Record, mask Mask, modifier uint32) []byte {
	return RecordTypeOf(r).Request(method, r, mask, modifier)
}

// Request builds a whole MAD, but for its transaction ID and key, that carries r.
func (t *RecordType) Request(method Method, r Record, mask Mask, modifier uint32) []byte {
	measure := &cursor{writing: true, stl: t.Dialect == OmniPath}
	r.layout(measure)
	h := SAHeader{Header: t.Dialect.NewHeader(ClassSubnAdm, method, t.Attribute, modifier), Offset: uint16(t.Size / 8), Mask: mask}
	size := max(Size, SAHeaderSize+max(t.Size, padded(measure.bit)))
	if method == GetMulti {
		h.RMPP, size = WholeRMPP(), SAHeaderSize+padded(measure.bit)
	}
	b := make([]byte, size)
	h.Encode(b)
	t.Encode(b[SAHeaderSize:], r)
	return b
}

// Records decodes the records of a successful response.
func (t *RecordType) Records(response []byte) ([]Record, error) {
	var h SAHeader
	if err := h.Decode(response); err != nil {
		return nil, err
	}
	if h.Status != StatusOK {
		return nil, h.Status
	}
	data, stride := response[SAHeaderSize:], int(h.Offset)*8
	if h.Method != GetTable.Response() && h.Method != GetMulti.Response() {
		stride = len(data)
	}
	var records []Record
	for ; stride > 0 && len(data) >= stride; data = data[stride:] {
		r := t.New()
		t.Decode(data[:stride], r)
		records = append(records, r)
	}
	return records, nil
}

// Components is the mask of all the components that a filter can compare.
func (t *RecordType) Components() Mask { return 1<<len(t.spans) - 1 }

// Filter picks the encoded records that equal a template in chosen components.
type Filter struct{ template, care []byte }

// Filter returns the filter for a request's record and component mask.
func (t *RecordType) Filter(template []byte, mask Mask) Filter {
	if mask == 0 {
		return Filter{}
	}
	f := Filter{make([]byte, t.Size), make([]byte, t.Size)}
	copy(f.template, template)
	for i, s := range t.spans {
		for bit := s.first; mask>>i&1 == 1 && bit < s.first+s.width; bit++ {
			f.care[bit/8] |= 0x80 >> (bit % 8)
		}
	}
	return f
}

// Matches reports whether an encoded record passes.
func (f Filter) Matches(record []byte) bool {
	for i, care := range f.care {
		if (record[i]^f.template[i])&care != 0 {
			return false
		}
	}
	return true
}
