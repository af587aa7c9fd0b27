package actors

import (
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// laneWeight is each lane's turn on a link, in units of 64 bytes: one packet of the largest size.
const laneWeight = 64

// needsLanes reports whether a port is yet to be given the tables that routing in layers relies on.
// They follow from the link alone, so a port that was Active under such routing has them.
func (m *Manager) needsLanes(e end) bool {
	hasTables := e.num > 0 || e.device.switchInfo.EnhancedPort0
	return m.config.Routing.Layered() && hasTables && (!inUse(e) || m.model.Manager.Lanes == nil)
}

// writeLanes gives each layer its lane out of a port, from every way in, and gives the lanes equal turns.
func (n *nodeActor) writeLanes(j *job, num uint8) {
	vls, seen := n.plans[num].want.vls, &n.seen[num]
	table := fabric.LayerTable(vls)
	request := smp{port: num, attribute: mad.AttrSLToVLTable, data: encoded(table.Encode)}
	inputs := 1
	switch {
	case !n.isSwitch() && !seen.Capabilities.Has(mad.CapSLMapping):
		inputs = 0
	case n.isSwitch() && n.switchInfo.OptimizedSLToVLMapping&1 != 0:
		request.modifier = mad.SLToVLEveryInput
	case n.isSwitch():
		inputs = len(n.seen)
	}
	j.each(inputs, func(in int) {
		request := request
		if n.isSwitch() {
			request.modifier |= mad.SLToVLModifier(uint8(in), num)
		}
		j.send(request, func([]byte) {})
	})
	j.then(func() {
		var turns mad.VLArbitrationBlock
		lanes := min(vls.Count(), fabric.MaxLayers, int(seen.VLArbitrationLowCap))
		for vl := range lanes {
			turns[vl] = mad.VLWeight{VL: uint8(vl), Weight: laneWeight}
		}
		if lanes > 1 {
			modifier := mad.VLArbitrationModifier(num, mad.VLArbitrationLow)
			j.send(smp{port: num, attribute: mad.AttrVLArbitration, modifier: modifier, data: encoded(turns.Encode)}, func([]byte) {})
		}
	}, func() { n.plans[num].lanesWritten = true })
}
