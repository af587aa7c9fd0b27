package check

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/internal/routing/verify"
	"github.com/weft-fabric/weft/transport/mad"
)

// Options say what to hold a fabric to. All may be left out.
type Options struct {
	Lanes      verify.Lanes  // nil for the fabric's own
	Management bool          // the switches' own traffic must arrive too, and counts towards credit loops
	Least      events.Signal // the width and speed that every cable should have
	Plan       []formats.Cable
	Design     *formats.Model
	RoutesOnly bool // leave the cables unjudged
}

// Report is the verdict on a fabric.
type Report struct {
	Sources  []formats.Source `json:"sources,omitzero"`
	Census   fabric.Census    `json:"census"`
	Routes   *Routes          `json:"routes"` // nil if there are no tables
	Planned  int              `json:"planned_cables,omitzero"`
	Faults   Findings         `json:"faults"`
	Warnings Findings         `json:"warnings"`
}

// Routes sums up the tables.
type Routes struct {
	Unreachable int `json:"unreachable"` // pairs of a switch where traffic enters and a LID
	CreditLoops int `json:"credit_loops"`
	Lanes       int `json:"lanes"`
	MLIDs       int `json:"mlids"`
	verify.Quality
}

func (r *Routes) String() string {
	if r == nil {
		return "Routes: not checked, since there are no forwarding tables."
	}
	reach, loops := "all arrive", "no credit loop"
	if r.Unreachable > 0 {
		reach = fmt.Sprintf("%d do not arrive", r.Unreachable)
	}
	if r.CreditLoops > 0 {
		loops = "they can deadlock"
	}
	return fmt.Sprintf("Routes: %s; %s on %s; %s.\nQuality: bisection %.3f, stretch %.3f, at most %d routes on a link, and %d in a shift.",
		reach, loops, english.Plural(r.Lanes, "lane", ""), english.Plural(r.MLIDs, "multicast tree", ""),
		r.Bisection, r.Stretch, r.MostRoutes, r.WorstShift)
}

func (r *Report) String() string {
	var text strings.Builder
	for _, s := range r.Sources {
		fmt.Fprintf(&text, "Read %s (%s)\n", s.Path, s.Format)
	}
	fmt.Fprintf(&text, "Fabric: %s.\n%v\n", r.Census.Spell(), r.Routes)
	if r.Planned > 0 {
		fmt.Fprintf(&text, "Plan: %s.\n", english.Plural(r.Planned, "cable", ""))
	}
	r.Warnings.write(&text, "warning ")
	r.Faults.write(&text, "FAULT ")
	fmt.Fprintf(&text, "Found %s and %s.", english.Plural(len(r.Faults), "fault", ""), english.Plural(len(r.Warnings), "warning", ""))
	return text.String()
}

type checker struct {
	subject
	Options
	*Report
}

// Fabric checks all that m holds. It gives an error only for a plan that makes no sense.
func Fabric(m *formats.Model, o Options) (*Report, error) {
	if layers, ok := m.Layers(); ok && o.Lanes == nil {
		o.Lanes = layers
	}
	census := m.Census()
	if m.Manager.Started == nil {
		census.Inactive = 0 // files do not say
	}
	c := checker{newSubject(m), o, &Report{Census: census, Faults: Findings{}, Warnings: Findings{}}}
	for _, flaw := range m.Flaws {
		c.Faults.add(flaw.Kind, nil, "%s", flaw.Text)
	}
	if all := islands(m.Fabric); len(all) > 1 {
		for _, island := range all[1:] {
			c.Faults.add("cut-off", c.refs(island...), "no cable joins the rest of the fabric to %s", c.some(island))
		}
	}
	if !o.RoutesOnly {
		planned, err := c.cabling()
		if err != nil {
			return nil, err
		}
		c.links(planned)
	}
	if m.Routed() {
		c.routes()
	}
	return c.Report, nil
}

