package actors

import (
	"errors"
	"slices"

	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// infiniBand is the dialect of one attribute an SMP, and of ports that know nothing of their neighbours.
type infiniBand struct{}

// Until a port says that it has no extended speeds it is taken to have them, since telling it otherwise harms it.
func (infiniBand) portInfo(e end) smp {
	request := smp{port: e.num, attribute: mad.AttrPortInfo, modifier: uint32(e.num)}
	if owner := &e.device.seen[e.device.endPort(e.num)]; !owner.known || owner.Capabilities.Has(mad.CapExtendedSpeeds) {
		request.modifier |= mad.ExtendedSpeedsModifier
	}
	return request
}

func (infiniBand) decodePort(data []byte) (info portInfo) {
	info.Decode(data)
	return info
}

func (infiniBand) decodeSwitch(d *device, data []byte) { d.switchInfo.Decode(data) }

func (infiniBand) encodeSwitch(_ *switchActor, info mad.SwitchInfo) ([]byte, bool) {
	return encoded(info.Encode), false
}

func (infiniBand) neighbour(end) (mad.GUID, uint8) { return 0, 0 }
func (infiniBand) vet(end, mad.NodeInfo) error     { return nil }

// refresh starts with the links to other switches, whose loss is the most urgent news.
func (infiniBand) refresh(n *nodeActor, j *job, ports []uint8, _ bool) {
	var trunks, others []uint8
	for _, num := range ports {
		if n.end(num).joinsSwitches() {
			trunks = append(trunks, num)
		} else {
			others = append(others, num)
		}
	}
	n.readPorts(j, append(trunks, others...))
}

func (infiniBand) lifetimes() lifetimes {
	return lifetimes{inSwitch: 18, trunkHOQ: 18, hostHOQ: 16, subnetTimeout: 18}
}

// complete gives a new link the error thresholds that OpenSM does. One that is in use keeps its own.
func (infiniBand) complete(_ *round, e end, plan *portPlan) error {
	const threshold = 8
	if e.num > 0 && e.state() == mad.PortInit {
		plan.want.linkErrors, plan.want.overruns = threshold, threshold
	}
	return nil
}

func (infiniBand) begin(*nodeActor, *job, prepare) {}

// Adapters take up a new MTU or number of lanes only when their link starts. All else is set as the port is armed.
func (infiniBand) configure(n *nodeActor, j *job, num uint8, refusals *[]refusal) {
	seen, want := &n.seen[num], &n.plans[num].want
	if !n.isSwitch() && seen.State == mad.PortInit && n.differs(num) && (seen.NeighborMTU != want.mtu || seen.OperationalVLs != want.vls) {
		n.writePort(j, num, mad.PortDown, refusals)
	}
}

// writeLanes takes a port at a time, since a switch may need a table for each pair of them.
func (d infiniBand) writeLanes(n *nodeActor, j *job, ports []uint8, refusals *[]refusal) {
	for _, num := range slices.Backward(ports) {
		j.then(func() {
			e, want := n.end(num), n.plans[num].lanes
			if held := e.seen().lanes; want.own != nil {
				if held.own == nil && n.manager.governor.inheritsLanes(e) {
					held = want
				}
				n.sendLanes(j, num, want, d.laneWrites(e, held, want), refusals)
			}
		})
	}
}

func (infiniBand) advance(n *nodeActor, j *job, t advance) { n.advance(j, t, n.writePort) }

func (infiniBand) laneWrites(e end, held, want lanePlan) []smp {
	return slices.Concat(slToVLWrites(e, held, want, e.device.switchInfo.OptimizedSLToVLMapping&1 != 0), arbitrationWrites(e, held, want))
}

// A switch has an SL-to-VL table for each pair of ports, so each audit takes one way in to every port, and the next audit the next.
func (infiniBand) laneChecks(e end, want lanePlan, round int) []smp {
	checks := arbitrationWrites(e, lanePlan{}, want)
	if tables := slToVLWrites(e, lanePlan{}, want, false); len(tables) > 0 {
		checks = append(checks, tables[round%len(tables)])
	}
	return checks
}

func (infiniBand) readLane(m *Manager, _, e end, in uint8, sl mad.SL, done func(uint8, error)) {
	t := exchange{smp{port: e.num, attribute: mad.AttrSLToVLTable}, new([mad.DataSize]byte)}
	if e.valid() && e.device.isSwitch() {
		t.modifier = mad.SLToVLModifier(in, e.num)
	}
	m.tell(e.device, t, dispatch.Bulk, func(err error) {
		var table mad.SLToVLTable
		if table.Decode(t.reply[:]); errors.As(err, new(mad.Status)) {
			err = nil // a port that refuses has no table, and so one lane
		}
		done(table[sl], err)
	})
}

func (infiniBand) multicast(_ *switchActor, j *job, t multicastJob) {
	j.each(len(t.Blocks), func(i int) {
		b := &t.Blocks[i]
		request := smp{attribute: mad.AttrMFT, modifier: mad.MFTModifier(b.Number, b.Position)}
		if t.Write {
			request.data = encoded(b.Masks.Encode)
		}
		j.confirm(request, b.Masks.Decode)
	})
}

// slToVLWrites gives a switch's port a table for each way in, or one for all ways at once.
func slToVLWrites(e end, held, want lanePlan, atOnce bool) (requests []smp) {
	if !e.capabilities().Has(mad.CapSLMapping) || held.own != nil && held.own.SLToVL == want.own.SLToVL && held.transit.SLToVL == want.transit.SLToVL {
		return nil
	}
	const size = len(mad.SLToVLTable{}) / 2
	own, transit := encoded(want.own.SLToVL.Encode)[:size], encoded(want.transit.SLToVL.Encode)[:size]
	write := func(modifier uint32, data []byte) {
		requests = append(requests, smp{port: e.num, attribute: mad.AttrSLToVLTable, modifier: modifier, data: data})
	}
	switch {
	case !e.device.isSwitch():
	case atOnce:
		write(mad.SLToVLEveryInput|uint32(e.num), transit)
	default:
		for in := range e.device.ends() {
			if in.num > 0 || e.num > 0 {
				write(mad.SLToVLModifier(in.num, e.num), transit)
			}
		}
	}
	if e.isEndPort() {
		write(0, own)
	}
	return requests
}

func arbitrationWrites(e end, held, want lanePlan) (requests []smp) {
	seen, port := e.seen(), e.num
	if seen.VLCap <= mad.VLs1 {
		return nil
	}
	if !e.device.isSwitch() {
		port = 0
	}
	write := func(index uint8, table []mad.VLWeight, capacity uint8) {
		for part := range slices.Chunk(table[:min(len(table), int(capacity))], len(mad.VLArbitrationBlock{})) {
			var block mad.VLArbitrationBlock
			copy(block[:], part)
			data := encoded(block.Encode)[:2*len(part)]
			requests = append(requests, smp{port: e.num, attribute: mad.AttrVLArbitration, modifier: mad.VLArbitrationModifier(port, index), data: data})
			index++
		}
	}
	if held.own == nil || held.own.Low != want.own.Low {
		write(mad.VLArbitrationLow, want.own.Low[:], seen.VLArbitrationLowCap)
	}
	if held.own == nil || held.own.High != want.own.High {
		write(mad.VLArbitrationHigh, want.own.High[:], seen.VLArbitrationHighCap)
	}
	return requests
}
