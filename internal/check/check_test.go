package check_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/check"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/transport/mad"
)

// lab is a fabric that a test damages.
type lab struct {
	*testing.T
	*formats.Model
}

func shape(t *testing.T, spec string) lab {
	f, err := shapes.Load(spec)
	if err != nil {
		t.Fatal(err)
	}
	return lab{t, &formats.Model{Fabric: f}}
}

func read(t *testing.T, paths ...string) (lab, *formats.Files) {
	t.Helper()
	files, err := formats.Load(paths...)
	if err != nil {
		t.Fatal(err)
	}
	m, err := files.Model()
	if err != nil {
		t.Fatal(err)
	}
	return lab{t, m}, files
}

func (l lab) routed(engine string) lab {
	m, _, err := check.Route(l.Model, 0, routing.Options{Engine: engine})
	if err != nil {
		l.Fatal(err)
	}
	m.Fabric = m.Fork()
	return lab{l.T, m}
}

func (l lab) at(text string) fabric.End {
	l.Helper()
	at, err := l.Lookup(text)
	if err != nil {
		l.Fatal(err)
	}
	return at
}

func (l lab) add(body events.Body) {
	l.Helper()
	if err := l.Add(body); err != nil {
		l.Fatal(err)
	}
}

func (l lab) unplug(ports ...string) {
	for _, port := range ports {
		l.add(&events.LinkDown{OnLink: events.OnLink{A: l.Ref(l.at(port)), B: l.Ref(l.Port(l.at(port)).Peer)}})
	}
}

func (l lab) plugAt(a, b string, width mad.Width, speed mad.Speed) {
	l.add(&events.LinkUp{OnLink: events.OnLink{A: l.Ref(l.at(a)), B: l.Ref(l.at(b))}, Signal: events.Signal{Width: width, Speed: speed}})
}

func (l lab) plug(a, b string) { l.plugAt(a, b, mad.Width4x, mad.HDR) }

func (l lab) rename(old, name string) {
	n := l.Node(l.at(old).Node)
	l.add(&events.NodeChanged{OnNode: events.OnNode{Node: events.Node{GUID: n.GUID, Name: name}}, SystemGUID: n.SystemGUID})
}

// send makes a switch send the packets for an end port out of one of its ports.
func (l lab) send(sw, to string, port uint8) {
	n := l.Node(l.at(sw).Node)
	l.add(&events.RoutesFound{Routes: events.Routes{
		OnNode: events.OnNode{Node: n.Ref()}, Size: len(n.LFT), Runs: []events.Run{{First: l.Port(l.at(to)).LID, Ports: []byte{port}}},
	}})
}

func (l lab) flood(sw string, ports ...int) {
	l.add(&events.MulticastFound{MulticastRoutes: events.MulticastRoutes{
		OnNode: events.OnNode{Node: l.Node(l.at(sw).Node).Ref()}, Entries: []events.MulticastEntry{{MLID: 0xc000, Ports: ports}},
	}})
}

func (l lab) check(o check.Options) *check.Report {
	l.Helper()
	report, err := check.Fabric(l.Model, o)
	if err != nil {
		l.Fatal(err)
	}
	return report
}

// expect wants one finding for each text, which its kind and words must hold.
func expect(t *testing.T, found check.Findings, wants ...string) {
	t.Helper()
	var lines []string
	for _, f := range found {
		lines = append(lines, f.Kind+": "+strings.Join(strings.Fields(f.Text), " "))
	}
	if !slices.EqualFunc(lines, wants, strings.Contains) {
		t.Errorf("got\n  %s\nwant\n  %s", strings.Join(lines, "\n  "), strings.Join(wants, "\n  "))
	}
}

// In ft2:4, leaves have hosts on ports 1 and 2, and spines 0 and 1 on ports 3 and 4. A spine has leaf N on port N+1.

