package sim

import (
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// handleSTL carries out an SMP on an Omni-Path device, and gives the packet the length of its response.
func (f *Fabric) handleSTL(r request) mad.Status {
	switch {
	case r.Dialect() == mad.InfiniBand && r.Attribute == mad.AttrNodeInfo:
		return f.identify(r) // by which a program learns what kind of port it has
	case r.Dialect() == mad.InfiniBand:
		return mad.StatusBadAttribute
	case r.Attribute == mad.AttrAggregate:
		return f.aggregate(r)
	}
	if size := mad.STLDataSize(r.Attribute, r.Modifier); size <= mad.OmniPath.DataRoom(r.Class) && (!r.set || size <= len(r.data)) {
		r.data = r.resize(mad.OmniPath.DataOffset(r.Class), size)
	}
	return f.stlAttribute(r)
}

// resize makes the data that starts at offset so long, and returns it.
func (p *packet) resize(offset, size int) []byte {
	p.mad = append(p.mad, make([]byte, max(offset+size-len(p.mad), 0))...)[:offset+size]
	return p.mad[offset:]
}

// aggregate carries out segments until one fails.
func (f *Fabric) aggregate(r request) mad.Status {
	count, size := int(uint8(r.Modifier)), 0
	if count == 0 || count > mad.MaxSegments {
		return f.reject(r, "it cannot have %d segments", count)
	}
	if !r.set { // which may leave out the room for its last answer
		r.data = r.resize(mad.OmniPath.DataOffset(r.Class), mad.OmniPath.DataRoom(r.Class))
	}
	for s := range mad.Segments(r.data, r.Modifier) {
		part := r
		part.Attribute, part.Modifier, part.data = s.Attribute(), s.Modifier(), s.Data()
		if status := f.stlAttribute(part); status != mad.StatusOK {
			s.Fail()
			return status
		}
		count, size = count-1, size+len(s)
	}
	if count > 0 {
		return f.reject(r, "it ends %d segments early", count)
	}
	r.resize(mad.OmniPath.DataOffset(r.Class), size)
	return mad.StatusOK
}

func (f *Fabric) stlAttribute(r request) mad.Status {
	handle := r.node.stlHandler(r.Attribute)
	if handle == nil {
		return mad.StatusBadAttribute
	}
	size := mad.STLDataSize(r.Attribute, r.Modifier)
	if size == 0 || size > len(r.data) {
		return f.reject(r, "modifier %#x calls for %d bytes, and there is room for %d", r.Modifier, size, len(r.data))
	}
	if !r.set {
		clear(r.data)
	}
	r.data = r.data[:size]
	return handle(f, r)
}

func (n *node) stlHandler(a mad.Attribute) func(*Fabric, request) mad.Status {
	switch a {
	case mad.AttrNodeInfo, mad.AttrNodeDescription:
		return (*Fabric).identify
	case mad.AttrPortInfo, mad.AttrPortStateInfo, mad.AttrLEDInfo, mad.AttrSCToVLt, mad.AttrSCToVLnt, mad.AttrSCToVLr,
		mad.AttrVLArbitration, mad.AttrBufferControl:
		return (*Fabric).portAttribute
	case mad.AttrPKeyTable:
		return (*Fabric).stlPKeyTable
	case mad.AttrSLToSC, mad.AttrSCToSL:
		return (*Fabric).levelMap
	case mad.AttrCableInfo:
		return (*Fabric).cableInfo
	case mad.AttrCongestionInfo, mad.AttrSwitchCongestionSetting, mad.AttrHFICongestionSetting, mad.AttrHFICongestionTable:
		return (*Fabric).congestion
	}
	if n.isSwitch() {
		switch a {
		case mad.AttrSwitchInfo:
			return (*Fabric).stlSwitchInfo
		case mad.AttrLFT, mad.AttrMFT, mad.AttrPortGroupFT, mad.AttrPortGroupTable:
			return (*Fabric).switchTable
		case mad.AttrSCToSC:
			return (*Fabric).channelMap
		}
	}
	return nil
}

// each hands do the parts of a request's data, for the ports or blocks from first on. With all, a
// Set repeats its last part up to limit. It goes on after a failure, and returns the last one.
func (f *Fabric) each(r request, first, limit int, all bool, do func(part request, index int) mad.Status) (status mad.Status) {
	count := mad.STLCount(r.Modifier)
	if first+count > limit || all && !r.set {
		return f.reject(r, "modifier %#x reaches beyond its %d ports or blocks", r.Modifier, limit)
	}
	data, size := r.data, len(r.data)/count
	var repeated []byte
	if all {
		repeated = slices.Clone(data[len(data)-size:])
	} else {
		limit = first + count
	}
	for i := range limit - first {
		if i < count {
			r.data = data[i*size:][:size]
		} else {
			r.data = slices.Clone(repeated)
		}
		if s := do(r, first+i); s != mad.StatusOK {
			status = s
		}
	}
	return status
}

// portAttribute serves what a modifier addresses by port. An HFI answers for the port that was asked.
func (f *Fabric) portAttribute(r request) mad.Status {
	first, limit := int(uint8(r.Modifier)), len(r.node.ports)
	if !r.node.isSwitch() {
		first, limit = int(r.in.num), int(r.in.num)+1
	}
	all := r.Modifier&mad.STLAllPorts != 0 && r.Attribute != mad.AttrPortStateInfo
	return f.each(r, first, limit, all, func(r request, num int) mad.Status {
		switch p := &r.node.ports[num]; r.Attribute {
		case mad.AttrPortInfo:
			return f.stlPortInfo(r, p)
		case mad.AttrPortStateInfo:
			return f.portStateInfo(r, p)
		case mad.AttrVLArbitration:
			return f.stlArbitration(r, p)
		case mad.AttrBufferControl:
			return f.bufferControl(r, p)
		case mad.AttrLEDInfo:
			led := mad.LEDInfo{On: p.stl.info.LEDEnabled}
			r.trade(&led)
			p.stl.info.LEDEnabled = led.On
			return mad.StatusOK
		default:
			return f.laneMap(r, p)
		}
	})
}

// trade writes or reads something that the device only stores.
func (r request) trade(held interface {
	Decode([]byte)
	Encode([]byte)
},
) {
	if r.set {
		held.Decode(r.data)
	}
	held.Encode(r.data)
}

func (f *Fabric) stlSwitchInfo(r request) (status mad.Status) {
	if held := r.node.stl; r.set {
		var want mad.STLSwitchInfo
		want.Decode(r.data)
		if want.RoutingModeEnabled&^held.RoutingModeSupported != 0 {
			return f.reject(r, "it has no routing mode %d", want.RoutingModeEnabled)
		}
		status = f.setSwitchInfo(r, &mad.SwitchInfo{
			LinearFDBTop: want.LinearFDBTop, MulticastFDBTop: want.MulticastFDBTop,
			LifeTimeValue: want.LifeTimeValue, PortStateChange: want.PortStateChange,
		})
		if status == mad.StatusOK {
			held.PortGroupTop, held.AdaptiveRouting = want.PortGroupTop, want.AdaptiveRouting
			held.MulticastMask, held.CollectiveMask = want.MulticastMask, want.CollectiveMask
		}
	}
	info := r.node.stlSwitchInfo()
	info.Encode(r.data)
	return status
}

// congestion keeps the settings of congestion control as they were last written. Nothing is ever congested.
func (f *Fabric) congestion(r request) mad.Status {
	const tableBlocks = 14
	switch n := r.node; {
	case r.Attribute == mad.AttrCongestionInfo && !r.set:
		r.data[2] = tableBlocks
	case r.Attribute == mad.AttrCongestionInfo, r.Attribute == mad.AttrSwitchCongestionSetting && !n.isSwitch():
		return mad.StatusBadAttribute
	case r.set:
		n.stl.congestion[r.Attribute] = slices.Clone(r.data)
	default:
		copy(r.data, n.stl.congestion[r.Attribute])
	}
	return mad.StatusOK
}

func (f *Fabric) cableInfo(r request) mad.Status {
	p, address, length := r.target(r.Modifier&0xff), int(r.Modifier>>19&0xfff), int(r.Modifier>>13&0x3f)+1
	switch {
	case r.set:
		return mad.StatusBadAttribute
	case p == nil || p.num == 0 || address/mad.CablePageSize != (address+length-1)/mad.CablePageSize:
		return mad.StatusBadValue
	case p.cable == nil || p.unplugged:
		return mad.StatusBadAttribute
	}
	memory := p.plug()
	copy(r.data[:length], memory[min(address, len(memory)):])
	if r.packet.Attribute != mad.AttrAggregate {
		r.resize(0, mad.OmniPath.SMPSize(r.Class, length)) // no more than was asked for, as from an HFI
	}
	return mad.StatusOK
}
