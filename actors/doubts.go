package actors

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// A blocked port is probed again after firstRetry, then half as often each time.
	firstRetry = 2 * time.Second
	lastRetry  = time.Minute

	// A device that is taken in and fails again is left out for longer each time, up to this.
	lastRelapse = 30 * time.Minute

	// probation is how long a device that was spared one failure is spared no other.
	probation = 10 * time.Second

	// looks is how often a claim to a GUID is checked before it counts as a
	// duplicate, since a cable that moves during discovery looks like one.
	looks = 2
)

// sighting is a probe's answer that the other side has not confirmed.
type sighting struct {
	sees  end
	guid  mad.GUID
	looks int
}

// doubt notes an answer that cannot be believed yet.
func (d *discovery) doubt(from, to end, info mad.NodeInfo) {
	s := d.sightings[from]
	if d.wary = d.wary || to.peer().valid() && to.peer() != from; s == nil {
		s = &sighting{}
		d.sightings[from] = s
	}
	if s.sees, s.guid = to, info.NodeGUID; to.device.info.NodeGUID != info.NodeGUID {
		s.guid = info.PortGUID
	}
	// The other side may not have heard that its port came up.
	if s.looks == 0 && d.explorable(to) && to.seen().known && to.socket().probe == nil && !to.peer().valid() {
		if d.blocked[to] != nil {
			d.probe(to)
		} else {
			d.inspect(to.device, readPorts{to.num}, d.priority())
		}
	}
}

// judgeSightings deals with the answers that were never confirmed.
func (d *discovery) judgeSightings() {
	for _, from := range sortedEnds(d.sightings) {
		s := d.sightings[from]
		if s == nil || from.socket().probe != nil || !s.sees.device.gone && !s.sees.device.ready {
			continue
		}
		switch to := s.sees; {
		case to.device.gone:
			delete(d.sightings, from)
			d.probe(from)
		case s.looks < looks:
			s.looks++
			d.recheck(to)
			d.probe(from)
		case d.outranks(from, to):
			d.displace(to, from)
		default:
			delete(d.sightings, from)
			e := &events.GUIDDuplicated{OnPort: events.OnPort{Port: from.ref()}, GUID: s.guid, Holder: to.device.ref()}
			if d.block(from, causeDuplicate, e.String()) {
				d.record(e)
			}
		}
	}
}

// recheck makes sure that a port is where it was.
func (d *discovery) recheck(e end) {
	if peer := e.peer(); peer.valid() && d.explorable(peer) {
		d.peek(peer)
		d.probe(peer)
	}
	if d.explorable(e) && e.state() > mad.PortDown {
		d.probe(e)
	}
}

// outranks decides between two devices with one GUID, so that the choice does not
// depend on which answered first: one that is in use, else the one plugged in first in order of GUID.
func (d *discovery) outranks(challenger, holder end) bool {
	if holder.device.committed || holder.device == d.root.device {
		return false
	}
	if slices.ContainsFunc(d.hops(failure{at: challenger, probe: true}), func(e end) bool { return e.device == holder.device }) {
		return false // it would be out of reach without the holder
	}
	rank := func(e end) int { return -int(e.state() / mad.PortActive) }
	for own := range holder.device.cabled() {
		if cmp.Or(cmp.Compare(rank(challenger), rank(own.peer())), compareEnds(challenger, own.peer())) > 0 {
			return false
		}
	}
	return true
}

// displace drops the holder of a GUID for the challenger. The ports that led to it now have to make its case.
func (d *discovery) displace(holder, challenger end) {
	var peers []end
	for own := range holder.device.cabled() {
		peers = append(peers, own.peer())
	}
	d.expel(holder)
	for _, peer := range peers {
		if !peer.device.gone && d.explorable(peer) {
			d.sightings[peer] = &sighting{sees: holder}
		}
	}
	delete(d.sightings, challenger)
	d.probe(challenger)
}

// expel takes a switch, or one port of an adapter, out of the graph.
func (d *discovery) expel(e end) {
	if e.device.isSwitch() {
		d.removeSwitch(e.device)
		d.mend()
	} else {
		d.forget(e)
	}
}

// failure is a request that got no proper answer. The device may be to blame, or the way to it.
type failure struct {
	at    end
	probe bool // it was for what lies behind the port
	path  mad.Path
	err   error
}

