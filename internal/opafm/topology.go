package opafm

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"math"
	"strings"

	"github.com/weft-fabric/weft/internal/check"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/migrate"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

const planFile = "cables.csv"

// topology turns the expected topology into a cabling plan, and its LIDs into pins.
func (m *importer) topology() {
	const section = "PreDefinedTopology/"
	enable, strategy := cmp.Or(m.sm(section+"Enable"), m.sm(section+"Enabled")), m.sm("LidStrategy")
	pinned := strategy.says("Topology")
	if strategy.dismiss("Weft keeps the LIDs that ports have"); strategy != nil && !pinned && !strategy.says("Serial") {
		m.fail(strategy, "%.40q is neither Serial nor Topology", strategy.text)
	}
	if !m.on(enable) {
		if pinned {
			m.fail(strategy, "Topology needs PreDefinedTopology: enable that, or choose Serial")
		}
		for _, e := range m.all("Sm/PreDefinedTopology") {
			e.dismiss("it is off")
		}
		return
	}
	file := m.sm(section + "TopologyFilename")
	path := migrate.Find(file.value(), m.path)
	if file.value() == "" || path == "" {
		m.fail(cmp.Or(file, enable), "the topology file %q is missing: put it back, or beside %s", file.value(), m.path)
		return
	}
	t := &expected{importer: &importer{path: path}, byGUID: m.enforcement(section + "FieldEnforcement/")}
	text, err := formats.ReadText(path)
	if m.err = cmp.Or(m.err, err, t.read(text, pinned)); m.err != nil {
		return
	}
	m.Plan, m.Spec.Cabling.Plan, m.Spec.LIDs = t.csv(), planFile, t.pins
	enable.carry("cabling")
	file.carry("%s, with %d cables; their rates, MTUs and labels are left out, as opa-fm does not check them", planFile, len(t.cables))
	switch {
	case pinned && len(t.unplaced) > 0:
		strategy.lose("%d LIDs are of ports with no GUID, and no cable to name them by: pin those under lids", len(t.unplaced))
	case pinned && t.ownLMC:
		strategy.lose("the LIDs are pinned, but Weft has one LMC for all adapters, and none for switches")
	case pinned:
		strategy.carry("lids, and the plan's EndLID; a port that has neither gets a free LID")
	}
}

// enforcement chooses the one action that a plan has, and reports whether the plan is to name nodes by GUID.
func (m *importer) enforcement(section string) (byGUID bool) {
	guid, name, link, port := m.sm(section+"NodeGUID"), m.sm(section+"NodeDesc"), m.sm(section+"UndefinedLink"), m.sm(section+"PortGUID")
	action := "Warn"
	for _, e := range []*element{guid, name, link, port} {
		if e.says("Enabled") {
			action = "Enabled"
			_ = m.Spec.Cabling.Action.UnmarshalText([]byte("quarantine"))
		} else if e != nil && !e.says("Warn") && !e.says("Disabled") {
			m.fail(e, "%.40q is not Disabled, Warn or Enabled", e.text)
		}
	}
	identity := guid
	if byGUID = !guid.says("Disabled"); !byGUID {
		identity = name
		guid.carry("the plan names nodes by description")
	} else if name.dismiss("the plan names nodes by GUID where it can"); name.says("Enabled") {
		name.lose("the plan names nodes by GUID where it can, and does not check their descriptions too")
	}
	if port.dismiss("a port is known by its node and number"); port.says("Enabled") && !byGUID {
		port.lose("the plan names nodes by description, and does not check their GUIDs too")
	}
	for _, e := range []*element{identity, link} {
		if e.carry("cabling: action"); !e.says(action) {
			e.lose("a plan has one action for all faults, so this is as if %s", action)
		}
	}
	if link.says(action) {
		link.carry("cabling: action, for links of the devices that the plan lists")
	}
	return byGUID
}

// expected is a topology file, as opareport writes it.
type expected struct {
	*importer
	byGUID   bool
	cables   []formats.Cable
	pins     policy.Pins
	unplaced map[[2]string]mad.LID // by description and port
	ownLMC   bool
}

