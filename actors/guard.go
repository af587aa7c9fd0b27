package actors

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// guard keeps the manager from writing to a fabric that is someone else's.
type guard struct {
	*Manager
	claimed bool
}

// clearToWrite calls then unless the devices show that the fabric has another owner.
func (g *guard) clearToWrite(devices []*device, then func()) {
	// A standby that could never take over had better say so now.
	if err := g.objection(devices); err != nil && !g.claimed && !g.config.Standing.Master {
		g.Stop(err)
		return
	}
	g.election.consult(devices, func() {
		if !g.claimed {
			g.claimed = true
			g.election.lead("no better manager was found")
			g.announce()
			g.governor.open()
			g.health.resume()
		}
		then()
	})
}

func (g *guard) objection(devices []*device) error {
	if g.config.DiscardPartitions || g.governor.policy.Partitioned() {
		return nil
	}
	for _, dev := range devices {
		for e := range dev.ends() {
			if partitioned(e) {
				return fmt.Errorf("%v holds P_Keys %v, and Weft has no partitions, so it has written nothing: "+
					"give OpenSM's with --partitions FILE or convert them with `weft import`, or end that isolation with --discard-partitions", e.ref(), e.seen().pkeys)
			}
		}
	}
	return nil
}

// partitioned reports whether a port's P_Keys come from a partition policy.
// Some adapters start as limited members, so that alone shows one only in use.
func partitioned(e end) bool {
	keys := e.seen().pkeys
	foreign := slices.ContainsFunc(keys, func(k mad.PKey) bool { return k.Partition() != 0 && k.Partition() != mad.DefaultPKey.Partition() })
	return foreign || e.num > 0 && e.state() == mad.PortActive && len(keys) > 0 && !slices.Contains(keys, mad.DefaultPKey)
}

func (g *guard) announce() {
	root := g.discovery.root
	g.record(&events.SubnetClaimed{
		OnPort: events.OnPort{Port: root.ref()}, PortGUID: root.socket().guid, Prefix: g.config.Prefix, Priority: g.election.priority,
	})
}
