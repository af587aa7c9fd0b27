package actors

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// maxDevices stops a device that invents GUIDs. It is above the number of LIDs.
	maxDevices = 1 << 16

	// settleAfter is how long findings wait for a quiet moment on a restless fabric.
	settleAfter = 250 * time.Millisecond
)

// discovery keeps the graph of devices and cables in step with the hardware.
//
// It has no rounds: each port that comes up is probed at once, and each device
// found is surveyed at once. A lost link reaches the model immediately, and new
// things when discovery settles, so that their order of arrival does not matter.
type discovery struct {
	*Manager
	started    time.Time
	root       end // the manager's own port
	devices    map[mad.GUID]*device
	forwarders deviceSet        // those of them that are switches
	owners     map[mad.GUID]end // end ports, by port GUID
	changed    deviceSet        // since the last commit

	pending   int  // probes and jobs under way
	complete  bool // it has settled since it started
	expanding bool // a switch was found since the overdue timer was set
	halted    bool // the local device is silent, so nothing can be judged
	settling  bool
	overdue   *loop.Timer
	ownLink   *loop.Timer // while the manager is isolated

	sightings map[end]*sighting // cables seen from one side only
	failures  []failure
	blocked   map[end]*blockage
	retry     *loop.Timer

	paths
}

func newDiscovery(m *Manager) *discovery {
	return &discovery{
		Manager: m, started: m.loop.Now(),
		devices: map[mad.GUID]*device{}, forwarders: deviceSet{}, owners: map[mad.GUID]end{}, changed: deviceSet{},
		sightings: map[end]*sighting{}, blocked: map[end]*blockage{}, paths: paths{suspects: deviceSet{}},
	}
}

// sorted lists the devices in order of GUID.
func (d *discovery) sorted() []*device {
	return slices.SortedFunc(maps.Values(d.devices), compareDevices)
}

// switches lists the switches in order of GUID.
func (d *discovery) switches() []*device {
	return slices.SortedFunc(maps.Keys(d.forwarders), compareDevices)
}

// find gives the port that the log names, if it is within reach. A switch may come back with fewer ports.
func (d *discovery) find(p events.Port) end {
	if dev := d.devices[p.GUID]; dev != nil && p.Num <= dev.info.NumPorts {
		return dev.end(p.Num)
	}
	return end{}
}

// start asks the local port who it is.
func (d *discovery) start() {
	local := d.keys.agent(nil, 0)
	d.ask(&dispatch.Request{Device: local, Attribute: mad.AttrNodeInfo}, true, func(data []byte, err error) {
		var info mad.NodeInfo
		if info.Decode(data); err == nil {
			err = plausible(info, true)
		}
		if err != nil {
			d.ownPortFailed(err)
			return
		}
		found := d.add(info)
		d.root = found.end(found.endPort(info.LocalPortNum))
		d.enter(d.root, info, local)
	})
}

// ask sends a Get on discovery's own account. Discovery does not settle until those that count are answered.
func (d *discovery) ask(r *dispatch.Request, counts bool, use func([]byte, error)) {
	r.Method, r.Priority = mad.Get, d.priority()
	if counts {
		d.begin()
	}
	r.Done = func(data []byte, err error) {
		if d.current() && !errors.Is(err, dispatch.ErrCancelled) {
			use(data, err)
		}
		if counts {
			d.finish()
		}
	}
	d.dispatcher.Submit(r)
}

// current reports whether this is still the manager's view: it starts a new one when it loses its own link.
func (d *discovery) current() bool { return d.discovery == d && !d.stopped }

func (d *discovery) priority() dispatch.Priority {
	if d.complete {
		return dispatch.Repair
	}
	return dispatch.Bulk
}

