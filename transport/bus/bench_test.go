package bus_test

import (
	"fmt"
	"iter"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/events/stream"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/bus"
)

// stall subscribes to everything, and never reads.
func stall(b *testing.B, dir string) {
	access, err := stream.ReadAccess(dir)
	check(b, err)
	conn, err := net.Dial("tcp", strings.TrimPrefix(access.URL, "nats://"))
	check(b, err)
	b.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprintf(conn, "CONNECT {\"user\":%q,\"pass\":%q}\r\nSUB weft.> 1\r\n", access.User, access.Password)
	check(b, err)
}

// BenchmarkTrap times a trap from the sequencer, through the disk and JetStream, to a consumer.
func BenchmarkTrap(b *testing.B) {
	for _, stalled := range []bool{false, true} {
		b.Run(fmt.Sprint("stalled=", stalled), func(b *testing.B) {
			dir := b.TempDir()
			w := logtest.OpenOn(b, loop.New(1), dir, store.Options{})
			start(b, dir, w, bus.Options{}).await("")
			if stalled {
				stall(b, dir)
			}
			next, stop := iter.Pull2(dial(b, dir).Follow(b.Context(), events.Position{}))
			defer stop()
			receive := func() {
				for e := (events.Event{}); e.Seq < w.Appended(); {
					var err error
					e, err, _ = next()
					check(b, err)
				}
			}
			// This is enough to fill a socket, and not enough for the server to cut it off.
			w.Record(slices.Repeat([]events.Body{&events.RoutesFailed{Error: strings.Repeat("x", 60_000)}}, 100)...)
			receive()
			var took []time.Duration
			for b.Loop() {
				began := time.Now()
				w.Record(&events.Trap{})
				receive()
				took = append(took, time.Since(began))
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)*99/100].Seconds()*1e3, "p99-ms")
		})
	}
}

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// BenchmarkPublishBringUp starts a server, and publishes the bring-up of 4,536 hosts.
func BenchmarkPublishBringUp(b *testing.B) {
	w := logtest.Open(b, b.TempDir(), store.Options{})
	w.BringUp("ft3:36:14")
	last, before := w.Flush(), cpuSeconds(b)
	for b.Loop() {
		p := start(b, b.TempDir(), w, bus.Options{})
		for p.Status().Published < last {
			time.Sleep(5 * time.Millisecond)
		}
		p.stop()
	}
	b.ReportMetric((cpuSeconds(b)-before)/float64(b.N), "cpu-s")
	b.ReportMetric(float64(last), "events")
}
