// Package store keeps the event log: a folder of bbolt files that hold
// checksummed frames of events, and snapshots of the fabric that they fold to.
//
// The fabric never waits for the disk. Events queue on the loop and are
// committed in groups off it. While the disk fails they are kept and tried
// again; if the queue overflows they are dropped, and the log goes on from a
// snapshot that records the gap.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
)

// The defaults of Options.
const (
	DefaultMaxAge   = 365 * 24 * time.Hour
	defaultMaxBytes = 2 << 30
)

const (
	// A lone event is committed promptly, so that subscribers hear of a trap.
	// What follows it waits longer, and a burst longer still, so that the manager keeps its core.
	promptDelay = time.Millisecond
	followDelay = 10 * time.Millisecond
	burstDelay  = 50 * time.Millisecond
	burstWeight = 64

	retryDelay    = time.Second
	gapRetryDelay = 10 * time.Second // each try packs a whole snapshot
	stallLimit    = 10 * time.Second // a commit that takes longer raises the alarm
	maxQueued     = 1 << 19          // by weight: above the bring-up of the largest subnet
)

// Options adjusts a log. The zero value gives the defaults.
type Options struct {
	// Alarm is called on the loop when the disk fails or the queue overflows, and with nil when all is well again.
	Alarm func(error)

	// Adopted is called on the loop once what Adopt did is on disk. Whoever follows the history must start again.
	Adopted func()

	// Repaired, if set, has Open repair a damaged log, and hears of that. With an error, the repair is yet to reach the disk.
	Repaired func(Repaired, error)

	// History is deleted once it is older than MaxAge, or the log is larger than MaxBytes.
	MaxAge   time.Duration
	MaxBytes int64

	snapshotWeight int // tests lower it
}

// Log is the writing end of a history. Its methods are for the loop, unless they say otherwise.
type Log struct {
	history *History
	loop    *loop.Loop
	options Options
	lock    *os.File
	fabric  *fabric.Fabric

	appended atomic.Uint64 // the last sequence number given to Append
	queue    []events.Event
	queued   int    // the queue's weight
	lost     string // why events are being dropped, until a snapshot ends the gap
	waiters  []func(error)

	adopting  bool // the snapshot that ends the gap is another manager's
	abandoned uint32

	timer   *loop.Timer
	writing *group // nil while the disk is idle
	failure error  // of the last commit
	alarmed bool

	upkeep upkeep
}

// group is one commit.
type group struct {
	batch   []events.Event
	last    uint64
	weight  int
	waiters []func(error)

	// If lost is set, the snapshot ends a gap. Otherwise it is saved once the batch is durable.
	snapshot *fabric.Fabric
	lost     string

	adopting  bool
	abandoned uint32
}

// Open locks a state folder, making it if need be, and folds its log. It may be called off the loop, if that is not yet running.
// If the folder is there, it needs no write to succeed.
func Open(dir string, l *loop.Loop, o Options) (*Log, error) {
	held, err := lock(dir)
	if err != nil {
		return nil, err
	}
	o.MaxAge, o.MaxBytes = cmp.Or(o.MaxAge, DefaultMaxAge), cmp.Or(o.MaxBytes, defaultMaxBytes)
	h := ownHistory(dir)
	h.prepare = h.removeDrafts
	log := &Log{history: h, loop: l, options: o, lock: held, upkeep: upkeep{saved: l.Now()}}
	if err = h.findHead(); err == nil {
		log.fabric, log.upkeep.backlog, err = h.fold(h.Head().Seq)
	}
	if o.Repaired != nil && errors.As(err, new(*Damage)) {
		err = log.repair(err)
	}
	if err == nil {
		log.abandoned, err = h.abandonedEpoch()
	}
	if err != nil {
		return nil, errors.Join(err, held.Close())
	}
	// Always drawn, so that a seed gives the same run from any log.
	if id := newID(l.Rand().Uint64()); log.fabric.Position.Log == "" {
		log.fabric.Position.Log = id
	}
	log.appended.Store(log.fabric.Position.Seq)
	return log, nil
}

// repair goes on from what can be read. If the disk refuses the repair, each commit tries it again, and fails until it is made.
func (l *Log) repair(damage error) error {
	h := l.history
	r, err := h.planRepair()
	if err != nil {
		return errors.Join(damage, err)
	}
	l.fabric, l.upkeep.backlog = r.fabric.Fork(), backlog{}
	h.prepare = func() error {
		if err := cmp.Or(h.removeDrafts(), r.apply()); err != nil {
			return fmt.Errorf("it is damaged, and the repair failed: %w", err)
		}
		return nil
	}
	l.options.Repaired(r.Repaired, h.ready())
	return nil
}

func newID(random uint64) string { return fmt.Sprintf("%016x", random) }

// Fabric is the fold of the log. The caller makes it the live model: it applies each event to it, then calls Append.
func (l *Log) Fabric() *fabric.Fabric { return l.fabric }

// History reads what is durable. It may be called off the loop.
func (l *Log) History() *History { return l.history }

// Appended is the sequence number of the last event, durable or not. It may be called off the loop.
func (l *Log) Appended() uint64 { return l.appended.Load() }

