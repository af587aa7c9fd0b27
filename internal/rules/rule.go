// Package rules says when automation fires. It does no I/O: package engine carries the firings out.
package rules

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weft-fabric/weft/events"
)

// Defaults and bounds.
const (
	defaultCooldown = 10 * time.Minute
	defaultLimit    = 30
	defaultTimeout  = 30 * time.Second

	maxCount   = 1000
	maxSpan    = 7 * 24 * time.Hour
	maxTimeout = 10 * time.Minute
)

// Rule is one entry under rules in the configuration. It has exactly one action.
type Rule struct {
	Name string `json:"name"`

	On    []string               `json:"on"` // kinds, such as link.down, link or *.lost
	Group string                 `json:"group,omitzero"`
	Where map[string][]Condition `json:"where,omitzero"` // for each field, one condition must hold

	Count    int            `json:"count,omitzero"`
	Within   time.Duration  `json:"within,omitzero"`
	Per      string         `json:"per,omitzero"` // what is counted and cools down by itself: port, node or fabric
	Cooldown *time.Duration `json:"cooldown,omitzero"`
	Limit    int            `json:"limit,omitzero"` // firings a minute
	DryRun   bool           `json:"dry-run,omitzero"`

	Drain   *Hold         `json:"drain,omitzero"`
	Disable *Hold         `json:"disable,omitzero"`
	Webhook *Webhook      `json:"webhook,omitzero"`
	Run     []string      `json:"run,omitzero"`
	Publish string        `json:"publish,omitzero"`
	Timeout time.Duration `json:"timeout,omitzero"`
}

// Hold takes a link out of use.
type Hold struct {
	For time.Duration `json:"for,omitzero"` // zero for until an operator lifts it
}

// Webhook is an HTTP POST. Its URL is often a secret, and rules are logged, so it is kept in a file.
type Webhook struct {
	URLFile string `json:"url-file"`
	Chat    bool   `json:"chat,omitzero"` // post only a sentence, as chat services take it
}

var (
	nameForm    = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	subjectForm = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}(\.[A-Za-z0-9_-]{1,64}){0,7}$`)
)

// Check says what is wrong with the rule by itself.
func (r *Rule) Check() error {
	if !nameForm.MatchString(r.Name) {
		return fmt.Errorf("%.70q cannot name a rule: give a name of up to 64 letters, digits, hyphens and underscores", r.Name)
	}
	_, _, err := r.compile()
	if err = cmp.Or(err, r.checkCounting(), r.checkAction()); err != nil {
		return fmt.Errorf("%s: %w", r.Name, err)
	}
	return nil
}

func (r *Rule) checkCounting() error {
	switch {
	case r.Count > maxCount:
		return fmt.Errorf("count is %d, and the most is %d", r.Count, maxCount)
	case (r.Count > 1) != (r.Within > 0):
		return errors.New("count and within go together, as in count: 3, within: 10m")
	case max(r.Within, r.cooldown()) > maxSpan:
		return fmt.Errorf("within is %v and cooldown %v, and the most is %v", r.Within, r.cooldown(), maxSpan)
	case !slices.Contains([]string{"", "port", "node", "fabric"}, strings.ToLower(r.Per)):
		return fmt.Errorf("per is %.40q: it must be port, node or fabric", r.Per)
	}
	return nil
}

func (r *Rule) checkAction() error {
	switch actions := r.actions(); {
	case len(actions) == 0:
		return errors.New("it has no action: add drain, disable, webhook, run or publish")
	case len(actions) > 1:
		return fmt.Errorf("it has %s: write a rule for each", strings.Join(actions, " and "))
	case r.Webhook != nil && r.Webhook.URLFile == "":
		return errors.New("a webhook needs url-file, the file that holds its URL")
	case r.Publish != "" && !subjectForm.MatchString(r.Publish):
		return fmt.Errorf("%.70q cannot end a subject: write words joined by dots, such as alerts.flap", r.Publish)
	case r.Timeout > maxTimeout:
		return fmt.Errorf("timeout is %v, and the most is %v", r.Timeout, maxTimeout)
	}
	return nil
}

func (r *Rule) actions() (names []string) {
	for name, given := range map[string]bool{
		"drain": r.Drain != nil, "disable": r.Disable != nil, "webhook": r.Webhook != nil, "run": len(r.Run) > 0, "publish": r.Publish != "",
	} {
		if given {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (r *Rule) cooldown() time.Duration { return *cmp.Or(r.Cooldown, new(defaultCooldown)) }

// Among reports whether one of the rules is the same in every respect.
func (r *Rule) Among(rules []Rule) bool {
	own, _ := json.Marshal(r)
	return slices.ContainsFunc(rules, func(other Rule) bool {
		text, _ := json.Marshal(other)
		return bytes.Equal(own, text)
	})
}

// Patience is how long the rule's action may take.
func (r *Rule) Patience() time.Duration { return cmp.Or(r.Timeout, defaultTimeout) }

// Memory is how far back events can bear on whether any of the rules fires.
func Memory(rules []Rule) (longest time.Duration) {
	for _, r := range rules {
		longest = max(longest, r.Within, r.cooldown(), time.Minute)
	}
	return longest
}

// compile finds the kinds that the rule is on, and the fields that it tests in each.
func (r *Rule) compile() (map[events.Kind]bool, []test, error) {
	kinds, err := events.KindsLike(r.On)
	if err != nil {
		return nil, nil, err
	}
	for kind := range kinds {
		// Rules would set each other off without end.
		if strings.HasPrefix(string(kind), "rule.") {
			delete(kinds, kind)
		}
	}
	if len(kinds) == 0 {
		return nil, nil, errors.New("say which events it is for, as in on: link.down; those of rules themselves are excluded")
	}
	tests, err := compileTests(r.Where, kinds)
	return kinds, tests, err
}
