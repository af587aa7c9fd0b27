package sim

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// Device is all that an Omni-Path node holds. It shares no memory with the fabric.
type Device struct {
	Ports      []DevicePort             // by number; only a switch uses index 0
	Congestion map[mad.Attribute][]byte // the settings of congestion control that were written, as they travel

	// The rest is a switch's. Each table ends at the top that SwitchInfo gives it.
	SwitchInfo  mad.STLSwitchInfo
	LFT         []byte
	PortGroupFT []byte            // empty while there are no groups
	PortGroups  [][]int           // the ports of each group
	MFT         map[mad.LID][]int // the ports of each MLID that has any
}

// DevicePort is all that a port of a Device holds.
type DevicePort struct {
	Info  mad.STLPortInfo
	PKeys []mad.PKey // without the unused tail
	Lanes
	SCToSC []mad.SCMap // of a switch's external port, by the port that data came in at
}

// Inspect returns all that an Omni-Path node holds.
func (f *Fabric) Inspect(guid mad.GUID) (d Device, err error) {
	if f.dialect != mad.OmniPath {
		return d, errInfiniBand
	}
	err = f.onNode(guid, func(n *node) {
		d.Congestion = map[mad.Attribute][]byte{}
		for a, data := range n.stl.congestion {
			d.Congestion[a] = slices.Clone(data)
		}
		d.Ports = make([]DevicePort, len(n.ports))
		for num := range n.ports {
			if p := n.port(uint32(num)); p != nil {
				d.Ports[num] = p.inspect()
			}
		}
		if n.isSwitch() {
			n.inspectTables(&d)
		}
	})
	return d, err
}

func (p *port) inspect() DevicePort {
	held := DevicePort{Info: p.stlRead(p), PKeys: slices.Clone(p.pkeys), Lanes: p.stl.Lanes}
	if !p.isEnd() {
		for in := range p.node.ports {
			held.SCToSC = append(held.SCToSC, p.channels(uint8(in)))
		}
	}
	return held
}

func (n *node) inspectTables(d *Device) {
	d.SwitchInfo, d.MFT = n.stlSwitchInfo(), map[mad.LID][]int{}
	d.LFT = slices.Clone(n.table(int(d.SwitchInfo.LinearFDBTop) + 1))
	members := func(table mad.Attribute, entry, first int) (ports []int) {
		for num := first; num < len(n.ports); num++ {
			if n.masked(table, entry, uint8(num-first)) {
				ports = append(ports, num)
			}
		}
		return ports
	}
	for group := range int(d.SwitchInfo.PortGroupTop) {
		d.PortGroups = append(d.PortGroups, members(mad.AttrPortGroupTable, group, 1))
	}
	for lid := 0; d.PortGroups != nil && lid < len(d.LFT); lid++ {
		d.PortGroupFT = append(d.PortGroupFT, n.groupOf(mad.LID(lid)))
	}
	for mlid := mad.MinMulticastLID; mlid <= d.SwitchInfo.MulticastFDBTop; mlid++ {
		if ports := members(mad.AttrMFT, int(mlid-mad.MinMulticastLID), 0); ports != nil {
			d.MFT[mlid] = ports
		}
	}
}

// CheckData follows data between every two Active HFIs of an Omni-Path fabric, over each choice that adaptive routing
// has, through the devices' own maps. It reports the first packet that is lost or circles, or else a credit loop.
// A pair uses the SL that level gives it; without level, SL 0.
func (f *Fabric) CheckData(level func(source, destination mad.LID) mad.SL) error {
	if f.dialect != mad.OmniPath {
		return errInfiniBand
	}
	var hosts []*port
	for _, n := range f.nodes {
		n.eachPort(func(p *port) {
			if p.isEnd() && p.info.State == mad.PortActive {
				hosts = append(hosts, p)
			}
		})
	}
	t := tracer{waits: map[hop][]hop{}}
	for _, to := range hosts {
		for offset := range to.info.LMC.Count() {
			t.lid, t.arrives = to.info.LID+offset, map[hop]bool{}
			for _, from := range hosts {
				var sl mad.SL
				if from == to {
					continue
				} else if level != nil {
					sl = level(from.info.LID, t.lid)
				}
				if err := t.follow(hop{from, from.channel(from, sl, 0)}); err != nil {
					return fmt.Errorf("data from %v to LID %d on SL %d %w", from.ref(), t.lid, sl, err)
				}
			}
		}
	}
	return t.creditLoop()
}

// hop is a port that data leaves by, and its channel or lane there.
type hop struct {
	out   *port
	class uint8
}

func (h hop) lane() hop { return hop{h.out, h.out.stl.SCToVLt[h.class]} }

type tracer struct {
	lid     mad.LID
	arrives map[hop]bool  // false while a hop is on the present path
	waits   map[hop][]hop // the lanes whose credits a lane waits for
	lanes   []hop         // the keys of waits, in order
}

func (t *tracer) follow(h hop) error {
	in := h.out.peer
	switch arrives, seen := t.arrives[h]; {
	case arrives:
		return nil
	case seen:
		return fmt.Errorf("can circle through %v", h.out.ref())
	case in == nil || min(in.info.State, h.out.info.State) != mad.PortActive || !h.out.carries(h.class):
		return fmt.Errorf("cannot leave %v on SC %d", h.out.ref(), h.class)
	case in.isEnd() && !in.hasLID(t.lid):
		return fmt.Errorf("can end at %v", in.ref())
	case in.isEnd():
		return nil
	case h.out.isEnd() && !in.admitsSource(h.out.info.LID):
		return fmt.Errorf("fails the source check of %v", in.ref())
	}
	t.arrives[h] = false
	for _, num := range in.node.exits(t.lid) {
		out := in.node.port(uint32(num))
		if out == nil {
			return fmt.Errorf("has no route at %v", in.node.ref())
		}
		next := hop{out, out.channel(in, 0, h.class)}
		if err := t.follow(next); err != nil {
			return err
		}
		if lane := h.lane(); !slices.Contains(t.waits[lane], next.lane()) {
			if t.waits[lane] == nil {
				t.lanes = append(t.lanes, lane)
			}
			t.waits[lane] = append(t.waits[lane], next.lane())
		}
	}
	t.arrives[h] = true
	return nil
}

func (t *tracer) creditLoop() error {
	drains := map[hop]bool{} // false while a lane is on the present path
	var visit func([]hop) error
	visit = func(lanes []hop) error {
		for _, lane := range lanes {
			if drained, seen := drains[lane]; drained {
				continue
			} else if seen {
				return fmt.Errorf("a credit loop runs through VL %d of %v", lane.class, lane.out.ref())
			}
			drains[lane] = false
			if err := visit(t.waits[lane]); err != nil {
				return err
			}
			drains[lane] = true
		}
		return nil
	}
	return visit(t.lanes)
}
