package serve_test

import (
	"fmt"
	"testing"

	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
)

func TestConsole(t *testing.T) {
	s := servetest.Serve(t, "ft2:4", sim.Options{})
	var spine string
	s.Do(func(f *sim.Fabric) {
		guid, _, _ := f.Find("spine0")
		spine = fmt.Sprintf(`"S-%016x"`, uint64(guid))
	})
	for _, step := range []struct {
		line, says string
		links      int
	}{
		{`Unlink "leaf0"[3]`, "", 15},
		{"\ufeff relink  leaf0 [3]\r", "", 16},
		{"Unlink " + spine, "", 12},
		{"ReLink " + spine + "[2]", "", 13},
		{`Link "leaf0"[3] "leaf2"[3]`, "", 14},
		{`Kill leaf0`, "", 10},
		{`Revive leaf0`, "", 14},
		{`Clear leaf0`, "", 10},
		{`# note`, "# note", 10},
		{`Stats`, `"sent":0`, 10},
		{`Help`, "Error NODE PERCENT [ATTRIBUTE]", 10},
		{`Unlink "leaf1"[9]`, "no port 9", 10},
		{`Unlink "leaf1"[x]`, "stray", 10},
		{`Unlink "leaf1`, "stray", 10},
		{`Unlink leaf1 3`, "write Unlink NODE", 10},
		{`Unlink ""`, "nothing in the fabric", 10},
		{`Unlink leaf99`, `"leaf99"`, 10},
		{`Link leaf1[1] leaf0[1]`, "unlink it first", 10},
		{`Error leaf1 101`, "from 0 to 100", 10},
		{`PerformanceSet leaf1[1] PortCounters.Nonsense=1`, "SymbolErrorCounter", 10},
		{`Explode`, "try Help", 10},
	} {
		out, err := s.Command(step.line)
		if err != nil {
			out = err.Error()
		}
		equal(t, step.line+" printed "+out, out == "", step.says == "")
		mentions(t, out, step.says)
		s.Do(func(f *sim.Fabric) {
			if links := f.Snapshot().Census().Links; links != step.links {
				t.Errorf("%s left %d links, want %d", step.line, links, step.links)
			}
		})
	}
}

func TestConsoleChangesDevices(t *testing.T) {
	s := servetest.Serve(t, "ft2:4", sim.Options{})
	for _, line := range []string{`Guid node00001 0xabc0`, `Baselid node00001 16 2`, `Rename node00001 "new name"`} {
		must(s.Command(line))
	}
	var got string
	s.Do(func(f *sim.Fabric) {
		held := f.Snapshot()
		got = fmt.Sprint(held.Ref(held.ByLID(19)).GUID, " ", held.Ref(held.ByLID(19)).Name)
	})
	equal(t, "the owner of LID 19", got, "0x000000000000abc0 new name")
}

func FuzzConsole(f *testing.F) {
	for _, line := range []string{`Link "leaf0"[3] spine1[1]`, `Error leaf0[1] 30 21`, `Corrupt leaf0 7 2`, `Trap leaf0[1] 129`, `Baselid leaf0 7 1`} {
		f.Add(line)
	}
	s := servetest.Serve(f, "ft2:4", sim.Options{})
	f.Fuzz(func(t *testing.T, line string) {
		if out, err := s.Command(line); err != nil && out != "" {
			t.Errorf("%q both failed and printed %q", line, out)
		}
		s.Do(func(f *sim.Fabric) { f.Snapshot() })
	})
}
