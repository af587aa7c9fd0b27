package rig_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
	"github.com/weft-fabric/weft/transport/mad"
)

const host = "node00005"

func omniPath(t *testing.T) *servetest.Served {
	t.Parallel()
	return servetest.Serve(t, "ft2:8", sim.Options{Dialect: mad.OmniPath, NeighborDelay: 5 * time.Millisecond})
}

// console types commands at a simulator.
func console(t *testing.T, s *servetest.Served, commands ...string) {
	t.Helper()
	for _, command := range commands {
		if _, err := s.Command(command); err != nil {
			t.Fatal(err)
		}
	}
}

func carriesData(f *sim.Fabric) bool { return servetest.Up(f) && f.CheckData(nil) == nil }

func requireFaultless(t *testing.T, s *servetest.Served, fm *rig.OPAFM) {
	t.Helper()
	s.Do(func(f *sim.Fabric) {
		if err := f.CheckData(nil); err != nil || !servetest.Up(f) || f.Violations() != nil || fm.Complaints() != nil {
			t.Errorf("%+v: %v, violations %v, complaints:\n%s", f.Snapshot().Census(), err, f.Violations(), strings.Join(fm.Complaints(), "\n"))
		}
	})
}

func TestOPAFMBringsUpAndAnswers(t *testing.T) {
	s := omniPath(t)
	console(t, s, "MgmtAllowed node00009 0", "PerformanceSet leaf1[2] PortRcvErrors=77")
	fm := s.OPAFM("")
	requireFaultless(t, s, fm)
	if stats := s.Stats(); stats.Drops()+stats.Rejected > 0 {
		t.Errorf("MADs were lost: %+v", stats)
	}
	for _, c := range []struct {
		node, command, text string
		times               int
	}{
		{host, "opasmaquery -o nodedesc", host, 1},
		{host, "opasmaquery -o portinfo", "NeighborNormal: True", 1},
		{host, "opasmaquery -o cableinfo -d 1", "Simulated", 1},
		{host, "opasmaquery -o pkey", "0xffff", 1},
		{"node00009", "opasmaquery -o pkey", "0xffff", 0},
		{"node00009", "opasaquery -o desc", "node", 32},
		{host, "opasaquery -o portinfo", "PortLID:", 140}, // in many segments
		{host, "opareport -o links", "<->", 64},
		{host, "opareport -M -o errors", "RcvErrors: 77", 1},
		{host, "opareport -o validateroutes", "\n0 Incomplete Route", 1},
		{host, "opareport -o validatecreditloops", "Routes are deadlock free", 1},
	} {
		if out := s.Run(c.node, strings.Fields(c.command)...); strings.Count(out, c.text) != c.times {
			t.Errorf("%s printed %q %d times, want %d:\n%.1500s", c.command, c.text, strings.Count(out, c.text), c.times, out)
		}
	}
}

func TestOPAFMRepairsWithAdaptiveRouting(t *testing.T) {
	s := omniPath(t)
	// opa-fm sends its M_Key backwards in LID-routed SMPs, so this one reads the same both ways.
	fm := s.OPAFM("", "Sm/MKey=0x1234567878563412", "Sm/AdaptiveRouting/Enable=1", "Sm/Lmc=1", "Pm/Start=1")
	requireFaultless(t, s, fm)
	s.Do(func(f *sim.Fabric) {
		if leaf := inspect(f, "leaf3"); len(leaf.PortGroups) != 1 || len(leaf.PortGroups[0]) != 4 || leaf.PortGroups[0][0] != 5 {
			t.Errorf("a leaf's port groups are %v, want one of its four uplinks", leaf.PortGroups)
		}
	})
	for i, command := range []string{"Unlink spine1", "ReLink spine1"} {
		console(t, s, command)
		s.Await(command, func(f *sim.Fabric) bool { return fm.Sweeps() > i+1 && carriesData(f) })
	}
	requireFaultless(t, s, fm)

	console(t, s, "Forge node00007 0x0011750000777777", "Bounce leaf1[4]")
	s.Await("a quarantine", func(f *sim.Fabric) bool {
		return inspect(f, "leaf1").Ports[4].Info.LinkInitReason == mad.InitQuarantined
	})
	if complaints := strings.Join(fm.Complaints(), "\n"); !strings.Contains(complaints, "could not be authenticated. Reports: FI node00007") {
		t.Errorf("of the forger, opa-fm says %q", complaints)
	}
}

func inspect(f *sim.Fabric, name string) sim.Device {
	guid, _, _ := f.Find(name)
	device, _ := f.Inspect(guid)
	return device
}
