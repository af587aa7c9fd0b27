package actors_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

func governed(t testing.TB, yaml string) actors.Config {
	c := usual
	c.Policy = simtest.Configuration(t, yaml)
	return c
}

func mustApply(m *simtest.Manager, yaml string) *policy.Changes {
	m.World.T.Helper()
	changes, err := m.Reconfigure(simtest.Configuration(m.World.T, yaml))
	m.World.Must(err)
	return changes
}

// tenants puts two patterns of hosts in a partition each.
func tenants(a, b string) string {
	return fmt.Sprintf(`
groups: {a: {names: %q}, b: {names: %q}}
partitions:
- {name: a, pkey: 0x10, secured: false, ipoib: true, members: a=full}
- {name: b, pkey: 0x11, secured: false, ipoib: true, members: b=full}
`, a, b)
}

func keysOf(w *simtest.World, host string) string {
	return fmt.Sprint(w.Snapshot().ByGUID(w.GUID(host)).Ports[1].PKeys)
}

func wantKeys(w *simtest.World, host, want string) {
	if w.T.Helper(); keysOf(w, host) != want {
		w.T.Errorf("%s has P_Keys %s, and not %s", host, keysOf(w, host), want)
	}
}

// talkers lists the pairs of hosts whose tables let them talk.
func talkers(f *fabric.Fabric) map[[2]string]bool {
	pairs := map[[2]string]bool{}
	for a := range f.Nodes() {
		for b := range f.Nodes() {
			if a.IsHost() && b.IsHost() && a.Name < b.Name && a.Ports[1].Active && b.Ports[1].Active &&
				slices.ContainsFunc(a.Ports[1].PKeys, func(k mad.PKey) bool { return slices.ContainsFunc(b.Ports[1].PKeys, k.Admits) }) {
				pairs[[2]string{a.Name, b.Name}] = true
			}
		}
	}
	return pairs
}

func TestNoMomentOfAChangeJoinsTenants(t *testing.T) {
	for seed := range uint64(4) {
		w := simtest.New(t, tree, seed, rough)
		m := w.BringUp(governed(t, tenants("node000[01-15]", "node000[16-31]")))
		before, during := talkers(w.Snapshot()), map[[2]string]bool{}
		w.OnSet(func(write sim.Write) {
			if write.Attribute == mad.AttrLFT {
				t.Error("a route was written")
			}
			// The devices' tables say who can reach whom, and the model's who can look whom up.
			for _, f := range []*fabric.Fabric{w.Snapshot(), m.Snapshot()} {
				for pair := range talkers(f) {
					during[pair] = true
				}
			}
		})
		mustApply(m, tenants("node000[16-31]", "node000[01-15]"))
		after := talkers(w.Snapshot())
		for pair := range during {
			if !before[pair] && !after[pair] {
				t.Fatalf("seed %d: %v could talk for a moment", seed, pair)
			}
		}
		m.RequireSound()
		wantKeys(w, "node00001", "[0x7fff 0x0000 0x8011]")
		wantKeys(w, "node00000", "[0xffff]")
		if info, _ := w.PortInfo(w.GUID("leaf0"), 2); !info.PartitionEnforcementInbound || !info.PartitionEnforcementOutbound {
			t.Error("the switch does not enforce")
		}
	}
}

func TestAddingAHostWritesTwoBlocks(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(governed(t, tenants("node000[01-08]", "node000[08-09]")))
	sets := w.Counters().Sets
	changes := mustApply(m, tenants("node000[01-09]", "node000[08-09]"))
	if wantKeys(w, "node00009", "[0x7fff 0x8011 0x8010]"); w.Counters().Sets != sets+2 || !strings.HasPrefix(changes.String(), "node00009 port 1 gains a 0x0010 as full\n") {
		t.Errorf("%d Sets for: %v", w.Counters().Sets-sets, changes)
	}
	mustApply(m, tenants("node000[01-07]", "node000[08-09]"))
	wantKeys(w, "node00008", "[0x7fff 0x0000 0x8011]")
}

