package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/store"
)

const small = "ft2:4"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, dir string) *store.History {
	t.Helper()
	h, err := store.Read(dir)
	check(t, err)
	return h
}

func files(dir, pattern string) []string {
	found, _ := filepath.Glob(filepath.Join(dir, "log", pattern))
	return found
}

func wantFabric(t *testing.T, h *store.History, want *fabric.Fabric) {
	t.Helper()
	got, err := h.Fabric(want.Position.Seq)
	check(t, err)
	if !logtest.Same(got, want) {
		t.Fatalf("the fabric at %v differs from the live one at %v", got.Position, want.Position)
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got error %v, want one that says %q", err, word)
		}
	}
}

func TestEveryMomentIsReplayed(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new", "state")
	var moments []*fabric.Fabric
	for epoch := range 3 {
		w := logtest.Open(t, dir, store.Options{}.Eager())
		if epoch == 0 {
			w.BringUp(small)
		}
		for range 4 {
			w.Loop.RunFor(time.Minute)
			w.Flap(30)
			moments = append(moments, w.Fabric().Snapshot())
		}
		w.Stop() // with events still queued
	}
	if info, _ := os.Stat(dir); info.Mode().Perm() != 0o700 {
		t.Errorf("the folder has mode %v", info.Mode())
	}
	if len(files(dir, "*.snapshot")) < 2 {
		t.Errorf("too few snapshots among %v", files(dir, "*"))
	}
	h := read(t, dir)
	if head := h.Head(); head.Epoch != 3 || head.Log != moments[0].Position.Log || head.Log == "" {
		t.Errorf("the log began at %v and ends at %v", moments[0].Position, head)
	}
	for _, want := range moments {
		wantFabric(t, h, want)
		if seq, err := h.SeqAt(want.Time.Add(time.Second)); seq != want.Position.Seq {
			t.Errorf("%v is at event %d (%v), want %d", want.Time, seq, err, want.Position.Seq)
		}
	}
	for i, e := range logtest.All(t, h) {
		if e.Seq != uint64(i+1) {
			t.Fatalf("event %d has number %d", i+1, e.Seq)
		}
	}
}

func TestOnlyWhatIsDurableIsRead(t *testing.T) {
	t.Parallel()
	w := logtest.Open(t, t.TempDir(), store.Options{})
	w.BringUp(small)
	if got := logtest.All(t, w.History()); len(got) > 0 {
		t.Fatalf("%d events are readable before any commit", len(got))
	}
	if last := w.Flush(); w.History().Head().Seq != last {
		t.Fatalf("Sync answered at %v, before event %d", w.History().Head(), last)
	}
	w.Loop.RunFor(time.Second)
	w.Record(&events.Trap{})
	if w.Loop.RunFor(5 * time.Millisecond); w.History().Head().Seq != w.Appended() {
		t.Error("a lone event was not committed promptly")
	}
}

func TestAFolderHasOneWriter(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{})
	w.Flush()
	_, err := store.Open(dir, loop.NewVirtual(1), store.Options{})
	if wantError(t, err, dir, "--state"); !errors.Is(err, store.ErrLocked) {
		t.Error(err)
	}
	w.Stop()
	logtest.Open(t, dir, store.Options{})
}

// breakDisk makes every new file of the log fail until mend is called.
func breakDisk(t *testing.T, dir string) (mend func()) {
	log := filepath.Join(dir, "log")
	check(t, os.Rename(log, log+".away"))
	return func() { check(t, os.Rename(log+".away", log)) }
}

func TestEventsOutlastAFailingDisk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{})
	mend := breakDisk(t, dir)
	w.BringUp(small)
	wantError(t, w.TryFlush(), "cannot write the log")
	w.Flap(5)
	w.Loop.RunFor(time.Minute)
	wantError(t, w.TryFlush(), "cannot write the log")
	mend()
	w.Loop.RunFor(2 * time.Second)
	if len(w.Alarms) != 2 || w.Alarms[0] == nil || w.Alarms[1] != nil {
		t.Errorf("alarms: %v", w.Alarms)
	}
	if last := w.Flush(); len(logtest.All(t, w.History())) != int(last) {
		t.Error("events were lost")
	}
	wantFabric(t, w.History(), w.Fabric())
}

