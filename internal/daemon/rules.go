package daemon

import (
	"context"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/replay"
	"github.com/weft-fabric/weft/internal/rules/engine"
)

// automation runs the rules in force, for as long as the manager is master or an observer.
type automation struct {
	*engine.Engine
	parts   control.Manager
	observe bool
}

func newAutomation(o Options, parts control.Manager, manager *replay.Host, console *console) *automation {
	return &automation{parts: parts, observe: o.Manager.Observe, Engine: engine.New(engine.Options{
		History: parts.Log.History(), Fabric: o.Bus.Fabric, Now: time.Now, Publish: parts.Bus.Announce,
		Automate: func(ctx context.Context, step actors.RuleStep) error {
			_, err := control.Await(ctx, parts.Loop, func(done func(struct{}, error)) { manager.Automate(step, done) })
			return err
		},
		Failed: func(err error) {
			console.queue(func() { console.logger.Error().Msgf("the rules are not running: %v", err) })
		},
	})}
}

// event sees each event on the loop.
func (a *automation) event(e events.Event) {
	switch e.Body.(type) {
	case *events.ManagerStarted, *events.RoleChanged, *events.SubnetClaimed, *events.PolicyApplied:
		now := a.parts.Log.Fabric().Manager
		// An event without a position is a warm standby's own, and the claim in its log is the master's.
		if e.Seq > 0 && (a.observe || now.Claimed != nil) {
			a.Enforce(now.Policy, e.Seq)
		} else {
			a.Enforce(nil, e.Seq)
		}
	}
}
