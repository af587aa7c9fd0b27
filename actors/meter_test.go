package actors_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

// metered is a small fabric whose counters have been read once.
type metered struct {
	*simtest.Manager
	port events.Port
}

func startMetered(t *testing.T, o counters.Options) metered {
	return meterIn(simtest.New(t, "ft2:8", 1, sim.Options{}), o)
}

func meterIn(w *simtest.World, o counters.Options) metered {
	m := metered{w.BringUp(actors.Config{Sweep: time.Minute, Counters: &o}), events.Port{Node: events.Node{GUID: w.GUID("leaf3"), Name: "leaf3"}, Num: 6}}
	m.pass()
	return m
}

func (m metered) pass() *counters.Table {
	last := m.Counters()
	if !m.World.Loop.RunUntil(time.Minute, func() bool { return m.Counters() != last }) {
		m.World.T.Fatal("no pass came")
	}
	m.World.Loop.RunFor(time.Millisecond)
	return m.Counters()
}

// after sets a counter, and returns the port as the next pass finds it.
func (m metered) after(c mad.Counter, value uint64) *counters.Port {
	m.World.Must(m.World.SetCounter(m.port.GUID, m.port.Num, c, value))
	return m.pass().Port(m.port)
}

func (m metered) has(cause string) bool {
	_, raised := m.Snapshot().Problem(m.port, cause)
	return raised
}

func TestAQuietPassReadsEveryPortAndRecordsNothing(t *testing.T) {
	m := startMetered(t, counters.Options{})
	before := m.Status().SMPs.GMPs
	if table := m.pass(); table.Read != 128 || table.Unread != 0 || m.Status().SMPs.GMPs-before != 256 {
		t.Errorf("read %d ports and missed %d, with %d GMPs", table.Read, table.Unread, m.Status().SMPs.GMPs-before)
	}
	if news := m.News(); len(news) > 0 {
		t.Errorf("it recorded %v", news[0].Body)
	}
	m.RequireSound()
}

func TestNoCountersWithoutSweeps(t *testing.T) {
	w := simtest.New(t, "ft2:8", 1, sim.Options{})
	m := w.BringUp(actors.Config{Counters: &counters.Options{}})
	if w.Loop.RunFor(time.Hour); m.Status().SMPs.GMPs > 0 {
		t.Error("it polled")
	}
}

func TestTotalsOnlyGrow(t *testing.T) {
	m := startMetered(t, counters.Options{})
	for _, step := range [][2]uint64{{100, 100}, {30, 130}, {1 << 20, 100 + 65535}, {1 << 21, 100 + 65535}, {5, 105 + 65535}} {
		if got := m.after(mad.XmitDiscards, step[0]).Totals[mad.XmitDiscards]; got != step[1] {
			t.Errorf("at %d the total is %d, not %d", step[0], got, step[1])
		}
	}
	if stuck := simtest.Of[*events.CounterStuck](m.News()); len(stuck) != 1 || stuck[0].Counter != mad.XmitDiscards || stuck[0].Port != m.port {
		t.Errorf("stuck: %v", stuck)
	}
	m.World.Must(m.World.Kill(m.port.GUID))
	m.pass()
	m.World.Must(m.World.Revive(m.port.GUID))
	m.pass()
	if got := m.after(mad.XmitDiscards, 1).Totals[mad.XmitDiscards]; got != 106+65535 {
		t.Errorf("after a reboot the total is %d", got)
	}
	if p := m.after(mad.XmitData, 1<<40); p.Totals[mad.XmitData] < 1<<40 || p.Stuck != 0 {
		t.Errorf("the data counter is not read in 64 bits: %+v", p)
	}
}

func TestWideErrorCountersDoNotStickAndTakeOneGMP(t *testing.T) {
	m := meterIn(simtest.New(t, "ft2:8", 1, sim.Options{WideErrors: true}), counters.Options{})
	for _, c := range []mad.Counter{mad.SymbolErrors, mad.LinkDowned, mad.VL15Dropped, mad.XmitWait} {
		before, value := m.Status().SMPs.GMPs, 1<<40+uint64(c)
		if p := m.after(c, value); p.Totals[c] != value || p.Stuck != 0 || m.Status().SMPs.GMPs-before != 128 {
			t.Errorf("%v, with %d GMPs: %+v", c, m.Status().SMPs.GMPs-before, p)
		}
	}
}

