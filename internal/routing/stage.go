package routing

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// schedule sorts changes of routes into stages, of which every subset is safe.
//
// Old and new routes all rise in rank, but an old entry next to a new one may
// not. Such a pair is ordered so that it is never held: an entry that moves to a
// higher rank waits for the switch after it, and one that moves lower waits for
// those before it. The first sort never waits for the second, so there is always an order.
type schedule struct {
	*state
	draft draft

	changed []int32
	stage   []int // by switch
}

func newSchedule(s *state) *schedule {
	return &schedule{state: s, draft: draft{graph: s.graph}, stage: make([]int, s.height)}
}

// move adds the change of one LID's routes to column.
func (s *schedule) move(lid int, column []byte) {
	old := s.of(lid)
	if bytes.Equal(old, column) {
		return
	}
	s.changed = s.changed[:0]
	for u, port := range column {
		if port != old[u] {
			s.changed, s.stage[u] = append(s.changed, int32(u)), 0
		}
	}
	// The bound matters only if the new routes do not rise, which the check then reports.
	for again, rounds := true, 0; again && rounds <= len(s.changed); rounds++ {
		again = false
		wait := func(u, first int32) {
			if s.stage[u] <= s.stage[first] {
				s.stage[u], again = s.stage[first]+1, true
			}
		}
		for _, u := range s.changed {
			if c := s.channel(u, column[u]); s.head[c] != nowhere && !s.rises(c, old[s.head[c]]) {
				wait(u, s.head[c])
			}
			if c := s.channel(u, old[u]); s.head[c] != nowhere && !s.rises(c, column[s.head[c]]) {
				wait(s.head[c], u)
			}
		}
	}
	for _, u := range s.changed {
		s.draft.add(s.stage[u], u, lid, column[u])
	}
}

// errUnsafe marks a plan that failed its check, which is a fault in the engine.
var errUnsafe = errors.New("the planned routes failed their check; please report this, and try weft rebalance")

// checkStages judges stages by the tables alone: in no subset of a stage may a new entry make
// a turn that fails to rise. It returns the routes that the last stage leaves, for the LIDs that changed.
func (s *state) checkStages(stages [][]fabric.Table) (routes [][]byte, err error) {
	routes, held := make([][]byte, len(s.homes)), s.held
	for _, tables := range stages {
		before := make([][]byte, len(s.homes))
		for u := range tables {
			differences(held[u], tables[u], func(lid int, port uint8) {
				if before[lid] == nil {
					if before[lid] = routes[lid]; before[lid] == nil {
						before[lid] = s.of(lid)
					}
					routes[lid] = slices.Clone(before[lid])
				}
				routes[lid][u] = port
			})
		}
		for lid, column := range before {
			if u := s.unsafeMix(column, routes[lid]); u != nowhere {
				return nil, fmt.Errorf("LID %d could deadlock at %v: %w", lid, s.nodes[u].Ref(), errUnsafe)
			}
		}
		held = tables
	}
	return routes, nil
}

// unsafeMix finds a switch from which a mix of two columns makes a turn that is new and does not rise.
func (s *state) unsafeMix(before, after []byte) int32 {
	for u, port := range before {
		c := s.channel(int32(u), port)
		if v := s.head[c]; v != nowhere && after[v] != before[v] && !s.rises(c, after[v]) {
			return int32(u)
		}
		if after[u] == port {
			continue
		}
		c = s.channel(int32(u), after[u])
		if v := s.head[c]; v != nowhere && (!s.rises(c, before[v]) || !s.rises(c, after[v])) {
			return int32(u)
		}
	}
	return nowhere
}

// checkComplete reports a wrong entry, given the routes of the LIDs that changed.
func (s *state) checkComplete(routes [][]byte) error {
	for lid, suspect := range s.suspect {
		column := s.of(lid)
		if lid < len(routes) && routes[lid] != nil {
			column, suspect = routes[lid], true
		}
		if !suspect {
			continue
		}
		if u := s.flaw(lid, column); u != nowhere {
			return fmt.Errorf("%v would send LID %d to port %d: %w", s.nodes[u].Ref(), mad.LID(lid), column[u], errUnsafe)
		}
	}
	return nil
}
