package actors

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/events"
)

const (
	// A host's link flaps if it returns hostFlapLimit times within hostFlapWindow. One that boots returns a few times.
	hostFlapLimit  = 10
	hostFlapWindow = time.Minute

	// It then stays in Init until it has been up for firstHostHold, and twice as long for each further return.
	firstHostHold   = 5 * time.Second
	longestHostHold = 2 * time.Minute
)

// hostReturned notes that a host's link came up. It costs no routes, but each activation makes the host's peers ask for paths and trees anew.
func (h *health) hostReturned(e end) {
	e = switchSide(e)
	record, now := h.history(e), h.loop.Now()
	if now.Sub(record.flapping) > hostFlapWindow {
		record.flapping, record.returns = now, 0
	}
	if record.returns++; record.returns < hostFlapLimit || h.config.Observe {
		return
	}
	hold := min(firstHostHold<<min(record.returns-hostFlapLimit, 16), longestHostHold)
	record.flapping = now.Add(hold)
	h.raise(e.ref(), causeUnstable, fmt.Sprintf("the link between %v and %v flaps, and stays in Init until it has been up for a while: "+
		"check its cable, or end the wait with `weft bounce`", e.ref(), e.peer().ref()))
	port := e.ref()
	record.release.Stop()
	record.release = h.loop.After(hold, func() {
		h.clear(port, causeUnstable)
		if at := h.discovery.find(port); at.valid() && at.device.committed && h.guard.claimed {
			h.activation.add(at.device)
		}
	})
}

// damped reports whether a host's link is kept in Init for flapping.
func (h *health) damped(e end) bool {
	if len(h.records) == 0 || e.num == 0 || e.peer() == h.discovery.root || e == h.discovery.root {
		return false
	}
	e = switchSide(e)
	record := h.records[portID{e.device.info.NodeGUID, e.num}]
	return record != nil && record.release.Pending() && !e.joinsSwitches()
}

// switchReturned drains a switch that keeps leaving, unless it has hosts: they need it, and little passes through it.
func (h *health) switchReturned(sw *device) {
	for e := range sw.cabled() {
		if !e.joinsSwitches() {
			return
		}
	}
	if until, reason := h.flapped(sw.end(0), "it left the fabric"); reason != "" {
		h.isolate(sw.end(0), events.Drain, until, reason)
	}
}
