package formats

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

const systemType = `([a-z][\w.-]*)`

var (
	topoSystem = regexp.MustCompile(`(?i)^` + systemType + `\s+([^\s/]+)(?:\s+CFG\s*:(.*))?$`)
	topoCable  = regexp.MustCompile(`(?i)^(\S+)` + arrow + systemType + `\s+(\S+)\s+(\S+)$`)
	topoStub   = regexp.MustCompile(`(?i)^(?:\S+\s+-\S*(?:$|>)|(?:\S+/)?P\d*$)`)
	cableLine  = regexp.MustCompile(`(?i)^` + systemType + `\s+(\S+)\s+(\S+)\s+` + systemType + `\s+(\S+)\s+(\S+)$`)
	cableStub  = regexp.MustCompile(`(?i)^` + systemType + `\s+\S+\s+(?:\S+/)?P\d+(?:\s+\S+){0,2}$`)
	panelPort  = regexp.MustCompile(`(?i)^(?:\S+/)?P\d+$`)
	comment    = regexp.MustCompile(`(?:^|\s+)#.*`)
)

// design is a .topo file or a cable list. Both have lines of a few plain words,
// as banners do, so such a line counts only if it has more to show, or names a known type of system.
type design struct {
	*scanner
	systems []*mention
	cables  []designCable
	certain bool
}

// mention is a system as one line names it.
type mention struct {
	line       int
	kind, name string
	config     string
	certain    bool
}

type designCable struct {
	ends    [2]*mention
	ports   [2]string
	signal  events.Signal
	certain bool
}

func (d *design) read(line string) bool {
	line = comment.ReplaceAllString(line, "")
	if len(d.systems)+len(d.cables) > MaxPorts {
		d.fail("there are more than %d systems and cables, which is the limit", MaxPorts)
	}
	if m := topoCable.FindStringSubmatch(line); m != nil && len(d.systems) > 0 {
		own := d.systems[len(d.systems)-1]
		own.certain, d.certain = true, true
		d.cables = append(d.cables, designCable{[2]*mention{own, {line: d.Line, kind: m[4], name: m[5]}}, [2]string{m[1], m[6]}, signal(m[2], m[3]), true})
	} else if m != nil && panelPort.MatchString(m[1]) || d.certain && (topoStub.MatchString(line) || cableStub.MatchString(line)) {
		d.garbled("MTS3600 leaf3, and under it P1 -> MT25408 node7 P1; or in a cable list, MTS3600 leaf3 P1 MT25408 node7 P1")
	} else if m := topoSystem.FindStringSubmatch(line); m != nil {
		d.systems = append(d.systems, &mention{d.Line, m[1], m[2], m[3], m[3] != ""})
	} else if m := cableLine.FindStringSubmatch(line); m != nil {
		ends := [2]*mention{{line: d.Line, kind: m[1], name: m[2]}, {line: d.Line, kind: m[4], name: m[5]}}
		certain := panelPort.MatchString(m[3]) && panelPort.MatchString(m[6])
		d.cables, d.certain = append(d.cables, designCable{ends: ends, ports: [2]string{m[3], m[6]}, certain: certain}), d.certain || certain
	} else {
		return false
	}
	return true
}

// chassis is a system that was built.
type chassis struct {
	*mention
	board      *board
	connectors map[string]pin
}

// expand builds the systems and lays the cables.
func (d *design) expand(into *Files) error {
	known := func(m *mention) bool { return into.library.system(m.kind) != nil }
	d.systems = slices.DeleteFunc(d.systems, func(m *mention) bool { return !m.certain && !known(m) })
	d.cables = slices.DeleteFunc(d.cables, func(c designCable) bool { return !c.certain && !known(c.ends[0]) && !known(c.ends[1]) })
	if len(d.systems)+len(d.cables) == 0 {
		return nil
	}
	into.Sources = append(into.Sources, Source{d.Path, "design"})
	a, built := &assembly{Builder: into.draft(d.scanner)}, map[string]chassis{}
	a.design = true
	// Sections come first, since only they have a CFG.
	mentions := slices.Clone(d.systems)
	for _, c := range d.cables {
		mentions = append(mentions, c.ends[:]...)
	}
	for _, m := range mentions {
		if err := a.addSystem(m, &into.library, built); err != nil {
			return Origin{d.Path, m.line}.Errorf("%w", err)
		}
	}
	for _, c := range d.cables {
		if err := c.lay(built); err != nil {
			return Origin{d.Path, c.ends[1].line}.Errorf("%w", err)
		}
	}
	if len(a.parts) == 0 {
		return Origin{d.Path, mentions[0].line}.Errorf("%q has no node", mentions[0].name)
	}
	return nil
}

func (a *assembly) addSystem(m *mention, l *library, built map[string]chassis) error {
	b := l.system(m.kind)
	if b == nil {
		err := fmt.Errorf("no .ibnl file defines the system type %q: put one beside this file, or in a folder on IBDM_IBNL_PATH", m.kind)
		if l.broken != nil {
			err = fmt.Errorf("%w; and one could not be read: %w", err, l.broken)
		}
		return err
	}
	if first, ok := built[strings.ToLower(m.name)]; ok {
		if first.board != b || m.config != "" && m.config != first.config {
			return fmt.Errorf("%q has another type or CFG here than on line %d", m.name, first.line)
		}
		return nil
	}
	a.system, a.modifiers = mad.Description([]byte(m.name)), map[string]string{}
	for _, setting := range strings.FieldsFunc(strings.ToLower(m.config), func(r rune) bool { return r == ',' }) {
		path, modifier, _ := strings.Cut(setting, "=")
		if a.modifiers[strings.TrimSpace(path)] = strings.TrimSpace(modifier); strings.TrimSpace(modifier) == "" {
			return fmt.Errorf("%q in the CFG is not like leaf1=R", setting)
		}
	}
	connectors, err := a.build(b, "")
	if err = cmp.Or(b.err, err); err != nil {
		return err
	}
	if len(a.modifiers) > 0 {
		return fmt.Errorf("the CFG names %q, but %s has no such board", slices.Sorted(maps.Keys(a.modifiers)), m.kind)
	}
	for _, name := range slices.Sorted(maps.Keys(connectors)) {
		connectors[name].socket().panel = a.system + "/" + mad.Description([]byte(connectors[name].name))
	}
	built[strings.ToLower(m.name)] = chassis{m, b, connectors}
	return nil
}

func (c designCable) lay(built map[string]chassis) error {
	var ends [2]pin
	for i, m := range c.ends {
		var ok bool
		if ends[i], ok = built[strings.ToLower(m.name)].connectors[strings.ToLower(c.ports[i])]; !ok {
			return fmt.Errorf("%q (%s) has no port %q, or the board that has it was removed", m.name, m.kind, c.ports[i])
		}
	}
	return join(ends[0].plug, ends[1].plug, c.signal)
}
