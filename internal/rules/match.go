package rules

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport/mad"
)

// Match is an event that passes a rule's tests.
type Match struct {
	Rule  *Rule
	Event events.Event

	// Subject is what the event is about, as far as the rule goes. Peer is the other end, if the event names a link.
	Subject, Peer events.Port

	counter *counter
}

// Firing is the match as the log tells of it.
func (m *Match) Firing() *events.RuleFired {
	return &events.RuleFired{
		Firing: events.Firing{OnPort: events.OnPort{Port: m.Subject}, Rule: m.Rule.Name, Trigger: m.Event.Seq, Action: m.Rule.actions()[0]},
		Count:  max(m.Rule.Count, 1), DryRun: m.Rule.DryRun,
	}
}

// Matcher follows a log. It goes by the events' own times, so history gives the firings that the present did.
type Matcher struct {
	policy   *policy.Policy
	counters []*counter
	load     func(seq uint64) (*fabric.Fabric, error)
	fabric   *fabric.Fabric
}

// counter is a rule and its past.
type counter struct {
	*Rule
	kinds map[events.Kind]bool
	tests []test

	tallies map[subjectID]*tally
	sweptAt int         // len(tallies) after the last sweep
	fired   []time.Time // in the last minute
}

type subjectID struct {
	node mad.GUID
	port uint8
}

type tally struct {
	seen      []time.Time
	quietTill time.Time
}

// NewMatcher starts anywhere in a log. Load gives the fabric just after an event.
func NewMatcher(rules []Rule, groups *policy.Policy, load func(seq uint64) (*fabric.Fabric, error)) (*Matcher, error) {
	m := &Matcher{policy: groups, load: load}
	for i := range rules {
		c := &counter{Rule: &rules[i], tallies: map[subjectID]*tally{}}
		if err := c.Check(); err != nil {
			return nil, err
		}
		c.kinds, c.tests, _ = c.compile()
		m.counters = append(m.counters, c)
	}
	return m, nil
}

// Manager is what the log says of its manager, as of the last step.
func (m *Matcher) Manager() fabric.Manager { return m.fabric.Manager }

// Step takes the next event, and returns its matches. Pass each to Due.
func (m *Matcher) Step(e events.Event) (matches []*Match, err error) {
	_, gap := e.Body.(*events.LogGap)
	if gap || m.fabric == nil {
		before := e.Seq - 1
		if gap {
			before = e.Seq
		}
		if m.fabric, err = m.load(before); err != nil {
			return nil, err
		}
		m.fabric = m.fabric.WithoutTables()
	}
	// What an event removes is in a group beforehand, and what it adds only afterwards.
	var unplaced []*counter
	for _, c := range m.counters {
		if !c.accepts(e.Body) {
			continue
		}
		if match := m.match(c, e); match != nil {
			matches = append(matches, match)
		} else {
			unplaced = append(unplaced, c)
		}
	}
	if !gap {
		err = m.fabric.Apply(e)
	}
	for _, c := range unplaced {
		if match := m.match(c, e); match != nil {
			matches = append(matches, match)
		}
	}
	return matches, err
}

func (c *counter) accepts(body events.Body) bool {
	return c.kinds[body.Kind()] && !slices.ContainsFunc(c.tests, func(t test) bool { return !t.holds(reflect.ValueOf(body), t.path) })
}

func (m *Matcher) match(c *counter, e events.Event) *Match {
	subjects, link := m.subjects(e)
	i := slices.IndexFunc(subjects, func(p events.Port) bool { return c.Group == "" || m.inGroup(p, c.Group) })
	if i < 0 {
		return nil
	}
	match := &Match{Rule: c.Rule, Event: e, Subject: subjects[i], counter: c}
	if link {
		match.Peer = subjects[1-i]
	}
	return match
}

// subjects lists what an event may be about, best first. Port 0 stands for a whole node, and GUID 0 for the fabric.
func (m *Matcher) subjects(e events.Event) (subjects []events.Port, link bool) {
	subjects = slices.Clone(e.Ports())
	if trap, ok := e.Body.(*events.Trap); ok && trap.Port.Num == 0 {
		subjects[0].Num = trap.Details.Port // a switch speaks for its ports
	}
	if link = len(subjects) == 2; link {
		// A link has one name, whichever end reported it: its host's, if it has one.
		rank := func(p events.Port) int {
			if n := m.fabric.ByGUID(p.GUID); n != nil && !n.IsSwitch() {
				return 0
			}
			return 1
		}
		slices.SortFunc(subjects, func(a, b events.Port) int {
			return cmp.Or(rank(a)-rank(b), cmp.Compare(a.GUID, b.GUID), cmp.Compare(a.Num, b.Num))
		})
	}
	if subjects == nil {
		for _, n := range e.Nodes() {
			subjects = append(subjects, events.Port{Node: n})
		}
	}
	if subjects == nil {
		subjects = []events.Port{{}}
	}
	return subjects, link
}

// inGroup takes a whole node to be in a group if any of its ports is.
func (m *Matcher) inGroup(p events.Port, group string) bool {
	f, n := m.fabric, m.fabric.ByGUID(p.GUID)
	if n == nil {
		return false
	}
	for num := range n.NumPorts {
		if (p.Num == num+1 || p.Num == 0) && m.policy.InGroup(f, n.End(num+1), group) {
			return true
		}
	}
	return false
}

func (m *Match) tally() *tally {
	c, id := m.counter, subjectID{m.Subject.GUID, m.Subject.Num}
	switch strings.ToLower(c.Per) {
	case "node":
		id.port = 0
	case "fabric":
		id = subjectID{}
	}
	if c.tallies[id] == nil {
		if len(c.tallies) > 2*c.sweptAt {
			maps.DeleteFunc(c.tallies, func(_ subjectID, t *tally) bool {
				return len(recent(t.seen, m.Event.Time, c.Within)) == 0 && t.quietTill.Before(m.Event.Time)
			})
			c.sweptAt = len(c.tallies)
		}
		c.tallies[id] = &tally{}
	}
	return c.tallies[id]
}

// recent drops the times that are more than span before now or, if the clock was set back, after it.
func recent(times []time.Time, now time.Time, span time.Duration) []time.Time {
	for len(times) > 0 && now.Sub(times[0]).Abs() > span {
		times = times[1:]
	}
	return times
}

// Due counts the match, and reports whether that completes the rule's count
// outside its cooldown, and if so whether the rule is within its limit.
func (m *Match) Due() (due, allowed bool) {
	c, t, now := m.counter, m.tally(), m.Event.Time
	count := max(c.Count, 1)
	t.seen = append(recent(t.seen, now, c.Within), now)
	t.seen = t.seen[max(len(t.seen)-count, 0):]
	c.fired = recent(c.fired, now, time.Minute)
	quiet := t.quietTill.Sub(now)
	due = len(t.seen) == count && (quiet <= 0 || quiet > 2*m.Rule.cooldown()) // the latter if the clock was set back
	return due, due && len(c.fired) < cmp.Or(c.Limit, defaultLimit)
}

// Fired starts the cooldown, and a new count.
func (m *Match) Fired() {
	*m.tally() = tally{quietTill: m.Event.Time.Add(m.Rule.cooldown())}
	m.counter.fired = append(m.counter.fired, m.Event.Time)
}
