package stream

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weft-fabric/weft/events"
)

// ErrGap says that the stream cannot go on from the consumer's position: the
// next events are past retention or were lost, or history took another branch.
// Take a Snapshot, and follow on from that.
var ErrGap = errors.New("the stream does not continue from this position")

var errStopped = errors.New("stopped")

// Follow yields every event after the given position, then new ones as they
// come. Log and Epoch may be left empty, and are checked if not. It outlasts
// restarts of the manager and the server, and ends with ErrGap, with ctx's
// error, or with that of a connection that is closed for good.
func (c *Client) Follow(ctx context.Context, after events.Position) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		at := cursor{after}
		err := c.retry(ctx, func(ctx context.Context) error { return c.follow(ctx, &at, yield) })
		if !errors.Is(err, errStopped) {
			yield(events.Event{}, err)
		}
	}
}

// follow reads through one JetStream consumer until something goes wrong.
func (c *Client) follow(ctx context.Context, at *cursor, yield func(events.Event, error) bool) error {
	s, err := c.stream(ctx)
	if err != nil {
		return err
	}
	start, err := seek(ctx, s, at.Seq)
	if err != nil {
		return err
	}
	creating, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	consumer, err := s.CreateConsumer(creating, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: start, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: 10 * time.Second,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(2<<20), jetstream.PullHeartbeat(time.Second), jetstream.WithMessagesErrOnMissingHeartbeat(true))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for n := uint64(1); ; n++ {
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		if meta, err := msg.Metadata(); err != nil || meta.Sequence.Consumer != n {
			return errors.New("a message was lost on its way")
		}
		e, err := decode(msg.Data())
		if err != nil {
			return err
		}
		if fresh, err := at.step(e); err != nil {
			return final{err}
		} else if fresh && !yield(e, nil) {
			return final{errStopped}
		}
	}
}

// seek finds JetStream's number for the last event up to seq, or else for the first that it holds.
func seek(ctx context.Context, s jetstream.Stream, seq uint64) (uint64, error) {
	low, high := max(s.CachedInfo().State.FirstSeq, 1), s.CachedInfo().State.LastSeq
	for low < high {
		probe := high - (high-low)/2
		e, err := Get(ctx, s, probe)
		lost := errors.Is(err, jetstream.ErrMsgNotFound) // as when the server's file is damaged; starting too early is safe
		if err != nil && !lost {
			return 0, err
		}
		if lost || e.Seq > seq {
			high = probe - 1
		} else {
			low = probe
		}
	}
	return low, nil
}

// cursor is the last event that a consumer has.
type cursor struct{ events.Position }

// step takes the stream's next event, and reports whether it is new to the consumer.
func (c *cursor) step(e events.Event) (fresh bool, err error) {
	known := c.Log != ""
	if e.Seq <= c.Seq {
		if known && (e.Log != c.Log || e.Epoch > c.Epoch || e.Seq == c.Seq && e.Epoch != c.Epoch) {
			return false, c.branched()
		}
		return false, nil
	}
	switch body := e.Body.(type) {
	case *events.LogGap:
		return false, fmt.Errorf("%w: %v", ErrGap, body)
	case *events.ManagerStarted:
		if known && e.Seq == c.Seq+1 && body.Parent.Epoch != c.Epoch {
			return false, c.branched()
		}
	}
	if e.Seq != c.Seq+1 {
		return false, fmt.Errorf("%w: it no longer holds events %d to %d", ErrGap, c.Seq+1, e.Seq-1)
	}
	c.Position = e.Position
	return true, nil
}

func (c *cursor) branched() error {
	return fmt.Errorf("%w: event %d of epoch %d of log %s is not in its history", ErrGap, c.Seq, c.Epoch, c.Log)
}
