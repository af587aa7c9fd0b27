package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/internal/testenv"
)

const peerSecret = "0123456789abcdef0123456789abcdef"

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for limit := time.After(30 * time.Second); !holds(); {
		select {
		case <-tick.C:
		case <-limit:
			t.Fatalf("it never came about that %s", what)
		}
	}
}

// shows waits until a command prints some words.
func (d *daemonUnderTest) shows(words string, args ...string) {
	d.t.Helper()
	var out strings.Builder
	defer func() {
		if d.t.Failed() {
			d.t.Log(&out)
		}
	}()
	eventually(d.t, "it showed "+words, func() bool {
		out.Reset()
		execute(d.t.Context(), append(args, "--state", d.state), &out, &out)
		return strings.Contains(out.String(), words)
	})
}

// peers returns a function that starts one of two managers on a new fabric.
func peers(t *testing.T, flags ...string) func(i int, secret string, more ...string) *daemonUnderTest {
	sim := ibsimWith(t, "ft2:8")
	addresses, err := rig.FreeAddresses(2)
	if err != nil {
		t.Fatal(err)
	}
	return func(i int, secret string, more ...string) *daemonUnderTest {
		config, err := rig.PeerConfig(t.TempDir(), addresses, i, secret)
		if err != nil {
			t.Fatal(err)
		}
		node := [...]string{"node00000", "node00020"}[i]
		return startDaemon(t, slices.Concat([]string{"run", "--ibsim", sim.Socket, "--node", node, "--config", config, "--priority", fmt.Sprint(1 - i)}, flags, more)...)
	}
}

func outsideNATS(t *testing.T) string {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if s.Start(); !s.ReadyForConnections(time.Minute) {
		t.Fatal("the NATS server did not start")
	}
	return s.ClientURL()
}

func TestAStandbyFollowsTheLogAndCarriesItOn(t *testing.T) {
	for _, way := range []string{"directly", "through an outside server"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			var flags []string
			if way != "directly" {
				flags = []string{"--nats-url", outsideNATS(t)}
			}
			start := peers(t, flags...)
			first := start(0, peerSecret)
			first.await("SUBNET UP")
			second := start(1, peerSecret)
			second.await("this manager is standby")
			first.expect(0, "", "drain", "leaf1:6", "--reason", "a worn cable")
			second.shows("a worn cable", "holds")
			second.shows("is master, and this one is 0 events behind", "status")
			second.shows("no faults", "status")

			first.shows("priority 0: standby", "status")
			first.expect(0, "is master now", "handover")
			second.await("SUBNET UP")
			second.expect(0, "", "drain", "leaf2:6", "--reason", "a bent plug")
			first.shows("a bent plug", "holds")
			first.expect(0, "to hand over", "events")

			second.stop()
			first.await("does not answer")
			first.await("SUBNET UP")
			first.expect(0, "a worn cable", "holds")
			first.expect(0, "sound", "log", "verify")
			if _, err := os.Stat(filepath.Join(first.state, "abandoned")); err == nil {
				t.Error("history was set aside, though it never branched")
			}
		})
	}
}

func TestPeersAreRecordedAndReplayed(t *testing.T) {
	t.Parallel()
	start, dir := peers(t), t.TempDir()
	captures := [...]string{filepath.Join(dir, "master"), filepath.Join(dir, "standby")}
	first := start(0, peerSecret)
	first.await("SUBNET UP")
	second := start(1, peerSecret, "--record", captures[1])
	second.shows("is master, and this one is 0 events behind", "status")

	first.expect(0, "", "record", "start", captures[0])
	first.shows("priority 0: standby", "status")
	first.shows("idle", "status")
	first.expect(0, "", "drain", "leaf1:6", "--reason", "a worn cable")
	second.shows("a worn cable", "holds")
	first.expect(0, "is master now", "handover")
	second.await("SUBNET UP")
	second.expect(0, "", "drain", "leaf2:6", "--reason", "a bent plug")
	first.shows("a bent plug", "holds")
	for i, d := range [...]*daemonUnderTest{first, second} {
		d.expect(0, "recorded", "record", "stop")
		var out strings.Builder
		if status := execute(t.Context(), []string{"replay", captures[i]}, &out, &out); status != 0 {
			t.Errorf("replaying %s gives %d:\n%s", captures[i], status, &out)
		}
	}
}

func TestAStrangerIsGivenNoLog(t *testing.T) {
	t.Parallel()
	start := peers(t)
	start(0, peerSecret).await("SUBNET UP")
	stranger := start(1, strings.ToUpper(peerSecret))
	stranger.await("subnet prefix 0xfe80000000000000 too")
	stranger.shows("it has another secret", "status")
	stranger.shows("0 switches", "status")
}

// openSM runs Debian's, with a standby's patience cut from most of a minute to a second.
func openSM(t *testing.T, sim *rig.IBSim, priority int) (p *rig.Process, enters func(state string)) {
	// Each trap that it sends holds a place in its window for ever, since ibsim drops the repress. With four places it soon falls silent.
	const window = "max_wire_smps 100\nmax_wire_smps2 100\n"
	config := testenv.File(t, "opensm.conf", fmt.Sprintf("sm_priority %d\nsminfo_polling_timeout 250\npolling_retry_number 3\nsweep_interval 1\n%s", priority, window))
	cmd := testenv.Command(t, sim.Socket, "opensm", "-F", config, "-f", filepath.Join(t.TempDir(), "opensm.log"))
	cmd.Env = append(cmd.Env, "SIM_HOST=node00020")
	p = testenv.Start(t, cmd)
	return p, func(state string) {
		t.Helper()
		eventually(t, "OpenSM entered "+state, func() bool { return strings.Contains(p.Log(), "Entering "+state) })
	}
}

