// Package dispatch sends SMPs and GMPs at a pace that the fabric can take, retries them,
// and calls each one's callback exactly once. It lives on a loop.
package dispatch

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// Options are the dispatcher's bounds. Zero selects the default.
type Options struct {
	Window     int           // the most first tries under way; 32
	PerDevice  int           // the most requests under way to one device; 2
	MaxWaiting int           // the most requests waiting their turn; about a million
	FirstWait  time.Duration // try n waits n times this, give or take a fifth; 35 ms
	Allowance  time.Duration // for all tries of one request; 750 ms
	SweepLimit time.Duration // the time that a sweep may lose to requests that fail; 30 s
}

func (o Options) withDefaults() Options {
	return Options{
		Window:     min(cmp.Or(o.Window, 32), maxSlots),
		PerDevice:  cmp.Or(o.PerDevice, 2),
		MaxWaiting: cmp.Or(o.MaxWaiting, 1<<20),
		FirstWait:  cmp.Or(o.FirstWait, 35*time.Millisecond),
		Allowance:  cmp.Or(o.Allowance, 750*time.Millisecond),
		SweepLimit: cmp.Or(o.SweepLimit, 30*time.Second),
	}
}

// Stats counts the dispatcher's work.
type Stats struct {
	Sent     uint64 `json:"sent"` // retries included
	Sets     uint64 `json:"sets"`
	ByLID    uint64 `json:"by_lid"` // all the way, or up to the last switch
	Retries  uint64 `json:"retries"`
	Timeouts uint64 `json:"timeouts"`
	Strays   uint64 `json:"strays"`  // replies that were late or did not match
	Dropped  uint64 `json:"dropped"` // for want of room, here or in the port
	GMPs     uint64 `json:"gmps"`    // retries included; they are not among Sent, Sets, Retries or Timeouts
	InFlight int    `json:"in_flight"`
	Waiting  int    `json:"waiting"`
	Window   int    `json:"window"`
}

// Dispatcher sends requests through one port.
type Dispatcher struct {
	// Dialect is the format of what it sends. Change it only while nothing is under way.
	Dialect mad.Dialect

	// Source, if set, gives the port's LID while the forwarding tables can be relied on, and else zero.
	// The first try of a request that is no Repair then goes by them as far as it can: see Device.LID.
	Source func() mad.LID

	// Withhold, if set, is asked before each try. A request that it keeps back waits for Resume, and holds up no other.
	Withhold func(*Request) bool

	loop    *loop.Loop
	port    transport.Port
	options Options
	stats   Stats
	window  window
	closed  bool

	withheld queue

	queues [priorities]queue
	slots  [maxSlots]slot
	free   []int
	high   int // slots from here on have never been used

	alarm   *loop.Timer
	alarmAt time.Time

	lost      time.Duration // by this sweep
	lostUntil time.Time

	wire [mad.MaxSize]byte
}

// New returns a dispatcher. The port's receiver must pass it SMP replies through Receive.
func New(l *loop.Loop, port transport.Port, o Options) *Dispatcher {
	o = o.withDefaults()
	return &Dispatcher{loop: l, port: port, options: o, window: newWindow(o.Window)}
}

// Stats returns the counts so far.
func (d *Dispatcher) Stats() Stats {
	s := d.stats
	s.InFlight, s.Window = d.high-len(d.free), int(d.window.size)
	return s
}

// BeginSweep renews the time that may be lost to timeouts. As that time runs
// out, each request's allowance shrinks to a single try.
func (d *Dispatcher) BeginSweep() { d.lost = 0 }

// Submit queues a request.
func (d *Dispatcher) Submit(r *Request) {
	if d.stats.Waiting >= d.options.MaxWaiting {
		d.stats.Dropped++
		d.failSoon(r, ErrQueueFull)
		return
	}
	d.stats.Waiting++
	r.state = waiting
	d.queues[r.Priority].push(r)
	d.pump()
}

