package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
)

const (
	abandonedDir = "abandoned" // in the state folder; each folder in it is a state folder itself
	epochFile    = "epoch"     // in the log's folder: the highest epoch that was abandoned
	maxAbandoned = 8
)

// Adopt makes the log go on from another manager's snapshot, which becomes the
// live fabric. History that the two are not known to share is set aside.
func (l *Log) Adopt(f *fabric.Fabric) {
	l.abandoned = max(l.abandoned, l.fabric.Position.Epoch)
	*l.fabric = *f.Fork()
	l.appended.Store(f.Position.Seq)
	l.queue, l.queued, l.lost, l.adopting = nil, 0, "this manager stood by, and took a snapshot from the master", true
	l.loop.Soon(l.commit)
}

// Abandoned is the highest epoch that Adopt has ever left behind. Its number must not be used again.
func (l *Log) Abandoned() uint32 { return l.abandoned }

func (h *History) abandonedEpoch() (uint32, error) {
	path := filepath.Join(h.dir, epochFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, explainAccess(err)
	}
	epoch, err := strconv.ParseUint(string(text), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s holds no epoch: delete it", path)
	}
	return uint32(epoch), nil
}

// shared is the last event that this history is known to have in common with a snapshot's.
func (h *History) shared(f *fabric.Fabric) (last summary) {
	if started := f.Manager.Started; started != nil && started.Parent.Seq > 0 {
		for e, err := range h.Events(started.Parent.Seq-1, started.Parent.Seq) {
			if err == nil && e.Position == started.Parent {
				last = endOf([]events.Event{e})
				last.Setbacks = h.latest().setbacksTo(e.Seq)
			}
		}
	}
	return last
}

// Rewind is one setting aside of the events that follow To.
type Rewind struct{ To uint64 }

// Rewound returns the latest Rewind since the log was opened, or nil.
func (h *History) Rewound() *Rewind {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.rewound
}

// rewind sets aside all that follows the last shared event. The newest files go
// first, so that a crash leaves an earlier state of the same branch.
func (h *History) rewind(f *fabric.Fabric, abandoned uint32) error {
	h.closeFile()
	last := h.shared(f)
	files, err := list(h.dir)
	if err != nil || last.Position.Seq == h.Head().Seq {
		return err
	}
	if err := replaceFile(filepath.Join(h.dir, epochFile), strconv.AppendUint(nil, uint64(abandoned), 10)); err != nil {
		return err
	}
	all := files.all()
	if err := h.setAside(all); err != nil {
		return err
	}
	slices.SortStableFunc(all, func(a, b file) int { return int(b.seq) - int(a.seq) })
	h.mu.Lock()
	h.head, h.rewound = last, &Rewind{To: last.Position.Seq}
	h.mu.Unlock()
	h.advance(last)
	for _, old := range all {
		if old.seq > last.Position.Seq || last.Position.Seq == 0 {
			if err := os.Remove(old.path); err != nil {
				return err
			}
		}
	}
	if h.checked.Clear(); last.Position.Seq == 0 {
		return nil
	}
	// An empty file overrules the rest of the one before it.
	return fileIn(h.dir, last.Position.Seq, eventsSuffix).write(nil, last)
}

// setAside links files into a state folder of their own, and deletes the oldest such folders.
func (h *History) setAside(files []file) error {
	parent := filepath.Join(filepath.Dir(h.dir), abandonedDir)
	dir := logDir(filepath.Join(parent, time.Now().UTC().Format("20060102T150405.000000")))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, f := range files {
		if err := os.Link(f.path, filepath.Join(dir, filepath.Base(f.path))); err != nil {
			return err
		}
	}
	kept, err := os.ReadDir(parent)
	for _, old := range kept[:max(len(kept)-maxAbandoned, 0)] {
		err = errors.Join(err, os.RemoveAll(filepath.Join(parent, old.Name())))
	}
	return errors.Join(err, syncDir(dir))
}

func replaceFile(path string, content []byte) error {
	draft, err := os.OpenFile(path+draftSuffix, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return rename(draft.Name(), path)
}
