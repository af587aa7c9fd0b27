package sa

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// pathEnd is one end of a path, with the LIDs that it may use.
type pathEnd struct {
	owner
	gid         mad.GID
	first, lids mad.LID
}

// pathRequest is a PathRecord or a MultiPathRecord, with what does not count zeroed.
type pathRequest struct {
	mad.PathRecord
	bounds
	mask mad.Mask
}

func (q *Query) pathRequest(r *mad.PathRecord, mask mad.Mask) pathRequest {
	want := pathRequest{*r, bounds{
		bound(mask, mad.PathMTUSelector, r.MTU), bound(mask, mad.PathRateSelector, r.Rate),
		bound(mask, mad.PathPacketLifeSelector, r.PacketLife),
	}, mask}
	want.ServiceID = given(mask, mad.PathServiceID, r.ServiceID)
	want.PathTraits = mad.PathTraits{
		RawTraffic: given(mask, mad.PathRawTraffic, r.RawTraffic), Reversible: given(mask, mad.PathReversible, r.Reversible),
		FlowLabel: given(mask, mad.PathFlowLabel, r.FlowLabel), HopLimit: given(mask, mad.PathHopLimit, r.HopLimit),
		TrafficClass: given(mask, mad.PathTrafficClass, r.TrafficClass), QoSClass: given(mask, mad.PathQoSClass, r.QoSClass),
		PKey: given(mask, mad.PathPKey, r.PKey), SL: given(mask, mad.PathSL, r.SL),
	}
	if !want.valid(q.f.Dialect) {
		q.fail(mad.StatusRequestInvalid)
	}
	return want
}

func (q *Query) paths() {
	var r mad.PathRecord
	r.Decode(q.data)
	want := q.pathRequest(&r, q.header.Mask)
	if q.has(mad.PathDGID) && r.DGID.IsMulticast() {
		q.groupPath(&want)
		return
	}
	q.ends = q.ends[:0]
	sources := q.pathEnds(mad.PathSGID, mad.PathSLID, r.SGID, r.SLID)
	destinations := q.pathEnds(mad.PathDGID, mad.PathDLID, r.DGID, r.DLID)
	perPair, single := math.MaxInt, q.header.Method == mad.Get
	if single {
		perPair = 1
	} else if q.has(mad.PathNumbPath) {
		perPair = int(r.NumbPath)
	}
	if !single && len(sources)*len(destinations) > maxReply/q.typ.Size {
		q.fail(mad.StatusNoResources)
	}
	for d := range destinations {
		for s := range sources {
			from, to, before := &sources[s], &destinations[d], q.records
			for n := mad.LID(0); n < from.lids*to.lids && q.records-before < perPair && q.spend(1); n++ {
				q.path(&want, from, to, n)
			}
			if single && q.records > 0 || q.status != mad.StatusOK {
				return
			}
		}
	}
}

// pathEnds lists the ends that a GID, a LID, both or neither stand for.
func (q *Query) pathEnds(byGID, byLID mad.Mask, gid mad.GID, lid mad.LID) []pathEnd {
	start := len(q.ends)
	switch {
	case q.has(byGID):
		end := q.byGID(gid)
		if other := q.f.ByLID(lid); q.has(byLID) && other != end {
			if end.Valid() && other.Valid() {
				q.fail(mad.StatusRequestInvalid)
			}
			return nil
		}
		q.addEnd(end, gid)
	case q.has(byLID):
		q.addEnd(q.f.ByLID(lid), mad.GID{})
	default:
		for o := range q.everyone() {
			q.addEnd(o.End, mad.GID{})
		}
	}
	if len(q.ends) > start && q.has(byLID) {
		q.ends[start].first, q.ends[start].lids = lid, 1
	}
	return q.ends[start:]
}

// addEnd adds an end port to q.ends, if the requester may see it. A zero gid stands for the port's own.
func (q *Query) addEnd(end fabric.End, gid mad.GID) {
	if !end.Valid() {
		return
	}
	if o := q.owner(end); o.LID != 0 && q.sees(o.Port) {
		if gid == (mad.GID{}) {
			gid = q.gid(o.GUID)
		}
		q.ends = append(q.ends, pathEnd{o, gid, o.LID, o.LMC.Count()})
	}
}