func TestAnOverflowLeavesAGap(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{})
	w.BringUp(small)
	w.Stop()
	before := w.Fabric()

	w = logtest.Open(t, dir, store.Options{})
	mend := breakDisk(t, dir)
	wantError(t, w.TryFlush(), "no such file")
	trap := &events.Trap{}
	table := make([]byte, 48<<10)
	routes := events.Routes{OnNode: events.OnNode{Node: w.Fabric().Node(1).Ref()}, Size: len(table), Runs: []events.Run{{Ports: table}}}
	w.Record(slices.Repeat([]events.Body{&events.RoutesWritten{Routes: routes}}, 11_000)...)
	w.Loop.RunFor(5 * time.Second)
	w.Record(&events.ProblemRaised{Problem: events.Problem{Cause: "during"}})
	mend()
	w.Loop.RunFor(time.Minute)
	w.Record(trap)
	w.Stop()

	h := read(t, dir)
	rest := logtest.Collect(t, h.Events(before.Position.Seq, w.Appended()))
	gap, ok := rest[0].Body.(*events.LogGap)
	if len(rest) != 2 || !ok || gap.First != before.Position.Seq+1 || gap.Last != w.Appended()-1 || !strings.Contains(gap.Reason, "no such file") {
		t.Fatalf("after the failure come %d events, from %v", len(rest), rest[0].Body)
	}
	wantFabric(t, h, before)
	wantFabric(t, h, w.Fabric())
	_, err := h.Fabric(gap.First + 5)
	wantError(t, err, "not known")
	if len(w.Alarms) != 2 || w.Alarms[1] != nil {
		t.Errorf("alarms: %v", w.Alarms)
	}
}

func TestCloseAfterARealLoop(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for round := range 20 {
		w := logtest.OpenOn(t, loop.New(1), dir, store.Options{})
		w.Loop.Do(func() { w.Sync(func(error) {}) }) // a commit is under way as the loop closes
		for range round {
			w.Record(&events.Trap{})
		}
		w.Stop()
		if got := len(logtest.All(t, read(t, dir))); got != int(w.Appended()) {
			t.Fatalf("%d events of %d were kept", got, w.Appended())
		}
	}
}

// stalledDisk drives a loop on which work begins only when the test says so.
type stalledDisk struct {
	now  time.Time
	held []func()
}

func (d *stalledDisk) Now() time.Time       { return d.now }
func (d *stalledDisk) Go(work, done func()) { d.held = append(d.held, work, done) }
func (*stalledDisk) Queued()                {}

func TestAStalledDiskIsNamedAndOutlasted(t *testing.T) {
	t.Parallel()
	disk := &stalledDisk{now: time.Now()}
	w := logtest.OpenOn(t, loop.NewDriven(1, disk), t.TempDir(), store.Options{})
	pass := func(d time.Duration) { disk.now = disk.now.Add(d); w.Loop.Do(w.Loop.Ring) }
	var answer error
	w.Loop.Do(func() { w.Sync(func(err error) { answer = err }) })
	w.BringUp(small)
	pass(10 * time.Second)
	if wantError(t, answer, "has not answered"); len(w.Alarms) != 1 || w.History().Head().Seq != 0 {
		t.Fatalf("alarms: %v; the log is at %v", w.Alarms, w.History().Head())
	}
	for ; len(disk.held) > 0; pass(100 * time.Millisecond) {
		w.Loop.Do(disk.held[0])
		disk.held = disk.held[1:]
	}
	if wantFabric(t, w.History(), w.Fabric()); len(w.Alarms) != 2 || w.Alarms[1] != nil {
		t.Errorf("alarms: %v", w.Alarms)
	}
}
