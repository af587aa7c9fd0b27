package opensm

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/migrate"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/transport/mad"
)

// setting is an option, with its true value.
type setting struct {
	*migrate.Option
	value string
}

// Imported is an OpenSM's configuration in Weft's terms.
type Imported struct {
	migrate.Result

	path   string
	byName map[string]*setting
	err    error
}

const (
	unset   = "(null)"
	etc     = "/etc/opensm/"
	lidsDir = "/var/cache/opensm/"
)

var optionLine = regexp.MustCompile(`^([A-Za-z]\w*)(?:\s*=\s*|\s+|$)(.*)$`)

// Import reads the text of opensm.conf, the files that it names, and guid2lid. Without a path for that, it looks where OpenSM would.
func Import(path, text, guid2lid string) (*Imported, error) {
	m := &Imported{Result: migrate.New("OpenSM"), path: path, byName: map[string]*setting{}}
	if err := m.scan(text); err != nil {
		return nil, err
	}
	for _, step := range []func(){m.subnet, m.keys, m.routing, m.partitions, m.qos, func() { m.lids(guid2lid) }} {
		step()
	}
	familiar := false
	for _, o := range m.Options {
		familiar = o.Line > 0 && (o.Fate != "" || m.judge(m.byName[o.Name])) || familiar
	}
	if !familiar {
		return nil, fmt.Errorf("%s has none of OpenSM's options: give an opensm.conf, as opensm -c FILE writes one", path)
	}
	return m, m.err
}

func (m *Imported) scan(text string) error {
	at := formats.Origin{Path: m.path}
	for line := range strings.Lines(comment.ReplaceAllString(text, "")) {
		at.Line++
		parts := optionLine.FindStringSubmatch(strings.TrimSpace(line))
		if strings.TrimSpace(line) == "" {
			continue
		} else if parts == nil {
			return at.Errorf("this is not a name and a value, as each line of opensm.conf is: put a # before it")
		}
		o := &setting{&migrate.Option{Line: at.Line, Name: strings.ToLower(parts[1])}, cmp.Or(strings.Trim(parts[2], `"' `), unset)}
		if o.Value = o.value; strings.HasSuffix(o.Name, "key") || strings.HasSuffix(o.Name, "_seed") {
			o.Value = fmt.Sprint(mad.Key(0))
		}
		if earlier := m.byName[o.Name]; earlier != nil {
			earlier.Fate, earlier.Note = migrate.Needless, fmt.Sprintf("line %d overrides it", o.Line)
		}
		m.Options, m.byName[o.Name] = append(m.Options, o.Option), o
	}
	return nil
}

// judge settles an option that no step took, and reports whether it is one of OpenSM's.
func (m *Imported) judge(o *setting) (known bool) {
	usual, isFixed := fixed[o.Name]
	number, err := strconv.ParseUint(o.value, 0, 64)
	switch reason := needless.Of(o.Name); {
	case reason != "":
		o.Fate, o.Note = migrate.Needless, reason
	case o.value == unset:
		o.Fate, o.Note = migrate.Needless, "it is not set"
		return false
	case isFixed && (strings.EqualFold(o.value, usual.value) || err == nil && strconv.FormatUint(number, 10) == usual.value):
		o.Fate, o.Note = migrate.Needless, "Weft behaves so by itself"
	case o.Name == "prefix_routes_file" && m.find(o.value) == "":
		o.Fate, o.Note = migrate.Needless, "there is no such file"
	default:
		o.Fate, o.Note = migrate.Unsupported, cmp.Or(usual.remedy, remedies[o.Name], "Weft has nothing like it; it may be a vendor's, or retired")
		return isFixed
	}
	return true
}

// take has an option carried over by use, if it is set. Use returns where it went.
func (m *Imported) take(name string, use func(o *setting) (string, error)) {
	o := m.byName[name]
	if o == nil || o.value == unset {
		return
	}
	o.Fate = migrate.Carried
	note, err := use(o)
	if o.Note = note; err != nil && m.err == nil {
		m.err = err
		if o.Line > 0 {
			m.err = formats.Origin{Path: m.path, Line: o.Line}.Errorf("%s: %w", name, err)
		}
	}
}

func (m *Imported) number(name string, most uint64, use func(n uint64, o *setting) string) {
	m.take(name, func(o *setting) (string, error) {
		n, err := strconv.ParseUint(o.value, 0, 64)
		if err != nil || n > most {
			return "", fmt.Errorf("%.40q is not a number up to %d", o.Value, most)
		}
		return use(n, o), nil
	})
}

