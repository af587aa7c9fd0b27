package sim

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// Unlink pulls the cable out of a port. Port 0 stands for all of the node's ports.
func (f *Fabric) Unlink(node mad.GUID, num uint8) error { return f.setUnplugged(node, num, true) }

// Relink puts back a cable that Unlink pulled, at either end. Port 0 stands for all of the node's ports.
func (f *Fabric) Relink(node mad.GUID, num uint8) error { return f.setUnplugged(node, num, false) }

func (f *Fabric) setUnplugged(guid mad.GUID, num uint8, unplugged bool) error {
	change := func(p *port) {
		if p.cable != nil && p.unplugged != unplugged {
			p.unplugged, p.cable.unplugged = unplugged, unplugged
			f.retrain(p)
		}
	}
	if num == 0 {
		return f.onNode(guid, func(n *node) { n.eachPort(change) })
	}
	p, err := f.port(guid, num)
	if err != nil {
		return err
	}
	if p.cable == nil {
		return fmt.Errorf("%v has no cable", p.ref())
	}
	change(p)
	return nil
}

func (n *node) eachPort(do func(*port)) {
	for i := range n.ports[1:] {
		do(&n.ports[i+1])
	}
}

// Link joins two free ports with a new cable. A port is free once its cable is pulled.
func (f *Fabric) Link(nodeA mad.GUID, portA uint8, nodeB mad.GUID, portB uint8) error {
	a, err := f.port(nodeA, portA)
	if err != nil {
		return err
	}
	b, err := f.port(nodeB, portB)
	if err != nil {
		return err
	}
	if a == b || portA == 0 || portB == 0 {
		return fmt.Errorf("no cable can join %v and %v", a.ref(), b.ref())
	}
	for _, p := range [...]*port{a, b} {
		if p.cable != nil && !p.unplugged {
			return fmt.Errorf("%v is cabled to %v: unlink it first", p.ref(), p.cable.ref())
		}
	}
	for _, p := range [...]*port{a, b} {
		if p.cable != nil {
			p.cable.cable = nil
		}
	}
	plug(a, b)
	f.retrain(a)
	return nil
}

// Bounce makes a link drop and train again at once, which leaves both ends in Init.
func (f *Fabric) Bounce(node mad.GUID, num uint8) error {
	return f.onPort(node, num, func(p *port) {
		if !p.isBase() {
			f.retrain(p)
		}
	})
}

// Kill cuts a node's power. It forgets all that it was told.
func (f *Fabric) Kill(guid mad.GUID) error {
	return f.onNode(guid, func(n *node) {
		n.dead = true
		n.eachPort(f.retrain)
		n.reset()
	})
}

// Revive powers a killed node on.
func (f *Fabric) Revive(guid mad.GUID) error {
	return f.onNode(guid, func(n *node) {
		if n.dead {
			n.dead = false
			n.ports[0].retrained = true
			n.eachPort(f.retrain)
		}
	})
}

// Silence stops or restarts a node's agent. A silent node's links stay up, and a switch still forwards.
func (f *Fabric) Silence(guid mad.GUID, silent bool) error {
	return f.onNode(guid, func(n *node) { n.silent = silent })
}

// IgnoreSets makes a node acknowledge every Set, echoing it, and apply none.
func (f *Fabric) IgnoreSets(guid mad.GUID, ignore bool) error {
	return f.onNode(guid, func(n *node) { n.ignoresSets = ignore })
}

// SetErrorRate makes a port lose MADs that enter it: of one attribute, or
// of all if that is zero. Port 0 stands for all of the node's ports.
func (f *Fabric) SetErrorRate(guid mad.GUID, num uint8, chance float64, attribute mad.Attribute) error {
	set := func(p *port) { p.errors = &linkErrors{chance, attribute} }
	if num == 0 {
		return f.onNode(guid, func(n *node) { n.eachPort(set) })
	}
	return f.onPort(guid, num, set)
}