func TestHostThatResistsLosesItsPartitionAtTheSwitch(t *testing.T) {
	for name, resist := range map[string]func(*sim.Fabric, mad.GUID, bool) error{"silent": (*sim.Fabric).Silence, "deaf": (*sim.Fabric).IgnoreSets} {
		w := simtest.New(t, tree, 1, slow)
		m := w.BringUp(governed(t, tenants("node000[01-05]", "node00009")))
		host := w.GUID("node00005")
		w.Must(resist(w.Fabric, host, true))
		if _, err := m.Reconfigure(simtest.Configuration(t, tenants("node000[01-04]", "node00009"))); err == nil && name == "silent" {
			t.Errorf("%s: all is said to be well", name)
		}
		filter, err := w.PKeys(w.GUID("leaf1"), 2)
		if credited := m.Snapshot().ByGUID(host).Ports[1].PKeys; err != nil || slices.Contains(filter, 0x8010) || slices.Contains(credited, 0x8010) {
			t.Errorf("%s: its switch passes %v, and the model has %v", name, filter, credited)
		}
		w.Must(resist(w.Fabric, host, false))
		w.Loop.RunFor(3 * time.Minute)
		wantKeys(w, "node00005", "[0x7fff]")
	}
}

func TestNoOneGainsAKeyThatAnotherCannotBeMadeToLose(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(governed(t, tenants("node00005", "node00009")))
	silence := func(on bool) {
		w.Must(w.Silence(w.GUID("node00005"), on))
		w.Must(w.Silence(w.GUID("leaf1"), on))
	}
	w.OnSet(func(sim.Write) {
		if talkers(w.Snapshot())[[2]string{"node00005", "node00020"}] {
			t.Error("the old tenant reaches the new")
		}
	})
	silence(true)
	if _, err := m.Reconfigure(simtest.Configuration(t, tenants("node00020", "node00009"))); err == nil {
		t.Error("all is said to be well")
	}
	w.Loop.RunFor(time.Minute)
	silence(false)
	w.Loop.RunFor(3 * time.Minute)
	wantKeys(w, "node00005", "[0x7fff]")
	wantKeys(w, "node00020", "[0x7fff 0x8010]")
}

func TestLastGoodPolicyOutlastsACrashAndBadInput(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(governed(t, tenants("node00001", "node00002")))
	if _, err := m.Reconfigure(simtest.Configuration(t, "{}")); err == nil || len(m.Snapshot().Problems()) != 1 {
		t.Errorf("a file without partitions gives %v", err)
	}
	for _, c := range []actors.Config{usual, governed(t, "{}"), {PolicyError: errors.New("cut off")}} {
		w.Must(w.SetPKeys(w.GUID("node00001"), 1, 0xffff))
		m = w.Start("", m.Crash(), c)
		m.Settle()
		m.RequireSound()
		wantKeys(w, "node00001", "[0x7fff 0x8010]")
	}
	c := governed(t, "{}")
	c.DiscardPartitions = true
	w.Start("", m.Crash(), c).Settle()
	wantKeys(w, "node00001", "[0xffff]")
}

func TestALongPolicyFitsInMessages(t *testing.T) {
	long := tenants("node00001", "node00002") + "- {name: c, pkey: 0x12, members: [" + strings.Repeat("0x0002c90300000001=full, ", 45_000) + "]}"
	_, master, standby := warmPair(t, usual, usual)
	c := simtest.Configuration(t, strings.Replace(long, "name: c", "name: "+strings.Repeat("é", 200_000), 1))
	must(master.Reconfigure(c))
	requireWarm(master, standby)
	restored := fabric.New()
	for _, body := range standby.Snapshot().Checkpoint() {
		var e events.Event
		if text := must(events.Event{Body: body}.MarshalJSON()); len(text) > 1<<19 || e.UnmarshalJSON(text) != nil || restored.Add(e.Body) != nil {
			t.Fatalf("%s has %d bytes", body.Kind(), len(text))
		}
	}
	if parts := simtest.Of[*events.PolicyPart](master.News()); len(parts) < 4 || *restored.Manager.Policy != *c.Record() {
		t.Errorf("in %d parts, %d bytes became %d", len(parts), len(c.Record().Policy), len(restored.Manager.Policy.Policy))
	}
}

// plan is a cabling plan of a world's first two leaves' hosts, with LIDs from 100.
func plan(t *testing.T, action string) string {
	rows := "StartDevice,StartPort,EndDevice,EndPort,EndLID\n"
	for host := range 8 {
		rows += fmt.Sprintf("leaf%d,%d,node%05d,1,%d\n", host/4, host%4+1, host, 100+host)
	}
	return fmt.Sprintf("cabling: {plan: %q, action: %s}\n", testenv.File(t, "plan.csv", rows), action)
}

