package control

import (
	"context"
	"iter"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/history"
)

// Export yields a history that stands on its own: the fabric at since, and then every event up to until.
// The fabric comes as the events that would build it, all with its position. It comes again after each gap.
func (f Folder) Export(ctx context.Context, since, until history.Moment) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		snapshot := func(at history.Moment) (seq uint64, ok bool) {
			model, err := f.Fabric(ctx, at)
			if err != nil {
				yield(events.Event{}, err)
				return 0, false
			}
			for _, body := range model.Checkpoint() {
				if !yield(events.Event{Position: model.Position, Time: model.Time, Body: body}, nil) {
					return 0, false
				}
			}
			return model.Position.Seq, true
		}
		// From the very start, what retention has deleted is a gap like any other.
		var start uint64
		if !since.IsZero() {
			var ok bool
			if start, ok = snapshot(since); !ok || until.Seq != nil && *until.Seq == start {
				return
			}
		}
		for e, err := range f.Events(ctx, history.Query{Since: history.AtSeq(start + 1), Until: until}) {
			if !yield(e, err) {
				return
			}
			if _, gap := e.Body.(*events.LogGap); gap {
				if _, ok := snapshot(history.AtSeq(e.Seq)); !ok {
					return
				}
			}
		}
	}
}
