package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
)

// expect runs weft, and requires an exit status and some words of it.
func expect(t *testing.T, status int, words string, args ...string) string {
	t.Helper()
	var out bytes.Buffer
	if got := execute(t.Context(), args, &out, &out); got != status || !strings.Contains(out.String(), words) {
		t.Fatalf("weft %s: want status %d and %q, got %d and:\n%s", strings.Join(args, " "), status, words, got, &out)
	}
	return out.String()
}

// daemonUnderTest is a weft that runs in the background, and whose console can be waited on.
type daemonUnderTest struct {
	t     *testing.T
	state string
	lines chan string
	stop  func() int
}

func (d *daemonUnderTest) Write(line []byte) (int, error) {
	d.lines <- string(line)
	return len(line), nil
}

func startDaemon(t *testing.T, args ...string) *daemonUnderTest {
	return startDaemonIn(t, filepath.Join(t.TempDir(), "state"), args...)
}

func startDaemonIn(t *testing.T, state string, args ...string) *daemonUnderTest {
	d := &daemonUnderTest{t: t, state: state, lines: make(chan string, 1<<16)}
	ctx, cancel := context.WithCancel(t.Context())
	status := make(chan int, 1)
	go func() { status <- execute(ctx, append(args, "--state", d.state), d, d) }()
	d.stop = sync.OnceValue(func() int { cancel(); return <-status })
	t.Cleanup(func() { d.stop() })
	return d
}

func (d *daemonUnderTest) await(words string) {
	d.t.Helper()
	var said string
	for limit := time.After(time.Minute); !strings.Contains(said, words); {
		select {
		case line := <-d.lines:
			said += line
		case <-limit:
			d.t.Fatalf("it never said %q, only:\n%s", words, said)
		}
	}
}

func (d *daemonUnderTest) expect(status int, words string, args ...string) string {
	d.t.Helper()
	return expect(d.t, status, words, append(args, "--state", d.state)...)
}

func ibsimWith(t *testing.T, shape string) *rig.IBSim {
	f, err := shapes.Generate(shape)
	var text strings.Builder
	if err == nil {
		err = formats.WriteIBNetDiscover(&text, f)
	}
	if err != nil {
		t.Fatal(err)
	}
	return testenv.IBSim(t, testenv.File(t, "fabric", text.String()))
}

func TestManagesAFabricOnIBSim(t *testing.T) {
	sim := ibsimWith(t, "ft2:8")
	d := startDaemon(t, "run", "--ibsim", sim.Socket, "--priority", "3")
	d.await("SUBNET UP: 12 switches, 32 adapters and 64 links")
	if links := testenv.Run(t, sim.Socket, "iblinkinfo"); strings.Count(links, "Active/") != 128 {
		t.Errorf("iblinkinfo prints:\n%s", links)
	}
	for _, args := range [][]string{{"sminfo"}, {"sminfo", "-D", "0,1,1"}} {
		ask := testenv.Command(t, sim.Socket, args...)
		ask.Env = append(ask.Env, "SIM_HOST=node00002")
		if out, _ := ask.CombinedOutput(); !strings.Contains(string(out), "priority 3 state 3") {
			t.Errorf("%v prints: %s", args, out)
		}
	}
	expect(t, exitFailed, "in use by a running manager", "run", "--ibsim", sim.Socket, "--state", d.state)
	expect(t, exitFailed, "is master", "run", "--ibsim", sim.Socket, "--node", "node00009", "--once", "--state", t.TempDir())

	d.expect(0, "no traffic", "drain", "spine1", "--reason", "new fans")
	d.expect(0, "spine1 is drained: new fans", "holds")
	d.expect(0, "back in use", "undrain", "spine1")
	d.expect(0, "swept 12 switches", "sweep")
	d.expect(0, "", "rebalance")
	d.expect(exitFailed, "nothing in the fabric", "bounce", "nosuch:1")
	d.expect(0, "leaf7 port 4 -> node00031 port 1", "trace", "node00001", "node00031")

	var leaf struct{ From events.Port }
	if err := json.Unmarshal([]byte(d.expect(0, "", "trace", "--json", "leaf7", "leaf0")), &leaf); err != nil {
		t.Fatal(err)
	}
	if _, err := sim.Console(fmt.Sprintf(`Unlink "S-%016x"`, uint64(leaf.From.GUID))); err != nil {
		t.Fatal(err)
	}
	d.await("lost 1 switch (leaf7)")
	if status := d.stop(); status != 0 {
		t.Errorf("it stopped with status %d", status)
	}
	d.expect(0, "lost adapter node00031", "incidents")
	d.expect(0, `"kind":"link.down"`, "events", "--json")

	again := testenv.IBSim(t, testenv.File(t, "topology", d.expect(0, "", "topology", "--format", "ibnetdiscover")))
	expect(t, 0, "SUBNET UP: 11 switches, 28 adapters and 56 links", "run", "--once", "--ibsim", again.Socket, "--state", t.TempDir())
}

func TestFailuresNameTheRemedy(t *testing.T) {
	state := filepath.Join(t.TempDir(), "state")
	expect(t, exitFailed, "weft sim serve", "run", "--ibsim", rig.SocketName(), "--state", state)
	expect(t, exitFailed, "add --ibsim", "run", "--node", "a", "--state", state)
	expect(t, exitFailed, "at least 100ms", "run", "--sweep", "1ms", "--state", state)
	expect(t, exitFailed, "no manager is running", "drain", "a", "--state", state)
	if _, err := os.Stat(state); err == nil {
		t.Error("a command that failed made the state folder")
	}
}

func TestDemo(t *testing.T) {
	d := startDaemon(t, "demo", "ft2:8", "--every", "300ms")
	d.await("SUBNET UP")
	d.await("incident")
	if status := d.stop(); status != 0 {
		t.Errorf("it stopped with status %d", status)
	}
}
