package events

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
)

// Incident sums up losses that came together, once they are repaired. The
// link.down and node.lost events beneath it carry its ID.
type Incident struct {
	ID    uint64    `json:"id"` // the sequence number of its first event
	Began time.Time `json:"began"`
	First OnLink    `json:"first"` // the first link that was lost
	Links int       `json:"links"`

	Dead      Some `json:"dead"`      // switches that died, or lost their last link
	Unreached int  `json:"unreached"` // switches that lay behind those
	CutOff    Some `json:"cut_off"`   // hosts that left the fabric
	Slowed    Some `json:"slowed"`    // hosts whose switch lost a link to another

	Moved         int     `json:"moved"` // forwarding entries
	RepairSeconds float64 `json:"repair_seconds,omitzero"`
}

func (*Incident) Kind() Kind { return "incident" }
func (e *Incident) String() string {
	parts := []string{fmt.Sprintf("the link between %v and %v failed", e.First.A, e.First.B)}
	if e.Dead.Count > 0 {
		parts[0] = fmt.Sprintf("lost %s, with %s", e.Dead.spell("switch"), english.Plural(e.Links, "link", ""))
	} else if e.Links > 1 {
		parts[0] += ", and " + english.Plural(e.Links-1, "other", "")
	}
	if e.Unreached > 0 {
		parts = append(parts, english.Plural(e.Unreached, "more switch", "")+" out of reach")
	}
	if e.CutOff.Count > 0 {
		parts = append(parts, e.CutOff.spell("host")+" cut off")
	}
	if e.Slowed.Count > 0 {
		parts = append(parts, e.Slowed.spell("host")+" with less bandwidth")
	}
	if e.RepairSeconds > 0 {
		parts = append(parts, fmt.Sprintf("%s moved in %.1f ms", english.Plural(e.Moved, "route", ""), 1000*e.RepairSeconds))
	}
	return fmt.Sprintf("incident %d: %s", e.ID, strings.Join(parts, "; "))
}

func (e *Incident) nodes() []Node {
	return slices.Concat(e.Dead.Nodes, e.First.nodes(), e.CutOff.Nodes, e.Slowed.Nodes)
}

// Some is a set of nodes, of which only the first may be listed.
type Some struct {
	Count int    `json:"count"`
	Nodes []Node `json:"nodes,omitzero"`
}

func (s Some) spell(noun string) string {
	const shown = 3
	var names []string
	for _, n := range s.Nodes[:min(len(s.Nodes), shown)] {
		names = append(names, n.String())
	}
	if s.Count > len(names) {
		names = append(names, "…")
	}
	return fmt.Sprintf("%s (%s)", english.Plural(s.Count, noun, ""), strings.Join(names, ", "))
}

// DriftFound says that a device no longer held what it was given. It is being put right.
type DriftFound struct {
	OnPort
	What string `json:"what"`
}

func (*DriftFound) Kind() Kind { return "drift.found" }
func (e *DriftFound) String() string {
	return fmt.Sprintf("restoring %s: %s", Hold{OnPort: e.OnPort}.Target(), e.What)
}

// ActorRestarted reports a fault in Weft itself, which touched one device only.
type ActorRestarted struct {
	OnNode
	Error string `json:"error"`
}

func (*ActorRestarted) Kind() Kind { return "actor.restarted" }
func (e *ActorRestarted) String() string {
	summary, _, _ := strings.Cut(e.Error, "\n")
	return fmt.Sprintf("%v is being read afresh, because %s; please report this", e.Node, summary)
}

// CommandReceived records an operator's order that leaves no other trace.
type CommandReceived struct {
	OnPort
	Command string `json:"command"`
	Reason  string `json:"reason,omitzero"`
}

func (*CommandReceived) Kind() Kind { return "command" }
func (e *CommandReceived) String() string {
	target := ""
	if e.Port.GUID != 0 {
		target = " on " + Hold{OnPort: e.OnPort}.Target()
	}
	return fmt.Sprintf("an operator ordered %s%s%s", e.Command, target, because(e.Reason))
}
