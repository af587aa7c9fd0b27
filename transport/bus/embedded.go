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

func serverOptions(o Options, state string, access stream.Access, managerPassword string) (*server.Options, error) {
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
		"{rules}", o.Fabric.RuleSubject(">"),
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
	// The password lasts, so that subscribers can reconnect after a restart.
	old, _ := stream.ReadAccess(b.state)
	access := stream.Access{URL: old.URL, User: "subscriber", Password: old.Password, Fabric: b.options.Fabric}
	if !generated.MatchString(access.Password) {
		access.Password = rand.Text()
	}
	password := rand.Text()
	options, err := serverOptions(b.options, b.state, access, password)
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
	conn, err := nats.Connect("", append(connOptions, nats.InProcessServer(s), nats.UserInfo("manager", password))...)
	if access.URL = s.ClientURL(); err == nil && access != old {
		err = writeAccess(b.state, access)
	}
	l := link{conn, access.URL, func() { conn.Close(); s.Shutdown(); s.WaitForShutdown() }}
	if err != nil {
		l.close()
	}
	return l, err
}

var generated = regexp.MustCompile(`^[A-Z2-7]{26,}$`)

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

func writeAccess(state string, access stream.Access) error {
	draft, err := os.CreateTemp(state, stream.AccessFile+".*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(json.NewEncoder(draft).Encode(access), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), filepath.Join(state, stream.AccessFile))
}
