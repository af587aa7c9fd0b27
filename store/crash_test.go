package store_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/store"
)

// TestKilledAtAnyMoment runs itself as the victim, which prints each position that it was told is durable.
func TestKilledAtAnyMoment(t *testing.T) {
	const variable = "WEFT_TEST_VICTIM"
	if dir := os.Getenv(variable); dir != "" {
		w := logtest.Open(t, dir, store.Options{MaxBytes: 300_000}.Eager())
		for {
			w.Record(slices.Repeat([]events.Body{&events.Trap{}}, 1+rand.IntN(200))...)
			fmt.Println(w.Flush())
		}
	}
	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{})
	w.BringUp(small)
	w.Stop()
	for round := range 15 {
		victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		victim.Env = append(os.Environ(), variable+"="+dir)
		out, err := victim.StdoutPipe()
		check(t, err)
		check(t, victim.Start())
		var durable uint64
		for lines, n := bufio.NewScanner(out), 0; lines.Scan(); n++ {
			durable, err = strconv.ParseUint(lines.Text(), 10, 64)
			if check(t, err); n == round {
				check(t, victim.Process.Kill())
			}
		}
		_ = victim.Wait()
		h := read(t, dir)
		f, err := h.Fabric(h.Head().Seq)
		if err != nil || durable == 0 || f.Position.Seq < durable || f.Census() != w.Fabric().Census() {
			t.Fatalf("round %d: event %d was durable, and the log ends at %v (%v)", round, durable, h.Head(), err)
		}
	}
	reportSound(t, read(t, dir))
}
