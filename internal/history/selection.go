package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/mad"
)

// selection follows the nodes that a query names through a stretch of history.
// A node that once answers to a name stays selected, whatever it is called later.
type selection struct {
	h        *store.History
	names    map[string]bool // as key gives them; true once something has answered to it
	examined map[events.Node]bool
	guids    map[mad.GUID]bool

	// With routes only.
	model   *fabric.Fabric
	crossed map[crossing]bool // at any time so far, since a link that fails is at once routed around
	stale   bool
}

// crossing is a port that a route crossed. Port 0 stands for the switch itself.
type crossing struct {
	node mad.GUID
	port uint8
}

func key(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

func newSelection(h *store.History, q Query, start uint64) (*selection, error) {
	s := &selection{h: h, names: map[string]bool{}, examined: map[events.Node]bool{}, guids: map[mad.GUID]bool{}}
	for _, name := range q.Nodes {
		s.names[key(name)] = false
	}
	f, err := fabricFrom(h, start)
	if err != nil {
		return nil, err
	}
	if s.resolve(f); q.Routes {
		s.model, s.crossed, s.stale = f, map[crossing]bool{}, true
	}
	if len(s.unanswered()) > 0 && start < h.Head().Seq {
		// The name may be one that the node took later.
		if f, err = h.Fabric(h.Head().Seq); err != nil {
			return nil, err
		}
		s.resolve(f)
	}
	return s, nil
}

// fabricFrom is the fabric at seq or, if that lies in a gap, at the gap's end.
func fabricFrom(h *store.History, seq uint64) (*fabric.Fabric, error) {
	for e, err := range h.Events(seq, seq+1) {
		if err != nil {
			return nil, err
		} else if _, gap := e.Body.(*events.LogGap); gap {
			seq = e.Seq
		}
	}
	return h.Fabric(seq)
}

// resolve looks the names up among a fabric's nodes, present or away.
func (s *selection) resolve(f *fabric.Fabric) {
	for n := range f.Nodes() {
		s.selects(n.Ref())
	}
	for _, lease := range f.Leases() {
		s.selects(lease.Port.Node)
	}
	// What is left may be a port GUID or a LID.
	directory := f.Directory()
	for _, name := range s.unanswered() {
		for _, end := range directory.Match(name) {
			s.names[name], s.guids[f.Node(end.Node).GUID] = true, true
		}
	}
}

func (s *selection) selects(n events.Node) bool {
	if n.GUID != 0 && !s.examined[n] {
		s.examined[n] = true
		for _, name := range [...]string{key(n.Name), key(fabric.ShortName(n.Name)), n.GUID.String()} {
			if _, wanted := s.names[name]; wanted {
				s.names[name], s.guids[n.GUID] = true, true
			}
		}
	}
	return s.guids[n.GUID]
}

func (s *selection) unanswered() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.names)), func(name string) bool { return s.names[name] })
}

// unknown keeps a mistyped name from passing for a host to which nothing happened.
func (s *selection) unknown() error {
	names, more := s.unanswered(), ""
	if len(names) == 0 {
		return nil
	} else if len(names) > 1 {
		more = fmt.Sprintf(", nor by %d more of the names", len(names)-1)
	}
	return fmt.Errorf("no node goes by %q%s: give names, GUIDs or LIDs as `weft topology` shows them", names[0], more)
}

// step takes the next event, and reports whether it concerns the selection.
func (s *selection) step(e events.Event) (concerned bool, err error) {
	if _, gap := e.Body.(*events.LogGap); gap {
		if s.model != nil {
			s.model, err = s.h.Fabric(e.Seq)
		}
		s.stale = true
		return true, err
	}
	nodes := e.Nodes()
	for _, n := range nodes {
		concerned = s.selects(n) || concerned
	}
	if s.model == nil {
		return concerned, nil
	}
	switch e.Body.(type) {
	case *events.RoutesWritten, *events.RoutesFound:
		s.stale = true
	default:
		if s.stale {
			s.trace()
		}
	}
	_ = s.model.Apply(e) // as in the store's fold
	return concerned || len(nodes) == 0 || s.onRoute(e), nil
}

func (s *selection) onRoute(e events.Event) bool {
	ports := e.Ports()
	if activated, ok := e.Body.(*events.PortsActivated); ok {
		for _, num := range activated.Ports {
			ports = append(ports, events.Port{Node: activated.Node, Num: uint8(num)})
		}
	} else if ports == nil {
		ports = []events.Port{{Node: e.Nodes()[0]}}
	}
	// A problem of the whole fabric has an empty port.
	return slices.ContainsFunc(ports, func(p events.Port) bool { return p.GUID == 0 || s.crossed[crossing{p.GUID, p.Num}] })
}

// trace marks all that the tables now lead across, from each selected node to each other.
func (s *selection) trace() {
	f := s.model
	var lids []mad.LID
	entries := map[fabric.NodeID]bool{}
	for guid := range s.guids {
		n := f.ByGUID(guid)
		if n == nil {
			continue
		}
		for num, p := range n.EndPorts() {
			for lid := p.LID; p.LID != 0 && lid < p.LID+p.LMC.Count(); lid++ {
				lids = append(lids, lid)
			}
			entry := n.End(0)
			if num != 0 {
				entry = p.Peer
			}
			entries[entry.Node] = true
			s.cross(entry)
		}
	}
	// Routes to one LID merge, so each walk ends where an earlier one has been. That also ends a loop.
	visited, used, starts := make([]mad.LID, f.IDs()), make([][4]uint64, f.IDs()), slices.Collect(maps.Keys(entries))
	for _, lid := range lids {
		for _, id := range starts {
			for n := f.Node(id); n != nil && visited[n.ID] != lid; {
				visited[n.ID] = lid
				out := n.LFT.Out(lid)
				if out == 0 || out > n.NumPorts {
					break
				}
				if word, bit := &used[n.ID][out/64], uint64(1)<<(out%64); *word&bit == 0 {
					*word |= bit
					s.cross(n.End(out))
					s.cross(n.Ports[out].Peer)
				}
				n = f.Node(n.Ports[out].Peer.Node)
			}
		}
	}
	s.stale = false
}

func (s *selection) cross(end fabric.End) {
	if n := s.model.Node(end.Node); n != nil {
		s.crossed[crossing{n.GUID, end.Port}], s.crossed[crossing{n.GUID, 0}] = true, true
	}
}
