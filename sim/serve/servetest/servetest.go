// Package servetest serves simulated fabrics to tests, and runs outside programs on them. Only tests import it.
package servetest

import (
	"context"
	"os/exec"
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/bridge"
	"github.com/weft-fabric/weft/sim/serve"
)

// Served is a simulator that runs until its test ends.
type Served struct {
	*serve.Server
	Name string // for --ibsim
	Dir  string // where its programs work

	t testing.TB
}

// Serve starts a simulator of a file or shape, under a name of its own.
func Serve(t testing.TB, spec string, o sim.Options) *Served {
	t.Helper()
	model, err := shapes.LoadFor(o.Dialect, spec)
	if err != nil {
		t.Fatal(err)
	}
	s := &Served{Name: rig.SocketName(), Dir: t.TempDir(), t: t}
	if s.Server, err = serve.Start(s.Name, model, o, 1); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Program prepares a libibumad program to run on a node, as weft sim exec would.
// It is ended with the test, or after two minutes.
func (s *Served) Program(node string, argv ...string) *exec.Cmd {
	s.t.Helper()
	testenv.Need(s.t, "cc", argv[0])
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.t.Context()), 2*time.Minute)
	s.t.Cleanup(cancel)
	cmd := rig.Command(ctx, s.Dir, s.Name, argv...)
	var err error
	if cmd.Env, err = bridge.Environ(cmd.Env, s.Name, node); err != nil {
		s.t.Fatal(err)
	}
	return cmd
}

// Run runs a Program to its end, and returns all that it printed. It fails the test if the program fails.
func (s *Served) Run(node string, argv ...string) string {
	s.t.Helper()
	out, err := s.Program(node, argv...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%v: %v\n%s", argv, err, out)
	}
	return string(out)
}

// OPAFM runs opa-fm on a node until the test ends, with changes to its configuration as rig.OPAFMConfig takes them.
// It returns once the first sweep has ended.
func (s *Served) OPAFM(node string, changes ...string) *rig.OPAFM {
	s.t.Helper()
	cmd := s.Program(node, rig.OPAFMProgram)
	cmd.Dir = s.t.TempDir()
	config, err := rig.OPAFMConfig(changes...)
	if err != nil {
		s.t.Fatal(err)
	}
	fm, err := rig.StartOPAFM(cmd, config)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(fm.Stop)
	s.Await("opa-fm's first sweep", func(f *sim.Fabric) bool { return fm.Sweeps() > 0 && toldOfCongestion(f) || fm.Err() != nil })
	if err := fm.Err(); err != nil {
		s.t.Fatal(err)
	}
	return fm
}

// toldOfCongestion reports whether each node with a LID has the settings that opa-fm writes last, after it logs the end of a sweep.
func toldOfCongestion(f *sim.Fabric) bool {
	for n := range f.Snapshot().Nodes() {
		if device, err := f.Inspect(n.GUID); err == nil && len(device.Congestion) == 0 && device.Ports[0].Info.LID|device.Ports[1].Info.LID != 0 {
			return false
		}
	}
	return true
}

// Await waits until the fabric meets a condition, and fails the test if that takes half a minute.
func (s *Served) Await(what string, met func(*sim.Fabric) bool) {
	s.t.Helper()
	poll, limit := time.Tick(5*time.Millisecond), time.After(30*time.Second)
	for done := false; !done; {
		select {
		case <-poll:
			s.Do(func(f *sim.Fabric) { done = met(f) })
		case <-limit:
			s.t.Fatalf("waited in vain for %s: %+v", what, s.Stats())
		}
	}
}

// Up is the condition that every link is Active.
func Up(f *sim.Fabric) bool { return f.Snapshot().Census().Inactive == 0 }
