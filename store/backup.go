package store

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// Backup writes the log's files as a tar archive, even while they are being added to.
func (h *History) Backup(w io.Writer) error {
	files, err := list(h.dir)
	if err != nil {
		return explainAccess(err)
	}
	archive := tar.NewWriter(w)
	for _, f := range files.all() {
		content, err := h.copy(f)
		if h.pruned(err) {
			return errors.New("retention deleted part of the log during the backup: try again")
		} else if err != nil {
			return f.explain(err)
		}
		header := &tar.Header{Name: "log/" + filepath.Base(f.path), Mode: 0o600, Size: int64(len(content)), ModTime: time.Now().Truncate(time.Second)}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(content); err != nil {
			return err
		}
	}
	return archive.Close()
}

// copy takes a whole file into memory, so that a slow reader never holds up a commit.
func (h *History) copy(f file) ([]byte, error) {
	var content bytes.Buffer
	err := h.use(f, func(db *bolt.DB) error {
		return db.View(func(tx *bolt.Tx) error { _, err := tx.WriteTo(&content); return err })
	})
	return content.Bytes(), err
}

// maxFile is far above any file that the log writes.
const maxFile = 4 << 30

var member = regexp.MustCompile(`^log/\d{20}\.(events|snapshot)$`)

// SaveBackup compresses what backup writes into a new file, which appears only once it has been read back and verified.
func SaveBackup(path string, backup func(io.Writer) error) (Report, error) {
	if _, err := os.Lstat(path); err == nil {
		return Report{}, fmt.Errorf("%s exists already: name a new file", path)
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), filepath.Base(path)+".*"+draftSuffix)
	if err != nil {
		return Report{}, fmt.Errorf("cannot write beside %s: %w", path, errors.Unwrap(err))
	}
	defer os.RemoveAll(scratch)
	draft := filepath.Join(scratch, "backup")
	err = writeNew(draft, func(w io.Writer) error {
		zipped := must(gzip.NewWriterLevel(w, gzip.BestSpeed))
		return cmp.Or(backup(zipped), zipped.Close())
	})
	if err != nil {
		return Report{}, err
	}
	_, report, err := openBackup(draft, scratch)
	if err != nil {
		return report, fmt.Errorf("no backup was made, as the log is unfit: %w; run `weft log verify`", err)
	}
	return report, rename(draft, path)
}

func writeNew(path string, write func(io.Writer) error) error {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return cmp.Or(write(out), out.Sync(), out.Close())
}

// openBackup unpacks a backup into a scratch state folder, and verifies it.
func openBackup(path, scratch string) (h *History, report Report, err error) {
	if err = cmp.Or(os.MkdirAll(logDir(scratch), 0o700), unpack(path, scratch)); err == nil {
		h, err = Read(scratch)
	}
	if err == nil {
		report, err = h.Verify()
	}
	if err == nil && len(report.Damaged) > 0 {
		err = report.Damaged[0]
	} else if err == nil && report.Head.Seq == 0 {
		err = errors.New("it holds no events")
	}
	if damage, ok := errors.AsType[*Damage](err); ok {
		err = fmt.Errorf("%s in it is damaged: %s", filepath.Base(damage.File), damage.Cause)
	}
	return h, report, err
}

// Restore verifies a backup, and makes it the log of a state folder that has none.
// The log takes a new ID from there on, since the old one may have been given to later events.
func Restore(state, path string) (Report, error) {
	if _, err := os.Stat(path); err != nil {
		return Report{}, err
	}
	held, err := lock(state)
	if err != nil {
		return Report{}, err
	}
	defer held.Close()
	if entries, _ := os.ReadDir(logDir(state)); len(entries) > 0 {
		return Report{}, fmt.Errorf("%s already holds a log: move %s away first, or name another folder with --state", state, logDir(state))
	}
	scratch, err := os.MkdirTemp(state, "restore.*"+draftSuffix)
	if err != nil {
		return Report{}, explainAccess(err)
	}
	defer os.RemoveAll(scratch)
	h, report, err := openBackup(path, scratch)
	if err != nil {
		return report, fmt.Errorf("cannot restore %s: %w; give a whole file that `weft log backup` made", path, err)
	}
	f, err := h.Fabric(report.Head.Seq)
	if err == nil {
		last, _ := h.summary(fileIn(h.dir, f.Position.Seq, snapshotSuffix))
		f.Position.Log = newID(rand.Uint64())
		err = h.resume(f, last.Lost)
	}
	if err != nil {
		return report, err
	}
	// An empty folder is replaced in one step. The os package refuses to try.
	return report, cmp.Or(os.NewSyscallError("replace "+logDir(state), unix.Rename(h.dir, logDir(state))), syncDir(state))
}

func unpack(path, state string) error {
	in, err := os.Open(path)
	if err != nil {
		return err
	}
	defer in.Close()
	plain, err := gzip.NewReader(in)
	if err != nil {
		return errors.New("it is not a gzip file")
	}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			_, err = io.Copy(io.Discard, io.LimitReader(plain, 1<<20)) // gzip's checksum is at the very end
			return err
		case err != nil:
			return err
		case header.Typeflag == tar.TypeDir:
			continue
		case !member.MatchString(header.Name) || header.Typeflag != tar.TypeReg || header.Size > maxFile:
			return fmt.Errorf("%q in it is no file of a log", header.Name)
		}
		if err := writeNew(filepath.Join(state, header.Name), func(w io.Writer) error { _, err := io.Copy(w, archive); return err }); err != nil {
			return err
		}
	}
}
