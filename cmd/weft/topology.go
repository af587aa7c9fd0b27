package main

import (
	"errors"

	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/history"
)

type topologyCommand struct {
	stateFlag
	atFlag
	Format string `help:"Print as text, or as ibnetdiscover would, which simulators load." enum:"text,ibnetdiscover" default:"text"`
}

func (c topologyCommand) Run(e *env) error {
	if e.json && c.Format != "text" {
		return errors.New("--json and --format each choose a form: give one")
	}
	f, err := c.folder().Fabric(e.ctx, c.At)
	if err != nil {
		return err
	}
	if c.Format == "ibnetdiscover" {
		return formats.WriteIBNetDiscover(e.stdout, f)
	}
	return e.print(history.TopologyOf(f))
}
