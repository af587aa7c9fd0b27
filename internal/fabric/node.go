package fabric

import (
	"cmp"
	"iter"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// NodeID is a dense index for a node, from 1 up. It follows the order of
// discovery and is reused after a loss, so it must never show in a result.
type NodeID uint32

// End is a port of a node. The zero End is no port.
type End struct {
	Node NodeID
	Port uint8
}

// Valid reports whether e is a port at all.
func (e End) Valid() bool { return e.Node != 0 }

// Node is an adapter, a switch or a router. It is read-only outside this package.
type Node struct {
	// LFT is what a switch is known to hold. It comes first with exits, which are all that a walk reads.
	LFT   Table
	exits []Exit // of a switch, by port number

	ID   NodeID
	GUID mad.GUID
	Name string // from a node name map, or else the node's own description
	events.Hardware

	description string // the node's own, if that is not its name

	// Ports is indexed by port number. Only a switch uses index 0.
	Ports []Port

	// MFT is what a switch is known to hold for multicast.
	MFT MFT

	// PortGroups is what a switch is known to hold for adaptive routing.
	PortGroups PortGroups

	owner, portsOwner, tableOwner, groupsOwner, mftOwner generation
}

// Port is one port of a node.
type Port struct {
	Peer          End
	events.Signal           // of the link; on a switch's port 0, of the way in
	Active        bool      // this end; see Fabric.Active
	Widest        mad.Width // that both ends support, if that is known
	drained       bool

	// End ports only.
	ManagementAllowed bool // on Omni-Path
	LMC               mad.LMC
	LID               mad.LID // zero while the port has no lease or is out of the fabric
	Capabilities      mad.Capabilities
	GUID              mad.GUID
	PKeys             []mad.PKey
}

// Exit is where a packet gets to by a port. It is zero unless the port is Active. A switch keeps
// its exits apart from its ports, so that those of the largest fabric fit in the processor's cache.
type Exit struct {
	Peer End
	events.Signal
}

// Exit is where a packet gets to by p.
func (p *Port) Exit() Exit {
	if !p.Active {
		return Exit{}
	}
	return Exit{p.Peer, p.Signal}
}

// Forward is where n's table sends a packet: to a neighbour, to its own port 0, or nowhere.
func (n *Node) Forward(lid mad.LID) Exit {
	switch port := n.LFT.Out(lid); {
	case port == 0:
		return Exit{Peer: n.End(0)}
	case int(port) < len(n.exits):
		return n.exits[port]
	}
	return Exit{}
}

// IsSwitch reports whether n forwards packets.
func (n *Node) IsSwitch() bool { return n.Type == mad.Switch }

// Description is what the node calls itself, whatever a node name map calls it.
func (n *Node) Description() string { return cmp.Or(n.description, n.Name) }

// End addresses one of n's ports.
func (n *Node) End(port uint8) End { return End{n.ID, port} }

// Ref names the node for an event or a message.
func (n *Node) Ref() events.Node { return events.Node{GUID: n.GUID, Name: n.Name} }

// PortRef names one of n's ports for an event or a message.
func (n *Node) PortRef(port uint8) events.Port { return events.Port{Node: n.Ref(), Num: port} }

// Links yields the ports that have a peer.
func (n *Node) Links() iter.Seq2[uint8, *Port] {
	return n.ports(func(_ int, p *Port) bool { return p.Peer.Valid() })
}

// EndPorts yields the ports that take LIDs: a switch's port 0, or the linked ports of any other node.
func (n *Node) EndPorts() iter.Seq2[uint8, *Port] { return n.ports(n.isEndPort) }

func (n *Node) isEndPort(num int, p *Port) bool {
	return p.GUID != 0 && (num == 0 || !n.IsSwitch() && p.Peer.Valid())
}

func (n *Node) ports(keep func(int, *Port) bool) iter.Seq2[uint8, *Port] {
	return func(yield func(uint8, *Port) bool) {
		for num := range n.Ports {
			if p := &n.Ports[num]; keep(num, p) && !yield(uint8(num), p) {
				return
			}
		}
	}
}
