package actors

import (
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// Trip makes a node's actor panic while it handles a reply.
func (m *Manager) Trip(node mad.GUID) {
	if dev := m.discovery.devices[node]; dev != nil {
		m.discovery.inspect(dev, exchange{smp: smp{port: 1, attribute: mad.AttrNodeInfo}}, dispatch.Repair)
	}
}

type countingRouter struct {
	planner
	plans *int
}

func (r countingRouter) Plan(f *fabric.Fabric, intent routing.Intent) (*routing.Plan, error) {
	*r.plans++
	return r.planner.Plan(f, intent)
}

// CountPlans counts the plans that are made from now on.
func (m *Manager) CountPlans() *int {
	r := countingRouter{m.routes.router, new(int)}
	m.routes.router = r
	return r.plans
}

type failingRouter struct{ err error }

func (r failingRouter) Plan(*fabric.Fabric, routing.Intent) (*routing.Plan, error) { return nil, r.err }

// BreakRouter makes every plan fail, until mend is called.
func (m *Manager) BreakRouter(err error) (mend func()) {
	working := m.routes.router
	m.routes.router = failingRouter{err}
	return func() { m.routes.router = working }
}
