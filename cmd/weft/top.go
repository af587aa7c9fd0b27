package main

import "github.com/weft-fabric/weft/internal/web"

type topCommand struct {
	stateFlag
	Limit uint16 `short:"n" default:"10" help:"The most ports in each list."`
}

func (c topCommand) Run(e *env) error {
	top, err := web.Top.Call(e.ctx, c.folder(), web.TopRequest{Limit: c.Limit})
	if err != nil {
		return err
	}
	return e.print(top)
}
