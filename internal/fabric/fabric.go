// Package fabric is the model of a subnet, and the fold that builds it from events.
//
// One owner applies events to a Fabric and hands out snapshots, which never
// change and may be read from any goroutine. A snapshot shares with the next
// one every node that no event touched, so comparing pointers finds what changed.
package fabric

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// Fabric is a subnet at one moment. Change it only through Apply and Add.
type Fabric struct {
	tableless bool // see WithoutTables

	Position events.Position // of the last event applied
	Time     time.Time
	Manager  Manager
	Dialect  mad.Dialect // of its nodes

	generation generation
	nodes      shared[[]*Node] // by ID; nil where a node was lost
	free       shared[[]NodeID]
	byGUID     shared[map[mad.GUID]NodeID]
	byPortGUID shared[map[mad.GUID]End]
	byLID      shared[[]End]
	leases     shared[map[mad.GUID]Lease]
	leased     shared[[]mad.GUID] // by LID; unlike byLID, it includes ports that are away
	holds      shared[map[portKey]events.Hold]
	problems   shared[map[portKey]events.Problem]
	lastPKeys  []mad.PKey
	registry
}

// Manager is what the latest epoch says of its manager. Each part is nil until its event.
type Manager struct {
	Started  *events.ManagerStarted
	Role     *events.RoleChanged
	Claimed  *events.SubnetClaimed
	Up       *events.SubnetUp
	Stopped  *events.ManagerStopped
	Observer *events.ObserverReported
	Routes   *events.RoutesPlanned // the latest plan of any epoch
	Policy   *events.PolicyApplied // the latest of any epoch
	Lanes    *events.LanesAssigned // likewise, while routes depend on the service level

	parts []*events.PolicyPart // of a policy that is not yet whole
}

// Lease is a block of LIDs that belongs to a port, present or not.
type Lease struct {
	Port         events.Port
	LID          mad.LID
	LMC          mad.LMC
	MissingSince time.Time // zero while the port is in the fabric
}

// portKey files something under a port by GUID, so that it outlasts the node's absence.
type portKey struct {
	node mad.GUID
	port uint8
	what string
}

func keyOf(p events.Port, what string) portKey { return portKey{p.GUID, p.Num, what} }

func (k portKey) compare(o portKey) int {
	return cmp.Or(cmp.Compare(k.node, o.node), cmp.Compare(k.port, o.port), cmp.Compare(k.what, o.what))
}

func inKeyOrder[V any](m map[portKey]V) []V { return sortedValues(m, portKey.compare) }

// New returns an empty fabric.
func New() *Fabric {
	return &Fabric{generation: new(byte), nodes: shared[[]*Node]{value: []*Node{nil}}}
}

// Snapshot returns the fabric as it is now, in constant time. It counts as a
// change to f, so only f's owner may call it.
func (f *Fabric) Snapshot() *Fabric {
	snapshot := f.Fork()
	f.generation = new(byte)
	return snapshot
}

// Fork returns a fabric that starts as the snapshot f, for the caller to change.
func (f *Fabric) Fork() *Fabric {
	fork := *f
	fork.generation = new(byte)
	return &fork
}

// IDs is one more than the largest NodeID, for sizing tables.
func (f *Fabric) IDs() int { return len(f.nodes.value) }

// Node returns the node with the given ID, or nil.
func (f *Fabric) Node(id NodeID) *Node {
	if int(id) >= f.IDs() {
		return nil
	}
	return f.nodes.value[id]
}

// ByGUID returns the node with the given node GUID, or nil.
func (f *Fabric) ByGUID(guid mad.GUID) *Node { return f.Node(f.byGUID.value[guid]) }

// Nodes yields every node in order of ID, which depends on the order of discovery.
func (f *Fabric) Nodes() iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		for _, n := range f.nodes.value {
			if n != nil && !yield(n) {
				return
			}
		}
	}
}

// Sorted lists every node in order of GUID. Use it wherever order shows in a result.
func (f *Fabric) Sorted() []*Node {
	return slices.SortedFunc(f.Nodes(), func(a, b *Node) int { return cmp.Compare(a.GUID, b.GUID) })
}

// Port returns the port at a valid end.
func (f *Fabric) Port(e End) *Port { return &f.nodes.value[e.Node].Ports[e.Port] }

