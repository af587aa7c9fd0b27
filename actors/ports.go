package actors

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unique"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// The tasks that write a node's ports.
type (
	// prepare says what ports should hold, and does what must come before they are armed.
	prepare struct {
		plans    []portPlan
		detained []detention
		refusals *[]refusal
	}

	// advance brings ports to their plans, and one step on to a state.
	advance struct {
		ports    []uint8
		to       mad.PortState
		refusals *[]refusal
	}

	// setPhysical disables a port, or restarts its link.
	setPhysical struct {
		port  uint8
		state mad.PhysicalState
	}
)

func (prepare) lane() laneID     { return portsLane }
func (advance) lane() laneID     { return portsLane }
func (setPhysical) lane() laneID { return portsLane }

// refusal is a port that would not take its settings. It fails no job, since the device's other ports may.
type refusal struct {
	end
	err error
}

var errNeedsRestart = errors.New("and takes a change to that only as its link starts")

func (r refusal) String() string {
	advice := "check its firmware"
	if errors.Is(r.err, errNeedsRestart) {
		advice = "run `weft bounce` on it"
	}
	return fmt.Sprintf("%v cannot be set up: %v; %s", r.ref(), r.err, advice)
}

// detention is a port that is to stay in Init.
type detention struct {
	num    uint8
	reason mad.LinkInitReason
}

// portPlan is what a port should hold.
type portPlan struct {
	num        uint8
	valid      bool
	falls      uint32 // that the port had had
	reregister bool   // its clients are still to be asked to
	want       settings
	pkeys      []mad.PKey // nil leaves them alone
	lanes      lanePlan

	// taken is what the port made of want. Some ignore a field, and writing until they do not would never end.
	taken settings
}

// settings are the fields of PortInfo that the manager decides.
type settings struct {
	address
	mtu                   mad.MTU
	vls                   mad.VLs
	hoqLife, vlStallCount uint8 // a switch's external ports only
	prefix                mad.GUID
	subnetTimeout         uint8
	smSL                  mad.SL
	linkErrors, overruns  uint8 // how many restart an InfiniBand link
	lock                  lock  // end ports only
	enforceIn, enforceOut bool  // a switch's external ports only
	highLimit             uint8
	stl                   unique.Handle[stlSettings] // on Omni-Path
}

// address is what an end port cannot do without. The Omni-Path switch port in front of it lets in only these LIDs.
type address struct {
	lid, smLID mad.LID
	lmc        mad.LMC
}

func (a address) String() string {
	return fmt.Sprintf("LID %d, LMC %d and manager LID %d", a.lid, a.lmc, a.smLID)
}

// settingsOf picks the fields that matter for e out of a reading.
func settingsOf(e end, p *portInfo) settings {
	s := settings{mtu: p.NeighborMTU, vls: p.OperationalVLs, highLimit: p.VLHighLimit, linkErrors: p.LocalPhyErrors, overruns: p.OverrunErrors}
	if e.isEndPort() {
		s.address, s.prefix, s.subnetTimeout = address{p.LID, p.MasterSMLID, p.LMC}, p.GIDPrefix, p.SubnetTimeout
		s.lock, s.smSL = lock{p.MKey, p.MKeyProtectBits, p.MKeyLeasePeriod}, p.MasterSMSL
	} else {
		s.hoqLife, s.vlStallCount = p.HOQLife, p.VLStallCount
		s.enforceIn, s.enforceOut = p.PartitionEnforcementInbound, p.PartitionEnforcementOutbound
	}
	if p.stl != nil {
		s.stl = stlSettingsOf(p.stl)
	}
	if p.stl != nil && !e.isEndPort() {
		s.lid, s.lmc = p.LID, p.LMC
	}
	return s
}

func (s settings) apply(e end, p *portInfo) {
	if p.stl != nil {
		p.LID, p.LMC = s.lid, s.lmc
		new(s.stl.Value()).mirror(true, p.stl)
	}
	p.NeighborMTU, p.OperationalVLs, p.VLHighLimit = s.mtu, s.vls, s.highLimit
	p.LocalPhyErrors, p.OverrunErrors = s.linkErrors, s.overruns
	if e.isEndPort() {
		p.LID, p.MasterSMLID, p.LMC, p.GIDPrefix, p.SubnetTimeout = s.lid, s.smLID, s.lmc, s.prefix, s.subnetTimeout
		p.MKey, p.MKeyProtectBits, p.MKeyLeasePeriod, p.MasterSMSL = s.lock.key, s.lock.protection, s.lock.lease, s.smSL
	} else {
		p.HOQLife, p.VLStallCount = s.hoqLife, s.vlStallCount
		p.PartitionEnforcementInbound, p.PartitionEnforcementOutbound = s.enforceIn, s.enforceOut
	}
}

