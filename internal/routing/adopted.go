package routing

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// maxPathBytes keeps the event that holds every path's SL within one message of the stream.
const maxPathBytes = 700 << 10

// PathLevels packs a dump, which gives each source an SL for each LID.
func PathLevels(dump map[mad.GUID]fabric.Table) (*events.PathLevels, error) {
	levels, places, size := &events.PathLevels{Sources: slices.Sorted(maps.Keys(dump))}, map[string]int{}, 0
	for _, source := range levels.Sources {
		row := events.PackLevels(dump[source])
		if _, known := places[string(row)]; !known {
			places[string(row)], levels.SLs, size = len(levels.SLs), append(levels.SLs, row), size+len(row)
		}
		const perSource = 20
		if levels.Rows, size = append(levels.Rows, places[string(row)]), size+perSource; size > maxPathBytes {
			return nil, fmt.Errorf("its SLs take more than the %d KiB that one event can hold: leave it out, and Weft moves to its own routes", maxPathBytes>>10)
		}
	}
	return levels, nil
}

// adopt keeps another manager's tables that are safe only on the lanes of the dump, for as long as they need no change.
// It reports whether it did, and otherwise any reason that the operator should hear.
func (e *upDown) adopt(r *request, o Options) (bool, error) {
	paths, held := o.PathSLs, r.f.Manager.Lanes
	if paths == nil || r.Cold || r.Rebalance || held != nil && held.Paths == nil {
		return false, nil
	}
	if e.follow(r); e.state.rank != nil || e.tolerated || !e.state.loops() && e.state.safeForAdapters() {
		return false, nil
	}
	if e.state.checkComplete(nil) != nil || e.state.loops() {
		return false, declined("the tables need repair")
	}
	lanes, err := e.state.lanesOf(r.f, paths, o.TwoLevels)
	if err != nil {
		return false, err
	}
	r.begin("adopted", "the tables found are safe between adapters on the SLs of the dump, and are kept until they need a change")
	if assigned := (&events.LanesAssigned{Lanes: len(lanes), Paths: paths}); !reflect.DeepEqual(held, assigned) {
		r.write(r.planned, Stage{Lanes: assigned})
	}
	r.plan.tree = lanes[0].span()
	return true, nil
}

// lanesOf follows the routes between adapters, each on its lane. They must all arrive.
func (s *state) lanesOf(f *fabric.Fabric, paths *events.PathLevels, twoLevels bool) (lanes []*lane, err error) {
	limit, err := laneLimit(s.graph, twoLevels)
	if err != nil {
		return nil, err
	}
	type sender struct {
		sw  int32
		row string
	}
	turns, followed := laneTurns{s.noTurns()}, map[sender]bool{}
	for source, from := range s.homes {
		if from.port == 0 {
			continue
		}
		port := f.ByLID(mad.LID(source))
		row := paths.From(f.Port(port).GUID, f.Node(port.Node).GUID)
		if followed[sender{from.sw, string(row)}] {
			continue
		}
		followed[sender{from.sw, string(row)}] = true
		for lid, to := range s.homes {
			if to.port == 0 || to.sw == from.sw {
				continue
			}
			sl, stated := row.To(mad.LID(lid))
			if !stated || int(sl) >= limit {
				return nil, declined(fmt.Sprintf("it gives %v no SL below %d for LID %d", f.Ref(port), limit, lid))
			}
			turns.take(s.graph, sl, s.of(lid), from.sw)
		}
	}
	for i, turns := range turns {
		if lanes = append(lanes, newLane(s.graph, turns)); lanes[i] == nil {
			return nil, declined(fmt.Sprintf("on its SLs the tables have a credit loop on lane %d", i))
		}
	}
	return lanes, nil
}
