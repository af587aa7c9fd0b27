// Package opensm reads and writes OpenSM's configuration files.
//
// Where OpenSM passes over a word that it does not know, these readers refuse the file.
package opensm

import (
	"cmp"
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

var comment = regexp.MustCompile(`#.*`)

// keywords are OpenSM's names for the built-in groups.
var keywords = map[string]string{
	"ALL": policy.All, "ALL_CAS": policy.Adapters, "ALL_SWITCHES": policy.Switches, "ALL_ROUTERS": policy.Routers, "SELF": policy.Self,
}

// partitionsReader gathers the definitions of a partitions.conf, several of which may be of one partition.
type partitionsReader struct {
	formats.Origin
	allowBoth bool
	all       []*policy.Partition
	byKey     map[policy.PKey]*policy.Partition
	byName    map[string]policy.PKey
	generated policy.PKey
}

// definition is what one statement's header says.
type definition struct {
	*policy.Partition
	group         policy.Multicast
	as            policy.Membership
	ipoib, index0 bool
}

// ReadPartitions reads a partitions.conf. Unless allowBoth, "both" means full, as it does to OpenSM.
func ReadPartitions(path string, allowBoth bool) ([]policy.Partition, error) {
	text, err := formats.ReadText(path)
	if err != nil {
		return nil, err
	}
	return parsePartitions(path, text, allowBoth)
}

func parsePartitions(path, text string, allowBoth bool) (all []policy.Partition, err error) {
	r := &partitionsReader{
		Origin: formats.Origin{Path: path, Line: 1}, allowBoth: allowBoth,
		byKey: map[policy.PKey]*policy.Partition{}, byName: map[string]policy.PKey{"Default": policy.Default},
	}
	for statement := range strings.SplitAfterSeq(comment.ReplaceAllString(text, ""), ";") {
		rest := strings.TrimSpace(statement)
		end := r.Line + strings.Count(statement, "\n")
		r.Line += strings.Count(statement, "\n") - strings.Count(strings.TrimLeft(statement, " \t\n"), "\n")
		if rest, complete := strings.CutSuffix(rest, ";"); rest != "" && !complete {
			err = errors.New("the definition that starts here has no ; at its end: is the file cut off?")
		} else if rest != "" {
			err = r.define(rest)
		}
		if err != nil {
			return nil, r.Errorf("%w", err)
		}
		r.Line = end
	}
	for _, p := range r.all {
		all = append(all, *p)
	}
	if all == nil {
		return nil, fmt.Errorf("%s defines no partition: is it still being written? For one that all are in, write Default=0x7fff,ipoib: ALL=full;", path)
	}
	return all, nil
}

func pair(text string) (name, value string) {
	name, value, _ = strings.Cut(text, "=")
	return strings.TrimSpace(name), strings.TrimSpace(value)
}

func (r *partitionsReader) define(statement string) error {
	header, body, found := strings.Cut(statement, ":")
	if !found {
		return fmt.Errorf("%.60q is not a definition: write it like Name=0x0010,ipoib: ALL=full;", statement)
	}
	// OpenSM's manual has a colon, and not a comma, before defmember in one place.
	if flag, rest, late := strings.Cut(body, ":"); late && strings.HasPrefix(strings.TrimSpace(flag), "defmember") {
		header, body = header+","+flag, rest
	}
	d, err := r.header(strings.Split(header, ","))
	r.Line += strings.Count(header, "\n")
	for line := range strings.Lines(body) {
		if err = cmp.Or(err, r.members(d, strings.Split(line, ","))); err != nil {
			return err
		}
		r.Line += strings.Count(line, "\n")
	}
	return err
}

func (r *partitionsReader) header(words []string) (d definition, err error) {
	d.as = policy.Limited
	for _, word := range words[1:] {
		switch name, value := pair(word); {
		case name == "":
		case abbreviates(name, "ipoib"):
			d.ipoib = true
		case strings.EqualFold(name, "indx0"):
			d.index0 = true
		case abbreviates(name, "defmember"):
			d.as, err = r.membership(value)
		default:
			err = groupFlag(&d.group, name, value)
		}
		if err != nil {
			break
		}
	}
	var keyErr error
	d.Partition, keyErr = r.partition(pair(words[0]))
	if d.SL = cmp.Or(d.group.SL, d.SL); d.ipoib && d.IPoIB == nil {
		d.IPoIB = new(d.group)
	}
	return d, cmp.Or(keyErr, err, d.group.Check())
}

// partition finds or starts one, as OpenSM does: by its key, or else by its name, or else with the next free key.
func (r *partitionsReader) partition(name, digits string) (*policy.Partition, error) {
	if digits == "" && name != "" && name[0] >= '0' && name[0] <= '9' {
		name, digits = "", name
	}
	number, err := strconv.ParseUint(cmp.Or(digits, "0"), 0, 16)
	if err != nil || strings.Contains(name, "\n") {
		return &policy.Partition{}, fmt.Errorf("%.60q is not a name and a P_Key up to 0xffff: is a ; or a # missing?", name+"="+digits)
	}
	key := cmp.Or(policy.PKey(mad.PKey(number).Partition()), r.byName[name])
	for key == 0 {
		if r.generated++; r.generated >= policy.Default {
			return &policy.Partition{}, errors.New("no P_Key is left for this partition")
		} else if r.byKey[r.generated] == nil {
			key = r.generated
		}
	}
	if r.byKey[key] == nil {
		r.byKey[key] = &policy.Partition{Name: cmp.Or(name, key.String()), PKey: key}
		r.all = append(r.all, r.byKey[key])
		if name != "" && r.byName[name] == 0 {
			r.byName[name] = key
		}
	}
	return r.byKey[key], nil
}

func abbreviates(short, word string) bool {
	return short != "" && strings.HasPrefix(word, strings.ToLower(short))
}

func (r *partitionsReader) membership(word string) (policy.Membership, error) {
	switch {
	case abbreviates(word, "limited"):
		return policy.Limited, nil
	case abbreviates(word, "both") && r.allowBoth:
		return policy.Both, nil
	case abbreviates(word, "both") || abbreviates(word, "full"):
		return policy.Full, nil
	}
	return "", fmt.Errorf("%.40q is not a membership: write full, limited or both; or is a ; missing before it?", word)
}

func groupFlag(g *policy.Multicast, name, value string) error {
	type flag struct {
		name string
		most uint64
		set  func(uint64)
	}
	flags := []flag{
		{"mtu", uint64(mad.MTU4096), func(n uint64) { g.MTU = mad.MTU(n) }},
		{"rate", 24, func(n uint64) { g.Rate = policy.Rate(n) }},
		{"scope", 15, func(n uint64) { g.Scopes = append(slices.Clip(g.Scopes), uint(n)) }},
		{"q_key", 1<<32 - 1, func(n uint64) { g.QKey = uint32(n) }},
		{"tclass", 255, func(n uint64) { g.TrafficClass = uint8(n) }},
		{"sl", 15, func(n uint64) { g.SL = new(mad.SL(n)) }},
		{"flowlabel", 1<<20 - 1, func(n uint64) { g.FlowLabel = uint32(n) }},
	}
	i := slices.IndexFunc(flags, func(f flag) bool { return abbreviates(name, f.name) })
	if i < 0 {
		return fmt.Errorf("there is no flag %.40q: use ipoib, indx0, defmember, mtu, rate, sl, scope, Q_Key, TClass or FlowLabel", name)
	}
	n, err := strconv.ParseUint(value, 0, 64)
	if err != nil || n > flags[i].most || flags[i].name == "rate" && mad.Rate(n).Mbps() == 0 {
		return fmt.Errorf("%s is %.40q: give its code, a number up to %d", flags[i].name, value, flags[i].most)
	}
	flags[i].set(n)
	return nil
}

// members reads one line of a definition's body.
func (r *partitionsReader) members(d definition, words []string) (err error) {
	for i, word := range words {
		name, value := pair(word)
		if strings.EqualFold(name, "mgid") {
			return d.addGroup(value, words[i+1:])
		}
		if name+value == "" || strings.EqualFold(name, "NONE") {
			continue
		}
		g := policy.Grant{As: d.as}
		if guid, err := strconv.ParseUint(name, 0, 64); err == nil && guid != 0 {
			g.Ports = policy.Only(guid)
		} else if g.Group = keywords[strings.ToUpper(name)]; g.Group == "" {
			return fmt.Errorf("%.40q is not a port GUID: write it like 0x0002c90300000001, or use ALL, ALL_CAS, ALL_SWITCHES, ALL_ROUTERS or SELF", name)
		}
		if strings.Contains(word, "=") {
			if g.As, err = r.membership(value); err != nil {
				return err
			}
		}
		if d.Members = append(d.Members, g); d.index0 {
			d.First = append(d.First, g.Member)
		}
	}
	return nil
}

func (d definition) addGroup(mgid string, flags []string) error {
	g := d.group
	g.TrafficClass = 0 // the one value that is not handed down
	err := g.MGID.UnmarshalText([]byte(mgid))
	for _, word := range flags {
		if name, value := pair(word); name != "" && err == nil {
			err = groupFlag(&g, name, value)
		}
	}
	d.Multicast = append(d.Multicast, g)
	alone := policy.Partition{Name: d.Name, PKey: d.PKey, IPoIB: d.IPoIB, Multicast: []policy.Multicast{g}}
	return cmp.Or(err, g.Check(), alone.Check())
}
