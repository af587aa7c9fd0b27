package opafm

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// maxSteps bounds the work of following names, which can multiply a file's size.
const maxSteps = 1 << 24

func (m *importer) spend(e *element, steps int) (ok bool) {
	if m.steps += steps; m.steps > maxSteps {
		m.fail(e, "the groups and applications expand to far more than any fabric needs: include fewer in each other")
	}
	return m.err == nil
}

// traffic is what a virtual fabric's applications select.
type traffic struct {
	services                []policy.Range
	mgids                   []func(mad.GID) bool
	otherServices, otherIDs bool // the service IDs and the MGIDs that no virtual fabric names
}

// include adds the application that e names, and those that it includes.
func (m *importer) include(t *traffic, e *element, applications map[string]*element, seen map[*element]bool) {
	for queue := []*element{e}; len(queue) > 0; queue = queue[1:] {
		application := applications[queue[0].text]
		if application == nil {
			m.fail(queue[0], "there is no Application %.64q: define it, or correct the name", queue[0].text)
			return
		}
		if seen[application] || !m.spend(e, 16*len(application.children)) {
			continue
		}
		seen[application] = true
		application.settle("", "")
		for _, child := range application.children {
			if child.carry("the virtual fabrics that use it"); child.is("IncludeApplication") {
				queue = append(queue, child)
			} else if !child.is("Name") {
				m.selects(t, child)
			}
		}
	}
}

func (m *importer) selects(t *traffic, e *element) {
	const forGroups = "the partitions that get multicast groups; hosts may make other groups in any partition of theirs"
	switch {
	case e.is("Select") && e.says("UnmatchedServiceID"):
		t.otherServices = true
	case e.is("Select") && e.says("UnmatchedMGID"):
		t.otherIDs = true
	case e.is("Select") && (e.says("SA") || e.says("PM")):
		e.dismiss("management always uses 0x7fff")
	case e.is("ServiceID"), e.is("ServiceIDRange"):
		var ids policy.Range
		if err := ids.UnmarshalText([]byte(e.text)); err != nil {
			m.fail(e, "%v", err)
		}
		t.services = append(t.services, ids)
	case e.is("ServiceIDMasked"):
		if n := m.numbers(e, "*", 2); ^n[1]&(^n[1]+1) == 0 {
			t.services = append(t.services, policy.Range{First: n[0] & n[1], Last: n[0] | ^n[1]})
		} else {
			e.lose("Weft takes ranges of service IDs, and this mask has gaps")
		}
	case e.is("MGID"):
		only := m.mgid(e)
		t.mgids = append(t.mgids, func(g mad.GID) bool { return g == only })
		e.carry(forGroups)
	case e.is("MGIDRange"):
		first, last := m.mgids(e, "-")
		t.mgids = append(t.mgids, func(g mad.GID) bool { return bytes.Compare(first[:], g[:]) <= 0 && bytes.Compare(g[:], last[:]) <= 0 })
		e.carry(forGroups)
	case e.is("MGIDMasked"):
		value, mask := m.mgids(e, "*")
		t.mgids = append(t.mgids, func(g mad.GID) bool {
			for i := range g {
				g[i] = (g[i] ^ value[i]) & mask[i]
			}
			return g == mad.GID{}
		})
		e.carry(forGroups)
	default:
		e.settle("", "")
	}
}

// numbers reads a value that has several, between the given marks.
func (m *importer) numbers(e *element, marks string, count int) []uint64 {
	numbers, words := make([]uint64, count), strings.FieldsFunc(e.text, func(r rune) bool { return strings.ContainsRune(marks, r) })
	for i := range numbers {
		var err error
		if len(words) == count {
			numbers[i], err = strconv.ParseUint(strings.TrimSpace(words[i]), 0, 64)
		}
		if err != nil || len(words) != count {
			m.fail(e, "%.80q is not %d numbers of 64 bits, parted by one of %q", e.text, count, marks)
		}
	}
	return numbers
}

func (m *importer) mgid(e *element) mad.GID {
	n := m.numbers(e, ":", 2)
	return mad.NewGID(mad.GUID(n[0]), mad.GUID(n[1]))
}

func (m *importer) mgids(e *element, mark string) (a, b mad.GID) {
	n := m.numbers(e, ":"+mark, 4)
	return mad.NewGID(mad.GUID(n[0]), mad.GUID(n[1])), mad.NewGID(mad.GUID(n[2]), mad.GUID(n[3]))
}

func (t *traffic) names(mgid mad.GID) bool {
	return slices.ContainsFunc(t.mgids, func(fits func(mad.GID) bool) bool { return fits(mgid) })
}

func anyService() policy.Range { return policy.Range{Last: math.MaxUint64} }
