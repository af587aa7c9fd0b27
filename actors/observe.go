package actors

import (
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// observed stands in for activation when the fabric is another manager's: LIDs are recorded as they are found.
func (m *Manager) observed(devices []*device) {
	var assigned []*events.LIDAssigned
	for _, dev := range devices {
		for num, p := range m.model.ByGUID(dev.info.NodeGUID).EndPorts() {
			seen, on := dev.end(num).seen(), events.OnPort{Port: dev.end(num).ref()}
			if !seen.known || seen.LID == p.LID && seen.LMC == p.LMC {
				continue
			}
			if p.LID != 0 {
				m.record(&events.LIDReleased{OnPort: on, PortGUID: p.GUID, LID: p.LID, Reason: "another manager took it"})
			}
			assigned = append(assigned, &events.LIDAssigned{OnPort: on, PortGUID: p.GUID, LID: seen.LID, LMC: seen.LMC, Reason: "as found"})
		}
	}
	for _, e := range assigned {
		if m.available(e.LID, e.LMC) {
			m.record(e)
		}
	}
	switch {
	case m.discovery.pending > 0:
	case m.config.Canvass:
		m.election.canvass(managersAmong(m.discovery.sorted(), end{}), false, func() { m.Stop(nil) })
	case m.config.Once && m.config.Policy == nil:
		m.Stop(nil)
	case m.observer.last == events.ObserverReported{}:
		m.observer.report()
	}
}

func (m *Manager) available(first mad.LID, lmc mad.LMC) bool {
	for lid := first; lid < first+lmc.Count(); lid++ {
		if !lid.IsUnicast() || m.model.ByLID(lid).Valid() {
			return false
		}
	}
	return true
}

// Survey is a fabric as it was found.
type Survey struct {
	*fabric.Fabric
	Local    fabric.End // the port from which it was read
	SMPs     uint64
	Managers []events.SubnetManager // if Canvass was set

	devices map[mad.GUID]*device
}

// PortInfo is a port's reading. It is the place to find LIDs that are invalid or shared, which the model cannot hold.
func (s *Survey) PortInfo(e fabric.End) mad.PortInfo {
	return s.devices[s.Node(e.Node).GUID].seen[e.Port].PortInfo
}

// Discover reads a fabric once, writing nothing, and passes it to done. Call it
// on the loop. Of the config it heeds MKey, Names, SkipTables, Canvass and Dispatch.
func Discover(l *loop.Loop, port transport.Port, config Config, done func(*Survey, error)) {
	var m *Manager
	config.Observe, config.Once, config.Sweep = true, true, 0
	config.Stopped = func(err error) {
		if err != nil {
			done(nil, err)
			return
		}
		done(&Survey{m.Snapshot(), m.locate(m.discovery.root), m.dispatcher.Stats().Sent, m.Managers(), m.discovery.devices}, nil)
	}
	m, err := New(l, port, NoLog(), config)
	if err != nil {
		done(nil, err)
		return
	}
	m.Start()
}
