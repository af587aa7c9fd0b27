package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// Partition is a set of ports that may talk, unless both are limited members.
type Partition struct {
	Name    string   `json:"name"`
	PKey    PKey     `json:"pkey"`
	Members []Grant  `json:"members,omitzero"` // a later one overrides an earlier
	First   []Member `json:"first,omitzero"`   // members that hold this key at index 0
	SL      *mad.SL  `json:"sl,omitzero"`

	// Secured, unless false, has a host's name count only where the cabling plan confirms it.
	Secured *bool `json:"secured,omitzero"`

	IPoIB     *Multicast  `json:"ipoib,omitzero"`
	Multicast []Multicast `json:"multicast,omitzero"`
}

// Check says what is wrong with a partition by itself.
func (p Partition) Check() error {
	switch {
	case p.Name == "" || p.PKey == 0:
		return errors.New("a partition needs a name and a pkey")
	case p.IPoIB != nil && p.IPoIB.MGID != mad.GID{}:
		return errors.New("the IPoIB group's mgid follows from the pkey: remove it, or list the group under multicast")
	}
	for _, g := range p.Multicast {
		ipoib := *cmp.Or(p.IPoIB, &g)
		switch key := mad.PKey(g.MGID.Prefix() >> 16).Partition(); {
		case !g.MGID.IsMulticast():
			return fmt.Errorf("%v is not a multicast GID: give an mgid that starts with ff", g.MGID)
		case !isIP(g.MGID):
		case key != 0 && PKey(key) != p.PKey:
			return fmt.Errorf("the IP group %v names partition %v, and is listed in %v: write 0 in its third field", g.MGID, key, p.PKey)
		case g.MTU != 0 && g.MTU != cmp.Or(ipoib.MTU, mad.MTU2048) || g.Rate != 0 && g.Rate != cmp.Or(ipoib.Rate, Rate(mad.Rate10Gbps)):
			return fmt.Errorf("the IP group %v must have the MTU and rate of its partition's IPoIB group: leave them out", g.MGID)
		}
	}
	return atMost("sl", valueOf(p.SL), 15)
}

func valueOf[T any](p *T) (v T) {
	if p != nil {
		return *p
	}
	return v
}

// Membership is how a port belongs to a partition.
type Membership string

// The memberships.
const (
	Full    Membership = "full"
	Limited Membership = "limited"
	Both    Membership = "both" // both keys, for a hypervisor to hand out
)

// Grant makes ports members. As text it is like compute=full.
type Grant struct {
	Member
	As Membership
}

// MarshalText writes the ports and their membership.
func (g Grant) MarshalText() ([]byte, error) {
	text, err := g.Member.MarshalText()
	return append(append(text, '='), g.As...), err
}

// UnmarshalText reads the ports and their membership.
func (g *Grant) UnmarshalText(text []byte) error {
	who, how, _ := strings.Cut(string(text), "=")
	if choose(&g.As, []byte(strings.TrimSpace(how)), Full, Limited, Both) != nil {
		return fmt.Errorf("%.60q does not say how they belong: end it with =full, =limited or =both", text)
	}
	return g.Member.UnmarshalText([]byte(strings.TrimSpace(who)))
}

// Enforcement says in which directions a switch port checks its host's P_Keys. The zero value is both.
type Enforcement string

// UnmarshalText reads both, in, out or off.
func (e *Enforcement) UnmarshalText(text []byte) error {
	return choose(e, text, "both", "in", "out", "off")
}

// Directions tells whether packets from the host, and those to it, are checked.
func (e Enforcement) Directions() (in, out bool) {
	return e != "out" && e != "off", e != "in" && e != "off"
}

// grant is what being in a set gives a port.
type grant struct {
	*Partition
	as Membership // empty for a place at index 0
}

// Partitioned reports whether there is a partition policy at all.
func (s *Spec) Partitioned() bool { return len(s.Partitions) > 0 }

func (p *Policy) indexPartitions() error {
	p.partitions = map[PKey]*Partition{}
	for i := range p.Partitions {
		part := &p.Partitions[i]
		if other := p.partitions[part.PKey]; other != nil {
			return errorAt(part.Name, "partitions %q and %q both have P_Key %v: merge them, or change one", other.Name, part.Name, part.PKey)
		}
		p.partitions[part.PKey] = part
		grants := slices.Clip(part.Members)
		for _, m := range part.First {
			grants = append(grants, Grant{Member: m})
		}
		for _, g := range grants {
			id := p.sets.add()
			p.sets.grants[id] = grant{part, g.As}
			if err := p.sets.include(id, g.Member); err != nil {
				return err
			}
		}
	}
	return nil
}

// View is a policy as it bears on one fabric.
type View struct {
	*Policy
	Fabric  *fabric.Fabric
	Self    mad.GUID // the manager's port
	verdict verdict
}

