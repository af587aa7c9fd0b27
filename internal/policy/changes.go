package policy

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/transport/mad"
)

// Changes is what a policy would do to a fabric.
type Changes struct {
	Ports    []PortChange  `json:"ports,omitzero"`
	Offences []Offence     `json:"offences,omitzero"` // but for those in quarantine already
	Released []events.Port `json:"released,omitzero"`
	Moves    []Move        `json:"moves,omitzero"`
	Retrain  int           `json:"retrain,omitzero"`  // links that keep too many lanes until they restart
	Rerouted int           `json:"rerouted"`          // entries of forwarding tables
	Sections []string      `json:"sections,omitzero"` // other things that are written or changed
	Restart  []string      `json:"restart,omitzero"`  // settings that only a restart changes

	Unconfirmed []events.Port `json:"unconfirmed,omitzero"` // hosts whose names would give them keys, if the cabling plan confirmed those
}

// PortChange is a port's new P_Keys.
type PortChange struct {
	Port  events.Port `json:"port"`
	GUID  mad.GUID    `json:"port_guid"`
	Gains []string    `json:"gains,omitzero"`
	Loses []string    `json:"loses,omitzero"`
	Left  int         `json:"no_room,omitzero"` // keys that its table cannot hold
}

// Move is a port's new LID.
type Move struct {
	Port events.Port `json:"port"`
	From mad.LID     `json:"from"`
	To   mad.LID     `json:"to"`
}

// Preview says what putting p in the place of old would do to a snapshot, with the routes that an engine would move.
func (p *Policy) Preview(old *Policy, f *fabric.Fabric, engine routing.Options) (*Changes, error) {
	self := Master(f)
	for _, n := range f.Sorted() {
		for _, port := range n.EndPorts() {
			if self == 0 && port.Capabilities.Has(mad.CapIsSM) {
				self = port.GUID // Weft is taken to run where the present manager does
			}
		}
	}
	c := p.On(f, self).Changes(old)
	if len(c.Moves) > 0 || f.Census().Switches == 0 {
		return c, nil
	}
	after := f.Fork()
	for _, o := range c.Offences {
		if o.Quarantine {
			_ = after.Add(&events.HoldPlaced{Hold: o.Hold()}) // no hold is refused
		}
	}
	engine.TwoLevels = p.QoS != nil
	router, err := routing.New(engine)
	if err != nil {
		return nil, err
	}
	plan, err := router.Plan(after, routing.Intent{})
	if err == nil {
		c.Rerouted = plan.Summary.Moved
	}
	return c, err
}

// Hold is what keeps an offending link out of use.
func (o Offence) Hold() events.Hold {
	return events.Hold{OnPort: events.OnPort{Port: o.Port}, Peer: o.Peer, Action: events.Quarantine, Reason: o.Reason, Automatic: true}
}

func (o Offence) String() string {
	if o.Quarantine {
		return (&events.HoldPlaced{Hold: o.Hold()}).String()
	}
	return fmt.Sprintf("%s breaks the policy: %s", o.Hold().Target(), o.Reason)
}

// Changes says what the view's policy asks that the fabric lacks, routes aside.
func (v *View) Changes(old *Policy) *Changes {
	f, c, pins := v.Fabric, &Changes{}, v.Pins()
	for n := range f.Nodes() {
		for num, p := range n.EndPorts() {
			if change, differs := v.change(old, n.End(num)); differs {
				c.Ports = append(c.Ports, change)
			}
			if v.unconfirmed(n.End(num)) {
				c.Unconfirmed = append(c.Unconfirmed, n.PortRef(num))
			}
			if pin := pins[p.GUID]; pin != 0 && pin != p.LID {
				c.Moves = append(c.Moves, Move{n.PortRef(num), p.LID, pin})
			}
		}
	}
	slices.SortFunc(c.Ports, func(a, b PortChange) int { return comparePorts(a.Port, b.Port) })
	slices.SortFunc(c.Unconfirmed, comparePorts)
	slices.SortFunc(c.Moves, func(a, b Move) int { return comparePorts(a.Port, b.Port) })
	stays := map[events.Port]bool{}
	for _, o := range v.Offences() {
		hold, held := f.Hold(o.Port, events.Quarantine)
		if stays[hold.Port] = o.Quarantine; !held || !o.Quarantine {
			c.Offences = append(c.Offences, o)
		}
	}
	for _, hold := range f.Holds() {
		if hold.Action == events.Quarantine && !stays[hold.Port] {
			c.Released = append(c.Released, hold.Port)
		}
	}
	if v.MaxVLs != 0 {
		for a := range f.Links() {
			if VLs(f.Port(a).VLs) > v.MaxVLs {
				c.Retrain++
			}
		}
	}
	c.Sections = v.sections(old.For(v.dialect))
	return c
}

func comparePorts(a, b events.Port) int {
	return cmp.Or(cmp.Compare(a.GUID, b.GUID), cmp.Compare(a.Num, b.Num))
}

