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
		lines = append(lines, fmt.Sprintf("events %d to %d could not be replayed: the log goes on from the fabric before them, with the holds that could be read; check those with `weft status`",
			r.Lost.First, r.Lost.Last))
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
	h.head = survey.end
	f := h.salvage(survey)
	if reached := f.Position.Seq; reached < survey.end.Position.Seq {
		r.Lost = &events.LogGap{First: reached + 1, Last: survey.end.Position.Seq, Reason: "the log was damaged"}
		h.salvageHolds(f, files)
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
			err = h.shorten(bad)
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
	cause    string
	readable summary
}

func (h *History) survey(files listing) (s survey, err error) {
	for _, f := range files.all() {
		readable, err := h.soundPart(f)
		damage, damaged := errors.AsType[*Damage](err)
		switch {
		case damaged:
			s.damaged = append(s.damaged, damagedFile{f, damage.Cause, readable})
		case err != nil:
			return s, err
		case f.isSnapshot():
			s.snapshots = append(s.snapshots, f)
		}
		end, err := h.summary(f)
		if err != nil {
			end = s.end
			if end.Position.Seq = f.seq; !f.isSnapshot() {
				end.Position.Seq++ // it held at least one
			}
		}
		if end.Position.Seq >= s.end.Position.Seq {
			s.end = end
		}
	}
	return s, nil
}

// salvage folds from the last sound snapshot for as long as events can be read.
func (h *History) salvage(s survey) *fabric.Fabric {
	f := fabric.New()
	if len(s.snapshots) > 0 {
		if loaded, err := h.load(s.snapshots[len(s.snapshots)-1]); err == nil {
			f = loaded
		}
	}
	_ = h.walk(f.Position.Seq, math.MaxUint64, func(e events.Event) error {
		if _, gap := e.Body.(*events.LogGap); gap {
			return errStop
		}
		_ = f.Apply(e)
		return nil
	})
	return f
}

// salvageHolds applies the later holds that can be read. A sweep finds all else again, but not what an operator wanted.
func (h *History) salvageHolds(f *fabric.Fabric, files listing) {
	reached := f.Position.Seq
	for _, file := range files.events {
		for fr := range h.frames(file, reached, math.MaxUint64) {
			batch, _ := fr.decode()
			for _, e := range batch {
				switch e.Body.(type) {
				case *events.HoldPlaced, *events.HoldLifted:
					if e.Seq > reached {
						_ = f.Add(e.Body)
					}
				}
			}
		}
	}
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

// shorten replaces a damaged file with the events that come before the damage.
func (h *History) shorten(bad damagedFile) error {
	if bad.isSnapshot() || bad.readable.Position.Seq == 0 {
		return os.Remove(bad.path)
	}
	var frames []frame
	for fr, err := range h.frames(bad.file, bad.seq, bad.readable.Position.Seq) {
		if err != nil {
			return err
		}
		frames = append(frames, fr)
	}
	return bad.write(frames, bad.readable)
}
