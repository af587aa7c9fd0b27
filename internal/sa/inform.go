package sa

import (
	"encoding/binary"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// confidential reports whether a trap quotes keys, and so is for privileged subscribers only: they may be another partition's.
func confidential(n mad.TrapNumber) bool { return n >= mad.TrapBadMKey && n <= mad.TrapSwitchBadPKey }

func (q *Query) subscribe() {
	asked := template[mad.InformInfo](q)
	if asked.Subscribe > 1 || asked.Generic > 1 || asked.Generic == 1 && confidential(asked.Number) && !q.privileged {
		q.fail(mad.StatusRequestInvalid)
		return
	}
	s := events.Subscription{
		Client: q.client(q.end), Info: asked, Trusted: q.privileged, SL: q.From.SL, PKeyIndex: q.From.PKeyIndex,
		Format: q.header.Dialect(),
	}
	if q.From.GRH.Present {
		s.GID = q.From.GRH.GID
	}
	// Reports go to the QP that subscribed. Any of the port's QPs may unsubscribe it, by naming it.
	if s.Info.Subscribe = 1; asked.Subscribe == 1 || asked.QP == 0 {
		s.Info.QP = q.From.QP
	}
	held := q.f.Subscriptions(s.PortGUID)
	i := slices.IndexFunc(held, func(o *events.Subscription) bool {
		info := o.Info
		info.RespTime = s.Info.RespTime
		return info == s.Info
	})
	switch {
	case asked.Subscribe == 0 && i < 0:
		q.fail(mad.StatusRequestInvalid)
	case asked.Subscribe == 0:
		q.record(&events.Unsubscribed{Subscription: *held[i]})
	case i >= 0:
		if s.Enum = held[i].Enum; s != *held[i] {
			q.record(&events.Subscribed{Subscription: s})
		}
	case len(held) >= q.options.MaxSubscriptions:
		q.fail(mad.StatusNoResources)
	default:
		for int(s.Enum) < len(held) && held[s.Enum].Enum == s.Enum {
			s.Enum++
		}
		q.record(&events.Subscribed{Subscription: s})
	}
	q.emit(&asked)
}

func (q *Query) subscriptions() {
	q.match(0)
	if !q.mayScan() {
		return
	}
	for _, s := range q.f.AllSubscriptions() {
		if end := q.f.ByPortGUID(s.PortGUID); end.Valid() && q.sees(q.f.Port(end)) {
			r := mad.InformInfoRecord{SubscriberGID: q.gid(s.PortGUID), SubscriberLID: q.f.Port(end).LID, Enum: s.Enum, Info: s.Info}
			if !q.trusted() {
				r.Info.QP = 0
			}
			q.emit(&r)
		}
	}
}

// Notice is something to report, with what decides who may hear of it.
type Notice struct {
	mad.Notice
	gid   mad.GID    // of its subject
	lid   mad.LID    // of its subject
	pkeys []mad.PKey // of its subject
}

// PortNotice is trap 64 or 65, about a port's own GUID or an alias.
func PortNotice(f *fabric.Fabric, number mad.TrapNumber, p *fabric.Port, guid mad.GUID) *Notice {
	return ownNotice(f, number, mad.NewGID(f.Manager.Claimed.Prefix, guid), p.LID, p.PKeys)
}

// GroupNotice is trap 66 or 67.
func GroupNotice(f *fabric.Fabric, number mad.TrapNumber, g *events.Group) *Notice {
	return ownNotice(f, number, g.MGID, g.MLID, []mad.PKey{g.PKey})
}

func ownNotice(f *fabric.Fabric, number mad.TrapNumber, gid mad.GID, lid mad.LID, pkeys []mad.PKey) *Notice {
	claimed := f.Manager.Claimed
	lease, _ := f.Lease(claimed.PortGUID)
	n := &Notice{mad.Notice{
		Generic: true, Type: mad.NoticeSubnetManagement, Producer: mad.ClassManager, Number: number,
		IssuerLID: lease.LID, IssuerGID: mad.NewGID(claimed.Prefix, claimed.PortGUID),
	}, gid, lid, pkeys}
	n.SetDetails(mad.TrapDetails{GID: gid})
	return n
}

// DeviceNotice is a trap from a device, or nil if it is not to be passed on: any
// host could send one that claims to be the administrator's own.
func DeviceNotice(f *fabric.Fabric, trap mad.Notice) *Notice {
	end := f.ByLID(trap.IssuerLID)
	if !end.Valid() || trap.Generic && trap.Number < mad.TrapLinkState {
		return nil
	}
	if trap.Generic && trap.Number == mad.TrapBadMKey {
		details := trap.Details() // which leave out the M_Key
		clear(trap.Data[:])
		trap.SetDetails(details)
	}
	p := f.Port(end)
	trap.IssuerGID = mad.NewGID(f.Manager.Claimed.Prefix, p.GUID)
	return &Notice{trap, trap.IssuerGID, p.LID, p.PKeys}
}

// Recipients lists the subscriptions that are owed a report: one for each QP at most.
func (n *Notice) Recipients(f *fabric.Fabric) (owed []*events.Subscription) {
	first := 0 // where the present port's subscriptions start in owed
	for _, s := range f.AllSubscriptions() {
		end := f.ByPortGUID(s.PortGUID)
		if !end.Valid() || !n.suits(s) || !mayTalk(f.Port(end).PKeys, n.pkeys) {
			continue
		}
		if first < len(owed) && owed[first].PortGUID != s.PortGUID {
			first = len(owed)
		}
		if !slices.ContainsFunc(owed[first:], func(o *events.Subscription) bool { return o.Info.QP == s.Info.QP }) {
			owed = append(owed, s)
		}
	}
	return owed
}

func (n *Notice) suits(s *events.Subscription) bool {
	info := &s.Info
	about := info.GID == n.gid || info.GID == n.IssuerGID
	if info.GID == (mad.GID{}) {
		within := func(lid mad.LID) bool { return lid >= info.FirstLID && lid <= max(info.FirstLID, info.LastLID) }
		about = info.FirstLID == mad.PermissiveLID || within(n.lid) || within(n.IssuerLID)
	}
	return about && n.Generic == (info.Generic == 1) && (s.Trusted || !n.Generic || !confidential(n.Number)) &&
		(info.Type == mad.AnyNoticeType || info.Type == uint16(n.Type)) &&
		(info.Number == mad.AnyTrap || info.Number == n.Number) &&
		(info.Producer == mad.AnyProducer || info.Producer == n.Producer)
}

// Report is the packet that tells a subscriber of the notice, or false if the subscriber has gone.
func (n *Notice) Report(f *fabric.Fabric, s *events.Subscription, tid uint64) (transport.Packet, bool) {
	end := f.ByPortGUID(s.PortGUID)
	if !end.Valid() || !slices.Contains(f.Subscriptions(s.PortGUID), s) {
		return transport.Packet{}, false
	}
	to := transport.Address{LID: f.Port(end).LID, QP: s.Info.QP, QKey: transport.GSIQKey, SL: s.SL, PKeyIndex: s.PKeyIndex}
	if s.GID != (mad.GID{}) {
		to.GRH = transport.GRH{Present: true, GID: s.GID, HopLimit: 1}
	}
	b := s.Format.RecordType(mad.AttrNotice).Request(mad.Report, new(n.In(s.Format)), 0, 0)
	binary.BigEndian.PutUint64(b[8:], tid)
	return transport.Packet{Address: to, MAD: b}, true
}
