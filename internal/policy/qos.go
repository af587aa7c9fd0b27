package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	dropLane       = 15
	maxArbitration = 2 * len(mad.VLArbitrationBlock{})
)

// QoS is the tables of each sort of port, and the rules that give paths their service levels.
type QoS struct {
	Tables
	Adapters    Tables `json:"adapters,omitzero"`
	Routers     Tables `json:"routers,omitzero"`
	SwitchPorts Tables `json:"switch-ports,omitzero"`
	SwitchPort0 Tables `json:"switch-port0,omitzero"`
	Rules       []Rule `json:"rules,omitzero"`
	Preemption  []uint `json:"preemption,omitzero"` // on Omni-Path, each service level's rank
}

// Tables are a port's lanes. What is left out is as for all ports, or else as OpenSM has it.
type Tables struct {
	SLToVL    []uint   `json:"sl2vl,omitzero"`
	High      []Weight `json:"high,omitzero"`
	Low       []Weight `json:"low,omitzero"`
	HighLimit *uint8   `json:"high-limit,omitzero"`
}

// Check says what is wrong with the tables.
func (t Tables) Check() error {
	switch {
	case t.SLToVL != nil && (len(t.SLToVL) != len(mad.SLToVLTable{}) || slices.Max(t.SLToVL) > dropLane):
		return fmt.Errorf("sl2vl is %v: list 16 lanes from 0 to 15, one for each service level", t.SLToVL)
	case max(len(t.High), len(t.Low)) > maxArbitration:
		return fmt.Errorf("an arbitration table has more than %d entries: remove some", maxArbitration)
	}
	return nil
}

// Weight is an entry of an arbitration table. As text it is lane:weight.
type Weight mad.VLWeight

// MarshalText writes lane:weight.
func (w Weight) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%d:%d", w.VL, w.Weight), nil }

// UnmarshalText reads lane:weight.
func (w *Weight) UnmarshalText(text []byte) error {
	if _, err := fmt.Sscanf(string(text)+"\n", "%v:%v\n", &w.VL, &w.Weight); err != nil || w.VL >= dropLane {
		return fmt.Errorf("%.40q is not a lane from 0 to 14 and a weight from 0 to 255: write it like 1:64", text)
	}
	return nil
}

// Lanes is what a port's tables should hold.
type Lanes struct {
	SLToVL    mad.SLToVLTable
	High, Low [maxArbitration]mad.VLWeight
	HighLimit uint8
	Preempts  [dropLane]uint32 // on Omni-Path
}

// tables are those of one sort of port, over the defaults in t.
func (q *QoS) tables(node mad.NodeType, port uint8, t Tables) Tables {
	own := q.Adapters
	switch {
	case node == mad.Router:
		own = q.Routers
	case node == mad.Switch && port == 0:
		own = q.SwitchPort0
	case node == mad.Switch:
		own = q.SwitchPorts
	}
	for _, given := range [...]Tables{q.Tables, own} {
		t = Tables{over(given.SLToVL, t.SLToVL), over(given.High, t.High), over(given.Low, t.Low), cmp.Or(given.HighLimit, t.HighLimit)}
	}
	return t
}

func over[T any](given, otherwise []T) []T {
	if given == nil {
		return otherwise
	}
	return given
}

// Lanes gives the tables of a port with so many lanes. Lanes that it lacks fold onto those that it has.
func (q *QoS) Lanes(node mad.NodeType, port uint8, vls mad.VLs) (l Lanes) {
	t := Tables{SLToVL: []uint{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 7}, High: []Weight{{0, 4}}, Low: []Weight{{0, 0}}}
	for vl := uint8(1); vl < dropLane; vl++ {
		t.High, t.Low = append(t.High, Weight{vl, 0}), append(t.Low, Weight{vl, 4})
	}
	t = q.tables(node, port, t)
	mask := uint8(1)<<(max(vls, 1)-1) - 1
	for sl, vl := range t.SLToVL {
		if l.SLToVL[sl] = uint8(vl); vl != dropLane {
			l.SLToVL[sl] &= mask
		}
	}
	for i, w := range t.High {
		l.High[i] = mad.VLWeight{VL: w.VL & mask, Weight: w.Weight}
	}
	for i, w := range t.Low {
		l.Low[i] = mad.VLWeight{VL: w.VL & mask, Weight: w.Weight}
	}
	l.HighLimit, l.Preempts = valueOf(t.HighLimit), q.preempts(l.SLToVL)
	return l
}

