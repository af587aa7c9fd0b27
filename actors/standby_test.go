package actors_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

// warmPair starts a master and a standby that are peers.
func warmPair(t *testing.T, master, standby actors.Config) (team *simtest.Team, first, second *simtest.Manager) {
	w := simtest.New(t, tree, 1, slow)
	team, master.Priority = w.NewTeam("node00000", "node00020"), 5
	first = team.Start(0, nil, master)
	first.Settle()
	second = team.Start(1, nil, standby)
	requireMaster(3*time.Second, first, second)
	return team, first, second
}

func requireWarm(master, standby *simtest.Manager) {
	w := master.World
	w.T.Helper()
	w.Loop.RunFor(2 * time.Second)
	if !logtest.Same(master.Snapshot(), standby.Snapshot()) {
		w.T.Fatalf("the master is at %v and the standby at %v: %v", master.Snapshot().Position, standby.Snapshot().Position, standby.Peers())
	}
}

func TestTakeoverKeepsWhatHostsRegistered(t *testing.T) {
	for name, c := range map[string]struct {
		end        func(*simtest.Team, *simtest.Manager)
		reregister int
	}{
		"handover": {func(_ *simtest.Team, m *simtest.Manager) { order(m, actors.Handover, "") }, 0},
		"kill":     {func(_ *simtest.Team, m *simtest.Manager) { m.Crash() }, 1},
		"stop":     {func(_ *simtest.Team, m *simtest.Manager) { m.Quit() }, 1},
		"forced handover": {func(team *simtest.Team, m *simtest.Manager) {
			team.Down = true
			if _, err := m.Do(actors.Command{Verb: actors.Handover}); err == nil || !strings.Contains(err.Error(), "--force") {
				t.Errorf("a handover that cannot be flushed gives %v", err)
			}
			_, err := m.Do(actors.Command{Verb: actors.Handover, Force: true})
			m.World.Must(err)
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			team, first, second := warmPair(t, usual, usual)
			w, group := team.World, first.Snapshot().Groups()[0]
			a, b := attach(w, "node00009"), attach(w, "node00030")
			if !a.join(group.MGID) || !b.join(group.MGID) {
				t.Fatal("the hosts could not join")
			}
			order(first, actors.Drain, "leaf1:6")
			requireWarm(first, second)
			before, asked := first.Snapshot(), must(w.Reregistrations(a.Node(), 1))
			forbidDisturbance(w)

			c.end(team, first)
			for tries := 0; a.PortInfo().MasterSMLID != second.Port.PortInfo().LID || !a.join(group.MGID); tries++ {
				if w.Loop.RunFor(time.Millisecond); tries > 1100 {
					t.Fatalf("the standby does not answer, and is %s", second.Status().Phase)
				}
			}
			if second.Snapshot().Manager.Up != nil && name != "forced handover" {
				t.Error("the SA did not answer until the fabric had been read")
			}
			requireMaster(time.Second, second)
			after := second.Snapshot()
			if times := must(w.Reregistrations(a.Node(), 1)) - asked; times != c.reregister {
				t.Errorf("a host was asked to reregister %d times", times)
			}
			if !reflect.DeepEqual(after.Group(group.MGID).Members(), before.Group(group.MGID).Members()) || !reflect.DeepEqual(after.Holds(), before.Holds()) {
				t.Errorf("it has members %v and holds %v", after.Group(group.MGID).Members(), after.Holds())
			}
			if copies := must(w.Multicast(a.Node(), 1, group.MLID)); len(copies) != 1 {
				t.Errorf("a broadcast reaches %v", copies)
			}
			if parent := after.Manager.Started.Parent; parent.Log != before.Position.Log || parent.Seq < before.Position.Seq || after.Position.Epoch <= parent.Epoch {
				t.Errorf("history went from %v by %v to %v", before.Position, parent, after.Position)
			}
			if all := after.AllServices(); len(all) != 1 || all[0].Port.Name != "node00020" {
				t.Errorf("the master's service records are %v", all)
			}
		})
	}
}

