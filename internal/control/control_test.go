package control_test

import (
	"context"
	"errors"
	"iter"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/store"
)

const double control.Command[int, int] = "double"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want one that says %q", err, words)
	}
}

// folder is far too deep for a socket's address.
func folder(t *testing.T) control.Folder {
	return control.Folder(filepath.Join(t.TempDir(), strings.Repeat("deep/", 40)))
}

func manage(t *testing.T, f control.Folder) (w *logtest.Writer, stop func()) {
	w = logtest.OpenOn(t, loop.New(1), string(f), store.Options{})
	s := control.NewServer(string(f), control.Manager{Loop: w.Loop, Log: w.Log, Live: func() control.Live { return control.Live{SMPs: 7} }})
	control.Handle(s, double, func(ctx context.Context, n int) (int, error) {
		return control.Await(ctx, w.Loop, func(done func(int, error)) {
			if n < 0 {
				done(0, errors.New("too small"))
			}
			w.Loop.Soon(func() { done(2*n, nil) })
		})
	})
	check(t, s.Listen())
	stop = func() { s.Close(); w.Stop() }
	t.Cleanup(stop)
	return w, stop
}

func TestAnswersAreTheSameWithOrWithoutAManager(t *testing.T) {
	f, ctx := folder(t), t.Context()
	w, stop := manage(t, f)
	w.BringUp("ft2:4")
	var then, now *fabric.Fabric
	w.Loop.Do(func() { then = w.Fabric().Snapshot() })
	w.Record(&events.ProblemRaised{Problem: events.Problem{Cause: "test", Text: "on fire"}})
	w.Loop.Do(func() { now = w.Fabric().Snapshot() })
	var heard [2][]events.Event
	for i, running := range []bool{true, false} {
		for at, want := range map[history.Moment]*fabric.Fabric{{}: now, history.AtSeq(then.Position.Seq): then, {Time: then.Time}: then} {
			if got, err := f.Fabric(ctx, at); err != nil || !logtest.Same(got, want) {
				t.Errorf("running %v: the fabric at %+v is wrong (%v)", running, at, err)
			}
		}
		_, err := f.Fabric(ctx, history.AtSeq(1e6))
		wantError(t, err, "no event 1000000 yet")
		_, err = f.Fabric(ctx, history.Moment{Time: then.Time.Add(-time.Hour)})
		wantError(t, err, "does not reach back")

		heard[i] = logtest.Collect(t, f.Events(ctx, history.Query{}))
		for _, err = range f.Events(ctx, history.Query{Nodes: []string{then.Node(1).Name, "nobody"}}) { //nolint:revive // keeps the last
		}
		wantError(t, err, "nobody") // after the reply has begun

		status, err := f.Status(ctx)
		check(t, err)
		want := map[bool][]string{true: {"1 problem"}, false: {"the manager died", "1 problem"}}[running]
		if status.Running != running || status.Census != now.Census() || !slices.Equal(status.Faults, want) || running && status.Live.SMPs != 7 {
			t.Errorf("running %v: %v", running, status)
		}
		if report, err := f.Verify(ctx); err != nil || !report.Sound() || report.Events != now.Position.Seq {
			t.Errorf("running %v: %v, %v", running, report, err)
		}
		stop()
	}
	if len(heard[0]) != int(now.Position.Seq) || !reflect.DeepEqual(heard[0], heard[1]) {
		t.Errorf("%d and %d events differ, of %d", len(heard[0]), len(heard[1]), now.Position.Seq)
	}
}

func TestCommands(t *testing.T) {
	f, ctx := folder(t), t.Context()
	_, stop := manage(t, f)
	if n, err := double.Call(ctx, f, 21); n != 42 {
		t.Errorf("got %d, %v", n, err)
	}
	_, err := double.Call(ctx, f, -1)
	wantError(t, err, "too small")
	_, err = control.Command[int, int]("triple").Call(ctx, f, 1)
	wantError(t, err, "another release")
	_, err = control.Command[map[string]int, int]("events").Call(ctx, f, map[string]int{"later": 1})
	wantError(t, err, "unknown field")
	stop()
	if _, err := double.Call(ctx, f, 1); !errors.Is(err, control.ErrNotRunning) {
		t.Error(err)
	}
}

func TestFollowingOutlastsRestarts(t *testing.T) {
	f := folder(t)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	next, done := iter.Pull2(f.Follow(ctx, history.Query{}))
	defer done()
	seq := uint64(0)
	reach := func(last uint64) {
		for seq < last {
			e, err, _ := next()
			if check(t, err); e.Body == nil {
				continue
			}
			if seq++; e.Seq != seq {
				t.Fatalf("got event %d, want %d", e.Seq, seq)
			}
		}
	}
	for range 3 {
		w, stop := manage(t, f)
		reach(w.Appended())
		w.Record(&events.Trap{})
		reach(w.Appended())
		w.Record(&events.ManagerStopped{})
		stop()
		reach(w.Appended())
	}
}

func TestAFollowerOnAnAbandonedBranchIsToldSo(t *testing.T) {
	f := folder(t)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	w, _ := manage(t, f)
	w.BringUp("ft2:4")
	var theirs *fabric.Fabric
	w.Loop.Do(func() { theirs = w.Fabric().Fork() })
	at := theirs.Position
	check(t, theirs.Apply(events.Event{Position: events.Position{Log: at.Log, Epoch: 9, Seq: at.Seq + 1}, Body: &events.ManagerStarted{Parent: at}}))
	w.Flap(10)
	last := w.Appended()
	for e, err := range f.Follow(ctx, history.Query{}) {
		check(t, err)
		if gap, ok := e.Body.(*events.LogGap); ok && gap.First == at.Seq+1 {
			return
		} else if e.Body != nil && e.Seq == last {
			w.Loop.Do(func() { w.Adopt(theirs) })
		}
	}
	t.Error("following ended with no word of the gap")
}

func TestAnExportStandsOnItsOwn(t *testing.T) {
	f := folder(t)
	w := logtest.Open(t, string(f), store.Options{MaxBytes: 1})
	w.BringUp("ft2:4")
	for range 3 {
		w.Flap(3000)
		w.Loop.RunFor(time.Hour)
	}
	w.Stop()
	for _, since := range []history.Moment{{}, history.AtSeq(w.Appended() - 3)} {
		model := fabric.New()
		all := logtest.Collect(t, f.Export(t.Context(), since, history.Moment{}))
		for _, e := range all {
			check(t, model.Apply(e))
		}
		if all[0].Seq == 1 || !logtest.Same(model, w.Fabric()) {
			t.Errorf("the export from event %d builds another fabric", all[0].Seq)
		}
	}
}
