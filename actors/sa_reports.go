package actors

import (
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/sa"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	reportTries = 4
	reportWait  = time.Second

	// Each tick matches notices to subscriptions and sends reports, this many at most.
	reportTick     = time.Millisecond
	reportsPerTick = 64

	// Past these bounds, the newest are dropped and counted.
	maxNotices     = 1 << 16
	maxReportsEach = 1 << 12
	maxReports     = 1 << 20
)

// reports tells subscribers of notices: each in order, one at a time, and with no regard to a silent other.
type reports struct {
	*administrator
	notices     []*sa.Notice
	subscribers map[subscriberID]*subscriber // those that are owed something
	ready       []*subscriber                // those of them with no report under way
	sent        map[uint32]*subscriber       // the others, by transaction ID
	owed        int
	tid         uint32
	tick        *loop.Timer
}

type subscriberID struct {
	port mad.GUID
	qp   uint32
}

type subscriber struct {
	id    subscriberID
	owed  []*report
	tries int // of the first
	lid   mad.LID
	retry *loop.Timer
}

type report struct {
	*sa.Notice
	subscription *events.Subscription
}

func (r *reports) wanted() bool { return r.model.Subscribers() > 0 && r.model.Manager.Claimed != nil }

func (r *reports) service(number mad.TrapNumber, p *fabric.Port, guid mad.GUID) {
	if r.wanted() {
		r.add(sa.PortNotice(r.model, number, p, guid))
	}
}

func (r *reports) group(number mad.TrapNumber, g *events.Group) {
	if r.wanted() {
		r.add(sa.GroupNotice(r.model, number, g))
	}
}

func (r *reports) forward(trap mad.Notice, issuer mad.LID) {
	if trap.IssuerLID = issuer; r.wanted() {
		r.add(sa.DeviceNotice(r.model, trap))
	}
}

func (r *reports) add(n *sa.Notice) {
	if len(r.notices) == maxNotices {
		r.stats.ReportsDropped++
	} else if n != nil {
		r.notices = append(r.notices, n)
		r.wake()
	}
}

func (r *reports) wake() {
	if !r.tick.Pending() && len(r.notices)+len(r.ready) > 0 && !r.stopped {
		r.tick = r.loop.After(reportTick, func() {
			for looked := 0; len(r.notices) > 0 && looked < reportsPerTick; looked += 1 + r.model.Subscribers() {
				r.address(shift(&r.notices))
			}
			for sent := 0; len(r.ready) > 0 && sent < reportsPerTick; sent++ {
				r.send(shift(&r.ready))
			}
			r.wake()
		})
	}
}

func (r *reports) address(n *sa.Notice) {
	for _, subscription := range n.Recipients(r.model) {
		id := subscriberID{subscription.PortGUID, subscription.Info.QP}
		s := r.subscribers[id]
		if r.owed == maxReports || s != nil && len(s.owed) == maxReportsEach {
			r.stats.ReportsDropped++
			continue
		}
		if s == nil {
			s = &subscriber{id: id}
			r.subscribers[id], r.ready = s, append(r.ready, s)
		}
		s.owed = append(s.owed, &report{n, subscription})
		r.owed++
	}
}

// send gives each try its own transaction ID, since the kernel refuses one that is pending.
func (r *reports) send(s *subscriber) {
	r.tid++
	tid := r.tid
	packet, ok := s.owed[0].Report(r.model, s.owed[0].subscription, uint64(tid))
	if !ok || s.tries == reportTries || !r.mayWrite() {
		r.stats.ReportsDropped++
		r.next(s)
		return
	}
	r.stats.Reports++
	s.tries++
	s.lid, r.sent[tid], packet.Timeout = packet.LID, s, reportWait
	_ = r.port.Send(packet) // as good as lost on the wire
	s.retry = r.loop.After(reportWait, func() {
		delete(r.sent, tid)
		r.ready = append(r.ready, s)
		r.wake()
	})
}

func (r *reports) acknowledged(tid uint32, from mad.LID) {
	if s := r.sent[tid]; s != nil && r.model.ByLID(from) == r.model.ByLID(s.lid) {
		delete(r.sent, tid)
		s.retry.Stop()
		r.next(s)
		r.wake()
	}
}

func (r *reports) next(s *subscriber) {
	shift(&s.owed)
	if s.tries, r.owed = 0, r.owed-1; len(s.owed) == 0 {
		delete(r.subscribers, s.id)
	} else {
		r.ready = append(r.ready, s)
	}
}
