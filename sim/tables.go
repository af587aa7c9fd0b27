package sim

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// block is a piece of a table, as it travels.
type block [mad.DataSize]byte

type blockID struct {
	attribute mad.Attribute
	index     uint16
	port      uint8 // in a multicast table, which sixteen ports
}

// exchange writes or reads a block that the device only stores.
func (r request) exchange(id blockID) mad.Status {
	if r.set {
		if r.node.blocks == nil {
			r.node.blocks = map[blockID]*block{}
		}
		r.node.blocks[id] = new(block(r.data))
	} else if held := r.node.blocks[id]; held != nil {
		copy(r.data, held[:])
	} else {
		clear(r.data)
	}
	return mad.StatusOK
}

// table is the first size entries of the linear forwarding table. Those never
// written hold garbage that looks like routes, as memory does after power-on.
func (n *node) table(size int) []byte {
	if have := len(n.lft); have < size {
		n.lft = slices.Grow(n.lft, size-have)[:size]
		seed := uint32(n.label)
		for lid := have; lid < size; lid++ {
			noise := (seed + uint32(lid)) * 0x9e3779b1 >> 16
			n.lft[lid] = 1 + uint8(noise*uint32(n.NumPorts)>>16)
		}
		if have == 0 {
			n.lft[0] = mad.NoRoute
		}
	}
	return n.lft[:size]
}

func (n *node) route(lid mad.LID) uint8 {
	if lid == 0 || lid > n.switchInfo.LinearFDBTop {
		return mad.NoRoute
	}
	return n.table(int(lid) + 1)[lid]
}

func (f *Fabric) linearTable(r request) mad.Status {
	n, first := r.node, int(r.Modifier)*mad.LFTBlockSize
	if first >= int(n.LinearFDBCap) {
		return f.reject(r, "block %d is beyond its %d entries", r.Modifier, n.LinearFDBCap)
	}
	held := n.table(first + mad.LFTBlockSize)[first:]
	if !r.set {
		copy(r.data, held)
		return mad.StatusOK
	}
	if !bytes.Equal(held, r.data) {
		f.counters.LastRouted = f.loop.Now()
	}
	copy(held, r.data)
	if i := slices.IndexFunc(held, func(out uint8) bool { return out > n.NumPorts && out != mad.NoRoute }); i >= 0 {
		f.violate(r.in.end(), "was told to route LID %d to port %d, which it lacks", first+i, held[i])
	}
	return mad.StatusOK
}

func (f *Fabric) multicastTable(r request) mad.Status {
	id := blockID{mad.AttrMFT, uint16(r.Modifier & 0x1ff), uint8(r.Modifier >> 28)}
	if uint32(id.index)*mad.MFTBlockSize >= r.node.MulticastFDBCap || id.port > r.node.NumPorts/mad.MFTPositionSize {
		return f.reject(r, "it has no block %d at position %d", id.index, id.port)
	}
	return r.exchange(id)
}

// replicates reports whether the switch copies a multicast LID to the given port.
func (n *node) replicates(mlid mad.LID, port uint8) bool {
	if top := n.switchInfo.MulticastFDBTop; (top != 0 || n.stl != nil) && mlid > top {
		return false
	}
	entry := mlid - mad.MinMulticastLID
	if n.stl != nil {
		return n.masked(mad.AttrMFT, int(entry), port)
	}
	held := n.blocks[blockID{mad.AttrMFT, uint16(entry / mad.MFTBlockSize), port / mad.MFTPositionSize}]
	return held != nil && binary.BigEndian.Uint16(held[entry%mad.MFTBlockSize*2:])>>(port%mad.MFTPositionSize)&1 != 0
}

