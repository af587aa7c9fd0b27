package web_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/daemon"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	token   = "0123456789abcdef-token"
	hostile = `<script>window.hit=1</script><img src=x onerror=hit=1>"\`
)

// manager is a running manager of a simulated fabric, in which node00005 has a hostile name.
type manager struct {
	*testing.T
	url    string
	client *http.Client
	stop   func()

	loop   *loop.Loop
	fabric *sim.Fabric
	lines  chan string
}

func (m *manager) Write(line []byte) (int, error) {
	m.lines <- string(line)
	return len(line), nil
}

func start(t *testing.T, shape string, o daemon.Options) *manager {
	m := &manager{T: t, client: &http.Client{}, lines: make(chan string, 1<<12)}
	model, err := shapes.Load(shape)
	m.must(err)
	o.Open = func(l *loop.Loop) (port transport.Port, err error) {
		l.Do(func() {
			m.loop, m.fabric = l, sim.New(l, model, sim.Options{})
			if err = m.fabric.Rename(m.guid("node00005"), hostile); err == nil {
				m.fabric.Bustle()
				port, err = m.fabric.Attach("")
			}
		})
		return port, err
	}
	o.Manager = actors.Config{Sweep: 100 * time.Millisecond, Counters: &counters.Options{Seconds: 0.3, ErrorsPerMinute: 1e6}}
	if o.Load = config.Load; o.Files.Config != "" {
		o.Manager.Policy, err = config.Load(o.Files)
		m.must(err)
	}
	if o.State == "" {
		o.State = t.TempDir()
	}
	o.Console, o.HTTP.Address = zerolog.New(m).Level(zerolog.InfoLevel), "127.0.0.1:0"
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := daemon.Run(ctx, o); err != nil {
			t.Error(err)
		}
	}()
	m.stop = sync.OnceFunc(func() { cancel(); <-ended })
	t.Cleanup(m.stop)
	for said := ""; m.url == "" || !strings.Contains(said, "SUBNET UP"); m.url = regexp.MustCompile(`https?://[\d.:]+`).FindString(said) {
		select {
		case line := <-m.lines:
			said += line
		case <-ended:
			t.FailNow()
		}
	}
	return m
}

func withToken(t *testing.T) (o daemon.Options) {
	o.HTTP.TokenFile = testenv.File(t, "token", "\ufeff"+token+"\r\n\r\n")
	return o
}

func (m *manager) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *manager) guid(name string) mad.GUID {
	guid, _, _ := m.fabric.Find(name)
	return guid
}

// on acts on the simulator.
func (m *manager) on(act func(*sim.Fabric) error) {
	m.Helper()
	var err error
	m.loop.Do(func() { err = act(m.fabric) })
	m.must(err)
}

// call makes a request such as "GET /", with pairs of header names and values.
func (m *manager) call(line, body string, headers ...string) (int, string) {
	m.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(m.Context(), method, m.url+path, strings.NewReader(body))
	m.must(err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := m.client.Do(request)
	m.must(err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	m.must(err)
	return reply.StatusCode, string(text)
}

func (m *manager) expect(status int, words, line, body string, headers ...string) string {
	m.Helper()
	got, text := m.call(line, body, headers...)
	if got != status || !strings.Contains(text, words) {
		m.Fatalf("%s %.100s %q: want %d and %q, got %d and %.2000s", line, body, headers, status, words, got, text)
	}
	return text
}

// await asks until the reply has some words.
func (m *manager) await(words, line, body string) (text string) {
	m.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(text, words); <-time.After(20 * time.Millisecond) {
		if _, text = m.call(line, body); time.Now().After(deadline) {
			m.Fatalf("%s never said %q, only %.2000s", line, words, text)
		}
	}
	return text
}

func decode[T any](m *manager, text string) (value T) {
	m.Helper()
	m.must(json.Unmarshal([]byte(text), &value))
	return value
}
