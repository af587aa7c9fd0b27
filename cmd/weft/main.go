// Weft is a subnet manager for InfiniBand and Omni-Path.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

// Exit statuses, besides 0.
const (
	exitFault  = 1
	exitFailed = 2
)

// errFault ends a command that did its job, and has reported a fault in the fabric.
var errFault = errors.New("found a fault")

// commands is the command line. Each command's Run method takes an *env.
type commands struct {
	JSON bool `help:"Print JSON instead of text."`

	Run       runCommand       `cmd:"" help:"Manage a fabric."`
	Demo      demoCommand      `cmd:"" help:"Manage a simulated fabric, with faults, until interrupted."`
	Status    statusCommand    `cmd:"" help:"Show the health of a fabric and its manager."`
	Top       topCommand       `cmd:"" help:"Show the busiest and the sickest links."`
	Events    eventsCommand    `cmd:"" help:"Print what has happened, or follow what happens."`
	Topology  topologyCommand  `cmd:"" help:"Print the fabric, as it is or as it was, or convert a file."`
	Incidents incidentsCommand `cmd:"" help:"List what failed, whom it touched, and how it was repaired."`
	Trace     traceCommand     `cmd:"" help:"Show the path between two hosts, as it is or as it was."`
	Check     checkCommand     `cmd:"" help:"Verify a fabric, its routes and its cabling, live or from files."`
	Diff      diffCommand      `cmd:"" help:"Compare two fabrics, or two moments of one."`
	Whatif    whatifCommand    `cmd:"" help:"Say what losing a link or a switch would cut off or slow down."`
	Route     routeCommand     `cmd:"" help:"Route a fabric file offline, and write OpenSM's dump files."`
	Log       logCommand       `cmd:"" help:"Verify, back up, restore, repair or export the event log."`
	Record    recordCommand    `cmd:"" help:"Start or stop recording a running manager."`
	Replay    replayCommand    `cmd:"" help:"Run the manager again from a recording, with no fabric."`
	Rules     rulesCommand     `cmd:"" help:"Try automation rules on past history."`
	Schema    schemaCommand    `cmd:"" help:"Print the JSON Schema of events."`
	Sim       simCommand       `cmd:"" help:"Serve a simulated fabric, or run a program on one."`

	Ask     askCommands     `embed:"" group:"Asking a fabric, whichever manager runs it"`
	Policy  policyCommands  `embed:"" group:"Policy, and moving from OpenSM"`
	Operate operateCommands `embed:"" group:"Operating a running manager"`
	Install installCommands `embed:"" group:"This installation"`
}

// env is what a command has of the outside world.
type env struct {
	ctx            context.Context // ends on SIGINT or SIGTERM
	stdout, stderr io.Writer
	json           bool
}

// print writes a result as a line of JSON, or else as its text.
func (e *env) print(result fmt.Stringer) error {
	if e.json {
		return json.NewEncoder(e.stdout).Encode(result)
	}
	_, err := fmt.Fprintln(e.stdout, result)
	return err
}

// verdict prints a result, and ends the command with errFault if it is a bad one.
func (e *env) verdict(result fmt.Stringer, bad bool) error {
	if err := e.print(result); err != nil || !bad {
		return err
	}
	return errFault
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var line commands
	helped := false
	parser := kong.Must(&line, kong.Name("weft"), kong.Description("Weft is a subnet manager for InfiniBand and Omni-Path."),
		kong.Writers(stdout, stderr), kong.Exit(func(int) { helped = true }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	switch {
	case helped:
		return 0
	case err != nil:
		err = fmt.Errorf("%w (see %s --help)", err, attempted(err))
	default:
		err = command.Run(&env{ctx: ctx, stdout: stdout, stderr: stderr, json: line.JSON})
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errFault):
		return exitFault
	}
	fmt.Fprintln(stderr, "weft:", err)
	return exitFailed
}

// attempted is the command whose line could not be parsed, as far as that is known.
func attempted(err error) string {
	if parsing, ok := errors.AsType[*kong.ParseError](err); ok && parsing.Context.Selected() != nil {
		return "weft " + parsing.Context.Selected().Path()
	}
	return "weft"
}