func (v *View) change(old *Policy, at fabric.End) (c PortChange, differs bool) {
	n, p := v.Fabric.Node(at.Node), v.Fabric.Port(at)
	if n.PartitionCap == 0 || !v.Partitioned() && slices.Equal(Filter(p.PKeys), []mad.PKey{mad.DefaultPKey}) {
		return c, false
	}
	keys := v.PKeys(at)
	if slices.Equal(keys, p.PKeys) {
		return c, false
	}
	table, left := v.Place(p.PKeys, keys, int(n.PartitionCap))
	if slices.Equal(table, p.PKeys) && (left == 0 || n.IsSwitch()) {
		return c, false
	}
	lacking := func(names *Policy, keys, others []mad.PKey) (words []string) {
		for _, key := range keys {
			if key.Partition() != 0 && !slices.Contains(others, key) {
				words = append(words, names.describe(key))
			}
		}
		return words
	}
	return PortChange{n.PortRef(at.Port), p.GUID, lacking(v.Policy, table, p.PKeys), lacking(old, p.PKeys, table), left}, true
}

func (p *Policy) describe(key mad.PKey) string {
	text := key.Partition().String() + " as " + string(Limited)
	if key != key.Partition() {
		text = key.Partition().String() + " as " + string(Full)
	}
	if part := p.partitions[PKey(key.Partition())]; part != nil {
		text = part.Name + " " + text
	}
	return text
}

// RewritesPorts reports whether p asks of all ports something that old did not.
func (p *Policy) RewritesPorts(old *Policy) bool { return len(p.portSections(old)) > 0 }

func (p *Policy) portSections(old *Policy) (names []string) {
	tables := func(p *Policy) *QoS {
		if p.QoS == nil {
			return nil
		}
		q := *p.QoS
		q.Rules = nil
		return &q
	}
	names = differing(names, "partition enforcement on switch ports", [...]any{p.Partitioned(), p.Enforce}, [...]any{old.Partitioned(), old.Enforce})
	names = differing(names, "SL-to-VL and arbitration tables", tables(p), tables(old))
	names = differing(names, "the lanes that links may drop", p.Links.DroppedLanes, old.Links.DroppedLanes)
	return differing(names, "the protection of M_Keys", p.Keys, old.Keys)
}

func (p *Policy) sections(old *Policy) []string {
	names := differing(p.portSections(old), "the service levels of new paths", valueOf(p.QoS).Rules, valueOf(old.QoS).Rules)
	return differing(names, "multicast groups", p.PermanentGroups(), old.PermanentGroups())
}

func differing[T any](names []string, name string, a, b T) []string {
	if reflect.DeepEqual(a, b) {
		return names
	}
	return append(names, name)
}

// Summary tells the changes in one line.
func (c *Changes) Summary() string {
	var parts []string
	count := func(n int, what string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%s: %d", what, n))
		}
	}
	warned := len(slices.DeleteFunc(slices.Clone(c.Offences), func(o Offence) bool { return o.Quarantine }))
	count(len(c.Ports), "ports with other P_Keys")
	count(len(c.Offences)-warned, "links bounced into quarantine")
	count(warned, "links warned of")
	count(len(c.Released), "links released")
	count(len(c.Moves), "ports given another LID, and routed anew")
	count(c.Retrain, "links that keep their lanes until bounced")
	count(c.Rerouted, "routes moved")
	if len(c.Sections) > 0 {
		parts = append(parts, "changed: "+strings.Join(c.Sections, ", "))
	}
	if len(c.Restart) > 0 {
		parts = append(parts, "only by a restart: "+strings.Join(c.Restart, ", "))
	}
	return cmp.Or(strings.Join(parts, "; "), "nothing changes")
}

func (c *Changes) String() string {
	var text strings.Builder
	for _, p := range c.Ports {
		var parts []string
		for _, words := range p.Loses {
			parts = append(parts, "loses "+words)
		}
		for _, words := range p.Gains {
			parts = append(parts, "gains "+words)
		}
		if p.Left > 0 {
			parts = append(parts, fmt.Sprintf("has no room for %d more", p.Left))
		}
		fmt.Fprintf(&text, "%v %s\n", p.Port, cmp.Or(strings.Join(parts, ", "), "gets another key at index 0"))
	}
	for _, o := range c.Offences {
		fmt.Fprintln(&text, o)
	}
	for _, port := range c.Released {
		fmt.Fprintf(&text, "%v leaves quarantine\n", port)
	}
	for _, m := range c.Moves {
		fmt.Fprintf(&text, "%v moves from LID %d to %d, which breaks its connections\n", m.Port, m.From, m.To)
	}
	if len(c.Unconfirmed) > 0 {
		fmt.Fprintf(&text, "ports left out of a partition since no cabling plan confirms their names: %d, such as %v\n", len(c.Unconfirmed), c.Unconfirmed[0])
	}
	return text.String() + c.Summary()
}
