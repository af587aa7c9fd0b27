package formats_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/transport/mad"
)

func load(t testing.TB, paths ...string) *formats.Model {
	t.Helper()
	files, err := formats.Load(paths...)
	if err != nil {
		t.Fatal(err)
	}
	m, err := files.Model()
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func netFile(t testing.TB, m *formats.Model) string {
	var text strings.Builder
	if err := formats.WriteIBNetDiscover(&text, m.Fabric); err != nil {
		t.Fatal(err)
	}
	return testenv.File(t, "net", text.String())
}

func folderOf(t testing.TB, outputs []formats.Output) string {
	folder := t.TempDir()
	if _, err := formats.WriteFolder(folder, outputs); err != nil {
		t.Fatal(err)
	}
	return folder
}

// written is all of a fabric's dumps, one after another.
func written(m *formats.Model) string {
	var text strings.Builder
	out := bufio.NewWriter(&text)
	for _, o := range formats.Dumps(m.Fabric, nil) {
		if o.Write != nil {
			o.Write(out)
		}
	}
	_ = out.Flush()
	return text.String()
}

var panels = regexp.MustCompile(`"Chassis[^"]*"`)

func TestIBNetDiscoverRoundTrip(t *testing.T) {
	for _, name := range []string{"small.ibnd", "lab-loopback.ibnd", "ndr-542.ibnd", "plafrim.ports"} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join("testdata", name)
			if name != "small.ibnd" {
				path = testenv.Fabric(t, name)
			}
			m := load(t, path)
			back := load(t, netFile(t, m))
			if got, want := describe(back, nil), panels.ReplaceAllString(describe(m, nil), `""`); got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
			for n := range m.Nodes() {
				if got := back.ByGUID(n.GUID).Hardware; got != n.Hardware {
					t.Errorf("%v came back as %+v", n.Ref(), got)
				}
			}
		})
	}
}

func TestDumpsRoundTrip(t *testing.T) {
	paths := []string{"testdata/small.ibnd", "testdata/small.lfts", "testdata/small.mfts", "testdata/small.psl", "testdata/small.sl2vl"}
	want, m := panels.ReplaceAllString(must(t)(tellPaths(paths...)), `""`), load(t, paths...)
	files, _ := formats.Load(paths...)
	lanes, _ := files.Lanes(m)
	for _, without := range []string{"opensm.fdbs", "opensm-lfts.dump"} {
		folder := folderOf(t, slices.DeleteFunc(formats.Dumps(m.Fabric, lanes), func(o formats.Output) bool { return o.Name == without }))
		if got := must(t)(tellPaths(folder)); got != want {
			t.Errorf("without %s, got\n%s\nwant\n%s", without, got, want)
		}
	}
}

func TestStaleLaneFilesAreRemoved(t *testing.T) {
	stale := testenv.File(t, "weft.psl", sample(t, "small.psl"))
	paths, err := formats.WriteFolder(filepath.Dir(stale), formats.Dumps(load(t, "testdata/small.ibnd", "testdata/small.lfts").Fabric, nil))
	if left, _ := os.ReadDir(filepath.Dir(stale)); err != nil || len(paths) != 4 || len(left) != 4 {
		t.Errorf("wrote %v and left %v: %v", paths, left, err)
	}
}