func tablesOf(t *testing.T, sim *rig.IBSim) string {
	t.Helper()
	tables, err := testenv.Command(t, sim.Socket, "dump_fts").Output()
	if err != nil || len(tables) == 0 {
		t.Fatalf("dump_fts printed nothing: %v", err)
	}
	return string(tables)
}

func TestSharesAFabricWithOpenSM(t *testing.T) {
	run := func(t *testing.T, sim *rig.IBSim, priority string) *daemonUnderTest {
		return startDaemon(t, "run", "--ibsim", sim.Socket, "--node", "node00000", "--priority", priority)
	}
	// leads waits until a third host names a master, and returns the LIDs and tables.
	leads := func(t *testing.T, sim *rig.IBSim, priority string) string {
		t.Helper()
		eventually(t, "the manager of priority "+priority+" led", func() bool {
			ask := testenv.Command(t, sim.Socket, "sminfo")
			ask.Env = append(ask.Env, "SIM_HOST=node00009")
			out, _ := ask.Output()
			return strings.Contains(string(out), "priority "+priority+" state 3") && strings.Count(testenv.Run(t, sim.Socket, "iblinkinfo"), "Active/") == 128
		})
		return tablesOf(t, sim)
	}
	t.Run("Weft stands by, succeeds it and hands back", func(t *testing.T) {
		t.Parallel()
		sim := ibsimWith(t, "ft2:8")
		other, enters := openSM(t, sim, 5)
		enters("MASTER")
		weft := run(t, sim, "1")
		weft.await("this manager is standby")
		before := leads(t, sim, "5")
		weft.shows("priority 5: master", "status")
		other.Stop()
		if weft.await("SUBNET UP"); leads(t, sim, "1") != before {
			t.Error("taking over changed a LID or a route")
		}
		// ibsim drops the repress of the trap that this OpenSM sends, and so it never sweeps. The next test goes further.
		_, enters = openSM(t, sim, 5)
		weft.shows("it handed over", "status")
		enters("MASTER")
	})
	t.Run("Weft takes over by priority, and OpenSM stands by, is handed to and succeeds it", func(t *testing.T) {
		t.Parallel()
		sim := ibsimWith(t, "ft2:8")
		_, enters := openSM(t, sim, 5)
		enters("MASTER")
		leads(t, sim, "5")
		weft := run(t, sim, "9")
		weft.shows("priority 5: standby", "status")
		enters("STANDBY")
		leads(t, sim, "9")
		weft.stop()
		leads(t, sim, "5")

		weft = run(t, sim, "9")
		weft.shows("priority 5: standby", "status")
		weft.await("SUBNET UP")
		weft.expect(0, "is master now", "handover")
		leads(t, sim, "5")
	})
}

// pathSLs asks the master for the SL between each two hosts, and writes them as ibdiagnet does.
func pathSLs(t *testing.T, sim *rig.IBSim) string {
	hosts := regexp.MustCompile(`(?m)^CA +(\d+) +1 (0x\w+)`).FindAllStringSubmatch(testenv.Run(t, sim.Socket, "ibnetdiscover", "-p"), -1)
	var dump strings.Builder
	for _, from := range hosts {
		for _, to := range hosts {
			record := testenv.Run(t, sim.Socket, "saquery", "--src-to-dst", from[1]+":"+to[1])
			fmt.Fprintln(&dump, from[2], to[1], regexp.MustCompile(`\bsl\.+0x(\d)`).FindStringSubmatch(record)[1])
		}
	}
	return dump.String()
}

func TestTakesOverOpenSMsTablesOfARing(t *testing.T) {
	for _, engine := range []string{"minhop", "lash", "dfsssp", "nue"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			sim := ibsimWith(t, "torus:5:1:1:1")
			log := filepath.Join(t.TempDir(), "opensm.log")
			other := testenv.Start(t, testenv.Command(t, sim.Socket, "opensm", "-Q", "-R", engine, "--nue_max_num_vls", "4", "-d2", "-f", log))
			eventually(t, "OpenSM brought the subnet up", func() bool {
				text, _ := os.ReadFile(log)
				return strings.Contains(string(text), "SUBNET UP")
			})
			sls, before := pathSLs(t, sim), tablesOf(t, sim)
			other.Stop()

			weft := startDaemon(t, "run", "--ibsim", sim.Socket, "--path-sls", testenv.File(t, "ibdiagnet.psl", sls))
			if weft.await("SUBNET UP"); engine == "minhop" {
				weft.expect(0, "credit loop, so", "events")
			} else if diff := cmp.Diff(before+sls, tablesOf(t, sim)+pathSLs(t, sim)); diff != "" {
				t.Errorf("taking over changed a route or an SL:\n%s", diff)
			}
			if engine == "lash" || engine == "dfsssp" { // on a ring, nue's tables may be safe on one lane
				weft.expect(0, "routing (adopted)", "events")
			}
			weft.expect(0, "", "check")
		})
	}
}
