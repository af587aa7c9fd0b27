package actors

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// What a Set of SMInfo asks for, by its modifier.
const (
	smHandover = iota + 1
	smAcknowledge
	smDisable
	smStandby
	smDiscover
)

const (
	// nudgeEvery spaces the reminders to a master that it is outranked, and the looks at unknown managers.
	nudgeEvery = 2 * time.Second

	// A standby is given this long to catch up before a handover that no operator waits for, and then
	// flushPatience for the last events, during which the SA is silent.
	warmingPatience = 10 * time.Second
	flushPatience   = 250 * time.Millisecond

	// proclaimPatience is how long ports that do not answer may delay a new master's first sweep.
	proclaimPatience = 300 * time.Millisecond
)

// receiveSMInfo answers another manager, or a tool.
func (e *election) receiveSMInfo(header mad.Header, packet transport.Packet) {
	var sender mad.SMInfo
	sender.Decode(mad.SMP(packet.MAD).Data())
	i := slices.IndexFunc(e.peers, func(p peer) bool { return p.GUID == sender.GUID })
	status, obey := mad.StatusOK, func() {}
	if header.Method == mad.Set {
		if obey = nil; i >= 0 && sender.SMKey == e.smKey() {
			obey = e.order(header.Modifier, peer{e.peers[i].at, sender})
		}
		if obey == nil {
			status, obey = mad.StatusBadValue, func() {}
		}
	}
	own := e.own()
	// As with any attribute, the M_Key is what protects it.
	if e.keys.MKey() == 0 || slices.Contains(e.keys.MKeys, mad.SMP(packet.MAD).MKey()) {
		own.SMKey = e.smKey()
	}
	e.answer(header.Response(status), packet, encoded(own.Encode))
	if obey(); i < 0 {
		e.meet(sender.GUID)
	}
}

// order returns what a Set has this manager do, or nil if it may not be asked that now.
func (e *election) order(modifier uint32, from peer) func() {
	why := fmt.Sprintf("%v said so", from)
	switch {
	case modifier == smAcknowledge && from.State == mad.SMStandby:
		return func() {}
	case from.State != mad.SMMaster:
	case modifier == smHandover && (e.state == mad.SMStandby || e.state == mad.SMMaster):
		return func() { e.inherit(from) }
	case modifier == smDisable && e.state == mad.SMStandby:
		return func() { e.become(mad.SMNotActive, why) }
	case modifier == smStandby && e.state == mad.SMNotActive:
		return func() { e.standBy(from, why) }
	case modifier == smDiscover && e.state == mad.SMStandby:
		return func() { e.rediscover(why) }
	}
	return nil
}

// meet looks at the port of a manager that has spoken, and whose trap never came.
func (e *election) meet(port mad.GUID) {
	at, now := e.discovery.owners[port], e.loop.Now()
	if !at.valid() || at == e.discovery.root || !e.discovery.complete || now.Sub(e.nudged) < nudgeEvery {
		return
	}
	e.nudged = now
	e.visit(at)
}

// visit asks a port for its SMInfo, if it says that it has a manager.
func (e *election) visit(at end) {
	e.tell(at.device, readPorts{at.num}, dispatch.Repair, func(err error) {
		if err == nil && isManager(at) {
			e.canvass([]end{at}, false, func() {})
		}
	})
}

// nudge sends the trap by which a master learns that a better manager waits.
func (e *election) nudge(master peer) {
	now, own := e.loop.Now(), e.discovery.root.seen()
	if now.Sub(e.nudged) < nudgeEvery || !master.at.seen().LID.IsUnicast() {
		return
	}
	e.nudged = now
	const priorityChanged = 1 << 3
	notice := mad.Notice{
		Generic: true, Type: mad.NoticeInformational, Producer: uint32(e.discovery.root.device.info.Type),
		Number: mad.TrapLocalChange, IssuerLID: own.LID,
	}
	notice.SetDetails(mad.TrapDetails{LID: own.LID, OtherChanges: true, Capabilities: own.Capabilities, ChangeFlags: priorityChanged})
	header := mad.NewHeader(mad.ClassSubnLID, mad.Trap, mad.AttrNotice, 0)
	header.TID = uint64(e.loop.Rand().Uint32())
	e.answer(header, transport.Packet{Address: transport.Address{LID: master.at.seen().LID}}, encoded(notice.Encode))
}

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
	e.heir = warm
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
	request := n.portInfo(t.port)
	j.send(request, func(data []byte) {
		// Writing back a key that the port hides would erase it.
		if info := decodePortInfo(data).ForSet(); info.LID == t.lid && info.MasterSMLID != t.smLID && (info.MKey != 0 || info.MKeyProtectBits == 0) {
			info.MasterSMLID = t.smLID
			request.data = encoded(info.Encode)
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