// path emits the nth path between two ends, if it is as wanted. The first
// paths pair LIDs off in order, since those are routed furthest apart.
func (q *Query) path(want *pathRequest, from, to *pathEnd, n mad.LID) {
	r := want.PathRecord
	few, many := min(from.lids, to.lids), max(from.lids, to.lids)
	r.SLID, r.DLID, r.Preference = n%few, (n%few+n/few)%many, uint8(2*min(n/few, 1))
	if from.lids > to.lids {
		r.SLID, r.DLID = r.DLID, r.SLID
	}
	r.SGID, r.DGID, r.SLID, r.DLID = from.gid, to.gid, r.SLID+from.first, r.DLID+to.first
	var level *policy.Rule
	if r.PKey, level = q.partition(want, &from.owner, &to.owner); r.PKey == 0 {
		return
	}

	out, back := walk(q.f, &from.owner, &to.owner, r.SLID, r.DLID)
	if !out.arrived || want.Reversible && !back.arrived {
		if q.admin != nil && q.admin.manager.Rerouting() {
			q.fail(unanswered)
		}
		return
	}
	if r.Reversible = back.arrived; r.Reversible {
		out.mtu, out.mbps = min(out.mtu, back.mtu), min(out.mbps, back.mbps)
	}
	life := q.options.PacketLife
	if level != nil {
		if r.SL = *level.SL; level.PacketLife != nil {
			life = *level.PacketLife
		}
		out.mtu, out.mbps = min(out.mtu, cmp.Or(level.MTU, out.mtu)), min(out.mbps, cmp.Or(mad.Rate(level.Rate).Mbps(), out.mbps))
	}
	if from.End == to.End {
		life = 0
	}
	mtu, mtuOK := mtus.fit(want.mtu, out.mtu)
	rate, rateOK := rates.fit(want.rate, mad.RateOf(out.mbps))
	life, lifeOK := lives.fit(want.life, life)
	r.MTU, r.Rate, r.PacketLife = mad.Exact(mtu), mad.Exact(rate), mad.Exact(life)
	if layers, ok := q.f.Layers(); ok {
		r.SL = r.SL&fabric.MaxLayers | mad.SL(layers.SL(from.End, r.DLID))
	}
	if mtuOK && rateOK && lifeOK && given(want.mask, mad.PathSL, r.SL) == want.SL &&
		(!want.mask.Has(mad.PathPreference) || r.Preference == want.Preference) {
		r.Encode(q.room())
		q.keep()
	}
}

// partition returns a key with which two ports may talk, and that the requester may know of,
// or 0; and the rule that gives such a path its level, if one does.
func (q *Query) partition(want *pathRequest, from, to *owner) (mad.PKey, *policy.Rule) {
	keys := from.PKeys
	if q.omniPath() {
		var room [16]mad.PKey
		keys = dataFirst(room[:0], keys)
	}
	for _, key := range keys {
		asked := want.mask.Has(mad.PathPKey)
		switch {
		case key.Partition() == 0, asked && key.Partition() != want.PKey.Partition():
			continue
		case from.Port != to.Port && !slices.ContainsFunc(to.PKeys, key.Admits), from.Port != q.port && !q.within(key):
			continue
		case q.omniPath() && key.Partition() == mad.LimitedManagementPKey:
			// Tools ask for 0x7fff, and then need the best key that the source has.
		case asked:
			key = want.PKey
		}
		path := policy.Path{From: from.End, To: to.End, PKey: key, Service: want.ServiceID, Class: uint64(want.QoSClass), Mask: want.mask}
		if level, allowed := q.options.policy.Level(q.f, path); allowed {
			return key, level
		}
	}
	return 0, nil
}

// dataFirst lists an Omni-Path port's keys with those for management last, and of these the full one first.
func dataFirst(ordered, keys []mad.PKey) []mad.PKey {
	for _, key := range keys {
		if key.Partition() != mad.FullManagementPKey.Partition() {
			ordered = append(ordered, key)
		}
	}
	for _, key := range [...]mad.PKey{mad.FullManagementPKey, mad.LimitedManagementPKey} {
		if slices.Contains(keys, key) {
			ordered = append(ordered, key)
		}
	}
	return ordered
}

// groupPath answers for a multicast destination.
func (q *Query) groupPath(want *pathRequest) {
	g := q.f.Group(want.DGID)
	if g == nil || !q.within(g.PKey) || !want.suit(&g.Group) || q.has(mad.PathPKey) && want.PKey.Partition() != g.PKey.Partition() {
		return
	}
	if q.has(mad.PathSGID) && g.Member(want.SGID.GUID()) == nil {
		return
	}
	if source := q.f.ByLID(want.SLID); q.has(mad.PathSLID) && (!source.Valid() || g.Member(q.f.Port(source).GUID) == nil) {
		return
	}
	q.match(^(mad.PathDLID | mad.PathSL | mad.PathFlowLabel | mad.PathHopLimit | mad.PathTrafficClass))
	q.emit(&mad.PathRecord{
		ServiceID: want.ServiceID, DGID: g.MGID, DLID: g.MLID, SGID: want.SGID, SLID: want.SLID,
		PathTraits: mad.PathTraits{
			FlowLabel: g.FlowLabel, HopLimit: g.HopLimit, TrafficClass: g.TrafficClass, NumbPath: 1, PKey: g.PKey, SL: g.SL,
			MTU: mad.Exact(g.MTU), Rate: mad.Exact(g.Rate), PacketLife: mad.Exact(g.PacketLife),
		},
	})
}

