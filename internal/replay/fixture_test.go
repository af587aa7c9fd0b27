package replay_test

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/replay"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/capture"
	"github.com/weft-fabric/weft/transport/mad"
)

var fixture = flag.String("fixture", "", "save the recording of TestABusyManagerReplays in testdata, as NAME.pcapng.zst")

// register has a host join the broadcast group, and offer a service.
func (s *site) register(name string) {
	host, err := s.Attach(name)
	s.Must(err)
	gid := mad.NewGID(mad.DefaultPrefix, host.NodeInfo().PortGUID)
	join := &mad.MCMemberRecord{MGID: mad.NewGID(0xff12401bffff0000, 0xffffffff), PortGID: gid, PKey: mad.DefaultPKey, JoinState: mad.JoinFull}
	s.Loop.Do(func() {
		simtest.Register(host, join, mad.MemberMGID|mad.MemberPortGID|mad.MemberPKey|mad.MemberJoinState)
		simtest.Register(host, &mad.ServiceRecord{ID: 7, GID: gid}, mad.ServiceID|mad.ServiceGID)
	})
	s.settle()
}

// The recording is of a second epoch, so its checkpoint is as rich as what follows.
func TestABusyManagerReplays(t *testing.T) {
	text := "keys: {m-key-file: " + testenv.File(t, "key", "0x5ec2e7") + "}\ngroups: {some: {names: 'node0000[1-3]'}}\nqos: {rules: [{to: some, sl: 1}]}\n" +
		"partitions:\n- {name: default, pkey: 0x7fff, members: all=full, ipoib: {mtu: 2048}}\n- {name: a, pkey: 5, members: some=full}\n"
	s := newSite(t, "ft2:4", 1, sim.Options{Latency: time.Millisecond}, actors.Config{
		Policy: simtest.Configuration(t, text), Keys: config.KeyStore(t.TempDir()), Counters: &counters.Options{Seconds: 60}, Sweep: time.Minute,
	})
	s.start()
	s.register("node00001")
	s.do(actors.Command{Verb: actors.Drain, Target: "spine1", Reason: "new fans"})
	s.record(0)
	s.settle()
	s.register("node00005")
	s.Must(s.Kill(s.GUID("node00006")))
	s.do(actors.Command{Verb: actors.Disable, Target: "node00007", Reason: "bad cable"})
	for _, give := range []func(){
		func() {
			s.host.Apply(simtest.Configuration(t, text+"- {name: b, pkey: 6, members: all=limited}"), "a tenant", false, func(_ *policy.Changes, err error) { s.Must(err) })
		},
		func() { s.host.RefusePolicy(errors.New("line 1 is wrong")) },
		func() { s.host.Rename(map[mad.GUID]string{s.GUID("leaf0"): "rack 1"}) },
		func() { s.host.Automate(actors.RuleStep{Fired: &events.RuleFired{}}, func(struct{}, error) {}) },
		func() {
			s.host.Level(actors.LevelRequest{From: "node00001", To: "node00003"}, func(_ *actors.Level, err error) { s.Must(err) })
		},
		func() { s.host.Cables("node00001", func([]actors.Cable, error) {}) },
		func() { s.host.Stop(nil) },
	} {
		s.Loop.Do(give)
		s.Loop.RunFor(time.Second)
	}
	s.end()
	s.requireSame()
	if joined, services := simtest.Of[*events.GroupJoined](s.log.Events), simtest.Of[*events.ServiceRegistered](s.log.Events); len(joined) != 2 || len(services) < 2 {
		t.Errorf("members %v, services %v", joined, services)
	}
	if *fixture != "" {
		path := filepath.Join("testdata", *fixture+".pcapng.zst")
		whole, err := os.ReadFile(s.path)
		s.Must(errors.Join(err, os.WriteFile(path, whole, 0o644), os.WriteFile(path+".jsonl.zst", zstd.EncodeTo(nil, content(t, path)), 0o644)))
	}
}

// content is every event of a recording, and the fabric at its end.
func content(t *testing.T, path string) []byte {
	in, err := capture.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	var all []events.Event
	for r, err := in.Next(); err == nil; r, err = in.Next() {
		if e, err := store.DecodeEvent(r.Data); r.Kind == capture.Logged && err == nil {
			all = append(all, e)
		}
	}
	f, err := replay.Fabric(path, history.Moment{})
	if err != nil {
		t.Fatal(err)
	}
	return logtest.Content(t, all, f)
}

// Every release must open what every earlier one recorded. Add files here, and change none.
func TestEarlierRecordingsOpen(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.pcapng.zst")
	if len(paths) == 0 {
		t.Fatal("there are no recordings")
	}
	for _, path := range paths {
		logtest.RequireContent(t, path, content(t, path))
		// Today's manager may act otherwise, but not from its first request on.
		if report, err := replay.Run(t.Context(), path, replay.Options{}); err != nil || report.CutShort || report.Sent == 0 {
			t.Errorf("%s: %v\n%v", path, err, report)
		}
	}
}
