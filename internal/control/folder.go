package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/store"
)

// Folder is the path of a state folder. Its methods work whether or not a manager runs there.
type Folder string

const (
	pollInterval = 100 * time.Millisecond

	// A manager that is starting or stopping holds the log, and has no socket. It is given this many tries.
	lockedTries = 15
)

// ask puts a question to the manager, or else to the log.
func ask[T any](ctx context.Context, f Folder, question func(source) (T, error)) (answer T, err error) {
	for range lockedTries {
		if answer, err = question(remote(f)); !errors.Is(err, ErrNotRunning) {
			break
		}
		var h *store.History
		if h, err = store.Read(string(f)); err == nil {
			answer, err = question(local{h})
		}
		if !errors.Is(err, store.ErrLocked) || !pause(ctx) {
			break
		}
	}
	return answer, err
}

func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pollInterval):
		return true
	}
}

// Status tells how the fabric and its manager are.
func (f Folder) Status(ctx context.Context) (Status, error) {
	status, err := ask(ctx, f, func(s source) (Status, error) {
		if _, offline := s.(local); offline && store.Held(string(f)) {
			return Status{}, fmt.Errorf("%s is %w that has no socket: it is starting or stopping, or its console says what is wrong with that disk", f, store.ErrLocked)
		}
		return s.status(ctx)
	})
	status.Faults = status.faults()
	return status, err
}

// Fabric returns the fabric at a moment; for the zero Moment, as it is now.
func (f Folder) Fabric(ctx context.Context, at history.Moment) (*fabric.Fabric, error) {
	return ask(ctx, f, func(s source) (*fabric.Fabric, error) { return s.fabric(ctx, at) })
}

// Verify checks the whole log.
func (f Folder) Verify(ctx context.Context) (store.Report, error) {
	report, err := ask(ctx, f, func(s source) (store.Report, error) { return s.verify(ctx) })
	if damage, ok := errors.AsType[*store.Damage](err); ok {
		return store.Report{Damaged: []*store.Damage{damage}}, nil
	}
	return report, err
}

// Backup writes the log as a tar archive.
func (f Folder) Backup(ctx context.Context, w io.Writer) error {
	_, err := ask(ctx, f, func(s source) (none struct{}, err error) {
		if err = s.backup(ctx, w); errors.Is(err, store.ErrLocked) {
			err = errors.New("a manager started during the backup: try again") // part is written, so ask must not
		}
		return none, err
	})
	return err
}

// Events yields the events that match a query. An error ends the sequence.
func (f Folder) Events(ctx context.Context, q history.Query) iter.Seq2[events.Event, error] {
	return f.search(ctx, search{Query: q})
}

// Follow is Events, and then waits for more, through restarts of the manager, until ctx ends
// or the query's period does. Each time that it has caught up, it yields an event with no body.
func (f Folder) Follow(ctx context.Context, q history.Query) iter.Seq2[events.Event, error] {
	return f.search(ctx, search{q, true})
}

func (f Folder) search(ctx context.Context, q search) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		for again := true; again; {
			var err error
			again, err = ask(ctx, f, func(s source) (again bool, err error) {
				for e, err := range s.events(ctx, q) {
					if errors.Is(err, errCutOff) {
						return true, nil
					} else if err != nil || !yield(e, nil) {
						return false, err
					}
					q.Since = history.AtSeq(e.Seq + 1)
					if log, offline := s.(local); offline && e.Body == nil {
						return true, f.awaitChange(ctx, log.history.Head())
					}
				}
				return false, nil
			})
			if q.Follow && errors.Is(err, store.ErrLocked) && ctx.Err() == nil {
				again = true
			} else if err != nil {
				yield(events.Event{}, err)
				return
			}
		}
	}
}

// awaitChange returns once a manager runs, or has come and gone.
func (f Folder) awaitChange(ctx context.Context, head events.Position) error {
	for pause(ctx) {
		if conn, err := dial(ctx, string(f)); err == nil {
			return conn.Close()
		}
		if h, err := store.Read(string(f)); err == nil && h.Head() != head {
			return nil
		}
	}
	return ctx.Err()
}
