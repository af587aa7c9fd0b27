package engine

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/rules"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// freshFor is how long after its event a rule may still fire, as when the manager was down meanwhile.
	freshFor = 15 * time.Minute

	// maxWaiting bounds the firings that wait for a rule's action.
	maxWaiting = 256

	// skippedEvery is how often skipped firings are counted in the log.
	skippedEvery = 10 * time.Second
)

// follower is one run of one set of rules.
type follower struct {
	*Engine
	config  *config.Config
	matcher *rules.Matcher
	lanes   map[*rules.Rule]*lane

	head   uint64          // of the log, when the run began
	logged map[firing]bool // up to there

	thenPolicy *events.PolicyApplied // in force at the event in hand
	thenRules  []rules.Rule
}

type firing struct {
	rule    string
	trigger uint64
	dry     bool
}

// lane carries out one rule's firings in order, so that a slow action holds up no other rule.
type lane struct {
	*rules.Rule
	waiting chan *rules.Match
	skipped atomic.Int64
}

func (f *follower) run(ctx context.Context) error {
	after, err := f.recall(ctx)
	if err != nil {
		return err
	}
	if f.matcher, err = rules.NewMatcher(f.config.Rules, f.config.Policy, f.History.Fabric); err != nil {
		return err
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.lanes = map[*rules.Rule]*lane{}
	for i := range f.config.Rules {
		l := &lane{Rule: &f.config.Rules[i], waiting: make(chan *rules.Match, maxWaiting)}
		f.lanes[l.Rule] = l
		workers.Go(func() { f.work(ctx, l) })
	}
	for f.await(ctx, after) {
		for e, err := range f.History.Events(after, math.MaxUint64) {
			if err = cmp.Or(err, ctx.Err()); err == nil {
				err = f.step(e)
			}
			if after = e.Seq; err != nil {
				return err
			}
		}
	}
	return nil
}

// recall learns which firings the log has, closes those that a stop cut off, and returns the event after which to start.
func (f *follower) recall(ctx context.Context) (after uint64, err error) {
	extent, err := f.History.Extent()
	if err != nil {
		return 0, err
	}
	if after, err = f.History.SeqAt(f.Now().Add(-freshFor - rules.Memory(f.config.Rules))); err != nil {
		return 0, err
	}
	after, f.head, f.logged = max(after, extent.Start), extent.Head.Seq, map[firing]bool{}
	open := map[firing]events.Firing{}
	for e, err := range f.History.Events(after, f.head) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return 0, err
		}
		switch body := e.Body.(type) {
		case *events.RuleFired:
			id := firing{body.Rule, body.Trigger, body.DryRun}
			if f.logged[id] = true; !id.dry {
				open[id] = body.Firing
			}
		case *events.RuleFinished:
			delete(open, firing{rule: body.Rule, trigger: body.Trigger})
		}
	}
	for _, cut := range slices.SortedFunc(maps.Values(open), func(a, b events.Firing) int {
		return cmp.Or(cmp.Compare(a.Trigger, b.Trigger), cmp.Compare(a.Rule, b.Rule))
	}) {
		const unknown = "the manager stopped while its action was under way; that may have taken effect, and is not repeated"
		if err := f.Automate(ctx, actors.RuleStep{Finished: &events.RuleFinished{Firing: cut, Error: unknown}}); err != nil {
			return 0, err
		}
	}
	return after, nil
}

func (f *follower) step(e events.Event) error {
	matches, err := f.matcher.Step(e)
	for _, m := range matches {
		l := f.lanes[m.Rule]
		switch due, allowed := m.Due(); {
		case f.logged[firing{l.Name, e.Seq, l.DryRun}]:
			m.Fired()
		case !due || !f.wasInForce(l.Rule):
		case allowed && f.fresh(m) && len(l.waiting) < maxWaiting:
			m.Fired()
			l.waiting <- m
		case e.Seq > f.head: // an earlier run has counted the others
			l.skipped.Add(1)
		}
	}
	return err
}

func (f *follower) fresh(m *rules.Match) bool { return f.Now().Sub(m.Event.Time) < freshFor }

// wasInForce keeps a rule from firing for what happened before it was written, or under another master.
func (f *follower) wasInForce(r *rules.Rule) bool {
	then := f.matcher.Manager()
	if then.Policy != f.thenPolicy {
		f.thenPolicy, f.thenRules = then.Policy, nil
		if c, err := config.RecordedSections(then.Policy); err == nil {
			f.thenRules = c.Rules
		}
	}
	return (then.Role == nil || then.Role.State == mad.SMMaster) && r.Among(f.thenRules)
}

// work runs until ctx ends. What is left waiting then is not in the log, so the next run finds it again.
func (f *follower) work(ctx context.Context, l *lane) {
	tick := time.NewTicker(skippedEvery)
	defer tick.Stop()
	for ctx.Err() == nil {
		select {
		case m := <-l.waiting:
			if !f.fresh(m) || !f.fire(m) {
				l.skipped.Add(1)
			}
			continue
		case <-tick.C:
		case <-ctx.Done():
		}
		if n := l.skipped.Swap(0); n > 0 {
			_ = f.Automate(f.ctx, actors.RuleStep{Skipped: &events.RuleSkipped{Rule: l.Name, Count: int(n)}}) // the log has its own alarm
		}
	}
}

// fire does nothing that is not on disk first, and reports whether it got that far.
func (f *follower) fire(m *rules.Match) bool {
	fired := m.Firing()
	if f.Automate(f.ctx, actors.RuleStep{Fired: fired}) != nil {
		return false
	}
	if !fired.DryRun {
		finished := &events.RuleFinished{Firing: fired.Firing}
		if err := f.act(m); err != nil {
			finished.Error = oneLine(err.Error())
		}
		_ = f.Automate(f.ctx, actors.RuleStep{Finished: finished}) // if this is lost, the next run says so
	}
	return true
}
