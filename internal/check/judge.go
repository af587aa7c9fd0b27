package check

import (
	"fmt"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/transport/mad"
)

// Verdict is what a plan says of each cable that is there. Both ends of a cable have an entry.
type Verdict struct {
	Confirmed map[fabric.End]Place
	Wrong     map[fabric.End]string
}

// Place is what a plan says of a port.
type Place struct {
	Name string // its device, then its adapter if the plan names one
	LID  mad.LID
}

// Judge holds a live fabric to a plan that passed Plan. Hosts choose their
// names, so one that makes two rows collide spoils its own cable, and no other.
func Judge(f *fabric.Fabric, rows []formats.Cable) Verdict {
	if len(rows) == 0 {
		return Verdict{}
	}
	c := &checker{subject: newSubject(&formats.Model{Fabric: f})}
	v := Verdict{map[fabric.End]Place{}, map[fabric.End]string{}}
	names, wanted := c.Directory(), map[fabric.End]expectation{}
	var plan []expectation
	for _, row := range rows {
		e, _ := c.expect(names, row)
		if plan = append(plan, e); !e.ends[0].Valid() || !e.ends[1].Valid() || c.Port(e.ends[0]).Peer != e.ends[1] {
			wanted[e.ends[0]], wanted[e.ends[1]] = e, e.reversed()
			continue
		}
		for i, at := range e.ends {
			place := Place{row.Devices[i], v.Confirmed[at].LID}
			if !plainPort.MatchString(row.Ports[i]) && !c.Node(at.Node).IsSwitch() {
				place.Name = adapterName(row.Devices[i], row.Ports[i])
			}
			if i == 1 && row.LID != 0 {
				place.LID = row.LID
			}
			v.Confirmed[at] = place
		}
	}
	covers := c.scope(plan)
	for a, b := range f.Links() {
		if !c.Node(a.Node).IsSwitch() {
			a, b = b, a
		}
		if _, ok := wanted[a]; !ok {
			a, b = b, a
		}
		_, confirmed := v.Confirmed[a]
		switch e, planned := wanted[a]; {
		case confirmed:
		case planned:
			v.Wrong[a] = fmt.Sprintf("%s goes to %s, and should go to %s", e.labels[0], c.label(b), e.labels[1])
			v.Wrong[b] = v.Wrong[a]
		case covers(a):
			v.Wrong[a], v.Wrong[b] = "it is not in the cabling plan", "it is not in the cabling plan"
		}
	}
	return v
}

// adapterName joins a host and its adapter, unless the adapter's name has the host's.
func adapterName(host, adapter string) string {
	if fabric.ShortName(adapter) != adapter {
		return adapter
	}
	return host + " " + adapter
}

// Plan finds the faults that a plan has on any fabric.
func Plan(rows []formats.Cable) error {
	_, err := (&checker{subject: newSubject(&formats.Model{Fabric: fabric.New()})}).resolve(rows)
	return err
}
