package formats_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/testenv"
)

// samples gives each sample file the others that it needs.
var samples = map[string][]string{
	"small.ibnd": nil, "small.ports": nil, "small.csv": {"small.ibnd"}, "small.names": {"small.ibnd"},
	"small.lfts": {"small.ports"}, "small.mfts": {"small.ibnd"}, "small.psl": {"small.ibnd"}, "small.sl2vl": {"small.ibnd"},
	"box.topo": {"Box.ibnl", "Card.ibnl"}, "box.cables": {"Box.ibnl", "Card.ibnl"}, "Box.ibnl": {"Card.ibnl", "box.topo"},
}

func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// tell reads a text in place of a sample, beside the others that it needs, and says all that they hold.
func tell(t testing.TB, name, text string) (string, error) {
	paths := []string{testenv.File(t, "file", text)}
	for _, other := range samples[name] {
		paths = append(paths, testenv.File(t, "other", sample(t, other)))
	}
	return tellPaths(paths...)
}

func tellPaths(paths ...string) (string, error) {
	files, err := formats.Load(paths...)
	if err != nil {
		return "", err
	}
	m, err := files.Model()
	if err != nil {
		return "", err
	}
	lanes, err := files.Lanes(m)
	text := describe(m, lanes)
	for _, c := range files.Plan {
		text += fmt.Sprintf("plan %q %q\n", c.Devices, c.Ports)
	}
	return text, err
}

func describe(m *formats.Model, lanes formats.Lanes) string {
	var text strings.Builder
	for _, n := range m.Sorted() {
		fmt.Fprintf(&text, "%v %q %v\n", n.Type, n.Name, n.GUID)
		for num, p := range n.EndPorts() {
			fmt.Fprintf(&text, "  port %d is %v at LID %d/%d\n", num, p.GUID, p.LID, p.LMC)
			if lanes != nil && num != 0 {
				fmt.Fprintf(&text, "  SLs %d %d\n", lanes.SL(n.End(num), 8), lanes.SL(n.End(num), 9))
			}
		}
		for num, p := range n.Links() {
			fmt.Fprintf(&text, "  %d %q to %v, %v %v\n", num, m.Panel(n.End(num)), m.Ref(p.Peer), p.Width, p.Speed)
			if lanes != nil && n.IsSwitch() && num != 1 && n.Ports[1].Peer.Valid() {
				fmt.Fprintf(&text, "  VLs %d %d\n", lanes.VL(n, 1, num, 0), lanes.VL(n, 1, num, 15))
			}
		}
		if len(n.LFT) > 0 {
			fmt.Fprintf(&text, "  routes %d\n", []byte(n.LFT[1:]))
		}
		for _, mlid := range slices.Sorted(maps.Keys(n.MFT)) {
			fmt.Fprintf(&text, "  MLID %#x to %d\n", mlid, n.MFT[mlid].Ports())
		}
	}
	for _, flaw := range m.Flaws {
		fmt.Fprintln(&text, flaw.Kind, flaw.Text)
	}
	return text.String()
}

