// Package sa is the logic of the subnet administrator: from a fabric and a
// request to a reply and events. It does no I/O and reads no clock.
package sa

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// PublicKey is the SA_Key that diagnostic tools assume. As everyone knows it,
// it lets a requester read more of its own partitions, and change nothing more.
const PublicKey mad.Key = 1

// Options are the administrator's settings. Zero selects the default.
type Options struct {
	Key        mad.Key `json:"-"` // PublicKey
	PacketLife uint8   // of paths and groups, as a power of two times 4.096 µs; 18

	// Quotas, for each port.
	MaxGroups        int // 1024
	MaxServices      int // 64
	MaxSubscriptions int // 64

	policy *policy.Policy // see Govern
}

// Manager is what the administrator needs of the manager that it serves.
type Manager interface {
	// Record applies an event to the live fabric before it returns.
	Record(events.Body)

	// Cached returns an attribute if it is at hand without asking the device, or else nil.
	Cached(Reading) []byte

	// Rerouting reports whether routes that are missing may be about to come.
	Rerouting() bool

	Now() time.Time
	Rand() *rand.Rand
}

// Reading names an attribute that the model does not hold.
type Reading struct {
	Node      mad.GUID
	Port      uint8 // the end port whose agent has it
	Attribute mad.Attribute
	Modifier  uint32
}

// Admin answers requests about a live fabric. It belongs to the fabric's owner.
type Admin struct {
	options  *Options
	givenKey mad.Key
	manager  Manager
	query    Query // reused, so that an answer allocates nothing

	changes, refusals ration

	mlids    int // how many the switches have room for
	measured time.Time
}

// New returns an administrator.
func New(m Manager, o Options) *Admin {
	o.Key, o.PacketLife = cmp.Or(o.Key, PublicKey), cmp.Or(o.PacketLife, 18)
	o.MaxGroups, o.MaxServices = cmp.Or(o.MaxGroups, 1024), cmp.Or(o.MaxServices, 64)
	o.MaxSubscriptions = cmp.Or(o.MaxSubscriptions, 64)
	o.policy = &policy.Policy{}
	return &Admin{
		options: &o, givenKey: o.Key, manager: m,
		changes:  ration{period: time.Second, limit: 2 * o.MaxGroups},
		refusals: ration{period: time.Minute, limit: 2},
	}
}

// Handle takes a request. The reply is valid until the next call. A request
// that needs long, or needs devices to be read, gives a Query to run elsewhere.
// With neither, the request goes unanswered: to a host, any error is final.
func (a *Admin) Handle(f *fabric.Fabric, request transport.Packet) (reply []byte, later *Query) {
	q := &a.query
	*q = Query{From: request.Address, options: a.options, admin: a, reply: q.reply, ends: q.ends}
	if q.header.Decode(request.MAD) != nil || q.header.Method.IsResponse() {
		return nil, nil
	}
	if key := q.header.SMKey; key != 0 && key != a.options.Key {
		return nil, nil
	}
	q.data = request.MAD[mad.SAHeaderSize:]
	if reply = q.run(f, quickSteps); q.status != deferred {
		return reply, nil
	}
	return nil, &Query{
		From: q.From, options: q.options, header: q.header, data: bytes.Clone(q.data), readings: map[Reading][]byte{},
	}
}

// handler returns what serves a request, or nil.
func handler(h *mad.Header) func(*Query) {
	switch attribute := h.Attribute; h.Method {
	case mad.Get, mad.GetTable:
		if serve := stlLookups[attribute]; serve != nil && h.Dialect() == mad.OmniPath {
			return serve
		}
		return lookups[attribute]
	case mad.GetTraceTable:
		if attribute == mad.AttrTraceRecord && h.Dialect() == mad.OmniPath {
			return (*Query).trace
		}
	case mad.Set:
		return sets[attribute]
	case mad.Delete:
		return deletes[attribute]
	case mad.GetMulti:
		if attribute == mad.AttrMultiPathRecord {
			return (*Query).multiPaths
		}
	}
	return nil
}

