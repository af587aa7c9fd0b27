package replay_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/replay"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

var rough = sim.Options{Latency: 50 * time.Microsecond, Jitter: time.Millisecond, Loss: 0.02, Late: 0.01}

func requireEqual[T any](t testing.TB, what string, want, got []T) {
	t.Helper()
	for i := range min(len(want), len(got)) {
		a, _ := json.Marshal(want[i])
		if b, _ := json.Marshal(got[i]); string(a) != string(b) {
			t.Fatalf("the %s differ:\nwant %s\n got %s", what, a, b)
		}
	}
	if len(want) != len(got) || len(want) == 0 {
		t.Fatalf("the %s have %d and %d items", what, len(want), len(got))
	}
}

func TestFaultsTimeoutsAndCommandsReplay(t *testing.T) {
	var timeouts, traps uint64
	for seed := range uint64(4) {
		s := newSite(t, []string{"ft3:4:4", "torus:3:3:1:1"}[seed%2], seed, rough, actors.Config{Sweep: time.Second, Counters: &counters.Options{Seconds: 3}})
		s.record(0)
		s.start()
		s.Must(s.Silence(trunk(s).GUID, true))
		s.do(actors.Command{Verb: actors.Sweep})
		s.Must(s.Silence(trunk(s).GUID, false))
		s.Loop.Do(func() { s.host.LogAlarm(errors.New("no space left")) })
		s.Loop.Do(func() { s.host.LogAlarm(nil) })
		s.Loop.Do(func() { s.Misbehave(300*time.Millisecond, func(string) {}) })
		s.Loop.RunFor(10 * time.Second)
		s.Loop.Do(func() { s.host.Stop(nil) })
		s.end()
		report := s.requireSame()
		timeouts, traps = timeouts+report.Timeouts, traps+report.Traps
	}
	if timeouts == 0 || traps == 0 {
		t.Errorf("the recordings had %d timeouts and %d traps", timeouts, traps)
	}
}

func TestRecordingBeginsAtAnyMoment(t *testing.T) {
	for seed := range uint64(4) {
		s := newSite(t, "ft3:4:4", seed, rough, actors.Config{Sweep: time.Second})
		s.Loop.Do(s.host.Start)
		s.Loop.Do(func() { s.Misbehave(200*time.Millisecond, func(string) {}) })
		for range 4 {
			s.Loop.RunFor(time.Duration(s.Loop.Rand().IntN(700)) * time.Millisecond)
			s.record(0)
			s.Loop.RunFor(2 * time.Second)
			s.end()
			s.requireSame()
		}
		if v := s.Violations(); len(v) > 0 {
			t.Errorf("hardware would punish this: %v", v)
		}
	}
}

func TestRecordingDisturbsNothing(t *testing.T) {
	s := newSite(t, "ft2:8", 1, sim.Options{}, actors.Config{})
	s.start()
	s.do(actors.Command{Verb: actors.Drain, Target: trunk(s).String()})
	// A manager that is only starting would refuse a fabric with partitions.
	s.Must(s.SetPKeys(s.port.Node(), 1, mad.DefaultPKey, 0x8005))
	sets := s.Counters().Sets
	s.record(0)
	s.settle()
	s.end()
	if s.requireSame(); s.Counters().Sets != sets || len(s.log.Fabric().Holds()) != 1 || s.host.Status().Phase != "idle" {
		t.Errorf("%d Sets, holds %v, %+v", s.Counters().Sets-sets, s.log.Fabric().Holds(), s.host.Status())
	}
}

