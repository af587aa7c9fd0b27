package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/events/stream"
)

const (
	// A batch is about a millisecond's work, and is acknowledged as one.
	batchEvents = 128
	batchBytes  = 256 << 10

	// The manager may have only one core. A backlog pauses after each batch, or the runtime
	// would not look for MADs meanwhile, and pauses for longer while the manager is making events.
	shortPause = 500 * time.Microsecond
	longPause  = 40 * time.Millisecond
	busyFor    = 100 * time.Millisecond

	// A flood of events, such as a bring-up, would reach subscribers late in any case. It first waits for a lull, though not for ever.
	floodEvents = 2000
	lull        = 250 * time.Millisecond
	lullLimit   = 3 * time.Second
	busyLimit   = 30 * time.Second // for a manager that says it is busy

	// An empty stream is given no more of the past than this, which is about all that it could hold.
	backfill = 1_000_000

	// checkInterval is how soon a quiet manager notices that its stream was deleted or rolled back.
	checkInterval = time.Minute
)

// publisher appends to the stream. Each message names the number that
// JetStream gave to the one before, so none is stored twice or out of order.
type publisher struct {
	*Bus
	conn   *nats.Conn
	js     jetstream.JetStream
	stream jetstream.Stream
	stored uint64 // JetStream's number for the last message

	seen   uint64    // how far the manager has got
	seenAt time.Time // and when that was first noticed
}

// resume finds or makes the stream, and learns from its last event where to go on.
func (b *Bus) resume(ctx context.Context, conn *nats.Conn) (*publisher, error) {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(answerLimit))
	if err != nil {
		return nil, err
	}
	p := &publisher{Bus: b, conn: conn, js: js, seen: b.log.Appended()}
	if err := p.openStream(ctx); err != nil {
		return nil, fmt.Errorf("cannot open stream %s: %w", b.options.Fabric.Stream(), err)
	}
	state := p.stream.CachedInfo().State
	if p.stored = state.LastSeq; state.Msgs > 0 {
		if ok, err := p.continues(ctx); ok || err != nil {
			return p, err
		}
		if err := p.stream.Purge(ctx); err != nil {
			return nil, err
		}
	}
	h := b.log.History()
	extent, err := h.Extent()
	b.advance(events.Position{Seq: max(extent.Start, extent.Head.Seq-min(extent.Head.Seq, backfill))})
	return p, err
}

func (p *publisher) openStream(ctx context.Context) (err error) {
	o := p.options
	config := jetstream.StreamConfig{
		Name: o.Fabric.Stream(), Description: "Weft's events", Subjects: []string{o.Fabric.Subjects()},
		MaxBytes: o.MaxBytes, Replicas: o.Outside.replicas(p.conn), DenyDelete: true,
	}
	if o.Outside.URL == "" {
		// What a crash takes from the stream is published again, so it need not write each message at once.
		config.MaxConsumers, config.PersistMode = maxSubscribers, jetstream.AsyncPersistMode
		p.stream, err = p.js.CreateOrUpdateStream(ctx, config)
		return err
	}
	// On the site's own cluster, a stream keeps the settings that the site gives it.
	if p.stream, err = p.js.Stream(ctx, config.Name); errors.Is(err, jetstream.ErrStreamNotFound) {
		p.stream, err = p.js.CreateStream(ctx, config)
	}
	return err
}

// continues reports whether the log goes on from the stream's last event. It
// does not if the log was restored or repaired to an earlier point.
func (p *publisher) continues(ctx context.Context) (bool, error) {
	last, err := stream.Get(ctx, p.stream, p.stored)
	embedded := p.options.Outside.URL == ""
	if err != nil && embedded && ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) {
		return false, nil // its files are damaged, and the log can fill it again
	} else if err != nil {
		return false, err
	}
	h := p.log.History()
	if ours, err := h.Knows(last.Log); err != nil {
		return false, err
	} else if !ours && !embedded {
		return false, fmt.Errorf("stream %s holds the events of another log, %s: give this fabric a name of its own, or delete that stream",
			p.options.Fabric.Stream(), last.Log)
	} else if !ours {
		return false, nil
	}
	for e, err := range h.Events(last.Seq-1, last.Seq) {
		if _, gap := e.Body.(*events.LogGap); err != nil || !gap && (e.Position != last.Position || !e.Time.Equal(last.Time)) {
			return false, err
		}
		p.advance(last.Position)
		return true, nil
	}
	return false, nil
}