// Ref names a valid end for an event or a message.
func (f *Fabric) Ref(e End) events.Port { return f.Node(e.Node).PortRef(e.Port) }

// ByPortGUID finds the end port with the given port GUID.
func (f *Fabric) ByPortGUID(guid mad.GUID) End { return f.byPortGUID.value[guid] }

// ByLID finds the end port that is in the fabric and whose block includes lid.
func (f *Fabric) ByLID(lid mad.LID) End {
	if int(lid) >= len(f.byLID.value) {
		return End{}
	}
	return f.byLID.value[lid]
}

// MaxLID is the highest LID of any port that is in the fabric.
func (f *Fabric) MaxLID() mad.LID {
	top := max(len(f.byLID.value)-1, 0)
	for top > 0 && !f.byLID.value[top].Valid() {
		top--
	}
	return mad.LID(top)
}

// Active reports whether the link at e is Active at both ends.
func (f *Fabric) Active(e End) bool {
	p := f.Port(e)
	return p.Active && p.Peer.Valid() && f.Port(p.Peer).Active
}

// Links yields every link once.
func (f *Fabric) Links() iter.Seq2[End, End] {
	return func(yield func(End, End) bool) {
		for n := range f.Nodes() {
			for num, p := range n.Links() {
				if f.leads(n.End(num), p.Peer) && !yield(n.End(num), p.Peer) {
					return
				}
			}
		}
	}
}

// compare orders ends the same whatever the IDs are.
func (f *Fabric) compare(a, b End) int {
	return cmp.Or(cmp.Compare(f.Node(a.Node).GUID, f.Node(b.Node).GUID), cmp.Compare(a.Port, b.Port))
}

// leads picks one end of a link.
func (f *Fabric) leads(a, b End) bool { return f.compare(a, b) < 0 }

// Lease returns the LIDs that belong to a port GUID.
func (f *Fabric) Lease(port mad.GUID) (Lease, bool) {
	lease, ok := f.leases.value[port]
	return lease, ok
}

// Leases yields every lease with its port GUID, in no order.
func (f *Fabric) Leases() iter.Seq2[mad.GUID, Lease] { return maps.All(f.leases.value) }

// Hold returns the hold of the given sort on a port.
func (f *Fabric) Hold(p events.Port, action events.HoldAction) (events.Hold, bool) {
	hold, ok := f.holds.value[keyOf(p, string(action))]
	return hold, ok
}

// Holds lists the holds in force.
func (f *Fabric) Holds() []events.Hold { return inKeyOrder(f.holds.value) }

// Problem returns the problem that a port has from the given cause.
func (f *Fabric) Problem(p events.Port, cause string) (events.Problem, bool) {
	problem, ok := f.problems.value[keyOf(p, cause)]
	return problem, ok
}

// Problems lists the problems that have not cleared.
func (f *Fabric) Problems() []events.Problem { return inKeyOrder(f.problems.value) }

// Drained reports whether routes should avoid the link at e, because of a hold on either end or either switch.
func (f *Fabric) Drained(e End) bool {
	drained := func(e End) bool { return f.Port(e).drained || f.Port(End{Node: e.Node}).drained }
	peer := f.Port(e).Peer
	return drained(e) || peer.Valid() && drained(peer)
}

// Census counts what a fabric holds. Adapters include routers.
type Census struct {
	Switches int `json:"switches"`
	Adapters int `json:"adapters"`
	Links    int `json:"links"`
	Inactive int `json:"inactive_links"`
}

// Spell gives the counts as a phrase, such as "2 switches, 1 adapter and 3 links".
func (c Census) Spell() string {
	return english.WordSeries([]string{
		english.Plural(c.Switches, "switch", ""), english.Plural(c.Adapters, "adapter", ""), english.Plural(c.Links, "link", ""),
	}, "and")
}

// Census counts the fabric.
func (f *Fabric) Census() (c Census) {
	for n := range f.Nodes() {
		if n.IsSwitch() {
			c.Switches++
		} else {
			c.Adapters++
		}
	}
	for a := range f.Links() {
		c.Links++
		if !f.Active(a) {
			c.Inactive++
		}
	}
	return c
}
