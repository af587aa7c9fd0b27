package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/capture"
)

// Fabric returns the fabric at a recorded moment, by default the last. It folds
// the recorded events, so it works where today's manager would act otherwise.
func Fabric(path string, at history.Moment) (*fabric.Fabric, error) {
	in, err := capture.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	f, first := in.Fabric, in.Fabric.Position.Seq
	for err == nil && (at.Seq == nil || f.Position.Seq < *at.Seq) {
		var r *capture.Record
		if r, err = in.Next(); err != nil || r.Kind == capture.End || !at.Time.IsZero() && r.Time.After(at.Time) {
			break
		}
		var o order
		if r.Kind == capture.Called && json.Unmarshal(r.Data, &o) == nil && o.News != nil && o.News.Snapshot != nil {
			f, err = store.ReadFabric(bytes.NewReader(o.News.Snapshot))
		} else if r.Kind == capture.Logged {
			var e events.Event
			if e, err = store.DecodeEvent(r.Data); err == nil {
				err = f.Apply(e)
			}
		}
	}
	switch {
	case err != nil && !errors.Is(err, capture.ErrCutShort):
		return nil, fmt.Errorf("%s: %w", path, err)
	case at.Seq != nil && *at.Seq < first:
		return nil, fmt.Errorf("%s begins after event %d, so it has no event %d", path, first, *at.Seq)
	case at.Seq != nil && *at.Seq > f.Position.Seq:
		return nil, fmt.Errorf("%s ends with event %d, so it has no event %d", path, f.Position.Seq, *at.Seq)
	case !at.Time.IsZero() && at.Time.Before(in.Began):
		return nil, fmt.Errorf("%s does not reach back to %s: it begins at %s", path, history.Stamp(at.Time), history.Stamp(in.Began))
	}
	return f, nil
}
