// Package bench races Weft against OpenSM or opa-fm on a simulated fabric. It times both
// from outside, by their MADs, and judges both by reading the fabric back.
package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/transport/mad"
)

// Step is one event that a manager must deal with.
type Step string

// The steps. Each starts from the fabric that the one before has left.
const (
	Bringup Step = "bringup" // the manager starts on a cold fabric
	Link    Step = "link"    // a leaf's uplink is cut
	Relink  Step = "relink"  // and restored
	Spine   Step = "spine"   // the switch above that leaf dies
	Host    Step = "host"    // a host's link returns after an outage
	Paths   Step = "paths"   // the SA is asked for PathRecords, as IPoIB asks
	Restart Step = "restart" // the manager is stopped and started again

	// These two come last, in this order, and have a standby beside the master.
	Handover Step = "handover" // the standby is made master
	Failover Step = "failover" // the master is killed
)

// Options describes a race.
type Options struct {
	Fabric string // a file or a shape
	Steps  []Step // those after Bringup
	Runs   int
	Paths  int // queries in the step Paths

	Partitions int  // among which the hosts are dealt out, each with an IPoIB group
	QoS        bool // both managers write OpenSM's default SL-to-VL and arbitration tables

	// Silent selects Weft's simulator, on which devices take a millisecond and what
	// cannot be delivered vanishes, in place of ibsim, which bounces it at once.
	Silent bool

	// OmniPath makes the silent simulator's devices Omni-Path's, and opa-fm the rival.
	OmniPath      bool
	OPAFMSettings []string // added to its tuning, as in Sm/PsThreads=8

	Weft        string   // the program
	WeftFlags   []string // added to weft run
	OpenSMFlags []string // added to the tuning

	Quiet time.Duration // the idle time that ends a step
	Limit time.Duration // the longest that a step may take
	Keep  bool          // leave the folder of logs and state

	Skip *regexp.Regexp // the stops that a tour leaves out

	Progress func(manager string, run int, r Result)
}

// Result is how one manager did in one step.
type Result struct {
	Step      Step    `json:"step"`
	Seconds   float64 `json:"seconds"`          // from the step's start to its last MAD
	Written   float64 `json:"written,omitzero"` // to its last write to a forwarding table or a port; Silent only
	MADs      int     `json:"mads"`
	Rerouted  int     `json:"rerouted"` // entries that changed from one port to another
	PeakMB    int     `json:"peak_mb"`
	Bisection float64 `json:"bisection"`

	// Faults is what was wrong afterwards, in any run.
	Faults []string `json:"faults,omitzero"`
}

// entrant is a manager, and how to start it.
type entrant struct {
	name    string
	start   func(ctx context.Context, t *track) (*rig.Process, error)
	pairing pairing

	// dawdles says that it sleeps for seconds as it starts, which is not counted, and sends a lone MAD now and then.
	dawdles bool
}

func (o Options) entrants() [2]entrant {
	weft := func(ctx context.Context, t *track) (*rig.Process, error) {
		return t.launch(ctx, []string{o.Weft, "run", "--ibsim", t.sim.socket(), "--state", filepath.Join(t.dir, "state"), "--sweep", "0"}, o.weftPolicy(t.dir), o.window(), o.WeftFlags)
	}
	openSM := func(ctx context.Context, t *track) (*rig.Process, error) {
		return t.launch(ctx, t.sim.launcher(""), []string{"opensm", "-s", "0", "-f", filepath.Join(t.dir, "opensm.log")}, o.openSMPolicy(t.dir), o.tuning())
	}
	if o.OmniPath {
		return [...]entrant{{name: "Weft", start: weft}, {name: "opa-fm", start: startOPAFM, dawdles: true}}
	}
	return [...]entrant{{name: "Weft", start: weft, pairing: weftPair()}, {name: "OpenSM", start: openSM, pairing: openSMPair()}}
}

// window holds Weft to as many SMPs in flight as its rival has, where devices take time and more would be an advantage.
func (o Options) window() []string {
	if o.Silent {
		return []string{"--window", "32"}
	}
	return nil
}

func (t *track) launch(ctx context.Context, argv ...[]string) (*rig.Process, error) {
	return rig.Start(rig.Command(ctx, t.dir, t.sim.socket(), slices.Concat(argv...)...), filepath.Join(t.dir, "manager.log"))
}