// Cancel ends a request early, unless it has ended; it cannot be submitted again. A cancelled Set may have landed.
func (d *Dispatcher) Cancel(r *Request) {
	switch r.state {
	case idle, cancelled:
		return
	case flying:
		d.release(slices.IndexFunc(d.slots[:d.high], func(s slot) bool { return s.request == r }))
	case admitted:
		d.vacate(r.Device)
		fallthrough
	case waiting:
		d.stats.Waiting--
	}
	r.state = cancelled
	d.failSoon(r, ErrCancelled)
	d.pump()
}

// Close cancels every request, now and to come.
func (d *Dispatcher) Close() {
	d.closed = true
	for i := range d.high {
		if d.slots[i].request != nil {
			d.failSoon(d.release(i), ErrCancelled)
		}
	}
	d.Resume()
}

// Resume queues again the requests that were withheld, each with a fresh allowance.
func (d *Dispatcher) Resume() {
	for r := d.withheld.pop(); r != nil; r = d.withheld.pop() {
		d.queues[r.Priority].push(r)
	}
	d.pump()
}

// Redirect sends again, with a fresh allowance, each request whose device has a new route.
func (d *Dispatcher) Redirect() {
	var room [mad.MaxHops]byte
	for i := range d.high {
		if s := &d.slots[i]; s.request != nil {
			if path, _ := s.request.Device.path(&room); !bytes.Equal(path, s.path) || s.tries == 1 && s.shortcut != d.shortcut(s.request) {
				d.launch(i)
			}
		}
	}
}

func (d *Dispatcher) failSoon(r *Request, err error) { d.loop.Soon(func() { r.Done(nil, err) }) }

// pump sends as many waiting requests as the bounds allow.
func (d *Dispatcher) pump() {
	for d.window.open() && (len(d.free) > 0 || d.high < maxSlots) {
		r := d.nextRequest()
		if r == nil {
			return
		}
		i := d.high
		if last := len(d.free) - 1; last >= 0 {
			i, d.free = d.free[last], d.free[:last]
		} else {
			d.high++
		}
		d.stats.Waiting--
		if r.state, d.slots[i].request = flying, r; r.isSMP() {
			d.window.used++
			d.slots[i].inWindow = true
		}
		d.launch(i)
	}
}

// nextRequest finds the most urgent request whose device has room, parking those whose device has none.
func (d *Dispatcher) nextRequest() *Request {
	for p := range d.queues {
		for r := d.queues[p].pop(); r != nil; r = d.queues[p].pop() {
			switch {
			case r.state == admitted:
				return r
			case r.Device.busy < d.options.PerDevice:
				r.Device.busy++
				return r
			}
			r.Device.parked[p].push(r)
		}
	}
	return nil
}

// vacate hands a place at a device to the most urgent request parked there.
func (d *Dispatcher) vacate(device *Device) {
	for p := range device.parked {
		if r := device.parked[p].pop(); r != nil {
			r.state = admitted
			d.queues[p].push(r)
			return
		}
	}
	device.busy--
}

// launch starts a slot's request on its first try.
func (d *Dispatcher) launch(i int) {
	s, now := &d.slots[i], d.loop.Now()
	var err error
	if s.path, err = s.request.Device.path(&s.room); d.closed {
		err = ErrCancelled
	}
	if err != nil {
		d.failSoon(d.release(i), err)
		return
	}
	left := 1 - float64(d.lost)/float64(d.options.SweepLimit)
	allowance := max(time.Duration(left*float64(d.options.Allowance)), d.options.FirstWait) * time.Duration(s.request.Device.keyCount())
	s.shortcut = d.shortcut(s.request)
	s.serial, s.tries, s.started, s.giveUpAt = s.serial+1, 0, now, now.Add(allowance)
	d.try(i, now)
}

// try sends a slot's request. Each try has its own transaction ID, so that the
// kernel refuses none as a duplicate, and a late answer to any of them counts.
func (d *Dispatcher) try(i int, now time.Time) {
	s := &d.slots[i]
	if r := s.request; d.Withhold != nil && d.Withhold(r) {
		d.withheld.push(d.release(i))
		r.state = waiting
		d.stats.Waiting++
		return
	}
	packet := d.compose(s, transactionID(i, s.tries, s.serial))
	packet.Timeout = s.giveUpAt.Sub(now)
	if d.port.Send(packet) != nil {
		d.stats.Dropped++ // as good as lost on the wire
	}

	round := 1 + int(s.tries)/s.request.Device.keyCount()
	s.tries++
	jitter := 0.8 + 0.4*d.loop.Rand().Float64()
	s.retryAt = now.Add(time.Duration(jitter * float64(round) * float64(d.options.FirstWait)))
	if s.tries == maxTries || s.giveUpAt.Sub(s.retryAt) < d.options.FirstWait {
		s.retryAt = s.giveUpAt
	}
	d.wakeBy(s.retryAt, now)
}

