package sa_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
	"github.com/weft-fabric/weft/transport/mad"
)

// reporter runs opareport on an Omni-Path fabric that Weft has brought up.
type reporter struct {
	*servetest.Served
	t     *testing.T
	await func(events.Kind)
}

func newReporter(t *testing.T, spec string, config actors.Config) reporter {
	t.Parallel()
	s := servetest.Serve(t, spec, sim.Options{Dialect: mad.OmniPath})
	return reporter{s, t, startConfigured(t, s, config)}
}

func (r reporter) console(commands ...string) {
	for _, command := range commands {
		if _, err := r.Command(command); err != nil {
			r.t.Fatal(err)
		}
	}
}

// snapshot is the fabric as the SA shows it, with its routes and lanes.
func (r reporter) snapshot() string {
	out, err := r.Program("node00001", "opareport", "-q", "-o", "snapshot", "-r", "-V").Output()
	if err != nil {
		r.t.Fatal(err)
	}
	return string(out)
}

// cabling is the simulator's links as a topology file, which owes nothing to the SA.
func (r reporter) cabling() (xml string) {
	r.Do(func(f *sim.Fabric) {
		model := f.Snapshot()
		port := func(at fabric.End) string {
			return fmt.Sprintf("<Port><NodeGUID>%v</NodeGUID><PortNum>%d</PortNum></Port>", model.Node(at.Node).GUID, at.Port)
		}
		for a, b := range model.Links() {
			xml += "<Link><Rate>100g</Rate>" + port(a) + port(b) + "</Link>\n"
		}
	})
	return "<Report><LinkSummary>" + xml + "</LinkSummary></Report>"
}

// opareport exits with 0 whatever it finds. Each of these matches only a report that checked something and found nothing.
var clean = map[string]*regexp.Regexp{
	"validateroutes":        regexp.MustCompile(`\n[1-9]\d* Analyzed Routes\n0 Incomplete Route`),
	"validatevlroutes":      regexp.MustCompile(`\n[1-9]\d* Analyzed Routes\n0 Incomplete Route`),
	"validatecreditloops":   regexp.MustCompile(`\s[1-9]\d* analyzed routes, .*\nRoutes are deadlock free`),
	"validatevlcreditloops": regexp.MustCompile(`\s[1-9]\d* analyzed routes, .*\nRoutes are deadlock free`),
	"verifylinks":           regexp.MustCompile(`of [1-9]\d* Input Links Checked\s+Total of 0 Incorrect Links found`),
}

// report runs one of opareport's checks on a snapshot.
func (r reporter) report(check, snapshot, cabling string) string {
	for name, text := range map[string]string{"snapshot.xml": snapshot, "cabling.xml": cabling} {
		if err := os.WriteFile(filepath.Join(r.Dir, name), []byte(text), 0o600); err != nil {
			r.t.Fatal(err)
		}
	}
	return r.Run("", "opareport", "-q", "-X", "snapshot.xml", "-T", "cabling.xml", "-o", check)
}

func (r reporter) requireClean() (snapshot string) {
	r.t.Helper()
	snapshot = r.snapshot()
	for check, verdict := range clean {
		if out := r.report(check, snapshot, r.cabling()); !verdict.MatchString(out) {
			r.t.Errorf("%s finds fault:\n%.2000s", check, out)
		}
	}
	return snapshot
}

func (r reporter) requireFault(check, snapshot, cabling, fault string) {
	r.t.Helper()
	if out := r.report(check, snapshot, cabling); clean[check].MatchString(out) || !regexp.MustCompile(fault).MatchString(out) {
		r.t.Errorf("%s misses a planted fault:\n%.2000s", check, out)
	}
}

func TestOpareportOnATreeThatLosesALink(t *testing.T) {
	r := newReporter(t, "ft2:8", actors.Config{LMC: 1})
	whole, planned := r.requireClean(), r.cabling()
	r.requireFault("validateroutes", strings.Replace(whole, `">5</Value>`, `">1</Value>`, 8), planned, `\n[1-9]\d* Incomplete Route`)

	r.console("Unlink leaf1[6]")
	r.await("link.down")
	r.requireFault("verifylinks", r.requireClean(), planned, `\n1 Missing, 0 Unexpected`)
	r.requireFault("verifylinks", whole, r.cabling(), `\n0 Missing, 1 Unexpected`)
}

