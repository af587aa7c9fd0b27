package fabric

import (
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// HardwareOf is what the model keeps of a node's attributes. Only a switch has a SwitchInfo.
func HardwareOf(info mad.NodeInfo, sw mad.SwitchInfo) events.Hardware {
	return events.Hardware{
		Type: info.Type, NumPorts: info.NumPorts, SystemGUID: info.SystemImageGUID,
		VendorID: info.VendorID, DeviceID: info.DeviceID, Revision: info.Revision, PartitionCap: info.PartitionCap,
		Dialect:       mad.DialectOf(info.BaseVersion),
		EnhancedPort0: sw.EnhancedPort0, LinearFDBCap: sw.LinearFDBCap, MulticastFDBCap: sw.MulticastFDBCap,
	}
}

// SignalOf is what suits both ends of a cable, given the capabilities of their end ports. A link that is
// in use keeps a lower setting, since changing it means a restart. For a switch's port 0, a and b are the same.
func SignalOf(a, b *mad.PortInfo, aCan, bCan mad.Capabilities) events.Signal {
	s := events.Signal{
		Width: a.LinkWidthActive, Speed: max(a.Speed(aCan), b.Speed(bCan)),
		MTU: min(a.MTUCap, b.MTUCap), VLs: min(a.VLCap, b.VLCap),
	}
	if a != b && a.State > mad.PortInit && b.State > mad.PortInit {
		s.MTU, s.VLs = lowest(s.MTU, a.NeighborMTU, b.NeighborMTU), lowest(s.VLs, a.OperationalVLs, b.OperationalVLs)
	}
	return s
}

// lowest passes over zeros, which are fields that were never set.
func lowest[T ~uint8](limit T, values ...T) T {
	for _, v := range values {
		if v != 0 {
			limit = min(limit, v)
		}
	}
	return limit
}
