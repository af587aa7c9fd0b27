package sim_test

import (
	"testing"

	"github.com/weft-fabric/weft/transport/mad"
)

func TestStorageTarget(t *testing.T) {
	w := running(t)
	ask := func(attribute mad.Attribute, modifier uint32, want mad.Status) []byte {
		t.Helper()
		status, data := w.manager.ask(packet(mad.ClassDevMgt, beeLID, mad.Get, attribute, modifier, nil))
		equal(t, "status", status, want)
		return data
	}
	ask(mad.AttrIOUnitInfo, 0, mad.StatusBadAttribute)
	check(w.MakeTarget(bee))
	equal(t, "announced", new(notice(w.manager.take()[0])).Details().Capabilities.Has(mad.CapDeviceManagement), true)

	equal(t, "slots", string(ask(mad.AttrIOUnitInfo, 0, mad.StatusOK)[2:7]), "\x04\x00\x10\x10\xff")
	ask(mad.AttrIOControllerProfile, 2, mad.StatusNoController)
	profile := ask(mad.AttrIOControllerProfile, 3, mad.StatusOK)
	equal(t, "class, subclass and protocol", string(profile[28:34]), "\x01\x00\x60\x9e\x01\x08")
	equal(t, "services", profile[54], 5)
	equal(t, "ID", mad.Description(profile[64:]), "Simulated SRP controller 3")

	ask(mad.AttrServiceEntries, mad.ServiceEntriesModifier(3, 0, 4), mad.StatusBadValue)
	var entries mad.ServiceEntries
	entries.Decode(ask(mad.AttrServiceEntries, mad.ServiceEntriesModifier(3, 3, 4), mad.StatusOK))
	equal(t, "the last service", mad.Description(entries[1].Name[:]), "SRP.T10:0000000200000204")
}

func TestPerformanceCounters(t *testing.T) {
	w := running(t)
	counters := func(method mad.Method, selected uint32) (c mad.PortCounters) {
		_, data := w.manager.ask(packet(mad.ClassPerf, rightLID, method, mad.AttrPortCounters, 0, &mad.PortCounters{Port: 2, Select: selected}))
		c.Decode(data)
		return c
	}
	check(w.SetCounter(right, 2, mad.SymbolErrors, 1<<20))
	check(w.Bounce(cat, 1))
	before := counters(mad.Get, 0).Values
	equal(t, "stuck", before[mad.SymbolErrors], 0xffff)
	w.get(toCat, mad.AttrNodeInfo, 0)
	after := counters(mad.Set, 1<<mad.SymbolErrors).Values
	equal(t, "cleared", after[mad.SymbolErrors], 0)
	equal(t, "kept", after[mad.LinkDowned], 1)
	equal(t, "packets", after[mad.XmitPackets], before[mad.XmitPackets]+1)
}
