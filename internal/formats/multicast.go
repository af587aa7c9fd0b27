package formats

import (
	"regexp"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

var (
	multicastStart  = regexp.MustCompile(`(?i)^(?:Switch\s+0x\w*$|Multicast mlids|0x[c-f][0-9a-f]{3}\s+:)`)
	multicastHeader = regexp.MustCompile(`(?i)^(?:Switch\s+(0x\w+)$|Multicast mlids.*?\sguid\s+(\w+)\s)`)
	multicastGrid   = regexp.MustCompile(`(?i)^\w{6} {6}(?:[x ] )*x?$`)
	multicastList   = regexp.MustCompile(`(?i)^\w+\s*:(?:\s*0x[0-9a-f]{3})*$`)
)

type multicastTable struct {
	Origin
	entries []events.MulticastEntry
}

// multicastReader reads opensm.mcfdbs, which lists each MLID's ports, and ibroute -M, which marks them in a grid.
type multicastReader struct {
	*scanner
	*Tables
	table *multicastTable
	open  bool // a grid awaits its trailer
}

func openMulticast(s *scanner, into *Files) reader {
	return &multicastReader{scanner: s, Tables: &into.Tables}
}

func (r *multicastReader) read(line string) bool {
	digits, rest, isEntry := cutLID(line)
	switch m := multicastHeader.FindStringSubmatch(line); {
	case isEntry && (len(digits) < len("0xc000") || r.lid(digits, 16) >= mad.MinMulticastLID):
		r.readEntry(r.lid(digits, 16), rest)
	case m != nil:
		r.end()
		r.table, r.open = entry(&r.multicast, r.guid(m[1]+m[2]), multicastTable{Origin: r.Origin}), m[2] != ""
	case r.open && dumpTrailer.MatchString(line):
		r.open = false
	case multicastStart.MatchString(line):
		r.garbled("Switch 0x0002c90200004321")
	default:
		return false
	}
	return true
}

func (r *multicastReader) readEntry(mlid mad.LID, rest string) {
	e := events.MulticastEntry{MLID: mlid}
	switch {
	case r.table == nil:
		r.fail("this entry is under no switch: is the start of the file cut off?")
		return
	case !r.open && multicastList.MatchString(r.text):
		for port := range strings.FieldsSeq(rest) {
			e.Ports = append(e.Ports, int(r.port(port, 16)))
		}
	case r.open && multicastGrid.MatchString(r.text):
		for column, mark := range r.text[len("0xc000      "):] {
			if mark != ' ' {
				e.Ports = append(e.Ports, column/2)
			}
		}
	case r.open && rest == "": // ibroute -a lists unused MLIDs too
	default:
		r.garbled("0xC000 : 0x001 0x011, or a row of ibroute -M with its spacing kept")
	}
	r.table.entries = append(r.table.entries, e)
}

func (r *multicastReader) end() {
	if r.open {
		r.fail("the table that starts on line %d does not end: is the file cut off?", r.table.Line)
	}
}

func (t *Tables) layMulticast(m *Model) error {
	return forSwitches(m, t.multicast, func(sw *fabric.Node, table *multicastTable) error {
		return m.Add(&events.MulticastFound{MulticastRoutes: events.MulticastRoutes{OnNode: events.OnNode{Node: sw.Ref()}, Entries: table.entries}})
	})
}
