package actors

import (
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/dispatch"
)

const (
	// ownLinkEvery is how often the manager reads its own port, whose loss no trap can report.
	ownLinkEvery = time.Second

	// The audit spends about auditBudget SMPs every auditEvery.
	auditEvery  = 250 * time.Millisecond
	auditBudget = 32
)

func (m *Manager) startPolling() {
	if m.config.Sweep <= 0 {
		return
	}
	if m.config.Observe {
		m.observer.poll(nil, auditEvery)
	} else {
		m.every(m.config.Sweep, m.sweep)
	}
	m.every(auditEvery, m.auditSome)
	m.every(ownLinkEvery, func() {
		if root := m.discovery.root; root.num > 0 {
			m.discovery.peek(root)
		}
	})
}

// every repeats work from the time that the fabric is first known.
func (m *Manager) every(period time.Duration, work func()) {
	m.loop.After(period, func() {
		if m.stopped {
			return
		}
		if m.discovery.complete && (!m.config.Observe || !m.discovery.halted) && !m.standingBy() && !m.follows() {
			work()
		}
		m.every(period, work)
	})
}

// sweep catches lost traps, for one SMP a switch, and tries again what failed.
func (m *Manager) sweep() {
	m.dispatcher.BeginSweep()
	for _, sw := range m.discovery.switches() {
		m.sweepBegan = m.loop.Now()
		m.discovery.surveyChanges(sw, dispatch.Background)
	}
	if _, failed := m.model.Problem(events.Port{}, causeRouting); failed {
		m.routes.update(func(error) {})
	}
	m.activation.add(m.activation.failed.take()...)
}

// audit goes round the fabric slowly, reading everything back.
type audit struct {
	left  []*device
	block int       // the next of left[0]'s forwarding table; -1 before its ports
	next  time.Time // the earliest start of another round
	round int
}

// auditRound is the least time between two audits of one device.
const auditRound = time.Minute

func (m *Manager) auditSome() {
	a, d := &m.audit, m.discovery
	if now := m.loop.Now(); len(a.left) == 0 && !now.Before(a.next) {
		if !a.next.IsZero() { // the first round would only repeat discovery
			a.left = d.sorted()
		}
		a.block, a.next, a.round = -1, now.Add(auditRound), a.round+1
	}
	if m.activation.running || m.routes.running {
		return
	}
	for budget := auditBudget; budget > 0 && len(a.left) > 0; {
		dev, table := a.left[0], 0
		if n := m.model.ByGUID(dev.info.NodeGUID); n != nil && dev.committed && !dev.gone {
			budget -= m.auditStep(dev, budget)
			table = blocks(len(n.LFT))
		}
		if a.block >= table || table == 0 {
			a.left, a.block = a.left[1:], -1
		}
	}
}

// auditStep starts on the next part of a device, and returns about how many SMPs that takes.
func (m *Manager) auditStep(dev *device, budget int) (cost int) {
	a, d := &m.audit, m.discovery
	if a.block >= 0 {
		d.inspect(dev, auditRoutes{a.block, budget}, dispatch.Background)
		a.block += budget
		return budget
	}
	a.block = 0
	return d.reread(dev, dispatch.Background) + d.auditLanes(dev, a.round) + m.multicast.readBack(dev)
}

// reread reads all of a device but its tables, and returns about how many SMPs that takes.
func (d *discovery) reread(dev *device, priority dispatch.Priority) (cost int) {
	for e := range dev.ends() {
		if e.socket().agent != nil {
			d.resurvey(e, priority)
			cost += 3 + int(dev.info.PartitionCap)/pkeysPerBlock
		}
		// A cable that moves while its ports are in Init leaves no other sign.
		if e.joinsSwitches() && switchSide(e) == e {
			d.probe(e)
			cost++
		}
	}
	return cost + len(dev.seen)
}
