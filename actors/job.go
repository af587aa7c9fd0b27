package actors

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// An actor does one job at a time in each lane. So no reply about a port can
// overtake a later one, and a long write of tables never delays a look at the ports.
type laneID int

const (
	portsLane laneID = iota
	tablesLane
	multicastLane
	switchInfoLane
	cablesLane
	leaseLane
	laneCount
)

// pipelineDepth is how many requests a job keeps with the dispatcher while it
// goes through a list: enough to keep a device busy, and to keep the queue short.
const pipelineDepth = 2

// A job is a series of steps. Each sends requests, and the next starts when all
// of those are answered. The first failure ends the job.
type job struct {
	actor    *nodeActor
	lane     laneID
	priority dispatch.Priority
	finish   func(error)
	term     uint32 // the election's, when it was ordered

	steps    []func()
	open     []*dispatch.Request
	children int
	err      error
	ended    bool

	lists []list // that the present step goes through
	parts []part // of Omni-Path SMPs to come
}

type list struct {
	ask         func(int)
	next, count int
}

// start queues a job in its lane.
func (n *nodeActor) start(lane laneID, priority dispatch.Priority, first func(*job), finish func(error)) {
	j := &job{actor: n, lane: lane, priority: priority, finish: finish, term: n.manager.election.term}
	j.then(func() { first(j) })
	if n.lanes[lane] = append(n.lanes[lane], j); len(n.lanes[lane]) == 1 {
		j.advance()
	}
}

// then puts steps next in line.
func (j *job) then(steps ...func()) { j.steps = slices.Insert(j.steps, 0, steps...) }

// each calls ask for 0 to count-1, as fast as the requests that it makes are answered.
func (j *job) each(count int, ask func(int)) {
	if count > 0 {
		j.lists = append(j.lists, list{ask: ask, count: count})
	}
}

// pause makes this step last a while.
func (j *job) pause(d time.Duration) {
	j.children++
	j.actor.manager.loop.After(d, func() {
		defer j.actor.escalate()
		j.children--
		j.advance()
	})
}

// within makes part of this step a job of another lane.
func (j *job) within(lane laneID, first func(*job)) {
	j.children++
	j.actor.start(lane, j.priority, func(part *job) { part.term = j.term; first(part) }, func(err error) {
		j.children--
		j.fail(err)
		j.advance()
	})
}

// fail ends the job if err is not nil.
func (j *job) fail(err error) {
	if j.err == nil {
		j.err = err
	}
}

func (j *job) advance() {
	for !j.ended {
		switch {
		case j.err != nil:
			j.end()
		case len(j.open) >= pipelineDepth:
			return
		case len(j.lists) > 0 && len(j.parts) < maxParts:
			l := j.lists[0]
			if j.lists[0].next++; l.next+1 == l.count {
				j.lists = j.lists[1:]
			}
			l.ask(l.next)
		case len(j.parts) > 0:
			j.sendParts()
		case len(j.open) > 0 || j.children > 0:
			return
		case len(j.steps) > 0:
			step := j.steps[0]
			j.steps = j.steps[1:]
			step()
		default:
			j.end()
		}
	}
}

func (j *job) end() {
	j.ended = true
	for _, r := range j.open {
		j.actor.manager.dispatcher.Cancel(r)
	}
	lane := &j.actor.lanes[j.lane]
	*lane = slices.DeleteFunc(*lane, func(other *job) bool { return other == j })
	var next *job
	if len(*lane) > 0 {
		next = (*lane)[0]
	}
	if j.finish(j.err); next != nil {
		next.advance()
	}
}

// smp is a request to the job's device.
type smp struct {
	port      uint8 // which of an adapter's ports to reach it by
	attribute mad.Attribute
	modifier  uint32
	data      []byte // makes it a Set, unless it is bundled

	bundled, set bool

	// refused handles an error status, which otherwise fails the job.
	refused func(mad.Status)
}

func (s smp) writes() bool { return s.set || !s.bundled && s.data != nil }

// call is a request with its context. A large fabric takes millions, so they are used again.
type call struct {
	request dispatch.Request
	smp
	job *job
	use func(data []byte)
}

// maxSpareCalls bounds the calls that wait to be used again.
const maxSpareCalls = 256

func (m *Manager) newCall() *call {
	if last := len(m.spareCalls) - 1; last >= 0 {
		c := m.spareCalls[last]
		m.spareCalls = m.spareCalls[:last]
		return c
	}
	c := &call{}
	c.request.Done = c.done
	return c
}

// send makes a request, and passes the attribute in its reply to use.
func (j *job) send(s smp, use func(data []byte)) {
	if j.actor.manager.wire() == mad.OmniPath {
		j.gather(s, use)
	} else {
		j.submit(s, use)
	}
}

// confirm is send for an attribute that a Set's reply must repeat.
func (j *job) confirm(s smp, use func(data []byte)) {
	j.send(s, func(data []byte) {
		if use(data); !bytes.HasPrefix(data, s.data) {
			j.fail(&smpError{s.port, s.attribute, s.modifier, errIgnored})
		}
	})
}

func (j *job) submit(s smp, use func(data []byte)) {
	agent, m := j.actor.agent(s.port), j.actor.manager
	if agent == nil {
		j.fail(&smpError{s.port, s.attribute, s.modifier, errGone})
		return
	}
	c := m.newCall()
	c.smp, c.job, c.use = s, j, use
	r := &c.request
	r.Device, r.Method, r.Attribute, r.Modifier, r.Data, r.Priority = agent, mad.Get, s.attribute, s.modifier, s.data, j.priority
	if r.Term = j.term; s.writes() {
		r.Method = mad.Set
	}
	j.open = append(j.open, r)
	m.dispatcher.Submit(r)
}

func (c *call) done(data []byte, err error) {
	j, n, s, use := c.job, c.job.actor, c.smp, c.use
	if j.ended {
		return // it was cancelled, so the dispatcher may still hold it
	}
	defer n.escalate()
	j.open = slices.DeleteFunc(j.open, func(r *dispatch.Request) bool { return r == &c.request })
	if m := n.manager; len(m.spareCalls) < maxSpareCalls {
		m.spareCalls = append(m.spareCalls, c)
	}
	status, isStatus := err.(mad.Status) //nolint:errorlint // the dispatcher does not wrap
	switch {
	case err == nil:
		use(data)
	case isStatus && s.refused != nil:
		s.refused(status)
	default:
		j.fail(&smpError{s.port, s.attribute, s.modifier, n.blameKey(s, err)})
	}
	j.advance()
}

// smpError is a request that failed.
type smpError struct {
	port      uint8
	attribute mad.Attribute
	modifier  uint32
	err       error
}

func (e *smpError) Error() string {
	return fmt.Sprintf("%v (modifier %#x): %v", e.attribute, e.modifier, e.err)
}

func (e *smpError) Unwrap() error { return e.err }

// encoded returns an attribute as the data of a Set.
func encoded(encode func([]byte)) []byte { return sized(mad.DataSize, encode) }

// sized returns so many bytes of an attribute.
func sized(size int, encode func([]byte)) []byte {
	data := make([]byte, size)
	encode(data)
	return data
}