// inspect orders a job that reads a device, and commits what it finds.
func (d *discovery) inspect(dev *device, t task, priority dispatch.Priority) {
	d.begin()
	d.tell(dev, t, priority, func(err error) {
		if err == nil {
			err = d.tooSmall(dev)
		}
		if err != nil {
			d.failed(dev, err)
		} else if !dev.gone {
			d.inspected(dev, t)
		}
		d.finish()
	})
}

// tooSmall refuses a new switch that cannot route the LIDs in use, since every port above its limit would lose its routes.
func (d *discovery) tooSmall(dev *device) error {
	room, top := dev.switchInfo.LinearFDBCap, d.model.MaxLID()
	if dev.ready || !dev.isSwitch() || room > uint32(top) || d.config.Observe || d.model.ByGUID(dev.info.NodeGUID) != nil {
		return nil
	}
	return fmt.Errorf("a forwarding table of %d entries, too few for LID %d", room, top)
}

func (d *discovery) inspected(dev *device, t task) {
	switch t := t.(type) {
	case readPorts:
		for _, num := range t {
			d.consider(dev.end(num))
		}
	case survey:
		if delete(d.suspects, dev); t.all {
			dev.ready = true
		} else if !dev.tableFound && !d.config.Observe {
			return // its ports have spoken for themselves
		}
	case identify:
		dev.ready = true
	case auditRoutes:
		return
	}
	d.changed.add(dev)
}

// surveyChanges has a switch look for ports that changed. Requests that pile up become one.
func (d *discovery) surveyChanges(sw *device, priority dispatch.Priority) {
	if !sw.queued {
		sw.queued = true
		d.inspect(sw, survey{}, priority)
		d.probeQuarantined(sw)
	}
}

// resurvey reads all about a device, by one of its ports.
func (d *discovery) resurvey(e end, priority dispatch.Priority) {
	if e.device.isSwitch() {
		d.inspect(e.device, survey{all: true}, priority)
	} else {
		d.inspect(e.device, identify{port: e.num, again: e.seen().known}, priority)
	}
}

func (d *discovery) begin() {
	if d.pending++; d.complete && !d.overdue.Pending() {
		d.overdue = d.loop.After(settleAfter, d.settleOverdue)
	}
}

func (d *discovery) finish() {
	if d.pending--; d.pending > 0 || d.settling {
		return
	}
	// Messages that are on their way may start more work.
	d.settling = true
	d.tell(nil, nil, 0, func(error) {
		if d.settling = false; d.pending == 0 {
			d.settle()
		}
		if d.pending == 0 {
			d.dispatcher.BeginSweep()
		}
	})
}

// settleOverdue keeps constant unrest in one place from starving the others. A
// region that is still being explored may have a master of its own, so that waits.
func (d *discovery) settleOverdue() {
	if !d.expanding {
		d.settle()
	}
	if d.expanding = false; d.pending > 0 && d.current() {
		d.overdue.Stop()
		d.overdue = d.loop.After(settleAfter, d.settleOverdue)
	}
}

// settle judges what was left open and, unless that raises new questions, commits the findings.
func (d *discovery) settle() {
	if !d.current() || d.halted {
		return
	}
	before := d.pending
	d.mend()
	d.judgeFailures()
	if d.pending == before {
		d.judgeSightings()
	}
	if d.pending > 0 && before == 0 || !d.current() || d.halted {
		return
	}
	d.overdue.Stop()
	d.mend()
	d.settled()
}

// plausible refuses a NodeInfo that the rest of the manager could not stand on.
func plausible(info mad.NodeInfo, local bool) error {
	switch {
	case info.Type < mad.Adapter || info.Type > mad.Router:
		return fmt.Errorf("its node type is %d", info.Type)
	case info.NodeGUID == 0 || info.PortGUID == 0:
		return errors.New("its GUID is 0")
	case info.NumPorts == 0 || info.NumPorts > mad.MaxPorts:
		return fmt.Errorf("it claims %d ports", info.NumPorts)
	case info.LocalPortNum > info.NumPorts || info.LocalPortNum == 0 && (!local || info.Type != mad.Switch):
		return fmt.Errorf("it answers on port %d of %d", info.LocalPortNum, info.NumPorts)
	}
	return nil
}

