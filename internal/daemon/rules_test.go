package daemon_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/events/stream"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/daemon"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/replay"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// site is a daemon on a simulated fabric, with a folder for its files and a server for its webhooks.
type site struct {
	*testing.T
	dir   string
	state control.Folder
	loop  *loop.Loop
	sim   *sim.Fabric
	stop  func()
	seen  uint64

	posts   chan string
	answers chan int // the status for each post
}

func newSite(t *testing.T) *site {
	s := &site{T: t, dir: t.TempDir(), posts: make(chan string, 100), answers: make(chan int, 100)}
	s.state = control.Folder(filepath.Join(s.dir, "state"))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.posts <- string(body)
		select {
		case status := <-s.answers:
			w.WriteHeader(status)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	s.write("chat.url", server.URL+"/T0KEN")
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) write(name, text string) string {
	path := filepath.Join(s.dir, name)
	s.must(os.WriteFile(path, []byte(text), 0o700))
	return path
}

func (s *site) read(path string) string {
	text, err := os.ReadFile(path)
	s.must(err)
	return string(text)
}

func (s *site) start(text string) {
	files := config.Files{Config: s.write("weft.yaml", text)}
	given, err := config.Load(files)
	s.must(err)
	model, _ := shapes.Generate("ft2:8")
	ctx, cancel := context.WithCancel(context.Background())
	ended, claimed := make(chan error, 1), make(chan struct{})
	claim := sync.OnceFunc(func() { close(claimed) })
	o := daemon.Options{State: string(s.state), Files: files, Load: config.Load, Manager: actors.Config{Policy: given}}
	o.Console = zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(*zerolog.Event, zerolog.Level, string) { claim() }))
	o.Open = func(l *loop.Loop) (transport.Port, error) {
		s.loop, s.sim = l, sim.New(l, model, sim.Options{})
		return s.sim.Attach("")
	}
	go func() { ended <- daemon.Run(ctx, o); claim() }()
	s.stop = sync.OnceFunc(func() { cancel(); s.must(<-ended) })
	s.Cleanup(s.stop)
	<-claimed
	s.await("subnet.up", "")
}

// await returns the next event of a kind, and requires some words of it.
func (s *site) await(kind, words string) events.Event {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), 30*time.Second)
	defer cancel()
	for e, err := range s.state.Follow(ctx, history.Query{Since: history.AtSeq(s.seen + 1), Kinds: []string{kind}}) {
		if s.must(err); e.Body != nil {
			if s.seen = e.Seq; !strings.Contains(e.Body.String(), words) || strings.Contains(e.Body.String(), "T0KEN") {
				s.Fatalf("want %q, got: %v", words, e.Body)
			}
			return e
		}
	}
	s.Fatalf("there was no %s", kind)
	return events.Event{}
}

func (s *site) on(name string, fault func(mad.GUID, uint8) error) {
	s.Helper()
	var err error
	s.loop.Do(func() {
		guid, port, missing := s.sim.Find(name)
		if err = missing; err == nil {
			err = fault(guid, port)
		}
	})
	s.must(err)
}

func (s *site) rename(name, to string) {
	s.on(name, func(guid mad.GUID, _ uint8) error { return s.sim.Rename(guid, to) })
	s.await("node.changed", "")
}

func (s *site) example(name string) string {
	return s.read(filepath.Join(testenv.Root(), "examples", "rules", name))
}

func TestTheSlurmExample(t *testing.T) {
	s := newSite(t)
	s.write("slurm-drain.sh", s.example("slurm-drain.sh"))
	s.write("scontrol", "#!/bin/sh\nprintf '%s\\n' \"$@\" >>"+s.dir+"/drained\n")
	t.Setenv("PATH", s.dir+":"+os.Getenv("PATH"))
	s.start(s.example("slurm.yaml"))
	s.rename("node00005", "node05 mlx5_0")
	s.rename("node00006", "node[00-99] mlx5_0")
	for _, c := range [][2]string{{"node00005", "succeeded"}, {"node00006", "does not describe itself by a host name"}} {
		for range 3 {
			s.on(c[0], s.sim.Unlink)
			s.await("link.down", "")
			down := s.seen
			s.on(c[0], s.sim.Relink)
			s.await("link.up", "")
			s.seen = down
		}
		s.await("rule.finished", c[1])
	}
	if got := s.read(s.dir + "/drained"); !strings.HasPrefix(got, "update\nNodeName=node05\nState=DRAIN\nReason=Fabric link failed 3 times") || strings.Count(got, "\n") != 4 {
		t.Errorf("scontrol was given:\n%s", got)
	}
}

func TestTheChatExample(t *testing.T) {
	s := newSite(t)
	s.start(s.example("chat.yaml"))
	s.rename("spine2", "`<!channel>` @all")
	s.on("node00009", s.sim.Unlink)
	s.await("incident", "failed")
	s.answers <- http.StatusOK
	s.on("spine2", func(guid mad.GUID, _ uint8) error { return s.sim.Kill(guid) })
	s.await("rule.finished", "succeeded")
	var post map[string]string
	s.must(json.Unmarshal([]byte(<-s.posts), &post))
	if text := post["text"]; len(post) != 1 || len(s.posts) > 0 || !strings.Contains(text, "lost 1 switch ('&lt;!channel&gt;' @all)") || strings.Count(text, "`") != 2 {
		t.Errorf("it posted %q", post)
	}
}

