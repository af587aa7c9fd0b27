package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/bridge"
	"github.com/weft-fabric/weft/sim/serve"
	"github.com/weft-fabric/weft/transport/mad"
)

type simCommand struct {
	Serve    simServeCommand    `cmd:"" help:"Serve a simulated fabric, and take faults from standard input."`
	Generate simGenerateCommand `cmd:"" help:"Print a fabric of a well-known shape, as a file that simulators load."`
	Exec     simExecCommand     `cmd:"" help:"Run a libibumad program, such as opensm or saquery, on a simulated fabric."`
}

type simGenerateCommand struct {
	Shape string `arg:"" help:"One of ft2:RADIX[:LEAVES], ft3:RADIX:PODS, torus:X:Y:Z:HOSTS, random:SWITCHES:DEGREE:HOSTS or dragonfly:A:P:H."`
}

func (c simGenerateCommand) Run(e *env) error {
	f, err := shapes.Generate(c.Shape)
	if err != nil {
		return err
	}
	if e.json {
		return e.print(history.TopologyOf(f))
	}
	return formats.WriteIBNetDiscover(e.stdout, f)
}

type simServeCommand struct {
	Fabric        string        `arg:"" help:"An ibnetdiscover file, a shape such as ft3:36:36, or a recording or state folder, with its states and tables."`
	IBSim         string        `name:"ibsim" required:"" placeholder:"NAME" help:"The name by which clients find the simulator."`
	OmniPath      bool          `help:"Simulate Omni-Path switches and HFIs, not InfiniBand. A recording or a state folder says so itself."`
	Latency       time.Duration `placeholder:"TIME" help:"How long a device takes over one MAD, such as 1ms."`
	Jitter        time.Duration `placeholder:"TIME" help:"Delay each MAD by up to this, so that replies shuffle."`
	QueueDepth    int           `placeholder:"N" help:"How many SMPs a device holds before it drops them; by default, any number."`
	Loss          float64       `placeholder:"CHANCE" help:"The share of MADs that vanish, from 0 to 1."`
	Late          float64       `placeholder:"CHANCE" help:"The share of responses that come after their timeout, from 0 to 1."`
	TrapInterval  time.Duration `default:"1s" placeholder:"TIME" help:"How often a trap is repeated until it is repressed."`
	NeighborDelay time.Duration `placeholder:"TIME" help:"How long an Omni-Path port takes to hear that its peer is Armed."`
	Seed          uint64        `default:"1" help:"The seed of all chance."`
	Target        []string      `sep:"none" placeholder:"NODE" help:"Make this adapter an SRP storage target. May be repeated."`
	atFlag
}

type serving struct {
	Name string `json:"ibsim"`
	fabric.Census
}

func (s serving) String() string {
	return fmt.Sprintf("Simulator %s is ready: %s. Type Help for faults.", s.Name, s.Spell())
}

func (c simServeCommand) Run(e *env) error {
	options := sim.Options{
		Latency: c.Latency, Jitter: c.Jitter, QueueDepth: c.QueueDepth, Loss: c.Loss, Late: c.Late, TrapInterval: c.TrapInterval,
		NeighborDelay: c.NeighborDelay,
	}
	s, err := namesFlag{}.loadSource(e, c.At, "", c.Fabric)
	if err != nil {
		return err
	}
	model := s.Fabric
	if options.Resume = model.Position.Seq > 0; model.IDs() == 0 {
		return fmt.Errorf("%s knows of no node at that moment: choose a later one", c.Fabric)
	}
	if options.Dialect = model.Dialect; c.OmniPath {
		options.Dialect = mad.OmniPath
	}
	if !options.Resume {
		if model, err = shapes.For(options.Dialect, model); err != nil {
			return err
		}
	}
	for _, name := range c.Target {
		end, err := model.Lookup(name)
		if err != nil {
			return err
		}
		options.Targets = append(options.Targets, model.Node(end.Node).GUID)
	}
	server, err := serve.Start(c.IBSim, model, options, c.Seed)
	if err != nil {
		return err
	}
	defer server.Close()
	if err := e.print(serving{c.IBSim, model.Census()}); err != nil {
		return err
	}
	signal.Ignore(syscall.SIGTTIN) // which would stop a background job that reads the terminal
	runConsole(e, server, os.Stdin)
	return nil
}

type consoleAnswer struct {
	Command string `json:"command"`
	Output  string `json:"output,omitzero"`
	Error   string `json:"error,omitzero"`
}

func (a consoleAnswer) String() string { return a.Output + a.Error }

// runConsole returns at Quit or on a signal. The end of the input leaves the simulator running.
func runConsole(e *env, server *serve.Server, input io.Reader) {
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	lines := make(chan string)
	go func() {
		scanner := bufio.NewScanner(input)
		for scanner.Scan() {
			select {
			case lines <- scanner.Text():
			case <-ctx.Done():
			}
		}
		if err := scanner.Err(); err != nil {
			fmt.Fprintln(e.stderr, "weft: the console is closed, and the simulator runs on:", err)
		}
	}()
	for {
		if !e.json {
			fmt.Fprint(e.stdout, "sim> ")
		}
		var answer consoleAnswer
		select {
		case <-ctx.Done():
			return
		case answer.Command = <-lines:
		}
		var err error
		if answer.Output, err = server.Command(answer.Command); errors.Is(err, serve.ErrQuit) {
			return
		} else if err != nil {
			answer.Error = err.Error()
		}
		if e.json || answer.String() != "" {
			_ = e.print(answer) // the fabric is served whether or not anyone reads
		}
	}
}

type simExecCommand struct {
	IBSim   string   `name:"ibsim" required:"" placeholder:"NAME" help:"The name given to weft sim serve."`
	Node    string   `placeholder:"NAME" help:"The node or port to run on; by default, the fabric's first."`
	Command []string `arg:"" help:"The program and its arguments, after --."`
}

// Run becomes the program, so that signals and the exit status are its own.
func (c simExecCommand) Run(*env) error {
	path, err := exec.LookPath(c.Command[0])
	if err != nil {
		return fmt.Errorf("%w: install it, or give its full path (Debian keeps the fabric tools in /usr/sbin)", err)
	}
	environ, err := bridge.Environ(os.Environ(), c.IBSim, c.Node)
	if err != nil {
		return err
	}
	return fmt.Errorf("running %s: %w", path, syscall.Exec(path, c.Command, environ))
}
