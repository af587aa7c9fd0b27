// Package check finds what is wrong with a fabric, how it differs from another, and what a loss would cost it.
package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
)

// Finding is one fault, warning or difference.
type Finding struct {
	Kind  string        `json:"kind"`
	Text  string        `json:"text"`
	Ports []events.Port `json:"ports,omitzero"`
}

// Findings is a list in which each is a line of text. As JSON it is never null.
type Findings []Finding

func (list *Findings) add(kind string, ports []events.Port, format string, args ...any) {
	*list = append(*list, Finding{kind, fmt.Sprintf(format, args...), ports})
}

func (list Findings) write(text *strings.Builder, prefix string) {
	for _, f := range list {
		fmt.Fprintf(text, "%s%s: %s\n", prefix, f.Kind, f.Text)
	}
}

// subject is a fabric, with names for its parts that tell them apart.
type subject struct {
	*formats.Model
	uses map[string]int
}

func newSubject(m *formats.Model) subject {
	s := subject{m, map[string]int{}}
	for n := range m.Nodes() {
		s.uses[n.Ref().String()]++
	}
	return s
}

func (s subject) name(n *fabric.Node) string {
	name := n.Ref().String()
	if s.uses[name] > 1 {
		return fmt.Sprintf("%s (%v)", name, n.GUID)
	}
	return name
}

// label names a port by its chassis's front panel where that is known, and a switch's own port by the switch.
func (s subject) label(at fabric.End) string {
	name := s.name(s.Node(at.Node))
	if at.Port == 0 {
		return name
	}
	if panel := s.Panel(at); panel != "" {
		return fmt.Sprintf("%s (%s port %d)", panel, name, at.Port)
	}
	return fmt.Sprintf("%s port %d", name, at.Port)
}

// labelOf takes a port that the verifier named.
func (s subject) labelOf(p events.Port) string { return s.label(s.ByGUID(p.GUID).End(p.Num)) }

func (s subject) cable(at fabric.End) string {
	return s.label(at) + " to " + s.label(s.Port(at).Peer)
}

func (s subject) refs(ends ...fabric.End) (ports []events.Port) {
	for _, at := range ends {
		if at.Valid() {
			ports = append(ports, s.Ref(at))
		}
	}
	return ports
}

// cables lists one end of every link, in order of GUID.
func (s subject) cables() (ends []fabric.End) {
	for at := range s.Links() {
		ends = append(ends, at)
	}
	slices.SortFunc(ends, func(a, b fabric.End) int {
		return cmp.Or(cmp.Compare(s.Node(a.Node).GUID, s.Node(b.Node).GUID), cmp.Compare(a.Port, b.Port))
	})
	return ends
}

// some names the first few of a list, and counts the rest.
func (s subject) some(ends []fabric.End) string {
	const shown = 8
	var names []string
	for _, at := range ends[:min(len(ends), shown)] {
		names = append(names, s.label(at))
	}
	if len(ends) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(ends)-shown)
	}
	return strings.Join(names, ", ")
}

// islands groups the end ports that cables join, largest group first. Only switches forward.
func islands(f *fabric.Fabric) (all [][]fabric.End) {
	seen := map[fabric.End]bool{}
	var island []fabric.End
	visit := func(at fabric.End) {
		if f.Node(at.Node).IsSwitch() {
			at.Port = 0
		}
		if !seen[at] {
			seen[at], island = true, append(island, at)
		}
	}
	for _, n := range f.Sorted() {
		for num := range n.EndPorts() {
			island = nil
			visit(n.End(num))
			for i := 0; i < len(island); i++ {
				for num, p := range f.Node(island[i].Node).Links() {
					if island[i].Port == 0 || island[i].Port == num {
						visit(p.Peer)
					}
				}
			}
			if island != nil {
				all = append(all, island)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b []fabric.End) int { return cmp.Compare(len(b), len(a)) })
	return all
}
