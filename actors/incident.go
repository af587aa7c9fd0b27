package actors

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// maxNamed bounds each list of nodes in an incident.
	maxNamed = 1024

	// maxIncident closes an incident on a fabric that never comes to rest.
	maxIncident = 10 * time.Second
)

// incident gathers the losses that come together, up to their repair, into one story.
type incident struct {
	*Manager
	id       uint64 // the sequence number of its first event; 0 while there is none
	began    time.Time
	repaired time.Time
	moved    int

	first    events.OnLink
	links    int
	trunks   []events.OnLink
	switches map[mad.GUID]events.Node
	hosts    []events.Node
}

func (i *incident) open() uint64 {
	if i.id == 0 {
		*i = incident{Manager: i.Manager, id: i.nextPosition().Seq, began: i.loop.Now(), switches: map[mad.GUID]events.Node{}}
	}
	return i.id
}

// linkDown notes a loss, and returns the incident that it belongs to.
func (i *incident) linkDown(link events.OnLink, trunk bool) uint64 {
	id := i.open()
	if i.links++; i.links == 1 {
		i.first = link
	}
	if trunk {
		i.trunks = append(i.trunks, link)
	}
	return id
}

func (i *incident) nodeLost(n *fabric.Node) uint64 {
	id := i.open()
	if n.IsSwitch() {
		i.switches[n.GUID] = n.Ref()
	} else if n.IsHost() {
		i.hosts = append(i.hosts, n.Ref())
	}
	return id
}

// conclude records the incident once nothing more is being learnt or repaired.
func (i *incident) conclude() {
	if i.id == 0 || (i.discovery.pending > 0 || !i.routes.idle()) && i.loop.Now().Sub(i.began) < maxIncident {
		return
	}
	dead, weakened := map[mad.GUID]events.Node{}, map[mad.GUID]bool{}
	for _, link := range i.trunks {
		for _, sides := range [...][2]events.Port{{link.A, link.B}, {link.B, link.A}} {
			near, far := sides[0], sides[1]
			if _, lost := i.switches[near.GUID]; lost {
				continue
			}
			// A lost switch that borders the rest is the cause, and those behind it are its victims.
			if weakened[near.GUID] = true; i.switches[far.GUID].GUID != 0 {
				dead[far.GUID] = far.Node
			}
		}
	}
	e := &events.Incident{
		ID: i.id, Began: i.began.UTC(), First: i.first, Links: i.links, Moved: i.moved,
		Dead: named(slices.Collect(maps.Values(dead))), Unreached: len(i.switches) - len(dead),
		CutOff: named(i.hosts), Slowed: named(i.hostsOn(weakened)),
	}
	if !i.repaired.IsZero() {
		e.RepairSeconds = i.repaired.Sub(i.began).Seconds()
		i.repairs.add(i.repaired.Sub(i.began))
	}
	i.id = 0
	i.record(e)
}

func (i *incident) hostsOn(switches map[mad.GUID]bool) (hosts []events.Node) {
	for guid := range switches {
		if sw := i.model.ByGUID(guid); sw != nil {
			for _, p := range sw.Links() {
				if n := i.model.Node(p.Peer.Node); n.IsHost() {
					hosts = append(hosts, n.Ref())
				}
			}
		}
	}
	return hosts
}

func named(nodes []events.Node) events.Some {
	slices.SortFunc(nodes, func(a, b events.Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.GUID, b.GUID)) })
	nodes = slices.Compact(nodes)
	return events.Some{Count: len(nodes), Nodes: nodes[:min(len(nodes), maxNamed)]}
}
