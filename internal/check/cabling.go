package check

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
)

// expectation is a cable that should be there. An end that the fabric lacks is not valid.
type expectation struct {
	ends   [2]fabric.End
	labels [2]string
	signal events.Signal
}

func (e expectation) String() string { return e.labels[0] + " to " + e.labels[1] }

func (e expectation) reversed() expectation {
	return expectation{[2]fabric.End{e.ends[1], e.ends[0]}, [2]string{e.labels[1], e.labels[0]}, e.signal}
}

// discrepancies is how a fabric's cables depart from a plan.
type discrepancies struct {
	missing []expectation
	moved   []expectation    // the first end has a cable, to somewhere else
	swapped [][2]expectation // each first end has the other's second
	extra   []fabric.End
}

func (s subject) compare(plan []expectation) (d discrepancies) {
	peer := func(at fabric.End) fabric.End {
		if !at.Valid() {
			return at
		}
		return s.Port(at).Peer
	}
	wanted, told := map[fabric.End]expectation{}, map[fabric.End]bool{} // told holds both ends of a cable that is there
	for _, e := range plan {
		wanted[e.ends[0]], wanted[e.ends[1]] = e, e.reversed()
	}
	delete(wanted, fabric.End{})
	tell := func(at fabric.End) { told[at], told[peer(at)] = true, true }
	for _, e := range plan {
		if (!peer(e.ends[0]).Valid() || told[e.ends[0]]) && peer(e.ends[1]).Valid() {
			e = e.reversed()
		}
		got := peer(e.ends[0])
		switch other := wanted[got].reversed(); {
		case !got.Valid() || told[got] && !told[e.ends[1]]:
			d.missing = append(d.missing, e)
			continue
		case got == e.ends[1]:
		case other.ends[0].Valid() && e.ends[1].Valid() && peer(other.ends[0]) == e.ends[1]:
			if !told[got] {
				d.swapped = append(d.swapped, [2]expectation{e, other})
			}
			tell(other.ends[0])
		default:
			d.moved = append(d.moved, e)
		}
		tell(e.ends[0])
	}
	d.extra = slices.DeleteFunc(s.cables(), func(at fabric.End) bool { return told[at] })
	return d
}

// cabling holds the fabric to its plans, and returns the signal that they want at each port.
func (c *checker) cabling() (map[fabric.End]events.Signal, error) {
	plan, err := c.resolve(c.Plan)
	if err != nil {
		return nil, err
	}
	if c.Design != nil {
		p := pair(newSubject(c.Design), c.subject)
		for _, n := range c.Design.Sorted() {
			if p.stranger(n) {
				c.Warnings.add("other-device", nil, "%s stands where the plan has %s", c.name(p.to[n.ID]), n.Name)
			}
		}
		plan = append(plan, p.expected()...)
	}
	if c.Planned = len(plan); c.Planned == 0 {
		return nil, nil
	}
	if !slices.ContainsFunc(plan, func(e expectation) bool { return e.ends[0].Valid() || e.ends[1].Valid() }) {
		return nil, errors.New("the fabric has none of the plan's devices: give a node name map that calls at least one as the plan does")
	}
	c.reportCables(plan)
	signals := map[fabric.End]events.Signal{}
	for _, e := range plan {
		signals[e.ends[0]], signals[e.ends[1]] = e.signal, e.signal
	}
	return signals, nil
}

func (c *checker) reportCables(plan []expectation) {
	d := c.compare(plan)
	for _, e := range d.missing {
		text := []string{e.String() + " is missing"}
		for i, at := range e.ends {
			if !at.Valid() {
				text = append(text, e.labels[i]+" was not found")
			}
		}
		c.Faults.add("missing-cable", c.refs(e.ends[:]...), "%s", strings.Join(text, "; "))
	}
	for _, e := range d.moved {
		got := c.Port(e.ends[0]).Peer
		c.Faults.add("miswired-cable", c.refs(e.ends[0], got, e.ends[1]), "%s goes to %s, and should go to %s", e.labels[0], c.label(got), e.labels[1])
	}
	for _, both := range d.swapped {
		x, y := both[0], both[1]
		c.Faults.add("swapped-cables", c.refs(x.ends[0], x.ends[1], y.ends[0], y.ends[1]),
			"%s should go to %s, and %s to %s, but each goes to the other's", x.labels[0], x.labels[1], y.labels[0], y.labels[1])
	}
	covers := c.scope(plan)
	for _, at := range d.extra {
		if covers(at) {
			c.Faults.add("extra-cable", c.refs(at, c.Port(at).Peer), "%s is not in the plan", c.cable(at))
		}
	}
}

