package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"sort"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
)

// History reads the durable part of a log. Use it off the loop, from any goroutine.
type History struct {
	dir     string
	checked sync.Map // the files that have passed checkTree
	owned   bool     // this process has locked the folder, so no other writes in it

	prepare func() error // what must succeed before the writer's first commit, until it has

	mu       sync.RWMutex
	head     summary
	advanced chan struct{} // closed and replaced when head moves
	open     *bolt.DB      // the file that this process appends to, if any
	openFile file
	rewound  *Rewind // the latest
}

func newHistory(state string) *History {
	return &History{dir: logDir(state), advanced: make(chan struct{})}
}

func ownHistory(state string) *History {
	h := newHistory(state)
	h.owned = true
	return h
}

// Read opens the history in a state folder whose manager is not running, as far as it goes now.
func Read(state string) (*History, error) {
	h := newHistory(state)
	if err := h.findHead(); err != nil {
		return nil, err
	}
	return h, nil
}

func (h *History) findHead() error {
	files, err := list(h.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s holds no log: name the manager's folder with --state, or start one with `weft run`", filepath.Dir(h.dir))
	} else if err != nil {
		return explainAccess(err)
	}
	// A snapshot wins a tie, because it may give a restored log its new ID.
	for _, group := range [...][]file{files.events, files.snapshots} {
		if len(group) == 0 {
			continue
		}
		s, err := h.summary(group[len(group)-1])
		if err != nil {
			return err
		}
		if s.Position.Seq >= h.head.Position.Seq {
			h.head = s
		}
	}
	return nil
}

// Head is the position of the last durable event.
func (h *History) Head() events.Position { return h.latest().Position }

func (h *History) latest() summary {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.head
}

// After returns a channel that is closed if there is a durable event after seq, or else at the next commit.
func (h *History) After(seq uint64) <-chan struct{} {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.head.Position.Seq <= seq {
		return h.advanced
	}
	ready := make(chan struct{})
	close(ready)
	return ready
}

// use lends out a file: the handle that is being written, or else one opened for the while.
func (h *History) use(f file, read func(*bolt.DB) error) error {
	h.mu.RLock()
	if h.open != nil && f == h.openFile {
		defer h.mu.RUnlock()
		return guard(func() error { return read(h.open) })
	}
	h.mu.RUnlock()
	err := f.use(os.OpenFile, read)
	h.mu.RLock()
	justOpened := f == h.openFile
	h.mu.RUnlock()
	switch {
	case !errors.Is(err, bolterrors.ErrTimeout):
	case justOpened:
		return h.use(f, read)
	case h.owned:
		return f.use(openCopy, read) // some other program has it open, which is no reason to leave the fabric unmanaged
	}
	return err
}

func (h *History) read(f file, after, until uint64) (x extract, err error) {
	err = h.use(f, func(db *bolt.DB) error {
		if _, checked := h.checked.Load(f); !checked && after < until && db.IsReadOnly() {
			if err := checkTree(db); err != nil {
				return err
			}
			h.checked.Store(f, true)
		}
		x, err = read(db, after, until)
		return err
	})
	return x, f.explain(err)
}

func (h *History) summary(f file) (summary, error) {
	x, err := h.read(f, 0, 0)
	return x.summary, err
}

// frames yields the frames of one file that hold events in (after, until].
func (h *History) frames(f file, after, until uint64) iter.Seq2[frame, error] {
	return func(yield func(frame, error) bool) {
		for after < until {
			x, err := h.read(f, after, until)
			if err != nil {
				yield(frame{}, err)
				return
			}
			for _, fr := range x.frames {
				if after = fr.last; !yield(fr, nil) {
					return
				}
			}
			until = min(until, x.Last)
		}
	}
}

// errStop ends a scan whose caller wants no more.
var errStop = errors.New("stopped")

// scan visits the events of one file in (after, until], decoding ahead on the other cores.
func (h *History) scan(f file, after, until uint64, visit func(events.Event) error) error {
	var ahead []func() ([]events.Event, error)
	var decoders sync.WaitGroup
	defer decoders.Wait()
	drain := func(keep int) error {
		for ; len(ahead) > keep; ahead = ahead[1:] {
			batch, err := ahead[0]()
			if err == nil && batch[0].Seq > after+1 {
				err = fmt.Errorf("events %d to %d are missing", after+1, batch[0].Seq-1)
			}
			if err != nil {
				return f.explain(err)
			}
			for _, e := range batch {
				if e.Seq > after && e.Seq <= until {
					if after, err = e.Seq, visit(e); err != nil {
						return err
					}
				}
			}
		}
		return nil
	}
	depth := 3 * min(runtime.GOMAXPROCS(0)-1, 4)
	for fr, err := range h.frames(f, after, until) {
		if err != nil {
			return cmp.Or(drain(0), err)
		}
		decode := sync.OnceValues(fr.decode)
		if ahead = append(ahead, decode); len(ahead) > 1 {
			decoders.Go(func() { _, _ = decode() })
		}
		if err := drain(depth); err != nil {
			return err
		}
	}
	return drain(0)
}

