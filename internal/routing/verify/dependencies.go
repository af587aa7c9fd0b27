package verify

import (
	"math/bits"
	"slices"
)

const maxLanes = 16

// dependencies is a channel dependency graph.
type dependencies struct {
	*network
	next  [][]uint16 // by channel and port of the next switch: the set of lanes that packets go on by
	lanes int
}

func newDependencies(n *network) *dependencies {
	return &dependencies{network: n, next: make([][]uint16, n.ports*maxLanes), lanes: 1}
}

func (d *dependencies) number(c Channel) int {
	return int(c.Lane%maxLanes)*d.ports + d.byID[c.Node].firstPort + int(c.Port)
}

// after is the switch that c leads to, or nil.
func (d *dependencies) after(c Channel) *node {
	if sw := d.byID[c.Node]; sw != nil && int(c.Port) < len(sw.next) {
		return sw.next[c.Port]
	}
	return nil
}

// add ignores a turn that does not pass from switch to switch, since it cannot be part of a cycle.
func (d *dependencies) add(t Turn) {
	sw := d.after(t.From)
	if sw == nil || sw.ID != t.To.Node || d.after(t.To) == nil {
		return
	}
	next := &d.next[d.number(t.From)]
	if *next == nil {
		*next = make([]uint16, len(sw.next))
	}
	(*next)[t.To.Port] |= 1 << (t.To.Lane % maxLanes)
	d.lanes = max(d.lanes, int(t.From.Lane)+1, int(t.To.Lane)+1)
}

// successors yields the channels that c waits for.
func (d *dependencies) successors(c Channel) func(func(Channel) bool) {
	return func(yield func(Channel) bool) {
		for port, lanes := range d.next[d.number(c)] {
			for ; lanes != 0; lanes &= lanes - 1 {
				if !yield(Channel{d.after(c).End(uint8(port)), uint8(bits.TrailingZeros16(lanes))}) {
					return
				}
			}
		}
	}
}

// cycles finds a cycle on each lane that has one.
func (d *dependencies) cycles() (loops []CreditLoop) {
	const open, closed = 1, 2
	marks := make([]byte, len(d.next))
	var search func(c Channel) (onCycle Channel)
	search = func(c Channel) (onCycle Channel) {
		mark := &marks[d.number(c)]
		if *mark == open {
			return c
		}
		if *mark != closed {
			*mark = open
			for next := range d.successors(c) {
				if onCycle = search(next); onCycle.Valid() {
					break
				}
			}
			*mark = closed
		}
		return onCycle
	}
	for lane := range uint8(min(d.lanes, maxLanes)) {
	lane:
		for _, sw := range d.switches {
			for port := range sw.next {
				if c := search(Channel{sw.End(uint8(port)), lane}); c.Valid() {
					loops = append(loops, d.shortestCycle(c))
					break lane
				}
			}
		}
	}
	return loops
}

// shortestCycle is the shortest way from a channel that lies on a cycle back to it.
func (d *dependencies) shortestCycle(start Channel) (loop CreditLoop) {
	from := map[Channel]Channel{}
	for queue := []Channel{start}; !from[start].Valid(); queue = queue[1:] {
		for next := range d.successors(queue[0]) {
			if !from[next].Valid() {
				from[next], queue = queue[0], append(queue, next)
			}
		}
	}
	for c := start; c != start || loop.Hops == nil; {
		c = from[c]
		loop.Hops = append(loop.Hops, Hop{d.f.Ref(c.End), c.Lane})
	}
	slices.Reverse(loop.Hops)
	return loop
}
