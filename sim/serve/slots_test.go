package serve_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve"
	"github.com/weft-fabric/weft/sim/serve/servetest"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/ibsim"
	"github.com/weft-fabric/weft/transport/mad"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("want %q in:\n%.2000s", want, got)
	}
}

func directed(path mad.Path, attribute mad.Attribute, tid uint64) transport.Packet {
	p := transport.Packet{Address: transport.Address{LID: mad.PermissiveLID}, MAD: make([]byte, mad.Size), Timeout: time.Minute}
	h := mad.NewHeader(mad.ClassSubnDirected, mad.Get, attribute, 0)
	h.TID = tid
	h.Encode(p.MAD)
	mad.SMP(p.MAD).SetPath(path)
	return p
}

// client is Weft's end of a connection.
type client struct {
	transport.Port
	loop     *loop.Loop
	packets  chan transport.Packet
	failures chan error
}

type opener func(*loop.Loop, string, string) (transport.Port, error)

func attach(t testing.TB, open opener, s *servetest.Served, node string) *client {
	c := &client{loop: loop.New(1), packets: make(chan transport.Packet, 1024), failures: make(chan error, 8)}
	c.Port = must(open(c.loop, s.Name, node))
	c.loop.Do(func() { c.Listen(c) })
	t.Cleanup(func() { c.Close() })
	return c
}

func (c *client) Receive(p transport.Packet) {
	p.MAD = bytes.Clone(p.MAD)
	c.packets <- p
}

func (c *client) Fail(err error) { c.failures <- err }

func (c *client) send(p transport.Packet) { c.loop.Do(func() { check(c.Send(p)) }) }

func (c *client) describe(path mad.Path) string {
	c.send(directed(path, mad.AttrNodeDescription, 1))
	return mad.Description(mad.SMP((<-c.packets).MAD).Data())
}

func TestOpenSMUnderIBSimRun(t *testing.T) {
	s := servetest.Serve(t, "ft2:8", sim.Options{})
	opensm := testenv.Start(t, testenv.Command(t, s.Name, "opensm", "-s", "0", "-d2", "-f", "stdout"))
	s.Await("OpenSM", func(f *sim.Fabric) bool { return strings.Contains(opensm.Log(), "SUBNET UP") && servetest.Up(f) })

	var far, leaf mad.LID
	s.Do(func(f *sim.Fabric) {
		held := f.Snapshot()
		far, leaf = held.Node(must(held.Lookup("node00031")).Node).Ports[1].LID, held.Port(must(held.Lookup("leaf7"))).LID
	})
	must(s.Command(`PerformanceSet "leaf7"[2] PortCounters.SymbolErrorCounter=77`))
	must(s.Command(`PerformanceSet "leaf7"[2] PortCounters.PortXmitWait=88`))
	for command, want := range map[string]string{
		"sminfo":                                    "SMINFO_MASTER",
		"ibnetdiscover":                             `"node00031"`,
		"iblinkinfo":                                "Active/  LinkUp",
		fmt.Sprint("ibroute ", leaf):                "44 valid lids dumped",
		fmt.Sprint("ibtracert 1 ", far):             `To ca`,
		fmt.Sprint("saquery ", far):                 "node00031",
		fmt.Sprint("perfquery ", leaf, 2):           "SymbolErrorCounter:..............77",
		"ibqueryerrors":                             "[PortXmitWait == 88]",
		fmt.Sprint("smpquery -c nd ", leaf, " 0,4"): "node00031",
	} {
		out, _ := testenv.Command(t, s.Name, strings.Fields(command)...).CombinedOutput() // ibqueryerrors fails on finding any
		mentions(t, string(out), want)
	}

	must(s.Command(`Unlink "leaf7"[5]`))
	s.Await("a trap to make OpenSM reroute", func(f *sim.Fabric) bool {
		held := f.Snapshot()
		return !bytes.Contains(held.Node(must(held.Lookup("leaf7")).Node).LFT, []byte{5})
	})
}

func TestOpenFallsBackOnDebiansIBSim(t *testing.T) {
	debian := testenv.IBSim(t, testenv.File(t, "pair.net", "Hca 1 \"ant\"\n[1] \"bee\"[1]\n\nHca 1 \"bee\"\n[1] \"ant\"[1]\n"))
	equal(t, "answer", attach(t, ibsim.Open, &servetest.Served{Name: debian.Socket}, "ant").describe("\x01"), "bee")
}

