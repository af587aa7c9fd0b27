package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// Top ranks ports by their counters.
const Top control.Command[TopRequest, counters.Top] = "top"

const (
	viewCommand      control.Command[viewRequest, *view]                = "view"
	nodeCommand      control.Command[nodeRequest, nodeReply]            = "node"
	traceCommand     control.Command[traceRequest, []history.Trace]     = "trace"
	incidentsCommand control.Command[incidentsRequest, []incidentReply] = "incidents"
)

// Backend is what the API has of a running manager. Its functions are called off the loop.
type Backend struct {
	Server      *control.Server
	Counters    func() *counters.Table
	Metrics     http.Handler
	EditTenants func(ctx context.Context, reason string, edit func([]policy.Tenant) []policy.Tenant) error

	recent recent

	probing  sync.Mutex
	probed   control.Status
	probedAt time.Time
}

// Publish adds the questions that the page and `weft top` ask.
func (b *Backend) Publish() {
	control.Publish(b.Server, Top, control.Reads, "The busiest and the sickest ports.", b.top)
	control.Publish(b.Server, viewCommand, control.Reads, "Every node and link, with its tier, health and load, now or at a moment.", b.view)
	control.Publish(b.Server, nodeCommand, control.Reads, "One node, with its ports, cables and counters.", b.node)
	control.Publish(b.Server, traceCommand, control.Reads, "The paths between two nodes.", b.trace)
	control.Publish(b.Server, incidentsCommand, control.Reads, "The latest incidents of a period, oldest first.", b.incidents)
}

// probe answers anyone, so it tells no more than yes or no, and asks the manager ten times a second at most.
func (b *Backend) probe(good func(control.Status) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		b.probing.Lock()
		if time.Since(b.probedAt) > 100*time.Millisecond {
			b.probed, _ = b.Server.Status(r.Context())
			b.probedAt = time.Now()
		}
		status := b.probed
		b.probing.Unlock()
		if status.Running && good(status) {
			fmt.Fprintln(w, "yes")
		} else {
			http.Error(w, "no", http.StatusServiceUnavailable)
		}
	}
}

// TopRequest says how long each list may be.
type TopRequest struct {
	Limit uint16 `json:"limit,omitzero"`
}

func (b *Backend) top(ctx context.Context, r TopRequest) (counters.Top, error) {
	table := b.Counters()
	if table == nil {
		return counters.Top{}, errors.New("no counters have been read: a master or an observer reads them once the subnet is up, unless sweep is 0 or counters are off")
	}
	f, err := b.Server.Fabric(ctx, history.Moment{})
	if err != nil {
		return counters.Top{}, err
	}
	return table.Top(f, int(cmp.Or(r.Limit, 10))), nil
}

// when is the part of a request that can ask about the past.
type when struct {
	At history.Moment `json:"at,omitzero"`
}

// table is nil for the past, of which no counters are kept.
func (b *Backend) table(w when) *counters.Table {
	if w.At.IsZero() {
		return b.Counters()
	}
	return nil
}

type nodeRequest struct {
	when
	Node string `json:"node"`
}

type nodeReply struct {
	events.Node
	events.Hardware
	Ports []portReply `json:"ports"`
}

type portReply struct {
	Num      uint8             `json:"port"`
	State    string            `json:"state"`
	GUID     mad.GUID          `json:"guid,omitzero"`
	LID      mad.LID           `json:"lid,omitzero"`
	PKeys    []mad.PKey        `json:"pkeys,omitzero"`
	Peer     events.Port       `json:"peer,omitzero"`
	Signal   events.Signal     `json:"signal,omitzero"`
	Load     float64           `json:"load,omitzero"`
	Rates    counters.Rates    `json:"rates,omitzero"`
	Counters map[string]uint64 `json:"counters,omitzero"`
	Stuck    []mad.Counter     `json:"stuck,omitzero"`
}

func (b *Backend) node(ctx context.Context, r nodeRequest) (reply nodeReply, err error) {
	f, err := b.Server.Fabric(ctx, r.At)
	if err != nil {
		return reply, err
	}
	at, err := f.Lookup(r.Node)
	if err != nil {
		return reply, err
	}
	n, table := f.Node(at.Node), b.table(r.when)
	reply = nodeReply{Node: n.Ref(), Hardware: n.Hardware}
	for num, p := range n.Ports {
		at := n.End(uint8(num))
		port := portReply{Num: at.Port, State: "down", GUID: p.GUID, LID: p.LID, PKeys: p.PKeys}
		switch {
		case num == 0 && !n.IsSwitch():
			continue
		case num == 0:
			port.State = "management"
		case p.Peer.Valid():
			flow := table.Flow(f, at)
			port.Peer, port.Signal, port.Load, port.Rates, port.Stuck = flow.Peer, p.Signal, flow.Load, flow.Rates, flow.Stuck
			port.State = cmp.Or(linkState(f, at), "active")
		}
		if read := table.Port(f.Ref(at)); read != nil {
			port.Counters = map[string]uint64{}
			for c := range counters.Count {
				if read.Has(c) {
					port.Counters[c.String()] = read.Totals[c]
				}
			}
		}
		reply.Ports = append(reply.Ports, port)
	}
	return reply, nil
}

type traceRequest struct {
	when
	From string `json:"from"`
	To   string `json:"to"`
}

func (b *Backend) trace(ctx context.Context, r traceRequest) ([]history.Trace, error) {
	f, err := b.Server.Fabric(ctx, r.At)
	if err != nil {
		return nil, err
	}
	return history.Traces(f, r.From, r.To)
}

// Trace has a running manager follow the routes, which spares copying every table. Without one it reads the log.
func Trace(ctx context.Context, folder control.Folder, at history.Moment, from, to string) ([]history.Trace, error) {
	traces, err := traceCommand.Call(ctx, folder, traceRequest{when{at}, from, to})
	if !errors.Is(err, control.ErrNotRunning) {
		return traces, err
	}
	f, err := folder.Fabric(ctx, at)
	if err != nil {
		return nil, err
	}
	return history.Traces(f, from, to)
}

const maxIncidents = 200

type incidentsRequest struct {
	Since history.Moment `json:"since,omitzero"`
	Until history.Moment `json:"until,omitzero"`
}

type incidentReply struct {
	events.Incident
	Seq  uint64 `json:"seq"` // of the event that closed it
	Text string `json:"text"`
}

func (b *Backend) incidents(ctx context.Context, r incidentsRequest) ([]incidentReply, error) {
	list := []incidentReply{}
	for e, err := range b.Server.Events(ctx, history.Query{Since: r.Since, Until: r.Until, Kinds: []string{"incident"}}) {
		if err != nil {
			return nil, err
		}
		if incident, ok := e.Body.(*events.Incident); ok {
			list = append(list[max(len(list)+1-maxIncidents, 0):], incidentReply{*incident, e.Seq, incident.String()})
		}
	}
	return list, nil
}
