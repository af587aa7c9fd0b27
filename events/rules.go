package events

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
)

var ruleKinds = []Body{&RuleFired{}, &RuleFinished{}, &RuleSkipped{}}

// Firing identifies one time that a rule matched. Its port is what the event was about, if anything.
type Firing struct {
	OnPort
	Rule    string `json:"rule"`
	Trigger uint64 `json:"trigger"` // the sequence number of the event that completed the count
	Action  string `json:"action"`  // drain, disable, webhook, run or publish
}

// RuleFired says that a rule's action is about to begin or, in a dry run, would have.
type RuleFired struct {
	Firing
	Count  int  `json:"count"`
	DryRun bool `json:"dry_run,omitzero"`
}

func (*RuleFired) Kind() Kind { return "rule.fired" }
func (e *RuleFired) String() string {
	verb, subject := "fires", ""
	if e.DryRun {
		verb = "would fire"
	}
	if e.Port.GUID != 0 {
		subject = " for " + Hold{OnPort: e.OnPort}.Target()
	}
	return fmt.Sprintf("rule %s %s (%s)%s, after %s up to %d", e.Rule, verb, e.Action, subject, english.Plural(e.Count, "event", ""), e.Trigger)
}

// RuleFinished gives the outcome of a firing that was not dry.
type RuleFinished struct {
	Firing
	Error string `json:"error,omitzero"`
}

func (*RuleFinished) Kind() Kind { return "rule.finished" }
func (e *RuleFinished) String() string {
	if e.Error != "" {
		return fmt.Sprintf("rule %s failed, for event %d: %s", e.Rule, e.Trigger, e.Error)
	}
	return fmt.Sprintf("rule %s succeeded, for event %d", e.Rule, e.Trigger)
}

// RuleSkipped counts the times that a rule matched, and did not fire because it was past its limit or too far behind.
type RuleSkipped struct {
	Rule  string `json:"rule"`
	Count int    `json:"count"`
}

func (*RuleSkipped) Kind() Kind { return "rule.skipped" }
func (e *RuleSkipped) String() string {
	return fmt.Sprintf("rule %s skipped %s: it is past its limit, or its action is too slow", e.Rule, english.Plural(e.Count, "firing", ""))
}