func TestCutDumpsAreNoticed(t *testing.T) {
	folder := folderOf(t, formats.Dumps(load(t, "testdata/small.ibnd", "testdata/small.lfts").Fabric, nil))
	for _, name := range []string{"opensm-subnet.lst", "opensm.fdbs", "opensm-lfts.dump"} {
		text, err := os.ReadFile(filepath.Join(folder, name))
		if err != nil {
			t.Fatal(err)
		}
		lines := strings.SplitAfter(string(text), "\n")
		paths := []string{testenv.File(t, name, strings.Join(lines[:len(lines)-3], "")), "testdata/small.ibnd"}
		if _, err := tellPaths(paths...); err == nil || !strings.Contains(err.Error(), "cut off") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// wiring lists the nodes and links by name, as the script for ibdm does.
func wiring(m *formats.Model) (lines []string) {
	for n := range m.Nodes() {
		lines = append(lines, fmt.Sprint("NODE ", n.Name, " ", n.NumPorts))
		for num, p := range n.Links() {
			lines = append(lines, fmt.Sprint("LINK ", n.Name, " ", num, " ", m.Node(p.Peer.Node).Name, " ", p.Peer.Port))
		}
	}
	slices.Sort(lines)
	return lines
}

const ibdmScript = `set f [new_IBFabric]
IBFabric_parseTopology $f [lindex $argv 0]
foreach e [IBFabric_NodeByName_get $f] {
	set n [lindex $e 1]
	puts "NODE [lindex $e 0] [IBNode_numPorts_get $n]"
	for {set i 1} {$i <= [IBNode_numPorts_get $n]} {incr i} {
		set p [IBNode_getPort $n $i]
		if {$p != "" && [set q [IBPort_p_remotePort_get $p]] != ""} {
			puts "LINK [lindex $e 0] $i [IBNode_name_get [IBPort_p_node_get $q]] [IBPort_num_get $q]"
		}
	}
}`

func agreesWithIBDM(t *testing.T, path string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "ibdmsh", testenv.File(t, "script", ibdmScript), path)
	cmd.Env = append(os.Environ(), "IBDM_IBNL_PATH="+filepath.Dir(path))
	out, err := cmd.Output()
	want := regexp.MustCompile(`(?m)^(NODE|LINK) .*`).FindAllString(string(out), -1)
	slices.Sort(want)
	if got := wiring(load(t, path)); !slices.Equal(got, want) {
		t.Errorf("%s: Weft has %d nodes and link ends, and ibdm (%v) says\n%.2000s", path, len(got), err, out)
	}
}

func TestDesignsAgreeWithIBDM(t *testing.T) {
	testenv.Need(t, "ibdmsh")
	paths, _ := filepath.Glob("/usr/lib/*/ibdm*/ibnl/*.topo")
	if len(paths) == 0 {
		t.Skip("ibdm's examples are not installed")
	}
	for _, path := range paths {
		agreesWithIBDM(t, path)
		m := load(t, path)
		ours := filepath.Join(folderOf(t, formats.Topo(m)), "fabric.topo")
		if agreesWithIBDM(t, ours); !slices.Equal(wiring(load(t, ours)), wiring(m)) {
			t.Errorf("%s changed on its round trip", path)
		}
	}
	agreesWithIBDM(t, filepath.Join(folderOf(t, formats.Topo(hostile(t))), "fabric.topo"))
}

func TestTopoRoundTripKeepsPanelsAndSpeeds(t *testing.T) {
	m := load(t, "testdata/box.topo")
	if got, want := describe(load(t, folderOf(t, formats.Topo(m))), nil), describe(m, nil); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

// hostile is the sample, managed from its second host, with the worst names that hosts could give themselves.
func hostile(t *testing.T) *formats.Model {
	m := load(t, "testdata/small.ibnd", "testdata/small.lfts")
	bodies := []events.Body{&events.SubnetClaimed{OnPort: events.OnPort{Port: m.ByGUID(0x2c90300000020).PortRef(1)}, PortGUID: 0x2c90300000021}}
	for guid, name := range map[mad.GUID]string{0x8f10400000101: `a" lid 60000 w=99 @#`, 0x2c90200000200: "", 0x2c90300000010: `} LID:0001 \`, 0x2c90300000020: `} LID:0001 \`} {
		bodies = append(bodies, &events.NodeChanged{OnNode: events.OnNode{Node: events.Node{GUID: guid, Name: name}}, SystemGUID: guid})
	}
	for _, body := range bodies {
		if err := m.Add(body); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func TestHostileNamesLoadInIBSim(t *testing.T) {
	m := hostile(t)
	out := testenv.Run(t, testenv.IBSim(t, netFile(t, m)).Socket, "ibnetdiscover")
	seen := load(t, testenv.File(t, "seen", out))
	if seen.Census() != m.Census() || seen.ByGUID(0x8f10400000101).Ports[0].LID != 1 || !strings.Contains(out, "from node 0002c90300000020") {
		t.Errorf("ibsim made of it:\n%s", out)
	}
}

func TestHostileNamesStayNames(t *testing.T) {
	m := hostile(t)
	for _, path := range []string{netFile(t, m), folderOf(t, formats.Dumps(m.Fabric, nil))} {
		if back := load(t, path); back.Census() != m.Census() || back.MaxLID() != m.MaxLID() || len(back.Flaws) > 0 {
			t.Errorf("it came back as\n%s", describe(back, nil))
		}
	}
	var graph strings.Builder
	if err := formats.WriteGraphviz(&graph, m.Fabric); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`[label="a\" lid 60000 w=99 @#" shape=box]`, `[label="} LID:0001 \\" shape=ellipse]`, `"0x0002c90200000200" -- "0x0008f10400000101" [taillabel=7 headlabel=1 `} {
		if !strings.Contains(graph.String(), want) || strings.Count(graph.String(), " -- ") != m.Census().Links {
			t.Errorf("want each link once, and %s:\n%s", want, &graph)
		}
	}
}
