// Package multicast plans the switches' multicast tables. It does no I/O.
//
// Every MLID's tree is the part of one spanning tree that its members need. No
// link is grafted on while a switch may still forward the MLID over a link that
// is not wanted, so packets never loop, whichever writes have landed.
package multicast

import (
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Planner knows what each switch should hold and what it may hold. Switches go by GUID.
type Planner struct {
	uplinks  map[mad.GUID]uplink
	places   map[mad.GUID]place // by port GUID
	trees    map[mad.LID]*tree
	dirty    map[mad.LID]*tree // those that switches may not hold as they should
	switches map[mad.GUID]*table
	unread   map[mad.GUID]*table // those that forward by blocks that are not known
	audits   map[mad.GUID]*table // those with blocks to read back
}

// uplink is a switch's link towards the root of the spanning tree.
type uplink struct {
	parent         mad.GUID
	port, downPort uint8
}

// place is where a port's members are attached.
type place struct {
	sw       mad.GUID
	port     uint8
	receives map[mad.LID]bool // false where it only sends
}

// tree is all about one MLID.
type tree struct {
	members map[mad.GUID]members
	wanted  map[mad.GUID]branch // for each switch between a member and the root; nil if out of date
	held    map[mad.GUID]entry
}

// members are the ports of one switch that lead to members.
type members struct{ all, receivers fabric.PortSet }

// branch is a switch's part in a tree.
type branch struct {
	hosts, links   fabric.PortSet
	all, receivers int // members at or below the switch
}

// entry bounds what a switch holds. The two differ from the start of a write until it is acknowledged.
type entry struct{ least, most fabric.PortSet }

// New returns a planner that knows of no switch and no member.
func New() *Planner {
	return &Planner{
		places: map[mad.GUID]place{}, trees: map[mad.LID]*tree{}, dirty: map[mad.LID]*tree{},
		switches: map[mad.GUID]*table{}, unread: map[mad.GUID]*table{}, audits: map[mad.GUID]*table{},
	}
}

// touch returns an MLID's tree, and has the next plan look at it.
func (p *Planner) touch(mlid mad.LID) *tree {
	t := p.trees[mlid]
	if t == nil {
		t = &tree{members: map[mad.GUID]members{}, held: map[mad.GUID]entry{}}
		p.trees[mlid] = t
	}
	p.dirty[mlid] = t
	return t
}

// Follow takes note of ports whose memberships changed.
func (p *Planner) Follow(f *fabric.Fabric, ports map[mad.GUID]bool) {
	// All leave before any arrives, since one may have taken another's place.
	for port := range ports {
		old, now := p.places[port], placeOf(f, port)
		for mlid := range old.receives {
			if _, stays := now.receives[mlid]; !stays || now.sw != old.sw || now.port != old.port {
				p.attach(mlid, old, false, false)
			}
		}
		if p.places[port] = now; len(now.receives) == 0 {
			delete(p.places, port)
		}
	}
	for port := range ports {
		now := p.places[port]
		for mlid, receiver := range now.receives {
			p.attach(mlid, now, true, receiver)
		}
	}
}

func placeOf(f *fabric.Fabric, port mad.GUID) place {
	end := f.ByPortGUID(port)
	if !end.Valid() || !f.Attachment(end).Valid() {
		return place{}
	}
	at := f.Attachment(end)
	now := place{f.Node(at.Node).GUID, at.Port, map[mad.LID]bool{}}
	for _, m := range f.Memberships(port) {
		if mlid := f.Group(m.MGID).MLID; m.PortGUID == port {
			now.receives[mlid] = now.receives[mlid] || m.State.Receives()
		}
	}
	return now
}

func (p *Planner) attach(mlid mad.LID, at place, member, receiver bool) {
	var was members
	if t := p.trees[mlid]; t != nil {
		was = t.members[at.sw]
	}
	is := members{setting(was.all, at.port, member), setting(was.receivers, at.port, receiver)}
	if is != was {
		t := p.touch(mlid)
		t.wanted = nil
		store(t.members, at.sw, is)
	}
}

func setting(s fabric.PortSet, port uint8, on bool) fabric.PortSet {
	if on {
		return s.With(port)
	}
	return s.Without(fabric.PortSet{}.With(port))
}

// store keeps zero values out of a map.
func store[V comparable](m map[mad.GUID]V, key mad.GUID, v V) {
	var zero V
	if m[key] = v; v == zero {
		delete(m, key)
	}
}

// Span moves to another spanning tree, which gives each switch but a root its
// port towards that root. It touches only the trees that use a link that changed.
func (p *Planner) Span(f *fabric.Fabric, ports map[mad.GUID]uint8) {
	uplinks := make(map[mad.GUID]uplink, len(ports))
	var moved []mad.GUID
	for sw, port := range ports {
		if n := f.ByGUID(sw); n != nil && n.Ports[port].Peer.Valid() {
			peer := n.Ports[port].Peer
			if uplinks[sw] = (uplink{f.Node(peer.Node).GUID, port, peer.Port}); uplinks[sw] != p.uplinks[sw] {
				moved = append(moved, sw)
			}
		}
	}
	for sw := range p.uplinks {
		if _, ok := uplinks[sw]; !ok {
			moved = append(moved, sw)
		}
	}
	p.uplinks = uplinks
	for mlid, t := range p.trees {
		if slices.ContainsFunc(moved, func(sw mad.GUID) bool { return t.wanted[sw].all > 0 }) {
			p.touch(mlid).wanted = nil
		}
	}
}

// shape works out a tree's branches. A packet crosses a link, or goes out to a
// member, only if a receiver lies that way and some other member this way.
func (p *Planner) shape(t *tree) {
	t.wanted = make(map[mad.GUID]branch, 2*len(t.members))
	roots := make(map[mad.GUID]mad.GUID, 2*len(t.members))
	var way []mad.GUID
	for leaf, m := range t.members {
		way = append(way[:0], leaf)
		for up, ok := p.uplinks[leaf]; ok; up, ok = p.uplinks[up.parent] {
			way = append(way, up.parent)
		}
		for _, sw := range way {
			b := t.wanted[sw]
			b.all, b.receivers = b.all+m.all.Len(), b.receivers+m.receivers.Len()
			t.wanted[sw], roots[sw] = b, way[len(way)-1]
		}
	}
	for sw, root := range roots {
		b, whole, up := t.wanted[sw], t.wanted[root], p.uplinks[sw]
		if whole.all > 1 {
			b.hosts = t.members[sw].receivers
		}
		if whole.receivers > b.receivers {
			b.links = b.links.With(up.port)
		}
		if t.wanted[sw] = b; b.receivers > 0 && whole.all > b.all {
			parent := t.wanted[up.parent]
			parent.links = parent.links.With(up.downPort)
			t.wanted[up.parent] = parent
		}
	}
}

func (b branch) ports() fabric.PortSet { return b.hosts.Union(b.links) }

// Unused reports whether no port is a member of any group.
func (p *Planner) Unused() bool { return len(p.places) == 0 }

// MayUse reports whether any of the given switches may forward multicast by one of its given ports.
func (p *Planner) MayUse(ports map[mad.GUID]fabric.PortSet) bool {
	for sw := range p.unread {
		if !ports[sw].Empty() {
			return true
		}
	}
	for _, t := range p.trees {
		for sw, e := range t.held {
			if e.most.Without(ports[sw]) != e.most {
				return true
			}
		}
	}
	return false
}
