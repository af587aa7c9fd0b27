package routing

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/routing/verify"
	"github.com/weft-fabric/weft/transport/mad"
)

// arrives reports whether f's route from a switch reaches a LID.
func arrives(f *fabric.Fabric, sw *fabric.Node, lid mad.LID) bool {
	owner := f.ByLID(lid)
	for owner.Valid() && sw != nil && sw.IsSwitch() && int(sw.LFT.Out(lid)) < len(sw.Ports) {
		out := sw.End(sw.LFT.Out(lid))
		if out == f.Attachment(owner) {
			return true
		}
		sw = f.Node(f.Port(out).Peer.Node)
	}
	return false
}

// repairGently expects a repair with no pause that leaves every working route alone.
func (w *world) repairGently() {
	w.Helper()
	before := w.Snapshot()
	if plan := w.settle(Intent{}); plan.pauses() {
		w.Fatalf("%v", &plan.Summary)
	}
	for _, sw := range w.switches() {
		differences(before.Node(sw.ID).LFT, sw.LFT, func(lid int, _ uint8) {
			if arrives(before, before.Node(sw.ID), mad.LID(lid)) {
				w.Fatalf("%v moved LID %d, which worked", sw.Ref(), lid)
			}
		})
	}
}

func TestAnySingleFaultOfATreeIsRepairedGently(t *testing.T) {
	for _, spec := range []string{"ft2:12", "ft3:6:3", "qdr-144.ibnd"} {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			f := load(t, spec, 0)
			sound := bringUp(t, f, Options{})
			balance := sound.bisection()
			for _, e := range sound.trunks(sound.switches()...) {
				if e.Node > f.Port(e).Peer.Node {
					continue
				}
				w := bringUp(t, f, Options{})
				link := w.unlink(e)
				w.repairGently()
				w.link(link)
				if plan := w.settle(Intent{}); plan.pauses() || w.bisection() < balance-0.01 {
					t.Errorf("with %v back the bisection is %.3f, from %.3f: %v", link, w.bisection(), balance, &plan.Summary)
				}
			}
			for _, sw := range sound.switches() {
				w := bringUp(t, f, Options{})
				w.kill(w.Node(sw.ID))
				w.repairGently()
			}
		})
	}
}

func TestNoDrainOfATreeBreaksARouteBetweenHosts(t *testing.T) {
	for _, spec := range []string{"ft2:8", "ft3:4:4", "ft3:6:3", "qdr-144.ibnd"} {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			f := load(t, spec, 0)
			sound := bringUp(t, f, Options{})
			targets := slices.DeleteFunc(sound.trunks(sound.switches()...), func(e fabric.End) bool { return e.Node > f.Port(e).Peer.Node })
			for _, sw := range sound.switches() {
				targets = append(targets, sw.End(0))
			}
			for _, e := range targets {
				w := bringUp(t, f, Options{})
				w.drain(e)
				for i, stage := range w.plan(Intent{}).Stages {
					w.write(&Plan{Stages: []Stage{stage}})
					if report := verify.Check(w.Fabric, verify.Options{}); !report.Sound() {
						t.Fatalf("after stage %d of draining %v: %+v", i, f.Ref(e), report)
					}
				}
				w.wantSound()
				w.wantVacated()
			}
		})
	}
}

func TestHostsDisturbNoOtherRoute(t *testing.T) {
	for _, c := range [][2]string{{"", "ft3:6:3"}, {"lash", "torus:5:3:1:2"}} {
		w := bringUp(t, load(t, c[1], 0), Options{Engine: c[0]})
		host := w.ByLID(w.MaxLID())
		link := w.unlink(host)
		w.wantIdle("a host left")
		w.restart()
		w.wantIdle("a restart")
		w.link(link)
		w.wantIdle("the host came back")

		// To the tables, a host with another LID is a new one.
		const lid = 300
		w.add(&events.LIDAssigned{OnPort: events.OnPort{Port: w.Ref(host)}, PortGUID: w.Port(host).GUID, LID: lid})
		plan := w.settle(Intent{})
		if sum := plan.Summary; sum.Moved+sum.Withdrawn > 0 || sum.Added != len(w.switches()) || len(w.leaf().LFT) != wholeBlocks(lid+1) {
			t.Errorf("%v: %v", c, &sum)
		}
	}
}

func TestNoEntryNamesALostLink(t *testing.T) {
	for _, restart := range []bool{false, true} {
		w := bringUp(t, load(t, "ft2:8", 0), Options{})
		links, _ := w.kill(w.leaf())
		if restart {
			w.restart()
		}
		w.settle(Intent{})
		for _, link := range links {
			if sw := w.ByGUID(link.B.GUID); slices.Contains(sw.LFT, link.B.Num) {
				t.Errorf("%v is still in use (restart: %v)", link.B, restart)
			}
		}
	}
}

func TestLinksThatCameUpUnseenAreUsed(t *testing.T) {
	w := bringUp(t, load(t, "ft3:6:3", 0), Options{})
	link := w.unlink(w.trunks(w.leaf())[0])
	w.settle(Intent{})
	w.restart()
	w.link(link)
	w.settle(Intent{})
	w.wantShiftsApart("after the restart")
}