func (t *expected) read(text string, pinned bool) error {
	root, err := parse(t.path, text, maxTopology)
	if err != nil {
		return err
	}
	t.unplaced = map[[2]string]mad.LID{}
	if pinned {
		for _, node := range append(root.all("Nodes/FIs/Node"), root.all("Nodes/Switches/Node")...) {
			t.readLIDs(node)
		}
	}
	for _, link := range root.all("LinkSummary/Link") {
		t.readLink(link)
	}
	if t.err == nil && t.cables == nil {
		return fmt.Errorf("%s has no Link in a LinkSummary: give a topology file, as opareport -o topology writes one", t.path)
	}
	return cmp.Or(t.err, check.Plan(t.cables))
}

func (t *expected) guid(e *element) mad.GUID { return mad.GUID(t.number(e, 0, math.MaxUint64)) }

func (t *expected) readLIDs(node *element) {
	for _, port := range node.all("Port") {
		lid, num := mad.LID(t.number(port.get("LID"), 0, uint64(mad.MaxUnicastLID))), t.number(port.get("PortNum"), 0, mad.MaxPorts)
		guid := t.guid(port.get("PortGUID"))
		if guid == 0 && num <= 1 {
			guid = t.guid(node.get("NodeGUID")) // which a switch's port 0 and an adapter's first port share
		}
		t.ownLMC = t.ownLMC || t.number(port.get("LMC"), 0, uint64(mad.MaxLMC)) != 0
		switch {
		case lid == 0:
		case guid == 0 || !t.byGUID:
			t.unplaced[[2]string{node.get("NodeDesc").value(), fmt.Sprint(num)}] = lid
		case t.pins == nil:
			t.pins = policy.Pins{guid: lid}
		default:
			t.pins[guid] = lid
		}
	}
}

func (t *expected) readLink(link *element) {
	ports := link.all("Port")
	if len(ports) != 2 {
		t.fail(link, "it has %d ports, and a cable has two", len(ports))
		return
	}
	// A row has room for the LID of its second end. An adapter has only this cable, so it goes before a switch.
	pending := func(port *element, num string) (key [2]string, ok bool) {
		key = [2]string{port.get("NodeDesc").value(), num}
		return key, t.unplaced[key] != 0
	}
	c := formats.Cable{Origin: formats.Origin{Path: t.path, Line: link.line}}
	for _, num := range [...]func(*element) string{t.portNum, func(*element) string { return "0" }} {
		for i := 1; i >= 0 && c.LID == 0; i-- {
			if key, ok := pending(ports[i], num(ports[i])); ok {
				c.LID, ports[i], ports[1] = t.unplaced[key], ports[1], ports[i]
				delete(t.unplaced, key)
			}
		}
	}
	for i, port := range ports {
		c.Devices[i], c.Ports[i] = port.get("NodeDesc").value(), t.portNum(port)
		if guid := cmp.Or(t.guid(port.get("NodeGUID")), t.guid(port.get("PortGUID"))); guid != 0 && (t.byGUID || c.Devices[i] == "") {
			c.Devices[i] = guid.String()
		}
		if c.Devices[i] == "" || c.Ports[i] == "0" {
			t.fail(port, "it needs a PortNum, and a NodeGUID or a NodeDesc")
		}
	}
	t.cables = append(t.cables, c)
}

func (t *expected) portNum(port *element) string {
	return fmt.Sprint(t.number(port.get("PortNum"), 0, mad.MaxPorts))
}

func (t *expected) csv() string {
	// Hosts choose their names. A space in front keeps one from being a formula or a comment, and Weft reads past it.
	cell := func(name string) string {
		if strings.ContainsAny(name[:1], "=+-@#") {
			return " " + name
		}
		return name
	}
	var text strings.Builder
	rows := [][]string{{"StartDevice", "StartPort", "EndDevice", "EndPort", "EndLID"}}
	for _, c := range t.cables {
		rows = append(rows, []string{cell(c.Devices[0]), c.Ports[0], cell(c.Devices[1]), c.Ports[1], strings.TrimPrefix(fmt.Sprint(uint32(c.LID)), "0")})
	}
	_ = csv.NewWriter(&text).WriteAll(rows) // a Builder never fails
	return text.String()
}
