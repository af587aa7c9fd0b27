package check_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/check"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/transport/mad"
)

func plan(t *testing.T, rows ...string) check.Options {
	files, err := formats.Load(testenv.File(t, "plan", "#StartDevice,StartPort,EndDevice,EndPort,LinkType\n"+strings.Join(rows, ",Data\n")+",Data\n"))
	if err != nil {
		t.Fatal(err)
	}
	return check.Options{Plan: files.Plan}
}

// trunks is a plan of ft2:4's cables between switches, each from both ends.
func trunks(t *testing.T) check.Options {
	var rows []string
	for leaf := range 4 {
		for spine := range 2 {
			a, b := fmt.Sprintf("LEAF%d,Port %d", leaf, spine+3), fmt.Sprintf("SPINE%d,Port %d", spine, leaf+1)
			rows = append(rows, a+","+b, b+","+a)
		}
	}
	return plan(t, rows...)
}

func TestCablingPlan(t *testing.T) {
	l := shape(t, "ft2:4")
	l.rename("leaf0", "MF0;leaf0:MQM8700/U1")
	if report := l.check(trunks(t)); report.Planned != 8 || len(report.Faults) > 0 {
		t.Fatal(report)
	}
	l.unplug("leaf1:3", "leaf1:4", "leaf2:4", "leaf3:1", "leaf3:2", "leaf3:3", "leaf2:1")
	l.plug("leaf1:3", "spine1:2")
	l.plug("leaf1:4", "spine0:2")
	l.plug("leaf3:1", "spine0:4")
	l.plug("leaf3:2", "leaf2:1")
	expect(t, l.check(trunks(t)).Faults,
		"missing-cable: LEAF2 Port 4 to SPINE1 Port 3 is missing",
		"miswired-cable: SPINE0 Port 4 goes to leaf3 port 1, and should go to LEAF3 Port 3",
		"swapped-cables: LEAF1 Port 3 should go to SPINE0 Port 2, and LEAF1 Port 4 to SPINE1 Port 2, but each goes to the other's",
		"extra-cable: leaf2 port 1 to leaf3 port 2 is not in the plan")
}

