package actors

import (
	"cmp"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// commit records how the devices that changed differ from the model, and returns them.
func (d *discovery) commit() []*device {
	if !d.complete {
		d.dropOutdated()
	}
	var devices []*device
	for _, dev := range d.changed.take() {
		if dev.ready {
			devices = append(devices, dev)
		} else {
			d.changed.add(dev)
		}
	}
	for _, dev := range devices {
		d.commitNode(dev)
	}
	var returned []end
	var restarted []*device
	for _, dev := range devices {
		for e := range dev.cabled() {
			switch {
			case !d.commitLink(e) || !d.complete:
			case !e.joinsSwitches():
				d.health.hostReturned(e)
			case dev.committed && e.peer().device.committed:
				returned = append(returned, e)
			}
		}
	}
	for _, dev := range devices {
		if !dev.committed && dev.isSwitch() {
			d.multicast.meet(dev)
			if _, known := d.model.Lease(dev.sockets[0].guid); known && d.complete {
				restarted = append(restarted, dev)
			}
		}
		dev.committed = true
		d.commitState(dev)
	}
	for _, e := range returned {
		d.health.returned(e)
	}
	for _, sw := range restarted {
		d.health.switchReturned(sw)
	}
	d.complete = true
	return devices
}

// dropOutdated removes what the log remembers and a full discovery did not find.
func (d *discovery) dropOutdated() {
	for _, n := range d.model.Sorted() {
		dev := d.devices[n.GUID]
		if dev == nil && n.IsSwitch() || dev != nil && !sameHardware(n.Hardware, hardwareOf(dev)) {
			d.dropNode(n.GUID)
		}
	}
	for _, n := range d.model.Sorted() {
		dev := d.devices[n.GUID]
		for num := range n.Links() {
			if dev != nil && !d.unchanged(dev.end(num)) && !d.inGrace(dev.end(num)) {
				d.dropLink(dev.end(num))
			}
		}
	}
	for _, n := range d.model.Sorted() {
		if d.devices[n.GUID] == nil && !d.graced(n) {
			d.dropNode(n.GUID)
		}
	}
	for _, p := range d.model.Problems() {
		if p.Port.GUID != 0 && !d.blockedFor(d.find(p.Port), p.Cause) {
			d.clear(p.Port, p.Cause)
		}
	}
}

// graced reports whether a node that is out of reach keeps its place. Links that lead to a device have been vetted.
func (d *discovery) graced(n *fabric.Node) bool {
	if n = d.model.ByGUID(n.GUID); n != nil {
		for _, p := range n.Links() {
			if d.devices[d.model.Node(p.Peer.Node).GUID] != nil {
				return true
			}
		}
	}
	return false
}

// locate finds a port in the model, if its node is there.
func (m *Manager) locate(e end) fabric.End { return locateIn(m.model, e) }

func locateIn(f *fabric.Fabric, e end) fabric.End {
	if n := f.ByGUID(e.device.info.NodeGUID); n != nil && e.num <= n.NumPorts {
		return n.End(e.num)
	}
	return fabric.End{}
}

// unchanged reports whether the model has e's cable as it is, with no sign that it was down in between.
func (m *Manager) unchanged(e end) bool {
	at, peer := m.locate(e), e.peer()
	if !at.Valid() || !peer.valid() {
		return false
	}
	p, now := m.model.Port(at), signalOf(e)
	return p.Peer.Valid() && p.Peer == m.locate(peer) && p.Width == now.Width && p.Speed == now.Speed &&
		(!p.Active || e.state() == mad.PortActive) && (p.MTU != 0 || now.MTU == 0) // an end may not have been read in full
}

func hardwareOf(dev *device) events.Hardware {
	h := fabric.HardwareOf(dev.info, dev.switchInfo)
	if s := dev.stlSwitch; s != nil && s.Capabilities&mad.SwitchCapAdaptiveRouting != 0 {
		h.PortGroupCap, h.PortGroupFDBCap = s.PortGroupCap, s.PortGroupFDBCap
	}
	return h
}

func sameHardware(a, b events.Hardware) bool {
	a.SystemGUID = b.SystemGUID
	return a == b
}

func signalOf(e end) events.Signal {
	peer := e
	if e.num > 0 {
		peer = e.peer()
	}
	signal := fabric.SignalOf(&e.seen().PortInfo, &peer.seen().PortInfo, e.capabilities(), peer.capabilities())
	if stl := e.seen().stl; stl != nil {
		signal.Speed = stl.LinkSpeedActive.Fastest()
	}
	return signal
}

func (d *discovery) commitNode(dev *device) {
	on, hardware := events.OnNode{Node: dev.ref()}, hardwareOf(dev)
	if n := d.model.ByGUID(on.Node.GUID); n != nil && !dev.committed && !sameHardware(n.Hardware, hardware) {
		d.dropNode(n.GUID)
	}
	switch n := d.model.ByGUID(on.Node.GUID); {
	case n == nil:
		d.record(&events.NodeFound{OnNode: on, Hardware: hardware, Description: dev.description()})
	case n.Name != on.Node.Name || n.Description() != cmp.Or(dev.name, dev.alias) || n.SystemGUID != hardware.SystemGUID:
		d.record(&events.NodeChanged{OnNode: on, OldName: n.Name, SystemGUID: hardware.SystemGUID, Description: dev.description()})
	}
	for e := range dev.ends() {
		if e.socket().agent != nil && e.seen().known {
			d.evict(e)
			d.describe(e)
		}
	}
	if dev.tableFound {
		held, found := d.model.ByGUID(on.Node.GUID).LFT, dev.foundTable
		if runs := found.Diff(held); len(runs) > 0 || len(found) != len(held) {
			d.record(&events.RoutesFound{Routes: events.Routes{OnNode: on, Size: len(found), Runs: runs}})
		}
		if held := d.model.ByGUID(on.Node.GUID).PortGroups; !held.Equal(dev.foundGroups) {
			d.record(&events.PortGroupsHeld{PortGroups: dev.foundGroups.Diff(on.Node, held)})
		}
		dev.foundTable, dev.foundGroups, dev.tableFound = nil, fabric.PortGroups{}, false
		if d.routes.tableRead(dev); dev.committed {
			d.multicast.meet(dev)
		}
	}
}

// evict frees e's port GUID from a port that the model keeps, though it is silent.
func (d *discovery) evict(e end) {
	if other := d.model.ByPortGUID(e.socket().guid); other.Valid() && other != d.locate(e) {
		if other.Port == 0 {
			d.dropNode(d.model.Node(other.Node).GUID)
		} else {
			d.dropLinkAt(other)
		}
	}
}

func (m *Manager) describe(e end) {
	p := m.model.Port(m.locate(e))
	now := &events.PortDescribed{
		OnPort: events.OnPort{Port: e.ref()}, PortGUID: e.socket().guid, Capabilities: e.capabilities(), PKeys: m.credited(e, p),
		ManagementAllowed: m.mayManage(e),
	}
	if e.num == 0 {
		now.Internal = signalOf(e)
	}
	if p.GUID != now.PortGUID || p.Capabilities != now.Capabilities || p.ManagementAllowed != now.ManagementAllowed ||
		!slices.Equal(p.PKeys, now.PKeys) || e.num == 0 && p.Signal != now.Internal {
		m.record(now)
	}
}

// commitLink reports whether the cable at e is new to the model.
func (d *discovery) commitLink(e end) bool {
	peer := e.peer()
	if !peer.device.ready || !e.seen().known || !peer.seen().known {
		d.changed.add(e.device)
		return false
	}
	if at := d.locate(peer); !at.Valid() || d.unchanged(e) {
		return false
	}
	d.dropLink(e)
	d.dropLink(peer)
	signal := signalOf(e)
	if most := mad.VLs(d.governor.policy.MaxVLs); most != 0 && min(e.state(), peer.state()) <= mad.PortInit {
		signal.VLs = min(signal.VLs, most)
	}
	up := &events.LinkUp{OnLink: events.OnLink{A: e.ref(), B: peer.ref()}, Signal: signal}
	if a, b := e.seen().stl, peer.seen().stl; a != nil && b != nil {
		up.Widest = (a.LinkWidthSupported & b.LinkWidthSupported).Widest()
	}
	d.record(up)
	return true
}

// commitState records the ports that have become Active, and the P_Keys that were written.
func (m *Manager) commitState(dev *device) {
	n := m.model.ByGUID(dev.info.NodeGUID)
	if dev.gone || n == nil {
		return
	}
	var active []int
	for num, p := range n.Links() {
		if e := dev.end(num); !p.Active && e.state() == mad.PortActive && e.peer().valid() {
			active = append(active, int(num))
		}
	}
	for num := range n.EndPorts() {
		if e := dev.end(num); e.seen().known && e.socket().guid == n.Ports[num].GUID {
			m.describe(e)
		}
	}
	if dev.stlSwitch != nil {
		m.followSwitch(dev, n)
	}
	if active != nil {
		m.record(&events.PortsActivated{OnNode: events.OnNode{Node: n.Ref()}, Ports: active})
	}
}

// dropLink takes a port's cable out of the model.
func (d *discovery) dropLink(e end) {
	if at := d.locate(e); at.Valid() {
		d.dropLinkAt(at)
	}
}

// dropLinkAt also drops an adapter that is left with no link.
func (d *discovery) dropLinkAt(at fabric.End) {
	peer := d.model.Port(at).Peer
	if !peer.Valid() {
		return
	}
	link := events.OnLink{A: d.model.Ref(at), B: d.model.Ref(peer)}
	trunk := d.model.Node(at.Node).IsSwitch() && d.model.Node(peer.Node).IsSwitch()
	d.record(&events.LinkDown{OnLink: link, Incident: d.incident.linkDown(link, trunk)})
	if trunk {
		d.routes.linkLost()
	}
	for _, p := range [...]events.Port{link.A, link.B} {
		if e := d.find(p); e.valid() {
			e.socket().trunk = trunk
		}
		for _, cause := range [...]string{causeRefused, causePKeys, causeLink, causeNarrowed} {
			d.clear(p, cause)
		}
		d.release(p, "its link went down")
		if n := d.model.ByGUID(p.GUID); n != nil && !n.IsSwitch() && d.devices[p.GUID] == nil && !linked(n) {
			d.loseNode(n)
		}
	}
}

func linked(n *fabric.Node) bool {
	return slices.ContainsFunc(n.Ports, func(p fabric.Port) bool { return p.Peer.Valid() })
}

// dropNode takes a node out of the model, links first.
func (d *discovery) dropNode(guid mad.GUID) {
	n := d.model.ByGUID(guid)
	for num := 1; n != nil && num <= int(n.NumPorts); num++ {
		d.dropLinkAt(n.End(uint8(num)))
		n = d.model.ByGUID(guid)
	}
	if n != nil {
		d.loseNode(n)
	}
}

func (d *discovery) loseNode(n *fabric.Node) {
	d.record(&events.NodeLost{OnNode: events.OnNode{Node: n.Ref()}, Type: n.Type, Incident: d.incident.nodeLost(n)})
	if n.IsSwitch() {
		d.routes.switchLost()
	}
}
