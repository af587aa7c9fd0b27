// Package loop runs functions one at a time, in real or in virtual time.
//
// Actors, timers, the store and simulated devices all share a loop, so they
// need no locks, and on a virtual loop a whole run repeats exactly from its seed.
//
// A loop has no goroutine of its own. Whoever brings work, such as a port's
// reader, runs it and all that follows from it, which spares every MAD a
// hand-over between threads.
package loop

import (
	"container/heap"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"
)

// When computation fills every thread, Go's scheduler keeps a waking goroutine
// waiting for 20 ms. The kernel's does not, so a real loop adds threads that
// computation leaves free.
const spareThreads = 3

var cores = runtime.GOMAXPROCS(0)

// Cores is how many goroutines one computation may keep busy.
func Cores() int { return min(cores, runtime.GOMAXPROCS(0)) }

// Loop is a run queue with timers. Do, Close, RunFor and RunUntil enter the
// loop from outside. The other methods are for code that is already on it.
type Loop struct {
	mu      sync.Mutex
	queue   []func()
	spare   []func()
	timers  timerHeap
	created uint64 // timers so far, which orders those due together
	rand    *rand.Rand
	closed  bool
	driver  Driver // driven only

	virtual bool
	now     time.Time   // virtual only
	alarm   *time.Timer // real only
	working sync.WaitGroup
}

// New returns a loop that follows the machine's clock.
func New(seed uint64) *Loop {
	runtime.GOMAXPROCS(cores + spareThreads)
	l := &Loop{rand: rand.New(rand.NewPCG(seed, 0))}
	l.alarm = time.AfterFunc(time.Hour, func() { l.Do(l.Ring) })
	l.alarm.Stop()
	return l
}

// NewVirtual returns a loop whose clock moves only in RunFor and RunUntil.
// One goroutine must drive it.
func NewVirtual(seed uint64) *Loop {
	return &Loop{rand: rand.New(rand.NewPCG(seed, 0)), virtual: true, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// Do runs fn on the loop, then whatever it queued. It reports false, having
// done nothing, if the loop is closed. Calling it on the loop deadlocks.
func (l *Loop) Do(fn func()) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false
	}
	fn()
	for len(l.queue) > 0 {
		batch := l.queue
		l.queue = l.spare[:0]
		for _, queued := range batch {
			queued()
		}
		clear(batch)
		l.spare = batch
	}
	return true
}

// Soon runs fn after what is already queued.
func (l *Loop) Soon(fn func()) {
	if l.queue = append(l.queue, fn); l.driver != nil {
		l.driver.Queued()
	}
}

// Go runs work off the loop, then done on it. Work must touch nothing that the
// loop may change meanwhile. In virtual time it takes no time.
func (l *Loop) Go(work, done func()) {
	switch {
	case l.virtual:
		l.After(0, func() { work(); done() })
	case l.driver != nil:
		l.driver.Go(work, done)
	default:
		l.working.Go(func() { work(); l.Do(done) })
	}
}

// Now is the loop's time.
func (l *Loop) Now() time.Time {
	switch {
	case l.virtual:
		return l.now
	case l.driver != nil:
		return l.driver.Now()
	}
	return time.Now()
}

// Later is the later of two times.
func Later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Rand is the loop's seeded source of randomness.
func (l *Loop) Rand() *rand.Rand { return l.rand }

// Close stops the loop for good, and waits for work started by Go.
func (l *Loop) Close() {
	l.mu.Lock()
	l.closed = true
	if l.alarm != nil {
		l.alarm.Stop()
	}
	l.mu.Unlock()
	l.working.Wait()
}

// Next is how long it is until a timer is due, if there is one.
func (l *Loop) Next() (wait time.Duration, pending bool) {
	if len(l.timers) == 0 {
		return 0, false
	}
	return l.timers[0].due.Sub(l.Now()), true
}

// Skip moves a virtual loop's clock on and runs nothing, so that timers come late, as in a process that was stopped.
func (l *Loop) Skip(d time.Duration) { l.now = l.now.Add(max(d, 0)) }

// RunFor moves a virtual loop's clock on by d.
func (l *Loop) RunFor(d time.Duration) { l.RunUntil(d, func() bool { return false }) }

// RunUntil moves a virtual loop's clock on until done, asked after every timer,
// is true, or until limit has passed. It returns the last answer.
func (l *Loop) RunUntil(limit time.Duration, done func() bool) bool {
	end := l.now.Add(limit)
	for l.Do(func() {}) && !done() {
		if len(l.timers) == 0 || l.timers[0].due.After(end) {
			l.now = end
			return done()
		}
		t := heap.Pop(&l.timers).(*Timer)
		l.Skip(t.due.Sub(l.now))
		l.Do(t.fn)
	}
	return done()
}
