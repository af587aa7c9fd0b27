package actors

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// RuleStep is what a rule asks of the manager. Exactly one field is set.
type RuleStep struct {
	Fired    *events.RuleFired    `json:"fired,omitzero"`
	Finished *events.RuleFinished `json:"finished,omitzero"`
	Skipped  *events.RuleSkipped  `json:"skipped,omitzero"`
	Isolate  *Isolation           `json:"isolate,omitzero"`
}

// Isolation asks for an automatic hold. Its Peer is needed only if the link is down.
type Isolation struct {
	events.Hold
	For time.Duration `json:"for,omitzero"`
}

// Automate takes a rule's step, and calls done once that has taken effect and is on disk.
func (m *Manager) Automate(step RuleStep, done func(error)) {
	stored := func(err error) {
		if err != nil {
			done(err)
		} else {
			m.durable(commandPatience, done)
		}
	}
	switch {
	case m.stopped:
		done(errors.New("the manager has stopped"))
	case step.Fired != nil:
		m.fire(step.Fired, done)
	case step.Finished != nil:
		m.record(step.Finished)
		stored(nil)
	case step.Skipped != nil:
		m.record(step.Skipped)
		stored(nil)
	case step.Isolate != nil:
		if err := m.health.isolateFor(*step.Isolate, stored); err != nil {
			done(err)
		}
	}
}

// fire gives an action leave to begin, once a restart would know not to repeat it.
func (m *Manager) fire(e *events.RuleFired, done func(error)) {
	if m.election.state != mad.SMMaster && !m.config.Observe {
		done(errNotMaster)
		return
	}
	m.record(e)
	m.durable(commandPatience, func(err error) {
		if err != nil && !e.DryRun {
			m.record(&events.RuleFinished{Firing: e.Firing, Error: "it was not begun, because " + err.Error()})
		}
		done(err)
	})
}

// isolateFor places a rule's hold on the terms that the manager's own have. With an error it has changed nothing.
func (h *health) isolateFor(i Isolation, done func(error)) error {
	dev := h.discovery.devices[i.Port.GUID]
	switch {
	case !h.mayWrite():
		return errNotMaster
	case i.Port.Num == 0:
		return errors.New("the event names no port, and a rule isolates only a link")
	case dev == nil || !dev.committed || i.Port.Num > dev.info.NumPorts:
		return fmt.Errorf("%v is out of reach", i.Port)
	}
	e := dev.end(i.Port.Num)
	if e.joinsSwitches() && h.discovery.upstream(e) == e.peer() {
		e = e.peer() // the end that can still be reached afterwards
	}
	hold, obstacle := holdOn(e, i.Action, i.Reason), ""
	if far := h.discovery.devices[i.Peer.GUID]; !e.peer().valid() && dev.isSwitch() && far != nil && far.isSwitch() {
		// The link is down and both of its switches are within reach, so the fabric can spare it.
		hold.Peer, obstacle = i.Peer, h.overBudget()
	} else {
		obstacle = h.obstacle(e)
	}
	if hold.Automatic = true; i.For > 0 {
		hold.Until = h.loop.Now().Add(i.For).UTC()
	}
	for _, side := range [...]events.Port{hold.Port, hold.Peer} {
		if held, already := h.model.Hold(side, i.Action); already && outlasts(hold.Until, held.Until) {
			hold.Port, hold.Peer, obstacle = held.Port, held.Peer, ""
			break
		} else if already {
			return fmt.Errorf("nothing was done, since %v", &events.HoldPlaced{Hold: held})
		}
	}
	if obstacle != "" {
		return fmt.Errorf("%v stays in use, because %s", e.ref(), obstacle)
	}
	h.place(hold, done)
	h.resume()
	return nil
}
