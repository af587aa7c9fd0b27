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
