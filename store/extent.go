package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
)

// Extent is how much history a log holds.
type Extent struct {
	Start     uint64          `json:"start"` // the events that it holds follow this one
	Head      events.Position `json:"head"`
	HeadTime  time.Time       `json:"head_time,omitzero"`
	Bytes     int64           `json:"bytes"`
	Snapshots int             `json:"snapshots"`
}

// Extent measures the log.
func (h *History) Extent() (Extent, error) {
	files, err := list(h.dir)
	if err != nil {
		return Extent{}, explainAccess(err)
	}
	head := h.latest()
	return Extent{Start: files.start(), Head: head.Position, HeadTime: head.Time, Bytes: sizeOf(files.all()), Snapshots: len(files.snapshots)}, nil
}

func (l listing) all() []file { return slices.Concat(l.events, l.snapshots) }

// inOrder lists the files as history runs through them.
func (l listing) inOrder() []file {
	all := slices.Concat(l.snapshots, l.events)
	slices.SortStableFunc(all, func(a, b file) int { return cmp.Compare(a.seq, b.seq) })
	return all
}

// Knows reports whether any of the history has the given log ID. A log takes a new one when it is restored or repaired.
func (h *History) Knows(id string) (bool, error) {
	if h.Head().Log == id {
		return true, nil
	}
	files, err := list(h.dir)
	return slices.ContainsFunc(files.all(), func(f file) bool {
		s, _ := h.summary(f)
		return s.Position.Log == id
	}), err
}
