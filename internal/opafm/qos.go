package opafm

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	levels = 16

	// A turn of arbitration is 5% of a link, with the weight of the largest packet.
	turnPercent = 5
	turnWeight  = 160
)

// class is a service level and its treatment: a QOSGroup, a virtual fabric's own settings, or the lack of any.
type class struct {
	section         *element
	enabled         bool
	sl, multicastSL mad.SL
	high            bool
	percent         int // zero for a share of the rest
	rank            uint
}

// classes gives each virtual fabric its class, and each class its level: the one that it names, or the lowest free.
func (m *importer) classes(fabrics []*virtualFabric) (all []*class) {
	groups := map[string]*class{}
	for _, e := range m.all("QOSGroups/QOSGroup") {
		if e.get("Enable").carry("qos"); !m.on(e.get("Enable")) {
			e.dismiss("it is not enabled")
			continue
		}
		e.get("Name").carry("qos")
		all = append(all, m.class(e))
		groups[e.get("Name").value()] = all[len(all)-1]
	}
	var plain *class
	for _, vf := range fabrics {
		switch group, own := vf.get("QOSGroup"), vf.get("QOS"); {
		case group != nil:
			if vf.class = groups[group.text]; vf.class == nil {
				m.fail(group, "no QOSGroup %.64q is enabled: enable it, or correct the name", group.text)
				vf.class = &class{}
			}
			group.carry("qos")
		case m.on(own):
			vf.class = m.class(vf.element)
			all = append(all, vf.class)
			own.carry("qos")
		default:
			if plain == nil {
				plain = &class{}
				all = append(all, plain)
			}
			vf.class = plain
			for tag := range strings.FieldsSeq("QOS BaseSL MulticastSL HighPriority Bandwidth PreemptRank FlowControlDisable PktLifeTimeMult HoqLife") {
				vf.get(tag).dismiss("QOS is off")
			}
		}
	}
	m.assignLevels(all)
	return all
}

func (m *importer) class(section *element) *class {
	take := func(tag string) *element {
		section.get(tag).carry("qos")
		return section.get(tag)
	}
	c := &class{section: section, enabled: true, high: m.on(take("HighPriority")), rank: uint(m.number(take("PreemptRank"), 0, policy.MaxRank))}
	c.sl, c.multicastSL = mad.SL(m.number(take("BaseSL"), levels, levels-1)), mad.SL(m.number(take("MulticastSL"), levels, levels-1))
	if e := take("Bandwidth"); c.high {
		e.dismiss("high priority has no limit")
	} else if e != nil {
		var err error
		if c.percent, err = strconv.Atoi(strings.TrimSpace(strings.TrimSuffix(e.text, "%"))); err != nil || c.percent < 1 || c.percent > 100 {
			m.fail(e, "%.40q is not from 1%% to 100%%", e.text)
		}
	}
	for _, lack := range [...]struct{ tag, usual, why string }{
		{"FlowControlDisable", "0", "Weft keeps flow control on for every data lane"},
		{"PktLifeTimeMult", "1", "give its qos rule a packet-life"},
		{"HoqLife", "8ms", "Weft has one limit for all lanes"},
	} {
		if e := section.get(lack.tag); e.says(lack.usual) {
			e.dismiss("it has its usual value")
		} else {
			e.lose("%s", lack.why)
		}
	}
	return c
}

func (m *importer) assignLevels(classes []*class) {
	var taken [levels + 1]bool
	for _, c := range classes {
		if !c.enabled {
			c.sl, c.multicastSL = levels, levels
		}
		taken[c.sl], taken[c.multicastSL] = true, true
	}
	for _, c := range classes {
		if c.sl == levels {
			free := slices.Index(taken[:levels], false)
			if free < 0 {
				m.fail(cmp.Or(c.section, classes[0].section), "the virtual fabrics need more than %d service levels: let some share a BaseSL", levels)
				free = 0
			}
			c.sl, taken[free] = mad.SL(free), true
		}
		if c.multicastSL == levels {
			c.multicastSL = c.sl
		}
	}
}

