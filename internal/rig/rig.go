// Package rig runs simulators, and programs attached to them, as child
// processes. The benchmark and the tests share it.
package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// patience is how long a process has between SIGTERM and SIGKILL.
const patience = 10 * time.Second

// SocketName returns a name for a simulator's sockets that no other has.
func SocketName() string { return "weft" + rand.Text()[:10] }

// Command prepares a program that works in dir, and finds the simulator at
// socket. It gets SIGTERM when ctx ends, and never outlives its parent.
func Command(ctx context.Context, dir, socket string, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "IBSIM_SOCKNAME="+socket, "OSM_CACHE_DIR="+dir, "OSM_TMP_DIR="+dir)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = patience
	dieWithParent(cmd)
	return cmd
}

// Process is a program that runs in the background.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs cmd, appending to the file log whatever output is not already taken.
func Start(cmd *exec.Cmd, log string) (*Process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	if cmd.Stderr = out; cmd.Stdout == nil {
		cmd.Stdout = out
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, log: log, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Err reports the outcome
		close(p.exited)
	}()
	return p, nil
}

// PID is the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log is what the process has written so far.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// Err is nil while the process runs. Afterwards it quotes the end of the log.
func (p *Process) Err() error {
	select {
	case <-p.exited:
		log := p.Log()
		return fmt.Errorf("%s ended (%v): %s", p.cmd, p.cmd.ProcessState, log[max(0, len(log)-1000):])
	default:
		return nil
	}
}

// Stop ends the process and waits for it.
func (p *Process) Stop() {
	_ = p.cmd.Cancel() // fails only if it has already ended
	defer time.AfterFunc(patience, func() { _ = p.cmd.Process.Kill() }).Stop()
	<-p.exited
}

// PeakMemory is the most memory that the process has held, in bytes.
func (p *Process) PeakMemory() int { return p.procNumber("status", "VmHWM:") << 10 }

// CPUTime is the processor time that all its threads have used, to a hundredth of a second.
func (p *Process) CPUTime() time.Duration {
	const userAt = 11 // among the fields that follow the program's name
	fields := strings.Fields(p.procAfter("stat", ") "))
	if len(fields) < userAt+2 {
		return 0
	}
	user, _ := strconv.Atoi(fields[userAt])
	system, _ := strconv.Atoi(fields[userAt+1])
	return time.Duration(user+system) * 10 * time.Millisecond
}

// procAfter is what follows key in one of the process's files under /proc. It is empty once the process has ended.
func (p *Process) procAfter(file, key string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), file))
	_, rest, _ := strings.Cut(string(text), key)
	return rest
}

func (p *Process) procNumber(file, key string) (n int) {
	_, _ = fmt.Sscan(p.procAfter(file, key), &n)
	return n
}
