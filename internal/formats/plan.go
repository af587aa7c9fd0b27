package formats

import (
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/transport/mad"
)

// Cable is a row of a cabling plan, as it is written there.
type Cable struct {
	Origin  `json:"-"`
	Devices [2]string `json:"devices"`
	Ports   [2]string `json:"ports"`
	LID     mad.LID   `json:"lid,omitzero"` // of the second device's port, from a column EndLID
}

var (
	planStart   = regexp.MustCompile(`(?i)(?:start|end)[ _]?(?:device|port)["\s]*?([,;\t|]).*(?:start|end)[ _]?(?:device|port)|^[^#,;\t][^,;\t]*([,;\t])["\s]*port\s*\d+["\s]*[,;\t]`)
	planHeading = regexp.MustCompile(`(?i)^#?\s*(?:fields:)?\s*(start|end)[ _]?(device|port)\s*$`)
	lidHeading  = regexp.MustCompile(`(?i)^\s*end[ _]?lid\s*$`)
)

// planReader reads a cabling plan. It takes the rest of the file, since a quoted cell may run over several lines.
type planReader struct {
	*scanner
	into  *Files
	last  int // the line that rows has reached
	rows  strings.Builder
	comma rune
	lids  int // the column of LIDs, or -1
}

func openPlan(s *scanner, into *Files) reader {
	m := planStart.FindStringSubmatch(s.text)
	return &planReader{scanner: s, into: into, last: 1, lids: -1, comma: rune((m[1] + m[2])[0])}
}

func (r *planReader) read(string) bool {
	r.rows.WriteString(strings.Repeat("\n", r.Line-r.last))
	r.rows.WriteString(r.raw) // since a tab may be a separator
	r.last = r.Line
	return true
}

func (r *planReader) end() {
	table := csv.NewReader(strings.NewReader(r.rows.String()))
	table.Comma, table.FieldsPerRecord, table.LazyQuotes, table.TrimLeadingSpace = r.comma, -1, true, r.comma != '\t'
	columns, width, before := []int{0, 1, 2, 3}, 0, len(r.into.Plan)
	for r.err == nil {
		row, err := table.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if r.check(err); err != nil {
			return
		}
		line, _ := table.FieldPos(0)
		switch at := (Origin{r.Path, line}); {
		case slices.ContainsFunc(row, planHeading.MatchString):
			columns = r.readHeader(at, row)
		case len(row) == 1 || strings.HasPrefix(row[0], "#"): // a prompt or a comment
		case len(row) <= slices.Max(columns) || line == r.last && len(row) < width:
			r.failAt(line, "the row has only %d cells: is the file cut off?", len(row))
		default:
			r.readRow(at, row, columns)
			width = len(row)
		}
	}
	if len(r.into.Plan) == before {
		r.fail("the plan ends here, with no cable: is the file cut off?")
	}
}

func (r *planReader) readHeader(at Origin, row []string) (columns []int) {
	r.lids = slices.IndexFunc(row, lidHeading.MatchString)
	for _, want := range [...]string{"StartDevice", "StartPort", "EndDevice", "EndPort"} {
		column := slices.IndexFunc(row, func(cell string) bool { return strings.EqualFold(planHeading.ReplaceAllString(cell, "$1$2"), want) })
		if column < 0 {
			r.failAt(at.Line, "the header has no column %s", want)
		}
		columns = append(columns, column)
	}
	return columns
}

func (r *planReader) readRow(at Origin, row []string, columns []int) {
	cell := func(i int) string { return mad.Description([]byte(strings.TrimSpace(row[columns[i]]))) }
	c := Cable{Origin: at, Devices: [2]string{cell(0), cell(2)}, Ports: [2]string{cell(1), cell(3)}}
	if r.lids >= 0 && r.lids < len(row) {
		r.Line = at.Line
		c.LID = r.lid(strings.TrimSpace(row[r.lids]), 10)
	}
	switch {
	case c.Devices[1] == "" && c.Ports[1] == "": // an empty row, or a port that is to stay free
	case slices.Contains(c.Devices[:], "") || slices.Contains(c.Ports[:], ""):
		r.failAt(at.Line, "a cable needs a device and a port at each end")
	default:
		r.into.Plan = append(r.into.Plan, c)
	}
}
