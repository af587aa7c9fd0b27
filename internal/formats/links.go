package formats

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

const portsEnd = `(CA|SW|RT)\s+(\d+)\s+(\d+)\s+(0x\w+)`

var (
	portsStart = regexp.MustCompile(`(?i)^(?:CA|SW|RT)\s+\d+\s+\d+\s+0x`)
	portsLine  = regexp.MustCompile(`(?i)^` + portsEnd + `\s+(\S+)\s+(\S+)\s+(?:-\s+` + portsEnd + `\s+\(\s*'(.*?)'\s+-\s+'(.*)'\s*\)|'(.*)')$`)
	portsStub  = regexp.MustCompile(`(?i)^(?:CA|SW|RT)(?:\s+\d|$)`)

	listStart = regexp.MustCompile(`(?i)^\{\s*(?:CA|SW|RT)`)
	listEnd   = regexp.MustCompile(`(?i)^\{\s*(CA|SW|RT)(?:-SM)?\s+Ports:(\w+)\s+SystemGUID:(\w+)\s+NodeGUID:(\w+)\s+PortGUID:(\w+)` +
		`\s+VenID:(\w+)\s+DevID:(\w+)\s+Rev:(\w+)\s+\{`)
	listPort  = regexp.MustCompile(`(?i)\}\s+LID:(\w+)\s+PN:(\w+)\s*\}\s*`)
	listState = regexp.MustCompile(`(?i)^PHY=(\S+)\s+LOG=(\w{3,})(?:\s+SPD=(\S+))?$`)
)

// linkReader is the common part of the formats that give one link a line, with all that is known of both ends.
type linkReader struct {
	*scanner
	builder *Builder
	parts   map[partKey]*Part
	links   []listedLink
	listed  map[plug]bool
}

type partKey struct {
	guid mad.GUID
	name string
}

type listedLink struct {
	near, far plug
	line      int
}

// sighting is what a line says of one end.
type sighting struct {
	events.Hardware
	key      partKey
	name     string
	node     mad.GUID
	portGUID mad.GUID
	lid      mad.LID
	num      uint8
}

func newLinkReader(s *scanner, into *Files) linkReader {
	b := into.draft(s)
	b.noLMC = true
	return linkReader{scanner: s, builder: b, parts: map[partKey]*Part{}, listed: map[plug]bool{}}
}

// meet finds or adds the port of a sighting. The result is void after an error.
func (r *linkReader) meet(seen sighting) plug {
	p := r.parts[seen.key]
	if p == nil {
		var err error
		p, err = r.builder.Add(seen.Type, seen.name, 0)
		if r.check(err); err != nil {
			return plug{}
		}
		r.parts[seen.key], p.Hardware, p.guid, p.line = p, seen.Hardware, seen.node, r.Line
	}
	if r.check(r.builder.grow(p, int(cmp.Or(seen.NumPorts, seen.num)))); r.err != nil {
		return plug{}
	}
	at := plug{p, seen.num}
	if r.check(at.exists()); r.err != nil {
		return plug{}
	}
	s := at.socket()
	if p.Type == mad.Switch {
		s = &p.sockets[0]
	}
	if s.guid != 0 && s.lid != seen.lid {
		r.fail("%v has LID %d here, and LID %d before: do two nodes have GUID %v?", at, seen.lid, s.lid, seen.node)
	}
	s.guid, s.lid = seen.portGUID, seen.lid
	return at
}

func (r *linkReader) link(a, b sighting, signal events.Signal) {
	if near, far := r.meet(a), r.meet(b); r.err == nil {
		r.check(join(near, far, signal))
		r.links, r.listed[near] = append(r.links, listedLink{near, far, r.Line}), true
	}
}

// requireBothEnds shows up a file that was cut short.
func (r *linkReader) requireBothEnds() {
	for _, link := range r.links {
		if !r.listed[link.far] {
			r.failAt(link.line, "%v is cabled to %v, which has no line of its own: is the file cut off?", link.near, link.far)
		}
	}
}

