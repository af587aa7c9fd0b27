package sim

import (
	"cmp"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

func plug(a, b *port) {
	a.cable, b.cable = b, a
	a.unplugged, b.unplugged = false, false
}

// speedBits gives a speed its bit in each of PortInfo's two speed fields.
func speedBits(s mad.Speed) (basic, extended uint8) {
	if s >= mad.FDR {
		extended = 1 << (s - mad.FDR)
	}
	return 1 << (min(s, mad.QDR) - mad.SDR), extended
}

// advertise puts what the port can do in its PortInfo, and enables all of it.
func (p *port) advertise() {
	if p.stl != nil {
		p.advertiseSTL()
		return
	}
	info := &p.info
	basic, extended := speedBits(p.fastest.Speed)
	info.LinkWidthSupported = p.fastest.Width | mad.Width1x
	info.LinkSpeedSupported, info.LinkSpeedExtSupported = basic<<1-1, max(extended<<1, 1)-1
	info.LinkWidthEnabled = info.LinkWidthSupported
	info.LinkSpeedEnabled, info.LinkSpeedExtEnabled = info.LinkSpeedSupported, info.LinkSpeedExtSupported
	info.MTUCap, info.VLCap, info.OperationalVLs = p.fastest.MTU, p.fastest.VLs, p.fastest.VLs
	info.NeighborMTU = min(info.NeighborMTU, info.MTUCap)
	info.LinkWidthActive, info.LinkSpeedActive = p.fastest.Width, basic
}

// offer is the best that the port will train to, given what its manager enabled.
func (p *port) offer() events.Signal {
	s := p.fastest
	if p.stl != nil {
		return s
	}
	if p.info.LinkWidthEnabled&s.Width == 0 {
		s.Width = mad.Width1x
	}
	for ; s.Speed > mad.SDR; s.Speed-- {
		basic, extended := speedBits(s.Speed)
		if extended&p.info.LinkSpeedExtEnabled != 0 || extended == 0 && basic&p.info.LinkSpeedEnabled != 0 {
			break
		}
	}
	return s
}

// linkUp brings one end of a cable to Init.
func (p *port) linkUp() {
	s, other := p.offer(), p.cable.offer()
	if other.Width.Lanes() < s.Width.Lanes() {
		s.Width = other.Width
	}
	s.Speed = min(s.Speed, other.Speed)
	p.run(s)
	p.peer, p.node.switchInfo.PortStateChange = p.cable, true
}

func (p *port) run(s events.Signal) {
	p.info.State, p.info.PhysicalState, p.info.LinkWidthActive = mad.PortInit, mad.PhysicalLinkUp, s.Width
	if p.stl != nil {
		p.runSTL(cmp.Or(p.cable, p))
	} else {
		p.info.LinkSpeedActive, p.info.LinkSpeedExtActive = speedBits(s.Speed)
	}
}

func (p *port) linkDown() {
	p.peer, p.info.State, p.info.PhysicalState = nil, mad.PortDown, mad.PhysicalPolling
	if p.disabled {
		p.info.PhysicalState = mad.PhysicalDisabled
	}
}

func (p *port) lit() bool { return !p.unplugged && !p.disabled && !p.node.dead }

// retrain takes p's link down, and up again if both ends allow.
func (f *Fabric) retrain(p *port) {
	if p.num == 0 {
		p.run(p.fastest)
		return
	}
	if p.cable == nil {
		p.linkDown()
		return
	}
	wasUp, up := p.peer != nil, p.lit() && p.cable.lit() && p.agrees()
	if wasUp && up && f.options.Training > 0 {
		up = false
		f.loop.After(f.options.Training, func() {
			if p.peer == nil {
				f.retrain(p)
			}
		})
	}
	for _, end := range [...]*port{p, p.cable} {
		end.retrained = true
		if end.linkDown(); wasUp {
			end.count(mad.LinkDowned, 1)
		}
		if wasUp && end.stl != nil {
			end.stopSTL()
		}
		if up {
			end.linkUp()
		}
		if (up || wasUp) && end.node.isSwitch() {
			end.node.switchInfo.PortStateChange = true
			f.raise(end.end(), mad.TrapLinkState, mad.TrapDetails{LID: end.end().info.LID})
		}
	}
}

// signal is what the link at p carries, as a manager would work it out.
func (p *port) signal() events.Signal {
	if p.stl != nil {
		info, far := &p.stl.info, cmp.Or(p.peer, p).fastest
		return events.Signal{
			Width: info.LinkWidthDowngradeTxActive.Widest(), Speed: info.LinkSpeedActive.Fastest(),
			MTU: min(p.fastest.MTU, far.MTU), VLs: min(p.fastest.VLs, far.VLs),
		}
	}
	s := events.Signal{
		Width: p.info.LinkWidthActive, Speed: p.info.Speed(p.end().info.Capabilities), MTU: p.info.MTUCap, VLs: p.info.VLCap,
	}
	if p.peer != nil {
		s.MTU, s.VLs = min(s.MTU, p.peer.info.MTUCap), min(s.VLs, p.peer.info.VLCap)
	}
	return s
}
