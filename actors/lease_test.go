package actors_test

import (
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

// On the largest fabrics, one turn of the loop on a busy machine is such a pause. The manager is in a switch, whose own ports take long to write.
func TestAPauseAmidWritesCostsNoDevice(t *testing.T) {
	for pauseAt := 1; pauseAt < 400; pauseAt += 23 {
		w := simtest.New(t, tree, 1, slow)
		m, writes := w.NewTeam("spine1").Start(0, nil, governed(t, tenants("node0000*", "node0001*"))), 0
		w.OnSet(func(sim.Write) {
			if writes++; writes == pauseAt {
				m.Pause(3 * time.Second)
			}
		})
		w.Loop.RunFor(5 * time.Second)
		m.Settle()
		m.RequireSound()
		if smps := m.Status().SMPs; writes < pauseAt || smps.Timeouts+smps.Dropped > 0 {
			t.Errorf("paused at write %d of %d, it gave up on %d SMPs and dropped %d", pauseAt, writes, smps.Timeouts, smps.Dropped)
		}
	}
}

func TestWritesOfAnEarlierTermAreNeverSent(t *testing.T) {
	team, first, second := warmPair(t, usual, usual)
	w, paused := team.World, false
	w.OnSet(func(write sim.Write) {
		if !paused && write.Attribute == mad.AttrSLToVLTable {
			paused = true
			first.Pause(5 * time.Second)
		}
	})
	first.Enter(func() { first.Apply(simtest.Configuration(t, "qos: {}"), "", false, func(*policy.Changes, error) {}) })
	if !w.Loop.RunUntil(10*time.Second, func() bool { return first.Status().Phase == "standing by" }) {
		t.Fatalf("it is %s", first.Status().Phase)
	}
	w.OnSet(func(write sim.Write) {
		if write.From == first.Port.Node() && write.Attribute != mad.AttrPortInfo && first.Status().Phase == "checking for other managers" {
			t.Errorf("it wrote %+v before it had read the fabric", write)
		}
	})
	w.Loop.Do(func() {
		second.Execute(actors.Command{Verb: actors.Handover, Force: true}, func(actors.Outcome, error) {})
	})
	requireMaster(10*time.Second, first, second)
}
