// Package peer connects the Wefts that manage one fabric. Each listens on one
// port, with mutual TLS, for greetings over HTTP and for a way in to its embedded NATS server.
package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/events/stream"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport/bus"
)

const (
	answerLimit = 2 * time.Second
	maxMessage  = 64 << 10

	greetPath    = "/v1/greet"
	natsProtocol = "weft-nats/1" // asked for in the TLS handshake
)

// Options say whom a link connects.
type Options struct {
	config.HA
	State   string
	Fabric  events.Fabric
	Outside bus.Outside // if the managers publish there
}

// Link implements actors.Link. A manager without peers has a nil one, which it may still Listen on and Close.
type Link struct {
	Options
	loop    *loop.Loop
	tls     *tls.Config
	client  *http.Client
	server  *http.Server
	ctx     context.Context
	cancel  context.CancelFunc
	working sync.WaitGroup
}

// message is a greeting on the wire.
type message struct {
	Managers []string
	From     string
	Greeting actors.Greeting
	Keys     config.PlainKeys
	Stream   stream.Access // in an answer
}

// New returns a link that is not yet listening.
func New(l *loop.Loop, o Options) (*Link, error) {
	secure, err := mutualTLS(string(o.Secret))
	if err != nil {
		return nil, err
	}
	k := &Link{Options: o, loop: l, tls: secure, client: &http.Client{Transport: &http.Transport{TLSClientConfig: secure}, Timeout: answerLimit}}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	k.server = &http.Server{
		ReadTimeout: answerLimit, IdleTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
		TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){natsProtocol: k.tunnel},
	}
	return k, nil
}

// Hearer is a manager, as its peers see it.
type Hearer interface {
	Hear(theirs actors.Greeting, answer func(actors.Greeting, error))
}

// Listen answers for a manager. Call it on the loop, just before that starts.
func (k *Link) Listen(m Hearer) error {
	if k == nil {
		return nil
	}
	secure := k.tls.Clone()
	secure.NextProtos = []string{natsProtocol}
	listener, err := tls.Listen("tcp", k.Self, secure)
	if err != nil {
		return fmt.Errorf("cannot listen for the other managers: %w; ha.self must be an address of this host", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+greetPath, func(w http.ResponseWriter, r *http.Request) {
		if answer, err := k.answer(r, m); err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		} else {
			_ = json.NewEncoder(w).Encode(answer) // it greets again soon
		}
	})
	k.server.Handler = mux
	k.working.Go(func() { _ = k.server.Serve(listener) })
	return nil
}

// Close ends every connection. Call it off the loop.
func (k *Link) Close() {
	if k == nil {
		return
	}
	k.cancel()
	_ = k.server.Close()
	k.working.Wait()
	k.client.CloseIdleConnections()
}

func (k *Link) answer(r *http.Request, m Hearer) (own message, err error) {
	var theirs message
	switch err := json.NewDecoder(io.LimitReader(r.Body, maxMessage)).Decode(&theirs); {
	case err != nil:
		return own, err
	case !slices.Equal(theirs.Managers, k.Managers):
		// A manager's place in the list is what keeps its epochs apart from the others'.
		return own, fmt.Errorf("it lists the managers as %s: give each the same list, in the same order", strings.Join(k.Managers, ", "))
	case theirs.From == k.Self:
		return own, fmt.Errorf("two managers have %s as ha.self", k.Self)
	}
	theirs.Greeting.Keys = theirs.Keys.Ring()
	own.Stream, _ = stream.ReadAccess(k.State) // without it, following fails and is tried again
	own.Greeting, err = control.Await(r.Context(), k.loop, func(done func(actors.Greeting, error)) { m.Hear(theirs.Greeting, done) })
	own.Keys = config.Reveal(own.Greeting.Keys)
	return own, err
}

// Greet implements actors.Link.
func (k *Link) Greet(peer int, own actors.Greeting, done func(actors.Greeting, error)) {
	k.working.Go(func() {
		theirs, err := k.exchange(k.ctx, peer, own)
		k.loop.Do(func() { done(theirs.Greeting, err) })
	})
}

func (k *Link) exchange(ctx context.Context, peer int, own actors.Greeting) (theirs message, err error) {
	text, _ := json.Marshal(message{Managers: k.Managers, From: k.Self, Greeting: own, Keys: config.Reveal(own.Keys)})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+k.Managers[peer]+greetPath, bytes.NewReader(text))
	if err != nil {
		return theirs, err
	}
	response, err := k.client.Do(request)
	if err != nil {
		return theirs, errors.Unwrap(err) // the URL says nothing new
	}
	defer response.Body.Close()
	if text, err = io.ReadAll(io.LimitReader(response.Body, maxMessage)); err != nil {
		return theirs, err
	} else if response.StatusCode != http.StatusOK {
		return theirs, errors.New(strings.TrimSpace(string(text)))
	}
	err = json.Unmarshal(text, &theirs)
	theirs.Greeting.Keys = theirs.Keys.Ring()
	return theirs, err
}

// tunnel joins a peer to the embedded server, which listens on loopback alone.
func (k *Link) tunnel(_ *http.Server, peer *tls.Conn, _ http.Handler) {
	access, err := stream.ReadAccess(k.State)
	if err != nil {
		return
	}
	server, err := net.DialTimeout("tcp", strings.TrimPrefix(access.URL, "nats://"), answerLimit)
	if err != nil {
		return
	}
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	var out sync.WaitGroup
	out.Go(func() { pipe(peer, server) })
	pipe(server, peer)
	out.Wait()
}
