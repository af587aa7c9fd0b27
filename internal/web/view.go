package web

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/transport/mad"
)

// The model forgets what has failed, and a picture must not. It shows the latest maxLosses for lossesShown.
const (
	lossesShown = 24 * time.Hour
	maxLosses   = 1 << 14
)

type viewRequest struct {
	when
	Unless string `json:"unless,omitzero"` // the version that the caller has; if it still holds, the reply is null
}

type view struct {
	Version string        `json:"version"`
	Seq     uint64        `json:"seq"`
	Stored  uint64        `json:"stored"` // the last event on disk, at which a search may start
	Time    time.Time     `json:"time"`
	Oldest  time.Time     `json:"oldest"` // of the log's events
	Metered bool          `json:"metered"`
	Census  fabric.Census `json:"census"`
	Notes   []note        `json:"notes"`
	Nodes   []viewNode    `json:"nodes"`
	Links   []viewLink    `json:"links"`
}

// note is a problem or a hold.
type note struct {
	Port events.Port `json:"port"`
	Text string      `json:"text"`
}

type viewNode struct {
	events.Node
	Switch bool    `json:"switch,omitzero"`
	Tier   int     `json:"tier"` // 0 for adapters, and 1 for the switches that serve them
	LID    mad.LID `json:"lid,omitzero"`
	State  string  `json:"state,omitzero"` // lost or held
	Host   bool    `json:"host,omitzero"`  // neither a switch nor a part of one
}

type viewLink struct {
	Nodes [2]int   `json:"nodes"` // indexes
	Ports [2]uint8 `json:"ports"`
	State string   `json:"state,omitzero"` // lost, inactive, held or sick
	Load  int      `json:"load,omitzero"`  // per cent, in the busier direction
}

func (b *Backend) view(ctx context.Context, r viewRequest) (*view, error) {
	f, err := b.Server.Fabric(ctx, r.At)
	if err != nil {
		return nil, err
	}
	table := b.table(r.when)
	version := fmt.Sprint(f.Position.Seq)
	if table != nil {
		version += fmt.Sprint("-", table.Finished.UnixMilli())
	}
	if version == r.Unless {
		return nil, nil
	}
	known := &b.recent
	if !r.At.IsZero() {
		known = known.before(f)
	}
	losses, err := known.upTo(ctx, b, f)
	if err != nil {
		return nil, err
	}
	v := draw(f, table, losses)
	v.Version, v.Stored = version, b.Server.Log.History().Head().Seq
	for first, err := range b.Server.Events(ctx, history.Query{}) {
		v.Oldest = first.Time
		return v, err
	}
	return v, nil
}

// recent is the losses in the log, which is thus searched once and not for each view.
type recent struct {
	sync.Mutex
	since  time.Time
	seq    uint64 // the search has come this far
	losses []events.Event
}

// before returns r if it reaches back to the start of the period before f, or to the start of the log.
func (r *recent) before(f *fabric.Fabric) *recent {
	r.Lock()
	defer r.Unlock()
	if r.seq > 0 && !r.since.After(f.Time.Add(-lossesShown)) {
		return r
	}
	return &recent{}
}

// upTo lists the losses in the period before f.
func (r *recent) upTo(ctx context.Context, b *Backend, f *fabric.Fabric) ([]events.Event, error) {
	r.Lock()
	defer r.Unlock()
	start, seq := f.Time.Add(-lossesShown), f.Position.Seq
	if r.seq < seq {
		q := history.Query{Since: history.AtSeq(r.seq + 1), Until: history.AtSeq(seq), Kinds: []string{"link.down", "node.lost"}}
		if r.seq == 0 {
			// Twice the period, so that views of the last day need no search of their own.
			r.since = start.Add(-lossesShown)
			q.Since = history.Moment{Time: r.since}
		}
		for e, err := range b.Server.Events(ctx, q) {
			if err != nil {
				return nil, err
			}
			if r.losses, r.seq = append(r.losses, e), e.Seq; len(r.losses) > maxLosses {
				r.since, r.losses = r.losses[0].Time, r.losses[1:]
			}
		}
		r.seq = max(r.seq, min(seq, b.Server.Log.History().Head().Seq))
	}
	return slices.DeleteFunc(slices.Clone(r.losses), func(e events.Event) bool { return e.Seq > seq || e.Time.Before(start) }), nil
}

