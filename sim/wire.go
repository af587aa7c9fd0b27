package sim

import (
	"slices"

	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// The functions here move a packet, in no time, and leave in p.in the port at
// which it arrived. If it does not, they return the counter that says why.

// packetHeaders is what a data counter sees of a packet besides its MAD, in bytes.
const packetHeaders = 32

// linkErrors makes a port lose some of the MADs that enter it.
type linkErrors struct {
	chance    float64
	attribute mad.Attribute // zero for all
}

func (f *Fabric) carry(p *packet, from *port) (dropped *uint64) {
	p.in = from
	switch {
	case from.node.dead:
		return &f.counters.Unroutable
	case p.Class.IsSMP() != (p.destinationQP == 0):
		f.violate(from, "sent a MAD of class 0x%02x to QP %d", uint8(p.Class), p.destinationQP)
		return &f.counters.Refused
	case p.Class == mad.ClassSubnDirected && p.Returning:
		dropped = f.retrace(p)
	case p.Class == mad.ClassSubnDirected:
		dropped = f.direct(p)
	default:
		dropped = f.forward(p)
	}
	switch {
	case dropped != nil:
		return dropped
	case p.in != from && len(p.mad) <= p.Dialect().MaxSize() && f.chance(f.options.Loss): // RMPP repairs its own losses
		return &f.counters.Lost
	case !p.Class.IsSMP():
		return f.admit(p, from)
	case f.dialect == mad.OmniPath:
		return f.admitSMP(p, from)
	}
	return nil
}

// cross takes a packet out of the node where it is, and over the link at the given port.
func (f *Fabric) cross(p *packet, num uint8) (dropped *uint64) {
	out := p.in.node.port(uint32(num))
	if out == nil || out.peer == nil {
		return &f.counters.Unroutable
	}
	if out.stl != nil {
		if dropped := f.guard(p, out); dropped != nil {
			return dropped
		}
	}
	if !p.Class.IsSMP() {
		if dropped := f.passData(p, out); dropped != nil {
			return dropped
		}
	}
	p.in = out.peer
	words := uint64(len(p.mad)+packetHeaders) / 4
	out.count(mad.XmitPackets, 1)
	out.count(mad.XmitData, words)
	p.in.count(mad.RcvPackets, 1)
	p.in.count(mad.RcvData, words)
	if e := p.in.errors; e != nil && (e.attribute == 0 || e.attribute == p.Attribute) && f.chance(e.chance) {
		p.in.count(mad.RcvErrors, 1)
		return &f.counters.Lost
	}
	return nil
}

// direct follows a directed route, which may begin at a switch reached by LID.
func (f *Fabric) direct(p *packet) (dropped *uint64) {
	smp, start := mad.SMP(p.mad), p.in
	source, destination := smp.DrLIDs()
	switch {
	case destination != mad.PermissiveLID, source == mad.PermissiveLID && p.destination != mad.PermissiveLID:
		return &f.counters.Unroutable
	case source != mad.PermissiveLID:
		if dropped := f.forward(p); dropped != nil {
			return dropped
		}
	}
	p.source = mad.PermissiveLID
	back := smp.ReturnPath()
	for hop, num := range smp.InitialPath() {
		if !p.in.node.isSwitch() && (hop > 0 || p.in != start) {
			return &f.counters.Unroutable
		}
		if dropped := f.cross(p, num); dropped != nil {
			return dropped
		}
		back[hop] = p.in.num
	}
	p.HopPointer = p.HopCount + 1
	p.Encode(p.mad)
	return nil
}

// retrace takes a response back along its return path.
func (f *Fabric) retrace(p *packet) (dropped *uint64) {
	smp, start := mad.SMP(p.mad), p.in
	p.source = mad.PermissiveLID
	for _, num := range slices.Backward(smp.ReturnPath()) {
		if !p.in.node.isSwitch() && (p.in != start || num != start.num) {
			return &f.counters.Unroutable
		}
		if dropped := f.cross(p, num); dropped != nil {
			return dropped
		}
	}
	p.HopPointer = 0
	p.Encode(p.mad)
	if source, _ := smp.DrLIDs(); source != mad.PermissiveLID {
		p.in, p.source, p.destination = p.in.end(), p.in.end().info.LID, source
		return f.forward(p)
	}
	return nil
}

// forward follows the switches' tables to a LID.
func (f *Fabric) forward(p *packet) (dropped *uint64) {
	if p.in.hasLID(p.destination) {
		return nil
	}
	if !p.in.node.isSwitch() {
		dropped = f.cross(p, p.in.num)
	}
	for hops := 0; dropped == nil && p.in.node.isSwitch(); hops++ {
		if hops > f.switches {
			return &f.counters.Looped
		}
		out := p.in.node.route(p.destination)
		if stl := p.in.node.stl; stl != nil && stl.AdaptiveRouting.Enable && !p.Class.IsSMP() {
			exits := p.in.node.exits(p.destination)
			out = exits[f.loop.Rand().IntN(len(exits))]
		}
		if out == 0 {
			break
		}
		dropped = f.cross(p, out)
	}
	if dropped == nil && !p.in.end().hasLID(p.destination) {
		return &f.counters.Unroutable
	}
	if dropped == nil && p.refusesLIDs() {
		return &f.counters.Unheard
	}
	return dropped
}

// passData makes the checks that SMPs are spared on a link.
func (f *Fabric) passData(p *packet, out *port) (dropped *uint64) {
	if out.info.State != mad.PortActive || out.peer.info.State != mad.PortActive {
		return &f.counters.Unroutable
	}
	if out.stl != nil {
		if p.sc = out.channel(p.in, p.sl, p.sc); !out.carries(p.sc) {
			out.count(mad.XmitDiscards, 1)
			return &f.counters.Refused
		}
	} else if out.lane(p.in, p.sl) >= min(out.info.OperationalVLs, out.peer.info.OperationalVLs).Count() {
		return &f.counters.Refused
	}
	return f.enforce(p, out)
}

// enforce makes the P_Key checks of the switch ports at either end of a link.
func (f *Fabric) enforce(p *packet, out *port) (dropped *uint64) {
	switch {
	case out.info.PartitionEnforcementOutbound && !out.inPartition(p.pkey):
		return f.refuse(p, out, mad.TrapSwitchBadPKey, &out.info.PKeyViolations)
	case out.peer.info.PartitionEnforcementInbound && !out.peer.inPartition(p.pkey):
		return f.refuse(p, out.peer, mad.TrapSwitchBadPKey, &out.peer.info.PKeyViolations)
	}
	return nil
}

func (p *port) inPartition(key mad.PKey) bool {
	return slices.ContainsFunc(p.pkeys, (key | mad.FullMember).Admits)
}

// admit makes an end port's checks on a packet that is no SMP.
func (f *Fabric) admit(p *packet, from *port) (dropped *uint64) {
	at := p.in.end()
	if from.info.State != mad.PortActive || at.info.State != mad.PortActive {
		return &f.counters.Unroutable
	}
	index := slices.IndexFunc(at.pkeys, p.pkey.Admits)
	if index < 0 {
		return f.refuse(p, at, mad.TrapBadPKey, &at.info.PKeyViolations)
	}
	if at.stl != nil {
		if exact := at.managementIndex(p.pkey); exact >= 0 {
			index = exact
		}
		if at != from {
			p.sl = mad.SL(at.stl.SCToSL[p.sc])
		}
	}
	p.pkeyIndex = uint16(index)
	if p.destinationQP == 1 && p.qkey != transport.GSIQKey {
		f.violate(from, "sent to QP 1 of LID %d with Q_Key 0x%08x", p.destination, p.qkey)
		return f.refuse(p, at, mad.TrapBadQKey, &at.info.QKeyViolations)
	}
	if !p.grh.Present {
		return nil
	}
	for p.grh.GIDIndex = 0; p.grh.GIDIndex < at.info.GUIDCap; p.grh.GIDIndex++ {
		if guid := p.grh.GID.GUID(); guid != 0 && at.alias(p.grh.GIDIndex) == guid {
			return nil
		}
	}
	return &f.counters.Refused
}

// refuse counts and reports a packet with a bad key.
func (f *Fabric) refuse(p *packet, at *port, number mad.TrapNumber, violations *uint16) (dropped *uint64) {
	*violations = max(*violations+1, *violations)
	f.raise(at.end(), number, mad.TrapDetails{
		LID: p.source, DestinationLID: p.destination, Port: at.num, PKey: p.pkey, QKey: p.qkey, SL: p.sl,
		QP: p.sourceQP, DestinationQP: p.destinationQP, GID: p.sourceGID, DestinationGID: p.grh.GID,
		Method: p.Method, Attribute: p.Attribute, Modifier: p.Modifier,
	})
	return &f.counters.Refused
}
