package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/check"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/transport/mad"
)

type checkCommand struct {
	sourceFlags
	Plan  []string  `help:"Compare the cables with a plan: a CSV file, a .topo file, a cable list, or an earlier ibnetdiscover." placeholder:"FILE" sep:"none"`
	All   bool      `help:"Hold the switches' own traffic to the same rules as the adapters'."`
	Width mad.Width `help:"The least width of any link, such as 4x."`
	Speed mad.Speed `help:"The least speed of any link, such as HDR."`
}

func (c *checkCommand) Run(e *env) error {
	s, err := c.load(e)
	if err != nil {
		return err
	}
	o := check.Options{Management: c.All, Least: events.Signal{Width: c.Width, Speed: c.Speed}, Plan: s.files.Plan}
	if !s.IsDesign() {
		if o.Design, err = s.files.Design(); err != nil {
			return err
		}
	}
	plans, err := formats.Load(c.Plan...)
	if err != nil {
		return err
	}
	if o.Plan = append(o.Plan, plans.Plan...); len(c.Plan) > 0 && plans.Plan == nil {
		if o.Design, err = plans.Model(); err != nil {
			return err
		}
	}
	if o.Lanes, err = s.files.Lanes(s.Model); err != nil {
		return err
	}
	report, err := check.Fabric(s.Model, o)
	if err != nil {
		return err
	}
	report.Sources = slices.Concat(s.files.Sources, plans.Sources)
	return e.verdict(report, len(report.Faults) > 0)
}

type diffCommand struct {
	Old string `arg:"" optional:"" help:"A file, a folder of dumps or a state folder. Without it, the state folder at --from."`
	New string `arg:"" optional:"" help:"Another. Without it, the state folder."`
	stateFlag
	namesFlag
	From history.Moment `help:"The moment of the old state folder: a sequence number, or a time like 03:12." placeholder:"SEQ|TIME"`
	To   history.Moment `help:"The moment of the new state folder, by default now." placeholder:"SEQ|TIME"`
}

func (c diffCommand) Run(e *env) error {
	if c.Old == "" && c.From.IsZero() {
		return errors.New("say what to compare: two files, one file and --state, or --state and --from")
	}
	side := func(path string, at history.Moment) (source, error) {
		if path == "" {
			return c.loadSource(e, at, c.folder())
		}
		return c.loadSource(e, at, "", path)
	}
	before, err := side(c.Old, c.From)
	if err != nil {
		return err
	}
	after, err := side(c.New, c.To)
	if err != nil {
		return err
	}
	diff := check.Diff(before.Model, after.Model)
	return e.verdict(diff, len(diff.Changes) > 0)
}

type whatifCommand struct {
	sourceFlags
	engineFlags
	Lose []string `required:"" help:"A node to lose, such as spine3, or a link by one of its ports, such as leaf3:17. Repeat it for more." placeholder:"NODE[:PORT]" sep:"none"`
}

func (c *whatifCommand) Run(e *env) error {
	s, err := c.load(e)
	if err != nil {
		return err
	}
	engine, err := c.engine()
	if err != nil {
		return err
	}
	impact, err := check.WhatIf(s.Model, c.Lose, engine)
	if err != nil {
		return err
	}
	return e.verdict(impact, len(impact.CutOff) > 0)
}

type routeCommand struct {
	Paths []string `arg:"" name:"fabric" help:"A fabric file or a shape such as ft2:36."`
	namesFlag
	engineFlags
	Out string `help:"The folder for the dump files. Without it, the routes are only checked and rated." placeholder:"DIR"`
	LMC uint8  `help:"Give each adapter port 2^LMC LIDs." default:"0" enum:"0,1,2,3,4,5,6,7"`
}

// routed is the result of weft route.
type routed struct {
	Plan    events.RoutesPlanned `json:"plan"`
	Seconds float64              `json:"seconds"` // to assign LIDs and route
	written
	*check.Report
}

func (r routed) String() string {
	text := fmt.Sprintf("Routed in %.3f s with %s: %s.\n", r.Seconds, r.Plan.Engine, strings.Join(append([]string{r.Plan.Why}, r.Plan.Notes...), "; "))
	if len(r.Files) > 0 {
		text += r.written.String() + "\n"
	}
	return text + r.Report.String()
}

func (c routeCommand) Run(e *env) error {
	s, err := c.loadSource(e, history.Moment{}, "", c.Paths...)
	if err != nil {
		return err
	}
	start := time.Now()
	engine, err := c.engine()
	if err != nil {
		return err
	}
	m, plan, err := check.Route(s.Model, mad.LMC(c.LMC), engine)
	if err != nil {
		return err
	}
	result := routed{Plan: plan.Summary, Seconds: time.Since(start).Seconds()}
	if result.Report, err = check.Fabric(m, check.Options{RoutesOnly: true}); err != nil {
		return err
	}
	if c.Out != "" {
		if result.Files, err = formats.WriteFolder(c.Out, formats.Dumps(m.Fabric, nil)); err != nil {
			return err
		}
	}
	return e.verdict(result, len(result.Faults) > 0)
}
