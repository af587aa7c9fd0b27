package events

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/transport/mad"
)

var managerKinds = []Body{&ManagerStarted{}, &ManagerStopped{}, &SubnetClaimed{}, &SubnetUp{}, &RoleChanged{}}

// ManagerStarted opens an epoch.
type ManagerStarted struct {
	Release string   `json:"release"`
	Device  string   `json:"device"`
	Parent  Position `json:"parent"` // the last event that the manager knew of
}

func (*ManagerStarted) Kind() Kind { return "manager.started" }
func (e *ManagerStarted) String() string {
	return fmt.Sprintf("Weft %s started on %s", e.Release, e.Device)
}

// ManagerStopped closes an epoch. An epoch without one ended in a crash.
type ManagerStopped struct {
	Error string `json:"error,omitzero"`

	// Heir is the port of the manager that this one is about to hand over to.
	Heir mad.GUID `json:"heir,omitzero"`

	// MulticastUnsure says that switches may hold multicast entries that the log lacks.
	MulticastUnsure bool `json:"multicast_unsure,omitzero"`
}

func (*ManagerStopped) Kind() Kind { return "manager.stopped" }
func (e *ManagerStopped) String() string {
	if e.Heir != 0 {
		return fmt.Sprintf("Weft closed its epoch, to hand over to port %v", e.Heir)
	}
	return "Weft stopped" + because(e.Error)
}

// RoleChanged says that the manager has a new part in the election.
type RoleChanged struct {
	State mad.SMState `json:"state"`
	Why   string      `json:"why"`
}

func (*RoleChanged) Kind() Kind       { return "manager.role" }
func (e *RoleChanged) String() string { return fmt.Sprintf("this manager is %v: %s", e.State, e.Why) }

// SubnetManager is a subnet manager that has been seen, Weft or not.
type SubnetManager struct {
	Port     Port        `json:"port"`
	PortGUID mad.GUID    `json:"port_guid"`
	Priority uint8       `json:"priority"`
	State    mad.SMState `json:"state"`
	Self     bool        `json:"self,omitzero"`
}

func (m SubnetManager) String() string {
	return fmt.Sprintf("%v (%v), priority %d: %v", m.Port, m.PortGUID, m.Priority, m.State)
}

// Peer is another Weft that shares this one's history, as it last answered.
type Peer struct {
	Address string `json:"address"`
	Master  bool   `json:"master,omitzero"`
	Lag     uint64 `json:"lag"` // events by which the standby of the two is behind the master
	Error   string `json:"error,omitzero"`
}

func (p Peer) String() string {
	switch {
	case p.Error != "":
		return p.Address + ": " + p.Error
	case p.Master:
		return fmt.Sprintf("%s is master, and this one is %s behind", p.Address, english.Plural(int(p.Lag), "event", ""))
	}
	return fmt.Sprintf("%s stands by, %s behind", p.Address, english.Plural(int(p.Lag), "event", ""))
}

// SubnetClaimed says that the manager found no reason to hold back, and is master.
type SubnetClaimed struct {
	OnPort
	PortGUID mad.GUID `json:"port_guid"`
	Prefix   mad.GUID `json:"prefix"`
	Priority uint8    `json:"priority"`
}

func (*SubnetClaimed) Kind() Kind { return "subnet.claimed" }
func (e *SubnetClaimed) String() string {
	return fmt.Sprintf("Weft on %v is master of subnet %v", e.Port, e.Prefix)
}

// SubnetUp says that the manager's first sweep is complete: all that could be is routed and Active.
type SubnetUp struct {
	Switches int     `json:"switches"`
	Adapters int     `json:"adapters"`
	Links    int     `json:"links"`
	Inactive int     `json:"inactive"` // links that could not be made Active
	SMPs     uint64  `json:"smps"`
	Seconds  float64 `json:"seconds"`
}

func (*SubnetUp) Kind() Kind { return "subnet.up" }
func (e *SubnetUp) String() string {
	text := fmt.Sprintf("SUBNET UP: %s, %s and %s in %.3f s", english.Plural(e.Switches, "switch", ""),
		english.Plural(e.Adapters, "adapter", ""), english.Plural(e.Links, "link", ""), e.Seconds)
	if e.Inactive > 0 {
		text += fmt.Sprintf(", leaving %s inactive", english.Plural(e.Inactive, "link", ""))
	}
	return text
}
