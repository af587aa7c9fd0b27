package policy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/hostlist"
	"github.com/weft-fabric/weft/transport/mad"
)

// maxNames bounds what all the patterns of a policy expand to.
const maxNames = 1 << 20

// Group is a set of end ports: all those that any of its lists selects.
type Group struct {
	Members []Member   `json:"members,omitzero"`
	Nodes   []mad.GUID `json:"nodes,omitzero"`
	Systems []mad.GUID `json:"systems,omitzero"`
	Names   []string   `json:"names,omitzero"`
	PKeys   []Range    `json:"pkeys,omitzero"` // those that hold one; never a ground for joining a partition
}

// The groups that every policy has.
const (
	All      = "all"
	Adapters = "adapters"
	Switches = "switches"
	Routers  = "routers"
	Self     = "self" // the master's port

	ManagementAllowed = "management-allowed" // Omni-Path ports whose switch lets them manage
	EnhancedPort0     = "enhanced-port0"
	BackToBack        = "back-to-back" // adapters cabled to each other
	Targets           = "targets"      // adapters that say that they have a device management agent
)

// Member is a group's name, or else port GUIDs.
type Member struct {
	Group string
	Ports Range
}

// MarshalText writes the name or the GUIDs.
func (m Member) MarshalText() ([]byte, error) {
	switch {
	case m.Group != "":
		return []byte(m.Group), nil
	case m.Ports.First == m.Ports.Last:
		return mad.GUID(m.Ports.First).MarshalText()
	}
	return m.Ports.MarshalText()
}

// UnmarshalText takes what starts with 0x for GUIDs.
func (m *Member) UnmarshalText(text []byte) error {
	if *m = (Member{}); strings.HasPrefix(strings.ToLower(string(text)), "0x") || len(text) == 0 {
		return m.Ports.UnmarshalText(text)
	}
	m.Group = string(text)
	return nil
}

// A set is a group, or one place where members are listed. Sets are numbered in the order of the Spec.
type set int32

// The sets of the built-in groups. Those of node types have the types' numbers.
const (
	setAll  set = 0
	setSelf set = iota + 3
	setManagementAllowed
	setEnhancedPort0
	setBackToBack
	setTargets
)

// sets finds those that a port is in, in a time that depends on the answer and not on the policy's size.
type sets struct {
	named                 map[string]set
	within                [][]set // by set: those that have it as a member
	grants                []grant // by set: what it gives, if it lists members of a partition
	ports, nodes, systems map[mad.GUID][]set
	ranges                []rangeSelector
	pkeys                 []rangeSelector
	names                 map[string][]nameSelector // by what comes before the first wildcard
	nameSum               int
}

type rangeSelector struct {
	Range
	set set
}

type nameSelector struct {
	rest  string
	ports []uint8 // nil for all of the node's own
	set   set
}

func (s *sets) add() set {
	s.within, s.grants = append(s.within, nil), append(s.grants, grant{})
	return set(len(s.within) - 1)
}

func (p *Policy) indexGroups() error {
	s := &p.sets
	listed := 0
	for _, part := range p.Partitions {
		listed += len(part.Members)
	}
	*s = sets{
		named: map[string]set{}, names: map[string][]nameSelector{}, within: make([][]set, 0, 2*listed), grants: make([]grant, 0, 2*listed),
		ports: make(map[mad.GUID][]set, listed), nodes: map[mad.GUID][]set{}, systems: map[mad.GUID][]set{},
	}
	names := slices.Sorted(maps.Keys(p.Groups))
	for _, name := range slices.Concat([]string{All, Adapters, Switches, Routers, Self, ManagementAllowed, EnhancedPort0, BackToBack, Targets}, names) {
		if _, taken := s.named[strings.ToLower(name)]; taken {
			return errorAt(name, "there is already a group called %q, perhaps a built-in one: choose another name", name)
		}
		s.named[strings.ToLower(name)] = s.add()
	}
	for _, name := range names {
		if err := s.define(s.named[strings.ToLower(name)], p.Groups[name]); err != nil {
			return err
		}
	}
	return nil
}

func (s *sets) define(id set, g Group) error {
	for _, guid := range g.Nodes {
		s.nodes[guid] = append(s.nodes[guid], id)
	}
	for _, guid := range g.Systems {
		s.systems[guid] = append(s.systems[guid], id)
	}
	for _, keys := range g.PKeys {
		s.pkeys = append(s.pkeys, rangeSelector{keys, id})
	}
	for _, pattern := range g.Names {
		if err := s.addPattern(id, pattern); err != nil {
			return errorAt(pattern, "%v", err)
		}
	}
	return s.include(id, g.Members...)
}

func (s *sets) include(id set, members ...Member) error {
	for _, m := range members {
		switch inner, known := s.named[strings.ToLower(m.Group)]; {
		case known:
			s.within[inner] = append(s.within[inner], id)
		case m.Group != "":
			return errorAt(m.Group, "there is no group %.60q: define it under groups, or write a port GUID after 0x", m.Group)
		case m.Ports.First == m.Ports.Last:
			guid := mad.GUID(m.Ports.First)
			s.ports[guid] = append(s.ports[guid], id)
		default:
			s.ranges = append(s.ranges, rangeSelector{m.Ports, id})
		}
	}
	return nil
}

var withPorts = regexp.MustCompile(`^(.+):(\d+|\[[\d,\s-]+\])$`)

