package events

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/transport/mad"
)

var multicastKinds = []Body{
	&GroupCreated{}, &GroupDeleted{}, &GroupJoined{}, &GroupLeft{}, &JoinRefused{}, &MulticastWritten{}, &MulticastFound{},
}

// Group is a multicast group. Several may share an MLID.
type Group struct {
	MGID         mad.GID  `json:"mgid"`
	MLID         mad.LID  `json:"mlid"`
	PKey         mad.PKey `json:"p_key"`
	QKey         uint32   `json:"q_key"`
	MTU          mad.MTU  `json:"mtu"`
	Rate         mad.Rate `json:"rate"`
	PacketLife   uint8    `json:"packet_life"`
	SL           mad.SL   `json:"sl"`
	TrafficClass uint8    `json:"traffic_class"`
	FlowLabel    uint32   `json:"flow_label"`
	HopLimit     uint8    `json:"hop_limit"`
	Permanent    bool     `json:"permanent,omitzero"` // the manager's own: it lasts without members
}

// GroupCreated says that a multicast group came into being.
type GroupCreated struct{ Group }

func (*GroupCreated) Kind() Kind { return "group.created" }
func (e *GroupCreated) String() string {
	return fmt.Sprintf("created multicast group %v with MLID 0x%04x, MTU %v and rate %v", e.MGID, uint32(e.MLID), e.MTU, e.Rate)
}

// GroupDeleted says that a multicast group is no more. Its members left first.
type GroupDeleted struct{ Group }

func (*GroupDeleted) Kind() Kind       { return "group.deleted" }
func (e *GroupDeleted) String() string { return fmt.Sprintf("deleted multicast group %v", e.MGID) }

// Client is the end port to which something that the subnet administrator keeps belongs.
type Client struct {
	OnPort
	PortGUID mad.GUID `json:"port_guid"`
}

// Membership is how one GUID of a port belongs to a group.
type Membership struct {
	Client
	MGID  mad.GID       `json:"mgid"`
	GUID  mad.GUID      `json:"guid"`           // the port's own, or an alias
	State mad.JoinState `json:"state"`          // after the event
	Proxy mad.GUID      `json:"proxy,omitzero"` // the port that joined on this one's behalf
}

// GroupJoined says that a port joined a group, or joined it in a further way.
type GroupJoined struct{ Membership }

func (*GroupJoined) Kind() Kind { return "group.joined" }
func (e *GroupJoined) String() string {
	return fmt.Sprintf("%v joined %v as %v", e.Port, e.MGID, e.State)
}

// GroupLeft says that a port gave up some or all of its ways of belonging to a group.
type GroupLeft struct {
	Membership
	Reason string `json:"reason,omitzero"` // empty if it asked to
}

func (*GroupLeft) Kind() Kind { return "group.left" }
func (e *GroupLeft) String() string {
	if e.State != 0 {
		return fmt.Sprintf("%v stays in %v only as %v", e.Port, e.MGID, e.State)
	}
	return fmt.Sprintf("%v left %v%s", e.Port, e.MGID, because(e.Reason))
}

// JoinRefused says that a port was kept out of a group. Hosts keep asking, so repeats are not all recorded.
type JoinRefused struct {
	Client
	MGID   mad.GID `json:"mgid"`
	Reason string  `json:"reason"`
}

func (*JoinRefused) Kind() Kind { return "group.refused" }
func (e *JoinRefused) String() string {
	return fmt.Sprintf("%v may not join %v: %s", e.Port, e.MGID, e.Reason)
}

// MulticastEntry is the ports by which a switch sends out an MLID.
type MulticastEntry struct {
	MLID  mad.LID `json:"mlid"`
	Ports []int   `json:"ports"`
}

// MulticastRoutes is a change to a switch's multicast forwarding table: each entry replaces that of its MLID.
type MulticastRoutes struct {
	OnNode
	Entries []MulticastEntry `json:"entries"`
}

func (r MulticastRoutes) entries() string {
	return english.Plural(len(r.Entries), "multicast entry", "")
}

// MulticastWritten says that a switch acknowledged new multicast entries.
type MulticastWritten struct{ MulticastRoutes }

func (*MulticastWritten) Kind() Kind       { return "multicast.written" }
func (e *MulticastWritten) String() string { return fmt.Sprintf("wrote %s to %v", e.entries(), e.Node) }

// MulticastFound says that a switch holds other multicast entries than the log expected.
type MulticastFound struct{ MulticastRoutes }

func (*MulticastFound) Kind() Kind { return "multicast.found" }
func (e *MulticastFound) String() string {
	return fmt.Sprintf("%v differs from the log in %s", e.Node, e.entries())
}
