package events

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/transport/mad"
)

var topologyKinds = []Body{
	&NodeFound{}, &NodeChanged{}, &NodeLost{}, &PortDescribed{}, &PortsActivated{},
	&LinkUp{}, &LinkDown{}, &LIDAssigned{}, &LIDReleased{}, &LIDExhausted{}, &GUIDDuplicated{},
}

// Hardware is what a node says it is.
type Hardware struct {
	Type         mad.NodeType `json:"type"`
	NumPorts     uint8        `json:"num_ports"`
	SystemGUID   mad.GUID     `json:"system_guid"`
	VendorID     uint32       `json:"vendor_id"`
	DeviceID     uint16       `json:"device_id"`
	Revision     uint32       `json:"revision"`
	PartitionCap uint16       `json:"partition_cap"`
	Dialect      mad.Dialect  `json:"dialect,omitzero"`

	// Switches only.
	EnhancedPort0   bool   `json:"enhanced_port0,omitzero"`
	LinearFDBCap    uint32 `json:"linear_fdb_cap,omitzero"`
	MulticastFDBCap uint32 `json:"multicast_fdb_cap,omitzero"`
	PortGroupCap    uint8  `json:"port_group_cap,omitzero"`     // zero without adaptive routing
	PortGroupFDBCap uint32 `json:"port_group_fdb_cap,omitzero"` // LIDs from this one up can have no group
}

// NodeFound says that a node joined the fabric, for the first time or again.
type NodeFound struct {
	OnNode
	Hardware
	Description string `json:"description,omitzero"` // the node's own, if a node name map gave it another name
}

func (*NodeFound) Kind() Kind { return "node.found" }
func (e *NodeFound) String() string {
	return fmt.Sprintf("found %v %v (%v) with %s", e.Type, e.Node, e.Node.GUID, english.Plural(int(e.NumPorts), "port", ""))
}

// NodeChanged says that a node has a new name, description or system image GUID.
type NodeChanged struct {
	OnNode
	OldName     string   `json:"old_name"`
	SystemGUID  mad.GUID `json:"system_guid"`
	Description string   `json:"description,omitzero"` // as in NodeFound
}

func (*NodeChanged) Kind() Kind { return "node.changed" }
func (e *NodeChanged) String() string {
	if e.OldName == e.Node.Name && e.Description != "" {
		return fmt.Sprintf("%v now describes itself as %q, in system %v", e.Node, e.Description, e.SystemGUID)
	}
	if e.OldName == e.Node.Name {
		return fmt.Sprintf("%v is now part of system %v", e.Node, e.SystemGUID)
	}
	return fmt.Sprintf("%v is now called %v", Node{e.Node.GUID, e.OldName}, e.Node)
}

// NodeLost says that a node can no longer be reached. Its links went down first.
type NodeLost struct {
	OnNode
	Type     mad.NodeType `json:"type"`
	Incident uint64       `json:"incident,omitzero"`
}

func (*NodeLost) Kind() Kind       { return "node.lost" }
func (e *NodeLost) String() string { return fmt.Sprintf("lost %v %v", e.Type, e.Node) }

// PortDescribed gives the identity of an end port, when it is found and when it changes.
// End ports are those that take LIDs: an adapter's, a router's, and port 0 of a switch.
type PortDescribed struct {
	OnPort
	PortGUID     mad.GUID         `json:"port_guid"`
	Capabilities mad.Capabilities `json:"capabilities"`
	PKeys        []mad.PKey       `json:"p_keys"` // the table, without its unused tail

	// ManagementAllowed says that an Omni-Path port's switch lets it manage the fabric.
	ManagementAllowed bool `json:"management_allowed,omitzero"`

	// Internal is the way from a switch's port 0 into the switch.
	Internal Signal `json:"internal,omitzero"`
}

func (*PortDescribed) Kind() Kind { return "port.described" }
func (e *PortDescribed) String() string {
	return fmt.Sprintf("%v has GUID %v and capabilities 0x%08x", e.Port, e.PortGUID, uint32(e.Capabilities))
}

