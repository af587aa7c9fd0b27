package daemon

import (
	"flag"
	"runtime"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/store"
)

var fullMonth = flag.Bool("full-month", false, "give the days of TestAMonth their 24 hours")

type footprint struct {
	heap, disk int64
	goroutines int
}

// A manager on the real store, with faults, and a host that logs as much as it may for two seconds each day.
func TestAMonth(t *testing.T) {
	const maxBytes = 2 << 20
	day, faultEvery := 4*time.Minute, 10*time.Second
	if *fullMonth {
		day, faultEvery = 24*time.Hour, time.Hour
	}
	w := simtest.New(t, "ft2:4", 1, sim.Options{})
	log, err := store.Open(t.TempDir(), w.Loop, store.Options{MaxBytes: maxBytes})
	w.Must(err)
	defer log.Close()
	port, err := w.Attach("")
	w.Must(err)
	host, err := w.Attach("node00001")
	w.Must(err)
	m, err := actors.New(w.Loop, port, log, actors.Config{Sweep: faultEvery, Counters: &counters.Options{Seconds: 3 * faultEvery.Seconds()}, Stopped: w.Must})
	w.Must(err)
	w.Loop.Do(m.Start)

	var thirds [3]footprint // the worst of each ten days
	for today := range 30 {
		for range day / faultEvery / 2 {
			var fault sim.Fault
			w.Loop.Do(func() { fault = []func() sim.Fault{w.RandomFault, w.RandomMishap}[w.Loop.Rand().IntN(2)]() })
			w.Loop.RunFor(faultEvery)
			w.Loop.Do(fault.Undo)
			w.Loop.RunFor(faultEvery)
		}
		for range 8 {
			w.Loop.Do(func() { simtest.Chatter(host, 512) })
			w.Loop.RunFor(time.Second / 4)
		}
		w.Loop.RunFor(time.Minute)
		extent, err := log.History().Extent()
		w.Must(err)
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&memory)
		worst := &thirds[today/10]
		*worst = footprint{max(worst.heap, int64(memory.HeapAlloc)), max(worst.disk, extent.Bytes), max(worst.goroutines, runtime.NumGoroutine())}
	}
	t.Logf("%d events; each ten days: %+v", log.Appended(), thirds)
	// The table of actors fills its 1,024 buckets slowly, and what follows the last snapshot stays whatever the limit.
	if early, late := thirds[1], thirds[2]; late.heap > early.heap+256<<10 || late.goroutines > early.goroutines || late.disk > 2*maxBytes {
		t.Error("the manager grows")
	}
	w.Loop.RunFor(time.Second)
	report, err := log.History().Verify()
	w.Must(err)
	stored, err := log.History().Fabric(log.Appended())
	if w.Must(err); !report.Sound() || report.Start == 0 || !logtest.Same(stored, log.Fabric()) {
		t.Errorf("%v, from event %d", report, report.Start)
	}
}