// portsReader reads ibnetdiscover -p.
type portsReader struct{ linkReader }

func openPorts(s *scanner, into *Files) reader { return &portsReader{newLinkReader(s, into)} }

func (r *portsReader) read(line string) bool {
	m := portsLine.FindStringSubmatch(line)
	switch {
	case m == nil && !portsStub.MatchString(line):
		return false
	case m == nil:
		r.garbled("CA 5 1 0x0002c90300001235 4x QDR - SW 2 17 0x0002c90200004321 ( 'node7 HCA-1' - 'leaf3' )")
	case m[7] == "":
		r.meet(r.sighting(m[1:5], m[13]))
	default:
		r.link(r.sighting(m[1:5], m[11]), r.sighting(m[7:11], m[12]), signal(m[5], m[6]))
	}
	return true
}

// sighting has no node GUID to go by. An adapter's ports have one name and
// GUIDs that follow each other, and the first that is met lends the node its GUID.
func (r *portsReader) sighting(m []string, name string) sighting {
	guid := r.guid(m[3])
	seen := sighting{key: partKey{guid: guid}, name: name, node: guid, portGUID: guid, lid: r.lid(m[1], 10), num: r.port(m[2], 10)}
	if seen.Type = nodeType(m[0]); seen.Type != mad.Switch {
		seen.key = partKey{guid - mad.GUID(seen.num), strings.ToLower(name)}
	}
	return seen
}

func (r *portsReader) end() { r.requireBothEnds() }

// listReader reads subnet.lst.
type listReader struct{ linkReader }

func openList(s *scanner, into *Files) reader { return &listReader{newLinkReader(s, into)} }

func (r *listReader) read(line string) bool {
	if line[0] != '{' {
		return false
	}
	a, rest := r.sighting(line)
	b, rest := r.sighting(rest)
	if m := listState.FindStringSubmatch(rest); m == nil {
		r.garbled("{ CA Ports:01 ... {node7} LID:0005 PN:01 } { SW Ports:24 ... {leaf3} LID:0002 PN:11 } PHY=4x LOG=ACT SPD=10")
	} else if state := strings.ToUpper(m[2]); state == "DWN" || state == "DOWN" {
		r.listed[r.meet(a)] = true
	} else {
		r.link(a, b, signal(m[1], m[3]))
	}
	return true
}

// sighting reads the end that text starts with. If there is none, nothing is left.
func (r *listReader) sighting(text string) (seen sighting, rest string) {
	m := listEnd.FindStringSubmatch(text)
	if m == nil {
		return seen, ""
	}
	text = text[len(m[0]):]
	at := listPort.FindStringSubmatchIndex(text)
	if at == nil {
		return seen, ""
	}
	seen = sighting{name: text[:at[0]], node: r.guid(m[4]), portGUID: r.guid(m[5]), lid: r.lid(text[at[2]:at[3]], 16), num: r.port(text[at[4]:at[5]], 16)}
	seen.key.guid = seen.node
	seen.Hardware = events.Hardware{
		Type: nodeType(m[1]), NumPorts: r.port(m[2], 16), SystemGUID: r.guid(m[3]),
		VendorID: uint32(r.number("vendor ID", m[6], 16, 1<<32-1)),
		DeviceID: uint16(r.number("device ID", m[7][:min(len(m[7]), 4)], 16, 1<<16-1)), // OpenSM pads a far end's with zeros
		Revision: uint32(r.number("revision", m[8], 16, 1<<32-1)),
	}
	return seen, text[at[1]:]
}

// end allows for ibdiagnet, which lists each link once, where OpenSM lists it from both ends.
func (r *listReader) end() {
	for _, link := range r.links {
		if r.listed[link.far] {
			r.requireBothEnds()
			return
		}
	}
}