// qos writes the section, unless every path would be treated alike without it.
func (m *importer) qos(fabrics []*virtualFabric, classes []*class) {
	matters := func(vf *virtualFabric) bool {
		return vf.class.enabled || vf.mtu != 0 || vf.rate != 0 || vf.key != policy.Default && vf.services != nil && !slices.Contains(vf.services, anyService())
	}
	if m.err != nil || !slices.ContainsFunc(fabrics, matters) {
		return
	}
	m.Spec.QoS = lanes(classes)
	m.Spec.QoS.Rules = rules(fabrics)
}

// lanes gives each class's levels a lane, and each lane its turns.
func lanes(classes []*class) *policy.QoS {
	q := &policy.QoS{Tables: policy.Tables{SLToVL: make([]uint, levels), High: []policy.Weight{{}}, HighLimit: new(uint8)}}
	left, sharing := 100, 0
	for _, c := range classes {
		if left -= c.percent; c.percent == 0 && !c.high {
			sharing++
		}
	}
	var (
		order    []mad.SL // by lane
		percents [levels]int
		ranks    [levels]uint
		high     []policy.Weight
	)
	for _, c := range slices.SortedStableFunc(slices.Values(classes), func(a, b *class) int { return cmp.Compare(a.sl, b.sl) }) {
		first := !slices.Contains(order, c.sl)
		if first {
			order = append(order, c.sl)
		}
		lane := min(len(order), levels-1) - 1 // the last lane drops
		q.SLToVL[c.sl], q.SLToVL[c.multicastSL], ranks[c.sl], ranks[c.multicastSL] = uint(lane), uint(lane), c.rank, c.rank
		if !c.high {
			percents[lane] += cmp.Or(c.percent, max(left/max(sharing, 1), 1))
		} else if first {
			high = append(high, policy.Weight{VL: uint8(lane), Weight: turnWeight})
		}
	}
	if high != nil {
		q.High, *q.HighLimit = high, uint8(len(high))
	}
	if q.Low = turns(percents[:]); slices.Max(ranks[:]) > 0 {
		q.Preemption = ranks[:]
	}
	return q
}

// turns deals out a link in small turns, so that no lane waits long.
func turns(percents []int) (table []policy.Weight) {
	total := 0
	for _, percent := range percents {
		total += percent
	}
	for lane, percent := range percents {
		if percent > 0 && total > 100 {
			percents[lane] = max(percent*100/total, 1)
		}
	}
	for slices.Max(percents) > 0 {
		for lane, percent := range percents {
			if turn := min(percent, turnPercent); turn > 0 {
				table, percents[lane] = append(table, policy.Weight{VL: uint8(lane), Weight: uint8(turn * turnWeight / turnPercent)}), percent-turn
			}
		}
	}
	return table
}

// rules keeps each service to the virtual fabrics that name it, and the others to those that take the rest.
// A path that names no service may use any, and takes the first of its partition.
func rules(fabrics []*virtualFabric) []policy.Rule {
	var named, everything, bars, others, plain []policy.Rule
	var rest []policy.Range
	sharing := map[policy.PKey]int{}
	for _, vf := range fabrics {
		sharing[vf.key]++
	}
	for _, vf := range fabrics {
		key := []policy.Range{policy.Only(uint64(vf.key))}
		rule := policy.Rule{Name: vf.name, PKeys: key, SL: new(vf.class.sl), MTU: vf.mtu, Rate: vf.rate}
		if members := slices.Concat(vf.full, vf.limited); sharing[vf.key] > 1 && !slices.Contains(members, policy.Member{Group: policy.All}) {
			rule.From, rule.To = members, members
		}
		if slices.Contains(vf.services, anyService()) {
			everything = append(everything, rule)
			continue
		}
		if vf.services != nil {
			own := rule
			own.Services = vf.services
			named = append(named, own)
			bars = append(bars, policy.Rule{Name: "only " + vf.name, Services: vf.services, SL: rule.SL, MTU: vf.mtu, Rate: vf.rate, Within: key})
		}
		if vf.otherServices {
			others, rest = append(others, rule), append(rest, key...)
		} else {
			plain = append(plain, rule)
		}
	}
	for _, rule := range everything {
		rest = append(rest, rule.PKeys...)
	}
	if rest != nil && plain != nil {
		first := slices.Concat(others, everything)[0]
		others = append(others, policy.Rule{Name: "other services", Services: []policy.Range{anyService()}, SL: first.SL, Within: rest})
	}
	return slices.Concat(named, everything, bars, others, plain)
}
