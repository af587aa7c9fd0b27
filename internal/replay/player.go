package replay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/capture"
)

// Options adjust a replay.
type Options struct {
	// Configure may change the recorded configuration.
	Configure func(*actors.Config)

	// Event sees each event of the replayed manager.
	Event func(events.Event)
}

// Run replays a capture. It has no way to reach a fabric, a state folder or a rule.
func Run(ctx context.Context, path string, o Options) (*Report, error) {
	in, err := capture.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	peers := &playedPeers{model: in.Fabric, greetings: map[uint64]func(actors.Greeting, error){}, feeds: map[uint64]actors.Feed{}}
	config, err := decodeConfig(in.Config, peers)
	if err != nil {
		return nil, fmt.Errorf("%s: reading its configuration: %w", path, err)
	}
	if config.Recorded = o.Event; o.Configure != nil {
		o.Configure(&config)
	}
	p := &player{
		in: in, peers: peers, now: in.Began, works: map[uint64]func(){}, syncs: map[uint64]func(error){},
		report: Report{Release: config.Release, Began: in.Began, Fabric: in.Fabric},
	}
	p.loop = loop.NewDriven(in.Seed, p)
	if p.manager, err = actors.New(p.loop, p, p, config); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := p.run(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &p.report, nil
}

// player is all of the world to a replayed manager. It gives each recorded
// input in turn, and holds what the manager does against what was done then.
type player struct {
	in   *capture.Reader
	next *capture.Record // nil once reading has failed
	err  error

	loop     *loop.Loop
	manager  *actors.Manager
	peers    *playedPeers
	receiver transport.Receiver

	now      time.Time
	readings uint64

	works          map[uint64]func()
	syncs          map[uint64]func(error)
	worked, synced uint64
	working        sync.WaitGroup

	report Report
}

func (p *player) run(ctx context.Context) error {
	defer p.working.Wait()
	for p.advance(); p.following() && ctx.Err() == nil; {
		if !p.next.Kind.BeginsTurn() {
			p.omitted()
			continue
		}
		p.now, p.readings = p.next.Time, 0
		deliver := p.input(p.next)
		if p.advance(); deliver != nil {
			p.loop.Do(deliver)
		}
	}
	if p.next != nil && p.next.Kind == capture.End {
		p.report.EndedEarly = string(p.next.Data)
	}
	p.report.CutShort = errors.Is(p.err, capture.ErrCutShort)
	if p.report.conclude(p.now, p.manager, p.receiver != nil); p.report.CutShort {
		return nil
	}
	return errors.Join(p.err, ctx.Err())
}

// following reports whether the manager is still in step with a recording that goes on.
func (p *player) following() bool {
	return p.next != nil && p.next.Kind != capture.End && p.report.Request == nil
}

func (p *player) advance() {
	if p.err == nil {
		p.next, p.err = p.in.Next()
	}
}

// input returns what gives r to the manager, and keeps nothing of r.
func (p *player) input(r *capture.Record) func() {
	failure := error(nil)
	if r.Kind == capture.Synced || r.Kind == capture.Failed {
		failure = textError(r.Data)
	}
	switch started := p.receiver != nil; {
	case r.Kind == capture.Received && started:
		packet := r.Packet
		p.report.Received++
		return func() { p.receiver.Receive(packet) }
	case r.Kind == capture.Failed && started:
		return func() { p.receiver.Fail(failure) }
	case r.Kind == capture.Rang:
		return p.loop.Ring
	case r.Kind == capture.Worked && p.works[r.N] != nil:
		defer delete(p.works, r.N)
		return p.works[r.N]
	case r.Kind == capture.Synced && p.syncs[r.N] != nil:
		done := p.syncs[r.N]
		delete(p.syncs, r.N)
		return func() { done(failure) }
	case r.Kind == capture.Called:
		var o order
		_ = json.Unmarshal(r.Data, &o) // what cannot be read is an order that makes no sense
		if give := o.repeat(p.manager, started); give != nil {
			return give
		} else if give := p.peers.repeat(o.News); give != nil {
			return give
		}
	}
	p.differ(&p.report.Request, "", "an input that this release does not expect")
	return nil
}

// omitted passes a record that the manager has not matched.
func (p *player) omitted() {
	switch p.next.Kind {
	case capture.Logged:
		p.differ(&p.report.Event, "", describe(p.next))
	case capture.Ticked:
		p.now = p.next.Time
	default:
		p.differ(&p.report.Request, "", describe(p.next))
	}
	p.advance()
}

// differ notes the first difference of its sort.
func (p *player) differ(first **Difference, replayed, recorded string) {
	if *first == nil {
		*first = &Difference{Time: p.now, After: p.in.Fabric.Position.Seq, Frame: p.report.Sent + p.report.Received + 1, Replayed: replayed, Recorded: recorded}
	}
}

// ask matches something that the manager asks of its port with the recording, and returns the recorded error.
func (p *player) ask(asked *capture.Record) error {
	for p.following() && (p.next.Kind == capture.Logged || p.next.Kind == capture.Ticked) {
		p.omitted()
	}
	r := p.next
	switch {
	case r == nil || p.report.Request != nil:
	case r.Kind == capture.End || r.Kind.BeginsTurn():
		p.differ(&p.report.Request, describe(asked), "")
	case r.Kind != asked.Kind || r.N != asked.N || r.Packet.Address != asked.Packet.Address || !bytes.Equal(r.Packet.MAD, asked.Packet.MAD):
		p.differ(&p.report.Request, describe(asked)+contrast(asked, r), describe(r)+contrast(r, asked))
	default:
		p.report.Sent += count(r.Kind == capture.Sent)
		defer p.advance()
		return textError(r.Data)
	}
	return nil
}

// These five implement transport.Port.

func (p *player) Name() string                { return p.in.Port }
func (p *player) Listen(r transport.Receiver) { p.receiver = r }
func (p *player) Close() error                { return nil }

func (p *player) Send(packet transport.Packet) error {
	return p.ask(&capture.Record{Kind: capture.Sent, Packet: packet})
}

func (p *player) SetIsSM(on bool) error {
	return p.ask(&capture.Record{Kind: capture.Announced, N: count(on)})
}

// These three implement actors.Log.

func (p *player) Fabric() *fabric.Fabric { return p.in.Fabric }

func (p *player) Sync(done func(error)) {
	p.synced++
	p.syncs[p.synced] = done
}

func (p *player) Append(e events.Event) {
	for p.following() && p.next.Kind == capture.Ticked {
		p.omitted()
	}
	switch {
	case p.next == nil || p.report.Request != nil:
	case p.next.Kind != capture.Logged:
		p.differ(&p.report.Event, tell(e), "")
	default:
		if p.report.Events++; p.report.Event == nil && !same(e, p.next.Data) {
			p.differ(&p.report.Event, tell(e), describe(p.next))
		}
		p.advance()
	}
}

// same compares an event with a recorded one, which an earlier release may have spelt differently.
func same(e events.Event, recorded []byte) bool {
	replayed, err := capture.EncodeEvent(e)
	if err != nil || bytes.Equal(replayed, recorded) {
		return err == nil
	}
	if e, err = store.DecodeEvent(recorded); err == nil {
		recorded, err = capture.EncodeEvent(e)
	}
	return err == nil && bytes.Equal(replayed, recorded)
}

// These three implement loop.Driver.

func (p *player) Queued() {}

func (p *player) Now() time.Time {
	if p.readings++; p.following() && p.next.Kind == capture.Ticked && p.next.N <= p.readings {
		p.omitted()
	}
	return p.now
}

// Go works alongside, as the recorded manager did, but the result counts only from the moment that it did then.
func (p *player) Go(work, done func()) {
	ended := make(chan struct{})
	p.working.Go(func() { work(); close(ended) })
	p.worked++
	p.works[p.worked] = func() { <-ended; done() }
}
