package actors

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/sa"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// Bounds on the queries that are not answered at once. Past the first two they go unanswered.
const (
	maxQueriesEach = 16
	maxQueries     = 1 << 14
	maxBegun       = 8 // these hold a snapshot, readings and a reply
	queryWorkers   = 2

	readingsAtOnce = 8   // SMPs under way for one query
	readingsInTurn = 512 // taken from the actors' caches before the loop may do something else
)

// queries runs long queries off the loop. Requesters take turns, with one query each.
type queries struct {
	*administrator
	waiting map[fabric.End][]*query // by requester, whichever of its LIDs it uses; the first may have begun
	fresh   []*query                // first in their lines, and not begun
	resumed []*query                // begun, and supplied with readings

	count, begun, working int
}

type query struct {
	*sa.Query
	requester fabric.End
	snapshot  *fabric.Fabric
	missing   []sa.Reading
	singly    map[mad.GUID]bool // nodes that have refused an Aggregate
	reading   int
	failed    bool
	arrived   time.Time
}

func (s *queries) add(request *sa.Query) {
	requester := s.model.ByLID(request.From.LID)
	line := s.waiting[requester]
	repeat := slices.ContainsFunc(line, func(q *query) bool { return q.TID() == request.TID() && q.From == request.From })
	if repeat || len(line) == maxQueriesEach || s.count == maxQueries {
		s.stats.Unanswered++
		return
	}
	q := &query{Query: request, requester: requester, arrived: s.loop.Now()}
	s.count++
	if s.waiting[q.requester] = append(line, q); len(line) == 0 {
		s.fresh = append(s.fresh, q)
		s.work()
	}
}

func (s *queries) work() {
	for s.working < queryWorkers && !s.stopped {
		var q *query
		switch {
		case len(s.resumed) > 0:
			q = shift(&s.resumed)
		case len(s.fresh) > 0 && s.begun < maxBegun:
			q = shift(&s.fresh)
			q.snapshot = s.model.Snapshot()
			q.singly = map[mad.GUID]bool{}
			s.begun++
		default:
			return
		}
		s.working++
		var reply []byte
		s.loop.Go(func() { reply, q.missing = q.Run(q.snapshot) }, func() {
			if s.working--; len(q.missing) == 0 {
				s.finish(q, reply)
			} else {
				s.gather(q)
			}
			s.work()
		})
	}
}

// shift takes the first item off a queue.
func shift[T any](queue *[]*T) *T {
	first := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	return first
}

func (s *queries) finish(q *query, reply []byte) {
	s.reply(q.From, reply)
	s.stats.Latency.add(s.loop.Now().Sub(q.arrived))
	s.count, s.begun = s.count-1, s.begun-1
	line := s.waiting[q.requester]
	if shift(&line); len(line) == 0 {
		delete(s.waiting, q.requester)
	} else {
		s.waiting[q.requester], s.fresh = line, append(s.fresh, line[0])
	}
}

// gather supplies a query with its readings, and then has it run again.
func (s *queries) gather(q *query) {
	for turn := 0; len(q.missing) > 0 && q.reading < readingsAtOnce && !q.failed; turn++ {
		if turn == readingsInTurn {
			q.reading++
			s.loop.After(0, func() { q.reading--; s.gather(q) })
			return
		}
		s.read(q)
	}
	switch {
	case q.reading > 0:
		return
	case q.failed:
		s.finish(q, q.Refuse())
	default:
		s.resumed = append(s.resumed, q)
	}
	s.work()
}

// read supplies the first of the missing readings, or asks for it along with those that fit in the same SMP.
// It goes round the device's actor, whose jobs must not wait for a host's curiosity.
func (s *queries) read(q *query) {
	r := q.missing[0]
	dev := s.discovery.devices[r.Node]
	if data := s.Cached(r); data != nil || dev == nil || int(r.Port) >= len(dev.sockets) || dev.agent(r.Port) == nil || r.Attribute == mad.AttrPortInfo {
		q.Supply(r, data)
		q.missing = q.missing[1:]
		return
	}
	request := &dispatch.Request{Device: dev.agent(r.Port), Method: mad.Get, Attribute: r.Attribute, Modifier: r.Modifier, Priority: dispatch.Background}
	count := 1
	if s.wire() == mad.OmniPath && !q.singly[r.Node] {
		if data, n := aggregate(q.missing); n > 1 {
			request.Attribute, request.Modifier, request.Data, count = mad.AttrAggregate, uint32(n), data, n
		}
	}
	asked := q.missing[:count]
	request.Done = func(data []byte, err error) {
		q.take(asked, bytes.Clone(data), err)
		q.reading--
		s.gather(q)
	}
	q.missing = q.missing[count:]
	q.reading++
	s.dispatcher.Submit(request)
}

// aggregate asks for as many of the first readings as are of one attribute and one agent, and fit in an SMP.
func aggregate(readings []sa.Reading) (data []byte, count int) {
	first := readings[0]
	size := mad.STLDataSize(first.Attribute, first.Modifier)
	room := mad.OmniPath.DataRoom(mad.ClassSubnDirected) / (mad.SegmentHeaderSize + size)
	for _, r := range readings[:min(len(readings), room)] {
		if r.Node != first.Node || r.Port != first.Port || r.Attribute != first.Attribute {
			break
		}
		data, _ = mad.AppendSegment(data, r.Attribute, r.Modifier, size)
		count++
	}
	return data, count
}

// take supplies the query with the answer to one SMP. What an Aggregate left out is asked for again, singly.
func (q *query) take(asked []sa.Reading, data []byte, err error) {
	// A table with records missing would mislead. A manager that is silent, though, is no manager.
	_, refused := errors.AsType[mad.Status](err)
	q.failed = q.failed || err != nil && !refused && asked[0].Attribute != mad.AttrSMInfo
	if len(asked) == 1 {
		q.Supply(asked[0], data)
		return
	}
	for segment := range mad.Segments(data, uint32(len(asked))) {
		if segment.Failed() || segment.Attribute() != asked[0].Attribute || segment.Modifier() != asked[0].Modifier {
			break
		}
		q.Supply(asked[0], segment.Data())
		asked = asked[1:]
	}
	if len(asked) > 0 {
		q.singly[asked[0].Node], q.missing = true, append(q.missing, asked...)
	}
}
