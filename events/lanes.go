package events

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/transport/mad"
)

// LanesAssigned gives each pair of switches the service level that traffic between
// them must use, in both directions. It replaces all earlier assignments. The
// switches cannot be asked for these, so the log is their only record.
type LanesAssigned struct {
	Lanes    int        `json:"lanes"`             // 0 when routes no longer depend on the service level
	Switches []mad.GUID `json:"switches,omitzero"` // in rising order

	// SLs holds four bits a pair, the low ones first: (1,0), (2,0), (2,1), (3,0) and so on.
	SLs []byte `json:"sls,omitzero"`

	// Paths stands in for Switches and SLs while the tables are another manager's.
	Paths *PathLevels `json:"paths,omitzero"`

	// Changed counts the pairs that had another SL, whose connections should be
	// made anew. ChangedPairs lists them, up to MaxChangedPairs.
	Changed      int           `json:"changed"`
	ChangedPairs [][2]mad.GUID `json:"changed_pairs,omitzero"`
}

// MaxChangedPairs bounds the list in a LanesAssigned.
const MaxChangedPairs = 4096

func (*LanesAssigned) Kind() Kind { return "lanes.assigned" }
func (e *LanesAssigned) String() string {
	if e.Lanes == 0 {
		return "routes no longer depend on the service level"
	}
	if e.Paths != nil {
		return fmt.Sprintf("the paths from %s keep the %s of the dump", english.Plural(len(e.Paths.Sources), "adapter", ""), english.Plural(e.Lanes, "lane", ""))
	}
	text := fmt.Sprintf("the paths between %s take %s", english.Plural(len(e.Switches), "switch", ""), english.Plural(e.Lanes, "lane", ""))
	if e.Changed > 0 {
		text += fmt.Sprintf("; the service level changed for %s, whose connections should be made anew", english.Plural(e.Changed, "pair", ""))
	}
	return text
}

// SL is the service level between two switches, if e has both. e may be nil.
func (e *LanesAssigned) SL(a, b mad.GUID) (sl mad.SL, ok bool) {
	if e == nil {
		return 0, false
	}
	i, foundA := slices.BinarySearch(e.Switches, a)
	j, foundB := slices.BinarySearch(e.Switches, b)
	if !foundA || !foundB {
		return 0, false
	}
	return e.Between(i, j), true
}

// Between is the service level between the switches at two places in the list.
func (e *LanesAssigned) Between(i, j int) mad.SL {
	at, shift := pairPlace(i, j)
	if i == j || at >= len(e.SLs) {
		return 0
	}
	return mad.SL(e.SLs[at] >> shift & 0xf)
}

// Assign gives a pair that has none its service level.
func (e *LanesAssigned) Assign(i, j int, sl mad.SL) {
	at, shift := pairPlace(i, j)
	e.SLs = append(e.SLs, make([]byte, max(at+1-len(e.SLs), 0))...)
	e.SLs[at] |= byte(sl) << shift
	e.Lanes = max(e.Lanes, int(sl)+1)
}

func pairPlace(i, j int) (at, shift int) {
	pair := max(i, j)*(max(i, j)-1)/2 + min(i, j)
	return pair / 2, pair % 2 * 4
}

// PathLevels gives each source a service level for each LID.
type PathLevels struct {
	Sources []mad.GUID `json:"sources"` // of ports or their nodes, in rising order
	Rows    []int      `json:"rows"`    // each source's place in SLs
	SLs     []Levels   `json:"sls"`
}

// From returns the levels of a port, or else of its node, or nil.
func (p *PathLevels) From(port, node mad.GUID) Levels {
	for _, guid := range [...]mad.GUID{port, node} {
		if i, found := slices.BinarySearch(p.Sources, guid); found && i < len(p.Rows) && uint(p.Rows[i]) < uint(len(p.SLs)) {
			return p.SLs[p.Rows[i]]
		}
	}
	return nil
}

// Levels holds four bits a LID, the low ones first.
type Levels []byte

const noLevel = 0xf

// PackLevels takes a service level for each LID. Those from 15 up count as none.
func PackLevels(sls []byte) Levels {
	l := slices.Repeat(Levels{noLevel<<4 | noLevel}, (len(sls)+1)/2)
	for lid, sl := range sls {
		l[lid/2] ^= (noLevel ^ min(sl, noLevel)) << (lid % 2 * 4)
	}
	return l
}

// To is the service level towards a LID, if there is one, and otherwise 0.
func (l Levels) To(lid mad.LID) (sl mad.SL, ok bool) {
	if int(lid/2) >= len(l) {
		return 0, false
	}
	sl = mad.SL(l[lid/2] >> (lid % 2 * 4) & 0xf)
	return sl % noLevel, sl != noLevel
}