func (d *discovery) add(info mad.NodeInfo) *device {
	ports := int(info.NumPorts) + 1
	dev := &device{info: info, alias: d.config.Names[info.NodeGUID], seen: make([]seenPort, ports), sockets: make([]socket, ports)}
	d.devices[info.NodeGUID] = dev
	if dev.isSwitch() {
		d.forwarders.add(dev)
		d.expanding = true
	}
	dev.pid = d.system.spawn(func() actor.Actor {
		if dev.isSwitch() {
			return &switchActor{nodeActor: newNodeActor(d.Manager, dev)}
		}
		return newNodeActor(d.Manager, dev)
	})
	return dev
}

// enter takes a way to an end port that had none, and has the device read by it.
func (d *discovery) enter(e end, info mad.NodeInfo, agent *dispatch.Device) {
	s := e.socket()
	s.agent, s.guid, s.met = agent, info.PortGUID, false
	d.owners[info.PortGUID] = e
	d.resurvey(e, d.priority())
}

// explorable reports whether an SMP can leave by e: only switches forward.
func (d *discovery) explorable(e end) bool { return e.num > 0 && (e.device.isSwitch() || e == d.root) }

func (d *discovery) portChanged(e end, fell bool) {
	if e.device.gone {
		return
	}
	if fell {
		d.cut(e)
	}
	d.consider(e)
}

// consider probes a port if it is up and nothing is known of its cable.
func (d *discovery) consider(e end) {
	if !e.device.gone && d.explorable(e) && e.state() > mad.PortDown && !e.peer().valid() && d.sightings[e] == nil && d.blocked[e] == nil {
		d.probe(e)
	}
}

// probe asks who is behind a port.
func (d *discovery) probe(from end) {
	s := from.socket()
	if s.probe != nil {
		return
	}
	agent := d.keys.agent(from.device.agent(from.num), from.num)
	r := &dispatch.Request{Device: agent, Attribute: mad.AttrNodeInfo}
	s.probe = r
	d.ask(r, d.blocked[from] == nil, func(data []byte, err error) {
		if s.probe != r {
			return
		}
		s.probe = nil
		if err != nil {
			d.probeFailed(from, err)
			return
		}
		var info mad.NodeInfo
		info.Decode(data)
		d.begin()
		d.sighted(from, info, agent)
		d.finish()
	})
}

// sighted takes a probe's answer. A device that is new is believed. A cable to
// a switch that is known counts only once that switch sees it too, which is
// what tells a second cable from a second switch with the same GUID.
func (d *discovery) sighted(from end, info mad.NodeInfo, agent *dispatch.Device) {
	if err := d.credible(from, info); err != nil {
		if from.peer().valid() {
			d.cut(from)
		}
		delete(d.sightings, from)
		d.block(from, causeInvalid, fmt.Sprintf("the device behind %v is left out: %v", from.ref(), err))
		return
	}
	to, fits := d.identity(info)
	if peer := from.peer(); peer.valid() {
		if peer != to || !fits {
			// The cable that moved may be any on the way.
			for _, hop := range d.hops(failure{at: from}) {
				d.probe(hop)
			}
			d.cut(from)
			d.consider(from)
		}
		return
	}
	switch {
	case !fits:
		d.doubt(from, to, info)
	case !to.valid() || !d.explorable(to) && !to.peer().valid():
		if !to.valid() {
			to = d.add(info).end(info.LocalPortNum)
		}
		d.join(from, to)
		d.enter(to.device.end(to.device.endPort(to.num)), info, agent)
	case d.sightings[to] != nil && d.sightings[to].sees == from:
		d.join(from, to)
	default:
		d.doubt(from, to, info)
	}
}

