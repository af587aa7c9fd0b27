package routing

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// maxVacatings bounds the rounds in which a drain moves what it can, before it withdraws what is in the way.
const maxVacatings = 4

// upDown is the default engine. Its routes climb and then descend an order of the switches, on one lane.
type upDown struct {
	state *state

	allowDeadlock bool // leave alone tables that are complete, whatever their credit loops
	tolerated     bool // the state's tables have a credit loop, and are left alone until they need changing
}

func (e *upDown) plan(r *request) (err error) {
	if r.Cold {
		e.state = nil // its memory is free for the next
		cols := r.routeCold(r.bestOrder(nil))
		r.replace(cols, nil, false)
		if e.state = loadState(r.holding(r.planned), cols); e.state.rank == nil {
			return fmt.Errorf("they have a credit loop: %w", errUnsafe)
		}
	} else {
		e.follow(r)
	}
	p := &planner{request: r, state: e.state}
	switch {
	case r.Cold:
	case r.Rebalance:
		o := r.bestOrder(nil)
		err = p.rebalance(o.ranks(r.graph), r.routeCold(o))
	case e.tolerates(r):
		if !e.allowDeadlock {
			r.note("traffic of the switches' own ports could deadlock in the tables found; the next repair, or weft rebalance, will end that")
		}
	default:
		err = p.repair(r.openPorts(func(c channel) bool { return r.fresh[c] }))
	}
	if r.plan.tree = e.state.tree(); err != nil {
		return err
	}
	return p.checkComplete(p.routes)
}

// follow brings the cache up to date.
func (e *upDown) follow(r *request) {
	if e.state != nil && sameMemory(e.state.seats, r.seats) {
		e.tolerated = e.tolerated && slices.EqualFunc(e.state.held, r.held, sameMemory)
		e.state.follow(r.graph)
		return
	}
	e.state, e.tolerated = nil, false // its memory is free for the next
	e.state = loadState(r.graph, columns{})
}

// tolerates reports whether the tables are another manager's, which need no repair and
// have credit loops only in the switches' own traffic. Taking over then disturbs nothing.
func (e *upDown) tolerates(r *request) bool {
	s := e.state
	if s.rank != nil || !r.reseated && slices.Contains(r.fresh, true) || s.checkComplete(nil) != nil {
		return false
	}
	e.tolerated = e.tolerated || !s.loops() && (e.allowDeadlock || s.safeForAdapters())
	return e.tolerated
}

// planner makes one plan, in steps. Each step starts from the tables that the one before leaves.
type planner struct {
	request *request
	*state
	routes [][]byte // by LID: the columns that the last step changed, while the state has not followed it
}

// repair plans the way from the tables held to sound ones that use the fresh ports.
func (p *planner) repair(fresh []port) error {
	if p.rank == nil {
		p.withdraw(p.bestOrder(p.turns).ranks(p.graph), "the tables found have a forwarding loop or a credit loop")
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

// rebalance plans the way to the given routes, which must fit the ranks.
func (p *planner) rebalance(rank ranks, target columns) error {
	p.withdraw(rank, "the new routes could deadlock beside the present ones")
	return p.moveTo(target)
}

func (p *planner) moveTo(target columns) error {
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
	// Routes that have left a drained link no longer hold the ranks in place, nor need be withdrawn.
	for round := 0; schedule == nil && vacate && p.draining && round < maxVacatings; round++ {
		some := p.vacateSome()
		if some.draft.edits == nil {
			break
		}
		if err := p.commit(some); err != nil {
			return false, err
		}
		p.catchUp()
		p.reorder()
		schedule, drained = p.tryMend(vacate)
	}
	if schedule == nil {
		p.withdraw(p.bestOrder(p.turns).ranks(p.graph), "no safe route could be added beside the present ones")
		if vacate {
			if _, err := p.mend(false); err != nil {
				return false, err
			}
			p.catchUp()
		}
		schedule, drained = p.tryMend(vacate)
	}
	if schedule == nil {
		return false, fmt.Errorf("a switch is left with no route: %w", errUnsafe)
	}
	return drained, p.commit(schedule)
}

func (p *planner) tryMend(vacate bool) (_ *schedule, drained bool) {
	search, schedule := newSearch(p.state, p.loads), newSchedule(p.state)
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

// vacateSome moves those routes off drained links that the present ranks let go.
func (p *planner) vacateSome() *schedule {
	search, schedule := newSearch(p.state, p.loads), newSchedule(p.state)
	search.partly = true
	for lid, suspect := range p.suspect {
		if suspect {
			search.mend(lid, true)
			schedule.move(lid, search.column)
		}
	}
	return schedule
}

// withdraw takes out the entries that lead into a turn that the ranks forbid, and
// adopts the ranks. Taking entries out is always safe. The next stage waits for their packets to die.
func (p *planner) withdraw(rank ranks, why string) {
	p.catchUp()
	if p.rank = rank; rank.admit(p.graph, p.turns) {
		return
	}
	schedule, entries := newSchedule(p.state), 0
	for lid := range p.homes {
		column := p.of(lid)
		for u, port := range column {
			if c := p.channel(int32(u), port); p.head[c] != nowhere && !p.rises(c, column[p.head[c]]) {
				schedule.draft.add(0, int32(u), lid, mad.NoRoute)
				entries++
			}
		}
	}
	p.request.write(schedule.draft.tables()[0], Stage{})
	p.request.pause = true
	p.request.note("%s, so %d entries are withdrawn and their routes replaced after a pause", why, entries)
	p.catchUp()
	p.rank = rank.fit(p.graph, p.turns)
}

// commit checks a step, and adds it to the plan.
func (p *planner) commit(s *schedule) (err error) {
	stages := s.draft.tables()
	if p.routes, err = p.checkStages(stages); err != nil {
		return err
	}
	first := len(p.request.plan.Stages)
	for _, tables := range stages {
		p.request.write(tables, Stage{})
	}
	p.request.prove(first, p.rank, stages)
	return nil
}

// catchUp moves the state on to the end of the last step.
func (p *planner) catchUp() {
	if !sameMemory(p.held, p.request.planned) {
		p.follow(p.holding(p.request.planned))
		p.routes = nil
	}
}
