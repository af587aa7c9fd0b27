// Package stream follows a fabric's events over NATS: each once, in order, and
// with a plain error where that is no longer possible.
package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weft-fabric/weft/events"
)

const (
	requestLimit = 2 * time.Second
	retryDelay   = 100 * time.Millisecond
)

// AccessFile holds the Access to a manager's embedded server, in its state folder.
const AccessFile = "nats.json"

// Access is how to reach an embedded server. Its file is also a context for the nats command.
type Access struct {
	URL      string        `json:"url"`
	User     string        `json:"user"`
	Password string        `json:"password"`
	Fabric   events.Fabric `json:"fabric"`
}

// ReadAccess reads the AccessFile in a state folder.
func ReadAccess(state string) (a Access, err error) {
	text, err := os.ReadFile(filepath.Join(state, AccessFile))
	if err == nil {
		err = json.Unmarshal(text, &a)
	}
	if err != nil {
		return Access{}, fmt.Errorf("cannot read the stream's credentials, which `weft run` writes to %s: %w", filepath.Join(state, AccessFile), err)
	}
	return a, nil
}

// Client reads one fabric's stream.
type Client struct {
	conn   *nats.Conn
	js     jetstream.JetStream
	fabric events.Fabric
}

// Dial connects to the server embedded in the manager of a state folder, and reconnects whenever that restarts.
func Dial(state string) (*Client, error) {
	a, err := ReadAccess(state)
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect(a.URL, nats.UserInfo(a.User, a.Password), nats.MaxReconnects(-1),
		nats.ReconnectWait(retryDelay), nats.SetCustomDialer(stateDialer(state)))
	if err != nil {
		return nil, fmt.Errorf("cannot reach the manager of %s at %s: %w", state, a.URL, err)
	}
	return New(conn, a.Fabric)
}

// stateDialer looks the address up each time, because a manager that finds its port busy takes another.
type stateDialer string

func (state stateDialer) Dial(network, _ string) (net.Conn, error) {
	a, err := ReadAccess(string(state))
	if err != nil {
		return nil, err
	}
	return net.DialTimeout(network, strings.TrimPrefix(a.URL, "nats://"), requestLimit)
}

// New reads the named fabric over a connection that the caller made, as to an outside cluster.
func New(conn *nats.Conn, fabric events.Fabric) (*Client, error) {
	js, err := jetstream.New(conn)
	return &Client{conn, js, fabric}, cmp.Or(fabric.Validate(), err)
}

// Close closes the connection.
func (c *Client) Close() { c.conn.Close() }

// Head is the position of the last event in the stream. Following from it gives only what is new.
func (c *Client) Head(ctx context.Context) (head events.Position, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		s, err := c.stream(ctx)
		if err != nil || s.CachedInfo().State.Msgs == 0 {
			return err
		}
		e, err := Get(ctx, s, s.CachedInfo().State.LastSeq)
		head = e.Position
		return err
	})
	return head, err
}

func (c *Client) stream(ctx context.Context) (jetstream.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	return c.js.Stream(ctx, c.fabric.Stream())
}

// Get fetches the event that JetStream numbers n. That is not the event's own sequence number.
func Get(ctx context.Context, s jetstream.Stream, n uint64) (e events.Event, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	msg, err := s.GetMsg(ctx, n)
	if err != nil {
		return e, err
	}
	return decode(msg.Data)
}

func decode(text []byte) (e events.Event, err error) {
	if err := e.UnmarshalJSON(text); err != nil {
		return e, final{fmt.Errorf("the stream holds a message that is no event: %w", err)}
	}
	return e, nil
}

// final is an error that no retry would mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// retry outlasts an absent manager or server, until ctx ends.
func (c *Client) retry(ctx context.Context, try func(context.Context) error) error {
	for {
		err := c.attempt(ctx, try)
		switch {
		case err == nil || errors.As(err, new(final)):
			return err
		case c.conn.IsClosed():
			return cmp.Or(c.conn.LastError(), nats.ErrConnectionClosed)
		}
		select {
		case <-ctx.Done():
			if errors.Is(err, ctx.Err()) {
				return err
			}
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		case <-time.After(retryDelay):
		}
	}
}

// attempt gives up as soon as the connection breaks, since its requests and consumers are then lost.
func (c *Client) attempt(ctx context.Context, try func(context.Context) error) error {
	broken := c.conn.StatusChanged(nats.RECONNECTING, nats.CLOSED)
	defer c.conn.RemoveStatusListener(broken)
	if !c.conn.IsConnected() {
		return nats.ErrDisconnected
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-broken:
			cancel()
		case <-ctx.Done():
		}
	}()
	return try(ctx)
}
