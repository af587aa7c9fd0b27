package actors

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// CauseWithheld is the cause of the problem that stands while a takeover withholds P_Keys.
const CauseWithheld = "withheld"

// guard keeps the manager from writing to a fabric that is someone else's.
type guard struct {
	*Manager
	claimed  bool
	ceilings map[mad.GUID][]mad.PKey // the most that some ports may hold, after a takeover
}

// clearToWrite calls then unless the devices show that the fabric has another owner.
func (g *guard) clearToWrite(devices []*device, then func()) {
	// A standby that could never take over had better say so now.
	if err := g.objection(devices); err != nil && !g.claimed && !g.config.Standing.Master {
		g.Stop(err)
		return
	}
	g.election.elect(devices, func() {
		if !g.claimed {
			g.claimed = true
			g.election.lead("no better manager was found")
			g.announce()
			g.register()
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
					"give OpenSM's with --partitions FILE, convert its or opa-fm's with `weft import`, or end that isolation with --discard-partitions", e.ref(), e.seen().pkeys)
			}
		}
	}
	return nil
}

// partitioned reports whether a port's P_Keys come from a partition policy.
// Some adapters start as limited members, so that alone shows one only in use.
func partitioned(e end) bool {
	keys, open := e.seen().pkeys, mad.DefaultPKey
	if e.device.wire() == mad.OmniPath {
		open = mad.PKey(policy.OmniPathDefault) | mad.FullMember
	}
	foreign := slices.ContainsFunc(keys, func(k mad.PKey) bool {
		return k.Partition() != 0 && k.Partition() != open.Partition() && k.Partition() != mad.DefaultPKey.Partition()
	})
	return foreign || e.num > 0 && !e.joinsSwitches() && e.state() == mad.PortActive && len(keys) > 0 && !slices.Contains(keys, open)
}

func (g *guard) announce() {
	root := g.discovery.root
	g.record(&events.SubnetClaimed{
		OnPort: events.OnPort{Port: root.ref()}, PortGUID: root.socket().guid, Prefix: g.config.Prefix, Priority: g.election.priority,
	})
}

// The service by which hosts can find the master. Its ID is in the range for local use.
const (
	managerServiceID   = 0x02_00_57_45_46_54_00_01
	managerServiceName = "Weft subnet manager"
)

// register moves the master's service record to this manager.
func (g *guard) register() {
	root, held := g.discovery.root, false
	id := events.ServiceID{ID: managerServiceID, GID: mad.NewGID(g.config.Prefix, root.socket().guid)}
	for _, old := range g.model.AllServices() {
		if old.ServiceID == id {
			held = true
		} else if old.ID == managerServiceID {
			g.record(&events.ServiceRemoved{Service: old.Service, Reason: "there is a new master"})
		}
	}
	if held {
		return
	}
	r := mad.ServiceRecord{ID: managerServiceID, GID: id.GID, Lease: mad.IndefiniteLease}
	copy(r.Name[:], managerServiceName)
	e := &events.ServiceRegistered{Record: make([]byte, mad.RecordTypeOf(&r).Size)}
	e.Port, e.PortGUID, e.Name, e.ServiceID = root.ref(), root.socket().guid, managerServiceName, id
	mad.EncodeRecord(e.Record, &r)
	g.record(e)
}

// withhold keeps a takeover from loosening isolation. The last master may have taken P_Keys away in a policy that
// this one never saw, so a host in use gains none until an operator applies a policy. It returns the devices to plan anew.
func (r *round) withhold() (devices []*device) {
	g, e := r.guard, r.election
	_, withheld := r.model.Problem(events.Port{}, CauseWithheld)
	if r.governor.change != nil && r.governor.change.policy == nil {
		if g.ceilings, e.successor = nil, false; withheld {
			r.clear(events.Port{}, CauseWithheld)
			return r.discovery.sorted()
		}
	}
	if g.ceilings != nil || !e.successor && !withheld || !r.view.Partitioned() || r.config.DiscardPartitions {
		return nil
	}
	g.ceilings, e.successor = map[mad.GUID][]mad.PKey{}, false
	var first end
	for _, dev := range r.devices {
		for host := range dev.cabled() {
			held := host.seen().pkeys
			if dev.isSwitch() || host == r.discovery.root || !inUse(host) || !host.seen().pkeysKnown || !r.judged(host) {
				continue
			}
			if want := r.pkeys(host).table; !slices.Equal(policy.Trim(policy.Revoke(held, want)), policy.Trim(want)) {
				g.ceilings[host.socket().guid], first = slices.Clone(held), cmp.Or(first, host)
			}
		}
	}
	if r.clear(events.Port{}, CauseWithheld); first.valid() {
		r.raise(events.Port{}, CauseWithheld, fmt.Sprintf("the policy gives P_Keys that the last master did not to %s, such as %v, "+
			"and a takeover adds none: check the configuration, then run `weft apply`", english.Plural(len(g.ceilings), "port", ""), first.ref()))
	}
	return nil
}

// granted is the P_Keys that the policy gives an end port of the view, but for those withheld.
func (r *round) granted(at fabric.End) []mad.PKey {
	keys := r.view.PKeys(at)
	if ceiling, capped := r.guard.ceilings[r.view.Fabric.Port(at).GUID]; capped {
		return slices.DeleteFunc(policy.Revoke(ceiling, keys), func(k mad.PKey) bool { return k.Partition() == 0 })
	}
	return keys
}
