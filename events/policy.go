package events

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

var policyKinds = []Body{&PolicyPart{}, &PolicyApplied{}, &PolicyRefused{}, &KeysChanged{}, &ObserverReported{}}

// PolicyApplied puts a configuration in force. It holds all that the files said, but for keys and passwords.
type PolicyApplied struct {
	Config     string `json:"config,omitzero"` // the paths that it was read from
	Partitions string `json:"partitions,omitzero"`
	Policy     string `json:"policy"`   // JSON: what holds for the fabric, whichever manager is master
	Settings   string `json:"settings"` // JSON: the rest
	Reason     string `json:"reason,omitzero"`
	Parts      int    `json:"parts,omitzero"` // that came just before, and hold the start of Policy
}

func (*PolicyApplied) Kind() Kind { return "policy.applied" }
func (e *PolicyApplied) String() string {
	if files := strings.TrimSpace(e.Config + " " + e.Partitions); files != "" {
		return fmt.Sprintf("the policy of %s is in force%s", files, because(e.Reason))
	}
	return "no policy is in force" + because(e.Reason)
}

// PolicyPart is a piece of a policy that is too long for one message. The first has index 0.
type PolicyPart struct {
	Index int    `json:"index"`
	Text  string `json:"text"`
}

func (*PolicyPart) Kind() Kind       { return "policy.part" }
func (e *PolicyPart) String() string { return fmt.Sprintf("part %d of a long policy", e.Index+1) }

// partSize keeps a part within half of a NATS server's usual limit, even if every byte is escaped.
const partSize = 250 << 10

// Split returns the events that stand for a whole policy: its parts, if it is long, and then the one that puts it in force.
func (e PolicyApplied) Split() (parts []Body, last *PolicyApplied) {
	for ; len(e.Policy) > partSize; e.Parts++ {
		end := partSize
		for end > partSize-utf8.UTFMax && !utf8.RuneStart(e.Policy[end]) {
			end--
		}
		parts, e.Policy = append(parts, &PolicyPart{e.Parts, e.Policy[:end]}), e.Policy[end:]
	}
	return parts, &e
}

// Join undoes Split.
func (e PolicyApplied) Join(parts []*PolicyPart) *PolicyApplied {
	var text strings.Builder
	for _, part := range parts {
		text.WriteString(part.Text)
	}
	text.WriteString(e.Policy)
	e.Policy, e.Parts = text.String(), 0
	return &e
}

// PolicyRefused says that a configuration changed nothing.
type PolicyRefused struct {
	Error string `json:"error"`
}

func (*PolicyRefused) Kind() Kind { return "policy.refused" }
func (e *PolicyRefused) String() string {
	return "the configuration was refused, and the last good one stays in force" + because(e.Error)
}

// KeysChanged says that new keys are stored, and about to be set.
type KeysChanged struct {
	Keys       []string `json:"keys"` // their names
	Generation int      `json:"generation"`
}

func (*KeysChanged) Kind() Kind { return "keys.changed" }
func (e *KeysChanged) String() string {
	return fmt.Sprintf("generation %d of the keys has a new %s", e.Generation, strings.Join(e.Keys, " and "))
}

// ObserverReported is what a manager that only observes would change, and how soon it notices.
type ObserverReported struct {
	Changes string  `json:"changes"`
	Delay   float64 `json:"delay_seconds,omitzero"` // zero if it does not poll
}

func (*ObserverReported) Kind() Kind { return "observer.reported" }
func (e *ObserverReported) String() string {
	delay := "polling is off, so no change will be seen"
	if e.Delay > 0 {
		delay = fmt.Sprintf("a link's change is seen within %.3g s", e.Delay)
	}
	return fmt.Sprintf("observing, and writing nothing; %s; if Weft were master, %s", delay, e.Changes)
}
