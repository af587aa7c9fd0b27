package web_test

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weft-fabric/weft/events/stream"
	"github.com/weft-fabric/weft/internal/daemon"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/internal/web"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/bus"
	"github.com/weft-fabric/weft/transport/mad"
)

const drain = `{"verb": "drain", "target": "spine1"}`

func TestUnsafeOptionsAreRefused(t *testing.T) {
	good, shared := testenv.File(t, "token", token), testenv.File(t, "token", token)
	if err := os.Chmod(shared, 0o644); err != nil {
		t.Fatal(err)
	}
	for words, o := range map[string]web.Options{
		"other machines":   {Address: ":0"},
		"add --http-token": {Address: "0.0.0.0:0", CertFile: good, KeyFile: good},
		"--http-cert and":  {Address: "[::]:0", TokenFile: good},
		"needs both":       {Address: "127.0.0.1:0", CertFile: good},
		"for TLS":          {Address: "127.0.0.1:0", CertFile: good, KeyFile: good},
		"at least 16":      {Address: "127.0.0.1:0", TokenFile: testenv.File(t, "token", "\n")},
		"chmod 600":        {Address: "127.0.0.1:0", TokenFile: shared},
		"write it like":    {Address: "9315"},
	} {
		site, err := web.Listen(o)
		if site.Close(); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%+v: want %q, got %v", o, words, err)
		}
	}
}

func TestWhoMayDoWhat(t *testing.T) {
	start(t, "ft2:8", daemon.Options{}).expect(http.StatusForbidden, "--http-token", "POST /v1/operate", drain, "Authorization", "Bearer ")

	m := start(t, "ft2:8", withToken(t))
	m.expect(http.StatusOK, "yes", "GET /healthz", "")
	m.expect(http.StatusOK, "yes", "GET /readyz", "", "Host", "localhost:1")
	for _, line := range []string{"GET /", "GET /metrics", "POST /v1/status"} {
		m.expect(http.StatusMisdirectedRequest, "", line, "", "Host", "localhost.example")
	}
	for _, line := range []string{"POST /v1/operate", "POST /v1/reload", "POST /ufmRest/resources/pkeys", "POST /ufmRest/actions/remove_guids_from_pkey"} {
		m.expect(http.StatusUnauthorized, "", line, drain)
		m.expect(http.StatusUnauthorized, "", line, drain, "Authorization", "Bearer "+token[1:])
		m.expect(http.StatusForbidden, "", line, drain, "Authorization", "Bearer "+token, "Sec-Fetch-Site", "cross-site")
	}
	for _, name := range []string{"apply", "backup", "record-start", "status/../apply"} {
		m.expect(http.StatusMethodNotAllowed, "", "POST /v1/"+name, "{}", "Authorization", "Bearer "+token)
	}
	m.expect(http.StatusOK, `"holds":[]`, "POST /v1/status", "")
	m.expect(http.StatusBadRequest, "unknown field", "POST /v1/view", `{"when": "1"}`)
	m.expect(http.StatusBadRequest, "one JSON value", "POST /v1/operate", drain+drain, "Authorization", "Bearer "+token)
	m.expect(http.StatusOK, "is drained", "POST /v1/operate", drain, "Authorization", "Bearer "+token)
	m.expect(http.StatusOK, `"state":"held"`, "POST /v1/view", "")
}

func TestNATSAndHTTPGiveTheSameAnswers(t *testing.T) {
	o := withToken(t)
	o.State, o.Bus.Control.On = t.TempDir(), true
	m := start(t, "ft2:8", o)
	m.await(`"control":true`, "POST /v1/status", "")
	text, err := os.ReadFile(filepath.Join(o.State, bus.OperatorFile))
	m.must(err)
	access := decode[stream.Access](m, string(text))
	conn, err := nats.Connect(access.URL, nats.UserInfo(access.User, access.Password))
	m.must(err)
	defer conn.Close()
	ask := func(name, request string) string {
		reply, err := conn.Request(access.Fabric.ControlSubject(name), []byte(request), time.Minute)
		m.must(err)
		return string(reply.Data)
	}
	for name, words := range map[string]string{"operate": "is drained", "apply": "no command", "events": "no command", "view": "unknown field"} {
		if reply := ask(name, drain); !strings.Contains(reply, words) {
			t.Errorf("%s: %s", name, reply)
		}
	}
	const trace = `{"from": "node00001", "to": "node00009"}`
	m.expect(http.StatusOK, ask("trace", trace), "POST /v1/trace", trace)
	m.expect(http.StatusOK, `"action":"drain"`, "POST /v1/status", "")
}

