package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/internal/routing/verify"
)

// Impact is what a loss would cost.
type Impact struct {
	Lost   Findings      `json:"lost"`
	CutOff []events.Port `json:"cut_off"` // hosts' ports and switches that would be parted from the rest
	Slowed []Slowdown    `json:"slowed"`

	// Broken counts the routes, from a switch to a LID, that would fail until they are repaired.
	Broken int                  `json:"broken_routes"`
	Repair events.RoutesPlanned `json:"repair"`
	Before verify.Quality       `json:"before"`
	After  verify.Quality       `json:"after"`

	cutOff string
}

// Slowdown is a switch that would have less bandwidth to other switches.
type Slowdown struct {
	Switch     events.Node `json:"switch"`
	Hosts      int         `json:"hosts"`
	BeforeMbps int         `json:"before_mbps"`
	AfterMbps  int         `json:"after_mbps"`

	name string
}

func (i *Impact) String() string {
	var text strings.Builder
	i.Lost.write(&text, "Without ")
	if len(i.CutOff) == 0 {
		text.WriteString("Nothing is cut off.\n")
	} else {
		fmt.Fprintf(&text, "CUT OFF: %d in all: %s.\n", len(i.CutOff), i.cutOff)
	}
	for _, s := range i.Slowed {
		fmt.Fprintf(&text, "Slowed: %s, with %s, has %g of its %g Gb/s to other switches.\n",
			s.name, english.Plural(s.Hosts, "host", ""), float64(s.AfterMbps)/1000, float64(s.BeforeMbps)/1000)
	}
	fmt.Fprintf(&text, "Routes: %d fail until the repair, which moves %d entries in %s.\n", i.Broken, i.Repair.Moved, english.Plural(i.Repair.Stages, "stage", ""))
	fmt.Fprintf(&text, "After it: bisection %.3f (from %.3f), stretch %.3f (from %.3f), at most %d routes on a link (from %d).",
		i.After.Bisection, i.Before.Bisection, i.After.Stretch, i.Before.Stretch, i.After.MostRoutes, i.Before.MostRoutes)
	return text.String()
}

// WhatIf takes nodes and links out of a copy of m, and repairs its routes as the manager
// would, by default with the engine in force. A fabric with no tables is routed first.
// Each loss is as Fabric.Lookup takes it, or a front-panel port.
func WhatIf(m *formats.Model, losses []string, o routing.Options) (*Impact, error) {
	s, impact := newSubject(m), &Impact{CutOff: []events.Port{}, Slowed: []Slowdown{}}
	if plan := m.Manager.Routes; plan != nil && o.Engine == "" && plan.Engine != "file" {
		o.Engine = plan.Engine
	}
	before, err := inService(m, o)
	if err != nil {
		return nil, err
	}
	after := &wreck{Fabric: before.Fork()}
	for _, text := range losses {
		at, err := s.find(text)
		if err != nil {
			return nil, err
		}
		if at.Port == 0 {
			impact.Lost.add(s.Node(at.Node).Type.String(), s.refs(at), "%s", s.label(at))
		} else {
			impact.Lost.add("link", s.refs(at, s.Port(at).Peer), "%s", s.cable(at))
		}
		after.remove(at)
	}
	parted := after.part(before)
	impact.CutOff, impact.cutOff = append(impact.CutOff, s.refs(parted...)...), s.some(parted)
	impact.slowdowns(s, after.Fabric)
	if after.err != nil {
		return nil, after.err
	}
	return impact, impact.repair(before, after.Snapshot(), o)
}

func (s subject) find(text string) (fabric.End, error) {
	at, err := s.Lookup(text)
	for n := range s.Nodes() {
		for num := range n.Ports {
			if port := n.End(uint8(num)); err != nil && text != "" && strings.EqualFold(s.Panel(port), text) {
				at, err = port, nil
			}
		}
	}
	if err == nil && at.Port != 0 && !s.Port(at).Peer.Valid() {
		err = fmt.Errorf("%s has no cable to lose", s.label(at))
	}
	return at, err
}

