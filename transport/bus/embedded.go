package bus

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/weft-fabric/weft/events/stream"
)

const loopback = "127.0.0.1"

// accounts keeps subscribers apart from the stream. Subject permissions alone
// would not: a request's reply subject makes the server publish on the asker's
// behalf. Across accounts, a reply can land only in the asker's own. The mapping
// takes requests past the server's answer that this account has no JetStream.
const accounts = `
accounts {
  MANAGER {
    jetstream: enabled
    users: [{user: manager, password: "{manager}"}]
    exports: [{stream: "{events}"}, {stream: "{rules}"}, {exports}]
  }
  SUBSCRIBERS {
    users: [{user: "{user}", password: "{password}", permissions: {publish: [{allowed}]}}]
    mappings: {"$JS.API.>": "api.>"}
    imports: [{stream: {account: MANAGER, subject: "{events}"}}, {stream: {account: MANAGER, subject: "{rules}"}}, {imports}]
  }
  CONTROL {
    users: [
      {user: control, password: "{manager}"}
      {user: operator, password: "{operator}", permissions: {publish: ["{control}"], subscribe: ["_INBOX.>"]}}
    ]
  }
}`

// services are all that a subscriber may ask. In the stream's API they only read, or manage consumers.
func services(o Options) []string {
	name := o.Fabric.Stream()
	return []string{
		o.Fabric.SnapshotSubject(),
		"$JS.API.STREAM.NAMES", "$JS.API.STREAM.LIST", "$JS.API.STREAM.INFO." + name, "$JS.API.STREAM.MSG.GET." + name,
		"$JS.API.CONSUMER.NAMES." + name, "$JS.API.CONSUMER.LIST." + name, "$JS.API.CONSUMER.INFO." + name + ".*",
		"$JS.API.CONSUMER.CREATE." + name + ".>", "$JS.API.CONSUMER.DELETE." + name + ".*",
		"$JS.API.CONSUMER.MSG.NEXT." + name + ".*", "$JS.ACK." + name + ".>",
	}
}

func serverOptions(o Options, state string, access stream.Access, operatorPassword, managerPassword string) (*server.Options, error) {
	var allowed, exports, imports []string
	for _, subject := range services(o) {
		local := strings.Replace(subject, "$JS.API.", "api.", 1)
		allowed = append(allowed, strconv.Quote(local))
		exports = append(exports, fmt.Sprintf("{service: %q, response_type: stream}", subject))
		imports = append(imports, fmt.Sprintf("{service: {account: MANAGER, subject: %q}, to: %q}", subject, local))
	}
	options := new(server.Options)
	err := options.ProcessConfigString(strings.NewReplacer(
		"{manager}", managerPassword, "{user}", access.User, "{password}", access.Password, "{events}", o.Fabric.Subjects(),
		"{rules}", o.Fabric.RuleSubject(">"), "{operator}", operatorPassword, "{control}", o.Fabric.ControlSubject(">"),
		"{allowed}", strings.Join(allowed, ","), "{exports}", strings.Join(exports, ","), "{imports}", strings.Join(imports, ","),
	).Replace(accounts))
	options.ServerName, options.Host, options.Port = "weft", loopback, freePort(cmp.Or(o.Port, portOf(access.URL)))
	options.NoSigs, options.NoLog, options.NoFastProducerStall = true, true, true
	options.MaxConn, options.MaxSubs, options.MaxPending = maxSubscribers, 1000, 8<<20
	options.JetStream, options.StoreDir = true, filepath.Join(state, "stream")
	options.JetStreamMaxMemory, options.JetStreamMaxStore = 16<<20, 2*o.MaxBytes
	return options, err
}

// maxSubscribers bounds the embedded server's connections, and its consumers.
const maxSubscribers = 256

func portOf(address string) int {
	u, err := url.Parse(address)
	if err != nil {
		return 0
	}
	port, _ := strconv.Atoi(u.Port())
	return port
}

func freePort(wanted int) int {
	probe, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(wanted)))
	if err == nil && probe.Close() == nil && wanted != 0 {
		return wanted
	}
	return server.RANDOM_PORT
}

// embed starts a server, and tells subscribers how to reach it.
func (b *Bus) embed(_ context.Context, connOptions ...nats.Option) (link, error) {
	if !b.options.Control.On {
		_ = os.Remove(filepath.Join(b.state, OperatorFile)) // so its user gets a password that nobody knows
	}
	subscribers, operators, password := b.login(stream.AccessFile, "subscriber"), b.login(OperatorFile, "operator"), rand.Text()
	options, err := serverOptions(b.options, b.state, subscribers.Access, operators.Password, password)
	if err == nil {
		err = os.MkdirAll(options.StoreDir, 0o700)
	}
	if err != nil {
		return link{}, err
	}
	s, err := startServer(options)
	if err != nil {
		return link{}, fmt.Errorf("cannot start the embedded NATS server: %w", err)
	}
	connect := func(user string, options []nats.Option) (*nats.Conn, error) {
		return nats.Connect("", append(options, nats.InProcessServer(s), nats.UserInfo(user, password))...)
	}
	conn, err := connect("manager", connOptions)
	if err == nil {
		err = subscribers.save(s.ClientURL())
	}
	if err == nil && b.options.Control.On {
		err = operators.save(s.ClientURL())
	}
	l := link{
		conn: conn, url: s.ClientURL(), close: func() { conn.Close(); s.Shutdown(); s.WaitForShutdown() },
		control: func(_ context.Context, options ...nats.Option) (*nats.Conn, error) {
			return connect("control", options)
		},
	}
	if err != nil {
		l.close()
	}
	return l, err
}

func startServer(options *server.Options) (*server.Server, error) {
	s, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	fatal := make(fatalLogger, 1)
	s.SetLogger(fatal, false, false)
	if s.Start(); len(fatal) == 0 && s.ReadyForConnections(answerLimit) {
		return s, nil
	}
	s.Shutdown()
	fatal.Fatalf("it did not become ready")
	return nil, <-fatal
}

// fatalLogger keeps the first fatal error, on which the server's own logger would end the process.
type fatalLogger chan error

func (l fatalLogger) Fatalf(format string, args ...any) {
	select {
	case l <- fmt.Errorf(format, args...):
	default:
	}
}
func (fatalLogger) Errorf(string, ...any)  {}
func (fatalLogger) Warnf(string, ...any)   {}
func (fatalLogger) Noticef(string, ...any) {}
func (fatalLogger) Debugf(string, ...any)  {}
func (fatalLogger) Tracef(string, ...any)  {}

// login is a user of the embedded server, and the file that tells of it.
type login struct {
	stream.Access
	path  string
	saved stream.Access
}

var generated = regexp.MustCompile(`^[A-Z2-7]{26,}$`)

// login keeps the password that the file has, so that clients can reconnect after a restart.
func (b *Bus) login(file, user string) login {
	l := login{path: filepath.Join(b.state, file)}
	text, _ := os.ReadFile(l.path)
	_ = json.Unmarshal(text, &l.saved)
	if l.Access = (stream.Access{URL: l.saved.URL, User: user, Password: l.saved.Password, Fabric: b.options.Fabric}); !generated.MatchString(l.Password) {
		l.Password = rand.Text()
	}
	return l
}

func (l login) save(url string) error {
	if l.URL = url; l.Access == l.saved {
		return nil
	}
	draft, err := os.CreateTemp(filepath.Dir(l.path), filepath.Base(l.path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(json.NewEncoder(draft).Encode(l.Access), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), l.path)
}