func (c *checker) routes() {
	quality := make(chan verify.Quality)
	go func() { quality <- verify.Measure(c.Fabric, routing.HostOrder(c.Fabric)) }()

	trees := verify.Multicast(c.Fabric, c.Lanes)
	for _, gap := range trees.Gaps {
		c.Faults.add("multicast-gap", []events.Port{gap.From, gap.To}, "packets from %s to MLID 0x%04x do not reach %s",
			c.labelOf(gap.From), uint32(gap.MLID), c.labelOf(gap.To))
	}
	for _, loop := range trees.Loops {
		c.Faults.add("multicast-loop", loop.Ports, "packets for MLID 0x%04x circle through%s", uint32(loop.LID), c.circle(loop.Ports, nil))
	}
	o := verify.Options{Management: c.Management, Turns: trees.Turns}
	drops := &dropWatch{Lanes: c.Lanes}
	if drops.Lanes != nil {
		o.Lanes = drops
	}
	found := verify.Check(c.Fabric, o)
	c.unreachable(&c.Faults, found)
	for _, loop := range found.CreditLoops {
		var ports []events.Port
		for _, hop := range loop.Hops {
			ports = append(ports, hop.Port)
		}
		c.Faults.add("credit-loop", ports, "this credit loop can deadlock, since each port may wait for the next:%s", c.circle(ports, loop.Hops))
	}
	if len(found.CreditLoops) > 0 && o.Lanes == nil && c.Manager.Started == nil {
		c.Warnings.add("one-lane", nil, "all traffic was taken to be on lane 0: if the routing engine uses several, also give its path SLs")
	}
	if drops.at.Valid() {
		c.Faults.add("dropped-sl", c.refs(drops.at), "%s maps SL %d to VL15, which drops the routes that use it", c.label(drops.at), drops.sl)
	}
	if !c.Management && found.Unreachable == 0 {
		c.unreachable(&c.Warnings, verify.Check(c.Fabric, verify.Options{Management: true}))
	}
	c.Routes = &Routes{found.Unreachable, len(found.CreditLoops), found.Lanes, trees.MLIDs, <-quality}
}

// unreachable names each bad entry once, however many routes lead to it.
func (c *checker) unreachable(list *Findings, found verify.Report) {
	type entry struct {
		sw  mad.GUID
		lid mad.LID
	}
	told := map[entry]bool{}
	for _, d := range found.DeadEnds {
		if !told[entry{d.At.GUID, d.LID}] {
			told[entry{d.At.GUID, d.LID}] = true
			d.From.Name, d.At.Name = c.name(c.ByGUID(d.From.GUID)), c.name(c.ByGUID(d.At.GUID))
			list.add("unreachable", []events.Port{d.At, d.To}, "%v", d)
		}
	}
	for _, loop := range found.ForwardingLoops {
		list.add("forwarding-loop", loop.Ports, "packets for LID %d circle through%s", loop.LID, c.circle(loop.Ports, nil))
	}
	if len(found.DeadEnds) == verify.MaxListed || len(found.ForwardingLoops) == verify.MaxListed {
		list.add("unreachable", nil, "%d routes in all do not arrive; only the first are listed", found.Unreachable)
	}
}

// circle gives each hop of a loop a line.
func (c *checker) circle(ports []events.Port, hops []verify.Hop) (text string) {
	for i, p := range ports {
		if text += "\n    " + c.labelOf(p); hops != nil {
			text += fmt.Sprintf(", lane %d", hops[i].Lane)
		}
	}
	return text
}

// dropWatch notes the first port at which a route is put on VL15, where no data may go.
type dropWatch struct {
	verify.Lanes
	at fabric.End
	sl uint8
}

func (w *dropWatch) VL(sw *fabric.Node, in, out, sl uint8) uint8 {
	lane := w.Lanes.VL(sw, in, out, sl)
	if lane == 15 && !w.at.Valid() {
		w.at, w.sl = sw.End(out), sl
	}
	return lane
}
