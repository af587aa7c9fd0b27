package actors

import (
	"github.com/weft-fabric/weft/transport/mad"
)

const vlStallCount = 7

// plan says what a port should hold, if the policy has judged it and both it and its peer can be addressed.
func (r *round) plan(e end, smLID mad.LID) (portPlan, bool) {
	m, at := r.Manager, r.locate(e)
	if !e.seen().known || !r.judged(e) || e.num > 0 && (!e.peer().valid() || m.quarantined(at) || e.state() == mad.PortInit && m.health.damped(e)) {
		return portPlan{}, false
	}
	p, seen := m.model.Port(at), e.seen()
	if e.isEndPort() && p.LID == 0 || e.num > 0 && e.peer().isEndPort() && m.model.Port(p.Peer).LID == 0 {
		return portPlan{}, false
	}
	pkeys := r.pkeys(e)
	r.reportRoom(e, pkeys.left)
	plan := portPlan{num: e.num, valid: true, falls: seen.falls, pkeys: pkeys.table, want: settingsOf(e, &seen.portInfo)}
	plan.want.mtu, plan.want.vls = p.MTU, p.VLs
	if e.num == 0 {
		plan.want.mtu, plan.want.vls = seen.NeighborMTU, seen.OperationalVLs // it has no neighbour
		if e.device.switchInfo.EnhancedPort0 && seen.State == mad.PortInit {
			plan.want.mtu = seen.MTUCap // which is what paths to it promise
		}
	}
	if plan.lanes = m.governor.planLanes(e, plan.want.vls); plan.lanes.own != nil && seen.VLCap > mad.VLs1 {
		plan.want.highLimit = plan.lanes.own.HighLimit
	}
	if !e.isEndPort() {
		plan.want.enforceIn, plan.want.enforceOut = pkeys.in, pkeys.out
	}
	life := e.device.dialect().lifetimes()
	switch {
	case e.isEndPort():
		plan.want.lock, plan.want.smSL = m.keys.lock(plan.want.lock), 0 // an earlier manager's level may now be dropped
		plan.want.address, plan.want.prefix, plan.want.subnetTimeout = address{p.LID, smLID, p.LMC}, m.config.Prefix, life.subnetTimeout
		// A host rejoins its groups only when asked, and the last joins before a crash may not have reached the log.
		plan.reregister = (m.admin.newcomer(p.GUID) || seen.State < mad.PortActive || seen.MasterSMLID != smLID || seen.LID != p.LID || m.unclean) &&
			seen.Capabilities.Has(mad.CapClientReregister)
	case e.joinsSwitches():
		plan.want.hoqLife, plan.want.vlStallCount = life.trunkHOQ, vlStallCount
	default:
		plan.want.hoqLife, plan.want.vlStallCount = life.hostHOQ, vlStallCount
	}
	if err := e.device.dialect().complete(r, e, &plan); err != nil {
		r.refusals = append(r.refusals, refusal{e, err})
		return portPlan{}, false
	}
	return plan, true
}

// whyDetained says why a port that is up is kept in Init, if it is.
func (m *Manager) whyDetained(e end) mad.LinkInitReason {
	switch at := m.locate(e); {
	case e.num == 0 || e.state() <= mad.PortDown:
	case m.discovery.blockedFor(e, causeQuarantined):
		return mad.InitQuarantined
	case e.state() > mad.PortInit || !e.peer().valid():
	case at.Valid() && m.quarantined(at):
		return mad.InitOutsidePolicy
	case m.health.damped(e):
		return mad.InitFlapping
	case unfit(e) != nil:
		return mad.InitInsufficientCapability
	}
	return 0
}
