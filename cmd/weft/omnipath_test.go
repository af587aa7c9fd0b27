package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestEverydayCommandsOnOmniPath(t *testing.T) {
	t.Parallel()
	lab, dir := servetest.Serve(t, "ft2:4", sim.Options{Dialect: mad.OmniPath}).Name, t.TempDir()
	settings, recording := filepath.Join(dir, "etc", "weft.yaml"), filepath.Join(dir, "up.rec")
	const opafm = `<Config><Fm><Shared><Start>1</Start><Hfi>1</Hfi><Port>1</Port></Shared></Fm></Config>`
	var said strings.Builder
	if execute(t.Context(), []string{"import", testenv.File(t, "opafm.xml", opafm), "--out", settings}, &said, &said) == exitFailed {
		t.Fatal(&said)
	}
	d := startDaemon(t, "run", "--ibsim", lab, "--config", settings, "--record", recording)
	d.await("SUBNET UP: 6 switches, 8 adapters and 16 links")

	ask := func(status int, words string, args ...string) string {
		t.Helper()
		return expect(t, status, words, append(args, "--ibsim", lab, "--node", "node00005")...)
	}
	if bySMP, bySA := ask(0, "4x 25G", "discover"), ask(0, "", "discover", "--via", "sa"); bySMP != bySA {
		t.Errorf("the devices show\n%s\nand the administrator\n%s", bySMP, bySA)
	}
	ask(0, "10240", "query", "path", "slid=7", "dlid=12")
	ask(exitFailed, "use weft lanes", "query", "sltovl", "lid=7")
	ask(0, "priority 0: master", "doctor", "--state", d.state)

	d.expect(0, "no faults", "status")
	d.expect(0, "all arrive", "check")
	d.expect(0, "P_Key 0x8001", "lanes", "node00001", "node00007")
	d.expect(0, "leaf0 port 3: Simulated", "cables", "leaf0")
	d.expect(0, "leaf0 port 3 has its LED on", "led", "leaf0:3")
	d.expect(0, "no traffic", "drain", "spine1")
	d.expect(0, "nothing changes", "plan")
	d.expect(0, "recorded", "record", "stop")
	expect(t, 0, "matches the recording", "replay", recording)

	// The recording knows what sort of fabric it is of.
	site := rig.SocketName()
	served := spawn(t, "sim", "serve", recording, "--ibsim", site)
	eventually(t, "the simulator to be ready", func() bool { return strings.Contains(served.Log(), "is ready") })
	expect(t, 0, "4x 25G", "discover", "--ibsim", site)
}

func TestAFlagOverridesTheSettingThatExcludesIt(t *testing.T) {
	line, err := kong.Must(&commands{}).Parse([]string{"run", "--device", "hfi1_0"})
	must(t, err)
	run, err := settle(&config.Config{Sections: config.Sections{Flags: map[string]string{"ibsim": "lab"}}}, line)
	if must(t, err); run.IBSim != "" || run.Device != "hfi1_0" {
		t.Errorf("it would use %+v", run.portFlags)
	}
}

func TestABadLineNamesItsHelp(t *testing.T) {
	expect(t, exitFailed, "(see weft log backup --help)", "log", "backup")
	expect(t, exitFailed, "(see weft --help)", "stauts")
}
