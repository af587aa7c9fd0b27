package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Routing in layers takes the low three bits of a service level, which leaves QoS two: 0 and secondLevel.
const secondLevel = fabric.MaxLayers

// LayeredLanes gives a port's tables under routing in layers. With two levels each has half
// of the lanes, and an entry of an arbitration table stands for all those of level 0 or 1.
func (s *Spec) LayeredLanes(node mad.NodeType, port uint8, vls mad.VLs, twoLevels bool) (l Lanes) {
	const turn = 64 // in units of 64 bytes: one packet of the largest size
	vls = min(max(vls, mad.VLs1), mad.VLs8)
	band, t := vls, Tables{Low: []Weight{{0, turn}}}
	if twoLevels {
		band, t = max(vls-1, mad.VLs1), cmp.Or(s.QoS, &QoS{}).tables(node, port, Tables{Low: []Weight{{0, turn}, {1, turn}}})
	}
	second := uint8(vls.Count() - band.Count()) // the first lane of the second level
	l.SLToVL, l.HighLimit = fabric.LayerTable(band), valueOf(t.HighLimit)
	for sl := secondLevel; sl < len(l.SLToVL); sl++ {
		l.SLToVL[sl] += second
	}
	spread := func(table []mad.VLWeight, levels []Weight) {
		for i := range min(len(levels)*band.Count(), len(table)) {
			w := levels[i/band.Count()]
			table[i] = mad.VLWeight{VL: min(w.VL, 1)*second + uint8(i%band.Count()), Weight: w.Weight}
		}
	}
	spread(l.High[:], t.High)
	spread(l.Low[:], t.Low)
	return l
}

// FitsLayers says what a policy asks that routing in layers cannot give.
func (p *Policy) FitsLayers() error {
	q := p.QoS
	if q == nil {
		return nil
	}
	for _, t := range [...]Tables{q.Tables, q.Adapters, q.Routers, q.SwitchPorts, q.SwitchPort0} {
		if t.SLToVL != nil {
			return errorAt("sl2vl", "this routing engine maps service levels to lanes itself: remove sl2vl")
		}
		for _, w := range slices.Concat(t.High, t.Low) {
			if text, _ := w.MarshalText(); w.VL > 1 {
				return errorAt(string(text), "with this routing engine, arbitration is between lanes 0 and 1, for SLs 0 and %d: change %s", secondLevel, text)
			}
		}
	}
	levels := map[mad.SL]string{}
	for _, g := range p.PermanentGroups() {
		levels[g.SL] = fmt.Sprint("the group ", g.MGID)
	}
	for _, part := range p.Partitions {
		levels[valueOf(part.SL)] = "partition " + part.Name
	}
	for i, r := range q.Rules {
		levels[*r.SL] = fmt.Sprint("QoS rule ", i+1)
	}
	for sl := range mad.SL(2 * secondLevel) {
		if user, used := levels[sl]; used && sl%secondLevel != 0 {
			return errorAt("qos", "%s has SL %d, and this routing engine leaves QoS only SLs 0 and %d: give it one of those", user, sl, secondLevel)
		}
	}
	return nil
}