// credible refuses a probe's answer that can never be taken in.
func (d *discovery) credible(from end, info mad.NodeInfo) error {
	switch known := d.devices[info.NodeGUID]; {
	case known == from.device && info.LocalPortNum == from.num:
		return errors.New("it answers as that very port, as a loopback plug does")
	case known == nil && len(d.devices) >= maxDevices:
		return fmt.Errorf("the fabric already has %d nodes", maxDevices)
	}
	return plausible(info, false)
}

// identity finds the known port that a NodeInfo names, if any, and says whether all else in it fits that port.
func (d *discovery) identity(info mad.NodeInfo) (to end, fits bool) {
	owner, dev := d.owners[info.PortGUID], d.devices[info.NodeGUID]
	if dev == nil {
		return owner, !owner.valid()
	}
	if dev.info.Type != info.Type || dev.info.NumPorts != info.NumPorts {
		return dev.end(dev.endPort(dev.info.LocalPortNum)), false
	}
	to = dev.end(info.LocalPortNum)
	port := dev.end(dev.endPort(to.num))
	if owner.valid() && owner != port {
		return owner, false
	}
	return to, owner.valid() || port.socket().agent == nil
}

func (d *discovery) join(a, b end) {
	a.socket().peer, b.socket().peer = b, a
	for _, e := range [...]end{a, b} {
		delete(d.sightings, e)
		d.unblock(e)
		d.changed.add(e.device)
	}
	d.outdated = d.outdated || a.joinsSwitches()
}

// cut follows a port that fell: whatever was known of its cable no longer holds.
func (d *discovery) cut(e end) {
	peer := e.peer()
	if e.num == 0 {
		d.changed.add(e.device)
		return
	}
	if peer.valid() && (e == d.root || peer == d.root) {
		d.dropLink(e)
		d.startOver()
		return
	}
	d.forget(e)
	d.dropLink(e)
	if peer.valid() && peer.device.isSwitch() {
		if d.inspect(peer.device, readPorts{peer.num}, dispatch.Repair); e.device.isSwitch() {
			d.suspect(peer.device)
		}
	}
}

// forget takes a port's cable out of the graph, and with it an adapter that has no other. The model is left as it is.
func (d *discovery) forget(e end) {
	peer := e.peer()
	if e.joinsSwitches() {
		d.mendSoon()
	}
	for _, e := range [...]end{e, peer} {
		if !e.valid() {
			continue
		}
		s := e.socket()
		if s.probe != nil {
			d.dispatcher.Cancel(s.probe)
		}
		s.peer, s.probe, s.shunned = end{}, nil, false
		delete(d.sightings, e)
		d.unblock(e)
		if !e.device.isSwitch() && e != d.root {
			d.leave(e)
		}
	}
}

// leave gives up the way to an adapter's port.
func (d *discovery) leave(e end) {
	delete(d.owners, e.socket().guid)
	*e.socket() = socket{}
	e.seen().known = false
	for other := range e.device.ends() {
		if other.socket().agent != nil {
			d.changed.add(e.device) // a job that failed on this port has left the others half done
			return
		}
	}
	d.retire(e.device)
	if n := d.model.ByGUID(e.device.info.NodeGUID); n != nil && !n.IsSwitch() && !linked(n) {
		d.loseNode(n) // it left before its link reached the model
	}
}

// retire stops a device's actor.
func (d *discovery) retire(dev *device) {
	if !dev.gone {
		dev.gone = true
		delete(d.devices, dev.info.NodeGUID)
		delete(d.forwarders, dev)
		delete(d.suspects, dev)
		d.system.root.Poison(dev.pid)
	}
}

// removeSwitch takes a switch out of the graph and the model.
func (d *discovery) removeSwitch(sw *device) {
	d.retire(sw)
	delete(d.owners, sw.sockets[0].guid)
	for e := range sw.ends() {
		d.forget(e)
	}
	d.dropNode(sw.info.NodeGUID)
}