func pathTo(e end) mad.Path {
	path, _ := e.device.agent(e.num).Path()
	return path
}

// failed takes the error with which a device's job ended.
func (d *discovery) failed(dev *device, err error) {
	if dev.gone || !d.current() {
		return
	}
	var request *smpError
	for e := range dev.ends() {
		if e.socket().agent != nil && (!errors.As(err, &request) || e.num == dev.endPort(request.port)) {
			d.investigate(failure{at: e, err: err})
		}
	}
}

func (d *discovery) probeFailed(from end, err error) {
	if d.blocked[from] == nil {
		d.investigate(failure{at: from, probe: true, err: err})
	}
}

// investigate reads every port on the way. The verdict waits for their answers.
func (d *discovery) investigate(f failure) {
	if slices.ContainsFunc(d.failures, func(other failure) bool { return other.at == f.at }) {
		return
	}
	d.begin()
	f.path = pathTo(f.at)
	d.failures = append(d.failures, f)
	for _, e := range d.hops(f) {
		d.peek(e)
	}
	d.finish()
}

// hops lists the ports that a failed request left by.
func (d *discovery) hops(f failure) (hops []end) {
	if f.probe {
		hops = append(hops, f.at)
	}
	for e := d.upstream(f.at); e.valid() && len(hops) <= mad.MaxHops; e = d.upstream(e) {
		hops = append(hops, e)
	}
	return hops
}

// judgeFailures goes from the nearest to the farthest, since one dead switch explains all that failed beyond it.
func (d *discovery) judgeFailures() {
	failures := d.failures
	d.failures = nil
	slices.SortStableFunc(failures, func(a, b failure) int {
		return cmp.Or(cmp.Compare(len(a.path), len(b.path)), cmp.Compare(a.at.num, b.at.num))
	})
	retried := deviceSet{}
	for _, f := range failures {
		dev := f.at.device
		if dev.gone || dev.agent(f.at.num) == nil || !d.current() || d.halted {
			continue
		}
		hops := d.hops(f)
		excused := pathTo(f.at) != f.path || slices.ContainsFunc(hops, func(e end) bool { _, ok := retried[e.device]; return ok })
		switch {
		case slices.ContainsFunc(hops, func(e end) bool { return e.socket().peeking }):
			d.failures = append(d.failures, f)
		case f.probe && excused:
			d.consider(f.at)
		case f.probe:
			d.giveUpProbe(f)
		case excused || d.secondChance(f):
			retried.add(dev)
			dev.queued = false
			d.resurvey(f.at, d.priority())
		default:
			d.giveUp(f)
		}
	}
}

// secondChance spares a working switch one failure, and tries another way to it.
func (d *discovery) secondChance(f failure) bool {
	dev := f.at.device
	if d.loop.Now().Sub(dev.spared) < probation || !errors.Is(f.err, errCrashed) && (!dev.isSwitch() || !dev.ready) {
		return false
	}
	dev.spared = d.loop.Now()
	if last := d.upstream(f.at); last.valid() && errors.Is(f.err, dispatch.ErrTimeout) {
		last.socket().shunned, d.outdated = true, true
		d.mend()
	}
	return true
}

func (d *discovery) giveUpProbe(f failure) {
	// A confirmed cable outweighs one lost probe.
	if f.at.state() > mad.PortDown && !f.at.peer().valid() {
		delete(d.sightings, f.at)
		d.block(f.at, causeSilent, fmt.Sprintf("%v is up, but the device behind it gives %v: check its firmware, its driver and its M_Key", f.at.ref(), f.err))
	}
}

// giveUp leaves out a device that does not answer, or answers wrongly.
func (d *discovery) giveUp(f failure) {
	dev := f.at.device
	if f.at.device == d.root.device && dev.agent(f.at.num).Via == nil {
		d.ownPortFailed(f.err)
		return
	}
	var peers []end
	for own := range dev.cabled() {
		if dev.isSwitch() || own == f.at {
			peers = append(peers, own.peer())
		}
	}
	if slices.Contains(peers, d.root) && d.complete {
		d.halt(fmt.Errorf("%v, at the other end of the manager's link, cannot be managed: %w", dev.ref(), f.err))
		return
	}
	cause := causeSilent
	if errors.Is(f.err, errKeyMismatch) {
		cause = causeKey
	} else if errors.Is(f.err, errImpostor) {
		cause = causeInvalid
	}
	d.expel(f.at)
	for _, peer := range peers {
		if peer.device.gone || !d.explorable(peer) {
			continue
		}
		d.block(peer, cause, fmt.Sprintf("%v, behind %v, cannot be managed: %v", dev.ref(), peer.ref(), f.err))
		// The first time, it is most likely a cable that moved.
		if b := d.blocked[peer]; cause == causeInvalid && b.wait == firstRetry {
			d.probe(peer)
		}
	}
}

