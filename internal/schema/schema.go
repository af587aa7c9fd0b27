// Package schema describes events in JSON Schema. It reads the Go types, so it is never out of date.
package schema

import (
	"encoding"
	"reflect"
	"time"

	"github.com/invopop/jsonschema"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// envelope is what every event has.
type envelope struct {
	events.Position
	Time    time.Time   `json:"time"`
	Kind    events.Kind `json:"kind"`
	Version int         `json:"version"`
}

// Events is the schema of one event. It admits unknown kinds and fields, which later releases add.
func Events() *jsonschema.Schema {
	s := Of(reflect.TypeFor[envelope]())
	s.Version, s.Title, s.Definitions = jsonschema.Version, "Weft event", jsonschema.Definitions{}
	s.Properties.Set("version", &jsonschema.Schema{Const: events.Version})
	s.Required = append(s.Required, "data")
	for _, kind := range events.Kinds() {
		s.Definitions[string(kind)] = Of(reflect.TypeOf(events.New(kind)))
		s.AllOf = append(s.AllOf, &jsonschema.Schema{
			If: with("kind", &jsonschema.Schema{Const: kind}), Then: with("data", &jsonschema.Schema{Ref: "#/$defs/" + string(kind)}),
		})
	}
	return s
}

func with(name string, property *jsonschema.Schema) *jsonschema.Schema {
	s := &jsonschema.Schema{Properties: jsonschema.NewProperties()}
	s.Properties.Set(name, property)
	return s
}

// Of is the schema of a type, as package json writes it.
func Of(t reflect.Type) *jsonschema.Schema {
	r := jsonschema.Reflector{Anonymous: true, DoNotReference: true, AllowAdditionalProperties: true, Mapper: special}
	s := r.ReflectFromType(t)
	s.Version = ""
	return s
}

// special describes the types that package json writes in a way of their own.
func special(t reflect.Type) *jsonschema.Schema {
	orNull := func(s *jsonschema.Schema) *jsonschema.Schema {
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{s, {Type: "null"}}}
	}
	switch {
	case t == reflect.TypeFor[time.Time]():
		return nil
	case t == reflect.TypeFor[events.Event]():
		return Of(reflect.TypeFor[envelope]())
	case t == reflect.TypeFor[mad.GUID]():
		return &jsonschema.Schema{Type: "string", Pattern: "^0x[0-9a-f]{16}$"}
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return &jsonschema.Schema{Type: "string"}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && special(t.Elem()) == nil:
		return orNull(&jsonschema.Schema{Type: "string", ContentEncoding: "base64"})
	case t.Kind() == reflect.Slice:
		return orNull(&jsonschema.Schema{Type: "array", Items: Of(t.Elem())})
	}
	return nil
}
