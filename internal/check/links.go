package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/transport/mad"
)

// links finds the links that are not Active, or that run below what they should.
func (c *checker) links(planned map[fabric.End]events.Signal) {
	for _, at := range c.cables() {
		peer, has := c.Port(at).Peer, c.Stated(at)
		slow := func(list *Findings, why string, want events.Signal) {
			list.add("slow-link", c.refs(at, peer), "%s runs at %s, but %s %s", c.cable(at), Rate(has), why, Rate(want))
		}
		if c.Manager.Started != nil && !c.Active(at) {
			c.Faults.add("inactive-link", c.refs(at, peer), "%s is not Active", c.cable(at))
		}
		// No file says what a port could do, so its neighbours are the witnesses.
		usual, certain := c.usual(at, peer)
		switch {
		case Below(has, planned[at]):
			slow(&c.Faults, "the plan says", planned[at])
		case Below(has, c.Least):
			slow(&c.Faults, "every link should have", c.Least)
		case planned[at].Mbps() > 0 || c.Least.Mbps() > 0 || c.IsDesign(): // it is as it was meant to be
		case Below(has, usual) && (certain && has.Speed != mad.FDR10 || has.Width.Lanes() < usual.Width.Lanes()):
			slow(&c.Faults, "links like it run at", usual)
		case Below(has, usual): // adapters of unknown make differ in age, and some cables are sold as FDR10
			slow(&c.Warnings, "its neighbours, which may be newer, run at", usual)
		case has.Width == mad.Width1x:
			slow(&c.Faults, "a sound cable gives", events.Signal{Width: mad.Width4x})
		}
	}
}

// SlowLinks finds the links of a live fabric that are surely narrower or slower than they should be.
func SlowLinks(f *fabric.Fabric) Findings {
	c := checker{newSubject(&formats.Model{Fabric: f}), Options{}, &Report{}}
	c.links(nil)
	return slices.DeleteFunc(c.Faults, func(found Finding) bool { return found.Kind != "slow-link" })
}

// Below reports whether a link is narrower or slower than wanted. It passes over what either leaves unsaid.
func Below(has, want events.Signal) bool {
	return has.Width != 0 && has.Width.Lanes() < want.Width.Lanes() || has.Speed != 0 && has.Speed.Mbps() < want.Speed.Mbps()
}

// Rate spells a width and a speed.
func Rate(s events.Signal) string {
	var words []string
	if s.Width != 0 {
		words = append(words, s.Width.String())
	}
	if s.Speed != 0 {
		words = append(words, s.Speed.String())
	}
	return strings.Join(words, " ")
}

// usual is the signal of most links like this one, at whichever of its switches has the lower.
// It is certain unless one end is an adapter of unknown make.
func (c *checker) usual(a, b fabric.End) (usual events.Signal, certain bool) {
	certain = true
	for _, ends := range [...][2]*fabric.Node{{c.Node(a.Node), c.Node(b.Node)}, {c.Node(b.Node), c.Node(a.Node)}} {
		if near, far := ends[0], ends[1]; !near.IsSwitch() {
			certain = certain && near.DeviceID != 0
		} else if here := c.commonest(near, far); usual.Mbps() == 0 || here.Mbps() < usual.Mbps() {
			usual = here
		}
	}
	return usual, certain
}

// commonest is the signal that most of a switch's links to nodes of one make have. A tie goes to the faster.
func (c *checker) commonest(sw, like *fabric.Node) (best events.Signal) {
	seen := map[events.Signal]int{}
	for num, p := range sw.Links() {
		if n := c.Node(p.Peer.Node); n.Type == like.Type && n.VendorID == like.VendorID && n.DeviceID == like.DeviceID {
			s := c.Stated(sw.End(num))
			if seen[s]++; cmp.Or(cmp.Compare(seen[s], seen[best]), cmp.Compare(s.Mbps(), best.Mbps())) > 0 {
				best = s
			}
		}
	}
	return best
}