func TestANameAloneGrantsNothing(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	secured := "groups: {a: {names: ['node0000[1-2]', '*vip*', 'leaf7:[3-4]']}}\npartitions: {name: a, pkey: 0x10, members: a=full}\n"
	m := w.BringUp(governed(t, secured))
	wantKeys(w, "node00001", "[0x7fff]")
	wantKeys(w, "node00031", "[0x7fff 0x8010]")
	if changes := mustApply(m, secured); !strings.Contains(changes.String(), "confirms their names: 2, such as node00001") {
		t.Errorf("nothing tells why: %v", changes)
	}
	impostor, boaster := w.GUID("node00005"), w.GUID("node00006")
	mustApply(m, secured+plan(t, "warn"))
	wantKeys(w, "node00001", "[0x7fff 0x8010]")
	w.Must(w.Rename(boaster, "node00006 vip"))
	after(m, w.Rename(impostor, "node00001"))
	if f := w.Snapshot(); len(f.ByGUID(impostor).Ports[1].PKeys)+len(f.ByGUID(boaster).Ports[1].PKeys) != 2 {
		t.Error("a host named itself into the partition")
	}
	if problems := m.Snapshot().Problems(); len(problems) != 1 || !strings.Contains(problems[0].Text, "should go to node00005") {
		t.Errorf("problems: %v", problems)
	}
	if m.RequireSound(); lidOf(w, "node00000") != 100 || lidOf(w, "node00007") != 107 {
		t.Errorf("the plan's LIDs were not given: %d, %d", lidOf(w, "node00000"), lidOf(w, "node00007"))
	}
	if info, _ := w.PortInfo(w.GUID("node00031"), 1); info.MasterSMLID != 100 {
		t.Errorf("a host looks for the manager at LID %d", info.MasterSMLID)
	}
}

func TestQuarantineIsReversible(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	leaf0, leaf1 := w.GUID("leaf0"), w.GUID("leaf1")
	w.Must(w.SetSignal(leaf1, 5, events.Signal{Width: mad.Width1x}))
	strict := "links: {switches: 4x, action: quarantine}\n" + plan(t, "quarantine")
	m := w.Start("", nil, governed(t, strict))
	m.ForbidLoops()
	want := func(inactive int, words string) {
		t.Helper()
		m.Settle()
		holds := m.Snapshot().Holds()
		if got := w.Snapshot().Census().Inactive; got != inactive || len(holds) != inactive || !strings.Contains(fmt.Sprint(holds), words) {
			t.Fatalf("%d links are inactive, with holds %v", got, holds)
		}
	}
	want(1, "the least allowed is 4x")
	plug := func(port2, port3 string) {
		w.Must(errors.Join(w.Unlink(leaf0, 2), w.Unlink(leaf0, 3), w.Link(leaf0, 2, w.GUID(port2), 1), w.Link(leaf0, 3, w.GUID(port3), 1)))
	}
	plug("node00002", "node00001")
	want(3, "should go to node00001")
	plug("node00001", "node00002")
	want(1, "")
	mustApply(m, "{}")
	want(0, "")
	m.RequireSound()
	if changes := mustApply(m, strict); len(changes.Offences) != 1 {
		t.Errorf("changes: %v", changes)
	}
	want(1, "1x")
	m = w.Start("", m.Crash(), usual)
	want(1, "1x")
}

func TestQuarantineMayCutALeafOff(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	for port := range uint8(4) {
		w.Must(w.SetSignal(w.GUID("leaf3"), 5+port, events.Signal{Width: mad.Width1x}))
	}
	m := w.Start("", nil, governed(t, "links: {switches: 4x, action: quarantine}"))
	if m.Settle(); m.Snapshot().Manager.Up == nil || w.Snapshot().Census().Inactive != 4 {
		t.Errorf("%+v, with problems %v", w.Snapshot().Census(), m.Snapshot().Problems())
	}
	mustApply(m, "{}")
	m.RequireSound()
}

