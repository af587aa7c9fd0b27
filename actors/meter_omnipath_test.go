package actors_test

import (
	"testing"

	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

func meterOmniPath(t *testing.T) metered {
	return meterIn(simtest.New(t, "ft2:16:4", 1, sim.Options{Dialect: mad.OmniPath}), counters.Options{})
}

func TestOmniPathCountersAreReadManyPortsAtOnce(t *testing.T) {
	m := meterOmniPath(t)
	census, before := m.Snapshot().Census(), m.Status().SMPs.GMPs
	table, want := m.pass(), uint64(2*(census.Adapters+2*census.Switches)) // 16 ports take two batches
	if sent := m.Status().SMPs.GMPs - before; table.Read != 2*census.Links || table.Unread != 0 || sent != want {
		t.Errorf("read %d ports and missed %d, with %d GMPs, not %d", table.Read, table.Unread, sent, want)
	}
	m.port.Num = 16
	if p := m.after(mad.XmitData, 1<<40); p.Totals[mad.XmitData]>>30 != 1<<10 || p.Sent == 0 || p.Has(mad.SymbolErrors) {
		t.Errorf("2^40 words give %+v", p)
	}
	if p := m.after(mad.XmitDiscards, 70_000); p.Totals[mad.XmitDiscards] != 70_000 || p.Stuck != 0 {
		t.Errorf("70,000 discards give %+v", p)
	}
	m.World.Must(m.World.Silence(m.World.GUID("node00009"), true))
	if table := m.pass(); table.Unread != 1 {
		t.Errorf("a silent host leaves %d ports unread", table.Unread)
	}
}

func TestOmniPathReplaysAreNoErrors(t *testing.T) {
	m := meterOmniPath(t)
	if p := m.after(mad.LocalLinkIntegrityErrors, 1e6); p.Totals[mad.LocalLinkIntegrityErrors] != 1e6 || m.has(counters.CauseErrors) {
		t.Errorf("replays give %+v", p)
	}
	if m.after(mad.RcvErrors, 100); !m.has(counters.CauseErrors) {
		t.Error("receive errors raise no problem")
	}
}
