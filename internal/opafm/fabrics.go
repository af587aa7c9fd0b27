package opafm

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// maxFabrics is as many as opa-fm lets be enabled.
const maxFabrics = 1000

// virtualFabric joins devices, applications and a class of service, in a partition that others may share.
type virtualFabric struct {
	*element
	traffic
	name          string
	key           policy.PKey
	secure        bool
	full, limited []policy.Member
	class         *class
	mtu           mad.MTU
	rate          policy.Rate
}

func (m *importer) virtualFabrics() {
	applications := m.named(m.all("Applications/Application"))
	for _, e := range applications {
		e.dismiss("no virtual fabric that is enabled uses it")
	}
	var fabrics []*virtualFabric
	var sections []*element
	for _, e := range m.all("VirtualFabrics/VirtualFabric") {
		if !m.on(e.get("Enable")) {
			e.dismiss("it is not enabled")
		} else if sections = append(sections, e); len(sections) > maxFabrics {
			m.fail(e, "more than %d are enabled, which opa-fm refuses too", maxFabrics)
		} else if m.err == nil {
			fabrics = append(fabrics, m.virtualFabric(e, applications))
		}
	}
	if m.named(sections); m.err != nil {
		return
	}
	// One in standby keeps its key and its level, so that the others' do not change.
	assignKeys(fabrics)
	classes := m.classes(fabrics)
	fabrics = slices.DeleteFunc(fabrics, func(vf *virtualFabric) bool {
		if vf.get("Standby").dismiss("it is active"); !m.on(vf.get("Standby")) {
			return false
		}
		vf.dismiss("it is in standby, and carries no traffic")
		return true
	})
	if m.partitions(fabrics); len(sections) > 0 && !m.Spec.Partitioned() {
		m.fail(sections[0], "every one is in standby, and Weft without partitions lets all hosts talk: make one active")
	}
	m.multicast(fabrics)
	m.qos(fabrics, classes)
	m.putFirst()
}

func (m *importer) virtualFabric(section *element, applications map[string]*element) *virtualFabric {
	take := func(tag string) *element {
		e := section.get(tag)
		e.carry("partitions")
		return e
	}
	take("Enable")
	vf := &virtualFabric{element: section, name: take("Name").value(), secure: m.on(take("Security"))}
	if e := take("PKey"); e != nil && vf.key.UnmarshalText([]byte(e.text)) != nil {
		m.fail(e, "%.40q is not a P_Key: write one from 0x0001 to 0x7fff", e.text)
	}
	vf.mtu, vf.rate = m.mtu(section.get("MaxMTU"), "qos rules"), m.rate(section.get("MaxRate"), "qos rules")
	seen := map[*element]bool{}
	for _, e := range section.children {
		switch {
		case e.is("Member"), e.is("LimitedMember") && !vf.secure:
			vf.full = append(vf.full, m.member(e))
			e.carry("partitions")
		case e.is("LimitedMember"):
			vf.limited = append(vf.limited, m.member(e))
			e.carry("partitions")
		case e.is("Application"):
			m.include(&vf.traffic, e, applications, seen)
			e.carry("multicast groups, and qos rules if paths differ by application")
			continue
		default:
			continue
		}
		if vf.key == policy.Default {
			e.carry("partitions; only ports that may manage can be full members")
		} else if m.claimed[m.groups[e.text]] {
			e.carry("partitions, with secured: false, since opa-fm takes hosts at their word")
		}
	}
	return vf
}

func (m *importer) mtu(e *element, into string) (mtu mad.MTU) {
	if e.dismiss("it sets no limit"); e == nil || e.says("Unlimited") {
		return 0
	}
	if e.carry("%s", into); mtu.UnmarshalText([]byte(e.text)) != nil || mtu < mad.MTU2048 || mtu > mad.MTU10240 {
		m.fail(e, "%.40q is not 2048, 4096, 8192 or 10240", e.text)
	}
	return mtu
}

func (m *importer) rate(e *element, into string) (rate policy.Rate) {
	if e.dismiss("it sets no limit"); e == nil || e.says("Unlimited") {
		return 0
	}
	gbps := strings.TrimSuffix(strings.ToLower(e.text), "g")
	gbps = cmp.Or(map[string]string{"12.5": "14", "37.5": "40", "50": "56", "75": "80"}[gbps], gbps) // the codes that opa-fm uses
	if e.carry("%s", into); rate.UnmarshalText([]byte(gbps)) != nil {
		m.fail(e, "%.40q is not a rate, such as 25g or 100g", e.text)
	}
	return rate
}

// assignKeys chooses as opa-fm does: the lowest free key for each that is secure, and one for all the rest.
func assignKeys(fabrics []*virtualFabric) {
	taken := map[policy.PKey]bool{}
	for _, vf := range fabrics {
		taken[vf.key] = true
	}
	var last, open policy.PKey
	for _, vf := range fabrics {
		if vf.key == 0 && !vf.secure {
			vf.key = open
		}
		if vf.key != 0 {
			continue
		}
		for last++; taken[last]; {
			last++
		}
		if vf.key = last; !vf.secure {
			open = last
		}
	}
}

func (m *importer) partition(key policy.PKey) *policy.Partition {
	if i := slices.IndexFunc(m.Spec.Partitions, func(p policy.Partition) bool { return p.PKey == key }); i >= 0 {
		return &m.Spec.Partitions[i]
	}
	return nil
}

