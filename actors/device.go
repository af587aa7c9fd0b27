package actors

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// device is a node that the manager can reach. All actors share one loop, so
// each may read all of it, but every field has one writer.
type device struct {
	pid   *actor.PID
	alias string // from the node name map

	// Written by the device's actor: what the hardware was seen to hold.
	info        mad.NodeInfo
	name        string
	switchInfo  mad.SwitchInfo
	stlSwitch   *mad.STLSwitchInfo // on Omni-Path, the attribute that switchInfo was drawn from
	seen        []seenPort         // by port number
	foundTable  fabric.Table       // read from a switch, and not yet in the model
	foundGroups fabric.PortGroups
	tableFound  bool
	unmapped    bool // an Omni-Path switch may have restarted, and has not been given its maps of channels since

	// Written by the manager: where the device is, and how it is doing.
	sockets   []socket // by port number
	ready     bool     // its first survey is complete
	committed bool     // it is in the model
	gone      bool
	queued    bool      // a survey of its changes has been ordered and has not begun; its actor clears this
	spared    time.Time // when it last had a second chance
	visited   uint32
}

// seenPort is the latest reading of a port.
type seenPort struct {
	portInfo
	pkeys []mad.PKey // without the table's unused tail
	known bool
	falls uint32 // of its link, so far

	read, armed uint32 // which of the node's readings this is, and which first showed it past Init

	pkeysKnown bool     // a switch port's table is read only if it is enforced
	lanes      lanePlan // as last written since the link came up
}

// socket is what discovery knows of a port's cable.
type socket struct {
	peer  end               // confirmed from both sides
	agent *dispatch.Device  // end ports only: the way to this port
	guid  mad.GUID          // end ports only
	probe *dispatch.Request // under way through this port
	met   bool              // end ports only: its LID has been looked at

	admitted bool // end ports only: its P_Keys are the policy's

	called, recalled bool // end ports only: its manager spoke to this one during an election, and it was read again for that

	peeking  bool
	reread   bool      // since its hardware and the device behind it last disagreed
	shunned  bool      // a directed route failed on this cable
	trunk    bool      // the link that the model last lost here led to a switch
	blockage *blockage // the latest, in force or not
}

func (d *device) isSwitch() bool { return d.info.Type == mad.Switch }

// ref is where every name in an event comes from, and so in the model and in all that reads the log.
func (d *device) ref() events.Node {
	return events.Node{GUID: d.info.NodeGUID, Name: cmp.Or(d.alias, d.name)}
}

// description is the device's own name, where it goes by another.
func (d *device) description() string {
	if d.alias == "" {
		return ""
	}
	return d.name
}

func (d *device) end(num uint8) end { return end{d, num} }

// active reports whether any of the device's links is Active.
func (d *device) active() bool {
	return slices.ContainsFunc(d.seen[1:], func(p seenPort) bool { return p.State == mad.PortActive })
}

// unused reports whether none of the device's links is past Init.
func (d *device) unused() bool {
	return !slices.ContainsFunc(d.seen[1:], func(p seenPort) bool { return p.State > mad.PortInit })
}

// endPort is the port that holds the LID, capabilities and agent which go with port num.
func (d *device) endPort(num uint8) uint8 {
	if d.isSwitch() {
		return 0
	}
	return num
}

// agent is the way to the device by one of its ports, or nil.
func (d *device) agent(num uint8) *dispatch.Device { return d.sockets[d.endPort(num)].agent }

// ends yields the device's ports, with port 0 if it is a switch.
func (d *device) ends() iter.Seq[end] {
	return func(yield func(end) bool) {
		for num := range d.sockets {
			if (num > 0 || d.isSwitch()) && !yield(d.end(uint8(num))) {
				return
			}
		}
	}
}

// cabled yields the ports that have a peer.
func (d *device) cabled() iter.Seq[end] {
	return func(yield func(end) bool) {
		for num := range d.sockets {
			if d.sockets[num].peer.valid() && !yield(d.end(uint8(num))) {
				return
			}
		}
	}
}

func compareDevices(a, b *device) int { return cmp.Compare(a.info.NodeGUID, b.info.NodeGUID) }

// deviceSet is a set that is always gone through in order of GUID.
type deviceSet map[*device]struct{}

func (s deviceSet) add(d *device) { s[d] = struct{}{} }

// take empties the set, and returns the members that are still there.
func (s *deviceSet) take() []*device {
	devices := slices.SortedFunc(maps.Keys(*s), compareDevices)
	*s = deviceSet{}
	return slices.DeleteFunc(devices, func(d *device) bool { return d.gone })
}

// end is a port of a device. The zero end is no port.
type end struct {
	device *device
	num    uint8
}

func (e end) valid() bool      { return e.device != nil }
func (e end) socket() *socket  { return &e.device.sockets[e.num] }
func (e end) seen() *seenPort  { return &e.device.seen[e.num] }
func (e end) peer() end        { return e.socket().peer }
func (e end) isEndPort() bool  { return e.num == e.device.endPort(e.num) }
func (e end) ref() events.Port { return events.Port{Node: e.device.ref(), Num: e.num} }

// portInfo addresses the port's PortInfo.
func (e end) portInfo() smp { return e.device.dialect().portInfo(e) }

// state is the port's state, or zero if it has not been read.
func (e end) state() mad.PortState {
	if seen := e.seen(); seen.known {
		return seen.State
	}
	return 0
}

func (e end) capabilities() mad.Capabilities {
	return e.device.seen[e.device.endPort(e.num)].Capabilities
}

// joinsSwitches reports whether e has a cable with a switch at each end.
func (e end) joinsSwitches() bool {
	return e.device.isSwitch() && e.peer().valid() && e.peer().device.isSwitch()
}

func compareEnds(a, b end) int {
	return cmp.Or(compareDevices(a.device, b.device), cmp.Compare(a.num, b.num))
}

// sortedEnds lists a map's keys in a repeatable order.
func sortedEnds[V any](m map[end]V) []end { return slices.SortedFunc(maps.Keys(m), compareEnds) }