// multiPaths gives each pair of ends a path before it gives any a second, so the paths share little.
func (q *Query) multiPaths() {
	r := template[mad.MultiPathRecord](q)
	mask := mad.TraitsMask(q.header.Mask) | given(q.header.Mask, mad.MultiPathServiceID, mad.PathServiceID)
	want := q.pathRequest(&mad.PathRecord{ServiceID: r.ServiceID, PathTraits: r.PathTraits}, mask)
	if !q.has(mad.MultiPathSGIDs | mad.MultiPathDGIDs) {
		q.fail(mad.StatusInsufficientComponents)
	}
	q.typ, q.ends = mad.RecordTypeFor(mad.AttrPathRecord), q.ends[:0]
	for _, gid := range slices.Concat(r.SGIDs, r.DGIDs) {
		before := len(q.ends)
		if q.addEnd(q.byGID(gid), gid); len(q.ends) == before {
			q.fail(mad.StatusInvalidGID)
			return
		}
	}
	sources, destinations, limit := q.ends[:len(r.SGIDs)], q.ends[len(r.SGIDs):], math.MaxInt8
	if mask.Has(mad.PathNumbPath) {
		limit = int(r.NumbPath)
	}
	for n, more := mad.LID(0), true; more; n++ {
		more = false
		for i := 0; i < len(sources)*len(destinations) && q.records < limit && q.spend(1); i++ {
			// Stepping along diagonals uses every end once before it uses any twice.
			s := i % len(sources)
			if from, to := &sources[s], &destinations[(s+i/len(sources))%len(destinations)]; n < from.lids*to.lids {
				q.path(&want, from, to, n)
				more = true
			}
		}
	}
}

// A leg follows a packet through the forwarding tables, and notes the narrowest link.
type leg struct {
	next    fabric.Exit // zero once it is over
	lid     mad.LID
	goal    fabric.End
	leaf    fabric.NodeID // the goal's neighbour
	last    fabric.Exit   // where that sends the packet
	arrived bool
	signal  events.Signal // the last one seen
	mtu     mad.MTU
	mbps    int
}

// walk follows the routes between two end ports, out and back. On a large fabric nearly all its
// time is spent waiting for memory, so it reads together whatever it can: the two legs take
// their steps in turn, and their last steps, at switches that are known, are taken first.
func walk(f *fabric.Fabric, from, to *owner, slid, dlid mad.LID) (out, back leg) {
	out = leg{lid: dlid, goal: to.End, leaf: to.Peer.Node, mtu: largestMTU[f.Dialect], mbps: math.MaxInt}
	out.narrow(from.signal())
	out.narrow(to.signal())
	if from.End == to.End {
		out.arrived = true
		return out, out
	}
	back = out
	back.lid, back.goal, back.leaf = slid, from.End, from.Peer.Node
	out.next, back.next = from.send(dlid), to.send(slid)
	out.last, back.last = forward(f, out.leaf, dlid), forward(f, back.leaf, slid)
	for hops := 0; hops <= mad.MaxHops && (out.next.Peer.Valid() || back.next.Peer.Valid()); hops++ {
		out.step(f)
		back.step(f)
	}
	return out, back
}

// signal is the way into an end port. Omni-Path's base port 0 takes only MADs, whatever it reports.
func (o *owner) signal() events.Signal {
	if o.End.Port == 0 && o.node.Dialect == mad.OmniPath && !o.node.EnhancedPort0 {
		return events.Signal{Width: mad.Width1x, Speed: mad.SDR, MTU: mad.MTU2048}
	}
	return o.Signal
}

func (o *owner) send(lid mad.LID) fabric.Exit {
	if o.End.Port == 0 {
		return o.node.Forward(lid)
	}
	return o.Exit()
}

func forward(f *fabric.Fabric, id fabric.NodeID, lid mad.LID) fabric.Exit {
	if n := f.Node(id); n != nil {
		return n.Forward(lid)
	}
	return fabric.Exit{}
}

func (l *leg) step(f *fabric.Fabric) {
	if l.next.Signal != l.signal {
		l.narrow(l.next.Signal)
	}
	switch at := l.next.Peer; {
	case at == l.goal:
		l.arrived, l.next = true, fabric.Exit{}
	case at.Port == 0: // nowhere, or the wrong switch
		l.next = fabric.Exit{}
	case at.Node == l.leaf:
		l.next = l.last
	default:
		l.next = forward(f, at.Node, l.lid)
	}
}

// narrow passes over what is unknown, as the way into a switch's port 0 may be.
func (l *leg) narrow(s events.Signal) {
	if l.signal = s; s.MTU != 0 {
		l.mtu = min(l.mtu, s.MTU)
	}
	if mbps := staticMbps(s); mbps != 0 {
		l.mbps = min(l.mbps, mbps)
	}
}