func TestObserverReportsAndLeavesALockedHostAlone(t *testing.T) {
	const key = 0x5ec2e701
	w := simtest.New(t, tree, 1, slow)
	w.BringUp(actors.Config{Policy: keyed(t, key, 2), Keys: &vault{}}).Quit()
	host := w.GUID("node00007")
	w.Must(w.SetMKey(host, 1, 0xbad, 2, 0))
	c := governed(t, tenants("node00001", "node00002"))
	c.Observe, c.Policy.Secrets.MKey = true, new(mad.Key(key))
	m := w.Start("node00020", nil, c)
	m.Settle()
	violations := func() uint16 { info, _ := w.PortInfo(host, 1); return info.MKeyViolations }
	before := violations()
	w.Must(w.Unlink(w.GUID("leaf3"), 1))
	w.Loop.RunFor(c.Sweep + time.Second)
	if m.Snapshot().ByGUID(w.GUID("node00012")) != nil {
		t.Error("a lost host was not seen within the stated delay")
	}
	w.Loop.RunFor(5 * time.Minute)
	reports := simtest.Of[*events.ObserverReported](m.News())
	if len(reports) == 0 || reports[0].Delay != 10 || !strings.Contains(reports[0].Changes, "ports with other P_Keys: 43") {
		t.Errorf("reports: %v", reports)
	}
	if violations() != before || before == 0 || m.Status().SMPs.Sets > 0 {
		t.Errorf("%d wrong keys became %d, and it made %d Sets", before, violations(), m.Status().SMPs.Sets)
	}
}

func TestObserverWaitsForTheKeyOfItsOwnPort(t *testing.T) {
	w, c := simtest.New(t, tree, 1, slow), usual
	w.BringUp(actors.Config{Policy: keyed(t, 0x5ec2e701, 2), Keys: &vault{}}).Quit()
	c.Observe = true
	m := w.Start("node00020", nil, c)
	for _, key := range [...]mad.Key{0x5ec2e701, 0x5ec2e702} {
		for n := range w.Model.Nodes() {
			for num := range n.EndPorts() {
				w.Must(w.SetMKey(n.GUID, num, key, 2, 0))
			}
		}
		w.Loop.RunFor(time.Minute)
		sent := m.Status().SMPs.Sent
		if w.Loop.RunFor(5 * time.Minute); m.Status().SMPs.Sent != sent || !strings.Contains(fmt.Sprint(m.Snapshot().Problems()), "M_Key mismatch") {
			t.Errorf("it sent %d more SMPs, with problems %v", m.Status().SMPs.Sent-sent, m.Snapshot().Problems())
		}
		must(m.Reconfigure(keyed(t, key, 2)))
		if f := m.Snapshot(); f.Census() != w.Snapshot().Census() || len(f.Problems()) > 0 || f.Manager.Observer == nil {
			t.Errorf("with the key it sees %+v, with problems %v", f.Census(), f.Problems())
		}
	}
}

func TestLanesAreWrittenOnceAndAfterARestartOfTheDevice(t *testing.T) {
	const qos = "max-vls: 4\nqos: {high-limit: 9, sl2vl: [0,1,2,3,4,5,6,7,0,1,2,3,4,5,6,15], rules: {to: g, sl: %d}}\ngroups: {g: {names: node00031}}"
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(governed(t, fmt.Sprintf(qos, 1)))
	sets := w.Counters().Sets
	if mustApply(m, fmt.Sprintf(qos, 6)); w.Counters().Sets != sets {
		t.Errorf("a rule took %d Sets", w.Counters().Sets-sets)
	}
	after(m, w.Kill(w.GUID("leaf7")))
	after(m, w.Revive(w.GUID("leaf7")))
	level := levelOf(m, "node00001", "node00031")
	info, _ := w.PortInfo(w.GUID("leaf7"), 4)
	if m.RequireSound(); level.SL != 6 || strings.Count(level.String(), "VL 2 ") != 4 || info.VLHighLimit != 9 || info.OperationalVLs != mad.VLs4 {
		t.Errorf("%v\nwith limit %d on %v", level, info.VLHighLimit, info.OperationalVLs)
	}
}

