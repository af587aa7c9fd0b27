package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/check"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/transport/mad"
)

// Links is the least that a link may run at.
type Links struct {
	Hosts    Floor  `json:"hosts,omitzero"`
	Switches Floor  `json:"switches,omitzero"`
	Action   Action `json:"action,omitzero"`

	DroppedLanes DroppedLanes `json:"dropped-lanes,omitzero"`
}

// Floor is a width, a speed or both. As text it is like 4x HDR.
type Floor struct {
	events.Signal
	Widest bool // also the widest width that both ends support, where they say
}

const widest = "widest"

// MarshalText writes the width and the speed.
func (f Floor) MarshalText() ([]byte, error) {
	text := check.Rate(f.Signal)
	if f.Widest {
		text = strings.TrimSpace(widest + " " + text)
	}
	return []byte(text), nil
}

// at is the least that the link of a port may run at.
func (f Floor) at(p *fabric.Port) events.Signal {
	if f.Widest && p.Widest.Lanes() > f.Width.Lanes() {
		f.Width = p.Widest
	}
	return f.Signal
}

// UnmarshalText reads a width, a speed or both.
func (f *Floor) UnmarshalText(text []byte) error {
	for word := range strings.FieldsSeq(string(text)) {
		isNumber := strings.Trim(word, "0123456789") == "" // which would be taken for a code
		if strings.EqualFold(word, widest) {
			f.Widest = true
		} else if isNumber || f.Width.UnmarshalText([]byte(word)) != nil && f.Speed.UnmarshalText([]byte(word)) != nil {
			return fmt.Errorf("%.40q is neither a width nor a speed: write it like 4x HDR", word)
		}
	}
	return nil
}

// Action is what happens to a link that breaks a rule. The zero value warns.
type Action string

const quarantine Action = "quarantine"

// UnmarshalText reads warn or quarantine.
func (a *Action) UnmarshalText(text []byte) error { return choose(a, text, "warn", quarantine) }

// Cabling is the expected topology.
type Cabling struct {
	Plan   string          `json:"plan,omitzero"`
	Action Action          `json:"action,omitzero"`
	Cables []formats.Cable `json:"cables,omitzero" config:"-"` // read from the plan
}

// Pins are LIDs that belong to ports, by port GUID.
type Pins map[mad.GUID]mad.LID

func (p *Policy) checkPins() error {
	owners := map[mad.LID]string{}
	claim := func(lid mad.LID, owner string) error {
		if !lid.IsUnicast() {
			return errorAt(fmt.Sprint(lid), "%s cannot have LID %d: LIDs run from 1 to %d", owner, lid, mad.MaxUnicastLID)
		}
		if other := cmp.Or(owners[lid], owner); other != owner {
			return errorAt(fmt.Sprint(lid), "LID %d is pinned for both %s and %s: change one", lid, other, owner)
		}
		owners[lid] = owner
		return nil
	}
	for _, guid := range slices.Sorted(maps.Keys(p.LIDs)) {
		if err := claim(p.LIDs[guid], guid.String()); err != nil {
			return err
		}
	}
	for _, cable := range p.Cabling.Cables {
		if cable.LID != 0 {
			if err := claim(cable.LID, cable.Devices[1]); err != nil {
				return err
			}
		}
	}
	return nil
}

type verdict = check.Verdict

// On holds a fabric to the cabling plan, which takes time in proportion to both.
// The view follows the fabric, but for the plan's verdict.
func (p *Policy) On(f *fabric.Fabric, self mad.GUID) *View {
	return &View{Policy: p.For(f.Dialect), Fabric: f, Self: self, verdict: check.Judge(f, p.Cabling.Cables)}
}

// Pins adds the LIDs that the plan gives to the ports that it confirms.
func (v *View) Pins() Pins {
	if len(v.verdict.Confirmed) == 0 {
		return v.LIDs
	}
	pins := Pins{}
	for at, place := range v.verdict.Confirmed {
		if v.Fabric.Node(at.Node).IsSwitch() {
			at.Port = 0
		}
		if guid := v.Fabric.Port(at).GUID; place.LID > pins[guid] {
			pins[guid] = place.LID
		}
	}
	maps.Copy(pins, v.LIDs)
	return pins
}

// Offence is a link that breaks a rule. Its port is a switch's, if it has one.
type Offence struct {
	Port       events.Port `json:"port"`
	Peer       events.Port `json:"peer"`
	Reason     string      `json:"reason"`
	Quarantine bool        `json:"quarantine"`
}

// Offences lists the links that break a rule, in order of GUID. The manager's own is never quarantined.
func (v *View) Offences() (all []Offence) {
	if len(v.verdict.Wrong) == 0 && v.Links.Hosts == (Floor{}) && v.Links.Switches == (Floor{}) {
		return nil
	}
	f := v.Fabric
	for a, b := range f.Links() {
		if !f.Node(a.Node).IsSwitch() {
			a, b = b, a
		}
		floor := v.Links.Hosts.at(f.Port(a))
		if f.Node(b.Node).IsSwitch() {
			floor = v.Links.Switches.at(f.Port(a))
		}
		var reasons []string
		barred := false
		if wrong := v.verdict.Wrong[a]; wrong != "" {
			reasons, barred = append(reasons, wrong), v.Cabling.Action == quarantine
		}
		if has := f.Port(a).Signal; check.Below(has, floor) {
			reasons = append(reasons, fmt.Sprintf("it runs at %s, and the least allowed is %s", check.Rate(has), check.Rate(floor)))
			barred = barred || v.Links.Action == quarantine
		}
		if reasons != nil {
			own := v.Self != 0 && (f.Port(a).GUID == v.Self || f.Port(b).GUID == v.Self)
			all = append(all, Offence{f.Ref(a), f.Ref(b), strings.Join(reasons, "; "), barred && !own})
		}
	}
	slices.SortFunc(all, func(a, b Offence) int { return comparePorts(a.Port, b.Port) })
	return all
}
