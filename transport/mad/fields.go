package mad

import (
	"reflect"
	"slices"
)

// Field is one field of a record, for programs that print or fill any record.
type Field struct {
	Name  string        // such as LID, or Info.NodeGUID
	Value reflect.Value // may be set
	Mask  Mask          // the components that it occupies
}

// Fields lists the fields of r, with nested structs flattened, in the order of their declaration.
func Fields(r Record) []Field {
	fields := flatten(nil, "", reflect.ValueOf(r).Elem())
	for i, mask := range RecordTypeOf(r).fieldMasks() {
		fields[i].Mask = mask
	}
	return slices.DeleteFunc(fields, func(f Field) bool { return f.Mask == 0 }) // which only the other dialect has
}

// probeFields finds the components of each field, by filling one at a time.
func (t *RecordType) probeFields() (masks []Mask) {
	probe := t.New()
	for _, f := range flatten(nil, "", reflect.ValueOf(probe).Elem()) {
		fill(f.Value)
		masks = append(masks, t.occupied(probe))
		f.Value.SetZero()
	}
	return masks
}

func flatten(fields []Field, prefix string, v reflect.Value) []Field {
	for i := range v.NumField() {
		if name := prefix + v.Type().Field(i).Name; v.Field(i).Kind() == reflect.Struct {
			fields = flatten(fields, name+".", v.Field(i))
		} else {
			fields = append(fields, Field{Name: name, Value: v.Field(i)})
		}
	}
	return fields
}

// fill sets every bit of v.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Array:
		for i := range v.Len() {
			fill(v.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
	default:
		v.SetUint(1<<64 - 1)
	}
}

// occupied is the components in which r is not zero.
func (t *RecordType) occupied(r Record) (mask Mask) {
	wire := make([]byte, t.Size)
	t.Encode(wire, r)
	for i, s := range t.spans {
		c := cursor{wire: wire, bit: s.first}
		if c.get(min(s.width, 64)) != 0 {
			mask |= 1 << i
		}
	}
	return mask
}

// MaskOf is the component mask for the given fields of r, which are pointers into it.
func MaskOf(r Record, pointers ...any) (mask Mask) {
	for _, f := range Fields(r) {
		if slices.Contains(pointers, f.Value.Addr().Interface()) {
			mask |= f.Mask
		}
	}
	return mask
}
