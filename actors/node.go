package actors

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

var errImpostor = errors.New("another device answers in its place")

// The tasks that read a node.
type (
	// identify reads who the node is, and all about one of its end ports.
	identify struct {
		port  uint8
		again bool // it has been read before, so NodeInfo may have changed
	}

	// readPorts reads the PortInfo of some ports.
	readPorts []uint8

	// exchange sends any one SMP.
	exchange struct {
		smp
		reply *[mad.DataSize]byte
	}
)

func (identify) lane() laneID  { return portsLane }
func (readPorts) lane() laneID { return portsLane }
func (exchange) lane() laneID  { return portsLane }

// nodeActor owns a node's ports. It knows what they were seen to hold and what
// they should hold, and sends only the difference.
type nodeActor struct {
	*device
	manager  *Manager
	lanes    [laneCount][]*job
	plans    []portPlan // by port number; nil until the manager allows writes
	readings uint32     // of ports, so far
	stale    []bool     // by port number: it may have changed since it was read
}

func newNodeActor(m *Manager, d *device) *nodeActor {
	return &nodeActor{device: d, manager: m, stale: make([]bool, len(d.seen))}
}

// Receive implements actor.Actor.
func (n *nodeActor) Receive(ctx actor.Context) { n.receive(ctx.Message(), n.perform) }

func (n *nodeActor) receive(message any, perform func(*job, task)) {
	switch msg := message.(type) {
	case *order:
		n.start(msg.task.lane(), msg.priority, func(j *job) { perform(j, msg.task) }, func(err error) {
			n.manager.system.root.Send(n.manager.system.manager, finished{msg, err})
		})
	case panicked:
		panic(msg.reason)
	case crashed:
		n.manager.record(&events.ActorRestarted{OnNode: events.OnNode{Node: n.ref()}, Error: msg.err.Error()})
		n.abandon(msg.err)
	case *actor.Stopping:
		n.abandon(errGone)
	}
}

func (n *nodeActor) perform(j *job, t task) {
	switch t := t.(type) {
	case identify:
		n.identify(j, t)
	case readPorts:
		n.readPorts(j, t)
	case checkPorts:
		n.readPorts(j, t.readPorts)
	case prepare:
		n.prepare(j, t)
	case readCables:
		n.dialect().readCables(n, j, t)
	case auditLanes:
		n.auditLanes(j, t)
	case revoke:
		n.revoke(j, t)
	case advance:
		n.dialect().advance(n, j, t)
	case setPhysical:
		n.setPhysical(j, t)
	case proclaim:
		n.proclaim(j, t)
	case exchange:
		j.send(t.smp, func(data []byte) { copy(t.reply[:], data) })
	default:
		j.fail(fmt.Errorf("a %v cannot do %T", n.info.Type, t))
	}
}

// escalate is deferred by callbacks, which run outside the actor's mailbox.
func (n *nodeActor) escalate() {
	if reason := recover(); reason != nil {
		n.manager.system.root.Send(n.pid, panicked{fmt.Sprintf("%v\n%s", reason, debug.Stack())})
	}
}

// abandon fails every job.
func (n *nodeActor) abandon(err error) {
	jobs := slices.Concat(n.lanes[:]...)
	for _, j := range jobs {
		j.fail(err)
	}
	for _, j := range jobs {
		j.advance()
	}
}

func (n *nodeActor) identify(j *job, t identify) {
	j.then(
		func() {
			if t.again {
				j.send(smp{port: t.port, attribute: mad.AttrNodeInfo}, func(data []byte) { j.fail(n.recognise(t.port, data)) })
			}
		},
		func() {
			j.send(smp{port: t.port, attribute: mad.AttrNodeDescription}, func(data []byte) { n.name = mad.Description(data) })
			n.readPort(j, t.port)
			n.readPKeys(j, t.port)
		},
		func() { n.restore(j, t.port) },
	)
}

func (n *nodeActor) recognise(port uint8, data []byte) error {
	var info mad.NodeInfo
	n.manager.wire().Decode(&info, data)
	if info.NodeGUID != n.info.NodeGUID || info.PortGUID != n.sockets[port].guid || info.Type != n.info.Type || info.NumPorts != n.info.NumPorts {
		return &smpError{port, mad.AttrNodeInfo, 0, errImpostor}
	}
	n.info.SystemImageGUID = info.SystemImageGUID
	return nil
}

