package rules

import (
	"encoding"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/events"
)

// Condition is a value, in which * stands for any text, perhaps after one of != < <= > >=.
type Condition string

// test is the conditions on one field.
type test struct {
	path       []string
	conditions []condition
}

type condition struct {
	operator string
	pattern  *regexp.Regexp
	number   *big.Float // set for a numeric field, which may be a GUID, and so need all 64 bits
}

var conditionForm = regexp.MustCompile(`(?s)^\s*(!=|<=|>=|<|>|)\s*(.*?)\s*$`)

func compileTests(where map[string][]Condition, kinds map[events.Kind]bool) (tests []test, err error) {
	for _, name := range slices.Sorted(maps.Keys(where)) {
		t := test{path: strings.Split(strings.TrimPrefix(name, "data."), ".")}
		var leaf reflect.Type
		for _, kind := range slices.Sorted(maps.Keys(kinds)) {
			if leaf == nil {
				leaf = leafType(reflect.TypeOf(events.New(kind)), t.path)
			}
		}
		if leaf == nil || len(where[name]) == 0 {
			return nil, fmt.Errorf("those events have no single value at %.60q, or none is asked for: `weft schema` lists their fields", name)
		}
		for _, text := range where[name] {
			c, err := compileCondition(text, leaf)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			t.conditions = append(t.conditions, c)
		}
		tests = append(tests, t)
	}
	return tests, nil
}

func compileCondition(text Condition, leaf reflect.Type) (c condition, err error) {
	const longest = 200
	parts := conditionForm.FindStringSubmatch(strings.ToValidUTF8(string(text), "?"))
	value, sample := parts[2], reflect.New(leaf)
	parser, spelt := reflect.TypeAssert[encoding.TextUnmarshaler](sample)
	c.operator = parts[1]
	ordered := c.operator != "" && c.operator != "!="
	switch numeric := numberOf(sample.Elem()) != nil; {
	case len(value) > longest:
		err = fmt.Errorf("%.40q… is longer than %d bytes", value, longest)
	case numeric && spelt && !strings.Contains(value, "*"):
		err = parser.UnmarshalText([]byte(value))
		c.number = numberOf(sample.Elem())
	case numeric && !spelt:
		if c.number, _, err = big.ParseFloat(value, 0, 64, big.ToNearestEven); err != nil {
			err = fmt.Errorf("%.40q is not a number", value)
		} else if sample.Elem().CanFloat() {
			c.number.SetPrec(53)
		}
	case ordered:
		err = fmt.Errorf("%s compares numbers, and %.40q is none", c.operator, value)
	case leaf.Kind() == reflect.Bool && !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false"):
		err = fmt.Errorf("%.40q is neither true nor false", value)
	default:
		c.pattern, err = regexp.Compile(`(?is)^` + strings.ReplaceAll(regexp.QuoteMeta(value), `\*`, ".*") + `$`)
	}
	return c, err
}

// holds reports whether any condition holds for any value at the path. A list has many.
func (t test) holds(v reflect.Value, path []string) bool {
	switch v = reflect.Indirect(v); {
	case !v.IsValid():
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			if t.holds(v.Index(i), path) {
				return true
			}
		}
	case len(path) == 0:
		return slices.ContainsFunc(t.conditions, func(c condition) bool { return c.holds(v) })
	default:
		field, found := fieldNamed(v.Type(), path[0])
		return found && t.holds(v.FieldByIndex(field.Index), path[1:])
	}
	return false
}

func (c condition) holds(v reflect.Value) bool {
	if c.number == nil {
		return c.pattern.MatchString(fmt.Sprint(v.Interface())) == (c.operator == "")
	}
	n := numberOf(v)
	if n == nil {
		return false
	}
	accepted := map[int][]string{-1: {"<", "<=", "!="}, 0: {"", "<=", ">="}, 1: {">", ">=", "!="}}
	return slices.Contains(accepted[n.Cmp(c.number)], c.operator)
}

func numberOf(v reflect.Value) *big.Float {
	switch {
	case v.CanUint():
		return new(big.Float).SetUint64(v.Uint())
	case v.CanInt():
		return new(big.Float).SetInt64(v.Int())
	case v.CanFloat():
		return big.NewFloat(v.Float())
	}
	return nil
}

// leafType is the type of the values at a path of JSON names, or nil if there are none.
func leafType(t reflect.Type, path []string) reflect.Type {
	switch {
	case t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice:
		return leafType(t.Elem(), path)
	case len(path) > 0:
		if field, found := fieldNamed(t, path[0]); found {
			return leafType(field.Type, path[1:])
		}
	case t.Kind() != reflect.Struct && t.Kind() != reflect.Map:
		return t
	}
	return nil
}

func fieldNamed(t reflect.Type, name string) (reflect.StructField, bool) {
	if t.Kind() == reflect.Struct {
		for _, f := range reflect.VisibleFields(t) {
			if tag, _, _ := strings.Cut(f.Tag.Get("json"), ","); tag == name && tag != "" {
				return f, true
			}
		}
	}
	return reflect.StructField{}, false
}
