package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/testenv"
)

func TestRecordReplayAndTryRules(t *testing.T) {
	first, second := filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")
	d := startDaemon(t, "demo", "ft2:8", "--every", "0", "--record", first)
	d.await("SUBNET UP")
	d.expect(exitFailed, "is being recorded", "record", "start", second)
	d.expect(0, "is disabled", "disable", "spine1:2")
	d.expect(0, "recorded", "record", "stop")
	d.expect(exitFailed, "nothing is being recorded", "record", "stop")
	d.expect(exitFailed, "overwrites nothing", "record", "start", first)
	d.expect(0, "recording to", "record", "start", second)
	d.await("SUBNET UP")
	d.stop()

	expect(t, 0, "The replay matches", "replay", first)
	expect(t, 0, `"same":true`, "replay", "--json", second)
	expect(t, exitFault, "The first event that differs", "replay", "--routing", "minhop", first)
	expect(t, exitFailed, "not a recording", "replay", testenv.File(t, "text", "hello"))
	expect(t, 0, "12 switches, 32 adapters and 63 links", "topology", second)
	replayed := expect(t, 0, "", "replay", "--json", "--events", first)
	if logged := d.expect(0, "", "events", "--json", "--until", "200"); !strings.HasPrefix(replayed, logged) {
		t.Error("the replayed events are not those of the log")
	}

	d.expect(exitFailed, "no rules to try", "rules", "test")
	rules := testenv.File(t, "weft.yaml", "rules: [{name: down, on: link.down, group: switches, drain: true}]")
	d.expect(0, "rule down would fire (drain) for leaf1 port", "rules", "test", "--config", rules, "--since", "5")
	d.expect(0, `{"rule":"down","matched":1,"fired":1,"skipped":0}`, "rules", "test", "--json", "--config", rules)
}
