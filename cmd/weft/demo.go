package main

import (
	"os"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/daemon"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/web"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
)

type demoCommand struct {
	Fabric string        `arg:"" optional:"" default:"ft2:36" help:"A fabric file, or a shape such as ft3:16:8."`
	HTTP   string        `name:"http" help:"Serve the web page here." default:"127.0.0.1:0" placeholder:"ADDR"`
	State  string        `help:"Keep the state in this folder. By default it is temporary." placeholder:"DIR"`
	Every  time.Duration `help:"The time between one fault or recovery and the next. 0 for none." default:"3s"`
	recordFlags
}

func (c demoCommand) Run(e *env) error {
	model, err := shapes.Load(c.Fabric)
	if err != nil {
		return err
	}
	if c.State == "" {
		if c.State, err = os.MkdirTemp("", "weft-demo-"); err != nil {
			return err
		}
		defer os.RemoveAll(c.State)
	}
	console := e.console(false)
	console.Info().Msgf("simulating %s until Ctrl-C; in another terminal, try: weft status --state %s", c.Fabric, c.State)
	open := func(l *loop.Loop) (port transport.Port, err error) {
		l.Do(func() {
			fabric := sim.New(l, model, sim.Options{WideErrors: true})
			fabric.Bustle()
			if port, err = fabric.Attach(""); err == nil && c.Every > 0 {
				fabric.Misbehave(c.Every, func(what string) { console.Info().Msg("simulator: " + what) })
			}
		})
		return port, err
	}
	config := actors.Config{Release: release(), Sweep: 10 * time.Second, Counters: &counters.Options{Seconds: float64(2 + model.IDs()/1000)}}
	return daemon.Run(e.ctx, daemon.Options{
		State: c.State, Open: open, Manager: config, Console: console, Demo: true, HTTP: web.Options{Address: c.HTTP}, Record: c.request(),
	})
}
