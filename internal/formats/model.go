package formats

import (
	"fmt"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Model is a fabric with what only files say about it. For a live fabric, set Fabric alone.
type Model struct {
	*fabric.Fabric
	Flaws []Flaw
	from  Builder
}

// Flaw is a fault of the fabric that a file shows and a Fabric cannot hold.
type Flaw struct {
	Kind string
	Text string
}

// The kinds of flaw.
const (
	DuplicateGUID = "duplicate-guid"
	DuplicateLID  = "duplicate-lid"
	InvalidLID    = "invalid-lid"
)

func (m *Model) flaw(kind, format string, args ...any) {
	m.Flaws = append(m.Flaws, Flaw{kind, fmt.Sprintf(format, args...)})
}

func (m *Model) part(id fabric.NodeID) *Part {
	if int(id) > len(m.from.parts) {
		return nil
	}
	return m.from.parts[id-1]
}

// IsDesign reports whether the model is made of ibdm's systems, whose nodes are named by their place.
func (m *Model) IsDesign() bool { return m.from.design }

// HasGUID reports whether a node's GUID is its own, and not a stand-in.
func (m *Model) HasGUID(id fabric.NodeID) bool { return m.part(id) == nil || !m.part(id).standIn }

// Panel is what the chassis says beside a port's connector, if that is known.
func (m *Model) Panel(at fabric.End) string {
	if p := m.part(at.Node); p != nil {
		return p.sockets[at.Port].panel
	}
	return ""
}

// Stated is the width and speed of the link at a port. What its file left unsaid is zero.
func (m *Model) Stated(at fabric.End) events.Signal {
	if p := m.part(at.Node); p != nil {
		return p.sockets[at.Port].signal
	}
	return events.Signal{Width: m.Port(at).Width, Speed: m.Port(at).Speed}
}

func (m *Model) assign(at fabric.End, lid mad.LID, lmc mad.LMC) error {
	return m.Add(&events.LIDAssigned{OnPort: events.OnPort{Port: m.Ref(at)}, PortGUID: m.Port(at).GUID, LID: lid, LMC: lmc})
}
