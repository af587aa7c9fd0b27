package main

import "github.com/weft-fabric/weft/internal/daemon"

type topCommand struct {
	stateFlag
	Limit uint16 `short:"n" default:"10" help:"The most ports in each list."`
}

func (c topCommand) Run(e *env) error {
	top, err := daemon.Top.Call(e.ctx, c.folder(), daemon.TopRequest{Limit: c.Limit})
	if err != nil {
		return err
	}
	return e.print(top)
}
