package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/metrics"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/web"
)

// reloadCommand is Apply for callers who may not name files.
const reloadCommand control.Command[reloadRequest, *policy.Changes] = "reload"

type reloadRequest struct {
	Reason string `json:"reason,omitzero"`
}

// publish completes the API, and returns what a web server needs.
func publish(server *control.Server, r *reloader) *web.Backend {
	control.Publish(server, reloadCommand, control.Changes, "Read the configuration files again, and put them in force.",
		func(ctx context.Context, request reloadRequest) (*policy.Changes, error) {
			return r.apply(ctx, ApplyRequest{Reason: request.Reason})
		})
	var oneAtATime sync.Mutex
	b := &web.Backend{
		Server: server,
		Counters: func() (table *counters.Table) {
			r.loop.Do(func() { table = r.manager.Counters() })
			return table
		},
		Metrics: metrics.Handler(func(ctx context.Context) (s metrics.Sample, err error) {
			if s.Status, err = server.Status(ctx); err == nil {
				r.loop.Do(func() {
					s.Manager, s.Fabric, s.Counters = r.manager.Status(), r.manager.Snapshot(), r.manager.Counters()
				})
			}
			if err == nil && s.Fabric == nil {
				err = errors.New("the manager is stopping")
			}
			return s, err
		}),
		EditTenants: func(ctx context.Context, reason string, edit func([]policy.Tenant) []policy.Tenant) error {
			oneAtATime.Lock()
			defer oneAtATime.Unlock()
			_, err := control.Await(ctx, r.loop, func(done func(*policy.Changes, error)) { r.editTenants(reason, edit, done) })
			return err
		},
	}
	b.Publish()
	return b
}

// editTenants applies the policy in force again, with other tenants. It runs on the loop.
func (r *reloader) editTenants(reason string, edit func([]policy.Tenant) []policy.Tenant, done func(*policy.Changes, error)) {
	f := r.manager.Snapshot()
	if f.Manager.Up == nil || r.Manager.Observe || r.manager.Status().Phase == "standing by" {
		done(nil, errors.New("this manager is not the master of a subnet that is up: ask the master"))
	} else if c, err := withTenants(f, edit); c == nil {
		done(nil, err)
	} else {
		r.manager.Apply(c, reason, false, done)
	}
}

// withTenants is the policy in force after an edit, or nil if that changes nothing or may not be made.
func withTenants(f *fabric.Fabric, edit func([]policy.Tenant) []policy.Tenant) (*config.Config, error) {
	c, err := config.Recorded(f.Manager.Policy)
	switch withheld, doubted := f.Problem(events.Port{}, actors.CauseWithheld); {
	case err != nil:
		return nil, err
	case !c.Policy.Partitioned():
		return nil, errors.New("every host is a full member of one partition, so no tenant would be isolated: give Weft a configuration with partitions first")
	case doubted: // applying it would pass for an operator's word that it is right
		return nil, errors.New(withheld.Text)
	}
	if tenants := edit(slices.Clone(c.Policy.Tenants)); !slices.Equal(tenants, c.Policy.Tenants) {
		return c.WithTenants(tenants)
	}
	return nil, nil
}
