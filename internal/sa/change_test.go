package sa

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

const aliasMask = mad.RecordLID | mad.GUIDInfoRecordBlock | mad.GUIDInfoRecordGUID0<<1

func (s *subnet) broadcast(host int) *mad.MCMemberRecord {
	return memberRecord(&s.Group(broadcastMGID(linkLocal, mad.DefaultPKey)).Group, s.gid(host), mad.JoinFull, false)
}

func (s *subnet) solicited(host int, address mad.GUID) *mad.MCMemberRecord {
	r := s.broadcast(host)
	r.MGID, r.MLID = mad.NewGID(0xff12601bffff0000, 0x1ff000000|address), 0
	return r
}

func (s *subnet) aliasRecord(host int, guid mad.GUID) *mad.GUIDInfoRecord {
	return &mad.GUIDInfoRecord{LID: s.host(host).LID, GUIDs: mad.GUIDBlock{1: guid}}
}

func TestJoinIsIdempotentAndStatesAddUp(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	r := &mad.MCMemberRecord{MGID: s.broadcast(1).MGID, PortGID: s.gid(1), PKey: mad.DefaultPKey, JoinState: mad.JoinFull}
	for range 2 {
		got := must(s, 1, 1, mad.Set, r, ipoibJoin)[0]
		if got.MGID.String() != "ff12:401b:ffff::ffff:ffff" || got.MLID != 0xc000 || got.QKey != 0xb1b || got.Scope != 2 || len(s.log) != 1 {
			t.Fatalf("got %+v, and events %v", got, s.log)
		}
	}
	r.JoinState = mad.JoinSendOnly
	must(s, 1, 1, mad.Set, r, ipoibJoin)
	r.JoinState = mad.JoinFull
	if got := must(s, 1, 1, mad.Delete, r, ipoibLeave)[0]; got.JoinState != mad.JoinSendOnly || s.Group(r.MGID) == nil {
		t.Errorf("the port is left as %v", got.JoinState)
	}
	refused(s, mad.StatusRequestInvalid, 1, mad.Delete, r, ipoibLeave)
}

func TestGroupLastsWhileAFullMemberDoes(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	founder, sender := s.solicited(1, 1), s.solicited(2, 1)
	founder.JoinState, sender.JoinState = mad.JoinSendOnlyFull, mad.JoinSendOnly
	refused(s, mad.StatusRequestInvalid, 2, mad.Set, sender, ipoibCreate)
	refused(s, mad.StatusInsufficientComponents, 1, mad.Set, founder, ipoibJoin)
	must(s, 1, 1, mad.Set, founder, ipoibCreate)
	must(s, 1, 2, mad.Set, sender, ipoibJoin)
	before := s.Snapshot()
	must(s, 1, 1, mad.Delete, founder, ipoibLeave)
	if s.Group(founder.MGID) != nil || len(s.Clients()) > 0 {
		t.Error("the group outlived its full member")
	}
	if len(before.Group(founder.MGID).Members()) != 2 || len(before.Clients()) != 2 {
		t.Error("a snapshot changed")
	}
}

func TestSolicitedNodeGroupsShareAnMLID(t *testing.T) {
	s := newSubnet(t, "ft2:8", 0)
	for i := range 20_000 {
		host := i % len(s.hosts)
		if got := must(s, 1, host, mad.Set, s.solicited(host, mad.GUID(i)), ipoibCreate)[0]; got.MLID != 0xc001 {
			t.Fatalf("group %d has MLID %#x", i, got.MLID)
		}
	}
}

func TestRefusalNamesBothValues(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	s.retrain(s.hosts[1], events.Signal{Width: mad.Width1x, Speed: mad.SDR, MTU: mad.MTU4096})
	s.log = nil
	for range 10 {
		refused(s, mad.StatusRequestInvalid, 1, mad.Set, s.broadcast(1), ipoibJoin)
	}
	text := s.log[0].String()
	if len(s.log) != 2 || !strings.Contains(text, s.Ref(s.hosts[1]).String()) || !strings.HasSuffix(text, "its rate is 2.5 Gb/s, and the group's is 10 Gb/s") {
		t.Errorf("got %v", s.log)
	}
	s.partition(2, 0x8001)
	refused(s, mad.StatusRequestInvalid, 2, mad.Set, s.broadcast(2), ipoibJoin)
}

