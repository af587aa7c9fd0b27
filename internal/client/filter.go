package client

import (
	"context"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/transport/mad"
)

// recordNames lists the records that can be asked for, in the short form that ParseQuery takes.
func recordNames() (names []string) {
	for _, t := range mad.RecordTypes() {
		if t.Attribute != mad.AttrInformInfo && t.Attribute != mad.AttrNotice { // which are only set, or reported
			names = append(names, strings.TrimSuffix(t.Name, "Record"))
		}
	}
	slices.Sort(names)
	return names
}

// plain makes letter case, and the specification's underscores, count for nothing.
func plain(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), " ", ""))
}

// fields is mad.Fields, without the name of an embedded struct.
func fields(r mad.Record) []mad.Field {
	all := mad.Fields(r)
	for i := range all {
		all[i].Name = strings.TrimPrefix(all[i].Name, "PathTraits.")
	}
	return all
}

// Request is a query as a user wrote it.
type Request struct {
	query  query
	routes []routedLID
}

// routedLID is a field whose value is the LID at the end of a directed route.
type routedLID struct {
	lid   *mad.LID
	route string
}

// ParseQuery reads the name of a record and filters of the form FIELD=VALUE.
func ParseQuery(record string, filters []string) (*Request, error) {
	var r Request
	for _, t := range mad.RecordTypes() {
		short := strings.TrimSuffix(t.Name, "Record")
		if plain(short) == strings.TrimSuffix(plain(record), "record") && slices.Contains(recordNames(), short) {
			r.query.Template = t.New()
			break
		}
	}
	if r.query.Template == nil {
		return nil, fmt.Errorf("there is no record called %q: use one of %s", record, strings.Join(recordNames(), ", "))
	}
	for _, filter := range filters {
		if err := r.add(filter); err != nil {
			return nil, err
		}
	}
	return &r, nil
}

// Ask resolves a request's directed routes, and returns the records that match it.
func (c *Client) Ask(ctx context.Context, r *Request) ([]mad.Record, error) {
	if err := c.findManager(ctx); err != nil {
		return nil, err
	}
	for _, field := range r.routes {
		end, err := c.Resolve(ctx, field.route)
		if err != nil {
			return nil, err
		}
		*field.lid = end.LID
	}
	return c.records(ctx, r.query)
}

func (r *Request) add(filter string) error {
	name, text, ok := strings.Cut(filter, "=")
	if !ok {
		return fmt.Errorf("%q is not a filter: write FIELD=VALUE, as in LID=7", filter)
	}
	all := fields(r.query.Template)
	i, err := findField(all, name)
	if err != nil {
		return err
	}
	f := all[i]
	if r.query.Mask&f.Mask != 0 && !strings.HasSuffix(f.Name, ".Selector") {
		return fmt.Errorf("%s is given twice: a query matches one value of each field", f.Name)
	}
	if lid, ok := reflect.TypeAssert[*mad.LID](f.Value.Addr()); ok && strings.Contains(text, ",") {
		r.routes = append(r.routes, routedLID{lid, text})
		_, err = parseRoute(text)
	} else if err = parseValue(f.Value, text); err == nil && !survives(r.query.Template) {
		err = fmt.Errorf("%s is too large", text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	// Without its selector, a value would be ignored by some administrators.
	if strings.HasSuffix(f.Name, ".Value") && !r.query.Mask.Has(all[i-1].Mask) {
		all[i-1].Value.SetUint(uint64(mad.Exactly))
		r.query.Mask |= all[i-1].Mask
	}
	r.query.Mask |= f.Mask
	return nil
}

// findField takes a whole name, or else the last part of only one.
func findField(all []mad.Field, name string) (int, error) {
	var names []string
	var endings []int
	for i, f := range all {
		whole := plain(strings.TrimSuffix(f.Name, ".Value"))
		if whole == plain(name) || plain(f.Name) == plain(name) {
			return i, nil
		}
		if names = append(names, f.Name); strings.HasSuffix(whole, "."+plain(name)) {
			endings = append(endings, i)
		}
	}
	if len(endings) != 1 {
		return 0, fmt.Errorf("%q does not name one field of this record: use one of %s", name, strings.Join(names, ", "))
	}
	return endings[0], nil
}

func parseValue(v reflect.Value, text string) error {
	if _, named := reflect.TypeAssert[fmt.Stringer](v); named && v.Kind() == reflect.Uint8 {
		return parseWord(v, text)
	}
	switch field := v.Addr().Interface().(type) {
	case *mad.Key, *mad.ServiceKey:
		return fmt.Errorf("a %s is secret, so it is no filter", v.Type().Name())
	case *mad.Name:
		if len(text) > len(field) {
			return fmt.Errorf("%q is longer than %d bytes", text, len(field))
		}
		return field.UnmarshalText([]byte(text))
	case encoding.TextUnmarshaler:
		return field.UnmarshalText([]byte(text))
	case *bool:
		var err error
		if *field, err = strconv.ParseBool(text); err != nil {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		return nil
	case *[]mad.GID:
		for word := range strings.SplitSeq(text, ",") {
			*field = append(*field, mad.GID{})
			if err := (*field)[len(*field)-1].UnmarshalText([]byte(word)); err != nil {
				return err
			}
		}
		return nil
	}
	if !v.CanUint() {
		return fmt.Errorf("a table, such as %q, is no filter: ask for the record and read it", text)
	}
	return parseNumber(v, text)
}

// parseWord reads a value as it prints, or its code after 0x. Thus a rate of 10 is 10 Gb/s, and never code 10.
func parseWord(v reflect.Value, text string) error {
	var words []string
	for code := range uint64(256) {
		v.SetUint(code)
		word := fmt.Sprint(v.Interface())
		if plain(word) == plain(text) || plain(word) == plain(text)+"gb/s" {
			return nil
		}
		if !strings.HasSuffix(" "+word, fmt.Sprint(" ", code)) && !strings.Contains(word, " and ") && !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	if strings.HasPrefix(plain(text), "0x") {
		return parseNumber(v, text)
	}
	return fmt.Errorf("%q is not one of its values: use %s, or a code after 0x", text, strings.Join(words, ", "))
}

func parseNumber(v reflect.Value, text string) error {
	digits, base := strings.ToLower(text), 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(digits, base, v.Type().Bits())
	if err != nil {
		return fmt.Errorf("%q is not one of its values: write a number that fits, in decimal or after 0x", text)
	}
	v.SetUint(n)
	return nil
}

// survives reports whether every field of r fits in its bits on the wire.
func survives(r mad.Record) bool {
	back := mad.RecordTypeOf(r).New()
	mad.DecodeRecord(mad.NewSARequest(mad.Get, r, 0, 0)[mad.SAHeaderSize:], back)
	return Printed{back}.String() == Printed{r}.String()
}
