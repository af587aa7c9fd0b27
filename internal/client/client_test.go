package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/ibsim"
	"github.com/weft-fabric/weft/transport/mad"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Target{}, Destination{})); diff != "" {
		t.Errorf("%s (-want +got):\n%.2000s", what, diff)
	}
}

// world is a served fabric in which every seventh adapter is a storage target.
type world struct {
	*servetest.Served
	t       *testing.T
	targets int
}

func newWorld(t *testing.T, spec string) *world {
	w := &world{Served: servetest.Serve(t, spec, sim.Options{}), t: t}
	w.Do(func(f *sim.Fabric) {
		for i, n := range f.Snapshot().Sorted() {
			if i%7 == 1 && f.MakeTarget(n.GUID) == nil {
				for range n.EndPorts() {
					w.targets++
				}
			}
		}
	})
	return w
}

func (w *world) open(node string) (*loop.Loop, transport.Port, func()) {
	l := loop.New(1)
	port := must(ibsim.Open(l, w.Name, node))
	stop := sync.OnceFunc(func() { port.Close(); l.Close() })
	w.t.Cleanup(stop)
	return l, port, stop
}

// weft manages the world from a node until stopped.
func (w *world) weft(node string) (stop func()) {
	l, port, stop := w.open(node)
	up := make(chan error, 2)
	config := actors.Config{Stopped: func(err error) { up <- err }, Recorded: func(e events.Event) {
		if _, is := e.Body.(*events.SubnetUp); is {
			up <- nil
		}
	}}
	l.Do(must(actors.New(l, port, actors.NoLog(), config)).Start)
	if err := <-up; err != nil {
		w.t.Fatal(err)
	}
	return stop
}

func (w *world) openSM(flags ...string) (stop func()) {
	p := testenv.Start(w.t, w.Program("", append([]string{"opensm", "-s", "0", "-d2", "-f", "stdout"}, flags...)...))
	w.Await("OpenSM", func(f *sim.Fabric) bool { return strings.Contains(p.Log(), "SUBNET UP") && servetest.Up(f) })
	return p.Stop
}

func (w *world) client() *Client {
	l, port, _ := w.open("")
	return New(l, port, Options{})
}

// tampered is a client whose answers from the administrator first go through change, which may drop one by returning nil.
func (w *world) tampered(o Options, change func(h *mad.SAHeader, answer []byte) []byte) *Client {
	l, port, _ := w.open("")
	return New(l, &tamperer{Port: port, change: change}, o)
}

type tamperer struct {
	transport.Port
	transport.Receiver
	change func(*mad.SAHeader, []byte) []byte
}

func (t *tamperer) Listen(r transport.Receiver) { t.Receiver = r; t.Port.Listen(t) }

func (t *tamperer) Receive(p transport.Packet) {
	var h mad.SAHeader
	if h.Decode(p.MAD) == nil && h.Class == mad.ClassSubnAdm {
		if p.MAD = t.change(&h, p.MAD); len(p.MAD) >= mad.SAHeaderSize {
			h.Encode(p.MAD)
		}
	}
	t.Receiver.Receive(p)
}

func (w *world) discover() *Map {
	l, port, stop := w.open("")
	defer stop()
	return must(Discover(w.t.Context(), l, port, actors.Config{}))
}

// layout is all that weft discover prints of a map.
type layout struct {
	history.Topology
	Tables map[mad.GUID][]byte
	Faults []string
}

func layoutOf(m *Map) layout {
	l := layout{history.TopologyOf(m.Fabric), map[mad.GUID][]byte{}, m.Faults}
	for n := range m.Nodes() {
		if len(n.LFT) > 0 {
			l.Tables[n.GUID] = n.LFT
		}
	}
	return l
}

