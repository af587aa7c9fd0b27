package control

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/store"
)

// Command names something that a running manager does, and gives the types of its request and reply:
//
//	const drain control.Command[DrainRequest, DrainReply] = "drain"
type Command[Request, Reply any] string

const (
	statusCommand Command[struct{}, Status]       = "status"
	verifyCommand Command[struct{}, store.Report] = "verify"
)

// Handle registers a command. The handler runs off the loop, and its context ends if the caller or the server goes.
func Handle[Request, Reply any](s *Server, c Command[Request, Reply], handle func(context.Context, Request) (Reply, error)) {
	route(s, string(c), "application/json", func(ctx context.Context, request Request, w http.ResponseWriter) error {
		reply, err := handle(ctx, request)
		if err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(reply)
	})
}

// Access is what a command does, and so who may give it from outside the state folder.
type Access bool

// The kinds of access.
const (
	Reads   Access = false
	Changes Access = true
)

// Operation describes a command of the public API.
type Operation struct {
	Name           string
	Access         Access
	Summary        string
	Request, Reply reflect.Type

	answer func(context.Context, []byte) ([]byte, error) // nil if the reply is a stream
}

// Publish is Handle for a command that the HTTP API and NATS offer too. One that names a file must not be.
func Publish[Request, Reply any](s *Server, c Command[Request, Reply], access Access, summary string, handle func(context.Context, Request) (Reply, error)) {
	Handle(s, c, handle)
	answer := func(ctx context.Context, text []byte) ([]byte, error) {
		request, err := decode[Request](text)
		if err != nil {
			return nil, err
		}
		reply, err := handle(ctx, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(reply)
	}
	s.public = append(s.public, Operation{string(c), access, summary, reflect.TypeFor[Request](), reflect.TypeFor[Reply](), answer})
}

// Streams reports whether the reply is a series of lines, and not one value.
func (o Operation) Streams() bool { return o.answer == nil }

// Answer carries out a published command that has one reply, for a caller that does not speak HTTP.
func (s *Server) Answer(ctx context.Context, name string, request []byte) ([]byte, error) {
	var offered []string
	for _, o := range s.public {
		if o.Streams() {
			continue
		} else if o.Name == name {
			return o.answer(ctx, request)
		}
		offered = append(offered, o.Name)
	}
	return nil, fmt.Errorf("there is no command %.60q: use one of %s", name, strings.Join(offered, ", "))
}

// Operations lists the published commands.
func (s *Server) Operations() []Operation { return s.public }

// ServeHTTP answers any command, published or not, at POST /v1/name.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Await is for handlers: it runs start on the loop, and waits until that or something later calls done.
func Await[Reply any](ctx context.Context, l *loop.Loop, start func(done func(Reply, error))) (none Reply, err error) {
	type result struct {
		reply Reply
		err   error
	}
	results := make(chan result, 1)
	done := func(reply Reply, err error) {
		select {
		case results <- result{reply, err}:
		default: // only the first answer counts
		}
	}
	if !l.Do(func() { start(done) }) {
		return none, errStopping
	}
	select {
	case r := <-results:
		return r.reply, r.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Call has the folder's manager carry out a command. If none runs, the error is ErrNotRunning.
func (c Command[Request, Reply]) Call(ctx context.Context, f Folder, request Request) (reply Reply, err error) {
	err = remote(f).post(ctx, string(c), request, func(body io.Reader) error { return json.NewDecoder(body).Decode(&reply) })
	return reply, err
}
