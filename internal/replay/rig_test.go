package replay_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/replay"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
)

// site is a manager that can be recorded, on a simulated fabric.
type site struct {
	*simtest.World
	host *replay.Host
	port *sim.Port
	log  *simtest.Log
	path string
	from int // the events before the recording
}

func newSite(t testing.TB, spec string, seed uint64, o sim.Options, config actors.Config) *site {
	s := &site{World: simtest.New(t, spec, seed, o), log: &simtest.Log{}}
	var err error
	s.port, err = s.Attach("")
	s.Must(err)
	config.Stopped = func(err error) {
		if err != nil {
			t.Errorf("the manager stopped: %v", err)
		}
	}
	s.host, err = replay.NewHost(s.Loop, s.port, s.log, config)
	s.Must(err)
	t.Cleanup(s.host.Close)
	return s
}

func (s *site) record(limit int64) {
	s.T.Helper()
	request := replay.Request{Path: filepath.Join(s.T.TempDir(), "capture"), Limit: limit}
	file, err := request.Create()
	s.Must(err)
	s.path, s.from = request.Path, len(s.log.Events)
	s.Loop.Do(func() { err = s.host.Record(request, file, func(replay.Summary) {}) })
	s.Must(err)
}

func (s *site) start() {
	s.Loop.Do(s.host.Start)
	s.settle()
}

func (s *site) settle() {
	s.Loop.RunFor(50 * time.Millisecond)
	if !s.Loop.RunUntil(time.Minute, func() bool { return s.host.Idle() }) {
		s.T.Fatalf("the manager has not come to rest: %+v", s.host.Status())
	}
}

func (s *site) do(c actors.Command) {
	s.Loop.Do(func() { s.host.Execute(c, func(actors.Outcome, error) {}) })
	s.settle()
}

func (s *site) end() replay.Summary {
	recording, err := s.host.EndRecording()
	s.Must(err)
	return recording.Wait()
}

// requireSame replays the recording, and holds the result against the live manager's own log.
func (s *site) requireSame() *replay.Report {
	s.T.Helper()
	var replayed []events.Event
	report, err := replay.Run(s.T.Context(), s.path, replay.Options{Event: func(e events.Event) { replayed = append(replayed, e) }})
	s.Must(err)
	if !report.Same {
		s.T.Fatal(report)
	}
	live := s.log.Events[s.from:]
	if len(live) > 2 && live[0].Body.Kind() == "command" {
		live = live[2:] // the retiring manager's
	}
	requireEqual(s.T, "events", live, replayed)
	requireEqual(s.T, "fabrics", s.log.Fabric().Checkpoint(), report.Fabric.Checkpoint())
	return report
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) string {
	whole, err := os.ReadFile(path)
	if err == nil {
		path = filepath.Join(t.TempDir(), "changed")
		err = os.WriteFile(path, change(whole), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}
