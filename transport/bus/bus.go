// Package bus copies the durable part of the log to NATS JetStream.
//
// The log is the authority, and the stream only follows it, on a goroutine of
// its own: nothing that happens to the server or a subscriber reaches the manager.
package bus

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/store"
)

// defaultMaxBytes is the default of Options.MaxBytes.
const defaultMaxBytes = 512 << 20

const (
	firstRetry   = 50 * time.Millisecond
	slowestRetry = 5 * time.Second
	answerLimit  = 3 * time.Second

	// closeLimit is how long Close lets the last events go out. The rest follow at the next start.
	closeLimit = 100 * time.Millisecond
)

// Options adjusts a bus. The zero value gives an embedded server.
type Options struct {
	Fabric   events.Fabric
	MaxBytes int64 // the stream drops its oldest events beyond this

	// Port is the embedded server's, on loopback. By default it keeps the one it had. If that is busy it takes any.
	Port int

	// Outside, if it has a URL, replaces the embedded server.
	Outside Outside

	Control Control

	// Busy, if set, reports that the manager needs its core though it may be making no events. It is called on the bus's goroutine.
	Busy func() bool

	// Held starts the bus as Hold(true) would.
	Held bool

	// Changed is called, on one of the bus's goroutines, when anything in its Status changes but the counts.
	Changed func(Status)
}

// Status is how the stream is doing.
type Status struct {
	URL       string `json:"url"` // empty until there is a server
	Published uint64 `json:"published"`
	Lag       uint64 `json:"lag"` // durable events that are not yet published
	Error     string `json:"error,omitzero"`

	Control      bool   `json:"control,omitzero"` // commands are being taken
	ControlError string `json:"control_error,omitzero"`
}

// Bus is a running publisher, with its server if that is embedded.
type Bus struct {
	state   string
	log     *store.Log
	options Options
	stop    context.CancelFunc
	closing chan struct{}
	done    chan struct{}
	conn    atomic.Pointer[nats.Conn] // while there is one

	answerer atomic.Pointer[Answerer]

	mu        sync.Mutex
	status    Status
	published events.Position
	interrupt context.CancelCauseFunc // ends the present session
	released  chan struct{}           // nil unless the bus is held
}

var errRestart = errors.New("the bus was told to start again")

// Start checks the options, and does all else in the background.
func Start(state string, log *store.Log, o Options) (*Bus, error) {
	o.Fabric, o.MaxBytes = cmp.Or(o.Fabric, events.DefaultFabric), cmp.Or(o.MaxBytes, defaultMaxBytes)
	if err := cmp.Or(o.Fabric.Validate(), o.Outside.validate(), o.Control.validate(o.Outside)); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	b := &Bus{state: state, log: log, options: o, stop: stop, closing: make(chan struct{}), done: make(chan struct{})}
	b.interrupt = func(error) {}
	b.Hold(o.Held)
	go b.run(ctx)
	return b, nil
}

// Restart makes the bus look again at where the stream ends, as it must once the log has changed branch.
func (b *Bus) Restart() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.interrupt(errRestart)
}

// Hold keeps a standby from publishing to an outside stream, which is the master's. An embedded stream is its own.
func (b *Bus) Hold(held bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.options.Outside.URL == "" || held == (b.released != nil):
	case held:
		b.released = make(chan struct{})
		b.interrupt(errRestart)
	default:
		close(b.released)
		b.released = nil
	}
}

// admit notes how to end a session, and returns what it must wait for instead if the bus is held.
func (b *Bus) admit(interrupt context.CancelCauseFunc) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.interrupt = interrupt
	return b.released
}

// Close stops the bus. Close the log first, so that subscribers hear its last events.
func (b *Bus) Close() {
	close(b.closing)
	limit := time.AfterFunc(closeLimit, b.stop)
	<-b.done
	limit.Stop()
	b.stop()
}

// Status may be called from any goroutine.
func (b *Bus) Status() Status {
	head := b.log.History().Head().Seq
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.status
	if s.Published = b.published.Seq; b.released == nil {
		s.Lag = head - min(head, b.published.Seq)
	}
	return s
}

func (b *Bus) report(change func(*Status)) {
	b.mu.Lock()
	before := b.status
	change(&b.status)
	changed := b.status != before
	b.mu.Unlock()
	if changed && b.options.Changed != nil {
		b.options.Changed(b.Status())
	}
}

func (b *Bus) position() events.Position {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.published
}

func (b *Bus) advance(to events.Position) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.published = to
}

// run starts afresh after any failure, since the stream itself says where to go on.
func (b *Bus) run(ctx context.Context) {
	defer close(b.done)
	for delay := firstRetry; ; delay = min(2*delay, slowestRetry) {
		before := b.position()
		err := b.session(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if errors.Is(err, errRestart) {
			continue
		}
		b.report(func(s *Status) { *s = Status{URL: b.options.Outside.redacted(), Error: err.Error()} })
		if b.position() != before {
			delay = firstRetry
		}
		select {
		case <-b.closing:
			return
		case <-time.After(delay):
		}
	}
}

// link is a connection to a server that is ready.
type link struct {
	conn  *nats.Conn
	url   string
	close func()

	control func(context.Context, ...nats.Option) (*nats.Conn, error) // connects to the account for commands
}

// fragile are the options of a connection that ends, and says why, at its first failure.
func fragile(name string, failed context.CancelCauseFunc) []nats.Option {
	return []nats.Option{
		nats.Name(name), nats.NoReconnect(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if !errors.Is(err, nats.ErrSlowConsumer) { // that only sheds requests
				failed(err)
			}
		}),
		nats.ClosedHandler(func(c *nats.Conn) { failed(cmp.Or(c.LastError(), nats.ErrConnectionClosed)) }),
	}
}

// session publishes over one connection, until that fails or the bus closes.
func (b *Bus) session(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if released := b.admit(cancel); released != nil {
		b.report(func(s *Status) { *s = Status{URL: b.options.Outside.redacted()} })
		select {
		case <-released:
			return errRestart
		case <-b.closing:
			return nil
		}
	}
	connect := b.embed
	if b.options.Outside.URL != "" {
		connect = b.connectOutside
	}
	l, err := connect(ctx, fragile("weft", cancel)...)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer l.close()
	p, err := b.resume(ctx, l.conn)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	stopServing, err := b.serveSnapshots(ctx, l.conn)
	if err != nil {
		return err
	}
	defer stopServing()
	b.conn.Store(l.conn)
	defer b.conn.Store(nil)
	b.report(func(s *Status) { *s = Status{URL: l.url} })
	defer b.serveControl(ctx, l)()
	if err := p.follow(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}
