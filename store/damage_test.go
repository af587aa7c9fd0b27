package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/store"
)

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, change(content), 0o600))
}

// wantTruthOrDamage reads a log that has been harmed, and reports whether that was noticed.
func wantTruthOrDamage(t *testing.T, dir string, truth []events.Event, harm string) (noticed bool) {
	t.Helper()
	h, err := store.Read(dir)
	read := 0
	if err == nil {
		var e events.Event
		for e, err = range h.Events(0, math.MaxUint64) {
			if err == nil && !reflect.DeepEqual(e, truth[read]) {
				t.Fatalf("%s: event %d is served as %+v", harm, read+1, e)
			}
			read++
		}
	}
	if err == nil && read != len(truth) || err != nil && !errors.As(err, new(*store.Damage)) {
		t.Fatalf("%s: %d events of %d were read, with error %v", harm, read, len(truth), err)
	}
	return err != nil
}

func TestNoWrongHistoryIsServed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{})
	w.BringUp(small)
	for range 30 { // enough commits for a branch page
		w.Flap(1)
		w.Flush()
	}
	w.Stop()
	truth, path := logtest.All(t, read(t, dir)), files(dir, "*.events")[0]
	whole, err := os.ReadFile(path)
	check(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(t, err)
	defer file.Close()
	flip := func(at, bit int) bool {
		_, err := file.WriteAt([]byte{whole[at] ^ 1<<bit}, int64(at))
		check(t, err)
		noticed := wantTruthOrDamage(t, dir, truth, fmt.Sprintf("bit %d of byte %d", bit, at))
		_, err = file.WriteAt(whole[at:at+1], int64(at))
		check(t, err)
		return noticed
	}
	random, noticed := rand.New(rand.NewPCG(1, 2)), 0
	for page := 0; page < len(whole); page += os.Getpagesize() {
		if whole[page+8] == 0 {
			continue // never used
		}
		for at := range 48 { // where a page says what it holds
			if flip(page+at, random.IntN(8)) {
				noticed++
			}
		}
		flip(page+11, 0) // 256 more entries, which may lead into a stale page
		for range 8 {
			flip(page+random.IntN(os.Getpagesize()), random.IntN(8))
		}
	}
	if noticed == 0 {
		t.Error("no flip did any harm")
	}
	for page := 0; page < len(whole); page += os.Getpagesize() {
		if whole[page+8] == 1 { // a branch, whose first child becomes itself
			_, err := file.WriteAt(whole[page:page+8], int64(page+24))
			check(t, err)
		}
	}
	if !wantTruthOrDamage(t, dir, truth, "a cycle") {
		t.Error("no cycle was made")
	}
	check(t, os.WriteFile(path, whole, 0o600))
	for size := len(whole); size >= 0; size -= 2048 {
		check(t, file.Truncate(int64(size)))
		wantTruthOrDamage(t, dir, truth, fmt.Sprintf("cut to %d bytes", size))
	}
}

// spoil garbles the middle of a file's frames.
func spoil(t *testing.T, path string, nth int) {
	t.Helper()
	edit(t, path, func(content []byte) []byte {
		frames := bytes.Split(content, []byte("\x28\xb5\x2f\xfd"))
		// Stale pages hold copies of the frame.
		start := bytes.Clone(frames[1+nth][:120])
		return bytes.ReplaceAll(content, start, append(bytes.Clone(start[:119]), ^start[119]))
	})
}

func reopen(t *testing.T, dir string) *logtest.Writer {
	t.Helper()
	w := logtest.Open(t, dir, store.Options{})
	w.Flap(1)
	w.Flush()
	if report, err := w.History().Verify(); err != nil || !report.Sound() {
		t.Fatalf("%v, %v", report, err)
	}
	return w
}

