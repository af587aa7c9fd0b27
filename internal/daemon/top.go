package daemon

import (
	"cmp"
	"context"
	"errors"

	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/replay"
)

// Top ranks ports by their counters.
const Top control.Command[TopRequest, counters.Top] = "top"

// TopRequest says how long each list may be.
type TopRequest struct {
	Limit uint16 `json:"limit,omitzero"`
}

func top(l *loop.Loop, m *replay.Host) func(context.Context, TopRequest) (counters.Top, error) {
	return func(_ context.Context, r TopRequest) (counters.Top, error) {
		var f *fabric.Fabric
		var table *counters.Table
		if l.Do(func() { f, table = m.Snapshot(), m.Counters() }); table == nil {
			return counters.Top{}, errors.New("no counters have been read: a master or an observer reads them once the subnet is up, unless sweep is 0 or counters are off")
		}
		return table.Top(f, int(cmp.Or(r.Limit, 10))), nil
	}
}
