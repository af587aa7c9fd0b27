// Package verify judges the forwarding tables of a fabric, by following them.
// It is plain and complete, and shares nothing with the routing engines.
package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// MaxListed bounds each list in a report. The counts go on.
const MaxListed = 100

// Options say which traffic to follow. The zero value follows what adapters send to each other.
type Options struct {
	// Management adds the routes from and to the switches' own ports, and the
	// entries of LIDs that no port has: every entry of every table then counts.
	Management bool

	// ActiveOnly leaves out the links between switches that are not Active.
	ActiveOnly bool

	// Lanes spreads the traffic over virtual lanes. If it is nil, the fabric's own layers do, if it has any.
	Lanes Lanes

	// Turns are further dependencies, such as those of multicast trees.
	Turns []Turn
}

// Lanes says which virtual lane a packet takes on each link.
type Lanes interface {
	// SL is the service level that the end port src uses towards a LID.
	SL(src fabric.End, dst mad.LID) uint8
	// VL is the lane out of a switch, for a packet that came in by one port and leaves by another.
	VL(sw *fabric.Node, in, out, sl uint8) uint8
}

// Channel is one lane of a switch's output port.
type Channel struct {
	fabric.End
	Lane uint8
}

// Turn says that packets which left by one channel go on by a channel of the next switch.
type Turn struct{ From, To Channel }

// Report is what Check found.
type Report struct {
	// Unreachable counts the pairs of a switch where traffic enters and a LID that is
	// cabled to it but not reached, forwarding loops included. So does each port of a group that leads astray.
	Unreachable     int              `json:"unreachable"`
	DeadEnds        []DeadEnd        `json:"dead_ends,omitzero"`
	ForwardingLoops []ForwardingLoop `json:"forwarding_loops,omitzero"`
	CreditLoops     []CreditLoop     `json:"credit_loops,omitzero"` // one for each lane that has any
	Components      int              `json:"components"`            // groups of switches with no link between them
	Lanes           int              `json:"lanes"`                 // one more than the highest lane in use
}

// Sound reports whether every packet arrives, with no risk of deadlock.
func (r Report) Sound() bool { return r.Unreachable+len(r.ForwardingLoops)+len(r.CreditLoops) == 0 }

// DeadEnd is a route that stops short.
type DeadEnd struct {
	From events.Node `json:"from"` // the switch where it starts
	To   events.Port `json:"to"`
	LID  mad.LID     `json:"lid"`
	At   events.Port `json:"at"` // the last switch, and its entry
}

func (d DeadEnd) String() string {
	end := fmt.Sprintf("sends it out of port %d, which does not lead there", d.At.Num)
	if d.At.Num == mad.NoRoute {
		end = "has no route"
	}
	return fmt.Sprintf("%v cannot reach LID %d (%v): %v %s", d.From, d.LID, d.To, d.At.Node, end)
}

// ForwardingLoop is a circle of output ports in which packets for a LID are caught.
type ForwardingLoop struct {
	LID   mad.LID       `json:"lid"`
	Ports []events.Port `json:"ports"`
}

func (l ForwardingLoop) String() string {
	return fmt.Sprintf("packets for LID %d circle through %s", l.LID, chain(l.Ports))
}

// CreditLoop is a circle of channels, each of which can wait for the next.
type CreditLoop struct {
	Hops []Hop `json:"hops"`
}

func (l CreditLoop) String() string { return "credit loop through " + chain(l.Hops) }

// Hop names a channel.
type Hop struct {
	Port events.Port `json:"port"`
	Lane uint8       `json:"lane"`
}

func (h Hop) String() string { return fmt.Sprintf("%v lane %d", h.Port, h.Lane) }

func chain[T fmt.Stringer](steps []T) string {
	names := make([]string, len(steps))
	for i, step := range steps {
		names[i] = step.String()
	}
	return strings.Join(names, " -> ")
}

// Check follows every route, and every choice that port groups give.
func Check(f *fabric.Fabric, o Options) Report {
	o.Lanes = lanesOf(f, o.Lanes)
	c := checker{network: newNetwork(f, o.ActiveOnly), Options: o}
	c.graph, c.Components = newDependencies(c.network), c.components
	c.visits = make([]visit, len(c.switches))
	top := f.MaxLID()
	for _, sw := range c.switches {
		if o.Management {
			top = max(top, mad.LID(max(len(sw.LFT), 1)-1))
			c.sources = append(c.sources, source{sw, sw.End(0), 0})
		}
		first := len(c.sources)
		for num, p := range sw.Links() {
			// On one lane all of a switch's adapters share their routes.
			if !f.Node(p.Peer.Node).IsSwitch() && (o.Lanes != nil || !o.Management && len(c.sources) == first) {
				c.sources = append(c.sources, source{sw, p.Peer, num})
			}
		}
	}
	for lid := mad.LID(1); lid <= top; lid++ {
		c.checkLID(lid)
	}
	for _, turn := range o.Turns {
		c.graph.add(turn)
	}
	c.CreditLoops, c.Report.Lanes = c.graph.cycles(), c.graph.lanes
	return c.Report
}

func lanesOf(f *fabric.Fabric, given Lanes) Lanes {
	if layers, ok := f.Layers(); ok && given == nil {
		return layers
	}
	return given
}

