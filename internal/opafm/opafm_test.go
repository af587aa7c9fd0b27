package opafm

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/migrate"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/transport/mad"
)

const sample = "testdata/opafm.xml"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(path string) string { return must(formats.ReadText(path)) }

func want(t *testing.T, what string, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("%s:\n got %s\nwant %s", what, text, want)
	}
}

func lost(r *migrate.Result) (names []string) {
	for _, o := range r.Options {
		if o.Fate == migrate.Unsupported {
			names = append(names, o.Name[strings.LastIndex(o.Name, "/")+1:])
		}
	}
	return names
}

// view holds a small Omni-Path tree to the result.
func view(r *migrate.Result) (v *policy.View, host func(int) fabric.End) {
	f := must(shapes.Generate("ft2:4"))
	f.Dialect = mad.OmniPath
	return must(policy.New(r.Spec)).On(f, 0), func(i int) fabric.End { return f.Node(f.Match(fmt.Sprintf("node%05d", i))[0].Node).End(1) }
}

// wantAllReported checks that each setting has a line in the report, or lies in a section that has.
func wantAllReported(t *testing.T, text string, r *migrate.Result) {
	t.Helper()
	options := r.Options
	var visit func(e *element)
	visit = func(e *element) {
		if len(options) > 0 && options[0].Line == e.line && options[0].Fate != "" && options[0].Note != "" {
			if path := "/" + options[0].Name; strings.HasSuffix(path, "/"+e.tag) || strings.HasSuffix(path, "]") && strings.Contains(path, "/"+e.tag+"[") {
				if e.children == nil || options[0].Value == "" || options[0].Value == e.shown() {
					options = options[1:]
					return
				}
			}
		}
		if e.children == nil {
			t.Fatalf("%s on line %d is not reported", e.tag, e.line)
		}
		for _, child := range e.children {
			visit(child)
		}
	}
	visit(must(parse("", text, maxSettings)))
}

func TestSettings(t *testing.T) {
	r := must(Import(sample, read(sample), ""))
	wantAllReported(t, read(sample), r)
	want(t, "flags", r.Flags, "map[adaptive:true device:hfi1_1:1 elevated-priority:9 priority:3 sweep:60s]")
	want(t, "unsupported", lost(r), "[NodeDesc FlowControlDisable]")
	want(t, "links", string(must(json.Marshal(r.Spec.Links))), `{"hosts":"1x","switches":"widest 3x","action":"quarantine","dropped-lanes":{"hosts":0}}`)
	if r.Keys["m_key"] != 0x5ec2e7 || *r.Spec.Keys.Lease != 60 || strings.Contains(string(must(json.Marshal(r.Options))), "5ec2e7") {
		t.Error("the M_Key is lost, or shown")
	}
	other := must(Import(sample, read(sample), "right"))
	want(t, "the other instance's flags", other.Flags, "map[adaptive:true elevated-priority:9 prefix:0xfe80000000001001 priority:2 sweep:60s]")
	want(t, "the other instance's losses", lost(other), "[NodeDesc FlowControlDisable HoqLife Fm[left]]")
}

func TestPartitions(t *testing.T) {
	v, host := view(must(Import(sample, read(sample), "")))
	// The fabric in standby keeps key 1 to itself.
	want(t, "a host in the rack", v.PKeys(host(1)), "[0x8005 0x7fff 0x8002]")
	want(t, "a host on the ports of leaf3", v.PKeys(host(6)), "[0x8005 0x7fff 0x0002]")
	var groups []string
	for _, g := range v.PermanentGroups() {
		groups = append(groups, fmt.Sprint(g.PKey, g.MTU, g.Rate.Mbps(), g.SL))
	}
	want(t, "groups", groups, "[0x8005 8192 100000 0]")
}

func TestQoS(t *testing.T) {
	v, host := view(must(Import(sample, read(sample), "")))
	for _, c := range []struct {
		key     mad.PKey
		service uint64
		want    string
	}{
		{5, 0, "0 0 0"}, {5, 0x999, "0 0 0"}, {5, 0x10603db, "2 4096 80000"}, {5, 0x100f, "barred"},
		{2, 0, "1 0 0"}, {2, 0x100f, "1 0 0"}, {2, 0x1010, "barred"}, {2, 0x10603db, "barred"}, {0x7fff, 0, "3 0 0"},
	} {
		path, got := policy.Path{From: host(1), To: host(2), PKey: c.key, Service: c.service}, "barred"
		if c.service != 0 {
			path.Mask = mad.PathServiceID
		}
		if rule, allowed := v.Level(v.Fabric, path); allowed {
			got = fmt.Sprint(*rule.SL, rule.MTU.Bytes(), mad.Rate(rule.Rate).Mbps())
		}
		want(t, fmt.Sprintf("service %#x in %v", c.service, c.key), got, c.want)
	}
	lanes := v.QoS.Lanes(mad.Adapter, 1, mad.VLs8)
	var percents [4]int
	for _, w := range lanes.Low {
		percents[w.VL] += int(w.Weight) * turnPercent / turnWeight
	}
	want(t, "lanes", fmt.Sprint([5]uint8(lanes.SLToVL[:]), percents, lanes.High[0].VL, lanes.HighLimit), "[0 1 2 3 0] [18 70 12 0] 3 1")
	want(t, "preemption", lanes.Preempts[1], "4")
}