func (s *sets) addPattern(id set, pattern string) error {
	var ports []uint8
	if parts := withPorts.FindStringSubmatch(pattern); parts != nil {
		numbers, err := hostlist.Expand(parts[2])
		if err != nil {
			return err
		}
		for _, digits := range numbers {
			num, err := strconv.ParseUint(digits, 10, 8)
			if ports = append(ports, uint8(num)); err != nil {
				return fmt.Errorf("%.60q names port %s, and the highest is %d", pattern, digits, mad.MaxPorts)
			}
		}
		pattern = parts[1]
	}
	globs, err := hostlist.Expand(strings.ToLower(pattern))
	if s.nameSum += len(globs); s.nameSum > maxNames {
		return fmt.Errorf("the patterns stand for more than %d names: use * in place of the longest ranges", maxNames)
	}
	for _, glob := range globs {
		fixed := strings.IndexAny(glob+"*", "*?")
		s.names[glob[:fixed]] = append(s.names[glob[:fixed]], nameSelector{glob[fixed:], ports, id})
	}
	return err
}

// globMatch knows * for any run of bytes, and ? for one.
func globMatch(glob, name string) bool {
	g, n, star, resume := 0, 0, -1, 0
	for n < len(name) {
		switch {
		case g < len(glob) && glob[g] == '*':
			g, star, resume = g+1, g+1, n
		case g < len(glob) && (glob[g] == '?' || glob[g] == name[n]):
			g, n = g+1, n+1
		case star < 0:
			return false
		default:
			resume++
			g, n = star, resume
		}
	}
	return strings.Trim(glob[g:], "*") == ""
}

// byName appends the sets with a pattern that fits a description or the host name
// in it. A pattern without ports counts only if the port is the named node's own.
func (s *sets) byName(found []set, description string, port uint8, own bool) []set {
	for _, name := range [...]string{strings.TrimSpace(description), fabric.ShortName(description)} {
		name = strings.ToLower(name)
		for fixed := range len(name) + 1 {
			for _, sel := range s.names[name[:fixed]] {
				if (own && sel.ports == nil || slices.Contains(sel.ports, port)) && globMatch(sel.rest, name[fixed:]) {
					found = append(found, sel.set)
				}
			}
		}
	}
	return found
}

// of lists, in order, the sets that an end port is in if it is called name, and holds the given keys.
func (s *sets) of(f *fabric.Fabric, at fabric.End, self mad.GUID, name string, keys []mad.PKey) []set {
	n, p := f.Node(at.Node), f.Port(at)
	found := append(make([]set, 0, 8), setAll)
	if n.Type >= mad.Adapter && n.Type <= mad.Router {
		found = append(found, set(n.Type))
	}
	for id, is := range [...]bool{
		setSelf:              p.GUID == self,
		setManagementAllowed: p.ManagementAllowed,
		setEnhancedPort0:     n.EnhancedPort0,
		setBackToBack:        isBackToBack(f, at),
		setTargets:           isTarget(n, p) && name != "", // it is the host's own word, as its name is
	} {
		if is {
			found = append(found, set(id))
		}
	}
	found = append(append(append(found, s.ports[p.GUID]...), s.nodes[n.GUID]...), s.systems[n.SystemGUID]...)
	for _, sel := range s.ranges {
		if sel.has(uint64(p.GUID)) {
			found = append(found, sel.set)
		}
	}
	for _, sel := range s.pkeys {
		if slices.ContainsFunc(keys, func(k mad.PKey) bool { return k.Partition() != 0 && admitsKey([]Range{sel.Range}, k) }) {
			found = append(found, sel.set)
		}
	}
	if len(s.names) > 0 {
		if name != "" {
			found = s.byName(found, name, at.Port, true)
		}
		if on := f.Attachment(at); on.Valid() && on != at {
			found = s.byName(found, f.Node(on.Node).Name, on.Port, false)
		}
	}
	return s.closure(found)
}

func isBackToBack(f *fabric.Fabric, at fabric.End) bool {
	return f.Port(at).Peer.Valid() && !f.Attachment(at).Valid()
}

func isTarget(n *fabric.Node, p *fabric.Port) bool {
	return !n.IsSwitch() && p.Capabilities.Has(mad.CapDeviceManagement)
}

// closure adds the sets that contain those found. Groups may contain each other.
func (s *sets) closure(found []set) []set {
	var expanded []set
	for i := 0; i < len(found); i++ {
		if id := found[i]; len(s.within[id]) > 0 && !slices.Contains(expanded, id) {
			found, expanded = append(found, s.within[id]...), append(expanded, id)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// HasGroup reports whether a group is defined, or built in.
func (p *Policy) HasGroup(name string) bool {
	_, known := p.sets.named[strings.ToLower(name)]
	return known
}

// InGroup reports whether a port is in a group, taking its node's description
// at its word. A switch's external port stands for the switch.
func (p *Policy) InGroup(f *fabric.Fabric, at fabric.End, name string) bool {
	if f.Node(at.Node).IsSwitch() {
		at.Port = 0
	}
	return p.HasGroup(name) && slices.Contains(p.claimed(f, at), p.sets.named[strings.ToLower(name)])
}

func (p *Policy) claimed(f *fabric.Fabric, at fabric.End) []set {
	return p.sets.of(f, at, Master(f), f.Node(at.Node).Name, f.Port(at).PKeys)
}

// Master is the GUID of the port that last claimed the fabric, or zero.
func Master(f *fabric.Fabric) mad.GUID {
	if f.Manager.Claimed == nil {
		return 0
	}
	return f.Manager.Claimed.PortGUID
}
