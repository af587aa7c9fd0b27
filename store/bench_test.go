package store_test

import (
	"os"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/store"
)

// medium has 4,536 hosts and 828 switches.
const medium = "ft3:36:14"

func size(b testing.TB, dir string) (bytes int64) {
	for _, path := range files(dir, "*") {
		info, err := os.Stat(path)
		check(b, err)
		bytes += info.Size()
	}
	return bytes
}

func broughtUp(b *testing.B, spec string) string {
	dir := b.TempDir()
	w := logtest.Open(b, dir, store.Options{})
	w.BringUp(spec)
	w.Stop()
	return dir
}

func BenchmarkWriteBringUp(b *testing.B) {
	var bodies []events.Body
	for _, e := range logtest.All(b, read(b, broughtUp(b, medium))) {
		bodies = append(bodies, e.Body)
	}
	for b.Loop() {
		dir := b.TempDir()
		w := logtest.Open(b, dir, store.Options{})
		w.Record(bodies...)
		w.Stop()
		b.ReportMetric(float64(size(b, dir))/1e6, "MB")
	}
	b.ReportMetric(float64(len(bodies)), "events")
}

func BenchmarkOpenAfterBringUp(b *testing.B) {
	dir := broughtUp(b, medium)
	for b.Loop() {
		log, err := store.Open(dir, loop.NewVirtual(1), store.Options{})
		check(b, err)
		check(b, log.Close())
	}
}

// BenchmarkFold replays links that flap, from the disk into the model.
func BenchmarkFold(b *testing.B) {
	dir := b.TempDir()
	w := logtest.Open(b, dir, store.Options{})
	w.BringUp(medium)
	w.Flap(100_000)
	w.Stop()
	h := read(b, dir)
	for b.Loop() {
		_, err := h.Fabric(w.Appended())
		check(b, err)
	}
	b.ReportMetric(float64(b.N)*float64(w.Appended())/b.Elapsed().Seconds(), "events/s")
}

// BenchmarkLookBack opens moments, by time, in a history of 10 million events of 11,664 hosts.
func BenchmarkLookBack(b *testing.B) {
	dir := b.TempDir()
	w := logtest.Open(b, dir, store.Options{})
	w.BringUp("ft3:36:36")
	start := w.Loop.Now()
	for w.Appended() < 10_000_000 {
		w.Flap(250)
		w.Loop.RunFor(time.Minute)
	}
	w.Stop()
	span, worst := w.Loop.Now().Sub(start), time.Duration(0)
	for b.Loop() {
		began, h := time.Now(), read(b, dir)
		seq, err := h.SeqAt(start.Add(time.Duration(w.Loop.Rand().Int64N(int64(span)))))
		check(b, err)
		_, err = h.Fabric(seq)
		check(b, err)
		worst = max(worst, time.Since(began))
	}
	b.ReportMetric(worst.Seconds(), "worst-s")
	b.ReportMetric(float64(size(b, dir))/1e6, "MB")
}