// startOPAFM returns when its first sweep begins.
func startOPAFM(ctx context.Context, t *track) (*rig.Process, error) {
	config, err := rig.OPAFMConfig(t.tuning()...)
	if err != nil {
		return nil, err
	}
	sweeps := 0
	if t.manager != nil {
		sweeps = strings.Count(t.manager.Log(), "DISCOVERY CYCLE START")
	}
	fm, err := rig.StartOPAFM(rig.Command(ctx, t.dir, t.sim.socket(), append(t.sim.launcher(""), rig.OPAFMProgram)...), config)
	if err != nil {
		return nil, err
	}
	for strings.Count(fm.Log(), "DISCOVERY CYCLE START") == sweeps && fm.Err() == nil {
		time.Sleep(watchEvery)
	}
	return fm.Process, nil
}

// tuning makes OpenSM as fast as it gets: 32 SMPs in flight, cached routes, and its fat-tree engine where that applies.
// opa-fm likewise gets 32 SMPs in flight, as many threads, and no wait between a trap and its sweep.
func (o Options) tuning() []string {
	if o.OmniPath {
		return append([]string{"Sm/MaxParallelReqs=32", "Sm/PsThreads=32", "Sm/TrapHoldDown=0", "Sm/SweepInterval=0"}, o.OPAFMSettings...)
	}
	flags := []string{"-n", "32", "-A"}
	if shapes.IsShape(o.Fabric) && strings.HasPrefix(strings.ToLower(o.Fabric), "ft") {
		flags = append(flags, "-R", "ftree")
	}
	return append(flags, o.OpenSMFlags...)
}

func (o Options) dialect() mad.Dialect {
	if o.OmniPath {
		return mad.OmniPath
	}
	return mad.InfiniBand
}

func (o Options) check() error {
	if o.Runs < 1 || o.Paths < 1 || o.Quiet <= 0 {
		return errors.New("the runs, the paths and the quiet time must all be above zero")
	}
	if o.Partitions < 0 || o.Partitions >= int(policy.Default) {
		return fmt.Errorf("there cannot be %d partitions: give from 0 to %d", o.Partitions, policy.Default-1)
	}
	if o.OmniPath && (o.Partitions > 0 || o.QoS) {
		return errors.New("the race against opa-fm has no partitions or QoS: leave those out")
	}
	for i, step := range o.Steps {
		if !slices.Contains([]Step{Link, Relink, Spine, Host, Paths, Restart, Handover, Failover}, step) {
			return fmt.Errorf("%q cannot follow bring-up: choose from link, relink, spine, host, paths, restart, handover and failover", step)
		}
		if i > 0 && (o.Steps[i-1] == Failover || o.Steps[i-1] == Handover && step != Failover) {
			return errors.New("handover and failover must come last, in that order")
		}
		if step == Relink && (i == 0 || o.Steps[i-1] != Link) {
			return errors.New("relink must come right after link")
		}
	}
	return nil
}

// Race runs the managers in turn, so that a change in the machine's load touches both, and keeps each one's best times.
func Race(ctx context.Context, o Options) (*Report, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	if o.OmniPath {
		o.Steps = slices.DeleteFunc(slices.Clone(o.Steps), func(s Step) bool { return s == Handover || s == Failover })
	}
	model, err := shapes.LoadFor(o.dialect(), o.Fabric)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "weft-bench")
	if err != nil {
		return nil, err
	}
	report := &Report{Fabric: o.Fabric, Census: model.Census(), Silent: o.Silent, Runs: o.Runs, Partitions: o.Partitions, QoS: o.QoS, RivalName: o.entrants()[1].name, Tuning: o.tuning(), Logs: dir}
	if !o.Keep {
		report.Logs = ""
		defer os.RemoveAll(dir)
	}
	best := [...]*[]Result{&report.Weft, &report.Rival}
	for run := 1; run <= o.Runs; run++ {
		for i, e := range o.entrants() {
			t := &track{Options: o, entrant: e, run: run, dir: filepath.Join(dir, fmt.Sprint(e.name, run))}
			results, err := t.race(ctx, model)
			if err != nil {
				return nil, fmt.Errorf("%s on %s: %w", e.name, o.Fabric, err)
			}
			*best[i] = better(*best[i], results)
		}
	}
	return report, nil
}

// better keeps the faster result of each step, and the faults of both.
func better(old, results []Result) []Result {
	for i, r := range old {
		faults := slices.Concat(r.Faults, results[i].Faults)
		written := min(r.Written, results[i].Written)
		if r.Seconds <= results[i].Seconds {
			results[i] = r
		}
		slices.Sort(faults)
		results[i].Faults, results[i].Written = slices.Compact(faults), written
	}
	return results
}
