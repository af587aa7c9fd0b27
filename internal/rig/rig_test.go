package rig_test

import (
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/testenv"
)

const twoHosts = `Hca 1 "a"
[1] "leaf"[1]

Hca 1 "b"
[1] "leaf"[2]

Switch 4 "leaf"
[1] "a"[1]
[2] "b"[1]
`

func TestConsoleChangesWhatProgramsSee(t *testing.T) {
	sim := testenv.IBSim(t, testenv.File(t, "fabric.net", twoHosts))
	if out := testenv.Run(t, sim.Socket, "ibnetdiscover"); !strings.Contains(out, `# "b"`) {
		t.Fatalf("b is missing:\n%s", out)
	}
	if out, err := sim.Console(`Unlink "leaf"[2]`); out != "" || err != nil {
		t.Fatalf("Unlink printed %q, %v", out, err)
	}
	if out := testenv.Run(t, sim.Socket, "ibnetdiscover"); strings.Contains(out, `# "b"`) {
		t.Fatalf("b is still there:\n%s", out)
	}
	if out, _ := sim.Console(`Unlink "nowhere"`); !strings.Contains(out, "not found") {
		t.Errorf("a bad command printed %q", out)
	}
}

func TestBadFabricIsAnError(t *testing.T) {
	testenv.Need(t, "ibsim")
	_, err := rig.StartIBSim(t.Context(), t.TempDir(), "no-such.net")
	if err == nil || !strings.Contains(err.Error(), "no-such.net") {
		t.Fatalf("got %v", err)
	}
}
