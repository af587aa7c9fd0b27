package sa

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestPathsAsLinuxAsksForThem(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	for _, mask := range []mad.Mask{0x340c, 0x300f, 0x780f, 0x3c0f, 0x2030} {
		got, want := must(s, 1, 1, mad.Get, s.pathRecord(1, 7), mask)[0], s.pathRecord(1, 7)
		link := s.host(1).Signal
		want.Reversible, want.NumbPath = true, 0
		want.MTU, want.Rate, want.PacketLife = mad.Exact(link.MTU), mad.Exact(mad.RateOf(link.Mbps())), mad.Exact[uint8](18)
		if *got != *want {
			t.Errorf("mask %#x gives %+v, want %+v", mask, got, want)
		}
	}
}

func TestPathIsAsNarrowAsItsNarrowestLinkEitherWay(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	leaf := s.Node(s.host(7).Peer.Node)
	s.retrain(leaf.End(leaf.LFT.Out(s.host(1).LID)), events.Signal{Width: mad.Width1x, Speed: mad.FDR, MTU: mad.MTU1024})
	r := s.pathRecord(1, 7)
	if got := must(s, 1, 1, mad.Get, r, ipoibPath)[0]; got.MTU.Value != mad.MTU1024 || got.Rate.Value.Mbps() != 14_000 {
		t.Errorf("got MTU %v and rate %v", got.MTU.Value, got.Rate.Value)
	}
	const byRate = ipoibPath | mad.PathRateSelector | mad.PathRate
	r.Rate = mad.Selected[mad.Rate]{Selector: mad.LessThan, Value: mad.RateOf(14_000)}
	if got := must(s, 1, 1, mad.Get, r, byRate)[0]; got.Rate != mad.Exact(mad.Rate10Gbps) {
		t.Errorf("less than 14 Gb/s gives %v", got.Rate)
	}
	r.Rate.Selector = mad.GreaterThan
	refused(s, mad.StatusNoRecords, 1, mad.Get, r, byRate)
	r.Rate.Value = 63
	refused(s, mad.StatusRequestInvalid, 1, mad.Get, r, byRate)
}

func TestBrokenRouteIsSilentOnlyWhileItIsBeingRepaired(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	leaf := s.Node(s.host(1).Peer.Node)
	up := leaf.End(leaf.LFT.Out(s.host(7).LID))
	s.Record(&events.LinkDown{OnLink: events.OnLink{A: s.Ref(up), B: s.Ref(s.Port(up).Peer)}})
	refused(s, mad.StatusNoRecords, 1, mad.Get, s.pathRecord(1, 7), ipoibPath)
	s.rerouting = true
	refused(s, errSilent, 1, mad.Get, s.pathRecord(1, 7), ipoibPath)
}

func TestPathsWithLMC(t *testing.T) {
	s := newSubnet(t, "ft2:4", 2)
	r, pairs := s.pathRecord(1, 7), map[[2]mad.LID]bool{}
	for i, p := range must(s, 16, 1, mad.GetTable, r, mad.PathSGID|mad.PathDGID) {
		if pairs[[2]mad.LID{p.SLID - r.SLID, p.DLID - r.DLID}] = true; (i < 4) != (p.Preference == 0) || p.SLID-r.SLID > 3 || p.DLID-r.DLID > 3 {
			t.Errorf("path %d is %+v", i, p)
		}
	}
	if len(pairs) != 16 {
		t.Errorf("only %d paths differ", len(pairs))
	}
	must(s, 1, 1, mad.Get, r, mad.PathSGID|mad.PathDGID)
	r.DLID, r.NumbPath = r.DLID+3, 3
	if p := must(s, 3, 1, mad.GetTable, r, mad.PathSGID|mad.PathDLID|mad.PathNumbPath); p[2].DLID != r.DLID {
		t.Errorf("got DLID %d, want %d", p[2].DLID, r.DLID)
	}

	multi := &mad.MultiPathRecord{SGIDs: []mad.GID{s.gid(1), s.gid(2)}, DGIDs: []mad.GID{s.gid(6), s.gid(7)}}
	multi.NumbPath = 2
	reply := s.exchange(1, mad.NewSARequest(mad.GetMulti, multi, mad.MultiPathSGIDs|mad.MultiPathDGIDs|mad.MaskOf(multi, &multi.NumbPath), 0))
	two, err := mad.RecordTypeFor(mad.AttrPathRecord).Records(reply)
	if err != nil || len(two) != 2 {
		t.Fatalf("got %d paths and error %v", len(two), err)
	}
	if a, b := two[0].(*mad.PathRecord), two[1].(*mad.PathRecord); a.SGID == b.SGID || a.DGID == b.DGID {
		t.Errorf("%+v and %+v share an end", a, b)
	}
}

func TestAllPathsOfALargeFabricAreRefused(t *testing.T) {
	must(newSubnet(t, "ft2:4", 0), 14*14, 1, mad.GetTable, &mad.PathRecord{}, 0)
	refused(newSubnet(t, "ft3:16:16", 0), mad.StatusNoResources, 1, mad.GetTable, &mad.PathRecord{}, 0)
}

