package check

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
)

// pairing says which nodes of two fabrics are the same device, or stand in the same place.
type pairing struct {
	a, b                subject
	to, from            []*fabric.Node        // by NodeID in a, and in b
	byIdentity, byPlace map[*fabric.Node]bool // of a's nodes; the rest go by name
}

// pair goes by GUID, then by any name that only one node on each side has, then by the cables to nodes that are paired.
func pair(a, b subject) *pairing {
	p := &pairing{a, b, make([]*fabric.Node, a.IDs()), make([]*fabric.Node, b.IDs()), map[*fabric.Node]bool{}, map[*fabric.Node]bool{}}
	nodes := a.Sorted()
	for _, n := range nodes {
		p.byGUID(n, b.ByGUID(n.GUID))
	}
	for _, n := range nodes {
		for _, port := range n.EndPorts() {
			p.byGUID(n, b.Node(b.ByPortGUID(port.GUID).Node))
		}
	}
	p.byName(fullKey)
	p.byName(hostKey)
	p.byCables(nodes)
	for _, n := range nodes { // stand-in GUIDs follow the order of a file, which is all that is left to go by
		if other := b.ByGUID(n.GUID); other != nil && other.Name == n.Name {
			p.join(n, other)
		}
	}
	return p
}

func (p *pairing) join(x, y *fabric.Node) bool {
	free := y != nil && p.to[x.ID] == nil && p.from[y.ID] == nil && x.IsSwitch() == y.IsSwitch()
	if free {
		p.to[x.ID], p.from[y.ID] = y, x
	}
	return free
}

func (p *pairing) byGUID(x, y *fabric.Node) {
	if y != nil && p.a.HasGUID(x.ID) && p.b.HasGUID(y.ID) && p.join(x, y) {
		p.byIdentity[x] = true
	}
}

var adapterNumber = regexp.MustCompile(`_hca-(\d+)$`)

// fullKey is the same for a node's description and for its name in a design, as in "node7 HCA-2" and node7/U2.
func fullKey(name string) string {
	return strings.TrimSuffix(adapterNumber.ReplaceAllString(strings.ToLower(formats.SystemName(name)), "_u$1"), "_u1")
}

func hostKey(name string) string {
	host, _, _ := strings.Cut(fabric.ShortName(name), "/")
	return strings.ToLower(host)
}

func (p *pairing) byName(key func(string) string) {
	index := func(s subject) map[string][]*fabric.Node {
		named := map[string][]*fabric.Node{}
		for n := range s.Nodes() {
			k := key(n.Name)
			named[k] = append(named[k], n)
		}
		return named
	}
	inB := index(p.b)
	for name, nodes := range index(p.a) {
		if name != "" && len(nodes) == 1 && len(inB[name]) == 1 {
			p.join(nodes[0], inB[name][0])
		}
	}
}

// byCables spreads out from the paired nodes. Each cable is a vote, so that one in the wrong port misleads no one.
func (p *pairing) byCables(fresh []*fabric.Node) {
	for len(fresh) > 0 {
		votes := map[[2]*fabric.Node]int{}
		for _, n := range fresh {
			for num, port := range n.Links() {
				if other := p.end(n.End(num)); other.Valid() && p.to[port.Peer.Node] == nil {
					if peer := p.b.Port(other).Peer; peer.Port == port.Peer.Port {
						votes[[2]*fabric.Node{p.a.Node(port.Peer.Node), p.b.Node(peer.Node)}]++
					}
				}
			}
		}
		fresh = nil
		for _, nodes := range slices.SortedFunc(maps.Keys(votes), func(x, y [2]*fabric.Node) int {
			return cmp.Or(cmp.Compare(votes[y], votes[x]), cmp.Compare(x[0].GUID, y[0].GUID), cmp.Compare(x[1].GUID, y[1].GUID))
		}) {
			if p.join(nodes[0], nodes[1]) {
				fresh, p.byPlace[nodes[0]] = append(fresh, nodes[0]), true
			}
		}
	}
}

// end is the port in b that stands for one in a, if there is one.
func (p *pairing) end(at fabric.End) fabric.End {
	if n := p.to[at.Node]; n != nil && at.Port <= n.NumPorts {
		return n.End(at.Port)
	}
	return fabric.End{}
}

// stranger reports whether the node in x's place has a name of its own, and not x's.
func (p *pairing) stranger(x *fabric.Node) bool {
	y := p.to[x.ID]
	if !p.byPlace[x] || p.b.uses[y.Ref().String()] > 1 || hostKey(x.Name) == hostKey(y.Name) {
		return false
	}
	// A design adds a GUID to a name that several nodes have.
	a, b := fullKey(x.Name), fullKey(y.Name)
	return !strings.HasPrefix(a, b+"_") && !strings.HasPrefix(b, a+"_")
}

// expected is a's cables, in terms of b.
func (p *pairing) expected() (plan []expectation) {
	for _, at := range p.a.cables() {
		peer := p.a.Port(at).Peer
		plan = append(plan, expectation{[2]fabric.End{p.end(at), p.end(peer)}, [2]string{p.a.label(at), p.a.label(peer)}, p.a.Stated(at)})
	}
	return plan
}
