package actors_test

import (
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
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
