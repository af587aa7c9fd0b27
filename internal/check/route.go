package check

import (
	"slices"

	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/lids"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/transport/mad"
)

// Route returns m as a manager would leave it, with sound LIDs and tables.
func Route(m *formats.Model, lmc mad.LMC, o routing.Options) (*formats.Model, *routing.Plan, error) {
	f, err := lids.Offline(m.Fabric, lmc)
	if err != nil {
		return nil, nil, err
	}
	routed := *m
	routed.Flaws = slices.DeleteFunc(slices.Clone(m.Flaws), func(f formats.Flaw) bool { return f.Kind != formats.DuplicateGUID })
	var plan *routing.Plan
	routed.Fabric, plan, err = routing.Apply(f, o)
	return &routed, plan, err
}
