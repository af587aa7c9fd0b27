package routing

import (
	"slices"

	"github.com/weft-fabric/weft/events"
)

// A tariff makes a slow channel dearer than its load alone would.
type tariff struct {
	surcharge int64 // for each pair of hosts; 0 at the fastest rate, 3 at a quarter of it
	entry     int64 // the surcharge on the routes being placed, so that an idle channel is not taken for a cheap one
}

// tariffs is by channel, and nil if all links between switches are alike.
type tariffs []tariff

// newTariffs rounds the ratios of rates, so that links of much the same rate are equals.
func (g *graph) newTariffs() tariffs {
	var usual events.Signal
	fastest, mixed, all := 0, false, int32(0)
	for u, n := range g.switches {
		all += g.hosts[u]
		for _, a := range g.open[u] {
			if p := &n.Ports[a.port]; p.Width != usual.Width || p.Speed != usual.Speed {
				usual, mixed, fastest = p.Signal, fastest > 0, max(fastest, p.Mbps())
			}
		}
	}
	if !mixed {
		return nil
	}
	t, level := make(tariffs, len(g.head)), g.levels()
	for u, n := range g.switches {
		for _, a := range g.open[u] {
			senders := max(g.hosts[u], 1)
			if level[a.to] < level[u] {
				senders = all // on the way down, a LID's routes have merged
			}
			if rate := n.Ports[a.port].Mbps(); rate > 0 {
				surcharge := int64((fastest+rate/2)/rate - 1)
				t[a.out] = tariff{surcharge, surcharge * int64(senders)}
			}
		}
	}
	if !slices.ContainsFunc(t, func(t tariff) bool { return t.surcharge > 0 }) {
		return nil
	}
	return t
}

func (t tariffs) of(c channel) tariff {
	if t == nil {
		return tariff{}
	}
	return t[c]
}

// cost is what a channel with the given load adds to the cost of a route.
func (t tariff) cost(load int64) int64 { return t.entry + t.weight(load) }

func (t tariff) weight(pairs int64) int64 { return pairs + pairs*t.surcharge }
