package check

import (
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/transport/mad"
)

// Difference is what changed from one fabric to another.
type Difference struct {
	Changes Findings `json:"changes"`
}

func (d *Difference) String() string {
	if len(d.Changes) == 0 {
		return "The fabrics are the same."
	}
	var text strings.Builder
	d.Changes.write(&text, "")
	return text.String() + english.Plural(len(d.Changes), "change", "") + "."
}

type differ struct {
	*pairing
	Findings
}

// Diff compares what both fabrics tell: one without LIDs, tables or speeds differs in none of those.
func Diff(before, after *formats.Model) *Difference {
	d := differ{pair(newSubject(before), newSubject(after)), Findings{}}
	for _, n := range d.a.Sorted() {
		if now := d.to[n.ID]; now == nil {
			d.add("node-removed", d.a.refs(n.End(0)), "%v %s", n.Type, d.a.name(n))
		} else {
			d.node(n, now)
		}
	}
	for _, n := range d.b.Sorted() {
		if d.from[n.ID] == nil {
			d.add("node-added", d.b.refs(n.End(0)), "%v %s", n.Type, d.b.name(n))
		}
	}
	d.cables()
	if before.Routed() && after.Routed() {
		d.tables()
	}
	return &Difference{d.Findings}
}

func (d *differ) node(was, now *fabric.Node) {
	at := d.b.refs(now.End(0))
	switch {
	case d.a.HasGUID(was.ID) && d.b.HasGUID(now.ID) && !d.byIdentity[was]:
		d.add("node-replaced", at, "%s (%v) stands where %s (%v) did", now.Ref(), now.GUID, was.Ref(), was.GUID)
	case d.a.IsDesign() || d.b.IsDesign(): // a design cannot hold a description as it is
		if d.stranger(was) {
			d.add("node-renamed", at, "%s is now %s", d.a.name(was), d.b.name(now))
		}
	case !strings.EqualFold(was.Ref().String(), now.Ref().String()):
		d.add("node-renamed", at, "%s is now %s", d.a.name(was), d.b.name(now))
	}
	for num, p := range was.EndPorts() {
		if same := d.end(was.End(num)); same.Valid() {
			if lid := d.b.Port(same).LID; p.LID != 0 && lid != 0 && p.LID != lid {
				d.add("lid-changed", d.b.refs(same), "%s had LID %d, and has %d", d.b.label(same), p.LID, lid)
			}
		}
	}
}

func (d *differ) cables() {
	plan := d.expected()
	found := d.b.compare(plan)
	for _, e := range found.missing {
		d.add("link-removed", d.b.refs(e.ends[:]...), "%v", e)
	}
	for _, both := range found.swapped {
		found.moved = append(found.moved, both[:]...)
	}
	for _, e := range found.moved {
		got := d.b.Port(e.ends[0]).Peer
		d.add("link-moved", d.b.refs(e.ends[0], got), "%s went to %s, and goes to %s", e.labels[0], e.labels[1], d.b.label(got))
	}
	for _, at := range found.extra {
		d.add("link-added", d.b.refs(at, d.b.Port(at).Peer), "%s", d.b.cable(at))
	}
	for _, e := range plan {
		if at := e.ends[0]; at.Valid() && e.ends[1].Valid() && d.b.Port(at).Peer == e.ends[1] {
			if now := d.b.Stated(at); Below(now, e.signal) || Below(e.signal, now) {
				d.add("link-changed", d.b.refs(e.ends[:]...), "%v ran at %s, and runs at %s", e, Rate(e.signal), Rate(now))
			}
		}
	}
}

// tables compares the routes to the ports that are in both fabrics, whatever their LIDs.
func (d *differ) tables() {
	var lids [][2]mad.LID
	for lid := range d.a.MaxLID() + 1 {
		if was := d.a.ByLID(lid); was.Valid() && d.end(was).Valid() {
			now, offset := d.b.Port(d.end(was)), lid-d.a.Port(was).LID
			if now.LID != 0 && offset < now.LMC.Count() {
				lids = append(lids, [2]mad.LID{lid, now.LID + offset})
			}
		}
	}
	for _, was := range d.a.Sorted() {
		now, moved := d.to[was.ID], 0
		if now == nil || !was.IsSwitch() {
			continue
		}
		for _, lid := range lids {
			if was.LFT.Out(lid[0]) != now.LFT.Out(lid[1]) {
				moved++
			}
		}
		if moved > 0 {
			d.add("routes-changed", d.b.refs(now.End(0)), "%s sends %d of %d LIDs another way", d.b.name(now), moved, len(lids))
		}
	}
}
