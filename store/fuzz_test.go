package store_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/sample"
	"github.com/weft-fabric/weft/store"
)

// A recording, a backup or a peer may bring any event. It is told, and folded or refused, and the fabric still makes a snapshot that loads.
func FuzzEvent(f *testing.F) {
	w := logtest.Open(f, f.TempDir(), store.Options{})
	w.BringUp(small)
	w.Flap(1)
	w.Flush()
	seeds := map[events.Kind]events.Body{}
	for _, kind := range events.Kinds() {
		seeds[kind] = sample.Fill(events.New(kind))
	}
	for _, e := range logtest.All(f, w.History()) {
		seeds[e.Body.Kind()] = e.Body
	}
	for _, kind := range events.Kinds() {
		text, _ := events.Event{Body: seeds[kind]}.MarshalJSON()
		packed, _ := store.EncodeEvent(events.Event{Body: seeds[kind]})
		f.Add(text)
		f.Add(packed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := store.DecodeEvent(data)
		if err != nil && e.UnmarshalJSON(data) != nil {
			return
		}
		_ = e.Body.String()
		if next := w.Fabric().Fork(); next.Add(e.Body) == nil {
			var snapshot bytes.Buffer
			check(t, store.WriteFabric(&snapshot, next))
			_, err := store.ReadFabric(&snapshot)
			check(t, err)
		}
	})
}

func FuzzSnapshot(f *testing.F) {
	w := logtest.Open(f, f.TempDir(), store.Options{})
	var snapshot bytes.Buffer
	check(f, store.WriteFabric(&snapshot, w.Fabric()))
	f.Add(snapshot.Bytes())
	f.Fuzz(func(_ *testing.T, data []byte) { _, _ = store.ReadFabric(bytes.NewReader(data)) })
}

// Whatever overwrites a part of a file, it is read truly or called damaged.
func FuzzFile(f *testing.F) {
	dir := f.TempDir()
	w := logtest.Open(f, dir, store.Options{})
	w.BringUp(small)
	for range 30 {
		w.Flap(1)
		w.Flush()
	}
	w.Stop()
	truth, path := logtest.Collect(f, read(f, dir).Events(0, math.MaxUint64)), files(dir, "*.events")[0]
	whole, err := os.ReadFile(path)
	check(f, err)
	f.Add(uint8(3), uint16(8), []byte{1, 0, 9})
	f.Fuzz(func(t *testing.T, page uint8, offset uint16, junk []byte) {
		content := bytes.Clone(whole)
		copy(content[(int(page)*4096+int(offset)%4096)%len(content):], junk[:min(len(junk), 512)])
		check(t, os.WriteFile(path, content, 0o600))
		wantTruthOrDamage(t, dir, truth, filepath.Base(path))
	})
}
