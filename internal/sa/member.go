package sa

import (
	"fmt"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

func (q *Query) memberBounds(r *mad.MCMemberRecord) bounds {
	mask := q.header.Mask
	return bounds{
		bound(mask, mad.MemberMTUSelector, r.MTU), bound(mask, mad.MemberRateSelector, r.Rate),
		bound(mask, mad.MemberPacketLifeSelector, r.PacketLife),
	}
}

func memberRecord(g *events.Group, port mad.GID, state mad.JoinState, proxy bool) *mad.MCMemberRecord {
	return &mad.MCMemberRecord{
		MGID: g.MGID, PortGID: port, QKey: g.QKey, MLID: g.MLID, PKey: g.PKey,
		MTU: mad.Exact(g.MTU), Rate: mad.Exact(g.Rate), PacketLife: mad.Exact(g.PacketLife),
		TrafficClass: g.TrafficClass, SL: g.SL, FlowLabel: g.FlowLabel, HopLimit: g.HopLimit,
		Scope: scope(g.MGID), JoinState: state, ProxyJoin: proxy,
	}
}

// members shows a trusted requester every member, and any other one record for
// each group: about itself if it asks so, or else about no one.
func (q *Query) members() {
	r := template[mad.MCMemberRecord](q)
	want := q.memberBounds(&r)
	if !want.valid(q.f.Dialect) {
		q.fail(mad.StatusRequestInvalid)
	}
	const selected = mad.MemberMTUSelector | mad.MemberMTU | mad.MemberRateSelector | mad.MemberRate |
		mad.MemberPacketLifeSelector | mad.MemberPacketLife
	q.match(selected | mad.MemberPKey | mad.MemberPortGID)
	groups := []*fabric.Group{q.f.Group(r.MGID)}
	if !q.has(mad.MemberMGID) && q.mayScan() {
		groups = q.f.Groups()
	}
	for _, g := range groups {
		if g == nil || !q.within(g.PKey) || !want.suit(&g.Group) || q.has(mad.MemberPKey) && r.PKey.Partition() != g.PKey.Partition() {
			continue
		}
		var members []*events.Membership
		if q.has(mad.MemberPortGID) {
			if m := g.Member(r.PortGID.GUID()); m != nil && (q.trusted() || m.PortGUID == q.port.GUID) {
				members = append(members, m)
			}
		} else if q.trusted() && q.mayScan() {
			members = g.Members()
		}
		for _, m := range members {
			if end := q.f.ByPortGUID(m.PortGUID); end.Valid() && q.sees(q.f.Port(end)) {
				q.emit(memberRecord(&g.Group, q.gid(m.GUID), m.State, m.Proxy != 0))
			}
		}
		if len(members) == 0 && !q.has(mad.MemberPortGID) {
			q.emit(memberRecord(&g.Group, mad.GID{}, 0, false))
		}
	}
}

// memberRequest checks what joins and leaves have in common, and finds the port concerned.
func (q *Query) memberRequest() (r mad.MCMemberRecord, end fabric.End, ok bool) {
	r = template[mad.MCMemberRecord](q)
	switch end = q.byGID(r.PortGID); {
	case !q.has(mad.MemberMGID | mad.MemberPortGID | mad.MemberJoinState):
		q.fail(mad.StatusInsufficientComponents)
	case !q.local(r.PortGID):
		q.fail(mad.StatusInvalidGID)
	case !end.Valid() || !q.sees(q.f.Port(end)) || r.JoinState == 0 || !q.memberBounds(&r).valid(q.f.Dialect):
		q.fail(mad.StatusRequestInvalid)
	}
	return r, end, q.status == mad.StatusOK
}

func (q *Query) join() {
	r, end, ok := q.memberRequest()
	if !ok {
		return
	}
	// Any host may found a nameless group for a peer, at its own cost: that changes nothing of the peer's.
	if !q.controls(end) && r.MGID != (mad.GID{}) {
		q.refuse(q.end, r.MGID, mad.StatusDenied, fmt.Sprintf("it asked on behalf of %v, without the SA_Key", q.f.Ref(end)))
		return
	}
	m := events.Membership{Client: q.client(end), GUID: r.PortGID.GUID()}
	if !q.controls(end) {
		m.Proxy = q.port.GUID
	}
	var g *events.Group
	existing := q.f.Group(r.MGID)
	if existing == nil {
		g = q.newGroup(&r, end)
	} else {
		g = &existing.Group
		if old := existing.Member(m.GUID); old != nil && old.PortGUID == m.PortGUID {
			m = *old
		}
	}
	if q.status != mad.StatusOK {
		return
	}
	if reason := q.unfit(&r, g, q.f.Port(end)); reason != "" {
		q.refuse(end, g.MGID, mad.StatusRequestInvalid, reason)
		return
	}
	if held := q.groupsHeld(); m.State == 0 && held >= q.options.MaxGroups {
		q.refuse(end, g.MGID, mad.StatusNoResources, fmt.Sprintf("it is in %d groups, the most for one port", held))
		return
	}
	if existing == nil {
		q.record(&events.GroupCreated{Group: *g})
	}
	if m.State|r.JoinState != m.State {
		m.MGID, m.State = g.MGID, m.State|r.JoinState
		q.record(&events.GroupJoined{Membership: m})
	}
	q.emit(memberRecord(g, r.PortGID, m.State, m.Proxy != 0))
}

// groupsHeld counts the memberships that the requester answers for.
func (q *Query) groupsHeld() (n int) {
	for _, m := range q.f.Memberships(q.port.GUID) {
		n += btoi(m.Proxy == 0 || m.Proxy == q.port.GUID)
	}
	return n
}

// unfit says why a port may not join a group as it asks to, or nothing.
func (q *Query) unfit(r *mad.MCMemberRecord, g *events.Group, p *fabric.Port) string {
	switch want := q.memberBounds(r); {
	case !belongs(p.PKeys, g.PKey) || !q.within(g.PKey):
		return fmt.Sprintf("it has P_Keys %v, and the group's is %v", p.PKeys, g.PKey)
	case p.MTU < g.MTU:
		return fmt.Sprintf("its MTU is %v, and the group's is %v", p.MTU, g.MTU)
	case staticMbps(p.Signal) < g.Rate.Mbps():
		return fmt.Sprintf("its rate is %v, and the group's is %v", mad.RateOf(staticMbps(p.Signal)), g.Rate)
	case !mtus.suits(want.mtu, g.MTU):
		return fmt.Sprintf("it asks for an MTU of %v %v, and the group's is %v", r.MTU.Selector, r.MTU.Value, g.MTU)
	case !rates.suits(want.rate, g.Rate):
		return fmt.Sprintf("it asks for a rate of %v %v, and the group's is %v", r.Rate.Selector, r.Rate.Value, g.Rate)
	}
	return q.mismatch(r, g)
}

// mismatch names a plain value in which a request differs from a group, or nothing.
func (q *Query) mismatch(r *mad.MCMemberRecord, g *events.Group) string {
	for _, c := range [...]struct {
		component    mad.Mask
		name         string
		asked, group uint32
	}{
		{mad.MemberQKey, "Q_Key", r.QKey, g.QKey},
		{mad.MemberPKey, "P_Key", uint32(r.PKey | mad.FullMember), uint32(g.PKey)},
		{mad.MemberSL, "service level", uint32(r.SL), uint32(g.SL)},
		{mad.MemberTrafficClass, "traffic class", uint32(r.TrafficClass), uint32(g.TrafficClass)},
		{mad.MemberFlowLabel, "flow label", r.FlowLabel, g.FlowLabel},
		{mad.MemberHopLimit, "hop limit", uint32(r.HopLimit), uint32(g.HopLimit)},
	} {
		if q.has(c.component) && c.asked != c.group {
			return fmt.Sprintf("it asks for %s %#x, and the group's is %#x", c.name, c.asked, c.group)
		}
	}
	return ""
}

func (q *Query) refuse(end fabric.End, mgid mad.GID, status mad.Status, reason string) {
	if q.fail(status); !q.admin.refusals.spent(q.port.GUID, q.admin.manager.Now()) {
		q.admin.refusals.used[q.port.GUID]++
		q.record(&events.JoinRefused{Client: q.client(end), MGID: mgid, Reason: reason})
	}
}

func (q *Query) leave() {
	r, end, ok := q.memberRequest()
	if !ok {
		return
	}
	var m *events.Membership
	g := q.f.Group(r.MGID)
	if g != nil {
		m = g.Member(r.PortGID.GUID())
	}
	switch {
	case !q.controls(end) && (m == nil || m.Proxy != q.port.GUID):
		q.fail(mad.StatusDenied)
	case m == nil || r.JoinState&^m.State != 0:
		q.fail(mad.StatusRequestInvalid)
	default:
		q.admin.dropMember(q.f, *m, m.State&^r.JoinState, "")
		q.emit(memberRecord(&g.Group, r.PortGID, m.State&^r.JoinState, m.Proxy != 0))
	}
}

// dropMember leaves a member with the given state, and deletes a group that none sustains any more.
func (a *Admin) dropMember(f *fabric.Fabric, m events.Membership, state mad.JoinState, reason string) {
	if m.State = state; f.Group(m.MGID) == nil {
		return // it went with an earlier member
	}
	a.manager.Record(&events.GroupLeft{Membership: m, Reason: reason})
	g := f.Group(m.MGID)
	if g.Sustainers == 0 && !g.Permanent {
		a.dissolve(g, "the group's last full member left")
	}
}

func (a *Admin) dissolve(g *fabric.Group, reason string) {
	for _, member := range g.Members() {
		m := *member
		m.State = 0
		a.manager.Record(&events.GroupLeft{Membership: m, Reason: reason})
	}
	a.manager.Record(&events.GroupDeleted{Group: g.Group})
}
