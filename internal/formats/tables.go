package formats

import (
	"cmp"
	"errors"
	"maps"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// A line may name any LID, and so make a table long. These bound all tables together, also by the lines that were read.
const (
	maxEntries     = 1 << 30
	freeEntries    = 1 << 26
	entriesPerLine = 256
)

// Tables is what dumps say that switches hold, by node GUID.
type Tables struct {
	Unicast map[mad.GUID]*Table
	Owners  []Owner // by LID; zero where no dump names the port

	multicast map[mad.GUID]*multicastTable
	pathSLs   map[mad.GUID]*Table // with an SL in place of each port
	slToVL    map[mad.GUID]*laneTable
	entries   int
	lines     int

	// Where the last dump of each sort ends.
	unicastEnd, pathSLEnd, slToVLEnd Origin
}

// Table is a value for each LID, and the line where its dump starts.
type Table struct {
	Origin
	fabric.Table
}

// Owner is the port that a line gives for a LID.
type Owner struct {
	Origin
	PortGUID mad.GUID
}

// entry returns the value under a key, which it first makes if need be.
func entry[K comparable, V any](m *map[K]*V, key K, fresh V) *V {
	if *m == nil {
		*m = map[K]*V{}
	}
	if (*m)[key] == nil {
		(*m)[key] = new(fresh)
	}
	return (*m)[key]
}

// set fills in one entry. Dumps may repeat each other, as OpenSM's two do, but not disagree.
func (t *Tables) set(s *scanner, table *Table, lid mad.LID, value uint8) {
	t.lines++
	if more := int(lid) + 1 - len(table.Table); more > 0 {
		limit := min(maxEntries, freeEntries+entriesPerLine*t.lines)
		if t.entries += more; t.entries > limit {
			s.fail("the tables have more than %d entries, which is the limit for dumps of this length", limit)
			return
		}
		for range more {
			table.Table = append(table.Table, mad.NoRoute)
		}
	}
	if old := table.Table[lid]; old != mad.NoRoute && old != value {
		s.fail("the entry for LID %d is %d here, and %d in the dump at %v: are the dumps of different moments?", lid, value, old, table.Origin)
	}
	table.Table[lid] = value
}

// cutField splits off the first word, and drops the blanks and colons after it.
func cutField(text string) (word, rest string) {
	separator := func(i int) bool { return text[i] == ' ' || text[i] == '\t' || text[i] == ':' }
	end := 0
	for end < len(text) && !separator(end) {
		end++
	}
	next := end
	for next < len(text) && separator(next) {
		next++
	}
	return text[:end], text[next:]
}

// cutLID splits a table's line, which starts with four hexadecimal digits at most.
func cutLID(line string) (digits, rest string, ok bool) {
	if !hasHexPrefix(line) {
		return "", "", false
	}
	digits, rest = cutField(line)
	return digits, rest, len(digits) <= len("0xffff")
}

var (
	unicastStart  = regexp.MustCompile(`(?i)^(?:Unicast lids|\w*dump_ucast_routes:|0x[0-9ab][0-9a-f]{3}\s+(?::\s*)?\d{3}\b)`)
	unicastHeader = regexp.MustCompile(`(?i)^(?:Unicast lids\s+\[\w+-(\w+)\].*?\sguid\s+(\w+)(?:\s|$)|\w*dump_ucast_routes:\s+Switch\s+(\w+)$)`)
	dumpTrailer   = regexp.MustCompile(`(?i)^(\d+)\s+(valid\s+)?m?lids\s+dumped`)
	portGUID      = regexp.MustCompile(`(?i)^[^']*portguid\s+(0x[0-9a-f]{16})`)
)

// unicastReader reads what ibroute and dump_lfts print, and OpenSM's opensm-lfts.dump and opensm.fdbs.
type unicastReader struct {
	*scanner
	*Tables
	table *Table
	top   mad.LID // the last LID of this table, by its header; else by the table before
	ruled bool    // its form ends in a trailer
	last  mad.LID
	count uint64
}

func openUnicast(s *scanner, into *Files) reader {
	if into.Owners == nil {
		into.Owners = make([]Owner, mad.MaxUnicastLID+1)
	}
	return &unicastReader{scanner: s, Tables: &into.Tables}
}

func (r *unicastReader) read(line string) bool {
	if digits, rest, ok := cutLID(line); ok && (r.table != nil || unicastStart.MatchString(line)) {
		lid := r.lid(digits, 16)
		if lid > mad.MaxUnicastLID {
			return false
		}
		r.readEntry(lid, rest)
	} else if m := unicastHeader.FindStringSubmatch(line); m != nil {
		if r.ruled {
			r.end()
		}
		if r.top, r.ruled = r.last, m[1] != ""; hasHexPrefix(m[1]) {
			r.top = r.lid(m[1], 16)
		} else if r.ruled {
			r.top = r.lid(m[1], 10)
		}
		r.table, r.last, r.count = entry(&r.Unicast, r.guid(m[2]+m[3]), Table{Origin: r.Origin}), 0, 0
	} else if m := dumpTrailer.FindStringSubmatch(line); m != nil && r.table != nil {
		if stated := r.number("count", m[1], 10, 1<<16); m[2] != "" && stated != r.count {
			r.fail("%d entries were dumped, but %d are here: lines were lost or added", stated, r.count)
		}
		r.table = nil
	} else if unicastStart.MatchString(line) {
		r.garbled("Unicast lids [0x0-0x91] of switch Lid 2 guid 0x0002c90200004321 (leaf3):")
	} else {
		return false
	}
	return true
}

func (r *unicastReader) readEntry(lid mad.LID, rest string) {
	port, rest := cutField(rest)
	r.last, r.count = lid, r.count+1
	switch {
	case r.table == nil:
		r.fail("this entry is under no switch: is the start of the file cut off?")
	case strings.EqualFold(port, "UNREACHABLE"):
	case len(port) != 3:
		r.garbled("0x0005 017")
	default:
		if out := uint8(r.number("port number", port, 10, mad.NoRoute)); out != mad.NoRoute {
			r.set(r.scanner, r.table, lid, out)
		}
		if r.ruled && r.Owners[lid].PortGUID == 0 {
			if m := portGUID.FindStringSubmatch(rest); m != nil {
				r.Owners[lid] = Owner{r.Origin, r.guid(m[1])}
			}
		}
	}
}

func (r *unicastReader) end() {
	if r.unicastEnd = r.Origin; r.table != nil && r.last < r.top {
		r.fail("the table that starts on line %d stops at LID %d, short of %d: is the file cut off?", r.table.Line, r.last, r.top)
	}
}

// Apply gives a fabric the names and tables of the files.
func (f *Files) Apply(m *Model) error {
	if err := cmp.Or(m.Rename(f.names), f.layUnicast(m), f.layMulticast(m)); err != nil || f.Unicast == nil {
		return err
	}
	if m.from.noLMC {
		inferLMC(m)
	}
	return f.matchOwners(m)
}

// forSwitches visits the tables in order of GUID, each with its switch.
func forSwitches[T interface{ Errorf(string, ...any) error }](m *Model, tables map[mad.GUID]T, visit func(*fabric.Node, T) error) error {
	for _, guid := range slices.Sorted(maps.Keys(tables)) {
		sw := m.ByGUID(guid)
		if sw == nil || !sw.IsSwitch() {
			return tables[guid].Errorf("the fabric has no switch %v: are the files of one fabric, at one moment?", guid)
		}
		if err := visit(sw, tables[guid]); err != nil {
			return tables[guid].Errorf("%w", err)
		}
	}
	return nil
}

func (t *Tables) layUnicast(m *Model) error {
	err := forSwitches(m, t.Unicast, func(sw *fabric.Node, table *Table) error {
		routes := events.Routes{OnNode: events.OnNode{Node: sw.Ref()}, Size: len(table.Table), Runs: []events.Run{{Ports: table.Table}}}
		return m.Add(&events.RoutesFound{Routes: routes})
	})
	for _, n := range m.Sorted() {
		if err == nil && t.Unicast != nil && n.IsSwitch() && t.Unicast[n.GUID] == nil {
			err = t.unicastEnd.Errorf("the tables end here, and %v (%v) has none: is the file cut off?", n.Ref(), n.GUID)
		}
	}
	return err
}

// inferLMC gives a port the largest block that no other port has, and that its switch sends to it whole.
func inferLMC(m *Model) {
	for lid := m.MaxLID(); lid > 0; lid-- {
		end := m.ByLID(lid)
		if !end.Valid() || !m.Attachment(end).Valid() {
			continue
		}
		home := m.Attachment(end)
		run := mad.LID(1)
		for run < mad.MaxLMC.Count() && !m.ByLID(lid+run).Valid() && m.Node(home.Node).LFT.Out(lid+run) == home.Port {
			run++
		}
		if lmc := mad.LMC(min(bits.Len32(uint32(run))-1, bits.TrailingZeros32(uint32(lid)))); lmc > 0 {
			_ = m.assign(end, lid, lmc) // the block was just seen to be free
		}
	}
}

// matchOwners takes LIDs from the tables for a fabric that has none, and otherwise holds the two to agree.
func (t *Tables) matchOwners(m *Model) error {
	bare := m.MaxLID() == 0
	for i, owner := range t.Owners {
		lid := mad.LID(i)
		switch end := m.ByPortGUID(owner.PortGUID); {
		case !end.Valid():
		case bare && m.Port(end).LID == 0:
			if err := m.assign(end, lid, 0); err != nil {
				return owner.Errorf("%w", err)
			}
		case !bare && len(m.Flaws) == 0 && m.ByLID(lid) != end:
			return owner.Errorf("LID %d belongs to %v here, but the fabric gives that port LID %d: are the files of one moment?", lid, m.Ref(end), m.Port(end).LID)
		}
	}
	if bare {
		inferLMC(m)
	}
	if m.MaxLID() == 0 {
		return errors.New("the fabric has no LIDs to go with the tables: give ibnetdiscover's output or subnet.lst, saved while a manager ran")
	}
	return nil
}