// Rule gives a level to the paths that meet all of its conditions.
type Rule struct {
	Name     string   `json:"name,omitzero"`
	From     []Member `json:"from,omitzero"`
	To       []Member `json:"to,omitzero"`
	PKeys    []Range  `json:"pkeys,omitzero"`
	Services []Range  `json:"services,omitzero"`
	Classes  []Range  `json:"classes,omitzero"`

	SL         *mad.SL `json:"sl"`
	MTU        mad.MTU `json:"mtu,omitzero"`  // at most
	Rate       Rate    `json:"rate,omitzero"` // at most
	PacketLife *uint8  `json:"packet-life,omitzero"`
	Within     []Range `json:"within,omitzero"` // the partitions that such a path may use
}

// Check says what is wrong with a rule by itself.
func (r Rule) Check() error {
	if r.SL == nil {
		return errors.New("a rule needs an sl")
	}
	return cmp.Or(atMost("sl", *r.SL, 15), checkMTU(r.MTU), atMost("packet-life", valueOf(r.PacketLife), 63))
}

type rule struct {
	*Rule
	from, to set // setAll if the rule does not say
}

func (p *Policy) indexRules() error {
	p.levels = map[PKey]*Rule{}
	for _, part := range p.Partitions {
		if part.SL != nil && p.QoS != nil {
			p.levels[part.PKey] = &Rule{Name: "partition " + part.Name, SL: part.SL}
		}
	}
	for i := range valueOf(p.QoS).Rules {
		r := rule{Rule: &p.QoS.Rules[i]}
		if len(r.From) > 0 {
			r.from = p.sets.add()
		}
		if len(r.To) > 0 {
			r.to = p.sets.add()
		}
		if err := cmp.Or(p.sets.include(r.from, r.From...), p.sets.include(r.to, r.To...)); err != nil {
			return err
		}
		p.rules = append(p.rules, r)
	}
	return nil
}

// Path is what a level depends on.
type Path struct {
	From, To       fabric.End
	PKey           mad.PKey
	Service, Class uint64
	Mask           mad.Mask // says whether the request has those two
}

// Level is the first rule that fits a path, or else one for its partition's SL, or
// else nil: the requester may then choose. A rule may bar the path from its partition.
func (p *Policy) Level(f *fabric.Fabric, path Path) (level *Rule, allowed bool) {
	var in [2][]set
	has := func(side int, at fabric.End, id set) bool {
		if id != setAll && in[side] == nil {
			in[side] = p.claimed(f, at)
		}
		return id == setAll || slices.Contains(in[side], id)
	}
	asks := func(list []Range, component mad.Mask, n uint64) bool {
		return len(list) == 0 || path.Mask&component != 0 && admits(list, n)
	}
	for _, r := range p.rules {
		if admitsKey(r.PKeys, path.PKey) && asks(r.Services, mad.PathServiceID, path.Service) &&
			asks(r.Classes, mad.PathQoSClass, path.Class) && has(0, path.From, r.from) && has(1, path.To, r.to) {
			return r.Rule, admitsKey(r.Within, path.PKey)
		}
	}
	return p.levels[PKey(path.PKey.Partition())], true
}

// partitionSL is the level of the first rule that asks for nothing but this partition.
func (p *Policy) partitionSL(key mad.PKey) *mad.SL {
	for _, r := range p.rules {
		if len(r.From)+len(r.To)+len(r.Services)+len(r.Classes) == 0 && admitsKey(r.PKeys, key) {
			return r.SL
		}
	}
	return nil
}
