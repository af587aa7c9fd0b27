package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
)

// Repaired is what Repair did.
type Repaired struct {
	Damaged []*Damage `json:"damaged"` // each at the path where it is now kept

	// Lost is set if the latest state could not be rebuilt. The fabric is then as it was before these events.
	Lost *events.LogGap `json:"lost"`
}

func (r Repaired) String() string {
	var lines []string
	for _, damage := range r.Damaged {
		lines = append(lines, fmt.Sprintf("a damaged file (%s) is kept as %s", damage.Cause, damage.File))
	}
	if r.Lost != nil {
		lines = append(lines, fmt.Sprintf("events from %d on could not be replayed: the log goes on from the fabric before them, "+
			"with the holds and the policy that could be read; check the holds with `weft status`, and apply the policy again", r.Lost.First))
	} else if lines != nil {
		lines = append(lines, "the latest state is whole")
	}
	return cmp.Or(strings.Join(lines, "\n"), "the log needs no repair")
}

// Repair makes a damaged log fit to open. It keeps each damaged file, and what
// can be read of it. If the latest events are out of reach, history goes on from
// before them, under a new log ID, with every hold and policy that can still be read.
func Repair(state string) (Repaired, error) {
	if _, err := Read(state); err != nil && !errors.As(err, new(*Damage)) {
		return Repaired{}, err
	}
	held, err := lock(state)
	if err != nil {
		return Repaired{}, err
	}
	defer held.Close()
	r, err := ownHistory(state).planRepair()
	if err != nil {
		return Repaired{}, err
	}
	return r.Repaired, r.apply()
}

// repair is worked out by reading alone, so that a manager can start from it on a disk that takes no writes.
type repair struct {
	Repaired
	survey
	history *History
	fabric  *fabric.Fabric // from which the log goes on
}

// planRepair moves the head to where the repair will leave it.
func (h *History) planRepair() (*repair, error) {
	files, err := list(h.dir)
	if err != nil {
		return nil, explainAccess(err)
	}
	r := &repair{history: h}
	if r.survey, err = h.survey(files); err != nil {
		return nil, err
	}
	if r.fabric, err = h.salvage(files, r.survey); err != nil {
		return nil, err
	}
	f := r.fabric
	if reached := f.Position.Seq; reached < r.end.Position.Seq {
		r.Lost = &events.LogGap{First: reached + 1, Last: r.end.Position.Seq, Reason: "the log was damaged"}
		f.Position, f.Time = r.end.Position, cmp.Or(r.end.Time, f.Time, time.Now())
		f.Position.Log = newID(rand.Uint64())
	}
	// Retention leaves that folder alone.
	dir := filepath.Join(filepath.Dir(h.dir), "damaged")
	for _, bad := range r.damaged {
		r.Damaged = append(r.Damaged, &Damage{filepath.Join(dir, fmt.Sprintf("%s.%d", filepath.Base(bad.path), time.Now().UnixNano())), bad.cause})
	}
	h.advance(summary{Position: f.Position, Time: f.Time, Setbacks: r.end.Setbacks})
	return r, nil
}

// apply may be tried again after a failure.
func (r *repair) apply() (err error) {
	for i, bad := range r.damaged {
		if err := keep(bad.path, r.Damaged[i].File); err != nil {
			return err
		}
	}
	// The new snapshot comes first, so that a crash never leaves a shortened log that looks whole.
	h := r.history
	last := fileIn(h.dir, r.fabric.Position.Seq, snapshotSuffix)
	if r.Lost != nil {
		err = h.save(r.fabric, r.Lost.Reason)
	} else if len(r.damaged) > 0 && !slices.Contains(r.snapshots, last) {
		err = h.save(r.fabric, "")
	}
	for _, bad := range r.damaged {
		if err == nil && bad.file != last {
			err = bad.shorten()
		}
	}
	return err
}

type survey struct {
	damaged   []damagedFile
	snapshots []file  // the sound ones
	end       summary // as far as any file shows that history went
}

type damagedFile struct {
	file
	cause  string
	frames []frame // the intact ones
}

