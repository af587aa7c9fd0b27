package daemon

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// memoryTarget leaves room below 2 GB for what Go does not count, such as the log's mapped pages.
	memoryTarget = 1400 << 20

	limitEvery = 250 * time.Millisecond
)

// LimitGarbage keeps the process near memoryTarget, where Go would let the heap grow to twice what is in use.
// A smaller process is left alone, and so is one whose operator has set a limit.
func LimitGarbage() (stop func()) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	stopped := make(chan struct{})
	go func() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for tick := time.Tick(limitEvery); ; {
			metrics.Read(live)
			debug.SetMemoryLimit(memoryLimit(int64(live[0].Value.Uint64())))
			select {
			case <-tick:
			case <-stopped:
				return
			}
		}
	}()
	return func() { close(stopped) }
}

// memoryLimit gives way to a heap that needs more, since a fixed limit would then have the collector run without pause.
func memoryLimit(live int64) int64 { return max(memoryTarget, live+live/4) }
