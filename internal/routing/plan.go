package routing

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Plan is a change of tables. With no stages there is nothing to do.
type Plan struct {
	Summary events.RoutesPlanned
	Stages  []Stage

	tree func() (map[mad.GUID]uint8, bool)
}

// Stage is writes that are safe in any order, once the stages before it are acknowledged.
type Stage struct {
	Pause  bool                  // wait out the packet lifetime first
	Lanes  *events.LanesAssigned // if not nil, record it before the writes
	Writes []events.Routes

	// Groups are changes of port groups, in a stage that has nothing else. Only the masks that differ from
	// those held need writing. PortGroupTop is their number, and is raised after all masks below it are written.
	Groups []events.PortGroups
}

// Moves reports whether the plan changes more than port groups.
func (p *Plan) Moves() bool {
	return slices.ContainsFunc(p.Stages, func(s Stage) bool { return s.Groups == nil })
}

// Apply returns a fork of f in which the plan is carried out.
func (p *Plan) Apply(f *fabric.Fabric) (*fabric.Fabric, error) {
	routed := f.Fork()
	for _, body := range p.bodies() {
		if err := routed.Add(body); err != nil {
			return nil, err
		}
	}
	return routed.Snapshot(), nil
}

func (p *Plan) bodies() []events.Body {
	all := []events.Body{&p.Summary}
	for _, stage := range p.Stages {
		if stage.Lanes != nil {
			all = append(all, stage.Lanes)
		}
		for _, routes := range stage.Writes {
			all = append(all, &events.RoutesWritten{Routes: routes})
		}
		for _, groups := range stage.Groups {
			all = append(all, &events.PortGroupsHeld{PortGroups: groups})
		}
	}
	return all
}

func (p *Plan) pauses() bool {
	return slices.ContainsFunc(p.Stages, func(s Stage) bool { return s.Pause })
}

// begin starts the plan afresh.
func (r *request) begin(engine, why string) {
	r.plan, r.planned, r.pause = &Plan{Summary: events.RoutesPlanned{Engine: engine, Why: why}}, r.held, r.owed
	r.proven, r.steps = 0, nil
}

func (r *request) note(format string, args ...any) {
	r.plan.Summary.Notes = append(r.plan.Summary.Notes, fmt.Sprintf(format, args...))
}

// write adds the stage that leads to the given tables, unless it has nothing to do.
func (r *request) write(tables []fabric.Table, stage Stage) {
	sum := &r.plan.Summary
	for u, n := range r.switches {
		before, after := r.planned[u], tables[u]
		if sameMemory(before, after) || bytes.Equal(before, after) {
			continue
		}
		runs := after.Diff(before)
		stage.Writes = append(stage.Writes, events.Routes{OnNode: events.OnNode{Node: n.Ref()}, Size: len(after), Runs: runs})
		for _, run := range runs {
			sum.Blocks += wholeBlocks(len(run.Ports)) / mad.LFTBlockSize
		}
	}
	if r.planned = tables; stage.Writes != nil || stage.Lanes != nil {
		stage.Pause, r.pause = r.pause, false
		r.plan.Stages = append(r.plan.Stages, stage)
		sum.Stages++
	}
}

// count sums up how the planned tables differ from those held.
func (r *request) count() {
	sum := &r.plan.Summary
	for u := range r.switches {
		before, after := r.held[u], r.planned[u]
		if len(before) == 0 {
			sum.Added += len(after) - bytes.Count(after, []byte{mad.NoRoute})
			continue
		}
		differences(before, after, func(lid int, port uint8) {
			switch {
			case port == mad.NoRoute:
				sum.Withdrawn++
			case before.Out(mad.LID(lid)) == mad.NoRoute:
				sum.Added++
			default:
				sum.Moved++
			}
		})
	}
}

// replace leads to the target from any tables: it withdraws the entries that change, then brings in the new ones
// with any new SLs. A packet so follows a part of its old route or a part of its new one, never both.
func (r *request) replace(target columns, lanes *events.LanesAssigned, pause bool) {
	if r.Cold {
		r.write(target.tables(r.graph), Stage{Lanes: lanes})
		return
	}
	d := draft{graph: r.holding(r.planned)}
	held := r.readColumns(r.planned)
	for lid := range r.homes {
		before := held.of(lid)
		if bytes.Equal(before, target.of(lid)) {
			continue
		}
		for u, port := range target.of(lid) {
			if port != before[u] {
				d.add(0, int32(u), lid, mad.NoRoute)
				d.add(1, int32(u), lid, port)
			}
		}
	}
	for i, tables := range d.tables() {
		if stages := len(r.plan.Stages); i == 0 {
			r.write(tables, Stage{})
			r.pause = r.pause || pause && len(r.plan.Stages) > stages
		} else {
			r.write(tables, Stage{Lanes: lanes})
			lanes = nil
		}
	}
	r.write(r.planned, Stage{Lanes: lanes})
}

// draft is changes to a graph's tables, by stage and switch.
type draft struct {
	*graph
	edits [][][]edit
}

type edit struct {
	lid  uint16
	port uint8
}

func (d *draft) add(stage int, u int32, lid int, port uint8) {
	for len(d.edits) <= stage {
		d.edits = append(d.edits, make([][]edit, len(d.seats)))
	}
	d.edits[stage][u] = append(d.edits[stage][u], edit{uint16(lid), port})
}

// tables lists what the switches hold after each stage.
func (d *draft) tables() (stages [][]fabric.Table) {
	tables := d.held
	for _, bySwitch := range d.edits {
		tables = slices.Clone(tables)
		for u, edits := range bySwitch {
			if edits != nil {
				tables[u] = tables[u].Resized(d.tableSize(int32(u), len(tables[u])))
			}
			for _, e := range edits {
				tables[u][e.lid] = e.port
			}
		}
		stages = append(stages, tables)
	}
	return stages
}
