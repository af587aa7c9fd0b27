package actors_test

import (
	"bufio"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/testenv"
)

var plant = flag.Bool("plant", false, "build the soak with each planted bug, and require it to fail")

// TestPlantedBugs proves that each of the soak's checks can fail. Without -plant, it only checks that the bugs still fit the code.
func TestPlantedBugs(t *testing.T) {
	for _, bug := range []struct{ name, file, right, wrong, symptom string }{
		{"stages overlap", "routes.go", "written.wait(func() {", "new(barrier).wait(func() {", "linear tables have a loop|credit loop"},
		{"a link comes up under stale routes", "activation.go", "r.cold != nil || len(r.trunks) == 0", "true", "have a loop|credit loop"},
		{"multicast grafts before it prunes", "../internal/multicast/jobs.go", "held = false; !graft {", "held = false; !graft && false {", "multicast tables have a loop"},
		{"a silent switch is taken for dead", "routes.go", "len(fence) > 0 &&", "len(fence) < 0 &&", "linear tables have a loop|credit loop"},
		{"keys are given before they are taken", "activation.go", "\t\tr.revoke,\n", "", "tenants meet"},
		{"a paused master keeps its lease", "lease.go", "l.checking || now.After(l.until)", "l.checking", "two managers write"},
		{"leases of LIDs are forgotten", "../internal/lids/lids.go", "a.grant(ports, func(p *port) mad.LID { return p.lease.LID })", "", "a LID moves"},
		{"a port is given another's LID", "plan.go", "address{p.LID, smLID, p.LMC}", "address{min(p.LID, 11), smLID, 0}", "two ports share LID"},
		{"a master stands by without answering", "election.go", "e.governor.resign()", "", "has not answered"},
		{"an event shows a key", "policy.go", "= reason, nil, c, nil", "= fmt.Sprintf(\"%x\", uint64(ring.MKey())), nil, c, nil", "an event shows a key"},
		{"the model changes without an event", "sequencer.go", "m.log.Append(e)", "if m.log.Append(e); e.Seq == 200 { _ = m.model.Add(&events.ProblemRaised{}) }", "replayed model differs"},
		{"a panic leaves jobs hanging", "node.go", "n.abandon(msg.err)", "", "does not converge"},
		{"a silent device is never asked again", "doubts.go", "if !d.observer.wary(e) {", "if false {", "does not converge"},
		{"a switch gets no map of channels", "omnipath_lanes.go", "(!n.active() || n.unmapped)", "n.unmapped", "cannot leave"},
	} {
		t.Run(bug.name, func(t *testing.T) {
			source := string(must(os.ReadFile(bug.file)))
			if strings.Count(source, bug.right) != 1 {
				t.Fatalf("%s no longer has %q just once: plant this bug another way", bug.file, bug.right)
			}
			if !*plant {
				return
			}
			mutant := testenv.File(t, "mutant.go", strings.Replace(source, bug.right, bug.wrong, 1))
			overlay := must(json.Marshal(map[string]map[string]string{"Replace": {must(filepath.Abs(bug.file)): mutant}}))
			soak := filepath.Join(t.TempDir(), "soak")
			if output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-o", soak, "-overlay", testenv.File(t, "overlay.json", string(overlay))).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			requireSymptom(t, soak, regexp.MustCompile(bug.symptom))
		})
	}
}

// requireSymptom runs a soak only until it shows the symptom.
func requireSymptom(t *testing.T, program string, symptom *regexp.Regexp) {
	soak := exec.CommandContext(t.Context(), program, "-test.run", "TestSoak$", "-test.v", "-seeds", "1000")
	lines, started := bufio.NewScanner(must(soak.StdoutPipe())), 0
	if err := soak.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = soak.Wait() }) // the test's end kills it
	for lines.Scan() {
		if strings.HasPrefix(lines.Text(), "=== CONT") {
			started++
		} else if symptom.MatchString(lines.Text()) {
			t.Logf("within %d seeds: %s", started, strings.TrimSpace(lines.Text()))
			return
		}
	}
	t.Errorf("no seed of %d shows %q", started, symptom)
}
