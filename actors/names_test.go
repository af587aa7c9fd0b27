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

func TestANewNameMapMovesHostsBetweenPartitions(t *testing.T) {
	w := simtest.New(t, "ft2:4", 1, sim.Options{})
	c := governed(t, `
groups: {gpus: {names: "gpu*"}}
partitions: [{name: open, pkey: 0x10, secured: false, members: gpus=full}]
`)
	first, second := w.GUID("node00003"), w.GUID("node00004")
	c.Names = map[mad.GUID]string{first: "gpu1"}
	m := w.BringUp(c)
	if m.Rename(c.Names) || !m.Rename(map[mad.GUID]string{second: "gpu2"}) {
		t.Error("it cannot tell a new map from the old")
	}
	m.Settle()
	if changes := fmt.Sprint(simtest.Of[*events.NodeChanged](m.News())); changes != "[gpu1 is now called node00003 node00004 is now called gpu2]" {
		t.Errorf("the changes are %s", changes)
	}
	if f := w.Snapshot(); len(f.ByGUID(first).Ports[1].PKeys) != 1 || len(f.ByGUID(second).Ports[1].PKeys) != 2 {
		t.Errorf("they hold %v and %v", f.ByGUID(first).Ports[1].PKeys, f.ByGUID(second).Ports[1].PKeys)
	}
	m.RequireSound()
}
