package fabric

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// A small world makes random events collide often.
const (
	worldNodes = 6
	worldPorts = 3
	worldLIDs  = 16
	worldGUIDs = 14
)

func node(guid mad.GUID) events.Node {
	return events.Node{GUID: guid, Name: fmt.Sprint("n", int(guid))}
}

func port(guid mad.GUID, num uint8) events.Port { return events.Port{Node: node(guid), Num: num} }

// found makes even GUIDs switches.
func found(guid mad.GUID) *events.NodeFound {
	kind := [...]mad.NodeType{mad.Switch, mad.Adapter}[guid%2]
	return &events.NodeFound{OnNode: events.OnNode{Node: node(guid)}, Hardware: events.Hardware{Type: kind, NumPorts: worldPorts}}
}

// randomBody is any event about the small world, whether or not it fits f.
func randomBody(r *rand.Rand, f *Fabric) events.Body {
	anyPort := func() events.Port { return port(1+mad.GUID(r.IntN(worldNodes)), uint8(r.IntN(worldPorts+1))) }
	p, guid := anyPort(), 1+mad.GUID(r.IntN(worldGUIDs))
	onPort, onNode, link := events.OnPort{Port: p}, events.OnNode{Node: p.Node}, events.OnLink{A: p, B: anyPort()}
	if end, err := f.Find(p); err == nil && f.Port(end).Peer.Valid() {
		link.B = f.Ref(f.Port(end).Peer)
	}
	signal, size := events.Signal{Speed: mad.Speed(r.IntN(9))}, r.IntN(3)*4
	run := events.Run{First: mad.LID(r.IntN(2) * 4), Ports: slices.Repeat([]byte{byte(r.Uint32())}, 4)}
	hold, problem := events.Hold{OnPort: onPort, Action: events.Drain}, events.Problem{OnPort: onPort, Cause: "silent"}
	bodies := []events.Body{
		found(p.GUID), &events.NodeLost{OnNode: onNode}, &events.NodeChanged{OnNode: onNode, SystemGUID: guid},
		&events.PortDescribed{OnPort: onPort, PortGUID: guid, PKeys: []mad.PKey{mad.PKey(size)}, Internal: signal},
		&events.PortsActivated{OnNode: onNode, Ports: []int{int(p.Num), r.IntN(worldPorts + 2)}[:1+r.IntN(2)]},
		&events.LinkUp{OnLink: link, Signal: signal}, &events.LinkDown{OnLink: link},
		&events.LIDAssigned{OnPort: onPort, PortGUID: guid, LID: mad.LID(r.IntN(worldLIDs)), LMC: mad.LMC(r.IntN(2))},
		&events.LIDReleased{OnPort: onPort, PortGUID: guid},
		&events.RoutesWritten{Routes: events.Routes{OnNode: onNode, Size: size, Runs: []events.Run{run}[:r.IntN(2)]}},
		&events.HoldPlaced{Hold: hold}, &events.HoldLifted{Hold: hold},
		&events.ProblemRaised{Problem: problem}, &events.ProblemCleared{Problem: problem},
		&events.ManagerStarted{Release: p.Name}, &events.SubnetUp{Links: size}, &events.RoutesPlanned{Blocks: size},
	}
	return bodies[r.IntN(len(bodies))]
}

// view spells out all that a fabric's readers can see, without NodeIDs and without using Checkpoint.
func view(f *Fabric) string {
	var b strings.Builder
	name := func(e End) string {
		if !e.Valid() {
			return "none"
		}
		return f.Ref(e).String()
	}
	for _, n := range f.Sorted() {
		fmt.Fprintf(&b, "%v %v %x\n", n.Ref(), n.Hardware, n.LFT)
		for num, p := range n.Ports {
			peer := name(p.Peer)
			p.Peer = End{}
			fmt.Fprintln(&b, " port", num, p, peer, f.Drained(n.End(uint8(num))))
		}
	}
	for lid := range mad.LID(worldLIDs + 2) {
		fmt.Fprintln(&b, "LID", lid, name(f.ByLID(lid)))
	}
	for guid := range mad.GUID(worldGUIDs + 1) {
		lease, _ := f.Lease(guid)
		fmt.Fprintln(&b, "GUID", guid, name(f.ByPortGUID(guid)), lease)
	}
	fmt.Fprintln(&b, f.Holds(), f.Problems(), f.MaxLID(), f.Census(), f.Manager.checkpoint())
	return b.String()
}

