// Package history answers an administrator's questions about the past: what
// the fabric was at a moment, and what happened to some of its nodes.
package history

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Moment is a point in history: an event or a time. The zero Moment is none in particular.
type Moment struct {
	Seq  *uint64
	Time time.Time
}

// AtSeq is the moment just after an event.
func AtSeq(seq uint64) Moment { return Moment{Seq: &seq} }

// IsZero reports whether m was left unsaid.
func (m Moment) IsZero() bool { return m.Seq == nil && m.Time.IsZero() }

// MarshalText writes a form that means the same anywhere and at any time.
func (m Moment) MarshalText() ([]byte, error) {
	switch {
	case m.Seq != nil:
		return strconv.AppendUint(nil, *m.Seq, 10), nil
	case m.IsZero():
		return nil, nil
	}
	return m.Time.UTC().MarshalText()
}

// UnmarshalText is parseMoment by this machine's clock and time zone.
func (m *Moment) UnmarshalText(text []byte) (err error) {
	*m, err = parseMoment(string(text), time.Now())
	return err
}

var (
	spanForm = regexp.MustCompile(`^(?:\d+(?:\.\d+)? ?[a-z]+ ?)+$`)
	spanPart = regexp.MustCompile(`([\d.]+) ?([a-z]+)`)
	dayForm  = regexp.MustCompile(`^(today|yesterday)(?: (?:at )?(.+))?$`)

	units = map[string]time.Duration{
		"ms": time.Millisecond, "s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute,
		"minute": time.Minute, "h": time.Hour, "hr": time.Hour, "hour": time.Hour, "d": day, "day": day, "w": 7 * day, "week": 7 * day,
		"y": 365 * day, "year": 365 * day,
	}
	clocks = []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM", "3PM", "3:04:05 PM", "3:04 PM", "3 PM"}
)

const day = 24 * time.Hour

// parseMoment reads a sequence number, or a time as people and their tools write it.
// What lacks a zone is in now's, and what lacks a day or a year is the latest such time up to now.
func parseMoment(text string, now time.Time) (Moment, error) {
	words := strings.ToLower(strings.Join(strings.Fields(text), " "))
	if words == "" {
		return Moment{}, nil
	}
	if seq, err := strconv.ParseUint(words, 10, 64); err == nil {
		return AtSeq(seq), nil
	}
	for _, parse := range [...]func(string, time.Time) (time.Time, bool){relative, onDay, dated} {
		if t, ok := parse(words, now); ok && t.Year() >= 1970 && t.Year() <= 9999 {
			return Moment{Time: t}, nil
		}
	}
	return Moment{}, fmt.Errorf(`%q is not a moment: write a sequence number, or a time like 03:12, "yesterday 23:50", "2027-01-02 03:12:05" or "10m ago"`, text)
}

func relative(words string, now time.Time) (time.Time, bool) {
	if unix, ok := strings.CutPrefix(words, "@"); ok {
		seconds, err := time.ParseDuration(unix + "s")
		return time.Unix(0, 0).Add(seconds), err == nil
	}
	span, err := ParseSpan(strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(words, "now"), "-"), " ago"))
	return now.Add(-span), err == nil || words == "now"
}

// ParseSpan reads a length of time, such as 90d, "2 hours" or 1h30m.
func ParseSpan(text string) (time.Duration, error) {
	const longest = 200 * 365 * day
	var total float64
	ok := spanForm.MatchString(text)
	for _, part := range spanPart.FindAllStringSubmatch(text, -1) {
		count, _ := strconv.ParseFloat(part[1], 64)
		unit := cmp.Or(units[part[2]], units[strings.TrimSuffix(part[2], "s")])
		total, ok = total+count*float64(unit), ok && unit != 0
	}
	if !ok || total > float64(longest) {
		return 0, fmt.Errorf("%q is not a length of time: write it like 90d, 12h or 1h30m", text)
	}
	return time.Duration(total), nil
}

// onDay reads a time of day, perhaps after today or yesterday.
func onDay(words string, now time.Time) (time.Time, bool) {
	which, clock := "", words
	if parts := dayForm.FindStringSubmatch(words); parts != nil {
		which, clock = parts[1], cmp.Or(parts[2], "00:00")
	}
	for _, layout := range clocks {
		c, err := time.Parse(layout, strings.ToUpper(clock))
		if err != nil {
			continue
		}
		t := time.Date(now.Year(), now.Month(), now.Day(), c.Hour(), c.Minute(), c.Second(), c.Nanosecond(), now.Location())
		if which == "yesterday" || which == "" && t.After(now) {
			t = t.AddDate(0, 0, -1)
		}
		return t, true
	}
	return time.Time{}, false
}

// dated reads ISO 8601, and the forms of syslog and date(1).
func dated(words string, now time.Time) (time.Time, bool) {
	layouts := []string{"2006-01-02", "Jan 2", "Jan 2 2006", "2 Jan 2006", "Mon Jan 2 15:04:05 2006", "Mon Jan 2 15:04:05 MST 2006"}
	for _, date := range [...]string{"2006-01-02T", "2006-01-02 ", "Jan 2 ", "Jan 2 2006 ", "2 Jan 2006 ", "Mon 2006-01-02 "} {
		for _, clock := range clocks {
			for _, zone := range [...]string{"", "Z07:00", "Z0700", " Z07:00", " Z0700", " MST"} {
				layouts = append(layouts, date+clock+zone)
			}
		}
	}
	for _, layout := range layouts {
		t, err := time.ParseInLocation(layout, strings.ToUpper(words), now.Location())
		// Package time would take a zone that it does not know for UTC.
		if err != nil || strings.Contains(layout, "MST") && t.Location() != now.Location() && t.Location() != time.UTC {
			continue
		}
		if t.Year() == 0 {
			t, err = time.ParseInLocation("2006 "+layout, fmt.Sprint(now.Year(), " ", strings.ToUpper(words)), now.Location())
			if err == nil && t.After(now) {
				t = t.AddDate(-1, 0, 0)
			}
		}
		return t, err == nil
	}
	return time.Time{}, false
}