func (m *Imported) enabled(name, note string) (on bool) {
	m.take(name, func(o *setting) (string, error) {
		if on = o.value == "TRUE"; !on && !strings.EqualFold(o.value, "FALSE") {
			return "", fmt.Errorf("OpenSM takes %.40q for FALSE, as it does all but TRUE in capitals: write the one that you mean", o.Value)
		} else if !on {
			return dismiss(o, "it is off"), nil
		}
		return note, nil
	})
	return on
}

func dismiss(o *setting, why string) string {
	o.Fate = migrate.Needless
	return why
}

func (m *Imported) find(name string) string { return migrate.Find(name, m.path) }

// file reads the file that an option names. Only the one that OpenSM looks for by default may be missing.
func (m *Imported) file(name, usual string, read func(path string) (string, error)) {
	if o := m.byName[name]; usual != "" && (o == nil || o.value == unset) && m.find(usual) != "" {
		if o == nil {
			o = &setting{Option: &migrate.Option{Name: name}}
			m.Options, m.byName[name] = append(m.Options, o.Option), o
		}
		o.Value, o.value = usual, usual
	}
	m.take(name, func(o *setting) (string, error) {
		switch path := m.find(o.value); {
		case path != "":
			path, _ = filepath.Abs(path)
			return read(path)
		case o.value == usual:
			return dismiss(o, "there is no such file, here or beside opensm.conf"), nil
		}
		return "", fmt.Errorf("%s is missing: put it back, or beside %s", o.value, m.path)
	})
}

func (m *Imported) subnet() {
	flag := func(option, name, format string, most uint64) {
		m.number(option, most, func(n uint64, _ *setting) string {
			m.Flags[name] = fmt.Sprintf(format, n)
			return name
		})
	}
	flag("subnet_prefix", "prefix", "0x%016x", 1<<64-1)
	flag("lmc", "lmc", "%d", uint64(mad.MaxLMC))
	flag("sm_priority", "priority", "%d", 15)
	flag("master_sm_priority", "elevated-priority", "%d", 15)
	flag("sweep_interval", "sweep", "%ds", 1<<31)
	m.file("node_name_map_name", "", func(path string) (string, error) {
		m.Flags["node-name-map"] = path
		return "node-name-map", nil
	})
	m.number("max_op_vls", 255, func(n uint64, o *setting) string {
		if n == 0 || n >= uint64(mad.VLs15) {
			return dismiss(o, "it sets no limit")
		}
		m.Spec.MaxVLs = policy.VLs(n)
		return "max-vls"
	})
}

func (m *Imported) keys() {
	k := &m.Spec.Keys
	key := func(option, file string, none uint64, into *string) {
		m.number(option, 1<<64-1, func(n uint64, o *setting) string {
			if n == none || n == 0 {
				return dismiss(o, "it is no secret")
			}
			m.Keys[file], *into = mad.Key(n), file
			return "the file " + file
		})
	}
	key("m_key", "m_key", 0, &k.MKeyFile)
	key("sm_key", "sm_key", 1, &k.SMKeyFile)
	key("sa_key", "sa_key", 1, &k.SAKeyFile)
	protection, lease := uint8(0), uint32(0) // OpenSM's defaults, which are not Weft's
	guard := func(option string, most uint64, set func(uint64)) {
		m.number(option, most, func(n uint64, o *setting) string {
			if set(n); k.MKeyFile == "" {
				return dismiss(o, "there is no M_Key")
			}
			return "keys"
		})
	}
	guard("m_key_protection_level", 3, func(n uint64) { protection = uint8(n) })
	guard("m_key_lease_period", 1<<16-1, func(n uint64) { lease = uint32(n) })
	if k.MKeyFile != "" {
		k.Protection, k.Lease = &protection, &lease
	}
}

func (m *Imported) routing() {
	m.take("routing_engine", func(o *setting) (string, error) {
		var lacking []string
		for engine := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(o.value, ",", " "))) {
			if _, err := routing.New(routing.Options{Engine: engine}); err == nil || engine == "file" {
				m.Flags["routing"] = engine
				break
			} else if engine != "no_fallback" {
				lacking = append(lacking, engine)
			}
		}
		if lacking == nil {
			return "routing", nil
		}
		o.Fate = migrate.Unsupported
		return fmt.Sprintf("Weft has no %s, and will use %s", strings.Join(lacking, " or "), cmp.Or(m.Flags["routing"], "its default engine")), nil
	})
	for _, use := range [...]struct{ option, engine, flag string }{{"root_guid_file", "updn", "roots"}, {"lfts_file", "file", "tables"}} {
		if m.Flags["routing"] != use.engine {
			m.take(use.option, func(o *setting) (string, error) {
				return dismiss(o, "the engine that Weft will use does not read it"), nil
			})
			continue
		}
		m.file(use.option, "", func(path string) (string, error) {
			m.Flags[use.flag] = path
			return use.flag, nil
		})
	}
}