func TestPartitionsHidePorts(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	s.partition(1, 0x7fff, 0x8001)
	s.partition(2, 0x7fff, 0x0001)
	s.partition(3, 0x7fff, 0x8002)
	s.key = PublicKey
	if p := must(s, 1, 1, mad.Get, s.pathRecord(1, 2), mad.PathSGID|mad.PathDGID)[0]; p.PKey != 0x8001 {
		t.Errorf("the path has P_Key %v", p.PKey)
	}
	refused(s, mad.StatusNoRecords, 1, mad.Get, s.pathRecord(1, 2), ipoibPath)
	refused(s, mad.StatusNoRecords, 4, mad.Get, s.pathRecord(1, 2), mad.PathSGID|mad.PathDGID)
	must(s, 1, 0, mad.Get, s.pathRecord(1, 2), mad.PathSGID|mad.PathDGID)

	must(s, 1, 3, mad.Set, &mad.ServiceRecord{GID: s.gid(3)}, mad.ServiceID|mad.ServiceGID)
	must(s, 1, 3, mad.Set, &mad.InformInfo{Subscribe: 1}, 0)
	must(s, 1, 3, mad.Set, s.broadcast(3), ipoibJoin)
	hidden := s.host(3)
	for _, typ := range mad.RecordTypes() {
		mentions := func(from int) bool {
			records, _ := ask(s, from, mad.GetTable, typ.New(), 0)
			for _, r := range records {
				for _, f := range mad.Fields(r) {
					if v := f.Value.Interface(); v == hidden.LID || v == hidden.GUID || v == s.gid(3) {
						return true
					}
				}
			}
			return false
		}
		if mentions(1) {
			t.Errorf("%s shows a port of another partition", typ.Name)
		}
		if typ.Attribute == mad.AttrLinkRecord && !mentions(4) {
			t.Error("a full member does not see the port")
		}
	}
}

func TestKeys(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	refused(s, mad.StatusRequestInvalid, 1, mad.GetTable, &mad.PKeyRecord{}, 0)
	s.key = 99
	refused(s, errSilent, 1, mad.Get, &mad.ClassPortInfo{}, 0)
	s.key = PublicKey
	if r := must(s, 4, 1, mad.GetTable, &mad.PKeyRecord{LID: s.host(2).LID}, mad.RecordLID); r[0].PKeys[0] != mad.DefaultPKey {
		t.Errorf("got %v", r[0].PKeys)
	}
	reply := s.exchange(0, mad.NewSARequest(mad.GetTable, &mad.PortInfoRecord{}, 0, 0))
	if len(reply) < 1000 || bytes.Contains(reply, binary.BigEndian.AppendUint64(nil, uint64(deviceKey))) {
		t.Error("the PortInfoRecords are missing, or hold an M_Key")
	}
	guess := &mad.PortInfoRecord{Info: mad.PortInfo{MKey: deviceKey}}
	must(s, 0, 1, mad.GetTable, guess, mad.MaskOf(guess, &guess.Info.MKey))
}

func TestStorageTargetsByCapability(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	s.describe(5, func(e *events.PortDescribed) { e.Capabilities = mad.CapDeviceManagement | mad.CapTrap })
	r := &mad.PortInfoRecord{Info: mad.PortInfo{Capabilities: mad.CapDeviceManagement}}
	must(s, 0, 1, mad.GetTable, r, mad.PortInfoRecordCapabilities)
	s.modifier = mad.MatchCapabilityBits
	if got := must(s, 1, 1, mad.GetTable, r, mad.PortInfoRecordCapabilities)[0]; got.LID != s.host(5).LID {
		t.Errorf("found LID %d", got.LID)
	}
}

func TestGetWantsExactlyOneRecord(t *testing.T) {
	s := newSubnet(t, "ft2:4", 1)
	refused(s, mad.StatusTooManyRecords, 1, mad.Get, &mad.NodeRecord{}, 0)
	refused(s, mad.StatusNoRecords, 1, mad.Get, &mad.NodeRecord{LID: 999}, mad.RecordLID)
	must(s, 0, 1, mad.GetTable, &mad.NodeRecord{LID: 999}, mad.RecordLID)
	must(s, 6, 1, mad.GetTable, &mad.NodeRecord{Info: mad.NodeInfo{Type: mad.Switch}}, mad.NodeRecordType)
	must(s, 1, 1, mad.Get, &mad.NodeRecord{LID: s.host(2).LID + 1}, mad.RecordLID)
	must(s, 1, 1, mad.Get, &mad.LinkRecord{ToLID: s.host(2).LID + 1}, mad.LinkToLID)
	refused(s, mad.StatusBadAttribute, 1, mad.Set, &mad.SMInfoRecord{}, 0)
}

// Whatever a host sends, the administrator neither panics nor records what a replay would refuse.
func FuzzHandle(f *testing.F) {
	s := newSubnet(f, "ft2:4", 1)
	base := s.Snapshot()
	for _, method := range []mad.Method{mad.Get, mad.GetTable, mad.Set, mad.Delete, mad.GetMulti} {
		for _, typ := range mad.RecordTypes() {
			f.Add(mad.NewSARequest(method, typ.New(), 0, 0), mad.NewSARequest(method, typ.New(), 1<<64-1, 0)[:60])
		}
		f.Add(mad.NewSARequest(mad.Set, s.broadcast(1), ipoibJoin, 0), mad.NewSARequest(method, s.solicited(1, 1), ipoibCreate, 0))
		f.Add(mad.NewSARequest(mad.Set, s.aliasRecord(1, 5), aliasMask, 0), mad.NewSARequest(method, s.pathRecord(1, 2), ipoibPath, 0))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		s.TB, s.Fabric, s.admin, s.log = t, base.Fork(), New(s, Options{}), nil
		s.exchange(1, first)
		s.exchange(1, second)
		rebuilt := fabric.New()
		for _, body := range s.Checkpoint() {
			if err := rebuilt.Add(body); err != nil {
				t.Fatal(err)
			}
		}
	})
}
