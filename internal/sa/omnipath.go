package sa

import (
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// CauseQuarantined is the cause of the problem that a switch's port has while the node behind it lies about itself.
const CauseQuarantined = "quarantined"

// stlLookups serve the records that only Omni-Path has.
var stlLookups = map[mad.Attribute]func(*Query){
	mad.AttrSLToSCRecord:          func(q *Query) { q.levelMaps(mad.AttrSLToSC) },
	mad.AttrSCToSLRecord:          func(q *Query) { q.levelMaps(mad.AttrSCToSL) },
	mad.AttrSCToSCRecord:          func(q *Query) { q.portTables(mad.AttrSCToSC) },
	mad.AttrSCToVLtRecord:         func(q *Query) { q.portTables(mad.AttrSCToVLt) },
	mad.AttrSCToVLntRecord:        func(q *Query) { q.portTables(mad.AttrSCToVLnt) },
	mad.AttrSCToVLrRecord:         func(q *Query) { q.portTables(mad.AttrSCToVLr) },
	mad.AttrVLArbitrationRecord:   func(q *Query) { q.portTables(mad.AttrVLArbitration) },
	mad.AttrBufferControlRecord:   func(q *Query) { q.portTables(mad.AttrBufferControl) },
	mad.AttrPortGroupFTRecord:     (*Query).linearTables,
	mad.AttrPortGroupRecord:       (*Query).portGroups,
	mad.AttrCableInfoRecord:       (*Query).cables,
	mad.AttrVFInfoRecord:          (*Query).virtualFabrics,
	mad.AttrFabricInfoRecord:      (*Query).fabricInfo,
	mad.AttrQuarantinedNodeRecord: (*Query).quarantined,

	mad.AttrCongestionInfoRecord:       none,
	mad.AttrSwitchCongestionRecord:     none,
	mad.AttrSwitchPortCongestionRecord: none,
	mad.AttrHFICongestionRecord:        none,
	mad.AttrHFICongestionTableRecord:   none,
	mad.AttrDeviceGroupMemberRecord:    none,
	mad.AttrDeviceGroupNameRecord:      none,
	mad.AttrDeviceTreeRecord:           none,
	mad.AttrSwitchCostRecord:           none,
}

// none serves a record of a feature that Weft lacks. Tools go on after an empty table, and stop at an error.
func none(*Query) {}

// emitTable passes an attribute of o's device on as it is.
func (q *Query) emitTable(o owner, r mad.TableRecord, attribute mad.Attribute, modifier uint32) {
	if r.LID, r.Data = o.LID, q.read(o.End, attribute, modifier); r.Data != nil {
		q.emit(&r)
	}
}

func (q *Query) levelMaps(attribute mad.Attribute) {
	for o := range q.owners(template[mad.TableRecord](q).LID) {
		q.emitTable(o, mad.TableRecord{}, attribute, 0)
	}
}

// portTables serves what each port has one of, or one for each section or egress port.
func (q *Query) portTables(attribute mad.Attribute) {
	want := template[mad.TableRecord](q)
	q.matchPorts(want.LID, mad.TablePort)
	for o := range q.owners(want.LID) {
		if attribute == mad.AttrSCToVLr {
			if _, info, _ := q.portInfo(o, o.End.Port); !info.Capabilities3.Has(mad.CapVLr) {
				continue
			}
		}
		for port := range q.portsInUse(o, mad.TablePort, want.Port) {
			switch r := (mad.TableRecord{Port: port}); {
			case port == 0 && attribute != mad.AttrSCToVLt && attribute != mad.AttrSCToVLr:
			case attribute == mad.AttrSCToSC:
				for r.Index = range q.portsInUse(o, mad.TableIndex, want.Index) {
					if o.node.IsSwitch() && r.Index != 0 {
						q.emitTable(o, r, attribute, mad.SCToSCModifier(port, r.Index, 1))
					}
				}
			case attribute == mad.AttrVLArbitration:
				for section := range mad.SectionMatrix + 1 {
					if r.Index = uint8(section); !q.has(mad.TableIndex) || r.Index == want.Index {
						q.emitTable(o, r, attribute, mad.STLVLArbitrationModifier(port, 1, section))
					}
				}
			default:
				q.emitTable(o, r, attribute, mad.STLPorts(port, 1))
			}
		}
	}
}

func (q *Query) portGroups() {
	q.match(mad.RecordLID)
	for o := range q.owners(template[mad.PortGroupRecord](q).LID) {
		for block := range mad.Blocks(len(o.node.PortGroups.Masks), mad.PortMaskBlockSize) {
			r := mad.PortGroupRecord{LID: o.LID, Block: uint8(block)}
			copy(r.Masks[:], o.node.PortGroups.Masks[block*mad.PortMaskBlockSize:])
			q.emit(&r)
		}
	}
}

// cables gives the page that identifies a cable, or a part of it.
func (q *Query) cables() {
	want := template[mad.CableInfoRecord](q)
	first, end := int(want.Address), int(want.Address)+int(want.Last)+1
	if !q.has(mad.CableInfoExtent) {
		q.fail(mad.StatusInsufficientComponents)
	} else if first < mad.CablePageSize || end > 2*mad.CablePageSize {
		q.fail(mad.StatusRequestInvalid)
	}
	for o := range q.owners(want.LID) {
		for port := range q.portsInUse(o, mad.CableInfoPort, want.Port) {
			if _, info, _ := q.portInfo(o, port); port == 0 || info.PortType != mad.PortTypeStandard {
				continue
			}
			for at := first; at < end; at += mad.DataSize {
				length := min(end-at, mad.DataSize)
				if data := q.read(o.End, mad.AttrCableInfo, mad.CableInfoModifier(port, at, length)); data != nil {
					r := mad.CableInfoRecord{LID: o.LID, Port: port, Last: uint8(length - 1), Address: uint16(at), PortType: mad.PortTypeStandard}
					copy(r.Data[:length], data)
					q.emit(&r)
				}
			}
		}
	}
}

// trace lists the nodes that a path passes, both ends included.
func (q *Query) trace() {
	var want mad.PathRecord
	want.Decode(q.data)
	if q.header.Mask&(mad.PathSGID|mad.PathSLID) == 0 || q.header.Mask&(mad.PathDGID|mad.PathDLID) == 0 {
		q.fail(mad.StatusInsufficientComponents)
		return
	}
	q.ends = q.ends[:0]
	from := q.pathEnds(mad.PathSGID, mad.PathSLID, want.SGID, want.SLID)
	to := q.pathEnds(mad.PathDGID, mad.PathDLID, want.DGID, want.DLID)
	if len(from) == 0 || len(to) == 0 {
		return
	}
	exits, err := q.f.Route(from[0].End, to[0].first)
	if err != nil {
		return
	}
	entry := from[0].End
	for _, exit := range append(exits, to[0].End) {
		n := q.f.Node(exit.Node)
		r := mad.TraceRecord{Generation: 0xff, Type: n.Type, Node: n.GUID, Chassis: n.SystemGUID}
		if n.IsSwitch() {
			r.EntryPort, r.ExitPort = entry.Port, exit.Port
		} else {
			r.EntryPortID = q.f.Port(exit).GUID
		}
		q.emit(&r)
		entry = q.f.Port(exit).Peer
	}
}

// virtualFabrics shows each partition as one, with the level that a path within it gets.
func (q *Query) virtualFabrics() {
	want, p := template[mad.VFInfoRecord](q), q.options.policy
	q.match(mad.VFInfoPKey)
	_, own, _ := q.portInfo(q.owner(q.end), q.end.Port)
	for i, part := range p.Partitions {
		key := mad.PKey(part.PKey)
		r := mad.VFInfoRecord{
			Index: uint16(i), PKey: key, Name: mad.NewName(part.Name), RoutingSLs: 1, QoS: p.QoS != nil,
			HOQLife:   own.TransmitQueues[0].HOQLife,
			ServiceID: given(q.header.Mask, mad.VFInfoServiceID, want.ServiceID), MGID: given(q.header.Mask, mad.VFInfoMGID, want.MGID),
			Secured: part.PKey == policy.Default || slices.ContainsFunc(part.Members, func(g policy.Grant) bool { return g.As == policy.Limited }),
		}
		if !r.Secured {
			r.PKey |= mad.FullMember
		}
		path := policy.Path{From: q.end, To: q.end, PKey: key, Service: r.ServiceID, Mask: given(q.header.Mask, mad.VFInfoServiceID, mad.PathServiceID)}
		level, allowed := p.Level(q.f, path)
		if level != nil {
			r.SL, r.MTU, r.Rate = *level.SL, level.MTU, mad.Rate(level.Rate)
		}
		if g := q.f.Group(r.MGID); g != nil && g.PKey.Partition() != key.Partition() {
			continue
		}
		if allowed && q.within(key) && (!q.has(mad.VFInfoPKey) || want.PKey.Partition() == key.Partition()) {
			q.emit(&r)
		}
	}
}

func (q *Query) fabricInfo() {
	if !q.mayScan() {
		return
	}
	census := q.f.Census()
	r := mad.FabricInfoRecord{HFIs: uint32(census.Adapters), Switches: uint32(census.Switches)}
	sort := func(betweenSwitches bool) *mad.LinkCounts {
		if betweenSwitches {
			return &r.ISLs
		}
		return &r.HFILinks
	}
	for a, b := range q.f.Links() {
		m, n := q.f.Node(a.Node), q.f.Node(b.Node)
		counts := sort(m.IsSwitch() && n.IsSwitch())
		if m.SystemGUID == n.SystemGUID {
			counts.Internal++
		} else {
			counts.External++
		}
		if !q.f.Active(a) {
			counts.Omitted++
		} else if q.degraded(a, b) {
			counts.Degraded++
		}
	}
	for _, at := range q.beforeLiars() {
		_, info, _ := q.portInfo(q.owner(at), at.Port)
		counts := sort(info.NeighborNodeType == mad.NeighborSwitch)
		counts.External++
		counts.Omitted++
	}
	q.emit(&r)
}

// degraded reports whether a link runs below the best that both ends have enabled.
func (q *Query) degraded(a, b fabric.End) bool {
	_, near, _ := q.portInfo(q.owner(a), a.Port)
	_, far, _ := q.portInfo(q.owner(b), b.Port)
	width, speed := (near.LinkWidthEnabled & far.LinkWidthEnabled).Widest().STL(), (near.LinkSpeedEnabled & far.LinkSpeedEnabled).Fastest().STL()
	return min(near.LinkWidthDowngradeTxActive, near.LinkWidthDowngradeRxActive, far.LinkWidthDowngradeTxActive, far.LinkWidthDowngradeRxActive) < width ||
		near.LinkSpeedActive < speed
}

// beforeLiars lists the ports whose neighbour was kept out of the model.
func (q *Query) beforeLiars() (ports []fabric.End) {
	for _, p := range q.f.Problems() {
		if at, err := q.f.Find(p.Port); err == nil && p.Cause == CauseQuarantined {
			ports = append(ports, at)
		}
	}
	return ports
}

// quarantined tells of nodes that are in no partition, so only those who oversee the fabric hear.
func (q *Query) quarantined() {
	if !q.oversees && !q.privileged || !q.mayScan() {
		return
	}
	record := func(at fabric.End) mad.QuarantinedNodeRecord {
		o := q.owner(at)
		_, info, _ := q.portInfo(o, at.Port)
		return mad.QuarantinedNodeRecord{TrustedLID: o.LID, TrustedPort: at.Port, TrustedNode: o.node.GUID, Neighbour: info.NeighborNodeGUID}
	}
	for _, at := range q.beforeLiars() {
		r := record(at)
		r.Reasons = mad.QuarantineSpoof
		q.emit(&r)
	}
	for _, hold := range q.f.Holds() {
		if at, err := q.f.Find(hold.Port); err == nil && hold.Action == events.Quarantine && q.f.Port(at).Peer.Valid() {
			r, far := record(at), q.owner(q.f.Port(at).Peer)
			r.Description, r.Info = mad.NewName(far.node.Description()), q.nodeInfo(far)
			q.emit(&r)
		}
	}
}
