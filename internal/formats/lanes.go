package formats

import (
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	numSLs = 16
	noSL   = mad.NoRoute // as a Table pads
)

// Lanes says which virtual lane a packet takes on each link.
type Lanes interface {
	// SL is the service level that the end port src uses towards a LID.
	SL(src fabric.End, dst mad.LID) uint8
	// VL is the lane out of a switch, for a packet that came in by one port and leaves by another.
	VL(sw *fabric.Node, in, out, sl uint8) uint8
}

var (
	pathSLStart = regexp.MustCompile(`(?i)^0x[0-9a-f]{5,}\s+\d+\s+\d+$`)
	slToVLStart = regexp.MustCompile(`(?i)^(?:0x[0-9a-f]{5,}\s+\d+\s+\d+\s+0x|(?:Switch|Channel Adapter|Router)\s+0x\w+,\s+base LID)`)
	slToVLNode  = regexp.MustCompile(`(?i)^(Switch|Channel Adapter|Router)\s+(0x\w+),\s+base LID`)
	slToVLRow   = regexp.MustCompile(`^\d+\s+\d+\s*:`)
)

// pathSLReader reads ibdmchk's lines of a source's GUID, a LID and an SL.
type pathSLReader struct {
	*scanner
	*Tables
	source string
	table  *Table
}

func openPathSLs(s *scanner, into *Files) reader {
	return &pathSLReader{scanner: s, Tables: &into.Tables}
}

func (r *pathSLReader) read(line string) bool {
	guid, rest := cutField(line)
	lid, rest := cutField(rest)
	sl, rest := cutField(rest)
	switch {
	case !hasHexPrefix(guid) || len(guid) <= len("0xffff") || rest != "" || strings.HasPrefix(lid, `"`):
		return false
	case sl == "":
		r.garbled("0x0002c90300001234 17 0")
	case guid != r.source:
		r.source, r.table = guid, entry(&r.pathSLs, r.guid(guid), Table{Origin: r.Origin})
		fallthrough
	default:
		r.set(r.scanner, r.table, r.lid(lid, 10), uint8(r.number("SL", sl, 10, numSLs-1)))
	}
	return true
}

func (r *pathSLReader) end() { r.pathSLEnd = r.Origin }

// PathSLs gives each source in the dumps, by its node's or its port's GUID, an SL for each LID.
func (t *Tables) PathSLs() map[mad.GUID]fabric.Table {
	all := map[mad.GUID]fabric.Table{}
	for guid, table := range t.pathSLs {
		all[guid] = table.Table
	}
	return all
}

// laneTable is a switch's SL-to-VL tables, by input and output port.
type laneTable struct {
	Origin
	rows map[[2]uint8][numSLs]uint8
}

// slToVLReader reads ibdmchk's lines, which hold two lanes in a byte, and OpenSM's opensm-sl2vl.dump.
type slToVLReader struct {
	*scanner
	*Tables
	node mad.GUID // whose rows follow; zero for an adapter
}

func openSLToVL(s *scanner, into *Files) reader {
	return &slToVLReader{scanner: s, Tables: &into.Tables}
}

func (r *slToVLReader) read(line string) bool {
	if m := slToVLNode.FindStringSubmatch(line); m != nil {
		if r.node = 0; nodeType(m[1]) == mad.Switch {
			r.node = r.guid(m[2])
		}
		return true
	}
	var lanes []uint8
	fields := strings.Fields(strings.Replace(line, ":", " ", 1))
	switch {
	case slToVLRow.MatchString(line):
		for _, lane := range fields[2:] {
			lanes = append(lanes, uint8(r.number("lane", lane, 10, 15)))
		}
	case hasHexPrefix(line) && (len(fields) < 2 || len(fields) > 3 && slToVLStart.MatchString(line)):
		r.node, fields = r.guid(fields[0]), fields[1:]
		for _, pair := range fields[min(len(fields), 2):] {
			if both := uint8(r.number("pair of lanes", pair, 16, 0xff)); len(pair) == len("0x01") {
				lanes = append(lanes, both>>4, both&0xf)
			}
		}
	default:
		return false
	}
	if len(lanes) != numSLs {
		r.garbled("0x0002c90200004321 1 2 0x01 0x23 0x45 0x67 0x01 0x23 0x45 0x67")
	} else if r.node != 0 {
		r.store([2]uint8{r.port(fields[0], 10), r.port(fields[1], 10)}, [numSLs]uint8(lanes))
	}
	return true
}

func (r *slToVLReader) store(ports [2]uint8, lanes [numSLs]uint8) {
	table := entry(&r.slToVL, r.node, laneTable{r.Origin, map[[2]uint8][numSLs]uint8{}})
	if old, ok := table.rows[ports]; ok && old != lanes {
		r.fail("the lanes from port %d to port %d of %v differ from those in the dump at %v", ports[0], ports[1], r.node, table.Origin)
	}
	table.rows[ports] = lanes
}

