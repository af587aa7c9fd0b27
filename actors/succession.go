package actors

import (
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// Standing is a manager's place among the others, which one that follows it in the same process keeps.
type Standing struct {
	Port     mad.GUID
	Master   bool
	Priority uint8
	Dormant  bool
}

// Retire stops the manager without calling Stopped, and returns the Config for
// the one that takes its place at once, on the same port and log.
func (m *Manager) Retire(command string) Config {
	e, successor := m.election, m.config
	successor.Standing = Standing{e.own().GUID, e.state == mad.SMMaster, e.priority, e.dormant}
	m.record(&events.CommandReceived{Command: command})
	m.config.Stopped = nil
	m.Stop(nil)
	m.standby.followOnly(0)
	return successor
}

// succeed keeps a standby from seeing the change, and taking over.
func (e *election) succeed(s Standing) {
	if e.guid, e.dormant = s.Port, s.Dormant; s.Master {
		e.priority = s.Priority
		e.lead("it was master before it restarted to record")
	}
}
