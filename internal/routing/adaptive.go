package routing

import (
	"bytes"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Port groups lean on the ranks that prove the linear tables safe. For each LID, a port in a group
//
//   - ranks no lower than its own switch's linear entry, and
//   - ranks lower than the linear entry of the switch that it leads to.
//
// Every turn then rises, whatever the switches choose, and in any mix of groups that obey the rule.
//
// A plan that moves routes only narrows the groups, in a first stage, until they obey the rule under
// every table that its stages can leave. The plan that follows, with no routes to move, widens them.

// grouping is the port groups that a plan leaves.
type grouping struct {
	groups []fabric.PortGroups // by switch
	rank   ranks               // under which they obey the rule; nil if none does, and they are empty
	widest bool
}

// prove notes that the stages from the given one on lead to the given tables, and rise in rank.
func (r *request) prove(first int, rank ranks, tables [][]fabric.Table) {
	if first == 0 || first == r.proven && sameMemory(r.rank, rank) {
		r.rank, r.proven, r.steps = rank, len(r.plan.Stages), append(r.steps, tables...)
	}
}

// adapt adds the stages of port groups to a plan. The state is nil if there are to be no groups.
func (r *request) adapt(s *state, last *request) {
	moves := r.plan.Stages
	switch {
	case s == nil || r.Cold || r.proven < len(moves):
		r.rank = nil
	case moves == nil:
		r.rank = s.rank
	}
	r.plan.Stages, r.groups = nil, make([]fabric.PortGroups, len(r.seats))
	for u, n := range r.switches {
		r.groups[u] = n.PortGroups
	}
	checked := make([]fabric.Table, len(r.seats))
	if r.rank != nil && last != nil && sameMemory(r.rank, last.rank) && r.keptGroups(last) {
		checked = last.planned
		r.widest = last.widest && moves == nil && slices.Equal(r.use, last.use) &&
			slices.EqualFunc(r.held, checked, func(a, b fabric.Table) bool { return bytes.Equal(a, b) })
	}
	r.regroup(r.narrow(checked))
	if moves == nil && r.rank != nil && !r.widest {
		for _, groups := range s.widen(r.groups) {
			r.regroup(groups)
		}
		r.widest = true
	}
	r.plan.Stages, r.steps = append(r.plan.Stages, moves...), nil
}

// keptGroups reports whether the switches hold the groups that the last plan left.
func (r *request) keptGroups(last *request) bool {
	for u := range r.switches {
		if !r.groups[u].Equal(last.groups[u]) {
			return false
		}
	}
	return true
}

// regroup adds the stage that leads to the given groups, unless it has nothing to do.
func (r *request) regroup(groups []fabric.PortGroups) {
	var stage Stage
	for u, n := range r.switches {
		if !groups[u].Equal(r.groups[u]) {
			stage.Groups = append(stage.Groups, groups[u].Diff(n.Ref(), r.groups[u]))
		}
	}
	if r.groups = groups; stage.Groups != nil {
		r.plan.Stages = append(r.plan.Stages, stage)
		r.plan.Summary.Stages++
	}
}

// narrow takes out of the masks every port that is not open, or breaks the rule for some LID at some
// stage. No LID changes group, so one SMP does for a switch. The groups are known to suit the checked tables.
func (r *request) narrow(checked []fabric.Table) []fabric.PortGroups {
	groups, inUse := slices.Clone(r.groups), make([]uint64, len(r.seats))
	for u := range r.switches {
		g, open := &groups[u], uint64(0)
		if g.Masks == nil {
			continue
		}
		for _, a := range r.open[u] {
			open |= portBit(a.port)
		}
		g.Masks = slices.Clone(g.Masks)
		for i := range g.Masks {
			if g.Masks[i] &= open; r.rank == nil {
				g.Masks[i] = 0
			}
			inUse[u] |= g.Masks[i]
		}
		// What a switch holds beyond the known table must not come to life with a new route.
		if size := r.groupTableSize(u, r.planned[u]); inUse[u] != 0 && len(g.Table) < size {
			g.Table = g.Table.Resized(size)
		}
	}
	if !slices.ContainsFunc(inUse, func(ports uint64) bool { return ports != 0 }) {
		return groups
	}
	for u := range r.switches {
		obey, before := r.rule(u, groups, inUse), checked[u]
		if before == nil { // NoRoute counts too
			for lid := range r.homes {
				obey(lid, r.held[u].Out(mad.LID(lid)))
			}
		} else {
			differences(before, r.held[u], obey)
		}
		before = r.held[u]
		for _, tables := range r.steps {
			differences(before, tables[u], obey)
			before = tables[u]
		}
	}
	return groups
}

// rule returns a function that narrows the groups of switch u and its neighbours, to suit one of u's linear entries.
func (r *request) rule(u int32, groups []fabric.PortGroups, inUse []uint64) func(lid int, port uint8) {
	type ban struct {
		groups *fabric.PortGroups
		ports  uint64
	}
	var (
		known [256]bool
		bans  [256][]ban // by entry
	)
	find := func(entry uint8) (bans []ban) {
		floor := int32(topRank)
		if c := r.channel(u, entry); r.head[c] != nowhere {
			floor = r.rank[c]
		}
		own := ban{groups: &groups[u]}
		for _, a := range r.open[u] {
			if r.rank[a.out] < floor {
				own.ports |= portBit(a.port) & inUse[u]
			}
			if back := portBit(r.portOf(a.to, a.back)) & inUse[a.to]; back != 0 && r.rank[a.back] >= floor {
				bans = append(bans, ban{&groups[a.to], back})
			}
		}
		if own.ports != 0 {
			bans = append(bans, own)
		}
		return bans
	}
	return func(lid int, port uint8) {
		if !known[port] {
			known[port], bans[port] = true, find(port)
		}
		for _, b := range bans[port] {
			if number := int(b.groups.Table.Out(mad.LID(lid))); number < len(b.groups.Masks) {
				b.groups.Masks[number] &^= b.ports
			}
		}
	}
}

// portBit is a port's bit in a mask. Ports above 64 have none.
func portBit(port uint8) uint64 { return 1 << (port - 1) }

func (g *graph) groupTableSize(u int32, lft fabric.Table) int {
	return min(len(lft), int(g.nodes[u].PortGroupFDBCap))
}
