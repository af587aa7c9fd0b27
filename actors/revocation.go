package actors

import (
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// revoke gives ports, by number, the tables that they pass through on the way to new ones.
type revoke map[uint8][]mad.PKey

func (revoke) lane() laneID { return portsLane }

// revoke takes from the ports in use the keys that they are to lose, before any gains one.
// A host that does not answer loses them at its switch, and in the administrator's eyes.
func (r *round) revoke(next func()) {
	if !r.view.Partitioned() {
		next()
		return
	}
	var switches []*device
	r.each(func(dev *device) task {
		r.noteLosses(dev)
		t := revoke{}
		for e := range dev.ends() {
			if !e.seen().pkeysKnown || !inUse(e) || !r.judged(e) {
				continue
			}
			if want := r.pkeys(e).table; len(want) > 0 {
				if kept := policy.Revoke(e.seen().pkeys, want); !slices.Equal(kept, e.seen().pkeys) {
					t[e.num] = kept
				}
			}
		}
		if dev.isSwitch() {
			switches = append(switches, dev)
		}
		if len(t) == 0 {
			return nil
		}
		return t
	}, func() {
		for _, sw := range switches {
			r.disown(sw)
		}
		r.freeze()
		next()
	})
}

// disown takes out of the model the keys that a switch's hosts failed to give up.
func (r *round) disown(sw *device) {
	for e := range sw.ends() {
		if e.num == 0 || !r.judged(e) {
			continue
		}
		at := r.model.Port(r.locate(e)).Peer
		if n, p := r.model.Node(at.Node), r.model.Port(at); !n.IsSwitch() && p.Active {
			if kept := policy.Trim(policy.Revoke(p.PKeys, r.view.PKeys(r.view.Fabric.ByPortGUID(p.GUID)))); !slices.Equal(kept, p.PKeys) {
				described := n.Describe(at.Port)
				described.PKeys = kept
				r.record(described)
				if host := e.peer(); host.valid() {
					host.socket().admitted = false
				}
			}
		}
	}
}

func (n *nodeActor) revoke(j *job, t revoke) {
	for e := range n.ends() {
		if table, ok := t[e.num]; ok {
			if n.plans != nil {
				n.plans[e.num].pkeys = table
			}
			j.then(func() { n.writePKeys(j, e.num, table) })
		}
	}
}

// loss is keys that a host is to give up. While neither it nor its switch can be made
// to, they linger and no port gains them, or the old tenant would reach the new.
type loss struct {
	behind mad.GUID // its switch
	keys   []mad.PKey
}

// noteLosses remembers the tables of a device's hosts, or its own, where the policy now allows less.
func (r *round) noteLosses(dev *device) {
	n := r.model.ByGUID(dev.info.NodeGUID)
	if n == nil {
		return
	}
	for _, p := range n.Links() {
		sw := r.model.Node(p.Peer.Node)
		if n.IsSwitch() {
			sw, p = n, r.model.Port(p.Peer)
		}
		if !p.Active || p.GUID == 0 {
			continue
		}
		at := r.view.Fabric.ByPortGUID(p.GUID)
		if !at.Valid() {
			continue
		}
		if lost := forbidden(slices.Concat(p.PKeys, r.governor.lingering[p.GUID].keys), r.view.PKeys(at)); len(lost) > 0 {
			r.governor.lingering[p.GUID] = loss{sw.GUID, slices.Compact(slices.Sorted(slices.Values(lost)))}
		} else {
			delete(r.governor.lingering, p.GUID)
		}
	}
}

// forbidden picks out of keys those that want does not allow.
func forbidden(keys, want []mad.PKey) (lost []mad.PKey) {
	for i, kept := range policy.Revoke(keys, want) {
		if kept != keys[i] {
			lost = append(lost, keys[i])
		}
	}
	return lost
}

// freeze finds the partitions that linger, and takes up again what had to wait for those that no longer do.
func (r *round) freeze() {
	lingering, waited := r.governor.lingering, len(r.governor.frozen) > 0
	r.governor.frozen = map[mad.PKey]bool{}
	for port, l := range lingering {
		if l.keys = slices.DeleteFunc(l.keys, func(k mad.PKey) bool { return !r.canUse(port, l.behind, k) }); len(l.keys) == 0 {
			delete(lingering, port)
			continue
		}
		lingering[port] = l
		for _, key := range l.keys {
			r.governor.frozen[key.Partition()] = true
		}
	}
	if waited && len(lingering) == 0 {
		r.include(r.failed.take()...)
	}
}

// canUse reports whether nothing is known to keep a host from using a key.
func (r *round) canUse(port, behind mad.GUID, key mad.PKey) bool {
	d, at := r.discovery, r.model.ByPortGUID(port)
	if !at.Valid() || !r.model.Port(at).Peer.Valid() {
		// A switch that is left out for its silence may forward all the same.
		return d.devices[behind] == nil && slices.ContainsFunc(sortedEnds(d.blocked), func(e end) bool { return e.state() == mad.PortActive })
	}
	lacks := func(e end) bool { return e.seen().pkeysKnown && !slices.Contains(e.seen().pkeys, key) }
	host, sw := d.find(r.model.Ref(at)), d.find(r.model.Ref(r.model.Port(at).Peer))
	checked := sw.valid() && sw.seen().PartitionEnforcementInbound && sw.seen().PartitionEnforcementOutbound
	return r.model.Port(at).Active && (!host.valid() || !lacks(host)) && (!checked || !lacks(sw))
}

// thawed is granted, without what the port would gain in frozen partitions. Such a device is taken up again later.
func (r *round) thawed(e end, at fabric.End) []mad.PKey {
	keys, held := r.granted(at), r.view.Fabric.Port(at).PKeys
	if len(r.governor.frozen) == 0 {
		return keys
	}
	var allowed []mad.PKey
	for _, key := range keys {
		if r.governor.frozen[key.Partition()] && key != mad.DefaultPKey.Partition() && !slices.Contains(held, key) && !slices.Contains(held, key|mad.FullMember) {
			r.failed.add(e.device)
			if r.lost, key = true, key.Partition(); !slices.Contains(held, key) {
				continue
			}
		}
		allowed = append(allowed, key)
	}
	return allowed
}
