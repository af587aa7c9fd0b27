package events

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/transport/mad"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 345, time.UTC)

// populate gives every part of v a value other than zero, and shows visit each type on the way.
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
		if v.Type() == reflect.TypeOf(noon) {
			v.Set(reflect.ValueOf(noon))
			return
		}
		for _, field := range v.Fields() {
			populate(field, visit)
		}
	default:
		v.Set(reflect.ValueOf(uint64(0xfedcba9876543261)).Convert(v.Type()))
	}
}

func TestEveryKindSurvivesJSON(t *testing.T) {
	for _, kind := range Kinds() {
		full := New(kind)
		populate(reflect.ValueOf(full).Elem(), func(reflect.Type) {})
		for _, body := range []Body{New(kind), full} {
			sent := Event{Position{"log", 2, 3}, noon, body}
			text, err := json.Marshal(sent)
			var got Event
			if err == nil {
				err = json.Unmarshal(text, &got)
			}
			if err != nil || !reflect.DeepEqual(got, sent) {
				t.Errorf("%s came back as %#v (%v)", text, got.Body, err)
			}
		}
		if text := full.String(); text == "" || strings.Contains(text, "%!") {
			t.Errorf("%s is told as %q", kind, text)
		}
	}
}

func TestNoKindCanHoldASecret(t *testing.T) {
	secret := map[reflect.Type]bool{
		reflect.TypeFor[mad.Key](): true, reflect.TypeFor[mad.ServiceKey](): true,
		reflect.TypeFor[mad.Notice](): true, // trap 256 quotes an M_Key
	}
	for _, kind := range Kinds() {
		populate(reflect.ValueOf(New(kind)).Elem(), func(part reflect.Type) {
			if secret[part] {
				t.Errorf("%s holds a %v", kind, part)
			}
		})
	}
}

// What users have stored must open in every later release, so this text never changes.
func TestStoredForm(t *testing.T) {
	const stored = `{"log":"x","epoch":1,"seq":9,"time":"2030-01-02T12:00:00.000000345Z","kind":"link.up","version":1,"data":{` +
		`"a":{"guid":"0x0000000000000001","name":"leaf","port":3},"b":{"guid":"0xfedcba9876543210","name":"host","port":1},` +
		`"width":"4x","speed":"HDR","mtu":"4096","vls":"VL0-7"}}`
	leaf, host := Node{1, "leaf"}, Node{0xfedcba9876543210, "host"}
	want := Event{Position{"x", 1, 9}, noon, &LinkUp{OnLink{Port{leaf, 3}, Port{host, 1}}, Signal{mad.Width4x, mad.HDR, mad.MTU4096, mad.VLs8}}}
	var got Event
	if err := json.Unmarshal([]byte(stored), &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	if nodes := got.Nodes(); !reflect.DeepEqual(nodes, []Node{leaf, host}) {
		t.Errorf("it concerns %v", nodes)
	}

	later := strings.Replace(stored, "link.up", "link.teleported", 1)
	err := json.Unmarshal([]byte(later), &got)
	if text, _ := json.Marshal(got); err != nil || string(text) != later {
		t.Errorf("an unknown kind is passed on as %s, %v", text, err)
	}
	if err := json.Unmarshal([]byte(strings.Replace(stored, `"version":1`, `"version":2`, 1)), &got); err == nil {
		t.Error("a later schema was accepted")
	}
}
