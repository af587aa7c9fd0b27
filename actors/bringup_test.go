package actors_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

// tree has 8 leaves of 4 hosts, on ports 1 to 4, and 4 spines, on ports 5 to 8.
const tree = "ft2:8"

var (
	slow  = sim.Options{Latency: time.Millisecond}
	rough = sim.Options{Latency: time.Millisecond, Jitter: 3 * time.Millisecond, QueueDepth: 2, Loss: 0.01, Late: 0.002}
	usual = actors.Config{Sweep: 10 * time.Second, Grace: 10 * time.Minute}
)

func TestBringUpShapes(t *testing.T) {
	for _, shape := range []string{tree, "ft3:8:8", "torus:3:3:4:2", "random:24:4:2", "dragonfly:4:2:2", "torus:100:1:1:1"} {
		t.Run(shape, func(t *testing.T) {
			m := simtest.New(t, shape, 1, rough).BringUp(usual)
			if up := simtest.Of[*events.SubnetUp](m.Log.Events); len(up) != 1 || up[0].Inactive != 0 {
				t.Errorf("announced %v", up)
			}
		})
	}
}

func TestBringUpRealFabrics(t *testing.T) {
	for _, name := range []string{"lab-loopback.ibnd", "qdr-144.ibnd", "ndr-542.ibnd"} {
		t.Run(name, func(t *testing.T) { simtest.New(t, testenv.Fabric(t, name), 1, rough).BringUp(usual) })
	}
}

func TestBringUpOddCabling(t *testing.T) {
	for name, net := range map[string]string{
		"back to back": "Hca 1 \"a\"\n[1] \"b\"[1]\n\nHca 1 \"b\"\n[1] \"a\"[1]\n",
		"lone switch":  "Switch 4 \"s\"\n",
		"loopback, two ports and a router": `Hca 2 "a"
[1] "s"[1]
[2] "t"[1]

Rt 2 "r"
[1] "s"[2]
[2] "t"[2]

Switch 8 "s"
[1] "a"[1]
[2] "r"[1]
[3] "s"[4]
[4] "s"[3]
[5] "t"[5]
[6] "t"[6]

Switch 8 "t"
[1] "a"[2]
[2] "r"[2]
[5] "s"[5]
[6] "s"[6]
`,
	} {
		t.Run(name, func(t *testing.T) { simtest.New(t, testenv.File(t, "net", net), 1, rough).BringUp(usual) })
	}
}

func TestManagerOnASwitchAmongEqualNames(t *testing.T) {
	w := simtest.New(t, tree, 1, rough)
	for n := range w.Model.Nodes() {
		w.Must(w.Rename(n.GUID, "same"))
	}
	m := w.Start("spine2", nil, usual)
	m.Settle()
	m.RequireSound()
}

func TestOneSeedGivesOneHistory(t *testing.T) {
	history := func() string {
		w := simtest.New(t, "ft3:6:6", 7, rough)
		m := w.BringUp(usual)
		w.Loop.Do(func() { w.Misbehave(time.Second, func(string) {}) })
		w.Loop.RunFor(30 * time.Second)
		text, err := json.Marshal(m.Log.Events)
		w.Must(err)
		return string(text)
	}
	if first, second := history(), history(); first != second {
		t.Error("two runs differ")
	}
}

func TestOrderOfRepliesChangesNoLIDOrRoute(t *testing.T) {
	var first *fabric.Fabric
	for seed := range uint64(4) {
		w := simtest.New(t, "random:16:4:3", seed, rough)
		w.BringUp(actors.Config{LMC: 1})
		if held := w.Snapshot(); first == nil {
			first = held
		} else if !logtest.Same(first, held) {
			t.Errorf("seed %d left the devices in another state", seed)
		}
	}
}

func TestReplayedModelEqualsLive(t *testing.T) {
	w := simtest.New(t, tree, 1, rough)
	m := w.BringUp(usual)
	w.Loop.Do(func() { w.Misbehave(time.Second, func(string) {}) })
	w.Loop.RunFor(21500 * time.Millisecond)
	if live := m.Snapshot(); !logtest.Same(live, m.Crash().Fabric()) {
		t.Error("the fold of the log is not the live model")
	}
}

