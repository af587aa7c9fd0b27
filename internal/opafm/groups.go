package opafm

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// maxOptional bounds the ? in a pattern, since each doubles Weft's patterns.
const maxOptional = 8

// selectors gives the built-in group for each Select and NodeType.
var selectors = map[string]string{
	"select all": policy.All, "select self": policy.Self, "select swe0": policy.EnhancedPort0, "select tfis": policy.Targets,
	"select hfidirectconnect": policy.BackToBack, "select allmgmtallowed": policy.ManagementAllowed, "select allsms": policy.ManagementAllowed,
	"nodetype fi": policy.Adapters, "nodetype sw": policy.Switches,
}

func selector(e *element) string { return selectors[strings.ToLower(e.tag+" "+e.text)] }

// named indexes sections by their names, which must differ.
func (m *importer) named(sections []*element) map[string]*element {
	byName := map[string]*element{}
	for _, e := range sections {
		name := e.get("Name").value()
		if other := byName[name]; name == "" || len(name) > maxName {
			m.fail(e, "it needs a Name of up to %d letters", maxName)
		} else if other != nil {
			m.fail(e, "line %d has the name %.64q too: change one", other.line, name)
		}
		byName[name] = e
	}
	return byName
}

var oddInName = regexp.MustCompile(`^0[xX]|[^\w.-]`)

func (m *importer) deviceGroups() {
	sections := m.all("DeviceGroups/DeviceGroup")
	if m.named(sections); m.err != nil {
		return
	}
	m.groups, m.claimed = map[string]string{}, map[string]bool{policy.Targets: true}
	builtIn, _ := policy.New(policy.Spec{})
	taken := map[string]bool{}
	var own []*element
	for _, g := range sections {
		given := g.get("Name").value()
		if len(g.children) == 2 && selector(g.children[0])+selector(g.children[1]) != "" {
			m.groups[given] = selector(g.children[0]) + selector(g.children[1])
			g.carry("the built-in group %s", m.groups[given])
			continue
		}
		// Weft's names ignore letter case.
		name := oddInName.ReplaceAllString(given, "_")
		for builtIn.HasGroup(name) || taken[strings.ToLower(name)] {
			name += "-" + strconv.Itoa(len(own))
		}
		m.groups[given], taken[strings.ToLower(name)], own = name, true, append(own, g)
	}
	within := map[string][]string{}
	for _, g := range own {
		if m.Spec.Groups == nil {
			m.Spec.Groups = map[string]policy.Group{}
		}
		name, group := m.groups[g.get("Name").value()], m.deviceGroup(g)
		m.Spec.Groups[name], m.claimed[name] = group, group.Names != nil
		for _, member := range group.Members {
			within[member.Group] = append(within[member.Group], name)
		}
	}
	var spread func(name string)
	spread = func(name string) {
		outers := within[name]
		delete(within, name)
		for _, outer := range outers {
			m.claimed[outer] = true
			spread(outer)
		}
	}
	for name, claimed := range m.claimed {
		if claimed {
			spread(name)
		}
	}
}

func (m *importer) deviceGroup(section *element) (g policy.Group) {
	name := m.groups[section.get("Name").value()]
	for _, e := range section.children {
		guid := func() uint64 { return m.number(e, 0, math.MaxUint64) }
		switch e.carry("groups: %s", name); {
		case e.is("Name"):
		case selector(e) != "":
			g.Members = append(g.Members, policy.Member{Group: selector(e)})
		case e.is("Select"), e.is("NodeType"):
			m.fail(e, "opa-fm has no %.40q: correct it", e.text)
		case e.is("IncludeGroup"):
			g.Members = append(g.Members, m.member(e))
		case e.is("PortGUID"):
			g.Members = append(g.Members, policy.Member{Ports: policy.Only(guid())})
		case e.is("NodeGUID"):
			g.Nodes = append(g.Nodes, mad.GUID(guid()))
		case e.is("SystemImageGUID"):
			g.Systems = append(g.Systems, mad.GUID(guid()))
		case e.is("NodeDesc") && e.text != "":
			g.Names = append(g.Names, m.patterns(e)...)
		default:
			e.settle("", "")
		}
	}
	return g
}

func (m *importer) member(e *element) policy.Member {
	name, known := m.groups[e.text]
	if !known {
		m.fail(e, "there is no DeviceGroup %.64q: define it, or correct the name", e.text)
	}
	return policy.Member{Group: name}
}

var withPorts = regexp.MustCompile(`:(\d+|\[.*\])$`)

// patterns translates a NodeDesc, in which ? may also stand for nothing.
func (m *importer) patterns(e *element) []string {
	parts := strings.Split(e.text, "?")
	switch {
	case withPorts.MatchString(e.text):
		e.lose("it is left out, since in Weft a switch's name and ports select the hosts plugged in there: add it by hand if that is meant")
		return nil
	case len(parts) > maxOptional+1:
		m.fail(e, "%.64q has more than %d question marks: use *", e.text, maxOptional)
		return nil
	}
	patterns := parts[:1:1]
	for _, part := range parts[1:] {
		var longer []string
		for _, start := range patterns {
			longer = append(longer, start+part, start+"?"+part)
		}
		patterns = longer
	}
	m.spend(e, len(patterns)*len(e.text))
	e.carry("%s, where it ignores letter case and also fits the host name alone", e.note)
	return patterns
}