// differs reports whether a port needs writing to hold its plan.
func (n *nodeActor) differs(num uint8) bool {
	plan, held := &n.plans[num], settingsOf(n.end(num), &n.seen[num].portInfo)
	return plan.valid && held != plan.want && held != plan.taken
}

func (n *nodeActor) prepare(j *job, t prepare) {
	if n.plans == nil {
		n.plans = make([]portPlan, len(n.seen))
	}
	for _, plan := range t.plans {
		if old := n.plans[plan.num]; old.want == plan.want {
			plan.taken, plan.reregister = old.taken, plan.reregister || old.reregister
		}
		if plan.falls == n.seen[plan.num].falls {
			n.plans[plan.num] = plan
		}
	}
	// A plan lapses if its link falls, so each step looks again.
	each := func(do func(num uint8, plan *portPlan)) {
		j.each(len(t.plans), func(i int) {
			if plan := &n.plans[t.plans[i].num]; plan.valid {
				do(plan.num, plan)
			}
		})
	}
	var newLanes []uint8
	j.then(
		func() {
			// No link of a switch that is not in use would show that it has lost its LID since it was read.
			if n.isSwitch() && n.unused() && n.plans[0].valid && !n.differs(0) {
				n.readPort(j, 0)
			}
			n.dialect().begin(n, j, t)
		},
		func() {
			each(func(num uint8, plan *portPlan) {
				if seen := &n.seen[num]; plan.pkeys != nil && (!seen.pkeysKnown || !slices.Equal(plan.pkeys, seen.pkeys)) {
					n.writePKeys(j, num, plan.pkeys)
				}
			})
		},
		func() {
			each(func(num uint8, plan *portPlan) {
				if n.dialect().configure(n, j, num, t.refusals); plan.lanes.own != nil && plan.lanes != n.seen[num].lanes {
					newLanes = append(newLanes, num)
				}
			})
		},
		func() { n.dialect().writeLanes(n, j, newLanes, t.refusals) },
	)
}

// advance has promote move on those ports that are one state short.
func (n *nodeActor) advance(j *job, t advance, promote func(*job, uint8, mad.PortState, *[]refusal)) {
	j.each(len(t.ports), func(i int) {
		num := t.ports[i]
		switch plan := &n.plans[num]; {
		case !plan.valid || !n.seen[num].known:
		case n.seen[num].State == t.to-1 && (num > 0 || n.switchInfo.EnhancedPort0):
			promote(j, num, t.to, t.refusals)
		case n.differs(num) || t.to == mad.PortActive && plan.reregister:
			n.writePort(j, num, mad.PortUnchanged, t.refusals)
		}
	})
}

// writePort sets a port to its plan and to a state, in one SMP.
func (n *nodeActor) writePort(j *job, num uint8, state mad.PortState, refusals *[]refusal) {
	e, plan, before := n.end(num), &n.plans[num], n.seen[num].State
	info := n.seen[num].forSet()
	plan.want.apply(e, &info)
	info.State = state
	// Clients rejoin at once, so they are asked last, when their routes exist.
	info.ClientReregister = plan.reregister && (state == mad.PortActive || state == mad.PortUnchanged && before == mad.PortActive && !n.differs(num))
	if agent := n.agent(num); e.isEndPort() && agent != nil && info.MKey != agent.MKey && info.MKey != 0 && !slices.Contains(agent.Spare, info.MKey) {
		agent.Spare = slices.Insert(agent.Spare, 0, info.MKey) // if only the reply is lost, the old key no longer works
	}
	reregistering := info.ClientReregister

	refuse := func(format string, args ...any) {
		*refusals = append(*refusals, refusal{e, fmt.Errorf(format, args...)})
	}
	request := e.portInfo()
	request.data, request.refused = info.encode(), n.secondLook(j, num, refusals)
	j.send(request, func(data []byte) {
		reply := n.dialect().decodePort(data)
		if state == mad.PortDown {
			reply.State = mad.PortInit // where it will be in a moment
		}
		n.observe(num, reply)
		if n.seekKey(j, num, 0); !plan.valid {
			return
		}
		plan.taken, plan.reregister = settingsOf(e, &n.seen[num].portInfo), plan.reregister && !reregistering
		if held := plan.taken.address; held != plan.want.address {
			plan.taken = settings{}
			refuse("it holds %v after being given %v", held, plan.want.address)
		} else if state > mad.PortInit && reply.State == before {
			refuse("it stays %v after being set to %v", before, state)
		}
	})
}

