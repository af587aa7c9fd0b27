package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// OmniPathDefault is the partition for data on Omni-Path, where Default is for management only.
const OmniPathDefault PKey = 0x0001

// For is the policy with a dialect's defaults and rules. On and Preview apply it themselves.
func (p *Policy) For(d mad.Dialect) *Policy {
	if d == mad.OmniPath && p.omniPath != nil {
		return p.omniPath()
	}
	return p
}

func (p *Policy) forOmniPath() *Policy {
	spec := p.Written()
	if spec.Partitions = slices.Clone(spec.Partitions); !spec.Partitioned() {
		spec.Partitions = []Partition{{Name: "default", PKey: OmniPathDefault, Members: []Grant{{Member{Group: All}, Full}}, IPoIB: &Multicast{}}}
	}
	i := slices.IndexFunc(spec.Partitions, func(part Partition) bool { return part.PKey == Default })
	if i < 0 {
		managers := []Grant{{Member{Group: ManagementAllowed}, Full}, {Member{Group: BackToBack}, Full}}
		spec.Partitions = append(spec.Partitions, Partition{Name: "management", PKey: Default, Members: managers})
	} else {
		spec.Partitions[i].IPoIB, spec.Partitions[i].First = nil, nil
	}
	spec.Links.Hosts, spec.Links.Switches = cmp.Or(spec.Links.Hosts, Floor{Widest: true}), cmp.Or(spec.Links.Switches, Floor{Widest: true})
	derived, err := index(spec, mad.OmniPath)
	if err != nil {
		panic(err) // nothing was added that can be wrong
	}
	return derived
}

// omniPathKeys is keysOf for Omni-Path, given that held starts with the management partition.
// Every adapter needs its limited key, and only one that may manage can have the full one too.
func (v *View) omniPathKeys(at fabric.End, held []holding, first PKey) []mad.PKey {
	switch n, port := v.Fabric.Node(at.Node), v.Fabric.Port(at); {
	case n.IsSwitch() && !n.EnhancedPort0:
		held[0].as = Full
	case n.IsSwitch(), port.GUID == v.Self, held[0].as != Limited && (port.ManagementAllowed || isBackToBack(v.Fabric, at)):
		held[0].as = Both
	default:
		held[0].as = Limited
	}
	if first == Default && len(held) > 1 {
		first = slices.MinFunc(held, func(a, b holding) int { return cmp.Compare(a.key, b.key) }).key
	}
	return keysOf(held, first)
}

// Place is the function Place, but on Omni-Path it keeps indexes 1 and 2 for
// the limited and the full management key, where devices expect them.
func (v *View) Place(held, keys []mad.PKey, capacity int) (table []mad.PKey, left int) {
	if v.dialect != mad.OmniPath {
		return Place(held, keys, capacity)
	}
	reserved := []mad.PKey{mad.LimitedManagementPKey, mad.FullManagementPKey}
	for i, key := range reserved {
		if !slices.Contains(keys, key) {
			reserved[i] = 0
		}
	}
	data := slices.DeleteFunc(slices.Clone(keys), func(k mad.PKey) bool { return PKey(k.Partition()) == Default })
	if capacity <= len(reserved) {
		return Place(held, slices.Concat(slices.DeleteFunc(reserved, func(k mad.PKey) bool { return k == 0 }), data), capacity)
	}
	table, left = Place(slices.Concat(held[:min(len(held), 1)], held[min(len(held), 3):]), data, capacity-len(reserved))
	if len(table) == 0 {
		table = []mad.PKey{0}
	}
	return Trim(slices.Insert(table, 1, reserved...)), left
}

// DroppedLanes is how many lanes a running Omni-Path link may give up before it goes down. The default is 1.
type DroppedLanes struct {
	Hosts    *uint8 `json:"hosts,omitzero"`
	Switches *uint8 `json:"switches,omitzero"`
}

// Check says what is out of range.
func (d DroppedLanes) Check() error {
	return atMost("dropped-lanes", max(valueOf(d.Hosts), valueOf(d.Switches)), 3)
}

// Widths is the LinkWidthDowngradeEnabled of a link that came up at the given width.
func (d DroppedLanes) Widths(betweenSwitches bool, active mad.Width) mad.STLWidths {
	most := d.Hosts
	if betweenSwitches {
		most = d.Switches
	}
	widest := active.STL()
	return (widest<<1 - 1) &^ (max(widest>>*cmp.Or(most, new(uint8(1))), 1) - 1) & 0xf
}

// MaxRank is the highest preemption rank.
const MaxRank = 127

// Check says what is wrong with the section's own tables and its ranks.
func (q QoS) Check() error {
	if len(q.Preemption) > len(mad.SLToVLTable{}) || slices.Max(append([]uint{0}, q.Preemption...)) > MaxRank {
		return fmt.Errorf("preemption is %v: list up to 16 ranks from 0 to %d, one for each service level", q.Preemption, MaxRank)
	}
	return q.Tables.Check()
}

// preempts is Omni-Path's preemption matrix: for each lane, a bit for each that it may interrupt.
// A lane has the highest rank of its levels, and rank 0 takes no part. q may be nil.
func (q *QoS) preempts(lanes mad.SLToVLTable) (matrix [dropLane]uint32) {
	var ranks [dropLane + 1]uint
	for sl, rank := range valueOf(q).Preemption {
		ranks[lanes[sl]] = max(ranks[lanes[sl]], rank)
	}
	for high := range matrix {
		for low := range matrix {
			if ranks[low] > 0 && ranks[high] > ranks[low] {
				matrix[high] |= 1 << low
			}
		}
	}
	return matrix
}
