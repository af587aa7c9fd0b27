package store_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/store"
)

const day = 24 * time.Hour

func TestRetentionBySize(t *testing.T) {
	t.Parallel()
	whole, dir := t.TempDir(), t.TempDir()
	long(t, whole, store.Options{})
	limit := size(t, whole) * 2 / 3
	w := long(t, dir, store.Options{MaxBytes: limit})
	if w.Loop.RunFor(time.Hour); size(t, dir) > limit || len(files(dir, "*.snapshot")) < 2 {
		t.Errorf("%d bytes are left, for a limit of %d, in %v", size(t, dir), limit, files(dir, "*"))
	}
	wantFabric(t, w.History(), w.Fabric())
	_, err := w.History().Fabric(100)
	wantError(t, err, "retention has deleted them")
	reportSound(t, w.History())
}

func reportSound(t *testing.T, h *store.History) {
	t.Helper()
	if report, err := h.Verify(); err != nil || !report.Sound() {
		t.Fatalf("%v, %v", report, err)
	}
}

func TestRetentionByAgeOfAQuietLog(t *testing.T) {
	t.Parallel()
	w := logtest.Open(t, t.TempDir(), store.Options{MaxAge: 4 * time.Hour})
	w.BringUp(small)
	for range 12 {
		w.Flap(1)
		w.Loop.RunFor(time.Hour)
	}
	extent, err := w.History().Extent()
	check(t, err)
	oldest := logtest.Collect(t, w.History().Events(extent.Start, extent.Start+1))[0]
	if age := w.Loop.Now().Sub(oldest.Time); age < 3*time.Hour || age > 6*time.Hour {
		t.Errorf("the oldest event is %v old", age)
	}
	w.Loop.RunFor(day)
	if left := logtest.All(t, w.History()); len(left) != 1 {
		t.Errorf("%d events outlast retention", len(left))
	}
	wantFabric(t, w.History(), w.Fabric())
}

func TestAClockThatJumpsDeletesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := long(t, dir, store.Options{})
	w.Stop()
	before := len(logtest.All(t, read(t, dir)))
	late := loop.NewVirtual(1)
	late.RunFor(10 * store.DefaultMaxAge)
	w = logtest.OpenOn(t, late, dir, store.Options{})
	w.Loop.RunFor(time.Hour)
	if after := len(logtest.All(t, w.History())); after != before+1 {
		t.Errorf("%d of %d events are left", after, before+1)
	}
}

func TestRetentionSparesWhatADamagedSnapshotWouldReplace(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := long(t, dir, store.Options{MaxAge: day})
	w.Loop.RunFor(day / 3)
	snapshots := files(dir, "*.snapshot")
	spoil(t, snapshots[len(snapshots)-1], 0)
	w.Loop.RunFor(day)
	w.Stop()
	wantError(t, w.Failure(), "is damaged")
	_, err := store.Repair(dir)
	check(t, err)
	wantFabric(t, read(t, dir), w.Fabric())
}

func TestAQuietDayAddsLittle(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{})
	w.BringUp("ft2:16")
	w.Loop.RunFor(time.Hour)
	before := size(t, dir)
	if w.Loop.RunFor(day); size(t, dir) != before {
		t.Errorf("an idle day added %d bytes", size(t, dir)-before)
	}
	for range 24 * 60 {
		w.Record(&events.Trap{})
		w.Loop.RunFor(time.Minute)
	}
	if added := size(t, dir) - before; added > 1e6 {
		t.Errorf("a trap a minute added %d bytes in a day", added)
	}
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	w := long(t, t.TempDir(), store.Options{})
	backup := filepath.Join(t.TempDir(), "log.tar.gz")
	_, err := store.SaveBackup(backup, w.History().Backup)
	check(t, err)
	_, err = store.SaveBackup(backup, w.History().Backup)
	wantError(t, err, "exists already")

	dir := t.TempDir()
	content, err := os.ReadFile(backup)
	check(t, err)
	for _, bad := range []string{"", "text", string(content[:len(content)/2]), string(content[:len(content)-2])} {
		_, err := store.Restore(dir, testenv.File(t, "bad", bad))
		if wantError(t, err, "cannot restore"); len(files(dir, "*")) > 0 {
			t.Fatal("a bad backup left files behind")
		}
	}
	_, err = store.Restore(dir, backup)
	check(t, err)
	_, err = store.Restore(dir, backup)
	wantError(t, err, "already holds a log")

	h := read(t, dir)
	if !reflect.DeepEqual(logtest.All(t, h), logtest.All(t, w.History())) {
		t.Error("the restored history differs")
	}
	was := w.Fabric().Position
	if now := reopen(t, dir).Fabric().Position; now.Log == was.Log || now.Seq <= was.Seq {
		t.Errorf("the log was at %v, and goes on at %v", was, now)
	}
}

func TestAWrongClockHidesNoHistory(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-60 * 365 * day, 13 * 365 * day} {
		dir := t.TempDir()
		w := logtest.Open(t, dir, store.Options{}.Eager())
		w.BringUp(small)
		marks := map[time.Time]uint64{}
		for hour := range 12 {
			if w.Skew = 0; hour >= 2 && hour < 10 {
				w.Skew = skew
			}
			w.Flap(40)
			marks[w.Fabric().Time.Add(time.Minute)] = w.Flush()
			w.Loop.RunFor(time.Hour)
		}
		w.Stop()
		h := reopen(t, dir).History()
		for at, want := range marks {
			if seq, err := h.SeqAt(at.Add(-time.Second)); seq != want {
				t.Errorf("with the clock %v out, %v is at event %d (%v), want %d", skew, at, seq, err, want)
			}
		}
	}
}

func TestRetentionRecoversWithoutALull(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{MaxBytes: 1}.Eager())
	w.BringUp(small)
	flood := func(d time.Duration) {
		for range d / (900 * time.Millisecond) {
			w.Flap(10)
			w.Loop.RunFor(900 * time.Millisecond)
		}
	}
	for seq := w.Appended(); seq < 800; seq += 40 { // in the way of the first snapshot
		check(t, os.MkdirAll(filepath.Join(dir, "log", fmt.Sprintf("%020d.snapshot.draft", seq), "full"), 0o700))
	}
	flood(time.Minute)
	wantError(t, w.Failure(), "cannot keep the log")
	flood(5 * time.Minute)
	if extent, _ := w.History().Extent(); w.Failure() != nil || w.Appended()-extent.Start > 2000 {
		t.Errorf("the log holds %+v (%v)", extent, w.Failure())
	}
}

func TestRetentionFreesADiskThatTakesNoMore(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := long(t, dir, store.Options{})
	w.Stop()
	before := size(t, dir)
	check(t, os.MkdirAll(filepath.Join(dir, "log", fmt.Sprintf("%020d.events.draft", w.Appended()), "in the way"), 0o700))
	w = logtest.Open(t, dir, store.Options{MaxBytes: 1})
	if w.Loop.RunFor(time.Minute); w.Failure() == nil || size(t, dir) > before/2 {
		t.Errorf("%d bytes of %d are left (%v)", size(t, dir), before, w.Failure())
	}
	check(t, os.RemoveAll(files(dir, "*.draft")[0]))
}