func TestOpareportOnATorus(t *testing.T) {
	r := newReporter(t, "torus:4:4:1:1", actors.Config{})
	r.requireClean()
	r.console("Unlink sw5[3]")
	r.await("link.down")
	r.requireClean()
}

func TestOpareportFindsALoopPlantedOnARing(t *testing.T) {
	r := newReporter(t, "torus:5:1:1:1", actors.Config{})
	// Every switch sends onwards: the first by port 2, and the others by port 3.
	tables := strings.SplitAfter(r.requireClean(), "</LinearFDB>")
	for i := range tables {
		tables[i] = regexp.MustCompile(`(LID="\w+">)[23]<`).ReplaceAllString(tables[i], fmt.Sprintf("${1}%d<", min(2+i, 3)))
	}
	r.requireFault("validatecreditloops", strings.Join(tables, ""), r.cabling(), `(?i)deadlock detected`)
}

func TestOpareportReadsPortGroupsAndQuarantines(t *testing.T) {
	r := newReporter(t, "ft2:8", actors.Config{Routing: routing.Options{Adaptive: true}})
	if out := r.report("validatepgs", r.requireClean(), r.cabling()); !regexp.MustCompile(`Alternate Routes Tested: [1-9]`).MatchString(out) || strings.Contains(out, "ERROR") {
		t.Errorf("of the port groups, opareport says:\n%.2000s", out)
	}
	if out := r.Run(judgeHost, "opareport", "-q", "-o", "snapshot", "-s", "-M"); strings.Count(out, "<XmitData>") < 128 {
		t.Errorf("opareport finds its way to the counters of %d ports", strings.Count(out, "<XmitData>"))
	}
	r.console("Forge node00007 0x0011750000777777", "Bounce leaf1[4]")
	r.await("problem.raised")
	for kind, want := range map[string]string{"quarantine": `Port 4 of .*\n.*0x001175000010000e\n.*Spoofing`, "fabricinfo": `Omitted Links: 1 +\(HFI Links: 1`} {
		if out := r.Run(judgeHost, "opasaquery", "-o", kind); !regexp.MustCompile(want).MatchString(out) {
			t.Errorf("opasaquery -o %s printed:\n%s", kind, out)
		}
	}
}

// Weft takes over from opa-fm, so the LIDs and the routes are the same. docs/sa.md explains each difference.
func TestOpasaqueryAgreesWithOPAFM(t *testing.T) {
	t.Parallel()
	queries := map[string]string{ // with what may differ
		"node": `PortNum: \d+`, "portinfo": `HOQLife VL.*`, "swinfo": `AdaptiveRouting:.*`, "sminfo": `ActCount.*|Elapsed.*`,
		"vfinfo": `Name:.*|HoQLife.*`, "path -k 0x8001": `PktLifeTime:.*`, "path -k 0x7fff": `PktLifeTime:.*`, "mcmember -m 0xff12401b80010000:0xffffffff": `MLID: \w+|PktLifeTime:.*|QKey.*|Membership.*`,
	}
	for query := range strings.SplitSeq("systemguid,nodeguid,portguid,lid,desc,desc -t sw,lid -g 0x0011750000100004,link,link -l 2,"+
		"scsc,slsc,scsl,scvlt,scvlt -l 2,scvlr,scvlnt,vlarb,bfrctrl,pkey,linfdb,inform,fabricinfo,quarantine,cableinfo,portgroup,portgroupfdb,"+
		"conginfo,swcongset,swportcong,hficongset,hficongcon,trace -g 0x0011750000100002", ",") {
		queries[query] = `^$`
	}
	s := servetest.Serve(t, "ft2:4", sim.Options{Dialect: mad.OmniPath})
	reporter{Served: s, t: t}.console("Downgrade leaf1[3] 3")
	ask := func() map[string][]string {
		answers := map[string][]string{}
		for query, differing := range queries {
			out := regexp.MustCompile(differing).ReplaceAllString(s.Run(judgeHost, strings.Fields("opasaquery -o "+query)...), "")
			if answers[query] = strings.SplitAfter(out, "\n"); !strings.HasPrefix(query, "trace") {
				slices.Sort(answers[query])
			}
		}
		return answers
	}
	fm := s.OPAFM("")
	want := ask()
	fm.Stop()
	startWeft(t, s, 0)
	for query, got := range ask() {
		if diff := cmp.Diff(want[query], got); diff != "" {
			t.Errorf("opasaquery -o %s (-opa-fm +Weft):\n%.1500s", query, diff)
		}
	}
}
