package web

import (
	"encoding/json"
	"net/http"
	"reflect"

	"github.com/invopop/jsonschema"

	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/schema"
)

type object = map[string]any

// describe writes the OpenAPI description. It reads the commands' Go types, so it is never out of date.
func (b *Backend) describe(w http.ResponseWriter, _ *http.Request) {
	content := func(mediaType string, t reflect.Type) object {
		s := schema.Of(t)
		if t.Kind() == reflect.Pointer {
			s = &jsonschema.Schema{AnyOf: []*jsonschema.Schema{s, {Type: "null"}}}
		}
		return object{mediaType: object{"schema": s}}
	}
	paths := object{}
	for _, o := range b.Server.Operations() {
		mediaType, security := "application/json", []object{{"bearer": []string{}}, {"basic": []string{}}}
		if o.Streams() {
			mediaType = "application/jsonl"
		}
		if o.Access == control.Reads {
			security = append(security, object{}) // on loopback
		}
		paths["/v1/"+o.Name] = object{"post": object{
			"operationId": o.Name, "summary": o.Summary, "security": security,
			"requestBody": object{"content": content("application/json", o.Request)},
			"responses": object{
				"200":     object{"description": "Done.", "content": content(mediaType, o.Reply)},
				"default": object{"description": "Why not.", "content": content("text/plain", reflect.TypeFor[string]())},
			},
		}}
	}
	reply(w, object{
		"openapi": "3.1.0", "info": object{"title": "Weft", "version": "1"}, "paths": paths,
		"components": object{"securitySchemes": object{
			"bearer": object{"type": "http", "scheme": "bearer"}, "basic": object{"type": "http", "scheme": "basic"},
		}},
	}, nil)
}

// reply writes JSON, or else the error.
func reply[T any](w http.ResponseWriter, value T, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // it fails only if the caller has gone
}