func TestWaysToNameAPort(t *testing.T) {
	l := shape(t, "ft2:4")
	for old, name := range map[string]string{
		"node00000": "host mlx5_0", "node00001": "host mlx5_1", "spine0": "MF0;big:CS7500/L01/U1", "spine1": "MF0;big:CS7500/L02/U1",
	} {
		l.rename(old, name)
	}
	expect(t, l.check(plan(t, "HOST,HOST MLX5_0,leaf0,1", "host,mlx5_1,leaf0,P2")).Faults)
	expect(t, l.check(plan(t, "host,Port 1,leaf0,Port 2", "leaf0,Port 1,host,Port 1")).Faults)
	expect(t, l.check(plan(t, "leaf0,Port 1/2/1,big,Blade 01_Port 1/1", "leaf0,Port 1/2/2,big,Blade 02_Port 1/2")).Faults[:1],
		"leaf0 Port 1/2/2 goes to MF0;big:CS7500/L02/U1 port 1, and should go to big Blade 02_Port 1/2")
	expect(t, l.check(plan(t, "leaf0,Port 9,ghost,Port 1", "leaf1,Port 1,ghost,Port 2")).Faults, "ghost Port 1 was not found", "leaf1 Port 1 goes to node00002")
	for want, rows := range map[string][]string{
		"line 3: the plan joins leaf0 Port 3 to both": {"leaf0,Port 3,leaf1,Port 1", "leaf0,Port 3,leaf1,Port 2"},
		`"21.0" is not a port`:                        {"leaf0,21.0,leaf1,1"},
		`"1e1" is not a port`:                         {"leaf0,1,leaf1,1e1"},
		`"-1" is not a port`:                          {"leaf0,-1,leaf1,1"},
		`"0x3" is not a port`:                         {"leaf0,0x3,leaf1,1"},
		`"1 000" is not a port`:                       {"leaf0,1 000,leaf1,1"},
		`"P3.5" is not a port`:                        {"leaf0,P3.5,leaf1,1"},
		`"2-Jan" is not a port`:                       {"leaf0,2-Jan,leaf1,1"},
		`"NaN" is not a port`:                         {"leaf0,NaN,leaf1,1"},
		`line 2: "Port 3/1" is not a port`:            {"leaf0,Port 3/1,leaf1,Port 1"},
		"the fabric has none of the plan's devices":   {"here,Port 1,there,Port 1"},
	} {
		if _, err := check.Fabric(l.Model, plan(t, rows...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// A design names the chips of a chassis, which the fabric does not: they are found by their cables.
func TestDesignAsPlan(t *testing.T) {
	design, _ := read(t, "../formats/testdata/box.topo")
	var net strings.Builder
	if err := formats.WriteIBNetDiscover(&net, design.Fabric); err != nil {
		t.Fatal(err)
	}
	text := strings.NewReplacer("rack7/leaf1/U1", "chip", "rack7/leaf2/U1", "chip", "rack7/U9", "chip", "node1/U1", "node1 HCA-1", "node2/U1", "node9 mlx5_0", "4xSDR", "4xDDR").Replace(net.String())
	l, _ := read(t, testenv.File(t, "net", text))
	report := l.check(check.Options{Design: design.Model})
	expect(t, report.Faults)
	expect(t, report.Warnings, "other-device: node9 mlx5_0 stands where the plan has node2/U1")

	l, _ = read(t, testenv.File(t, "net", strings.ReplaceAll(text, "4xDDR", "4xSDR")))
	l.unplug("node1:2")
	expect(t, l.check(check.Options{Design: design.Model}).Faults,
		"missing-cable: node1/P2 (node1/U1 port 2) to rack7/L2/W (rack7/leaf2/U1 port 2) is missing", "runs at 4x SDR, but the plan says 4x DDR")
}

func TestDiff(t *testing.T) {
	before := shape(t, "ft2:4").routed("")
	before.Fabric = before.Snapshot()
	l := lab{t, &formats.Model{Fabric: before.Fork()}}
	expect(t, check.Diff(before.Model, l.Model).Changes)
	expect(t, check.Diff(shape(t, "ft2:4").Model, l.Model).Changes)

	l.unplug("leaf0:1", "leaf0:2", "leaf1:3", "leaf2:1", "leaf3:4")
	for _, host := range []string{"node00000", "node00001"} {
		l.add(&events.NodeLost{OnNode: events.OnNode{Node: l.Node(l.at(host).Node).Ref()}})
	}
	for guid, name := range map[mad.GUID]string{7: "spare", 8: "loose"} {
		l.add(&events.NodeFound{OnNode: events.OnNode{Node: events.Node{GUID: guid, Name: name}}, Hardware: events.Hardware{Type: mad.Adapter, NumPorts: 1}})
	}
	l.plug("leaf0:1", "spare:1")
	l.plug("leaf1:3", "node00004:1")
	l.plugAt("leaf3:4", "spine1:4", mad.Width1x, mad.SDR)
	l.rename("spine0", "top")
	l.add(&events.LIDAssigned{PortGUID: l.Port(l.at("node00007:1")).GUID, LID: 100})
	l.add(&events.RoutesFound{Routes: events.Routes{OnNode: events.OnNode{Node: l.Node(l.at("top").Node).Ref()}}})
	changes := check.Diff(before.Model, l.Model).Changes
	expect(t, changes[:9], "node-replaced: spare (0x0000000000000007) stands where node00000", "node-removed: adapter node00001",
		"lid-changed: node00007 port 1 had LID", "node-renamed: spine0 is now top", "node-added: adapter loose",
		"link-removed: node00001 port 1 to leaf0 port 2", "link-removed: leaf1 port 3 to spine0 port 2",
		"link-moved: node00004 port 1 went to leaf2 port 1, and goes to leaf1 port 3", "link-changed: leaf3 port 4 to spine1 port 4 ran at 4x HDR, and runs at 1x SDR")
	expect(t, changes[13:14], "routes-changed: top sends 12 of 12 LIDs another way")
}

func TestNodesWithNothingToTellThemApart(t *testing.T) {
	l, _ := read(t, testenv.File(t, "net", "Hca 1 \"a\" # \"spare\"\n\nHca 1 \"b\" # \"spare\"\n"))
	expect(t, check.Diff(l.Model, l.Model).Changes)
}

// However cables are shuffled, each port whose peer changed is in a finding, and no other is.
func TestEveryMovedCableIsFound(t *testing.T) {
	for seed := range uint64(200) {
		random, before, l := rand.New(rand.NewPCG(seed, 0)), shape(t, "torus:3:2:1:1"), shape(t, "torus:3:2:1:1")
		var loose []string
		for a, b := range before.Links() {
			if random.IntN(3) == 0 {
				l.unplug(l.Ref(a).String())
				loose = append(loose, l.Ref(a).String(), l.Ref(b).String())
			}
		}
		random.Shuffle(len(loose), func(i, j int) { loose[i], loose[j] = loose[j], loose[i] })
		for i := 0; i < len(loose); i += 2 {
			if random.IntN(4) > 0 {
				l.plug(loose[i], loose[i+1])
			}
		}
		named := map[fabric.End]bool{}
		for _, f := range l.check(check.Options{Design: before.Model}).Faults {
			for _, p := range f.Ports {
				if at, _ := l.Find(p); strings.Contains(f.Kind, "cable") {
					named[at] = true
				}
			}
		}
		for a, b := range before.Links() {
			if changed := l.Port(a).Peer != b; named[a] != changed || named[b] != changed {
				t.Fatalf("seed %d: %v changed %t, but:\n%v", seed, l.Ref(a), changed, l.check(check.Options{Design: before.Model}))
			}
		}
	}
}

func TestWhatIf(t *testing.T) {
	l := shape(t, "ft2:4")
	lose := func(losses ...string) *check.Impact {
		t.Helper()
		impact, err := check.WhatIf(l.Model, losses, routing.Options{})
		if err != nil {
			t.Fatal(err)
		}
		return impact
	}
	if i := lose("spine0"); len(i.CutOff) > 0 || len(i.Slowed) != 4 || i.Broken == 0 || i.Repair.Moved == 0 ||
		i.After.Bisection >= i.Before.Bisection || i.After.MostRoutes != 2*i.Before.MostRoutes {
		t.Error(i)
	}
	if text := lose("leaf1:3").String(); !strings.Contains(text, "Nothing is cut off.\nSlowed: leaf1, with 2 hosts, has 200 of its 400 Gb/s") {
		t.Error(text)
	}
	if i := lose("leaf1:3", "spine1", "spine1:2"); fmt.Sprint(i.CutOff) != "[leaf1 port 0 node00002 port 1 node00003 port 1]" || i.After.Hosts != 6 {
		t.Error(i)
	}
	if l.Census().Links != 16 || l.Routed() {
		t.Error("the fabric itself changed")
	}
	l.unplug("leaf0:1")
	if _, err := check.WhatIf(l.Model, []string{"leaf0:1"}, routing.Options{}); err == nil || !strings.Contains(err.Error(), "no cable to lose") {
		t.Error(err)
	}
}
