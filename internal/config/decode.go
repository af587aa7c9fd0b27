package config

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weft-fabric/weft/internal/formats"
)

// maxValues bounds a file whose aliases multiply, or lead in a circle.
const maxValues, maxDepth = 4 << 20, 32

// decoder fills structs by their JSON names. Unlike the YAML library's, it converts
// nothing loosely, and all its errors give the line, the value and what is allowed.
type decoder struct {
	path   string
	lines  map[string]int // where each word was last seen
	values int
	depth  int
}

// A checker is a section that can say what is wrong with it, once it is filled.
type checker interface{ Check() error }

func (d *decoder) errorf(n *yaml.Node, format string, args ...any) error {
	return formats.Origin{Path: d.path, Line: n.Line}.Errorf(format, args...)
}

func (d *decoder) decode(name string, n *yaml.Node, into reflect.Value) error {
	d.values, d.depth = d.values+1, d.depth+1
	defer func() { d.depth-- }()
	switch {
	case d.values > maxValues || d.depth > maxDepth:
		return d.errorf(n, "the file stands for more than %d values, or nests more than %d deep: use fewer aliases", maxValues, maxDepth)
	case n.Alias != nil:
		return d.decode(name, n.Alias, into)
	case n.ShortTag() == "!!null":
		return d.errorf(n, "%s has no value: is the file cut off? Give one, or remove it", name)
	case into.Kind() == reflect.Pointer && n.ShortTag() == "!!bool" && into.Type().Elem().Kind() == reflect.Struct:
		if strings.EqualFold(n.Value, "true") { // a section with all its defaults
			into.Set(reflect.New(into.Type().Elem()))
		}
		return nil
	case into.Kind() == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return d.decode(name, n, into.Elem())
	}
	if err := d.fill(name, n, into); err != nil {
		return err
	}
	if c, ok := reflect.TypeAssert[checker](into.Addr()); ok {
		if err := c.Check(); err != nil {
			return d.errorf(n, "%s: %w", name, err)
		}
	}
	return nil
}

func (d *decoder) fill(name string, n *yaml.Node, into reflect.Value) error {
	_, isText := reflect.TypeAssert[encoding.TextUnmarshaler](into.Addr())
	switch kind := into.Kind(); {
	case !isText && kind == reflect.Slice:
		items := n.Content
		if n.Kind != yaml.SequenceNode {
			items = []*yaml.Node{n} // a list of one needs no brackets
		}
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		for i, item := range items {
			if err := d.decode(name, item, into.Index(i)); err != nil {
				return err
			}
		}
		return nil
	case !isText && (kind == reflect.Struct || kind == reflect.Map):
		if n.Kind != yaml.MappingNode {
			return d.errorf(n, "%s takes names with values, such as `name: value`, and not %s", name, describe(n))
		}
		return d.mapping(name, n, into)
	case n.Kind != yaml.ScalarNode:
		return d.errorf(n, "%s takes one value, and not %s: put quotes round a value that has brackets or a colon", name, describe(n))
	}
	word, _, _ := strings.Cut(n.Value, "=")
	d.lines[n.Value], d.lines[strings.TrimSpace(word)] = n.Line, n.Line
	if err := scalar(n.Value, into); err != nil {
		return d.errorf(n, "%s: %w", name, err)
	}
	return nil
}

func describe(n *yaml.Node) string {
	return map[yaml.Kind]string{yaml.ScalarNode: fmt.Sprintf("%.60q", n.Value), yaml.SequenceNode: "a list", yaml.MappingNode: "a section"}[n.Kind]
}

func scalar(text string, into reflect.Value) (err error) {
	switch v := into.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return v.UnmarshalText([]byte(text))
	case *time.Duration:
		if *v, err = time.ParseDuration(text); err != nil || *v < 0 {
			return fmt.Errorf("%.40q is not a length of time: write it like 30s or 1h30m", text)
		}
		return nil
	}
	switch {
	case into.Kind() == reflect.String:
		into.SetString(text)
	case into.Kind() == reflect.Bool:
		if into.SetBool(strings.EqualFold(text, "true")); !into.Bool() && !strings.EqualFold(text, "false") {
			return fmt.Errorf("%.40q is neither true nor false", text)
		}
	case into.CanFloat():
		n, err := strconv.ParseFloat(text, 64)
		if into.SetFloat(n); err != nil {
			return fmt.Errorf("%.40q is not a number: write it like 0.5 or 1e-12", text)
		}
	case into.CanUint() || into.CanInt():
		return whole(text, into)
	default:
		return errors.New("it cannot be set in a file")
	}
	return nil
}

// whole reads decimal, even after a leading zero, or hexadecimal after 0x.
func whole(text string, into reflect.Value) error {
	base, bits := 10, into.Type().Bits()
	if strings.HasPrefix(strings.ToLower(text), "0x") {
		base = 0
	}
	if into.CanInt() {
		bits--
	}
	n, err := strconv.ParseUint(text, base, bits)
	if err != nil {
		return fmt.Errorf("%.40q is not a whole number from 0 to %d", text, uint64(1)<<bits-1)
	}
	into.Set(reflect.ValueOf(n).Convert(into.Type()))
	return nil
}

func (d *decoder) mapping(name string, n *yaml.Node, into reflect.Value) error {
	var fields map[string][]int
	if into.Kind() == reflect.Map {
		into.Set(reflect.MakeMap(into.Type()))
	} else {
		fields = fieldsOf(into.Type())
	}
	seen := map[any]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := reflect.New(reflect.TypeFor[string]()).Elem()
		if fields == nil {
			key = reflect.New(into.Type().Key()).Elem()
		}
		if err := d.fill(name, pair[0], key); err != nil {
			return err
		}
		if first := seen[key.Interface()]; first != 0 {
			return d.errorf(pair[0], "%.60s is also given on line %d: keep one", pair[0].Value, first)
		}
		seen[key.Interface()] = pair[0].Line
		var value reflect.Value
		if index, known := fields[pair[0].Value]; known {
			value = into.FieldByIndex(index)
		} else if fields == nil {
			value = reflect.New(into.Type().Elem()).Elem()
		} else {
			return d.errorf(pair[0], "%s has no %.60q: it takes %s", name, pair[0].Value, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		if err := d.decode(pair[0].Value, pair[1], value); err != nil {
			return err
		}
		if fields == nil {
			into.SetMapIndex(key, value)
		}
	}
	return nil
}

// fieldsOf finds a struct's fields by their JSON names, but for those tagged config:"-".
func fieldsOf(t reflect.Type) map[string][]int {
	fields := map[string][]int{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" && f.Tag.Get("config") != "-" {
			fields[name] = f.Index
		}
	}
	return fields
}
