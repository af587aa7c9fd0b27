package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// What a device has where the model does not say.
const (
	adapterPKeys    = 128
	switchPKeys     = 8
	enforcedPKeys   = 32 // on a switch's external port
	linearEntries   = 49152
	multicastGroups = 4096
	adapterGUIDs    = 32
	arbitrationCap  = 8
)

// Capabilities that only devices care about.
const (
	capSystemImage  mad.Capabilities = 1 << 11
	capMaskNotice   mad.Capabilities = 1 << 22
	capChangeNotice mad.Capabilities = 1 << 26

	cap2Width2x = 1 << 4
	cap2HDR     = 1 << 5
	cap2NDR     = 1 << 10
)

// node is an adapter, a switch or a router.
type node struct {
	label mad.GUID // its GUID in the model
	guid  mad.GUID // what it reports
	name  string
	events.Hardware
	ports []port // by number; only a switch uses index 0

	dead, silent, ignoresSets, directedOnly bool
	lie                                     func(*mad.NodeInfo)

	queued    int // SMPs waiting for the agent, or being served
	busyUntil time.Time
	resets    int // what was queued before one is lost

	switchInfo mad.SwitchInfo
	stl        *stlNode           // nil on InfiniBand
	lft        []byte             // grows as it is used
	blocks     map[blockID]*block // the rarer tables, as far as they were written
}

// port is one port of a node.
type port struct {
	node  *node
	num   uint8
	index int // among all of the fabric's
	guid  mad.GUID
	info  mad.PortInfo
	stl   *stlPort // nil on InfiniBand

	fastest events.Signal // the most that this end can do
	cable   *port         // the far end of its cable, even while that is unplugged
	peer    *port         // the far end, while the link is up

	unplugged, disabled bool
	retrained           bool // the link has changed since the simulation began

	pkeys  []mad.PKey        // without the unused tail
	slToVL []mad.SLToVLTable // by input port; nil until written
	errors *linkErrors
	tally  *tally
	host   *host
}

// host is what only some end ports come to need.
type host struct {
	clients         []*Port
	lastClient      uint16
	traps           []*trap   // not yet repressed
	leaseEnd        time.Time // of the M_Key; zero unless it is running
	reregistrations int
}

func newNode(m *fabric.Node, dialect mad.Dialect) *node {
	n := &node{label: m.GUID, guid: m.GUID, name: m.Description(), Hardware: m.Hardware, ports: make([]port, len(m.Ports))}
	if dialect == mad.OmniPath {
		n.becomeOmniPath()
	}
	if n.isSwitch() {
		n.PartitionCap = cmp.Or(n.PartitionCap, switchPKeys)
		n.LinearFDBCap = cmp.Or(n.LinearFDBCap, linearEntries)
		n.MulticastFDBCap = cmp.Or(n.MulticastFDBCap, multicastGroups)
	}
	n.PartitionCap = cmp.Or(n.PartitionCap, adapterPKeys)

	var best events.Signal // for ports that the model says nothing of
	for _, p := range m.Ports {
		if p.Mbps() > best.Mbps() {
			best = p.Signal
		}
	}
	best = n.complete(best, events.Signal{Width: mad.Width4x, Speed: mad.SDR, MTU: mad.MTU4096, VLs: mad.VLs8})
	for num, p := range m.Ports {
		n.ports[num] = port{node: n, num: uint8(num), fastest: n.complete(p.Signal, best)}
	}
	capabilities, capabilities2 := n.capabilities()
	for num, from := range m.Ports {
		if p := &n.ports[num]; p.isEnd() {
			p.guid = cmp.Or(from.GUID, m.GUID+mad.GUID(num))
			p.info.Capabilities, p.info.Capabilities2 = capabilities|from.Capabilities&^mad.CapIsSM, capabilities2
		}
	}
	n.reset()
	for num, from := range m.Ports {
		p := &n.ports[num]
		p.info.LID, p.info.LMC = from.LID, from.LMC
		if len(from.PKeys) > 0 && (n.stl == nil || slices.Contains(from.PKeys, mad.LimitedManagementPKey)) {
			p.pkeys = slices.Clone(from.PKeys)
		}
	}
	return n
}

// complete fills the gaps in s. InfiniBand's PortInfo can report nothing faster than NDR.
func (n *node) complete(s, fallback events.Signal) events.Signal {
	s = events.Signal{
		Width: cmp.Or(s.Width, fallback.Width), Speed: cmp.Or(s.Speed, fallback.Speed),
		MTU: cmp.Or(s.MTU, fallback.MTU), VLs: cmp.Or(s.VLs, fallback.VLs),
	}
	if n.stl != nil {
		return stlSignal(s)
	}
	s.Speed, s.MTU = min(s.Speed, mad.NDR), min(s.MTU, mad.MTU4096)
	return s
}