func TestServicesAndSubscriptionsOutliveTheMaster(t *testing.T) {
	team, first, second := warmPair(t, usual, usual)
	w := team.World
	server, subscriber := attach(w, "node00009"), attach(w, "node00030")
	service := func(method mad.Method, id uint64, lease uint32, key byte) []byte {
		r, mask := &mad.ServiceRecord{ID: id, GID: server.gid(), Lease: lease, Key: mad.ServiceKey{key}}, mad.ServiceID
		if method != mad.Get {
			mask |= mad.ServiceGID | mad.ServiceLease | mad.ServiceKeyed
		}
		return mad.NewSARequest(method, r, mask, 0)
	}
	departures := &mad.InformInfo{FirstLID: 0xffff, Generic: 1, Subscribe: 1, Type: 0xffff, Number: mad.TrapPortOutOfService, QP: 1, RespTime: 18, Producer: 0xffffff}
	if !server.ask(service(mad.Set, 1, mad.IndefiniteLease, 9)) || !server.ask(service(mad.Set, 2, 20, 0)) || !subscriber.ask(mad.NewSARequest(mad.Set, departures, 0, 0)) {
		t.Fatal("the hosts could not register")
	}
	requireWarm(first, second)
	first.Crash()
	requireMaster(10*time.Second, second)

	if !subscriber.ask(service(mad.Get, 1, 0, 0)) || !subscriber.ask(service(mad.Get, 2, 0, 0)) {
		t.Errorf("the new master has only the services %v", second.Snapshot().AllServices())
	}
	if server.ask(service(mad.Set, 1, 5, 8)) || !server.ask(service(mad.Set, 1, mad.IndefiniteLease, 9)) {
		t.Error("the ServiceKey no longer guards its record")
	}
	if subscriber.reports > 0 {
		t.Errorf("the takeover alone caused %d reports", subscriber.reports)
	}
	w.Must(w.Kill(w.GUID("node00012")))
	if w.Loop.RunFor(10 * time.Second); subscriber.reports == 0 {
		t.Error("the subscriber was not told that a host left")
	}
	if subscriber.ask(service(mad.Get, 2, 0, 0)) {
		t.Error("a lease began again at the takeover")
	}
}

func TestALoneMasterRegistersItsService(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	log := w.BringUp(usual).Quit()
	m := w.Start("node00020", log, usual)
	requireMaster(time.Second, m)
	host, found := attach(w, "node00009"), mad.ServiceRecord{ID: 0x0200574546540001}
	if !host.ask(mad.NewSARequest(mad.Get, &found, mad.ServiceID, 0)) {
		t.Fatalf("the services are %v", m.Snapshot().AllServices())
	}
	if mad.DecodeRecord(host.last[mad.SAHeaderSize:], &found); found.GID.GUID() != m.Port.NodeInfo().PortGUID {
		t.Errorf("the record names %v", found.GID)
	}
}

