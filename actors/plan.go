package actors

import (
	"slices"

	"github.com/weft-fabric/weft/transport/mad"
)

// Lifetimes are powers of two times 4.096 µs. They let a deadlock or a stuck host drain.
const (
	switchLifetime = 18
	trunkHOQLife   = 18
	hostHOQLife    = 16
	subnetTimeout  = 18
	vlStallCount   = 7
)

// plan says what a port should hold, if the model has it and both it and its peer can be addressed.
func (m *Manager) plan(e end, smLID mad.LID) (portPlan, bool) {
	at := m.locate(e)
	if !at.Valid() || !e.seen().known || e.num > 0 && (!e.peer().valid() || !m.model.Port(at).Peer.Valid()) {
		return portPlan{}, false
	}
	p, seen := m.model.Port(at), e.seen()
	if e.isEndPort() && p.LID == 0 || e.num > 0 && e.peer().isEndPort() && m.model.Port(p.Peer).LID == 0 {
		return portPlan{}, false
	}
	plan := portPlan{num: e.num, valid: true, want: settings{mtu: p.MTU, vls: p.VLs}, pkeys: m.pkeys(e), lanes: m.needsLanes(e)}
	if e.num == 0 {
		plan.want.mtu, plan.want.vls = seen.NeighborMTU, seen.OperationalVLs // it has no neighbour
	}
	switch {
	case e.isEndPort():
		plan.want.address, plan.want.prefix, plan.want.subnetTimeout = address{p.LID, smLID, p.LMC}, m.config.Prefix, subnetTimeout
		// A host rejoins its groups only when asked, and the last joins before a crash may not have reached the log.
		plan.reregister = (m.admin.newcomer(p.GUID) || seen.State < mad.PortActive || seen.MasterSMLID != smLID || seen.LID != p.LID || m.unclean) &&
			seen.Capabilities.Has(mad.CapClientReregister)
	case e.joinsSwitches():
		plan.want.hoqLife, plan.want.vlStallCount = trunkHOQLife, vlStallCount
	default:
		plan.want.hoqLife, plan.want.vlStallCount = hostHOQLife, vlStallCount
	}
	return plan, true
}

// pkeys is the table that a port should have: full membership of the default
// partition, at the index where it already is. It is nil for one to leave alone.
func (m *Manager) pkeys(e end) []mad.PKey {
	seen := e.seen()
	checked := e.isEndPort() && e.device.info.PartitionCap > 0 ||
		(seen.PartitionEnforcementInbound || seen.PartitionEnforcementOutbound) && e.device.switchInfo.PartitionEnforcementCap > 0
	if !checked || partitioned(e) && inUse(e) && !m.config.DiscardPartitions {
		return nil
	}
	index := slices.IndexFunc(seen.pkeys, func(k mad.PKey) bool { return k.Partition() == mad.DefaultPKey.Partition() })
	return append(make([]mad.PKey, max(index, 0)), mad.DefaultPKey)
}
