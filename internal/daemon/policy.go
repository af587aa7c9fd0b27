package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/replay"
)

// The commands that concern policy.
const (
	Apply  control.Command[ApplyRequest, *policy.Changes]      = "apply"
	Level  control.Command[actors.LevelRequest, *actors.Level] = "level"
	Cables control.Command[string, []actors.Cable]             = "cables"
)

// onLoop is the handler of a command that the manager answers on its loop.
func onLoop[Request, Reply any](l *loop.Loop, start func(Request, func(Reply, error))) func(context.Context, Request) (Reply, error) {
	return func(ctx context.Context, request Request) (Reply, error) {
		return control.Await(ctx, l, func(done func(Reply, error)) { start(request, done) })
	}
}

// ApplyRequest names the files to read. One that it leaves out is the one that the manager last used.
type ApplyRequest struct {
	config.Files
	Reason            string `json:"reason,omitzero"`
	DiscardPartitions bool   `json:"discard_partitions,omitzero"`
}

// reloader reads configurations, off the loop, and hands them to the manager.
type reloader struct {
	Options
	loop    *loop.Loop
	manager *replay.Host
	files   atomic.Pointer[config.Files]
}

func (r *reloader) apply(ctx context.Context, request ApplyRequest) (*policy.Changes, error) {
	names, err := formats.ReadNames(r.NameMap)
	if err != nil {
		return nil, err
	}
	files, changes := request.Over(*r.files.Load()), &policy.Changes{}
	if files != (config.Files{}) {
		changes, err = r.applyFiles(ctx, files, request)
	} else if r.NameMap == "" { // nothing is refused, so it is no problem of the fabric's
		return nil, errors.New("the manager was started without a configuration: name one with weft apply --config or --partitions")
	}
	if changes != nil && r.NameMap != "" {
		r.loop.Do(func() {
			if r.renamed(names); r.manager.Rename(names) {
				changes.Sections = append(changes.Sections, "the node name map")
			}
		})
	}
	return changes, err
}

func (r *reloader) applyFiles(ctx context.Context, files config.Files, request ApplyRequest) (*policy.Changes, error) {
	c, err := r.read(files)
	given := c // without the tenants, which the log keeps
	var before *events.PolicyApplied
	changes, err := control.Await(ctx, r.loop, func(done func(*policy.Changes, error)) {
		if tenants := r.manager.Tenants(); err == nil && len(tenants) > 0 {
			c, err = c.WithTenants(tenants)
		}
		if err != nil {
			r.manager.RefusePolicy(err)
			done(nil, err)
			return
		}
		before = r.manager.Snapshot().Manager.Policy
		r.manager.Apply(c, request.Reason, request.DiscardPartitions, func(changes *policy.Changes, err error) {
			if changes != nil {
				r.files.Store(&c.Files)
				r.applied(given)
			}
			done(changes, err)
		})
	})
	if changes != nil {
		old, _ := config.RecordedSections(before) // it was in force
		changes.Sections = append(changes.Sections, c.RuleChanges(old)...)
	}
	return changes, err
}

func (r *reloader) read(files config.Files) (*config.Config, error) {
	if r.Load == nil {
		return nil, errors.New("the demo takes no configuration: try one with weft sim serve and weft run")
	}
	c, err := r.Load(files)
	if err != nil {
		return nil, err
	}
	var running config.Sections
	if r.Manager.Policy != nil {
		running = r.Manager.Policy.Sections
	}
	if names := c.NeedRestart(running); names != nil {
		return nil, fmt.Errorf("only a restart changes %s, so nothing was applied: put that back, or restart Weft", strings.Join(names, ", "))
	}
	return c, nil
}

// onHangup applies the files again at each signal. The log tells how that went.
func (r *reloader) onHangup(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.Hangup:
			if changes, err := r.apply(ctx, ApplyRequest{Reason: "SIGHUP"}); err != nil {
				r.Console.Error().Msg("SIGHUP: " + err.Error())
			} else {
				r.Console.Info().Msg("SIGHUP: " + changes.Summary())
			}
		}
	}
}
