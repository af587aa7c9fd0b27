package opensm

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// parents gives the section that each may open in.
var parents = map[string]string{
	"port-groups": "", "port-group": "port-groups", "qos-levels": "", "qos-level": "qos-levels",
	"qos-match-rules": "", "qos-match-rule": "qos-match-rules", "qos-ulps": "", "qos-setup": "",
}

// nodeTypes are the policy file's names for the built-in groups.
var nodeTypes = map[string]string{
	"all": policy.All, "ca": policy.Adapters, "switch": policy.Switches, "router": policy.Routers, "self": policy.Self,
}

// qosReader reads a QoS policy file. Its port groups become groups whose names start with "qos ".
type qosReader struct {
	formats.Origin
	spec    *policy.Spec
	section string

	// The block being read.
	name  string
	group policy.Group
	rule  policy.Rule

	levels  map[string]policy.Rule
	matches []match
	ulps    []policy.Rule
	last    *policy.Rule // the default of qos-ulps
}

type match struct {
	formats.Origin
	policy.Rule
	level string
}

// ReadQoSPolicy adds the groups and rules of a QoS policy file to a Spec that has its partitions.
func ReadQoSPolicy(path string, into *policy.Spec) error {
	text, err := formats.ReadText(path)
	if err != nil {
		return err
	}
	return parseQoSPolicy(path, text, into)
}

func parseQoSPolicy(path, text string, into *policy.Spec) error {
	r := &qosReader{Origin: formats.Origin{Path: path}, spec: into, levels: map[string]policy.Rule{}}
	into.QoS = cmp.Or(into.QoS, &policy.QoS{})
	for line := range strings.Lines(comment.ReplaceAllString(text, "")) {
		r.Line++
		if err := r.read(strings.TrimSpace(line)); err != nil {
			return r.Errorf("%w", err)
		}
	}
	if r.section != "" {
		return r.Errorf("end-%s is missing: is the file cut off?", r.section)
	}
	return r.finish()
}

func (r *qosReader) read(line string) error {
	word := strings.ToLower(line)
	name, value, isField := strings.Cut(line, ":")
	name, value = strings.ToLower(strings.TrimSpace(name)), strings.Trim(value, " \t\"")
	switch parent, opens := parents[word]; {
	case word == "end-"+r.section && r.section != "":
		return r.close()
	case line == "" || r.section == "qos-setup": // which OpenSM reads and does not use
	case opens && parent == r.section:
		r.section, r.name, r.group, r.rule = word, "", policy.Group{}, policy.Rule{}
	case isField && r.section == "qos-ulps":
		return r.ulp(name, value)
	case isField && parents[r.section] != "":
		return r.field(name, value)
	default:
		return fmt.Errorf("%.60q does not belong in %s: check its spelling, and the end- lines above it", line, cmp.Or(r.section, "a QoS policy"))
	}
	return nil
}

func (r *qosReader) close() error {
	section, key := r.section, strings.ToLower(r.name)
	if r.section = parents[section]; r.section != "" && r.name == "" {
		return fmt.Errorf("this %s lacks its name or qos-level-name", section)
	}
	_, isLevel := r.levels[key]
	switch _, isGroup := r.spec.Groups["qos "+key]; {
	case section == "port-group" && isGroup || section == "qos-level" && isLevel:
		return fmt.Errorf("there is already a %s called %q: choose another name", section, r.name)
	case section == "port-group":
		if r.spec.Groups == nil {
			r.spec.Groups = map[string]policy.Group{}
		}
		r.spec.Groups["qos "+key] = r.group
	case section == "qos-level":
		r.rule.Name = r.name
		r.levels[key] = r.rule
		return r.rule.Check()
	case section == "qos-match-rule":
		r.matches = append(r.matches, match{r.Origin, r.rule, r.name})
	}
	return nil
}

// list reads values that commas part.
func list[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](into *[]T, text string) error {
	return each(text, func(word string) error {
		var v T
		err := P(&v).UnmarshalText([]byte(word))
		*into = append(*into, v)
		return err
	})
}

func each(text string, use func(word string) error) error {
	for word := range strings.SplitSeq(strings.TrimSuffix(text, ","), ",") {
		if err := use(strings.Trim(word, " \t\"")); err != nil {
			return err
		}
	}
	return nil
}

func code[T ~uint8](into *T, text string) error {
	n, err := strconv.ParseUint(text, 0, 8)
	if *into = T(n); err != nil {
		return fmt.Errorf("%.40q is not a number up to 255", text)
	}
	return nil
}

func guids(into *[]policy.Member, text string) error {
	var ranges []policy.Range
	err := list(&ranges, text)
	for _, r := range ranges {
		*into = append(*into, policy.Member{Ports: r})
	}
	return err
}

var portName = regexp.MustCompile(`^(.+)/[Pp](\d+)$`)

