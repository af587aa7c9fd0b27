package policy

import "github.com/weft-fabric/weft/transport/mad"

// DivideBuffer divides the far end's receive buffer among the lanes on which an Omni-Path port sends: those that have an MTU.
//
// Each lane gets room of its own for a packet and for what is in flight while credits return, so that none can
// starve another or leave the wire idle. If that is too much it gets room for a packet, and failing that only shares.
func DivideBuffer(own, far *mad.STLPortInfo, canShare bool) (t mad.BufferControl) {
	const header = 128
	unit := 8 << far.BufferUnits.BufferAlloc
	units := func(bytes int) int { return (bytes + unit - 1) / unit }
	var packets [mad.STLVLs]int
	lanes, all := 0, 0
	for vl, mtu := range own.NeighborMTU {
		if vl == mad.ManagementVL {
			packets[vl] = units(2 * (mtu.Bytes() + header))
		} else if mtu != 0 {
			packets[vl] = units(mtu.Bytes() + header)
			lanes, all = lanes+1, all+packets[vl]
		}
	}
	wire, space := units(inFlight(own, far)), int(far.OverallBufferSpace)
	management := min(packets[mad.ManagementVL]+wire, space/2)
	left := space - management
	extra := (left - all) / max(lanes, 1)
	if canShare {
		extra = min(extra, wire)
	}
	for vl, packet := range packets {
		if packet > 0 && vl != mad.ManagementVL && (extra >= 0 && all <= space-management || !canShare) {
			t.VL[vl].Dedicated = uint16(max(min(packet+extra, left), 0))
			left -= int(t.VL[vl].Dedicated)
		}
	}
	t.VL[mad.ManagementVL].Dedicated = uint16(management)
	for vl, packet := range packets {
		if packet > 0 && canShare {
			t.OverallShared, t.VL[vl].Shared = uint16(left), uint16(left)
		}
	}
	return t
}

// inFlight is how many bytes a port sends before the credit for the first comes back.
func inFlight(own, far *mad.STLPortInfo) int {
	const transferPacket, crc14 = 128, 1
	depth := func(high, low uint8) int { return int(high)<<8 | int(low) }
	wire := max(depth(own.ReplayWireDepthHigh, own.ReplayWireDepth), depth(far.ReplayWireDepthHigh, far.ReplayWireDepth))
	bytes := transferPacket * min(wire, depth(own.ReplayBufferDepthHigh, own.ReplayBufferDepth))
	if own.CRCModeActive == crc14 {
		return bytes + 2304 // the short CRC leaves room for credits beside the data
	}
	return bytes + 4224
}
