package routing

import (
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// given is the file engine. It loads the operator's tables at the start, when links
// return and on a rebalance. In between, the default engine keeps them in repair.
type given struct {
	*upDown
	Options
	refusal error // why the tables were last found unfit
}

func (e *given) plan(r *request) error {
	if !r.Cold && !r.Rebalance && !r.reseated && !slices.Contains(r.fresh, true) {
		if e.refusal != nil {
			return e.refusal
		}
		return e.upDown.plan(r)
	}
	target, mended, err := e.complete(r)
	switch e.refusal = err; {
	case err != nil:
		return err
	case mended.Moved+mended.Withdrawn > 0 && !r.Cold && !r.Rebalance:
		return e.upDown.plan(r) // the fabric is not yet the one that they were made for
	case mended.Blocks > 0:
		r.note("the tables given do not suit the fabric, so %d entries are added, %d moved and %d withdrawn",
			mended.Added, mended.Moved, mended.Withdrawn)
	}
	if !r.Cold {
		e.follow(r)
	}
	if r.Cold || target.rank == nil || e.state.rank == nil || !target.rank.admit(r.graph, e.state.turns) {
		r.replace(target.columns, nil, true)
	} else if err := (&planner{request: r, state: e.state}).rebalance(target.rank, target.columns); err != nil {
		return err
	}
	if r.Cold {
		e.state = loadState(r.holding(r.planned), columns{})
	}
	if target.rank == nil && !target.safeForAdapters() {
		r.note("the tables given could deadlock, and are loaded as asked")
	}
	r.plan.tree = target.tree()
	return nil
}

// sources gives each LID in f the LID that its port has in the tables, or 0.
func (e *given) sources(f *fabric.Fabric) []mad.LID {
	base := map[mad.GUID]mad.LID{}
	for lid, guid := range slices.Backward(e.Owners) {
		base[guid] = mad.LID(lid)
	}
	ownerOf := func(lid mad.LID) mad.GUID {
		if int(lid) < len(e.Owners) {
			return e.Owners[lid]
		}
		return 0
	}
	sources := make([]mad.LID, f.MaxLID()+1)
	for n := range f.Nodes() {
		for _, p := range n.EndPorts() {
			for i := range p.LMC.Count() {
				if lid := base[p.GUID] + i; p.LID != 0 && ownerOf(lid) == p.GUID {
					sources[p.LID+i] = lid
				} else if p.LID != 0 && ownerOf(p.LID+i) == 0 {
					sources[p.LID+i] = p.LID + i
				}
			}
		}
	}
	return sources
}

// complete returns the state of the given tables, mended to suit the fabric.
func (e *given) complete(r *request) (*state, events.RoutesPlanned, error) {
	tables := make([]fabric.Table, len(r.seats))
	sources := e.sources(r.f)
	for u, n := range r.switches {
		table := e.Tables[n.GUID]
		tables[u] = fabric.Table{}.Resized(r.tableSize(u, 0))
		for lid, source := range sources[:min(len(sources), len(tables[u]))] {
			if source != 0 {
				tables[u][lid] = table.Out(source)
			}
		}
	}
	trial := &request{graph: r.holding(tables), f: r.f, fresh: make([]bool, len(r.head))}
	trial.begin("", "")
	mender := upDown{state: loadState(trial.graph, columns{}), allowDeadlock: e.AllowDeadlock}
	if mender.state.rank == nil && !e.AllowDeadlock && !mender.state.safeForAdapters() {
		return nil, events.RoutesPlanned{}, declined("its tables could deadlock; see weft check, or insist with --allow-deadlock")
	}
	if err := mender.plan(trial); err != nil {
		return nil, events.RoutesPlanned{}, err
	}
	trial.count()
	mender.state.follow(r.holding(trial.planned))
	return mender.state, trial.plan.Summary, nil
}
