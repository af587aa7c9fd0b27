package schema

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	validator "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/sample"
)

func TestTheSchemaFitsEveryKind(t *testing.T) {
	parse := func(text []byte, err error) any {
		t.Helper()
		value, parseErr := validator.UnmarshalJSON(bytes.NewReader(text))
		if err != nil || parseErr != nil {
			t.Fatal(err, parseErr)
		}
		return value
	}
	compiler := validator.NewCompiler()
	if err := compiler.AddResource("urn:event", parse(json.Marshal(Events()))); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("urn:event")
	for _, kind := range events.Kinds() {
		for _, body := range []events.Body{events.New(kind), sample.Fill(events.New(kind))} {
			if err := schema.Validate(parse(events.Event{Body: body}.MarshalJSON())); err != nil {
				t.Errorf("%s: %v", kind, err)
			}
		}
	}
	link, _ := events.Event{Body: &events.LinkDown{}}.MarshalJSON()
	for change, valid := range map[[2]string]bool{
		{`"0x0000000000000000"`, `0`}: false, {`"b":`, `"c":`}: false, {`"version":1`, `"version":2`}: false,
		{`link.down`, `link.teleported`}: true, {`"b":`, `"c":1,"b":`}: true,
	} {
		text := strings.Replace(string(link), change[0], change[1], 1)
		if err := schema.Validate(parse([]byte(text), nil)); valid != (err == nil) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
