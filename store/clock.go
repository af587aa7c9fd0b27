package store

import (
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
)

const (
	// A smaller step back, as a time daemon makes, misleads a search by no more than itself.
	minSetback  = time.Second
	maxSetbacks = 256
)

// moveTo returns the summary of a later position, and notes if the clock was set back on the way.
func (s summary) moveTo(at events.Position, t time.Time) summary {
	setbacks := s.Setbacks
	if s.Time.Sub(t) >= minSetback {
		setbacks = append(slices.Clip(setbacks[max(len(setbacks)+1-maxSetbacks, 0):]), at.Seq)
	}
	return summary{Position: at, Time: t, Setbacks: setbacks}
}

// summaryOf describes a snapshot, which is of an earlier moment or else ends a gap.
func (h *History) summaryOf(f *fabric.Fabric) summary {
	head := h.latest()
	if f.Position.Seq > head.Position.Seq {
		return head.moveTo(f.Position, f.Time)
	}
	return summary{Position: f.Position, Time: f.Time, Setbacks: head.setbacksTo(f.Position.Seq)}
}

func (s summary) setbacksTo(seq uint64) []uint64 {
	n, _ := slices.BinarySearch(s.Setbacks, seq+1)
	return s.Setbacks[:n]
}

// SeqAt is the sequence number of the last event known to be at or before t, or 0.
//
// Times are in order only from one setback of the clock to the next, so each such run is searched, and
// the event that comes closest to t wins. A run whose clock was years out thus hides no other.
func (h *History) SeqAt(t time.Time) (seq uint64, err error) {
	head := h.latest()
	var closest time.Time
	first := uint64(1)
	for _, next := range append(slices.Clone(head.Setbacks), head.Position.Seq+1) {
		e, err := h.lastBy(t, first-1, next-1)
		if err != nil {
			return 0, err
		}
		if first = next; e.Seq > 0 && !e.Time.Before(closest) {
			seq, closest = e.Seq, e.Time
		}
	}
	return seq, nil
}

// lastBy finds the last event in (low, high] that is not after t, if there is one.
func (h *History) lastBy(t time.Time, low, high uint64) (last events.Event, err error) {
	for low < high && err == nil {
		probe := high - (high-low)/2
		err = h.walk(probe-1, probe, func(e events.Event) error {
			if e.Time.After(t) {
				high = probe - 1
			} else {
				low, last = e.Seq, e
			}
			return nil
		})
	}
	return last, err
}
