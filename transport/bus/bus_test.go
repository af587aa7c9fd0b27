package bus_test

import (
	"context"
	"errors"
	"iter"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/events/stream"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/bus"
)

const patience = 30 * time.Second

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func limited(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// publisher is a bus that a test can wait for.
type publisher struct {
	*bus.Bus
	t       testing.TB
	changes chan bus.Status
	stop    func()
}

func start(t testing.TB, dir string, w *logtest.Writer, o bus.Options) *publisher {
	t.Helper()
	changes := make(chan bus.Status, 1000)
	o.Changed = func(s bus.Status) { changes <- s }
	b, err := bus.Start(dir, w.Log, o)
	check(t, err)
	p := &publisher{b, t, changes, sync.OnceFunc(b.Close)}
	t.Cleanup(p.stop)
	return p
}

// await waits for the status to have an error with the given words, or none.
func (p *publisher) await(words string) bus.Status {
	p.t.Helper()
	for limit := time.After(patience); ; {
		select {
		case s := <-p.changes:
			if strings.Contains(s.Error, words) && (words == "") == (s.Error == "") {
				return s
			}
		case <-limit:
			p.t.Fatalf("waiting for error %q, the status is %+v", words, p.Status())
		}
	}
}

// manager is a log with a small fabric, and its embedded server.
func manager(t testing.TB, o bus.Options) (string, *logtest.Writer, *publisher) {
	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{})
	w.BringUp("ft2:8")
	w.Flush()
	p := start(t, dir, w, o)
	p.await("")
	return dir, w, p
}

func dial(t testing.TB, dir string) *stream.Client {
	t.Helper()
	c, err := stream.Dial(dir)
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

// consumer keeps a model from what it follows.
type consumer struct {
	t     testing.TB
	model *fabric.Fabric
	next  func() (events.Event, error, bool)
}

func follow(t testing.TB, c *stream.Client, model *fabric.Fabric) *consumer {
	next, stop := iter.Pull2(c.Follow(limited(t), model.Position))
	t.Cleanup(stop)
	return &consumer{t, model, next}
}

func (c *consumer) tryReach(seq uint64) error {
	c.t.Helper()
	for c.model.Position.Seq < seq {
		e, err, _ := c.next()
		if err != nil {
			return err
		}
		if e.Seq != c.model.Position.Seq+1 {
			c.t.Fatalf("event %d came after %d", e.Seq, c.model.Position.Seq)
		}
		check(c.t, c.model.Apply(e))
	}
	return nil
}

func (c *consumer) catchUp(w *logtest.Writer) {
	c.t.Helper()
	check(c.t, c.tryReach(w.Flush()))
	if !logtest.Same(c.model, w.Fabric()) {
		c.t.Fatalf("the consumer's model differs at %v", c.model.Position)
	}
}

func snapshot(t testing.TB, c *stream.Client) *fabric.Fabric {
	t.Helper()
	s, err := c.Snapshot(limited(t))
	check(t, err)
	f := fabric.New()
	for _, e := range s.Events {
		check(t, f.Apply(e))
	}
	f.Position = s.Position
	return f
}

// garble flips bits in the middle and near the end of some of the embedded server's files.
func garble(t *testing.T, dir, pattern string) {
	paths, _ := filepath.Glob(filepath.Join(dir, "stream/jetstream/*/streams/*", pattern))
	if len(paths) == 0 {
		t.Fatalf("no file is like %s", pattern)
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		check(t, err)
		content[len(content)/2] ^= 1
		content[len(content)-12] ^= 1
		check(t, os.WriteFile(path, content, 0o600))
	}
}

func TestAConsumerOutlastsRestarts(t *testing.T) {
	t.Parallel()
	dir, w, p := manager(t, bus.Options{})
	if info, err := os.Stat(filepath.Join(dir, stream.AccessFile)); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the credentials: %v, %v", info, err)
	}
	c := follow(t, dial(t, dir), fabric.New())
	c.catchUp(w)
	for _, mishap := range []func(){
		func() {},
		func() { check(t, os.RemoveAll(filepath.Join(dir, "stream"))) },
		func() { garble(t, dir, "msgs/*.blk") },
		func() { garble(t, dir, "msgs/*") },
		func() { garble(t, dir, "meta.*") },
		func() {
			squatter, err := net.Listen("tcp", strings.TrimPrefix(p.Status().URL, "nats://"))
			check(t, err)
			t.Cleanup(func() { squatter.Close() })
		},
	} {
		p.stop()
		w.Flap(100) // durable, and not published
		w.Stop()
		mishap()
		w = logtest.Open(t, dir, store.Options{})
		p = start(t, dir, w, bus.Options{})
		c.catchUp(w)
		follow(t, dial(t, dir), fabric.New()).catchUp(w)
	}
}

func TestResumeAndSnapshot(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{})
	w.BringUp("ft3:16:16") // several pages
	middle := w.Fabric().Snapshot()
	w.Flap(50)
	w.Flush()
	start(t, dir, w, bus.Options{}).await("")
	client := dial(t, dir)
	follow(t, client, middle.Fork()).catchUp(w)

	c := follow(t, client, snapshot(t, client))
	w.Flap(3)
	c.catchUp(w)
	if head, err := client.Head(limited(t)); head != w.Fabric().Position {
		t.Errorf("the head is %v (%v), want %v", head, err, w.Fabric().Position)
	}
}

func wantGap(t *testing.T, err error, words string) {
	t.Helper()
	if !errors.Is(err, stream.ErrGap) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want a gap that says %q", err, words)
	}
}

func TestAConsumerBehindRetentionIsTold(t *testing.T) {
	t.Parallel()
	dir, w, _ := manager(t, bus.Options{MaxBytes: 200_000})
	client, old := dial(t, dir), w.Fabric().Snapshot()
	w.Flap(500)
	recent := w.Fabric().Snapshot()
	w.Flap(1)
	follow(t, client, recent.Fork()).catchUp(w)
	wantGap(t, follow(t, client, old.Fork()).tryReach(w.Appended()), "no longer holds")
}

func TestAConsumerOfAnotherHistoryIsTold(t *testing.T) {
	t.Parallel()
	dir, w, p := manager(t, bus.Options{})
	w.Flap(10)
	c := follow(t, dial(t, dir), fabric.New())
	c.catchUp(w)
	w.Stop()
	p.stop()

	check(t, os.RemoveAll(filepath.Join(dir, "log")))
	w = logtest.OpenOn(t, loop.NewVirtual(2), dir, store.Options{})
	w.BringUp("ft2:4")
	w.Flush()
	start(t, dir, w, bus.Options{}).await("")
	wantGap(t, c.tryReach(c.model.Position.Seq+1), "not in its history")
	client := dial(t, dir)
	follow(t, client, fabric.New()).catchUp(w)
}

func TestAnEventTooLargeLeavesAGap(t *testing.T) {
	t.Parallel()
	dir, w, _ := manager(t, bus.Options{})
	client := dial(t, dir)
	w.Record(&events.RoutesFailed{Error: strings.Repeat("x", 2<<20)})
	after := w.Fabric().Snapshot()
	w.Flap(1)
	follow(t, client, after.Fork()).catchUp(w)
	wantGap(t, follow(t, client, fabric.New()).tryReach(w.Appended()), "too many")
}
