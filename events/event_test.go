package events

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/sample"
	"github.com/weft-fabric/weft/transport/mad"
)

var noon = sample.Noon()

func TestEveryKindSurvivesJSON(t *testing.T) {
	for _, kind := range Kinds() {
		full := New(kind)
		sample.Fill(full)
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
		sample.Visit(New(kind), func(part reflect.Type) {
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
	want := Event{Position{"x", 1, 9}, noon, &LinkUp{OnLink: OnLink{Port{leaf, 3}, Port{host, 1}}, Signal: Signal{mad.Width4x, mad.HDR, mad.MTU4096, mad.VLs8}}}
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
