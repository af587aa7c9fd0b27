package actors

import (
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	causePretender = "pretender"

	// Any host can answer SMInfo as it likes, so a manager that manages nothing is waited for only so long, in all.
	// claimPatience outlasts a standby OpenSM's wait for a dead master, and rivalPatience a lesser master's first writes.
	claimPatience = 90 * time.Second
	rivalPatience = 5 * time.Second
)

// witness is the end port across a host's cable. It is not valid for a switch, which is taken at its word.
func witness(at end) end {
	if across := at.peer(); !at.device.isSwitch() && across.valid() {
		return across.device.end(across.device.endPort(across.num))
	}
	return end{}
}

// manages reports whether a port's neighbour names it as its manager. A host that lacks the M_Key cannot bring that about.
func manages(at end) bool {
	w, lid := witness(at), at.seen().LID
	return !w.valid() || !w.seen().known || lid != 0 && w.seen().MasterSMLID == lid
}

// checkClaim brings manages up to date for a port that says it is master.
func (e *election) checkClaim(at end, then func()) {
	var read barrier
	if !manages(at) {
		for _, port := range [...]end{at, witness(at)} {
			done := read.add()
			e.tell(port.device, checkPorts{readPorts{port.num}}, dispatch.Repair, func(error) { done() })
		}
	}
	read.wait(func() {
		if manages(at) {
			delete(e.stalled, at.socket().guid)
		}
		then()
	})
}

// pretends reports whether a manager's word no longer counts. That of a master which manages always does, whatever its SM_Key.
func (e *election) pretends(p peer) bool {
	patience := claimPatience
	switch inOffice := e.state == mad.SMMaster && !e.lease.checking; {
	case p.State == mad.SMMaster && manages(p.at) || e.standby.knows(p.GUID):
		return false
	case p.State != mad.SMMaster || !inOffice:
	case !e.trusts(p):
		patience = 0
	case !e.outranked(p):
		patience = rivalPatience
	}
	return e.stalled[p.GUID] >= patience
}

// waitFor counts one poll's wait against a manager, and reports whether to go on waiting.
func (e *election) waitFor(p peer) bool {
	e.stalled[p.GUID] += pollEvery
	return !e.pretends(p)
}

// expose keeps a problem raised for each manager that is ignored.
func (e *election) expose() {
	var ignored []events.Port
	for _, p := range e.peers {
		if p.State != mad.SMNotActive && e.pretends(p) {
			ignored = append(ignored, p.at.ref())
			e.raise(p.at.ref(), causePretender, fmt.Sprintf("%v says that it is %v, but manages nothing and takes over nothing, so it is ignored: stop it", p, p.State))
		}
	}
	for _, problem := range e.Own().Problems() {
		if problem.Cause == causePretender && !slices.Contains(ignored, problem.Port) {
			e.clear(problem.Port, causePretender)
		}
	}
}

// unrivalled deals with a second master, as when two subnets are cabled together.
// The lesser gives way, and until it has, neither writes.
func (e *election) unrivalled() bool {
	rival, found := e.best(mad.SMMaster)
	switch {
	case !found:
		return true
	case e.outranked(rival):
		// It may be waiting to be told. If that is lost, its next poll shows it.
		if e.trusts(rival) {
			e.sendSMInfo(rival.at, mad.Set, smHandover, e.own(), func(mad.SMInfo, error) {})
		}
		e.standBy(rival, fmt.Sprintf("%v is master too, and outranks this one", rival))
	case !e.contested:
		e.contested = true
		text := fmt.Sprintf("%v is master too, and Weft writes nothing until it gives way", rival)
		if !e.trusts(rival) {
			text += "; it has another SM_Key, so it may never: stop it, or give both the same"
		}
		e.raise(events.Port{}, causeRival, text)
		e.outlast(rival)
	}
	return false
}

// outlast waits for a lesser master to give way, then reads afresh all that it may have written.
func (e *election) outlast(rival peer) {
	d := e.discovery
	e.nudge(rival)
	e.ask(rival.at, 1, func(info mad.SMInfo) {
		switch rival.SMInfo = info; {
		case !d.current() || e.state != mad.SMMaster:
		case info.State == mad.SMMaster && !e.outranked(rival) && e.waitFor(rival):
			e.loop.After(pollEvery, func() { e.outlast(rival) })
		default:
			e.successor = true
			e.startOver()
		}
	})
}
