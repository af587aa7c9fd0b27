package sa_test

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

const joinMask = mad.MemberMGID | mad.MemberPortGID | mad.MemberPKey | mad.MemberJoinState

var broadcast = mad.NewGID(0xff12401bffff0000, 0xffffffff)

// live is a real manager on a simulated fabric, with a client on every host.
type live struct {
	testing.TB
	loop    *loop.Loop
	sim     *sim.Fabric
	port    *sim.Port
	log     actors.Log
	manager *actors.Manager
	hosts   []*host
	kinds   map[events.Kind]int
	used    map[fabric.End]bool
	virtual bool
	routing routing.Options
}

type host struct {
	*sim.Port
	at      events.Port
	guid    mad.GUID
	replies [][]byte
	reports []mad.Notice
	deaf    int          // reports to ignore
	heard   func([]byte) // takes the replies, if set
}

func (h *host) Fail(error) {}

func (h *host) Receive(p transport.Packet) {
	var header mad.SAHeader
	switch _ = header.Decode(p.MAD); {
	case p.Undelivered:
	case header.Method != mad.Report && h.heard != nil:
		h.heard(p.MAD)
	case header.Method != mad.Report:
		h.replies = append(h.replies, append([]byte(nil), p.MAD...))
	case h.deaf > 0:
		h.deaf--
	default:
		h.reports = append(h.reports, mad.Notice{})
		h.reports[len(h.reports)-1].Decode(p.MAD[mad.SAHeaderSize:])
		header.Header = header.Response(mad.StatusOK)
		reply := make([]byte, mad.Size)
		header.Encode(reply)
		_ = h.Send(transport.Packet{Address: p.Address, MAD: reply})
	}
}

func (h *host) gid() mad.GID { return mad.NewGID(mad.DefaultPrefix, h.guid) }

func (h *host) send(method mad.Method, r mad.Record, mask mad.Mask, tid int) {
	b := mad.NewSARequest(method, r, mask, 0)
	binary.BigEndian.PutUint64(b[8:], uint64(tid))
	to := transport.Address{LID: h.PortInfo().MasterSMLID, QP: 1, QKey: transport.GSIQKey}
	_ = h.Send(transport.Packet{Address: to, MAD: b, Timeout: time.Minute})
}

func (h *host) join() {
	h.send(mad.Set, &mad.MCMemberRecord{MGID: broadcast, PortGID: h.gid(), PKey: mad.DefaultPKey, JoinState: mad.JoinFull}, joinMask, 1)
}

func newLive(t testing.TB, spec string, virtual bool) *live {
	model, err := shapes.Generate(spec)
	if err != nil {
		t.Fatal(err)
	}
	l := &live{TB: t, loop: loop.New(1), log: actors.NoLog(), kinds: map[events.Kind]int{}, used: map[fabric.End]bool{}, virtual: virtual}
	if virtual {
		l.loop = loop.NewVirtual(1)
	}
	t.Cleanup(l.loop.Close)
	l.loop.Do(func() {
		l.sim = sim.New(l.loop, model, sim.Options{})
		for _, n := range model.Sorted() {
			if !n.IsSwitch() {
				h := &host{at: n.PortRef(1), guid: n.Ports[1].GUID}
				h.Port, err = l.sim.AttachAt(n.GUID, 1)
				l.check(err)
				h.Listen(h)
				l.hosts = append(l.hosts, h)
			}
		}
	})
	l.start()
	return l
}

func (l *live) check(err error) {
	if l.Helper(); err != nil {
		l.Fatal(err)
	}
}

func (l *live) start() {
	l.launch()
	l.until(func() bool { return l.model().Manager.Up != nil && l.manager.Idle() })
}

// launch runs a manager on the log so far, in place of any other.
func (l *live) launch() {
	l.loop.Do(func() {
		if l.port != nil {
			l.manager.Stop(nil)
			l.port.Close()
		}
		var err error
		l.port, err = l.sim.AttachAt(l.hosts[0].at.GUID, 1)
		l.check(err)
		l.manager, err = actors.New(l.loop, l.port, l.log, actors.Config{
			Recorded: func(e events.Event) { l.kinds[e.Body.Kind()]++ },
			Stopped:  l.check,
			Routing:  l.routing,
		})
		l.check(err)
		l.manager.Start()
	})
}

func (l *live) model() *fabric.Fabric { return l.log.Fabric() }

func (l *live) until(done func() bool) {
	l.Helper()
	if l.virtual {
		if !l.loop.RunUntil(time.Minute, done) {
			l.Fatalf("it never came to pass: %+v", l.manager.Status())
		}
		return
	}
	over := make(chan struct{})
	var poll func()
	poll = func() {
		if done() {
			close(over)
		} else {
			l.loop.After(200*time.Microsecond, poll)
		}
	}
	l.loop.Do(poll)
	<-over
}

// do causes something, and lets all that follows happen.
func (l *live) do(cause func()) {
	l.Helper()
	l.loop.Do(cause)
	l.loop.RunFor(10 * time.Second)
	if v := l.sim.Violations(); len(v) > 0 || !l.manager.Idle() {
		l.Fatalf("violations: %v; status: %+v", v, l.manager.Status())
	}
}

func (l *live) joinAll() {
	for _, h := range l.hosts {
		h.join()
	}
}

// ask has a host make one request, and returns the records of its reply.
func (l *live) ask(h *host, method mad.Method, r mad.Record, mask mad.Mask) ([]mad.Record, error) {
	l.Helper()
	h.replies = nil
	l.loop.Do(func() { h.send(method, r, mask, 1) })
	l.until(func() bool { return len(h.replies) > 0 })
	return mad.RecordTypeOf(r).Records(h.replies[0])
}

// checkBroadcast requires a packet from the first member to reach each of the others once, and no one else.
func (l *live) checkBroadcast(members []*host) {
	l.Helper()
	copies, err := l.sim.Multicast(members[0].at.GUID, 1, mad.MinMulticastLID)
	l.check(err)
	for _, h := range members[1:] {
		if copies[h.guid] != 1 {
			l.Fatalf("%v gets %d copies", h.at, copies[h.guid])
		}
	}
	if len(copies) != len(members)-1 {
		l.Fatalf("%d ports get a copy, want %d", len(copies), len(members)-1)
	}
}

// trunk finds a link between switches that is on the broadcast tree, or is off it.
// It never picks one twice, which the manager would take for flapping.
func (l *live) trunk(on bool) events.Port {
	f := l.model()
	for _, n := range f.Sorted() {
		for num, p := range n.Links() {
			if n.IsSwitch() && f.Node(p.Peer.Node).IsSwitch() && n.MFT[mad.MinMulticastLID].Has(num) == on && !l.used[n.End(num)] {
				l.used[n.End(num)], l.used[p.Peer] = true, true
				return n.PortRef(num)
			}
		}
	}
	l.Fatal("there is no such link")
	return events.Port{}
}
