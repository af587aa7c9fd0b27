package actors_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestANameMapNamesAllAndProvesNothing(t *testing.T) {
	w := simtest.New(t, "ft2:4", 1, sim.Options{})
	c := governed(t, `
groups: {gpus: {names: "gpu*"}}
partitions:
- {name: open, pkey: 0x10, secured: false, members: gpus=full}
- {name: closed, pkey: 0x11, members: gpus=full}
`)
	c.Names = map[mad.GUID]string{w.GUID("node00003"): "gpu1", w.GUID("spine1"): "attic"}
	m := w.BringUp(c)
	if keys := w.Snapshot().ByGUID(w.GUID("node00003")).Ports[1].PKeys; len(keys) != 2 || keys[1] != 0x8010 {
		t.Errorf("gpu1 holds %v", keys)
	}
	log := m.Quit()
	for _, e := range log.Events {
		if text := e.Body.String(); strings.Contains(text, "spine1") || strings.Contains(text, "node00003") {
			t.Errorf("event %d says: %s", e.Seq, text)
		}
	}
	if n := log.Fabric().ByGUID(w.GUID("spine1")); n.Name != "attic" || n.Description() != "spine1" {
		t.Errorf("spine1 is called %q, and describes itself as %q", n.Name, n.Description())
	}

	c.Names = map[mad.GUID]string{w.GUID("node00003"): "gpu1"}
	m = w.Start("", log, c)
	m.Settle()
	if changes := fmt.Sprint(simtest.Of[*events.NodeChanged](m.Quit().Events)); changes != "[attic is now called spine1]" {
		t.Errorf("with a shorter map: %s", changes)
	}
}