func TestASlotHearsOfALossOnlyAfterATimeout(t *testing.T) {
	t.Parallel()
	c := attach(t, ibsim.OpenSlot, servetest.Serve(t, "ft2:4", sim.Options{}), "")
	c.send(directed("\x01\x63", mad.AttrNodeInfo, 7))
	equal(t, "a later request's answer", c.describe("\x01"), "leaf0")
	equal(t, "timed out", (<-c.packets).Undelivered, true)
}

func TestAClientThatDoesNotReadStallsNoOne(t *testing.T) {
	const flood = 5000
	s := servetest.Serve(t, "ft2:4", sim.Options{})
	l := loop.New(1)
	deaf := must(ibsim.OpenSlot(l, s.Name, "")) // it never listens
	defer deaf.Close()
	device := must(ibsim.Driver{Simulator: s.Name}.OpenDevice(umad0))
	defer device.Close()
	agent := register(device, mad.ClassSubnDirected, 0)
	for i := range uint64(flood) {
		write(device, agent, directed("", mad.AttrNodeInfo, i), 0)
		if i%2 == 0 {
			l.Do(func() { check(deaf.Send(directed("", mad.AttrNodeInfo, i))) })
		}
	}
	s.Await("the flood to be served", func(f *sim.Fabric) bool { return f.Counters().Gets == flood+flood/2 })
	equal(t, "another client's answer", attach(t, ibsim.OpenSlot, s, "leaf1").describe(""), "leaf1")
}

func TestADeadClientLosesItsSlotAndIsSM(t *testing.T) {
	s := servetest.Serve(t, "ft2:4", sim.Options{})
	opensm := testenv.Start(t, testenv.Command(t, s.Name, "opensm", "-f", "stdout"))
	s.Await("OpenSM", servetest.Up)
	c := attach(t, ibsim.OpenSlot, s, "")
	equal(t, "IsSM beside OpenSM", c.SetIsSM(true) != nil, true)
	check(unix.Kill(opensm.PID(), unix.SIGKILL))
	opensm.Stop()
	equal(t, "IsSM after its death", c.SetIsSM(true), nil)
	equal(t, "clients", s.Stats().Clients, 1)
}

func TestStartAndStop(t *testing.T) {
	s := servetest.Serve(t, "ft2:4", sim.Options{})
	model := must(shapes.Generate("ft2:4"))
	_, err := serve.Start(s.Name, model, sim.Options{}, 1)
	mentions(t, fmt.Sprint(err), "already running")
	_, err = serve.Start(s.Name+"b", model, sim.Options{Loss: 5}, 1)
	mentions(t, fmt.Sprint(err), "from 0 to 1")
	for _, open := range []opener{ibsim.Open, ibsim.OpenSlot} {
		_, err = open(loop.New(1), s.Name, "nobody")
		mentions(t, fmt.Sprint(err), `"nobody"`)
	}

	before, c := time.Now(), attach(t, ibsim.Open, s, "")
	equal(t, "answer", c.describe("\x01"), "leaf0")
	stats := s.Stats()
	equal(t, "sent", stats.Sent, 1)
	equal(t, "LastSent is on the machine's clock", stats.LastSent.After(before) && stats.LastSent.Before(time.Now()), true)
	s.Close()
	mentions(t, (<-c.failures).Error(), "has gone")
	_, err = ibsim.Driver{Simulator: s.Name}.ReadFile("x")
	equal(t, "no longer served", errors.Is(err, ibsim.ErrNoDriver) && !errors.Is(err, os.ErrNotExist), true)
}

// The time beyond a device's latency is the sockets' and the server's.
func BenchmarkRoundTrip(b *testing.B) {
	for name, open := range map[string]opener{"driver": ibsim.Open, "slot": ibsim.OpenSlot} {
		for _, latency := range []time.Duration{0, time.Millisecond} {
			b.Run(fmt.Sprint(name, "/", latency), func(b *testing.B) {
				c := attach(b, open, servetest.Serve(b, "ft2:4", sim.Options{Latency: latency}), "")
				for b.Loop() {
					c.describe("\x01")
				}
			})
		}
	}
}
