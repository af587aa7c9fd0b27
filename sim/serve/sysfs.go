package serve

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/ibsim"
	"github.com/weft-fabric/weft/transport/mad"
)

// sysfs is the text of one of the files in which Linux describes a client's port, or empty.
func sysfs(c *sim.Port, path string) string {
	node, port := c.NodeInfo(), c.PortInfo()
	deviceName, driver := ibsim.DeviceName, "simulator"
	if c.Dialect() == mad.OmniPath {
		deviceName, driver = ibsim.HFIName, "hfi1"
	}
	if name, ok := strings.CutPrefix(path, "/sys/class/infiniband_mad/"); ok {
		number := strconv.Itoa(int(node.LocalPortNum))
		return map[string]string{
			"abi_version": "5", "umad0/ibdev": deviceName, "umad0/port": number, "issm0/ibdev": deviceName, "issm0/port": number,
		}[name]
	}
	name, ok := strings.CutPrefix(path, "/sys/class/infiniband/"+deviceName+"/")
	if !ok {
		return ""
	}
	name, ok = strings.CutPrefix(name, fmt.Sprintf("ports/%d/", node.LocalPortNum))
	if !ok {
		return nodeFile(node, driver, name)
	}
	if index, ok := strings.CutPrefix(name, "pkeys/"); ok {
		keys := make([]mad.PKey, node.PartitionCap)
		copy(keys, c.PKeys())
		if i, err := strconv.ParseUint(index, 10, 16); err == nil && int(i) < len(keys) {
			return keys[i].String()
		}
	}
	return portFile(port, c.Signal(), node.PortGUID, name)
}

func nodeFile(node mad.NodeInfo, driver, name string) string {
	guid := func(g mad.GUID) string { return gid(0, g)[20:] }
	return map[string]string{
		"node_type": map[mad.NodeType]string{mad.Adapter: "1: CA", mad.Switch: "2: switch", mad.Router: "3: router"}[node.Type],
		"node_guid": guid(node.NodeGUID), "sys_image_guid": guid(node.SystemImageGUID),
		"fw_ver": "1.0.0", "hw_rev": fmt.Sprintf("0x%x", node.Revision), "hca_type": "simulator", "device/uevent": "DRIVER=" + driver,
	}[name]
}

func portFile(port mad.PortInfo, signal events.Signal, guid mad.GUID, name string) string {
	speed, width := signal.Speed, signal.Width
	physical := map[mad.PhysicalState]string{mad.PhysicalPolling: "Polling", mad.PhysicalDisabled: "Disabled", mad.PhysicalLinkUp: "LinkUp"}
	return map[string]string{
		"link_layer":     "InfiniBand",
		"lid":            fmt.Sprintf("0x%x", port.LID),
		"lid_mask_count": fmt.Sprint(port.LMC),
		"sm_lid":         fmt.Sprintf("0x%x", port.MasterSMLID),
		"sm_sl":          fmt.Sprint(port.MasterSMSL),
		"state":          fmt.Sprintf("%d: %s", port.State, strings.ToUpper(port.State.String())),
		"phys_state":     fmt.Sprintf("%d: %s", port.PhysicalState, physical[port.PhysicalState]),
		"rate":           fmt.Sprintf("%g Gb/sec (%dX %v)", float64(width.Lanes()*speed.Mbps())/1000, width.Lanes(), speed),
		"cap_mask":       fmt.Sprintf("0x%08x", uint32(port.Capabilities)),
		"gids/0":         gid(port.GIDPrefix, guid),
	}[name]
}

func gid(prefix, guid mad.GUID) string {
	return netip.AddrFrom16(mad.NewGID(prefix, guid)).StringExpanded()
}
