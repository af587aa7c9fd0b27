// Package lids decides which LIDs each port gets.
//
// A LID is an address that hosts cache, so the rule is to move as few as can
// be. Claims are granted from the strongest to the weakest:
//
//  1. a pin, even if its port is away;
//  2. a port that holds the LIDs it has a lease for;
//  3. an Active port, for the LIDs it is using;
//  4. a lease, even if its port is away;
//  5. any other port, for the LIDs it was found with.
//
// The rest get the lowest free block.
package lids

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Found is what a port held when the manager met it.
type Found struct {
	LID    mad.LID
	Active bool
}

// Assign returns the events that give every end port a valid block of LIDs.
// Found has the ports, by GUID, that were met since the last call; the others
// keep their leases. The result does not depend on the order of discovery.
func Assign(f *fabric.Fabric, lmc mad.LMC, found map[mad.GUID]Found, pins map[mad.GUID]mad.LID) []events.Body {
	pinned := reserve(f, lmc, pins)
	ports, limit := unsettled(f, lmc, found, func(p *fabric.Port) bool { return displaced(p, pinned, pins) })
	if len(ports) == 0 {
		return nil
	}
	a := allocator{fabric: f, limit: limit, owner: make([]mad.GUID, mad.MaxUnicastLID+1), asking: map[mad.GUID]bool{}}
	for _, p := range ports {
		a.asking[p.guid] = true
	}
	for guid, lease := range f.Leases() {
		if !a.asking[guid] && lease.MissingSince.IsZero() {
			a.mark(lease.LID, lease.LMC, guid)
		}
	}
	a.grant(ports, func(p *port) mad.LID { return onlyIf(pinned[pins[p.guid]] == p.guid, pins[p.guid]) })
	a.pinned = pinned
	a.grant(ports, func(p *port) mad.LID { return onlyIf(p.found.LID == p.lease.LID, p.lease.LID) })
	a.grant(ports, func(p *port) mad.LID { return onlyIf(p.found.Active, p.found.LID) })
	a.grant(ports, func(p *port) mad.LID { return p.lease.LID })
	a.reserveForAbsent()
	a.grant(ports, func(p *port) mad.LID { return p.found.LID })
	a.grant(ports, a.lowestFree)
	return a.outcome(ports)
}

// reserve gives the owner of each pinned LID. A pin is passed over if it does not suit the LMC, or overlaps a lower one.
func reserve(f *fabric.Fabric, lmc mad.LMC, pins map[mad.GUID]mad.LID) map[mad.LID]mad.GUID {
	pinned := make(map[mad.LID]mad.GUID, len(pins))
	for _, guid := range slices.SortedFunc(maps.Keys(pins), func(a, b mad.GUID) int { return cmp.Or(cmp.Compare(pins[a], pins[b]), cmp.Compare(a, b)) }) {
		lid, count := pins[guid], lmc.Count()
		if at := f.ByPortGUID(guid); at.Valid() && at.Port == 0 || !at.Valid() && lid%count != 0 {
			count = 1 // a switch
		}
		if lid%count == 0 && pinned[lid] == 0 {
			for i := range count {
				pinned[lid+i] = guid
			}
		}
	}
	return pinned
}

// displaced reports whether a port is off its own pin, or on another's.
func displaced(p *fabric.Port, pinned map[mad.LID]mad.GUID, pins map[mad.GUID]mad.LID) bool {
	if pin := pins[p.GUID]; pin != 0 && pinned[pin] == p.GUID {
		return pin != p.LID
	}
	for i := range p.LMC.Count() {
		if pinned[p.LID+i] != 0 {
			return true
		}
	}
	return false
}

// Offline returns a fork of f in which every end port has LIDs, as a manager would leave it.
func Offline(f *fabric.Fabric, lmc mad.LMC) (*fabric.Fabric, error) {
	fork := f.Fork()
	for _, body := range Assign(f, lmc, nil, nil) {
		if exhausted, ok := body.(*events.LIDExhausted); ok {
			return nil, fmt.Errorf("%v", exhausted)
		}
		if err := fork.Add(body); err != nil {
			return nil, err
		}
	}
	return fork, nil
}

// port is an end port whose LIDs are in question.
type port struct {
	end     fabric.End
	guid    mad.GUID
	lmc     mad.LMC
	lease   fabric.Lease
	found   Found
	granted mad.LID

	// Where it is plugged in, which orders new LIDs.
	onLeaf   uint8
	leaf     mad.GUID
	leafPort uint8
}

// unsettled lists the ports in question, and the highest LID that every switch can route.
// Switches come first, then hosts leaf by leaf, so that a repair touches few blocks.
func unsettled(f *fabric.Fabric, lmc mad.LMC, found map[mad.GUID]Found, displaced func(*fabric.Port) bool) (ports []*port, limit mad.LID) {
	limit = mad.MaxUnicastLID
	for n := range f.Nodes() {
		want := lmc
		if n.IsSwitch() {
			want = 0
			if n.LinearFDBCap > 0 {
				limit = min(limit, mad.LID(n.LinearFDBCap-1))
			}
		}
		for num, at := range n.EndPorts() {
			held, met := found[at.GUID]
			if !met && at.LID != 0 && at.LMC == want && !displaced(at) {
				continue
			}
			p := &port{end: n.End(num), guid: at.GUID, lmc: want, found: held, leaf: n.GUID}
			p.lease, _ = f.Lease(at.GUID)
			if at.Peer.Valid() {
				p.onLeaf, p.leaf, p.leafPort = 1, f.Node(at.Peer.Node).GUID, at.Peer.Port
			}
			ports = append(ports, p)
		}
	}
	slices.SortFunc(ports, func(a, b *port) int {
		return cmp.Or(cmp.Compare(a.onLeaf, b.onLeaf), cmp.Compare(a.leaf, b.leaf), cmp.Compare(a.leafPort, b.leafPort))
	})
	return ports, limit
}

