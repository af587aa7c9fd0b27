package rules

import (
	"fmt"
	"iter"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/events"
)

// Trial is what rules would have done over some history.
type Trial struct {
	Events int     `json:"events"`
	Rules  []Score `json:"rules"`
}

// Score is one rule's part of a Trial.
type Score struct {
	Rule    string `json:"rule"`
	Matched int    `json:"matched"`
	Fired   int    `json:"fired"`
	Skipped int    `json:"skipped"` // past its limit
}

// Try runs history through the matcher, and yields a dry rule.fired event for each firing, with its trigger's position and time.
func (t *Trial) Try(m *Matcher, history iter.Seq2[events.Event, error]) iter.Seq2[events.Event, error] {
	t.Rules = make([]Score, len(m.counters))
	scores := map[*Rule]*Score{}
	for i, c := range m.counters {
		t.Rules[i].Rule, scores[c.Rule] = c.Name, &t.Rules[i]
	}
	return func(yield func(events.Event, error) bool) {
		for e, err := range history {
			var matches []*Match
			if err == nil {
				matches, err = m.Step(e)
			}
			if t.Events++; err != nil {
				yield(events.Event{}, err)
				return
			}
			for _, match := range matches {
				if fired := scores[match.Rule].add(match); fired != nil && !yield(events.Event{Position: e.Position, Time: e.Time, Body: fired}, nil) {
					return
				}
			}
		}
	}
}

func (s *Score) add(m *Match) (fired *events.RuleFired) {
	s.Matched++
	if due, allowed := m.Due(); allowed {
		m.Fired()
		s.Fired++
		fired = m.Firing()
		fired.DryRun = true
	} else if due {
		s.Skipped++
	}
	return fired
}

func (t *Trial) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Tried on %s. Nothing was done.", english.Plural(t.Events, "event", ""))
	for _, s := range t.Rules {
		fmt.Fprintf(&b, "\n  %s matches %s, and would fire %s", s.Rule, english.Plural(s.Matched, "event", ""), english.Plural(s.Fired, "time", ""))
		if s.Skipped > 0 {
			fmt.Fprintf(&b, "; its limit stops %d more", s.Skipped)
		}
	}
	return b.String()
}
