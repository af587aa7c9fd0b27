package fabric_test

import (
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/shapes"
)

func TestAForkWithoutTablesTakesNoneAndLeavesItsParents(t *testing.T) {
	f, err := shapes.Load("ft2:4")
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := f.Lookup("leaf0")
	if err != nil {
		t.Fatal(err)
	}
	written := &events.RoutesWritten{Routes: events.Routes{
		OnNode: events.OnNode{Node: f.Node(leaf.Node).Ref()}, Size: 2, Runs: []events.Run{{Ports: []byte{1, 2}}},
	}}
	if err := f.Add(written); err != nil {
		t.Fatal(err)
	}
	fork := f.WithoutTables()
	if err := fork.Add(written); err != nil || fork.Routed() || !f.Routed() {
		t.Errorf("error %v; the fork has tables: %t; its parent: %t", err, fork.Routed(), f.Routed())
	}
}