type checker struct {
	*network
	Options
	Report
	graph   *dependencies
	sources []source
	visits  []visit // by switch

	lid  mad.LID
	home fabric.End
}

// source is an end port, and the switch port by which its packets come in.
type source struct {
	sw   *node
	port fabric.End
	in   uint8
}

// visit is what becomes of packets for a LID that reach a switch.
type visit struct {
	lid  mad.LID
	last *node // the switch that they end at; nil if they circle
	open bool  // not yet known
}

func (c *checker) checkLID(lid mad.LID) {
	owner := c.f.ByLID(lid)
	if c.lid, c.home = lid, (fabric.End{}); owner.Valid() {
		c.home = c.f.Attachment(owner)
	}
	if !c.Management && (!c.home.Valid() || c.home.Port == 0) {
		return
	}
	defer c.checkGroups()
	var counted *node
	for _, src := range c.sources {
		last := c.follow(src.sw)
		if last != nil && c.Options.Lanes != nil && owner.Valid() { // an absent LID has no SL
			c.followLanes(src)
		}
		arrives := last != nil && last.End(last.LFT.Out(lid)) == c.home
		if arrives || !c.home.Valid() || src.sw.component != c.byID[c.home.Node].component || src.sw == counted {
			continue
		}
		c.Unreachable, counted = c.Unreachable+1, src.sw
		if last != nil && len(c.DeadEnds) < MaxListed {
			c.DeadEnds = append(c.DeadEnds, DeadEnd{src.sw.Ref(), c.f.Ref(owner), lid, last.PortRef(last.LFT.Out(lid))})
		}
	}
}

// follow returns the switch at which packets from sw end, or nil if they circle.
func (c *checker) follow(sw *node) *node {
	v := &c.visits[sw.index]
	if v.lid == c.lid {
		if v.open {
			c.foundLoop(sw)
		}
		return v.last
	}
	*v = visit{lid: c.lid, open: true}
	out, next := sw.forward(c.lid)
	last := sw
	if next != nil {
		last = c.follow(next)
		if onward, after := next.forward(c.lid); after != nil && last != nil && c.Options.Lanes == nil {
			c.graph.add(Turn{Channel{End: sw.End(out)}, Channel{End: next.End(onward)}})
		}
	}
	v.last, v.open = last, false
	return last
}

func (c *checker) foundLoop(start *node) {
	if len(c.ForwardingLoops) == MaxListed {
		return
	}
	loop := ForwardingLoop{LID: c.lid}
	for sw := start; sw != start || loop.Ports == nil; {
		out, next := sw.forward(c.lid)
		loop.Ports, sw = append(loop.Ports, sw.PortRef(out)), next
	}
	c.ForwardingLoops = append(c.ForwardingLoops, loop)
}

func (c *checker) followLanes(src source) {
	var from Channel
	sl := c.Options.Lanes.SL(src.port, c.lid)
	for sw, in := src.sw, src.in; ; {
		out, next := sw.forward(c.lid)
		if next == nil {
			return
		}
		to := Channel{sw.End(out), c.Options.Lanes.VL(sw.Node, in, out, sl)}
		if from.Valid() {
			c.graph.add(Turn{from, to})
		}
		from, sw, in = to, next, sw.Ports[out].Peer.Port
	}
}

// network is a fabric's switches, in order of GUID.
type network struct {
	f          *fabric.Fabric
	switches   []*node
	byID       []*node
	ports      int
	components int
}

type node struct {
	*fabric.Node
	index, firstPort, component int
	next                        []*node // by port
}

func newNetwork(f *fabric.Fabric, activeOnly bool) *network {
	n := &network{f: f, byID: make([]*node, f.IDs())}
	for _, sw := range slices.DeleteFunc(f.Sorted(), func(sw *fabric.Node) bool { return !sw.IsSwitch() }) {
		n.byID[sw.ID] = &node{Node: sw, index: len(n.switches), firstPort: n.ports, next: make([]*node, len(sw.Ports))}
		n.switches, n.ports = append(n.switches, n.byID[sw.ID]), n.ports+len(sw.Ports)
	}
	for _, sw := range n.switches {
		for num, p := range sw.Links() {
			if !activeOnly || f.Active(sw.End(num)) {
				sw.next[num] = n.byID[p.Peer.Node]
			}
		}
	}
	for _, sw := range n.switches {
		if sw.component == 0 {
			n.components++
			for i, hops := range n.distances(sw) {
				if hops >= 0 {
					n.switches[i].component = n.components
				}
			}
		}
	}
	return n
}

// distances gives each switch's hops from one, or -1.
func (n *network) distances(from *node) []int {
	hops := slices.Repeat([]int{-1}, len(n.switches))
	hops[from.index] = 0
	for queue := []*node{from}; len(queue) > 0; queue = queue[1:] {
		for _, next := range queue[0].next {
			if next != nil && hops[next.index] < 0 {
				hops[next.index], queue = hops[queue[0].index]+1, append(queue, next)
			}
		}
	}
	return hops
}

// forward gives the entry for lid, and the switch that it leads to, if any.
func (sw *node) forward(lid mad.LID) (out uint8, next *node) {
	if out = sw.LFT.Out(lid); int(out) < len(sw.next) {
		next = sw.next[out]
	}
	return out, next
}
