package actors

import (
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// A link between switches flaps if it returns flapLimit times within flapWindow.
	flapLimit  = 3
	flapWindow = 15 * time.Minute

	// It is then drained for firstHold, and twice as long for each further return.
	firstHold   = time.Minute
	longestHold = 4 * time.Hour

	// The manager isolates at most one link between switches in isolationShare, though at least minIsolations.
	isolationShare = 50
	minIsolations  = 2
)

// health takes sick links out of use, within a budget, and gives them another chance.
type health struct {
	*Manager
	records map[portID]*history
	expiry  *loop.Timer
}

type portID struct {
	node mad.GUID
	num  uint8
}

// history is what a link has done lately. It is filed under the first of its ends.
type history struct {
	returns    int
	errorTraps int
	counting   time.Time // since when errorTraps counts
	forgetAt   time.Time

	// For a host's link.
	flapping time.Time // returns counts for a while from this: the first of them, or the end of a hold
	release  *loop.Timer
}

func newHealth(m *Manager) *health { return &health{Manager: m, records: map[portID]*history{}} }

func (h *health) history(e end) *history {
	id, now := portID{e.device.info.NodeGUID, e.num}, h.loop.Now()
	record := h.records[id]
	if record == nil {
		record = &history{}
		h.records[id] = record
		h.forget(id, e.ref(), flapWindow)
	}
	record.forgetAt = loop.Later(record.forgetAt, now.Add(flapWindow))
	return record
}

func (h *health) forget(id portID, port events.Port, after time.Duration) {
	h.loop.After(after, func() {
		if left := h.records[id].forgetAt.Sub(h.loop.Now()); left > 0 {
			h.forget(id, port, left)
			return
		}
		delete(h.records, id)
		h.clear(port, causeUnstable)
	})
}

// switchSide picks the end of a link that speaks for it: a switch's, and of two the first.
func switchSide(e end) end {
	if peer := e.peer(); peer.valid() && peer.device.isSwitch() && (!e.device.isSwitch() || compareEnds(peer, e) < 0) {
		return peer
	}
	return e
}

// pardon forgets a link's past, when an operator has taken it in hand.
func (h *health) pardon(e end) {
	e = switchSide(e)
	if record := h.records[portID{e.device.info.NodeGUID, e.num}]; record != nil {
		record.returns, record.errorTraps = 0, 0
		record.release.Stop()
	}
	h.clear(e.ref(), causeUnstable)
}

// returned notes that a link came back while both of its switches stayed.
func (h *health) returned(e end) {
	e = switchSide(e)
	if until, reason := h.flapped(e, "its link failed"); reason != "" {
		h.isolate(e, events.Drain, until, reason)
	}
}

// flapped counts a return, and gives a reason if that calls for a hold.
func (h *health) flapped(e end, what string) (until time.Time, reason string) {
	record := h.history(e)
	if record.returns++; record.returns < flapLimit || h.config.Observe {
		return until, ""
	}
	hold := min(firstHold<<min(record.returns-flapLimit, 16), longestHold)
	until = h.loop.Now().Add(hold)
	record.forgetAt = until.Add(flapWindow)
	return until.UTC(), fmt.Sprintf("%s %d times, and must now stay up for %v", what, record.returns, hold)
}

// errorTrap counts a trap about errors on a link.
func (h *health) errorTrap(e end) {
	if h.config.TrapLimit == 0 || !e.peer().valid() {
		return
	}
	e = switchSide(e)
	record, now := h.history(e), h.loop.Now()
	if now.Sub(record.counting) > time.Minute {
		record.counting, record.errorTraps = now, 0
	}
	if record.errorTraps++; record.errorTraps == h.config.TrapLimit+1 {
		h.isolate(e, events.Disable, time.Time{}, fmt.Sprintf("its link raised more than %d error traps in a minute", h.config.TrapLimit))
	}
}

// isolate places a hold, or raises a problem where the fabric cannot spare the link.
func (h *health) isolate(e end, action events.HoldAction, until time.Time, reason string) {
	held, renewal := h.model.Hold(e.ref(), action)
	if renewal && (!held.Automatic || outlasts(held.Until, until)) {
		return
	}
	if obstacle := h.obstacle(e); !renewal && obstacle != "" {
		h.raise(e.ref(), causeUnstable, fmt.Sprintf("%v is sick (%s), but stays in use because %s: replace its cable", e.ref(), reason, obstacle))
		return
	}
	h.clear(e.ref(), causeUnstable)
	hold := holdOn(e, action, reason)
	hold.Automatic, hold.Until = true, until
	h.place(hold, func(error) {})
	h.resume()
}

