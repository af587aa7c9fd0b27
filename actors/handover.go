package actors

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// A standby is given this long to catch up before a handover that no operator waits for, and then
	// flushPatience for the last events, during which the SA is silent.
	warmingPatience = 10 * time.Second
	flushPatience   = 250 * time.Millisecond

	// proclaimPatience is how long ports that do not answer may delay a new master's first sweep.
	proclaimPatience = 300 * time.Millisecond
)

// handOver stops writing, and makes a standby master. If that fails, this manager goes on.
func (e *election) handOver(heir peer, why string, done func(error)) {
	if e.contested = true; e.standby == nil {
		e.offer(heir, why, done)
		return
	}
	d := e.discovery
	e.record(&events.ManagerStopped{Heir: heir.GUID, MulticastUnsure: e.multicast.unsure()})
	e.standby.close()
	e.standby.await(heir.GUID, flushPatience, func(bool) {
		if d.current() && e.state == mad.SMMaster {
			e.offer(heir, why, done)
		} else {
			done(errNotMaster)
		}
	})
}

func (e *election) offer(heir peer, why string, done func(error)) {
	d := e.discovery
	e.sendSMInfo(heir.at, mad.Set, smHandover, e.own(), func(_ mad.SMInfo, err error) {
		// Whichever message was lost, only the heir knows whether it has taken over.
		e.ask(heir.at, 1, func(info mad.SMInfo) {
			switch {
			case !d.current() || e.state != mad.SMMaster:
				done(errNotMaster)
			case err == nil || info.State == mad.SMMaster:
				e.standBy(heir, fmt.Sprintf("it handed over to %v, because %s", heir, why))
				done(nil)
			default:
				e.stalled[heir.GUID] += claimPatience / 3 // each try costs a sweep
				e.startOver()
				done(fmt.Errorf("%v did not take over (%w), so this one stays master", heir, err))
			}
		})
	})
}

// inherit takes a handover.
func (e *election) inherit(from peer) {
	own := e.own()
	own.State = mad.SMStandby
	e.sendSMInfo(from.at, mad.Set, smAcknowledge, own, func(mad.SMInfo, error) {})
	if e.state == mad.SMMaster {
		return // a repeat, or a second master giving way, which outlast sees
	}
	e.takeOver(fmt.Sprintf("%v handed over", from))
}

// takeOver makes a standby master. The ports learn of their new manager first, by the
// routes found as a standby, and then the whole fabric is read before anything else is written.
func (e *election) takeOver(why string) {
	d, warm := e.discovery, e.follows() && e.leader.valid() && e.standby.mirrors()
	e.lead(why)
	e.guard.announce()
	e.heir, d.halted = warm, true // what it saw as a standby is too old to write by
	patience := e.loop.After(proclaimPatience, func() { e.sweepAfresh(d) })
	var told barrier
	for _, dev := range d.sorted() {
		for at := range dev.ends() {
			if lease, ok := e.model.Lease(at.socket().guid); ok && at.socket().agent != nil && e.smLID() != 0 {
				done := told.add()
				e.tell(dev, proclaim{at.num, lease.LID, e.smLID()}, dispatch.Repair, func(error) { done() })
			}
		}
	}
	told.wait(func() { patience.Stop(); e.loop.Soon(func() { e.sweepAfresh(d) }) })
}

// sweepAfresh starts over, though nothing has been missed.
func (e *election) sweepAfresh(stale *discovery) {
	stale.halted = false
	if unclean, heir := e.unclean, e.heir; stale.current() && e.state == mad.SMMaster {
		e.startOver()
		e.unclean, e.heir = unclean || !heir, heir
	}
}

// proclaim gives an end port a new manager, if it has the LID that shows it to be the port that was meant.
type proclaim struct {
	port       uint8
	lid, smLID mad.LID
}

func (proclaim) lane() laneID { return portsLane }

func (n *nodeActor) proclaim(j *job, t proclaim) {
	request := n.end(t.port).portInfo()
	j.send(request, func(data []byte) {
		info := n.end(t.port).believed(n.dialect().decodePort(data)).forSet()
		// Writing back a key that the port hides would erase it.
		if info.LID == t.lid && info.MasterSMLID != t.smLID && (info.MKey != 0 || info.MKeyProtectBits == 0) {
			info.MasterSMLID = t.smLID
			request.data = info.encode()
			j.send(request, func([]byte) {})
		}
	})
}

// handover is the operator's command.
func (x *execution) handover() error {
	e := x.election
	candidates := slices.DeleteFunc(slices.Clone(e.peers), func(p peer) bool { return p.State == mad.SMDiscovering || p.State == mad.SMMaster })
	if x.Target != "" {
		at, err := x.model.Lookup(x.Target)
		if err != nil {
			return err
		}
		candidates = slices.DeleteFunc(candidates, func(p peer) bool { return x.locate(p.at).Node != at.Node })
	}
	if len(candidates) == 0 {
		return errors.New("there is no such standby: `weft status` lists the managers")
	}
	heir := slices.MinFunc(candidates, func(a, b peer) int {
		if a.State != b.State {
			return int(b.State) - int(a.State)
		}
		return precedence(a.SMInfo, b.SMInfo)
	})
	if !e.trusts(heir) {
		return fmt.Errorf("%v has another SM_Key: give both the same", heir)
	}
	reply := x.saying("%v is master now, and this one stands by", heir)
	e.standby.await(heir.GUID, commandPatience, func(held bool) {
		switch {
		case !e.mayWrite():
			reply(errNotMaster)
		case !held && !x.Force:
			reply(fmt.Errorf("%v does not hold this manager's log, so it would lose holds and ask hosts to reregister: see `weft status`, or pass --force", heir))
		default:
			x.log(heir.at.ref())
			e.dormant = true
			e.handOver(heir, "an operator said so", func(err error) { e.dormant = err == nil; reply(err) })
		}
	})
	return nil
}