func TestStuckCountersAreResetOnlyIfAsked(t *testing.T) {
	for _, reset := range []bool{false, true} {
		m := startMetered(t, counters.Options{ResetStuck: reset})
		m.World.Must(m.World.SetCounter(m.port.GUID, m.port.Num, mad.VL15Dropped, 7))
		m.after(mad.XmitWait, 1<<33)
		if p := m.pass().Port(m.port); p.Stuck.Has(mad.XmitWait) == reset || p.Totals[mad.XmitWait] != 1<<32-1 || p.Totals[mad.VL15Dropped] != 7 {
			t.Errorf("reset %v: %+v", reset, p)
		}
	}
}

func TestRatesRaiseProblemsThatClearWhenCalm(t *testing.T) {
	for cause, c := range map[string]mad.Counter{counters.CauseErrors: mad.SymbolErrors, counters.CauseCongested: mad.XmitWait} {
		m := startMetered(t, counters.Options{})
		if m.after(c, 1); m.has(cause) {
			t.Errorf("%s: one count raised it", cause)
		}
		m.after(c, c.Max()/2)
		for pass := range 4 {
			if m.has(cause) != (pass < 3) {
				t.Errorf("%s: wrong after %d calm passes", cause, pass)
			}
			m.pass()
		}
		if news := m.News(); len(news) != 2 {
			t.Errorf("%s: %d events", cause, len(news))
		}
		m.after(c, c.Max())
		for range 4 {
			m.pass()
		}
		if !m.has(cause) {
			t.Errorf("%s: a stuck counter passed for a calm one", cause)
		}
	}
}

func TestAnObserverReadsCountersAndResetsNone(t *testing.T) {
	w := simtest.New(t, "ft2:8", 1, sim.Options{})
	w.BringUp(actors.Config{})
	m := metered{w.Start("node00009", nil, actors.Config{Observe: true, Sweep: time.Minute, Counters: &counters.Options{ResetStuck: true}}), events.Port{Node: events.Node{GUID: w.GUID("leaf3")}, Num: 6}}
	m.after(mad.SymbolErrors, 1<<20)
	if table := m.pass(); table.Read != 128 || table.Port(m.port).Stuck == 0 {
		t.Errorf("it read %d ports, and %+v", table.Read, table.Port(m.port))
	}
}

func TestANarrowLinkIsDegradedUntilItIsMended(t *testing.T) {
	m := startMetered(t, counters.Options{})
	signal := m.Snapshot().ByGUID(m.port.GUID).Ports[m.port.Num].Signal
	for _, step := range []struct {
		width    mad.Width
		problems int
	}{{mad.Width1x, 1}, {mad.Width1x, 1}, {mad.Width4x, 0}} {
		signal.Width = step.width
		m.World.Must(m.World.SetSignal(m.port.GUID, m.port.Num, signal))
		m.pass()
		problems := slices.DeleteFunc(m.Snapshot().Problems(), func(p events.Problem) bool { return p.Cause != counters.CauseDegraded })
		if len(problems) != step.problems {
			t.Errorf("at %v: %v", step.width, problems)
		}
	}
}

func TestSilentAgentsCostSMPsNothing(t *testing.T) {
	m := startMetered(t, counters.Options{})
	before := m.Status().SMPs
	m.World.Must(m.World.SetErrorRate(m.World.GUID("node00009"), 1, 1, mad.AttrPortCountersExtended))
	table, after := m.pass(), m.Status().SMPs
	if table.Read != 127 || table.Unread != 1 || after.Timeouts+after.Retries > before.Timeouts+before.Retries || after.Window < before.Window {
		t.Errorf("it read %d ports and missed %d; before: %+v; after: %+v", table.Read, table.Unread, before, after)
	}
}
