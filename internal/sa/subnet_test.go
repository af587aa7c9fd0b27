package sa

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	ipoibPath   = mad.Mask(0x340c)
	ipoibJoin   = mad.Mask(0x10083)
	ipoibCreate = mad.Mask(0x173f7)
	ipoibLeave  = mad.Mask(0x10003)

	deviceKey mad.Key = 0x1122334455667788
)

var errSilent = errors.New("no answer")

// subnet is a routed fabric with an administrator on host 0.
type subnet struct {
	testing.TB
	*fabric.Fabric
	admin     *Admin
	hosts     []fabric.End
	log       []events.Body
	rand      *rand.Rand
	now       time.Time
	key       mad.Key // that requests present
	modifier  uint32  // of requests
	rerouting bool
}

func (s *subnet) Rerouting() bool  { return s.rerouting }
func (s *subnet) Now() time.Time   { return s.now }
func (s *subnet) Rand() *rand.Rand { return s.rand }

func (s *subnet) Record(body events.Body) {
	if s.log = append(s.log, body); s.Add(body) != nil {
		s.Fatalf("the model refuses: %v", body)
	}
}

func (s *subnet) Cached(r Reading) []byte {
	if r.Attribute != mad.AttrPortInfo {
		return nil
	}
	data := make([]byte, mad.DataSize)
	info := mad.PortInfo{MKey: deviceKey, GUIDCap: 12, Capabilities: s.ByGUID(r.Node).Ports[uint8(r.Modifier)].Capabilities}
	info.Encode(data)
	return data
}

func newSubnet(t testing.TB, spec string, lmc mad.LMC) *subnet {
	f, err := shapes.Generate(spec)
	if err != nil {
		t.Fatal(err)
	}
	return subnetOf(t, f, lmc)
}

func subnetOf(t testing.TB, f *fabric.Fabric, lmc mad.LMC) *subnet {
	s := &subnet{TB: t, Fabric: f.Fork(), rand: rand.New(rand.NewPCG(1, 2)), now: time.Unix(1e9, 0)}
	lid := mad.LID(0)
	for _, n := range f.Sorted() {
		active := &events.PortsActivated{OnNode: events.OnNode{Node: n.Ref()}}
		for num := range n.Links() {
			active.Ports = append(active.Ports, int(num))
		}
		s.Record(active)
		for num, p := range n.EndPorts() {
			lid += lmc.Count()
			s.Record(&events.LIDAssigned{OnPort: events.OnPort{Port: n.PortRef(num)}, PortGUID: p.GUID, LID: lid, LMC: lmc})
			if !n.IsSwitch() {
				s.hosts = append(s.hosts, n.End(num))
			}
		}
	}
	routed, _, err := routing.Apply(s.Snapshot(), routing.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s.Fabric, s.admin = routed.Fork(), New(s, Options{})
	s.Record(&events.SubnetClaimed{PortGUID: s.host(0).GUID, Prefix: mad.DefaultPrefix})
	if _, err := s.admin.Govern(s.Fabric, s.admin.options.policy, 0); err != nil {
		t.Fatal(err)
	}
	s.log = nil
	return s
}

func (s *subnet) host(i int) *fabric.Port { return s.Port(s.hosts[i]) }

func (s *subnet) gid(i int) mad.GID { return mad.NewGID(mad.DefaultPrefix, s.host(i).GUID) }

func (s *subnet) describe(i int, change func(*events.PortDescribed)) {
	e := s.Node(s.hosts[i].Node).Describe(s.hosts[i].Port)
	change(e)
	s.Record(e)
}

func (s *subnet) partition(i int, keys ...mad.PKey) {
	s.describe(i, func(e *events.PortDescribed) { e.PKeys = keys })
}

// retrain gives the link at an end another signal.
func (s *subnet) retrain(at fabric.End, signal events.Signal) {
	link := events.OnLink{A: s.Ref(at), B: s.Ref(s.Port(at).Peer)}
	s.Record(&events.LinkDown{OnLink: link})
	s.Record(&events.LinkUp{OnLink: link, Signal: signal})
	for _, p := range []events.Port{link.A, link.B} {
		s.Record(&events.PortsActivated{OnNode: events.OnNode{Node: p.Node}, Ports: []int{int(p.Num)}})
	}
}

func (s *subnet) pathRecord(from, to int) *mad.PathRecord {
	return &mad.PathRecord{
		SGID: s.gid(from), DGID: s.gid(to), SLID: s.host(from).LID, DLID: s.host(to).LID,
		PathTraits: mad.PathTraits{PKey: mad.DefaultPKey, NumbPath: 1},
	}
}

// exchange takes a request to its end, as the manager would.
func (s *subnet) exchange(from int, request []byte) []byte {
	reply, later := s.admin.Handle(s.Fabric, transport.Packet{Address: transport.Address{LID: s.host(from).LID, QP: 7}, MAD: request})
	for later != nil {
		reply, missing := later.Run(s.Fabric)
		if len(missing) == 0 {
			return reply
		}
		for _, r := range missing {
			later.Supply(r, append(s.Cached(r), make([]byte, mad.DataSize)...))
		}
	}
	return reply
}

func ask[R mad.Record](s *subnet, from int, method mad.Method, r R, mask mad.Mask) (records []R, err error) {
	request := mad.NewSARequest(method, r, mask, s.modifier)
	binary.BigEndian.PutUint64(request[36:], uint64(s.key))
	reply := s.exchange(from, request)
	if reply == nil {
		return nil, errSilent
	}
	all, err := mad.RecordTypeOf(r).Records(reply)
	for _, r := range all {
		records = append(records, r.(R))
	}
	return records, err
}

// must asks, and fails the test unless count records come back.
func must[R mad.Record](s *subnet, count, from int, method mad.Method, r R, mask mad.Mask) []R {
	s.Helper()
	records, err := ask(s, from, method, r, mask)
	if err != nil || len(records) != count {
		s.Fatalf("%T with mask %#x gives %d records and error %v, want %d", r, mask, len(records), err, count)
	}
	return records
}

// refused asks, and fails the test unless that gives the error and changes nothing.
func refused(s *subnet, want error, from int, method mad.Method, r mad.Record, mask mad.Mask) {
	s.Helper()
	before := len(s.log)
	if _, err := ask(s, from, method, r, mask); !errors.Is(err, want) {
		s.Fatalf("%T with mask %#x gives error %v, want %v", r, mask, err, want)
	}
	for _, body := range s.log[before:] {
		if _, ok := body.(*events.JoinRefused); !ok {
			s.Fatalf("a refused request had an effect: %v", body)
		}
	}
}