func TestSameAnswersFromWeftAndOpenSM(t *testing.T) {
	for _, spec := range []string{"ft3:4:4", "torus:3:3:1:2", "lab-loopback.ibnd", "qdr-144.ibnd"} {
		t.Run(spec, func(t *testing.T) {
			if t.Parallel(); strings.HasSuffix(spec, ".ibnd") {
				spec = testenv.Fabric(t, spec)
			}
			w := newWorld(t, spec)
			ask := func(manager string) (layout, *Targets) {
				c := w.client()
				same(t, manager+"'s records against the devices", layoutOf(must(c.Map(t.Context(), true))), layoutOf(w.discover()))
				return layoutOf(must(c.Map(t.Context(), false))), must(c.Targets(t.Context()))
			}
			stop := w.openSM()
			theirs, theirTargets := ask("OpenSM")
			stop()
			w.weft("")
			ours, ourTargets := ask("Weft")
			same(t, "the maps", ours, theirs)
			same(t, "the targets", ourTargets, theirTargets)
			w.Do(func(f *sim.Fabric) { same(t, "the census", ours.Census, f.Snapshot().Census()) })
			if len(ourTargets.Ports) != w.targets || w.targets == 0 || ourTargets.Faulty() || ours.Faults != nil {
				t.Errorf("of %d targets, found %v; faults: %v", w.targets, ourTargets, ours.Faults)
			}
		})
	}
}

func TestMapWithoutWholeTables(t *testing.T) {
	w := newWorld(t, "ft3:4:4")
	w.weft("")
	want := layoutOf(must(w.client().Map(t.Context(), true)))
	for name, change := range map[string]func(*mad.SAHeader, []byte) []byte{
		"cut as by ibsim": func(_ *mad.SAHeader, b []byte) []byte { return b[:min(len(b), mad.Size)] },
		"ports refused": func(h *mad.SAHeader, b []byte) []byte {
			if h.Method == mad.GetTable.Response() && h.Attribute == mad.AttrPortInfoRecord {
				h.Status = mad.StatusNoResources
			}
			return b
		},
	} {
		same(t, name, layoutOf(must(w.tampered(Options{}, change).Map(t.Context(), true))), want)
	}
	short := w.tampered(Options{}, func(h *mad.SAHeader, b []byte) []byte {
		if h.Attribute == mad.AttrNodeRecord {
			return b[:len(b)-8*int(h.Offset)]
		}
		return b
	})
	if m := must(short.Map(t.Context(), false)); len(m.Faults) != 4 || !strings.Contains(m.Faults[0], "both ends") {
		t.Errorf("with a switch's NodeRecord missing, the faults are %q", m.Faults)
	}
}

func TestOnDebiansIBSim(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	must(0, formats.WriteIBNetDiscover(&text, must(shapes.Generate("ft2:6"))))
	file := testenv.File(t, "fabric.ibnd", text.String())
	w := &world{Served: &servetest.Served{Name: testenv.IBSim(t, file).Socket}, t: t}
	w.weft("")
	c := w.client()
	same(t, "the map", layoutOf(must(c.Map(t.Context(), true))), layoutOf(w.discover()))
	if records, err := c.Ask(t.Context(), must(ParseQuery("node", nil))); len(records) != 1 || !errors.Is(err, errCut) {
		t.Errorf("a cut table gave %d records and %v", len(records), err)
	}
}

func TestDiscoverOnlyReadsAndNamesFaults(t *testing.T) {
	w := newWorld(t, "ft2:4")
	w.Do(func(f *sim.Fabric) {
		guid := func(name string) mad.GUID { return f.Snapshot().Node(must(f.Snapshot().Lookup(name)).Node).GUID }
		must(0, errors.Join(f.SetLID(guid("node00002"), 1, 9, 0), f.SetLID(guid("node00003"), 1, 9, 0), f.Silence(guid("node00005"), true)))
	})
	m := w.discover()
	if all := strings.Join(m.Faults, "\n"); len(m.Faults) != 2 || !strings.Contains(all, "has LID 9") || !strings.Contains(all, "leaf2 port 2") {
		t.Errorf("the faults are %q", m.Faults)
	}
	same(t, "adapters", m.Census().Adapters, 7)
	same(t, "Sets", w.Stats().Sets, 0)
	_, err := w.client().Map(t.Context(), false)
	wantError(t, err, "no subnet manager has set up")
}

