package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/transport/mad"
)

// omniPathTree has node00001 allowed to manage, node00002 a target, and the links of node00003 narrow.
func omniPathTree(t *testing.T) *fabric.Fabric {
	shape, err := shapes.Generate("ft2:4")
	if err != nil {
		t.Fatal(err)
	}
	f := fabric.New()
	for _, body := range shape.Checkpoint() {
		switch e := body.(type) {
		case *events.NodeFound:
			e.Dialect, e.EnhancedPort0 = mad.OmniPath, e.Type == mad.Switch
		case *events.PortDescribed:
			if e.ManagementAllowed = e.Port.Name == "node00001"; e.Port.Name == "node00002" {
				e.Capabilities |= mad.CapDeviceManagement
			}
		case *events.LinkUp:
			if e.Width, e.Widest = mad.Width4x, mad.Width4x; e.A.Name == "node00003" || e.B.Name == "node00003" {
				e.Width = mad.Width3x
			}
		}
		if err := f.Add(body); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

func TestOmniPathKeys(t *testing.T) {
	f := omniPathTree(t)
	all := func(as Membership) []Grant { return []Grant{{Member{Group: All}, as}} }
	targets := []Grant{{Member{Group: Targets}, Full}}
	end := func(name string) fabric.End {
		for num := range f.Node(f.Match(name)[0].Node).EndPorts() {
			return f.Node(f.Match(name)[0].Node).End(num)
		}
		return fabric.End{}
	}
	// The tables are those of the manager, a port that may manage, one that may not, and a switch.
	for want, partitions := range map[string][]Partition{
		"[8001 7fff ffff] [8001 7fff ffff] [8001 7fff] [8001 7fff ffff]": nil,
		"[0 7fff ffff] [0 7fff] [0 7fff] [0 7fff ffff]":                  {{PKey: Default, Members: all(Limited)}},
		"[0 7fff ffff] [0 7fff ffff] [0 7fff] [0 7fff ffff]":             {{PKey: Default, Members: all(Full), IPoIB: &Multicast{}}, {PKey: 5, Members: targets}},
		"[0 7fff ffff] [0 7fff ffff] [8005 7fff] [0 7fff ffff]":          {{PKey: 5, Members: targets, Secured: new(false)}},
		"[9 7fff ffff 8002] [9 7fff ffff 8002] [9 7fff 0 8002] [9 7fff ffff 8002]": {
			{PKey: 2, Members: all(Full)}, {PKey: 9, Members: all(Limited), First: []Member{{Group: All}}},
		},
	} {
		p, err := New(Spec{Partitions: partitions})
		if err != nil {
			t.Fatal(err)
		}
		v := p.On(f, f.Port(end("node00000")).GUID)
		var got []string
		for _, name := range []string{"node00000", "node00001", "node00002", "leaf0"} {
			table, _ := v.Place([]mad.PKey{0x8001, 0x7fff, 0xffff}, v.PKeys(end(name)), 16)
			var keys []uint16
			for _, key := range table {
				keys = append(keys, uint16(key))
			}
			got = append(got, fmt.Sprintf("%x", keys))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
		if groups := v.PermanentGroups(); (partitions == nil) != (len(groups) == 1) || partitions == nil && (groups[0].PKey != 0x8001 || groups[0].Rate.Mbps() != 25_000) {
			t.Errorf("%s: the groups are %v", want, groups)
		}
	}
}

func TestOmniPathLinks(t *testing.T) {
	for floor, want := range map[string]int{"": 1, "widest 25G": 1, "3x": 0} {
		var spec Spec
		if err := spec.Links.Hosts.UnmarshalText([]byte(floor)); err != nil {
			t.Fatal(err)
		}
		p, _ := New(spec)
		if text, _ := spec.Links.Hosts.MarshalText(); string(text) != floor || len(p.On(omniPathTree(t), 0).Offences()) != want {
			t.Errorf("%q is written %q, and finds %v", floor, text, p.On(omniPathTree(t), 0).Offences())
		}
	}
	d := DroppedLanes{Switches: new(uint8(3))}
	if got := [...]mad.STLWidths{d.Widths(false, mad.Width4x), d.Widths(true, mad.Width4x), d.Widths(true, mad.Width2x)}; got != [...]mad.STLWidths{0b1100, 0b1111, 0b0011} {
		t.Errorf("widths %b", got)
	}
	if got := (&QoS{Preemption: []uint{0, 1, 9, 5}}).preempts(mad.SLToVLTable{0, 1, 2, 3}); got != [dropLane]uint32{0, 0, 0b1010, 0b10} {
		t.Errorf("matrix %b", got)
	}
}