func TestProgramsGetTextAsDataAndAreStopped(t *testing.T) {
	s := newSite(t)
	s.write("keep", "#!/bin/sh\ncd \"$(dirname \"$0\")\"\n{ printf '%s|' \"$@\" \"$WEFT_NODE\"; cat; } >kept\n")
	s.start(`rules:
- {name: keep, on: node.changed, run: [./keep, $WEFT_NODE]}
- {name: slow, on: link.down, run: [sh, -c, "sleep 60 & wait"], timeout: 50ms}`)
	const name = "a; touch ran $(touch ran)"
	s.rename("node00003", name)
	s.await("rule.finished", "keep succeeded")
	if _, err := os.Stat(s.dir + "/ran"); err == nil || !strings.HasPrefix(s.read(s.dir+"/kept"), "$WEFT_NODE|"+name+`|{"fabric":"default"`) {
		t.Errorf("the program was given %s", s.read(s.dir+"/kept"))
	}
	s.on("node00004", s.sim.Unlink)
	s.await("rule.finished", "timeout of 50ms")
}

func TestRestartsRepeatNothingAndLoseNothing(t *testing.T) {
	const rule = "rules: [{name: r, on: node.lost, webhook: {url-file: chat.url}}]"
	s := newSite(t)
	lose := func(name string) { s.on(name, s.sim.Unlink); s.await("node.lost", name) }
	posted := func(name string) {
		t.Helper()
		if post := <-s.posts; !strings.Contains(post, `"host":"`+name) {
			t.Fatalf("want %s, got %s", name, post)
		}
	}
	s.start("{}")
	lose("node00001") // before there is a rule
	s.write("weft.yaml", rule)
	if changes, err := daemon.Apply.Call(t.Context(), s.state, daemon.ApplyRequest{}); err != nil || !strings.Contains(changes.String(), "rule r") {
		t.Fatal(changes, err)
	}
	s.answers <- http.StatusBadGateway
	lose("node00002")
	s.await("rule.finished", "answered 502")
	posted("node00002")
	lose("node00003") // its action is under way at the stop
	posted("node00003")
	lose("node00004") // and this one waits
	s.stop()

	before := s.seen
	s.answers <- http.StatusOK
	s.start(rule)
	s.seen = before
	s.await("rule.finished", "is not repeated")
	s.await("rule.finished", "succeeded")
	posted("node00004")
	s.stop()

	s.start(rule)
	lose("node00002") // still cooling down
	lose("node00005")
	posted("node00005")
}

func TestHoldsShareTheBudgetAndSpareTheLastPath(t *testing.T) {
	s := newSite(t)
	s.start(`rules:
- {name: down, on: link.down, drain: {for: 1h}}
- {name: errors, on: trap, where: {number: 129}, disable: true}
- {name: dry, on: node.changed, drain: true, dry-run: true}`)
	capture := filepath.Join(s.dir, "capture")
	_, err := daemon.StartRecording.Call(t.Context(), s.state, replay.Request{Path: capture})
	s.must(err)
	s.await("subnet.up", "")
	trap := func(guid mad.GUID, port uint8) error { return s.sim.Trap(guid, port, mad.TrapLinkIntegrity) }
	s.rename("leaf1", "leaf one")
	s.await("rule", "dry would fire")
	s.on("leaf1:1", trap)
	s.await("rule.finished", "last path")
	s.on("spine0:3", s.sim.Unlink)
	s.await("hold.placed", "is drained: by rule down")
	s.await("rule.finished", "succeeded")
	s.on("spine1:4", trap)
	s.await("hold.placed", "is disabled: by rule errors")
	// Disabling it takes the link down, and that asks for a third hold.
	if a, b := s.await("rule.finished", ""), s.await("rule.finished", ""); !strings.Contains(fmt.Sprint(a.Body, b.Body), "2 links are isolated already") {
		t.Error(a.Body, b.Body)
	}
	f, err := s.state.Fabric(t.Context(), history.Moment{})
	if s.must(err); len(f.Holds()) != 2 || !f.Holds()[0].Automatic {
		t.Errorf("the holds are %v", f.Holds())
	}
	s.stop()
	if report, err := replay.Run(t.Context(), capture, replay.Options{}); err != nil || !report.Same || len(report.Fabric.Holds()) != 2 {
		t.Error(report, err)
	}
}

func TestRulesPublishAndReplayDoesNot(t *testing.T) {
	s := newSite(t)
	s.start("rules: [{name: tell, on: node.lost, publish: alerts.lost}, {name: post, on: node.lost, webhook: {url-file: chat.url}}]")
	capture := filepath.Join(s.dir, "capture")
	_, err := daemon.StartRecording.Call(t.Context(), s.state, replay.Request{Path: capture})
	s.must(err)
	s.await("subnet.up", "")
	var conn *nats.Conn
	for conn == nil && t.Context().Err() == nil { // the server starts in the background
		if status, _ := s.state.Status(t.Context()); status.Stream != nil && status.Stream.URL != "" {
			access, _ := stream.ReadAccess(string(s.state))
			conn, err = nats.Connect(access.URL, nats.UserInfo(access.User, access.Password))
			s.must(err)
		}
	}
	defer conn.Close()
	sub, err := conn.SubscribeSync("weft.default.rules.>")
	s.must(err)
	s.must(conn.Flush())
	s.answers <- http.StatusOK
	s.on("node00007", s.sim.Unlink)
	m, err := sub.NextMsg(30 * time.Second)
	if s.must(err); m.Subject != "weft.default.rules.alerts.lost" || !strings.Contains(string(m.Data), `"kind":"node.lost"`) {
		t.Errorf("%s: %s", m.Subject, m.Data)
	}
	s.await("rule.finished", "succeeded")
	s.await("rule.finished", "succeeded")
	s.stop()
	if report, err := replay.Run(t.Context(), capture, replay.Options{}); err != nil || !report.Same || len(s.posts) != 1 {
		t.Error(report, err, len(s.posts))
	}
}
