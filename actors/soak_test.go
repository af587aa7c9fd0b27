package actors_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
)

var (
	seeds   = flag.Uint64("seeds", 10, "how many seeds TestSoak runs")
	oneSeed = flag.Int64("seed", -1, "the only seed that TestSoak runs")
)

// TestSoak piles faults on each other, at any point of a sweep or a repair and
// with traps being lost. No write may form a loop, and once the faults stop the fabric must converge.
func TestSoak(t *testing.T) {
	for seed := range *seeds {
		if *oneSeed >= 0 {
			seed = uint64(*oneSeed)
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("to repeat this: go test ./actors -run TestSoak -seed %d", seed)
				}
			})
			soak(t, seed)
		})
		if *oneSeed >= 0 {
			break
		}
	}
}

func soak(t *testing.T, seed uint64) {
	const faults, atOnce = 100, 6
	shapes := []string{"ft2:6", "ft3:4:4", "torus:3:3:1:1", "random:10:4:1", "torus:7:1:1:1"}
	options := rough
	options.TrapLoss = 0.3
	w := simtest.New(t, shapes[seed%uint64(len(shapes))], seed, options)
	m := w.Start("", nil, usual)
	m.ForbidLoops()
	random := w.Loop.Rand()
	var standing []sim.Fault
	for range faults {
		// From a microsecond to half a minute, evenly on a log scale.
		w.Loop.RunFor(time.Microsecond << random.IntN(26))
		if len(standing) > random.IntN(atOnce) {
			i := random.IntN(len(standing))
			standing[i].Undo()
			standing = slices.Delete(standing, i, i+1)
		}
		standing = append(standing, w.RandomFault())
		if random.IntN(faults/2) == 0 {
			m = w.Start("", m.Crash(), usual)
			m.ForbidLoops()
		}
	}
	for range 2 {
		w.Loop.RunFor(3 * time.Minute)
		m.Settle()
		m.RequireSound()
		for _, fault := range standing {
			fault.Undo()
		}
	}
}
