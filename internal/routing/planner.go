package routing

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// planner makes one plan, in steps. Each step starts from the tables that the one before leaves.
type planner struct {
	*state
	plan   *Plan
	pause  bool           // before the next stage
	ahead  []fabric.Table // the tables after the last step, while the state has not followed it
	routes [][]byte       // by LID: the columns in which they differ
}

// repair plans the way from the tables held to sound ones that use the fresh channels.
func (p *planner) repair(fresh []port) error {
	if p.rank == nil {
		p.withdraw(p.bestOrder(p.turns), "the tables found have a forwarding loop or a credit loop")
	}
	drained, err := p.mend(false)
	if drained && err == nil {
		// Routes that work move only once all others do, or they could move into a hole.
		_, err = p.mend(true)
	}
	if len(fresh) == 0 || err != nil {
		return err
	}
	return p.restore(fresh)
}

// rebalance plans the way to the given routes, which must fit the order.
func (p *planner) rebalance(o order, target columns) error {
	p.withdraw(o, "the balanced routes could deadlock beside the present ones")
	if _, err := p.mend(false); err != nil {
		return err
	}
	return p.moveTo(target)
}

func (p *planner) moveTo(target columns) error {
	p.catchUp()
	schedule := newSchedule(p.state)
	for lid := range p.homes {
		schedule.move(lid, target.of(lid))
	}
	return p.commit(schedule)
}

// mend replaces wrong entries, and reports whether routes remain on drained links.
// If the ranks leave some switch no route it finds new ranks, and if need be makes room for them.
func (p *planner) mend(vacate bool) (drained bool, err error) {
	p.catchUp()
	if !slices.Contains(p.suspect, true) {
		return false, nil
	}
	schedule, drained := p.tryMend(vacate)
	if schedule == nil {
		p.reorder()
		schedule, drained = p.tryMend(vacate)
	}
	if schedule == nil {
		p.withdraw(p.bestOrder(p.turns), "no safe route could be added beside the present ones")
		if vacate {
			if _, err := p.mend(false); err != nil {
				return false, err
			}
			p.catchUp()
		}
		schedule, drained = p.tryMend(vacate)
	}
	if schedule == nil {
		return false, fmt.Errorf("some switches are more than %d hops apart, which is too far to route", maxHops-1)
	}
	return drained, p.commit(schedule)
}

func (p *planner) tryMend(vacate bool) (_ *schedule, drained bool) {
	search, schedule := newSearch(p.state, p.load), newSchedule(p.state)
	for lid, suspect := range p.suspect {
		if p.suspect[lid] = suspect && p.flaw(lid, p.of(lid)) != nowhere; !p.suspect[lid] {
			continue
		}
		if !search.mend(lid, vacate) {
			return nil, false
		}
		drained = drained || p.draining && p.flaw(lid, search.column) != nowhere
		schedule.move(lid, search.column)
	}
	return schedule, drained
}

// withdraw takes out the entries that lead into a turn that an order forbids, and
// adopts the order. Taking entries out is always safe. The next stage waits for their packets to die.
func (p *planner) withdraw(o order, why string) {
	p.catchUp()
	rank := o.ranks(p.graph)
	if p.rank = rank; rank.admit(p.graph, p.turns) {
		return
	}
	schedule, entries := newSchedule(p.state), 0
	for lid := range p.homes {
		column := p.of(lid)
		for u, port := range column {
			if c := p.channel(int32(u), port); p.head[c] != nowhere && !p.rises(c, column[p.head[c]]) {
				schedule.add(0, int32(u), lid, mad.NoRoute)
				entries++
			}
		}
	}
	p.write(schedule.tables())
	p.catchUp()
	p.pause = true
	if p.rank = rank.fit(p.graph, p.turns); p.rank != nil {
		p.note("%s, so %d entries are withdrawn and their routes replaced after a pause", why, entries)
	}
}

func (p *planner) note(format string, args ...any) {
	p.plan.Summary.Notes = append(p.plan.Summary.Notes, fmt.Sprintf(format, args...))
}

// commit checks a step, and adds it to the plan.
func (p *planner) commit(s *schedule) (err error) {
	stages := s.tables()
	if p.routes, err = p.checkStages(stages); err == nil {
		p.write(stages)
	}
	return err
}

func (p *planner) write(stages [][]fabric.Table) {
	held := p.held
	for _, tables := range stages {
		p.plan.add(p.graph, held, tables, p.pause)
		held, p.ahead, p.pause = tables, tables, false
	}
}

// catchUp moves the state on to the end of the last step.
func (p *planner) catchUp() {
	if p.ahead != nil {
		g := *p.graph
		g.held = p.ahead
		p.follow(&g)
		p.ahead, p.routes = nil, nil
	}
}

// add appends the stage that turns one set of tables into another, if they differ.
func (p *Plan) add(g *graph, before, after []fabric.Table, pause bool) {
	stage, sum := Stage{Pause: pause}, &p.Summary
	for u, n := range g.switches {
		if sameMemory(before[u], after[u]) {
			continue
		}
		runs := after[u].Diff(before[u])
		if runs == nil && len(after[u]) == len(before[u]) {
			continue
		}
		stage.Writes = append(stage.Writes, events.Routes{OnNode: events.OnNode{Node: n.Ref()}, Size: len(after[u]), Runs: runs})
		for _, run := range runs {
			sum.Blocks += wholeBlocks(len(run.Ports)) / mad.LFTBlockSize
			count(sum, before[u][min(int(run.First), len(before[u])):], run.Ports)
		}
	}
	if stage.Writes != nil {
		p.Stages = append(p.Stages, stage)
		sum.Stages++
	}
}

func count(sum *events.RoutesPlanned, before fabric.Table, after []byte) {
	both := min(len(before), len(after))
	sum.Added += len(after) - both - bytes.Count(after[both:], []byte{mad.NoRoute})
	for i, port := range after[:both] {
		switch {
		case port == before[i]:
		case port == mad.NoRoute:
			sum.Withdrawn++
		case before[i] == mad.NoRoute:
			sum.Added++
		default:
			sum.Moved++
		}
	}
}
