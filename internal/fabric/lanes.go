package fabric

import "github.com/weft-fabric/weft/transport/mad"

// MaxLayers is the most lanes that routing takes. It leaves the top bit of an SL free.
const MaxLayers = 8

// Layers says which lanes traffic takes while routes depend on the service level.
type Layers struct{ f *Fabric }

// Layers reports whether routes depend on the service level, and how.
func (f *Fabric) Layers() (Layers, bool) { return Layers{f}, f.Manager.Lanes != nil }

// SL is the service level that the end port src must use towards a LID.
func (l Layers) SL(src End, dst mad.LID) uint8 {
	if paths := l.f.Manager.Lanes.Paths; paths != nil {
		sl, _ := paths.From(l.f.Port(src).GUID, l.f.Node(src.Node).GUID).To(dst)
		return uint8(sl)
	}
	owner := l.f.ByLID(dst)
	if !owner.Valid() {
		return 0
	}
	from, to := l.f.Attachment(src), l.f.Attachment(owner)
	if !from.Valid() || !to.Valid() {
		return 0
	}
	sl, _ := l.f.Manager.Lanes.SL(l.f.Node(from.Node).GUID, l.f.Node(to.Node).GUID)
	return uint8(sl)
}

// VL is the lane on which a switch sends a service level.
func (Layers) VL(sw *Node, _, out, sl uint8) uint8 { return laneOf(sl, sw.Ports[out].VLs) }

func laneOf(sl uint8, vls mad.VLs) uint8 { return sl % uint8(min(max(vls.Count(), 1), MaxLayers)) }

// LayerTable is the SL-to-VL table of a link: a lane for each layer, as far as it has them.
func LayerTable(vls mad.VLs) (table mad.SLToVLTable) {
	for sl := range table {
		table[sl] = laneOf(uint8(sl), vls)
	}
	return table
}
