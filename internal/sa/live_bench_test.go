package sa_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

// BenchmarkJoinStorm has 11,664 hosts join the broadcast group at once, until all are answered and routed.
func BenchmarkJoinStorm(b *testing.B) {
	for range b.N {
		b.StopTimer()
		l := newLive(b, "ft3:36:36", false)
		b.StartTimer()
		l.storm()
		b.StopTimer()
		l.loop.Do(func() { l.checkBroadcast(l.hosts) })
	}
}

func (l *live) storm() {
	answered := 0
	l.loop.Do(func() {
		for _, h := range l.hosts {
			h.heard = func([]byte) { answered++ }
		}
		l.joinAll()
	})
	l.until(func() bool { return answered == len(l.hosts) && l.manager.Idle() })
}

// BenchmarkRepair loses and regains a link among 11,664 hosts, and times the loss until the manager is idle.
func BenchmarkRepair(b *testing.B) {
	l := newLive(b, "ft3:36:36", false)
	repair := func(name string, onTree bool) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				var link events.Port
				l.loop.Do(func() { link = l.trunk(onTree) })
				b.StartTimer()
				l.change("link.down", func() error { return l.sim.Unlink(link.GUID, link.Num) })
				b.StopTimer()
				l.change("link.up", func() error { return l.sim.Relink(link.GUID, link.Num) })
				b.StartTimer()
			}
		})
	}
	repair("no members", false)
	l.storm()
	repair("all joined, off the tree", false)
	repair("all joined, on the tree", true)
}

// change causes an event, and waits until the manager has dealt with it.
func (l *live) change(kind events.Kind, cause func() error) {
	var seen int
	l.loop.Do(func() { seen = l.kinds[kind]; l.check(cause()) })
	l.until(func() bool { return l.kinds[kind] > seen && l.manager.Idle() })
}

// BenchmarkPathsDuringReroute asks for 5,000 paths a second while the routes of
// 11,664 hosts, less a core switch, are worked out afresh and written. A query's
// time runs from when it was due, so one stall counts for all that it delays.
func BenchmarkPathsDuringReroute(b *testing.B) {
	const interval = 200 * time.Microsecond
	l := newLive(b, "ft3:36:36", false)
	// Devices that took no time would have all the tables written in one turn of the loop.
	l.loop.Do(func() { l.sim.SetOptions(sim.Options{Latency: 10 * time.Microsecond}) })
	var waits []time.Duration
	asked := 0
	for i := 0; b.Loop(); i++ {
		core, _, err := l.sim.Find(fmt.Sprintf("core%d-%d", i+1, i+1))
		l.check(err)
		l.change("node.lost", func() error { return l.sim.Kill(core) })
		began, over := time.Now(), false
		asker := l.hosts[len(l.hosts)/2]
		l.loop.Do(func() {
			asker.heard = func(reply []byte) {
				if reply[4] == 0 {
					waits = append(waits, time.Since(began)-time.Duration(binary.BigEndian.Uint32(reply[12:]))*interval)
				}
			}
			l.manager.Execute(actors.Command{Verb: actors.Rebalance}, func(o actors.Outcome, err error) { b.Log(o, err); over = true })
		})
		// Queries come in as the replies of simulated devices do, since one port brings both.
		ended, tid := make(chan struct{}), 0
		var ask func()
		ask = func() {
			for ; time.Since(began) >= time.Duration(tid)*interval; tid++ {
				asked++
				r := &mad.PathRecord{SGID: asker.gid(), DGID: l.hosts[rand.IntN(len(l.hosts))].gid()}
				asker.send(mad.Get, r, mad.PathSGID|mad.PathDGID, tid)
			}
			if over && l.manager.Idle() {
				l.loop.After(time.Millisecond, func() { close(ended) })
			} else {
				l.loop.After(time.Duration(tid)*interval-time.Since(began), ask)
			}
		}
		l.loop.Do(ask)
		<-ended
	}
	slices.Sort(waits)
	b.ReportMetric(float64(asked-len(waits)), "failed")
	b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(waits[len(waits)*99/100].Seconds()*1000, "p99-ms")
	b.ReportMetric(waits[len(waits)-1].Seconds()*1000, "max-ms")
}
