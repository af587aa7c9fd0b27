package sa_test

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
	"github.com/weft-fabric/weft/transport/ibsim"
	"github.com/weft-fabric/weft/transport/mad"
)

// The judges run on another host than the manager, so they have no privilege.
const judgeHost = "node00005"

// mixedFabric serves a small tree with hosts of several speeds and MTUs.
func mixedFabric(t *testing.T) *servetest.Served {
	s := servetest.Serve(t, "ft2:4", sim.Options{})
	s.Do(func(f *sim.Fabric) {
		for name, signal := range map[string]events.Signal{
			"node00002": {Speed: mad.QDR, MTU: mad.MTU2048}, "node00003": {Speed: mad.FDR}, "node00006": {Width: mad.Width1x, Speed: mad.EDR},
		} {
			node, _, err := f.Find(name)
			if err != nil || f.SetSignal(node, 1, signal) != nil {
				t.Errorf("%s cannot be slowed: %v", name, err)
			}
		}
	})
	return s
}

func startWeft(t *testing.T, s *servetest.Served, lmc mad.LMC) {
	startConfigured(t, s, actors.Config{LMC: lmc})
}

// startConfigured returns a function that waits until the manager is at rest after an event of some kind.
func startConfigured(t *testing.T, s *servetest.Served, config actors.Config) (await func(events.Kind)) {
	l := loop.New(1)
	t.Cleanup(l.Close)
	port, err := ibsim.Open(l, s.Name, "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { port.Close() })
	var m *actors.Manager
	seen := map[events.Kind]bool{}
	config.Recorded = func(e events.Event) { seen[e.Body.Kind()] = true }
	l.Do(func() {
		if m, err = actors.New(l, port, actors.NoLog(), config); err == nil {
			m.Start()
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	await = func(kind events.Kind) {
		// Not s.Await, which stops the simulator that the manager may be waiting for.
		poll, limit := time.Tick(5*time.Millisecond), time.After(30*time.Second)
		for done := false; !done; l.Do(func() { done = seen[kind] && m.Idle() }) {
			select {
			case <-poll:
			case <-limit:
				t.Fatalf("waited in vain for %s", kind)
			}
		}
	}
	await("subnet.up")
	return await
}

func startOpenSM(t *testing.T, s *servetest.Served, args ...string) (stop func()) {
	p := testenv.Start(t, s.Program("", append([]string{"opensm", "-s", "0", "-d2", "-f", "stdout"}, args...)...))
	s.Await("OpenSM", func(*sim.Fabric) bool { return strings.Contains(p.Log(), "SUBNET UP") })
	return p.Stop
}

// OpenSM is the control. The flows run side by side, since the one for services sleeps for ten seconds.
func TestOsmtest(t *testing.T) {
	t.Parallel()
	var flows sync.WaitGroup
	defer flows.Wait()
	for name, start := range map[string]func(*testing.T, *servetest.Served){
		"Weft":   func(t *testing.T, s *servetest.Served) { startWeft(t, s, 0) },
		"OpenSM": func(t *testing.T, s *servetest.Served) { startOpenSM(t, s) },
	} {
		for _, series := range []string{"cvqem", "s"} {
			flows.Go(func() {
				t.Run(name+" "+series, func(t *testing.T) {
					s := mixedFabric(t)
					start(t, s)
					for _, flow := range series {
						out := s.Run(judgeHost, "osmtest", "-l", "stdout", "-f", string(flow))
						if !strings.Contains(out, `" PASS`) {
							t.Fatalf("flow %c:\n%s", flow, out)
						}
					}
				})
			})
		}
	}
}

// enrol has two hosts on one switch join, subscribe and advertise a service.
func enrol(t *testing.T, s *servetest.Served) {
	var hosts []*host
	s.Do(func(f *sim.Fabric) {
		for _, name := range []string{"node00002", "node00003"} {
			port, err := f.Attach(name)
			if err != nil {
				t.Error(err)
				return
			}
			h := &host{Port: port, guid: port.NodeInfo().PortGUID}
			hosts = append(hosts, h)
			h.Listen(h)
			h.join()
			h.send(mad.Set, &mad.InformInfo{FirstLID: mad.PermissiveLID, Generic: 1, Subscribe: 1, Number: 131}, 0, 2)
			h.send(mad.Set, &mad.ServiceRecord{ID: 7, GID: h.gid(), PKey: mad.DefaultPKey, Name: mad.NewName("nfs")}, 0x47, 3)
		}
	})
	s.Await("the hosts' requests", func(f *sim.Fabric) bool {
		copies, _ := f.Multicast(hosts[0].Node(), 1, mad.MinMulticastLID)
		return len(hosts[0].replies)+len(hosts[1].replies) == 6 && len(copies) == 1
	})
}

// records splits what saquery prints into records, in an order of their own, without the lines that differ on purpose.
func records(out, differing string) []string {
	if differing != "" {
		out = regexp.MustCompile(`(?m)^\s*(`+differing+`).*\n`).ReplaceAllString(out, "")
	}
	all := regexp.MustCompile(`(?m)^\w.* dump:$`).Split(out, -1)
	slices.Sort(all)
	return all
}

// Weft takes over from OpenSM, so the LIDs and the routes are the same. docs/sa.md explains each difference.
func TestSaqueryAgreesWithOpenSM(t *testing.T) {
	t.Parallel()
	queries := map[string]string{
		"-c": "Capability mask 2", "SMIR": "ActCount", "--smkey 1 PKTR": "Block",
		"PIR": "LocalPort", "PIR 2/1/128": "LocalPort",
	}
	for query := range strings.SplitSeq("NR,NR 3,-s,SWIR,LR,LR 2/1,LFTR,MFTR,SL2VL,VLAR,GIR,PR,"+
		"--src-to-dst node00001:node00006,MCMR,--smkey 1 MCMR,-g,SR,IIR", ",") {
		queries[query] = ""
	}
	s := mixedFabric(t)
	ask := func() map[string][]string {
		enrol(t, s)
		answers := map[string][]string{}
		for query, differing := range queries {
			answers[query] = records(s.Run(judgeHost, strings.Fields("saquery "+query)...), differing)
		}
		return answers
	}
	stop := startOpenSM(t, s, "-l", "1")
	want := ask()
	stop()
	startWeft(t, s, 1)
	for query, got := range ask() {
		got = slices.DeleteFunc(got, func(record string) bool { return strings.Contains(record, "Weft subnet manager") })
		if diff := cmp.Diff(want[query], got); diff != "" {
			t.Errorf("saquery %s (-OpenSM +Weft):\n%.2000s", query, diff)
		}
		if strings.Join(got, "") == "" {
			t.Errorf("saquery %s printed no record", query)
		}
	}
}
