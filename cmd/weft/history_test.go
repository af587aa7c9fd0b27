package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/store"
)

func TestCommandsThatReadTheLog(t *testing.T) {
	dir, backup := t.TempDir(), filepath.Join(t.TempDir(), "log.tar.gz")
	w := logtest.Open(t, dir, store.Options{})
	w.BringUp("ft2:4")
	w.Loop.RunFor(time.Hour)
	host := w.Fabric().Node(1)
	w.Record(&events.LinkDown{OnLink: events.OnLink{A: host.PortRef(1), B: w.Fabric().Ref(host.Ports[1].Peer)}}, &events.ManagerStopped{})
	w.Stop()
	weft := func(line string, status int, want string) string {
		t.Helper()
		var out strings.Builder
		if got := execute(t.Context(), append(strings.Fields(line), "--state", dir), &out, &out); got != status || !strings.Contains(out.String(), want) {
			t.Fatalf("weft %s exits %d, and should exit %d saying %q:\n%s", line, got, status, want, &out)
		}
		return out.String()
	}

	weft("status", 0, "6 switches, 8 adapters, 15 links")
	weft("status --json", 0, `"running":false,"faults":[]`)
	weft("events", 0, "wrote routes to leaf0 and 5 other switches")
	weft("events --kind routes.written", 0, "wrote 1 block of routes to spine1")
	weft("events --since 2030-01-01T00:30:00Z --node node0000[0-3]", 0, "link down between node00000 port 1 and leaf0 port 1")
	weft("events --since noon-ish", 2, "is not a moment")
	weft("events --node ,", 2, "names no node")
	var last events.Event
	lines := strings.Split(strings.TrimSpace(weft("events --json", 0, "")), "\n")
	if err := json.Unmarshal([]byte(lines[len(lines)-1]), &last); err != nil || len(lines) != int(last.Seq) {
		t.Errorf("%d lines end with event %d (%v)", len(lines), last.Seq, err)
	}

	weft("topology", 0, "8 adapters and 15 links")
	then, err := formats.ReadFile(testenv.File(t, "then.net", weft("topology --at 2030-01-01T00:30:00Z --format ibnetdiscover", 0, "")))
	if err != nil || then.Census().Links != 16 {
		t.Errorf("the fabric before the link failed: %v", err)
	}

	weft("log backup "+backup, 0, "sound")
	weft("log repair", 0, "needs no repair")
	files, _ := filepath.Glob(filepath.Join(dir, "log", "*"))
	if err := os.Truncate(files[0], 9000); err != nil {
		t.Fatal(err)
	}
	weft("log verify", 1, "is damaged")
	weft("status", 2, "weft log repair")
	dir = t.TempDir()
	weft("status", 2, "holds no log")
	weft("log restore "+backup, 0, "sound")
	weft("log export --since 82", 0, `"kind":"routes.found"`)

	weft("run --log-max-age 6m", 2, "less than an hour")
	weft("run --log-max-size 2", 2, "not a size")
}
