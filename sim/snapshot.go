package sim

import (
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Snapshot returns what the powered devices really hold: links, states, LIDs,
// P_Keys, and forwarding tables up to LinearFDBTop.
//
// The model has no room for nonsense, so a node that took another's GUID is
// left out, and a port whose LID is invalid or taken shows none.
func (f *Fabric) Snapshot() *fabric.Fabric {
	return f.snapshot(func(n *node) bool { return !n.dead })
}

// Snapshot is the part of the fabric's Snapshot that directed routes can reach from c.
func (c *Port) Snapshot() *fabric.Fabric {
	reached := map[*node]bool{}
	for _, n := range c.reach() {
		reached[n] = !n.dead
	}
	return c.fabric.snapshot(func(n *node) bool { return reached[n] })
}

// Reaches reports whether a directed route leads from c to another client's port.
func (c *Port) Reaches(other *Port) bool {
	by := other.at
	if by.num > 0 {
		by = by.peer
	}
	return c.at == other.at || by != nil && (by == c.at || by.node.isSwitch() && slices.Contains(c.reach(), by.node))
}

func (c *Port) reach() []*node {
	nodes, reached := append(make([]*node, 0, len(c.fabric.nodes)), c.at.node), make([]bool, c.fabric.ports)
	reached[c.at.node.ports[0].index] = true
	enter := func(out *port) {
		if in := out.peer; in != nil && !reached[in.node.ports[0].index] {
			reached[in.node.ports[0].index], nodes = true, append(nodes, in.node)
		}
	}
	if !c.at.node.isSwitch() {
		enter(c.at)
	}
	for i := 0; i < len(nodes); i++ {
		if nodes[i].isSwitch() {
			nodes[i].eachPort(enter)
		}
	}
	return nodes
}

func (f *Fabric) snapshot(include func(*node) bool) *fabric.Fabric {
	model, shown := fabric.New(), make(map[*node]bool, len(f.nodes))
	// What the model refuses is what Snapshot says it leaves out.
	add := func(e events.Body) bool { return model.Add(e) == nil }
	for _, genuine := range [...]bool{true, false} {
		for _, n := range f.nodes {
			if include(n) && (n.guid == n.label) == genuine {
				shown[n] = add(&events.NodeFound{OnNode: events.OnNode{Node: n.ref()}, Hardware: n.Hardware})
			}
		}
	}
	for _, n := range f.nodes {
		if shown[n] {
			for _, e := range n.describe(shown) {
				add(e)
			}
		}
	}
	return model
}

// describe lists the events that give a node its state, and its links to the nodes that are shown.
func (n *node) describe(shown map[*node]bool) (all []events.Body) {
	on := events.OnNode{Node: n.ref()}
	var active []int
	for i := range n.ports {
		p := &n.ports[i]
		linked := p.peer != nil && shown[p.peer.node]
		if p.isEnd() && (linked || p.num == 0) {
			all = append(all, p.describe()...)
		}
		if !linked {
			continue
		}
		if far := p.peer; n.label < far.node.label || n == far.node && p.num < far.num {
			all = append(all, &events.LinkUp{OnLink: events.OnLink{A: p.ref(), B: far.ref()}, Signal: p.signal()})
		}
		if p.info.State == mad.PortActive {
			active = append(active, i)
		}
	}
	all = append(all, &events.PortsActivated{OnNode: on, Ports: active})
	if top := n.switchInfo.LinearFDBTop; top > 0 {
		table := slices.Clone(n.table(int(top) + 1))
		all = append(all, &events.RoutesFound{Routes: events.Routes{OnNode: on, Size: len(table), Runs: []events.Run{{Ports: table}}}})
	}
	return all
}

func (p *port) describe() []events.Body {
	on := events.OnPort{Port: p.ref()}
	described := &events.PortDescribed{OnPort: on, PortGUID: p.guid, Capabilities: p.read(p).Capabilities, PKeys: p.pkeys}
	if p.num == 0 {
		described.Internal = p.signal()
	}
	if p.info.LID == 0 {
		return []events.Body{described}
	}
	return []events.Body{described, &events.LIDAssigned{OnPort: on, PortGUID: p.guid, LID: p.info.LID, LMC: p.info.LMC}}
}