func TestRepairKeepsHoldsAndPolicy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{})
	w.BringUp(small)
	w.Flap(600)
	hold := events.Hold{OnPort: events.OnPort{Port: w.Fabric().Node(1).PortRef(1)}, Action: events.Disable}
	w.Record(&events.HoldPlaced{Hold: hold}, &events.PolicyApplied{Reason: "new"})
	w.Stop()
	spoil(t, files(dir, "*.events")[0], 1)

	_, err := store.Open(dir, loop.NewVirtual(1), store.Options{})
	wantError(t, err, "00000.events is damaged", "weft log repair")
	repaired, err := store.Repair(dir)
	check(t, err)
	if lost := repaired.Lost; lost == nil || lost.First != 1025 || lost.Last != w.Appended() {
		t.Fatal(repaired)
	}
	if _, err := os.Stat(repaired.Damaged[0].File); err != nil {
		t.Error(err)
	}
	next := reopen(t, dir)
	if f := next.Fabric(); f.Position.Log == w.Fabric().Position.Log || len(f.Holds()) != 1 || f.Manager.Policy == nil || f.Census().Switches != 6 {
		t.Errorf("after the repair: %v, %v, %v", f.Position, f.Holds(), f.Census())
	}
	if all := logtest.All(t, next.History()); all[1023].Seq != 1024 || all[1024].Body.Kind() != "log.gap" {
		t.Errorf("history goes on with %v", all[1024].Body)
	}
}

func TestRepairOfAFileCutShort(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{})
	w.BringUp(small)
	for range 40 {
		w.Flap(20)
		w.Flush()
	}
	w.Stop()
	edit(t, files(dir, "*.events")[0], func(content []byte) []byte { return content[:len(bytes.TrimRight(content, "\x00"))/2] })
	repaired, err := store.Repair(dir)
	if err != nil || repaired.Lost == nil || repaired.Lost.First < w.Appended()/10 {
		t.Fatalf("of %d events: %v, %v", w.Appended(), repaired, err)
	}
	if census := reopen(t, dir).Fabric().Census(); census != w.Fabric().Census() {
		t.Error(census)
	}
}

// long writes a log of several files and snapshots.
func long(t *testing.T, dir string, o store.Options) *logtest.Writer {
	w := logtest.Open(t, dir, o.Eager())
	w.BringUp(small)
	for range 3 {
		w.Flap(80)
		w.Loop.RunFor(time.Hour)
	}
	w.Flap(10)
	w.Flush()
	return w
}

func TestRepairOfEachFile(t *testing.T) {
	t.Parallel()
	original := t.TempDir()
	w := long(t, original, store.Options{})
	w.Stop()
	all := files(original, "*")
	for i, path := range all {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(original)))
		check(t, os.Truncate(filepath.Join(dir, "log", filepath.Base(path)), 5000))
		repaired, err := store.Repair(dir)
		check(t, err)
		// Only the events after the last snapshot are needed for the latest state.
		needed := path == files(original, "*.events")[3]
		if len(repaired.Damaged) != 1 || needed != (repaired.Lost != nil) {
			t.Fatalf("file %d: %v", i, repaired)
		}
		if !needed {
			wantFabric(t, read(t, dir), w.Fabric())
		}
		reopen(t, dir).Stop()
	}
}

func TestRepairOfTheOnlySnapshotKeepsHolds(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{MaxBytes: 1}.Eager())
	w.BringUp("ft2:32")
	w.Record(&events.HoldPlaced{Hold: events.Hold{OnPort: events.OnPort{Port: w.Fabric().Node(1).PortRef(1)}, Action: events.Disable}})
	for range 2 {
		w.Flap(100)
		w.Loop.RunFor(time.Hour)
	}
	w.Flap(1)
	w.Loop.RunFor(time.Hour)
	w.Stop()
	spoil(t, files(dir, "*.snapshot")[0], 0)
	if repaired, err := store.Repair(dir); err != nil || repaired.Lost == nil {
		t.Fatal(repaired, err)
	}
	if holds := logtest.Open(t, dir, store.Options{}).Fabric().Holds(); len(holds) != 1 {
		t.Errorf("holds: %v", holds)
	}
}
