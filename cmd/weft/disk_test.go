package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/events/stream"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve"
	"github.com/weft-fabric/weft/sim/serve/servetest"
)

// outpost is a fabric that has been brought up once, with a partition, a key and a drain.
type outpost struct {
	*servetest.Served
	t             *testing.T
	state, config string
}

func newOutpost(t *testing.T, folder string) *outpost {
	s := &outpost{Served: servetest.Serve(t, "ft2:4", sim.Options{}), t: t, state: filepath.Join(folder, "state")}
	s.config = testenv.File(t, "weft.yaml", "keys: {m-key-file: "+testenv.File(t, "key", "0x5ec2e7")+"}\npartitions: [{name: a, pkey: 5, members: all=full}]")
	d := s.start("--config", s.config)
	d.expect(0, "is drained", "drain", "spine0", "--reason", "new fans")
	d.stop()
	return s
}

func (s *outpost) start(args ...string) *daemonUnderTest {
	d := startDaemonIn(s.t, s.state, append([]string{"run", "--ibsim", s.Name}, args...)...)
	d.await("SUBNET UP")
	return d
}

// requireManaged restarts a host, and requires that it gets its LID and partition back.
func (s *outpost) requireManaged() {
	s.t.Helper()
	var host *sim.Port
	s.Do(func(f *sim.Fabric) {
		host, _ = f.Attach("node00005")
		_, _ = f.Kill(host.Node()), f.Revive(host.Node())
	})
	eventually(s.t, "the host is back", func() (back bool) {
		s.Do(func(*sim.Fabric) { back = host.Home().LID != 0 && len(host.PKeys()) == 2 })
		return back
	})
}

// subscribe reads from the stream all that follows the log's last gap, and holds it against the log.
func subscribe(t *testing.T, d *daemonUnderTest) error {
	t.Helper()
	var after events.Position
	logged := logtest.Collect(t, control.Folder(d.state).Events(t.Context(), history.Query{Since: history.AtSeq(1)}))
	for i, e := range slices.Backward(logged) {
		if e.Body.Kind() == "log.gap" {
			after, logged = e.Position, logged[i+1:]
			break
		}
	}
	client, err := stream.Dial(d.state)
	must(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for e, err := range client.Follow(ctx, after) {
		if err != nil {
			return err
		} else if !reflect.DeepEqual(e, logged[0]) {
			t.Fatalf("the stream has %+v, and the log %+v", e, logged[0])
		}
		if logged = logged[1:]; len(logged) == 0 {
			break
		}
	}
	return nil
}

func (d *daemonUnderTest) awaitStatus(status int, words string) {
	d.t.Helper()
	var out bytes.Buffer
	defer func() {
		if d.t.Failed() {
			d.t.Log(&out)
		}
	}()
	eventually(d.t, "the status says "+words, func() bool {
		out.Reset()
		return execute(d.t.Context(), []string{"status", "--state", d.state}, &out, &out) == status && strings.Contains(out.String(), words)
	})
}

// spoil changes the files that match, and returns the last as it is then.
func (s *outpost) spoil(pattern string, change func([]byte) []byte) (content []byte) {
	paths, _ := filepath.Glob(filepath.Join(s.state, pattern))
	if len(paths) == 0 {
		s.t.Fatalf("no file matches %s", pattern)
	}
	for _, path := range paths {
		whole, err := os.ReadFile(path)
		must(s.t, err)
		content = change(whole)
		must(s.t, os.WriteFile(path, content, 0o600))
	}
	return content
}

func (s *outpost) requireKept(pattern string, want []byte) {
	s.t.Helper()
	if kept := s.spoil(pattern, func(b []byte) []byte { return b }); !bytes.Equal(kept, want) {
		s.t.Errorf("%s is not the damaged file", pattern)
	}
}

// flipAfter flips a bit a little after each mark.
func flipAfter(mark string, distance int) func([]byte) []byte {
	return func(b []byte) []byte {
		for _, rest := range bytes.Split(b, []byte(mark))[1:] {
			rest[distance] ^= 1
		}
		return b
	}
}

// cutShort leaves little, since most of a log's file is room to grow, and losing that loses no event.
func cutShort(b []byte) []byte { return b[:len(b)/10] }

func TestDamagedFiles(t *testing.T) {
	t.Parallel()
	const streamDir = "stream/jetstream/*/streams/*/"
	for name, c := range map[string]struct {
		files, kept, says string
		change            func([]byte) []byte
	}{
		"log cut":        {"log/*.events", "damaged/*", "repaired the log", cutShort},
		"log flipped":    {"log/*.events", "damaged/*", "repaired the log", flipAfter("\x28\xb5\x2f\xfd", 40)},
		"keys cut":       {"keys.json", "keys.json.damaged.*", "keys were damaged", cutShort},
		"keys flipped":   {"keys.json", "keys.json.damaged.*", "keys were damaged", flipAfter("5ec2e", 0)},
		"stream cut":     {streamDir + "msgs/*", "", "", cutShort},
		"stream flipped": {streamDir + "msgs/*.blk", "", "", flipAfter("link.up", 3)},
		"stream's meta":  {streamDir + "meta.inf", "", "", cutShort},
		"credentials":    {"nats.json", "", "", cutShort},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newOutpost(t, t.TempDir())
			damaged := s.spoil(c.files, c.change)
			if c.files == "keys.json" {
				expect(t, exitFailed, "keys.json is damaged", "run", "--ibsim", s.Name, "--state", s.state)
			} else if c.kept != "" {
				expect(t, exitFailed, "is damaged", "topology", "--state", s.state)
			}
			d := startDaemonIn(t, s.state, "run", "--ibsim", s.Name, "--config", s.config)
			d.await(c.says)
			s.requireManaged()
			if d.awaitStatus(0, ", 0 behind"); c.kept != "" {
				s.requireKept(c.kept, damaged)
			}
			d.expect(0, "sound", "log", "verify")
			// The server finds a flipped bit only as it reads it, and skips that message.
			if err := subscribe(t, d); name != "stream flipped" || !errors.Is(err, stream.ErrGap) {
				must(t, err)
			}
		})
	}
}

