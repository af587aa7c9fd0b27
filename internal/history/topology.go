package history

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Topology is a fabric laid out for people and their scripts: switches first, then by name.
type Topology struct {
	events.Position
	Time   time.Time     `json:"time,omitzero"`
	Census fabric.Census `json:"census"`
	Nodes  []Node        `json:"nodes"`
}

// Node is a node with those of its ports that have a link or a LID.
type Node struct {
	events.Node
	events.Hardware
	Ports []Port `json:"ports"`
}

// Port is a port and its link.
type Port struct {
	Num  uint8    `json:"port"`
	GUID mad.GUID `json:"guid,omitzero"`
	LID  mad.LID  `json:"lid,omitzero"`
	LMC  mad.LMC  `json:"lmc,omitzero"`

	Peer events.Port `json:"peer,omitzero"`
	events.Signal
	Active  bool `json:"active"`
	Drained bool `json:"drained,omitzero"`
}

// TopologyOf lays a fabric out.
func TopologyOf(f *fabric.Fabric) Topology {
	t := Topology{Position: f.Position, Time: f.Time, Census: f.Census(), Nodes: []Node{}}
	nodes := f.Sorted()
	slices.SortStableFunc(nodes, func(a, b *fabric.Node) int {
		if a.IsSwitch() == b.IsSwitch() {
			return strings.Compare(a.Name, b.Name)
		} else if a.IsSwitch() {
			return -1
		}
		return 1
	})
	for _, n := range nodes {
		node := Node{Node: n.Ref(), Hardware: n.Hardware, Ports: []Port{}}
		for num, p := range n.Ports {
			end := n.End(uint8(num))
			port := Port{Num: end.Port, GUID: p.GUID, LID: p.LID, LMC: p.LMC, Signal: p.Signal, Active: p.LID != 0, Drained: f.Drained(end)}
			if p.Peer.Valid() {
				port.Peer, port.Active = f.Ref(p.Peer), f.Active(end)
			}
			if p.Peer.Valid() || num == 0 && n.IsSwitch() {
				node.Ports = append(node.Ports, port)
			}
		}
		t.Nodes = append(t.Nodes, node)
	}
	return t
}

func (t Topology) String() string {
	var b strings.Builder
	b.WriteString(t.Census.Spell())
	if t.Seq > 0 {
		fmt.Fprintf(&b, " after event %d, of %s", t.Seq, Stamp(t.Time))
	}
	b.WriteString("\n")
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, n := range t.Nodes {
		fmt.Fprintf(table, "\n%v %v (%v), %s", n.Type, n.Node, n.GUID, english.Plural(int(n.NumPorts), "port", ""))
		for _, p := range n.Ports {
			if p.Num > 0 {
				fmt.Fprintf(table, "\n  %d\t%v\t%v %v\t%s", p.Num, p.Peer, p.Width, p.Speed, map[bool]string{true: "active", false: "inactive"}[p.Active])
			}
			if p.LID != 0 {
				fmt.Fprintf(table, ", LID %d", p.LID)
			}
			if p.Drained {
				fmt.Fprint(table, ", drained")
			}
		}
	}
	_ = table.Flush()
	return strings.TrimSuffix(b.String(), "\n")
}
