package actors

import (
	"errors"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

var (
	errIgnored   = errors.New("it acknowledged the write, and holds something else")
	errTableLost = errors.New("it has lost its forwarding table")
)

// The tasks of a switch.
type (
	// survey reads a switch's ports: all of them, or only if the switch says that one changed.
	survey struct{ all bool }

	// writeRoutes changes the forwarding table.
	writeRoutes struct{ events.Routes }

	// writeGroups changes the port groups.
	writeGroups struct{ events.PortGroups }

	// auditRoutes reads blocks of the forwarding table back, and restores those that differ.
	auditRoutes struct{ first, count int }
)

func (survey) lane() laneID      { return portsLane }
func (writeRoutes) lane() laneID { return tablesLane }
func (writeGroups) lane() laneID { return tablesLane }
func (auditRoutes) lane() laneID { return tablesLane }

// switchActor is a node actor that also owns SwitchInfo and the forwarding tables.
// The table itself lives in the model, which the actor keeps up with what it writes.
type switchActor struct {
	*nodeActor
	top       mad.LID // what LinearFDBTop should be
	groupTop  uint8   // and PortGroupTop
	tableRead bool
}

// tableKnown reports whether the switch is sure to hold its table.
func (s *switchActor) tableKnown() bool {
	_, unsure := s.manager.routes.unsure[s.device]
	return s.tableRead && (!unsure || s.tableFound)
}

// Receive implements actor.Actor.
func (s *switchActor) Receive(ctx actor.Context) { s.receive(ctx.Message(), s.perform) }

func (s *switchActor) perform(j *job, t task) {
	switch t := t.(type) {
	case survey:
		s.survey(j, t)
	case advance:
		if t.to == mad.PortArmed {
			// The replies to the Sets count as readings, so few ports are left to read.
			j.then(func() { s.syncInfo(j) }, func() { s.nodeActor.perform(j, t) }, func() { s.readStale(j, false) })
		} else {
			s.nodeActor.perform(j, t)
		}
	case writeRoutes:
		s.writeRoutes(j, t.Routes)
	case writeGroups:
		s.writeGroups(j, t.PortGroups)
	case multicastJob:
		s.multicast(j, t)
	case auditRoutes:
		s.auditRoutes(j, t)
	default:
		s.nodeActor.perform(j, t)
	}
}

func (s *switchActor) survey(j *job, t survey) {
	if !t.all {
		s.queued = false
	}
	j.then(
		func() {
			if s.wire() == mad.OmniPath && !t.all && j.priority == dispatch.Repair {
				// One SMP shows a lost link, two round trips sooner.
				s.distrustPorts()
				s.readStale(j, false)
			}
		},
		func() { s.syncInfo(j) },
		func() {
			if t.all {
				s.distrustPorts()
				s.identify(j, identify{again: s.ready || s.manager.discovery.wary})
			}
		},
		func() { s.readStale(j, t.all) },
		func() {
			if t.all {
				s.reviewPorts(j)
			}
		},
		func() {
			if !s.tableKnown() {
				j.within(tablesLane, s.readTable)
			}
		},
	)
}

// syncInfo reads SwitchInfo and, once writes are allowed, puts it right and
// clears PortStateChange. That comes before the ports are read, so that a
// change in between raises the bit again and is not lost.
func (s *switchActor) syncInfo(j *job) {
	j.within(switchInfoLane, func(j *job) {
		j.send(smp{attribute: mad.AttrSwitchInfo}, func(data []byte) { s.dialect().decodeSwitch(s.device, data) })
		j.then(func() {
			info, writable := &s.switchInfo, s.plans != nil && s.manager.mayWrite()
			if info.PortStateChange || !writable {
				s.distrustPorts()
			}
			if writable && s.top > 0 && info.LinearFDBTop != s.top && s.tableKnown() {
				s.drifted(0, fmt.Sprintf("its LinearFDBTop was %d", info.LinearFDBTop))
				if info.LinearFDBTop < s.top {
					// It may have restarted, so what lies above the top must not be put to use.
					s.manager.routes.distrust(s.device)
					j.fail(errTableLost)
					return
				}
			}
			if !s.tableKnown() {
				s.top, s.groupTop = min(s.top, info.LinearFDBTop), min(s.groupTop, s.groupsInUse())
			}
			if writable {
				s.writeInfo(j, func(set *mad.SwitchInfo) { set.PortStateChange = info.PortStateChange })
			}
		})
	})
}

// updateInfo makes a change to what SwitchInfo should be the next step of a job.
func (s *switchActor) updateInfo(j *job, change func(*mad.SwitchInfo)) {
	j.then(func() { j.within(switchInfoLane, func(j *job) { s.writeInfo(j, change) }) })
}

// writeInfo brings SwitchInfo to what it should be, after one more change to that.
func (s *switchActor) writeInfo(j *job, change func(*mad.SwitchInfo)) {
	held, info := s.switchInfo, s.switchInfo
	info.LinearFDBTop, info.LifeTimeValue = s.top, s.dialect().lifetimes().inSwitch
	held.PortStateChange, info.PortStateChange = false, false
	change(&info)
	if data, changes := s.dialect().encodeSwitch(s, info); changes || info != held {
		j.send(smp{attribute: mad.AttrSwitchInfo, data: data}, func(data []byte) {
			if s.dialect().decodeSwitch(s.device, data); s.switchInfo.LinearFDBTop != info.LinearFDBTop {
				j.fail(&smpError{attribute: mad.AttrSwitchInfo, err: errIgnored})
			}
		})
	}
}

func (s *switchActor) distrustPorts() {
	for num := 1; num < len(s.stale); num++ {
		s.stale[num] = true
	}
}

func (s *switchActor) readStale(j *job, thorough bool) {
	var ports []uint8
	for e := range s.ends() {
		if s.stale[e.num] {
			ports = append(ports, e.num)
		}
	}
	s.dialect().refresh(s.nodeActor, j, ports, thorough)
}

// reviewPorts reads the P_Keys of external ports that enforce them, and restores what drifted.
func (s *switchActor) reviewPorts(j *job) {
	var steps []func()
	for e := range s.ends() {
		seen := e.seen()
		if e.num == 0 {
			continue
		}
		if seen.PartitionEnforcementInbound || seen.PartitionEnforcementOutbound {
			steps = append(steps, func() { s.readPKeys(j, e.num) })
		}
		if s.plans != nil {
			steps = append(steps, func() { s.restore(j, e.num) })
		}
	}
	j.then(steps...)
}
