package actors

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// laneClass is all that a port's tables depend on.
type laneClass struct {
	node     mad.NodeType
	external bool
	vls      mad.VLs
}

// lanePlan is what a port's SL-to-VL and arbitration tables should hold. The zero plan leaves them alone.
type lanePlan struct {
	own     *policy.Lanes
	transit *policy.Lanes // for packets that come in by another port of a switch
}

func (g *governor) planLanes(e end, vls mad.VLs) lanePlan {
	if !g.config.Routing.Layered() && g.policy.QoS == nil || e.num == 0 && !e.device.switchInfo.EnhancedPort0 {
		return lanePlan{}
	}
	return lanePlan{g.lanesOf(e.device.info.Type, e.num, vls), g.lanesOf(e.device.info.Type, 1, vls)}
}

func (g *governor) lanesOf(node mad.NodeType, port uint8, vls mad.VLs) *policy.Lanes {
	class := laneClass{node, port > 0, vls}
	if g.lanes == nil {
		g.lanes = map[laneClass]*policy.Lanes{}
	}
	switch engine := g.config.Routing; {
	case g.lanes[class] != nil:
	case engine.Layered():
		g.lanes[class] = new(g.policy.LayeredLanes(node, port, vls, engine.TwoLevels))
	default:
		g.lanes[class] = new(g.policy.QoS.Lanes(node, port, vls))
	}
	return g.lanes[class]
}

// inheritsLanes reports whether a port has its tables from an earlier run. Without QoS,
// those of routing in layers follow from the link alone, so a port that was Active under it has them.
func (g *governor) inheritsLanes(e end) bool {
	return g.config.Routing.Layered() && !g.config.Routing.TwoLevels && !g.hadQoS && g.model.Manager.Lanes != nil && inUse(e)
}

// writeLanes sends the tables that differ from those last written since the link came up.
func (n *nodeActor) writeLanes(j *job, num uint8, want lanePlan, refusals *[]refusal) {
	e, held := n.end(num), n.seen[num].lanes
	if held.own == nil && n.manager.governor.inheritsLanes(e) {
		held = want
	}
	requests := slices.Concat(slToVLWrites(e, held, want, n.switchInfo.OptimizedSLToVLMapping&1 != 0), arbitrationWrites(e, held, want))
	n.sendLanes(j, num, want, requests, refusals)
}

func (n *nodeActor) sendLanes(j *job, num uint8, want lanePlan, requests []smp, refusals *[]refusal) {
	n.seen[num].lanes = lanePlan{}
	taken := true
	j.each(len(requests), func(i int) {
		request := requests[i]
		request.refused = func(status mad.Status) {
			if taken {
				*refusals = append(*refusals, refusal{n.end(num), fmt.Errorf("it refused %v with %w", request.attribute, status)})
			}
			taken = false
		}
		j.send(request, func([]byte) {})
	})
	j.then(func() {
		if taken && n.plans[num].valid {
			n.seen[num].lanes = want
		}
	})
}

// slToVLWrites gives a switch's port a table for each way in, or one for all ways at once.
func slToVLWrites(e end, held, want lanePlan, atOnce bool) (requests []smp) {
	if !e.capabilities().Has(mad.CapSLMapping) || held.own != nil && held.own.SLToVL == want.own.SLToVL && held.transit.SLToVL == want.transit.SLToVL {
		return nil
	}
	const size = len(mad.SLToVLTable{}) / 2
	own, transit := encoded(want.own.SLToVL.Encode)[:size], encoded(want.transit.SLToVL.Encode)[:size]
	write := func(modifier uint32, data []byte) {
		requests = append(requests, smp{port: e.num, attribute: mad.AttrSLToVLTable, modifier: modifier, data: data})
	}
	switch {
	case !e.device.isSwitch():
	case atOnce:
		write(mad.SLToVLEveryInput|uint32(e.num), transit)
	default:
		for in := range e.device.ends() {
			if in.num > 0 || e.num > 0 {
				write(mad.SLToVLModifier(in.num, e.num), transit)
			}
		}
	}
	if e.isEndPort() {
		write(0, own)
	}
	return requests
}

func arbitrationWrites(e end, held, want lanePlan) (requests []smp) {
	seen, port := e.seen(), e.num
	if seen.VLCap <= mad.VLs1 {
		return nil
	}
	if !e.device.isSwitch() {
		port = 0
	}
	write := func(index uint8, table []mad.VLWeight, capacity uint8) {
		for part := range slices.Chunk(table[:min(len(table), int(capacity))], len(mad.VLArbitrationBlock{})) {
			var block mad.VLArbitrationBlock
			copy(block[:], part)
			data := encoded(block.Encode)[:2*len(part)]
			requests = append(requests, smp{port: e.num, attribute: mad.AttrVLArbitration, modifier: mad.VLArbitrationModifier(port, index), data: data})
			index++
		}
	}
	if held.own == nil || held.own.Low != want.own.Low {
		write(mad.VLArbitrationLow, want.own.Low[:], seen.VLArbitrationLowCap)
	}
	if held.own == nil || held.own.High != want.own.High {
		write(mad.VLArbitrationHigh, want.own.High[:], seen.VLArbitrationHighCap)
	}
	return requests
}

// auditLanes reads back the tables of a device's ports. A switch has an SL-to-VL table for each
// pair of ports, so each audit takes one way in to every port, and the next audit the next.
type auditLanes struct{ round int }

func (auditLanes) lane() laneID { return cablesLane } // where it delays no repair

// auditLanes starts on a device whose tables were written, and returns about how many SMPs that takes.
func (d *discovery) auditLanes(dev *device, round int) (cost int) {
	for e := range dev.ends() {
		if e.seen().lanes.own != nil {
			cost += 3
		}
	}
	if cost > 0 {
		d.inspect(dev, auditLanes{round}, dispatch.Background)
	}
	return cost
}

func (n *nodeActor) auditLanes(j *job, t auditLanes) {
	for e := range n.ends() {
		j.then(func() {
			if e.seen().lanes.own != nil && inUse(e) {
				n.auditPortLanes(j, e, t.round)
			}
		})
	}
}

func (n *nodeActor) auditPortLanes(j *job, e end, round int) {
	want, changed := e.seen().lanes, mad.Attribute(0)
	tables, arbitration := slToVLWrites(e, lanePlan{}, want, false), arbitrationWrites(e, lanePlan{}, want)
	sample := arbitration
	if len(tables) > 0 {
		sample = append(sample, tables[round%len(tables)])
	}
	j.each(len(sample), func(i int) {
		read := sample[i]
		read.data = nil
		j.send(read, func(data []byte) {
			if !bytes.HasPrefix(data, sample[i].data) {
				changed = max(changed, read.attribute)
			}
		})
	})
	j.then(func() {
		if changed == 0 {
			return
		}
		j.within(portsLane, func(j *job) {
			if n.manager.mayWrite() && e.seen().lanes == want {
				n.drifted(e.num, fmt.Sprintf("its %v had changed", changed))
				n.sendLanes(j, e.num, want, slices.Concat(tables, arbitration), new([]refusal))
			}
		})
	})
}
