package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/store"
)

// story is a fat tree that is up, with two hosts on different leaves.
type story struct {
	*logtest.Writer
	t     *testing.T
	a, b  *fabric.Node
	start Moment
}

func newStory(t *testing.T) story {
	w := logtest.Open(t, t.TempDir(), store.Options{})
	w.BringUp("ft2:8")
	hosts := slices.DeleteFunc(w.Fabric().Snapshot().Sorted(), (*fabric.Node).IsSwitch)
	w.Loop.RunFor(time.Hour)
	return story{w, t, hosts[0], hosts[len(hosts)-1], AtSeq(w.Appended() + 1)}
}

func (s story) search(q Query) (seqs []uint64, err error) {
	s.Flush()
	search, err := NewSearch(s.History(), q)
	if err != nil {
		return nil, err
	}
	for e, err := range search.More(s.t.Context()) {
		if err != nil {
			return nil, err
		}
		seqs = append(seqs, e.Seq)
	}
	return seqs, nil
}

func (s story) want(q Query, want ...uint64) {
	s.t.Helper()
	if got, err := s.search(q); err != nil || !slices.Equal(got, want) {
		s.t.Errorf("%+v gives %v (%v), want %v", q, got, err, want)
	}
}

func (s story) record(body events.Body) uint64 {
	s.Record(body)
	s.Loop.RunFor(time.Minute)
	return s.Appended()
}

func (s story) cut(end fabric.End) uint64 {
	f := s.Fabric()
	return s.record(&events.LinkDown{OnLink: events.OnLink{A: f.Ref(end), B: f.Ref(f.Port(end).Peer)}})
}

func TestFilters(t *testing.T) {
	s := newStory(t)
	first := s.Loop.Now()
	renamed := s.record(&events.NodeChanged{OnNode: events.OnNode{Node: events.Node{GUID: s.a.GUID, Name: "login1 mlx5_0"}}, OldName: s.a.Name})
	downA, downB := s.cut(s.a.End(1)), s.cut(s.b.End(1))
	lost := s.record(&events.NodeLost{OnNode: events.OnNode{Node: s.b.Ref()}})

	s.want(Query{Since: Moment{Time: first}}, renamed, downA, downB, lost)
	s.want(Query{Since: Moment{Time: first.Add(1)}, Until: Moment{Time: first.Add(2 * time.Minute)}}, downA, downB)
	s.want(Query{Since: AtSeq(downA), Until: AtSeq(downA)}, downA)
	s.want(Query{Since: s.start, Kinds: []string{"Link"}}, downA, downB)
	s.want(Query{Kinds: []string{"*.lost", "node.changed"}}, renamed, lost)
	for _, name := range []string{s.a.Name, "LOGIN1", s.a.GUID.String(), s.a.Ports[1].GUID.String(), fmt.Sprint("lid ", s.a.Ports[1].LID)} {
		s.want(Query{Since: s.start, Nodes: []string{name}}, renamed, downA)
	}
	s.want(Query{Since: AtSeq(lost + 1), Nodes: []string{s.b.Name}}) // away, but known

	for want, q := range map[string]Query{
		"no kind": {Kinds: []string{"link.dwon"}}, `"nobody"`: {Nodes: []string{s.a.Name, "nobody"}}, "whose routes": {Routes: true},
		"ends before": {Since: AtSeq(5), Until: AtSeq(4)}, "no event": {Since: AtSeq(1e6)},
	} {
		if _, err := s.search(q); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v", q, err)
		}
	}
}

// uplink is the port by which a host's leaf sends to another host.
func (s story) uplink(from, to *fabric.Node) fabric.End {
	leaf := s.Fabric().Node(from.Ports[1].Peer.Node)
	return leaf.End(leaf.LFT.Out(to.Ports[1].LID))
}

func TestRoutesCrossed(t *testing.T) {
	s := newStory(t)
	f := s.Fabric()
	there, back := s.uplink(s.a, s.b), s.uplink(s.b, s.a)
	spine := f.Node(f.Port(there).Peer.Node)
	var spare []fabric.End
	for num, p := range f.Node(there.Node).Links() {
		if peer := f.Node(p.Peer.Node); peer.IsSwitch() && peer.ID != spine.ID && peer.ID != f.Port(back).Peer.Node {
			spare = append(spare, fabric.End{Node: there.Node, Port: num})
		}
	}
	s.cut(spare[0])
	s.record(&events.Trap{OnPort: events.OnPort{Port: f.Ref(fabric.End{Node: f.Port(spare[1]).Peer.Node})}})
	want := []uint64{s.record(&events.Trap{OnPort: events.OnPort{Port: spine.PortRef(0)}}), s.cut(there)}

	leaf := f.Node(there.Node)
	want = append(want, s.record(&events.RoutesWritten{Routes: events.Routes{
		OnNode: events.OnNode{Node: leaf.Ref()}, Size: len(leaf.LFT), Runs: []events.Run{{First: s.b.Ports[1].LID, Ports: []byte{spare[1].Port}}},
	}}))
	// The rest of the broken route still counts, and so does the new one.
	want = append(want, s.cut(spine.End(spine.LFT.Out(s.b.Ports[1].LID))), s.cut(spare[1]), s.cut(back), s.record(&events.ManagerStopped{}))

	q := Query{Since: s.start, Nodes: []string{s.a.Name, s.b.Name}}
	s.want(q)
	q.Routes = true
	s.want(q, want...)
}

func TestTeller(t *testing.T) {
	var text strings.Builder
	teller := Teller{Out: &text}
	routes := func(n events.Node) events.Body {
		return &events.RoutesWritten{Routes: events.Routes{OnNode: events.OnNode{Node: n}}}
	}
	leaf, spine := events.Node{GUID: 1, Name: "leaf"}, events.Node{GUID: 2, Name: "spine"}
	at := time.Date(2027, 1, 2, 3, 12, 0, 0, time.Local)
	for i, body := range []events.Body{routes(leaf), routes(spine), routes(leaf), &events.ManagerStopped{}, routes(spine)} {
		if err := teller.Tell(events.Event{Position: events.Position{Seq: uint64(i + 1)}, Time: at, Body: body}); err != nil {
			t.Fatal(err)
		}
	}
	const want = `2027-01-02 03:12:00.000       1  wrote routes to leaf and 1 other switch (3 events, up to 3)
2027-01-02 03:12:00.000       4  Weft stopped
2027-01-02 03:12:00.000       5  wrote 0 blocks of routes to spine
`
	if err := teller.Flush(); err != nil || text.String() != want {
		t.Errorf("%s%v", &text, err)
	}
}
