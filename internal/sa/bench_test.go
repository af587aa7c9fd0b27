package sa

import (
	"fmt"
	"testing"

	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// BenchmarkPath asks for paths between random hosts, from the request's bytes to the reply's.
func BenchmarkPath(b *testing.B) {
	for _, spec := range []string{"ft2:36", "ft3:36:36", "ft3:64:32"} {
		s := newSubnet(b, spec, 0)
		for _, by := range []struct {
			name string
			mask mad.Mask
		}{{"GID", ipoibPath}, {"LID", mad.PathSLID | mad.PathDLID | mad.PathPKey}} {
			requests := make([]transport.Packet, 1<<16)
			for i := range requests {
				from, to := s.rand.IntN(len(s.hosts)), s.rand.IntN(len(s.hosts))
				r := s.pathRecord(from, to)
				requests[i].LID, requests[i].MAD = r.SLID, mad.NewSARequest(mad.Get, r, by.mask, 0)
			}
			b.Run(fmt.Sprintf("%d hosts by %s", len(s.hosts), by.name), func(b *testing.B) {
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					if reply, _ := s.admin.Handle(s.Fabric, requests[i%len(requests)]); reply[4] != 0 {
						b.Fatal("no path")
					}
				}
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "paths/s")
			})
		}
	}
}
