package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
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
			"with the holds that could be read; check those with `weft status`", r.Lost.First))
	} else if lines != nil {
		lines = append(lines, "the latest state is whole")
	}
	return cmp.Or(strings.Join(lines, "\n"), "the log needs no repair")
}

// Repair makes a damaged log fit to open. It keeps each damaged file, and what
// can be read of it. If the latest events are out of reach, history goes on
// from before them, under a new log ID, with every hold that can still be read.
func Repair(state string) (r Repaired, err error) {
	if _, err := Read(state); err != nil && !errors.As(err, new(*Damage)) {
		return r, err
	}
	held, err := lock(state)
	if err != nil {
		return r, err
	}
	defer held.Close()
	h := newHistory(state)
	files, err := list(h.dir)
	if err != nil {
		return r, explainAccess(err)
	}
	survey, err := h.survey(files)
	if err != nil {
		return r, err
	}
	f, err := h.salvage(files, survey)
	if err != nil {
		return r, err
	}
	if reached := f.Position.Seq; reached < survey.end.Position.Seq {
		r.Lost = &events.LogGap{First: reached + 1, Last: survey.end.Position.Seq, Reason: "the log was damaged"}
		f.Position, f.Time = survey.end.Position, cmp.Or(survey.end.Time, f.Time, time.Now())
	}
	for _, bad := range survey.damaged {
		kept, err := keep(state, bad.file)
		if r.Damaged = append(r.Damaged, &Damage{kept, bad.cause}); err != nil {
			return r, err
		}
	}
	// The new snapshot comes first, so that a crash never leaves a shortened log that looks whole.
	last := fileIn(h.dir, f.Position.Seq, snapshotSuffix)
	if r.Lost != nil {
		err = h.fork(f, r.Lost.Reason)
	} else if len(survey.damaged) > 0 && !slices.Contains(survey.snapshots, last) {
		err = h.save(f, "")
	}
	for _, bad := range survey.damaged {
		if err == nil && bad.file != last {
			err = bad.shorten()
		}
	}
	return r, err
}

type survey struct {
	damaged   []damagedFile
	snapshots []file  // the sound ones
	end       summary // as far as any file shows that history went
}

type damagedFile struct {
	file
	cause  string
	frames []frame // the intact ones, if it holds events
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
	if content, err := os.ReadFile(f.path); err == nil && !f.isSnapshot() {
		bad.frames = carve(content)
	}
	return bad, nil
}

// guessEnd stands in for a summary that cannot be read. Nothing shows that the last intact frame was the last, so one more event counts as lost.
func (d damagedFile) guessEnd(before summary) summary {
	end := summary{Position: before.Position, Time: before.Time}
	if end.Position.Seq = d.seq; len(d.frames) > 0 {
		end = endOf(must(d.frames[len(d.frames)-1].decode()))
	}
	if !d.isSnapshot() {
		end.Position.Seq++
	}
	return end
}

// salvage folds from the last sound snapshot for as long as no event is missing, and then only the holds.
// A sweep finds all else again, but not what an operator wanted.
func (h *History) salvage(files listing, s survey) (f *fabric.Fabric, err error) {
	if f = fabric.New(); len(s.snapshots) > 0 {
		if f, err = h.load(s.snapshots[len(s.snapshots)-1]); err != nil {
			return nil, err
		}
	}
	for i, file := range files.events {
		until := uint64(math.MaxUint64)
		if i+1 < len(files.events) {
			until = files.events[i+1].seq
		}
		visit := func(e events.Event) error {
			kind := e.Body.Kind()
			if e.Seq == f.Position.Seq+1 && e.Seq <= until {
				_ = f.Apply(e)
			} else if e.Seq > f.Position.Seq && e.Seq <= until && (kind == "hold.placed" || kind == "hold.lifted") {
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
		} else if err := h.scan(file, max(file.seq, f.Position.Seq), until, visit); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// keep links a damaged file into a folder that retention leaves alone.
func keep(state string, f file) (string, error) {
	dir := filepath.Join(state, "damaged")
	kept := filepath.Join(dir, fmt.Sprintf("%s.%d", filepath.Base(f.path), time.Now().UnixNano()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return kept, err
	}
	return kept, cmp.Or(os.Link(f.path, kept), syncDir(dir))
}

// shorten replaces a damaged file with the events that come before the first that is missing.
func (d damagedFile) shorten() error {
	n, end := 0, summary{Position: events.Position{Seq: d.seq}}
	for ; n < len(d.frames); n++ {
		batch := must(d.frames[n].decode())
		if batch[0].Seq != end.Position.Seq+1 {
			break
		}
		end = endOf(batch)
	}
	if n == 0 {
		return os.Remove(d.path)
	}
	return d.write(d.frames[:n], end)
}