func TestTenantsCannotLookEachOtherUp(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	m := w.BringUp(governed(t, tenants("node0000[1-2]", "node00003")))
	host, err := w.Attach("node00001")
	w.Must(err)
	var status mad.Status
	host.Listen(replies(func(h mad.SAHeader) { status = h.Status }))
	ask := func(method mad.Method, template mad.Record, mask mad.Mask) mad.Status {
		status = mad.StatusBusy
		to := transport.Address{LID: lidOf(w, "node00000"), QP: 1, QKey: transport.GSIQKey}
		w.Loop.Do(func() {
			w.Must(host.Send(transport.Packet{Address: to, MAD: mad.NewSARequest(method, template, mask, 0)}))
		})
		w.Loop.RunFor(time.Second)
		return status
	}
	finds := func(other string) bool {
		node := &mad.NodeRecord{LID: lidOf(w, other)}
		return ask(mad.Get, node, mad.MaskOf(node, &node.LID)) == mad.StatusOK ||
			ask(mad.Get, &mad.PathRecord{SLID: lidOf(w, "node00001"), DLID: node.LID}, mad.PathSLID|mad.PathDLID) == mad.StatusOK
	}
	guid := host.NodeInfo().PortGUID
	join := &mad.MCMemberRecord{MGID: mad.NewGID(0xff12401b80100000, 0xffffffff), PortGID: mad.NewGID(mad.DefaultPrefix, guid), JoinState: 1}
	if !finds("node00002") || finds("node00003") || ask(mad.Set, join, mad.MemberMGID|mad.MemberPortGID|mad.MemberJoinState) != mad.StatusOK {
		t.Fatalf("before the change, the last answer is %v", status)
	}
	mustApply(m, tenants("node00002", "node0000[1,3]"))
	if finds("node00002") || !finds("node00003") || len(m.Snapshot().Memberships(guid)) > 0 {
		t.Errorf("after the change, it is in %v", m.Snapshot().Memberships(guid))
	}
}

type replies func(mad.SAHeader)

func (r replies) Fail(error) {}
func (r replies) Receive(p transport.Packet) {
	var h mad.SAHeader
	if h.Decode(p.MAD) == nil {
		r(h)
	}
}

func TestCablesAreReadFromTheirPlugs(t *testing.T) {
	const net = `vendid=0x2c9
Switch 4 "S-10" # "sw"
[1] "H-20"[1] # "a" 4xHDR
[3] "H-30"[1] # "b" 4xNDR

Ca 1 "H-20" # "a"
[1] "S-10"[1] # "sw" 4xHDR

Ca 1 "H-30" # "b"
[1] "S-10"[3] # "sw" 4xNDR
`
	w := simtest.New(t, testenv.File(t, "net", net), 1, slow)
	m := w.BringUp(usual)
	for target, want := range map[string]string{"sw": `^\[sw port 1: Simulated CABLE-HDR, serial number S\w+ sw port 3: `, "b": `^\[sw port 3: Simulated CABLE-NDR, serial number S\w+\]`} {
		var got string
		w.Loop.Do(func() { m.Cables(target, func(cables []actors.Cable, err error) { got = fmt.Sprint(cables, err) }) })
		if w.Loop.RunFor(time.Second); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s: %s", target, got)
		}
	}
	m.RequireSound()
}

// BenchmarkAddHost reads a partitions.conf that lists 11,664 hosts in 1,000 partitions, and applies one change to it.
func BenchmarkAddHost(b *testing.B) {
	w := simtest.New(b, "ft3:36:36", 1, sim.Options{})
	var text strings.Builder
	hosts := slices.DeleteFunc(w.Model.Sorted(), (*fabric.Node).IsSwitch)
	for i, n := range hosts {
		fmt.Fprintf(&text, "t%d=%d,ipoib: %v=full;\n", i%1000, i%1000+1, n.Ports[1].GUID)
	}
	files := [...]string{testenv.File(b, "with", fmt.Sprintf("%st7=8: %v=full;", &text, hosts[5000].Ports[1].GUID)), testenv.File(b, "without", text.String())}
	load := func(i int) *config.Config {
		c, err := config.Load(config.Files{Partitions: files[i%2]})
		w.Must(err)
		return c
	}
	m := w.Start("", nil, actors.Config{Policy: load(1)})
	m.Settle()
	for i := 0; b.Loop(); i++ {
		if changes, err := m.Reconfigure(load(i)); err != nil || len(changes.Ports) != 1 {
			b.Fatal(changes, err)
		}
	}
}
