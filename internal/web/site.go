// Package web serves a manager's page, its API and its metrics over TCP.
package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	leaflet "github.com/aaronland/go-http-leaflet/static"
	"github.com/klauspost/compress/gzhttp"

	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/formats"
)

const (
	minToken = 16

	// maxRequests bounds the requests under way, followers of events included. Past it the answer is 503.
	maxRequests = 64

	// patience is how long a caller may take over its request, and a scraper over its reply.
	patience = time.Minute
)

//go:embed page
var page embed.FS

// Options say where to listen, and whom to let in.
type Options struct {
	Address           string // empty for no site
	TokenFile         string
	CertFile, KeyFile string
}

// Site is a listening web server.
type Site struct {
	listener net.Listener
	server   http.Server
	serving  sync.WaitGroup
	busy     chan struct{}

	loopback bool
	token    string
	leaf     *x509.Certificate // nil without TLS
}

// Listen checks the options and takes the address, so that a mistake shows before
// the fabric is touched. Without an address it gives a nil Site, which can be closed.
func Listen(o Options) (*Site, error) {
	if o.Address == "" {
		return nil, nil
	}
	address, err := net.ResolveTCPAddr("tcp", o.Address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve HTTP at %q: %w; write it like 127.0.0.1:9315", o.Address, err)
	}
	s := &Site{loopback: address.IP.IsLoopback(), busy: make(chan struct{}, maxRequests)}
	switch {
	case (o.CertFile == "") != (o.KeyFile == ""):
		return nil, errors.New("TLS needs both --http-cert and --http-key")
	case !s.loopback && (o.TokenFile == "" || o.CertFile == ""):
		return nil, fmt.Errorf("other machines can reach %s: add --http-token, --http-cert and --http-key, or listen at 127.0.0.1:%d", o.Address, address.Port)
	}
	if s.token, err = readToken(o.TokenFile); err != nil {
		return nil, err
	}
	var pair tls.Certificate
	if o.CertFile != "" {
		if pair, err = tls.LoadX509KeyPair(o.CertFile, o.KeyFile); err != nil {
			return nil, fmt.Errorf("cannot use %s and %s for TLS: %w", o.CertFile, o.KeyFile, err)
		}
	}
	if s.listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, fmt.Errorf("cannot serve HTTP: %w; give --http another address", err)
	}
	if s.leaf = pair.Leaf; s.leaf != nil {
		s.listener = tls.NewListener(s.listener, &tls.Config{Certificates: []tls.Certificate{pair}})
	}
	return s, nil
}

func readToken(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := formats.ReadText(path)
	if err != nil {
		return "", err
	}
	words := strings.Fields(text)
	if len(words) != 1 || len(words[0]) < minToken {
		return "", fmt.Errorf("%s must hold only the token, of at least %d characters: make one with `openssl rand -hex 32`", path, minToken)
	}
	return words[0], config.Private(path)
}

// URL is the page's address.
func (s *Site) URL() string {
	if s.leaf != nil {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

// Serve answers in the background.
func (s *Site) Serve(b *Backend) {
	mux := http.NewServeMux()
	files, _ := fs.Sub(page, "page")
	mux.Handle("GET /", s.guard(control.Reads, http.FileServerFS(files)))
	mux.Handle("GET /leaflet/", s.guard(control.Reads, http.StripPrefix("/leaflet", http.FileServerFS(leaflet.FS))))
	mux.Handle("GET /metrics", s.guard(control.Reads, gzhttp.GzipHandler(timely(b.Metrics))))
	mux.Handle("GET /v1/openapi.json", s.guard(control.Reads, http.HandlerFunc(b.describe)))
	mux.HandleFunc("GET /healthz", b.probe(func(control.Status) bool { return true }))
	mux.HandleFunc("GET /readyz", b.probe(control.Status.Ready))
	for _, o := range b.Server.Operations() {
		mux.Handle("POST /v1/"+o.Name, s.guard(o.Access, b.Server))
	}
	b.serveUFM(func(pattern string, access control.Access, h http.HandlerFunc) {
		mux.Handle(pattern, s.guard(access, h))
	})

	s.server.Handler = http.NewCrossOriginProtection().Handler(s.checkHost(mux))
	s.server.ReadHeaderTimeout, s.server.ReadTimeout = 10*time.Second, patience
	s.server.ErrorLog = log.New(io.Discard, "", 0) // strangers' failed handshakes are no news
	s.serving.Go(func() { _ = s.server.Serve(s.listener) })
}

// Close cuts off all callers.
func (s *Site) Close() {
	if s != nil {
		_, _ = s.server.Close(), s.listener.Close()
		s.serving.Wait()
	}
}

func timely(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience))
		next.ServeHTTP(w, r)
	})
}

// checkHost keeps out pages of other sites, whose names can be made to resolve to this address.
func (s *Site) checkHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		ip, err := netip.ParseAddr(host)
		ours := strings.EqualFold(host, "localhost") || err == nil && (ip.IsLoopback() || !s.loopback) || s.leaf != nil && s.leaf.VerifyHostname(host) == nil
		if !ours {
			http.Error(w, "Weft answers only to localhost, its address, and the names in its certificate", http.StatusMisdirectedRequest)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// guard asks for the token where one is needed, and bounds the requests under way.
func (s *Site) guard(access control.Access, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case access == control.Reads && s.loopback:
		case s.token == "":
			http.Error(w, "changes need a token: start Weft with --http-token FILE", http.StatusForbidden)
			return
		case !s.hasToken(r):
			w.Header().Set("WWW-Authenticate", `Basic realm="Weft"`)
			http.Error(w, "give the token, as a bearer token or as the password of any user", http.StatusUnauthorized)
			return
		}
		select {
		case s.busy <- struct{}{}:
			defer func() { <-s.busy }()
			next.ServeHTTP(w, r)
		default:
			http.Error(w, "too many requests are under way: try again", http.StatusServiceUnavailable)
		}
	})
}

func (s *Site) hasToken(r *http.Request) bool {
	_, given, basic := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); !basic && strings.EqualFold(scheme, "Bearer") {
		given = token
	}
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(s.token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}
