package actors

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// A switch has up to three tables for unicast, each of blocks of 64 bytes: the linear one and, for
// adaptive routing, the port groups and a table that gives each LID its group.

// tables is what the switch is known to hold.
func (s *switchActor) tables() (fabric.Table, fabric.PortGroups) {
	if n := s.manager.model.ByGUID(s.info.NodeGUID); n != nil && !s.tableFound {
		return n.LFT, n.PortGroups
	}
	return s.foundTable, s.foundGroups
}

func blocks(entries int) int { return mad.Blocks(entries, mad.LFTBlockSize) }

func topOf(entries int) mad.LID { return mad.LID(max(entries-1, 0)) }

func blockOf(table []byte, i int) []byte {
	return table[i*mad.LFTBlockSize : min((i+1)*mad.LFTBlockSize, len(table))]
}

// maskTable is port groups as they travel.
func maskTable(masks []uint64) []byte {
	table, _ := binary.Append(nil, binary.BigEndian, masks)
	return table
}

// groupsInUse is the number of port groups that the switch was last seen to route by.
func (d *device) groupsInUse() uint8 {
	if s := d.stlSwitch; s != nil && s.AdaptiveRouting.Enable {
		return min(s.PortGroupTop, s.PortGroupCap)
	}
	return 0
}

// readTable learns the tables. A switch with no Active link carries
// nothing, so whatever it holds is not worth reading, and will be cleared.
func (s *switchActor) readTable(j *job) {
	var table fabric.Table
	var groups fabric.PortGroups
	if top := s.switchInfo.LinearFDBTop; top > 0 && s.active() && !s.manager.config.SkipTables {
		table = make(fabric.Table, min(uint32(min(top, mad.MaxUnicastLID))+1, s.switchInfo.LinearFDBCap))
	}
	if count := s.groupsInUse(); count > 0 && table != nil {
		groups = fabric.PortGroups{Masks: make([]uint64, count), Table: make(fabric.Table, min(uint32(len(table)), s.stlSwitch.PortGroupFDBCap))}
	}
	read := func(attribute mad.Attribute, count int, use func(i int, data []byte)) {
		j.each(count, func(i int) {
			j.send(smp{attribute: attribute, modifier: uint32(i)}, func(data []byte) { use(i, data) })
		})
	}
	read(mad.AttrLFT, blocks(len(table)), func(i int, data []byte) { copy(blockOf(table, i), data) })
	read(mad.AttrPortGroupFT, blocks(len(groups.Table)), func(i int, data []byte) { copy(blockOf(groups.Table, i), data) })
	read(mad.AttrPortGroupTable, blocks(len(maskTable(groups.Masks))), func(i int, data []byte) {
		var block mad.PortMaskBlock
		block.Decode(data)
		copy(groups.Masks[i*len(block):], block[:])
	})
	j.then(func() {
		s.foundTable, s.foundGroups, s.tableFound, s.tableRead = table, groups, true, true
		s.top, s.groupTop = topOf(len(table)), uint8(len(groups.Masks))
	})
}

// writeRoutes writes the blocks that differ, and only then raises LinearFDBTop
// over them: what lies above the top is unknown, and must never be used.
func (s *switchActor) writeRoutes(j *job, routes events.Routes) {
	held, _ := s.tables()
	// A restart would show in no link of a switch that is not in use, but would leave an SMP unanswered.
	if retries := s.manager.dispatcher.Stats().Retries; s.unused() && len(routes.Runs) > 0 {
		j.then(func() {
			if s.manager.dispatcher.Stats().Retries != retries {
				s.confirmBlock(j, routes.Runs[0])
			}
		})
	}
	for _, run := range routes.Runs {
		s.writeRun(j, mad.AttrLFT, held, int(run.First), run.Ports)
	}
	s.concludeWrite(j, &events.RoutesWritten{Routes: routes}, topOf(routes.Size), s.groupTop)
}

// confirmBlock reads the start of a run back.
func (s *switchActor) confirmBlock(j *job, run events.Run) {
	j.send(smp{attribute: mad.AttrLFT, modifier: uint32(run.First / mad.LFTBlockSize)}, func(data []byte) {
		if !bytes.HasPrefix(data, blockOf(run.Ports, 0)) {
			j.fail(errTableLost)
		}
	})
}

// writeGroups likewise raises PortGroupTop last.
func (s *switchActor) writeGroups(j *job, change events.PortGroups) {
	_, held := s.tables()
	s.writeRun(j, mad.AttrPortGroupTable, maskTable(held.Masks), 0, maskTable(change.Masks))
	j.then(func() {
		for _, run := range change.Runs {
			s.writeRun(j, mad.AttrPortGroupFT, held.Table, int(run.First), run.Ports)
		}
		s.concludeWrite(j, &events.PortGroupsHeld{PortGroups: change}, s.top, uint8(len(change.Masks)))
	})
}

func (s *switchActor) concludeWrite(j *job, written events.Body, top mad.LID, groupTop uint8) {
	j.then(func() {
		if !s.gone {
			s.manager.record(written)
		}
	})
	if top != s.top || groupTop != s.groupTop {
		s.updateInfo(j, func(info *mad.SwitchInfo) { s.top, s.groupTop, info.LinearFDBTop = top, groupTop, top })
	}
}

// writeRun writes the blocks of a run that differ from what a table holds.
func (s *switchActor) writeRun(j *job, table mad.Attribute, held []byte, first int, run []byte) {
	j.each(blocks(len(run)), func(i int) {
		if at, want := first+i*mad.LFTBlockSize, blockOf(run, i); !bytes.HasPrefix(held[min(at, len(held)):], want) {
			s.writeBlock(j, table, at/mad.LFTBlockSize, want)
		}
	})
}

func (s *switchActor) writeBlock(j *job, table mad.Attribute, block int, want fabric.Table) {
	request := smp{attribute: table, modifier: uint32(block), data: want}
	if len(want) < mad.LFTBlockSize && table != mad.AttrPortGroupTable {
		request.data = want.Resized(mad.LFTBlockSize)
	}
	j.send(request, func(data []byte) {
		if !bytes.HasPrefix(data, want) {
			j.fail(&smpError{attribute: table, modifier: uint32(block), err: errIgnored})
		}
	})
}

func (s *switchActor) auditRoutes(j *job, t auditRoutes) {
	if !s.tableKnown() {
		return
	}
	linear, groups := s.tables()
	s.auditTable(j, t, mad.AttrLFT, linear)
	s.auditTable(j, t, mad.AttrPortGroupFT, groups.Table)
	s.auditTable(j, t, mad.AttrPortGroupTable, maskTable(groups.Masks))
}

func (s *switchActor) auditTable(j *job, t auditRoutes, attribute mad.Attribute, table []byte) {
	j.each(min(t.count, blocks(len(table))-t.first), func(i int) {
		block := t.first + i
		want := blockOf(table, block)
		j.send(smp{attribute: attribute, modifier: uint32(block)}, func(data []byte) {
			switch first := block * mad.LFTBlockSize; {
			case bytes.HasPrefix(data, want):
			case s.manager.mayWrite():
				what := "its port groups had changed"
				if attribute == mad.AttrLFT {
					what = fmt.Sprintf("its routes to LIDs %d to %d had changed", first, first+len(want)-1)
				}
				s.drifted(0, what)
				s.writeBlock(j, attribute, block, want)
			default:
				s.tableRead = false // another manager's doing: the next survey reads it
			}
		})
	})
}
