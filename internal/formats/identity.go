package formats

import (
	"github.com/weft-fabric/weft/transport/mad"
)

// identify gives each node and end port a GUID of its own. Those that lack one
// are numbered as ibsim does it; a second claim to a GUID is a flaw, and gets a stand-in.
func (b *Builder) identify(m *Model) {
	nodes, ports := map[mad.GUID]plug{}, map[mad.GUID]plug{}
	claim := func(claims map[mad.GUID]plug, guid *mad.GUID, by plug) {
		if holder, taken := claims[*guid]; taken {
			m.flaw(DuplicateGUID, "%v (line %d) has GUID %v, as %v (line %d) does",
				by.ref().Node, by.part.line, *guid, holder.ref().Node, holder.part.line)
			*guid = 0
		} else if *guid != 0 {
			claims[*guid] = by
		}
	}
	for _, p := range b.parts {
		stated := p.guid
		claim(nodes, &p.guid, plug{part: p})
		for _, at := range p.endPorts() {
			if p.guid != stated && ports[at.socket().guid].part == nodes[stated].part {
				at.socket().guid = 0 // part of the same flaw
			}
			claim(ports, &at.socket().guid, at)
		}
	}
	unused := func(claims map[mad.GUID]plug, guid mad.GUID, by plug) mad.GUID {
		for guid == 0 || claims[guid].part != nil {
			guid += mad.GUID(len(claims)+1) << 32
		}
		claims[guid] = by
		return guid
	}
	next := map[mad.NodeType]mad.GUID{mad.Adapter: 0x100000, mad.Switch: 0x200000, mad.Router: 0x300000}
	for _, p := range b.parts {
		if p.guid == 0 {
			p.guid, p.standIn = unused(nodes, next[p.Type], plug{part: p}), true
			if next[p.Type]++; p.Type != mad.Switch {
				next[p.Type] += mad.GUID(p.NumPorts)
			}
		}
		for _, at := range p.endPorts() {
			if at.socket().guid == 0 {
				at.socket().guid = unused(ports, p.guid+mad.GUID(at.num), at)
			}
		}
	}
}

// address gives ports the LIDs that they may keep. A fabric with no LID at all has no flaw: it was never brought up.
func (b *Builder) address(m *Model) {
	var bare []plug
	for _, p := range b.parts {
		for _, at := range p.endPorts() {
			s := at.socket()
			if !s.lid.IsUnicast() || s.lid%s.lmc.Count() != 0 {
				bare = append(bare, at)
			} else if err := m.assign(m.ByPortGUID(s.guid), s.lid, s.lmc); err != nil {
				m.flaw(DuplicateLID, "%v", err)
			}
		}
	}
	addressed := m.MaxLID() > 0
	for _, at := range bare {
		if s := at.socket(); addressed || s.lid != 0 {
			m.flaw(InvalidLID, "%v has LID %d with LMC %d, so nothing can reach it", at, s.lid, s.lmc)
		}
	}
}