// upTo counts the files that are named for seq or less.
func upTo(files []file, seq uint64) int {
	return sort.Search(len(files), func(i int) bool { return files[i].seq > seq })
}

// Events yields the durable events in (after, until]. An *events.LogGap stands
// for each run that the log does not hold. An error ends the sequence.
func (h *History) Events(after, until uint64) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		err := h.walk(after, until, func(e events.Event) error {
			if !yield(e, nil) {
				return errStop
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStop) {
			yield(events.Event{}, err)
		}
	}
}

func (h *History) walk(after, until uint64, visit func(events.Event) error) error {
	step := func(e events.Event) error { after = e.Seq; return visit(e) }
	for until = min(until, h.Head().Seq); after < until; {
		files, err := list(h.dir)
		if err != nil {
			return explainAccess(err)
		}
		from, i := after, upTo(files.events, after)
		if i > 0 {
			// A later file overrules what a failed commit may have left in this one.
			end := until
			if i < len(files.events) {
				end = min(end, files.events[i].seq)
			}
			err = h.scan(files.events[i-1], after, end, step)
		}
		if err == nil && after == from {
			err = h.gap(files, after, step)
		}
		if err != nil && !h.pruned(err) {
			return err
		}
	}
	return nil
}

// pruned reports whether err is of a file that retention deleted while it was being read.
func (h *History) pruned(err error) bool {
	var failed *fs.PathError
	if !errors.As(err, &failed) || filepath.Dir(failed.Path) != h.dir {
		return false
	}
	_, err = os.Lstat(failed.Path)
	return errors.Is(err, fs.ErrNotExist)
}

// gap visits the event that stands for all from after to the next snapshot.
func (h *History) gap(files listing, after uint64, visit func(events.Event) error) error {
	i := upTo(files.snapshots, after)
	if i == len(files.snapshots) {
		return &Damage{File: fileIn(h.dir, after, eventsSuffix).path, Cause: "it is missing"}
	}
	s, err := h.summary(files.snapshots[i])
	if err != nil {
		return err
	}
	reason := cmp.Or(s.Lost, "their file was damaged or removed")
	if after < files.start() {
		reason = "retention has deleted them"
	}
	return visit(events.Event{Position: s.Position, Time: s.Time, Body: &events.LogGap{First: after + 1, Last: s.Position.Seq, Reason: reason}})
}

// start is the earliest position whose fabric is known. The events that the log holds follow it.
func (l listing) start() uint64 {
	if len(l.snapshots) == 0 || len(l.events) > 0 && l.events[0].seq == 0 {
		return 0
	}
	return l.snapshots[0].seq
}

// Fabric returns the fabric as it was just after event seq.
func (h *History) Fabric(seq uint64) (*fabric.Fabric, error) {
	f, _, err := h.fold(seq)
	return f, err
}

// fold also says what it had to replay beyond a snapshot.
func (h *History) fold(seq uint64) (f *fabric.Fabric, replayed backlog, err error) {
	if head := h.Head().Seq; seq > head {
		return nil, replayed, fmt.Errorf("there is no event %d yet: the log ends at %d", seq, head)
	}
	files, err := list(h.dir)
	if err != nil {
		return nil, replayed, explainAccess(err)
	}
	f = fabric.New()
	if i := upTo(files.snapshots, seq); i > 0 {
		if f, err = h.load(files.snapshots[i-1]); err != nil {
			return nil, replayed, err
		}
	}
	replayed.weight = fileWeight * (len(files.events) - upTo(files.events, f.Position.Seq))
	err = h.walk(f.Position.Seq, seq, func(e events.Event) error {
		if gap, ok := e.Body.(*events.LogGap); ok {
			return fmt.Errorf("the fabric at event %d is not known, as %v; try event %d, of %s", seq, gap, gap.Last, e.Time.Local().Format(time.DateTime))
		}
		replayed.add(e)
		// An event that the live fold refused must be refused here too, and no more than that. Verify reports it.
		_ = f.Apply(e)
		return nil
	})
	return f, replayed, err
}

// load reads a snapshot.
func (h *History) load(snapshot file) (*fabric.Fabric, error) {
	s, err := h.summary(snapshot)
	if err != nil {
		return nil, err
	}
	f := fabric.New()
	err = h.scan(snapshot, 0, s.Last, func(e events.Event) error { return snapshot.explain(f.Add(e.Body)) })
	f.Position, f.Time = s.Position, s.Time
	return f, err
}
