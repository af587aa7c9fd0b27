package sa

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// Govern has requests answered by a policy and, unless it is zero, a key. It makes the
// permanent groups the policy's, and returns the ports that were in one that had to go.
func (a *Admin) Govern(f *fabric.Fabric, p *policy.Policy, key mad.Key) (evicted []mad.GUID, err error) {
	p = p.For(f.Dialect)
	options := *a.options // queries under way keep the old ones
	options.policy, options.Key = p, cmp.Or(key, a.givenKey)
	a.options = &options

	groups, wanted := p.PermanentGroups(), map[mad.GID]events.Group{}
	for i := len(groups) - 1; i >= 0; i-- { // of two with one MGID, the first counts
		groups[i].PacketLife, groups[i].Permanent = options.PacketLife, true
		wanted[groups[i].MGID] = groups[i]
	}
	for _, g := range f.Groups() {
		want, isWanted := wanted[g.MGID]
		if want.MLID = g.MLID; (g.Permanent || isWanted) && want != g.Group {
			for _, m := range g.Members() {
				evicted = append(evicted, m.PortGUID)
			}
			a.dissolve(g, "the policy changed the group")
		}
	}
	room := capacity(f)
	for _, g := range groups {
		if f.Group(g.MGID) != nil {
			continue
		}
		if g.MLID = pickMLID(f, &g, room); g.MLID == 0 {
			return evicted, fmt.Errorf("the switches have room for %d multicast groups, and none for %v of partition %v: define fewer", room, g.MGID, g.PKey)
		}
		a.manager.Record(&events.GroupCreated{Group: g})
	}
	return evicted, nil
}

// Distrust takes from subscriptions what an earlier SA_Key gave them. One for a confidential trap alone has nothing left, and ends.
func (a *Admin) Distrust(f *fabric.Fabric) {
	for _, held := range slices.Clone(f.AllSubscriptions()) {
		switch s := *held; {
		case !s.Trusted:
		case s.Info.Generic == 1 && confidential(s.Info.Number):
			a.manager.Record(&events.Unsubscribed{Subscription: s, Reason: "the SA_Key changed"})
		default:
			s.Trusted = false
			a.manager.Record(&events.Subscribed{Subscription: s})
		}
	}
}

// Confine removes what a port registered in partitions that it is no longer in.
func (a *Admin) Confine(f *fabric.Fabric, port mad.GUID) {
	const reason = "the port left the partition"
	at := f.ByPortGUID(port)
	if !at.Valid() {
		return
	}
	keys := f.Port(at).PKeys
	for _, m := range f.Memberships(port) {
		if g := f.Group(m.MGID); g != nil && !belongs(keys, g.PKey) {
			a.dropMember(f, *m, 0, reason)
		}
	}
	for _, s := range f.Services(port) {
		if s.PKey.Partition() != 0 && !belongs(keys, s.PKey) {
			a.manager.Record(&events.ServiceRemoved{Service: s.Service, Reason: reason})
		}
	}
}