func onlyIf(condition bool, lid mad.LID) mad.LID {
	if condition {
		return lid
	}
	return 0
}

type allocator struct {
	fabric   *fabric.Fabric
	limit    mad.LID
	owner    []mad.GUID           // by LID
	pinned   map[mad.LID]mad.GUID // closed to all, once the ports that are present have taken their pins
	asking   map[mad.GUID]bool
	absent   []mad.GUID // ports whose leases may be recycled, longest missing first
	searched [mad.MaxLMC + 1]mad.LID
	released []events.Body
}

func (a *allocator) mark(lid mad.LID, lmc mad.LMC, owner mad.GUID) {
	for i := range lmc.Count() {
		a.owner[lid+i] = owner
	}
}

func (a *allocator) valid(lid mad.LID, lmc mad.LMC) bool {
	return lid.IsUnicast() && lid%lmc.Count() == 0 && lid+lmc.Count()-1 <= a.limit
}

func (a *allocator) free(lid mad.LID, lmc mad.LMC) bool {
	for i := range lmc.Count() {
		if a.owner[lid+i] != 0 || a.pinned[lid+i] != 0 {
			return false
		}
	}
	return true
}

// grant gives each port that still has no LIDs the block it claims, if that is valid and free.
func (a *allocator) grant(ports []*port, claim func(*port) mad.LID) {
	for _, p := range ports {
		if p.granted != 0 {
			continue
		}
		if lid := claim(p); a.valid(lid, p.lmc) && a.free(lid, p.lmc) {
			p.granted = lid
			a.mark(lid, p.lmc, p.guid)
		}
	}
}

func (a *allocator) reserveForAbsent() {
	var away []mad.GUID
	for guid, lease := range a.fabric.Leases() {
		if !lease.MissingSince.IsZero() {
			away = append(away, guid)
		}
	}
	slices.SortFunc(away, func(x, y mad.GUID) int {
		return cmp.Or(a.lease(x).MissingSince.Compare(a.lease(y).MissingSince), cmp.Compare(x, y))
	})
	for _, guid := range away {
		if lease := a.lease(guid); a.pinned[lease.LID] == guid {
			continue
		} else if a.free(lease.LID, lease.LMC) {
			a.mark(lease.LID, lease.LMC, guid)
			a.absent = append(a.absent, guid)
		} else {
			a.release(guid, "another port is using it")
		}
	}
}

func (a *allocator) lease(guid mad.GUID) fabric.Lease {
	lease, _ := a.fabric.Lease(guid)
	return lease
}

func (a *allocator) release(guid mad.GUID, reason string) {
	lease := a.lease(guid)
	a.released = append(a.released, &events.LIDReleased{
		OnPort: events.OnPort{Port: lease.Port}, PortGUID: guid, LID: lease.LID, Reason: reason,
	})
}

// lowestFree finds a block for p, recycling the leases of absent ports only when there is no other.
func (a *allocator) lowestFree(p *port) mad.LID {
	step, at := p.lmc.Count(), &a.searched[p.lmc]
	for {
		for *at = max(*at, step); a.valid(*at, p.lmc); *at += step {
			if a.free(*at, p.lmc) {
				return *at
			}
		}
		if len(a.absent) == 0 {
			return 0
		}
		lease := a.lease(a.absent[0])
		a.release(a.absent[0], "LIDs ran out, and it has been missing the longest")
		a.mark(lease.LID, lease.LMC, 0)
		a.absent = a.absent[1:]
		for lmc := range a.searched {
			a.searched[lmc] = min(a.searched[lmc], lease.LID>>lmc<<lmc)
		}
	}
}

// outcome puts every release before any assignment, so that no LID ever has two owners.
func (a *allocator) outcome(ports []*port) []events.Body {
	var assigned []events.Body
	var exhausted *events.LIDExhausted
	for _, p := range ports {
		if p.granted != 0 && p.granted == p.lease.LID && p.lmc == p.lease.LMC {
			continue
		}
		if p.lease.LID != 0 {
			a.release(p.guid, "it is moving")
		}
		on := events.OnPort{Port: a.fabric.Ref(p.end)}
		if p.granted != 0 {
			assigned = append(assigned, &events.LIDAssigned{OnPort: on, PortGUID: p.guid, LID: p.granted, LMC: p.lmc, Reason: a.reason(p)})
			continue
		}
		if exhausted == nil {
			exhausted = &events.LIDExhausted{OnPort: on, MaxLID: a.limit, LMC: p.lmc}
		}
		exhausted.Ports++
	}
	if exhausted != nil {
		assigned = append(assigned, exhausted)
	}
	return append(a.released, assigned...)
}

func (a *allocator) reason(p *port) string {
	switch lid := p.found.LID; {
	case a.pinned[p.granted] == p.guid:
		return "pinned"
	case lid == 0:
		return ""
	case lid == p.granted:
		return "kept as found"
	case !a.valid(lid, p.lmc):
		return fmt.Sprintf("LID %d, which it held, is not valid here", lid)
	default:
		return fmt.Sprintf("LID %d, which it held, belongs to another port", lid)
	}
}
