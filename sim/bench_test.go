package sim_test

import (
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

func BenchmarkNew32768Hosts(b *testing.B) {
	model := must(shapes.Generate("ft3:64:32"))
	b.ReportAllocs()
	for b.Loop() {
		sim.New(loop.NewVirtual(1), model, sim.Options{})
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	for name, options := range map[string]sim.Options{"ideal": {}, "latency": {Latency: time.Millisecond}} {
		for _, attribute := range []mad.Attribute{mad.AttrLFT, mad.AttrPortInfo} {
			b.Run(name+"/"+attribute.String(), func(b *testing.B) {
				w := newWorld(b, options)
				request := directed(toRight, mad.Get, attribute, 1, nil)
				w.manager.quiet = true
				b.ReportAllocs()
				for b.Loop() {
					w.manager.send(request)
					w.loop.RunFor(time.Millisecond)
				}
			})
		}
	}
}