func TestUnicastFaults(t *testing.T) {
	l := shape(t, "ft2:4").routed("")
	if report := l.check(check.Options{Management: true}); report.Routes.Bisection == 0 || len(report.Faults)+len(report.Warnings) > 0 {
		t.Fatal(report)
	}
	l.send("spine0", "leaf3", mad.NoRoute)
	l.send("spine1", "leaf3", mad.NoRoute)
	expect(t, l.check(check.Options{}).Faults)
	expect(t, l.check(check.Options{}).Warnings, "unreachable", "unreachable")
	expect(t, l.check(check.Options{Management: true}).Faults, "has no route", "has no route")

	l.send("leaf0", "node00000:1", 2)
	expect(t, l.check(check.Options{}).Faults, "(node00000 port 1): leaf0 sends it out of port 2, which does not lead there")
	l.send("leaf0", "node00000:1", 3)
	expect(t, l.check(check.Options{}).Faults, "forwarding-loop: packets for LID 7 circle through leaf0 port 3 spine0 port 1")
}

// ring sends everything one way round four switches, each with a host on port 1.
func ring(t *testing.T) lab {
	l := shape(t, "torus:4:1:1:1").routed("")
	for i, onward := range []uint8{2, 3, 3, 3} {
		for j := range 4 {
			if i != j {
				l.send(fmt.Sprint("sw", i), fmt.Sprintf("node%05d:1", j), onward)
			}
		}
	}
	return l
}

// dateline gives each path its destination's lane, which breaks every cycle, or else one lane for all.
type dateline struct{ all uint8 }

func (dateline) SL(_ fabric.End, dst mad.LID) uint8 { return uint8(dst) % 8 }
func (d dateline) VL(_ *fabric.Node, _, _, sl uint8) uint8 {
	if d.all != 0 {
		return d.all
	}
	return sl
}

func TestCreditLoopsByLane(t *testing.T) {
	l := ring(t)
	report := l.check(check.Options{})
	expect(t, report.Faults, "sw0 port 2, lane 0 sw1 port 3, lane 0 sw2 port 3, lane 0 sw3 port 3, lane 0")
	expect(t, report.Warnings, "one-lane")
	expect(t, l.check(check.Options{Lanes: dateline{}}).Faults)
	expect(t, l.check(check.Options{Lanes: dateline{3}}).Faults, "sw0 port 2, lane 3")
	expect(t, l.check(check.Options{Lanes: dateline{15}}).Faults, "credit-loop", "dropped-sl")
}

func TestMulticastTrees(t *testing.T) {
	l := shape(t, "ft2:4").routed("")
	l.flood("leaf0", 1, 2, 3)
	l.flood("leaf1", 1, 3)
	l.flood("spine0", 1, 2)
	if report := l.check(check.Options{}); report.Routes.MLIDs != 1 || len(report.Faults) > 0 {
		t.Fatal(report)
	}
	l.flood("spine0", 1)
	expect(t, l.check(check.Options{}).Faults, "multicast-gap: packets from node00000 port 1 to MLID 0xc000 do not reach node00002 port 1")
	l.flood("spine0", 2)
	expect(t, l.check(check.Options{}).Faults, "multicast-gap: packets from node00002 port 1 to MLID 0xc000 do not reach node00000 port 1")
	l.flood("spine0", 1, 2)

	group := events.Group{MGID: mad.GID{0xff}, MLID: 0xc000}
	l.add(&events.GroupCreated{Group: group})
	join := func(host string, state mad.JoinState) {
		guid := l.Port(l.at(host)).GUID
		l.add(&events.GroupJoined{Membership: events.Membership{Client: events.Client{PortGUID: guid}, MGID: group.MGID, GUID: guid, State: state}})
	}
	join("node00003:1", mad.JoinSendOnly)
	expect(t, l.check(check.Options{}).Faults)
	join("node00003:1", mad.JoinFull)
	expect(t, l.check(check.Options{}).Faults, "do not reach node00003 port 1")

	l.flood("leaf0", 1, 2, 3, 4)
	l.flood("leaf1", 1, 2, 3, 4)
	l.flood("spine1", 1, 2)
	expect(t, l.check(check.Options{}).Faults, "multicast-loop: packets for MLID 0xc000 circle through leaf0 port 3 spine0 port 2 leaf1 port 4 spine1 port 1", "credit-loop")
}

