package history

import (
	"testing"
	"time"
)

var now = time.Date(2027, 3, 10, 9, 30, 0, 0, time.FixedZone("CET", 3600))

func TestParseMoment(t *testing.T) {
	for want, texts := range map[string][]string{
		"2027-03-10 09:30:00":   {"now", " NOW ", "09:30"},
		"2027-03-10 09:20:00":   {"10m", "-10m", "10m ago", "10 minutes ago", "now-10min", "600s"},
		"2027-03-10 08:00:00":   {"1h30m", "1.5h", "1 hour 30 minutes ago"},
		"2027-03-08 09:30:00":   {"2d", "2 days ago"},
		"2027-03-10 00:00:00":   {"today", "2027-03-10", "mar 10", "10 Mar 2027"},
		"2027-03-09 23:50:00":   {"23:50", "yesterday 23:50", "Yesterday at 11:50pm", "11:50 PM"},
		"2027-03-09 03:00:00":   {"yesterday 3am"},
		"2026-12-24 18:00:00":   {"Dec 24 18:00"},
		"2027-03-10 03:12:05.5": {"3:12:05.5", "2027-03-10 03:12:05.500", "@1804644725.5"},
		"2027-03-10 03:12:05": {
			"03:12:05", "2027-03-10T03:12:05", "2027-03-10t02:12:05z", "2027-03-10T04:12:05+02:00", "2027-03-10 02:12:05 UTC",
			"2027-03-10 03:12:05 +0100", "Mar 10 03:12:05", "Wed Mar 10 03:12:05 CET 2027", "Wed 2027-03-10 03:12:05 CET", "@1804644725",
		},
	} {
		for _, text := range texts {
			m, err := parseMoment(text, now)
			if got := m.Time.In(now.Location()).Format("2006-01-02 15:04:05.9"); err != nil || got != want {
				t.Errorf("%q gives %s (%v), want %s", text, got, err, want)
			}
		}
	}
	if m, err := parseMoment("0", now); err != nil || m.IsZero() || *m.Seq != 0 {
		t.Errorf("0 gives %v, %v", m, err)
	}
	for _, text := range []string{"soon", "25:00", "-5", "2027-02-30", "03/04/2027", "10 parsecs ago", "9999999999y", "2027-03-10 03:12:05 PST", "Feb 29"} {
		if m, err := parseMoment(text, now); err == nil {
			t.Errorf("%q gives %v", text, m.Time)
		}
	}
}

func FuzzParseMoment(f *testing.F) {
	f.Add("yesterday 3:12pm")
	f.Add("2027-03-10T04:12:05+02:00")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parseMoment(text, now)
		if err != nil {
			return
		}
		sent, _ := m.MarshalText()
		if back, err := parseMoment(string(sent), now); err != nil || !back.Time.Equal(m.Time) {
			t.Errorf("%q is sent as %q, which gives %v, %v", text, sent, back, err)
		}
	})
}
