package main

import (
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
)

func TestAskingAFabric(t *testing.T) {
	s := servetest.Serve(t, "ft2:4", sim.Options{})
	opensm := testenv.Start(t, s.Program("", "opensm", "-s", "0", "-d2", "-f", "stdout"))
	s.Await("OpenSM", func(f *sim.Fabric) bool { return strings.Contains(opensm.Log(), "SUBNET UP") && servetest.Up(f) })
	dump, key := t.TempDir(), testenv.File(t, "key", "\ufeff0x0000000000000001\r\n")
	for _, c := range []struct {
		line   string
		status int
		prints string
	}{
		{"discover", 0, "6 switches, 8 adapters and 16 links"},
		{"discover --via sa --node node00003 --format ibnetdiscover", 0, "Initiated from node 0000000000100006"},
		{"discover --via sa --tables --format opensm --out " + dump, 0, "opensm.fdbs"},
		{"discover --tables", 2, "add --format opensm"},
		{"resolve 0,1,3 --json", 0, `"name":"spine0"`},
		{"query pkey lid=0,1,2", 2, "--sa-key-file"},
		{"query pkey lid=0,1,2 block=0 --sa-key-file " + key, 0, "[0xffff 0x0000"},
		{"query pkey --sa-key-file " + testenv.File(t, "key", "sa_key 0x77"), 2, "must hold only the key"},
		{"query service", 0, "no record matches"},
		{"targets --json", 0, `"targets":[]`},
	} {
		var out strings.Builder
		status := execute(t.Context(), append(strings.Fields(c.line), "--ibsim", s.Name), &out, &out)
		if status != c.status || !strings.Contains(out.String(), c.prints) || strings.Contains(out.String(), "0x77") {
			t.Errorf("weft %s exited with %d, and printed:\n%s", c.line, status, &out)
		}
	}
	var out strings.Builder
	if execute(t.Context(), []string{"check", dump}, &out, &out) != 0 || !strings.Contains(out.String(), "all arrive") {
		t.Errorf("the tables that were read do not check:\n%s", &out)
	}
}
