package actors

import (
	"github.com/weft-fabric/weft/transport/mad"
)

// A dialect is all that the actors do in one way on InfiniBand and in another on Omni-Path.
// The rest of the manager knows ports and switches in InfiniBand's words.
type dialect interface {
	// portInfo addresses a port's PortInfo, and decodePort reads the answer.
	portInfo(e end) smp
	decodePort(data []byte) portInfo

	// decodeSwitch takes a reading of SwitchInfo, and encodeSwitch makes a Set of it.
	// The second reports whether the Set changes anything that info has no word for.
	decodeSwitch(d *device, data []byte)
	encodeSwitch(s *switchActor, info mad.SwitchInfo) (data []byte, changes bool)

	// neighbour is the switch that a port's hardware knows to be at the other end, if any, and vet holds an answer against that.
	neighbour(from end) (node mad.GUID, port uint8)
	vet(from end, info mad.NodeInfo) error

	// refresh reads ports of a switch that may have changed. Unless it is thorough, it may stop at their states.
	refresh(n *nodeActor, j *job, ports []uint8, thorough bool)

	// lifetimes are the limits on a packet's stay, and complete adds to a port's plan what only this dialect has.
	lifetimes() lifetimes
	complete(r *round, e end, plan *portPlan) error

	// These are the steps of setting ports up, in order. The P_Keys are written after the first.
	begin(n *nodeActor, j *job, t prepare)
	configure(n *nodeActor, j *job, num uint8, refusals *[]refusal)
	writeLanes(n *nodeActor, j *job, ports []uint8, refusals *[]refusal)
	advance(n *nodeActor, j *job, t advance)

	// laneWrites take a port from one plan of lanes to another, and laneChecks are some to read back in an audit.
	laneWrites(e end, held, want lanePlan) []smp
	laneChecks(e end, want lanePlan, round int) []smp

	// readLane finds the lane on which a port sends what came from source, and by port in.
	readLane(m *Manager, source, e end, in uint8, sl mad.SL, done func(vl uint8, err error))

	multicast(s *switchActor, j *job, t multicastJob)
	readCables(n *nodeActor, j *job, t readCables)
}

// lifetimes are powers of two times 4.096 µs. They let a deadlock or a stuck host drain.
type lifetimes struct{ inSwitch, trunkHOQ, hostHOQ, subnetTimeout uint8 }

func dialectOf(wire mad.Dialect) dialect {
	if wire == mad.OmniPath {
		return omniPath{}
	}
	return infiniBand{}
}

func (d *device) wire() mad.Dialect { return mad.DialectOf(d.info.BaseVersion) }
func (d *device) dialect() dialect  { return dialectOf(d.wire()) }

// wire is the dialect of the manager's port.
func (m *Manager) wire() mad.Dialect { return m.dispatcher.Dialect }

// portInfo is a reading of a port, or a Set for one.
type portInfo struct {
	mad.PortInfo
	stl *mad.STLPortInfo // on Omni-Path, the attribute that PortInfo was drawn from; never changed once read
}

// forSet turns a reading into a Set that changes nothing.
func (p portInfo) forSet() portInfo {
	if p.PortInfo = p.ForSet(); p.stl != nil {
		p.stl = new(p.stl.ForSet())
	}
	return p
}

// encode returns the data of a Set.
func (p *portInfo) encode() []byte {
	if p.stl == nil {
		return encoded(p.Encode)
	}
	p.stl.SetCommon(&p.PortInfo)
	return sized(mad.STLPortInfoSize, p.stl.Encode)
}

// bounced reports whether the link has been down since an earlier reading.
func (p *portInfo) bounced(before *portInfo) bool {
	if p.State < before.State || p.stl == nil || before.stl == nil || before.State <= mad.PortDown {
		return p.State < before.State
	}
	return before.stl.IsSMConfigurationStarted && !p.stl.IsSMConfigurationStarted || before.stl.NeighborNodeGUID != p.stl.NeighborNodeGUID
}
