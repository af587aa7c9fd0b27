package counters

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Flow is one port of a link, with what it sends and receives.
type Flow struct {
	Port events.Port `json:"port"`
	Peer events.Port `json:"peer"`
	Load float64     `json:"load"` // the share of the link's rate that the port sends
	Rates
	Stuck []mad.Counter `json:"stuck,omitzero"`
}

// BytesPerSecond is what a link can carry, less the cost of its encoding.
func BytesPerSecond(s events.Signal) float64 {
	rate := float64(s.Mbps()) * 1e6 / 8
	switch {
	case s.Speed <= mad.QDR:
		return rate * 8 / 10
	case s.Speed == mad.FDR:
		return rate * 14.0625 / 14 * 64 / 66
	}
	return rate
}

// Flow describes a port that has a link.
func (t *Table) Flow(f *fabric.Fabric, at fabric.End) Flow {
	p := f.Port(at)
	flow := Flow{Port: f.Ref(at), Peer: f.Ref(p.Peer), Rates: t.Rates(f.Ref(at))}
	if most := BytesPerSecond(p.Signal); most > 0 {
		flow.Load = min(flow.Sent/most, 1)
	}
	if port := t.Port(flow.Port); port != nil {
		flow.Stuck = port.Stuck.List()
	}
	return flow
}

// Top is the busiest and the sickest ports.
type Top struct {
	Finished      time.Time `json:"finished"`
	Seconds       float64   `json:"seconds"`
	PeriodSeconds float64   `json:"period_seconds"`
	Read          int       `json:"ports_read"`
	Unread        int       `json:"ports_unread"`

	Busiest   []Flow `json:"busiest"`
	Sickest   []Flow `json:"sickest"`
	Congested []Flow `json:"congested"`
	Stuck     []Flow `json:"stuck"`
}

// Top ranks a fabric's ports, and keeps the first of each list.
func (t *Table) Top(f *fabric.Fabric, limit int) Top {
	var flows []Flow
	for _, n := range f.Sorted() {
		for num := range n.Links() {
			flows = append(flows, t.Flow(f, n.End(num)))
		}
	}
	rank := func(score func(*Flow) float64) []Flow {
		var scored []*Flow
		for i := range flows {
			if score(&flows[i]) > 0 {
				scored = append(scored, &flows[i])
			}
		}
		slices.SortStableFunc(scored, func(a, b *Flow) int { return cmp.Compare(score(b), score(a)) })
		best := make([]Flow, min(len(scored), limit))
		for i := range best {
			best[i] = *scored[i]
		}
		return best
	}
	return Top{
		Finished: t.Finished.UTC(), Seconds: t.Took.Seconds(), PeriodSeconds: t.Period.Seconds(), Read: t.Read, Unread: t.Unread,
		Busiest: rank(func(p *Flow) float64 { return p.Load }), Sickest: rank(func(p *Flow) float64 { return p.Errors }),
		Congested: rank(func(p *Flow) float64 { return p.Waits }), Stuck: rank(func(p *Flow) float64 { return float64(len(p.Stuck)) }),
	}
}

func (t Top) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Read %d ports in %.3f s at %s, and %d did not answer. Passes are %.0f s apart, and rates need two.\n",
		t.Read, t.Seconds, t.Finished.Local().Format(time.TimeOnly), t.Unread, t.PeriodSeconds)
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	list := func(title string, flows []Flow) {
		if len(flows) > 0 {
			fmt.Fprintf(w, "\t\t\t\t\t\t\n%s\tPEER\tLOAD\tSENDS\tERRORS/MIN\tWAITS/S\t\n", title)
		}
		for _, p := range flows {
			fmt.Fprintf(w, "%v\t%v\t%.0f%%\t%s/s\t%.1f\t%.0f\t", p.Port, p.Peer, 100*p.Load, humanize.Bytes(uint64(p.Sent)), p.Errors, p.Waits)
			if p.Stuck != nil {
				fmt.Fprintf(w, "stuck: %v", p.Stuck)
			}
			fmt.Fprintln(w)
		}
	}
	list("BUSIEST", t.Busiest)
	list("SICKEST", t.Sickest)
	list("CONGESTED", t.Congested)
	list("STUCK", t.Stuck)
	_ = w.Flush()
	return strings.TrimSpace(b.String())
}