var (
	lookups = map[mad.Attribute]func(*Query){
		mad.AttrClassPortInfo:       (*Query).classPortInfo,
		mad.AttrNodeRecord:          (*Query).nodes,
		mad.AttrPortInfoRecord:      (*Query).portInfos,
		mad.AttrSwitchInfoRecord:    (*Query).switchInfos,
		mad.AttrLinkRecord:          (*Query).links,
		mad.AttrSMInfoRecord:        (*Query).managers,
		mad.AttrLFTRecord:           (*Query).linearTables,
		mad.AttrMFTRecord:           (*Query).multicastTables,
		mad.AttrPKeyRecord:          (*Query).pkeyTables,
		mad.AttrSLToVLRecord:        (*Query).laneMaps,
		mad.AttrVLArbitrationRecord: (*Query).arbitrationTables,
		mad.AttrGUIDInfoRecord:      (*Query).guidTables,
		mad.AttrPathRecord:          (*Query).paths,
		mad.AttrMCMemberRecord:      (*Query).members,
		mad.AttrServiceRecord:       (*Query).services,
		mad.AttrInformInfoRecord:    (*Query).subscriptions,
	}
	sets = map[mad.Attribute]func(*Query){
		mad.AttrMCMemberRecord: (*Query).join,
		mad.AttrServiceRecord:  (*Query).register,
		mad.AttrInformInfo:     (*Query).subscribe,
		mad.AttrGUIDInfoRecord: (*Query).changeAliases,
	}
	deletes = map[mad.Attribute]func(*Query){
		mad.AttrMCMemberRecord: (*Query).leave,
		mad.AttrServiceRecord:  (*Query).deregister,
		mad.AttrGUIDInfoRecord: (*Query).changeAliases,
	}
)

func (q *Query) classPortInfo() {
	versions := q.f.Dialect.NewHeader(mad.ClassSubnAdm, 0, 0, 0)
	info := mad.ClassPortInfo{
		BaseVersion: versions.BaseVersion, ClassVersion: versions.ClassVersion,
		Capabilities:  mad.SACapMulticast | mad.SACapMaskMatch,
		Capabilities2: mad.SACap2MulticastFDBTop | mad.SACap2FullPortInfo | mad.SACap2ExtendedSpeeds | mad.SACap2SendOnlyFull,
		RespTimeValue: 16, // 268 ms
		Redirect:      mad.ClassAddress{QP: 1, QKey: transport.GSIQKey},
		Trap:          mad.ClassAddress{QKey: transport.GSIQKey},
	}
	if !q.stl() {
		info.Capabilities |= mad.SACapNotices | mad.SACapMultiPath
	}
	if q.omniPath() {
		info.Capabilities |= mad.SACapMask2
	} else {
		info.Capabilities2 |= mad.SACap2AliasGUIDs | mad.SACap2MulticastServices | mad.SACap2Mask2Match |
			mad.SACap2Width2x | mad.SACap2HDR | mad.SACap2NDR
	}
	q.emit(&info)
}

// Evict removes all that a port registered, since it has left the fabric.
func (a *Admin) Evict(f *fabric.Fabric, port mad.GUID) {
	const reason = "the port went down"
	for _, m := range f.Memberships(port) {
		a.dropMember(f, *m, 0, reason)
	}
	for _, s := range f.Services(port) {
		a.manager.Record(&events.ServiceRemoved{Service: s.Service, Reason: reason})
	}
	for _, s := range f.Subscriptions(port) {
		a.manager.Record(&events.Unsubscribed{Subscription: *s, Reason: reason})
	}
	for _, alias := range f.Aliases(port) {
		a.manager.Record(&events.AliasSet{Client: alias.Client, Index: alias.Index})
	}
}

// A ration limits how often each port may do something in a period.
type ration struct {
	period time.Duration
	limit  int
	began  time.Time
	used   map[mad.GUID]int
}

func (r *ration) spent(port mad.GUID, now time.Time) bool {
	if r.used == nil || now.Sub(r.began) >= r.period {
		r.began, r.used = now, map[mad.GUID]int{}
	}
	return r.used[port] >= r.limit
}
