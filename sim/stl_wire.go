package sim

import (
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// The checks here are those that Omni-Path adds on a packet's way. They spare no SMP.

// guard makes a switch's checks on what an HFI sends in, or it sends out, by port out's link.
func (f *Fabric) guard(p *packet, out *port) (dropped *uint64) {
	in := out.peer
	if out.isEnd() && !in.isEnd() {
		direct := p.Class == mad.ClassSubnDirected && p.source == mad.PermissiveLID
		if !direct && !in.admitsSource(p.source) || p.pkey == mad.FullManagementPKey && !in.stl.info.MgmtAllowed {
			in.count(mad.RcvConstraintErrors, 1)
			return &f.counters.Refused
		}
	}
	if in.info.PartitionEnforcementInbound && p.pkey&mad.FullMember != 0 && !slices.Contains(in.pkeys, p.pkey) {
		return f.refuse(p, in, mad.TrapSwitchBadPKey, &in.info.PKeyViolations)
	}
	if p.Class.IsSMP() {
		return f.enforce(p, out)
	}
	return nil
}

// admitsSource reports whether a switch's port lets its HFI use a source LID.
func (p *port) admitsSource(lid mad.LID) bool {
	return p.info.LID == mad.PermissiveLID || p.hasLID(lid)
}

// channel is the SC on which p sends data that came in at the given port, as an SC or, at its source, an SL.
func (p *port) channel(in *port, sl mad.SL, sc uint8) uint8 {
	if in.isEnd() {
		return in.stl.SLToSC[sl]
	}
	return p.channels(in.num)[sc]
}

// carries reports whether p's link has all that data on a channel needs.
func (p *port) carries(sc uint8) bool {
	near, far := p.stl, p.peer.stl
	vl := near.SCToVLt[sc]
	if sc == management || vl == management || vl >= min(near.info.OperationalVLs, far.info.OperationalVLs) || far.SCToVLnt[sc] != vl {
		return false
	}
	if far.info.Capabilities3.Has(mad.CapVLr) && far.SCToVLr[sc] == management {
		return false
	}
	limits := near.Buffers.VL[vl]
	served := func(w mad.VLWeight) bool { return w.VL == vl && w.Weight > 0 }
	return near.info.NeighborMTU[vl] != 0 && (limits.Dedicated > 0 || min(limits.Shared, near.Buffers.OverallShared) > 0) &&
		(slices.ContainsFunc(near.Arbitration[mad.SectionLow][:], served) || slices.ContainsFunc(near.Arbitration[mad.SectionHigh][:], served))
}

// admitSMP makes an end port's checks on an SMP. A request from elsewhere needs full membership of the management partition.
func (f *Fabric) admitSMP(p *packet, from *port) (dropped *uint64) {
	at := p.in.end()
	request := !p.Method.IsResponse() && p.Method != mad.Trap
	index := at.managementIndex(p.pkey)
	if index < 0 || at != from && (request && p.pkey != mad.FullManagementPKey || p.Dialect() != mad.OmniPath) {
		at.count(mad.RcvConstraintErrors, 1)
		return &f.counters.Refused
	}
	p.pkeyIndex = uint16(index)
	return nil
}

// managementIndex is where p holds a management key, or else the other one. It is negative for any other key.
func (p *port) managementIndex(key mad.PKey) int {
	if key.Partition() != mad.LimitedManagementPKey {
		return -1
	}
	if i := slices.Index(p.pkeys, key); i >= 0 {
		return i
	}
	return slices.Index(p.pkeys, key^mad.FullMember)
}

// refusesLIDs reports whether a packet that came by LID is an SMP for an agent that takes none that way.
func (p *packet) refusesLIDs() bool {
	return p.in.node.directedOnly && p.Class.IsSMP() && !p.Method.IsResponse() && p.Method != mad.TrapRepress
}
