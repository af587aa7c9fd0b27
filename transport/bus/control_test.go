package bus_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/weft-fabric/weft/events/stream"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/bus"
)

// controlled waits until commands are taken or refused, and notes those that arrive.
func (p *publisher) controlled() (arrived chan string, problem string) {
	arrived = make(chan string, 100)
	p.Serve(func(ctx context.Context, command string, request []byte) ([]byte, error) {
		switch arrived <- command; command {
		case "fail":
			return nil, errors.New("two\r\nlines")
		case "long":
			return make([]byte, 2<<20), nil
		case "wait":
			<-ctx.Done()
		}
		return request, nil
	})
	s := p.Status()
	for !s.Control && s.ControlError == "" {
		s = p.await("")
	}
	return arrived, s.ControlError
}

func connect(t testing.TB, url string, options ...nats.Option) *nats.Conn {
	t.Helper()
	conn, err := nats.Connect(url, options...)
	check(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func command(t *testing.T, conn *nats.Conn, name, want string, fails bool) {
	t.Helper()
	reply, err := conn.Request("weft.default.control."+name, []byte("hello"), patience)
	if check(t, err); !strings.Contains(string(reply.Data), want) || (reply.Header.Get(micro.ErrorCodeHeader) != "") != fails {
		t.Errorf("%s: got %.100q, with %v", name, reply.Data, reply.Header)
	}
}

func TestOnlyOperatorsGiveCommands(t *testing.T) {
	t.Parallel()
	dir, w, p := manager(t, bus.Options{Control: bus.Control{On: true}})
	arrived, _ := p.controlled()
	var access stream.Access
	text, err := os.ReadFile(filepath.Join(dir, bus.OperatorFile))
	check(t, errors.Join(err, json.Unmarshal(text, &access)))
	operator, subscriber := connect(t, access.URL, nats.UserInfo(access.User, access.Password)), subscribe(t, dir)

	const subject = "weft.default.control.unwanted"
	check(t, subscriber.PublishRequest(subject, "_INBOX.a", nil))
	check(t, subscriber.PublishRequest("weft.default.snapshot", subject, nil))
	check(t, operator.Publish(subject, nil))
	check(t, operator.PublishRequest(subject, subject, nil))
	check(t, subscriber.Flush())
	snapshot(t, dial(t, dir))
	if command(t, operator, "echo", "hello", false); len(arrived) != 1 {
		t.Errorf("%d commands arrived", len(arrived))
	}
	command(t, operator, "fail", "two\r\nlines", true)
	command(t, operator, "long", "too long", true)
	for range 16 {
		check(t, operator.PublishRequest("weft.default.control.wait", "_INBOX.a", nil))
	}
	command(t, operator, "echo", "too many", true)

	p.stop()
	url := start(t, dir, w, bus.Options{}).await("").URL
	if _, err := nats.Connect(url, nats.UserInfo(access.User, access.Password)); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("without control, the operator's password gives %v", err)
	}
}

func TestCommandsOnAnOutsideServerNeedAnotherAccount(t *testing.T) {
	t.Parallel()
	options := new(server.Options)
	check(t, options.ProcessConfigString(fmt.Sprintf(`listen: "127.0.0.1:-1", jetstream {store_dir: %q}, accounts {
		EVENTS {jetstream: enabled, users: [{user: weft, password: a}, {user: near, password: a}]}
		OPS {users: [{user: apart, password: a}]}}`, t.TempDir())))
	options.NoSigs = true
	s, err := server.NewServer(options)
	check(t, err)
	s.Start()
	t.Cleanup(s.Shutdown)
	s.ReadyForConnections(patience)
	as := func(user string) string { return fmt.Sprintf("nats://%s:a@%v", user, s.Addr()) }

	dir := t.TempDir()
	w := logtest.Open(t, dir, store.Options{})
	o := bus.Options{Outside: bus.Outside{URL: as("weft")}, Control: bus.Control{On: true}}
	if _, err := bus.Start(dir, w.Log, o); err == nil || !strings.Contains(err.Error(), "--nats-control-creds") {
		t.Errorf("without a second user: %v", err)
	}
	o.Control.URL = as("near")
	p := start(t, dir, w, o)
	if _, problem := p.controlled(); !strings.Contains(problem, "the stream's account, EVENTS") {
		t.Errorf("with a user of the same account: %q", problem)
	}
	if _, err := connect(t, as("near")).Request("weft.default.control.echo", nil, patience); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("a command there gives %v", err)
	}
	p.stop()
	o.Control.URL = as("apart")
	if _, problem := start(t, dir, w, o).controlled(); problem != "" {
		t.Fatal(problem)
	}
	command(t, connect(t, as("apart")), "echo", "hello", false)
}