// Two sound trees, and sound routes, may still close a cycle between them.
func TestMulticastCountsTowardsCreditLoops(t *testing.T) {
	l := shape(t, "torus:4:1:1:1").routed("")
	path := func(mlid mad.LID, ports ...[]int) {
		for i, some := range ports {
			l.add(&events.MulticastFound{MulticastRoutes: events.MulticastRoutes{
				OnNode: events.OnNode{Node: l.Node(l.at(fmt.Sprint("sw", i)).Node).Ref()}, Entries: []events.MulticastEntry{{MLID: mlid, Ports: some}},
			}})
		}
	}
	path(0xc000, []int{1, 2}, []int{2, 3}, []int{2, 3}, []int{1, 2})
	path(0xc001, []int{2, 3}, []int{1, 2}, []int{1, 3}, []int{2, 3})
	expect(t, l.check(check.Options{}).Faults, "credit-loop")
}

func TestCutOffAndSlowLinks(t *testing.T) {
	l := shape(t, "ft2:6")
	l.unplug("leaf0:4", "leaf1:1", "leaf2:1", "leaf5:4", "leaf5:5", "leaf5:6")
	l.plugAt("leaf0:4", "spine0:1", mad.Width4x, mad.EDR)
	l.plugAt("leaf1:1", "node00003:1", mad.Width2x, mad.HDR)
	l.plugAt("leaf2:1", "node00006:1", mad.Width4x, mad.EDR)
	report := l.check(check.Options{})
	expect(t, report.Faults, "cut-off: no cable joins the rest of the fabric to node00015 port 1, leaf5, node00016",
		"slow-link: node00003 port 1 to leaf1 port 1 runs at 2x HDR, but links like it run at 4x HDR", "leaf0 port 4 to spine0 port 1 runs at 4x EDR")
	expect(t, report.Warnings, "node00006 port 1 to leaf2 port 1 runs at 4x EDR")
	expect(t, l.check(check.Options{Least: events.Signal{Width: mad.Width2x, Speed: mad.EDR}}).Faults, "cut-off")
	expect(t, l.check(check.Options{Least: events.Signal{Width: mad.Width2x, Speed: mad.HDR}}).Faults, "cut-off", "node00006", "every link should have 2x HDR")
}

func TestALiveFabricsLinksMustBeActive(t *testing.T) {
	l := shape(t, "torus:1:1:1:1")
	l.add(&events.ManagerStarted{})
	expect(t, l.check(check.Options{}).Faults, "inactive-link: node00000 port 1 to sw0 port 1")
}

func TestPlafrim(t *testing.T) {
	l, _ := read(t, testenv.Fabric(t, "plafrim.ports"), testenv.Fabric(t, "plafrim.ibroute"))
	report := l.check(check.Options{})
	expect(t, report.Faults, "4036-8500 port 7 to Voltaire 4036 # 4036-8524 port 7 runs at 4x SDR")
	if report.Routes.Hosts != 125 {
		t.Error(report)
	}
}

