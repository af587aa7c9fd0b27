package sa_test

import (
	"testing"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestPathsGetTheirLayersSLAndSwitchesItsLane(t *testing.T) {
	l := newLive(t, "torus:5:4:1:1", true)
	l.routing = routing.Options{Engine: "lash"}
	l.start()
	l.do(func() {
		l.manager.Execute(actors.Command{Verb: actors.Rebalance}, func(_ actors.Outcome, err error) { l.check(err) })
	})
	f, from, used := l.model(), l.hosts[1], map[mad.SL]bool{}
	leaf := func(h *host) *fabric.Node { return f.Node(f.Attachment(f.ByPortGUID(h.guid)).Node) }
	for _, to := range l.hosts {
		records, err := l.ask(from, mad.Get, &mad.PathRecord{SGID: from.gid(), DGID: to.gid()}, mad.PathSGID|mad.PathDGID)
		l.check(err)
		want, _ := f.Manager.Lanes.SL(leaf(to).GUID, leaf(from).GUID)
		if used[want] = true; records[0].(*mad.PathRecord).SL != want {
			t.Errorf("the path to %v is %+v, want SL %d", to.at, records[0], want)
		}
	}
	records, err := l.ask(from, mad.Get, &mad.SLToVLRecord{LID: leaf(from).Ports[0].LID, InPort: 2, OutPort: 3},
		mad.RecordLID|mad.SLToVLRecordInPort|mad.SLToVLRecordOutPort)
	l.check(err)
	if got := records[0].(*mad.SLToVLRecord).VLs; len(used) < 2 || got != fabric.LayerTable(mad.VLs8) {
		t.Errorf("paths have SLs %v, and a switch maps SLs to %v", used, got)
	}
}
