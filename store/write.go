package store

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
)

// ready must come before any write.
func (h *History) ready() (err error) {
	if h.prepare != nil {
		if err = h.prepare(); err == nil {
			h.prepare = nil
		}
	}
	return err
}

// removeDrafts clears away what a crash left half written.
func (h *History) removeDrafts() error {
	entries, err := os.ReadDir(h.dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == draftSuffix {
			_ = os.Remove(filepath.Join(h.dir, entry.Name())) // it only takes room
		}
	}
	return err
}

// commit makes a batch durable. After a failure the same events may be tried again, and go to a new file.
func (h *History) commit(batch []events.Event) error {
	if len(batch) == 0 {
		return nil
	}
	s := h.latest()
	head := s.Position.Seq
	for _, e := range batch {
		if want := s.Position.Seq + 1; e.Seq != want {
			return fmt.Errorf("event %d came in place of event %d", e.Seq, want)
		}
		s = s.moveTo(e.Position, e.Time)
	}
	s.Last = s.Position.Seq
	frames, err := encode(batch)
	if err != nil {
		return err
	}
	if h.open == nil {
		f := fileIn(h.dir, head, eventsSuffix)
		db, err := f.create(frames, s)
		if err != nil {
			return err
		}
		h.replaceOpen(db, f)
	} else if err := put(h.open, frames, s); err != nil {
		h.closeFile()
		return err
	}
	h.advance(s)
	return nil
}

func endOf(batch []events.Event) summary {
	last := batch[len(batch)-1]
	return summary{Position: last.Position, Time: last.Time, Last: last.Seq}
}

// closeFile makes the next commit start a file.
func (h *History) closeFile() {
	if h.open != nil {
		// When one of its two meta pages is damaged, bbolt falls back on the other
		// without a word. After an empty commit, both lead to the same events.
		_ = put(h.open, nil, h.head)
	}
	h.replaceOpen(nil, file{})
}

func (h *History) replaceOpen(db *bolt.DB, f file) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open != nil {
		_ = h.open.Close() // all that counts in it is already synced
	}
	h.open, h.openFile = db, f
}

func (h *History) advance(head summary) {
	h.mu.Lock()
	defer h.mu.Unlock()
	close(h.advanced)
	h.head, h.advanced = head, make(chan struct{})
}

// save writes a snapshot. Lost says why, if the events that lead to it were never written.
func (h *History) save(f *fabric.Fabric, lost string) error {
	frames, err := pack(f)
	if err != nil {
		return err
	}
	s := h.summaryOf(f)
	s.Lost = lost
	return fileIn(h.dir, f.Position.Seq, snapshotSuffix).write(frames, s)
}

// resume ends a gap: history goes on from a snapshot.
func (h *History) resume(f *fabric.Fabric, lost string) error {
	h.closeFile()
	if err := h.save(f, lost); err != nil {
		return err
	}
	h.advance(h.summaryOf(f))
	return nil
}

// expired counts the snapshots, from the first, that are older than maxAge.
//
// Age is summed over the intervals from one snapshot to the next, and from the last to now. A log
// that has events takes a snapshot every quarter of maxAge, so an interval of more than
// half of it is a jump of the clock, or a time when nothing happened. Of such an interval
// only what the log itself has seen pass counts: watched, if it is the last.
func (h *History) expired(snapshots []file, now time.Time, watched, maxAge time.Duration) int {
	var age time.Duration
	for i, snapshot := range slices.Backward(snapshots) {
		s, err := h.summary(snapshot)
		if err != nil {
			continue
		}
		if interval := now.Sub(s.Time); interval.Abs() <= maxAge/2 {
			age += interval
		} else {
			age += watched
		}
		if now, watched = s.Time, 0; age >= maxAge {
			return i + 1
		}
	}
	return 0
}

// prune deletes the history before the latest snapshot that is older than
// maxAge, and then before later ones until no more than maxBytes are left. The
// last snapshot and what follows it always stay.
func (h *History) prune(now time.Time, watched, maxAge time.Duration, maxBytes int64) error {
	files, err := list(h.dir)
	if err != nil {
		return err
	}
	var doomed []file
	var first file
	size := sizeOf(files.all())
	expired := h.expired(files.snapshots, now, watched, maxAge)
	for i, snapshot := range files.snapshots {
		if size <= maxBytes && i >= expired {
			break
		}
		before := files.cut(snapshot.seq)
		doomed, first, size = append(doomed, before...), snapshot, size-sizeOf(before)
	}
	if len(doomed) == 0 {
		return nil
	}
	if _, err := h.load(first); err != nil {
		return err // the older files are all that could replace it
	}
	h.checked.Clear()
	for _, f := range doomed {
		if err := os.Remove(f.path); err != nil {
			return err
		}
	}
	return nil
}

// cut takes out the files that hold only what came before a snapshot.
// Deleted in this order, they never leave a snapshot without the events that follow it.
func (l *listing) cut(seq uint64) []file {
	// The last events file stays, since it may be open.
	events, snapshots := max(upTo(l.events, seq)-1, 0), upTo(l.snapshots, seq)-1
	before := listing{l.events[:events], l.snapshots[:snapshots]}.inOrder()
	l.events, l.snapshots = l.events[events:], l.snapshots[snapshots:]
	return before
}

func sizeOf(files []file) (size int64) {
	for _, f := range files {
		if info, err := os.Stat(f.path); err == nil {
			size += info.Size()
		}
	}
	return size
}