func (m *importer) partitions(fabrics []*virtualFabric) {
	for _, vf := range fabrics {
		if part := m.partition(vf.key); part != nil {
			part.Name += "+" + vf.name
		} else {
			m.Spec.Partitions = append(m.Spec.Partitions, policy.Partition{Name: vf.name, PKey: vf.key})
		}
	}
	grant := func(vf *virtualFabric, members []policy.Member, as policy.Membership) {
		part := m.partition(vf.key)
		for _, member := range members {
			if part.Members = append(part.Members, policy.Grant{Member: member, As: as}); m.claimed[member.Group] {
				part.Secured = new(false)
			}
		}
	}
	// Full membership beats limited, and in Weft the later grant does.
	for _, vf := range fabrics {
		grant(vf, vf.limited, policy.Limited)
	}
	for _, vf := range fabrics {
		grant(vf, vf.full, policy.Full)
	}
}

// putFirst gives index 0, which IPoIB's first interface uses, to the first of a port's virtual fabrics.
// Weft would give it to the lowest key or, of those that claim it, the last.
func (m *importer) putFirst() {
	parts := m.Spec.Partitions
	data := slices.DeleteFunc(slices.Clone(parts), func(p policy.Partition) bool { return p.PKey == policy.Default })
	if slices.IsSortedFunc(data, func(a, b policy.Partition) int { return cmp.Compare(a.PKey, b.PKey) }) {
		return
	}
	slices.Reverse(parts)
	for i := range parts {
		if parts[i].PKey != policy.Default {
			parts[i].First = []policy.Member{{Group: policy.All}}
		}
	}
}

func broadcast(key policy.PKey) mad.GID {
	return mad.NewGID(0xff12401b<<32|mad.GUID(mad.PKey(key)|mad.FullMember)<<16, math.MaxUint32)
}

// multicast makes the groups that always exist. Those with MGIDs go first, since the others only fill in IPoIB's.
func (m *importer) multicast(fabrics []*virtualFabric) {
	sections := m.all("Sm/Multicast/MulticastGroup")
	if sections == nil {
		sections = []*element{{}}
	}
	slices.SortStableFunc(sections, func(a, b *element) int { return min(len(b.all("MGID")), 1) - min(len(a.all("MGID")), 1) })
	for _, section := range sections {
		switch {
		case m.number(section.get("Create"), 1, 1) == 0:
			section.dismiss("it is not created")
		case len(fabrics) == 0:
			section.lose("there is no virtual fabric, so the default partition gets the usual IPoIB group")
		case !m.multicastGroup(section, fabrics):
			section.dismiss("no virtual fabric has it among its applications, or an earlier section has made it")
		}
	}
}

func (m *importer) multicastGroup(section *element, fabrics []*virtualFabric) (made bool) {
	const into = "partitions: ipoib or multicast"
	number := func(tag string, most uint64) uint64 {
		section.get(tag).carry(into)
		return m.number(section.get(tag), 0, most)
	}
	number("Create", 1)
	g := policy.Multicast{
		MTU: cmp.Or(m.mtu(section.get("MTU"), into), mad.MTU2048), Rate: cmp.Or(m.rate(section.get("Rate"), into), policy.Rate(mad.RateOf(25_000))),
		QKey: uint32(number("QKey", math.MaxUint32)), TrafficClass: uint8(number("TClass", math.MaxUint8)), FlowLabel: uint32(number("FlowLabel", 1<<20-1)),
	}
	if g.QKey == 0 {
		section.get("QKey").dismiss("an IP group gets 0x0b1b instead, which hosts learn when they join")
	}
	section.get("SL").dismiss("a group takes the level of its virtual fabric")
	section.get("VirtualFabric").carry(into)
	name, key, listed := section.get("VirtualFabric").value(), policy.PKey(mad.PKey(number("PKey", math.MaxUint16)).Partition()), section.all("MGID")
	for _, e := range listed {
		e.dismiss("no virtual fabric has it among its applications")
	}
	for _, vf := range fabrics {
		if !m.spend(section, 1) {
			break
		}
		if vf.key == policy.Default || name != "" && name != vf.name || key != 0 && key != vf.key {
			continue
		}
		if listed == nil {
			made = m.addGroup(section, fabrics, vf, broadcast(vf.key), g) || made
		}
		for _, e := range listed {
			if m.addGroup(e, fabrics, vf, m.mgid(e), g) {
				made = true
				e.carry(into)
			}
		}
	}
	return made
}

// addGroup gives a virtual fabric's partition a group, if its applications select it.
func (m *importer) addGroup(e *element, fabrics []*virtualFabric, vf *virtualFabric, mgid mad.GID, g policy.Multicast) bool {
	part := m.partition(vf.key)
	names := func(other *virtualFabric) bool { return m.spend(e, 1+len(other.mgids)) && other.names(mgid) }
	if !m.spend(e, len(m.Spec.Partitions)+len(part.Multicast)) || !names(vf) && (!vf.otherIDs || slices.ContainsFunc(fabrics, names)) {
		return false
	}
	if vf.class.multicastSL != 0 || vf.class.enabled {
		g.SL = new(vf.class.multicastSL)
	}
	switch g.MGID = mgid; {
	case mgid == broadcast(vf.key) && part.IPoIB == nil:
		g.MGID, part.IPoIB = mad.GID{}, &g
	case mgid == broadcast(vf.key), slices.ContainsFunc(part.Multicast, func(o policy.Multicast) bool { return o.MGID == mgid }):
		return false
	case (policy.Partition{Name: vf.name, PKey: vf.key, Multicast: []policy.Multicast{g}}).Check() != nil:
		return false // an IP group of another partition
	default:
		part.Multicast = append(part.Multicast, g)
	}
	return true
}