func (r *slToVLReader) end() { r.slToVLEnd = r.Origin }

// dumpedLanes is the lanes that dumps give, by NodeID. Without a dump the SL is 0, and the lane is the SL.
type dumpedLanes struct {
	sls   []fabric.Table
	ports map[fabric.End]fabric.Table // the SLs in which a port differs from its node
	lanes []*switchLanes
}

// switchLanes has rows for the linked ports only, so that it is no larger than its dump.
type switchLanes struct {
	place [mad.MaxPorts + 1]int // of each port among those
	width int
	rows  [][numSLs]uint8
}

func newSwitchLanes(sw *fabric.Node) *switchLanes {
	l := &switchLanes{width: 1}
	for num := range sw.Links() {
		l.place[num], l.width = l.width, l.width+1
	}
	l.rows = make([][numSLs]uint8, l.width*l.width)
	return l
}

func (l *switchLanes) row(in, out uint8) *[numSLs]uint8 {
	return &l.rows[l.place[in]*l.width+l.place[out]]
}

func (d *dumpedLanes) SL(src fabric.End, dst mad.LID) uint8 {
	if sl := d.stated(src, dst); sl != noSL {
		return sl
	}
	return 0
}

func (d *dumpedLanes) stated(src fabric.End, dst mad.LID) uint8 {
	if sl := d.ports[src].Out(dst); sl != noSL {
		return sl
	}
	return d.sls[src.Node].Out(dst)
}

func (d *dumpedLanes) VL(sw *fabric.Node, in, out, sl uint8) uint8 {
	if d.lanes[sw.ID] == nil {
		return sl
	}
	return d.lanes[sw.ID].row(in, out)[sl]
}

// Lanes returns the lanes of m's traffic, or nil if the dumps leave all of it on lane 0.
func (t *Tables) Lanes(m *Model) (Lanes, error) {
	d := &dumpedLanes{sls: make([]fabric.Table, m.IDs()), ports: map[fabric.End]fabric.Table{}, lanes: make([]*switchLanes, m.IDs())}
	if err := t.layPathSLs(m, d); err != nil {
		return nil, err
	}
	spread := t.pathSLs != nil
	for _, sw := range m.Sorted() {
		if !sw.IsSwitch() || t.slToVLEnd.Line == 0 {
			continue
		}
		table := t.slToVL[sw.GUID]
		if table == nil {
			return nil, t.slToVLEnd.Errorf("the SL-to-VL tables end here, and %v (%v) has none: is the file cut off?", sw.Ref(), sw.GUID)
		}
		d.lanes[sw.ID] = newSwitchLanes(sw)
		for in, out := range turns(sw) {
			row, ok := table.rows[[2]uint8{in, out}]
			if !ok && in != 0 {
				return nil, table.Errorf("%v has no lanes from port %d to port %d: is the file cut off?", sw.Ref(), in, out)
			}
			*d.lanes[sw.ID].row(in, out), spread = row, spread || row[0] != 0
		}
	}
	if !spread {
		return nil, nil
	}
	return d, nil
}

// turns yields the pairs of ports by which a packet can enter a switch and leave on a link.
func turns(sw *fabric.Node) iter.Seq2[uint8, uint8] {
	return func(yield func(in, out uint8) bool) {
		for out := range sw.Links() {
			for in, p := range sw.Ports {
				if (in == 0 || p.Peer.Valid()) && uint8(in) != out && !yield(uint8(in), out) {
					return
				}
			}
		}
	}
}

func (t *Tables) layPathSLs(m *Model, d *dumpedLanes) error {
	for _, guid := range slices.Sorted(maps.Keys(t.pathSLs)) {
		table := t.pathSLs[guid]
		if n := m.ByGUID(guid); n != nil {
			d.sls[n.ID] = table.Table
		} else if port := m.ByPortGUID(guid); port.Valid() {
			d.ports[port] = table.Table
		} else {
			return table.Errorf("the fabric has no node %v: are the files of one fabric, at one moment?", guid)
		}
	}
	if t.pathSLs == nil {
		return nil
	}
	for src, lid := range paths(m.Fabric) {
		if d.stated(src, lid) == noSL && m.ByLID(lid).Node != src.Node {
			return t.pathSLEnd.Errorf("the path SLs end here, and have none from %v to LID %d: is the file cut off?", m.Ref(src), lid)
		}
	}
	return nil
}

// paths yields each port of an adapter or a router with each LID that such a port has.
func paths(f *fabric.Fabric) iter.Seq2[fabric.End, mad.LID] {
	return func(yield func(fabric.End, mad.LID) bool) {
		var lids []mad.LID
		for lid := range f.MaxLID() + 1 {
			if f.ByLID(lid).Port != 0 {
				lids = append(lids, lid)
			}
		}
		for _, n := range f.Sorted() {
			for num := range n.EndPorts() {
				for _, lid := range lids {
					if num != 0 && !yield(n.End(num), lid) {
						return
					}
				}
			}
		}
	}
}