func same(t *testing.T, what, got, want string) {
	t.Helper()
	wanted := strings.Split(want, "\n")
	for i, line := range strings.Split(got, "\n") {
		if line != wanted[i] {
			t.Fatalf("%s:\n got %s\nwant %s", what, line, wanted[i])
		}
	}
}

// randomHistories calls check after each event of some seeded random histories.
func randomHistories(t *testing.T, check func(t *testing.T, f *Fabric, body events.Body, apply func() error)) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, f := rand.New(rand.NewPCG(seed, 0)), New()
			for seq := range 400 {
				e := events.Event{Time: time.Unix(int64(seq), 0).UTC(), Body: randomBody(r, f)}
				check(t, f, e.Body, func() error { return f.Apply(e) })
			}
		})
	}
}

func TestSnapshotsNeverChange(t *testing.T) {
	views, steps := map[*Fabric]string{}, 0
	randomHistories(t, func(_ *testing.T, f *Fabric, body events.Body, apply func() error) {
		// Uneven gaps, so that some changes are made in place and some on copies.
		if steps++; steps%7 == 0 || steps%11 == 0 {
			snapshot := f.Snapshot()
			views[snapshot] = view(snapshot)
			_ = snapshot.Fork().Add(body)
		}
		_ = apply()
	})
	for snapshot, then := range views {
		same(t, "a snapshot changed", view(snapshot), then)
	}
}

func TestRefusedEventsChangeNothing(t *testing.T) {
	randomHistories(t, func(t *testing.T, f *Fabric, body events.Body, apply func() error) {
		if before := view(f); apply() != nil {
			same(t, fmt.Sprintf("refusing %q", body), view(f), before)
		}
	})
}

func TestIndexesAgreeWithPorts(t *testing.T) {
	randomHistories(t, func(t *testing.T, f *Fabric, body events.Body, apply func() error) {
		_ = apply()
		for n := range f.Nodes() {
			for num, p := range n.EndPorts() {
				lease, _ := f.Lease(p.GUID)
				if last := p.LID + p.LMC.Count() - 1; f.ByPortGUID(p.GUID) != n.End(num) || p.LID != lease.LID ||
					p.LID != 0 && (f.ByLID(p.LID) != n.End(num) || f.ByLID(last) != n.End(num)) {
					t.Fatalf("after %q, the indexes miss %v:\n%s", body, n.PortRef(num), view(f))
				}
			}
		}
	})
}

func TestCheckpointRebuildsTheFabric(t *testing.T) {
	randomHistories(t, func(t *testing.T, f *Fabric, body events.Body, apply func() error) {
		if apply() != nil {
			return
		}
		rebuilt := build(t, f.Checkpoint()...)
		same(t, fmt.Sprintf("after %q", body), view(rebuilt), view(f))
		if !reflect.DeepEqual(rebuilt.Checkpoint(), f.Checkpoint()) {
			t.Fatalf("after %q, equal fabrics have different checkpoints", body)
		}
	})
}

func build(t *testing.T, bodies ...events.Body) *Fabric {
	t.Helper()
	f := New()
	for _, body := range bodies {
		if err := f.Add(body); err != nil {
			t.Fatalf("%v: %v", body, err)
		}
	}
	return f
}

