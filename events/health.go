package events

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/transport/mad"
)

var healthKinds = []Body{
	&Trap{}, &HoldPlaced{}, &HoldLifted{}, &ProblemRaised{}, &ProblemCleared{},
	&Incident{}, &DriftFound{}, &ActorRestarted{}, &CommandReceived{}, &CounterStuck{},
}

// Trap is a notice from a device. Its port is empty if no known port has the issuer's LID.
type Trap struct {
	OnPort
	IssuerLID mad.LID         `json:"issuer_lid"`
	Generic   bool            `json:"generic"`
	Type      mad.NoticeType  `json:"type"`
	Producer  uint32          `json:"producer"`
	Number    mad.TrapNumber  `json:"number"`
	Details   mad.TrapDetails `json:"details"`

	// Suppressed counts the traps like this one, since the last that was recorded, that came too fast to record.
	Suppressed int `json:"suppressed,omitzero"`
}

func (*Trap) Kind() Kind { return "trap" }
func (e *Trap) String() string {
	issuer := e.Port.String()
	if e.Port.GUID == 0 {
		issuer = fmt.Sprintf("LID %d", e.IssuerLID)
	} else if e.Port.Num == 0 {
		issuer = e.Port.Node.String()
	}
	text := fmt.Sprintf("vendor trap %d from %s", e.Number, issuer)
	if e.Generic {
		text = fmt.Sprintf("trap %d from %s%s", e.Number, issuer, because(e.Number.Meaning()))
	}
	if e.Suppressed > 0 {
		text += fmt.Sprintf(" (and %d more like it)", e.Suppressed)
	}
	return text
}

// HoldAction is what a hold does to its port.
type HoldAction string

// The holds.
const (
	Drain   HoldAction = "drain"   // the link stays up, and routes avoid it; on port 0, all of a switch's links
	Disable HoldAction = "disable" // the port is switched off

	Quarantine HoldAction = "quarantine" // the link breaks the policy, and stays in Init
)

// Hold keeps a link or a switch out of use. A port has at most one of each action.
type Hold struct {
	OnPort
	Peer      Port       `json:"peer,omitzero"` // the other end of its link, when the hold was placed
	Action    HoldAction `json:"action"`
	Reason    string     `json:"reason"`
	Automatic bool       `json:"automatic"` // the manager's decision, not an operator's
	Until     time.Time  `json:"until,omitzero"`
}

func (h Hold) nodes() []Node {
	if h.Peer.GUID == 0 {
		return h.OnPort.nodes()
	}
	return []Node{h.Port.Node, h.Peer.Node}
}

// Target names what is held.
func (h Hold) Target() string {
	if h.Port.Num == 0 {
		return h.Port.Node.String()
	}
	if h.Peer.GUID != 0 {
		return fmt.Sprintf("%v (to %v)", h.Port, h.Peer)
	}
	return h.Port.String()
}

// HoldPlaced takes a link or a switch out of use.
type HoldPlaced struct{ Hold }

func (*HoldPlaced) Kind() Kind { return "hold.placed" }
func (e *HoldPlaced) String() string {
	done := map[HoldAction]string{Drain: "drained", Disable: "disabled", Quarantine: "quarantined"}
	return fmt.Sprintf("%s is %s%s", e.Target(), done[e.Action], because(e.Reason))
}

// HoldLifted returns a link or a switch to use.
type HoldLifted struct{ Hold }

func (*HoldLifted) Kind() Kind { return "hold.lifted" }
func (e *HoldLifted) String() string {
	undone := map[HoldAction]string{Drain: "undrained", Disable: "enabled", Quarantine: "out of quarantine"}
	return fmt.Sprintf("%s is %s%s", e.Target(), undone[e.Action], because(e.Reason))
}

// Problem is a lasting condition that an operator should see. A port has at
// most one of each cause; problems of the whole fabric have an empty port.
type Problem struct {
	OnPort
	Cause string `json:"cause"` // one word, such as silent or duplicate
	Text  string `json:"text"`
}

// ProblemRaised says that a problem began.
type ProblemRaised struct{ Problem }

func (*ProblemRaised) Kind() Kind       { return "problem.raised" }
func (e *ProblemRaised) String() string { return e.Text }

// ProblemCleared says that a problem ended.
type ProblemCleared struct{ Problem }

func (*ProblemCleared) Kind() Kind       { return "problem.cleared" }
func (e *ProblemCleared) String() string { return "no longer so: " + e.Text }

// CounterStuck says that a port's counter has reached its maximum, so that its total no longer grows.
type CounterStuck struct {
	OnPort
	Counter mad.Counter `json:"counter"`
}

func (*CounterStuck) Kind() Kind { return "counter.stuck" }
func (e *CounterStuck) String() string {
	return fmt.Sprintf("%v of %v is stuck at its maximum: reset it with perfquery, or set reset-stuck under counters", e.Counter, e.Port)
}
