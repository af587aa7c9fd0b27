package sa

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// The third and fourth bytes of an MGID say who made it up.
const (
	signatureIPv4 = 0x401b
	signatureIPv6 = 0x601b
	signatureSA   = 0xa01b
)

const linkLocal = 2

func signature(mgid mad.GID) uint16 { return binary.BigEndian.Uint16(mgid[2:]) }

func scope(mgid mad.GID) uint8 { return mgid[1] & 0xf }

func broadcastMGID(scope uint8, key mad.PKey) mad.GID {
	return mad.NewGID(0xff10<<48|mad.GUID(scope)<<48|signatureIPv4<<32|mad.GUID(key|mad.FullMember)<<16, 0xffffffff)
}

// capacity is the number of MLIDs that every switch has room for.
func capacity(f *fabric.Fabric) int {
	room := int(mad.MaxMulticastLID-mad.MinMulticastLID) + 1
	for n := range f.Nodes() {
		if n.MulticastFDBCap > 0 {
			room = min(room, int(n.MulticastFDBCap))
		}
	}
	return room
}

// pickMLID returns the lowest free MLID, or 0. Each IPv6 address has a solicited-node
// group, far more than switches have room for, so those of one partition share an MLID.
func pickMLID(f *fabric.Fabric, g *events.Group, capacity int) mad.LID {
	uses, i := f.MLIDs(), -1
	if solicited(g.MGID) {
		i = slices.IndexFunc(uses, func(use fabric.MLIDUse) bool {
			return use.Groups > 0 && use.First.PKey == g.PKey && bytes.Equal(use.First.MGID[:13], g.MGID[:13])
		})
	}
	if i < 0 {
		i = slices.Index(uses, fabric.MLIDUse{})
	}
	if i < 0 {
		i = len(uses)
	}
	if i >= capacity {
		return 0
	}
	return mad.MinMulticastLID + mad.LID(i)
}

func solicited(mgid mad.GID) bool {
	return signature(mgid) == signatureIPv6 && mgid.GUID()>>24 == 0x01ff
}

// newGroup works out the group that a join would create, or else fails the query.
func (q *Query) newGroup(r *mad.MCMemberRecord, end fabric.End) *events.Group {
	const needed = mad.MemberQKey | mad.MemberPKey | mad.MemberSL | mad.MemberFlowLabel | mad.MemberTrafficClass
	switch {
	case !r.JoinState.Sustains():
		q.fail(mad.StatusRequestInvalid)
	case !q.has(needed):
		q.fail(mad.StatusInsufficientComponents)
	case r.MGID != mad.GID{} && !q.mayName(r):
		q.fail(mad.StatusRequestInvalid)
	}
	if q.status != mad.StatusOK {
		return nil
	}
	g := &events.Group{
		MGID: r.MGID, PKey: r.PKey | mad.FullMember, QKey: r.QKey, SL: r.SL, TrafficClass: r.TrafficClass,
		FlowLabel: r.FlowLabel, HopLimit: given(q.header.Mask, mad.MemberHopLimit, r.HopLimit),
	}
	if g.MGID == (mad.GID{}) {
		g.MGID = q.freeMGID(r)
	}
	// What the port cannot carry is refused, with its reason, when it comes to join.
	want, link := q.memberBounds(r), q.f.Port(end).Signal
	g.MTU, _ = mtus.fit(want.mtu, link.MTU)
	g.Rate, _ = rates.fit(want.rate, mad.RateOf(staticMbps(link)))
	g.PacketLife, _ = lives.fit(want.life, q.options.PacketLife)

	room := q.admin.capacity(q.f)
	g.MLID = pickMLID(q.f, g, room)
	if held := q.groupsHeld(); g.MLID == 0 {
		q.refuse(end, g.MGID, mad.StatusNoResources, fmt.Sprintf("all %d multicast LIDs are in use", room))
	} else if held >= max(room/4, 1) && !q.privileged {
		q.refuse(end, g.MGID, mad.StatusNoResources,
			fmt.Sprintf("it is in %d groups, and may not create more with only %d multicast LIDs for all", held, room))
	}
	return g
}

// capacity looks at the whole fabric once a second at most, since every host may be creating groups.
func (a *Admin) capacity(f *fabric.Fabric) int {
	if now := a.manager.Now(); now.Sub(a.measured) >= time.Second {
		a.mlids, a.measured = capacity(f), now
	}
	return a.mlids
}

// mayName reports whether a host may create a group with the MGID that it gives.
func (q *Query) mayName(r *mad.MCMemberRecord) bool {
	if !r.MGID.IsMulticast() {
		return false
	}
	if s := signature(r.MGID); s != signatureIPv4 && s != signatureIPv6 {
		const reservedFlags = 0xe0
		return r.MGID[1]&reservedFlags == 0 && (s != signatureSA || scope(r.MGID) != linkLocal)
	}
	// An IPoIB group lies in the partition that its name gives, and is like that partition's broadcast group.
	key := mad.PKey(r.MGID.Prefix() >> 16)
	if key.Partition() != r.PKey.Partition() {
		return false
	}
	mgid := broadcastMGID(scope(r.MGID), key)
	broadcast := q.f.Group(mgid)
	return r.MGID == mgid || broadcast != nil && q.mismatch(r, &broadcast.Group) == ""
}

func (q *Query) freeMGID(r *mad.MCMemberRecord) mad.GID {
	mgid := mad.GID{0xff, 0x10 | linkLocal, signatureSA >> 8, signatureSA & 0xff}
	if q.has(mad.MemberScope) {
		mgid[1] = 0x10 | r.Scope
	}
	binary.BigEndian.PutUint64(mgid[4:], uint64(q.f.Manager.Claimed.Prefix))
	for {
		if binary.BigEndian.PutUint32(mgid[12:], q.admin.manager.Rand().Uint32()); q.f.Group(mgid) == nil {
			return mgid
		}
	}
}
