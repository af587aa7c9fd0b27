package actors

import (
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

const causeLink = "link"

// judgeLinks keeps problems and quarantines in step with the policy's verdict, and returns the devices that it released.
func (m *Manager) judgeLinks(view *policy.View) (released []*device) {
	offences := view.Offences()
	texts := make(map[portID]string, len(offences))
	for _, o := range offences {
		texts[portID{o.Port.GUID, o.Port.Num}] = o.String()
	}
	for _, p := range m.model.Problems() {
		if p.Cause == causeLink && texts[portID{p.Port.GUID, p.Port.Num}] != p.Text {
			m.clear(p.Port, causeLink)
		}
	}
	barred := map[portID]bool{}
	for _, o := range offences {
		o.Quarantine = o.Quarantine && !m.config.Observe
		barred[portID{o.Port.GUID, o.Port.Num}] = o.Quarantine
		if m.raise(o.Port, causeLink, texts[portID{o.Port.GUID, o.Port.Num}]) && o.Quarantine {
			m.quarantine(o.Hold())
		}
	}
	for _, hold := range m.model.Holds() {
		if hold.Action == events.Quarantine && !barred[portID{hold.Port.GUID, hold.Port.Num}] {
			m.release(hold.Port, "its link meets the policy")
			released = append(released, m.discovery.devices[hold.Port.GUID], m.discovery.devices[hold.Peer.GUID])
		}
	}
	return released
}

// quarantine keeps a link in Init. One that is past that is first relieved of its traffic, and then restarted.
func (m *Manager) quarantine(hold events.Hold) {
	if held, _ := m.model.Hold(hold.Port, events.Quarantine); held != hold {
		m.record(&events.HoldPlaced{Hold: hold})
	}
	if e := m.discovery.find(hold.Port); e.valid() && e.state() > mad.PortInit {
		m.health.reroute(func(error) {
			if _, still := m.model.Hold(hold.Port, events.Quarantine); still {
				m.health.setPhysical(e, mad.PhysicalPolling, func(error) {})
			}
		})
	}
}

func (m *Manager) release(port events.Port, reason string) {
	if hold, held := m.model.Hold(port, events.Quarantine); held {
		hold.Reason = reason
		m.record(&events.HoldLifted{Hold: hold})
	}
}

func (m *Manager) quarantined(at fabric.End) bool {
	return m.model.Drained(at) && slices.ContainsFunc([]fabric.End{at, m.model.Port(at).Peer}, func(e fabric.End) bool {
		if !e.Valid() {
			return false
		}
		_, held := m.model.Hold(m.model.Ref(e), events.Quarantine)
		return held
	})
}

// probeQuarantined asks who is behind a switch's quarantined ports. They are in
// Init before and after a cable is moved, so their state shows nothing.
func (d *discovery) probeQuarantined(sw *device) {
	for e := range sw.cabled() {
		if at := d.locate(e); e.state() == mad.PortInit && at.Valid() && d.quarantined(at) {
			d.probe(e)
		}
	}
}

// judged reports whether the round's view has a port, with the cable that the model has.
func (r *round) judged(e end) bool {
	f := r.view.Fabric
	at, then := r.locate(e), locateIn(f, e)
	if !at.Valid() || !then.Valid() || e.num == 0 {
		return at.Valid() && then.Valid()
	}
	peer, earlier := r.model.Port(at).Peer, f.Port(then).Peer
	return peer.Valid() && earlier.Valid() && r.model.Ref(peer) == f.Ref(earlier) &&
		r.model.Port(peer).GUID == f.Port(earlier).GUID && r.model.Port(at).Signal == f.Port(then).Signal
}
