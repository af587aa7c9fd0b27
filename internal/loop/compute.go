package loop

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// computeSlice is longer than the kernel's default.
const computeSlice = 10 * time.Millisecond

// Compute runs work that keeps a core busy, yet lets the loop have that core at once.
//
// Linux has a waking thread wait for the running one's time slice, which is some
// milliseconds, unless its own is shorter. So this thread asks for a long slice; its
// share of the machine stays the same. Kernels before 6.12 ignore the request.
func Compute(work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if usual, err := unix.SchedGetAttr(0, 0); err == nil {
		patient := *usual
		patient.Runtime = uint64(computeSlice)
		if unix.SchedSetAttr(0, &patient, 0) == nil {
			defer unix.SchedSetAttr(0, usual, 0) //nolint:errcheck // it has just been allowed
		}
	}
	work()
}
