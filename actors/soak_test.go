package actors_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
)

var (
	seeds   = flag.Uint64("seeds", 10, "how many seeds a seeded test runs")
	oneSeed = flag.Int64("seed", -1, "the only seed that a seeded test runs")
)

// TestSoak piles faults on each other, at any point of a sweep or a repair and
// with traps being lost. No write may form a loop, and once the faults stop the fabric must converge.
func TestSoak(t *testing.T) { eachSeed(t, soak) }

func eachSeed(t *testing.T, run func(*testing.T, uint64)) {
	name := t.Name()
	for seed := range *seeds {
		if *oneSeed >= 0 {
			seed = uint64(*oneSeed)
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("to repeat this: go test ./actors -run %s -seed %d", name, seed)
				}
			})
			run(t, seed)
		})
		if *oneSeed >= 0 {
			break
		}
	}
}

// dualRail is a ring of three switches, whose hosts each have a link to two of them.
func dualRail(t *testing.T) string {
	var net strings.Builder
	for i := range 3 {
		fmt.Fprintf(&net, "Hca 2 \"h%d\"\n[1] \"s%[1]d\"[1]\n[2] \"s%d\"[2]\n\n", i, (i+1)%3)
	}
	for i := range 3 {
		fmt.Fprintf(&net, "Switch 4 \"s%d\"\n[1] \"h%[1]d\"[1]\n[2] \"h%[3]d\"[2]\n[3] \"s%[2]d\"[4]\n[4] \"s%[3]d\"[3]\n\n", i, (i+1)%3, (i+2)%3)
	}
	return testenv.File(t, "net", net.String())
}

// soaking is a world in which things keep going wrong.
type soaking struct {
	*simtest.World
	m          *simtest.Manager
	standing   []sim.Fault
	unanswered int  // commands to this manager
	deceived   bool // by sim.RandomDeceit, so that only the end result counts
}

func soak(t *testing.T, seed uint64) {
	const faults, atOnce = 100, 6
	shapes := []string{"ft2:6", "ft3:4:4", "torus:3:3:1:1", "random:10:4:1", "torus:7:1:1:1", dualRail(t), "ft2:4"}
	options := rough
	options.TrapLoss = 0.3
	s := &soaking{World: simtest.New(t, shapes[seed%uint64(len(shapes))], seed, options), deceived: seed%3 == 2}
	s.start(nil)
	random, wild := s.Loop.Rand(), seed%3 > 0
	for range faults {
		// From a microsecond to half a minute, evenly on a log scale.
		s.Loop.RunFor(time.Microsecond << random.IntN(26))
		if len(s.standing) > random.IntN(atOnce) {
			s.undo(random.IntN(len(s.standing)))
		}
		switch kind := random.IntN(faults / 2); {
		case kind == 0:
			s.start(s.m.Crash())
		case wild && kind < 10:
			s.command()
		case s.deceived && kind < 30:
			s.cause(s.RandomDeceit())
		case wild && kind < 40:
			s.cause(s.RandomMishap())
		default:
			s.cause(s.RandomFault())
		}
	}
	if !wild {
		s.converge()
	}
	for len(s.standing) > 0 {
		s.undo(0)
	}
	s.converge()
}

func (s *soaking) note(what string) { s.T.Log(s.Loop.Now().Format("04:05.000000"), what) }

func (s *soaking) start(log *simtest.Log) {
	s.note("a manager starts")
	config := usual
	if *oneSeed >= 0 {
		config.Recorded = func(e events.Event) { s.note(fmt.Sprint("    ", e.Body)) }
	}
	if s.m, s.unanswered = s.Start("", log, config), 0; !s.deceived {
		s.m.ForbidLoops()
	}
}

func (s *soaking) cause(fault sim.Fault) {
	s.note(fault.What)
	s.standing = append(s.standing, fault)
}

func (s *soaking) undo(i int) {
	s.note("undone: " + s.standing[i].What)
	s.standing[i].Undo()
	s.standing = slices.Delete(s.standing, i, i+1)
}

// command gives any order, for any port. It may be refused, but it must be answered.
func (s *soaking) command() {
	verbs := []actors.Verb{actors.Drain, actors.Undrain, actors.Disable, actors.Enable, actors.Bounce, actors.LEDOn, actors.Sweep, actors.Rebalance}
	random, nodes, m := s.Loop.Rand(), s.Model.Sorted(), s.m
	n := nodes[random.IntN(len(nodes))]
	c := actors.Command{Verb: verbs[random.IntN(len(verbs))], Target: fmt.Sprintf("%s:%d", n.Name, random.IntN(int(n.NumPorts))+1)}
	if random.IntN(4) == 0 {
		c.Target = n.Name
	}
	s.note(fmt.Sprint(c))
	s.unanswered++
	s.Loop.Do(func() {
		m.Execute(c, func(actors.Outcome, error) {
			if m == s.m {
				s.unanswered--
			}
		})
	})
}

func (s *soaking) converge() {
	s.Loop.RunFor(5 * time.Minute)
	if s.m.Settle(); s.deceived {
		s.Must(s.m.Converged())
	} else {
		s.m.RequireSound()
	}
	if s.unanswered != 0 {
		s.T.Errorf("%d commands got no answer", s.unanswered)
	}
	for _, p := range s.m.Snapshot().Problems() {
		if !slices.Contains([]string{"unstable", "isolated", "multicast"}, p.Cause) { // these may well be true
			s.T.Errorf("a problem is left: %v", p)
		}
	}
	if restarts := simtest.Of[*events.ActorRestarted](s.m.Log.Events); restarts != nil {
		s.T.Errorf("actors crashed: %v", restarts)
	}
}
