package counters

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/check"
	"github.com/weft-fabric/weft/internal/fabric"
)

// The causes of the problems that Judge finds.
const (
	CauseErrors    = "errors"
	CauseCongested = "congested"
	CauseDegraded  = "degraded"
)

// Judges reports whether a problem is one of Judge's.
func Judges(p events.Problem) bool {
	return p.Cause == CauseErrors || p.Cause == CauseCongested || p.Cause == CauseDegraded
}

// Judge lists the problems that a fabric's links have now, and those on record that have ended.
func (t *Table) Judge(f *fabric.Fabric) (present, ended []events.Problem) {
	add := func(at events.Port, cause, format string, args ...any) {
		present = append(present, events.Problem{OnPort: events.OnPort{Port: at}, Cause: cause, Text: fmt.Sprintf(format, args...)})
	}
	slow := map[events.Port]bool{}
	for _, found := range check.SlowLinks(f) {
		slow[found.Ports[0]] = true
		add(found.Ports[0], CauseDegraded, "%s: reseat or replace its cable", found.Text)
	}
	for _, n := range f.Sorted() {
		for num, link := range n.Links() {
			at := n.PortRef(num)
			p := t.Port(at)
			if p != nil && p.errors.over {
				add(at, CauseErrors, "%v receives %.0f errors a minute from %v: reseat or replace its cable", at, p.Errors, f.Ref(link.Peer))
			}
			if p != nil && p.waits.over {
				add(at, CauseCongested, "%v is congested: it waits %.3g ticks a second to send to %v", at, p.Waits, f.Ref(link.Peer))
			}
		}
	}
	return present, slices.DeleteFunc(f.Problems(), func(old events.Problem) bool {
		at, err := f.Find(old.Port)
		switch p := t.Port(old.Port); {
		case !Judges(old):
			return true
		case err != nil || !f.Port(at).Peer.Valid():
			return false
		case old.Cause == CauseErrors:
			return p == nil || p.errors.calm < calmPasses
		case old.Cause == CauseCongested:
			return p == nil || p.waits.calm < calmPasses
		}
		return slow[f.Ref(at)]
	})
}