// PKeys lists the keys that an end port should hold. The first is for index 0.
func (v *View) PKeys(at fabric.End) []mad.PKey {
	n, guid := v.Fabric.Node(at.Node), v.Fabric.Port(at).GUID
	if !v.Partitioned() {
		return []mad.PKey{mad.DefaultPKey}
	}
	claimed := v.sets.of(v.Fabric, at, v.Self, n.Name, nil)
	proven, either := claimed, claimed
	if len(v.sets.names) > 0 && !n.IsSwitch() || isTarget(n, v.Fabric.Port(at)) {
		proven = v.sets.of(v.Fabric, at, v.Self, v.verdict.Confirmed[at].Name, nil)
		either = slices.Compact(slices.Sorted(slices.Values(slices.Concat(claimed, proven))))
	}
	held, first := append(make([]holding, 0, 8), holding{Default, Limited}), Default
	for _, id := range either {
		g := v.sets.grants[id]
		if _, sure := slices.BinarySearch(proven, id); g.Partition == nil || !sure && (g.Secured == nil || *g.Secured) {
			continue
		}
		// A partition's sets are numbered in a row.
		switch last := &held[len(held)-1]; {
		case g.as == "":
			if last.key == g.PKey && (guid != v.Self || v.dialect == mad.OmniPath) {
				first = g.PKey
			}
		case g.PKey == Default:
			held[0].as = g.as
		case g.PKey == last.key:
			last.as = g.as
		default:
			held = append(held, holding{g.PKey, g.as})
		}
	}
	if v.dialect == mad.OmniPath {
		return v.omniPathKeys(at, held, first)
	}
	if guid == v.Self && held[0].as == Limited {
		held[0].as = Full // or no limited member could reach the administrator
	}
	return keysOf(v.lend(held, guid, proven), first)
}

// unconfirmed reports whether a port lacks a key that its name alone asks for.
func (v *View) unconfirmed(at fabric.End) bool {
	if len(v.sets.names) == 0 || !v.Partitioned() {
		return false
	}
	keys := v.PKeys(at)
	return slices.ContainsFunc(v.sets.of(v.Fabric, at, v.Self, v.Fabric.Node(at.Node).Name, nil), func(id set) bool {
		g := v.sets.grants[id]
		return g.as != "" && !slices.ContainsFunc(keys, func(k mad.PKey) bool { return PKey(k.Partition()) == g.PKey })
	})
}

type holding struct {
	key PKey
	as  Membership
}

// keysOf puts the default key next after the first, so that the smallest table has room for it.
func keysOf(held []holding, first PKey) (keys []mad.PKey) {
	rank := func(h holding) int {
		switch h.key {
		case first:
			return -1
		case Default:
			return 0
		}
		return int(h.key)
	}
	keys = make([]mad.PKey, 0, len(held))
	slices.SortFunc(held, func(a, b holding) int { return cmp.Compare(rank(a), rank(b)) })
	for _, h := range held {
		if h.as != Limited {
			keys = append(keys, mad.PKey(h.key)|mad.FullMember)
		}
		if h.as != Full {
			keys = append(keys, mad.PKey(h.key))
		}
	}
	return keys
}

// Place lays keys out in a table that now has held, and counts those that do not fit.
//
// Queue pairs name their partition by its index, so a key stays where it is,
// and a new one takes an index that was just vacated only if there is no other.
func Place(held, keys []mad.PKey, capacity int) (table []mad.PKey, left int) {
	if len(keys) == 0 || capacity == 0 {
		return []mad.PKey{}, len(keys)
	}
	table = make([]mad.PKey, max(min(len(held)+len(keys), capacity), 1))
	table[0], keys = keys[0], slices.Clone(keys[1:])
	exact, alike := func(a, b mad.PKey) bool { return a == b }, func(a, b mad.PKey) bool { return a.Partition() == b.Partition() }
	for _, same := range [...]func(a, b mad.PKey) bool{exact, alike} {
		keys = slices.DeleteFunc(keys, func(key mad.PKey) bool {
			for i := range min(len(held), len(table)) {
				if table[i] == 0 && same(held[i], key) {
					table[i] = key
					return true
				}
			}
			return false
		})
	}
	for i := range table {
		if at := (len(held) + i) % len(table); table[at] == 0 && len(keys) > 0 {
			table[at], keys = keys[0], keys[1:]
		}
	}
	return Trim(table), len(keys)
}

// Trim drops a table's unused tail.
func Trim(table []mad.PKey) []mad.PKey {
	for len(table) > 0 && table[len(table)-1].Partition() == 0 {
		table = table[:len(table)-1]
	}
	return table
}

// Revoke is held without what want does not allow. If every port is brought to
// that before any gains a key, no two ever talk that could not before or after.
func Revoke(held, want []mad.PKey) []mad.PKey {
	table := append([]mad.PKey{}, held...)
	for i, key := range table {
		switch {
		case slices.Contains(want, key) || slices.Contains(want, key|mad.FullMember):
		case slices.Contains(want, key.Partition()):
			table[i] = key.Partition()
		default:
			table[i] = 0
		}
	}
	return table // with its length, so that Place knows what was vacated
}

// Filter is what the switch port in front of a host checks: its keys, and of a pair the full one.
func Filter(keys []mad.PKey) []mad.PKey {
	return slices.DeleteFunc(slices.Clone(keys), func(k mad.PKey) bool {
		return k.Partition() == 0 || k == k.Partition() && slices.Contains(keys, k|mad.FullMember)
	})
}
