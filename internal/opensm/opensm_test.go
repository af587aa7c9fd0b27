package opensm

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/migrate"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/transport/mad"
)

func asJSON(v any) string {
	text, _ := json.Marshal(v)
	return strings.ReplaceAll(string(text), `"`, "")
}

const allOfIt = `# a banner
Default = 0xffff , ipoib , sl=1, scope=2, scope=5 :
	mgid=ff12:401b::16 # IGMP
	mgid=ff12::1,Q_Key=0xBEEF,mtu=2
	all, SELF=full;
auto : 18=both ; auto, defm=f : NONE, 0x13;
0x80, indx0 : defmember=limited : ALL_ROUTERS ;
`

func TestPartitionsAreReadInFull(t *testing.T) {
	const want = "[{name:Default,pkey:0x7fff,members:[all=limited,self=full],sl:1,ipoib:{sl:1,scopes:[2,5]},multicast:[" +
		"{mgid:ff12:401b::16,sl:1,scopes:[2,5]},{mgid:ff12::1,mtu:512,sl:1,qkey:48879,scopes:[2,5]}]}," +
		"{name:auto,pkey:0x0001,members:[0x0000000000000012=both,0x0000000000000013=full]}," +
		"{name:0x0080,pkey:0x0080,members:[routers=limited],first:[routers]}]"
	for _, text := range []string{allOfIt, "\ufeff" + strings.ReplaceAll(allOfIt, "\n", "\r\n\r\n")} {
		if got, err := ReadPartitions(testenv.File(t, "p", text), true); err != nil || asJSON(got) != want {
			t.Errorf("read %s (%v)", asJSON(got), err)
		}
	}
}