func TestResolve(t *testing.T) {
	w := newWorld(t, "ft2:4")
	w.weft("node00007")
	c, m := w.client(), w.discover()
	for route, want := range map[string]string{"0": "node00000:1", "0,1": "leaf0:1", "0, 1, 3": "spine0:1", "0,1,4,4,1": "node00006:1"} {
		end := must(m.Lookup(want))
		var lid mad.LID
		for _, p := range m.Node(end.Node).EndPorts() {
			lid = p.LID
		}
		if got := must(c.Resolve(t.Context(), route)); got.LID != lid || got.Port != m.Ref(end) {
			t.Errorf("%v, want LID %d at %s", got, lid, want)
		}
	}
	for route, want := range map[string]string{
		"0,2": "start it with 0,1", "0,1,9": "no link at leaf0 port 9", "0,1,2,1": "node00001 port 1, which is no switch",
		"": "not a directed route", "1,1": "not a directed route", "0,0": "not a directed route", "0,255": "not a directed route",
		"0" + strings.Repeat(",1", 64): "not a directed route",
	} {
		_, err := c.Resolve(t.Context(), route)
		wantError(t, err, want)
	}
}

func TestTargets(t *testing.T) {
	w := newWorld(t, "ft2:6")
	w.weft("")
	found := must(w.client().Targets(t.Context()))
	first := found.Ports[0]
	if len(first.Controllers) != 2 || first.Controllers[1].Slot != 3 || len(first.Controllers[1].Services) != 5 || found.Scanned {
		t.Fatalf("found %v", found)
	}
	same(t, "the fifth service", first.Controllers[1].Services[4].Connect,
		"id_ext=0000000200100006,ioc_guid=0000000200100002,dgid=fe800000000000000000000000100003,pkey=ffff,service_id=0000000200100006")

	scanned := must(w.tampered(Options{}, func(h *mad.SAHeader, b []byte) []byte {
		if h.Attribute == mad.AttrClassPortInfo {
			b[mad.SAHeaderSize+2] &^= mad.SACapMaskMatch >> 8
		}
		if h.Modifier == mad.MatchCapabilityBits {
			h.Status = mad.StatusRequestInvalid
		}
		return b
	}).Targets(t.Context()))
	same(t, "by a scan", scanned, &Targets{found.SMLID, true, found.Ports})

	w.Do(func(f *sim.Fabric) { must(0, f.Silence(first.Port.GUID, true)) })
	l, port, _ := w.open("")
	partial := must(New(l, port, Options{Timeout: 150 * time.Millisecond}).Targets(t.Context()))
	same(t, "the silent one", partial.Ports[0].Error, "IOUnitInfo: no answer")
	same(t, "the others", partial.Ports[1:], found.Ports[1:])
}

func TestATargetCannotAddOptions(t *testing.T) {
	for _, name := range []string{"SRP.T10:1,dgid=0", "SRP.T10:", "other"} {
		same(t, name, connect(&Target{}, &Controller{}, Service{Name: name}), "")
	}
}

