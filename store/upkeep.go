package store

import (
	"cmp"
	"fmt"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
)

// Work is weighed in events, a kilobyte of routes or a file to open counting as some.
const (
	fileWeight = 200

	// A snapshot is due when replaying the backlog would cost half as much again as loading one.
	snapshotWeight        = 20_000
	snapshotWeightPerNode = 10

	// Upkeep waits for a lull, so as not to compete with a repair, unless it is long overdue.
	lull           = time.Second
	upkeepInterval = 5 * time.Minute
)

// backlog is what has happened since the last snapshot.
type backlog struct {
	weight int
	since  time.Time
}

// add counts an event, and returns its weight.
func (b *backlog) add(e events.Event) int {
	var runs []events.Run
	switch body := e.Body.(type) {
	case *events.RoutesWritten:
		runs = body.Runs
	case *events.PortGroupsHeld:
		runs = body.Runs
	case *events.RoutesFound:
		runs = body.Runs
	}
	entries := 0
	for _, run := range runs {
		entries += len(run.Ports)
	}
	if b.since.IsZero() {
		b.since = e.Time
	}
	weight := 1 + entries>>10
	b.weight += weight
	return weight
}

// upkeep is the log's slow work: snapshots and retention. It runs beside commits, and never delays one.
type upkeep struct {
	backlog backlog
	timer   *loop.Timer
	state   upkeepState
	last    time.Time
	saved   time.Time // when the last snapshot was taken, or else the log opened

	failure error
}

type upkeepState uint8

const (
	resting upkeepState = iota
	wanted              // the next commit is to take a snapshot
	running
)

func (u *upkeep) begin() bool {
	if u.state != wanted {
		return false
	}
	u.state = running
	return true
}

// tend follows each commit.
func (l *Log) tend(g *group, err error) {
	u := &l.upkeep
	switch {
	case g.lost != "":
		if err == nil {
			u.backlog = backlog{}
		}
	case g.snapshot != nil && err != nil:
		u.state = resting
	case g.snapshot != nil:
		l.maintain(g.snapshot)
	case err == nil && (u.failure == nil || !l.tendedRecently()) && u.state == resting && u.backlog.weight > 2*l.snapshotWeight():
		u.state = wanted
	}
	if err != nil && u.state == resting && !l.adopting && l.history.prepare == nil && !l.tendedRecently() {
		l.maintain(nil) // the log may itself be what fills the disk
	}
	u.timer.Stop()
	u.timer = l.loop.After(lull, l.idle)
}

func (l *Log) tendedRecently() bool { return l.loop.Now().Sub(l.upkeep.last) < upkeepInterval }

func (l *Log) snapshotWeight() int {
	return cmp.Or(l.options.snapshotWeight, snapshotWeight+snapshotWeightPerNode*l.fabric.IDs())
}

// idle runs in a lull, and then now and again while nothing happens.
func (l *Log) idle() {
	u, now := &l.upkeep, l.loop.Now()
	u.timer = l.loop.After(upkeepInterval, l.idle)
	recent := l.tendedRecently()
	// History is deleted up to a snapshot, so even a quiet log needs one now and then.
	stale := !u.backlog.since.IsZero() && now.Sub(u.backlog.since).Abs() > l.options.MaxAge/4
	switch {
	case u.state == running || l.lost != "" || l.writing != nil && l.writing.adopting || l.failure != nil || u.failure != nil && recent:
	case stale || u.backlog.weight > l.snapshotWeight():
		u.state = wanted
		l.commit()
	case !recent:
		l.maintain(nil)
	}
}

// maintain saves a snapshot, if given one, and applies retention.
func (l *Log) maintain(snapshot *fabric.Fabric) {
	u, now := &l.upkeep, l.loop.Now()
	covered := u.backlog
	if u.state, u.last = running, now; snapshot != nil {
		u.backlog, u.saved = backlog{}, now
	}
	watched := now.Sub(u.saved) // by the monotonic clock
	var saveErr, pruneErr error
	l.loop.Go(func() {
		if snapshot != nil {
			saveErr = l.history.save(snapshot, "")
		}
		pruneErr = l.history.prune(now, watched, l.options.MaxAge, l.options.MaxBytes)
	}, func() {
		u.state, u.failure = resting, nil
		if saveErr != nil {
			u.backlog = backlog{covered.weight + u.backlog.weight, covered.since}
		}
		if err := cmp.Or(saveErr, pruneErr); err != nil {
			u.failure = fmt.Errorf("cannot keep the log in %s short: %w", l.history.dir, err)
		}
	})
}