// In virtual time work costs nothing, so load is shown by what it does: the master's loop stalls, and SMPs queue and are lost.
func TestALoadedMasterIsNotSucceeded(t *testing.T) {
	team, first, second := warmPair(t, usual, usual)
	w, random := team.World, rand.New(rand.NewPCG(1, 1))
	w.SetOptions(sim.Options{Latency: time.Millisecond, QueueDepth: 2, Loss: 0.05})
	host, group := attach(w, "node00009"), first.Snapshot().Groups()[0].MGID
	for end := w.Loop.Now().Add(time.Hour); w.Loop.Now().Before(end); {
		stall := time.Duration(random.IntN(700)) * time.Millisecond
		w.Loop.Do(func() { first.Pause(stall) })
		if host.join(group); random.IntN(8) == 0 {
			w.Must(w.Bounce(w.GUID(fmt.Sprintf("node%05d", 24+random.IntN(8))), 1))
		}
		w.Loop.RunFor(stall + 50*time.Millisecond)
	}
	if requireMaster(time.Minute, first, second); second.Status().SMPs.Sets > 0 || first.Status().SA.Requests < 5000 {
		t.Errorf("the standby made %d Sets, and the master had %d requests", second.Status().SMPs.Sets, first.Status().SA.Requests)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAStandbyKeepsItsWayToEveryPort(t *testing.T) {
	team, first, second := warmPair(t, usual, usual)
	w := team.World
	// Its directed routes leave its leaf by the lowest uplinks.
	for port := uint8(5); port <= 7; port++ {
		w.Must(w.Unlink(w.GUID("leaf5"), port))
	}
	requireMaster(10*time.Second, first, second)
	w.Must(w.Relink(w.GUID("leaf5"), 5))
	requireMaster(10*time.Second, first, second)
	w.Must(w.Unlink(w.GUID("leaf5"), 8))
	requireMaster(10*time.Second, first, second)
	order(first, actors.Handover, "")
	requireMaster(20*time.Millisecond, second, first)
	requireWarm(second, first)
}

func TestFailoverNeedsNoNetwork(t *testing.T) {
	team, first, second := warmPair(t, usual, usual)
	w := team.World
	team.Down = true
	order(first, actors.Drain, "leaf1:6")
	if w.Loop.RunFor(time.Second); second.Peers()[0].Error == "" {
		t.Errorf("the standby says %v", second.Peers())
	}
	log := first.Crash()
	requireMaster(3*time.Second, second)

	// The old master comes back on a branch that history has left.
	team.Down, first = false, team.Start(0, log, usual)
	requireMaster(4*time.Second, first, second)
	if requireWarm(first, second); len(first.Snapshot().Holds()) > 0 {
		t.Error("it took over before it had caught up")
	}
}

func TestAHostThatDiesIsSucceeded(t *testing.T) {
	team, first, second := warmPair(t, usual, usual)
	first.Crash()
	team.World.Must(team.World.Kill(first.Port.Node()))
	team.World.Loop.RunFor(1200 * time.Millisecond)
	if names := attach(team.World, "node00009").PortInfo().MasterSMLID; names != second.Port.PortInfo().LID {
		t.Errorf("a host names LID %d", names)
	}
	requireMaster(2*time.Second, second)
}

func TestAPausedMasterWritesNothingOnceSucceeded(t *testing.T) {
	team, first, second := warmPair(t, usual, usual)
	w := team.World
	w.Loop.Do(func() { first.Pause(5 * time.Second) })
	w.Must(w.Unlink(w.GUID("leaf1"), 6))
	requireMaster(4500*time.Millisecond, second)
	w.OnSet(func(write sim.Write) {
		if second.Status().Phase == "idle" {
			t.Errorf("it woke, and wrote %+v", write)
		}
	})
	requireMaster(10*time.Second, first, second)
	requireWarm(first, second)
}

func TestAMasterThatReturnsKeepsWhatItsSuccessorDid(t *testing.T) {
	for name, leave := range map[string]func(*simtest.World, *simtest.Manager){
		"from a pause": func(w *simtest.World, m *simtest.Manager) { w.Loop.Do(func() { m.Pause(10 * time.Second) }) },
		"with its link": func(w *simtest.World, m *simtest.Manager) {
			w.Must(w.Unlink(m.Port.Node(), 1))
			w.Loop.Do(func() { w.Loop.After(10*time.Second, func() { w.Must(w.Relink(m.Port.Node(), 1)) }) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			loose := tenants("node0000*", "node0001*")
			team, first, second := warmPair(t, governed(t, loose), governed(t, loose))
			w := team.World
			leave(w, first)
			requireMaster(5*time.Second, second)
			order(second, actors.Drain, "leaf1:6")
			mustApply(second, tenants("node0000[01]", "node0001*"))
			keys := keysOf(w, "node00009")
			requireMaster(30*time.Second, first, second)
			if wantKeys(w, "node00009", keys); len(first.Snapshot().Holds()) != 1 {
				t.Errorf("it has the holds %v", first.Snapshot().Holds())
			}
		})
	}
}

func TestATakeoverKeepsThePolicyInForce(t *testing.T) {
	team, first, second := warmPair(t, governed(t, tenants("node0000*", "node0001*")), governed(t, "{}"))
	differs := func() bool { return complains(second, "differs") }
	if !differs() {
		t.Errorf("the standby's problems are %v", second.Own().Problems())
	}
	keys := keysOf(team.World, "node00009")
	first.Crash()
	requireMaster(3*time.Second, second)
	second = team.Start(1, second.Crash(), governed(t, tenants("node0000[01]", "node0001*")))
	requireMaster(3*time.Second, second)
	if wantKeys(team.World, "node00009", keys); !differs() {
		t.Error("the new master does not say that its configuration is not in force")
	}
	if mustApply(second, tenants("node0000[01]", "node0001*")); differs() || keysOf(team.World, "node00009") == keys {
		t.Error("an operator's word changed nothing")
	}
}

func TestATakeoverGivesBackNoKeyThatWasTakenUnseen(t *testing.T) {
	loose, tight := tenants("node0000*", "node0001*"), tenants("node0000[01]", "node0001*")
	for _, warm := range []bool{true, false} {
		w := simtest.New(t, tree, 1, slow)
		team := w.NewTeam("node00000", "node00020")
		start := func(log *simtest.Log) *simtest.Manager {
			if warm {
				return team.Start(1, log, governed(t, loose))
			}
			return w.Start("node00020", log, governed(t, loose))
		}
		first := team.Start(0, nil, governed(t, loose))
		first.Settle()
		second := start(nil)
		requireMaster(3*time.Second, first, second)
		before := keysOf(w, "node00009")
		team.Down = true
		mustApply(first, tight)
		after := keysOf(w, "node00009")
		first.Crash()
		for range 2 {
			requireMaster(3*time.Second, second)
			w.Must(w.Bounce(w.GUID("node00009"), 1))
			requireMaster(3*time.Second, second)
			if wantKeys(w, "node00009", after); !complains(second, "a takeover adds none") {
				t.Errorf("its problems are %v", second.Own().Problems())
			}
			second = start(second.Crash())
		}
		requireMaster(3*time.Second, second)
		mustApply(second, loose)
		if wantKeys(w, "node00009", before); complains(second, "a takeover adds none") {
			t.Error("the problem outlives the operator's word")
		}
	}
}

func TestAKeyIsAcknowledgedBeforeItIsSet(t *testing.T) {
	master := usual
	master.Policy = keyed(t, 0x11, 2)
	team, first, second := warmPair(t, master, usual)
	w, ports := team.World, holding(team.World, 0x11)
	team.Down = true
	if _, err := first.Reconfigure(keyed(t, 0x22, 2)); err == nil || holding(w, 0x22) > 0 {
		t.Fatalf("with the standby out of touch, %d ports took the key: %v", holding(w, 0x22), err)
	}
	team.Down = false
	w.OnSet(func(sim.Write) {
		if holding(w, 0x22) > 0 && !slices.Contains(team.Keys(1).MKeys, 0x22) && !t.Failed() {
			t.Error("a port has a key that the standby has not stored")
		}
	})
	must(first.Reconfigure(keyed(t, 0x22, 2)))
	requireMaster(3*time.Second, first, second)
	first.Crash()
	if requireMaster(3*time.Second, second); holding(w, 0x22) != ports {
		t.Errorf("%d of %d ports hold the key", holding(w, 0x22), ports)
	}
}

func TestAManagerWithAnotherSMKeyIsGivenNothing(t *testing.T) {
	w, config := simtest.New(t, tree, 1, slow), governed(t, "{}")
	config.Policy.Secrets.SMKey, config.Keys = new(mad.Key(7)), &vault{}
	first := w.BringUp(config)
	requireMaster(time.Minute, first, w.Start("node00020", nil, withPriority(15, 0)))
}

// TestThreeManagers keeps runs of faults on a team that once ended without one master, a sound fabric and one history.
func TestThreeManagers(t *testing.T) {
	t.Run("a standby that waited for another turns to the master", func(t *testing.T) { threeManagers(t, 39) })
	t.Run("and to one that it had not seen", func(t *testing.T) { threeManagers(t, 218) })
}

func threeManagers(t *testing.T, seed uint64) {
	w, random := simtest.New(t, "torus:8:1:1:2", seed, sim.Options{Latency: time.Millisecond, Loss: 0.03, TrapLoss: 0.3}), rand.New(rand.NewPCG(seed, 1))
	team := w.NewTeam("node00000", "node00006", "node00010")
	meanings := map[events.Position]events.Event{}
	start := func(i int, log *simtest.Log) {
		config := withPriority(uint8(random.IntN(3)), uint8(seed%2*9))
		config.Recorded = func(e events.Event) {
			if old, given := meanings[e.Position]; given && e.Seq > 0 {
				t.Errorf("%v is both %v and %v", e.Position, old.Body, e.Body)
			}
			meanings[e.Position] = e
		}
		team.Start(i, log, config)
	}
	for i := range team.Members {
		start(i, nil)
	}
	killed, split := map[int]*simtest.Log{}, false
	toggleSplit := func() {
		for _, sw := range []string{"sw1", "sw6"} {
			w.Must(map[bool]func(mad.GUID, uint8) error{false: w.Unlink, true: w.Relink}[split](w.GUID(sw), 4))
		}
		split = !split
	}
	for step := range 14 {
		w.Loop.RunFor(time.Duration(random.ExpFloat64() * float64(3*time.Second)))
		i, fault := random.IntN(3), random.IntN(7)
		t.Logf("%v: fault %d on %d, of %s", w.Loop.Now().Format(time.StampMilli), fault, i, phases(team))
		switch m := team.Members[i]; {
		case fault == 0:
			toggleSplit()
		case fault == 1:
			team.Down = !team.Down
		case killed[i] != nil:
			start(i, killed[i])
			delete(killed, i)
		case m.Paused():
		case fault <= 3:
			killed[i] = m.Crash()
		case fault == 4:
			w.Loop.Do(func() { m.Pause(time.Duration(random.IntN(6000)) * time.Millisecond) })
		case complains(m, "M_Key mismatch"): // it cannot come to rest until the holder of the key is back
		case fault == 5:
			_, _ = m.Do(actors.Command{Verb: actors.Handover, Force: true}) // only a master obeys
		case m.Status().Phase == "idle" && !team.Down:
			_, _ = m.Reconfigure(keyed(t, mad.Key(0x100+step), 1))
		}
	}
	if team.Down = false; split {
		toggleSplit()
	}
	for i := range team.Members {
		if killed[i] != nil {
			start(i, killed[i])
		}
	}
	w.SetOptions(slow)
	w.Loop.RunFor(90 * time.Second)
	master := slices.IndexFunc(team.Members, func(m *simtest.Manager) bool { return m.Status().Phase != "standing by" })
	if t.Log(phases(team)); master < 0 {
		t.Fatal("there is no master")
	}
	others := slices.Delete(slices.Clone(team.Members), master, master+1)
	requireMaster(0, team.Members[master], others...)
	for _, standby := range others {
		requireWarm(team.Members[master], standby)
	}
}

func phases(team *simtest.Team) (text string) {
	for _, m := range team.Members {
		text += fmt.Sprintf("[%s %v]", m.Status().Phase, m.Err)
	}
	return text
}
