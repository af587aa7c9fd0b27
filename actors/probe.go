package actors

import (
	"errors"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// plausible refuses a NodeInfo that the rest of the manager could not stand on.
func (d *discovery) plausible(info mad.NodeInfo, local bool) error {
	switch {
	case mad.DialectOf(info.BaseVersion) != d.wire():
		return fmt.Errorf("its base version is %#x, which is not %v's", info.BaseVersion, d.wire())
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

// restarted follows a switch that may have lost all that it was told.
func (d *discovery) restarted(sw *device) {
	if _, already := d.routes.unsure[sw]; !already && sw.committed && !sw.gone && d.mayWrite() {
		d.routes.distrust(sw)
		d.resurvey(sw.end(0), dispatch.Repair)
	}
}

// consider probes a port if it is up and nothing is known of its cable, unless the port itself names a known switch.
func (d *discovery) consider(e end) {
	if e.device.gone || !d.explorable(e) || e.state() <= mad.PortDown || e.peer().valid() || d.sightings[e] != nil || d.blocked[e] != nil {
		return
	}
	guid, port := e.device.dialect().neighbour(e)
	known := d.devices[guid]
	if known == nil || !known.isSwitch() || e.socket().probe != nil {
		d.probe(e)
		return
	}
	info := known.info
	info.LocalPortNum = port
	d.begin()
	d.sighted(e, info, nil)
	d.finish()
}

// probe asks who is behind a port.
func (d *discovery) probe(from end) {
	s := from.socket()
	if s.probe != nil || from.device.gone || !d.explorable(from) {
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
		d.wire().Decode(&info, data)
		d.begin()
		d.sighted(from, info, agent)
		d.finish()
	})
}

// sighted takes a probe's answer. A device that is new is believed. A cable to
// a switch that is known counts only once that switch sees it too, which is
// what tells a second cable from a second switch with the same GUID.
func (d *discovery) sighted(from end, info mad.NodeInfo, agent *dispatch.Device) {
	cause, err := causeQuarantined, from.device.dialect().vet(from, info)
	s := from.socket()
	if s.reread = err != nil && !s.reread; s.reread {
		// The cable may have moved since the port was read.
		d.begin()
		d.tell(from.device, readPorts{from.num}, d.priority(), func(err error) {
			if err != nil {
				d.failed(from.device, err)
			} else if !from.device.gone && from.state() > mad.PortDown {
				d.probe(from)
			}
			d.finish()
		})
		return
	}
	if err == nil {
		cause, err = causeInvalid, d.credible(from, info)
	}
	if err != nil {
		if from.peer().valid() {
			d.cut(from)
		}
		delete(d.sightings, from)
		if d.block(from, cause, fmt.Sprintf("the device behind %v is left out: %v", from.ref(), err)); d.unmarked(from) {
			d.changed.add(from.device)
		}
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
	return d.plausible(info, false)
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
