package sim

import (
	"fmt"

	"github.com/weft-fabric/weft/transport/mad"
)

// The agents that a device runs on QP1: performance management, and on a
// storage target, device management.

func (p *packet) forService() bool {
	isTarget := p.in.end().info.Capabilities.Has(mad.CapDeviceManagement)
	return p.destinationQP == 1 && (p.Class == mad.ClassPerf || p.Class == mad.ClassDevMgt && isTarget)
}

func (f *Fabric) service(r request) mad.Status {
	switch {
	case r.Attribute == mad.AttrClassPortInfo && !r.set:
		info := mad.ClassPortInfo{BaseVersion: mad.BaseVersion, ClassVersion: 1, RespTimeValue: 18}
		if r.Class == mad.ClassPerf {
			info.Capabilities = mad.PerfCapExtended | mad.PerfCapXmitWait
			if f.options.WideErrors {
				info.Capabilities2 = mad.PerfCap2WideErrors
			}
		}
		mad.EncodeRecord(r.data, &info)
		return mad.StatusOK
	case r.Class == mad.ClassPerf && r.Attribute == mad.AttrPortCounters:
		return r.portCounters()
	case r.Class == mad.ClassPerf && r.Attribute == mad.AttrPortCountersExtended:
		return r.extendedCounters(f.options.WideErrors)
	case r.Class == mad.ClassDevMgt && !r.set:
		return r.ioUnit()
	}
	return mad.StatusBadAttribute
}

// tally holds a port's counters, which never stick. PortCounters shows them as if they did.
type tally [mad.XmitWait + 1]uint64

func (p *port) count(c mad.Counter, n uint64) {
	if p.tally == nil {
		p.tally = new(tally)
	}
	p.tally[c] += n
}

// counted clears the selected counters of a port if the request is a Set, and returns them all.
func (r request) counted(num uint8, selected uint32) (*tally, mad.Status) {
	p := r.node.port(uint32(num))
	if p == nil {
		return new(tally), mad.StatusBadValue
	}
	p.count(0, 0)
	for c := range p.tally {
		if r.set && selected>>c&1 != 0 {
			p.tally[c] = 0
		}
	}
	return p.tally, mad.StatusOK
}

func (r request) portCounters() mad.Status {
	var counters mad.PortCounters
	counters.Decode(r.data)
	held, status := r.counted(counters.Port, counters.Select)
	for c, v := range held {
		counters.Values[c] = min(v, mad.Counter(c).Max())
	}
	counters.Encode(r.data)
	return status
}

func (r request) extendedCounters(wideErrors bool) mad.Status {
	var c mad.PortCountersExtended
	c.Decode(r.data)
	held, status := r.counted(c.Port, uint32(c.Select&15)<<mad.XmitData)
	clear(c.Values[:])
	if copy(c.Values[mad.XmitData:], held[mad.XmitData:mad.XmitWait]); wideErrors {
		copy(c.Values[:], held[:])
	}
	c.Values[mad.UnicastXmitPackets], c.Values[mad.UnicastRcvPackets] = held[mad.XmitPackets], held[mad.RcvPackets]
	c.Encode(r.data)
	return status
}

// SetCounter sets one of a port's performance counters.
func (f *Fabric) SetCounter(node mad.GUID, num uint8, c mad.Counter, value uint64) error {
	if c > mad.XmitWait {
		return fmt.Errorf("there is no counter %v", c)
	}
	return f.onPort(node, num, func(p *port) {
		p.count(c, 0)
		p.tally[c] = value
	})
}

// MakeTarget turns an adapter into an SRP storage target, which raises trap 144.
// Of its four slots, the first has a controller with one service, and the third one with five.
func (f *Fabric) MakeTarget(guid mad.GUID) error {
	if n := f.byLabel[guid]; n != nil && n.isSwitch() {
		return fmt.Errorf("%v is a switch: only an adapter can be a storage target", n.ref())
	}
	return f.onNode(guid, func(n *node) {
		n.eachPort(func(p *port) {
			p.info.Capabilities |= mad.CapDeviceManagement
			f.raise(p, mad.TrapLocalChange, p.changed())
		})
	})
}

// servicesIn is the number of services in a slot of a target.
func servicesIn(slot uint32) uint8 { return map[uint32]uint8{1: 1, 3: 5}[slot] }

func (r request) ioUnit() mad.Status {
	const slots = 4
	clear(r.data)
	switch r.Attribute {
	case mad.AttrIOUnitInfo:
		info := mad.IOUnitInfo{ChangeID: 1, MaxControllers: slots}
		for i := range uint32(len(info.Slots)) {
			if i >= slots {
				info.Slots[i] = mad.SlotAbsent
			} else if servicesIn(i+1) > 0 {
				info.Slots[i] = mad.SlotInstalled
			}
		}
		info.Encode(r.data)
		return mad.StatusOK
	case mad.AttrIOControllerProfile:
		return r.controllerProfile(r.Modifier)
	case mad.AttrServiceEntries:
		return r.serviceEntries(r.Modifier>>16, uint8(r.Modifier), uint8(r.Modifier>>8))
	}
	return mad.StatusBadAttribute
}

func (n *node) controllerGUID(slot uint32) mad.GUID { return n.guid ^ mad.GUID(slot-1)<<32 }

func (r request) controllerProfile(slot uint32) mad.Status {
	if servicesIn(slot) == 0 {
		return mad.StatusNoController
	}
	n := r.node
	profile := mad.IOControllerProfile{
		GUID: n.controllerGUID(slot), VendorID: n.VendorID, DeviceID: uint32(n.DeviceID), SubsystemVendorID: n.VendorID,
		IOClass: mad.SRPIOClass, IOSubclass: mad.SRPIOSubclass, Protocol: mad.SRPProtocol, ProtocolVersion: 1,
		SendDepth: 4095, RDMAReadDepth: 4, SendSize: 4148, RDMASize: 1 << 16, ServiceEntries: servicesIn(slot),
	}
	copy(profile.ID[:], fmt.Sprintf("Simulated SRP controller %d", slot))
	profile.Encode(r.data)
	return mad.StatusOK
}

func (r request) serviceEntries(slot uint32, first, last uint8) mad.Status {
	var entries mad.ServiceEntries
	if servicesIn(slot) == 0 {
		return mad.StatusNoController
	}
	if first > last || last >= servicesIn(slot) || int(last-first) >= len(entries) {
		return mad.StatusBadValue
	}
	for i := range last - first + 1 {
		entries[i].ID = uint64(r.node.controllerGUID(slot)) + uint64(first+i)
		copy(entries[i].Name[:], fmt.Sprintf("%s%016x", mad.SRPServicePrefix, entries[i].ID))
	}
	entries.Encode(r.data)
	return mad.StatusOK
}
