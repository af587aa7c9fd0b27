package sa

import (
	"errors"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/transport/mad"
)

const dataKey mad.PKey = 0x8001

// newOmniPath has two hosts that may manage. Host 2 shares no partition for data.
func newOmniPath(t testing.TB) *subnet {
	f, err := shapes.Generate("ft2:4")
	if err != nil {
		t.Fatal(err)
	}
	f = f.Fork()
	f.Dialect = mad.OmniPath
	s := subnetOf(t, f, 0)
	p, err := policy.New(policy.Spec{})
	if err == nil {
		_, err = s.admin.Govern(s.Fabric, p, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	for i, at := range s.hosts {
		s.retrain(at, events.Signal{Width: mad.Width4x, Speed: mad.Speed25G, MTU: mad.MTU10240})
		s.partition(i, dataKey, 0x7fff)
	}
	s.partition(0, 0, 0x7fff, 0xffff, dataKey)
	s.partition(1, dataKey, 0x7fff, 0xffff)
	s.partition(2, 0x8002, 0x7fff)
	return s
}

func (s *subnet) askSTL(from int, method mad.Method, attribute mad.Attribute, r mad.Record, mask mad.Mask) ([]mad.Record, error) {
	typ := mad.OmniPath.RecordType(attribute)
	return typ.Records(s.exchange(from, typ.Request(method, r, mask, 0)))
}

func TestOmniPathPaths(t *testing.T) {
	s := newOmniPath(t)
	path := func(from, to int) *mad.PathRecord {
		return must(s, 1, from, mad.Get, s.pathRecord(from, to), mad.PathSGID|mad.PathDGID)[0]
	}
	if r := path(0, 1); r.PKey != dataKey || r.MTU.Value != mad.MTU10240 || r.Rate.Value.Mbps() != 100_000 {
		t.Errorf("between managers: %+v", r)
	}
	if r := path(0, 2); r.PKey != mad.FullManagementPKey {
		t.Errorf("with no other partition, the P_Key is %v", r.PKey)
	}
	refused(s, mad.StatusNoRecords, 3, mad.Get, s.pathRecord(3, 2), mad.PathSGID|mad.PathDGID)
	for width, want := range map[mad.Width]mad.Rate{mad.Width1x: 15, mad.Width2x: 12, mad.Width3x: 9} {
		s.retrain(s.hosts[1], events.Signal{Width: width, Speed: mad.Speed25G, MTU: mad.MTU8192})
		if r := path(0, 1); r.Rate.Value != want || r.MTU.Value != mad.MTU8192 {
			t.Errorf("at %v: %+v", width, r)
		}
	}
}

func TestOmniPathClassPortInfoClaimsNoPathsOfItsOwn(t *testing.T) {
	const stlPaths = 1 << 26 // Linux would ask for them
	records, err := newOmniPath(t).askSTL(3, mad.Get, mad.AttrClassPortInfo, &mad.ClassPortInfo{}, 0)
	if err != nil || records[0].(*mad.ClassPortInfo).Capabilities2&(stlPaths|mad.SACap2AliasGUIDs|mad.SACap2SendOnlyFull) != mad.SACap2SendOnlyFull {
		t.Errorf("%+v, %v", records, err)
	}
	if _, err := newSubnet(t, "ft2:4", 0).askSTL(3, mad.Get, mad.AttrClassPortInfo, &mad.ClassPortInfo{}, 0); !errors.Is(err, mad.StatusBadVersion) {
		t.Errorf("InfiniBand answers %v", err)
	}
}

func TestWhatALimitedMemberSees(t *testing.T) {
	s := newOmniPath(t)
	for _, c := range []struct {
		from      int
		attribute mad.Attribute
		record    mad.Record
		want      error
	}{
		{1, mad.AttrNodeRecord, &mad.NodeRecord{LID: s.host(2).LID}, nil},
		{3, mad.AttrNodeRecord, &mad.NodeRecord{LID: s.host(2).LID}, mad.StatusNoRecords},
		{1, mad.AttrPKeyRecord, &mad.PKeyRecord{LID: s.host(3).LID}, nil},
		{3, mad.AttrPKeyRecord, &mad.PKeyRecord{LID: s.host(3).LID}, mad.StatusRequestInvalid},
	} {
		if _, err := s.askSTL(c.from, mad.Get, c.attribute, c.record, 3); !errors.Is(err, c.want) {
			t.Errorf("host %d gets %v for a %T, want %v", c.from, err, c.record, c.want)
		}
	}
	member := &mad.MCMemberRecord{MGID: broadcastMGID(linkLocal, dataKey), PortGID: s.gid(3), PKey: dataKey, JoinState: mad.JoinFull}
	refused(s, mad.StatusDenied, 1, mad.Set, member, ipoibJoin) // seeing all gives no say
	must(s, 1, 3, mad.Set, member, ipoibJoin)
}

func TestReportsKeepTheSubscribersFormat(t *testing.T) {
	s := newOmniPath(t)
	info := &mad.InformInfo{
		FirstLID: mad.PermissiveLID, Generic: 1, Subscribe: 1, Type: mad.AnyNoticeType, Number: mad.AnyTrap, Producer: mad.AnyProducer,
	}
	must(s, 1, 3, mad.Set, info, 0)
	if _, err := s.askSTL(4, mad.Set, mad.AttrInformInfo, info, 0); err != nil {
		t.Fatal(err)
	}
	notice, formats := PortNotice(s.Fabric, mad.TrapPortInService, s.host(5), s.host(5).GUID), map[mad.LID]mad.Dialect{}
	for _, subscription := range notice.Recipients(s.Fabric) {
		packet, _ := notice.Report(s.Fabric, subscription, 1)
		formats[packet.LID] = mad.DialectOf(packet.MAD[0])
		var got mad.Notice
		if formats[packet.LID].Decode(&got, packet.MAD[mad.SAHeaderSize:]); got.Details().GID != s.gid(5) || got.IssuerLID != s.host(0).LID {
			t.Errorf("LID %d hears %+v", packet.LID, got)
		}
	}
	if len(formats) != 2 || formats[s.host(3).LID] != mad.InfiniBand || formats[s.host(4).LID] != mad.OmniPath {
		t.Errorf("the formats are %v", formats)
	}
}

func FuzzOmniPath(f *testing.F) {
	s := newOmniPath(f)
	base := s.Snapshot()
	for attribute := range mad.Attribute(0x100) {
		if typ := mad.OmniPath.RecordType(attribute); typ != nil {
			f.Add(typ.Request(mad.GetTable, typ.New(), 0, 0))
			f.Add(typ.Request(mad.Set, typ.New(), 1, 0)[:60])
		}
	}
	f.Add(mad.OmniPath.RecordType(mad.AttrTraceRecord).Request(mad.GetTraceTable, &mad.TraceRecord{}, mad.PathSLID|mad.PathDLID, 0))
	f.Fuzz(func(t *testing.T, request []byte) {
		s.TB, s.Fabric, s.admin = t, base.Fork(), New(s, Options{})
		s.exchange(1, request)
	})
}
