package bridge_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/bridge"
	"github.com/weft-fabric/weft/sim/serve/servetest"
)

const host = "node00005"

// managed returns a fabric of 32 hosts and 12 switches once OpenSM has it up, and answers queries.
func managed(t *testing.T, o sim.Options, flags ...string) *servetest.Served {
	t.Parallel()
	s := servetest.Serve(t, "ft2:8", o)
	opensm := testenv.Start(t, s.Program("", append([]string{"opensm", "-d2", "-f", "stdout"}, flags...)...))
	s.Await("OpenSM", func(f *sim.Fabric) bool { return strings.Contains(opensm.Log(), "SUBNET UP") && servetest.Up(f) })
	return s
}

func TestDiagnostics(t *testing.T) {
	s := managed(t, sim.Options{})
	for _, c := range []struct {
		node, command, text string
		times               int
	}{
		{host, "saquery NodeRecord", "NodeRecord dump", 44},
		{host, "saquery LinkRecord", "LinkRecord dump", 128},
		{host, "saquery PathRecord", "PathRecord dump", 44 * 44},
		{host, "sminfo", "SMINFO_MASTER", 1},
		{host, "ibstat", "State: Active", 1},
		{host, "smpquery -D nodedesc 0", host, 1},
		{"leaf2", "smpquery -D nodedesc 0", "leaf2", 1},
		{"leaf2", "ibnetdiscover", "\nCa\t", 32},
	} {
		if out := s.Run(c.node, strings.Fields(c.command)...); strings.Count(out, c.text) != c.times {
			t.Errorf("%s printed %q %d times, want %d:\n%.500s", c.command, c.text, strings.Count(out, c.text), c.times, out)
		}
	}
	s.Do(func(f *sim.Fabric) {
		// OpenSM 3.3.23 does leave that bit out. Anything else would be the simulator crying wolf.
		for _, v := range f.Violations() {
			if !strings.Contains(v.What, "bit 31") {
				t.Error(v)
			}
		}
	})
	if out, err := s.Program("", "opensm", "-f", "stdout").CombinedOutput(); !strings.Contains(string(out), "another instance") {
		t.Errorf("a second OpenSM on the port: %v\n%s", err, out)
	}
}

// The other flows of osmtest spend most of a minute waiting for timeouts and leases.
func TestOsmtest(t *testing.T) {
	s := managed(t, sim.Options{})
	for _, flow := range []string{"c", "e", "m", "q"} {
		if out := s.Run(host, "osmtest", "-f", flow, "-l", "stdout"); !strings.Contains(out, `" PASS`) {
			t.Errorf("flow %s:\n%s", flow, out)
		}
	}
}

func TestRetriesCarryOpenSMThroughLoss(t *testing.T) {
	s := managed(t, sim.Options{Latency: 100 * time.Microsecond, QueueDepth: 2, Loss: 0.01}, "-t", "20", "--retries", "20")
	if stats := s.Stats(); stats.Lost == 0 || stats.Overflowed == 0 {
		t.Errorf("the fabric was not harsh: %+v", stats)
	}
}

func TestRefusals(t *testing.T) {
	s := servetest.Serve(t, "ft2:4", sim.Options{})
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	for _, c := range []struct{ simulator, node, want string }{
		{rig.SocketName(), "", "weft sim serve"},
		{s.Name, "nobody", `called "nobody"`},
		{s.Name, "", "install a C compiler"},
	} {
		if _, err := bridge.Environ(os.Environ(), c.simulator, c.node); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}
