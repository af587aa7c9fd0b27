package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
)

func TestManualPage(t *testing.T) {
	testenv.Need(t, "groff")
	groff := exec.CommandContext(t.Context(), "groff", "-man", "-ww", "-Tascii", "-P-cbou")
	groff.Stdin = strings.NewReader(expect(t, 0, "", "man"))
	out, err := groff.CombinedOutput()
	if page := string(out); err != nil || strings.Contains(page, "warning:") || !strings.Contains(page, "weft log verify") || !strings.Contains(page, "--node-name-map=FILE") {
		t.Errorf("%v:\n%s", err, page)
	}
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"topol": "topology", "--json log ver": "verify", "complet": "completion", "completion z": "zsh", "run --pri": "--priority",
		"topology --format sl": "slurm", "topology --format = sl": "slurm", "topology --state ": "", "run --once --obs": "--observe",
	} {
		if got := expect(t, 0, "", strings.Split("complete "+line, " ")...); strings.TrimSpace(got) != want {
			t.Errorf("%q gives %q", line, got)
		}
	}
}

func TestDoctorOnWeftsSimulator(t *testing.T) {
	expect(t, 0, "would become master", "doctor", "--ibsim", servetest.Serve(t, "ft2:4", sim.Options{}).Name, "--state", t.TempDir())
}

func TestDoctorAndNames(t *testing.T) {
	fabric, unused := ibsimWith(t, "ft2:4"), t.TempDir()
	f, _ := shapes.Generate("ft2:4")
	names := testenv.File(t, "names", fmt.Sprintf("%v \"attic\"\n", f.Node(f.Match("spine1")[0].Node).GUID))
	expect(t, exitFault, "FAULT port", "doctor", "--ibsim", rig.SocketName(), "--state", unused)
	expect(t, exitFault, "FAULT state", "doctor", "--ibsim", fabric.Socket, "--state", names)
	expect(t, 0, "would become master", "doctor", "--ibsim", fabric.Socket, "--state", unused)
	expect(t, exitFailed, "no node name map", "run", "--ibsim", fabric.Socket, "--state", unused, "--node-name-map", testenv.File(t, "net", expect(t, 0, "", "sim", "generate", "ft2:4")))

	expect(t, exitFailed, "missing.map", "plan", "--state", unused, "--config", testenv.File(t, "bad.yaml", "node-name-map: missing.map"))

	d := startDaemon(t, "run", "--ibsim", fabric.Socket, "--priority", "3", "--config", testenv.File(t, "weft.yaml", "node-name-map: "+names))
	d.await("SUBNET UP")
	expect(t, 0, "priority 3: master", "doctor", "--ibsim", fabric.Socket, "--node", "node00005", "--state", unused)
	expect(t, exitFault, "on this very port", "doctor", "--ibsim", fabric.Socket, "--state", unused)
	d.expect(0, "Weft is running", "doctor", "--ibsim", fabric.Socket)

	d.expect(0, "attic", "drain", "attic")
	expect(t, 0, "spine1", "discover", "--ibsim", fabric.Socket, "--node", "node00005", "--via", "sa")
	for _, via := range []string{"smp", "sa"} {
		expect(t, 0, "attic", "discover", "--ibsim", fabric.Socket, "--node", "node00005", "--via", via, "--node-name-map", names)
	}
	expect(t, 0, "SwitchName=attic", "topology", "ft2:4", "--format", "slurm", "--node-name-map", names)
}

func TestTheNameMapIsReadAgainWithoutAConfiguration(t *testing.T) {
	f, _ := shapes.Generate("ft2:4")
	guid, names := f.Node(f.Match("spine1")[0].Node).GUID, testenv.File(t, "names", `0x0002c90300001234 "away"`)
	d := startDaemon(t, "run", "--ibsim", servetest.Serve(t, "ft2:4", sim.Options{}).Name, "--node-name-map", names, "--verbose")
	d.await("SUBNET UP")
	write := func(text string) {
		if err := os.WriteFile(names, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(fmt.Sprintf("%v \"attic\"\n", guid))
	d.expect(0, "changed: the node name map", "apply")
	d.await("spine1 is now called attic")
	write("attic\n")
	d.expect(exitFailed, names, "apply")
	d.expect(0, "attic", "topology")
	write(`0x0002c90300001234 "away"`)
	d.expect(0, "changed: the node name map", "apply")
	d.await("attic is now called spine1")
}

func TestAReloadWithNothingToReadLeavesNoProblem(t *testing.T) {
	d := startDaemon(t, "run", "--ibsim", servetest.Serve(t, "ft2:4", sim.Options{}).Name)
	d.await("SUBNET UP")
	d.expect(exitFailed, "without a configuration", "apply")
	d.expect(0, "no faults", "status")

	demo := startDaemon(t, "demo", "ft2:4")
	if first, second := <-demo.lines, <-demo.lines; strings.Contains(first+second, "prefix") {
		t.Errorf("beside a manager, the demo says: %s", second)
	}
}

func TestSystemdHearsFromMasterAndStandby(t *testing.T) {
	fabric := ibsimWith(t, "ft2:4")
	for _, role := range []struct{ node, status string }{{"node00000", "idle"}, {"node00005", "standing by"}} {
		systemd, err := net.ListenPacket("unixgram", filepath.Join(t.TempDir(), "s"))
		if err != nil {
			t.Fatal(err)
		}
		t.Setenv("NOTIFY_SOCKET", systemd.LocalAddr().String())
		t.Setenv("WATCHDOG_USEC", "90000")
		startDaemon(t, "run", "--ibsim", fabric.Socket, "--node", role.node)
		t.Cleanup(func() { systemd.Close() }) // first, so that no sender waits on it
		_ = systemd.SetDeadline(time.Now().Add(time.Minute))
		for buffer, heard := make([]byte, 256), ""; heard != "WATCHDOG=1\nSTATUS="+role.status+"\nREADY=1"; {
			n, _, err := systemd.ReadFrom(buffer)
			if err != nil || strings.Contains(heard, "discovering\nREADY") {
				t.Fatalf("%v, after %q", err, heard)
			}
			heard = string(buffer[:n])
		}
	}
}
