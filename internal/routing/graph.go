package routing

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// A channel is an output port of a switch, numbered across the fabric.
// Channel 0 stands for every table entry that names no port.
type channel = int32

// nowhere takes the place of a switch's number.
const nowhere = -1

// arc is one direction of a usable link between two switches.
type arc struct {
	to        int32
	out, back channel
	port      uint8
}

// use says what routes may do with a channel.
type use uint8

const (
	edge     use = iota // it leads to an adapter, or as far as is known to nothing
	open                // it leads to a switch
	vacating            // it leads to a switch, and routes are to leave it
	barred              // it leads or led to a switch, and no entry may name it
)

// home is where a LID leaves the switches. Its switch is nowhere if the LID is absent.
type home struct {
	sw     int32
	port   uint8
	host   bool  // its traffic counts towards balance
	offset uint8 // from its port's base LID
}

// seat is a switch's place in a graph, and its range of channels.
type seat struct {
	guid        mad.GUID
	base, ports int32
}

// graph is what routing needs of a snapshot. Switches are numbered in order of
// GUID. One that was lost keeps its seat, so that numbers outlast a fault.
type graph struct {
	seats []seat
	width int32 // the most channels that a switch has

	// By switch.
	nodes []*fabric.Node // nil for a lost switch
	held  []fabric.Table
	live  [][]arc // the arcs that can carry packets
	open  [][]arc // those of them that routes may take
	hosts []int32 // the number of host ports
	part  []int32 // the lowest switch of the same component

	// By channel.
	head    []int32 // the switch at the far end, if packets can cross
	use     []use
	tariffs tariffs

	roots    []int32 // the switches that the operator named as the top
	senders  []int32 // the switches that have hosts
	homes    []home  // by LID, in whole blocks
	size     int     // the entries that a table needs, in whole blocks
	offsets  int     // the most LIDs that a port has, or had
	draining bool    // some channel is vacating
	tooHigh  int     // LIDs that some switch's table cannot hold
}

// newGraph reads f. It keeps the seats of prev, which may be nil, if they suffice.
func newGraph(f *fabric.Fabric, prev *graph, cold bool) (g *graph, reseated bool) {
	g = &graph{}
	number := make([]int32, f.IDs())
	if reseated = prev == nil || !g.takeSeats(f, prev.seats, number); reseated {
		g.takeSeats(f, newSeats(f), number)
	}
	n, channels := len(g.seats), int32(1)
	for _, s := range g.seats {
		channels, g.width = s.base+s.ports, max(g.width, s.ports)
	}
	g.live, g.open, g.hosts = make([][]arc, n), make([][]arc, n), make([]int32, n)
	g.head, g.use = slices.Repeat([]int32{nowhere}, int(channels)), make([]use, channels)
	g.link(f, number, cold)
	g.address(f, number, prev)
	g.connect(f)
	g.tariffs = g.newTariffs()
	if !reseated {
		g.barLost(prev)
	}
	return g, reseated
}

func newSeats(f *fabric.Fabric) (seats []seat) {
	for n := range f.Nodes() {
		if n.IsSwitch() {
			seats = append(seats, seat{guid: n.GUID, ports: int32(len(n.Ports))})
		}
	}
	slices.SortFunc(seats, func(a, b seat) int { return cmp.Compare(a.guid, b.guid) })
	base := int32(1)
	for i := range seats {
		seats[i].base, base = base, base+seats[i].ports
	}
	return seats
}

// takeSeats seats f's switches, notes their numbers by NodeID, and reports whether all found a seat.
func (g *graph) takeSeats(f *fabric.Fabric, seats []seat, number []int32) bool {
	g.seats, g.nodes, g.held = seats, make([]*fabric.Node, len(seats)), make([]fabric.Table, len(seats))
	for n := range f.Nodes() {
		number[n.ID] = nowhere
		if !n.IsSwitch() {
			continue
		}
		u, found := slices.BinarySearchFunc(seats, n.GUID, func(s seat, guid mad.GUID) int { return cmp.Compare(s.guid, guid) })
		if !found || int(seats[u].ports) != len(n.Ports) {
			return false
		}
		g.nodes[u], g.held[u], number[n.ID] = n, n.LFT, int32(u)
	}
	return true
}

// switches yields the switches that are present.
func (g *graph) switches(yield func(int32, *fabric.Node) bool) {
	for u, n := range g.nodes {
		if n != nil && !yield(int32(u), n) {
			return
		}
	}
}

func (g *graph) link(f *fabric.Fabric, number []int32, cold bool) {
	arcs := make([]arc, 0, len(g.head))
	for u, n := range g.switches {
		first := len(arcs)
		for port, p := range n.Links() {
			c, v := g.channel(u, port), number[p.Peer.Node]
			switch {
			case v == nowhere:
				continue
			case v == u || !cold && !f.Active(n.End(port)):
				g.use[c] = barred
				continue
			case f.Drained(n.End(port)):
				g.use[c] = vacating
			default:
				g.use[c] = open
			}
			g.head[c] = v
			arcs = append(arcs, arc{to: v, out: c, back: g.channel(v, p.Peer.Port), port: port})
		}
		g.live[u] = arcs[first:]
	}
}

