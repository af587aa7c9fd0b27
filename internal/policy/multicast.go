package policy

import (
	"cmp"
	"encoding/binary"
	"errors"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// Multicast is a group that exists whether or not it has members. What is zero
// is as in the partition's IPoIB group, or else what every 4x link can carry.
type Multicast struct {
	MGID         mad.GID `json:"mgid,omitzero"`
	MTU          mad.MTU `json:"mtu,omitzero"`
	Rate         Rate    `json:"rate,omitzero"`
	SL           *mad.SL `json:"sl,omitzero"`
	QKey         uint32  `json:"qkey,omitzero"`
	TrafficClass uint8   `json:"traffic-class,omitzero"`
	FlowLabel    uint32  `json:"flow-label,omitzero"`
	Scopes       []uint  `json:"scopes,omitzero"` // a group for each; link-local by default
}

const (
	linkLocal = 2
	ipoibQKey = 0x0b1b
)

// Check says what is wrong with a group by itself.
func (g Multicast) Check() error {
	for _, scope := range g.Scopes {
		if scope == 0 || scope > 15 {
			return errors.New("a scope must be from 1 to 15")
		}
	}
	return cmp.Or(checkMTU(g.MTU), atMost("sl", valueOf(g.SL), 15), atMost("flow-label", g.FlowLabel, 1<<20-1))
}

func isIP(mgid mad.GID) bool { return mgid[3] == 0x1b && (mgid[2] == 0x40 || mgid[2] == 0x60) }

// PermanentGroups lists the multicast groups to provide, without their MLIDs and lifetimes.
func (p *Policy) PermanentGroups() (groups []events.Group) {
	partitions := p.Partitions
	if !p.Partitioned() {
		partitions = []Partition{{PKey: Default, IPoIB: &Multicast{}}}
	}
	for _, part := range partitions {
		if part.IPoIB != nil {
			broadcast := *part.IPoIB
			broadcast.MGID = mad.NewGID(0xff12401b<<32, 0xffffffff)
			groups = p.appendGroup(groups, part, broadcast)
		}
		for _, g := range part.Multicast {
			groups = p.appendGroup(groups, part, g)
		}
	}
	return groups
}

func (p *Policy) appendGroup(groups []events.Group, part Partition, m Multicast) []events.Group {
	base, rate, largest := valueOf(part.IPoIB), mad.Rate10Gbps, mad.MTU4096
	if p.dialect == mad.OmniPath {
		rate, largest = mad.RateOf(25_000), mad.MTU10240
	}
	g := events.Group{
		MGID: m.MGID, PKey: mad.PKey(part.PKey) | mad.FullMember, QKey: cmp.Or(m.QKey, base.QKey),
		MTU: min(cmp.Or(m.MTU, base.MTU, mad.MTU2048), largest), Rate: cmp.Or(mad.Rate(m.Rate), mad.Rate(base.Rate), rate),
		TrafficClass: m.TrafficClass, FlowLabel: cmp.Or(m.FlowLabel, base.FlowLabel),
	}
	if p.QoS != nil {
		g.SL = valueOf(cmp.Or(m.SL, base.SL, part.SL, p.partitionSL(g.PKey)))
	}
	if isIP(g.MGID) {
		g.QKey = cmp.Or(g.QKey, ipoibQKey)
		binary.BigEndian.PutUint16(g.MGID[4:], uint16(g.PKey))
	}
	scopes := m.Scopes
	if len(scopes) == 0 {
		scopes = base.Scopes
	}
	if len(scopes) == 0 {
		scopes = []uint{linkLocal}
	}
	for _, scope := range scopes {
		if g.MGID[1], g.HopLimit = g.MGID[1]&0xf0|uint8(scope), 0; scope != linkLocal {
			g.HopLimit = 255
		}
		groups = append(groups, g)
	}
	return groups
}
