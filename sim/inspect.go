package sim

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// Counters tells what has happened to MADs since the fabric was built.
type Counters struct {
	Sent       uint64    `json:"sent"` // by clients
	LastSent   time.Time `json:"last_sent,omitzero"`
	LastRouted time.Time `json:"last_routed,omitzero"` // when a write last changed a linear forwarding table

	Gets      uint64 `json:"gets"` // that an agent served
	Sets      uint64 `json:"sets"`
	Ignored   uint64 `json:"ignored"` // Sets acknowledged and not applied
	Late      uint64 `json:"late"`
	Traps     uint64 `json:"traps"` // repeats included
	Repressed uint64 `json:"repressed"`

	// Drops, by cause.
	Lost       uint64 `json:"lost"`       // by chance
	Overflowed uint64 `json:"overflowed"` // an agent's queue was full
	Unroutable uint64 `json:"unroutable"` // no route, or a link that is down or not Active
	Looped     uint64 `json:"looped"`     // the tables sent it round in a circle
	Refused    uint64 `json:"refused"`    // a wrong key, GID, QP or lane
	Unheard    uint64 `json:"unheard"`    // a silent agent, or no client to take it

	Violations uint64 `json:"violations"` // those beyond the list's bound included
}

// Drops is the number of MADs dropped for any cause.
func (c Counters) Drops() uint64 {
	return c.Lost + c.Overflowed + c.Unroutable + c.Looped + c.Refused + c.Unheard
}

// Counters returns the counters.
func (f *Fabric) Counters() Counters { return f.counters }

// Violation is something that a manager did, and hardware would punish.
type Violation struct {
	Time time.Time   `json:"time"`
	Port events.Port `json:"port"`
	What string      `json:"what"`
}

func (v Violation) String() string { return fmt.Sprintf("%v %s", v.Port, v.What) }

// violationsOfAKind bounds the list, without letting one habit hide another.
const violationsOfAKind = 10

// Violations lists the first ten violations of each kind.
func (f *Fabric) Violations() []Violation { return slices.Clone(f.violations) }

func (f *Fabric) violate(p *port, format string, args ...any) {
	f.counters.Violations++
	if f.kinds[format] < violationsOfAKind {
		f.kinds[format]++
		f.violations = append(f.violations, Violation{f.loop.Now(), p.ref(), fmt.Sprintf(format, args...)})
	}
}

// Write is a Set that a device applied.
type Write struct {
	Node      mad.GUID
	Attribute mad.Attribute
	Modifier  uint32
	From      mad.GUID // the node that sent it
}

// OnSet has hook called after every subnet management Set that a device applies.
// The hook may inspect the fabric, and cause faults.
func (f *Fabric) OnSet(hook func(Write)) { f.onSet = hook }

// PortInfo is what a port holds.
func (f *Fabric) PortInfo(node mad.GUID, num uint8) (info mad.PortInfo, err error) {
	err = f.onPort(node, num, func(p *port) { info = p.read(p) })
	return info, err
}

// EndPort is what decides whom a host's port can talk to.
type EndPort struct {
	Node, GUID mad.GUID
	LID        mad.LID
	Active     bool       // at both ends of its link
	PKeys      []mad.PKey // read-only
	at         *port
}

// EndPorts yields the ports of all hosts.
func (f *Fabric) EndPorts() iter.Seq[EndPort] {
	return func(yield func(EndPort) bool) {
		for _, n := range f.nodes {
			for i := 1; i < len(n.ports) && !n.isSwitch(); i++ {
				if p := &n.ports[i]; !yield(EndPort{n.label, p.guid, p.info.LID, p.passesData(), p.pkeys, p}) {
					return
				}
			}
		}
	}
}

// Sends reports whether a packet with a P_Key gets from one port to another, by the linear tables, and is let in.
func (from EndPort) Sends(to EndPort, key mad.PKey) bool {
	out := from.at
	for range mad.MaxHops {
		if out == nil || !out.passesData() || out.info.PartitionEnforcementOutbound && !out.inPartition(key) {
			break
		}
		in := out.peer
		if in.isEnd() || in.info.PartitionEnforcementInbound && !in.inPartition(key) {
			return in == to.at && slices.ContainsFunc(in.pkeys, key.Admits)
		}
		out = in.node.port(uint32(in.node.route(to.LID)))
	}
	return false
}

// SwitchInfo is what a switch holds.
func (f *Fabric) SwitchInfo(node mad.GUID) (info mad.SwitchInfo, err error) {
	err = f.onPort(node, 0, func(p *port) { info = p.node.switchInfo })
	return info, err
}

// LED reports whether a node's LED is lit, or on Omni-Path that of any of its ports.
func (f *Fabric) LED(guid mad.GUID) (on bool, err error) {
	var led mad.LEDInfo
	err = f.onNode(guid, func(n *node) {
		if held := n.blocks[blockID{attribute: mad.AttrLEDInfo}]; held != nil {
			led.Decode(held[:])
		}
		led.On = led.On || slices.ContainsFunc(n.ports, func(p port) bool { return p.stl != nil && p.stl.info.LEDEnabled })
	})
	return led.On, err
}

// Reregistrations is how often an end port has been sent ClientReregister.
func (f *Fabric) Reregistrations(node mad.GUID, num uint8) (times int, err error) {
	err = f.onPort(node, num, func(p *port) { times = p.hosted().reregistrations })
	return times, err
}

// PKeys is a port's P_Key table, without its unused tail.
func (f *Fabric) PKeys(node mad.GUID, num uint8) (keys []mad.PKey, err error) {
	err = f.onPort(node, num, func(p *port) { keys = slices.Clone(p.pkeys) })
	return keys, err
}