// inService returns m with LIDs and tables, and for a file with every link Active.
func inService(m *formats.Model, o routing.Options) (*fabric.Fabric, error) {
	var err error
	if !m.Routed() {
		if m, _, err = Route(m, 0, o); err != nil {
			return nil, err
		}
	}
	f := m.Fork()
	for n := range f.Nodes() {
		if f.Manager.Started == nil {
			active := &events.PortsActivated{OnNode: events.OnNode{Node: n.Ref()}}
			for num := range n.Links() {
				active.Ports = append(active.Ports, int(num))
			}
			err = cmp.Or(err, f.Add(active))
		}
	}
	return f.Snapshot(), err
}

// wreck is a fabric that loses its parts. It keeps the first error.
type wreck struct {
	*fabric.Fabric
	err error
}

// remove takes out the link at a port, or for port 0 the whole node, if it is still there.
func (w *wreck) remove(at fabric.End) {
	n := w.Node(at.Node)
	if n == nil {
		return
	}
	for num := range n.Ports {
		if end := n.End(uint8(num)); (at.Port == 0 || at == end) && w.Port(end).Peer.Valid() {
			w.err = cmp.Or(w.err, w.Add(&events.LinkDown{OnLink: events.OnLink{A: w.Ref(end), B: w.Ref(w.Port(end).Peer)}}))
		}
	}
	if at.Port == 0 {
		w.err = cmp.Or(w.err, w.Add(&events.NodeLost{OnNode: events.OnNode{Node: n.Ref()}}))
	}
}

// part removes all but the largest island, and returns the hosts' ports and the switches that were on it before.
func (w *wreck) part(before *fabric.Fabric) (parted []fabric.End) {
	largest := func(f *fabric.Fabric) []fabric.End { return append(islands(f), nil)[0] }
	kept := map[fabric.End]bool{}
	for _, at := range largest(w.Fabric) {
		kept[at] = true
	}
	for _, at := range largest(before) {
		if n := w.Node(at.Node); n != nil && !kept[at] {
			if w.remove(at); n.IsHost() || n.IsSwitch() {
				parted = append(parted, at)
			}
		}
	}
	slices.SortFunc(parted, func(a, b fabric.End) int { return cmp.Compare(before.Ref(a).String(), before.Ref(b).String()) })
	return parted
}

func (i *Impact) slowdowns(s subject, after *fabric.Fabric) {
	links := func(f *fabric.Fabric, sw *fabric.Node) (mbps, hosts int) {
		for _, p := range sw.Links() {
			if peer := f.Node(p.Peer.Node); peer.IsHost() {
				hosts++
			} else if peer.IsSwitch() && peer != sw {
				mbps += p.Mbps()
			}
		}
		return mbps, hosts
	}
	for _, sw := range after.Sorted() {
		was, _ := links(s.Fabric, s.Node(sw.ID))
		if now, hosts := links(after, sw); sw.IsSwitch() && now < was {
			i.Slowed = append(i.Slowed, Slowdown{sw.Ref(), hosts, was, now, s.name(sw)})
		}
	}
}

func (i *Impact) repair(before, after *fabric.Fabric, o routing.Options) error {
	router, err := routing.New(o)
	if err != nil {
		return err
	}
	plan, err := router.Plan(after, routing.Intent{})
	if err != nil {
		return fmt.Errorf("the routes could not be repaired: %w", err)
	}
	repaired, err := plan.Apply(after)
	if err != nil {
		return err
	}
	i.Broken, i.Repair = verify.Check(after, verify.Options{}).Unreachable, plan.Summary
	i.Before, i.After = verify.Measure(before, routing.HostOrder(before)), verify.Measure(repaired, routing.HostOrder(repaired))
	return nil
}
