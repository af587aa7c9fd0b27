package replay

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/transport/capture"
)

func TestEveryMethodOnlyLooksOrIsAnOrder(t *testing.T) {
	for method := range reflect.TypeFor[*actors.Manager]().Methods() {
		if looks, ok := reflect.TypeFor[view]().MethodByName(method.Name); ok {
			if looks.Type.NumOut() == 0 {
				t.Errorf("%s returns nothing, so it must change something", method.Name)
			}
			continue
		}
		if method.Name == "Retire" { // it ends the manager that a recording replaces
			continue
		}
		var o order
		field := reflect.ValueOf(&o).Elem().FieldByName(method.Name)
		if _, given := reflect.TypeFor[*Host]().MethodByName(method.Name); !given || !field.IsValid() {
			t.Errorf("Manager.%s is unknown to replay: add it to view if it changes nothing, and else to Host and order", method.Name)
			continue
		}
		if o.Start = method.Name == "Start"; !o.Start {
			field.Set(reflect.New(field.Type().Elem()))
		}
		switch {
		case o.Apply != nil:
			o.Apply.Config = redact(simtest.Configuration(t, "lmc: 1"), nil)
		case o.RefusePolicy != nil:
			o.RefusePolicy.err = textError([]byte("why"))
		}
		if o.repeat(nil, !o.Start) == nil {
			t.Errorf("the order %s is recorded, but not repeated", method.Name)
		}
	}
}

func FuzzSettings(f *testing.F) {
	keys := capture.NewRedactor()
	c := simtest.Configuration(f, "partitions: [{name: a, pkey: 5, members: all=full}]\nqos: {rules: [{to: all, sl: 1}]}\nrules: [{name: r, on: trap, publish: x}]")
	f.Add(encodeConfig(actors.Config{Policy: c, Peers: &actors.Peers{Addresses: []string{"a", "b"}, Log: &simtest.Log{}}}, (&keyStore{}).last(), &keys))
	applied, _ := json.Marshal(order{Apply: &application{Config: redact(c, &keys)}})
	f.Add(applied)
	f.Fuzz(func(_ *testing.T, text []byte) {
		_, _ = decodeConfig(text, &playedPeers{})
		if o := (order{}); json.Unmarshal(text, &o) == nil {
			o.repeat(nil, true)
		}
	})
}
