package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Failures that callers may want to tell apart. See also Damage.
var (
	ErrLocked = errors.New("in use by a running manager")
	errNewer  = errors.New("written by a newer release")
)

// Damage is a file of the log that cannot be trusted.
type Damage struct {
	File  string `json:"file"`
	Cause string `json:"cause"`
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s is damaged: %s; run `weft log repair` to keep what can be read, or restore a backup", d.File, d.Cause)
}

func logDir(state string) string { return filepath.Join(state, "log") }

// Exists reports whether path is a state folder, with a log in it.
func Exists(path string) bool {
	files, _ := list(logDir(path))
	return len(files.events)+len(files.snapshots) > 0
}

// Held reports whether a manager, or a repair, has a state folder.
func Held(state string) bool {
	dir, err := os.Open(logDir(state))
	if err != nil {
		return false
	}
	defer dir.Close()
	return errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// claim locks a folder. It outwaits Held, and a killed manager that the kernel has yet to clear away.
func claim(dir *os.File) (err error) {
	for range 20 {
		if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

// lock makes the state folder if need be, and holds it until the returned file is closed.
func lock(state string) (*os.File, error) {
	if err := os.MkdirAll(logDir(state), 0o700); err != nil {
		return nil, explainAccess(err)
	}
	// The folder itself is the lock, since a lock file might be deleted as stale.
	held, err := os.Open(logDir(state))
	if err != nil {
		return nil, explainAccess(err)
	}
	switch err = claim(held); {
	case errors.Is(err, unix.EWOULDBLOCK):
		err = fmt.Errorf("%s is %w: stop it first, or name another folder with --state", state, ErrLocked)
	case err != nil:
		err = fmt.Errorf("cannot lock %s: %w; keep the state folder on a local file system", state, err)
	case errors.Is(unix.Access(held.Name(), unix.W_OK), fs.ErrPermission):
		err = explainAccess(&fs.PathError{Op: "write to", Path: held.Name(), Err: unix.EACCES})
	default:
		return held, nil
	}
	return nil, errors.Join(err, held.Close())
}

func explainAccess(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: run as the user who owns the state folder, or name another with --state", err)
	}
	return fmt.Errorf("cannot use the state folder: %w; name another with --state", err)
}
