package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/testenv"
)

// wantExit runs a command line, and wants the given exit status and each of the texts in what it prints.
func wantExit(t *testing.T, status int, line string, texts ...string) string {
	t.Helper()
	var out, errs strings.Builder
	got := execute(t.Context(), strings.Fields(line), &out, &errs)
	for _, text := range append(texts, "") {
		if got != status || !strings.Contains(out.String()+errs.String(), text) {
			t.Fatalf("weft %s: want status %d and %q, got %d:\n%s%s", line, status, text, got, &out, &errs)
		}
	}
	if strings.Contains(line, "--json") && !json.Valid([]byte(out.String())) {
		t.Fatalf("weft %s printed no JSON:\n%s", line, &out)
	}
	return out.String()
}

func TestOfflineCommands(t *testing.T) {
	text := wantExit(t, 0, "sim generate ft2:4")
	net, dumps, design := testenv.File(t, "net", text), t.TempDir(), t.TempDir()
	slow := testenv.File(t, "slow", strings.Replace(text, "4xHDR", "1xSDR", 1))

	wantExit(t, 0, "check "+net, "6 switches, 8 adapters and 16 links", "not checked")
	wantExit(t, 1, "check --json "+slow, `"kind":"slow-link"`, `"routes":null`)
	wantExit(t, 1, "check --speed ndr "+net, "Found 16 faults")
	wantExit(t, 1, "check --plan "+net+" "+slow, "but the plan says 4x HDR")
	wantExit(t, 2, "check "+net+" "+slow, "each describe a fabric")
	wantExit(t, 2, "check --at 5 "+net, "only a state folder")

	wantExit(t, 0, "route --json --lmc 1 --out "+dumps+" "+net, `"engine":"default"`, `"faults":[]`, "opensm.fdbs")
	wantExit(t, 0, "check --all "+dumps, "all arrive; no credit loop on 1 lane")
	wantExit(t, 0, "topology --json "+dumps, `"lmc":1`)
	layered := t.TempDir()
	wantExit(t, 0, "route --routing lash torus:6:1:1:1 --out "+layered, "weft.psl", "no credit loop on 2 lanes")
	wantExit(t, 0, "check "+layered, "no credit loop on 2 lanes")
	wantExit(t, 1, "check "+layered+"/opensm-subnet.lst "+layered+"/opensm.fdbs", "FAULT credit-loop", "warning one-lane")
	wantExit(t, 2, "route --routing guess --out "+dumps+" "+net, "guess")

	wantExit(t, 2, "topology --format topo "+net, "--out DIR")
	wantExit(t, 0, "topology --format topo --out "+design+" "+dumps, "fabric.topo")
	wantExit(t, 0, "topology --format hosts ft2:4", "\t1\tnode00007\n")
	wantExit(t, 0, "topology --format graphviz "+design, "graph fabric {")
	wantExit(t, 0, "check "+net+" "+design, "Plan: 16 cables")
	wantExit(t, 0, "diff "+design+" "+dumps, "the same")
	wantExit(t, 1, "diff --json "+net+" "+slow, `"kind":"link-changed"`)
	wantExit(t, 2, "diff", "say what to compare")

	wantExit(t, 0, "whatif --json --lose spine0 "+dumps, `"cut_off":[]`)
	wantExit(t, 1, "whatif ft2:4 --lose leaf0", "CUT OFF: 2 in all: node00000 port 1, node00001 port 1.")
	wantExit(t, 2, "whatif ft2:4 --lose leaf9", "leaf9")
}

func TestCheckingAStateFolder(t *testing.T) {
	net, state := testenv.File(t, "net", wantExit(t, 0, "sim generate ft2:4")), " --state "+filepath.Join(t.TempDir(), "s")
	sim := testenv.IBSim(t, net)
	wantExit(t, 0, "run --once --ibsim "+sim.Socket+state)
	var status struct {
		Seq json.Number `json:"seq"`
	}
	if err := json.Unmarshal([]byte(wantExit(t, 0, "topology --json"+state)), &status); err != nil {
		t.Fatal(err)
	}
	wantExit(t, 0, "check --all"+state, "all arrive; no credit loop")
	wantExit(t, 0, "diff "+net+state, "the same")
	wantExit(t, 2, "check "+net+state, "two fabrics")

	if _, err := sim.Console(`Unlink "S-0000000000200001"[3]`); err != nil {
		t.Fatal(err)
	}
	wantExit(t, 0, "run --once --ibsim "+sim.Socket+state)
	wantExit(t, 1, "diff --from "+status.Seq.String()+state, "link-removed: leaf1 port 3 to spine0 port 2", "routes-changed")
	wantExit(t, 1, "check --plan "+net+state, "missing-cable: leaf1 port 3", "Found 1 fault")
	wantExit(t, 0, "check --plan "+net+" --at "+status.Seq.String()+state)
	wantExit(t, 1, "whatif --lose spine1 "+strings.TrimPrefix(state, " --state "), "CUT OFF: 3 in all: leaf1")
}
