package sa

import (
	"encoding/binary"
	"hash/fnv"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// GUIDBlock is what a block of a port's GUIDInfo should hold.
func GUIDBlock(f *fabric.Fabric, port mad.GUID, block uint8) (guids mad.GUIDBlock) {
	if block == 0 {
		guids[0] = port
	}
	for _, alias := range f.Aliases(port) {
		if alias.Index/mad.GUIDBlockSize == block {
			guids[alias.Index%mad.GUIDBlockSize] = alias.GUID
		}
	}
	return guids
}

// guidCap is the size of an end port's GUID table.
func (q *Query) guidCap(o owner) int {
	info, _, _ := q.portInfo(o, o.End.Port)
	return int(info.GUIDCap)
}

func (q *Query) guidTables() {
	q.match(mad.RecordLID)
	for o := range q.owners(template[mad.GUIDInfoRecord](q).LID) {
		for block := range uint8(mad.Blocks(q.guidCap(o), mad.GUIDBlockSize)) {
			q.emit(&mad.GUIDInfoRecord{LID: o.LID, Block: block, GUIDs: GUIDBlock(q.f, o.GUID, block)})
		}
	}
}

// changeAliases serves Set and Delete. A GUID that cannot be had comes back as zero.
func (q *Query) changeAliases() {
	r := template[mad.GUIDInfoRecord](q)
	o, slots := q.aliasSlots(&r)
	if q.status == deferred {
		q.status = unanswered // the port's PortInfo is on its way, and the host will ask again
	}
	if q.status != mad.StatusOK {
		return
	}
	held := GUIDBlock(q.f, o.GUID, r.Block)
	for _, slot := range slots {
		guid, index := r.GUIDs[slot], r.Block*mad.GUIDBlockSize+slot
		switch {
		case q.header.Method == mad.Delete:
			guid = 0
		case guid == held[slot] && guid != 0, guid == 0 && held[slot] != 0:
			continue
		case guid == 0:
			guid = q.freeGUID(o.GUID, index)
		case q.guidTaken(guid):
			held[slot] = 0
			continue
		}
		if guid != held[slot] {
			q.dropAlias(o.GUID, held[slot])
			q.record(&events.AliasSet{Client: q.client(o.End), Index: index, GUID: guid})
			held[slot] = guid
		}
	}
	r.GUIDs = held
	q.emit(&r)
}

// aliasSlots checks a request, and returns its port and the places in the block that it names.
func (q *Query) aliasSlots(r *mad.GUIDInfoRecord) (o owner, slots []uint8) {
	end := q.f.ByLID(r.LID)
	switch {
	case !q.has(mad.RecordLID | mad.GUIDInfoRecordBlock):
		q.fail(mad.StatusInsufficientComponents)
	case !end.Valid() || !q.controls(end):
		q.fail(mad.StatusDenied)
	case r.Block == 0 && q.has(mad.GUIDInfoRecordGUID0):
		q.fail(mad.StatusRequestInvalid)
	default:
		o = q.owner(end)
		room := q.guidCap(o) - int(r.Block)*mad.GUIDBlockSize
		if room <= 0 {
			q.fail(mad.StatusNoRecords)
		}
		for slot := range min(room, mad.GUIDBlockSize) {
			if q.has(mad.GUIDInfoRecordGUID0 << slot) {
				slots = append(slots, uint8(slot))
			}
		}
	}
	return o, slots
}

// guidTaken counts the GUIDs of ports that are away too, so that no host can pose as one of them.
func (q *Query) guidTaken(guid mad.GUID) bool {
	_, away := q.f.Lease(guid)
	return away || q.f.IsAlias(guid) || q.f.ByPortGUID(guid).Valid()
}

// freeGUID assigns from the OpenFabrics range. A port gets the same GUID for an index each time, if that is free.
func (q *Query) freeGUID(port mad.GUID, index uint8) mad.GUID {
	const openFabrics = 0x001405 << 40
	h := fnv.New64a()
	for {
		h.Write(binary.BigEndian.AppendUint64([]byte{index}, uint64(port)))
		if guid := mad.GUID(openFabrics | h.Sum64()%(1<<40)); !q.guidTaken(guid) {
			return guid
		}
	}
}

// dropAlias removes what was registered under an alias that is going.
func (q *Query) dropAlias(port, alias mad.GUID) {
	const reason = "its alias was given up"
	for _, m := range q.f.Memberships(port) {
		if m.GUID == alias {
			q.admin.dropMember(q.f, *m, 0, reason)
		}
	}
	for _, s := range q.f.Services(port) {
		if !s.GID.IsMulticast() && s.GID.GUID() == alias {
			q.record(&events.ServiceRemoved{Service: s.Service, Reason: reason})
		}
	}
}