// ownPortFailed waits for a local device that does not answer, since firmware and busy hosts do stall.
func (d *discovery) ownPortFailed(err error) {
	if d.config.Observe && !d.config.Once && errors.Is(err, dispatch.ErrTimeout) {
		d.observer.lockedOut()
		return
	}
	d.halt(fmt.Errorf("%s itself gives %w: check its driver, and whether it has an M_Key", d.port.Name(), err))
}

// halt follows the failure of a device that all else is reached through: it waits, and starts over.
func (d *discovery) halt(err error) {
	if d.config.Once {
		d.Stop(err)
		return
	}
	d.raise(events.Port{}, causeIsolated, err.Error())
	d.halted = true
	wait := firstRetry
	if d.complete { // each try costs a reading of the whole fabric
		d.lastHalt = d.lastHalt.next(causeIsolated, d.loop.Now(), lastRetry)
		wait = d.lastHalt.wait
	}
	d.loop.After(wait, func() {
		if d.current() {
			d.startOver()
		}
	})
}

// blockage is a port that is up, and whose far side cannot be taken into the fabric.
type blockage struct {
	cause string
	since time.Time
	wait  time.Duration
	due   time.Time
}

// next is the blockage that follows b, which may be nil. A relapse doubles the wait.
func (b *blockage) next(cause string, now time.Time, longest time.Duration) *blockage {
	wait := firstRetry
	if b != nil && now.Sub(b.due) < lastRetry {
		wait = min(2*b.wait, longest)
	}
	return &blockage{cause, now, wait, now.Add(wait)}
}

// block leaves a port's far side out for now, and reports whether that is news.
func (d *discovery) block(e end, cause, text string) bool {
	if d.blockedFor(e, cause) {
		return false
	}
	d.unblock(e)
	d.blocked[e] = e.socket().blockage.next(cause, d.loop.Now(), lastRelapse)
	e.socket().blockage = d.blocked[e]
	if !d.retry.Pending() && d.config.Sweep > 0 {
		d.retry = d.loop.After(firstRetry, d.retryBlocked)
	}
	news := d.raise(e.ref(), cause, text)
	if !d.inGrace(e) {
		d.dropLink(e)
	}
	return news
}

func (d *discovery) blockedFor(e end, cause string) bool {
	return d.blocked[e] != nil && d.blocked[e].cause == cause
}

func (d *discovery) unblock(e end) {
	if b := d.blocked[e]; b != nil {
		delete(d.blocked, e)
		d.clear(e.ref(), b.cause)
	}
}

func (d *discovery) retryBlocked() {
	if !d.current() || len(d.blocked) == 0 {
		return
	}
	now := d.loop.Now()
	for _, e := range sortedEnds(d.blocked) {
		if b := d.blocked[e]; !b.due.After(now) {
			b.wait = max(b.wait, min(2*b.wait, lastRetry))
			b.due = now.Add(min(b.wait, lastRetry))
			if !d.observer.wary(e) {
				d.probe(e)
			}
		}
		if !d.inGrace(e) {
			d.dropLink(e)
		}
	}
	d.incident.conclude()
	d.retry = d.loop.After(firstRetry, d.retryBlocked)
}

// inGrace reports whether the host behind a port keeps its place in the model
// though it is silent. Its link is Active, so its jobs may well be running.
func (d *discovery) inGrace(e end) bool {
	b := d.blocked[e]
	if b == nil || b.cause != causeSilent && b.cause != causeKey || e.state() != mad.PortActive || d.loop.Now().Sub(b.since) >= d.config.Grace {
		return false
	}
	at := d.locate(e)
	if !at.Valid() {
		return false
	}
	peer := d.model.Port(at).Peer
	return peer.Valid() && !d.model.Node(peer.Node).IsSwitch()
}
