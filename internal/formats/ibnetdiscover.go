package formats

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Descriptions are printed unescaped, so one runs to the last quote of its line.
var (
	netSetting = regexp.MustCompile(`(?i)^(vendid|devid|sysimgguid|switchguid|caguid|hcaguids|rtguid)\s*=\s*(\w+)(?:\((\w+)\))?`)
	netNode    = regexp.MustCompile(`(?i)^(switch|ca|hca|rt)\s+(\d+)\s+"([^"]+)"\s*(?:#\s*(?:"(.*)")?(.*))?$`)
	netStart   = regexp.MustCompile(`(?i)^(?:(?:switch|ca|hca|rt)\s+\d+\s+"|(?:vendid|devid|(?:sysimg|switch|ca|rt)guid|hcaguids)\s*=|\[\d+\]\s*["(\[])`)
	netStub    = regexp.MustCompile(`^\[\d*\]?$`)
	netForeign = regexp.MustCompile(`(?i)^(?:include\s+"|module\s*=|@\[)`)
	netPort    = regexp.MustCompile(`^\[(\d+)\](?:\[ext (\d+)\])?\s*(?:\((\w+)\))?\s*"([^"]+)"\s*\[(\d+)\]`)
	netAddress = regexp.MustCompile(`(?i)\blid\s+(\d+)(?:\s+lmc\s+(\d+))?`)
	netSignal  = regexp.MustCompile(`(?i)\s(\d+x)(\S*)`)
	netOption  = regexp.MustCompile(`\b([wse])=(\d+)`)
	netChip    = regexp.MustCompile(`(?i)chip \d+`)
	netGUIDID  = regexp.MustCompile(`(?i)^[SHR]-([0-9a-f]{16})$`)
)

// netReader reads ibnetdiscover's output, and the plainer form of it that ibsim takes.
type netReader struct {
	*scanner
	builder *Builder
	next    Part // what the settings so far say of the next node
	port0   mad.GUID
	node    *Part
	byID    map[string][]*Part
	cables  []netCable
}

// netCable is a port's line, kept until the node at its far end is known.
type netCable struct {
	from   plug
	to     string
	port   uint8
	signal events.Signal
	line   int
}

func openNet(s *scanner, into *Files) reader {
	return &netReader{scanner: s, builder: into.draft(s), byID: map[string][]*Part{}}
}

func (r *netReader) read(line string) bool {
	if netForeign.MatchString(line) {
		r.fail("ibsim's includes, modules and aliases are not read: load the file in ibsim, and save what ibnetdiscover prints")
	} else if m := netPort.FindStringSubmatch(line); m != nil && r.node != nil {
		r.readPort(m, line[len(m[0]):])
	} else if m := netNode.FindStringSubmatch(line); m != nil {
		r.readNode(m)
	} else if m := netSetting.FindStringSubmatch(line); m != nil {
		r.readSetting(m, line[len(m[0]):])
	} else if netStart.MatchString(line) || netStub.MatchString(line) {
		r.garbled(`Switch 36 "name", and under it [1] "peer"[2]`)
	} else {
		return false
	}
	return true
}

func (r *netReader) readSetting(m []string, rest string) {
	if _, place, grouped := strings.Cut(rest, "#"); grouped && len(r.next.slot) < maxPath {
		r.next.slot += place // such as "Chassis 1", then "ISR9288 Line 3 Chip 1"
	}
	r.next.line = r.Line
	switch strings.ToLower(m[1]) {
	case "vendid":
		r.next.VendorID = uint32(r.number("vendor ID", m[2], 16, 1<<24-1))
	case "devid":
		r.next.DeviceID = uint16(r.number("device ID", m[2], 16, 1<<16-1))
	case "sysimgguid":
		r.next.SystemGUID = r.guid(m[2])
	default:
		r.next.guid, r.port0 = r.guid(m[2]), r.guid(m[3])
	}
}

func nodeType(word string) mad.NodeType {
	switch word[0] | 0x20 {
	case 's':
		return mad.Switch
	case 'r':
		return mad.Router
	}
	return mad.Adapter
}

