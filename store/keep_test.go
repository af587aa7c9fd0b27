package store_test

import (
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
