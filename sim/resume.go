package sim

import (
	"encoding/binary"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// resume puts the devices in the state that the model gives them, as if its manager had just stopped.
func (f *Fabric) resume() {
	prefix, smLID := mad.DefaultPrefix, mad.LID(0)
	if claim := f.model.Manager.Claimed; claim != nil {
		if at := f.model.ByPortGUID(claim.PortGUID); at.Valid() {
			prefix, smLID = claim.Prefix, f.model.Port(at).LID
		}
	}
	for _, n := range f.nodes {
		m := f.model.ByGUID(n.label)
		for num, from := range m.Ports {
			p := &n.ports[num]
			if p.isEnd() && from.LID != 0 {
				p.info.GIDPrefix, p.info.MasterSMLID = prefix, smLID
			}
			if from.Active || num == 0 && from.LID != 0 {
				s := p.signal()
				p.info.State, p.info.NeighborMTU, p.info.OperationalVLs = mad.PortActive, s.MTU, s.VLs
				if p.stl != nil {
					p.resumeSTL()
				}
			}
		}
		if n.isSwitch() {
			n.resumeTables(m)
		}
	}
	for _, hold := range f.model.Holds() {
		if p, err := f.port(hold.Port.GUID, hold.Port.Num); err == nil && hold.Action == events.Disable && p.cable == nil {
			p.disabled = true
			p.linkDown()
			// The model has lost the link, but the hold tells where the cable goes.
			if peer, err := f.port(hold.Peer.GUID, hold.Peer.Num); err == nil && peer.cable == nil {
				plug(p, peer)
			}
		}
	}
}

func (n *node) resumeTables(m *fabric.Node) {
	n.switchInfo.PortStateChange = false
	if len(m.LFT) > 0 {
		n.switchInfo.LinearFDBTop = mad.LID(len(m.LFT) - 1)
		// A manager writes whole blocks.
		n.lft = slices.Concat(m.LFT, slices.Repeat([]byte{mad.NoRoute}, -len(m.LFT)&(mad.LFTBlockSize-1)))
	}
	n.blocks = map[blockID]*block{}
	for mlid, ports := range m.MFT {
		n.switchInfo.MulticastFDBTop = max(n.switchInfo.MulticastFDBTop, mlid)
		entry := mlid - mad.MinMulticastLID
		for position := range n.NumPorts/mad.MFTPositionSize + 1 {
			id, at := blockID{mad.AttrMFT, uint16(entry / mad.MFTBlockSize), position}, entry%mad.MFTBlockSize*2
			if n.stl != nil { // four positions make one
				id, at = blockID{mad.AttrMFT, uint16(entry / mad.PortMaskBlockSize), position / 4}, entry%mad.PortMaskBlockSize*8+6-mad.LID(position%4*2)
			}
			if n.blocks[id] == nil {
				n.blocks[id] = new(block)
			}
			binary.BigEndian.PutUint16(n.blocks[id][at:], ports.Mask(int(position)))
		}
	}
}
