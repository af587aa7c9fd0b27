package main

import (
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/web"
)

type traceCommand struct {
	stateFlag
	atFlag
	From string `arg:"" help:"A host or a switch: its name, GUID or LID."`
	To   string `arg:"" help:"Another."`
}

func (c traceCommand) Run(e *env) error {
	traces, err := web.Trace(e.ctx, c.folder(), c.At, c.From, c.To)
	for _, trace := range traces {
		if err := e.print(trace); err != nil {
			return err
		}
		if trace.Broken != "" {
			err = errFault
		}
	}
	return err
}

type incidentsCommand struct {
	stateFlag
	Since history.Moment `help:"Start at a sequence number, or a time like 03:00 or \"1h ago\"." placeholder:"SEQ|TIME"`
	Until history.Moment `help:"End at a sequence number or a time." placeholder:"SEQ|TIME"`
	Brief bool           `help:"Leave out the events beneath each."`
}

func (c incidentsCommand) Run(e *env) error {
	query := history.Query{Since: c.Since, Until: c.Until, Kinds: history.IncidentKinds()}
	for incident, err := range history.Incidents(c.folder().Events(e.ctx, query)) {
		if c.Brief {
			incident.Events = nil
		}
		if err == nil {
			err = e.print(incident)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
