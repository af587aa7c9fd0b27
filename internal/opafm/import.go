// Package opafm converts the configuration of Omni-Path's fabric manager, opafm.xml, to Weft's.
package opafm

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/migrate"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

const maxInstances = 64

// importer gives each element a fate as it fills in the result. The first error spoils it.
type importer struct {
	migrate.Result
	path   string
	scopes []*element // Common, then the instance
	err    error

	groups  map[string]string // Weft's name for each of opa-fm's
	claimed map[string]bool   // by Weft's name: a host can talk itself into the group
	steps   int
}

// Import converts the text of the file at path, for the named instance or else the one that starts.
func Import(path, text, instance string) (*migrate.Result, error) {
	root, err := parse(path, text, maxSettings)
	if err != nil {
		return nil, err
	}
	if !root.is("Config") || len(root.all("Common"))+len(root.all("Fm")) == 0 {
		return nil, fmt.Errorf("%s has no <Config> with <Common> or <Fm> in it: give an opafm.xml", path)
	}
	m := &importer{Result: migrate.New("opa-fm"), path: path}
	for _, step := range []func(){
		func() { m.choose(root, instance) }, m.override, m.subnet, m.port, m.routing, m.links, m.topology, m.deviceGroups, m.virtualFabrics,
	} {
		if step(); m.err != nil {
			return nil, m.err
		}
	}
	m.report(root, "", "")
	return &m.Result, nil
}

func (m *importer) fail(e *element, format string, args ...any) {
	if m.err == nil {
		m.err = formats.Origin{Path: m.path, Line: e.line}.Errorf("%s: %s", e.tag, fmt.Sprintf(format, args...))
	}
}

// number reads a setting, or gives the default for one that is absent.
func (m *importer) number(e *element, otherwise, most uint64) uint64 {
	if e == nil {
		return otherwise
	}
	n, err := strconv.ParseUint(e.text, 0, 64)
	if err != nil || n > most {
		m.fail(e, "%.40q is not a number up to %d", e.shown(), most)
		return otherwise
	}
	return n
}

func (m *importer) on(e *element) bool { return m.number(e, 0, 1) == 1 }

// all lists what a path leads to in Common, then in the instance.
func (m *importer) all(path string) (found []*element) {
	for _, scope := range m.scopes {
		found = append(found, scope.all(path)...)
	}
	return found
}

// sm returns the subnet manager's setting in force.
func (m *importer) sm(path string) *element {
	var found []*element
	for _, scope := range m.scopes {
		found = slices.Concat(found, scope.all("Shared/"+path), scope.all("Sm/"+path))
	}
	return latest(found)
}

// choose finds the instance to convert. Each has a port and a subnet of its own, as each Weft does.
func (m *importer) choose(root *element, wanted string) {
	var names, chosen []string
	common, instances := root.all("Common"), root.all("Fm")
	if m.scopes = common; len(common)+len(instances) > maxInstances {
		m.fail(root, "it has more than %d instances, which no host needs", maxInstances)
		return
	}
	for i, fm := range instances {
		name := cmp.Or(fm.get("Shared/Name").value(), fmt.Sprint("fm", i))
		starts := func(section string) bool {
			own := append(root.all("Common/"+section+"/Start"), fm.all(section+"/Start")...)
			return len(own) == 0 || m.number(own[len(own)-1], 1, 1) == 1
		}
		switch names = append(names, name); {
		case name == wanted, wanted == "" && (len(instances) == 1 || starts("Shared") && starts("Sm")):
			m.scopes, chosen = append(slices.Clip(common), fm), append(chosen, name)
			fm.get("Shared/Name").carry("this is the instance that was converted")
		case starts("Shared") && starts("Sm"):
			fm.lose("it manages another subnet: convert it with --instance %s, for a second Weft", name)
		default:
			fm.dismiss("this instance does not start")
		}
	}
	if len(chosen) != 1 && (wanted != "" || len(instances) > 0) {
		m.err = cmp.Or(m.err, fmt.Errorf("%s has the instances %.200s, and one Weft manages one subnet: choose one with --instance NAME", m.path, fmt.Sprint(names)))
	}
	for _, e := range slices.Concat(m.all("Shared/Start"), m.all("Sm/Start")) {
		e.dismiss("run Weft as a service")
	}
	for section, why := range map[string]string{
		"Pm": "Weft reads counters, but does not serve them to opatop or opapaquery: see docs/monitoring.md",
		"Fe": "Weft has no Fabric Executive: use its commands, or its HTTP API",
	} {
		if e := latest(m.all(section + "/Start")); e.value() == "0" {
			e.dismiss("it is off")
		} else {
			e.lose("%s", why)
		}
	}
}

// override finds the subnet manager's settings that a later one replaces. Sections that form lists add up instead.
func (m *importer) override() {
	byPath := map[string]*element{}
	var visit func(section *element, path string)
	visit = func(section *element, path string) {
		for _, e := range section.children {
			path := path + "/" + strings.ToLower(e.tag)
			switch {
			case e.is("MulticastGroup"), e.is("MLIDShare"), e.is("Start"):
			case e.children != nil:
				visit(e, path)
			case e.text != "":
				byPath[path].dismiss("line %d overrides it", e.line)
				byPath[path] = e
			}
		}
	}
	for _, scope := range m.scopes {
		for _, section := range slices.Concat(scope.all("Shared"), scope.all("Sm")) {
			visit(section, "")
		}
	}
}

