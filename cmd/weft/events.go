package main

import (
	"bufio"
	"cmp"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/hostlist"
)

type eventsCommand struct {
	stateFlag
	Follow bool           `help:"Go on printing events as they happen." short:"f" xor:"end"`
	Since  history.Moment `help:"Start at a sequence number, or a time like 03:00, \"1h ago\" or now." placeholder:"SEQ|TIME"`
	Until  history.Moment `help:"End at a sequence number or a time." placeholder:"SEQ|TIME" xor:"end"`
	Kind   []string       `help:"Only these kinds, such as link.down, link or '*.lost'." placeholder:"KIND"`
	Node   []string       `help:"Only these nodes: names, GUIDs, LIDs or a host list like node[01-64]." aliases:"nodes,hosts" sep:"none" placeholder:"NODES"`
	Routes bool           `help:"With --node: also the links and switches that routes between those nodes crossed."`
}

func (c eventsCommand) Run(e *env) error {
	nodes, err := hostlist.Expand(strings.Join(c.Node, ","))
	if err != nil {
		return err
	}
	if len(c.Node) > 0 && len(nodes) == 0 {
		return errors.New("--node names no node")
	}
	q := history.Query{Since: c.Since, Until: c.Until, Kinds: c.Kind, Nodes: nodes, Routes: c.Routes}
	brief := !slices.Contains(c.Kind, "routes.written")
	if !c.Follow {
		return printEvents(e, c.folder().Events(e.ctx, q), brief)
	}
	if err := printEvents(e, c.folder().Follow(e.ctx, q), brief); e.ctx.Err() == nil {
		return err
	}
	return nil // an interrupt is how following ends
}

// printEvents writes a line for each event. If brief, the text tells a burst of routes in one.
func printEvents(e *env, sequence iter.Seq2[events.Event, error], brief bool) error {
	out := bufio.NewWriterSize(e.stdout, 64<<10)
	teller := history.Teller{Out: out}
	flush := func() error { return cmp.Or(teller.Flush(), out.Flush()) }
	for event, err := range sequence {
		switch {
		case err != nil:
		case event.Body == nil:
			err = flush()
		case e.json:
			err = control.WriteLine(out, event)
		case brief:
			err = teller.Tell(event)
		default:
			err = cmp.Or(teller.Tell(event), teller.Flush())
		}
		if err != nil {
			return cmp.Or(err, flush())
		}
	}
	return flush()
}
