package actors

import (
	"errors"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// meterReaders is how many nodes are read at once, each with one GMP under way.
	meterReaders = 32

	// meterPause is how long the meter waits for the fabric to be at rest.
	meterPause = 250 * time.Millisecond

	// keepTotals is how long the totals of a node that is away are kept.
	keepTotals = 24 * time.Hour
)

// meter reads port counters. GMPs go by LID and change nothing that a device's
// actor owns, so it works from the model, and goes straight to the dispatcher.
type meter struct {
	*Manager
	table *counters.Table // of the last pass

	// The pass under way.
	next    *counters.Table
	fabric  *fabric.Fabric
	left    []*fabric.Node
	began   time.Time
	readers int
}

// Counters returns the result of the last pass over the port counters, or nil.
func (m *Manager) Counters() *counters.Table { return m.meter.table }

func (m *meter) start() {
	if o := m.config.Counters; o != nil && !o.Off && m.config.Sweep > 0 {
		m.loop.After(meterPause, m.begin)
		return
	}
	for _, p := range m.model.Problems() {
		if counters.Judges(p) {
			m.clear(p.Port, p.Cause) // nothing else would
		}
	}
}

// atRest reports whether LIDs and routes can be relied on.
func (m *meter) atRest() bool {
	return m.discovery.complete && !m.standingBy() && !m.activation.running && !m.routes.running && (m.activation.up || m.config.Observe)
}

func (m *meter) begin() {
	switch {
	case m.stopped:
		return
	case !m.atRest():
		m.loop.After(meterPause, m.begin)
		return
	}
	m.fabric, m.began = m.model.Snapshot(), m.loop.Now()
	m.next, m.left = &counters.Table{Nodes: map[mad.GUID]*counters.Node{}}, m.fabric.Sorted()
	if m.table != nil {
		for guid, n := range m.table.Nodes {
			if m.began.Sub(n.Seen) < keepTotals {
				m.next.Nodes[guid] = n
			}
		}
	}
	m.readers = meterReaders
	for range meterReaders {
		r := &reader{meter: m}
		r.request = dispatch.Request{Device: &dispatch.Device{Performance: &r.to}, Priority: dispatch.Background, Data: r.data[:], Done: r.answered}
		r.nextNode()
	}
}

// finish publishes the pass, and records what has changed in the links' condition.
func (m *meter) finish() {
	t, f := m.next, m.model.Snapshot()
	t.Finished, t.First = m.loop.Now(), m.table == nil
	t.Took, t.Period = t.Finished.Sub(m.began), m.config.Counters.Period(t.Read+t.Unread)
	m.table, m.next, m.fabric = t, nil, nil
	var present, ended []events.Problem
	m.loop.Go(func() { present, ended = t.Judge(f) }, func() {
		m.loop.After(t.Rest(), m.begin)
		if m.standingBy() {
			return
		}
		for _, p := range ended {
			m.clear(p.Port, p.Cause)
		}
		for _, p := range present {
			m.raise(p.Port, p.Cause, p.Text)
		}
	})
}

// reader goes through one node after another, a port at a time.
type reader struct {
	*meter
	request dispatch.Request
	to      transport.Address
	data    [mad.DataSize]byte

	node    *fabric.Node
	held    *counters.Node
	ports   []uint8 // still to read, the present one first
	reading counters.Reading
}

func (r *reader) nextNode() {
	switch {
	case r.stopped:
		return
	case len(r.left) == 0:
		if r.readers--; r.readers == 0 {
			r.finish()
		}
		return
	case !r.atRest():
		r.loop.After(meterPause, r.nextNode)
		return
	}
	r.node = shift(&r.left)
	r.held = &counters.Node{Ports: make([]counters.Port, len(r.node.Ports)), Seen: r.began}
	if old := r.next.Nodes[r.node.GUID]; old != nil {
		r.held.Agent = old.Agent
		copy(r.held.Ports, old.Ports)
	}
	r.next.Nodes[r.node.GUID], r.ports = r.held, nil
	for num := range r.node.Links() {
		if r.node.IsSwitch() || r.fabric.Active(r.node.End(num)) && r.node.Ports[num].LID != 0 {
			r.ports = append(r.ports, num)
		}
	}
	r.nextPort()
}

