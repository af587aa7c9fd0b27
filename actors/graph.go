package actors

import "github.com/weft-fabric/weft/transport/dispatch"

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
