package control

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
	"reflect"
	"sync"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/bus"
)

const (
	maxRequest = 16 << 20

	// maxFolds bounds how many past fabrics the manager holds for its callers at once.
	maxFolds = 2

	// settleLimit is how long a reader waits for the latest events to become durable.
	settleLimit = time.Second

	// errorTrailer carries an error that came after the reply had begun.
	errorTrailer = "Weft-Error"
)

// Manager is what a server has of a running manager.
type Manager struct {
	Loop *loop.Loop
	Log  *store.Log
	Bus  *bus.Bus    // may be nil
	Live func() Live // called on the loop; may be nil

	// Own gives the manager's role and problems, which a standby keeps out of the log. It is like Live.
	Own func() *fabric.Fabric
}

// Server answers for a running manager.
type Server struct {
	Manager
	local
	state   string
	since   time.Time
	mux     *http.ServeMux
	http    *http.Server
	serving sync.WaitGroup
	folds   chan struct{}
	public  []Operation

	socket sync.Mutex // held while it is made or removed
	closed bool
}

var errStopping = errors.New("the manager is stopping")

// NewServer prepares a server. Register commands with Handle, then call Listen.
func NewServer(state string, m Manager) *Server {
	s := &Server{
		Manager: m, local: local{m.Log.History()}, state: state, since: time.Now(),
		mux: http.NewServeMux(), folds: make(chan struct{}, maxFolds),
	}
	s.http = &http.Server{Handler: s.mux, ReadHeaderTimeout: 10 * time.Second}
	Publish(s, statusCommand, Reads, "The health of the fabric and its manager.", func(ctx context.Context, _ struct{}) (Status, error) { return s.Status(ctx) })
	Handle(s, verifyCommand, func(ctx context.Context, _ struct{}) (store.Report, error) { return s.verify(ctx) })
	route(s, "fabric", "application/cbor", s.writeFabric)
	route(s, "events", "application/jsonl", s.writeEvents)
	s.public = append(s.public, Operation{
		"events", Reads, "Events, one a line. When following, a line with a bare number says how far the log has been searched.",
		reflect.TypeFor[search](), reflect.TypeFor[events.Event](), nil,
	})
	route(s, "backup", "application/x-tar", func(ctx context.Context, _ struct{}, w http.ResponseWriter) error {
		s.settle(ctx)
		return s.backup(ctx, w)
	})
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprintf("the running manager does not know %s: it may be of another release", r.URL.Path), http.StatusNotFound)
	})
	return s
}

// Listen serves the socket in the background. It may be called again after a failure.
func (s *Server) Listen() error {
	s.socket.Lock()
	defer s.socket.Unlock()
	if s.closed {
		return errStopping
	}
	listener, err := listen(s.state)
	if err != nil {
		return fmt.Errorf("cannot make the socket for commands in %s: %w", s.state, err)
	}
	s.serving.Go(func() { _ = s.http.Serve(listener) })
	return nil
}

// Close cuts off all callers, and ends their handlers' contexts. Call it before the log is closed.
func (s *Server) Close() {
	s.socket.Lock()
	defer s.socket.Unlock()
	s.closed = true
	removeSocket(s.state)
	_ = s.http.Close()
	s.serving.Wait()
}

// route serves POST /v1/name, whose request is JSON.
func route[Request any](s *Server, name, contentType string, serve func(context.Context, Request, http.ResponseWriter) error) {
	s.mux.HandleFunc("POST /v1/"+name, func(w http.ResponseWriter, r *http.Request) {
		var request Request
		text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
		if err == nil {
			request, err = decode[Request](text)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Trailer", errorTrailer)
		reply := &trackedWriter{ResponseWriter: w}
		switch err := serve(r.Context(), request, reply); {
		case err == nil:
		case reply.begun:
			w.Header().Set(errorTrailer, err.Error())
		default:
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		}
	})
}

// decode refuses a field that it does not know, and a second value, lest a manager carry out only half of a command.
func decode[Request any](text []byte) (request Request, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if decoder.More() {
		err = decoder.Decode(&request)
	}
	if err == nil && len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		err = errors.New("it must be one JSON value")
	}
	if err != nil {
		err = fmt.Errorf("the running manager cannot read the request: %w", err)
	}
	return request, err
}

type trackedWriter struct {
	http.ResponseWriter
	begun bool
}

func (w *trackedWriter) Write(b []byte) (int, error) {
	w.begun = true
	return w.ResponseWriter.Write(b)
}

func (w *trackedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// settle lets a reader see what has just happened, unless the disk is slow or failing.
func (s *Server) settle(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	_, _ = Await(ctx, s.Loop, func(done func(struct{}, error)) { s.Log.Sync(func(err error) { done(struct{}{}, err) }) })
}

// Status tells how the fabric and its manager are.
func (s *Server) Status(context.Context) (Status, error) {
	var f, own *fabric.Fabric
	var live *Live
	var failure error
	if !s.Loop.Do(func() {
		if f, failure = s.Log.Fabric().Snapshot(), s.Log.Failure(); s.Live != nil {
			live = new(s.Live())
		}
		if s.Own != nil && s.Own() != s.Log.Fabric() {
			own = s.Own().Snapshot()
		}
	}) {
		return Status{}, errStopping
	}
	status := statusOf(f)
	if own != nil {
		status.Started, status.Stopped, status.Role, status.Problems = nil, nil, own.Manager.Role, append(own.Problems(), status.Problems...)
	}
	status.Running, status.PID, status.Since, status.Live = true, os.Getpid(), s.since, live
	extent, err := s.history.Extent()
	if status.Log = extent; cmp.Or(failure, err) != nil {
		status.LogError = cmp.Or(failure, err).Error()
	}
	if s.Bus != nil {
		status.Stream = new(s.Bus.Status())
	}
	status.Faults = status.faults()
	return status, nil
}

// Fabric returns the fabric at a moment; for the zero Moment, as it is now.
func (s *Server) Fabric(ctx context.Context, at history.Moment) (*fabric.Fabric, error) {
	if at.IsZero() {
		return Await(ctx, s.Loop, func(done func(*fabric.Fabric, error)) { done(s.Log.Fabric().Snapshot(), nil) })
	}
	s.settle(ctx)
	select {
	case s.folds <- struct{}{}:
		defer func() { <-s.folds }()
		return s.fabric(ctx, at)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Events yields the events that match a query. An error ends the sequence.
func (s *Server) Events(ctx context.Context, q history.Query) iter.Seq2[events.Event, error] {
	s.settle(ctx)
	return s.events(ctx, search{Query: q})
}

func (s *Server) writeFabric(ctx context.Context, at history.Moment, w http.ResponseWriter) error {
	f, err := s.Fabric(ctx, at)
	if err != nil {
		return err
	}
	return store.WriteFabric(w, f)
}

// writeEvents writes a line for each event. A line with a bare number says that it has looked that far, and now waits.
func (s *Server) writeEvents(ctx context.Context, q search, w http.ResponseWriter) error {
	s.settle(ctx)
	for e, err := range s.events(ctx, q) {
		if err != nil {
			return err
		}
		if e.Body == nil {
			_, err = fmt.Fprintln(w, e.Seq)
			err = cmp.Or(err, http.NewResponseController(w).Flush())
		} else {
			err = WriteLine(w, e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// WriteLine writes an event as a line of JSON.
func WriteLine(w io.Writer, e events.Event) error {
	text, err := e.MarshalJSON()
	if err == nil {
		_, err = w.Write(append(text, '\n'))
	}
	return err
}
