package actors

import (
	"errors"
	"fmt"
	"slices"
	"time"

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

	// A master that is not Weft may say nothing for as long as it takes to route a
	// large fabric, and has no lease. So it is asked this often: half a minute of silence.
	patientAsks = 40
)

// canvass asks the given ports for their SMInfo, and calls then unless the manager has started over meanwhile.
func (e *election) canvass(ports []end, patient bool, then func()) {
	d := e.discovery
	var asked barrier
	for _, at := range ports {
		asks, done := 1, asked.add()
		if patient && at.seen().LID == d.root.seen().MasterSMLID && !e.hasLease(at) {
			asks = patientAsks
		}
		e.ask(at, asks, func(info mad.SMInfo) {
			if d.current() {
				e.note(at, info)
			}
			done()
		})
	}
	asked.wait(func() {
		if d.current() {
			then()
		}
	})
}

// ask gives the zero SMInfo, which is not active, for a manager that does not answer, or not in its port's name.
func (e *election) ask(at end, asks int, use func(mad.SMInfo)) {
	e.sendSMInfo(at, mad.Get, 0, e.own(), func(info mad.SMInfo, err error) {
		switch {
		case err != nil && asks > 1 && !at.device.gone && !e.stopped:
			e.ask(at, asks-1, use)
		case info.GUID != at.socket().guid:
			use(mad.SMInfo{})
		case info.State == mad.SMMaster:
			e.checkClaim(at, func() { use(info) })
		default:
			use(info)
		}
	})
}

func (e *election) sendSMInfo(to end, method mad.Method, modifier uint32, own mad.SMInfo, use func(mad.SMInfo, error)) {
	agent := to.socket().agent
	if agent == nil || to.device.gone {
		e.loop.Soon(func() { use(mad.SMInfo{}, errGone) })
		return
	}
	if method == mad.Set { // anyone can claim to be a manager, and be asked
		own.SMKey = e.smKey()
	}
	e.dispatcher.Submit(&dispatch.Request{
		Device: agent, Method: method, Attribute: mad.AttrSMInfo, Modifier: modifier, Data: e.wire().Encode(&own),
		Done: func(data []byte, err error) {
			var info mad.SMInfo
			e.wire().Decode(&info, data)
			use(info, err)
		},
	})
}

// note keeps a peer for as long as its port claims to have a manager, once it has answered.
func (e *election) note(at end, info mad.SMInfo) {
	i := slices.IndexFunc(e.peers, func(p peer) bool { return p.at == at })
	switch {
	case i < 0 && info.GUID != 0:
		e.peers = append(e.peers, peer{at: at, SMInfo: info})
	case i < 0:
	case info.GUID != 0:
		e.peers[i].SMInfo = info
	case isManager(at):
		e.peers[i].State = mad.SMNotActive
	default:
		e.peers = slices.Delete(e.peers, i, i+1)
	}
}

func isManager(e end) bool {
	return !e.device.gone && e.socket().agent != nil && e.capabilities().Has(mad.CapIsSM)
}

func managersAmong(devices []*device, but end) (ports []end) {
	for _, dev := range devices {
		for at := range dev.ends() {
			if at != but && isManager(at) {
				ports = append(ports, at)
			}
		}
	}
	return ports
}

func (e *election) peerPorts() (ports []end) {
	for _, p := range e.peers {
		ports = append(ports, p.at)
	}
	return ports
}

// receiveSMInfo answers another manager, or a tool.
func (e *election) receiveSMInfo(header mad.Header, packet transport.Packet) {
	own := e.own()
	if own.GUID == 0 {
		return // it is asked again
	}
	if own.State == mad.SMMaster && e.lease.lapsed(e.loop.Now()) {
		own.State = mad.SMDiscovering // or its successor might give way to it
	}
	// As with any attribute, the M_Key is what protects it.
	unlocked := e.keys.MKey() == 0 || slices.Contains(e.keys.MKeys, mad.SMP(packet.MAD).MKey())
	if unlocked || e.smKey() == e.publicSMKey() {
		own.SMKey = e.smKey()
	}
	var sender mad.SMInfo
	header.Dialect().Decode(&sender, mad.SMP(packet.MAD).Data())
	i := slices.IndexFunc(e.peers, func(p peer) bool { return p.GUID == sender.GUID })
	status, obey := mad.StatusOK, func() {}
	if header.Method == mad.Set {
		if obey = nil; i >= 0 && unlocked && sender.SMKey == e.smKey() {
			obey = e.order(header.Modifier, peer{e.peers[i].at, sender})
		}
		if obey == nil {
			status, obey = mad.StatusBadValue, func() {}
		}
	}
	e.answer(header.Response(status), packet, 0, header.Dialect().Encode(&own))
	if at := e.discovery.owners[sender.GUID]; at.valid() && e.state == mad.SMDiscovering {
		at.socket().called = true
	}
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

// recall reports whether it is reading the port of a manager that has spoken, but was not running when discovery came by.
// That one may take this one's answer as leave to be master. A port is read once, so no host can put off an election for ever.
func (e *election) recall(devices []*device, then func()) bool {
	d := e.discovery
	for _, dev := range devices {
		for at := range dev.ends() {
			heard := func(p peer) bool { return p.at == at && p.State != mad.SMNotActive }
			if s := at.socket(); s.called && !s.recalled && at != d.root && !slices.ContainsFunc(e.peers, heard) {
				s.recalled = true
				e.tell(dev, readPorts{at.num}, dispatch.Repair, func(error) {
					if d.current() {
						then()
					}
				})
				return true
			}
		}
	}
	return false
}

// checkName starts over if this manager's port has another GUID now, since others ignore an answer in the wrong name.
func (e *election) checkName() {
	d := e.discovery
	e.tell(d.root.device, identify{port: d.root.num, again: true}, dispatch.Repair, func(err error) {
		if errors.Is(err, errImpostor) {
			d.failed(d.root.device, err)
		}
	})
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
	if !e.discovery.root.valid() {
		return // it has just started over
	}
	now, own := e.loop.Now(), e.discovery.root.seen()
	if now.Sub(e.nudged) < nudgeEvery || !master.at.seen().LID.IsUnicast() {
		return
	}
	e.nudged = now
	e.checkName()
	const priorityChanged = 1 << 3
	notice := mad.Notice{
		Generic: true, Type: mad.NoticeInformational, Producer: uint32(e.discovery.root.device.info.Type),
		Number: mad.TrapLocalChange, IssuerLID: own.LID,
	}
	notice.SetDetails(mad.TrapDetails{LID: own.LID, OtherChanges: true, Capabilities: own.Capabilities, ChangeFlags: priorityChanged})
	header := e.wire().NewHeader(mad.ClassSubnLID, mad.Trap, mad.AttrNotice, 0)
	header.TID = uint64(e.loop.Rand().Uint32())
	e.answer(header, transport.Packet{Address: transport.Address{LID: master.at.seen().LID}}, 0, e.wire().Encode(&notice))
}
