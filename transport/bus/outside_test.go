package bus_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/events/stream"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/bus"
)

const nodeVariable = "WEFT_TEST_NATS_CONFIG"

// TestMain lets this program be a NATS server too, so that tests have a process to kill.
func TestMain(m *testing.M) {
	config := os.Getenv(nodeVariable)
	if config == "" {
		os.Exit(m.Run())
	}
	options, err := server.ProcessConfigFile(config)
	if err != nil {
		panic(err)
	}
	node, err := server.NewServer(options)
	if err != nil {
		panic(err)
	}
	node.Start()
	_, _ = io.Copy(io.Discard, os.Stdin) // until the test ends, in whatever way
}

// cluster is NATS servers on loopback that demand TLS and a password.
type cluster struct {
	t       *testing.T
	outside bus.Outside
	configs map[string]string
	nodes   map[string]*exec.Cmd
}

func freeAddress(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	return l.Addr().String()
}

// certificate writes the one that package httptest has for loopback.
func certificate(t *testing.T) (cert, key string) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	private, err := x509.MarshalPKCS8PrivateKey(s.TLS.Certificates[0].PrivateKey)
	check(t, err)
	return testenv.File(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))),
		testenv.File(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
}

func newCluster(t *testing.T, size int) *cluster {
	cert, key := certificate(t)
	c := &cluster{t: t, configs: map[string]string{}, nodes: map[string]*exec.Cmd{}}
	var urls, routes []string
	for range size {
		routes = append(routes, freeAddress(t))
	}
	for i := range size {
		name, address := fmt.Sprint("n", i), freeAddress(t)
		config := fmt.Sprintf(`server_name: %s, listen: %q, jetstream {store_dir: %q}, tls {cert_file: %q, key_file: %q}
			authorization {user: weft, password: secret}`, name, address, t.TempDir(), cert, key)
		if size > 1 {
			config += fmt.Sprintf("\ncluster {name: site, listen: %q, routes: [\"nats://%s\"]}", routes[i], strings.Join(routes, `", "nats://`))
		}
		c.configs[name], urls = testenv.File(t, "nats.conf", config), append(urls, "tls://weft:secret@"+address)
	}
	c.outside = bus.Outside{URL: strings.Join(urls, ","), CA: cert}
	t.Cleanup(c.killAll)
	return c
}

func (c *cluster) startAll() {
	for name, config := range c.configs {
		if c.nodes[name] == nil {
			node := exec.Command(os.Args[0])
			node.Env, node.Stderr = append(os.Environ(), nodeVariable+"="+config), os.Stderr
			_, err := node.StdinPipe()
			check(c.t, err)
			check(c.t, node.Start())
			c.nodes[name] = node
		}
	}
}

func (c *cluster) kill(name string) {
	check(c.t, c.nodes[name].Process.Kill())
	_ = c.nodes[name].Wait()
	delete(c.nodes, name)
}

func (c *cluster) killAll() {
	for name := range c.nodes {
		c.kill(name)
	}
}

func (c *cluster) connect(fabric events.Fabric) (*stream.Client, jetstream.Stream) {
	conn, err := nats.Connect(c.outside.URL, nats.RootCAs(c.outside.CA), nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond), nats.ReconnectJitter(0, 0))
	check(c.t, err)
	c.t.Cleanup(conn.Close)
	client, err := stream.New(conn, fabric)
	check(c.t, err)
	js, _ := jetstream.New(conn)
	s, err := js.Stream(limited(c.t), fabric.Stream())
	check(c.t, err)
	return client, s
}

func TestTheStreamsLeaderIsKilled(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	c.startAll()
	_, w, p := manager(t, bus.Options{Fabric: "east", Outside: c.outside})
	client, s := c.connect("east")
	if replicas := s.CachedInfo().Config.Replicas; replicas != 3 {
		t.Errorf("the stream has %d replicas", replicas)
	}
	consumer := follow(t, client, fabric.New())
	middle := w.Appended() + 200
	w.Flap(2000)
	w.Flush()
	check(t, consumer.tryReach(middle))
	c.kill(s.CachedInfo().Cluster.Leader)
	t.Logf("killed with %d events still to publish", p.Status().Lag)
	w.Flap(10)
	consumer.catchUp(w)
	if info, err := s.Info(limited(t)); err != nil || info.State.Msgs != w.Appended() {
		t.Errorf("the stream holds %+v (%v), for %d events", info, err, w.Appended())
	}
	follow(t, client, snapshot(t, client)).catchUp(w)
}

func TestTheStreamCatchesUpWithAServerThatWasDown(t *testing.T) {
	t.Parallel()
	c, dir := newCluster(t, 1), t.TempDir()
	w := logtest.Open(t, dir, store.Options{})
	w.BringUp("ft2:4")
	w.Flush()
	p := start(t, dir, w, bus.Options{Outside: c.outside})
	if s := p.await("cannot connect"); s.Lag != w.Appended() || strings.Contains(s.URL+s.Error, "secret") {
		t.Errorf("the status is %+v", s)
	}
	c.startAll()
	p.await("")
	client, _ := c.connect(events.DefaultFabric)
	consumer := follow(t, client, fabric.New())
	consumer.catchUp(w)
	c.killAll()
	w.Flap(100)
	w.Flush()
	c.startAll()
	consumer.catchUp(w)
	if _, err := os.Stat(filepath.Join(dir, stream.AccessFile)); err == nil {
		t.Error("an embedded server ran too")
	}

	// Another fabric's manager must not take the stream over.
	other := logtest.OpenOn(t, loop.NewVirtual(2), t.TempDir(), store.Options{})
	other.Flush()
	start(t, dir, other, bus.Options{Outside: c.outside}).await("another log")
	start(t, dir, other, bus.Options{Outside: bus.Outside{URL: c.outside.URL}}).await("certificate")
	start(t, dir, other, bus.Options{Outside: bus.Outside{URL: strings.Replace(c.outside.URL, "secret", "guess", 1), CA: c.outside.CA}}).await("Authorization")
}

func TestBadOptions(t *testing.T) {
	w := logtest.Open(t, t.TempDir(), store.Options{})
	for want, o := range map[string]bus.Options{
		"cannot name a fabric": {Fabric: "a.b"},
		"give its URL":         {Outside: bus.Outside{Replicas: 3}},
		"malformed":            {Outside: bus.Outside{URL: "weft:secret@"}},
		"give both":            {Outside: bus.Outside{URL: "tls://127.0.0.1:1", Cert: "cert.pem"}},
		"no such file":         {Outside: bus.Outside{URL: "tls://127.0.0.1:1", CA: "absent.pem"}},
	} {
		if _, err := bus.Start(t.TempDir(), w.Log, o); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v gives %v", o, err)
		}
	}
}
