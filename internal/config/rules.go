package config

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/rules"
)

const maxRules = 256

// resolveRules checks the rules against the groups and each other, and makes their paths absolute.
func (c *Config) resolveRules() error {
	if len(c.Rules) > maxRules {
		return c.Errorf("rules", "there are %d rules, and the most is %d", len(c.Rules), maxRules)
	}
	names := map[string]bool{}
	for i := range c.Rules {
		r := &c.Rules[i]
		if names[r.Name] {
			return c.Errorf(r.Name, "two rules are called %s: rename one", r.Name)
		}
		if names[r.Name] = true; r.Group != "" && !c.Policy.HasGroup(r.Group) {
			return c.Errorf(r.Group, "rule %s: there is no group %.60q: define it under groups", r.Name, r.Group)
		}
		if r.Webhook != nil {
			r.Webhook.URLFile = c.Path(r.Webhook.URLFile)
		}
		if len(r.Run) > 0 && strings.Contains(r.Run[0], "/") {
			r.Run[0] = c.Path(r.Run[0])
		}
		if err := usable(r); err != nil && !r.DryRun {
			return c.Errorf(r.Name, "rule %s: %w", r.Name, err)
		}
	}
	return nil
}

// RuleChanges names the rules that are new, changed or gone since old.
func (s Sections) RuleChanges(old Sections) (names []string) {
	for _, sides := range [...][2][]rules.Rule{{s.Rules, old.Rules}, {old.Rules, s.Rules}} {
		for _, r := range sides[0] {
			if !r.Among(sides[1]) {
				names = append(names, "rule "+r.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// usable finds now what would otherwise fail in the middle of the night.
func usable(r *rules.Rule) (err error) {
	if r.Webhook != nil {
		_, err = ReadURL(r.Webhook.URLFile)
	} else if len(r.Run) > 0 {
		if _, err = exec.LookPath(r.Run[0]); err != nil {
			err = fmt.Errorf("%w: run takes a program and its arguments as a list, and starts no shell", err)
		}
	}
	return err
}

// ReadURL reads a file that holds a secret URL. No error quotes it.
func ReadURL(path string) (string, error) {
	if err := Private(path); err != nil {
		return "", err
	}
	text, err := formats.ReadText(path)
	if err != nil {
		return "", err
	}
	var words []string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			words = append(words, strings.Fields(line)...)
		}
	}
	if len(words) == 1 {
		if u, err := url.Parse(words[0]); err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") {
			return words[0], nil
		}
	}
	return "", fmt.Errorf("%s must hold one URL, beginning with https:// or http://, and nothing else but # comments", path)
}

// Private refuses a file of secrets that others may read.
func Private(path string) error {
	if info, err := os.Stat(path); err == nil && info.Mode()&0o077 != 0 {
		return fmt.Errorf("others may read %s: run chmod 600 on it", path)
	}
	return nil
}
