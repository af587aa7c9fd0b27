// Package serve offers a simulated fabric to other processes: by ibsim's socket
// protocol, and as the ib_umad driver of any of its nodes.
//
// One goroutine does everything, and never waits for a client. It keeps a
// virtual loop in step with the machine's clock, sleeping in ppoll, because
// Go's own timers may be a millisecond late, and a device takes about that long.
package serve

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/ibsim"
)

// Server is a running simulator.
type Server struct {
	name   string
	loop   *loop.Loop
	fabric *sim.Fabric
	offset time.Duration // from the loop's clock to the machine's
	began  time.Time

	watched  []*socket // oldest first, so that what a client did earlier is seen earlier
	wake     *socket
	slots    [maxSlots]*slot
	files    map[uint32]*file // open umad devices, by handle
	handles  uint32
	storms   []func()
	buffer   []byte
	unsent   uint64
	rejected uint64

	calling  sync.Mutex // held by whoever has a job under way
	jobs     chan func()
	stopping bool
	done     chan struct{}
}

// socket is a descriptor that the server polls.
type socket struct {
	fd       int // -1 once closed
	readable func()
	flush    func() // writes what it can of out
	out      []byte
}

// Start builds a fabric and serves it under a name until Close.
func Start(name string, model *fabric.Fabric, o sim.Options, seed uint64) (*Server, error) {
	if err := o.Check(model); err != nil {
		return nil, err
	}
	s := &Server{
		name: name, loop: loop.NewVirtual(seed), files: map[uint32]*file{}, buffer: make([]byte, 64<<10),
		jobs: make(chan func(), 1), done: make(chan struct{}),
	}
	s.fabric = sim.New(s.loop, model, o)
	if err := s.listen(); err != nil {
		s.closeAll()
		if errors.Is(err, unix.EADDRINUSE) {
			return nil, fmt.Errorf("a simulator called %q is already running: stop it, or choose another name", name)
		}
		return nil, fmt.Errorf("serving as %q: %w", name, err)
	}
	s.began = time.Now()
	s.offset = s.began.Sub(s.loop.Now())
	go s.run()
	return s, nil
}

// maxName leaves room, in a socket's address, for what follows the name.
const maxName = 80

func (s *Server) listen() error {
	if s.name == "" || len(s.name) > maxName {
		return fmt.Errorf("a name must have 1 to %d bytes", maxName)
	}
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return err
	}
	s.wake = s.watch(fd)
	s.wake.readable = s.work

	// The driver comes first: a client that finds only the control socket takes us for ibsim.
	driver, err := s.bind(unix.SOCK_STREAM, ibsim.DriverSocket(s.name))
	if err != nil {
		return err
	}
	driver.readable = func() { s.accept(driver) }
	if err := unix.Listen(driver.fd, unix.SOMAXCONN); err != nil {
		return err
	}
	control, err := s.bind(unix.SOCK_DGRAM, ibsim.ControlSocket(s.name))
	if err == nil {
		control.readable = func() { s.control(control) }
	}
	return err
}

func (s *Server) bind(kind int, name string) (*socket, error) {
	fd, err := unix.Socket(unix.AF_UNIX, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		if err = unix.Bind(fd, &unix.SockaddrUnix{Name: name}); err == nil {
			return s.watch(fd), nil
		}
		unix.Close(fd)
	}
	return nil, err
}

func (s *Server) watch(fd int) *socket {
	k := &socket{fd: fd}
	s.watched = append(s.watched, k)
	return k
}

func (k *socket) close() {
	if k.fd >= 0 {
		unix.Close(k.fd)
		k.fd, k.out = -1, nil
	}
}

// sent drops the first n bytes of what waits to be written, keeping its room when that is all.
func (k *socket) sent(n int) {
	if n == len(k.out) {
		k.out = k.out[:0]
	} else {
		k.out = k.out[n:]
	}
}

