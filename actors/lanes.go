package actors

import (
	"fmt"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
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
	// The tables of routing in layers follow from the link alone, so a port that was Active under it has them.
	layered := g.config.Routing.Layered()
	wanted := layered && (!inUse(e) || g.model.Manager.Lanes == nil) || !layered && g.policy.QoS != nil
	if !wanted || e.num == 0 && !e.device.switchInfo.EnhancedPort0 {
		return lanePlan{}
	}
	tables := func(port uint8) *policy.Lanes {
		class := laneClass{e.device.info.Type, port > 0, vls}
		if g.lanes == nil {
			g.lanes = map[laneClass]*policy.Lanes{}
		}
		if g.lanes[class] == nil && layered {
			g.lanes[class] = layerLanes(vls)
		} else if g.lanes[class] == nil {
			g.lanes[class] = new(g.policy.QoS.Lanes(class.node, port, vls))
		}
		return g.lanes[class]
	}
	return lanePlan{tables(e.num), tables(1)}
}

// layerLanes gives each layer of routing its lane, and the lanes equal turns.
func layerLanes(vls mad.VLs) *policy.Lanes {
	const turn = 64 // in units of 64 bytes: one packet of the largest size
	l := &policy.Lanes{SLToVL: fabric.LayerTable(vls)}
	for vl := range min(vls.Count(), fabric.MaxLayers) {
		l.Low[vl] = mad.VLWeight{VL: uint8(vl), Weight: turn}
	}
	return l
}

// writeLanes sends the tables that differ from those last written since the link came up.
func (n *nodeActor) writeLanes(j *job, num uint8, want lanePlan, refusals *[]refusal) {
	e, held := n.end(num), n.seen[num].lanes
	var requests []smp
	if e.capabilities().Has(mad.CapSLMapping) && (held.own == nil || held.own.SLToVL != want.own.SLToVL || held.transit.SLToVL != want.transit.SLToVL) {
		requests = slToVLWrites(e, want)
	}
	if seen := e.seen(); seen.VLCap > mad.VLs1 {
		if held.own == nil || held.own.Low != want.own.Low {
			requests = appendArbitration(requests, e, mad.VLArbitrationLow, want.own.Low[:], seen.VLArbitrationLowCap)
		}
		if held.own == nil || held.own.High != want.own.High {
			requests = appendArbitration(requests, e, mad.VLArbitrationHigh, want.own.High[:], seen.VLArbitrationHighCap)
		}
	}
	n.seen[num].lanes = lanePlan{}
	taken := true
	j.each(len(requests), func(i int) {
		request := requests[i]
		request.port, request.refused = num, func(status mad.Status) {
			if taken {
				*refusals = append(*refusals, refusal{e, fmt.Errorf("it refused %v with %w", request.attribute, status)})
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

// slToVLWrites gives a switch's port a table for each way in: with one SMP, if the switch can take that.
func slToVLWrites(e end, want lanePlan) (requests []smp) {
	write := func(modifier uint32, data []byte) {
		requests = append(requests, smp{attribute: mad.AttrSLToVLTable, modifier: modifier, data: data})
	}
	own, transit := encoded(want.own.SLToVL.Encode), encoded(want.transit.SLToVL.Encode)
	switch {
	case !e.device.isSwitch():
	case e.device.switchInfo.OptimizedSLToVLMapping&1 != 0:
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

func appendArbitration(requests []smp, e end, first uint8, table []mad.VLWeight, capacity uint8) []smp {
	port := e.num
	if !e.device.isSwitch() {
		port = 0
	}
	for table = table[:min(len(table), int(capacity))]; len(table) > 0; first++ {
		var block mad.VLArbitrationBlock
		table = table[copy(block[:], table):]
		requests = append(requests, smp{attribute: mad.AttrVLArbitration, modifier: mad.VLArbitrationModifier(port, first), data: encoded(block.Encode)})
	}
	return requests
}