func (m *importer) subnet() {
	flag := func(setting, name, format string, most uint64) {
		if e := m.sm(setting); e != nil {
			m.Flags[name] = fmt.Sprintf(format, m.number(e, 0, most))
			e.carry("%s", name)
		}
	}
	flag("SubnetPrefix", "prefix", "0x%016x", math.MaxUint64)
	flag("Lmc", "lmc", "%d", uint64(mad.MaxLMC))
	flag("Priority", "priority", "%d", 15)
	flag("ElevatedPriority", "elevated-priority", "%d", 15)
	flag("SweepInterval", "sweep", "%ds", math.MaxInt32)
	flag("NonRespTimeout", "grace", "%ds", math.MaxInt32)
	flag("TrapThreshold", "trap-limit", "%d", math.MaxUint16)
	if m.Flags["trap-limit"] != "0" {
		m.sm("TrapThreshold").carry("trap-limit, which disables only links between switches")
	}

	key := func(setting, file string) string {
		e := m.sm(setting)
		n := m.number(e, 0, math.MaxUint64)
		if n == 0 {
			e.dismiss("it is no secret")
			return ""
		}
		m.Keys[file] = mad.Key(n)
		e.carry("the file %s", file)
		return file
	}
	k := &m.Spec.Keys
	if k.MKeyFile, k.SMKeyFile = key("MKey", "m_key"), key("SmKey", "sm_key"); k.MKeyFile != "" {
		k.Lease = new(uint32(min(m.number(m.sm("SweepInterval"), 300, math.MaxInt32), math.MaxUint16))) // as opa-fm has it
	}
}

func (m *importer) port() {
	hfi, port, guid := m.sm("Hfi"), m.sm("Port"), m.sm("PortGUID")
	unit, number := m.number(hfi, 0, 255), m.number(port, 1, 255)
	guid.dismiss("it is not set")
	switch {
	case m.number(guid, 0, math.MaxUint64) != 0:
		guid.lose("Weft takes a port by its name: add device, such as hfi1_0:1")
		hfi.dismiss("PortGUID overrides it")
		port.dismiss("PortGUID overrides it")
	case unit == 0 || number == 0:
		hfi.dismiss("Weft takes the first port whose link is up")
		port.dismiss("Weft takes the first port whose link is up")
	default:
		m.Flags["device"] = fmt.Sprintf("hfi1_%d:%d", unit-1, number)
		hfi.carry("device")
		port.carry("device")
	}
}

func (m *importer) routing() {
	if e := m.sm("RoutingAlgorithm"); e.says("shortestpath") || e.says("fattree") {
		e.carry("the default engine")
	} else {
		e.lose("Weft will use its default engine, whose paths and balance differ")
	}
	enable, lostOnly := m.sm("AdaptiveRouting/Enable"), m.sm("AdaptiveRouting/LostRouteOnly")
	switch {
	case !m.on(enable):
		enable.dismiss("it is off")
		for _, e := range m.all("Sm/AdaptiveRouting") {
			e.dismiss("adaptive routing is off")
		}
	case m.on(lostOnly):
		enable.lose("it stays off: adaptive would also move traffic round congestion")
		lostOnly.lose("Weft repairs lost routes itself")
	default:
		m.Flags["adaptive"] = "true"
		enable.carry("adaptive")
		lostOnly.carry("adaptive")
	}
	for _, share := range m.all("Sm/Multicast/MLIDShare") {
		value := strings.ToLower(share.get("MGIDValue").value())
		switch {
		case !m.on(share.get("Enable")):
			share.dismiss("it is off")
		case strings.HasPrefix(value, "0xff12601b") && strings.HasSuffix(value, "1ff000000"):
			share.dismiss("Weft shares MLIDs among IPv6's solicited-node groups by itself")
		default:
			share.lose("only IPv6's solicited-node groups share MLIDs")
		}
	}
}

func (m *importer) links() {
	links := &m.Spec.Links
	_ = links.Action.UnmarshalText([]byte("quarantine")) // opa-fm holds such links in Init
	read := func(section string, floor *policy.Floor, dropped **uint8) {
		if e := m.sm(section + "/MaxDroppedLanes"); e != nil {
			*dropped = new(uint8(m.number(e, 1, 3)))
			e.carry("links: dropped-lanes")
		}
		enable, width := m.sm(section+"/WidthPolicy/Enable"), m.sm(section+"/WidthPolicy/Policy")
		enable.carry("links")
		width.carry("links")
		switch floor.Widest = m.number(enable, 1, 1) == 1; {
		case !floor.Widest:
			floor.Width = mad.Width1x
			width.dismiss("the width policy is off")
		case width == nil || width.says("Supported"):
		case floor.Width.UnmarshalText([]byte(width.text)) != nil || floor.Width.Lanes() < 2 || floor.Width.Lanes() > 4:
			m.fail(width, "%.40q is not Supported, 2x, 3x or 4x", width.text)
		}
		enable, speed := m.sm(section+"/SpeedPolicy/Enable"), m.sm(section+"/SpeedPolicy/Policy")
		speed.dismiss("it counts only with Enable, which is reported by itself")
		if enable.dismiss("it is off"); m.on(enable) {
			enable.lose("Weft takes a fixed speed: add one under links, such as widest 25G")
		}
	}
	read("HFILinkPolicy", &links.Hosts, &links.DroppedLanes.Hosts)
	read("ISLLinkPolicy", &links.Switches, &links.DroppedLanes.Switches)
}
