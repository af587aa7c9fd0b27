package actors

import (
	"maps"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/transport/mad"
)

// fence returns the stages that withdraw routes from Active links which the model lacks. The router takes those
// for dead ends, but a switch that is only silent forwards by its old table, and could send packets back.
func (r *routes) fence() []routing.Stage {
	closed := map[*device]fabric.PortSet{}
	for e := range r.discovery.blocked {
		if at := r.locate(e); at.Valid() && e.state() == mad.PortActive && !r.model.Port(at).Peer.Valid() {
			closed[e.device] = closed[e.device].With(e.num)
		}
	}
	var groups, linear routing.Stage
	for _, sw := range slices.SortedFunc(maps.Keys(closed), compareDevices) {
		n, ports := r.model.ByGUID(sw.info.NodeGUID), closed[sw]
		table, narrowed := slices.Clone(n.LFT), fabric.PortGroups{Masks: slices.Clone(n.PortGroups.Masks), Table: n.PortGroups.Table}
		for lid, out := range table {
			if ports.Has(out) && r.model.ByLID(mad.LID(lid)).Valid() {
				table[lid] = mad.NoRoute
			}
		}
		for i := range narrowed.Masks {
			for _, num := range ports.Ports() {
				narrowed.Masks[i] &^= 1 << (num - 1)
			}
		}
		if !narrowed.Equal(n.PortGroups) {
			groups.Groups = append(groups.Groups, narrowed.Diff(n.Ref(), n.PortGroups))
		}
		if runs := table.Diff(n.LFT); runs != nil {
			linear.Writes = append(linear.Writes, events.Routes{OnNode: events.OnNode{Node: n.Ref()}, Size: len(table), Runs: runs})
		}
	}
	return slices.DeleteFunc([]routing.Stage{groups, linear}, func(s routing.Stage) bool { return s.Groups == nil && s.Writes == nil })
}
