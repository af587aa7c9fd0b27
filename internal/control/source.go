// Package control is the one way that commands reach a state folder. A running
// manager answers over HTTP on a Unix socket there; when none runs, the same
// calls read the log directly.
package control

import (
	"context"
	"io"
	"iter"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/store"
)

// source is what a manager and a bare log can both answer.
type source interface {
	status(context.Context) (Status, error)
	fabric(context.Context, history.Moment) (*fabric.Fabric, error)
	events(context.Context, search) iter.Seq2[events.Event, error]
	verify(context.Context) (store.Report, error)
	backup(context.Context, io.Writer) error
}

// search asks for events.
type search struct {
	history.Query
	Follow bool `json:"follow,omitzero"`
}

// local answers from a log in this process.
type local struct{ history *store.History }

func (l local) status(context.Context) (Status, error) {
	f, err := history.Fabric(l.history, history.Moment{})
	if err != nil {
		return Status{}, err
	}
	s := statusOf(f)
	s.Log, err = l.history.Extent()
	return s, err
}

func (l local) fabric(_ context.Context, at history.Moment) (*fabric.Fabric, error) {
	return history.Fabric(l.history, at)
}

func (l local) verify(context.Context) (store.Report, error) { return l.history.Verify() }

func (l local) backup(_ context.Context, w io.Writer) error { return l.history.Backup(w) }

// events gives an event without a body each time that it has caught up and would wait.
// Its Seq says how far the search has looked.
func (l local) events(ctx context.Context, q search) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		known := l.history.Rewound()
		s, err := history.NewSearch(l.history, q.Query)
		for err == nil {
			for e, err := range s.More(ctx) {
				if !yield(e, err) || err != nil {
					return
				}
			}
			if !q.Follow || s.Ended() || !yield(events.Event{Position: events.Position{Seq: s.After()}}, nil) {
				return
			}
			if more := l.history.After(s.After()); l.history.Rewound() == known {
				select {
				case <-more:
				case <-ctx.Done():
					err = ctx.Err()
				}
			}
			// Going back shows the gap that leads to the other manager's history.
			if latest := l.history.Rewound(); latest != known && err == nil {
				known, q.Since = latest, history.AtSeq(min(latest.To, s.After())+1)
				s, err = history.NewSearch(l.history, q.Query)
			}
		}
		yield(events.Event{}, err)
	}
}
