package control

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/store"
)

// ErrNotRunning says that a state folder has no manager.
var ErrNotRunning = errors.New("no manager is running")

// errCutOff says that the manager went away before it had answered in full.
var errCutOff = errors.New("the manager stopped before it had answered")

// greetLimit is how long a manager has to show that it is alive. The work that follows may take longer.
const greetLimit = 10 * time.Second

// remote is the manager of a state folder.
type remote string

// post sends a request, and passes the body of a good reply to read.
func (r remote) post(ctx context.Context, name string, request any, read func(io.Reader) error) error {
	text, err := json.Marshal(request)
	if err != nil {
		return err
	}
	conn, err := dial(ctx, string(r))
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%w in %s: start one with `weft run`, or name its folder with --state", ErrNotRunning, r)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: run as the user who owns %s", err, r)
	case err != nil:
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	reply, err := r.exchange(conn, name, text)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	body := &replyReader{reply}
	if reply.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(io.LimitReader(body, 1<<16))
		return errors.New(strings.TrimSpace(string(message)))
	}
	if err := read(body); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// exchange waits for the server's go-ahead before it sends the body. So a manager
// that is frozen is noticed, and does not carry the command out when it thaws.
func (r remote) exchange(conn net.Conn, name string, body []byte) (*http.Response, error) {
	replies := bufio.NewReader(conn)
	_ = conn.SetDeadline(time.Now().Add(greetLimit))
	_, _ = fmt.Fprintf(conn, "POST /v1/%s HTTP/1.1\r\nHost: weft\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", name, len(body))
	reply, err := http.ReadResponse(replies, nil)
	if _ = conn.SetDeadline(time.Time{}); err == nil && reply.StatusCode == http.StatusContinue {
		_, _ = conn.Write(body)
		reply, err = http.ReadResponse(replies, nil)
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, fmt.Errorf("the manager of %s has not answered for %v: see whether its process is stopped", r, greetLimit)
	}
	if err != nil {
		return nil, errCutOff
	}
	return reply, nil
}

// replyReader ends with the server's error, if it had one.
type replyReader struct{ *http.Response }

func (r *replyReader) Read(b []byte) (int, error) {
	n, err := r.Body.Read(b)
	if message := r.Trailer.Get(errorTrailer); errors.Is(err, io.EOF) && message != "" {
		err = errors.New(message)
	} else if err != nil && !errors.Is(err, io.EOF) {
		err = errCutOff
	}
	return n, err
}

func (r remote) status(ctx context.Context) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*greetLimit)
	defer cancel()
	s, err := statusCommand.Call(ctx, Folder(r), struct{}{})
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the manager of %s is too busy to answer, or hung", r)
	}
	return s, err
}

func (r remote) verify(ctx context.Context) (store.Report, error) {
	return verifyCommand.Call(ctx, Folder(r), struct{}{})
}

func (r remote) fabric(ctx context.Context, at history.Moment) (f *fabric.Fabric, err error) {
	err = r.post(ctx, "fabric", at, func(body io.Reader) error { f, err = store.ReadFabric(body); return err })
	return f, err
}

func (r remote) backup(ctx context.Context, w io.Writer) error {
	return r.post(ctx, "backup", struct{}{}, func(body io.Reader) error { _, err := io.Copy(w, body); return err })
}

func (r remote) events(ctx context.Context, q search) iter.Seq2[events.Event, error] {
	return func(yield func(events.Event, error) bool) {
		wanted := true
		err := r.post(ctx, "events", q, func(body io.Reader) error {
			for lines := bufio.NewReaderSize(body, 64<<10); wanted; {
				line, err := lines.ReadBytes('\n')
				if errors.Is(err, io.EOF) {
					return nil
				}
				var e events.Event
				if err == nil && line[0] == '{' {
					err = e.UnmarshalJSON(line)
				} else if err == nil {
					e.Seq, err = strconv.ParseUint(string(bytes.TrimSpace(line)), 10, 64)
				}
				if err != nil {
					return err
				}
				wanted = yield(e, nil)
			}
			return nil
		})
		if err != nil && wanted {
			yield(events.Event{}, err)
		}
	}
}