func TestPoliciesAndKeysReplayWithoutTheKeys(t *testing.T) {
	const first, second = "5ec2e75ec2e75ec2", "7a11e57a11e57a11"
	load := func(key, more string) *config.Config {
		file := testenv.File(t, "key", "0x"+key)
		c, err := config.Load(config.Files{Config: testenv.File(t, "weft.yaml", "keys: {m-key-file: "+file+", sa-key-file: "+file+"}\n"+more)})
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	s := newSite(t, "ft2:4", 1, sim.Options{}, actors.Config{Policy: load(first, ""), Keys: config.KeyStore(t.TempDir())})
	finish := func() {
		s.settle()
		s.end()
		s.requireSame()
		packed, err := os.ReadFile(s.path)
		s.Must(err)
		plain, err := zstd.DecodeTo(nil, packed)
		s.Must(err)
		if all := string(plain) + hex.EncodeToString(plain); strings.Contains(all, first) || strings.Contains(all, second) {
			t.Error("the recording holds a key")
		}
	}
	s.record(0)
	s.start()
	s.Loop.Do(func() { s.host.RefusePolicy(errors.New("line 1 is wrong")) })
	s.Loop.Do(func() {
		s.host.Apply(load(second, "partitions: [{name: a, pkey: 5, members: all=full}]"), "", false, func(_ *policy.Changes, err error) { s.Must(err) })
	})
	finish()
	sets := s.Counters().Sets
	s.record(0)
	finish()
	if info := s.port.PortInfo(); fmt.Sprintf("%x", uint64(info.MKey)) != second || s.Counters().Sets != sets {
		t.Errorf("the second recording changed the key, or made %d Sets", s.Counters().Sets-sets)
	}
}

func TestAStandbyDoesNotTakeOverWhenRecordingBegins(t *testing.T) {
	s := newSite(t, "ft2:8", 1, sim.Options{Latency: 20 * time.Millisecond}, actors.Config{Priority: 5})
	s.start()
	standby := s.Start("node00009", nil, actors.Config{})
	s.Loop.RunFor(10 * time.Second)
	before := len(simtest.Of[*events.RoleChanged](standby.Log.Events))
	s.record(0)
	s.Loop.RunFor(10 * time.Second)
	s.end()
	s.requireSame()
	if roles := simtest.Of[*events.RoleChanged](standby.Log.Events); before == 0 || len(roles) != before || s.host.Status().Phase != "idle" {
		t.Errorf("the standby became %v (%v, %+v), and the master is %+v", roles, standby.Err, standby.Status(), s.host.Status())
	}
}

type target events.Port

func (t target) String() string { return fmt.Sprintf("%v:%d", t.GUID, t.Num) }

func trunk(s *site) (last target) {
	for a, b := range s.Model.Links() {
		if s.Model.Node(a.Node).IsSwitch() && s.Model.Node(b.Node).IsSwitch() {
			last = target(s.Model.Ref(a))
		}
	}
	return last
}

// The machine's clock and threads decide the order here, and no two runs have the same.
func TestRealTimeReplays(t *testing.T) {
	model, _ := shapes.Load("ft3:8:4")
	l := loop.New(1)
	s := &site{World: &simtest.World{T: t, Loop: l, Fabric: sim.New(l, model, rough)}, log: &simtest.Log{}}
	port, err := s.Attach("")
	s.Must(err)
	faults := make(chan struct{}, 1<<16)
	s.host, err = replay.NewHost(l, port, s.log, actors.Config{Sweep: 100 * time.Millisecond, Recorded: func(e events.Event) {
		switch e.Body.(type) {
		case *events.SubnetUp:
			s.Misbehave(20*time.Millisecond, func(string) {})
		case *events.LinkDown:
			faults <- struct{}{}
		}
	}})
	s.Must(err)
	s.record(0)
	l.Do(s.host.Start)
	for range 10 {
		<-faults
	}
	l.Close()
	s.host.Close()
	s.requireSame()
}

func recorded(t *testing.T, spec string) *site {
	s := newSite(t, spec, 1, sim.Options{Latency: time.Millisecond}, actors.Config{})
	s.record(0)
	s.start()
	s.Loop.RunFor(time.Second)
	s.do(actors.Command{Verb: actors.Disable, Target: trunk(s).String()})
	s.end()
	return s
}

func TestTheFirstUnanswerableRequestIsNamed(t *testing.T) {
	report, err := replay.Run(t.Context(), recorded(t, "ft2:4").path, replay.Options{Configure: func(c *actors.Config) { c.Prefix = 0xfec0 << 48 }})
	if err != nil || report.Same || report.Request == nil || report.Event == nil {
		t.Fatal(report, err)
	}
	for _, want := range []string{"subnet.claimed", "replayed: Set PortInfo", "directed route 0", "[c0 00", "differs from the recording"} {
		if !strings.Contains(report.String(), want) {
			t.Errorf("%q is missing from:\n%v", want, report)
		}
	}
}

func TestDamageIsNeverPassedAsAMatch(t *testing.T) {
	s := recorded(t, "ft2:4")
	info, err := os.Stat(s.path)
	if s.Must(err); info.Mode().Perm() != 0o600 {
		t.Errorf("the file has mode %v", info.Mode())
	}
	for at := 0; at < int(info.Size()); at += 499 {
		cut, err := replay.Run(t.Context(), rewrite(t, s.path, func(b []byte) []byte { return b[:at] }), replay.Options{})
		if err == nil && (cut.Same || !cut.CutShort || cut.Request != nil || cut.Event != nil) {
			t.Errorf("cut at %d: %v", at, cut)
		}
		flipped, err := replay.Run(t.Context(), rewrite(t, s.path, func(b []byte) []byte { b[at] ^= 0x10; return b }), replay.Options{})
		if err == nil && (flipped.Request != nil || flipped.Event != nil) {
			t.Errorf("flipped at %d: %v", at, flipped)
		} else if err == nil && flipped.Same { // the bit changes nothing that is unpacked
			requireEqual(t, "fabrics", s.log.Fabric().Checkpoint(), flipped.Fabric.Checkpoint())
		}
	}
}

func TestAFullFileEndsCleanly(t *testing.T) {
	const limit = 40_000
	s := newSite(t, "ft2:16", 1, rough, actors.Config{})
	s.record(limit)
	s.start()
	summary := s.end()
	report, err := replay.Run(t.Context(), s.path, replay.Options{})
	if s.Must(err); summary.Bytes > limit || summary.Early == "" || !report.Same || report.EndedEarly != summary.Early || report.Sent == 0 {
		t.Errorf("%v\n%v", summary, report)
	}
}

func TestAStuckDiskHoldsNothingUp(t *testing.T) {
	s := newSite(t, "ft2:4", 1, sim.Options{}, actors.Config{Sweep: 100 * time.Millisecond})
	disk, out := io.Pipe()
	s.Must(s.host.Record(replay.Request{}, out, func(replay.Summary) {}))
	s.start()
	s.Loop.RunFor(2 * time.Minute)
	whole, err := io.ReadAll(disk)
	s.Must(err)
	report, err := replay.Run(t.Context(), testenv.File(t, "capture", string(whole)), replay.Options{})
	if s.Must(err); !report.Same || !strings.Contains(report.EndedEarly, "disk") || s.log.Fabric().Manager.Up == nil {
		t.Error(report)
	}
}

func TestAnyMomentLoadsIntoTheSimulator(t *testing.T) {
	s := recorded(t, "ft2:8")
	var up, half events.Event
	for _, e := range s.log.Events {
		if e.Body.Kind() == "subnet.up" {
			up = e
		} else if e.Body.Kind() == "ports.activated" && half.Body == nil {
			half = e
		}
	}
	for _, at := range []history.Moment{history.AtSeq(half.Seq), history.AtSeq(up.Seq), {Time: up.Time}, {}} {
		model, err := replay.Fabric(s.path, at)
		s.Must(err)
		if at.Seq != nil && model.Position.Seq != *at.Seq || (len(model.Holds()) == 1) != at.IsZero() {
			t.Fatalf("asked for %v, and got event %d", at, model.Position.Seq)
		}
		l := loop.NewVirtual(1)
		w := &simtest.World{T: t, Loop: l, Model: model, Fabric: sim.New(l, model, sim.Options{Resume: true})}
		held := w.Snapshot()
		requireEqual(t, "topologies", history.TopologyOf(model).Nodes, history.TopologyOf(held).Nodes)
		for n := range model.Nodes() {
			if string(n.LFT) != string(held.ByGUID(n.GUID).LFT) {
				t.Errorf("at %v, %v has another table", at, n.Ref())
			}
		}
		w.BringUp(actors.Config{})
	}
	if _, err := replay.Fabric(s.path, history.AtSeq(1<<40)); err == nil {
		t.Error("a moment past the end was accepted")
	}
}

func BenchmarkSelene(b *testing.B) {
	s := newSite(b, testenv.Fabric(b, "selene.ibnd"), 1, sim.Options{Latency: 20 * time.Microsecond}, actors.Config{})
	s.record(0)
	s.start()
	size := s.end().Bytes
	for b.Loop() {
		if report, err := replay.Run(b.Context(), s.path, replay.Options{}); err != nil || !report.Same {
			b.Fatal(report, err)
		}
	}
	b.ReportMetric(float64(size)/1e6, "MB")
}
