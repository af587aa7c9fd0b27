package store_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/store"
)

func TestAdoptKeepsSharedHistoryAndSetsTheRestAside(t *testing.T) {
	t.Parallel()
	for _, related := range []bool{true, false} {
		dir := t.TempDir()
		w := logtest.Open(t, dir, store.Options{})
		w.BringUp(small)
		fork := w.Fabric().Snapshot()
		w.Record(&events.ManagerStarted{Parent: fork.Position})
		w.Flap(10)
		w.Flush()
		abandoned := w.Fabric().Snapshot()

		theirs, at := fork.Fork(), fork.Position
		if !related {
			at.Log = "another"
		}
		check(t, theirs.Apply(events.Event{Position: events.Position{Log: at.Log, Epoch: 9, Seq: at.Seq + 1}, Time: w.Loop.Now(), Body: &events.ManagerStarted{Parent: at}}))
		w.Loop.Do(func() { w.Adopt(theirs) })
		w.Loop.RunFor(time.Second)
		w.Flap(3)
		live := w.Fabric().Snapshot()
		w.Stop()

		h := read(t, dir)
		if wantFabric(t, h, live); related {
			wantFabric(t, h, fork)
		}
		for _, e := range logtest.All(t, h) {
			if e.Epoch == abandoned.Position.Epoch {
				t.Fatalf("event %d of the abandoned branch is still there", e.Seq)
			}
		}
		if report, err := h.Verify(); err != nil || !report.Sound() {
			t.Errorf("verifying gives %v and %v", report, err)
		}
		aside, _ := filepath.Glob(filepath.Join(dir, "abandoned", "*"))
		wantFabric(t, read(t, aside[0]), abandoned)
		if again := logtest.Open(t, dir, store.Options{}); again.Abandoned() != abandoned.Position.Epoch {
			t.Errorf("it remembers abandoning epoch %d", again.Abandoned())
		}
	}
}
