package main

import (
	"fmt"

	"github.com/alecthomas/kong"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/daemon"
)

type operateCommands struct {
	Drain     forcibleCommand `cmd:"" help:"Move traffic off a link or a switch, before its cables are pulled."`
	Undrain   targetCommand   `cmd:"" help:"Return a drained link or switch to use."`
	Disable   forcibleCommand `cmd:"" help:"Move traffic off a port, and switch it off."`
	Enable    targetCommand   `cmd:"" help:"Switch a disabled port on."`
	Bounce    forcibleCommand `cmd:"" help:"Make a link train again."`
	LED       ledCommand      `cmd:"" name:"led" help:"Light a node's LED, to find it."`
	Sweep     orderCommand    `cmd:"" help:"Read the whole fabric back now, and put right what differs."`
	Rebalance orderCommand    `cmd:"" help:"Move, in safe stages, to the routes that a cold start would give."`
	Handover  handoverCommand `cmd:"" help:"Make a standby master, as before an upgrade."`
	Holds     holdsCommand    `cmd:"" help:"List what is drained or disabled, and why."`
}

// orderCommand is a command whose name is the verb that it sends.
type orderCommand struct {
	stateFlag
	Reason string `help:"Why, for the log." placeholder:"TEXT"`
}

func (c orderCommand) Run(e *env, line *kong.Context) error { return c.send(e, line, actors.Command{}) }

func (c orderCommand) send(e *env, line *kong.Context, order actors.Command) error {
	if order.Reason = c.Reason; order.Verb == "" {
		order.Verb = actors.Verb(line.Selected().Name)
	}
	outcome, err := daemon.Operate.Call(e.ctx, c.folder(), order)
	if err != nil {
		return err
	}
	return e.print(outcome)
}

type targetCommand struct {
	orderCommand
	Target string `arg:"" help:"A node by name, GUID or LID, perhaps with a port: leaf3:17."`
}

func (c targetCommand) Run(e *env, line *kong.Context) error {
	return c.send(e, line, actors.Command{Target: c.Target})
}

type forcibleCommand struct {
	targetCommand
	Force bool `help:"Go ahead even if that leaves part of the fabric with no path, or hosts with one link."`
}

func (c forcibleCommand) Run(e *env, line *kong.Context) error {
	return c.send(e, line, actors.Command{Target: c.Target, Force: c.Force})
}

type handoverCommand struct {
	orderCommand
	To string `arg:"" optional:"" help:"The standby's host. By default, the best."`

	Force bool `help:"Go ahead even if it does not hold this manager's log, as OpenSM never does."`
}

func (c handoverCommand) Run(e *env, line *kong.Context) error {
	return c.send(e, line, actors.Command{Target: c.To, Force: c.Force})
}

type ledCommand struct {
	targetCommand
	Light string `arg:"" optional:"" enum:"on,off" default:"on" help:"on or off."`
}

func (c ledCommand) Run(e *env, line *kong.Context) error {
	return c.send(e, line, actors.Command{Verb: actors.Verb("led " + c.Light), Target: c.Target})
}

type holdsCommand struct {
	stateFlag
	atFlag
}

func (c holdsCommand) Run(e *env) error {
	f, err := c.folder().Fabric(e.ctx, c.At)
	if err != nil {
		return err
	}
	holds := f.Holds()
	if len(holds) == 0 && !e.json {
		_, err = fmt.Fprintln(e.stdout, "nothing is drained or disabled")
	}
	for _, hold := range holds {
		if err = e.print(&events.HoldPlaced{Hold: hold}); err != nil {
			break
		}
	}
	return err
}