func must(t testing.TB) func(string, error) string {
	return func(text string, err error) string {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
}

func TestSamples(t *testing.T) {
	for name, wants := range map[string][]string{
		"small.ibnd": {
			`switch "core # \"one\"" 0x0008f10400000101`, `3 "Chassis 1 ISR9288 Line 3 port 15" to node1 HCA-1 port 2, 4x DDR`,
			`adapter "it's w=0 lid 9" 0x0002c90300000020` + "\n  port 1 is 0x0002c90300000021 at LID 8/1", `router "gateway"`, "12x SDR",
		},
		"small.ports": {"port 1 is 0x0002c90300000011 at LID 4/0\n  port 2 is 0x0002c90300000012 at LID 6/0", `"it's w=0 lid 9"`, `router "gateway"`},
		"small.lfts":  {"routes [7 0 3 1 1 7 8 2 2]", "LID 2/0", "LID 3/0", "LID 4/1", "LID 6/1", "LID 8/1"},
		"small.mfts":  {"MLID 0xc000 to [1 2 7]", "MLID 0xc000 to [1 3]"},
		"small.psl":   {"SLs 0 1", "VLs 0 15"},
		"small.sl2vl": {"SLs 0 0", "port 1, 4x QDR\n  VLs 3 2"},
		"small.names": {`switch "core" `, `adapter "node2 HCA-1"`},
		"small.csv":   {`plan ["LEAF" "core # \"one\""] ["Port 7" "Port 1"]`, `plan ["gateway" "LEAF"] ["Port 1" "Port 3"]` + "\n$"},
		"box.topo": {
			`2 "" to rack7/leaf2/U1 port 1, 12x QDR` + "\nswitch", `2 "rack7/L2/W" to node1/U1 port 2, 12x SDR`, `4 "rack7/L1/P2" to node2/U1 port 2, 4x DDR`,
		},
		"box.cables": {`3 "rack7/L3/P1" to node2/U1 port 2, 4x SDR`},
	} {
		got := must(t)(tell(t, name, sample(t, name))) + "$"
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("%s lacks %q:\n%s", name, want, got)
			}
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const banner = "Last login: Mon Jan  4 from the console\nSystem restart\n[1] 4242\nWelcome back, this is a cluster\n[root@head ~]# cat the file\n"
	const progress = "\nDR path slid 0; dlid 0; 0,1 -> new Switch {0002c90200000200} portnum 0 lid 0-0 \"\"\nibwarn: [7] mad_rpc: _do_madrpc failed\n"
	for name := range samples {
		clean := sample(t, name)
		want := must(t)(tell(t, name, clean))
		for how, text := range map[string]string{
			"CRLF":     strings.ReplaceAll(clean, "\n", "\r\n"),
			"CR":       strings.ReplaceAll(clean, "\n", "\r"),
			"BOM":      "\ufeff" + clean,
			"UTF-16":   must(t)(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
			"prompts":  banner + "\x1b[?2004l\r" + clean + "[root@head ~]# exit\nlogout\n",
			"colours":  strings.ReplaceAll("\x1b[1m"+clean, "\n", "\x1b[0m\n"),
			"web page": strings.ReplaceAll(clean, " ", "\u00a0"),
			"no tabs":  strings.ReplaceAll(clean, "\t", " "),
			"indented": "  " + strings.ReplaceAll(clean, "\n", " \n\n  "),
			"flush":    regexp.MustCompile(`(?m)^ +`).ReplaceAllString(strings.TrimSpace(clean), ""),
			"progress": strings.ReplaceAll(clean, "\n", progress),
		} {
			if how == "progress" && name == "small.csv" {
				continue // no tool mixes that into a plan, and its commas make short rows
			}
			if got, err := tell(t, name, text); err != nil || got != want {
				t.Errorf("%s with %s: %v\n%s", name, how, err, got)
			}
		}
	}
}

func TestOneTerminalMayHoldSeveralOutputs(t *testing.T) {
	want := must(t)(tellPaths("testdata/small.ibnd", "testdata/small.lfts", "testdata/small.mfts"))
	all := "$ dump_lfts\n" + sample(t, "small.lfts") + "$ ibnetdiscover -g\n" + sample(t, "small.ibnd") + "$ dump_mfts\n" + sample(t, "small.mfts")
	if got := must(t)(tell(t, "", all)); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

// Where a format can show that it was cut, no cut may pass for a smaller fabric.
func TestEveryCutIsNoticed(t *testing.T) {
	for name, from := range map[string]string{"small.ibnd": "[1][ext", "small.ports": "SW     1  2", "small.lfts": "[", "small.psl": "0x0002c90300000010 4", "small.sl2vl": "\n"} {
		clean := sample(t, name)
		want := must(t)(tell(t, name, clean))
		for cut := strings.Index(clean, from) + 1; cut < len(clean); cut += 7 {
			if got, err := tell(t, name, clean[:cut]); err == nil && got != want {
				t.Errorf("%s, cut after %q, passes", name, clean[max(cut-40, 0):cut])
			} else if err != nil && !strings.Contains(err.Error(), ", line ") {
				t.Errorf("%s, cut at %d: %v", name, cut, err)
			}
		}
	}
}

func TestContradictionsNameTheirLine(t *testing.T) {
	for _, c := range []struct{ name, old, new, want string }{
		{"small.ibnd", `"R-0002c90400000030"[1]`, `"H-0002c90300000020"[1]`, `line 27: MF0;leaf:SX6036/U1 port 3 is cabled to port 1 of "H-0002c90300000020" (line 43), which does not say the same`},
		{"small.ibnd", "[3][ext 15]\t", "[9]\t", `line 16: core # "one" has no port 9`},
		{"small.ibnd", "lid 8 lmc 1", "lid 70000 lmc 1", `line 44: "70000" is not a valid LID`},
		{"small.ibnd", "Non-Chassis Nodes", `include "other"`, "line 18: ibsim's includes"},
		{"small.ibnd", "Non-Chassis Nodes", strings.Repeat("x", 1<<17), "line 18: it is longer than"},
		{"small.ports", "CA     8  1 0x0002c90300000021 4x", "CA     9  1 0x0002c90300000021 4x", "line 12: it's w=0 lid 9 port 1 has LID 9 here, and LID 8 before"},
		{"small.ports", "SW     2  7 0x0002c90200000200 4x QDR - SW     1  1", "SW     2  7 0x0002c90200000200 4x QDR - SW     1  4", "line 6: MF0;leaf:SX6036/U1 port 7 is cabled to both"},
		{"small.lfts", "0x0005 002", "0x0004 002", "line 8: the entry for LID 4 is 2 here, and 1 in the dump at"},
		{"small.lfts", "0x0005 002", "lost", "line 13: 9 entries were dumped, but 8 are here"},
		{"small.lfts", "Unicast lids", "", "line 4: this entry is under no switch"},
		{"small.lfts", "guid 0x0008f10400000101 (", "guid 0x0008f10400000999 (", "line 1: the fabric has no switch 0x0008f10400000999"},
		{"small.lfts", "0x0002c90400000031", "0x0002c90300000021", "line 6: LID 3 belongs to it's w=0 lid 9 port 1 here"},
		{"small.mfts", "0xc000        x   x", "0xc000 x x", "line 4: \"0xc000 x x\" is cut off or damaged"},
		{"small.mfts", "1 valid mlids dumped", "", "line 6: the table that starts on line 1 does not end"},
		{"small.psl", " 4 0", " 4 16", `line 2: "16" is not a valid SL`},
		{"small.names", "00000000deadbeef", "0008f10400000101", `line 4: 0x0008f10400000101 is called "long gone" here, and "core" before`},
		{"small.csv", "LEAF,Port 4,,,Data", "LEAF,Port 4,node9,Port 2", "line 6: the row has only 4 cells"},
		{"small.csv", "gateway,Port 1", "gateway,", "line 5: a cable needs a device and a port at each end"},
		{"small.csv", "EndPort", "Port", "line 1: the header has no column EndPort"},
		{"box.topo", "L2/W", "L3/P1", `line 5: "rack7" (Box) has no port "L3/P1"`},
		{"box.topo", "leaf3=R", "leaf9=R", `line 2: the CFG names ["leaf9"]`},
		{"box.topo", "leaf2=12x", "leaf2=8x", `the file defines no SYSTEM "LEAF:8x"`},
		{"box.topo", "Card node1 P2", "Card node1 P1", "line 5: node1/U1 port 1 is cabled to both"},
		{"box.topo", "Card node1 P2", "Box node1 L1/P1", `line 5: "node1" has another type or CFG here than on line 3`},
		{"box.topo", "Card node1 P1", "Nonesuch node1 P1", `line 3: no .ibnl file defines the system type "Nonesuch"`},
		{"box.topo", " rack7 L1/P2\n", " rack7", "line 8: \"P2 -> BX-3 rack7\" is cut off"},
		{"box.cables", " node2 P2\n", "", "line 3: \"Box rack7 L3/P1 Card\" is cut off"},
		{"Box.ibnl", "leaf3 UP", "leaf4 UP", `line 21: the board has no part called "leaf4"`},
		{"Box.ibnl", "   3 -> P1", "   5 -> P1", "line 5: rack7/leaf1/U1 has no port 5"},
		{"Box.ibnl", "NODE SW 4 MT100 U1", "SUBSYSTEM LEAF again", "line 3: boards nest until a name is longer"},
	} {
		clean := sample(t, c.name)
		if _, err := tell(t, c.name, strings.Replace(clean, c.old, c.new, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %.40q for %q: got %v, want %s", c.name, c.new, c.old, err, c.want)
		}
	}
}

func TestFlawsLeaveAFileReadable(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"lid 8 lmc 1", "lid 4 lmc 1", "duplicate-lid it's w=0 lid 9 port 1 has LID 4, as node1 HCA-1 port 1 does"},
		{"lid 3 lmc 0", "lid 5 lmc 0", "duplicate-lid gateway port 1 has LID 5"},
		{"lid 8 lmc 1", "lid 65535 lmc 0", "invalid-lid it's w=0 lid 9 port 1 has LID 65535"},
		{"lid 8 lmc 1", "lid 0 lmc 0", "invalid-lid it's w=0 lid 9 port 1 has LID 0"},
		{"2c90300000020", "2c90300000010", "duplicate-guid it's w=0 lid 9 (line 43) has GUID 0x0002c90300000010, as node1 HCA-1 (line 35) does"},
		{"2c90300000021", "2c90300000011", "duplicate-guid it's w=0 lid 9 (line 43) has GUID 0x0002c90300000011"},
	} {
		got := must(t)(tell(t, "", strings.ReplaceAll(sample(t, "small.ibnd"), c.old, c.new)))
		if _, flaws, _ := strings.Cut(got, "4x DDR\n"+c.want[:3]); !strings.HasPrefix(c.want[:3]+flaws, c.want) || strings.Count(got, " to ") != 12 {
			t.Errorf("with %q, want all links and then %q:\n%s", c.new, c.want, got)
		}
	}
}

func TestPlainNetFile(t *testing.T) {
	got := must(t)(tell(t, "", "Hca 2 \"Host\x1b\"\n[2] \"SW\"[3] w=1 s=3\n\nSwitch 4 \"sw\"\n[3] \"host\x1b\"[2]\n"))
	want := `adapter "Host?" 0x0000000000100000
  port 2 is 0x0000000000100002 at LID 0/0
  2 "" to sw port 3, 1x DDR
switch "sw" 0x0000000000200000
  port 0 is 0x0000000000200000 at LID 0/0
  3 "" to Host? port 2, 1x DDR
`
	if got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestFolders(t *testing.T) {
	folder := filepath.Dir(testenv.File(t, "a", sample(t, "small.ibnd")))
	for name, text := range map[string]string{"b": sample(t, "small.lfts"), "log": strings.Repeat("all is well today\n", 2000), "core": strings.Repeat("\x00", 1<<17), "empty": ""} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := must(t)(tellPaths(folder)), must(t)(tellPaths("testdata/small.ibnd", "testdata/small.lfts")); got != want {
		t.Errorf("got\n%s", got)
	}
	for want, paths := range map[string][]string{
		"holds nothing that Weft reads": {filepath.Join(folder, "log")},
		"each describe a fabric":        {folder, "testdata/small.ports"},
		"empty holds nothing":           {"testdata/small.ibnd", filepath.Join(folder, "empty")},
		"does not describe a fabric":    {testenv.File(t, "opensm.mcfdbs", "")},
		"with no cable":                 {testenv.File(t, "plan", "StartDevice,StartPort,EndDevice,EndPort\n")},
	} {
		if _, err := tellPaths(paths...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", paths, err, want)
		}
	}
}

func TestTooManyPortsAreRefused(t *testing.T) {
	_, err := tell(t, "", strings.Repeat("Switch 254 \"s\"\n", formats.MaxPorts/255+1))
	if err == nil || !strings.Contains(err.Error(), "which is the limit") {
		t.Errorf("got %v", err)
	}
}

func TestAShortFileCannotMakeLongTables(t *testing.T) {
	var text strings.Builder
	for guid := range 1100 {
		fmt.Fprintf(&text, "0x%016x 65535 1\n", guid+1)
	}
	if _, err := tell(t, "", text.String()); err == nil || !strings.Contains(err.Error(), "which is the limit") {
		t.Errorf("got %v", err)
	}
}

// Whatever is read can be written, and reads back.
func FuzzLoad(f *testing.F) {
	for name, others := range samples {
		text := sample(f, name)
		for _, other := range others {
			if filepath.Ext(other) != ".ibnl" && filepath.Ext(name) != ".ibnl" {
				text = sample(f, other) + text
			}
		}
		if f.Add(text, ""); strings.HasPrefix(name, "box") {
			f.Add(text, sample(f, "Box.ibnl")+sample(f, "Card.ibnl"))
		}
	}
	f.Add(written(load(f, "testdata/small.ibnd", "testdata/small.lfts", "testdata/small.mfts")), "")
	f.Fuzz(func(t *testing.T, text, other string) {
		files, err := formats.LoadTexts(text, other)
		if err != nil {
			return
		}
		m, err := files.Model()
		if err != nil {
			return
		}
		if lanes, err := files.Lanes(m); err == nil {
			describe(m, lanes)
		}
		var net strings.Builder
		if err := formats.WriteIBNetDiscover(&net, m.Fabric); err != nil {
			t.Fatal(err)
		}
		if files, err = formats.LoadTexts(net.String()); err != nil {
			t.Fatal(err)
		}
		if back, err := files.Model(); err != nil || back.Census() != m.Census() {
			t.Errorf("%v did not come back: %v", m.Census(), err)
		}
		formats.Topo(m)
	})
}
