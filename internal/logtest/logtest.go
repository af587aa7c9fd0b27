// Package logtest writes logs for tests, as a manager would, in virtual time. Only tests import it.
package logtest

import (
	"iter"
	"math"
	"math/bits"
	"reflect"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/mad"
)

// Writer stands in for a manager.
type Writer struct {
	*store.Log
	Loop   *loop.Loop
	Alarms []error
	Skew   time.Duration // how far the events' clock is from the loop's

	t      testing.TB
	links  []*events.LinkUp
	closed bool
}

// Open opens the log in dir and starts an epoch. The log is closed with the test.
func Open(t testing.TB, dir string, o store.Options) *Writer {
	t.Helper()
	return OpenOn(t, loop.NewVirtual(1), dir, o)
}

// OpenOn is Open on a given loop. On a real one, use only Record.
func OpenOn(t testing.TB, l *loop.Loop, dir string, o store.Options) *Writer {
	t.Helper()
	w := &Writer{t: t, Loop: l}
	o.Alarm = func(err error) { w.Alarms = append(w.Alarms, err) }
	var err error
	if w.Log, err = store.Open(dir, l, o); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Stop)
	if last := w.Fabric().Time; !last.Before(l.Now()) {
		l.RunFor(last.Sub(l.Now()) + time.Minute)
	}
	w.Record(&events.ManagerStarted{Release: "v0", Device: "test", Parent: w.Fabric().Position})
	return w
}

// Record numbers, applies and appends events.
func (w *Writer) Record(bodies ...events.Body) {
	w.t.Helper()
	w.Loop.Do(func() {
		f := w.Fabric()
		for _, body := range bodies {
			e := events.Event{Position: f.Position, Time: w.Loop.Now().Add(w.Skew), Body: body}
			if e.Seq++; body.Kind() == "manager.started" {
				e.Epoch++
			}
			if err := f.Apply(e); err != nil {
				w.t.Error(err)
			}
			w.Append(e)
		}
	})
}

// Flush waits until all is durable, and returns the last sequence number.
func (w *Writer) Flush() uint64 {
	w.t.Helper()
	if err := w.TryFlush(); err != nil {
		w.t.Fatal(err)
	}
	return w.Appended()
}

// TryFlush is Flush on a disk that may fail.
func (w *Writer) TryFlush() (err error) {
	w.t.Helper()
	answered := false
	w.Loop.Do(func() { w.Sync(func(result error) { err, answered = result, true }) })
	if !w.Loop.RunUntil(time.Minute, func() bool { return answered }) {
		w.t.Fatal("Sync never answered")
	}
	return err
}

// Stop closes the loop and the log.
func (w *Writer) Stop() {
	if !w.closed {
		w.closed = true
		w.Loop.Close()
		if err := w.Close(); err != nil {
			w.t.Error(err)
		}
	}
}

// BringUp records a fabric, as shapes.Load names it, with LIDs and shortest routes.
func (w *Writer) BringUp(spec string) {
	w.t.Helper()
	shape, err := shapes.Load(spec)
	if err != nil {
		w.t.Fatal(err)
	}
	for _, body := range shape.Checkpoint() {
		if body.Kind() != "lid.assigned" && body.Kind() != "ports.activated" {
			w.Record(body)
		}
	}
	f, lid := w.Fabric(), mad.LID(0)
	for _, n := range f.Sorted() {
		for num, p := range n.EndPorts() {
			lid++
			w.Record(&events.LIDAssigned{OnPort: events.OnPort{Port: n.PortRef(num)}, PortGUID: p.GUID, LID: lid})
		}
	}
	for _, n := range f.Sorted() {
		activated := &events.PortsActivated{OnNode: events.OnNode{Node: n.Ref()}}
		for num := range n.Links() {
			activated.Ports = append(activated.Ports, int(num))
		}
		w.Record(activated)
	}
	for _, n := range f.Sorted() {
		if n.IsSwitch() {
			table := routes(f, n)
			w.Record(&events.RoutesWritten{Routes: events.Routes{OnNode: events.OnNode{Node: n.Ref()}, Size: len(table), Runs: table.Diff(nil)}})
		}
	}
	c := f.Census()
	w.Record(&events.SubnetUp{Switches: c.Switches, Adapters: c.Adapters, Links: c.Links})
}

// routes spreads a switch's LIDs over the ports that start a shortest path to them.
func routes(f *fabric.Fabric, from *fabric.Node) fabric.Table {
	table := fabric.Table(nil).Resized(int(f.MaxLID()) + 1)
	table[from.Ports[0].LID] = 0
	hops, exits := make([]int, f.IDs()), make([][4]uint64, f.IDs())
	hops[from.ID] = 1
	for queue := []*fabric.Node{from}; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		for num, p := range n.Links() {
			via, next := exits[n.ID], f.Node(p.Peer.Node)
			if n == from {
				via[num/64] = 1 << (num % 64)
			}
			if !next.IsSwitch() {
				lid := f.Port(p.Peer).LID
				table[lid] = pick(via, lid)
				continue
			}
			if hops[next.ID] == 0 {
				hops[next.ID], queue = hops[n.ID]+1, append(queue, next)
			}
			for i := range via {
				if hops[next.ID] > hops[n.ID] {
					exits[next.ID][i] |= via[i]
				}
			}
		}
		if lid := n.Ports[0].LID; n != from {
			table[lid] = pick(exits[n.ID], lid)
		}
	}
	return table
}

func pick(set [4]uint64, lid mad.LID) uint8 {
	ports := make([]uint8, 0, 256)
	for i, word := range set {
		for ; word != 0; word &= word - 1 {
			ports = append(ports, uint8(64*i+bits.TrailingZeros64(word)))
		}
	}
	return ports[int(lid)%len(ports)]
}

// Flap takes n random links down and up again, in four events each.
func (w *Writer) Flap(n int) {
	w.t.Helper()
	if f := w.Fabric(); w.links == nil {
		for _, body := range f.Checkpoint() {
			if up, ok := body.(*events.LinkUp); ok {
				w.links = append(w.links, up)
			}
		}
	}
	for range n {
		up := w.links[w.Loop.Rand().IntN(len(w.links))]
		w.Record(&events.LinkDown{OnLink: up.OnLink}, up,
			&events.PortsActivated{OnNode: events.OnNode{Node: up.A.Node}, Ports: []int{int(up.A.Num)}},
			&events.PortsActivated{OnNode: events.OnNode{Node: up.B.Node}, Ports: []int{int(up.B.Num)}})
	}
}

// Collect gathers a sequence of events, and fails the test at an error.
func Collect(t testing.TB, sequence iter.Seq2[events.Event, error]) (all []events.Event) {
	t.Helper()
	for e, err := range sequence {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, e)
	}
	return all
}

// All is every durable event.
func All(t testing.TB, h *store.History) []events.Event {
	t.Helper()
	return Collect(t, h.Events(0, math.MaxUint64))
}

// Same reports whether two fabrics are at one position and hold the same.
func Same(a, b *fabric.Fabric) bool {
	return a.Position == b.Position && a.Time.Equal(b.Time) && reflect.DeepEqual(a.Checkpoint(), b.Checkpoint())
}