func lidOf(w *simtest.World, name string) mad.LID {
	info, err := w.PortInfo(w.GUID(name), 1)
	w.Must(err)
	return info.LID
}

func TestFoundLIDsAreKeptUnlessInvalidOrShared(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	for name, lid := range map[string]mad.LID{"node00001": 700, "node00002": 700, "node00003": 0xffff, "node00004": 0xc001} {
		w.Must(w.SetLID(w.GUID(name), 1, lid, 0))
	}
	w.BringUp(usual)
	if one, two := lidOf(w, "node00001"), lidOf(w, "node00002"); one != 700 || two == 700 {
		t.Errorf("the ports that shared LID 700 have %d and %d", one, two)
	}
}

func TestLIDsOutlastAPowerCut(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	w.Must(w.SetLID(w.GUID("node00009"), 1, 700, 0))
	log := w.BringUp(usual).Crash()

	w = simtest.New(t, tree, 2, slow)
	w.Must(w.SetLID(w.GUID("node00001"), 1, 700, 0))
	m := w.Start("", log, usual)
	m.Settle()
	m.RequireSound()
	if moved := simtest.Of[*events.LIDAssigned](m.News()); len(moved) > 0 || lidOf(w, "node00009") != 700 {
		t.Errorf("LIDs moved: %v", moved)
	}
}

func TestPortsAreProgrammed(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	host := w.GUID("node00005")
	w.Must(w.SetSignal(host, 1, events.Signal{MTU: mad.MTU1024, VLs: mad.VLs2}))
	w.Must(w.SetPKeys(host, 1, 0x7fff))
	const prefix = 0xfec0_0000_0000_0001
	m := w.BringUp(actors.Config{Prefix: prefix, LMC: 2})

	near, _ := w.PortInfo(host, 1)
	far, _ := w.PortInfo(w.GUID("leaf1"), 2)
	if near.GIDPrefix != prefix || near.LMC != 2 || near.LID%4 != 0 || near.MasterSMLID != lidOf(w, "node00000") || near.SubnetTimeout == 0 {
		t.Errorf("the host has %+v", near)
	}
	if far.NeighborMTU != mad.MTU1024 || far.OperationalVLs != mad.VLs2 || far.HOQLife != 16 {
		t.Errorf("its switch port has %+v", far)
	}
	for _, f := range []*fabric.Fabric{w.Snapshot(), m.Snapshot()} {
		if keys := f.ByGUID(host).Ports[1].PKeys; !slices.Equal(keys, []mad.PKey{mad.DefaultPKey}) {
			t.Errorf("its P_Keys are %v", keys)
		}
	}
	if times, _ := w.Reregistrations(host, 1); times != 1 {
		t.Errorf("it was asked to reregister %d times", times)
	}
}

func TestExhaustedLIDsAreReported(t *testing.T) {
	m := simtest.New(t, "ft2:32", 1, sim.Options{}).Start("", nil, actors.Config{LMC: 7})
	m.Settle()
	const fit = 383 // blocks of 128 above the switches' LIDs
	exhausted := simtest.Of[*events.LIDExhausted](m.Log.Events)
	if len(exhausted) != 1 || exhausted[0].Ports != 512-fit || m.Port.Snapshot().Census().Inactive != 512-fit {
		t.Errorf("got %v, and %+v; stopped: %v", exhausted, m.Port.Snapshot().Census(), m.Err)
	}
}

