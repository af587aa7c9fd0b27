// Package sample fills values in, to test encodings. Only tests import it.
package sample

import (
	"reflect"
	"time"
)

// Noon is the value of every time.
func Noon() time.Time { return time.Date(2030, 1, 2, 12, 0, 0, 345, time.UTC) }

// Fill gives every part of what pointer leads to a value other than zero, and returns pointer.
func Fill[T any](pointer T) T {
	Visit(pointer, func(reflect.Type) {})
	return pointer
}

// Visit is Fill, and shows visit each type on the way.
func Visit(pointer any, visit func(reflect.Type)) { populate(reflect.ValueOf(pointer).Elem(), visit) }

func populate(v reflect.Value, visit func(reflect.Type)) {
	visit(v.Type())
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString("a \"name\" <b>")
	case reflect.Float32, reflect.Float64:
		v.SetFloat(0.25)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem(), visit)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		populate(key, visit)
		populate(value, visit)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			populate(v.Index(i), visit)
		}
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[time.Time]() {
			v.Set(reflect.ValueOf(Noon()))
			return
		}
		for _, field := range v.Fields() {
			populate(field, visit)
		}
	default:
		v.Set(reflect.ValueOf(uint64(0xfedcba9876543261)).Convert(v.Type()))
	}
}