func (m *Imported) partitions() {
	both := m.enabled("allow_both_pkeys", "members that are =both")
	m.file("partition_config_file", etc+"partitions.conf", func(path string) (note string, err error) {
		m.Spec.Partitions, err = ReadPartitions(path, both)
		return "partitions, from " + path, err
	})
	m.take("part_enforce", func(o *setting) (string, error) { return "enforce", m.Spec.Enforce.UnmarshalText([]byte(o.value)) })
	if m.enabled("no_partition_enforcement", "enforce") {
		m.Spec.Enforce = "off"
	}
}

func (m *Imported) qos() {
	on, q := m.enabled("qos", "qos"), &policy.QoS{}
	use := func(name string, read func(value string) error) {
		m.take(name, func(o *setting) (string, error) {
			switch {
			case !on:
				return dismiss(o, "qos is off"), nil
			case o.value == "-1":
				return dismiss(o, "it is not set"), nil
			case m.Spec.QoS == nil:
				o.Fate = migrate.Unsupported
				return "this routing engine leaves QoS two levels, which are set up otherwise: see QoS under lash", nil
			}
			return "qos", read(o.value)
		})
	}
	if on && !(routing.Options{Engine: m.Flags["routing"]}).Layered() {
		m.Spec.QoS = q
		m.file("qos_policy_file", etc+"qos-policy.conf", func(path string) (string, error) {
			return "qos rules, from " + path, ReadQoSPolicy(path, &m.Spec)
		})
	} else if o := m.byName["qos_policy_file"]; o != nil && m.find(o.value) == "" {
		o.Fate, o.Note = migrate.Needless, "there is no such file"
	} else {
		use("qos_policy_file", nil)
	}
	for i, t := range [...]*policy.Tables{&q.Tables, &q.Adapters, &q.Routers, &q.SwitchPorts, &q.SwitchPort0} {
		prefix := "qos_" + [...]string{"", "ca_", "rtr_", "swe_", "sw0_"}[i]
		use(prefix+"high_limit", func(value string) error { t.HighLimit = new(uint8); return code(t.HighLimit, value) })
		use(prefix+"vlarb_high", func(value string) error { return cmp.Or(list(&t.High, value), t.Check()) })
		use(prefix+"vlarb_low", func(value string) error { return cmp.Or(list(&t.Low, value), t.Check()) })
		use(prefix+"sl2vl", func(value string) error {
			err := each(value, func(word string) error {
				var vl uint8
				err := code(&vl, word)
				t.SLToVL = append(t.SLToVL, uint(vl))
				return err
			})
			t.SLToVL = append(t.SLToVL, make([]uint, max(len(mad.SLToVLTable{})-len(t.SLToVL), 0))...) // the rest use lane 0
			return cmp.Or(err, t.Check())
		})
	}
}

func (m *Imported) lids(path string) {
	if path = cmp.Or(path, m.find(lidsDir+"guid2lid")); path == "" {
		return
	}
	pins, err := readGUIDToLID(path)
	m.Spec.LIDs, m.err = pins, cmp.Or(m.err, err)
	m.Options = append(m.Options, &migrate.Option{Name: "guid2lid", Value: path, Fate: migrate.Carried, Note: fmt.Sprintf("lids, for %d ports", len(pins))})
}

func readGUIDToLID(path string) (pins policy.Pins, err error) {
	text, err := formats.ReadText(path)
	at, owners := formats.Origin{Path: path}, map[mad.LID]mad.GUID{}
	for line := range strings.Lines(comment.ReplaceAllString(text, "")) {
		var guid mad.GUID
		var first, last mad.LID
		if at.Line++; strings.TrimSpace(line) == "" {
			continue
		}
		if _, err := fmt.Sscan(line, &guid, &first, &last); err != nil || guid == 0 || !first.IsUnicast() || last < first {
			return nil, at.Errorf("%.60q is cut off or damaged: expected a line like 0x0002c90300000001 0x0005 0x0005", strings.TrimSpace(line))
		}
		if other := owners[first]; other != 0 && other != guid {
			return nil, at.Errorf("LID %d is given to both %v and %v: remove the line of the port that is gone", first, other, guid)
		}
		if pins == nil {
			pins = policy.Pins{}
		}
		pins[guid], owners[first] = first, guid
	}
	return pins, err
}
