package client

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// portKey is how records address a port: by its number, and its own LID or its switch's.
type portKey struct {
	lid mad.LID
	num uint8
}

func (k portKey) compare(o portKey) int {
	return cmp.Or(cmp.Compare(k.lid, o.lid), cmp.Compare(k.num, o.num))
}

// survey is the records that describe a topology.
type survey struct {
	nodes    map[mad.LID]*mad.NodeRecord
	switches map[mad.LID]mad.SwitchInfo
	ports    map[portKey]*mad.PortInfo
	links    map[portKey]portKey

	dialect mad.Dialect
	speeds  map[portKey]mad.Speed // on Omni-Path, for whose speeds InfiniBand's PortInfo has no words
}

func (s *survey) addNode(r *mad.NodeRecord)         { s.nodes[r.LID] = r }
func (s *survey) addSwitch(r *mad.SwitchInfoRecord) { s.switches[r.LID] = r.Info }

func (s *survey) addPort(r *mad.PortInfoRecord) {
	k := portKey{r.LID, r.Port}
	if s.dialect == mad.OmniPath {
		r.Info, s.speeds[k] = r.STL.Common(), r.STL.LinkSpeedActive.Fastest()
	}
	s.ports[k] = &r.Info
}

// portQuery asks for PortInfo in the fabric's own format, with the true speeds.
func (s *survey) portQuery(k portKey, mask mad.Mask) query {
	if s.dialect == mad.OmniPath {
		return query{Template: &mad.PortInfoRecord{LID: k.lid, Port: k.num}, Mask: mask, Format: mad.OmniPath}
	}
	return query{Template: portTemplate(k), Mask: mask | mad.PortInfoRecordOptions}
}

func portTemplate(k portKey) *mad.PortInfoRecord {
	return &mad.PortInfoRecord{LID: k.lid, Port: k.num, Options: mad.OptionExtendedSpeeds}
}

func (s *survey) addLink(r *mad.LinkRecord) {
	from, to := portKey{r.FromLID, r.FromPort}, portKey{r.ToLID, r.ToPort}
	s.links[from], s.links[to] = to, from
}

// survey reads four whole tables or, where they cannot be had, the same records one at a time.
func (c *Client) survey(ctx context.Context) (*survey, error) {
	s := &survey{
		nodes: map[mad.LID]*mad.NodeRecord{}, switches: map[mad.LID]mad.SwitchInfo{}, ports: map[portKey]*mad.PortInfo{},
		links: map[portKey]portKey{}, dialect: c.dialect(), speeds: map[portKey]mad.Speed{},
	}
	err := table(ctx, c, query{Template: &mad.NodeRecord{}}, s.addNode)
	if err == nil {
		err = table(ctx, c, query{Template: &mad.SwitchInfoRecord{}}, s.addSwitch)
	}
	if err == nil {
		err = table(ctx, c, query{Template: &mad.LinkRecord{}}, s.addLink)
	}
	if err == nil {
		err = table(ctx, c, s.portQuery(portKey{}, 0), s.addPort)
	}
	if errors.Is(err, errCut) || errors.Is(err, mad.StatusNoResources) {
		err = c.walk(ctx, s)
	}
	return s, err
}

// getAll asks for the record of each key.
func getAll[K any, R mad.Record](ctx context.Context, c *Client, keys []K, mask mad.Mask, template func(K) R, use func(R)) error {
	return getEach(ctx, c, len(keys), mask, func(i int) R { return template(keys[i]) }, func(_ int, r R) { use(r) })
}

// walk follows LinkRecords outwards from the local port.
func (c *Client) walk(ctx context.Context, s *survey) error {
	seen := map[mad.LID]bool{c.home.LID: true}
	for frontier := []mad.LID{c.home.LID}; len(frontier) > 0; {
		err := getAll(ctx, c, frontier, mad.RecordLID, func(lid mad.LID) *mad.NodeRecord { return &mad.NodeRecord{LID: lid} }, s.addNode)
		if err != nil {
			return err
		}
		exits := s.exits(frontier)
		unknown := slices.DeleteFunc(slices.Clone(exits), func(k portKey) bool { return s.links[k].lid != 0 })
		err = getAll(ctx, c, unknown, mad.LinkFromLID|mad.LinkFromPort,
			func(k portKey) *mad.LinkRecord { return &mad.LinkRecord{FromLID: k.lid, FromPort: k.num} }, s.addLink)
		if err != nil {
			return err
		}
		frontier = nil
		for _, exit := range exits {
			if far, linked := s.links[exit]; linked && !seen[far.lid] {
				seen[far.lid], frontier = true, append(frontier, far.lid)
			}
		}
	}
	ports := slices.Collect(maps.Keys(s.links))
	var switches []mad.LID
	for lid, n := range s.nodes {
		if n.Info.Type == mad.Switch {
			ports, switches = append(ports, portKey{lid, 0}), append(switches, lid)
		}
	}
	err := c.askEach(ctx, len(ports), func(i int) request {
		return c.adminRequest(mad.Get, s.portQuery(ports[i], mad.RecordLID|mad.PortInfoRecordPort), each(s.addPort))
	})
	if err != nil {
		return err
	}
	return getAll(ctx, c, switches, mad.RecordLID, func(lid mad.LID) *mad.SwitchInfoRecord { return &mad.SwitchInfoRecord{LID: lid} }, s.addSwitch)
}

// exits lists the ports, linked or not, that go by the given LIDs.
func (s *survey) exits(lids []mad.LID) (ports []portKey) {
	for _, lid := range lids {
		switch n := s.nodes[lid]; {
		case n == nil:
		case n.Info.Type == mad.Switch:
			for num := range n.Info.NumPorts {
				ports = append(ports, portKey{lid, num + 1})
			}
		default:
			ports = append(ports, portKey{lid, n.Info.LocalPortNum})
		}
	}
	return ports
}