func (r *netReader) readNode(m []string) {
	id, name, rest := m[3], m[4], m[5]
	if strings.Count(m[0], `"`) < 4 {
		name = id
	}
	p, err := r.builder.Add(nodeType(m[1]), name, int(r.port(m[2], 10)))
	if r.check(err); err != nil {
		return
	}
	p.VendorID, p.DeviceID, p.SystemGUID, p.guid, p.line = r.next.VendorID, r.next.DeviceID, r.next.SystemGUID, r.next.guid, r.Line
	p.slot = mad.Description([]byte(strings.Join(strings.Fields(netChip.ReplaceAllString(r.next.slot, "")), " ")))
	if named := netGUIDID.FindStringSubmatch(id); named != nil && p.guid == 0 {
		p.guid = r.guid(named[1])
	}
	if p.Type == mad.Switch {
		p.EnhancedPort0 = strings.Contains(strings.ToLower(rest), "enhanced")
		p.sockets[0].guid = r.port0
		r.readAddress(&p.sockets[0], rest)
	}
	r.node, r.next, r.port0 = p, Part{}, 0
	r.byID[strings.ToLower(id)] = append(r.byID[strings.ToLower(id)], p)
}

func (r *netReader) readAddress(s *socket, text string) {
	if m := netAddress.FindStringSubmatch(text); m != nil {
		s.lid, s.lmc = r.lid(m[1], 10), mad.LMC(r.number("LMC", m[2], 10, uint64(mad.MaxLMC)))
	}
}

func (r *netReader) readPort(m []string, rest string) {
	c := netCable{from: plug{r.node, r.port(m[1], 10)}, to: m[4], port: r.port(m[5], 10), line: r.Line}
	options, comment, _ := strings.Cut(rest, "#")
	c.signal = r.readOptions(options)
	if found := netSignal.FindStringSubmatch(comment[strings.LastIndexByte(comment, '"')+1:]); found != nil {
		c.signal = signal(found[1], found[2])
	}
	if r.check(c.from.exists()); r.err != nil {
		return
	}
	if m[2] != "" {
		c.from.socket().panel = strings.TrimSpace(r.node.slot + " port " + m[2])
	}
	if r.node.Type != mad.Switch {
		own, _, _ := strings.Cut(comment, `"`)
		c.from.socket().guid = r.guid(m[3])
		r.readAddress(c.from.socket(), own)
	}
	r.cables = append(r.cables, c)
}

// readOptions reads ibsim's masks of enabled widths, speeds and extended speeds, of which a link takes the best.
func (r *netReader) readOptions(text string) (s events.Signal) {
	for _, m := range netOption.FindAllStringSubmatch(text, -1) {
		switch mask := uint8(r.number("mask", m[2], 10, 31)); {
		case mask == 0:
		case m[1] == "w":
			s.Width = 1 << (bits.Len8(cmp.Or(mask&^uint8(mad.Width2x|mad.Width1x), mask)) - 1)
		case m[1] == "s":
			s.Speed = max(s.Speed, min(mad.Speed(bits.Len8(mask)), mad.QDR))
		default:
			s.Speed = mad.FDR10 + mad.Speed(bits.Len8(mask))
		}
	}
	return s
}

// end joins the cables. Each must be listed from both ends, which shows up a file that was cut short.
func (r *netReader) end() {
	if r.next.line != 0 {
		r.failAt(r.next.line, "the file is cut off before the node that this line belongs to")
	}
	type route struct {
		from, to         string
		fromPort, toPort uint8
	}
	ids := map[*Part]string{}
	for id, parts := range r.byID {
		for _, p := range parts {
			ids[p] = id
		}
	}
	// Nodes with one GUID have one ID, so a far end is known only by the line that points back.
	listed := make(map[route]*netCable, len(r.cables))
	for i, c := range r.cables {
		listed[route{ids[c.from.part], strings.ToLower(c.to), c.from.num, c.port}] = &r.cables[i]
	}
	for _, c := range r.cables {
		to := strings.ToLower(c.to)
		back := listed[route{to, ids[c.from.part], c.port, c.from.num}]
		switch {
		case r.byID[to] == nil:
			r.failAt(c.line, "%v is cabled to %q, which the file does not describe: is it cut off?", c.from, c.to)
		case back == nil:
			r.failAt(c.line, "%v is cabled to port %d of %q (line %d), which does not say the same: is the file cut off or edited?",
				c.from, c.port, c.to, r.byID[to][0].line)
		case back.line == r.Line && back.signal.Mbps() == 0 && c.signal.Mbps() != 0 && netGUIDID.MatchString(c.to):
			r.failAt(back.line, "the file is cut off in the middle of this line")
		default:
			if err := join(c.from, back.from, c.signal); err != nil {
				r.failAt(c.line, "%w", err)
			}
		}
	}
}

