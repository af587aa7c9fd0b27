package ibsim

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const batchSize = 64

// mmsghdr is the kernel's struct of that name.
type mmsghdr struct {
	unix.Msghdr
	length uint32
}

// batch moves many frames in one system call.
type batch struct {
	headers [batchSize]mmsghdr
	vectors [batchSize]unix.Iovec
}

// move sends or receives consecutive frames without waiting, and says how many it moved.
func (b *batch) move(call uintptr, fd int, frames []byte) (int, error) {
	n := min(len(frames)/FrameSize, batchSize)
	for i := range n {
		b.vectors[i] = unix.Iovec{Base: &frames[i*FrameSize], Len: FrameSize}
		b.headers[i] = mmsghdr{Msghdr: unix.Msghdr{Iov: &b.vectors[i], Iovlen: 1}}
	}
	// The call cannot block, so the Go scheduler need not hear of it.
	moved, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&b.headers)), uintptr(n), unix.MSG_DONTWAIT, 0, 0)
	switch errno {
	case 0:
		return int(moved), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, errno
}