// PortsActivated says that ports of a node became Active. They stay so until their link goes down.
type PortsActivated struct {
	OnNode
	Ports []int `json:"ports"`
}

func (*PortsActivated) Kind() Kind { return "ports.activated" }
func (e *PortsActivated) String() string {
	if len(e.Ports) == 1 {
		return fmt.Sprintf("%v port %d is active", e.Node, e.Ports[0])
	}
	return fmt.Sprintf("%d ports of %v are active", len(e.Ports), e.Node)
}

// Signal is what a link carries: what suits both of its ends.
type Signal struct {
	Width mad.Width `json:"width"`
	Speed mad.Speed `json:"speed"`
	MTU   mad.MTU   `json:"mtu"`
	VLs   mad.VLs   `json:"vls"`
}

// Mbps is the link's nominal rate.
func (s Signal) Mbps() int { return s.Width.Lanes() * s.Speed.Mbps() }

// LinkUp says that a cable joins two ports. It carries traffic once both are Active.
type LinkUp struct {
	OnLink
	Signal
	Widest mad.Width `json:"widest,omitzero"` // that both ends of an Omni-Path link support
}

func (*LinkUp) Kind() Kind { return "link.up" }
func (e *LinkUp) String() string {
	return fmt.Sprintf("link up between %v and %v, %v %v", e.A, e.B, e.Width, e.Speed)
}

// LinkDown says that a link failed, restarted, or can no longer be reached.
type LinkDown struct {
	OnLink
	Incident uint64 `json:"incident,omitzero"`
}

func (*LinkDown) Kind() Kind       { return "link.down" }
func (e *LinkDown) String() string { return fmt.Sprintf("link down between %v and %v", e.A, e.B) }

// LIDAssigned gives a port a block of LIDs, which stays its own while it is away.
type LIDAssigned struct {
	OnPort
	PortGUID mad.GUID `json:"port_guid"`
	LID      mad.LID  `json:"lid"`
	LMC      mad.LMC  `json:"lmc"`
	Reason   string   `json:"reason,omitzero"`

	// MissingSince is set only in snapshots, for a port that is away.
	MissingSince time.Time `json:"missing_since,omitzero"`
}

func (*LIDAssigned) Kind() Kind { return "lid.assigned" }
func (e *LIDAssigned) String() string {
	return fmt.Sprintf("%v has LID %d%s", e.Port, e.LID, because(e.Reason))
}

// LIDReleased takes a block of LIDs back.
type LIDReleased struct {
	OnPort
	PortGUID mad.GUID `json:"port_guid"`
	LID      mad.LID  `json:"lid"`
	Reason   string   `json:"reason"`
}

func (*LIDReleased) Kind() Kind { return "lid.released" }
func (e *LIDReleased) String() string {
	return fmt.Sprintf("%v gave up LID %d%s", e.Port, e.LID, because(e.Reason))
}

// LIDExhausted says that ports stay inactive for want of LIDs. It names the first.
type LIDExhausted struct {
	OnPort
	Ports  int     `json:"ports"`
	MaxLID mad.LID `json:"max_lid"`
	LMC    mad.LMC `json:"lmc"`
}

func (*LIDExhausted) Kind() Kind { return "lid.exhausted" }
func (e *LIDExhausted) String() string {
	return fmt.Sprintf("no LIDs are left for %s, the first being %v: all up to %d are in use with LMC %d; lower the LMC or split the subnet",
		english.Plural(e.Ports, "port", ""), e.Port, e.MaxLID, e.LMC)
}

// GUIDDuplicated says that the device behind a port claims a GUID that another has. It is left out of the fabric.
type GUIDDuplicated struct {
	OnPort
	GUID   mad.GUID `json:"guid"`
	Holder Node     `json:"holder"`
}

func (*GUIDDuplicated) Kind() Kind { return "guid.duplicated" }
func (e *GUIDDuplicated) String() string {
	return fmt.Sprintf("the device behind %v has GUID %v, as %v does; it is left out until it has a GUID of its own", e.Port, e.GUID, e.Holder)
}

func because(reason string) string {
	if reason == "" {
		return ""
	}
	return ": " + reason
}