func TestWatchFollowsTheManager(t *testing.T) {
	w := newWorld(t, "ft2:4")
	stop := w.weft("")
	l, port, _ := w.open("node00003")
	ctx, cancel := context.WithCancel(t.Context())
	ticks, news, ended := make(chan time.Time), make(chan string, 8), make(chan error)
	go func() {
		ended <- New(l, port, Options{Timeout: 150 * time.Millisecond}).WatchTargets(ctx, ticks, func(t *Targets, err error) error {
			if err != nil {
				news <- "failed"
			} else {
				news <- fmt.Sprint(len(t.Ports), " from LID ", t.SMLID)
			}
			return nil
		})
	}()
	lid := func(name string) mad.LID {
		m := w.discover()
		return m.Node(must(m.Lookup(name)).Node).Ports[1].LID
	}
	same(t, "at first", <-news, fmt.Sprint(w.targets, " from LID ", lid("node00000")))
	ticks <- time.Time{}
	ticks <- time.Time{}
	same(t, "news with no change", len(news), 0)
	stop()
	for failed := false; !failed; { // a look that began before the stop may still succeed
		select {
		case ticks <- time.Time{}:
		case text := <-news:
			failed = true
			same(t, "with no manager", text, "failed")
		}
	}
	w.Do(func(f *sim.Fabric) {
		must(0, f.MakeTarget(f.Snapshot().Node(must(f.Snapshot().Lookup("node00005")).Node).GUID))
	})
	w.weft("node00006")
	ticks <- time.Time{}
	text := <-news
	for text == "failed" {
		text = <-news
	}
	same(t, "after the handover", text, fmt.Sprint(w.targets+1, " from LID ", lid("node00006")))
	cancel()
	same(t, "the end", <-ended, nil)
}

func TestRetriesAndFailures(t *testing.T) {
	w := newWorld(t, "ft2:4")
	w.weft("")
	request, answers := must(ParseQuery("sminfo", nil)), 0
	records, err := w.tampered(Options{Timeout: 100 * time.Millisecond}, func(h *mad.SAHeader, b []byte) []byte {
		if answers++; answers == 1 {
			return nil
		} else if answers == 2 {
			h.Status = mad.StatusBusy
		}
		return b
	}).Ask(t.Context(), request)
	if len(records) != 1 || err != nil {
		t.Errorf("after a loss and a busy answer, got %v, %v", records, err)
	}

	c := w.tampered(Options{Timeout: time.Hour}, func(*mad.SAHeader, []byte) []byte { go w.Close(); return nil })
	_, err = c.Ask(t.Context(), request)
	wantError(t, err, "gone")
}

func TestQueries(t *testing.T) {
	w := newWorld(t, "ft2:4")
	w.weft("")
	c := w.client()
	for text, want := range map[string]struct {
		records int
		holds   string
	}{
		"node":                                {14, `"Description":"spine1"`},
		"NodeRecord TYPE=Switch":              {6, `"Info.Type":"switch"`},
		"node description=leaf2":              {1, `"Description":"leaf2"`},
		"node lid=0,1,3":                      {1, `"Description":"spine0"`},
		"node node_guid=0xdead":               {0, ""},
		"link fromlid=0,1":                    {4, `"FromPort":4`},
		"portinfo lid=0,1 port=2":             {1, `"Info.MKey":"(secret)"`},
		"path slid=0,1,1 dlid=0,1,2 mtu=2048": {1, `"MTU.Value":"2048"`},
		"path slid=0,1,1 dlid=0,1,2 rate=800": {0, ""},
		"path slid=0,1,1 dlid=0,1,2 rate=10 rate.selector=greaterthan":      {1, `"Rate.Value":"200 Gb/s"`},
		"multipath sgids=fe80::10:1 dgids=fe80::10:3,fe80::10:5 numbpath=2": {2, `"DGID":"fe80::10:5"`},
		"mcmember mlid=0xc000": {1, `"MGID":"ff12:401b:ffff::ffff:ffff"`},
		"classportinfo":        {1, `"ClassVersion":2`},
	} {
		words := strings.Fields(text)
		records, err := c.Ask(t.Context(), must(ParseQuery(words[0], words[1:])))
		var printed []byte
		for _, r := range records {
			printed = append(printed, must(json.Marshal(Printed{r}))...)
		}
		if err != nil || len(records) != want.records || !strings.Contains(string(printed), want.holds) {
			t.Errorf("%s gave %d records and %v: %.600s", text, len(records), err, printed)
		}
	}
}
