package events

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
)

// PortGroups is a change to what a switch holds for adaptive routing. Routes changes its port group
// forwarding table, which gives each LID a group's number, or mad.NoRoute for none.
type PortGroups struct {
	Routes
	Masks []uint64 `json:"masks"` // every group, by number; bit 0 stands for port 1
}

// PortGroupsHeld says that a switch acknowledged port groups, or was found to hold them.
type PortGroupsHeld struct{ PortGroups }

func (*PortGroupsHeld) Kind() Kind { return "routes.groups" }
func (e *PortGroupsHeld) String() string {
	return fmt.Sprintf("%v holds %s, and %s of their table changed", e.Node, english.Plural(len(e.Masks), "port group", ""), e.blocks())
}
