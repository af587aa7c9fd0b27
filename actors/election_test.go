package actors_test

import (
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

func withPriority(priority, elevated uint8) actors.Config {
	config := usual
	config.Priority, config.ElevatedPriority = priority, elevated
	return config
}

// requireMaster lets time pass, then requires that every port names the first manager, and that the others stand by.
func requireMaster(within time.Duration, master *simtest.Manager, others ...*simtest.Manager) {
	w := master.World
	w.T.Helper()
	w.Loop.RunFor(within)
	for _, other := range others {
		if phase := other.Status().Phase; phase != "standing by" {
			w.T.Fatalf("the manager on %s is %s (%v)", other.Port.Name(), phase, other.Err)
		}
	}
	for n := range master.Port.Snapshot().Nodes() {
		for num := range n.EndPorts() {
			if info, _ := w.PortInfo(n.GUID, num); info.MasterSMLID != master.Port.PortInfo().LID {
				w.T.Fatalf("%v names LID %d, not the manager on %s, which is %s", n.Ref(), info.MasterSMLID, master.Port.Name(), master.Status().Phase)
			}
		}
	}
	master.Settle()
	master.RequireSound()
}

// forbidDisturbance fails the test if a route is written, or a link or a LID changes.
func forbidDisturbance(w *simtest.World) {
	before := w.Snapshot()
	w.OnSet(func(write sim.Write) {
		now := w.Snapshot()
		for num, p := range now.ByGUID(write.Node).EndPorts() {
			if write.Attribute == mad.AttrLFT || now.Census() != before.Census() || p.LID != before.ByGUID(write.Node).Ports[num].LID {
				w.T.Errorf("%+v disturbed the fabric", write)
			}
		}
	})
}

func TestOfTwoManagersStartedTogetherOneWrites(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	low, high := w.Start("", nil, usual), w.Start("node00020", nil, withPriority(1, 0))
	if requireMaster(time.Second, high, low); low.Status().SMPs.Sets > 0 {
		t.Errorf("the lesser made %d Sets", low.Status().SMPs.Sets)
	}
	if w.Loop.RunFor(5 * time.Second); len(high.Managers()) != 2 || high.Managers()[1].State != mad.SMStandby {
		t.Errorf("the master has seen %v", high.Managers())
	}
}

func TestFailoverAndFailback(t *testing.T) {
	for _, elevated := range []uint8{0, 9} {
		w := simtest.New(t, tree, 1, slow)
		first := w.BringUp(withPriority(5, 0))
		second := w.Start("node00020", nil, withPriority(1, elevated))
		requireMaster(3*time.Second, first, second)
		forbidDisturbance(w)

		log := first.Crash()
		requireMaster(1500*time.Millisecond, second)
		if times, _ := w.Reregistrations(w.GUID("node00009"), 1); times != 2 {
			t.Errorf("a host has been asked to reregister %d times in all", times)
		}
		if first = w.Start("", log, withPriority(5, 0)); elevated > 5 {
			requireMaster(time.Minute, second, first)
		} else {
			requireMaster(4*time.Second, first, second)
		}
	}
}

func TestPlannedHandoverIsNotUndone(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	first := w.BringUp(withPriority(5, 0))
	if _, err := first.Do(actors.Command{Verb: actors.Handover}); err == nil {
		t.Error("it handed over to no one")
	}
	second := w.Start("node00020", nil, usual)
	requireMaster(3*time.Second, first, second)
	forbidDisturbance(w)
	for range 2 {
		_, err := first.Do(actors.Command{Verb: actors.Handover})
		w.Must(err)
		requireMaster(20*time.Millisecond, second, first)
		requireMaster(time.Minute, second, first)
		first, second = second, first
	}
	first.Crash()
	requireMaster(2*time.Second, second)
}

func TestLossCausesNoFailover(t *testing.T) {
	w := simtest.New(t, tree, 1, sim.Options{Latency: time.Millisecond, QueueDepth: 2, Loss: 0.05})
	first := w.BringUp(withPriority(5, 0))
	second := w.Start("node00020", nil, usual)
	if requireMaster(time.Hour, first, second); second.Status().SMPs.Sets > 0 {
		t.Errorf("the standby wrote, after %v", simtest.Of[*events.RoleChanged](second.Log.Events))
	}
}

func TestEachHalfGetsAMasterAndTheRejoinOne(t *testing.T) {
	for seed := range uint64(10) {
		w := simtest.New(t, "torus:8:1:1:2", seed, sim.Options{Latency: time.Millisecond, Loss: 0.1, TrapLoss: 0.5})
		late := []string{"node00002", "node00009"}
		for _, name := range late {
			w.Must(w.Kill(w.GUID(name)))
		}
		first := w.BringUp(withPriority(uint8(seed%2*2), 0))
		second := w.Start("node00008", nil, withPriority(1, 0))
		w.Loop.RunFor(10 * time.Second)
		for _, sw := range []string{"sw2", "sw6"} {
			w.Must(w.Unlink(w.GUID(sw), 4))
		}
		w.Loop.RunFor(30 * time.Second)
		for _, name := range late {
			w.Must(w.Revive(w.GUID(name)))
		}
		w.Loop.RunFor(30 * time.Second)
		if a, b := lidOf(w, late[0]), lidOf(w, late[1]); a == 0 || a != b {
			t.Fatalf("seed %d: the halves gave their new hosts LIDs %d and %d, which should clash", seed, a, b)
		}
		before := map[string]mad.LID{}
		for n := range w.Model.Nodes() {
			if n.IsHost() {
				before[n.Name] = lidOf(w, n.Name)
			}
		}
		for _, sw := range []string{"sw2", "sw6"} {
			w.Must(w.Relink(w.GUID(sw), 4))
		}
		if seed%2 == 0 {
			first, second = second, first
		}
		requireMaster(time.Minute, first, second)
		moved := 0
		for name, lid := range before {
			if lidOf(w, name) != lid {
				moved++
			}
		}
		if moved != 1 {
			t.Errorf("seed %d: %d LIDs moved", seed, moved)
		}
	}
}

// A silent host makes the discovery last.
func TestAManagerThatStartsDuringDiscoveryIsHeard(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	w.BringUp(usual).Crash()
	w.Must(w.Silence(w.GUID("node00009"), true))
	w.OnSet(func(write sim.Write) { t.Fatalf("it wrote %+v", write) })
	low := w.Start("", nil, usual)
	w.Loop.RunFor(100 * time.Millisecond)
	late := pose(w, "node00021", mad.SMInfo{State: mad.SMDiscovering, Priority: 1, SMKey: 1})
	ask, header := mad.SMP(make([]byte, mad.Size)), mad.NewHeader(mad.ClassSubnLID, mad.Get, mad.AttrSMInfo, 0)
	header.Encode(ask)
	late.info.Encode(ask.Data())
	w.Loop.Do(func() {
		w.Must(late.Send(transport.Packet{Address: transport.Address{LID: low.Port.PortInfo().LID}, MAD: ask}))
	})
	if w.Loop.RunFor(5 * time.Second); low.Status().Phase != "standing by" {
		t.Errorf("it is %s", low.Status().Phase)
	}
}

func TestARivalWhoseGUIDChangedIsHeard(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	leaf, host := w.GUID("leaf5"), w.GUID("node00020")
	uplinks := func(change func(mad.GUID, uint8) error) {
		for port := range uint8(4) {
			w.Must(change(leaf, 5+port))
		}
	}
	uplinks(w.Unlink)
	w.Must(w.SetGUID(host, host+1<<40))
	low, high := w.Start("", nil, usual), w.Start("node00020", nil, withPriority(1, 0))
	w.Loop.RunFor(time.Second)
	w.Must(w.SetGUID(host, host))
	uplinks(w.Relink)
	requireMaster(20*time.Second, high, low)
}
