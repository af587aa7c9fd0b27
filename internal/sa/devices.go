package sa

import (
	"iter"
	"maps"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// owner is an end port with its node.
type owner struct {
	fabric.End
	*fabric.Port
	node *fabric.Node
}

func (q *Query) owner(end fabric.End) owner {
	n := q.f.Node(end.Node)
	if n.IsSwitch() {
		end.Port = 0
	}
	return owner{end, &n.Ports[end.Port], n}
}

// owners yields the end ports that the requester may see: the one that has lid
// if the query's first component counts, or else all, in order of GUID.
func (q *Query) owners(lid mad.LID) iter.Seq[owner] {
	if q.has(mad.RecordLID) {
		return q.among(q.f.ByLID(lid))
	}
	return q.everyone()
}

func (q *Query) everyone() iter.Seq[owner] {
	var ends []fabric.End
	if q.mayScan() {
		for _, n := range q.f.Sorted() {
			for num := range n.EndPorts() {
				ends = append(ends, n.End(num))
			}
		}
	}
	return q.among(ends...)
}

func (q *Query) among(ends ...fabric.End) iter.Seq[owner] {
	return func(yield func(owner) bool) {
		for _, end := range ends {
			if !end.Valid() || q.status != mad.StatusOK {
				return
			}
			if o := q.owner(end); o.LID != 0 && q.sees(o.Port) && !yield(o) {
				return
			}
		}
	}
}

// ports yields the ports that an end port answers for: all of a switch's, or
// the one wanted if that component counts; or an adapter's port itself.
func (q *Query) ports(o owner, component mad.Mask, wanted uint8) iter.Seq[uint8] {
	return func(yield func(uint8) bool) {
		if !o.node.IsSwitch() {
			yield(o.End.Port)
			return
		}
		for num := range o.node.NumPorts + 1 {
			if (!q.has(component) || num == wanted) && !yield(num) {
				return
			}
		}
	}
}

// portsInUse is ports, but on Omni-Path without those that have no link.
func (q *Query) portsInUse(o owner, component mad.Mask, wanted uint8) iter.Seq[uint8] {
	return func(yield func(uint8) bool) {
		for num := range q.ports(o, component, wanted) {
			if (num == 0 || !q.omniPath() || o.node.Ports[num].Peer.Valid()) && !yield(num) {
				return
			}
		}
	}
}

// matchPorts is match for records whose port numbers mean nothing to an adapter that is asked for by LID.
func (q *Query) matchPorts(lid mad.LID, numbers mad.Mask) {
	if n := q.f.Node(q.f.ByLID(lid).Node); !q.has(mad.RecordLID) || n == nil || n.IsSwitch() {
		numbers = 0
	}
	q.match(mad.RecordLID | numbers)
}

// template decodes the request's record.
func template[R any, P interface {
	*R
	mad.Record
}](q *Query) (r R) {
	q.typ.Decode(q.data, P(&r))
	return r
}

// fetch decodes an attribute of o's device into r, and reports whether it is at hand.
func (q *Query) fetch(o owner, attribute mad.Attribute, modifier uint32, r mad.Record) bool {
	data := q.read(o.End, attribute, modifier)
	mad.DecodeRecord(data, r)
	return data != nil
}

// portInfo returns a port's PortInfo in InfiniBand's words, and on Omni-Path in its own too. Neither has the M_Key.
func (q *Query) portInfo(o owner, port uint8) (info mad.PortInfo, stl mad.STLPortInfo, ok bool) {
	if !q.omniPath() {
		ok = q.fetch(o, mad.AttrPortInfo, uint32(port), &info)
	} else if ok = q.fetch(o, mad.AttrPortInfo, mad.STLPorts(port, 1), &stl) && stl.State > mad.PortDown; ok {
		info = stl.Common()
		info.Capabilities, info.MTUCap, info.NeighborMTU = stl.Capabilities, min(info.MTUCap, mad.MTU4096), min(info.NeighborMTU, mad.MTU4096)
	}
	info.MKey, info.ClientReregister, stl.MKey, stl.ClientReregister = 0, false, 0, false
	return info, stl, ok
}

// switchInfo is portInfo for SwitchInfo.
func (q *Query) switchInfo(o owner) (info mad.SwitchInfo, stl mad.STLSwitchInfo, ok bool) {
	if !q.omniPath() {
		ok = q.fetch(o, mad.AttrSwitchInfo, 0, &info)
	} else if ok = q.fetch(o, mad.AttrSwitchInfo, 0, &stl); ok {
		info = stl.Common()
	}
	return info, stl, ok
}

func (q *Query) nodes() {
	want := template[mad.NodeRecord](q)
	q.match(mad.RecordLID)
	owners := q.among(q.f.ByPortGUID(want.Info.PortGUID))
	if q.has(mad.RecordLID) || !q.has(q.component(mad.NodeRecordPortGUID, mad.STLNodeRecordPortGUID)) {
		owners = q.owners(want.LID)
	}
	for o := range owners {
		q.emit(&mad.NodeRecord{LID: o.LID, Description: mad.NewName(o.node.Description()), Info: q.nodeInfo(o)})
	}
}

func (q *Query) nodeInfo(o owner) mad.NodeInfo {
	n, versions := o.node, q.header.Dialect().NewHeader(mad.ClassSubnLID, 0, 0, 0)
	return mad.NodeInfo{
		BaseVersion: versions.BaseVersion, ClassVersion: versions.ClassVersion, Type: n.Type, NumPorts: n.NumPorts,
		SystemImageGUID: n.SystemGUID, NodeGUID: n.GUID, PortGUID: o.GUID, LocalPortNum: o.End.Port,
		PartitionCap: n.PartitionCap, DeviceID: n.DeviceID, Revision: n.Revision, VendorID: n.VendorID,
	}
}

func (q *Query) portInfos() {
	want := template[mad.PortInfoRecord](q)
	var atLeast mad.PortInfo
	ownMatch := mad.RecordLID | mad.PortInfoRecordOptions
	capabilities := q.component(mad.PortInfoRecordCapabilities, mad.STLPortInfoRecordCapabilities)
	if q.header.Modifier&mad.MatchCapabilityBits != 0 {
		ownMatch |= capabilities | mad.PortInfoRecordCapabilities2
		atLeast.Capabilities = given(q.header.Mask, capabilities, want.Info.Capabilities)
		atLeast.Capabilities2 = given(q.header.Mask, mad.PortInfoRecordCapabilities2, want.Info.Capabilities2)
	}
	q.match(ownMatch)
	r := mad.PortInfoRecord{Options: given(q.header.Mask, mad.PortInfoRecordOptions, want.Options)}
	for o := range q.owners(want.LID) {
		if !o.Capabilities.Has(atLeast.Capabilities) {
			continue
		}
		for r.Port = range q.ports(o, mad.PortInfoRecordPort, want.Port) {
			info := &r.Info
			var ok bool
			if *info, r.STL, ok = q.portInfo(o, r.Port); !ok || !info.Capabilities.Has(atLeast.Capabilities) || atLeast.Capabilities2&^info.Capabilities2 != 0 {
				continue
			}
			if r.Options&mad.OptionExtendedSpeeds == 0 && info.Speed(o.Capabilities) > mad.QDR {
				// To a requester that knows no better, the link is as fast as it can imagine.
				const qdr = 4
				info.LinkSpeedActive, info.LinkSpeedEnabled = qdr, info.LinkSpeedEnabled|qdr
				info.LinkSpeedSupported |= qdr
			}
			r.LID = o.LID
			q.emit(&r)
		}
	}
}

func (q *Query) switchInfos() {
	q.match(mad.RecordLID)
	for o := range q.owners(template[mad.SwitchInfoRecord](q).LID) {
		if !o.node.IsSwitch() {
			continue
		}
		if info, stl, ok := q.switchInfo(o); ok {
			q.emit(&mad.SwitchInfoRecord{LID: o.LID, Info: info, STL: stl})
		}
	}
}

func (q *Query) managers() {
	q.match(mad.RecordLID)
	for o := range q.owners(template[mad.SMInfoRecord](q).LID) {
		manages := o.Capabilities.Has(mad.CapIsSM) || o.GUID == q.f.Manager.Claimed.PortGUID
		if !manages {
			continue
		}
		if data := q.read(o.End, mad.AttrSMInfo, 0); data != nil {
			r := mad.SMInfoRecord{LID: o.LID}
			q.f.Dialect.Decode(&r.Info, data)
			r.Info.SMKey = 0
			q.emit(&r)
		}
	}
}

func (q *Query) links() {
	want := template[mad.LinkRecord](q)
	toLID := q.component(mad.LinkToLID, mad.STLLinkToLID)
	q.match(mad.LinkFromLID | toLID)
	to := q.f.ByLID(want.ToLID)
	inward := q.has(toLID) && !q.has(mad.LinkFromLID)
	owners := q.among(to)
	if !inward {
		owners = q.owners(want.FromLID)
	}
	for near := range owners {
		for num, p := range near.node.Links() {
			far := q.owner(p.Peer)
			switch {
			case !near.node.IsSwitch() && num != near.End.Port, far.LID == 0, !q.sees(far.Port):
			case inward:
				q.emit(&mad.LinkRecord{FromLID: far.LID, FromPort: p.Peer.Port, ToPort: num, ToLID: near.LID})
			case !q.has(toLID) || far.End == to:
				q.emit(&mad.LinkRecord{FromLID: near.LID, FromPort: num, ToPort: p.Peer.Port, ToLID: far.LID})
			}
		}
	}
}

// linearTables serves the table of ports, and that of port groups.
func (q *Query) linearTables() {
	q.match(mad.RecordLID)
	for o := range q.owners(template[mad.LFTRecord](q).LID) {
		r := mad.LFTRecord{LID: o.LID}
		table, record := o.node.LFT, mad.Record(&r)
		if q.header.Attribute == mad.AttrPortGroupFTRecord {
			table, record = o.node.PortGroups.Table, (*mad.PortGroupFTRecord)(&r)
		}
		for block := range slices.Chunk(table, mad.LFTBlockSize) {
			copy(r.Ports[:], block.Resized(mad.LFTBlockSize))
			q.emit(record)
			r.Block++
		}
	}
}

func (q *Query) multicastTables() {
	q.match(mad.RecordLID)
	for o := range q.owners(template[mad.MFTRecord](q).LID) {
		table := o.node.MFT
		if len(table) == 0 {
			continue
		}
		top := slices.Max(slices.Collect(maps.Keys(table)))
		size, positions := mad.MFTBlockSize, o.node.MFTPositions()
		if q.stl() {
			size, positions = mad.PortMaskBlockSize, int(o.node.NumPorts)/mad.PortMaskPositionSize+1
		}
		for block := 0; block*size <= int(top-mad.MinMulticastLID) && q.status == mad.StatusOK; block++ {
			for position := range positions {
				r := mad.MFTRecord{LID: o.LID, Block: uint16(block), Position: uint8(position)}
				if q.stl() {
					for i := range r.STL {
						r.STL[i] = table[mad.MinMulticastLID+mad.LID(block*size+i)][position]
					}
				} else {
					r.Masks = table.Block(block, position)
				}
				q.emit(&r)
			}
		}
	}
}

func (q *Query) pkeyTables() {
	if !q.trusted() {
		q.fail(mad.StatusRequestInvalid)
	}
	want := template[mad.PKeyRecord](q)
	q.matchPorts(want.LID, mad.PKeyRecordPort)
	const size = len(mad.PKeyBlock{})
	for o := range q.owners(want.LID) {
		for port := range q.portsInUse(o, mad.PKeyRecordPort, want.Port) {
			external := port != o.End.Port
			room := mad.SwitchInfo{PartitionEnforcementCap: o.node.PartitionCap}
			if external {
				room, _, _ = q.switchInfo(o)
			}
			for block := range mad.Blocks(int(room.PartitionEnforcementCap), size) {
				r := mad.PKeyRecord{LID: o.LID, Port: port, Block: uint16(block)}
				copy(r.PKeys[:], o.PKeys[min(block*size, len(o.PKeys)):])
				modifier := mad.PKeyModifier(port, block)
				if q.omniPath() {
					modifier = mad.STLPKeyModifier(port, block, 1)
				}
				if !external || q.fetch(o, mad.AttrPKeyTable, modifier, &r.PKeys) {
					q.emit(&r)
				}
			}
		}
	}
}

// onlyInfiniBand refuses a record that no device of Omni-Path has.
func (q *Query) onlyInfiniBand() {
	if q.omniPath() {
		q.fail(mad.StatusBadVersion)
	}
}

func (q *Query) laneMaps() {
	q.onlyInfiniBand()
	want := template[mad.SLToVLRecord](q)
	q.matchPorts(want.LID, mad.SLToVLRecordInPort|mad.SLToVLRecordOutPort)
	for o := range q.owners(want.LID) {
		for out := range q.ports(o, mad.SLToVLRecordOutPort, want.OutPort) {
			for in := range q.ports(o, mad.SLToVLRecordInPort, want.InPort) {
				r := mad.SLToVLRecord{LID: o.LID}
				if o.node.IsSwitch() {
					r.InPort, r.OutPort = in, out
				}
				if q.fetch(o, mad.AttrSLToVLTable, mad.SLToVLModifier(r.InPort, r.OutPort), &r.VLs) {
					q.emit(&r)
				}
			}
		}
	}
}

func (q *Query) arbitrationTables() {
	q.onlyInfiniBand()
	want := template[mad.VLArbitrationRecord](q)
	q.matchPorts(want.LID, mad.VLArbitrationRecordPort)
	for o := range q.owners(want.LID) {
		for port := range q.ports(o, mad.VLArbitrationRecordPort, want.Port) {
			var info mad.PortInfo
			q.fetch(o, mad.AttrPortInfo, uint32(port), &info)
			const size = uint8(len(mad.VLArbitrationBlock{}))
			low, high := info.VLArbitrationLowCap, info.VLArbitrationHighCap
			for i, exists := range [...]bool{low > 0, low > size, high > 0, high > size} {
				r := mad.VLArbitrationRecord{LID: o.LID, Port: port, Block: uint8(mad.VLArbitrationLow + i)}
				if exists && (!q.has(mad.VLArbitrationRecordBlock) || r.Block == want.Block) {
					q.fetch(o, mad.AttrVLArbitration, mad.VLArbitrationModifier(port, r.Block), &r.Weights)
				}
				q.emit(&r) // tools ask for all four blocks, and take a missing one for a fault
			}
		}
	}
}
