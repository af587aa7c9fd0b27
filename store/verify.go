package store

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
)

// Report is what Verify found.
type Report struct {
	Extent
	Events  uint64          `json:"events"`
	Gaps    []events.LogGap `json:"gaps"`    // recorded, and so no fault
	Damaged []*Damage       `json:"damaged"` // files that cannot be trusted
	Faults  []string        `json:"faults"`  // where sound files contradict each other
}

// Sound reports whether all is well.
func (r Report) Sound() bool { return len(r.Damaged)+len(r.Faults) == 0 }

func (r Report) String() string {
	var lines []string
	for _, damage := range r.Damaged {
		lines = append(lines, damage.Error())
	}
	for _, gap := range r.Gaps {
		lines = append(lines, gap.String())
	}
	if lines = append(lines, r.Faults...); r.Sound() {
		lines = append(lines, fmt.Sprintf("sound: %s up to event %d, and %s, in %s", english.Plural(int(r.Events), "event", ""),
			r.Head.Seq, english.Plural(r.Snapshots, "snapshot", ""), humanize.IBytes(uint64(r.Bytes))))
	}
	return strings.Join(lines, "\n")
}

const maxFaults = 20

// Verify reads every file, replays all history, and compares each snapshot with the replay.
func (h *History) Verify() (r Report, err error) {
	if r.Extent, err = h.Extent(); err != nil {
		return r, err
	}
	files, err := list(h.dir)
	if err != nil {
		return r, explainAccess(err)
	}
	for _, f := range files.all() {
		if err := r.note(h.readThrough(f)); err != nil && !h.pruned(err) {
			return r, err
		}
	}
	if len(r.Damaged) > 0 {
		return r, nil
	}
	err = r.note(h.replay(&r, files))
	return r, err
}

// note files damage in the report, and returns any other error.
func (r *Report) note(err error) error {
	if damage, ok := errors.AsType[*Damage](err); ok {
		r.Damaged = append(r.Damaged, damage)
		return nil
	}
	return err
}

func (r *Report) fault(err error) {
	if err != nil && len(r.Faults) < maxFaults {
		r.Faults = append(r.Faults, err.Error())
	}
}

func (h *History) readThrough(f file) error {
	after := f.seq
	if f.isSnapshot() {
		after = 0
	}
	return h.scan(f, after, math.MaxUint64, func(events.Event) error { return nil })
}

func (h *History) replay(r *Report, files listing) error {
	f, err := h.Fabric(r.Start)
	if err != nil {
		return err
	}
	return h.walk(r.Start, r.Head.Seq, func(e events.Event) (err error) {
		if gap, ok := e.Body.(*events.LogGap); ok {
			r.Gaps = append(r.Gaps, *gap)
			f, err = h.Fabric(e.Seq)
			return err
		}
		r.Events++
		r.fault(f.Apply(e))
		i := upTo(files.snapshots, e.Seq) - 1
		if i < 0 || files.snapshots[i].seq != e.Seq {
			return nil
		}
		saved, err := h.load(files.snapshots[i])
		if err == nil && !same(f, saved) {
			r.fault(fmt.Errorf("%s differs from the events that lead to it", files.snapshots[i].path))
			f = saved
		}
		return err
	})
}

func same(a, b *fabric.Fabric) bool {
	return slices.EqualFunc(a.Checkpoint(), b.Checkpoint(), func(a, b events.Body) bool {
		return a.Kind() == b.Kind() && slices.Equal(must(encoding.Marshal(a)), must(encoding.Marshal(b)))
	})
}