// scope tells which links a plan speaks for. It may be of one rack, or only of the cables
// between switches or to hosts, and it need not list the links inside a chassis.
func (c *checker) scope(plan []expectation) func(fabric.End) bool {
	trunk := func(a, b fabric.End) bool { return c.Node(a.Node).IsSwitch() && c.Node(b.Node).IsSwitch() }
	devices, sorts := map[fabric.NodeID]bool{}, map[bool]bool{}
	for _, e := range plan {
		if devices[e.ends[0].Node], devices[e.ends[1].Node] = true, true; e.ends[0].Valid() && e.ends[1].Valid() {
			sorts[trunk(e.ends[0], e.ends[1])] = true
		}
	}
	return func(at fabric.End) bool {
		peer := c.Port(at).Peer
		a, b := c.Node(at.Node), c.Node(peer.Node)
		inside := a != b && a.SystemGUID == b.SystemGUID || !a.IsSwitch() && !a.IsHost() || !b.IsSwitch() && !b.IsHost()
		return (devices[a.ID] || devices[b.ID]) && (c.Design != nil || sorts[trunk(at, peer)]) && !inside
	}
}

// resolve finds the ports that a plan's rows name.
func (c *checker) resolve(rows []formats.Cable) (plan []expectation, err error) {
	names, claimed := c.Directory(), map[fabric.End]expectation{}
	for _, row := range rows {
		e, err := c.expect(names, row)
		if err != nil {
			return nil, err
		}
		for _, side := range [...]expectation{e, e.reversed()} {
			if other, ok := claimed[side.ends[0]]; ok && other.ends != side.ends {
				return nil, row.Errorf("the plan joins %s to both %s and %s", side.labels[0], other.labels[1], side.labels[1])
			}
		}
		if _, ok := claimed[cmp.Or(e.ends[0], e.ends[1])]; !ok { // plans may list a cable from both ends
			plan = append(plan, e)
		}
		claimed[e.ends[0]], claimed[e.ends[1]] = e, e.reversed()
		delete(claimed, fabric.End{})
	}
	return plan, nil
}

func (c *checker) expect(names fabric.Directory, row formats.Cable) (e expectation, err error) {
	var options [2][]fabric.End
	for i := range options {
		e.labels[i] = row.Devices[i] + " " + row.Ports[i]
		if options[i], err = c.candidates(names, row.Devices[i], row.Ports[i]); err != nil {
			return e, row.Errorf("%w", err)
		}
		if len(options[i]) > 1 {
			e.labels[i] += fmt.Sprintf(" (which fits %d ports)", len(options[i]))
		}
	}
	e.ends = c.choose(options)
	return e, nil
}

// choose settles names that fit several ports, as a host's with several adapters does: by the cable that is there.
// Failing that, an end is known only if it has one reading.
func (c *checker) choose(options [2][]fabric.End) (ends [2]fabric.End) {
	for _, at := range options[0] {
		if peer := c.Port(at).Peer; slices.Contains(options[1], peer) {
			return [2]fabric.End{at, peer}
		}
	}
	for i, some := range options {
		if len(some) == 1 {
			ends[i] = some[0]
		}
	}
	return ends
}

var (
	plainPort = regexp.MustCompile(`(?i)^(?:port|p)?\s*(\d+)$`)
	cagePort  = regexp.MustCompile(`(?i)^(?:port\s*)?1/(\d+)/([12])$`)
	bladePort = regexp.MustCompile(`(?i)^blade\s*(\d+)[ _]*port\s*(\d+)/(\d+)$`)

	// What is left is an adapter's name, unless it is meant for a number, as a spreadsheet's 21.0, 1e3 or 2-Jan is.
	otherPort = regexp.MustCompile(`(?i)^port\b|^p?\PL*$|^\PL\S*$|^(?:nan|inf|infinity)$`)
)

// candidates lists the ports that a device and a port in a plan may mean.
func (c *checker) candidates(names fabric.Directory, device, port string) (ends []fabric.End, err error) {
	number := func(digits string) int { n, _ := strconv.Atoi(digits); return n } // too long a number is no port
	nodes, num, suffix := names.Match(device), 0, ""
	if m := plainPort.FindStringSubmatch(port); m != nil {
		num = number(m[1])
	} else if m := cagePort.FindStringSubmatch(port); m != nil { // an NDR cage has two ports
		num = 2*(number(m[1])-1) + number(m[2])
	} else if m := bladePort.FindStringSubmatch(port); m != nil {
		num, suffix = number(m[3]), fmt.Sprintf("/L%02d/U%d", number(m[1]), number(m[2]))
	} else if otherPort.MatchString(port) {
		return nil, fmt.Errorf("%q is not a port: write it like Port 21, Port 1/11/1, Blade 06_Port 1/21 or mlx5_0", port)
	} else { // the port is an adapter's name, with or without its host's
		for _, at := range slices.Concat(names.Match(port), names.Match(device+" "+port)) {
			for num := range c.Node(at.Node).Links() {
				ends = append(ends, fabric.End{Node: at.Node, Port: num})
			}
		}
		return ends, nil
	}
	for _, at := range nodes {
		if n := c.Node(at.Node); num >= 1 && num <= int(n.NumPorts) && strings.HasSuffix(n.Name, suffix) {
			ends = append(ends, n.End(uint8(num)))
		}
	}
	return ends, nil
}
