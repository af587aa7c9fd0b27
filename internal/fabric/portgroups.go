package fabric

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// noGroup is the entry of a LID that has no port group. It also bounds the number of groups.
const noGroup = mad.NoRoute

// PortGroups are the ports that a switch may choose from, besides the one in its linear table.
type PortGroups struct {
	Masks []uint64 // by group number; bit 0 stands for port 1
	Table Table    // by LID: a group's number
}

// Mask is the group of a LID, or 0.
func (g PortGroups) Mask(lid mad.LID) uint64 {
	if number := int(g.Table.Out(lid)); number < len(g.Masks) {
		return g.Masks[number]
	}
	return 0
}

// Equal reports whether g and o hold the same.
func (g PortGroups) Equal(o PortGroups) bool {
	return slices.Equal(g.Masks, o.Masks) && bytes.Equal(g.Table, o.Table)
}

// Diff is the change that takes a switch from old to g.
func (g PortGroups) Diff(sw events.Node, old PortGroups) events.PortGroups {
	routes := events.Routes{OnNode: events.OnNode{Node: sw}, Size: len(g.Table), Runs: g.Table.Diff(old.Table)}
	return events.PortGroups{Routes: routes, Masks: g.Masks}
}

func (f *Fabric) holdPortGroups(e events.PortGroups) error {
	if len(e.Masks) > noGroup {
		return fmt.Errorf("%v cannot have %d port groups", e.Node, len(e.Masks))
	}
	return f.onTable(e.Routes, func(n *Node) {
		n.PortGroups.Masks = e.Masks
		f.lay(e.Routes, &n.PortGroups.Table, &n.groupsOwner)
	})
}

func (n *Node) appendPortGroups(all []events.Body) []events.Body {
	if n.PortGroups.Equal(PortGroups{}) {
		return all
	}
	return append(all, &events.PortGroupsHeld{PortGroups: n.PortGroups.Diff(n.Ref(), PortGroups{})})
}
