package sim

import (
	"encoding/binary"
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// switchTable serves the tables that a switch keeps in blocks.
func (f *Fabric) switchTable(r request) mad.Status {
	n, position := r.node, uint8(r.Modifier>>22&3)
	entries, perBlock, all := n.LinearFDBCap, uint32(mad.LFTBlockSize), uint32(mad.STLAllLFTBlocks)
	switch r.Attribute {
	case mad.AttrPortGroupFT:
		entries = portGroupEntries
	case mad.AttrMFT:
		entries, perBlock, all = n.MulticastFDBCap, mad.PortMaskBlockSize, mad.STLAllMFTBlocks
	case mad.AttrPortGroupTable:
		entries, perBlock, all = mad.NoPortGroup+1, mad.PortMaskBlockSize, mad.STLAllPortGroupBlocks
	}
	if position > n.NumPorts/mad.PortMaskPositionSize {
		return f.reject(r, "it has no position %d", position)
	}
	return f.each(r, int(r.Modifier&(all-1)), int(entries/perBlock), r.Modifier&all != 0, func(r request, index int) mad.Status {
		if r.Modifier = uint32(index); r.Attribute == mad.AttrLFT {
			return f.linearTable(r)
		}
		return r.exchange(blockID{r.Attribute, uint16(index), position})
	})
}

// masked reports whether an entry of the multicast or the port group table has a bit set.
func (n *node) masked(table mad.Attribute, entry int, bit uint8) bool {
	held := n.blocks[blockID{table, uint16(entry / mad.PortMaskBlockSize), bit / mad.PortMaskPositionSize}]
	return held != nil && binary.BigEndian.Uint64(held[entry%mad.PortMaskBlockSize*8:])>>(bit%mad.PortMaskPositionSize)&1 != 0
}

// groupOf is a LID's port group. An entry that was never written names group 0, as memory does after power-on.
func (n *node) groupOf(lid mad.LID) uint8 {
	if lid >= portGroupEntries || lid > n.switchInfo.LinearFDBTop {
		return mad.NoPortGroup
	}
	if held := n.blocks[blockID{attribute: mad.AttrPortGroupFT, index: uint16(lid / mad.LFTBlockSize)}]; held != nil {
		return held[lid%mad.LFTBlockSize]
	}
	return 0
}

// exits lists the ports by which a switch may send data to a LID: that of the linear table
// and, with adaptive routing, each of the LID's group whose link is Active.
func (n *node) exits(lid mad.LID) (ports []uint8) {
	active := func(num uint8) bool { return num <= n.NumPorts && n.ports[num].info.State == mad.PortActive }
	linear, group, adaptive := n.route(lid), n.groupOf(lid), n.stl.AdaptiveRouting
	if linear == 0 || linear == mad.NoRoute || !adaptive.Enable || adaptive.Pause || group >= n.stl.PortGroupTop ||
		adaptive.LostRoutesOnly && active(linear) {
		return []uint8{linear}
	}
	for bit := range n.NumPorts {
		if num := bit + 1; active(num) && (num == linear || n.masked(mad.AttrPortGroupTable, int(group), bit)) {
			ports = append(ports, num)
		}
	}
	if ports == nil {
		return []uint8{linear}
	}
	return ports
}

func (f *Fabric) stlPKeyTable(r request) mad.Status {
	const blocks = 1 << 11
	num := r.Modifier >> 16 & 0xff
	return f.each(r, int(r.Modifier%blocks), blocks, false, func(r request, index int) mad.Status {
		var keys mad.PKeyBlock
		keys.Decode(r.data)
		if r.set && index == 0 && !r.node.isSwitch() && !slices.Contains(keys[:min(len(keys), int(r.node.PartitionCap))], mad.LimitedManagementPKey) {
			return f.reject(r, "an HFI's table must hold %v", mad.LimitedManagementPKey)
		}
		r.Modifier = mad.PKeyModifier(uint8(num), index)
		return f.pkeyTable(r)
	})
}

// levelMap serves the two maps between an end port's service levels and channels.
func (f *Fabric) levelMap(r request) mad.Status {
	switch lanes := r.in.end().stl; {
	case r.Modifier != 0:
		return f.reject(r, "it takes no modifier")
	case r.Attribute == mad.AttrSLToSC:
		r.trade(&lanes.SLToSC)
	default:
		r.trade(&lanes.SCToSL)
	}
	return mad.StatusOK
}

// laneMap serves the maps from channels to lanes, which are fixed once a link is Armed.
func (f *Fabric) laneMap(r request, p *port) mad.Status {
	held, async := &p.stl.SCToVLnt, r.Modifier&mad.STLAsyncUpdate != 0
	switch {
	case r.Attribute == mad.AttrSCToVLt:
		held = &p.stl.SCToVLt
	case r.Attribute != mad.AttrSCToVLr:
	case !p.stl.info.Capabilities3.Has(mad.CapVLr):
		return mad.StatusBadAttribute
	default:
		held = &p.stl.SCToVLr
	}
	switch {
	case !r.set:
	case async && (r.Attribute != mad.AttrSCToVLt || !p.stl.info.Capabilities3.Has(mad.CapAsyncSCToVL)):
		return f.reject(r, "port %d cannot update it asynchronously", p.num)
	case !async && p.num != 0 && p.info.State > mad.PortInit:
		return f.reject(r, "port %d is %v, and takes it only in Init", p.num, p.info.State)
	}
	r.trade(held)
	return mad.StatusOK
}

// channelMap serves SCtoSC, a map for each pair of a switch's external ports.
func (f *Fabric) channelMap(r request) mad.Status {
	ports := r.node.ports
	counted, other := int(uint8(r.Modifier)), int(uint8(r.Modifier>>8)) // egress and ingress
	byIngress := r.Modifier&mad.STLAllEgress != 0
	allCounted, allOthers := false, byIngress || r.Modifier&mad.STLAllIngress != 0
	if byIngress {
		counted, other, allCounted = other, counted, r.Modifier&mad.STLAllIngress != 0
	}
	if counted == 0 || other == 0 || other >= len(ports) || allOthers && !r.set {
		return f.reject(r, "modifier %#x names no pair of external ports", r.Modifier)
	}
	return f.each(r, counted, len(ports), allCounted, func(r request, num int) mad.Status {
		if !r.set {
			held := ports[num].channels(uint8(other))
			held.Encode(r.data)
			return mad.StatusOK
		}
		table := new(mad.SCMap)
		r.trade(table)
		for i := other; i == other || allOthers && i < len(ports); i++ {
			in, out := i, ports[num].stl
			if byIngress {
				in, out = num, ports[i].stl
			}
			if out.scToSC == nil {
				out.scToSC = make([]*mad.SCMap, len(ports))
			}
			out.scToSC[in] = table
		}
		return mad.StatusOK
	})
}

// channels is the SCtoSC map for what leaves by p, having come in at the given port.
func (p *port) channels(in uint8) mad.SCMap {
	if p.stl.scToSC == nil || p.stl.scToSC[in] == nil {
		return unmapped()
	}
	return *p.stl.scToSC[in]
}

func (f *Fabric) stlArbitration(r request, p *port) mad.Status {
	switch section := mad.VLArbitrationSection(r.Modifier >> 16); {
	case section > mad.SectionMatrix:
		return f.reject(r, "it has no section %d", section)
	case section >= mad.SectionPreempt && r.set && !r.node.isSwitch():
		f.violate(p, "refused a Set of a preemption table, which an HFI cannot change")
		return mad.StatusBadAttribute
	case section == mad.SectionMatrix:
		r.trade(&p.stl.Preemption)
	default:
		var table mad.STLVLArbitration
		held := p.stl.Arbitration[section][:]
		if table.Decode(r.data); r.set {
			copy(held, table[:])
		}
		clear(table[copy(table[:], held):])
		table.Encode(r.data)
	}
	return mad.StatusOK
}

func (f *Fabric) bufferControl(r request, p *port) mad.Status {
	if r.set {
		var want mad.BufferControl
		want.Decode(r.data)
		total := int(want.OverallShared)
		for _, limits := range want.VL {
			total += int(limits.Dedicated)
		}
		if total > bufferSpace {
			return f.reject(r, "port %d would use %d units of its neighbour's %d", p.num, total, bufferSpace)
		}
	}
	r.trade(&p.stl.Buffers)
	return mad.StatusOK
}