func (n *nodeActor) readPorts(j *job, ports []uint8) {
	j.each(len(ports), func(i int) { n.readPort(j, ports[i]) })
}

func (n *nodeActor) readPort(j *job, num uint8) {
	observe := func(data []byte) {
		n.observe(num, n.dialect().decodePort(data))
		n.seekKey(j, num, 0)
	}
	request := n.end(num).portInfo()
	if plain := request; !n.seen[n.endPort(num)].known && request.modifier&mad.ExtendedSpeedsModifier != 0 {
		// An old device may refuse the bit.
		plain.modifier &^= mad.ExtendedSpeedsModifier
		request.refused = func(mad.Status) { j.send(plain, observe) }
	} else if num != n.endPort(num) {
		// Switches refuse ports that they count and do not have, such as halves of split ones.
		request.refused = func(mad.Status) { n.observe(num, portInfo{PortInfo: mad.PortInfo{State: mad.PortDown}}) }
	}
	j.send(request, observe)
}

// believed drops from a reading what is no setting, and so must never be written back.
func (e end) believed(info portInfo) portInfo {
	if e.isHFI() {
		info.OperationalVLs = 0 // it reports how many lanes have buffer space instead
	}
	return info
}

// observe takes a reading of a port, from a Get or from the reply to a Set.
func (n *nodeActor) observe(num uint8, info portInfo) {
	seen, info := &n.seen[num], n.end(num).believed(info)
	fell := seen.known && (info.bounced(&seen.portInfo) || num == 0 && seen.LID != 0 && info.LID == 0)
	restarted := fell && n.isSwitch() && !n.outlasted(num)
	if n.readings++; seen.known && (fell || seen.State <= mad.PortInit) {
		seen.armed = n.readings
	}
	seen.read = n.readings
	rose := info.State > mad.PortDown && (!seen.known || seen.State <= mad.PortDown)
	seen.portInfo, seen.known, n.stale[num] = info, true, false
	if fell || rose {
		// The device may have restarted.
		seen.lanes, seen.pkeysKnown = lanePlan{}, seen.pkeysKnown && num == n.endPort(num)
	}
	if fell && num > 0 {
		// Something else may be on the cable now, so no plan for it holds.
		if seen.falls++; n.plans != nil {
			n.plans[num] = portPlan{}
		}
	}
	if fell || rose {
		n.manager.system.root.Send(n.manager.system.manager, portChanged{n.end(num), fell})
	}
	if restarted {
		n.unmapped, n.seen[0].lanes = n.stlSwitch != nil, lanePlan{}
		n.manager.system.root.Send(n.manager.system.manager, mayHaveRestarted{n.device})
	}
}

// outlasted reports whether another link has been past Init since a port was last read. If none has, the switch may have restarted.
func (n *nodeActor) outlasted(num uint8) bool {
	for other := 1; other < len(n.seen) && num > 0; other++ {
		if p := &n.seen[other]; other != int(num) && p.State > mad.PortInit && p.armed <= n.seen[num].read {
			return true
		}
	}
	return false
}

func (d *device) pkeyCapacity(num uint8) int {
	if num != d.endPort(num) {
		return int(d.switchInfo.PartitionEnforcementCap)
	}
	return int(d.info.PartitionCap)
}

func (n *nodeActor) pkeyBlock(num uint8, block int) smp {
	request := smp{port: num, attribute: mad.AttrPKeyTable, modifier: mad.PKeyModifier(0, block)}
	if n.isSwitch() {
		request.modifier = mad.PKeyModifier(num, block)
	}
	return request
}

const pkeysPerBlock = len(mad.PKeyBlock{})

func (n *nodeActor) readPKeys(j *job, num uint8) {
	table := make([]mad.PKey, n.pkeyCapacity(num))
	j.each(mad.Blocks(len(table), pkeysPerBlock), func(i int) {
		j.send(n.pkeyBlock(num, i), func(data []byte) {
			var block mad.PKeyBlock
			block.Decode(data)
			copy(table[i*pkeysPerBlock:], block[:])
		})
	})
	j.then(func() { n.seen[num].pkeys, n.seen[num].pkeysKnown = slices.Clone(policy.Trim(table)), true })
}