// linkState is what keeps a link out of use, if anything.
func linkState(f *fabric.Fabric, at fabric.End) string {
	switch {
	case !f.Active(at):
		return "inactive"
	case f.Drained(at):
		return "held"
	}
	return ""
}

// socket is a port by GUID.
type socket struct {
	node mad.GUID
	num  uint8
}

func socketOf(p events.Port) socket { return socket{p.GUID, p.Num} }

func draw(f *fabric.Fabric, table *counters.Table, losses []events.Event) *view {
	v := &view{Seq: f.Position.Seq, Time: f.Time, Metered: table != nil && !table.First, Census: f.Census(), Notes: []note{}, Nodes: []viewNode{}, Links: []viewLink{}}
	marks := map[socket]string{}
	for _, p := range f.Problems() {
		v.Notes, marks[socketOf(p.Port)] = append(v.Notes, note{p.Port, p.Text}), "sick"
	}
	for _, h := range f.Holds() {
		v.Notes, marks[socketOf(h.Port)] = append(v.Notes, note{h.Port, (&events.HoldPlaced{Hold: h}).String()}), "held"
	}
	index, taken := map[mad.GUID]int{}, map[socket]bool{}
	addNode := func(n viewNode) { index[n.GUID], v.Nodes = len(v.Nodes), append(v.Nodes, n) }
	addLink := func(a, b events.Port, state string, load float64) {
		i, hasA := index[a.GUID]
		j, hasB := index[b.GUID]
		if hasA && hasB && !taken[socketOf(a)] && !taken[socketOf(b)] {
			taken[socketOf(a)], taken[socketOf(b)] = true, true
			v.Links = append(v.Links, viewLink{[2]int{i, j}, [2]uint8{a.Num, b.Num}, state, int(100*load + 0.5)})
		}
	}
	nodes := f.Sorted()
	for _, n := range nodes {
		node := viewNode{Node: n.Ref(), Switch: n.IsSwitch(), State: marks[socket{n.GUID, 0}], Host: n.IsHost()}
		for _, p := range n.EndPorts() {
			node.LID = cmp.Or(node.LID, p.LID)
		}
		addNode(node)
	}
	for _, n := range nodes {
		for num, p := range n.Links() {
			if a, b := n.PortRef(num), f.Ref(p.Peer); !taken[socketOf(a)] {
				state := cmp.Or(linkState(f, p.Peer), marks[socketOf(a)], marks[socketOf(b)])
				addLink(a, b, state, max(table.Flow(f, n.End(num)).Load, table.Flow(f, p.Peer).Load))
			}
		}
	}
	for _, e := range slices.Backward(losses) { // a node is lost after its links
		switch lost := e.Body.(type) {
		case *events.NodeLost:
			if _, shown := index[lost.Node.GUID]; !shown {
				n := fabric.Node{Name: lost.Node.Name, Hardware: events.Hardware{Type: lost.Type}}
				addNode(viewNode{Node: lost.Node, Switch: n.IsSwitch(), State: "lost", Host: n.IsHost()})
			}
		case *events.LinkDown:
			state := "lost"
			if marks[socketOf(lost.A)] == "held" || marks[socketOf(lost.B)] == "held" {
				state = "held"
			}
			addLink(lost.A, lost.B, state, 0)
		}
	}
	v.rank()
	return v
}

// rank gives each switch its distance from the leaves. A spine with a service host or two is no leaf.
func (v *view) rank() {
	hosts, near := make([]int, len(v.Nodes)), make([][]int, len(v.Nodes))
	for _, link := range v.Links {
		for side, i := range link.Nodes {
			if other := link.Nodes[1-side]; v.Nodes[other].Switch {
				near[i] = append(near[i], other)
			} else if v.Nodes[other].Host {
				hosts[i]++
			}
		}
	}
	var queue []int
	for i := range v.Nodes {
		if n := &v.Nodes[i]; n.Switch {
			if n.Tier = -1; 5*hosts[i] >= len(near[i]) {
				n.Tier, queue = 1, append(queue, i)
			}
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, i := range near[queue[0]] {
			if v.Nodes[i].Tier < 0 {
				v.Nodes[i].Tier, queue = v.Nodes[queue[0]].Tier+1, append(queue, i)
			}
		}
	}
	for i := range v.Nodes {
		if v.Nodes[i].Tier < 0 { // no leaf leads here
			v.Nodes[i].Tier = 1
		}
	}
}
