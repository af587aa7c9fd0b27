package events

import (
	"fmt"
	"strings"
)

var policyKinds = []Body{&PolicyApplied{}, &PolicyRefused{}, &KeysChanged{}, &ChangesProposed{}}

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

// ChangesProposed is what a manager that only observes would change if it were master.
type ChangesProposed struct {
	Summary string `json:"summary"`
}

func (*ChangesProposed) Kind() Kind       { return "changes.proposed" }
func (e *ChangesProposed) String() string { return "if Weft were master: " + e.Summary }
