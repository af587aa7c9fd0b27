package history

import (
	"fmt"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// maxTraces bounds the pairs of ports that two names may stand for.
const maxTraces = 1024

// Trace is the way that packets take from one end port to another.
type Trace struct {
	From   events.Port     `json:"from"`
	To     events.Port     `json:"to"`
	LID    mad.LID         `json:"lid"` // of To
	Links  []events.LinkUp `json:"links"`
	Broken string          `json:"broken,omitzero"` // why they do not arrive
}

func (t Trace) String() string {
	lines := []string{fmt.Sprintf("from %v to %v (LID %d):", t.From, t.To, t.LID)}
	for _, link := range t.Links {
		lines = append(lines, fmt.Sprintf("  %v -> %v  %v %v", link.A, link.B, link.Width, link.Speed))
	}
	if t.Broken != "" {
		lines = append(lines, "  broken: "+t.Broken)
	}
	return strings.Join(lines, "\n")
}

// Traces follows the routes between two nodes. A host's name stands for all of its adapters.
func Traces(f *fabric.Fabric, from, to string) (traces []Trace, err error) {
	sources, err := endPorts(f, from)
	if err != nil {
		return nil, err
	}
	targets, err := endPorts(f, to)
	if err != nil {
		return nil, err
	}
	if pairs := len(sources) * len(targets); pairs > maxTraces {
		return nil, fmt.Errorf("those names stand for %d pairs of ports, and the most is %d: give full names or GUIDs", pairs, maxTraces)
	}
	for _, source := range sources {
		for _, target := range targets {
			t := Trace{From: f.Ref(source), To: f.Ref(target), LID: f.Port(target).LID, Links: []events.LinkUp{}}
			hops, err := f.Route(source, t.LID)
			for _, hop := range hops {
				p := f.Port(hop)
				t.Links = append(t.Links, events.LinkUp{OnLink: events.OnLink{A: f.Ref(hop), B: f.Ref(p.Peer)}, Signal: p.Signal})
			}
			if err != nil {
				t.Broken = err.Error()
			}
			traces = append(traces, t)
		}
	}
	return traces, nil
}

func endPorts(f *fabric.Fabric, text string) (ports []fabric.End, err error) {
	named := f.Match(text)
	if named == nil {
		end, err := f.Lookup(text)
		if err != nil {
			return nil, err
		}
		named = []fabric.End{end}
	}
	for _, end := range named {
		n := f.Node(end.Node)
		for num := range n.EndPorts() {
			if end.Port == 0 || end.Port == num || n.IsSwitch() {
				ports = append(ports, n.End(num))
			}
		}
	}
	if ports == nil {
		return nil, fmt.Errorf("%q has no link", text)
	}
	return ports, nil
}
