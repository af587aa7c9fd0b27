package actors

import (
	"maps"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// inlets lists the Active links from switches that the model has lost, while routes are in layers. The hosts
// of a silent switch go on sending, on lanes that no longer allow for them, and no route leads back to them.
func (r *routes) inlets() []end {
	if r.model.Manager.Lanes == nil {
		return nil
	}
	return slices.DeleteFunc(sortedEnds(r.discovery.blocked), func(e end) bool { return !e.socket().trunk || !r.unmodelled(e) })
}

// shut restarts links, which then carry only SMPs. Each is tried once, and fenced if that fails.
func (r *routes) shut(inlets []end, done func()) {
	var all barrier
	for _, e := range inlets {
		e.socket().trunk = false
		restarted := all.add()
		r.tell(e.device, setPhysical{port: e.num, state: mad.PhysicalPolling}, dispatch.Repair, func(err error) {
			if err != nil {
				r.discovery.failed(e.device, err)
			}
			restarted()
		})
	}
	all.wait(done)
}

// unmodelled reports whether a port has an Active link which the model lacks.
func (r *routes) unmodelled(e end) bool {
	at := r.locate(e)
	return at.Valid() && e.state() == mad.PortActive && !r.model.Port(at).Peer.Valid()
}

// fence returns the stages that withdraw routes from Active links which the model lacks. The router takes those
// for dead ends, but a switch that is only silent forwards by its old table, and could send packets back.
func (r *routes) fence() []routing.Stage {
	closed := map[*device]fabric.PortSet{}
	for e := range r.discovery.blocked {
		if r.unmodelled(e) {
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