func TestRealPartitions(t *testing.T) {
	got, err := ReadPartitions(testenv.Fabric(t, "five-partitions.conf"), false)
	if err != nil || len(got) != 5 || got[4].Name != "ipoib" || got[4].PKey != 0x1000 || got[4].IPoIB == nil {
		t.Errorf("read %s (%v)", asJSON(got), err)
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"# soon\n":                           "defines no partition",
		"a=1: ALL;\n\nb=2:\n 0x1,\n 0xZZ;":   `line 5: "0xZZ" is not a port GUID`,
		"a=1: ALL;\nb=2: 0x24be":             "line 2: the definition that starts here has no ;",
		"a=1: ALL\nb=2: ALL;":                `line 2: "b" is not a port GUID`,
		"a=1: ALL=fool;":                     `"fool" is not a membership`,
		"a=0x10000: ALL;":                    "P_Key up to 0xffff",
		"a=1,ipoibb: ALL;":                   `no flag "ipoibb"`,
		"a=1,mtu=2048: ALL;":                 `mtu is "2048": give its code`,
		"a=1,ipoib: mgid=ff12:401b:8002::1;": "names partition 0x0002",
		"a=1: mgid=fe80::1;":                 "not a multicast GID",
	} {
		if _, err := parsePartitions("p", text, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, and not %q", text, err, want)
		}
	}
	for text, want := range map[string]string{
		"qos-ulps\ndefault : 0\n":                     "end-qos-ulps is missing",
		"qos-ulps\nsdp : 1\nend-qos-ulps":             "no default level",
		"qos-ulps\nnfs : 1\nend-qos-ulps":             `line 2: "nfs" is not a condition`,
		"qos-ulps\ndefault : 16\nend-qos-ulps":        "sl is 16",
		"qos-levels\nqos-level\nsl: 1\nend-qos-level": "lacks its name",
		"qos-match-rules\nqos-match-rule\nqos-level-name: x\nend-qos-match-rule\nend-qos-match-rules": `no qos-level called "x"`,
	} {
		if err := parseQoSPolicy("q", text, &policy.Spec{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, and not %q", text, err, want)
		}
	}
}

const qosPolicy = `qos-ulps
	default : 0
	iser, port-num 900-901 : 3
	ipoib : 4
	any, source-target-port-guid 0x9 : 8
end-qos-ulps
qos-setup
	anything
end-qos-setup
port-groups
	port-group
		name: Virtual Servers
		port-name: vs1 HCA-1/P1
		partition: Default
		node-type: CA, SELF
	end-port-group
end-port-groups
qos-match-rules
	qos-match-rule
		source: Virtual Servers
		qos-class: 7-9,11
		qos-level-name: Whole
	end-qos-match-rule
end-qos-match-rules
qos-levels
	qos-level
		name: Whole
		sl: 1
		rate-limit: 5
		pkey: 0x1234
		packet-life: 8
	end-qos-level
end-qos-levels
`

func TestQoSPolicyKeepsItsOrder(t *testing.T) {
	const want = "{groups:{qos virtual servers:{members:[adapters,self],names:[vs1 HCA-1:1],pkeys:[0x7fff]}},qos:{rules:[" +
		"{name:Whole,from:[qos virtual servers],classes:[0x7-0x9,0xb],sl:1,rate:5,packet-life:8,within:[0x1234]}," +
		"{name:iser, port-num 900-901,services:[0x1060384-0x1060385],sl:3},{name:ipoib,pkeys:[0x7fff],sl:4}," +
		"{name:any, source-target-port-guid 0x9,to:[0x0000000000000009],sl:8},{name:any, source-target-port-guid 0x9,from:[0x0000000000000009],sl:8}," +
		"{name:default,sl:0}]}}"
	var spec policy.Spec
	if err := parseQoSPolicy("q", qosPolicy, &spec); err != nil || asJSON(spec) != want {
		t.Errorf("read %s (%v)", asJSON(spec), err)
	}
}

func TestOpenSMsDefaultsAreAllSupported(t *testing.T) {
	testenv.Need(t, "opensm")
	path := filepath.Join(t.TempDir(), "opensm.conf")
	if out, err := exec.Command("opensm", "-F", "/dev/null", "-c", path).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	m, err := importFile(t, path, testenv.File(t, "guid2lid", ""))
	if err != nil || len(m.Options) < 100 {
		t.Fatal(err)
	}
	for _, o := range m.Options {
		if o.Fate != migrate.Carried && o.Fate != migrate.Needless || o.Note == "" {
			t.Errorf("%+v", o)
		}
	}
}

func importFile(t *testing.T, path, guid2lid string) (*Imported, error) {
	text, err := formats.ReadText(path)
	if err != nil {
		t.Fatal(err)
	}
	return Import(path, text, guid2lid)
}

func TestEveryOptionHasAFate(t *testing.T) {
	m, err := importFile(t, testenv.File(t, "opensm.conf", "lmc 1\nlmc 2\nrouting_engine ar_updn,updn\nvirt_enabled 2\nold_key 0x5ec2e7\n"+
		"sm_sl 1\nqos_sl2vl 0,1\nhop_weights_file (null)\nsa_key 0x5ec2e7\n"), testenv.File(t, "guid2lid", "0x0000000000000010 0x0004 0x0007\n\n"))
	if err != nil {
		t.Fatal(err)
	}
	var fates []migrate.Fate
	for _, o := range m.Options {
		if o.Line > 0 {
			fates = append(fates, o.Fate)
		}
	}
	const want = "[needless carried over unsupported unsupported unsupported unsupported needless needless carried over] map[lmc:2 routing:updn] map[0x0000000000000010:4]"
	if got := fmt.Sprint(fates, m.Flags, m.Spec.LIDs); got != want || strings.Contains(asJSON(m.Options), "5ec2e7") || m.Keys["sa_key"] != 0x5ec2e7 {
		t.Errorf("%s: %s", got, asJSON(m.Options))
	}
	for text, want := range map[string]string{
		"lmc 8": `line 1: lmc: "8" is not a number up to 7`, "hello world": "none of OpenSM's options", "partition_config_file /gone.conf": "is missing",
		"no_partition_enforcement true": `OpenSM takes "true" for FALSE`,
	} {
		if _, err := importFile(t, testenv.File(t, "opensm.conf", text), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, and not %q", text, err, want)
		}
	}
}

func FuzzReaders(f *testing.F) {
	f.Add(allOfIt)
	f.Add(qosPolicy)
	f.Fuzz(func(t *testing.T, text string) {
		var spec policy.Spec
		var err error
		if spec.Partitions, err = parsePartitions("p", text, true); err == nil {
			if _, err := policy.New(spec); err != nil {
				t.Errorf("it was read, and is no policy: %v", err)
			}
		}
		_ = parseQoSPolicy("q", text, &spec)
		_ = (&Imported{byName: map[string]*setting{}}).scan(text)
	})
}

// Whatever a guid2lid holds, the pins that are read from it are unicast LIDs, and no two ports share one.
func FuzzGUIDToLID(f *testing.F) {
	f.Add("0x0002c90300000001 0x0005 0x0005\r\n\r\n# gone\n0x0002c90300000002 0x0008 0x000b\n")
	f.Add("0x1 5 5\n0x2 5 5\n")
	f.Add("0x0 5 5\n0x2 5 5\n")
	f.Add("0x1 0xc000 0xc000\n")
	f.Fuzz(func(t *testing.T, text string) {
		pins, _ := readGUIDToLID(testenv.File(t, "guid2lid", text))
		taken := map[mad.LID]bool{}
		for guid, lid := range pins {
			if guid == 0 || !lid.IsUnicast() || taken[lid] {
				t.Errorf("%v is pinned to %d, among %v", guid, lid, pins)
			}
			taken[lid] = true
		}
	})
}
