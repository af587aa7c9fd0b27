package verify

import (
	"math/bits"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// choices lists the ports by which a switch may send a LID: its linear entry, then the rest of its group.
func (sw *node) choices(lid mad.LID) []uint8 {
	ports := []uint8{sw.LFT.Out(lid)}
	for mask := sw.PortGroups.Mask(lid); mask != 0; mask &= mask - 1 {
		if port := uint8(bits.TrailingZeros64(mask) + 1); port != ports[0] {
			ports = append(ports, port)
		}
	}
	return ports
}

// explorer follows every choice that switches can make for one LID.
type explorer struct {
	*checker
	seen map[step]bool
	path []Channel // the way to the switch being explored
}

// step is a way into a switch: the channel that packets came by, and their service level.
type step struct {
	from Channel
	sl   uint8
}

// checkGroups adds what port groups allow, beyond what checkLID found of the linear tables.
func (c *checker) checkGroups() {
	if !slices.ContainsFunc(c.switches, func(sw *node) bool { return sw.PortGroups.Mask(c.lid) != 0 }) {
		return
	}
	e := explorer{checker: c, seen: map[step]bool{}}
	for _, src := range c.sources {
		var sl uint8
		if c.Options.Lanes != nil && c.home.Valid() {
			sl = c.Options.Lanes.SL(src.port, c.lid)
		}
		e.explore(src.sw, src.in, step{sl: sl})
	}
	for _, sw := range c.switches {
		for _, port := range sw.choices(c.lid)[1:] {
			if c.home.Valid() && sw.component == c.byID[c.home.Node].component && !c.delivers(sw, port) {
				if c.Unreachable++; len(c.DeadEnds) < MaxListed {
					c.DeadEnds = append(c.DeadEnds, DeadEnd{sw.Ref(), c.f.Ref(c.f.ByLID(c.lid)), c.lid, sw.PortRef(port)})
				}
			}
		}
	}
}

// delivers reports whether packets arrive that leave by a port and then keep to the linear tables.
// If that holds for every choice, and none forms a circle, then all packets arrive.
func (c *checker) delivers(sw *node, port uint8) bool {
	if int(port) >= len(sw.next) || sw.next[port] == nil {
		return sw.End(port) == c.home
	}
	last := c.follow(sw.next[port])
	return last != nil && last.End(last.LFT.Out(c.lid)) == c.home
}

func (e *explorer) explore(sw *node, in uint8, by step) {
	for _, port := range sw.choices(e.lid) {
		to := Channel{End: sw.End(port)}
		next := e.graph.after(to)
		if next == nil {
			continue
		}
		if e.Options.Lanes != nil {
			to.Lane = e.Options.Lanes.VL(sw.Node, in, port, by.sl)
		}
		if by.from.Valid() {
			e.graph.add(Turn{by.from, to})
		}
		if at := slices.Index(e.path, to); at >= 0 {
			e.foundCircle(e.path[at:])
		} else if onward := (step{to, by.sl}); !e.seen[onward] {
			e.seen[onward], e.path = true, append(e.path, to)
			e.explore(next, sw.Ports[port].Peer.Port, onward)
			e.path = e.path[:len(e.path)-1]
		}
	}
}

// foundCircle lists a LID's first forwarding loop.
func (e *explorer) foundCircle(circle []Channel) {
	if n := len(e.ForwardingLoops); n == MaxListed || n > 0 && e.ForwardingLoops[n-1].LID == e.lid {
		return
	}
	ports := make([]events.Port, len(circle))
	for i, c := range circle {
		ports[i] = e.f.Ref(c.End)
	}
	e.ForwardingLoops = append(e.ForwardingLoops, ForwardingLoop{e.lid, ports})
}