// wakeBy keeps one timer, for the earliest deadline.
func (d *Dispatcher) wakeBy(deadline, now time.Time) {
	if !d.alarm.Pending() || deadline.Before(d.alarmAt) {
		d.alarm.Stop()
		d.alarm, d.alarmAt = d.loop.After(deadline.Sub(now), d.expire), deadline
	}
}

func (d *Dispatcher) expire() {
	now := d.loop.Now()
	paused := now.Sub(d.alarmAt)
	for i := range d.high {
		s := &d.slots[i]
		if paused > d.options.FirstWait {
			// Answers may be waiting to be read, so a pause of our own is no proof of silence.
			s.started, s.giveUpAt = s.started.Add(paused), s.giveUpAt.Add(paused)
		}
		switch {
		case s.request == nil:
		case s.retryAt.After(now):
			d.wakeBy(s.retryAt, now)
		default:
			d.retry(i, now)
		}
	}
	d.pump()
}

// retry follows a try that failed. The request gives up its place in the
// window, so that silent devices hold up no others.
func (d *Dispatcher) retry(i int, now time.Time) {
	s := &d.slots[i]
	d.leaveWindow(s)
	if s.retryAt.Before(s.giveUpAt) && s.tries < maxTries || s.tries == 1 && d.lost < d.options.SweepLimit {
		s.giveUpAt = loop.Later(s.giveUpAt, now.Add(d.options.FirstWait))
		if s.request.isSMP() {
			d.stats.Retries++
		}
		d.try(i, now)
		return
	}
	if s.request.isSMP() {
		d.stats.Timeouts++
		d.lost, d.lostUntil = d.lost+max(now.Sub(loop.Later(s.started, d.lostUntil)), 0), now
	}
	d.failSoon(d.release(i), ErrTimeout)
}

func (d *Dispatcher) leaveWindow(s *slot) {
	if s.inWindow {
		s.inWindow = false
		d.window.used--
	}
}

func (d *Dispatcher) release(i int) *Request {
	s := &d.slots[i]
	r := s.request
	d.leaveWindow(s)
	s.request, r.state, d.free = nil, idle, append(d.free, i)
	d.vacate(r.Device)
	return r
}

// Receive takes a reply, or a request that came back undelivered.
func (d *Dispatcher) Receive(header *mad.Header, packet transport.Packet) {
	i, try := splitTransactionID(uint32(header.TID))
	s := &d.slots[i]
	switch {
	case !d.expects(i, try, header, packet):
		d.stats.Strays++
	case packet.Undelivered:
		if try == s.tries-1 {
			d.retry(i, d.loop.Now())
		}
	case header.Status&mad.StatusBusy != 0: // the next try will ask again
	case header.Status != mad.StatusOK && try == 0 && s.shortcut != nil:
		if s.tries == 1 {
			d.retry(i, d.loop.Now()) // it may be the route that is refused
		}
	default:
		device := s.request.Device
		switch spare := slices.Index(device.Spare, s.keys[try]); {
		case !s.request.isSMP():
		case try == 0:
			d.window.succeeded()
		case spare >= 0:
			device.MKey, device.Spare[spare] = device.Spare[spare], device.MKey
		case s.shortcut != nil:
			s.shortcut.directedOnly = s.shortcut.directedOnly || header.Status == mad.StatusOK
		default:
			// The device is alive, so the earlier tries were lost.
			d.window.lost(s.started, d.loop.Now())
		}
		r := d.release(i)
		if header.Status != mad.StatusOK {
			r.Done(nil, header.Status)
		} else {
			r.Done(r.attributeIn(packet.MAD), nil)
		}
	}
	d.pump()
}
