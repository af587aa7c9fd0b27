// Weft-bench races Weft against OpenSM or opa-fm on simulated fabrics.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weft-fabric/weft/internal/bench"
	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/shapes"
)

type flags struct {
	Fabrics     []string       `arg:"" default:"ft3:24:12" help:"Fabric files, or shapes: ${shapes}."`
	Simulators  []string       `default:"ibsim,silent" enum:"ibsim,silent,omni-path" help:"Debian's ibsim; Weft's, with silent drops and 1 ms devices; the same as Omni-Path, against opa-fm."`
	Steps       []bench.Step   `default:"link,relink,spine,host,paths,restart,handover,failover" help:"What follows bring-up. The last two have a pair of managers, and OpenSM takes a minute to fail over; opa-fm's race leaves them out."`
	Runs        int            `default:"3" help:"Keep the best time of this many runs."`
	Paths       int            `default:"100000" help:"The queries in the step paths."`
	Partitions  int            `placeholder:"N" help:"Deal the hosts out among N partitions, each with an IPoIB group."`
	QoS         bool           `name:"qos" help:"Have both managers write SL-to-VL and arbitration tables."`
	Weft        string         `default:"./weft" help:"The program to race."`
	WeftFlags   string         `placeholder:"FLAGS" help:"More flags for weft run."`
	OpenSMFlags string         `name:"opensm-flags" placeholder:"FLAGS" help:"More flags for OpenSM, as in --opensm-flags='-R nue'."`
	OPAFM       []string       `name:"opafm" placeholder:"SETTING" help:"More settings for opa-fm, as in Sm/PsThreads=8."`
	Quiet       time.Duration  `default:"1s" help:"The idle time that ends a step."`
	Limit       time.Duration  `default:"10m" help:"The longest that a step may take."`
	Tour        bool           `help:"Race nobody, and time each of Weft's commands, SA records, HTTP endpoints and NATS requests."`
	Skip        *regexp.Regexp `placeholder:"REGEXP" help:"Leave these stops out of the tour."`
	Keep        bool           `help:"Keep the logs and state."`
	JSON        bool           `help:"Print JSON instead of text."`
}

func main() {
	var f flags
	kong.Parse(&f, kong.Description("Race Weft against OpenSM or opa-fm."), kong.Vars{"shapes": shapes.Usage},
		kong.Exit(func(status int) { os.Exit(min(status, 2)) }))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	sound, err := f.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "weft-bench:", err)
		os.Exit(2)
	}
	if !sound {
		os.Exit(1)
	}
}

func (f flags) run(ctx context.Context) (sound bool, err error) {
	// Debian keeps opensm off an ordinary user's path.
	if err := os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin"); err != nil {
		return false, err
	}
	rival, packages := []string{"opensm", "ibsim", "ibsim-run"}, "opensm, ibsim-utils and libumad2sim0"
	if slices.Equal(f.Simulators, []string{"omni-path"}) {
		rival, packages = []string{rig.OPAFMProgram, "cc"}, "opa-fm and gcc"
	}
	if f.Tour {
		rival = nil
	}
	for _, program := range append(rival, f.Weft) {
		if _, err := exec.LookPath(program); err != nil {
			return false, fmt.Errorf("%s is missing: the race needs task build, and Debian's packages %s", program, packages)
		}
	}
	o := bench.Options{
		Steps: f.Steps, Runs: f.Runs, Paths: f.Paths, Quiet: f.Quiet, Limit: f.Limit, Keep: f.Keep, Skip: f.Skip, Partitions: f.Partitions, QoS: f.QoS,
		WeftFlags: strings.Fields(f.WeftFlags), OpenSMFlags: strings.Fields(f.OpenSMFlags), OPAFMSettings: f.OPAFM,
		Progress: func(manager string, run int, r bench.Result) {
			fmt.Fprintf(os.Stderr, "run %d of %d: %s: %v\n", run, f.Runs, manager, r)
		},
	}
	if o.Weft, err = filepath.Abs(f.Weft); err != nil {
		return false, err
	}
	if f.Tour {
		return f.tour(ctx, o)
	}
	sound = true
	for _, o.Fabric = range f.Fabrics {
		for _, simulator := range f.Simulators {
			o.Silent, o.OmniPath = simulator != "ibsim", simulator == "omni-path"
			report, err := bench.Race(ctx, o)
			if err == nil {
				err = f.print(report)
			}
			if err != nil {
				return false, err
			}
			sound = sound && report.Sound()
		}
	}
	return sound, nil
}

func (f flags) tour(ctx context.Context, o bench.Options) (sound bool, err error) {
	sound = true
	for _, o.Fabric = range f.Fabrics {
		report, err := bench.Tour(ctx, o, func(v bench.Visit) { fmt.Fprintln(os.Stderr, v) })
		if err == nil {
			err = f.print(report)
		}
		if err != nil {
			return false, err
		}
		sound = sound && report.Sound()
	}
	return sound, nil
}

func (f flags) print(report fmt.Stringer) error {
	if f.JSON {
		return json.NewEncoder(os.Stdout).Encode(report)
	}
	_, err := fmt.Printf("\n%v\n", report)
	return err
}
