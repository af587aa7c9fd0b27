package routing

import (
	"fmt"
	"math/bits"
	"slices"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// withGroups gives every switch room for port groups.
func withGroups(f *fabric.Fabric, room uint8) *fabric.Fabric {
	w := world{Fabric: fabric.New()}
	for _, body := range f.Checkpoint() {
		if found, ok := body.(*events.NodeFound); ok && found.Type == mad.Switch {
			found.PortGroupCap, found.PortGroupFDBCap = room, 1<<14
		}
		must(0, w.Add(body))
	}
	return w.Snapshot()
}

func withMask(sw events.Node, held fabric.PortGroups, number int, mask uint64) events.Body {
	next := held
	next.Masks = slices.Concat(held.Masks, make([]uint64, max(number+1-len(held.Masks), 0)))
	next.Masks[number] = mask
	return &events.PortGroupsHeld{PortGroups: next.Diff(sw, held)}
}

func groupWrites(plan *Plan) (writes []events.PortGroups) {
	for _, stage := range plan.Stages {
		writes = append(writes, stage.Groups...)
	}
	return writes
}

// choice is how many ports a switch may choose from for a host.
func (w *world) choice(sw *fabric.Node, host fabric.End) int {
	return bits.OnesCount64(w.Node(sw.ID).PortGroups.Mask(w.Port(host).LID))
}

func (w *world) hasGroups() bool {
	return slices.ContainsFunc(w.switches(), func(sw *fabric.Node) bool {
		return slices.ContainsFunc(sw.PortGroups.Masks, func(mask uint64) bool { return mask != 0 })
	})
}

func TestGroupsOfAFatTree(t *testing.T) {
	w := bringUp(t, withGroups(load(t, "ft3:8:3", 0), 255), Options{Adaptive: true})
	hosts, leaf := HostOrder(w.Fabric), w.leaf()
	wantChoices := func(lost int) {
		t.Helper()
		w.wantSound()
		for _, from := range hosts {
			for _, to := range hosts {
				sw, home, want := w.Node(w.Attachment(from).Node), w.Attachment(to).Node, 4
				if sw.ID == home {
					want = 0
				} else if sw.ID == leaf.ID || home == leaf.ID {
					want -= lost
				}
				if got := w.choice(sw, to); got != want {
					t.Fatalf("%v has %d ports for %v, want %d", sw.Ref(), got, w.Ref(to), want)
				}
			}
		}
	}
	wantChoices(0)

	link := w.unlink(w.trunks(leaf)[0])
	writes := groupWrites(w.write(w.plan(Intent{})))
	// Besides the link's ends, switches near the root lose the way down to a switch that now turns back.
	if len(writes) > 4 || slices.ContainsFunc(writes, func(g events.PortGroups) bool { return g.Runs != nil }) {
		t.Errorf("the repair changes more than the masks of four switches: %v", writes)
	}
	w.wantSound()
	for _, change := range groupWrites(w.write(w.plan(Intent{}))) {
		if len(change.Runs) > 1 {
			t.Errorf("%v changes the groups of more than one leaf's hosts", change.Node)
		}
	}
	wantChoices(1)

	w.link(link)
	w.settle(Intent{})
	wantChoices(0)
	w.restart()
	w.wantIdle("a restart")
	w.unlink(hosts[0])
	w.restart()
	w.wantIdle("a host's leaving")

	w.options.Adaptive = false
	w.restart()
	if w.settle(Intent{}); w.hasGroups() {
		t.Error("groups outlast adaptive routing")
	}
}

func TestNoGroupsOnLayers(t *testing.T) {
	f := withGroups(load(t, "torus:4:4:1:1", 0), 255)
	if bringUp(t, f, Options{Engine: "lash", Adaptive: true}).hasGroups() || !bringUp(t, f, Options{Adaptive: true}).hasGroups() {
		t.Error("only the default engine should have groups")
	}
}

// Another manager's groups take every shortest path, which on a torus can deadlock.
func TestUnsafeGroupsAreNarrowedFirst(t *testing.T) {
	w := bringUp(t, withGroups(load(t, "torus:4:4:1:1", 0), 255), Options{Adaptive: true})
	for _, sw := range w.switches() {
		all := fabric.PortGroups{Masks: []uint64{1<<sw.NumPorts - 1}, Table: make(fabric.Table, len(sw.LFT))}
		w.add(&events.PortGroupsHeld{PortGroups: all.Diff(sw.Ref(), sw.PortGroups)})
	}
	if r := w.check(); r.CreditLoops == nil || r.ForwardingLoops == nil || r.Unreachable == 0 {
		t.Fatalf("the planted groups pass: %+v", r)
	}
	plan := w.plan(Intent{})
	w.write(&Plan{Stages: plan.Stages[:1]})
	w.wantSound()
	if w.settle(Intent{}); !w.hasGroups() {
		t.Error("no groups came back")
	}
}

func TestFaultsWithGroups(t *testing.T) {
	for seed, c := range []struct {
		spec string
		lmc  mad.LMC
		room uint8
	}{
		{"ft2:8", 1, 255}, {"ft3:4:4", 0, 255}, {"ft3:6:2", 0, 2}, {"torus:3:3:2:1", 0, 255}, {"torus:4:4:1:1", 1, 1},
		{"dragonfly:4:1:1", 0, 255}, {"random:16:4:2", 0, 3}, {"random:12:6:1", 0, 255},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			w := bringUp(t, withGroups(load(t, c.spec, c.lmc), c.room), Options{Adaptive: true})
			if !w.hasGroups() {
				t.Fatal("there are no groups to test")
			}
			w.weather(seed, 60)
			for _, sw := range w.switches() {
				if len(sw.PortGroups.Masks) > int(c.room) {
					t.Errorf("%v has %d groups", sw.Ref(), len(sw.PortGroups.Masks))
				}
			}
		})
	}
}
