package routing

import (
	"cmp"
	"slices"
)

const (
	spacing = 1 << 40 // between the heights of channels, at first

	// maxLift bounds the channels that one turn may move. A turn that needs more nearly always closes a cycle, and is refused.
	maxLift = 256
)

// lane is the dependency graph of one virtual lane, which refuses any turn that would close a cycle.
// It keeps its channels in rising order, so most turns are judged at a glance.
type lane struct {
	*graph
	turns   []uint16 // 1 for a turn in use
	refused []bool   // by turn
	height  []int64  // by channel: ranks with room between them
	pending []int    // the turns taken since the last call of end

	search int32
	seen   []int32 // by channel: the latest search to reach it
	stack  []channel
}

// newLane returns nil if the turns, which it takes over, form a cycle.
func newLane(g *graph, turns []uint16) *lane {
	rank := make(ranks, len(g.head)).sort(g, turns)
	if rank == nil {
		return nil
	}
	l := &lane{
		graph: g, turns: turns, refused: make([]bool, len(turns)),
		height: make([]int64, len(rank)), seen: make([]int32, len(rank)),
	}
	for c, v := range g.head {
		if v != nowhere {
			l.height[c] = int64(rank[c]) * spacing
		}
	}
	return l
}

// path yields the turns of the route from u, each as a channel and the next switch's port. The route must end.
func (g *graph) path(column []byte, u int32) func(func(channel, uint8) bool) {
	return func(yield func(channel, uint8) bool) {
		for c := g.channel(u, column[u]); g.head[c] != nowhere; {
			v := g.head[c]
			next := g.channel(v, column[v])
			if g.head[next] == nowhere || !yield(c, column[v]) {
				return
			}
			c = next
		}
	}
}

// novelty counts the turns that a route would add. It is negative if one is known to close a cycle.
func (l *lane) novelty(column []byte, u int32) (turns int) {
	for c, port := range l.path(column, u) {
		if turn := l.turn(c, port); l.refused[turn] {
			return -1
		} else if l.turns[turn] == 0 {
			turns++
		}
	}
	return turns
}

// takePath takes a route's turns, up to the first that it must refuse.
func (l *lane) takePath(column []byte, u int32) bool {
	for c, port := range l.path(column, u) {
		if !l.take(c, port) {
			return false
		}
	}
	return true
}

func (l *lane) take(c channel, port uint8) bool {
	turn := l.turn(c, port)
	if l.turns[turn] > 0 {
		return true
	}
	if next := l.channel(l.head[c], port); l.refused[turn] || l.height[next] <= l.height[c] && !l.lift(next, c) {
		l.refused[turn] = true
		return false
	}
	l.turns[turn], l.pending = 1, append(l.pending, turn)
	return true
}

// end keeps the pending turns or gives them back, and returns which it did.
func (l *lane) end(keep bool) bool {
	for _, turn := range l.pending {
		if !keep {
			l.turns[turn] = 0
		}
	}
	l.pending = l.pending[:0]
	return keep
}

// lift raises a channel, and all that it waits for, above a higher one. It fails if that is among them.
func (l *lane) lift(low, high channel) bool {
	l.search++
	floor := l.height[high]
	ceiling := floor + spacing
	l.seen[low], l.stack = l.search, append(l.stack[:0], low)
	for i := 0; i < len(l.stack); i++ {
		c := l.stack[i]
		turns := l.turns[l.turn(c, 0):]
		for _, a := range l.live[l.head[c]] {
			switch {
			case turns[a.port] == 0 || l.seen[a.out] == l.search:
			case l.height[a.out] > floor:
				ceiling = min(ceiling, l.height[a.out])
			case a.out == high || len(l.stack) == maxLift:
				return false
			default:
				l.seen[a.out], l.stack = l.search, append(l.stack, a.out)
			}
		}
	}
	step := (ceiling - floor) / int64(len(l.stack)+1)
	if step == 0 {
		all := make([]channel, len(l.height))
		for c := range all {
			all[c] = channel(c)
		}
		l.space(all, 0, spacing)
		return l.lift(low, high)
	}
	l.space(l.stack, floor, step)
	return true
}

// space spreads channels evenly above a floor, in their present order.
func (l *lane) space(channels []channel, floor, step int64) {
	slices.SortFunc(channels, func(a, b channel) int { return cmp.Or(cmp.Compare(l.height[a], l.height[b]), cmp.Compare(a, b)) })
	for i, c := range channels {
		l.height[c] = floor + step*int64(i+1)
	}
}