func TestDuplicateGUIDsAreReportedNotMerged(t *testing.T) {
	for _, twins := range [][2]string{{"node00005", "node00022"}, {"leaf2", "leaf5"}, {"spine1", "spine3"}, {"leaf2", "node00030"}} {
		t.Run(strings.Join(twins[:], " and "), func(t *testing.T) {
			var first string
			for seed := range uint64(5) {
				w := simtest.New(t, tree, seed, rough)
				w.Must(w.SetGUID(w.GUID(twins[1]), w.GUID(twins[0])))
				m := w.Start("", nil, usual)
				m.Settle()
				f := m.Snapshot()
				kept := f.ByGUID(w.GUID(twins[0]))
				if m.Stopped || kept == nil || len(simtest.Of[*events.GUIDDuplicated](m.Log.Events)) == 0 || f.Census().Inactive > 0 {
					t.Fatalf("seed %d: stopped: %v; problems: %v", seed, m.Err, f.Problems())
				}
				original := w.Model.ByGUID(w.GUID(kept.Name))
				for num, p := range kept.Links() {
					if f.Ref(p.Peer) != w.Model.Ref(original.Ports[num].Peer) {
						t.Errorf("seed %d: %v has its twin's link to %v", seed, kept.PortRef(num), f.Ref(p.Peer))
					}
				}
				if outcome := fmt.Sprint(kept.Name, f.Census()); first == "" {
					first = outcome
				} else if outcome != first {
					t.Errorf("seed %d kept %s, and seed 0 %s", seed, outcome, first)
				}
			}
		})
	}
}

func TestSilentPortsCostOneAllowance(t *testing.T) {
	seconds := func(silent int) float64 {
		w := simtest.New(t, "ft2:16", 1, slow)
		for i := range silent {
			w.Must(w.Silence(w.GUID(fmt.Sprintf("node%05d", 8+i)), true))
		}
		m := w.Start("", nil, usual)
		m.Settle()
		if problems := m.Snapshot().Problems(); len(problems) != silent {
			t.Errorf("%d silent hosts gave %v", silent, problems)
		}
		return simtest.Of[*events.SubnetUp](m.Log.Events)[0].Seconds
	}
	if delay := seconds(60) - seconds(0); delay > 0.8 {
		t.Errorf("the silent hosts cost %.3f s of simulated time", delay)
	}
}

func TestWrongMKeyIsReportedAndRightOneWorks(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	w.Must(w.SetMKey(w.GUID("node00007"), 1, 0x5ec2e7, 2, 0))
	m := w.Start("", nil, usual)
	m.Settle()
	if problems := m.Snapshot().Problems(); len(problems) != 1 || !strings.Contains(problems[0].Text, "M_Key") {
		t.Errorf("problems: %v", problems)
	}
}

func TestRefusesAnotherManagersFabric(t *testing.T) {
	for want, prepare := range map[string]func(*simtest.World){
		"is master":    func(w *simtest.World) { w.BringUp(actors.Config{}) },
		"holds P_Keys": func(w *simtest.World) { w.Must(w.SetPKeys(w.GUID("node00017"), 1, 0xffff, 0x8010)) },
	} {
		t.Run(want, func(t *testing.T) {
			w := simtest.New(t, tree, 1, slow)
			prepare(w)
			before := w.Counters().Sets
			m := w.Start("node00020", nil, actors.Config{Priority: 15, Once: true})
			m.Settle()
			if m.Err == nil || !strings.Contains(m.Err.Error(), want) || w.Counters().Sets != before {
				t.Errorf("it made %d Sets, and said: %v", w.Counters().Sets-before, m.Err)
			}
		})
	}
}

func TestDiscardPartitions(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	host := w.GUID("node00017")
	w.Must(w.SetPKeys(host, 1, 0x8010, 0x7fff, 0x8011))
	w.BringUp(actors.Config{DiscardPartitions: true})
	if keys := w.Snapshot().ByGUID(host).Ports[1].PKeys; !slices.Equal(keys, []mad.PKey{0, 0xffff}) {
		t.Errorf("the P_Keys are %v", keys)
	}
}

func TestObserverFollowsAndWritesNothing(t *testing.T) {
	w := simtest.New(t, tree, 1, slow)
	w.BringUp(usual)
	observer := w.Start("node00020", nil, actors.Config{Observe: true, Sweep: time.Second})
	observer.Settle()
	observer.RequireSound()
	w.Must(w.Kill(w.GUID("spine1")))
	w.Loop.RunFor(3 * time.Minute)
	observer.Settle()
	if observer.RequireSound(); observer.Status().SMPs.Sets > 0 || observer.Port.PortInfo().Capabilities.Has(mad.CapIsSM) {
		t.Errorf("the observer made %d Sets, or announced itself", observer.Status().SMPs.Sets)
	}
}