func (r *qosReader) field(name, value string) error {
	g, rule := &r.group, &r.rule
	groups := func(into *[]policy.Member) error {
		return each(value, func(word string) error {
			*into = append(*into, policy.Member{Group: "qos " + strings.ToLower(word)})
			return nil
		})
	}
	switch strings.TrimPrefix(r.section, "qos-") + " " + name {
	case "port-group name", "level name", "match-rule qos-level-name":
		r.name = value
	case "port-group use", "level use", "match-rule use", "level path-bits": // OpenSM does not use path-bits
	case "port-group port-guid":
		return guids(&g.Members, value)
	case "port-group pkey":
		return list(&g.PKeys, value)
	case "port-group port-name", "port-group partition", "port-group node-type":
		return each(value, func(word string) error { return r.selector(name, word) })
	case "level sl":
		rule.SL = new(mad.SL)
		return code(rule.SL, value)
	case "level mtu-limit":
		return code(&rule.MTU, value)
	case "level rate-limit":
		if code(&rule.Rate, value) != nil || mad.Rate(rule.Rate).Mbps() == 0 {
			return fmt.Errorf("%.40q is not the code of a rate: give one from 2 to 24", value)
		}
	case "level packet-life":
		rule.PacketLife = new(uint8)
		return code(rule.PacketLife, value)
	case "level pkey":
		return list(&rule.Within, value)
	case "match-rule pkey":
		return list(&rule.PKeys, value)
	case "match-rule qos-class":
		return list(&rule.Classes, value)
	case "match-rule service-id":
		return list(&rule.Services, value)
	case "match-rule source":
		return groups(&rule.From)
	case "match-rule destination":
		return groups(&rule.To)
	default:
		return fmt.Errorf("a %s has no %.40q: check its spelling", r.section, name)
	}
	return nil
}

func (r *qosReader) selector(kind, word string) error {
	g, parts := &r.group, portName.FindStringSubmatch(word)
	i := slices.IndexFunc(r.spec.Partitions, func(p policy.Partition) bool { return p.Name == word })
	switch {
	case kind == "port-name" && parts != nil:
		g.Names = append(g.Names, parts[1]+":"+parts[2])
	case kind == "partition" && i >= 0:
		g.PKeys = append(g.PKeys, policy.Only(uint64(r.spec.Partitions[i].PKey)))
	case kind == "partition" && word == "Default":
		g.PKeys = append(g.PKeys, policy.Only(uint64(policy.Default)))
	case kind == "node-type" && nodeTypes[strings.ToLower(word)] != "":
		g.Members = append(g.Members, policy.Member{Group: nodeTypes[strings.ToLower(word)]})
	default:
		return fmt.Errorf("%.60q is not a %s: give a port like node1 HCA-1/P1, a partition that is defined, or a type such as CA", word, kind)
	}
	return nil
}

// The service IDs of protocols that put a TCP port in the low 16 bits.
const (
	sdpServices = 0x1_0000
	cmServices  = 0x106_0000
	rdsPort     = 0x48ca
	iserPort    = 0x0cbc
)

// ulp reads a line of the short form, such as "iser, port-num 900 : 3".
func (r *qosReader) ulp(condition, level string) error {
	rule := policy.Rule{Name: condition, SL: new(mad.SL)}
	err := cmp.Or(code(rule.SL, level), rule.Check())
	ulp, option, _ := strings.Cut(condition, ",")
	words := append(strings.Fields(option), "")
	values := strings.Join(words[1:], "")
	switch ulp = strings.TrimSpace(ulp); ulp + " " + words[0] {
	case "default ":
		r.last = &rule
		return err
	case "sdp ":
		rule.Services = []policy.Range{{First: sdpServices, Last: sdpServices + 0xffff}}
	case "rds ":
		rule.Services = []policy.Range{policy.Only(cmServices + rdsPort)}
	case "iser ":
		rule.Services = []policy.Range{policy.Only(cmServices + iserPort)}
	case "sdp port-num", "rds port-num", "iser port-num":
		err = cmp.Or(err, list(&rule.Services, values))
		base := cmp.Or(map[string]uint64{"sdp": sdpServices}[ulp], cmServices)
		for i, ports := range rule.Services {
			if rule.Services[i] = (policy.Range{First: base + ports.First, Last: base + ports.Last}); ports.Last > 0xffff {
				err = errors.New("a port-num must be at most 65535")
			}
		}
	case "ipoib ":
		rule.PKeys = []policy.Range{policy.Only(uint64(policy.Default))}
	case "ipoib pkey", "any pkey":
		err = cmp.Or(err, list(&rule.PKeys, values))
	case "any service-id":
		err = cmp.Or(err, list(&rule.Services, values))
	case "srp target-port-guid", "any target-port-guid":
		err = cmp.Or(err, guids(&rule.To, values))
	case "any source-port-guid":
		err = cmp.Or(err, guids(&rule.From, values))
	case "any source-target-port-guid":
		err = cmp.Or(err, guids(&rule.From, values))
		r.ulps = append(r.ulps, policy.Rule{Name: condition, SL: rule.SL, To: rule.From})
	default:
		return fmt.Errorf("%.60q is not a condition: write it like ipoib, pkey 0x0001 or any, service-id 0x6234", condition)
	}
	r.ulps = append(r.ulps, rule)
	return err
}

// finish lists the rules in OpenSM's order: the long form, the short form, the default.
func (r *qosReader) finish() error {
	qos := r.spec.QoS
	for _, m := range r.matches {
		rule, known := r.levels[strings.ToLower(m.level)]
		if !known {
			return m.Errorf("there is no qos-level called %q: define it under qos-levels", m.level)
		}
		for _, member := range slices.Concat(m.From, m.To) {
			if _, known := r.spec.Groups[member.Group]; !known {
				return m.Errorf("there is no port-group called %q: define it under port-groups", strings.TrimPrefix(member.Group, "qos "))
			}
		}
		rule.From, rule.To, rule.PKeys, rule.Services, rule.Classes = m.From, m.To, m.PKeys, m.Services, m.Classes
		qos.Rules = append(qos.Rules, rule)
	}
	if level, known := r.levels["default"]; known {
		r.last = &level
	}
	if r.last == nil {
		return fmt.Errorf("%s has no default level: is it cut off? Add a qos-level called DEFAULT, or default under qos-ulps", r.Path)
	}
	qos.Rules = append(append(qos.Rules, r.ulps...), *r.last)
	return nil
}
