package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
)

// site is a folder of configuration files for the fabric ft2:4. In their texts, {N} is the port GUID of host N, and {dir} the folder.
type site struct {
	t   *testing.T
	dir string
}

func (s site) write(name, text string) string {
	s.t.Helper()
	f, err := shapes.Generate("ft2:4")
	for host := 0; host < 8 && err == nil; host++ {
		n := f.Node(f.Match(fmt.Sprintf("node%05d", host))[0].Node)
		text = strings.ReplaceAll(text, fmt.Sprintf("{%d}", host), n.Ports[1].GUID.String())
	}
	path := filepath.Join(s.dir, name)
	if err == nil {
		err = os.WriteFile(path, []byte(strings.ReplaceAll(text, "{dir}", s.dir)), 0o600)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return path
}

const (
	sitePartitions = `Default=0x7fff,ipoib: ALL, ALL_SWITCHES=full, SELF=full;
tenantA=0x8010,ipoib,mtu=5,rate=3,defmember=full: {1}, {2}=limi,
	{3}; # storage
tenantB = 0x11, sl=2 : ALL_CAS=both, {1}=limited ;
tenantA=0x10: {5}, {3}=limited;
guests,indx0: {6}=full, {7};
`
	siteOptions = `partition_config_file {dir}/partitions.conf
qos TRUE
qos_policy_file {dir}/qos-policy.conf
qos_high_limit 6
qos_vlarb_high 0:4,1:0,2:32
qos_vlarb_low 0:0,1:64,2:128,3:192,9:7
qos_sl2vl 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
qos_ca_sl2vl 0,1,2,3,5,5,5,12,12,0,
qos_swe_vlarb_high (null)
qos_swe_vlarb_low 0:1,1:2,2:3
`
	siteQoSPolicy = `port-groups
	port-group
		name: Storage
		port-guid: {3}
	end-port-group
end-port-groups
qos-levels
	qos-level
		name: Slow
		sl: 4
		mtu-limit: 3
	end-qos-level
end-qos-levels
qos-match-rules
	qos-match-rule
		destination: Storage
		qos-level-name: Slow
	end-qos-match-rule
end-qos-match-rules
qos-ulps
	default : 1
	any, service-id 0x6234 : 3
end-qos-ulps
`
)

func openSMSite(t *testing.T) (s site, options string) {
	s = site{t, t.TempDir()}
	s.write("partitions.conf", sitePartitions)
	s.write("qos-policy.conf", siteQoSPolicy)
	return s, s.write("opensm.conf", siteOptions)
}

var (
	pkeyWord = regexp.MustCompile(`0x[0-9a-f]{4}`)
	remarks  = regexp.MustCompile(`(?m)^(#|ibwarn).*$`)
)

// tablesOn reads, with smpquery, the tables of every host, and of a leaf's ports to a host and to a spine.
func tablesOn(t *testing.T, socket string) map[string]string {
	tables := map[string]string{}
	read := func(target ...string) {
		query := func(what string) string {
			return remarks.ReplaceAllString(testenv.Run(t, socket, append([]string{"smpquery", "-D", what}, target...)...), "")
		}
		keys := pkeyWord.FindAllString(query("pkeys"), -1)
		first := keys[0]
		slices.Sort(keys)
		limit := regexp.MustCompile(`VLHighLimit.*`).FindString(query("portinfo"))
		tables[fmt.Sprint(target)] = fmt.Sprint(first, slices.Compact(keys), limit, query("sl2vl"), query("vlarb"))
	}
	for _, path := range []string{"0", "0,1,2", "0,1,3,2,1", "0,1,3,2,2", "0,1,3,3,2", "0,1,3,4,1", "0,1,3,4,2"} {
		read(path, "1")
	}
	read("0,1", "2")
	read("0,1", "3")
	return tables
}

func TestTablesAreTheSameAsAfterOpenSM(t *testing.T) {
	s, options := openSMSite(t)
	theirs, ours, back := ibsimWith(t, "ft2:4"), ibsimWith(t, "ft2:4"), ibsimWith(t, "ft2:4")
	openSM := func(socket string, args ...string) {
		cmd := testenv.Command(t, socket, append([]string{"opensm", "--once", "-F", options, "-f", filepath.Join(s.dir, "log")}, args...)...)
		cmd.Env = append(cmd.Env, "OSM_CACHE_DIR="+s.dir, "OSM_TMP_DIR="+s.dir)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	openSM(theirs.Socket)
	want, converted, state := tablesOn(t, theirs.Socket), filepath.Join(s.dir, "weft.yaml"), t.TempDir()
	lids, _ := os.ReadFile(filepath.Join(s.dir, "guid2lid"))

	expect(t, exitFailed, "weft import", "run", "--once", "--ibsim", theirs.Socket, "--state", t.TempDir())
	expect(t, 0, "Wrote", "import", options, "--guid2lid", filepath.Join(s.dir, "guid2lid"), "--out", converted)
	expect(t, 0, "SUBNET UP", "run", "--once", "--ibsim", ours.Socket, "--state", state, "--config", converted)
	if diff := cmp.Diff(want, tablesOn(t, ours.Socket)); diff != "" {
		t.Errorf("-OpenSM +Weft:\n%s", diff)
	}

	expect(t, 0, "guid2lid", "export", "--state", state, "--out", s.dir)
	exported, _ := os.ReadFile(filepath.Join(s.dir, "guid2lid"))
	lines := func(text []byte) []string { return slices.Sorted(strings.Lines(string(text))) }
	if diff := cmp.Diff(lines(lids), lines(exported)); diff != "" || len(lids) == 0 {
		t.Errorf("LIDs, -OpenSM +Weft:\n%s", diff)
	}
	openSM(back.Socket)
	if diff := cmp.Diff(want, tablesOn(t, back.Socket)); diff != "" {
		t.Errorf("-OpenSM with its own files +with Weft's:\n%s", diff)
	}
}

func TestLivingWithAPolicy(t *testing.T) {
	s, options := openSMSite(t)
	s.write("opensm.conf", siteOptions+"m_key 0x5ec2e75ec2e7\nm_key_protection_level 2\nrouting_engine ar_updn\nvirt_enabled 2\nlmc 1\n")
	file, served := filepath.Join(s.dir, "weft.yaml"), servetest.Serve(t, "ft2:4", sim.Options{})
	said := expect(t, exitFault, "unsupported: virt_enabled 2", "import", options)
	said += expect(t, exitFault, "Weft has no ar_updn", "import", options, "--out", file)
	expect(t, exitFailed, "exists", "import", options, "--out", file)
	partitions := s.write("tenants.conf", sitePartitions)
	args := []string{"run", "--ibsim", served.Name, "--config", file, "--partitions", partitions}
	d := startDaemon(t, args...)
	d.await("SUBNET UP")
	d.expect(0, "SL 4, P_Key 0x8010, MTU 1024", "lanes", "node00001", "node00003", "--pkey", "0x10")
	d.expect(0, "VL 5 out of node00001 port 1\n  VL 4 out of leaf0", "lanes", "node00001", "node00003")
	d.expect(0, "SL 3,", "lanes", "node00001", "node00002", "--service", "0x6234")
	d.expect(exitFault, "no path", "lanes", "node00001", "node00004", "--pkey", "0x10")
	d.expect(exitFailed, "only Mellanox and NVIDIA", "cables", "node00001")
	d.expect(0, "nothing changes", "plan")

	s.write("tenants.conf", sitePartitions+"tenantA=0x10: {4}=full;")
	d.expect(0, "node00004 port 1 gains tenantA 0x0010 as full\nports with other P_Keys: 1\n", "plan")
	if err := syscall.Kill(os.Getpid(), syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	d.await("SIGHUP: ports with other P_Keys: 1")
	d.expect(0, "SL 1,", "lanes", "node00001", "node00004", "--pkey", "0x10")
	d.expect(0, "node00004 port 1 loses tenantA", "plan", "--config", file)
	d.expect(exitFailed, "only a restart changes lmc", "apply", "--config", s.write("other.yaml", "lmc: 2"))
	d.expect(exitFailed, `line 1: there is no setting "lcm"`, "plan", "--config", s.write("other.yaml", "lcm: 2"))
	s.write("m_key", "0x5ec2e75ec2e8")
	d.expect(0, "changed: M_Key", "apply")

	s.write("tenants.conf", sitePartitions+"tenantB=0x0011,ipoib: 0xZZ=full;")
	d.expect(exitFailed, `line 7: "0xZZ" is not a port GUID`, "apply")
	d.stop()
	sets := func() (n uint64) { served.Do(func(f *sim.Fabric) { n = f.Counters().Sets }); return n }
	before := sets()
	expect(t, exitFailed, "0xZZ", append(args, "--once", "--state", t.TempDir())...)
	if sets() != before {
		t.Error("with no good policy, it wrote to the fabric")
	}
	d.expect(0, "the last good one stays in force", append(args, "--once")...)
	d.expect(0, "nothing changes", "plan", "--partitions", s.write("good.conf", sitePartitions+"tenantA=0x10: {4}=full;"))
	said += d.expect(0, "keys.changed", "events", "--json")
	if info, err := os.Stat(filepath.Join(d.state, "keys.json")); err != nil || info.Mode() != 0o600 || strings.Contains(said, "5ec2e7") {
		t.Errorf("the key is not kept secret: %v, %v", info, err)
	}
}
