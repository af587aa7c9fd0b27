package lids

import (
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// leaf is one switch, with GUID 100, whose table has room for LIDs 1 to 7. The host on port n has GUID n.
type leaf struct {
	*testing.T
	*fabric.Fabric
}

func on(guid mad.GUID, num uint8) events.Port {
	return events.Port{Node: events.Node{GUID: guid}, Num: num}
}

func newLeaf(t *testing.T, hosts ...uint8) leaf {
	l := leaf{t, fabric.New()}
	l.add(&events.NodeFound{OnNode: events.OnNode{Node: on(100, 0).Node}, Hardware: events.Hardware{Type: mad.Switch, NumPorts: 20, LinearFDBCap: 8}},
		&events.PortDescribed{OnPort: events.OnPort{Port: on(100, 0)}, PortGUID: 100})
	l.plug(hosts...)
	return l
}

func (l leaf) add(bodies ...events.Body) {
	l.Helper()
	for _, body := range bodies {
		if err := l.Apply(events.Event{Time: l.Time.Add(time.Second), Body: body}); err != nil {
			l.Fatal(err)
		}
	}
}

func (l leaf) plug(hosts ...uint8) {
	for _, n := range hosts {
		host := on(mad.GUID(n), 1)
		l.add(&events.NodeFound{OnNode: events.OnNode{Node: host.Node}, Hardware: events.Hardware{Type: mad.Adapter, NumPorts: 1}},
			&events.PortDescribed{OnPort: events.OnPort{Port: host}, PortGUID: host.GUID},
			&events.LinkUp{OnLink: events.OnLink{A: on(100, n), B: host}})
	}
}

func (l leaf) pull(hosts ...uint8) {
	for _, n := range hosts {
		host := on(mad.GUID(n), 1)
		l.add(&events.LinkDown{OnLink: events.OnLink{A: on(100, n), B: host}}, &events.NodeLost{OnNode: events.OnNode{Node: host.Node}})
	}
}

// assign applies Assign, and requires the given leases of it.
func (l leaf) assign(lmc mad.LMC, found map[mad.GUID]Found, want map[mad.GUID]mad.LID) []events.Body {
	l.Helper()
	bodies := Assign(l.Fabric, lmc, found, nil)
	l.add(bodies...)
	for guid, lid := range want {
		if lease, _ := l.Lease(guid); lease.LID != lid {
			l.Errorf("port %d has LID %d, want %d", uint64(guid), lease.LID, lid)
		}
	}
	return bodies
}

func TestFoundLIDs(t *testing.T) {
	newLeaf(t, 1, 2, 3, 4, 5).assign(0,
		map[mad.GUID]Found{1: {LID: 5}, 2: {LID: 5, Active: true}, 3: {LID: 0xffff}, 4: {LID: 8}, 5: {LID: 1}},
		map[mad.GUID]mad.LID{100: 2, 1: 3, 2: 5, 3: 4, 4: 6, 5: 1})
}

func TestLeaseYieldsOnlyToAPortInUse(t *testing.T) {
	l := newLeaf(t, 1, 2)
	l.assign(0, nil, map[mad.GUID]mad.LID{100: 1, 1: 2, 2: 3})
	l.pull(1, 2)
	l.plug(3, 4)
	l.assign(0, map[mad.GUID]Found{3: {LID: 2}, 4: {LID: 3, Active: true}}, map[mad.GUID]mad.LID{1: 2, 2: 0, 3: 4, 4: 3})
}

func TestPortsInUseSwapLIDs(t *testing.T) {
	l := newLeaf(t, 1, 2)
	l.assign(0, nil, nil)
	l.assign(0, map[mad.GUID]Found{1: {3, true}, 2: {2, true}}, map[mad.GUID]mad.LID{1: 3, 2: 2})
}

func TestBlocksAreAligned(t *testing.T) {
	l := newLeaf(t, 1, 2, 3)
	l.assign(0, nil, map[mad.GUID]mad.LID{1: 2, 2: 3, 3: 4})
	l.assign(1, nil, map[mad.GUID]mad.LID{100: 1, 1: 2, 2: 6, 3: 4})
}

func TestLongestMissingIsRecycledOnlyWhenSpaceRunsOut(t *testing.T) {
	l := newLeaf(t, 1, 2, 3, 4, 5)
	l.assign(0, nil, nil)
	l.pull(4, 2)
	l.plug(6)
	l.assign(0, nil, map[mad.GUID]mad.LID{6: 7, 4: 5, 2: 3})
	l.plug(7)
	l.assign(0, nil, map[mad.GUID]mad.LID{7: 5, 4: 0, 2: 3})
	l.plug(8, 9)
	bodies := l.assign(0, nil, map[mad.GUID]mad.LID{8: 3, 9: 0})
	if e, ok := bodies[len(bodies)-1].(*events.LIDExhausted); !ok || e.Ports != 1 || e.Port.GUID != 9 {
		t.Errorf("the last event is: %v", bodies[len(bodies)-1])
	}
}
