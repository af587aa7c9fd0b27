package actors

import (
	"bytes"
	"fmt"
	"unique"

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

	buffers unique.Handle[mad.BufferControl] // on Omni-Path
	count   uint8                            // of the link's lanes, on Omni-Path
}

func (g *governor) planLanes(e end, vls mad.VLs) lanePlan {
	if !g.config.Routing.Layered() && g.policy.QoS == nil || e.num == 0 && !e.device.switchInfo.EnhancedPort0 {
		return lanePlan{}
	}
	return lanePlan{own: g.lanesOf(e.device.info.Type, e.num, vls), transit: g.lanesOf(e.device.info.Type, 1, vls)}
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

// sendLanes writes tables of a port, and notes that it holds want if it takes them all.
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

// auditLanes reads back the tables of a device's ports.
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
	sample := n.dialect().laneChecks(e, want, round)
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
				n.sendLanes(j, e.num, want, n.dialect().laneWrites(e, lanePlan{}, want), new([]refusal))
			}
		})
	})
}
