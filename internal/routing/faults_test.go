package routing

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// storm breaks a world at random, a few things at a time.
type storm struct {
	*world
	undo []func()
	cut  []events.OnLink // links to restore as soon as both ends are there
}

func (s *storm) fault() {
	trunks := s.trunks(s.switches()...)
	if len(trunks) == 0 {
		return
	}
	cut := func(links ...events.OnLink) {
		s.undo = append(s.undo, func() { s.cut = append(s.cut, links...) })
	}
	switch roll := s.random.IntN(20); {
	case roll < 9:
		cut(s.unlink(pick(s.world, trunks)))
	case roll < 12:
		links, revive := s.kill(pick(s.world, s.switches()))
		s.undo = append(s.undo, func() { revive(); s.cut = append(s.cut, links...) })
	case roll < 13: // split off a switch and a neighbour
		e := pick(s.world, trunks)
		a, b := e.Node, s.Port(e).Peer.Node
		var links []events.OnLink
		for _, e := range s.trunks(s.Node(a), s.Node(b)) {
			if peer := s.Port(e).Peer; peer.Valid() && peer.Node != a && peer.Node != b {
				links = append(links, s.unlink(e))
			}
		}
		cut(links...)
	case roll < 15:
		s.undo = append(s.undo, s.drain(pick(s.world, trunks)))
	case roll < 16:
		s.undo = append(s.undo, s.drain(pick(s.world, s.switches()).End(0)))
	case roll < 18:
		cut(s.unlink(pick(s.world, HostOrder(s.Fabric))))
	default:
		hosts := HostOrder(s.Fabric)
		if a, b := pick(s.world, hosts), pick(s.world, hosts); a != b {
			x, y := s.unlink(a), s.unlink(b)
			s.link(events.OnLink{A: x.A, B: y.B})
			s.link(events.OnLink{A: y.A, B: x.B})
		}
	}
}

func (s *storm) heal() {
	i := s.random.IntN(len(s.undo))
	s.undo[i]()
	s.undo = slices.Delete(s.undo, i, i+1)
	s.cut = slices.DeleteFunc(s.cut, s.link)
}

func (s *storm) step(most int) {
	if s.random.IntN(most) < len(s.undo) {
		s.heal()
	} else {
		s.fault()
	}
}

// wantTrueCache compares what the router kept up to date with what it would derive afresh.
func (w *world) wantTrueCache() {
	w.Helper()
	kept := w.router.fallback.state
	fresh := loadState(kept.graph, columns{})
	if !slices.Equal(kept.ports, fresh.ports) || !slices.Equal(kept.turns, fresh.turns) || !slices.EqualFunc(kept.loads, fresh.loads, slices.Equal) {
		w.Fatal("the cache has drifted from the tables")
	}
	if !kept.rank.admit(kept.graph, kept.turns) {
		w.Fatal("the ranks do not fit the tables")
	}
}

// wantVacated checks that the only drained links in use are bridges.
func (w *world) wantVacated() {
	w.Helper()
	f, parts := w.Snapshot(), w.check().Components
	var used []fabric.End
	rest := &world{TB: w, Fabric: f.Fork()}
	names := func(e fabric.End) bool {
		sw := f.Node(e.Node)
		return slices.Contains(sw.LFT, e.Port) || slices.ContainsFunc(sw.PortGroups.Masks, func(mask uint64) bool { return mask&portBit(e.Port) != 0 })
	}
	for _, e := range w.trunks(w.switches()...) {
		if !f.Drained(e) || !rest.Port(e).Peer.Valid() {
			continue
		}
		if rest.unlink(e); names(e) || names(f.Port(e).Peer) {
			used = append(used, e)
		}
	}
	if needed := rest.check().Components - parts; len(used) != needed {
		w.Fatalf("%d drained links are in use, and %d are needed", len(used), needed)
	}
}

func TestFaults(t *testing.T) {
	for seed, c := range []struct {
		engine, spec string
		lmc          mad.LMC
	}{
		{"", "ft2:8", 1}, {"", "ft3:4:4", 0}, {"", "ft3:6:3", 0}, {"", "torus:3:3:3:1", 0}, {"", "torus:8:1:1:2", 2},
		{"", "dragonfly:4:1:1", 0}, {"", "random:24:4:2", 0}, {"", "qdr-144.ibnd", 0},
		{"lash", "torus:5:3:1:1", 0}, {"lash", "random:16:4:1", 0}, {"lash", "dragonfly:3:1:1", 1},
	} {
		t.Run(c.engine+" "+c.spec, func(t *testing.T) {
			t.Parallel()
			bringUp(t, load(t, c.spec, c.lmc), Options{Engine: c.engine}).weather(seed, map[string]int{"": 400, "lash": 150}[c.engine])
		})
	}
}

// weather takes a world through a storm, in which plans are cut short and routers restart.
func (w *world) weather(seed, steps int) {
	s := storm{world: w}
	s.random = rand.New(rand.NewPCG(uint64(seed), 1))
	for range steps {
		s.step(5)
		switch s.random.IntN(20) {
		case 0:
			// Unlike the manager, a storm activates links that stale entries name.
			// A new router would take a loop made so for another manager's, and tolerate it.
			if s.check().CreditLoops == nil {
				s.restart()
			}
		case 1, 2, 3, 4:
			plan := s.plan(Intent{})
			s.writeWarily(plan, s.random.IntN(plan.Summary.Blocks+len(groupWrites(plan))+1))
			if s.options.Adaptive {
				plan = s.plan(Intent{})
				s.writeWarily(plan, s.random.IntN(plan.Summary.Blocks+2*len(groupWrites(plan))+1))
			}
			continue
		}
		s.settle(Intent{Rebalance: s.random.IntN(100) == 0})
		if s.Manager.Lanes == nil {
			s.wantTrueCache()
		}
		s.wantVacated()
	}
}
