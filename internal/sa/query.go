package sa

import (
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// Limits on one answer. A step is one record considered.
const (
	quickSteps  = 256 // on the loop
	maxSteps    = 1 << 22
	maxReply    = 64 << 20
	maxReadings = 1 << 18
)

// Outcomes that never reach the wire.
const (
	unanswered mad.Status = 0xff00 - iota<<8
	deferred
)

// Query is a request being answered.
type Query struct {
	From transport.Address

	options *Options
	admin   *Admin // nil off the loop
	header  mad.SAHeader
	data    []byte

	// Of one run.
	f          *fabric.Fabric
	end        fabric.End   // the requester
	port       *fabric.Port // the requester
	privileged bool
	oversees   bool // a full member of Omni-Path's management partition
	typ        *mad.RecordType
	filter     mad.Filter
	steps      int
	records    int
	status     mad.Status // the first failure; it stops the run
	reply      []byte
	ends       []pathEnd // room for paths

	readings map[Reading][]byte
	missing  []Reading
}

// TID is the request's transaction ID, which its repeats share.
func (q *Query) TID() uint64 { return q.header.TID }

// Run answers the query from a snapshot, on any goroutine. If it lacks readings,
// Supply each of them, and run it again on the same snapshot.
func (q *Query) Run(snapshot *fabric.Fabric) (reply []byte, missing []Reading) {
	q.missing = nil
	if reply = q.run(snapshot, maxSteps); len(q.missing) > 0 && q.status != mad.StatusNoResources {
		return nil, q.missing
	}
	return reply, nil
}

// Supply gives the query an attribute to keep, or nil if the device has none such.
func (q *Query) Supply(r Reading, data []byte) { q.readings[r] = data }

// Refuse is the reply to a query that cannot be run to its end.
func (q *Query) Refuse() []byte {
	q.status = mad.StatusNoResources
	return q.finish()
}

func (q *Query) run(f *fabric.Fabric, steps int) []byte {
	h := &q.header
	q.f, q.end, q.steps, q.records, q.status, q.filter = f, f.ByLID(q.From.LID), steps, 0, mad.StatusOK, mad.Filter{}
	if !q.end.Valid() || f.Manager.Claimed == nil {
		return nil
	}
	q.port, q.typ = f.Port(q.end), h.Dialect().RecordType(h.Attribute)
	q.privileged = h.SMKey != 0 && (h.SMKey != PublicKey || q.port.GUID == f.Manager.Claimed.PortGUID)
	q.oversees = q.omniPath() && slices.Contains(q.port.PKeys, mad.FullManagementPKey)
	q.reply = append(q.reply[:0], make([]byte, mad.SAHeaderSize)...)
	changes := h.Method == mad.Set || h.Method == mad.Delete
	switch serve := handler(&h.Header); {
	case !q.understood():
		q.fail(mad.StatusBadVersion)
	case serve == nil:
		q.fail(mad.StatusBadAttribute)
	case q.typ == nil:
		q.fail(mad.StatusBadVersion) // the record exists in the other format only
	case !changes:
		serve(q)
	case q.admin.changes.spent(q.port.GUID, q.admin.manager.Now()):
		q.fail(unanswered)
	default:
		if serve(q); q.status == mad.StatusOK {
			q.admin.changes.used[q.port.GUID]++
		}
	}
	return q.finish()
}

// understood reports whether the request is in InfiniBand's format, or else in the fabric's own.
func (q *Query) understood() bool {
	h := &q.header
	known := h.Dialect().NewHeader(h.Class, 0, 0, 0)
	return h.BaseVersion == known.BaseVersion && h.ClassVersion == known.ClassVersion && (!q.stl() || q.omniPath())
}

// omniPath tells of the fabric, and stl of the request's format.
func (q *Query) omniPath() bool { return q.f.Dialect == mad.OmniPath }
func (q *Query) stl() bool      { return q.header.Dialect() == mad.OmniPath }

// component picks a mask by the request's format.
func (q *Query) component(infiniBand, stl mad.Mask) mad.Mask {
	if q.stl() {
		return stl
	}
	return infiniBand
}

// finish puts the header before the records.
func (q *Query) finish() []byte {
	h := q.header
	if h.Method == mad.GetTraceTable {
		h.Method = mad.GetTable // which lends it its response
	}
	table := h.Method == mad.GetTable || h.Method == mad.GetMulti
	if !table && q.records == 0 {
		q.fail(mad.StatusNoRecords)
	}
	if q.status == unanswered || q.status == deferred {
		return nil
	}
	h.Header, h.RMPP, h.SMKey, h.Offset = h.Response(q.status), mad.RMPP{}, 0, 0
	if h.Attribute == mad.AttrMultiPathRecord {
		h.Attribute = mad.AttrPathRecord
	}
	if q.status == mad.StatusOK {
		h.Offset = uint16(q.typ.Size / 8)
	} else {
		q.reply, table = q.reply[:0], false
	}
	if table {
		h.RMPP = mad.WholeRMPP()
	} else if !q.stl() || q.status != mad.StatusOK {
		q.reply = append(q.reply, make([]byte, mad.Size-len(q.reply))...)
	}
	h.Encode(q.reply)
	return q.reply
}

func (q *Query) fail(status mad.Status) {
	if q.status == mad.StatusOK {
		q.status = status
	}
}

// spend accounts for work, and reports whether to go on.
func (q *Query) spend(steps int) bool {
	if q.steps -= steps; q.steps < 0 && q.admin != nil {
		q.fail(deferred)
	} else if q.steps < 0 {
		q.fail(mad.StatusNoResources)
	}
	return q.status == mad.StatusOK
}

// mayScan reports whether the query may go through the whole fabric, as none may on the loop.
func (q *Query) mayScan() bool { return q.spend(quickSteps + 1) }

func (q *Query) has(components mad.Mask) bool { return q.header.Mask.Has(components) }

// match has emit compare all the components asked for, but for those that the handler sees to.
func (q *Query) match(except mad.Mask) {
	mask := q.header.Mask &^ except
	if q.filter = q.typ.Filter(q.data, mask); q.stl() && !q.typ.Components().Has(mask) {
		q.fail(mad.StatusRequestInvalid) // better than records that were not asked for
	}
}

// emit adds a record to the reply, if it matches.
func (q *Query) emit(r mad.Record) {
	if !q.spend(1) {
		return
	}
	room := q.room()
	if q.typ.Encode(room, r); q.filter.Matches(room) {
		q.keep()
	}
}

// room is where the next record goes.
func (q *Query) room() []byte {
	used := len(q.reply)
	q.reply = append(q.reply, make([]byte, q.typ.Size)...)[:used]
	return q.reply[used : used+q.typ.Size]
}

// keep adds the record in room to the reply.
func (q *Query) keep() {
	q.records, q.reply = q.records+1, q.reply[:len(q.reply)+q.typ.Size]
	if q.records > 1 && q.header.Method == mad.Get {
		q.fail(mad.StatusTooManyRecords)
	} else if len(q.reply) > maxReply {
		q.fail(mad.StatusNoResources)
	}
}

// read returns an attribute of an end port's device, or nil if that is not to be had, or not yet.
func (q *Query) read(at fabric.End, attribute mad.Attribute, modifier uint32) []byte {
	r := Reading{q.f.Node(at.Node).GUID, at.Port, attribute, modifier}
	if q.admin != nil {
		data := q.admin.manager.Cached(r)
		if data == nil {
			q.fail(deferred)
		}
		return data
	}
	data, asked := q.readings[r]
	if !asked && len(q.readings) == maxReadings {
		q.fail(mad.StatusNoResources)
	} else if !asked {
		q.readings[r], q.missing = nil, append(q.missing, r)
	}
	return data
}

func (q *Query) record(body events.Body) { q.admin.manager.Record(body) }

// trusted reports whether the request presents the SA_Key. One with a wrong key never gets this far.
// Omni-Path's tools present none: there, a port that may manage stands as if it had the public one.
func (q *Query) trusted() bool {
	return q.header.SMKey != 0 || q.oversees && q.options.Key == PublicKey
}

// sees reports whether the requester may learn of an end port.
func (q *Query) sees(p *fabric.Port) bool {
	return p == q.port || q.privileged || mayTalk(q.port.PKeys, p.PKeys)
}

// within reports whether the requester may learn of what belongs to a partition.
func (q *Query) within(key mad.PKey) bool {
	return q.privileged || q.oversees || belongs(q.port.PKeys, key)
}

// controls reports whether the requester may change what an end port has registered.
func (q *Query) controls(end fabric.End) bool { return end == q.end || q.privileged }

func mayTalk(a, b []mad.PKey) bool {
	return slices.ContainsFunc(a, func(key mad.PKey) bool { return slices.ContainsFunc(b, key.Admits) })
}

// belongs reports whether a table holds a partition, as a full member or a limited one.
func belongs(table []mad.PKey, key mad.PKey) bool {
	return slices.ContainsFunc(table, (key | mad.FullMember).Admits)
}

func (q *Query) gid(guid mad.GUID) mad.GID { return mad.NewGID(q.f.Manager.Claimed.Prefix, guid) }

// local reports whether a GID lies in this subnet, by its own prefix or the link-local one.
func (q *Query) local(gid mad.GID) bool {
	return gid.Prefix() == q.f.Manager.Claimed.Prefix || gid.Prefix() == mad.DefaultPrefix
}

// byGID finds the end port that has a GID.
func (q *Query) byGID(gid mad.GID) fabric.End {
	switch {
	case !q.local(gid):
		return fabric.End{}
	case gid.GUID() == q.port.GUID:
		return q.end // as a path's source nearly always is
	}
	return q.f.ByAnyGUID(gid.GUID())
}

func (q *Query) client(end fabric.End) events.Client {
	return events.Client{OnPort: events.OnPort{Port: q.f.Ref(end)}, PortGUID: q.f.Port(end).GUID}
}