// follow publishes until it fails, or has caught up with a bus that is closing.
func (p *publisher) follow(ctx context.Context) error {
	for {
		if err := p.catchUp(ctx); err != nil {
			return err
		}
		select {
		case <-p.log.History().After(p.position().Seq):
		case <-p.closing:
			return p.catchUp(ctx)
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(checkInterval):
			if info, err := p.stream.Info(ctx); err != nil || info.State.LastSeq != p.stored {
				return cmp.Or(err, errors.New("the stream was changed by another hand"))
			}
		}
	}
}

func (p *publisher) catchUp(ctx context.Context) error {
	p.awaitLull(ctx)
	var batch []*nats.Msg
	var last events.Position
	size := 0
	for e, err := range p.log.History().Events(p.position().Seq, math.MaxUint64) {
		if err != nil {
			return cmp.Or(p.send(ctx, batch, last), err)
		}
		if len(batch) == batchEvents || size >= batchBytes {
			if err := p.send(ctx, batch, last); err != nil {
				return err
			}
			batch, size = batch[:0], 0
			p.pace(ctx)
		}
		msg := p.message(e)
		batch, size, last = append(batch, msg), size+len(msg.Data), e.Position
	}
	return p.send(ctx, batch, last)
}

func (p *publisher) message(e events.Event) *nats.Msg {
	const headroom = 256 // for the header
	data, err := e.MarshalJSON()
	if err == nil && int64(len(data)+headroom) > p.conn.MaxPayload() {
		err = fmt.Errorf("its %d bytes are too many for the NATS server", len(data))
	}
	if err != nil {
		// Holding the stream up for good would be worse.
		e.Body = &events.LogGap{First: e.Seq, Last: e.Seq, Reason: fmt.Sprintf("%s cannot be published: %v", e.Body.Kind(), err)}
		data, _ = e.MarshalJSON()
	}
	return &nats.Msg{Subject: p.options.Fabric.Subject(e), Data: data}
}

// send publishes a batch. The last message is stored only if all before it were, so only that needs an answer.
func (p *publisher) send(ctx context.Context, batch []*nats.Msg, last events.Position) (err error) {
	for i, msg := range batch {
		msg.Header = nats.Header{jetstream.ExpectedLastSeqHeader: {strconv.FormatUint(p.stored, 10)}}
		if p.stored++; i < len(batch)-1 {
			err = p.conn.PublishMsg(msg)
		} else if _, err = p.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0)); err == nil {
			p.advance(last)
		}
		if err != nil {
			return fmt.Errorf("cannot publish event %d: %w", p.position().Seq+1, err)
		}
	}
	return nil
}

func (p *publisher) pace(ctx context.Context) {
	if sleep(ctx, shortPause); p.quietFor() < busyFor {
		sleep(ctx, longPause)
	}
}

func (p *publisher) awaitLull(ctx context.Context) {
	for began := time.Now(); ctx.Err() == nil && p.log.Appended() > p.position().Seq+floodEvents; sleep(ctx, longPause) {
		waited, busy := time.Since(began), p.options.Busy != nil && p.options.Busy()
		if flooding := p.quietFor() < lull && waited < lullLimit; !flooding && (!busy || waited > busyLimit) {
			return
		}
	}
}

// quietFor is how long the manager has been seen to make no event.
func (p *publisher) quietFor() time.Duration {
	if appended := p.log.Appended(); appended != p.seen {
		p.seen, p.seenAt = appended, time.Now()
	}
	return time.Since(p.seenAt)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