func (g *graph) address(f *fabric.Fabric, number []int32, prev *graph) {
	top, size := f.MaxLID(), 0
	limit := mad.MaxUnicastLID + 1
	for _, n := range g.switches {
		size = max(size, len(n.LFT))
		if n.LinearFDBCap > 0 {
			limit = min(limit, mad.LID(n.LinearFDBCap))
		}
	}
	if g.offsets = 1; prev != nil {
		size, g.offsets = max(size, len(prev.homes)), prev.offsets
	}
	g.size = wholeBlocks(int(top) + 1)
	g.homes = slices.Repeat([]home{{sw: nowhere}}, max(wholeBlocks(size), g.size))
	for lid := mad.LID(1); lid <= top; lid++ {
		end := f.ByLID(lid)
		if !end.Valid() {
			continue
		}
		switch at := f.Attachment(end); {
		case !at.Valid():
		case lid >= limit:
			g.tooHigh++
		default:
			h := home{sw: number[at.Node], port: at.Port, host: f.Node(end.Node).IsHost(), offset: uint8(lid - f.Port(end).LID)}
			if g.homes[lid] = h; h.host && h.offset == 0 {
				g.hosts[h.sw]++
			}
			g.offsets = max(g.offsets, int(h.offset)+1)
		}
	}
	for u, hosts := range g.hosts {
		if hosts > 0 {
			g.senders = append(g.senders, int32(u))
		}
	}
}

func wholeBlocks(entries int) int { return mad.Blocks(entries, mad.LFTBlockSize) * mad.LFTBlockSize }

// connect finds the components, and opens those drained links that hold one together.
func (g *graph) connect(f *fabric.Fabric) {
	g.part = make([]int32, len(g.seats))
	for u := range g.part {
		g.part[u] = int32(u)
	}
	type drained struct {
		from   int32
		arc    arc
		routes int
	}
	var spare []drained
	for u, n := range g.switches {
		for _, a := range g.live[u] {
			switch {
			case g.use[a.out] == open:
				g.join(u, a.to)
			case f.Drained(n.End(0)) || !f.Drained(g.nodes[a.to].End(0)):
				spare = append(spare, drained{u, a, bytes.Count(n.LFT, []byte{a.port})})
			}
		}
	}
	// The busiest way out is the easiest to keep, and once the others are vacated it stays the choice.
	slices.SortStableFunc(spare, func(a, b drained) int { return cmp.Compare(b.routes, a.routes) })
	for _, d := range spare {
		if g.join(d.from, d.arc.to) {
			g.use[d.arc.out], g.use[d.arc.back] = open, open
		}
	}
	g.draining = len(spare) > 0
	for u, arcs := range g.live {
		g.part[u], g.open[u] = g.find(int32(u)), arcs
		if g.draining {
			g.open[u] = slices.DeleteFunc(slices.Clone(arcs), func(a arc) bool { return g.use[a.out] != open })
		}
	}
}

func (g *graph) find(u int32) int32 {
	for g.part[u] != u {
		g.part[u] = g.part[g.part[u]]
		u = g.part[u]
	}
	return u
}

func (g *graph) join(u, v int32) bool {
	u, v = g.find(u), g.find(v)
	g.part[max(u, v)] = min(u, v)
	return u != v
}

// barLost bars the empty ports that led to a switch in prev.
func (g *graph) barLost(prev *graph) {
	for u, n := range g.switches {
		for port := range n.Ports {
			if c := g.channel(u, uint8(port)); prev.use[c] != edge && !n.Ports[port].Peer.Valid() {
				g.use[c] = barred
			}
		}
	}
}

// barSuspects is barLost without a past: an empty port led to a switch if a
// switch's LID points out of it, or one that is at home elsewhere.
func (g *graph) barSuspects(f *fabric.Fabric) {
	telling := make([]bool, len(g.homes))
	for lid, h := range g.homes {
		telling[lid] = h.sw != nowhere
	}
	for _, lease := range f.Leases() {
		if lease.Port.Num == 0 && int(lease.LID) < len(telling) {
			telling[lease.LID] = true
		}
	}
	inParallel(len(g.nodes), func(u int) {
		n := g.nodes[u]
		if n == nil {
			return
		}
		var named [256]bool
		for lid, port := range n.LFT {
			if telling[lid] {
				named[port] = true
			}
		}
		for port := 1; port < len(n.Ports); port++ {
			if named[port] && !n.Ports[port].Peer.Valid() {
				g.use[g.channel(int32(u), uint8(port))] = barred
			}
		}
	})
}

// channel is the channel that a table entry of switch u names.
func (g *graph) channel(u int32, port uint8) channel {
	if s := &g.seats[u]; int32(port) < s.ports {
		return s.base + int32(port)
	}
	return 0
}

// tableSize is the size that switch u's table takes when it is written.
func (g *graph) tableSize(u int32, now int) int {
	size := max(g.size, wholeBlocks(now))
	if limit := int(g.nodes[u].LinearFDBCap); limit > 0 {
		return min(size, max(limit, now))
	}
	return size
}

// serves reports whether switch u must have a route to a LID with the given home.
func (g *graph) serves(u int32, h home) bool { return h.sw != nowhere && g.part[u] == g.part[h.sw] }

// turn indexes the step from channel c onto a port of the switch that c leads to.
func (g *graph) turn(c channel, port uint8) int { return int(c)*int(g.width) + int(port) }

// noTurns returns an empty dependency graph.
func (g *graph) noTurns() []uint16 { return make([]uint16, len(g.head)*int(g.width)) }

// holding returns g with other tables.
func (g *graph) holding(tables []fabric.Table) *graph {
	other := *g
	other.held = tables
	return &other
}

// portOf is the port number of channel c, which belongs to switch u.
func (g *graph) portOf(u int32, c channel) uint8 { return uint8(c - g.seats[u].base) }