func TestBalanceOutlastsThousandsOfFaults(t *testing.T) {
	for spec, tolerance := range map[string]float64{"ft2:10": 0.05, "ft3:8:4": 0.03, "qdr-144.ibnd": 0.02, "torus:4:4:1:2": 0.06} {
		t.Run(spec, func(t *testing.T) {
			t.Parallel()
			f := load(t, spec, 0)
			s := storm{world: bringUp(t, f, Options{})}
			balance := s.bisection()
			for i := 0; i < 2000 || len(s.undo) > 0; i++ {
				if i < 2000 {
					s.step(4)
				} else {
					s.heal()
				}
				if i%50 == 0 {
					s.restart()
				}
				s.write(s.plan(Intent{}))
			}
			if s.wantSound(); math.Abs(s.bisection()/balance-1) > tolerance {
				t.Errorf("the bisection went from %.3f to %.3f", balance, s.bisection())
			}
			s.settle(Intent{Rebalance: true})
			if plan := s.plan(Intent{Cold: true}); plan.Stages != nil {
				t.Errorf("a rebalance is not a cold start: %v", &plan.Summary)
			}
		})
	}
}

// minHop returns shortest-path tables with no regard for deadlock, as other managers make them.
func minHop(f *fabric.Fabric) map[mad.GUID]fabric.Table {
	g, _ := newGraph(f, nil, true)
	tables := map[mad.GUID]fabric.Table{}
	for _, sw := range g.switches {
		tables[sw.GUID] = fabric.Table{}.Resized(int(f.MaxLID()) + 1)
	}
	for to, lids := range g.lidsByHome() {
		hops := g.distances([]int32{int32(to)})
		for u, sw := range g.switches {
			ways := slices.DeleteFunc(slices.Clone(g.open[u]), func(a arc) bool { return hops[a.to] >= hops[u] })
			for _, lid := range lids {
				if tables[sw.GUID][lid] = g.homes[lid].port; len(ways) > 0 {
					tables[sw.GUID][lid] = ways[lid%len(ways)].port
				}
			}
		}
	}
	return tables
}

// inherit starts a router on a fabric that another manager routed.
func inherit(t *testing.T, spec string) *world {
	w := bringUp(t, load(t, spec, 0), Options{})
	for guid, table := range minHop(w.Fabric) {
		w.hold(w.ByGUID(guid), table)
	}
	w.restart()
	return w
}

func (w *world) hold(sw *fabric.Node, table fabric.Table) {
	w.add(&events.RoutesFound{Routes: events.Routes{OnNode: events.OnNode{Node: sw.Ref()}, Size: len(table), Runs: table.Diff(nil)}})
}

func TestForeignTablesThatAreSafeForAdaptersStayUntilARepair(t *testing.T) {
	w := inherit(t, "ft2:8")
	if w.check().Sound() || !verify.Check(w.Fabric, verify.Options{}).Sound() {
		t.Fatal("the tables should have a credit loop among the switches' own ports alone")
	}
	w.wantIdle("taking over")
	w.wantNote(w.plan(Intent{}), "own ports could deadlock")
	w.unlink(w.trunks(w.leaf())[0])
	w.settle(Intent{})
}

func TestUnsoundTablesAreMended(t *testing.T) {
	w := inherit(t, "torus:5:5:1:1")
	w.wantNote(w.settle(Intent{}), "credit loop")

	// Two neighbours send a third switch's LID to each other.
	e := w.trunks(w.leaf())[0]
	lid := w.switches()[0].Ports[0].LID
	for _, end := range []fabric.End{e, w.Port(e).Peer} {
		table := slices.Clone(w.Node(end.Node).LFT)
		table[lid] = end.Port
		w.hold(w.Node(end.Node), table)
	}
	w.wantNote(w.settle(Intent{}), "forwarding loop")

	w.hold(w.leaf(), nil)
	w.repairGently()
}

func TestTheCheckRefusesBadPlans(t *testing.T) {
	w := bringUp(t, load(t, "torus:6:1:1:1", 0), Options{})
	s, ring := w.router.fallback.state, minHop(w.Fabric)
	tables := make([]fabric.Table, len(s.seats))
	for u, sw := range s.switches {
		tables[u] = ring[sw.GUID]
	}
	_, cyclic := s.checkStages([][]fabric.Table{tables})
	oneLane := s.readLevels(nil)
	clear(oneLane.sls)
	layered := s.checkLayers(oneLane, tables)

	tables = slices.Clone(s.held)
	tables[0] = nil
	holed := s.checkComplete(must(s.checkStages([][]fabric.Table{tables})))
	for i, err := range []error{cyclic, layered, holed, s.checkLayers(oneLane, tables)} {
		if !errors.Is(err, errUnsafe) {
			t.Errorf("check %d gave %v", i, err)
		}
	}
}

func TestAPanicInAWorkerReachesTheCallerAndClearsTheCache(t *testing.T) {
	w := bringUp(t, load(t, "ft2:8", 0), Options{})
	link := w.unlink(w.trunks(w.leaf())[0])
	w.settle(Intent{})
	w.link(link)
	w.router.chosen = panicky{}
	func() {
		defer func() {
			if reason := recover(); reason != "broken" {
				t.Errorf("recovered %v", reason)
			}
		}()
		w.plan(Intent{})
	}()
	w.router.chosen = nil
	w.settle(Intent{})
	w.wantTrueCache()
	w.wantShiftsApart("after the panic")
}

// panicky is an engine that spoils the cache and fails.
type panicky struct{}

func (panicky) plan(r *request) error {
	clear(r.head)
	inParallel(shares, func(int) { panic("broken") })
	return nil
}
