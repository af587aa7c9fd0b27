package sim

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/transport/mad"
)

var errInfiniBand = errors.New("only Omni-Path has that: the simulated fabric is InfiniBand")

func (f *Fabric) onSTLPort(guid mad.GUID, num uint8, do func(*port)) error {
	if f.dialect != mad.OmniPath {
		return errInfiniBand
	}
	return f.onPort(guid, num, do)
}

// RefuseLIDRouted makes a node's agent drop the SMPs that reach it by LID, and those that would go on from it by a directed route.
func (f *Fabric) RefuseLIDRouted(guid mad.GUID, refuse bool) error {
	return f.onNode(guid, func(n *node) { n.directedOnly = refuse })
}

// AddReceiveMaps makes a node take data only on the channels that its SCtoVLr map names, until its next power cut.
func (f *Fabric) AddReceiveMaps(guid mad.GUID) error {
	return f.onSTLPort(guid, 1, func(p *port) {
		for num := range p.node.ports {
			if stl := p.node.ports[num].stl; stl != nil {
				stl.info.Capabilities3 |= mad.CapVLr
			}
		}
	})
}

// Forge makes a node lie in its NodeInfo, until it is called with nil. On Omni-Path its neighbours' hardware still reports the truth.
func (f *Fabric) Forge(guid mad.GUID, lie func(*mad.NodeInfo)) error {
	return f.onNode(guid, func(n *node) { n.lie = lie })
}

func (n *node) forged(info mad.NodeInfo) mad.NodeInfo {
	n.lie(&info)
	return info
}

// AllowManagement says whether the HFI on a link may use P_Key 0xffff, as all may at first. It names
// either end, and retrains the link. The setting belongs to the switch, and outlasts a power cut.
func (f *Fabric) AllowManagement(node mad.GUID, num uint8, allowed bool) error {
	return f.onSTLPort(node, num, func(p *port) {
		if p.isEnd() && p.cable != nil {
			p = p.cable
		}
		if p.num != 0 && p.stl.denied == allowed {
			p.stl.denied = !allowed
			f.retrain(p)
		}
	})
}

// Downgrade makes a running link lose lanes. If both ends tolerate the width that is left, the link
// stays up and they raise trap 2048. If not it bounces, and trains at its full width again.
func (f *Fabric) Downgrade(node mad.GUID, num uint8, width mad.Width) error {
	var p *port
	if err := f.onSTLPort(node, num, func(found *port) { p = found }); err != nil {
		return err
	}
	left := width.STL()
	switch {
	case p.peer == nil || left == 0 || left > p.stl.info.LinkWidthActive:
		return fmt.Errorf("%v has no running link that could fall to %v", p.ref(), width)
	case !p.tolerates(left) || !p.peer.tolerates(left):
		p.stl.info.LinkDownReason = mad.DownWidthPolicy
		f.retrain(p)
		return nil
	}
	for _, end := range [...]*port{p, p.peer} {
		end.stl.info.LinkWidthDowngradeTxActive, end.stl.info.LinkWidthDowngradeRxActive = left, left
		f.raise(end.end(), mad.TrapLinkWidth, mad.TrapDetails{LID: end.end().info.LID})
	}
	return nil
}

func (p *port) tolerates(width mad.STLWidths) bool {
	return width&(p.stl.info.LinkWidthActive|p.stl.info.LinkWidthDowngradeEnabled) != 0
}

// CorruptMaps changes an Omni-Path port's tables behind its manager's back.
func (f *Fabric) CorruptMaps(node mad.GUID, num uint8, change func(*Lanes)) error {
	return f.onSTLPort(node, num, func(p *port) { change(&p.stl.Lanes) })
}