func TestTopology(t *testing.T) {
	r := must(Import(sample, read(sample), ""))
	want(t, "plan", r.Plan, "StartDevice,StartPort,EndDevice,EndPort,EndLID\nleaf0,1,node00000,1,32\n\" =1+2\",2,0x0011750101000042,1,\n")
	r.Spec.Cabling.Cables = must(formats.Load(testenv.File(t, "cables.csv", r.Plan))).Plan
	v, host := view(r)
	if pins := v.Pins(); len(pins) != 2 || pins[v.Fabric.Port(host(0)).GUID] != 32 || pins[0x0011750101000042] != 33 || r.Spec.Cabling.Cables[1].Devices[0] != "=1+2" {
		t.Errorf("pins %v, from %v", pins, r.Spec.Cabling.Cables)
	}
	if !slices.ContainsFunc(v.Offences(), func(o policy.Offence) bool { return o.Quarantine && o.Peer.Name == "node00001" }) {
		t.Errorf("a host that the file lacks is let in: %v", v.Offences())
	}
}

func TestShippedFile(t *testing.T) {
	const path = "/etc/opa-fm/opafm.xml"
	if _, err := os.Stat(path); err != nil {
		t.Skip("opa-fm is not installed")
	}
	r := must(Import(path, read(path), ""))
	wantAllReported(t, read(path), r)
	v, host := view(r)
	want(t, "unsupported", lost(r), "[Start]")
	want(t, "keys", v.PKeys(host(1)), "[0x8001 0x7fff]")
	if groups := v.PermanentGroups(); len(groups) != 1 || groups[0].PKey != 0x8001 || v.QoS != nil {
		t.Errorf("groups %v, QoS %v", groups, v.QoS)
	}
}

func TestRefusals(t *testing.T) {
	text := read(sample)
	for _, c := range [][3]string{
		{"</Config>", "", "cut off"},
		{"</Config>", "</Config><Config/>", "2 sections"},
		{"<Start>0", "<Start>1", "--instance"},
		{"<Priority>3", "<Priority>16", "line 53: Priority"},
		{"0x5ec2e7", "0x5ec2e7g", "MKey"},
		{"<Security>1</Security><Member>Self", "<Security/><Member>Self", "Security"},
		{"<Member>Self", "<Member>self", `no DeviceGroup "self"`},
		{"<Application>Jobs", "<Application>Job", `no Application "Job"`},
		{"<Name>Later", "<Name>Net", "too"},
		{"<Select>All<", "<Select>Any<", "Any"},
		{"<PKey>5", "<PKey>0x8000", "P_Key"},
		{"70%", "170%", "Bandwidth"},
		{"*0xfffffffffffffff0", "", "ServiceIDMasked"},
		{"topology.xml", "lost.xml", "missing"},
		{"topology.xml", "opafm.xml", "no Link"},
		{"[1-2]?", "?????????", "question marks"},
		{"<Sm>", strings.Repeat("<Sm>", 40), "within each other"},
		{"<Sm>", "<Sm>" + strings.Repeat("<a/>", maxSettings), "tags"},
	} {
		_, err := Import(sample, strings.Replace(text, c[0], c[1], 1), "")
		if err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "5ec2e7") {
			t.Errorf("with %.40q: %v", c[1], err)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	text := read(sample)
	clean := must(json.Marshal(must(Import(sample, text, "")).Spec))
	for name, variant := range map[string]string{
		"banner":  "$ cat <opafm.xml\n" + text + "$ \n",
		"Latin-1": strings.NewReplacer("utf-8", "ISO-8859-1", "<Common>", "<Common><!-- caf\xe9 -->").Replace(text),
		"case":    strings.NewReplacer("Security>", "SECURITY>", ">Enabled<", ">enabled<", "75g", "75G").Replace(text),
		"spacing": strings.NewReplacer("<PKey>", "<PKey >\n\t", "</Member>", " </Member>").Replace(text),
	} {
		if r, err := Import(sample, variant, ""); err != nil || !Recognise(variant) || string(must(json.Marshal(r.Spec))) != string(clean) {
			t.Errorf("%s changes the result: %v", name, err)
		}
	}
}

func FuzzImport(f *testing.F) {
	common, _, _ := strings.Cut(read(sample), "<Fm>")
	f.Add(common + "</Config>")
	f.Add("<Config><Common><Sm><Lmc>1</Lmc></Sm></Common></Config>")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "topologyfilename") {
			t.Skip("it would open a file")
		}
		if r, err := Import("", text, ""); err == nil {
			if p, err := policy.New(r.Spec); err == nil {
				p.For(mad.OmniPath).PermanentGroups()
			}
		}
	})
}

func FuzzTopology(f *testing.F) {
	f.Add(read("testdata/topology.xml"), true)
	f.Fuzz(func(_ *testing.T, text string, byGUID bool) {
		if e := (&expected{importer: &importer{}, byGUID: byGUID}); e.read(text, true) == nil {
			e.csv()
		}
	})
}