func (h *History) survey(files listing) (s survey, err error) {
	for _, f := range files.all() {
		bad, err := h.examine(f)
		switch {
		case err != nil:
			return s, err
		case bad != nil:
			s.damaged = append(s.damaged, *bad)
		case f.isSnapshot():
			s.snapshots = append(s.snapshots, f)
		}
		end, err := h.summary(f)
		if err != nil && bad != nil {
			end = bad.guessEnd(s.end)
		}
		if end.Position.Seq >= s.end.Position.Seq {
			s.end = end
		}
	}
	return s, nil
}

// examine returns nil for a sound file.
func (h *History) examine(f file) (*damagedFile, error) {
	err := h.readThrough(f)
	damage, damaged := errors.AsType[*Damage](err)
	if !damaged {
		return nil, err
	}
	bad := &damagedFile{file: f, cause: damage.Cause}
	if content, err := os.ReadFile(f.path); err == nil {
		bad.frames = carve(content)
	}
	return bad, nil
}

// guessEnd stands in for a summary that cannot be read. Nothing shows that the last intact frame was the last, so one more event counts as lost.
func (d damagedFile) guessEnd(before summary) summary {
	end := summary{Position: before.Position, Time: before.Time}
	if end.Position.Seq = d.seq; d.isSnapshot() {
		return end
	}
	if len(d.frames) > 0 {
		end = endOf(must(d.frames[len(d.frames)-1].decode()))
	}
	end.Position.Seq++
	return end
}

// salvage folds from the last sound snapshot for as long as no event is missing, and then only what operators wanted.
// A sweep finds all else again.
func (h *History) salvage(files listing, s survey) (f *fabric.Fabric, err error) {
	if f = fabric.New(); len(s.snapshots) > 0 {
		if f, err = h.load(s.snapshots[len(s.snapshots)-1]); err != nil {
			return nil, err
		}
	}
	for _, file := range files.inOrder() {
		until := uint64(math.MaxUint64)
		if next := upTo(files.events, file.seq); next < len(files.events) {
			until = files.events[next].seq
		}
		visit := func(e events.Event) error {
			if file.isSnapshot() {
				e.Seq = file.seq
			}
			switch {
			case e.Seq <= f.Position.Seq || e.Seq > until:
			case e.Seq == f.Position.Seq+1 && !file.isSnapshot():
				_ = f.Apply(e)
			case isIntent(e.Body):
				_ = f.Add(e.Body)
			}
			return nil
		}
		if bad := slices.IndexFunc(s.damaged, func(d damagedFile) bool { return d.file == file }); bad >= 0 {
			for _, fr := range s.damaged[bad].frames {
				for _, e := range must(fr.decode()) {
					_ = visit(e)
				}
			}
		} else if !file.isSnapshot() {
			if err := h.scan(file, max(file.seq, f.Position.Seq), until, visit); err != nil {
				return nil, err
			}
		}
	}
	return f, nil
}

func isIntent(body events.Body) bool {
	switch body.(type) {
	case *events.HoldPlaced, *events.HoldLifted, *events.PolicyPart, *events.PolicyApplied:
		return true
	}
	return false
}

// keep gives a damaged file a second name, unless an earlier try has.
func keep(path, kept string) error {
	if _, err := os.Lstat(kept); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return cmp.Or(os.MkdirAll(filepath.Dir(kept), 0o700), os.Link(path, kept), syncDir(filepath.Dir(kept)))
}

// shorten replaces a damaged file with the events that come before the first that is missing.
func (d damagedFile) shorten() error {
	n, end := 0, summary{Position: events.Position{Seq: d.seq}}
	for ; n < len(d.frames) && !d.isSnapshot(); n++ {
		batch := must(d.frames[n].decode())
		if batch[0].Seq != end.Position.Seq+1 {
			break
		}
		end = endOf(batch)
	}
	if n == 0 {
		return os.RemoveAll(d.path) // an earlier try may have done so
	}
	return d.write(d.frames[:n], end)
}
