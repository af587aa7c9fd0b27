package verify

import (
	"maps"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Trees is what following the multicast tables found.
type Trees struct {
	MLIDs int
	Gaps  []Gap            // one for each MLID that has any
	Loops []ForwardingLoop // likewise
	Turns []Turn           // for Options
}

// Gap is a member of a multicast group whom another's packets do not reach.
type Gap struct {
	MLID     mad.LID
	From, To events.Port
}

// tree is the switches with an entry for one MLID, and the end ports that use it.
type tree struct {
	*network
	mlid               mad.LID
	sl                 uint8
	members            []*node
	senders, receivers []fabric.End
}

// Multicast follows every MLID. An end port is a member if it joined a group, or if its switch sends to it. Lanes may be nil.
func Multicast(f *fabric.Fabric, lanes Lanes) Trees {
	trees, lanes := newNetwork(f, false).trees(), lanesOf(f, lanes)
	found, turns := Trees{MLIDs: len(trees)}, map[Turn]bool{}
	for _, mlid := range slices.Sorted(maps.Keys(trees)) {
		t := trees[mlid]
		if from, to := t.gap(); from.Valid() {
			found.Gaps = append(found.Gaps, Gap{mlid, f.Ref(from), f.Ref(to)})
		}
		if ports := t.loop(); ports != nil {
			found.Loops = append(found.Loops, ForwardingLoop{mlid, ports})
		}
		t.turns(lanes, func(turn Turn) {
			if !turns[turn] {
				turns[turn], found.Turns = true, append(found.Turns, turn)
			}
		})
	}
	return found
}

func (n *network) trees() map[mad.LID]*tree {
	trees := map[mad.LID]*tree{}
	of := func(mlid mad.LID) *tree {
		if trees[mlid] == nil {
			trees[mlid] = &tree{network: n, mlid: mlid}
		}
		return trees[mlid]
	}
	for _, sw := range n.switches {
		for mlid, ports := range sw.MFT {
			t := of(mlid)
			t.members = append(t.members, sw)
			for _, num := range ports.Ports() {
				if num == 0 {
					t.receivers = append(t.receivers, sw.End(0))
				} else if peer := sw.Ports[num].Peer; peer.Valid() && sw.next[num] == nil {
					t.receivers = append(t.receivers, peer)
				}
			}
		}
	}
	for _, g := range n.f.Groups() {
		for _, m := range g.Members() {
			if port := n.f.ByPortGUID(m.PortGUID); port.Valid() && n.f.Attachment(port).Valid() {
				t := of(g.MLID)
				if t.sl = uint8(g.SL); m.State&(mad.JoinFull|mad.JoinNonMember) != 0 {
					t.receivers = append(t.receivers, port)
				} else {
					t.senders = append(t.senders, port)
				}
			}
		}
	}
	return trees
}

// onward lists the ports by which a switch sends the MLID to other switches.
func (t *tree) onward(sw *node) []int {
	return slices.DeleteFunc(sw.MFT[t.mlid].Ports(), func(num int) bool { return sw.next[num] == nil })
}

// gap finds a sender and a receiver with no way between them. There are none
// if every sender reaches the first receiver, and that reaches all the others.
func (t *tree) gap() (from, to fabric.End) {
	if len(t.receivers) == 0 {
		return from, to
	}
	down, up := map[*node][]*node{}, map[*node][]*node{}
	for _, sw := range t.members {
		for _, num := range t.onward(sw) {
			down[sw], up[sw.next[num]] = append(down[sw], sw.next[num]), append(up[sw.next[num]], sw)
		}
	}
	first := t.receivers[0]
	home := func(port fabric.End) *node { return t.byID[t.f.Attachment(port).Node] }
	served := func(port fabric.End) bool { return home(port).MFT[t.mlid].Has(t.f.Attachment(port).Port) }
	reached, reaching := flood(home(first), down), flood(home(first), up)
	for _, port := range t.receivers {
		if port != first && (!reached[home(port)] || !served(port)) {
			return first, port
		}
	}
	for _, port := range slices.Concat(t.receivers, t.senders) {
		if port != first && (!reaching[home(port)] || !served(first)) {
			return port, first
		}
	}
	return from, to
}

func flood(start *node, edges map[*node][]*node) map[*node]bool {
	seen := map[*node]bool{start: true}
	for queue := []*node{start}; len(queue) > 0; queue = queue[1:] {
		for _, next := range edges[queue[0]] {
			if !seen[next] {
				seen[next], queue = true, append(queue, next)
			}
		}
	}
	return seen
}

// loop finds a circle of output ports. A switch sends a packet out of every port of its entry but the one it came in by.
func (t *tree) loop() (circle []events.Port) {
	var path []events.Port
	const closed = -1
	place := map[fabric.End]int{} // in path, from 1
	var search func(sw *node, in int)
	search = func(sw *node, in int) {
		for _, num := range t.onward(sw) {
			switch out := sw.End(uint8(num)); {
			case circle != nil || num == in || place[out] == closed:
			case place[out] > 0:
				circle = slices.Clone(path[place[out]-1:])
			default:
				path = append(path, t.f.Ref(out))
				place[out] = len(path)
				search(sw.next[num], int(sw.Ports[num].Peer.Port))
				path, place[out] = path[:len(path)-1], closed
			}
		}
	}
	for _, sw := range t.members {
		search(sw, 0)
	}
	return circle
}

func (t *tree) turns(lanes Lanes, add func(Turn)) {
	lane := func(sw *node, in, out int) uint8 {
		if lanes == nil {
			return 0
		}
		return lanes.VL(sw.Node, uint8(in), uint8(out), t.sl)
	}
	for _, sw := range t.members {
		for _, out := range t.onward(sw) {
			var used [maxLanes]bool // the lane may depend on the way in
			for in := range sw.Links() {
				if int(in) != out {
					used[lane(sw, int(in), out)%maxLanes] = true
				}
			}
			next, in := sw.next[out], int(sw.Ports[out].Peer.Port)
			for _, onward := range t.onward(next) {
				for first, is := range used {
					if is && onward != in {
						add(Turn{Channel{sw.End(uint8(out)), uint8(first)}, Channel{next.End(uint8(onward)), lane(next, in, onward)}})
					}
				}
			}
		}
	}
}
