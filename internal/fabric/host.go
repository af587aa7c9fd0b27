package fabric

import "strings"

// IsHost reports whether n is an adapter or a router that carries applications'
// traffic. The SHARP engines inside switches look like adapters, and do not.
func (n *Node) IsHost() bool {
	return !n.IsSwitch() && !strings.Contains(n.Description(), "Aggregation Node")
}

// Attachment is the switch port on which packets for the end port e leave the
// last switch: e itself if it is a switch's port 0. It is no port if e is not on a switch.
func (f *Fabric) Attachment(e End) End {
	if f.Node(e.Node).IsSwitch() {
		return e
	}
	if peer := f.Port(e).Peer; peer.Valid() && f.Node(peer.Node).IsSwitch() {
		return peer
	}
	return End{}
}
