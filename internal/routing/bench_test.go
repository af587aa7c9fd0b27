package routing

import (
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/fabric"
)

func benchmark(b *testing.B, run func(b *testing.B, f *fabric.Fabric), more ...string) {
	for _, spec := range append([]string{"selene.ibnd", "ft3:36:36"}, more...) {
		b.Run(spec, func(b *testing.B) { run(b, load(b, spec, 0)) })
	}
}

func BenchmarkCold(b *testing.B) {
	benchmark(b, func(b *testing.B, f *fabric.Fabric) {
		b.ReportAllocs()
		for b.Loop() {
			must(must(New(Options{})).Plan(f, Intent{Cold: true}))
		}
	}, "ft3:64:32")
}

func BenchmarkColdLASH(b *testing.B) {
	for _, spec := range []string{"torus:6:6:6:8", "random:256:12:8", "torus:10:10:10:2"} {
		b.Run(spec, func(b *testing.B) {
			f := load(b, spec, 0)
			for b.Loop() {
				must(must(New(Options{Engine: "lash"})).Plan(f, Intent{Cold: true}))
			}
		})
	}
}

func BenchmarkAdopt(b *testing.B) {
	benchmark(b, func(b *testing.B, f *fabric.Fabric) {
		w := bringUp(b, f, Options{})
		for b.Loop() {
			w.restart()
			w.wantIdle("a restart")
		}
	})
}

// benchmarkFault times the plan that follows a fault, on a fabric that was just brought up.
func benchmarkFault(b *testing.B, fault func(*world)) {
	benchmark(b, func(b *testing.B, f *fabric.Fabric) {
		w := bringUp(b, f, Options{})
		sound, blocks := w.Snapshot(), 0
		for b.Loop() {
			b.StopTimer()
			w.Fabric = sound.Fork()
			w.restart()
			w.wantIdle("a restart")
			fault(w)
			b.StartTimer()
			blocks = w.plan(Intent{}).Summary.Blocks
		}
		b.ReportMetric(float64(blocks), "blocks")
	})
}

func BenchmarkLink(b *testing.B) {
	benchmarkFault(b, func(w *world) { w.unlink(w.trunks(w.leaf())[0]) })
}

func BenchmarkRelink(b *testing.B) {
	benchmarkFault(b, func(w *world) {
		link := w.unlink(w.trunks(w.leaf())[0])
		w.write(w.plan(Intent{}))
		w.wantIdle("a repair")
		w.link(link)
	})
}

func BenchmarkSpine(b *testing.B) {
	benchmarkFault(b, func(w *world) { w.kill(w.spine()) })
}

// BenchmarkAdaptive times the two plans that follow the loss of a link.
func BenchmarkAdaptive(b *testing.B) {
	benchmark(b, func(b *testing.B, f *fabric.Fabric) {
		w := bringUp(b, withGroups(f, 255), Options{Adaptive: true})
		sound := w.Snapshot()
		var repair, widening time.Duration
		timed := func(sum *time.Duration) *Plan {
			start := time.Now()
			plan := w.plan(Intent{})
			*sum += time.Since(start)
			return w.write(plan)
		}
		for b.Loop() {
			w.Fabric = sound.Fork()
			w.restart()
			w.wantIdle("a restart")
			w.unlink(w.trunks(w.leaf())[0])
			b.ReportMetric(float64(len(groupWrites(timed(&repair)))), "repair-writes")
			b.ReportMetric(float64(len(groupWrites(timed(&widening)))), "widening-writes")
		}
		b.ReportMetric(repair.Seconds()*1000/float64(b.N), "repair-ms")
		b.ReportMetric(widening.Seconds()*1000/float64(b.N), "widening-ms")
	})
}

func BenchmarkHost(b *testing.B) {
	benchmarkFault(b, func(w *world) { w.unlink(HostOrder(w.Fabric)[0]) })
}