// ibdmchk says whether the dumps in a folder leave a host unreached, and whether they have a credit loop.
func ibdmchk(t *testing.T, folder string) (unreached, loop bool) {
	t.Helper()
	testenv.Need(t, "ibdmchk")
	cmd := exec.CommandContext(t.Context(), "ibdmchk", "-s", "opensm-subnet.lst", "-f", "opensm.fdbs", "-m", "opensm.mcfdbs", "-M")
	if lanes, _ := filepath.Glob(filepath.Join(folder, "weft.*")); lanes != nil {
		cmd.Args = append(cmd.Args, "-c", "weft.psl", "-d", "weft.slvl")
	}
	cmd.Dir = folder
	out, _ := cmd.CombinedOutput() // it often crashes on its way out, after its verdict
	unreached, loop = strings.Contains(string(out), "missing paths"), strings.Contains(string(out), "-E- credit loops in routing")
	if !unreached && !loop && (!strings.Contains(string(out), "no credit loops found") || regexp.MustCompile(`(?m)^-[EW]-`).Match(out)) {
		t.Fatalf("ibdmchk gave no verdict:\n%s", out)
	}
	return unreached, loop
}

func agree(t *testing.T, folder string, wantUnreached, wantLoop bool) {
	t.Helper()
	l, files := read(t, folder)
	lanes, err := files.Lanes(l.Model)
	if err != nil {
		t.Fatal(err)
	}
	routes := l.check(check.Options{Lanes: lanes}).Routes
	unreached, loop := ibdmchk(t, folder)
	if unreached != wantUnreached || loop != wantLoop || routes.Unreachable > 0 != wantUnreached || routes.CreditLoops > 0 != wantLoop {
		t.Errorf("ibdmchk finds unreached %t and a loop %t; want %t and %t. Weft says\n%v", unreached, loop, wantUnreached, wantLoop, routes)
	}
}

func (l lab) dump(lanes formats.Lanes) string {
	folder := l.TempDir()
	if _, err := formats.WriteFolder(folder, formats.Dumps(l.Fabric, lanes)); err != nil {
		l.Fatal(err)
	}
	return folder
}

func TestIBDMChkAgreesOnOurDumps(t *testing.T) {
	for _, spec := range []string{"ft3:4:4", "torus:5:5:1:1", "dragonfly:3:1:1"} {
		for _, engine := range []string{"default", "lash", "minhop", "updn", "ftree", "dor", "dfsssp", "nue"} {
			l := shape(t, spec).routed(engine)
			expect(t, l.check(check.Options{}).Faults)
			agree(t, l.dump(nil), false, false)
		}
	}
	agree(t, ring(t).dump(nil), false, true)
	agree(t, ring(t).dump(dateline{}), false, false)
	agree(t, ring(t).dump(dateline{3}), false, true)
	l := shape(t, "ft2:4").routed("")
	l.send("leaf0", "node00007:1", mad.NoRoute)
	agree(t, l.dump(nil), true, false)
}

func TestIBDMChkAgreesOnOpenSMsDumps(t *testing.T) {
	for name, loop := range map[string]bool{"ft2:6": false, "torus:5:1:1:1": true, "qdr-144.ibnd": false, "ndr-542.ibnd": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if !shapes.IsShape(name) {
				name = testenv.Fabric(t, name)
			}
			var net strings.Builder
			if err := formats.WriteIBNetDiscover(&net, shape(t, name).Fabric); err != nil {
				t.Fatal(err)
			}
			folder := t.TempDir()
			testenv.Run(t, testenv.IBSim(t, testenv.File(t, "net", net.String())).Socket,
				"opensm", "-o", "-D", "0x43", "-f", filepath.Join(folder, "osm.log"), "--dump_files_dir", folder)
			agree(t, folder, false, loop)
		})
	}
}

func BenchmarkCheckDumps(b *testing.B) {
	f, err := shapes.Load("ft3:24:24")
	if err != nil {
		b.Fatal(err)
	}
	m, _, err := check.Route(&formats.Model{Fabric: f}, 0, routing.Options{})
	if err != nil {
		b.Fatal(err)
	}
	folder := b.TempDir()
	if _, err := formats.WriteFolder(folder, formats.Dumps(m.Fabric, nil)); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if f, err = formats.ReadFile(folder); err == nil {
			_, err = check.Fabric(&formats.Model{Fabric: f}, check.Options{})
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