// outlasts compares the ends of two holds. A zero time is none.
func outlasts(a, b time.Time) bool { return !b.IsZero() && (a.IsZero() || a.After(b)) }

func (h *health) obstacle(e end) string {
	at := h.locate(e)
	if e.num > 0 && (!e.joinsSwitches() || !at.Valid() || !h.model.Spare(at)) {
		return "it is the last path to something"
	}
	return h.overBudget()
}

func (h *health) overBudget() string {
	trunks := 0
	for a, b := range h.model.Links() {
		if h.model.Node(a.Node).IsSwitch() && h.model.Node(b.Node).IsSwitch() {
			trunks++
		}
	}
	automatic := slices.DeleteFunc(h.model.Holds(), func(hold events.Hold) bool { return !hold.Automatic || hold.Action == events.Quarantine })
	if budget := max(trunks/isolationShare, minIsolations); len(automatic) >= budget {
		return fmt.Sprintf("%d links are isolated already", budget)
	}
	return ""
}

func holdOn(e end, action events.HoldAction, reason string) events.Hold {
	hold := events.Hold{OnPort: events.OnPort{Port: e.ref()}, Action: action, Reason: reason}
	if e.peer().valid() {
		hold.Peer = e.peer().ref()
	}
	return hold
}

// place records a hold, moves traffic and directed routes off, and only then disables anything.
func (h *health) place(hold events.Hold, done func(error)) {
	h.record(&events.HoldPlaced{Hold: hold})
	h.reroute(func(err error) {
		if e := h.discovery.find(hold.Port); e.valid() && err == nil && hold.Action == events.Disable {
			h.setPhysical(e, mad.PhysicalDisabled, done)
		} else {
			done(err)
		}
	})
}

func (h *health) lift(hold events.Hold, reason string, done func(error)) {
	hold.Reason = reason
	h.record(&events.HoldLifted{Hold: hold})
	if e := h.discovery.find(hold.Port); e.valid() && hold.Action == events.Disable {
		h.setPhysical(e, mad.PhysicalPolling, done)
	} else {
		h.reroute(done)
	}
}

func (h *health) reroute(done func(error)) {
	h.discovery.outdated = true
	h.discovery.mend()
	h.routes.update(done)
}

func (h *health) setPhysical(e end, state mad.PhysicalState, done func(error)) {
	if !h.mayWrite() {
		done(errNotMaster)
		return
	}
	// Its cable may have moved to a port that was to stay disabled, and no command could undo this.
	if state == mad.PhysicalDisabled && e.peer() == h.discovery.root {
		done(fmt.Errorf("%v is the manager's own link, so it stays enabled", e.ref()))
		return
	}
	h.tell(e.device, setPhysical{e.num, state}, dispatch.Repair, func(err error) {
		// A change that the manager makes raises no trap on this side.
		h.discovery.inspect(e.device, readPorts{e.num}, dispatch.Repair)
		done(err)
	})
}

// enforce disables again the ports of a switch that has forgotten, as one does when it restarts.
func (h *health) enforce(dev *device) {
	for e := range dev.cabled() {
		if at := h.locate(e); at.Valid() && h.model.Drained(at) && !dev.gone {
			if hold, held := h.model.Hold(e.ref(), events.Disable); held && (!hold.Automatic || h.model.Spare(at)) {
				h.setPhysical(e, mad.PhysicalDisabled, func(error) {})
			}
		}
	}
}

// resume lifts the holds whose time is up, and waits for the next.
func (h *health) resume() {
	h.expiry.Stop()
	now, next := h.loop.Now(), time.Time{}
	for _, hold := range h.model.Holds() {
		switch {
		case hold.Until.IsZero():
		case !hold.Until.After(now):
			h.lift(hold, "its time is up", func(error) {})
		case next.IsZero() || hold.Until.Before(next):
			next = hold.Until
		}
	}
	if !next.IsZero() {
		h.expiry = h.loop.After(next.Sub(now), h.resume)
	}
}
