// Package testenv gives tests the outside programs and files that they need.
// Only tests import it.
package testenv

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/rig"
)

// Need skips the test unless every program is installed. With CI=true it fails the test instead.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err == nil {
			continue
		}
		if os.Getenv("CI") == "true" {
			t.Fatalf("%s is not installed: add its package to .ci/run", program)
		}
		t.Skipf("%s is not installed", program)
	}
}

// Root is the top folder of the source tree.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Fabric is the path of a file from a real cluster. Such files are no part of
// the project, so the test is skipped, in CI too, where this one is absent.
func Fabric(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "..", "shared", "fabrics", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("the fabric file %s is not at hand", name)
	}
	return path
}

// File writes text to a file that lasts as long as the test, and returns its path.
func File(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// IBSim runs Debian's ibsim on a fabric file, under a socket name of its own, until the test ends.
func IBSim(t testing.TB, file string) *rig.IBSim {
	t.Helper()
	Need(t, "ibsim")
	sim, err := rig.StartIBSim(context.WithoutCancel(t.Context()), t.TempDir(), file)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(sim.Stop)
	return sim
}

// Command prepares a libibumad program to run under ibsim-run, in a folder of
// its own, against the simulator at socket. It is ended with the test, or after
// a minute. To attach it to another node than the first, add SIM_HOST=name to its Env.
func Command(t testing.TB, socket string, argv ...string) *exec.Cmd {
	t.Helper()
	Need(t, "ibsim-run", argv[0])
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), time.Minute)
	cmd := rig.Command(ctx, t.TempDir(), socket, append([]string{"ibsim-run"}, argv...)...)
	t.Cleanup(cancel)
	return cmd
}

// Run runs a libibumad program to its end, and returns all that it printed. It fails the test if the program fails.
func Run(t testing.TB, socket string, argv ...string) string {
	t.Helper()
	out, err := Command(t, socket, argv...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", argv, err, out)
	}
	return string(out)
}

// Start runs cmd, such as OpenSM, in the background until the test ends.
func Start(t testing.TB, cmd *exec.Cmd) *rig.Process {
	t.Helper()
	p, err := rig.Start(cmd, filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	return p
}
