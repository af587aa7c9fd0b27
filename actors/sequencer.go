package actors

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/sa"
)

// The causes of problems.
const (
	causeSilent      = "silent"
	causeInvalid     = "invalid"
	causeDuplicate   = "duplicate"
	causeQuarantined = sa.CauseQuarantined
	causeNarrowed    = "narrowed"
	causeRefused     = "refused"
	causeUnstable    = "unstable"
	causeIsolated    = "isolated"
	causeRival       = "rival"
	causeLIDs        = "lids"
	causeRouting     = "routing"
	causeLog         = "log"
)

var errSlowDisk = errors.New("the disk did not answer in time")

// record numbers an event, folds it into the model and queues it for the log.
// It is the only way in which the model changes.
func (m *Manager) record(body events.Body) {
	if m.stopped {
		return
	}
	if m.follows() {
		m.standby.note(body)
		return
	}
	if whole, ok := body.(*events.PolicyApplied); ok {
		var parts []events.Body
		parts, body = whole.Split()
		for _, part := range parts {
			m.record(part)
		}
	}
	m.admin.foresee(body)
	e := events.Event{Position: m.nextPosition(), Time: m.loop.Now().UTC(), Body: body}
	if err := m.model.Apply(e); err != nil {
		// A log that does not fold would be lost for good, so this never reaches it.
		m.Stop(fmt.Errorf("internal error, please report it: %w", err))
		return
	}
	m.log.Append(e)
	if m.config.Recorded != nil {
		m.config.Recorded(e)
	}
}

func (m *Manager) nextPosition() events.Position {
	return events.Position{Log: m.model.Position.Log, Epoch: m.epoch, Seq: m.model.Position.Seq + 1}
}

// durable calls done when all events so far are on disk, or when it has waited long enough.
func (m *Manager) durable(patience time.Duration, done func(error)) {
	timer := m.loop.After(patience, func() { done(errSlowDisk) })
	m.log.Sync(func(err error) {
		if timer.Pending() {
			timer.Stop()
			done(err)
		}
	})
}

// raise records a problem unless it is known, and reports whether it was new.
func (m *Manager) raise(port events.Port, cause, text string) bool {
	if _, known := m.Own().Problem(port, cause); known {
		return false
	}
	m.record(&events.ProblemRaised{Problem: events.Problem{OnPort: events.OnPort{Port: port}, Cause: cause, Text: text}})
	return true
}

func (m *Manager) clear(port events.Port, cause string) {
	if problem, known := m.Own().Problem(port, cause); known {
		m.record(&events.ProblemCleared{Problem: problem})
	}
}

// LogAlarm tells the manager that the log is failing or, with nil, that it works again.
// The fabric is managed either way, but commands are refused meanwhile.
func (m *Manager) LogAlarm(err error) {
	if err == nil {
		m.clear(events.Port{}, causeLog)
	} else {
		m.raise(events.Port{}, causeLog, fmt.Sprintf("events are not being stored: %v", err))
	}
}

// NoLog returns a Log that keeps only the model.
func NoLog() Log { return noLog{fabric.New()} }

type noLog struct{ model *fabric.Fabric }

func (l noLog) Fabric() *fabric.Fabric { return l.model }
func (noLog) Append(events.Event)      {}
func (noLog) Sync(done func(error))    { done(nil) }
