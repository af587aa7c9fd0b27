package actors

import (
	"cmp"
	"errors"
	"fmt"
	"unique"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// What Omni-Path's ports are given. The values are those that opa-fm ships with.
const (
	multicastMask, collectiveMask = 4, 1 // the top bits of a LID that mark these ranges

	// A link restarts on a flit at a bad distance from a head, a tail or a control flit, and on a bad or unknown lane marker.
	portErrorAction = 1<<16 | 1<<17 | 1<<18 | 1<<20 | 1<<13

	// hostVL15CreditRate slows the SMPs of a host that may not manage, so that it cannot flood the fabric with them.
	hostVL15CreditRate = 18

	// Packets of up to 256 bytes may preempt those from 4,096 on, for 4,096 bytes, but not within 80 of either end.
	smallPacketLimit, largePacketLimit, preemptionLimit, preemptionMargin = 256/32 - 1, 4096/512 - 1, 4096 / 256, 80 / 8

	// wantedFormats leaves out the two whose P_Key is implied, between a host and its switch.
	wantedFormats = mad.Format9B | mad.Format16B
)

var errNeighborNotNormal = errors.New("it does not hear that the far end is armed")

// stlSettings are the fields of PortInfo that the manager decides, and that only Omni-Path has.
type stlSettings struct {
	mtus                          [mad.STLVLs]mad.MTU
	queues                        [mad.STLVLs]mad.TransmitQueue
	flits                         mad.FlitControl
	formats                       mad.PacketFormats
	downgrade                     mad.STLWidths
	reason                        mad.LinkInitReason
	errorAction, flowControl      uint32
	maxLID                        mad.LID
	multicastMask, collectiveMask uint8
	creditRate                    uint8
	vlMarker, activeOptimize      bool
}

// stlSettingsOf shares the result, which is the same for most ports of a fabric.
func stlSettingsOf(p *mad.STLPortInfo) unique.Handle[stlSettings] {
	var s stlSettings
	s.mirror(false, p)
	return unique.Make(s)
}

func (s *stlSettings) mirror(set bool, p *mad.STLPortInfo) {
	mad.Mirror(set, &p.NeighborMTU, &s.mtus)
	mad.Mirror(set, &p.TransmitQueues, &s.queues)
	mad.Mirror(set, &p.FlitControl, &s.flits)
	mad.Mirror(set, &p.PacketFormatsEnabled, &s.formats)
	mad.Mirror(set, &p.LinkWidthDowngradeEnabled, &s.downgrade)
	mad.Mirror(set, &p.LinkInitReason, &s.reason)
	mad.Mirror(set, &p.PortErrorAction, &s.errorAction)
	mad.Mirror(set, &p.FlowControlMask, &s.flowControl)
	mad.Mirror(set, &p.MaxLID, &s.maxLID)
	mad.Mirror(set, &p.MulticastMask, &s.multicastMask)
	mad.Mirror(set, &p.CollectiveMask, &s.collectiveMask)
	mad.Mirror(set, &p.BufferUnits.VL15CreditRate, &s.creditRate)
	mad.Mirror(set, &p.VLMarker, &s.vlMarker)
	mad.Mirror(set, &p.ActiveOptimize, &s.activeOptimize)
}

// unfit says why the two ends of an Omni-Path link cannot work together, if they cannot.
func unfit(e end) error {
	a, b := e.seen().stl, e.peer().seen().stl
	switch {
	case a == nil || b == nil:
	case min(a.MTUCap, b.MTUCap) < mad.MTU2048:
		return fmt.Errorf("its link takes packets of only %v bytes, and SMPs need 2048", min(a.MTUCap, b.MTUCap))
	case a.PacketFormatsSupported&b.PacketFormatsSupported&wantedFormats == 0:
		return errors.New("the ends of its link share no packet format")
	case min(a.VLCap, b.VLCap) == 0 || b.OverallBufferSpace == 0 || a.OverallBufferSpace == 0:
		return errors.New("an end of its link has no lane or no buffer for data")
	}
	return nil
}

func (d omniPath) complete(r *round, e end, plan *portPlan) error {
	if e.seen().stl == nil || e.num > 0 && e.peer().seen().stl == nil {
		return errors.New("its link is down")
	}
	if e.num > 0 && e.state() == mad.PortInit && unfit(e) != nil {
		return unfit(e)
	}
	info := e.seen().portInfo
	info.stl = new(*info.stl)
	plan.want.apply(e, &info)
	p := info.stl
	p.SetCommon(&info.PortInfo)
	p.LinkInitReason, p.PacketFormatsEnabled = mad.InitLinkUp, p.PacketFormatsSupported&wantedFormats
	if e.isEndPort() && p.Capabilities3.Has(mad.CapMaxLID) {
		p.MaxLID = mad.MaxUnicastLID
	}
	if !e.device.isSwitch() && p.Capabilities3.Has(mad.CapAddrRangeConfig) {
		p.MulticastMask, p.CollectiveMask = multicastMask, collectiveMask
	}
	if e.num > 0 {
		planLink(e, p, r.view.Links.DroppedLanes)
	}
	if !e.isEndPort() {
		r.guardSwitchPort(e, p, mad.TransmitQueue{VLStallCount: plan.want.vlStallCount, HOQLife: plan.want.hoqLife})
	}
	r.planChannels(e, plan, p)
	if plan.want = settingsOf(e, &portInfo{p.Common(), p}); e.isHFI() && e.state() > mad.PortInit {
		plan.want.vls = 0 // it was told in Init, and never shows it
	}
	return nil
}

// planLink sets what the two ends of a link must agree on.
func planLink(e end, p *mad.STLPortInfo, dropped policy.DroppedLanes) {
	far := e.peer().seen().stl
	p.PacketFormatsEnabled, p.PortErrorAction = p.PacketFormatsEnabled&far.PacketFormatsSupported, portErrorAction
	if e.joinsSwitches() {
		p.PacketFormatsEnabled = p.PacketFormatsSupported & far.PacketFormatsSupported
	}
	p.LinkWidthDowngradeEnabled = dropped.Widths(e.joinsSwitches(), p.LinkWidthActive.Widest()) & p.LinkWidthDowngradeSupported
	if p.State > mad.PortInit {
		return // a change to the rest would take a restart of the link
	}
	p.ActiveOptimize = false // it would let a port become Active before its routes exist
	p.VLMarker = stlCapabilities(e).Has(mad.CapVLMarker) && stlCapabilities(e.peer()).Has(mad.CapVLMarker)
	f := &p.FlitControl
	if f.MaxNestLevelTxEnabled = min(f.MaxNestLevelRxSupported, far.FlitControl.MaxNestLevelRxSupported); p.VLMarker {
		f.MaxNestLevelTxEnabled = 0
	}
	if interleaves(p) {
		const secondMode = 2
		shared := f.DistanceSupported & far.FlitControl.DistanceSupported
		f.DistanceEnabled, f.MinInitial, f.MinTail = cmp.Or(shared&secondMode, shared), preemptionMargin, preemptionMargin
		f.SmallPacketLimit, f.LargePacketLimit, f.PreemptionLimit = min(smallPacketLimit, f.MaxSmallPacketLimit), largePacketLimit, preemptionLimit
	}
}

// interleaves reports whether a port may interrupt one packet to send another.
func interleaves(p *mad.STLPortInfo) bool {
	return p.VLMarker || p.FlitControl.MaxNestLevelTxEnabled > 0
}

// stlCapabilities are a port's own, with those that its switch shows on port 0.
func stlCapabilities(e end) (can mad.STLCapabilities) {
	for _, num := range [...]uint8{e.num, e.device.endPort(e.num)} {
		if p := e.device.seen[num].stl; p != nil {
			can |= p.Capabilities3
		}
	}
	return can
}

// guardSwitchPort limits how long packets wait at a switch's port, and what a host can send into it.
func (r *round) guardSwitchPort(e end, p *mad.STLPortInfo, queue mad.TransmitQueue) {
	for vl := range p.OperationalVLs {
		p.TransmitQueues[vl] = queue
	}
	p.TransmitQueues[mad.ManagementVL] = queue
	p.FlowControlMask |= 1 << mad.ManagementVL // the bit turns it off
	if p.LID, p.LMC = 0, 0; e.joinsSwitches() {
		return
	}
	host := r.model.Port(r.model.Port(r.locate(e)).Peer)
	if p.LID, p.LMC, p.BufferUnits.VL15CreditRate = host.LID, host.LMC, hostVL15CreditRate; r.mayManage(e.peer()) {
		p.BufferUnits.VL15CreditRate = 0
	}
}