func TestAFileThatAnotherProgramHasLocked(t *testing.T) {
	t.Parallel()
	s := newOutpost(t, t.TempDir())
	file, err := os.Open(filepath.Join(s.state, "log", "00000000000000000000.events"))
	must(t, err)
	defer file.Close()
	must(t, syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	s.start().expect(0, "new fans", "holds")
	s.requireManaged()
}

func TestThePortGoesAndReturns(t *testing.T) {
	t.Parallel()
	s := newOutpost(t, t.TempDir())
	d := s.start("--config", testenv.File(t, "first.yaml", "partitions: [{name: b, pkey: 6, members: all=full}, {name: c, pkey: 7, members: all=full}]"))
	d.expect(0, "", "apply", "--config", s.config)
	s.Close()
	d.await("still waiting")
	d.expect(exitFault, "the manager failed", "status")
	model, err := shapes.Load("ft2:4")
	must(t, err)
	s.Server, err = serve.Start(s.Name, model, sim.Options{}, 1)
	must(t, err)
	d.await("SUBNET UP")
	s.requireManaged() // under the configuration that was last applied
	d.expect(0, "new fans", "holds")
	s.Close()
	if d.await("waiting for it"); d.stop() != 0 {
		t.Error("a stop while it waits counts as a failure")
	}
}

func TestTheConsoleIsClosed(t *testing.T) {
	t.Parallel()
	s := newOutpost(t, t.TempDir())
	reader, writer, err := os.Pipe()
	must(t, errors.Join(err, reader.Close()))
	defer writer.Close()
	cmd := weftCommand(t, "run", "--once", "--ibsim", s.Name, "--state", s.state)
	cmd.Stderr = writer
	must(t, cmd.Run())
}

// ownDisk runs the test again in a mount namespace of its own. There it returns a small file system, and elsewhere nothing.
func ownDisk(t *testing.T) string {
	const inside = "WEFT_TEST_NAMESPACE"
	if os.Getenv(inside) != "" {
		disk := t.TempDir()
		if err := syscall.Mount("weft", disk, "tmpfs", 0, "size=4m,nr_inodes=100"); err != nil {
			t.Skipf("a file system cannot be mounted here: %v", err)
		}
		t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
		return disk
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), inside+"=1"), &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	switch out, err := cmd.CombinedOutput(); {
	case cmd.Process == nil || bytes.Contains(out, []byte("--- SKIP")):
		t.Skipf("user namespaces are not allowed here: %v %s", err, out)
	case err != nil:
		t.Fatalf("%v\n%s", err, out)
	}
	return ""
}

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	disk := ownDisk(t)
	if disk == "" {
		return
	}
	s, ballast := newOutpost(t, disk), filepath.Join(disk, "ballast")
	fill := func() { _ = os.WriteFile(ballast, make([]byte, 4<<20), 0o600) }
	fill()
	d := s.start()
	for range 2 { // at the start, and while it runs
		eventually(t, "the log fails", func() bool {
			s.requireManaged()
			return execute(t.Context(), []string{"sweep", "--state", s.state}, &bytes.Buffer{}, &bytes.Buffer{}) == exitFailed
		})
		d.awaitStatus(exitFault, "no space left on device")
		d.expect(exitFailed, "commands are refused", "undrain", "spine0")
		s.requireManaged()
		must(t, os.Remove(ballast))
		d.awaitStatus(0, ", 0 behind")
		must(t, subscribe(t, d))
		fill()
	}
	if report := d.expect(0, "sound", "log", "verify"); strings.Contains(report, "missing") {
		t.Error(report)
	}
}

func TestADamagedLogOnAReadOnlyDisk(t *testing.T) {
	t.Parallel()
	disk := ownDisk(t)
	if disk == "" {
		return
	}
	s := newOutpost(t, disk)
	damaged := s.spoil("log/*.events", flipAfter("summary", 20))
	must(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	d := startDaemonIn(t, s.state, "run", "--ibsim", s.Name)
	d.await("it is damaged, and the repair failed")
	s.requireManaged() // with the policy from the damaged file
	expect(t, exitFailed, "", "status", "--state", s.state)
	must(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT, ""))
	d.awaitStatus(0, "new fans")
	s.requireKept("damaged/*", damaged)
	d.expect(0, "sound", "log", "verify")
}
