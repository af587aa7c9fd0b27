package main

import (
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestSharesAFabricWithOPAFM(t *testing.T) {
	t.Parallel()
	s := servetest.Serve(t, "ft2:6", sim.Options{Dialect: mad.OmniPath})
	held := func() (f *fabric.Fabric) {
		s.Do(func(sim *sim.Fabric) { f = sim.Snapshot() })
		return f
	}
	fm := s.OPAFM("", "Shared/Priority=5")
	before := held()
	weft := startDaemon(t, "run", "--ibsim", s.Name, "--node", "node00009", "--priority", "3")
	weft.await("this manager is standby")
	fm.Stop()
	weft.await("adds 0, moves 0 and withdraws 0")
	weft.await("SUBNET UP")
	for n := range before.Nodes() {
		if now := held().ByGUID(n.GUID); string(now.LFT) != string(n.LFT) || now.Ports[1].LID != n.Ports[1].LID {
			t.Errorf("taking over changed a LID or a route of %v", n.Ref())
		}
	}

	config, err := rig.OPAFMConfig("Shared/Priority=1")
	if err == nil {
		fm, err = rig.StartOPAFM(s.Program("", rig.OPAFMProgram), config)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(fm.Stop)
	weft.shows("priority 1: standby", "status")
	if log := fm.Log(); strings.Contains(log, "to MASTER") || strings.Contains(log, "SM_Key") {
		t.Errorf("opa-fm does not take Weft for the master:\n%s", log)
	}
}
