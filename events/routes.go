package events

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/transport/mad"
)

var routeKinds = []Body{&RoutesPlanned{}, &RoutesWritten{}, &RoutesFound{}, &RoutesFailed{}, &LanesAssigned{}, &PortGroupsHeld{}}

// RoutesPlanned announces a change of routes. RoutesWritten events follow.
type RoutesPlanned struct {
	Engine    string   `json:"engine"`
	Why       string   `json:"why"` // why this engine is in force
	Stages    int      `json:"stages"`
	Blocks    int      `json:"blocks"`
	Added     int      `json:"added"`     // entries that had no route
	Moved     int      `json:"moved"`     // entries that change port
	Withdrawn int      `json:"withdrawn"` // entries left with no route
	Notes     []string `json:"notes,omitzero"`
}

func (*RoutesPlanned) Kind() Kind { return "routes.planned" }
func (e *RoutesPlanned) String() string {
	text := fmt.Sprintf("routing (%s) adds %d, moves %d and withdraws %d entries, writing %s in %s",
		e.Engine, e.Added, e.Moved, e.Withdrawn, english.Plural(e.Blocks, "block", ""), english.Plural(e.Stages, "stage", ""))
	return strings.Join(append([]string{text}, e.Notes...), "; ")
}

// Run is a stretch of a linear forwarding table: the output port for each LID from First on.
type Run struct {
	First mad.LID `json:"first"`
	Ports []byte  `json:"ports"`
}

// Routes is a change to a switch's linear forwarding table. The table is cut or
// padded with mad.NoRoute to Size entries, then the runs are laid over it.
type Routes struct {
	OnNode
	Size int   `json:"size"`
	Runs []Run `json:"runs"`
}

func (r Routes) blocks() string {
	entries := 0
	for _, run := range r.Runs {
		entries += len(run.Ports)
	}
	return english.Plural(mad.Blocks(entries, mad.LFTBlockSize), "block", "")
}

// RoutesWritten says that a switch acknowledged new routes.
type RoutesWritten struct{ Routes }

func (*RoutesWritten) Kind() Kind { return "routes.written" }
func (e *RoutesWritten) String() string {
	return fmt.Sprintf("wrote %s of routes to %v", e.blocks(), e.Node)
}

// RoutesFound says that a switch holds other routes than the log expected.
type RoutesFound struct{ Routes }

func (*RoutesFound) Kind() Kind { return "routes.found" }
func (e *RoutesFound) String() string {
	if e.Size == 0 {
		return fmt.Sprintf("%v holds no routes", e.Node)
	}
	return fmt.Sprintf("found %s of routes on %v", e.blocks(), e.Node)
}

// RoutesFailed says that no safe routes could be planned, so the old tables stay.
type RoutesFailed struct {
	Error string `json:"error"`
}

func (*RoutesFailed) Kind() Kind       { return "routes.failed" }
func (e *RoutesFailed) String() string { return "routing failed, so the old tables stay: " + e.Error }
