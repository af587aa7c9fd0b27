package store_test

import (
	"path/filepath"
	"testing"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/mad"
)

// What users have stored must open in every later release, so this backup is never made again.
// It has a bring-up, a snapshot, and in a second epoch a link that fails and a hold.
func TestTheFirstFormatOpens(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	report, err := store.Restore(dir, filepath.Join("testdata", "format1.tar.gz"))
	if err != nil || !report.Sound() || report.Events != 85 || report.Snapshots != 1 || report.Head.Epoch != 2 {
		t.Fatalf("%+v, %v", report, err)
	}
	f := logtest.Open(t, dir, store.Options{}).Fabric()
	if census := f.Census(); census != (fabric.Census{Switches: 6, Adapters: 8, Links: 15}) || f.MaxLID() != 14 {
		t.Errorf("%+v, up to LID %d", census, f.MaxLID())
	}
	if holds := f.Holds(); len(holds) != 1 || holds[0].Reason != "bad cable" || holds[0].Port.Num != 1 {
		t.Errorf("holds: %+v", holds)
	}
	for n := range f.Nodes() {
		if p := n.Ports[0]; n.Name == "" || n.IsSwitch() && (len(n.LFT) != 15 || n.LFT.Out(p.LID) != 0) {
			t.Errorf("%v has LID %d and routes %v", n.Ref(), p.LID, n.LFT)
		}
		for num, p := range n.Links() {
			if p.Width != mad.Width4x || p.Speed == 0 || p.MTU == 0 || p.VLs == 0 {
				t.Errorf("%v has %+v", n.PortRef(num), p.Signal)
			}
		}
	}
}

// These are never made again either. The busy log is a real manager's: three epochs, partitions, QoS and a key,
// groups, services, drains, lost nodes and a snapshot. The last has every kind of event of its day, with every field set.
func TestStoredLogsKeepTheirContent(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"format1.tar.gz", "format1-busy.tar.gz"} {
		dir, path := t.TempDir(), filepath.Join("testdata", name)
		report, err := store.Restore(dir, path)
		if err != nil || !report.Sound() {
			t.Fatalf("%s: %v, %v", name, report, err)
		}
		h := read(t, dir)
		f, err := h.Fabric(report.Head.Seq)
		check(t, err)
		f.Position = report.Head // a restored log has a new ID
		logtest.RequireContent(t, path, logtest.Content(t, logtest.All(t, h), f))
	}
	const kinds = "testdata/kinds1"
	logtest.RequireContent(t, kinds, logtest.Content(t, logtest.All(t, read(t, kinds)), fabric.New()))
}
