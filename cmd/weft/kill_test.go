package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/events/stream"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/mad"
)

var kills = flag.Int("kills", 6, "how often TestKilledAtAnyMoment kills the manager")

const asWeft = "WEFT_TEST_AS_WEFT"

// TestMain lets this program be weft too, so that tests have a process to kill.
func TestMain(m *testing.M) {
	if os.Getenv(asWeft) != "" {
		main()
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// weftCommand prepares weft as a process of its own.
func weftCommand(t *testing.T, args ...string) *exec.Cmd {
	self, err := os.Executable()
	must(t, err)
	cmd := rig.Command(context.WithoutCancel(t.Context()), "", "", append([]string{self}, args...)...)
	cmd.Env = append(cmd.Env, asWeft+"=1")
	return cmd
}

func spawn(t *testing.T, args ...string) *rig.Process {
	return testenv.Start(t, weftCommand(t, args...))
}

// every calls do until ctx ends.
func every(ctx context.Context, period time.Duration, do func()) {
	for tick := time.Tick(period); ctx.Err() == nil; <-tick {
		do()
	}
}

// ordeal is a fabric whose manager is killed again and again.
type ordeal struct {
	*servetest.Served
	t     *testing.T
	state string
	nodes []mad.GUID // but for the manager's
	hosts []*sim.Port
	head  uint64

	commands, published, drafts, prunings int // that were checked or met
}

func newOrdeal(t *testing.T) *ordeal {
	o := &ordeal{Served: servetest.Serve(t, "ft2:8", sim.Options{}), t: t, state: filepath.Join(t.TempDir(), "state")}
	lids := map[mad.GUID]mad.LID{}
	o.Do(func(f *sim.Fabric) {
		for i := 1; i < 32; i++ {
			host, _ := f.Attach(fmt.Sprintf("node%05d", i))
			o.nodes = append(o.nodes, host.Node())
			if i < 24 {
				o.hosts = append(o.hosts, host)
			} else {
				_ = f.Kill(host.Node()) // these join in a random order, so only the log knows their LIDs
			}
		}
		f.OnSet(func(w sim.Write) {
			info, _ := f.PortInfo(w.Node, uint8(w.Modifier))
			if w.Attribute != mad.AttrPortInfo || info.LID == 0 {
				return
			}
			if old, known := lids[w.Node]; known && old != info.LID {
				t.Errorf("%v moved from LID %d to %d", w.Node, old, info.LID)
			}
			lids[w.Node] = info.LID
		})
	})
	return o
}

// round runs a manager under load, kills it, and checks what it left.
func (o *ordeal) round(n int) {
	process := spawn(o.t, "run", "--ibsim", o.Name, "--state", o.state, "--sweep", "100ms", "--log-max-size", "2MB", "--stream-max-size", "2MB")
	ctx, stop := context.WithCancel(o.t.Context())
	var load sync.WaitGroup
	var acknowledged []string
	var published events.Position
	publishing := make(chan struct{})
	heard := sync.OnceFunc(func() { close(publishing) })
	load.Go(func() { every(ctx, 20*time.Millisecond, func() { o.Do(func(f *sim.Fabric) { o.stir(f, n%2*20) }) }) })
	load.Go(func() {
		every(ctx, 10*time.Millisecond, func() {
			verb, reason := []string{"drain", "undrain"}[rand.IntN(2)], fmt.Sprint(n, "-", rand.Uint64())
			if execute(ctx, []string{verb, "spine1", "--reason", reason, "--state", o.state}, io.Discard, io.Discard) == 0 {
				acknowledged = append(acknowledged, reason)
			}
		})
	})
	load.Go(func() {
		every(ctx, 10*time.Millisecond, func() {
			if client, err := stream.Dial(o.state); err == nil {
				defer client.Close()
				if head, err := client.Head(ctx); err == nil && head.Seq > o.head {
					published = head
					heard()
				}
			}
		})
	})
	if n%4 == 2 {
		select {
		case <-publishing:
		case <-time.After(time.Minute):
			o.t.Errorf("nothing was published:\n%s", process.Log())
		}
	}
	o.awaitMoment(n)
	ended := process.Err()
	victim, _ := os.FindProcess(process.PID())
	_ = victim.Kill()
	process.Stop()
	stop()
	load.Wait()
	must(o.t, ended)
	o.check(acknowledged, published)
}

// stir restarts a host, which makes it forget its LID, and has the others make work for the log.
func (o *ordeal) stir(f *sim.Fabric, chatter int) {
	if host := o.nodes[rand.IntN(len(o.nodes))]; rand.IntN(4) == 0 {
		_, _ = f.Kill(host), f.Revive(host)
	}
	for _, host := range o.hosts {
		simtest.Chatter(host, chatter)
	}
}

// awaitMoment waits a random time, often a short one. Every eighth round aims at a snapshot or retention, which chance would seldom hit.
func (o *ordeal) awaitMoment(n int) {
	if n%8 != 7 {
		<-time.After(time.Duration(10 * math.Pow(60, rand.Float64()) * float64(time.Millisecond)))
		return
	}
	files := func(pattern string) []string {
		found, _ := filepath.Glob(filepath.Join(o.state, "log", pattern))
		return found
	}
	ctx, met := context.WithTimeout(o.t.Context(), 10*time.Second)
	defer met()
	stale, before := files("*.draft"), files("*.events")
	every(ctx, 200*time.Microsecond, func() {
		if drafts := files("*.snapshot.draft"); n%16 == 7 && len(drafts) > 0 && !slices.Contains(stale, drafts[0]) {
			o.drafts++
			met()
		} else if n%16 == 15 && len(before) > 0 && !slices.Contains(files("*.events"), before[0]) {
			o.prunings++
			met()
		}
	})
}

func (o *ordeal) check(acknowledged []string, published events.Position) {
	t := o.t
	if !store.Exists(o.state) && o.head+published.Seq == 0 && acknowledged == nil {
		return // it died before its first commit
	}
	h, err := store.Read(o.state)
	must(t, err)
	report, err := h.Verify()
	if must(t, err); !report.Sound() || len(report.Gaps) > 0 || report.Head.Seq < max(o.head, published.Seq) {
		t.Fatalf("%v; the log had reached %d, and the stream %v", report, o.head, published)
	}
	if published.Seq > report.Start {
		if o.published++; logtest.Collect(t, h.Events(published.Seq-1, published.Seq))[0].Position != published {
			t.Fatalf("%v was published, and the log has another event there", published)
		}
	}
	count := len(acknowledged)
	for e, err := range h.Events(max(o.head, report.Start), math.MaxUint64) {
		must(t, err)
		if slices.ContainsFunc(acknowledged, func(reason string) bool {
			return strings.HasPrefix(string(e.Body.Kind()), "hold.") && strings.Contains(e.Body.String(), reason)
		}) {
			o.commands, count = o.commands+1, count-1
		}
	}
	// Retention may have taken the first of them.
	if count > 0 && report.Start <= o.head {
		t.Fatalf("%d commands were acknowledged, and are not in the log", count)
	}
	o.head = report.Head.Seq
}

func TestKilledAtAnyMoment(t *testing.T) {
	t.Parallel()
	const perFabric = 25 // so that the first bring-up has its share
	for first := 0; first < *kills; first += perFabric {
		o := newOrdeal(t)
		for n := range min(perFabric, *kills-first) {
			o.round(n)
		}
		expect(t, 0, "SUBNET UP", "run", "--once", "--ibsim", o.Name, "--state", o.state)
		t.Logf("%d events; checked %d commands and %d published events; %d kills in a snapshot, %d in retention", o.head, o.commands, o.published, o.drafts, o.prunings)
	}
}
