package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// Map is a fabric as it was seen from one of its ports.
type Map struct {
	*fabric.Fabric
	Local fabric.End

	// Faults is what was seen that the model leaves out, or cannot hold.
	Faults []string

	Managers []events.SubnetManager // that answered, if they were asked

	SMPs int // sent to make it
}

func (m *Map) fault(format string, args ...any) {
	m.Faults = append(m.Faults, fmt.Sprintf(format, args...))
}

// Discover maps a fabric by directed-route Gets, as the manager does. It needs no subnet manager, and disturbs none.
func Discover(ctx context.Context, l *loop.Loop, port transport.Port, config actors.Config) (*Map, error) {
	var survey *actors.Survey
	ended := make(chan error, 1)
	l.Do(func() {
		actors.Discover(l, port, config, func(s *actors.Survey, err error) { survey = s; ended <- err })
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-ended:
		if err != nil {
			return nil, err
		}
	}
	m := &Map{Fabric: survey.Fork(), Local: survey.Local, Managers: survey.Managers, SMPs: int(survey.SMPs)}
	for _, problem := range m.Problems() {
		m.fault("%s", problem.Text)
	}
	// What the borrowed manager said of itself is no part of the fabric.
	m.Position, m.Time, m.Manager = events.Position{}, time.Time{}, fabric.Manager{}
	l.Do(func() { m.checkAddresses(survey) })
	return m, nil
}

func (m *Map) checkAddresses(survey *actors.Survey) {
	manager := survey.PortInfo(m.Local).MasterSMLID
	for _, n := range m.Sorted() {
		for num, p := range n.EndPorts() {
			switch held := survey.PortInfo(n.End(num)); {
			case held.LID == 0 || held.LID == mad.PermissiveLID: // no manager has seen it
			case p.LID == 0 || held.LID%held.LMC.Count() != 0:
				m.fault("%v has LID %d with LMC %d, which is invalid or another port's", n.PortRef(num), held.LID, held.LMC)
			case held.MasterSMLID != manager:
				m.fault("%v looks for its subnet manager at LID %d, and the local port at LID %d", n.PortRef(num), held.MasterSMLID, manager)
			}
		}
	}
}

// Map maps the fabric from the subnet administrator's records alone, with the forwarding tables if asked.
func (c *Client) Map(ctx context.Context, tables bool) (*Map, error) {
	if err := c.findManager(ctx); err != nil {
		return nil, err
	}
	s, err := c.survey(ctx)
	if err != nil {
		return nil, err
	}
	m := s.build()
	if m.Local = m.ByLID(c.home.LID); !m.Local.Valid() {
		return nil, fmt.Errorf("the subnet administrator shows no link at the local port, LID %d: try again once it has swept", c.home.LID)
	}
	if tables {
		err = c.readTables(ctx, s, m)
	}
	return m, err
}

// build folds the records. They are not all from one moment, and a partition may hide some, so they need not agree.
func (s *survey) build() *Map {
	m := &Map{Fabric: fabric.New()}
	add := func(bodies ...events.Body) {
		for _, body := range bodies {
			if err := m.Add(body); err != nil {
				m.fault("the records contradict each other: %v", err)
				return
			}
		}
	}
	for _, lid := range slices.Sorted(maps.Keys(s.nodes)) {
		r := s.nodes[lid]
		on, info := events.OnPort{Port: endPort(r)}, s.own(lid)
		if info == nil {
			m.fault("the subnet administrator has no PortInfoRecord for %v", on.Port)
			continue
		}
		if m.ByGUID(on.Port.GUID) == nil {
			add(&events.NodeFound{OnNode: events.OnNode{Node: on.Port.Node}, Hardware: fabric.HardwareOf(r.Info, s.switches[lid])})
		}
		described := &events.PortDescribed{OnPort: on, PortGUID: r.Info.PortGUID, Capabilities: info.Capabilities}
		if on.Port.Num == 0 {
			described.Internal = fabric.SignalOf(info, info, info.Capabilities, info.Capabilities)
			described.Internal.Speed = cmp.Or(s.speeds[portKey{lid, 0}], described.Internal.Speed)
		}
		add(described, &events.LIDAssigned{OnPort: on, PortGUID: r.Info.PortGUID, LID: lid, LMC: info.LMC})
	}
	for _, a := range slices.SortedFunc(maps.Keys(s.links), portKey.compare) {
		switch b := s.links[a]; {
		case a.compare(b) > 0:
		case s.own(a.lid) == nil || s.own(b.lid) == nil || s.ports[a] == nil || s.ports[b] == nil:
			m.fault("the subnet administrator does not show both ends of the link from LID %d port %d to LID %d port %d", a.lid, a.num, b.lid, b.num)
		default:
			add(s.link(a, b)...)
		}
	}
	return m
}

// own is the PortInfo of the port that has a LID, or nil.
func (s *survey) own(lid mad.LID) *mad.PortInfo {
	if s.nodes[lid] == nil {
		return nil
	}
	return s.ports[portKey{lid, endPort(s.nodes[lid]).Num}]
}

func (s *survey) link(a, b portKey) []events.Body {
	ref := func(k portKey) events.Port { return events.Port{Node: endPort(s.nodes[k.lid]).Node, Num: k.num} }
	signal := fabric.SignalOf(s.ports[a], s.ports[b], s.own(a.lid).Capabilities, s.own(b.lid).Capabilities)
	signal.Speed = cmp.Or(s.speeds[a], signal.Speed)
	bodies := []events.Body{&events.LinkUp{OnLink: events.OnLink{A: ref(a), B: ref(b)}, Signal: signal}}
	for _, k := range [...]portKey{a, b} {
		if s.ports[k].State == mad.PortActive {
			bodies = append(bodies, &events.PortsActivated{OnNode: events.OnNode{Node: ref(k).Node}, Ports: []int{int(k.num)}})
		}
	}
	return bodies
}

// readTables asks block by block, since few administrators will send the tables of a large fabric at once.
func (c *Client) readTables(ctx context.Context, s *survey, m *Map) error {
	for _, sw := range m.Sorted() {
		if !sw.IsSwitch() {
			continue
		}
		lid := sw.Ports[0].LID
		table := fabric.Table{}.Resized(int(min(s.switches[lid].LinearFDBTop, mad.MaxUnicastLID)) + 1)
		missing := mad.Blocks(len(table), mad.LFTBlockSize)
		err := getEach(ctx, c, missing, mad.RecordLID|mad.LFTRecordBlock,
			func(block int) *mad.LFTRecord { return &mad.LFTRecord{LID: lid, Block: uint16(block)} },
			func(block int, r *mad.LFTRecord) { copy(table[block*mad.LFTBlockSize:], r.Ports[:]); missing-- })
		if err == nil {
			err = m.Add(&events.RoutesFound{Routes: events.Routes{OnNode: events.OnNode{Node: sw.Ref()}, Size: len(table), Runs: table.Diff(nil)}})
		}
		if err != nil {
			return err
		}
		if missing > 0 {
			m.fault("the subnet administrator does not show %d of the blocks of routes on %v", missing, sw.Ref())
		}
	}
	return nil
}
