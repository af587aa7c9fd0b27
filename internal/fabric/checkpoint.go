package fabric

import (
	"maps"
	"slices"

	"github.com/weft-fabric/weft/events"
)

// Checkpoint returns the events that build this fabric from nothing. Their
// order does not depend on history, so equal fabrics have equal checkpoints.
func (f *Fabric) Checkpoint() []events.Body {
	all, nodes := f.Manager.checkpoint(), f.Sorted()
	for _, n := range nodes {
		all = append(all, &events.NodeFound{OnNode: events.OnNode{Node: n.Ref()}, Hardware: n.Hardware, Description: n.description})
		// A port that has lost its link is still described when the link returns.
		for num := range n.ports(func(_ int, p *Port) bool { return p.GUID != 0 }) {
			all = append(all, n.Describe(num))
		}
	}
	for _, n := range nodes {
		all = f.appendState(all, n)
	}
	for _, guid := range slices.Sorted(maps.Keys(f.leases.value)) {
		l := f.leases.value[guid]
		all = append(all, &events.LIDAssigned{
			OnPort: events.OnPort{Port: l.Port}, PortGUID: guid, LID: l.LID, LMC: l.LMC, MissingSince: l.MissingSince,
		})
	}
	for _, hold := range f.Holds() {
		all = append(all, &events.HoldPlaced{Hold: hold})
	}
	for _, problem := range f.Problems() {
		all = append(all, &events.ProblemRaised{Problem: problem})
	}
	return f.appendRegistry(all)
}

// Describe is the event that gives an end port its present identity.
func (n *Node) Describe(port uint8) *events.PortDescribed {
	p := &n.Ports[port]
	e := &events.PortDescribed{
		OnPort: events.OnPort{Port: n.PortRef(port)}, PortGUID: p.GUID, Capabilities: p.Capabilities, PKeys: p.PKeys,
		ManagementAllowed: p.ManagementAllowed,
	}
	if port == 0 {
		e.Internal = p.Signal
	}
	return e
}

func (f *Fabric) appendState(all []events.Body, n *Node) []events.Body {
	on := events.OnNode{Node: n.Ref()}
	for num, p := range n.Links() {
		if f.leads(n.End(num), p.Peer) {
			all = append(all, &events.LinkUp{OnLink: events.OnLink{A: n.PortRef(num), B: f.Ref(p.Peer)}, Signal: p.Signal, Widest: p.Widest})
		}
	}
	var active []int
	for num := range n.ports(func(_ int, p *Port) bool { return p.Active }) {
		active = append(active, int(num))
	}
	if active != nil {
		all = append(all, &events.PortsActivated{OnNode: on, Ports: active})
	}
	if len(n.LFT) > 0 {
		all = append(all, &events.RoutesFound{Routes: events.Routes{OnNode: on, Size: len(n.LFT), Runs: n.LFT.Diff(nil)}})
	}
	return n.appendMFT(n.appendPortGroups(all))
}

func (m Manager) checkpoint() (all []events.Body) {
	all = appendKnown(all, m.Started)
	all = appendKnown(all, m.Role)
	if m.Policy != nil {
		parts, last := m.Policy.Split()
		all = append(append(all, parts...), last)
	}
	for _, part := range m.parts {
		all = append(all, part)
	}
	all = appendKnown(all, m.Claimed)
	all = appendKnown(all, m.Routes)
	all = appendKnown(all, m.Lanes)
	all = appendKnown(all, m.Up)
	all = appendKnown(all, m.Observer)
	return appendKnown(all, m.Stopped)
}

func appendKnown[B interface {
	events.Body
	comparable
}](all []events.Body, body B) []events.Body {
	var none B
	if body == none {
		return all
	}
	return append(all, body)
}