// secondLook follows a refused change to a port. An earlier try may have landed, or the link may have fallen.
func (n *nodeActor) secondLook(j *job, num uint8, refusals *[]refusal) func(mad.Status) {
	before := n.seen[num].State
	return func(status mad.Status) {
		j.send(n.end(num).portInfo(), func(data []byte) {
			if n.observe(num, n.dialect().decodePort(data)); n.seen[num].State == before && n.plans[num].valid {
				*refusals = append(*refusals, refusal{n.end(num), fmt.Errorf("it refused PortInfo with %w", status)})
			}
		})
	}
}

func (n *nodeActor) writePKeys(j *job, num uint8, want []mad.PKey) {
	held, known, size := n.seen[num].pkeys, n.seen[num].pkeysKnown, n.pkeyCapacity(num)
	if known {
		size = max(len(held), len(want))
	}
	pkeyBlock := func(table []mad.PKey, i int) (block mad.PKeyBlock) {
		copy(block[:], table[min(i*pkeysPerBlock, len(table)):])
		return block
	}
	j.each(mad.Blocks(size, pkeysPerBlock), func(i int) {
		if block := pkeyBlock(want, i); !known || block != pkeyBlock(held, i) {
			request := n.pkeyBlock(num, i)
			request.data = encoded(block.Encode)
			j.send(request, func(data []byte) {
				if n.manager.governor.policy.For(n.wire()).Partitioned() && !bytes.HasPrefix(data, request.data[:2*min(pkeysPerBlock, size-i*pkeysPerBlock)]) {
					j.fail(&smpError{num, request.attribute, request.modifier, errIgnored})
				}
			})
		}
	})
	j.then(func() { n.seen[num].pkeys, n.seen[num].pkeysKnown = want, true })
}

// restore puts right what a fresh reading shows to have drifted on an Active port.
func (n *nodeActor) restore(j *job, num uint8) {
	if n.plans == nil || !n.manager.mayWrite() || num > 0 && n.seen[num].State != mad.PortActive {
		return
	}
	if plan := &n.plans[num]; plan.pkeys != nil && !slices.Equal(policy.Trim(plan.pkeys), policy.Trim(n.seen[num].pkeys)) {
		n.drifted(num, fmt.Sprintf("its P_Keys were %v", n.seen[num].pkeys))
		j.then(func() { n.writePKeys(j, num, plan.pkeys) })
	}
	if n.differs(num) {
		n.drifted(num, settingsOf(n.end(num), &n.seen[num].portInfo).departure(n.plans[num].want))
		// If it refuses, the next audit will say so again.
		n.writePort(j, num, mad.PortUnchanged, new([]refusal))
	}
}

func (s settings) departure(want settings) string {
	switch {
	case s.address != want.address:
		return fmt.Sprintf("it held %v", s.address)
	case s.prefix != want.prefix:
		return fmt.Sprintf("its subnet prefix was %v", s.prefix)
	case s.smSL != want.smSL:
		return fmt.Sprintf("it reached the manager on SL %d", s.smSL)
	case s.mtu != want.mtu || s.vls != want.vls:
		return fmt.Sprintf("it had MTU %v on %v", s.mtu, s.vls)
	case s.lock != want.lock:
		return "its M_Key or that key's protection had changed"
	case s.enforceIn != want.enforceIn || s.enforceOut != want.enforceOut:
		return "its partition enforcement had changed"
	case s.stl != want.stl:
		return "its lanes' MTUs or lifetimes, or its link's settings, had changed"
	}
	return "its packet lifetimes, its error thresholds or its high-priority limit had changed"
}

func (n *nodeActor) drifted(num uint8, what string) {
	n.manager.record(&events.DriftFound{OnPort: events.OnPort{Port: n.end(num).ref()}, What: what})
}

func (n *nodeActor) setPhysical(j *job, t setPhysical) {
	n.readPort(j, t.port)
	j.then(func() { n.amend(j, n.end(t.port).portInfo(), func(info *portInfo) { info.PhysicalState = t.state }) })
}

// amend changes what a port was last seen to hold, in a way that leaves its link no further than Init.
func (n *nodeActor) amend(j *job, request smp, change func(*portInfo)) {
	num := request.port
	info := n.seen[num].forSet()
	change(&info)
	request.data = info.encode()
	j.send(request, func(data []byte) {
		// A port may answer before it acts.
		reply := n.dialect().decodePort(data)
		reply.State = min(reply.State, mad.PortInit)
		n.observe(num, reply)
	})
}