func TestNoneActsForAnother(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	service := &mad.ServiceRecord{ID: 1, GID: s.gid(2)}
	requests := map[mad.Record]mad.Mask{s.broadcast(2): ipoibJoin, service: mad.ServiceID | mad.ServiceGID, s.aliasRecord(2, 0): aliasMask}
	for r, mask := range requests {
		for _, s.key = range []mad.Key{0, PublicKey} {
			refused(s, mad.StatusDenied, 1, mad.Set, r, mask)
			must(s, 1, 2, mad.Set, r, mask)
			refused(s, mad.StatusDenied, 1, mad.Delete, r, mask)
		}
	}
	s.admin, s.key = New(s, Options{Key: 42}), 42
	for r, mask := range requests {
		must(s, 1, 1, mad.Delete, r, mask)
	}

	// A nameless group for a peer counts against its founder, and goes with it.
	s.key = 0
	r := s.broadcast(2)
	r.MGID = mad.GID{}
	r.MGID = must(s, 1, 1, mad.Set, r, ipoibCreate)[0].MGID
	refused(s, mad.StatusDenied, 3, mad.Delete, r, ipoibLeave)
	if s.admin.Evict(s.Fabric, s.host(1).GUID); len(s.Clients()) > 0 {
		t.Errorf("ports %v still have something", s.Clients())
	}
}

func TestQuotas(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	s.admin = New(s, Options{MaxGroups: 20, MaxServices: 20, MaxSubscriptions: 20})
	for mask, record := range map[mad.Mask]func(host, i int) mad.Record{
		ipoibCreate:                    func(host, i int) mad.Record { return s.solicited(host, mad.GUID(i)) },
		mad.ServiceID | mad.ServiceGID: func(host, i int) mad.Record { return &mad.ServiceRecord{ID: uint64(i), GID: s.gid(host)} },
		0:                              func(_, i int) mad.Record { return &mad.InformInfo{Subscribe: 1, Number: mad.TrapNumber(i)} },
	} {
		s.now = s.now.Add(time.Second)
		for i := range 20 {
			must(s, 1, 1, mad.Set, record(1, i), mask)
		}
		refused(s, mad.StatusNoResources, 1, mad.Set, record(1, 20), mask)
		must(s, 1, 2, mad.Set, record(2, 20), mask)
		for range 20 {
			must(s, 1, 1, mad.Set, record(1, 0), mask)
		}
		refused(s, errSilent, 1, mad.Set, record(1, 0), mask)
	}
}

func TestServiceKeysAndLeases(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	key := mad.ServiceKey([]byte("sixteen byte key"))
	r := &mad.ServiceRecord{ID: 1, GID: s.gid(1), Lease: 10, Key: key, Name: mad.NewName("nfs"), Data32: [4]uint32{3: 7}}
	const all = mad.ServiceID | mad.ServiceGID | mad.ServiceLease | mad.ServiceKeyed | mad.ServiceName
	must(s, 1, 1, mad.Set, r, all)
	if e := s.log[0].(*events.ServiceRegistered); bytes.Contains(append(e.Record, e.KeyDigest...), key[:]) {
		t.Error("the key is in the event")
	}
	if got := must(s, 1, 2, mad.Get, r, all)[0]; got.Key != (mad.ServiceKey{}) || got.Data32 != r.Data32 {
		t.Errorf("got %+v", got)
	}
	r.Key[0]++
	refused(s, mad.StatusNoRecords, 2, mad.Get, r, all)
	refused(s, mad.StatusDenied, 1, mad.Set, r, all)
	if next := s.admin.Expire(s.Fabric); next.Sub(s.now) != 10*time.Second {
		t.Errorf("the lease ends at %v", next)
	}
	s.now = s.now.Add(10 * time.Second)
	s.admin.Expire(s.Fabric)
	must(s, 0, 2, mad.GetTable, r, 0)
}

