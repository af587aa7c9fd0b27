package verify

import (
	"math/rand/v2"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	permutations = 50
	maxHops      = 64

	// shiftFlows bounds the flows traced for WorstShift. Past it, the shifts are sampled evenly.
	shiftFlows = 1 << 22
)

// Quality says how well routes spread the traffic between hosts. Only links between switches count.
type Quality struct {
	Hosts int `json:"hosts"`

	// Bisection is a flow's mean share of a link's bandwidth, over seeded random permutations.
	Bisection float64 `json:"bisection"`

	// WorstShift is the most flows on one link when each host sends to the one a fixed
	// distance on, over as many distances as Shifts says.
	WorstShift int `json:"worst_shift"`
	Shifts     int `json:"shifts"`

	// MostRoutes is the most pairs of hosts whose route takes one link.
	MostRoutes int `json:"most_routes"`

	// Stretch is the hops of all routes that arrive, over those of the shortest paths.
	Stretch float64 `json:"stretch"`
}

type host struct {
	sw   *node
	port uint8
	lid  mad.LID
}

type meter struct {
	*network
	hosts []host
	path  []int
}

// Measure rates the routes to the hosts' base LIDs. Shifts follow the order
// of hosts; nil means every host, switch by switch.
func Measure(f *fabric.Fabric, hosts []fabric.End) Quality {
	m := meter{network: newNetwork(f, false)}
	if hosts == nil {
		for _, sw := range m.switches {
			for _, p := range sw.Links() {
				if f.Node(p.Peer.Node).IsHost() {
					hosts = append(hosts, p.Peer)
				}
			}
		}
	}
	for _, end := range hosts {
		if at, lid := f.Attachment(end), f.Port(end).LID; at.Valid() && lid != 0 {
			m.hosts = append(m.hosts, host{m.byID[at.Node], at.Port, lid})
		}
	}
	q := Quality{Hosts: len(m.hosts), Stretch: 1}
	if q.Hosts > 0 {
		q.Bisection = m.bisection()
		q.WorstShift, q.Shifts = m.worstShift()
		m.allPairs(&q)
	}
	return q
}

// trace lists the links on the way from a switch to a host. The list lasts until the next call.
func (m *meter) trace(sw *node, to host) (links []int, arrives bool) {
	for m.path = m.path[:0]; len(m.path) < maxHops; {
		out, next := sw.forward(to.lid)
		if next == nil {
			return m.path, sw == to.sw && out == to.port
		}
		m.path, sw = append(m.path, sw.firstPort+int(out)), next
	}
	return m.path, false
}

// loadUp counts the flows on each link when host i sends to host partner(i).
func (m *meter) loadUp(load []int, partner func(int) int) {
	clear(load)
	for i, from := range m.hosts {
		links, _ := m.trace(from.sw, m.hosts[partner(i)])
		for _, link := range links {
			load[link]++
		}
	}
}

func (m *meter) bisection() (total float64) {
	random, load := rand.New(rand.NewPCG(1, 1)), make([]int, m.ports)
	for range permutations {
		partners := random.Perm(len(m.hosts))
		m.loadUp(load, func(i int) int { return partners[i] })
		for i, from := range m.hosts {
			links, arrives := m.trace(from.sw, m.hosts[partners[i]])
			worst := 1
			for _, link := range links {
				worst = max(worst, load[link])
			}
			if arrives {
				total += 1 / float64(worst)
			}
		}
	}
	return total / float64(permutations*len(m.hosts))
}

func (m *meter) worstShift() (worst, shifts int) {
	n, load := len(m.hosts), make([]int, m.ports)
	for shift := 1; shift < n; shift += n*n/shiftFlows | 1 {
		m.loadUp(load, func(i int) int { return (i + shift) % n })
		worst, shifts = max(worst, slices.Max(load)), shifts+1
	}
	return worst, shifts
}

func (m *meter) allPairs(q *Quality) {
	senders, load := make([]int, len(m.switches)), make([]int, m.ports)
	for _, h := range m.hosts {
		senders[h.sw.index]++
	}
	var (
		taken, shortest int
		distances       []int
	)
	for i, to := range m.hosts {
		if i == 0 || to.sw != m.hosts[i-1].sw {
			distances = m.distances(to.sw)
		}
		for u, n := range senders {
			if n == 0 {
				continue
			}
			links, arrives := m.trace(m.switches[u], to)
			for _, link := range links {
				load[link] += n
			}
			if arrives {
				taken, shortest = taken+n*len(links), shortest+n*distances[u]
			}
		}
	}
	if q.MostRoutes = slices.Max(load); shortest > 0 {
		q.Stretch = float64(taken) / float64(shortest)
	}
}
