package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/store"
)

// Fabric returns the fabric at a moment, by default the latest.
func Fabric(h *store.History, at Moment) (*fabric.Fabric, error) {
	if at.IsZero() {
		return h.Fabric(h.Head().Seq)
	}
	seq, err := at.seq(h)
	if err != nil {
		return nil, err
	}
	if seq == 0 && at.Seq == nil {
		for first, err := range h.Events(0, 1) {
			return nil, cmp.Or(err, fmt.Errorf("the log does not reach back to %s: it begins at %s, with event %d",
				Stamp(at.Time), Stamp(first.Time), first.Seq))
		}
	}
	// A time just before a gap's last event may well lie within the gap.
	for next, err := range h.Events(seq, seq+1) {
		if gap, ok := next.Body.(*events.LogGap); err == nil && ok && at.Seq == nil {
			return nil, fmt.Errorf("the fabric at %s is not known, as %v; try event %d or %d", Stamp(at.Time), gap, seq, gap.Last)
		}
	}
	return h.Fabric(seq)
}

// Stamp writes a time in this machine's zone, in a form that parseMoment reads.
func Stamp(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05.000") }

// seq is the last event up to m.
func (m Moment) seq(h *store.History) (uint64, error) {
	if m.Seq != nil {
		return *m.Seq, nil
	}
	return h.SeqAt(m.Time)
}

// Query selects events. An event must pass every part that is set; a gap in the log always passes.
type Query struct {
	Since Moment   `json:"since,omitzero"` // inclusive, as Until is
	Until Moment   `json:"until,omitzero"`
	Kinds []string `json:"kinds,omitzero"` // such as link.down, link, or *.lost
	Nodes []string `json:"nodes,omitzero"` // names, GUIDs or LIDs

	// Routes adds the switches and links that routes between the nodes crossed, and events of the whole fabric.
	Routes bool `json:"routes,omitzero"`
}

// Search is a query under way.
type Search struct {
	h     *store.History
	query Query
	after uint64 // all up to here has been looked at
	last  uint64 // the period's last event so far; one before it may have a later time, if the clock was wrong
	ended bool
	kinds map[events.Kind]bool
	nodes *selection
}

// NewSearch checks a query, and finds where it starts.
func NewSearch(h *store.History, q Query) (s *Search, err error) {
	s = &Search{h: h, query: q}
	if s.kinds, err = events.KindsLike(q.Kinds); err != nil {
		return nil, err
	}
	if q.Routes && len(q.Nodes) == 0 {
		return nil, errors.New("whose routes? Name the hosts too")
	}
	if q.Since.Seq != nil && q.Until.Seq != nil && *q.Since.Seq > *q.Until.Seq || !q.Until.Time.IsZero() && q.Since.Time.After(q.Until.Time) {
		return nil, errors.New("the period ends before it starts")
	}
	extent, err := h.Extent()
	switch s.after = extent.Start; {
	case err != nil:
	case q.Since.Seq != nil && *q.Since.Seq > extent.Head.Seq+1:
		err = fmt.Errorf("there is no event %d yet: the log ends at %d", *q.Since.Seq, extent.Head.Seq)
	case q.Since.Seq != nil:
		s.after = max(*q.Since.Seq, 1) - 1
	case !q.Since.IsZero():
		s.after, err = h.SeqAt(q.Since.Time.Add(-time.Nanosecond))
	}
	if err == nil && !q.Until.Time.IsZero() {
		s.last, err = h.SeqAt(q.Until.Time)
	}
	if err == nil && len(q.Nodes) > 0 {
		s.nodes, err = newSelection(h, q, min(max(s.after, extent.Start), extent.Head.Seq))
	}
	return s, err
}

// After is how far the search has looked.
func (s *Search) After() uint64 { return s.after }

// Ended reports whether the search has passed the end of its period.
func (s *Search) Ended() bool { return s.ended }

// More yields the events that match, as far as the log goes now. An error ends the sequence.
func (s *Search) More(ctx context.Context) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		until := uint64(math.MaxUint64)
		if s.query.Until.Seq != nil {
			until = *s.query.Until.Seq
		}
		for e, err := range s.h.Events(s.after, until) {
			_, gap := e.Body.(*events.LogGap)
			if s.ended = !s.query.Until.Time.IsZero() && e.Seq > s.last && e.Time.After(s.query.Until.Time); s.ended && !gap {
				break
			}
			matches := gap || s.kinds == nil || err == nil && s.kinds[e.Body.Kind()]
			if err == nil && s.nodes != nil {
				var concerned bool
				concerned, err = s.nodes.step(e)
				matches = matches && concerned
			}
			if err := cmp.Or(err, ctx.Err()); err != nil {
				yield(events.Event{}, err)
				return
			}
			if s.after = e.Seq; matches && !yield(e, nil) {
				return
			}
		}
		if s.ended = s.ended || s.after >= until; s.nodes != nil {
			if err := s.nodes.unknown(); err != nil {
				yield(events.Event{}, err)
			}
		}
	}
}