func (r *reader) nextPort() {
	if len(r.ports) == 0 {
		r.loop.Soon(r.nextNode)
		return
	}
	agent := r.node.Ports[0]
	if !r.node.IsSwitch() {
		agent = r.node.Ports[r.ports[0]]
	}
	if r.to.LID != agent.LID {
		r.to = r.address(agent.LID)
	}
	switch r.reading = (counters.Reading{Agent: r.held.Agent}); {
	case agent.LID == 0:
		r.answered(nil, errGone)
	case r.wire() == mad.OmniPath:
		r.readTogether()
	case r.held.Agent == (counters.Agent{}):
		r.ask(mad.Get, mad.AttrClassPortInfo, 0)
	default:
		r.readOn()
	}
}

func (r *reader) readOn() {
	if attribute, more := r.reading.Next(); more {
		r.ask(mad.Get, attribute, 0)
	} else {
		r.complete()
	}
}

// address is the way to a performance agent: in the default partition, and on the lane that routing expects.
func (m *meter) address(lid mad.LID) transport.Address {
	to := transport.Address{LID: lid, QP: 1, QKey: transport.GSIQKey}
	if self := m.fabric.ByPortGUID(m.discovery.root.socket().guid); self.Valid() {
		to.PKeyIndex = uint16(max(slices.Index(m.fabric.Port(self).PKeys, mad.DefaultPKey), 0))
		if layers, ok := m.fabric.Layers(); ok {
			to.SL = mad.SL(layers.SL(self, lid))
		}
	}
	return to
}

func (r *reader) ask(method mad.Method, attribute mad.Attribute, reset counters.Set) {
	if clear(r.data[:]); attribute != mad.AttrClassPortInfo {
		(&mad.PortCounters{Port: r.ports[0], Select: uint32(reset)}).Encode(r.data[:]) // both attributes begin alike
	}
	r.request.Method, r.request.Attribute = method, attribute
	r.dispatcher.Submit(&r.request)
}

func (r *reader) answered(data []byte, err error) {
	_, refused := errors.AsType[mad.Status](err)
	switch attribute := r.request.Attribute; {
	case r.stopped:
	case refused && attribute == mad.AttrClassPortInfo:
		r.held.Agent = counters.AgentOf(mad.ClassPortInfo{})
		r.nextPort()
	case err != nil && r.request.Method == mad.Set && refused:
		r.skip(1)
	case refused:
		r.next.Unread++
		r.skip(1)
	case err != nil: // its other ports would be as silent, and it may return with other firmware
		r.next.Unread, r.held.Agent = r.next.Unread+len(r.ports), counters.Agent{}
		r.skip(len(r.ports))
	case attribute == mad.AttrClassPortInfo:
		var info mad.ClassPortInfo
		mad.DecodeRecord(data, &info)
		r.held.Agent = counters.AgentOf(info)
		r.nextPort()
	case r.request.Method == mad.Set:
		r.held.Ports[r.ports[0]].Cleared()
		r.skip(1)
	default:
		r.reading.Take(data)
		r.readOn()
	}
}

func (r *reader) complete() {
	port := &r.held.Ports[r.ports[0]]
	stuck := port.Add(&r.reading, r.loop.Now(), *r.config.Counters)
	if r.next.Read++; port.Stuck != 0 && r.config.Counters.ResetStuck && r.mayWrite() {
		r.ask(mad.Set, mad.AttrPortCounters, port.Stuck)
		return
	}
	for _, c := range stuck.List() {
		r.record(&events.CounterStuck{OnPort: events.OnPort{Port: r.node.PortRef(r.ports[0])}, Counter: c})
	}
	r.skip(1)
}

func (r *reader) skip(ports int) {
	r.ports = r.ports[ports:]
	r.nextPort()
}