func (n *node) capabilities() (mask mad.Capabilities, mask2 uint16) {
	if n.stl != nil {
		return capMaskNotice, 0
	}
	mask = mad.CapTrap | mad.CapSLMapping | mad.CapLEDInfo | capSystemImage | capMaskNotice | capChangeNotice
	if n.isSwitch() {
		mask |= mad.CapMulticastFDBTop
	} else {
		mask |= mad.CapClientReregister
	}
	for i := range n.ports {
		s := n.ports[i].fastest
		if s.Speed >= mad.FDR {
			mask |= mad.CapExtendedSpeeds
		}
		if s.Speed >= mad.HDR || s.Width == mad.Width2x {
			mask, mask2 = mask|mad.CapMask2, mask2|cap2Width2x|cap2HDR
		}
		if s.Speed >= mad.NDR {
			mask2 |= cap2NDR
		}
	}
	return mask, mask2
}

// reset forgets all that a manager wrote. The node's links must be down.
func (n *node) reset() {
	n.lft, n.blocks = nil, nil
	n.resets++
	if n.isSwitch() {
		n.switchInfo = mad.SwitchInfo{
			LinearFDBCap: n.LinearFDBCap, MulticastFDBCap: n.MulticastFDBCap, MulticastFDBTop: mad.MinMulticastLID - 1,
			OptimizedSLToVLMapping: 1, EnhancedPort0: n.EnhancedPort0,
			PartitionEnforcementCap: enforcedPKeys, InboundEnforcementCap: true, OutboundEnforcementCap: true,
		}
	}
	if n.stl != nil {
		n.resetSTL()
	}
	for i := range n.ports {
		n.ports[i].reset()
	}
}

func (p *port) reset() {
	p.disabled, p.pkeys, p.slToVL, p.tally = false, []mad.PKey{mad.DefaultPKey}, nil, nil
	p.info = mad.PortInfo{
		Capabilities: p.info.Capabilities, Capabilities2: p.info.Capabilities2,
		State: mad.PortDown, PhysicalState: mad.PhysicalPolling, LinkDownDefaultState: mad.PhysicalPolling,
		NeighborMTU: mad.MTU256, VLArbitrationHighCap: arbitrationCap, VLArbitrationLowCap: arbitrationCap,
	}
	if p.node.stl != nil {
		p.resetSTL()
	}
	p.advertise()
	if p.isEnd() {
		p.info.GIDPrefix, p.info.GUIDCap, p.info.RespTimeValue = mad.DefaultPrefix, adapterGUIDs, 16
	}
	if p.num == 0 {
		p.run(p.fastest)
		p.info.GUIDCap, p.info.NeighborMTU = 1, p.info.MTUCap
		if p.isBase() {
			p.info.State = mad.PortActive
		}
	}
	if p.host != nil {
		p.host.leaseEnd, p.host.traps = time.Time{}, nil
	}
}

func (n *node) isSwitch() bool { return n.Type == mad.Switch }

func (n *node) ref() events.Node { return events.Node{GUID: n.guid, Name: n.name} }

// port returns the port with the given number, or nil.
func (n *node) port(num uint32) *port {
	if num > uint32(n.NumPorts) || num == 0 && !n.isSwitch() {
		return nil
	}
	return &n.ports[num]
}

// home is the end port that speaks for the node: port 0 of a switch, or else the first with a cable.
func (n *node) home() *port {
	if n.isSwitch() {
		return &n.ports[0]
	}
	for i := range n.ports {
		if n.ports[i].cable != nil {
			return &n.ports[i]
		}
	}
	return &n.ports[min(1, n.NumPorts)]
}

func (p *port) ref() events.Port { return events.Port{Node: p.node.ref(), Num: p.num} }

// isEnd reports whether p takes LIDs.
func (p *port) isEnd() bool { return (p.num == 0) == p.node.isSwitch() }

// isBase reports whether p is a switch's port 0 of the plain sort, which has no state of its own.
func (p *port) isBase() bool { return p.num == 0 && !p.node.EnhancedPort0 }

// end is the end port that holds p's LID, M_Key and capabilities.
func (p *port) end() *port {
	if p.node.isSwitch() {
		return &p.node.ports[0]
	}
	return p
}

func (p *port) hasLID(lid mad.LID) bool {
	return p.info.LID.IsUnicast() && lid>>p.info.LMC == p.info.LID>>p.info.LMC
}

func (p *port) hosted() *host {
	if p.host == nil {
		p.host = new(host)
	}
	return p.host
}
