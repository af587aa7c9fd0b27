package main

import (
	"encoding/json"

	"github.com/weft-fabric/weft/internal/schema"
)

type schemaCommand struct{}

func (schemaCommand) Run(e *env) error {
	out := json.NewEncoder(e.stdout)
	if !e.json {
		out.SetIndent("", "  ")
	}
	return out.Encode(schema.Events())
}
