package actors

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	causePKeys  = "pkeys"
	causeGroups = "groups"
)

// pkeyPlan is a port's part in the partitions.
type pkeyPlan struct {
	table   []mad.PKey // nil leaves it alone
	in, out bool       // a switch port enforces it
	left    int        // keys that have no room
}

// pkeys plans the table of a port. The view must have the port.
func (r *round) pkeys(e end) pkeyPlan {
	seen, f := e.seen(), r.view.Fabric
	if !r.view.Partitioned() {
		return pkeyPlan{r.openPKeys(e), seen.PartitionEnforcementInbound, seen.PartitionEnforcementOutbound, 0}
	}
	at, capacity := locateIn(f, e), e.device.pkeyCapacity(e.num)
	if e.isEndPort() {
		table, left := r.view.Place(seen.pkeys, r.thawed(e, at), capacity)
		return pkeyPlan{table: table, left: left}
	}
	host, can := f.Port(at).Peer, &e.device.switchInfo
	in, out := r.view.Enforce.Directions()
	if f.Node(host.Node).IsSwitch() || capacity == 0 || !in && !out {
		return pkeyPlan{}
	}
	keys := r.thawed(e, host)
	keys = keys[:min(len(keys), max(int(f.Node(host.Node).PartitionCap), 1))]
	table, left := r.view.Place(seen.pkeys, policy.Filter(keys), capacity)
	return pkeyPlan{table, in && can.InboundEnforcementCap && left == 0, out && can.OutboundEnforcementCap && left == 0, left}
}

// openPKeys is the table of a port without a policy: full membership of the
// default partition, at the index where it already is. It is nil for one to leave alone.
func (r *round) openPKeys(e end) []mad.PKey {
	seen := e.seen()
	checked := e.isEndPort() && e.device.info.PartitionCap > 0 ||
		(seen.PartitionEnforcementInbound || seen.PartitionEnforcementOutbound) && e.device.switchInfo.PartitionEnforcementCap > 0
	if !checked || partitioned(e) && inUse(e) && !r.config.DiscardPartitions {
		return nil
	}
	index := slices.IndexFunc(seen.pkeys, func(k mad.PKey) bool { return k.Partition() == mad.DefaultPKey.Partition() })
	return append(make([]mad.PKey, max(index, 0)), mad.DefaultPKey)
}

// reportRoom tells of a table that is too small. A switch's own port needs only the default key.
func (r *round) reportRoom(e end, left int) {
	switch room := e.device.pkeyCapacity(e.num); {
	case left == 0 || e.num == 0 || room == 0:
		r.clear(e.ref(), causePKeys)
	case e.isEndPort():
		r.raise(e.ref(), causePKeys, fmt.Sprintf("%v has room for %d P_Keys, so it lacks the highest %d: put it in fewer partitions", e.ref(), room, left))
	default:
		r.raise(e.ref(), causePKeys, fmt.Sprintf("%v has room for %d P_Keys, %d too few, so it does not check its host's: put that in fewer partitions", e.ref(), room, left))
	}
}

// partners are the devices at both ends of each host link in the round whose
// keys are about to change, as they do when the host or its switch is renamed.
func (r *round) partners() (devices []*device) {
	if !r.view.Partitioned() || r.rounds == 1 {
		return nil
	}
	for _, dev := range r.devices {
		for e := range dev.cabled() {
			host := e
			if dev.isSwitch() {
				host = e.peer()
			}
			if !host.device.isSwitch() && r.judged(host) && !slices.Equal(r.pkeys(host).table, host.seen().pkeys) {
				devices = append(devices, dev, e.peer().device)
			}
		}
	}
	return devices
}

// credited is what the model, and so the administrator, takes an end port to hold.
// Under a policy, the keys that a host arrives with count for nothing until they have been put right.
func (m *Manager) credited(e end, p *fabric.Port) []mad.PKey {
	switch {
	case m.config.Observe || e.num == 0 || !m.governor.policy.For(m.wire()).Partitioned() || e.socket().admitted:
	case e.state() != mad.PortActive:
		return nil
	case m.guard.claimed:
		return p.PKeys
	}
	return policy.Trim(e.seen().pkeys)
}

// govern gives the administrator the policy and the keys, and returns the devices whose clients must register again.
func (a *administrator) govern() (devices []*device) {
	evicted, err := a.logic.Govern(a.model, a.governor.policy, a.keys.SAKey)
	if a.clear(events.Port{}, causeGroups); err != nil {
		a.raise(events.Port{}, causeGroups, err.Error())
	}
	for _, port := range evicted {
		if at := a.model.ByPortGUID(port); at.Valid() {
			a.newcomers[port] = true
			devices = append(devices, a.discovery.devices[a.model.Node(at.Node).GUID])
		}
	}
	return devices
}
