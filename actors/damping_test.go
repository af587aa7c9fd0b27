package actors_test

import (
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestFlappingHostWaitsInInit(t *testing.T) {
	w, m := running(t)
	host := w.GUID("node00009")
	bounce := func(times int) mad.PortState {
		for range times {
			w.Must(w.Bounce(host, 1))
			w.Loop.RunFor(time.Second)
		}
		return must(w.PortInfo(host, 1)).State
	}
	if state := bounce(9); state != mad.PortActive {
		t.Fatalf("after nine bounces it is %v", state)
	}
	if state := bounce(2); state != mad.PortInit || !complains(m, "flaps") {
		t.Fatalf("after eleven it is %v, with problems %v", state, m.Own().Problems())
	}
	if w.Dialect() == mad.OmniPath && inspect(w, "leaf2").Ports[2].Info.LinkInitReason != mad.InitFlapping {
		t.Error("its switch port is not told why")
	}
	w.Loop.RunFor(10 * time.Second)
	if m.RequireSound(); complains(m, "flaps") || bounce(1) != mad.PortInit {
		t.Errorf("a relapse is not held at once; problems: %v", m.Own().Problems())
	}
	must(m.Do(actors.Command{Verb: actors.Bounce, Target: "node00009"}))
	m.RequireSound()
}

func TestSwitchThatKeepsRestartingIsDrained(t *testing.T) {
	w, m := running(t)
	m.ForbidLoops()
	for _, name := range []string{"leaf3", "spine1"} {
		for range 3 {
			after(m, w.Kill(w.GUID(name)))
			after(m, w.Revive(w.GUID(name)))
		}
	}
	if holds := m.Snapshot().Holds(); len(holds) != 1 || holds[0].Port.Name != "spine1" || holds[0].Port.Num != 0 {
		t.Fatalf("the holds are %v", holds)
	}
	m.News()
	w.Must(w.Kill(w.GUID("spine1")))
	m.Settle()
	before := entriesOn(w.Snapshot(), w.GUID("leaf5"), 6)
	after(m, w.Revive(w.GUID("spine1")))
	drained := entriesOn(w.Snapshot(), w.GUID("leaf5"), 6)
	w.Loop.RunFor(121 * time.Second)
	if back := entriesOn(w.Snapshot(), w.GUID("leaf5"), 6); drained > before+1 || back <= drained+1 {
		t.Errorf("a link to it has %d routes while it is away, %d once it is back, and %d after the hold", before, drained, back)
	}
}

// Two switches that never give the same GUID twice, with two cables between them, look like a tree with no end.
func TestEndlessPathsAreNotFollowed(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	leaf, spine := w.GUID("leaf7"), w.GUID("spine3")
	w.Must(w.Unlink(leaf, 1))
	w.Must(w.Unlink(spine, 2))
	w.Must(w.Link(leaf, 1, spine, 2))
	w.Must(w.Forge(leaf, w.InventGUID))
	w.Must(w.Forge(spine, w.InventGUID))
	m := w.Start("", nil, usual)
	w.Loop.RunUntil(5*time.Minute, func() bool { return m.Status().Discovered > 100 })
	found := simtest.Of[*events.NodeFound](m.News())
	if m.Status().Discovered > 100 || len(found) > 60 || m.Snapshot().Manager.Up == nil {
		t.Fatalf("it has %d nodes, and logged %d", m.Status().Discovered, len(found))
	}
	w.Must(w.Forge(leaf, nil))
	w.Must(w.Forge(spine, nil))
	w.Loop.RunFor(3 * time.Minute)
	w.Must(m.Converged())
}

func TestManagersOwnAdapterGetsItsGUIDBack(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	own := w.GUID("node00000")
	w.Must(w.SetGUID(own, w.GUID("leaf0")))
	m := w.Start("", nil, usual)
	w.Loop.RunFor(10 * time.Second)
	w.Must(w.SetGUID(own, own))
	w.Loop.RunFor(2 * time.Minute)
	w.Must(m.Converged())
}
