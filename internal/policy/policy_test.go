package policy

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestGroups(t *testing.T) {
	f, err := shapes.Generate("ft2:4")
	if err != nil {
		t.Fatal(err)
	}
	third := f.Node(f.Match("node00003")[0].Node)
	for want, g := range map[string]Group{
		"node00001 node00002 node00005": {Names: []string{"NODE0000[1-2,5]"}},
		"node00007":                     {Names: []string{"n?de*7", "node00006:2"}},
		"node00002 node00003":           {Names: []string{"leaf1:[1-4]"}},
		"spine0 spine1":                 {Members: []Member{{Group: "other"}}},
		"node00003":                     {Nodes: []mad.GUID{third.GUID}},
		"leaf3 node00003":               {Members: []Member{{Ports: Only(uint64(third.Ports[1].GUID))}}, Names: []string{"leaf3"}},
	} {
		p, err := New(Spec{Groups: map[string]Group{"g": g, "other": {Names: []string{"spine*"}}}})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for n := range f.Nodes() {
			for num := range n.EndPorts() {
				if p.InGroup(f, n.End(num), "g") {
					got = append(got, n.Name)
				}
			}
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%+v has %v, and not %s", g, got, want)
		}
	}
}

func TestGlobsAgreeWithTheLibrary(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	word := func(letters string) (text string) {
		for range r.IntN(7) {
			text += string(letters[r.IntN(len(letters))])
		}
		return text
	}
	for range 20_000 {
		glob, name := word("ab*?"), word("ab")
		if want, _ := path.Match(glob, name); globMatch(glob, name) != want {
			t.Fatalf("%q on %q should give %v", glob, name, want)
		}
	}
}

func TestIndexesStayPut(t *testing.T) {
	const capacity = 6
	r := rand.New(rand.NewPCG(1, 1))
	var held []mad.PKey
	for range 5000 {
		keys := []mad.PKey{0x7fff}
		for key := range mad.PKey(8) {
			if r.IntN(2) == 0 {
				keys = append(keys, key+1|mad.PKey(r.IntN(2))<<15)
			}
		}
		table, left := Place(held, keys, capacity)
		if again, _ := Place(table, keys, capacity); len(Filter(table)) != len(keys)-left || left != max(len(keys)-capacity, 0) || !slices.Equal(again, table) {
			t.Fatalf("%v and %v give %v, leaving %d, and then %v", held, keys, table, left, again)
		}
		between := Revoke(held, table)
		for i, key := range held {
			stays := key != 0 && slices.ContainsFunc(keys, func(k mad.PKey) bool { return k.Partition() == key.Partition() })
			if stays && (table[i].Partition() != key.Partition() || between[i] != key&table[i]) || !stays && between[i] != 0 {
				t.Fatalf("%v and %v give %v, by way of %v", held, keys, table, between)
			}
		}
		held = table
	}
}

func TestGroupsTakeTheirLevels(t *testing.T) {
	level := func(sl mad.SL) *mad.SL { return &sl }
	p, err := New(Spec{
		Partitions: []Partition{
			{Name: "a", PKey: 1, IPoIB: &Multicast{MTU: mad.MTU4096, Rate: 16}, SL: level(2)},
			{Name: "b", PKey: 2, IPoIB: &Multicast{}},
		},
		QoS: &QoS{Rules: []Rule{{Services: []Range{Only(1)}, SL: level(7)}, {PKeys: []Range{Only(0x8002)}, SL: level(3)}}},
	})
	var got string
	for _, g := range p.PermanentGroups() {
		got += fmt.Sprintln(g.MGID, g.MTU, g.Rate, g.SL)
	}
	if want := "ff12:401b:8001::ffff:ffff 4096 100 Gb/s 2\nff12:401b:8002::ffff:ffff 2048 10 Gb/s 3\n"; err != nil || got != want {
		t.Errorf("%s%v", got, err)
	}
}

func TestLayersLeaveQoSTwoLevels(t *testing.T) {
	spec := Spec{QoS: &QoS{Tables: Tables{High: []Weight{{VL: 1, Weight: 9}}}}}
	for vls, want := range map[mad.VLs]string{
		mad.VLs1:  "[0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0] [{0 9} {0 0} {0 0}]",
		mad.VLs4:  "[0 1 0 1 0 1 0 1 2 3 2 3 2 3 2 3] [{2 9} {3 9} {0 0}]",
		mad.VLs15: "[0 1 2 3 0 1 2 3 4 5 6 7 4 5 6 7] [{4 9} {5 9} {6 9}]",
	} {
		if l := spec.LayeredLanes(mad.Switch, 1, vls, true); fmt.Sprint(l.SLToVL, l.High[:3]) != want {
			t.Errorf("on %v: %v %v", vls, l.SLToVL, l.High[:3])
		}
	}
	for fault, q := range map[string]QoS{
		"":           {Rules: []Rule{{SL: new(mad.SL(8))}}},
		"rule 1":     {Rules: []Rule{{SL: new(mad.SL(1))}}},
		"sl2vl":      {Adapters: Tables{SLToVL: make([]uint, 16)}},
		"change 2:1": {Tables: Tables{Low: []Weight{{VL: 2, Weight: 1}}}},
	} {
		p, _ := New(Spec{QoS: &q})
		if err := p.FitsLayers(); (err == nil) != (fault == "") || !strings.Contains(fmt.Sprint(err), fault) {
			t.Errorf("for %q: %v", fault, err)
		}
	}
}
