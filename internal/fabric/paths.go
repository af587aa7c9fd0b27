package fabric

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// Route follows the tables from an end port to a LID, and lists the ports by
// which a packet leaves each node. With an error, the list is as far as it gets.
func (f *Fabric) Route(from End, to mad.LID) (hops []End, err error) {
	target := f.ByLID(to)
	if !target.Valid() {
		return nil, fmt.Errorf("no port has LID %d", to)
	}
	for at := from; at != target; {
		n := f.Node(at.Node)
		switch {
		case n.IsSwitch() && n.LFT.Out(to) == 0 && n.End(0) == target:
			return hops, nil
		case n.IsSwitch():
			if at.Port = n.LFT.Out(to); at.Port == 0 || at.Port > n.NumPorts {
				return hops, fmt.Errorf("%v has no route to LID %d", n.Ref(), to)
			}
		case len(hops) > 0:
			return hops, fmt.Errorf("the route to LID %d ends at %v, which does not have it", to, f.Ref(at))
		}
		if slices.Contains(hops, at) {
			return hops, fmt.Errorf("the route to LID %d loops back to %v", to, n.Ref())
		}
		if !f.Active(at) {
			return hops, fmt.Errorf("the route to LID %d leaves by %v, whose link is not active", to, f.Ref(at))
		}
		hops, at = append(hops, at), f.Port(at).Peer
	}
	return hops, nil
}

// Spare reports whether the switches at the ends of a link are also joined by other links that are in use.
func (f *Fabric) Spare(link End) bool {
	peer := f.Port(link).Peer
	if !peer.Valid() {
		return true
	}
	reached, queue := make([]bool, f.IDs()), []NodeID{link.Node}
	reached[link.Node] = true
	for ; len(queue) > 0; queue = queue[1:] {
		if n := f.Node(queue[0]); n.IsSwitch() {
			for num, p := range n.Links() {
				e := n.End(num)
				if !reached[p.Peer.Node] && e != link && f.Node(p.Peer.Node).IsSwitch() && f.Active(e) && !f.Drained(e) {
					reached[p.Peer.Node], queue = true, append(queue, p.Peer.Node)
				}
			}
		}
	}
	return reached[peer.Node]
}
