package client

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/weft-fabric/weft/transport/mad"
)

// hexadecimal matches the fields that are identifiers or bits rather than amounts.
var hexadecimal = regexp.MustCompile(`(^|\.|Service|Vendor|Device)ID$|(QKey|Capabilities2?|Revision|^MLID|Masks|Data64)$`)

// Printed shows a record field by field, under the names that filters use.
type Printed struct{ Record mad.Record }

func (p Printed) String() string {
	all, width := fields(p.Record), 0
	for _, f := range all {
		width = max(width, len(f.Name))
	}
	var b strings.Builder
	b.WriteString(mad.RecordTypeOf(p.Record).Name)
	for _, f := range all {
		fmt.Fprintf(&b, "\n  %-*s  %s", width, f.Name, text(f))
	}
	return b.String()
}

func text(f mad.Field) string {
	if hexadecimal.MatchString(f.Name) {
		return fmt.Sprintf("%#x", f.Value.Interface())
	}
	return fmt.Sprint(f.Value.Interface())
}

// MarshalJSON writes one flat object. What has a name is written by name, and
// what has 64 bits as text, since many readers of JSON would round it.
func (p Printed) MarshalJSON() ([]byte, error) {
	object := map[string]any{}
	for _, f := range fields(p.Record) {
		object[f.Name] = f.Value.Interface()
		if _, named := object[f.Name].(fmt.Stringer); named || f.Value.Kind() == reflect.Uint64 || f.Name == "Data64" {
			object[f.Name] = text(f)
		}
	}
	return json.Marshal(object)
}