// WriteIBNetDiscover writes f as ibnetdiscover would print it, in a form that
// ibsim loads. The manager's node comes first, since ibsim attaches clients there.
func WriteIBNetDiscover(w io.Writer, f *fabric.Fabric) error {
	return buffered(w, func(out *bufio.Writer) { writeNet(out, f) })
}

// SeenFrom returns a fork of f that WriteIBNetDiscover starts at the given end port.
func SeenFrom(f *fabric.Fabric, origin fabric.End) *fabric.Fabric {
	f = f.Fork()
	f.Manager.Claimed = &events.SubnetClaimed{OnPort: events.OnPort{Port: f.Ref(origin)}, PortGUID: f.Port(origin).GUID}
	return f
}

func writeNet(out io.Writer, f *fabric.Fabric) {
	fmt.Fprint(out, "#\n# Topology file: generated by Weft\n#\n")
	nodes := f.Sorted()
	if claimed := f.Manager.Claimed; claimed != nil {
		fmt.Fprintf(out, "# Initiated from node %016x port %016x\n", uint64(claimed.Port.GUID), uint64(claimed.PortGUID))
		if own := f.ByGUID(claimed.Port.GUID); own != nil {
			nodes = slices.Insert(slices.DeleteFunc(nodes, func(n *fabric.Node) bool { return n == own }), 0, own)
		}
	}
	for _, n := range nodes {
		writeNetNode(out, n)
		for num := range n.Links() {
			writeNetPort(out, f, n.End(num))
		}
	}
}

func netID(n *fabric.Node) string {
	return fmt.Sprintf(`"%s-%016x"`, byType(n, "H", "S", "R"), uint64(n.GUID))
}

func byType(n *fabric.Node, adapter, sw, router string) string {
	switch n.Type {
	case mad.Switch:
		return sw
	case mad.Router:
		return router
	}
	return adapter
}

// netInjection finds a name that ibsim would take for the end of the description and the start of an address.
var netInjection = regexp.MustCompile(`".*(?:lid |lmc |port 0)`)

func writeNetNode(out io.Writer, n *fabric.Node) {
	name := n.Name
	if netInjection.MatchString(name) {
		name = strings.ReplaceAll(name, `"`, "'")
	}
	fmt.Fprintf(out, "\nvendid=%#x\ndevid=%#x\nsysimgguid=%#x\n", n.VendorID, n.DeviceID, uint64(n.SystemGUID))
	if !n.IsSwitch() {
		fmt.Fprintf(out, "%sguid=%#x\n%s\t%d %s\t\t# \"%s\"\n", byType(n, "ca", "", "rt"), uint64(n.GUID), byType(n, "Ca", "", "Rt"), n.NumPorts, netID(n), name)
		return
	}
	port0, kind := &n.Ports[0], "base"
	if n.EnhancedPort0 {
		kind = "enhanced"
	}
	fmt.Fprintf(out, "switchguid=%#x(%x)\nSwitch\t%d %s\t\t# \"%s\" %s port 0 lid %d lmc %d\n",
		uint64(n.GUID), uint64(port0.GUID), n.NumPorts, netID(n), name, kind, port0.LID, port0.LMC)
}

func writeNetPort(out io.Writer, f *fabric.Fabric, at fabric.End) {
	p := f.Port(at)
	peer := f.Node(p.Peer.Node)
	var guid, address, peerGUID string
	if !f.Node(at.Node).IsSwitch() {
		guid, address = fmt.Sprintf("(%x) ", uint64(p.GUID)), fmt.Sprintf("lid %d lmc %d ", p.LID, p.LMC)
	}
	if !peer.IsSwitch() {
		peerGUID = fmt.Sprintf("(%x) ", uint64(f.Port(p.Peer).GUID))
	}
	// ibsim takes an equals sign anywhere on this line for a port option.
	fmt.Fprintf(out, "[%d]%s\t%s[%d]%s\t\t# %s\"%s\" lid %d %v%v\n", at.Port, guid, netID(peer), p.Peer.Port, peerGUID,
		address, strings.ReplaceAll(peer.Name, "=", "-"), endPort(f, p.Peer).LID, p.Width, p.Speed)
}

// endPort is the port that holds the address of at: on a switch, port 0.
func endPort(f *fabric.Fabric, at fabric.End) *fabric.Port {
	if f.Node(at.Node).IsSwitch() {
		at.Port = 0
	}
	return f.Port(at)
}
