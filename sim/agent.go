package sim

import (
	"time"

	"github.com/weft-fabric/weft/transport/mad"
)

// request is a MAD in the hands of a device's agent.
type request struct {
	*packet
	Attribute mad.Attribute // the packet's, or those of a part of it
	Modifier  uint32

	node *node
	data []byte
	set  bool
}

// enqueue gives a packet to the agent of the node that it reached. VL15 has
// no flow control, so a full queue drops it.
func (f *Fabric) enqueue(p *packet) {
	n := p.in.node
	if p.Class.IsSMP() {
		if depth := f.options.QueueDepth; depth > 0 && n.queued >= depth {
			p.in.count(mad.VL15Dropped, 1)
			f.drop(p, &f.counters.Overflowed)
			return
		}
		n.queued++
	}
	p.resets = n.resets
	var wait time.Duration
	if f.options.Latency > 0 {
		now := f.loop.Now()
		wait = max(n.busyUntil.Sub(now), 0) + f.options.Latency
		n.busyUntil = now.Add(wait)
	}
	f.after(wait, p.serve)
}

func (f *Fabric) serve(p *packet) {
	n := p.in.node
	if p.Class.IsSMP() {
		n.queued--
	}
	switch {
	case n.dead || p.resets != n.resets || n.silent || !f.speaks(p):
		f.drop(p, &f.counters.Unheard)
	case !f.unlock(p):
		f.drop(p, f.refuse(p, p.in.end(), mad.TrapBadMKey, &p.in.end().info.MKeyViolations))
	case p.Method == mad.TrapRepress:
		f.repress(p.in.end(), p.TID)
		f.release(p)
	case p.ClassVersion != p.Dialect().Version(p.Class):
		f.respond(p, mad.StatusBadVersion)
	default:
		f.answer(p)
	}
}

// speaks reports whether the devices can read a packet.
func (f *Fabric) speaks(p *packet) bool {
	if p.Dialect() == mad.OmniPath {
		return f.dialect == mad.OmniPath && len(p.mad) <= mad.MaxSize
	}
	return p.BaseVersion == mad.BaseVersion && len(p.mad) == mad.Size
}

// unlock checks a request's M_Key, and runs the lease that a wrong one starts.
func (f *Fabric) unlock(p *packet) bool {
	at := p.in.end()
	if at.info.MKey == 0 || !p.Class.IsSMP() {
		return true
	}
	h := at.hosted()
	if !h.leaseEnd.IsZero() && !f.loop.Now().Before(h.leaseEnd) {
		at.info.MKeyProtectBits, h.leaseEnd = 0, time.Time{}
	}
	switch {
	case mad.SMP(p.mad).MKey() == at.info.MKey:
		h.leaseEnd = time.Time{}
		return true
	case p.Method == mad.Get && at.info.MKeyProtectBits < 2:
		return true
	case h.leaseEnd.IsZero() && at.info.MKeyLeasePeriod != 0:
		h.leaseEnd = f.loop.Now().Add(time.Duration(at.info.MKeyLeasePeriod) * time.Second)
	}
	return false
}

func (f *Fabric) answer(p *packet) {
	r := request{packet: p, Attribute: p.Attribute, Modifier: p.Modifier, node: p.in.node, set: p.Method == mad.Set}
	handle := f.handle
	switch {
	case p.Class.IsSMP() && f.dialect == mad.OmniPath:
		handle, r.data = f.handleSTL, mad.SMP(p.mad).Data()
	case p.Class.IsSMP():
		r.data = mad.SMP(p.mad).Data()
	case p.Dialect() == mad.OmniPath:
		handle, r.data = f.stlService, p.mad[mad.HeaderSize:]
	default:
		handle, r.data = f.service, p.mad[mad.PerfDataOffset:]
	}
	if r.set {
		f.counters.Sets++
	} else {
		f.counters.Gets++
	}
	var status mad.Status
	if r.set && r.node.ignoresSets {
		f.counters.Ignored++
		r.set = false
	} else {
		status = handle(r)
	}
	write := Write{Node: r.node.label, Attribute: p.Attribute, Modifier: p.Modifier, From: p.origin}
	applied := r.set && status == mad.StatusOK && p.Class.IsSMP()
	f.respond(p, status)
	if applied && f.onSet != nil {
		f.onSet(write)
	}
}