func TestTLSAdmitsTheCertificatesNames(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // of a certificate for example.com and 127.0.0.1
	defer lender.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	o := withToken(t)
	o.HTTP.CertFile = testenv.File(t, "cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	o.HTTP.KeyFile = testenv.File(t, "key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	m := start(t, "ft2:8", o)
	m.client = lender.Client()
	m.expect(http.StatusOK, "<title>Weft", "GET /", "", "Host", "example.com")
	m.expect(http.StatusMisdirectedRequest, "", "GET /", "", "Host", "example.org")
}

func TestRepliesAreAsDescribed(t *testing.T) {
	m := start(t, "ft2:8", withToken(t))
	m.on(func(f *sim.Fabric) error { return f.Kill(m.guid("leaf7")) })
	m.await("leaf7", "POST /v1/incidents", "")
	m.await("sent_bytes", "POST /v1/top", "")
	description, compiler := decode[map[string]any](m, m.expect(http.StatusOK, "3.1.0", "GET /v1/openapi.json", "")), jsonschema.NewCompiler()
	m.must(compiler.AddResource("api.json", description))
	requests := map[string]string{
		"/v1/node": `{"node": "leaf1"}`, "/v1/trace": `{"from": "node00001", "to": "node00009"}`, "/v1/operate": drain,
		"/v1/level": `{"from": "node00001", "to": "node00009"}`, "/v1/events": `{"kinds": ["subnet.up"]}`,
	}
	for path := range description["paths"].(map[string]any) {
		if path == "/v1/reload" || path == "/v1/cables" {
			continue // they need files, and Mellanox switches
		}
		request, mediaType := "{}", "json"
		if requests[path] != "" {
			request = requests[path]
		}
		if path == "/v1/events" {
			mediaType = "jsonl"
		}
		reply := m.expect(http.StatusOK, "", "POST "+path, request, "Authorization", "Bearer "+token)
		for part, text := range map[string]string{"requestBody/content/application~1json": request, "responses/200/content/application~1" + mediaType: reply} {
			schema, err := compiler.Compile("api.json#/paths/" + strings.ReplaceAll(path, "/", "~1") + "/post/" + part + "/schema")
			m.must(err)
			if err := schema.Validate(decode[any](m, text)); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func TestPrometheusAcceptsTheMetricsAndAlerts(t *testing.T) {
	testenv.Need(t, "promtool")
	m := start(t, "ft2:8", daemon.Options{})
	var guid string
	m.on(func(f *sim.Fabric) error {
		guid = m.guid("leaf2").String()
		return f.SetCounter(m.guid("leaf2"), 3, mad.XmitDiscards, 1<<20)
	})
	m.await(`weft_port_stuck{guid="`+guid+`",port="3",counter="PortXmitDiscards"} 1`, "GET /metrics", "")
	text := m.expect(http.StatusOK, `infiniband_switch_port_transmit_discards_total{guid="`+guid+`",port="3"} 65535`, "GET /metrics", "")
	if strings.Count(text, "port_transmit_data_bytes_total{") != 128 || strings.Contains(text, "weft_sweep_seconds_count 0") {
		t.Errorf("ports or sweeps are missing from:\n%.5000s", text)
	}
	if brief := m.expect(http.StatusOK, "weft_master 1", "GET /metrics?ports=false", ""); strings.Contains(brief, "infiniband_") {
		t.Error("the ports were not left out")
	}
	alerts := filepath.Join(testenv.Root(), "examples", "prometheus", "alerts.yml")
	for _, args := range [][]string{{"check", "metrics"}, {"check", "rules", alerts}} {
		check := exec.CommandContext(t.Context(), "promtool", args...)
		check.Stdin = strings.NewReader(text)
		if out, err := check.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
	rules, err := os.ReadFile(alerts)
	m.must(err)
	m.on(func(f *sim.Fabric) error { return f.SetCounter(m.guid("leaf2"), 5, mad.XmitWait, 1<<31) })
	text = m.await(`weft_problems{cause="congested"} 1`, "GET /metrics", "")
	for _, name := range regexp.MustCompile(`(weft|infiniband)_\w+`).FindAllString(string(rules), -1) {
		if !strings.Contains(text, "\n"+name+" ") && !strings.Contains(text, "\n"+name+"{") {
			t.Errorf("an alert uses %s, which is no metric", name)
		}
	}
}
