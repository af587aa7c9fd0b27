package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/client"
	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
)

func run(t *testing.T, o Options, which int) []Result {
	o.Fabric, o.Paths, o.Quiet, o.Limit = "ft2:4", 100, time.Second, time.Minute
	o.Progress = func(string, int, Result) {}
	model, _ := shapes.Load(o.Fabric)
	model, _ = shapes.For(o.dialect(), model)
	results, err := (&track{Options: o, entrant: o.entrants()[which], dir: filepath.Join(t.TempDir(), "run")}).race(t.Context(), model)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range results {
		if r.Seconds <= 0 || r.MADs == 0 || r.PeakMB == 0 || r.Bisection == 0 || r.Faults != nil || (r.Rerouted > 0) != (r.Step == Link) {
			t.Errorf("got %#v", r)
		}
	}
	return results
}

func TestOpenSMOnIBSim(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "ibsim", "ibsim-run", "opensm")
	run(t, Options{Steps: []Step{Link, Host, Paths}, Partitions: 3, QoS: true}, 1)
}

func TestOpenSMHandsOverOnIBSim(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "ibsim", "ibsim-run", "opensm")
	run(t, Options{Steps: []Step{Handover}}, 1)
}

func TestTheSilentSimulator(t *testing.T) {
	t.Parallel()
	weft := filepath.Join(t.TempDir(), "weft")
	if out, err := exec.Command("go", "build", "-o", weft, filepath.Join(testenv.Root(), "cmd", "weft")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if link := run(t, Options{Steps: []Step{Link}, Silent: true, Weft: weft, Partitions: 20, QoS: true}, 0)[1]; link.Written <= 0 {
		t.Errorf("no write was seen: %#v", link)
	}
	testenv.Need(t, "cc", rig.OPAFMProgram)
	for entrant := range 2 {
		run(t, Options{Steps: []Step{Link}, Silent: true, OmniPath: true, Weft: weft}, entrant)
	}
}

func TestTheJudgeFindsFaults(t *testing.T) {
	w := simtest.New(t, "ft2:4", 1, sim.Options{})
	judge := func() string { return strings.Join(faults(&client.Map{Fabric: w.Snapshot()}), ", ") }
	if got := judge(); got != "16 inactive, 14 without a LID" {
		t.Errorf("a cold fabric has %q", got)
	}
	w.BringUp(actors.Config{})
	before := w.Snapshot()
	if got := judge(); got != "" {
		t.Errorf("a sound fabric has %q", got)
	}
	if dealt := (&track{Options: Options{Partitions: 2}, dir: t.TempDir()}); dealt.writePolicy(before) != nil || dealt.misplaced(before) != 8 {
		t.Errorf("of hosts without their partitions, %d are found", dealt.misplaced(before))
	}
	w.Must(w.CorruptRoute(w.GUID("leaf0"), before.ByGUID(w.GUID("node00007")).Ports[1].LID, 1))
	if got, moved := judge(), rerouted(before, w.Snapshot()); got != "1 unreachable" || moved != 1 {
		t.Errorf("one wrong entry gives %q, with %d rerouted", got, moved)
	}
}

func TestVictimsSpareTheManager(t *testing.T) {
	f, _ := shapes.Generate("ft2:4")
	for home, want := range map[string]string{
		"node00000": "[leaf2 port 3 spine0 port 0 leaf2 port 1]",
		"node00004": "[leaf2 port 3 spine0 port 0 leaf2 port 2]",
		"spine0":    "[leaf2 port 3 spine1 port 0 leaf2 port 1]",
	} {
		at, _ := f.Lookup(home)
		var got []any
		for _, step := range []Step{Link, Spine, Host} {
			port, _ := victim(f, f.Node(at.Node).GUID, step)
			got = append(got, port)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("from %s, cuts %v, want %s", home, got, want)
		}
	}
}

func TestReportKeepsTheBestTimeAndEveryFault(t *testing.T) {
	runs := [][]Result{
		{{Step: Link, Seconds: 0.02, MADs: 7, Faults: []string{"1 inactive"}}},
		{{Step: Link, Seconds: 0.01234, MADs: 5}},
		{{Step: Link, Seconds: 0.03, MADs: 9}},
	}
	r := Report{Rival: []Result{{Step: Link, Seconds: 1.234, MADs: 900}}}
	for _, results := range runs {
		r.Weft = better(r.Weft, results)
	}
	const want = "link 12.3ms / 1.23s 100.0x 5 / 900 0 / 0 0 / 0 0.000 / 0.000 1 inactive / sound"
	if got := strings.Join(strings.Fields(r.String()), " "); !strings.HasSuffix(got, want) || r.Sound() {
		t.Errorf("got %s", got)
	}
}

func TestBadOptions(t *testing.T) {
	good := Options{Fabric: "no-such-file", Runs: 1, Paths: 1, Quiet: 1}
	for want, steps := range map[string][]Step{"cannot follow": {"links"}, "right after link": {Spine, Relink}, "no-such-file": nil} {
		good.Steps = steps
		if _, err := Race(t.Context(), good); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v", steps, err)
		}
	}
}
