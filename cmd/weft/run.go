package main

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/daemon"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// A device's queue for SMPs is shallow and a simulator's socket is deep. The window finds its own size below these.
	hardwareWindow  = 32
	simulatorWindow = 128
	observerWindow  = 4 // the master's SMPs share those queues

	minSweep = 100 * time.Millisecond
)

type runCommand struct {
	stateFlag
	configFlags
	portFlags
	namesFlag
	engineFlags  `group:"Routing:"`
	historyFlags `group:"Log and stream:"`
	httpFlags    `group:"Web page, API and metrics:"`
	recordFlags  `group:"Recording:"`

	Once              bool          `help:"Bring the fabric up, then exit."`
	Observe           bool          `help:"Watch beside another manager, and write nothing."`
	Sweep             time.Duration `help:"How often to look for changes that raised no trap. 0 turns off all periodic work." default:"10s"`
	Priority          uint8         `help:"The priority that other managers see, from 0 to 15." placeholder:"N"`
	ElevatedPriority  uint8         `help:"The priority to take as master once another manager has been seen, which prevents failback." placeholder:"N"`
	Adaptive          bool          `help:"On Omni-Path, let switches steer traffic round congested and lost links."`
	LMC               uint8         `name:"lmc" help:"Give each adapter port 2^N LIDs." placeholder:"N"`
	Prefix            mad.GUID      `help:"The subnet prefix." default:"0xfe80000000000000"`
	Grace             time.Duration `help:"How long a silent host keeps its place." default:"10m"`
	TrapLimit         uint16        `help:"Disable a link between switches that raises more error traps a minute than this. 0 never does." placeholder:"N"`
	DiscardPartitions bool          `help:"Erase the partitions that another manager left, instead of stopping."`
	Window            uint16        `help:"The most SMPs under way at once (default: 32, 4 for an observer, or 128 on a simulator)." placeholder:"N"`
	Verbose           bool          `short:"v" help:"Log every event."`
}

func (c runCommand) Run(e *env, line *kong.Context) error {
	load := func(files config.Files) (*config.Config, error) { return loadConfig(files, line) }
	given, refused := c.configuration(e, load)
	if given == nil && refused != nil {
		return refused
	}
	run, err := settle(cmp.Or(given, &config.Config{}), line)
	if err != nil {
		return err
	}
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)
	// Otherwise the manager would die with whatever reads its console.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)
	o := run.options(e)
	if o.Manager.Routing, err = run.engine(); err != nil {
		return err
	}
	o.Manager.Routing.Adaptive = run.Adaptive
	if o.Manager.Names, err = formats.ReadNames(run.NodeNameMap); err != nil {
		return err
	}
	o.Files, o.Load, o.Hangup, o.Manager.Policy, o.Manager.PolicyError = c.files(), load, hangup, given, refused
	o.NameMap = run.NodeNameMap
	o.Manager.Counters = &cmp.Or(given, &config.Config{}).Counters
	defer daemon.LimitGarbage()()
	return daemon.Run(e.ctx, o)
}

// configuration reads the files, if any are named. With the error of bad ones it gives the last good configuration, if there is one.
func (c runCommand) configuration(e *env, load func(config.Files) (*config.Config, error)) (*config.Config, error) {
	if c.files() == (config.Files{}) && !c.DiscardPartitions {
		return nil, nil
	}
	given, refused := load(c.files())
	if refused == nil {
		return given, nil
	}
	if f, err := c.folder().Fabric(e.ctx, history.Moment{}); err == nil && f.Manager.Policy != nil && !c.DiscardPartitions {
		// With peers, the settings in the log may be another manager's.
		if last, err := config.Recorded(f.Manager.Policy); err == nil && last.HA == nil {
			return last, refused
		}
	}
	return nil, refused
}

// check refuses what the parser lets through.
func (c runCommand) check() error {
	if c.Sweep != 0 && c.Sweep < minSweep {
		return errors.New("sweep must be 0, or at least " + minSweep.String())
	}
	return actors.Config{LMC: mad.LMC(c.LMC), Priority: c.Priority, ElevatedPriority: c.ElevatedPriority}.Check()
}

func (c runCommand) options(e *env) daemon.Options {
	window := int(c.Window)
	switch {
	case window > 0:
	case c.IBSim != "":
		window = simulatorWindow
	case c.Observe:
		window = observerWindow
	default:
		window = hardwareWindow
	}
	return daemon.Options{
		State: c.State, Open: c.opener(), Console: e.console(c.Verbose), Store: c.store(), Bus: c.bus(), HTTP: c.web(), Record: c.request(),
		Manager: actors.Config{
			Release: release(), Prefix: c.Prefix, LMC: mad.LMC(c.LMC), Priority: c.Priority, ElevatedPriority: c.ElevatedPriority,
			Sweep: c.Sweep, Grace: c.Grace, TrapLimit: int(c.TrapLimit),
			Once: c.Once, Observe: c.Observe, DiscardPartitions: c.DiscardPartitions,
			Dispatch: dispatch.Options{Window: window},
		},
	}
}

// console is a manager's running commentary, on standard error.
func (e *env) console(verbose bool) zerolog.Logger {
	out := e.stderr
	if !e.json {
		file, _ := out.(*os.File)
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.DateTime, NoColor: !isatty.IsTerminal(file.Fd()), FieldsExclude: []string{"seq", "kind"}}
	}
	level := zerolog.InfoLevel
	if verbose {
		level = zerolog.DebugLevel
	}
	return zerolog.New(zerolog.SyncWriter(out)).Level(level).With().Timestamp().Logger()
}
