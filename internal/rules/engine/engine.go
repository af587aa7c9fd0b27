// Package engine fires the rules that are in force, following the durable log off the loop.
//
// The log is all of its state. A firing is on disk before its action begins, so
// no restart repeats one, and counts and cooldowns are rebuilt from history.
package engine

import (
	"context"
	"sync"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/store"
)

// retryAfter is the pause after the log could not be read.
const retryAfter = 5 * time.Second

// Options connect an engine. Their functions are called off the loop.
type Options struct {
	History *store.History
	Fabric  events.Fabric
	Now     func() time.Time

	Automate func(context.Context, actors.RuleStep) error
	Publish  func(ctx context.Context, topic string, message []byte) error
	Failed   func(error) // the rules are not running, and will be tried again
}

// Engine runs one set of rules after another.
type Engine struct {
	Options
	ctx  context.Context // ends the actions
	stop context.CancelFunc

	policy *events.PolicyApplied
	end    context.CancelFunc // ends the present run, and lets its actions finish
	ended  chan struct{}
	runs   sync.WaitGroup
}

// New returns an engine that has no rules.
func New(o Options) *Engine {
	e := &Engine{Options: o, end: func() {}, ended: make(chan struct{})}
	e.ctx, e.stop = context.WithCancel(context.Background())
	close(e.ended)
	return e
}

// Enforce puts a policy's rules in force once event seq is durable; nil has none. It never blocks. Call it on the loop.
func (e *Engine) Enforce(policy *events.PolicyApplied, seq uint64) {
	if policy == e.policy {
		return
	}
	e.end()
	ctx, end := context.WithCancel(e.ctx)
	previous, ended := e.ended, make(chan struct{})
	e.policy, e.end, e.ended = policy, end, ended
	e.runs.Go(func() {
		defer close(ended)
		for <-previous; policy != nil && ctx.Err() == nil; {
			err := e.run(ctx, policy, seq)
			if err == nil || ctx.Err() != nil {
				return
			}
			e.Failed(err)
			select {
			case <-ctx.Done():
			case <-time.After(retryAfter):
			}
		}
	})
}

// Close ends the actions that are under way, and waits for them.
func (e *Engine) Close() {
	e.stop()
	e.runs.Wait()
}

func (e *Engine) run(ctx context.Context, policy *events.PolicyApplied, seq uint64) error {
	if s, err := config.RecordedSections(policy); err != nil || len(s.Rules) == 0 {
		return err
	}
	c, err := config.Recorded(policy)
	if err != nil {
		return err
	}
	for e.History.Head().Seq < seq {
		if !e.await(ctx, e.History.Head().Seq) {
			return nil
		}
	}
	return (&follower{Engine: e, config: c}).run(ctx)
}

// await reports whether there may be an event after seq, and the run goes on.
func (e *Engine) await(ctx context.Context, seq uint64) bool {
	select {
	case <-e.History.After(seq):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