// handle carries out a request, and leaves in its data what the device then holds.
func (f *Fabric) handle(r request) mad.Status {
	switch r.Attribute {
	case mad.AttrNodeInfo, mad.AttrNodeDescription:
		return f.identify(r)
	case mad.AttrPortInfo:
		return f.portInfo(r)
	case mad.AttrPKeyTable:
		return f.pkeyTable(r)
	case mad.AttrSLToVLTable:
		return f.slToVLTable(r)
	case mad.AttrVLArbitration:
		return f.arbitrationTable(r)
	case mad.AttrGUIDInfo:
		return f.guidInfo(r)
	case mad.AttrLEDInfo:
		return r.exchange(blockID{attribute: mad.AttrLEDInfo})
	}
	if r.node.isSwitch() {
		switch r.Attribute {
		case mad.AttrSwitchInfo:
			return f.switchInfo(r)
		case mad.AttrLFT:
			return f.linearTable(r)
		case mad.AttrRegister:
			return f.register(r)
		case mad.AttrMFT:
			return f.multicastTable(r)
		}
	}
	return mad.StatusBadAttribute
}

// reject refuses a request. Asking is harmless, so only a Set is held against its sender.
func (f *Fabric) reject(r request, format string, args ...any) mad.Status {
	if r.set {
		f.violate(r.in.end(), "refused a Set of %v: "+format, append([]any{r.Attribute}, args...)...)
	}
	return mad.StatusBadValue
}

// target is the port that a request is about. An adapter answers for the port that was asked.
func (r request) target(num uint32) *port {
	if r.node.isSwitch() {
		return r.node.port(num)
	}
	return r.in
}

func (f *Fabric) identify(r request) mad.Status {
	if r.set {
		f.violate(r.in.end(), "refused a Set of %v, which is read-only", r.Attribute)
		return mad.StatusBadAttribute
	}
	clear(r.data)
	info := r.in.nodeInfo()
	if r.node.lie != nil {
		info = r.node.forged(info)
	}
	switch {
	case r.Attribute == mad.AttrNodeDescription:
		copy(r.data, r.node.name)
	case r.Dialect() == mad.OmniPath:
		info.EncodeSTL(r.data)
	default:
		info.Encode(r.data)
	}
	return mad.StatusOK
}

func (p *port) nodeInfo() mad.NodeInfo {
	n, version := p.node, uint8(mad.BaseVersion)
	if n.stl != nil {
		version = mad.STLVersion
	}
	return mad.NodeInfo{
		BaseVersion: version, ClassVersion: version, Type: n.Type, NumPorts: n.NumPorts, LocalPortNum: p.num,
		PartitionCap: n.PartitionCap, DeviceID: n.DeviceID, Revision: n.Revision, VendorID: n.VendorID,
		SystemImageGUID: n.SystemGUID, NodeGUID: n.guid, PortGUID: p.end().guid,
	}
}

func (f *Fabric) switchInfo(r request) (status mad.Status) {
	if r.set {
		var want mad.SwitchInfo
		want.Decode(r.data)
		status = f.setSwitchInfo(r, &want)
	}
	clear(r.data)
	r.node.switchInfo.Encode(r.data)
	return status
}

func (f *Fabric) setSwitchInfo(r request, want *mad.SwitchInfo) mad.Status {
	held, top := &r.node.switchInfo, want.MulticastFDBTop
	if uint32(want.LinearFDBTop) >= held.LinearFDBCap {
		return f.reject(r, "LinearFDBTop %d is beyond its %d entries", want.LinearFDBTop, held.LinearFDBCap)
	}
	if top != 0 && (top < mad.MinMulticastLID-1 || top >= mad.MinMulticastLID+mad.LID(held.MulticastFDBCap)) {
		return f.reject(r, "MulticastFDBTop 0x%x is outside its %d entries", top, held.MulticastFDBCap)
	}
	held.LinearFDBTop, held.MulticastFDBTop, held.LifeTimeValue = want.LinearFDBTop, top, want.LifeTimeValue
	held.DefaultPort = want.DefaultPort
	held.DefaultMulticastPrimaryPort = want.DefaultMulticastPrimaryPort
	held.DefaultMulticastNotPrimaryPort = want.DefaultMulticastNotPrimaryPort
	held.PortStateChange = held.PortStateChange && !want.PortStateChange
	return mad.StatusOK
}