func (f *Fabric) pkeyTable(r request) mad.Status {
	var keys mad.PKeyBlock
	p, first, capacity := r.target(r.Modifier>>16), int(r.Modifier&0xffff)*len(keys), enforcedPKeys
	if p != nil && p.isEnd() {
		capacity = int(r.node.PartitionCap)
	}
	if p == nil || first >= capacity {
		return f.reject(r, "it has no block %d on port %d", r.Modifier&0xffff, r.Modifier>>16)
	}
	if r.set {
		keys.Decode(r.data)
		table := make([]mad.PKey, capacity)
		copy(table, p.pkeys)
		if fit := copy(table[first:], keys[:]); len(trimKeys(keys[fit:])) > 0 {
			f.violate(p, "was given more P_Keys than the %d it can hold", capacity)
		}
		p.pkeys = slices.Clone(trimKeys(table))
		if p.isEnd() && !p.inPartition(mad.DefaultPKey) {
			f.violate(p, "lost the default P_Key, and with it the subnet administrator")
		}
		clear(keys[:])
	}
	copy(keys[:], p.pkeys[min(first, len(p.pkeys)):])
	keys.Encode(r.data)
	return mad.StatusOK
}

func trimKeys(keys []mad.PKey) []mad.PKey {
	for len(keys) > 0 && keys[len(keys)-1] == 0 {
		keys = keys[:len(keys)-1]
	}
	return keys
}

// lane is the VL on which p sends what came in at the given port. A new device uses VL0 for all.
func (p *port) lane(in *port, sl mad.SL) int {
	if p.slToVL == nil {
		return 0
	}
	return int(p.slToVL[in.num][sl])
}

func (f *Fabric) slToVLTable(r request) mad.Status {
	const everyOutput, everyInput = 1 << 16, 1 << 17
	in, out := r.target(r.Modifier>>8&0xff), r.target(r.Modifier&0xff)
	if in == nil || out == nil {
		return f.reject(r, "it has no way from port %d to port %d", r.Modifier>>8&0xff, r.Modifier&0xff)
	}
	if !r.set {
		if clear(r.data); out.slToVL != nil {
			out.slToVL[in.num].Encode(r.data)
		}
		return mad.StatusOK
	}
	var table mad.SLToVLTable
	table.Decode(r.data)
	for i := range r.node.ports {
		p := &r.node.ports[i]
		if p != out && (r.Modifier&everyOutput == 0 || !r.node.isSwitch()) {
			continue
		}
		if p.slToVL == nil {
			p.slToVL = make([]mad.SLToVLTable, len(r.node.ports))
		}
		for from := range p.slToVL {
			if from == int(in.num) || r.Modifier&everyInput != 0 {
				p.slToVL[from] = table
			}
		}
	}
	return mad.StatusOK
}

func (f *Fabric) arbitrationTable(r request) mad.Status {
	p, index := r.target(r.Modifier&0xffff), uint16(r.Modifier>>16)
	if p == nil || p.isBase() || index != mad.VLArbitrationLow && index != mad.VLArbitrationHigh {
		return f.reject(r, "it has no block %d on port %d", index, r.Modifier&0xffff)
	}
	clear(r.data[2*arbitrationCap:])
	return r.exchange(blockID{mad.AttrVLArbitration, index, p.num})
}

func (f *Fabric) guidInfo(r request) mad.Status {
	p := r.in.end()
	if uint64(r.Modifier)*mad.GUIDBlockSize >= uint64(p.info.GUIDCap) {
		return f.reject(r, "block %d is beyond its %d GUIDs", r.Modifier, p.info.GUIDCap)
	}
	status := r.exchange(blockID{mad.AttrGUIDInfo, uint16(r.Modifier), p.num})
	for i := range uint8(mad.GUIDBlockSize) {
		binary.BigEndian.PutUint64(r.data[8*i:], uint64(p.alias(uint8(r.Modifier)*mad.GUIDBlockSize+i)))
	}
	return status
}

// alias is an entry of the port's GUID table. The first cannot be written.
func (p *port) alias(index uint8) mad.GUID {
	if index == 0 {
		return p.guid
	}
	held := p.node.blocks[blockID{mad.AttrGUIDInfo, uint16(index / mad.GUIDBlockSize), p.num}]
	if held == nil || index >= p.info.GUIDCap {
		return 0
	}
	return mad.GUID(binary.BigEndian.Uint64(held[index%mad.GUIDBlockSize*8:]))
}