func TestContradictionsAreErrors(t *testing.T) {
	cable := func(a, b events.Port) events.OnLink { return events.OnLink{A: a, B: b} }
	describe := func(p events.Port, guid mad.GUID) events.Body {
		return &events.PortDescribed{OnPort: events.OnPort{Port: p}, PortGUID: guid}
	}
	assign := func(p events.Port, guid mad.GUID, lid mad.LID, lmc mad.LMC) events.Body {
		return &events.LIDAssigned{OnPort: events.OnPort{Port: p}, PortGUID: guid, LID: lid, LMC: lmc}
	}
	activate := func(num int) events.Body {
		return &events.PortsActivated{OnNode: events.OnNode{Node: node(2)}, Ports: []int{num}}
	}
	route := func(guid mad.GUID, size int, runs ...events.Run) events.Body {
		return &events.RoutesFound{Routes: events.Routes{OnNode: events.OnNode{Node: node(guid)}, Size: size, Runs: runs}}
	}
	f := build(t, found(1), found(2), found(3), describe(port(1, 1), 11), describe(port(2, 0), 12),
		describe(port(1, 2), 13), describe(port(3, 1), 13), &events.LinkUp{OnLink: cable(port(1, 1), port(2, 1))},
		assign(port(1, 1), 11, 5, 0), assign(port(5, 1), 15, 8, 1))
	for want, body := range map[string]events.Body{
		"as n2 does":                     found(2),
		"255 ports":                      &events.NodeFound{OnNode: events.OnNode{Node: node(4)}, Hardware: events.Hardware{NumPorts: 255}},
		"n4 is not in the fabric":        &events.NodeChanged{OnNode: events.OnNode{Node: node(4)}},
		"n2 port 1 still has a link":     &events.NodeLost{OnNode: events.OnNode{Node: node(2)}},
		"n1 has no port 0":               describe(port(1, 0), 14),
		"as n2 port 0 does":              describe(port(1, 1), 12),
		"already linked to n1 port 1":    &events.LinkUp{OnLink: cable(port(3, 1), port(2, 1))},
		"no cable can join":              &events.LinkUp{OnLink: cable(port(2, 2), port(2, 2))},
		"as n3 port 1 does":              &events.LinkUp{OnLink: cable(port(1, 2), port(3, 1))},
		"is not linked to":               &events.LinkDown{OnLink: cable(port(1, 1), port(2, 2))},
		"n2 has no port 257":             activate(257),
		"n2 port 2 has no link":          activate(2),
		"has LID 5, as n1 port 1 does":   assign(port(2, 0), 12, 4, 1),
		"has LID 9, as n5 port 1 does":   assign(port(2, 0), 12, 9, 0),
		"cannot have LID 49151 with LMC": assign(port(2, 0), 12, mad.MaxUnicastLID, 1),
		"cannot have -1 entries":         route(2, -1),
		"overrun the table":              route(2, 4, events.Run{First: 3, Ports: []byte{1, 1}}),
	} {
		if err := f.Add(body); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want an error with %q", body, err, want)
		}
	}
}

func TestDiffTurnsOneTableIntoAnother(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	f := build(t, found(2))
	for range 200 {
		old := f.ByGUID(2).LFT
		next := old.Resized(1 + r.IntN(400))
		at := r.IntN(len(next))
		next[at] = byte(r.Uint32())
		runs := next.Diff(old)
		if len(next) <= len(old) && (len(runs) > 1 || len(runs) == 1 && len(runs[0].Ports) > mad.LFTBlockSize) {
			t.Fatalf("a change at LID %d rewrites %v", at, runs)
		}
		err := f.Add(&events.RoutesWritten{Routes: events.Routes{OnNode: events.OnNode{Node: node(2)}, Size: len(next), Runs: runs}})
		if got := f.ByGUID(2).LFT; err != nil || !slices.Equal(got, next) {
			t.Fatalf("got %v (%v), want %v", got, err, next)
		}
	}
}
