package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/events"
)

// The log is a folder of bbolt files, each named for a sequence number.
const (
	eventsSuffix   = ".events"   // the events that follow that number
	snapshotSuffix = ".snapshot" // the fabric at that number, as events numbered from 1
	draftSuffix    = ".draft"    // not yet whole; never read
)

// The buckets and keys of a file.
const (
	metaBucket   = "meta"
	framesBucket = "frames"
	summaryKey   = "summary"
)

// file is one file of the log.
type file struct {
	path string
	seq  uint64
}

func fileIn(dir string, seq uint64, suffix string) file {
	return file{filepath.Join(dir, fmt.Sprintf("%020d%s", seq, suffix)), seq}
}

func (f file) isSnapshot() bool { return filepath.Ext(f.path) == snapshotSuffix }

// listing is the log's files, each sort in order.
type listing struct{ events, snapshots []file }

func list(dir string) (l listing, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		number, suffix, _ := strings.Cut(entry.Name(), ".")
		seq, err := strconv.ParseUint(number, 10, 64)
		if err != nil {
			continue
		}
		switch f := (file{filepath.Join(dir, entry.Name()), seq}); "." + suffix {
		case eventsSuffix:
			l.events = append(l.events, f)
		case snapshotSuffix:
			l.snapshots = append(l.snapshots, f)
		}
	}
	return l, err
}

// summary says where a file ends. It changes in one transaction with the frames, so that a missing frame is noticed.
type summary struct {
	Position events.Position `json:"position"` // of the last event, or of the snapshot
	Time     time.Time       `json:"time"`
	Last     uint64          `json:"last"`          // the key of the last frame
	Commit   int             `json:"commit"`        // bbolt's transaction ID, which tells a stale page from the present one
	Lost     string          `json:"lost,omitzero"` // why the events before a snapshot were never written

	// The latest events of the whole log, up to here, whose time is earlier than that of the one before.
	Setbacks []uint64 `json:"setbacks,omitzero"`
}

func key(seq uint64) []byte { return binary.BigEndian.AppendUint64(nil, seq) }

// put adds frames in one transaction.
func put(db *bolt.DB, frames []frame, s summary) error {
	return guard(func() error {
		return db.Update(func(tx *bolt.Tx) error {
			meta, err := tx.CreateBucketIfNotExists([]byte(metaBucket))
			if err != nil {
				return err
			}
			b, err := tx.CreateBucketIfNotExists([]byte(framesBucket))
			if err != nil {
				return err
			}
			b.FillPercent, s.Commit = 1, tx.ID()
			for _, f := range frames {
				err = errors.Join(err, b.Put(key(f.last), f.record))
				s.Last = f.last
			}
			return errors.Join(err, meta.Put([]byte(summaryKey), seal(must(encoding.Marshal(s)))))
		})
	})
}

// create writes a file, which appears whole or not at all, and leaves it open.
func (f file) create(frames []frame, s summary) (*bolt.DB, error) {
	draft := f.path + draftSuffix
	_ = os.Remove(draft)
	// No file is ever opened for writing again, so none needs a freelist.
	db, err := bolt.Open(draft, 0o600, &bolt.Options{
		Timeout: time.Second, NoFreelistSync: true, NoStatistics: true, InitialMmapSize: 64 << 20,
	})
	if err != nil {
		_ = os.Remove(draft)
		return nil, err
	}
	db.AllocSize = 64 << 10
	if err = put(db, frames, s); err == nil {
		err = rename(draft, f.path)
	}
	if err != nil {
		_, _ = db.Close(), os.Remove(draft)
		return nil, err
	}
	return db, nil
}

// write creates a file that will not grow.
func (f file) write(frames []frame, s summary) error {
	db, err := f.create(frames, s)
	if err != nil {
		return err
	}
	return db.Close()
}

// rename moves a file durably.
func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// extract is a bounded part of a file, copied out so that no reader keeps a transaction open.
type extract struct {
	summary
	frames []frame
}

// A file is read in extracts of at most this many bytes, and one frame more.
const extractBytes = 128 << 10

// use opens a file that nobody writes.
func (f file) use(open func(string, int, fs.FileMode) (*os.File, error), read func(*bolt.DB) error) error {
	if info, err := os.Stat(f.path); err == nil && info.Size() == 0 {
		return errors.New("it is empty") // bbolt would set about making it a database
	}
	return guard(func() error {
		db, err := bolt.Open(f.path, 0, &bolt.Options{ReadOnly: true, NoStatistics: true, Timeout: 200 * time.Millisecond, OpenFile: open})
		if err != nil {
			return err
		}
		defer db.Close()
		return read(db)
	})
}

// openCopy opens a copy of a file, in memory.
func openCopy(path string, _ int, _ fs.FileMode) (*os.File, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate("log", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	duplicate := os.NewFile(uintptr(fd), path)
	if _, err := duplicate.Write(content); err != nil {
		return nil, errors.Join(&fs.PathError{Op: "open", Path: path, Err: err}, duplicate.Close())
	}
	return duplicate, nil
}

// read copies the first frames that hold events in (after, until].
func read(db *bolt.DB, after, until uint64) (x extract, err error) {
	err = db.View(func(tx *bolt.Tx) error {
		meta, b := tx.Bucket([]byte(metaBucket)), tx.Bucket([]byte(framesBucket))
		if meta == nil || b == nil {
			return errors.New("a bucket is missing")
		}
		payload, err := unseal(meta.Get([]byte(summaryKey)))
		if err == nil {
			err = decoding.Unmarshal(payload, &x.summary)
		}
		if err == nil && x.Commit != tx.ID() {
			err = errors.New("its summary is out of date")
		}
		until = min(until, x.Last)
		if err != nil || after >= until {
			return err
		}
		c, size := b.Cursor(), 0
		for k, v := c.Seek(key(after + 1)); after < until && size < extractBytes; k, v = c.Next() {
			if len(k) != 8 || binary.BigEndian.Uint64(k) <= after || len(v) > maxFrame {
				return fmt.Errorf("the frame after event %d is missing", after)
			}
			after, size = binary.BigEndian.Uint64(k), size+len(v)
			x.frames = append(x.frames, frame{after, bytes.Clone(v)})
		}
		return nil
	})
	return x, err
}

// guard turns into errors the panics and bad memory accesses with which bbolt meets a damaged file.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its pages are cut off or garbled (%v)", cause)
		}
	}()
	return use()
}

// explain gives a failure to read the file its cause and its remedy.
func (f file) explain(err error) error {
	var system *fs.PathError
	switch {
	case err == nil:
		return nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s is %w", f.path, ErrLocked)
	case errors.Is(err, errNewer):
		return fmt.Errorf("%s was %w", f.path, err)
	case errors.As(err, &system) && system.Op == "open":
		return explainAccess(err)
	}
	return &Damage{File: f.path, Cause: err.Error()}
}