// SetGUID makes a node report another GUID. Its port GUIDs move by as much, so
// giving it the GUID of a like node makes it a twin.
func (f *Fabric) SetGUID(guid, reported mad.GUID) error {
	return f.onNode(guid, func(n *node) {
		for i := range n.ports {
			if p := &n.ports[i]; p.isEnd() {
				p.guid += reported - n.guid
			}
			if far := n.ports[i].peer; far != nil && far.stl != nil {
				far.stl.info.NeighborNodeGUID = reported // unlike Forge, this is the hardware's own GUID
			}
		}
		n.guid = reported
	})
}

// SetPortGUID makes one end port report another GUID.
func (f *Fabric) SetPortGUID(node mad.GUID, num uint8, reported mad.GUID) error {
	return f.onPort(node, num, func(p *port) { p.end().guid = reported })
}

// Rename changes a node's description, which raises trap 144.
func (f *Fabric) Rename(guid mad.GUID, name string) error {
	return f.onNode(guid, func(n *node) {
		const descriptionChanged = 1
		n.name = name
		details := n.home().changed()
		details.OtherChanges, details.ChangeFlags = true, descriptionChanged
		f.raise(n.home(), mad.TrapLocalChange, details)
	})
}

// SetSystemGUID changes a node's system image GUID, which raises trap 145.
func (f *Fabric) SetSystemGUID(guid, system mad.GUID) error {
	return f.onNode(guid, func(n *node) {
		n.SystemGUID = system
		f.raise(n.home(), mad.TrapSystemImage, mad.TrapDetails{LID: n.home().info.LID, SystemImage: system})
	})
}

// SetLID gives an end port any LID, valid or not.
func (f *Fabric) SetLID(node mad.GUID, num uint8, lid mad.LID, lmc mad.LMC) error {
	return f.onPort(node, num, func(p *port) { p.end().info.LID, p.end().info.LMC = lid, lmc })
}

// SetPKeys replaces a port's P_Key table.
func (f *Fabric) SetPKeys(node mad.GUID, num uint8, keys ...mad.PKey) error {
	return f.onPort(node, num, func(p *port) { p.pkeys = slices.Clone(trimKeys(keys)) })
}

// SetMKey protects an end port, at a level from 0 to 3, with a lease in seconds that 0 makes endless.
func (f *Fabric) SetMKey(node mad.GUID, num uint8, key mad.Key, level uint8, lease uint16) error {
	return f.onPort(node, num, func(p *port) {
		info := &p.end().info
		info.MKey, info.MKeyProtectBits, info.MKeyLeasePeriod = key, level, lease
	})
}

// SetSignal changes the most that one end of a link can do, and retrains the link. Zero fields stay as they are.
func (f *Fabric) SetSignal(node mad.GUID, num uint8, s events.Signal) error {
	return f.onPort(node, num, func(p *port) {
		p.fastest = p.node.complete(s, p.fastest)
		p.advertise()
		mask, mask2 := p.node.capabilities()
		p.end().info.Capabilities |= mask
		p.end().info.Capabilities2 |= mask2
		if !p.isBase() {
			f.retrain(p)
		}
	})
}

// CorruptPort changes a port's settings behind its manager's back.
func (f *Fabric) CorruptPort(node mad.GUID, num uint8, change func(*mad.PortInfo)) error {
	return f.onPort(node, num, func(p *port) { change(&p.info) })
}

// CorruptLanes maps every service level that passes between two ports of a switch to lane 0.
func (f *Fabric) CorruptLanes(node mad.GUID, in, out uint8) error {
	return f.onPort(node, out, func(p *port) {
		if int(in) < len(p.slToVL) {
			p.slToVL[in] = mad.SLToVLTable{}
		}
	})
}

// CorruptSwitch changes a switch's settings behind its manager's back.
func (f *Fabric) CorruptSwitch(node mad.GUID, change func(*mad.SwitchInfo)) error {
	return f.onPort(node, 0, func(p *port) { change(&p.node.switchInfo) })
}

// CorruptRoute changes one entry of a switch's forwarding table.
func (f *Fabric) CorruptRoute(node mad.GUID, lid mad.LID, out uint8) error {
	if !lid.IsUnicast() {
		return fmt.Errorf("%d is not a unicast LID", lid)
	}
	return f.onPort(node, 0, func(p *port) { p.node.table(int(lid) + 1)[lid] = out })
}