func TestAliases(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	alias := must(s, 1, 1, mad.Set, s.aliasRecord(1, 0), aliasMask)[0].GUIDs[1]
	for _, taken := range []mad.GUID{alias, s.host(3).GUID} {
		if got := must(s, 1, 2, mad.Set, s.aliasRecord(2, taken), aliasMask)[0].GUIDs; got != (mad.GUIDBlock{s.host(2).GUID}) {
			t.Errorf("a second claim to %v gives %v", taken, got)
		}
	}
	path, member := s.pathRecord(2, 1), s.broadcast(1)
	path.DGID, member.PortGID = mad.NewGID(mad.DefaultPrefix, alias), mad.NewGID(mad.DefaultPrefix, alias)
	if got := must(s, 1, 2, mad.Get, path, ipoibPath)[0]; got.DLID != s.host(1).LID || got.DGID != path.DGID {
		t.Errorf("got %+v", got)
	}
	must(s, 1, 1, mad.Set, member, ipoibJoin)
	must(s, 1, 1, mad.Delete, s.aliasRecord(1, 0), aliasMask)
	refused(s, mad.StatusNoRecords, 2, mad.Get, path, ipoibPath)
	if len(s.Clients()) > 0 {
		t.Error("a membership outlived its alias")
	}
	if again := must(s, 1, 1, mad.Set, s.aliasRecord(1, 0), aliasMask)[0].GUIDs[1]; again != alias {
		t.Errorf("the port had %v, and now gets %v", alias, again)
	}
	refused(s, mad.StatusNoRecords, 1, mad.Set, &mad.GUIDInfoRecord{LID: s.host(1).LID, Block: 2}, aliasMask)
}

func TestWhoHearsOfWhat(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	s.partition(1, 0x7fff)
	s.partition(2, 0x7fff)
	everything := &mad.InformInfo{
		FirstLID: mad.PermissiveLID, Generic: 1, Subscribe: 1, Type: mad.AnyNoticeType, Number: mad.AnyTrap, Producer: mad.AnyProducer,
	}
	must(s, 1, 1, mad.Set, everything, 0)
	must(s, 1, 1, mad.Set, &mad.InformInfo{FirstLID: mad.PermissiveLID, Generic: 1, Subscribe: 1, Type: 3, Number: 64, Producer: 4}, 0)
	s.key = PublicKey
	must(s, 1, 3, mad.Set, everything, 0) // the public key earns nothing here,
	must(s, 1, 0, mad.Set, everything, 0) // but on the manager's port it does
	badKey := mad.Notice{Generic: true, Number: mad.TrapBadMKey, IssuerLID: s.host(4).LID}
	copy(badKey.Data[16:], "thekey!!")
	for name, c := range map[string]struct {
		notice *Notice
		want   int
	}{
		"a full member":    {PortNotice(s.Fabric, mad.TrapPortInService, s.host(4), s.host(4).GUID), 3},
		"a limited member": {PortNotice(s.Fabric, mad.TrapPortInService, s.host(2), s.host(2).GUID), 2},
		"a wrong M_Key":    {DeviceNotice(s.Fabric, badKey), 1},
	} {
		owed := c.notice.Recipients(s.Fabric)
		if len(owed) != c.want {
			t.Fatalf("%d hear of %s, want %d", len(owed), name, c.want)
		}
		if report, _ := c.notice.Report(s.Fabric, owed[0], 1); report.QP != 7 || bytes.Contains(report.MAD, []byte("thekey")) {
			t.Errorf("the report of %s is %v", name, report)
		}
	}
	if DeviceNotice(s.Fabric, mad.Notice{Generic: true, Number: mad.TrapPortOutOfService, IssuerLID: s.host(4).LID}) != nil {
		t.Error("a host may forge trap 65")
	}
}

func TestRegistrationsSurviveACheckpoint(t *testing.T) {
	s := newSubnet(t, "ft2:4", 0)
	must(s, 1, 1, mad.Set, s.solicited(1, 1), ipoibCreate)
	must(s, 1, 1, mad.Set, s.aliasRecord(1, 0), aliasMask)
	must(s, 1, 1, mad.Set, &mad.InformInfo{Subscribe: 1}, 0)
	must(s, 1, 1, mad.Set, &mad.ServiceRecord{GID: s.gid(1), Name: mad.Name{0xff, 1}}, mad.ServiceID|mad.ServiceGID)
	rebuilt := *s
	rebuilt.Fabric = fabric.New()
	for _, body := range s.Checkpoint() {
		var e events.Event
		if text, err := json.Marshal(events.Event{Body: body}); err != nil || json.Unmarshal(text, &e) != nil {
			t.Fatalf("%v does not survive JSON", body)
		}
		rebuilt.Record(e.Body)
	}
	rebuilt.hosts = []fabric.End{rebuilt.ByPortGUID(s.host(0).GUID)}
	s.key, rebuilt.key = PublicKey, PublicKey
	for _, r := range []mad.Record{&mad.MCMemberRecord{}, &mad.GUIDInfoRecord{}, &mad.InformInfoRecord{}, &mad.ServiceRecord{}} {
		want, _ := ask(s, 0, mad.GetTable, r, 0)
		if got, _ := ask(&rebuilt, 0, mad.GetTable, r, 0); len(want) == 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
