package history

import (
	"fmt"
	"iter"
	"strings"

	"github.com/weft-fabric/weft/events"
)

// IncidentKinds are the events that Incidents needs.
func IncidentKinds() []string { return []string{"incident", "link.down", "node.lost"} }

// Incident is an incident with the events beneath it.
type Incident struct {
	*events.Incident
	Events []events.Event `json:"events"`
}

func (i Incident) String() string {
	lines := []string{fmt.Sprintf("%s  %v", Stamp(i.Began), i.Incident)}
	for _, e := range i.Events {
		lines = append(lines, fmt.Sprintf("    %d  %v", e.Seq, e.Body))
	}
	return strings.Join(lines, "\n")
}

// Incidents gathers events under their incidents. One is open at a time.
func Incidents(sequence iter.Seq2[events.Event, error]) iter.Seq2[Incident, error] {
	return func(yield func(Incident, error) bool) {
		var open uint64
		var beneath []events.Event
		for e, err := range sequence {
			id := open
			switch body := e.Body.(type) {
			case *events.LinkDown:
				id = body.Incident
			case *events.NodeLost:
				id = body.Incident
			case *events.Incident:
				if body.ID != open {
					beneath = nil
				}
				if !yield(Incident{body, beneath}, nil) {
					return
				}
			}
			if err != nil {
				yield(Incident{}, err)
				return
			}
			if id != open {
				open, beneath = id, nil
			}
			beneath = append(beneath, e)
		}
	}
}