func (s *Server) closeAll() {
	for _, k := range s.watched {
		k.close()
	}
}

func (s *Server) run() {
	defer close(s.done)
	runtime.LockOSThread() // for good, since the thread is altered
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
	var polled []unix.PollFd
	origin := s.loop.Now()
	behind := func() time.Duration { return time.Since(s.began) - s.loop.Now().Sub(origin) }
	for !s.stopping {
		polled = s.flush(polled[:0])
		var timeout *unix.Timespec
		if wait, pending := s.loop.Next(); pending {
			timeout = new(unix.NsecToTimespec(int64(max(wait-behind(), 0))))
		}
		_, _ = unix.Ppoll(polled, timeout, nil) // a signal only makes it return early
		s.loop.RunFor(behind())
		for i, p := range polled {
			if k := s.watched[i]; p.Revents&^unix.POLLOUT != 0 && k.fd >= 0 {
				k.readable()
			}
		}
		s.loop.RunFor(0)
	}
	for _, k := range s.watched {
		if k != s.wake { // which Close may still use
			k.close()
		}
	}
}

// flush writes what clients have room for, and lists what to wait for.
func (s *Server) flush(polled []unix.PollFd) []unix.PollFd {
	for _, k := range s.watched {
		if len(k.out) > 0 {
			k.flush()
		}
	}
	s.watched = slices.DeleteFunc(s.watched, func(k *socket) bool { return k.fd < 0 })
	for _, k := range s.watched {
		p := unix.PollFd{Fd: int32(k.fd), Events: unix.POLLIN}
		if len(k.out) > 0 {
			p.Events |= unix.POLLOUT
		}
		polled = append(polled, p)
	}
	return polled
}

func (s *Server) work() {
	_, _ = unix.Read(s.wake.fd, s.buffer)
	select {
	case job := <-s.jobs:
		job()
	default:
	}
}

// Do runs fn on the fabric, between two MADs, and waits for it. After Close it does nothing.
func (s *Server) Do(fn func(*sim.Fabric)) {
	s.calling.Lock()
	defer s.calling.Unlock()
	s.do(func() { fn(s.fabric) })
}

func (s *Server) do(fn func()) {
	if s.stopping {
		return
	}
	finished := make(chan struct{})
	s.jobs <- func() { fn(); close(finished) }
	_, _ = unix.Write(s.wake.fd, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	<-finished
}

// Close stops the simulator. Its clients find their ports gone.
func (s *Server) Close() {
	s.calling.Lock()
	defer s.calling.Unlock()
	s.do(func() { s.stopping = true })
	<-s.done
	s.wake.close()
}

// Stats is the fabric's counters, with their times on the machine's clock, and the server's own.
type Stats struct {
	sim.Counters
	Clients  int    `json:"clients"`  // slots and umad devices in use
	Unsent   uint64 `json:"unsent"`   // MADs dropped because their client was not reading
	Rejected uint64 `json:"rejected"` // MADs that the kernel would not have sent
}

// Stats tells a benchmark how many MADs were sent, and when the last one was.
func (s *Server) Stats() (stats Stats) {
	s.Do(func(*sim.Fabric) { stats = s.stats() })
	return stats
}

func (s *Server) stats() Stats {
	stats := Stats{Counters: s.fabric.Counters(), Clients: len(s.clients()), Unsent: s.unsent, Rejected: s.rejected}
	for _, t := range [...]*time.Time{&stats.LastSent, &stats.LastRouted} {
		if !t.IsZero() {
			*t = t.Add(s.offset)
		}
	}
	return stats
}

func (s *Server) clients() (all []string) {
	s.reap()
	for i, slot := range s.slots {
		if slot != nil {
			all = append(all, fmt.Sprintf("slot %d on %s", i, slot.port.Name()))
		}
	}
	for _, handle := range slices.Sorted(maps.Keys(s.files)) {
		all = append(all, "umad device on "+s.files[handle].port.Name())
	}
	return all
}
