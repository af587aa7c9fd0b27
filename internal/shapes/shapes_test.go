package shapes_test

import (
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
)

// diameter is the most hops between two switches, or -1 if some are apart.
func diameter(f *fabric.Fabric) (most int) {
	for start := range f.Nodes() {
		if !start.IsSwitch() {
			continue
		}
		hops := map[*fabric.Node]int{start: 0}
		for queue := []*fabric.Node{start}; len(queue) > 0; queue = queue[1:] {
			for _, p := range queue[0].Links() {
				next := f.Node(p.Peer.Node)
				if _, seen := hops[next]; !seen && next.IsSwitch() {
					hops[next], queue = hops[queue[0]]+1, append(queue, next)
					most = max(most, hops[next])
				}
			}
		}
		if len(hops) != f.Census().Switches {
			return -1
		}
	}
	return most
}

func TestShapes(t *testing.T) {
	for spec, want := range map[string][4]int{ // switches, hosts, links and diameter
		"ft2:8":           {12, 32, 64, 2},
		"ft2:48:12":       {18, 288, 576, 2},
		"ft3:8:8":         {80, 128, 384, 4},
		"ft3:8:4":         {40, 64, 192, 4},
		"FT3:8:3":         {40, 48, 144, 4},
		"torus:5:2:1:3":   {10, 30, 45, 3},
		"torus:4:4:4:1":   {64, 64, 256, 6},
		"random:9:2:2":    {9, 18, 27, 4},
		"dragonfly:4:2:2": {36, 72, 72 + 9*6 + 9*8/2, 3},
	} {
		f, err := shapes.Load(spec)
		if err != nil {
			t.Fatal(err)
		}
		c := f.Census()
		if got := [4]int{c.Switches, c.Adapters, c.Links, diameter(f)}; got != want || !f.Node(1).IsHost() || f.MaxLID() != 0 {
			t.Errorf("%s: got %v, want %v, a host first and no LIDs", spec, got, want)
		}
	}
}

func TestBadShapes(t *testing.T) {
	for spec, want := range map[string]string{
		"ft2:255":                         "cannot have 255 ports",
		"ft2:8:9":                         "cannot have 9 leaves",
		"ft3:8:0":                         "cannot have 0 pods",
		"ft3:254:254":                     "which is the limit",
		"torus:4:4:4:250":                 "255 ports",
		"torus:1:1:0:1":                   "1 or more",
		"torus:4294967296:4294967296:1:1": "which is the limit",
		"random:1:2:2":                    "2 switches or more",
		"dragonfly:100:1:20":              "which is the limit",
		"ft2:many":                        "not a number",
		"ft2:4:4:4":                       "neither a file nor a shape",
		"absent":                          "no such file",
	} {
		if _, err := shapes.Load(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", spec, err, want)
		}
	}
}

func TestAFileWinsOverAShape(t *testing.T) {
	t.Chdir(strings.TrimSuffix(testenv.File(t, "ft2:8", `Switch 8 "alone"`), "ft2:8"))
	if f, err := shapes.Load("ft2:8"); err != nil || f.Node(1).Name != "alone" {
		t.Errorf("got %v", err)
	}
}
