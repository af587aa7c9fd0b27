package fabric

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// Group is a multicast group with its members. It is read-only outside this package.
type Group struct {
	events.Group
	Sustainers int // members that keep it in being

	members shared[map[mad.GUID]*events.Membership]
}

// Member returns the membership of a port's own GUID or of an alias, or nil.
func (g *Group) Member(guid mad.GUID) *events.Membership { return g.members.value[guid] }

// Members lists the members in order of GUID.
func (g *Group) Members() []*events.Membership { return byGUID(g.members.value) }

func byGUID[V any](m map[mad.GUID]V) []V { return sortedValues(m, cmp.Compare) }

func sortedValues[K comparable, V any](m map[K]V, compare func(a, b K) int) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.SortedFunc(maps.Keys(m), compare) {
		values = append(values, m[key])
	}
	return values
}

// MLIDUse says how many groups have an MLID, and which was the first of them.
type MLIDUse struct {
	Groups int
	First  *events.Group
}

// Group returns the group with the given MGID, or nil.
func (f *Fabric) Group(mgid mad.GID) *Group { return f.groups.value[mgid] }

// Groups lists the groups in order of MGID.
func (f *Fabric) Groups() []*Group {
	return sortedValues(f.groups.value, func(a, b mad.GID) int { return bytes.Compare(a[:], b[:]) })
}

// MLIDs is the use of each MLID from the first on. Those beyond its end are free.
func (f *Fabric) MLIDs() []MLIDUse { return f.mlids.value }

// Memberships lists those of a port and its aliases, and those that it made for other ports, in no order.
func (f *Fabric) Memberships(port mad.GUID) []*events.Membership { return f.memberships.value[port] }

func (f *Fabric) createGroup(g *events.Group) error {
	if f.Group(g.MGID) != nil {
		return fmt.Errorf("multicast group %v exists already", g.MGID)
	}
	if g.MLID < mad.MinMulticastLID || g.MLID > mad.MaxMulticastLID {
		return fmt.Errorf("multicast group %v cannot have MLID 0x%04x", g.MGID, uint32(g.MLID))
	}
	editMap(f, &f.groups)[g.MGID] = &Group{Group: *g}
	mlids, i := editSlice(f, &f.mlids), int(g.MLID-mad.MinMulticastLID)
	*mlids = append(*mlids, make([]MLIDUse, max(i+1-len(*mlids), 0))...)
	use := &(*mlids)[i]
	use.Groups, use.First = use.Groups+1, cmp.Or(use.First, g)
	return nil
}

func (f *Fabric) deleteGroup(mgid mad.GID) error {
	g := f.Group(mgid)
	if g == nil || len(g.members.value) > 0 {
		return fmt.Errorf("multicast group %v does not exist, or still has members", mgid)
	}
	delete(editMap(f, &f.groups), mgid)
	use := &(*editSlice(f, &f.mlids))[g.MLID-mad.MinMulticastLID]
	if use.Groups--; use.Groups == 0 {
		use.First = nil
	}
	return nil
}

// setMember folds a join or a leave. A group's members are copied once in a generation, not for each.
func (f *Fabric) setMember(m *events.Membership) error {
	g := f.Group(m.MGID)
	if g == nil {
		return fmt.Errorf("multicast group %v does not exist", m.MGID)
	}
	if g.members.owner != f.generation {
		g = new(*g)
		editMap(f, &f.groups)[m.MGID] = g
	}
	members := editMap(f, &g.members)
	if old := members[m.GUID]; old != nil {
		delete(members, m.GUID)
		g.count(old, -1)
		for _, port := range parties(old) {
			f.memberships.remove(f, port, func(o *events.Membership) bool { return o == old })
		}
	}
	if m.State != 0 {
		members[m.GUID] = m
		g.count(m, 1)
		for _, port := range parties(m) {
			f.memberships.add(f, port, m)
		}
	}
	return nil
}

func (g *Group) count(m *events.Membership, n int) {
	if m.State.Sustains() {
		g.Sustainers += n
	}
}

func parties(m *events.Membership) []mad.GUID {
	if m.Proxy == 0 {
		return []mad.GUID{m.PortGUID}
	}
	return []mad.GUID{m.PortGUID, m.Proxy}
}
