package actors

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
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

	// auditRoutes reads blocks of the forwarding table back, and restores those that differ.
	auditRoutes struct{ first, count int }
)

func (survey) lane() laneID      { return portsLane }
func (writeRoutes) lane() laneID { return tablesLane }
func (auditRoutes) lane() laneID { return tablesLane }

// switchActor is a node actor that also owns SwitchInfo and the forwarding tables.
// The table itself lives in the model, which the actor keeps up with what it writes.
type switchActor struct {
	*nodeActor
	top       mad.LID // what LinearFDBTop should be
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
			j.then(func() { s.syncInfo(j) }, func() { s.advance(j, t) }, func() { s.readStale(j) })
		} else {
			s.advance(j, t)
		}
	case writeRoutes:
		s.writeRoutes(j, t.Routes)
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
		func() { s.syncInfo(j) },
		func() {
			if t.all {
				s.distrustPorts()
				s.identify(j, identify{again: s.ready})
			}
		},
		func() { s.readStale(j) },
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
		j.send(smp{attribute: mad.AttrSwitchInfo}, s.switchInfo.Decode)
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
				s.top = min(s.top, info.LinearFDBTop)
			}
			if writable && (info.PortStateChange || info.LinearFDBTop != s.top || info.LifeTimeValue != switchLifetime) {
				s.writeInfo(j, info.PortStateChange)
			}
		})
	})
}

func (s *switchActor) writeInfo(j *job, clearPortStateChange bool) {
	info := s.switchInfo
	info.LinearFDBTop, info.LifeTimeValue, info.PortStateChange = s.top, switchLifetime, clearPortStateChange
	j.send(smp{attribute: mad.AttrSwitchInfo, data: encoded(info.Encode)}, func(data []byte) {
		if s.switchInfo.Decode(data); s.switchInfo.LinearFDBTop != info.LinearFDBTop {
			j.fail(&smpError{attribute: mad.AttrSwitchInfo, err: errIgnored})
		}
	})
}

func (s *switchActor) distrustPorts() {
	for num := 1; num < len(s.stale); num++ {
		s.stale[num] = true
	}
}

// readStale starts with the links to other switches, whose loss is the most urgent news.
func (s *switchActor) readStale(j *job) {
	var trunks, others []uint8
	for e := range s.ends() {
		switch {
		case !s.stale[e.num]:
		case e.joinsSwitches():
			trunks = append(trunks, e.num)
		default:
			others = append(others, e.num)
		}
	}
	s.readPorts(j, append(trunks, others...))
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

// table is what the switch is known to hold.
func (s *switchActor) table() fabric.Table {
	if n := s.manager.model.ByGUID(s.info.NodeGUID); n != nil && !s.tableFound {
		return n.LFT
	}
	return s.foundTable
}

func lftBlock(i int) smp { return smp{attribute: mad.AttrLFT, modifier: uint32(i)} }

func blocks(entries int) int { return (entries + mad.LFTBlockSize - 1) / mad.LFTBlockSize }

// readTable learns the forwarding table. A switch with no Active link carries
// nothing, so whatever it holds is not worth reading, and will be cleared.
func (s *switchActor) readTable(j *job) {
	var table fabric.Table
	if top := s.switchInfo.LinearFDBTop; top > 0 && s.active() && !s.manager.config.SkipTables {
		table = make(fabric.Table, min(uint32(min(top, mad.MaxUnicastLID))+1, s.switchInfo.LinearFDBCap))
	}
	j.each(blocks(len(table)), func(i int) {
		j.send(lftBlock(i), func(data []byte) { copy(table[i*mad.LFTBlockSize:], data) })
	})
	j.then(func() {
		s.foundTable, s.tableFound, s.tableRead, s.top = table, true, true, topOf(len(table))
	})
}

func topOf(entries int) mad.LID { return mad.LID(max(entries-1, 0)) }

// writeRoutes writes the blocks that differ, and only then raises LinearFDBTop
// over them: what lies above the top is unknown, and must never be used.
func (s *switchActor) writeRoutes(j *job, routes events.Routes) {
	held := s.table()
	var steps []func()
	for _, run := range routes.Runs {
		steps = append(steps, func() {
			j.each(blocks(len(run.Ports)), func(i int) {
				at := int(run.First) + i*mad.LFTBlockSize
				ports := run.Ports[i*mad.LFTBlockSize:]
				ports = ports[:min(len(ports), mad.LFTBlockSize)]
				if !bytes.HasPrefix(held[min(at, len(held)):], ports) {
					s.writeBlock(j, at/mad.LFTBlockSize, ports)
				}
			})
		})
	}
	j.then(append(steps,
		func() {
			if top := topOf(routes.Size); top != s.top {
				j.within(switchInfoLane, func(j *job) { s.top = top; s.writeInfo(j, false) })
			}
		},
		func() {
			if !s.gone {
				s.manager.record(&events.RoutesWritten{Routes: routes})
			}
		})...)
}

func (s *switchActor) writeBlock(j *job, block int, ports fabric.Table) {
	request := lftBlock(block)
	if request.data = ports; len(ports) < mad.LFTBlockSize {
		request.data = ports.Resized(mad.LFTBlockSize)
	}
	j.send(request, func(data []byte) {
		if !bytes.HasPrefix(data, ports) {
			j.fail(&smpError{attribute: mad.AttrLFT, modifier: uint32(block), err: errIgnored})
		}
	})
}

func (s *switchActor) auditRoutes(j *job, t auditRoutes) {
	table := s.table()
	if !s.tableKnown() {
		return
	}
	j.each(min(t.count, blocks(len(table))-t.first), func(i int) {
		block := t.first + i
		want := table[block*mad.LFTBlockSize:]
		want = want[:min(len(want), mad.LFTBlockSize)]
		j.send(lftBlock(block), func(data []byte) {
			switch {
			case bytes.HasPrefix(data, want):
			case s.manager.mayWrite():
				first := block * mad.LFTBlockSize
				s.drifted(0, fmt.Sprintf("its routes to LIDs %d to %d had changed", first, first+len(want)-1))
				s.writeBlock(j, block, want)
			default:
				s.tableRead = false // another manager's doing: the next survey reads it
			}
		})
	})
}
