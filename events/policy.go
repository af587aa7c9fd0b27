package events

import (
	"fmt"
	"strings"
)

var policyKinds = []Body{&PolicyApplied{}, &PolicyRefused{}, &KeysChanged{}, &ObserverReported{}}

// PolicyApplied puts a configuration in force. It holds all that the files said, but for keys and passwords.
type PolicyApplied struct {
	Config     string `json:"config,omitzero"` // the paths that it was read from
	Partitions string `json:"partitions,omitzero"`
	Policy     string `json:"policy"`   // JSON: what holds for the fabric, whichever manager is master
	Settings   string `json:"settings"` // JSON: the rest
	Reason     string `json:"reason,omitzero"`
}

func (*PolicyApplied) Kind() Kind { return "policy.applied" }
func (e *PolicyApplied) String() string {
	if files := strings.TrimSpace(e.Config + " " + e.Partitions); files != "" {
		return fmt.Sprintf("the policy of %s is in force%s", files, because(e.Reason))
	}
	return "no policy is in force" + because(e.Reason)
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