// Append queues an event that has just been applied to the fabric.
func (l *Log) Append(e events.Event) {
	l.appended.Store(e.Seq)
	weight := l.upkeep.backlog.add(e)
	if l.lost == "" {
		l.queue, l.queued = append(l.queue, e), l.queued+weight
		l.bound()
	}
	if l.writing == nil && !l.timer.Pending() {
		l.timer = l.loop.After(promptDelay, l.commit)
	}
}

// bound drops a queue that has grown too long.
func (l *Log) bound() {
	if l.queued <= maxQueued {
		return
	}
	l.queue, l.queued, l.lost = nil, 0, "the disk could not keep up"
	if l.failure != nil {
		l.lost = l.failure.Error()
	} else {
		l.fail(errors.New(l.lost))
	}
}

// Sync calls done on the loop once all that was appended so far is durable, or the disk has failed.
func (l *Log) Sync(done func(error)) {
	switch {
	case l.failure != nil || !l.pending() && l.writing == nil:
		err := l.explain(l.failure)
		l.loop.Soon(func() { done(err) })
	case !l.pending():
		l.writing.waiters = append(l.writing.waiters, done)
	default:
		l.waiters = append(l.waiters, done)
		l.loop.Soon(l.commit)
	}
}

func (l *Log) pending() bool { return len(l.queue) > 0 || l.lost != "" }

func (l *Log) commit() {
	if l.writing != nil || !l.pending() && l.upkeep.state != wanted {
		return
	}
	if l.timer.Stop(); l.adopting && l.upkeep.state == running {
		l.timer = l.loop.After(followDelay, l.commit) // it may be saving a snapshot of the old branch
		return
	}
	g := l.gather()
	l.timer = l.loop.After(stallLimit, func() { l.fail(fmt.Errorf("the disk has not answered for %v", stallLimit)) })
	var err error
	l.loop.Go(func() { err = l.history.write(g) }, func() { l.committed(g, err) })
}

// gather takes all that waits into the group that is being written.
func (l *Log) gather() *group {
	g := &group{batch: l.queue, last: l.Appended(), weight: l.queued, waiters: l.waiters, lost: l.lost, adopting: l.adopting, abandoned: l.abandoned}
	if g.lost != "" || l.upkeep.begin() {
		g.snapshot = l.fabric.Snapshot()
	}
	l.writing, l.queue, l.queued, l.waiters, l.lost, l.adopting = g, nil, 0, nil, "", false
	return g
}

func (h *History) write(g *group) error {
	if err := h.ready(); err != nil {
		return err
	}
	if g.adopting {
		if err := h.rewind(g.snapshot, g.abandoned); err != nil {
			return err
		}
	}
	if g.lost != "" {
		return h.resume(g.snapshot, g.lost)
	}
	err := h.commit(g.batch)
	if g.snapshot != nil {
		h.closeFile() // retention deletes whole files, up to a snapshot
	}
	return err
}

func (l *Log) committed(g *group, err error) {
	delay := followDelay
	if g.weight >= burstWeight {
		delay = burstDelay
	}
	if err != nil {
		l.fail(err)
		l.requeue(g)
		if delay = retryDelay; l.lost != "" {
			delay = gapRetryDelay
		}
	} else if l.lost == "" {
		l.failure = nil
		l.sound()
	}
	if err == nil && g.adopting && l.options.Adopted != nil {
		l.options.Adopted()
	}
	l.timer.Stop()
	l.writing, l.timer = nil, l.loop.After(delay, l.commit)
	l.answer(&g.waiters, err)
	if l.tend(g, err); len(l.waiters) > 0 {
		l.commit()
	}
}

// requeue puts a group that was not written back before what came since.
func (l *Log) requeue(g *group) {
	l.adopting = l.adopting || g.adopting
	if l.lost = cmp.Or(g.lost, l.lost); l.lost != "" {
		l.queue, l.queued = nil, 0
		return
	}
	l.queue, l.queued = append(g.batch, l.queue...), g.weight+l.queued
	l.bound()
}

// fail raises the alarm, and tells all who wait for the disk.
func (l *Log) fail(cause error) {
	l.failure = cause
	l.sound()
	l.answer(&l.waiters, cause)
	if l.writing != nil {
		l.answer(&l.writing.waiters, cause)
	}
}

func (l *Log) answer(waiters *[]func(error), err error) {
	for _, done := range *waiters {
		l.loop.Soon(func() { done(l.explain(err)) })
	}
	*waiters = nil
}

func (l *Log) explain(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("cannot write the log in %s: %w; free or mend that disk", l.history.dir, cause)
}

// Failure is why the alarm is raised or, short of that, why snapshots or retention are failing.
func (l *Log) Failure() error { return cmp.Or(l.explain(l.failure), l.upkeep.failure) }

// sound calls the alarm if the log has begun or ceased to fail. The alarm may well append, so it runs on its own.
func (l *Log) sound() {
	err := l.explain(l.failure)
	if failing := err != nil; failing != l.alarmed && l.options.Alarm != nil {
		l.alarmed = failing
		l.loop.Soon(func() { l.options.Alarm(err) })
	}
}

// Close commits what is left and unlocks the folder. Call it off the loop, once the loop is closed.
func (l *Log) Close() error {
	// A closed loop never learns how its last commit ended.
	if g := l.writing; g != nil && l.history.Head().Seq != g.last {
		l.requeue(g)
	}
	l.upkeep.state = resting
	err := l.history.write(l.gather())
	l.history.closeFile()
	return errors.Join(l.explain(err), l.lock.Close())
}
