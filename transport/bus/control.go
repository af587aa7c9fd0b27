package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
)

// OperatorFile holds the access to the embedded server's account for commands, in the state folder.
const OperatorFile = "nats-control.json"

const (
	// maxCommands bounds the commands under way. Others are refused, since one that waited might outlast its caller.
	maxCommands = 16

	commandLimit = 5 * time.Minute
)

// Control has the manager take commands over NATS. The zero value takes none.
//
// Commands have an account to themselves. In the stream's, a subscriber could give one whatever
// its permissions, by having the server deliver a reply or a stored message to the command's subject.
type Control struct {
	On bool

	// With outside servers, how to log in to that account: the servers' URLs with another user, or other credentials.
	URL, Credentials string
}

// Answerer carries out a command whose request and reply are JSON.
type Answerer func(ctx context.Context, command string, request []byte) ([]byte, error)

// Serve says what carries out commands. Until it is called they are refused.
func (b *Bus) Serve(answer Answerer) { b.answerer.Store(&answer) }

func (c Control) validate(o Outside) error {
	login := c.URL != "" || c.Credentials != ""
	switch {
	case login && (!c.On || o.URL == ""):
		return errors.New("--nats-control-url and --nats-control-creds are for --nats-control with --nats-url: give both of those too")
	case c.On && o.URL != "" && !login:
		return errors.New("commands need a NATS account apart from the stream's: give a user of one with --nats-control-creds or --nats-control-url")
	}
	return c.login(o).validate()
}

func (c Control) login(o Outside) Outside {
	o.URL, o.Credentials = cmp.Or(c.URL, o.URL), c.Credentials
	return o
}

// connectControl logs in to an outside server's account for commands, and makes sure that it is not the stream's.
func (b *Bus) connectControl(ctx context.Context, options ...nats.Option) (*nats.Conn, error) {
	// The question may be forbidden, which would end the stream's own connection.
	reader, err := b.options.Outside.Dial(ctx)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	l, err := b.options.Control.login(b.options.Outside).connect(ctx, options...)
	if err != nil {
		return nil, err
	}
	streams, streamsErr := accountOf(reader)
	own, err := accountOf(l.conn)
	if err = cmp.Or(streamsErr, err); err == nil && own == streams {
		err = fmt.Errorf("their user is in the stream's account, %s, where any subscriber could give them: put it in another", own)
	}
	if err != nil {
		l.close()
	}
	return l.conn, err
}

func accountOf(conn *nats.Conn) (string, error) {
	const subject = "$SYS.REQ.USER.INFO"
	var info struct{ Data struct{ Account string } }
	reply, err := conn.Request(subject, nil, answerLimit)
	if err == nil {
		err = json.Unmarshal(reply.Data, &info)
	}
	if err != nil {
		return "", fmt.Errorf("cannot tell the two accounts apart: %w; let both users publish to %s", err, subject)
	}
	return info.Data.Account, nil
}

// serveControl takes commands for as long as a session lasts. Its failures leave the stream alone.
func (b *Bus) serveControl(ctx context.Context, l link) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		for b.options.Control.On && ctx.Err() == nil {
			if err := b.takeCommands(ctx, l); ctx.Err() == nil {
				b.report(func(s *Status) { s.Control, s.ControlError = false, "commands are not taken over NATS: "+err.Error() })
				sleep(ctx, slowestRetry)
			}
		}
	})
	return func() { cancel(); serving.Wait() }
}

// takeCommands serves one connection, and returns why that ended.
func (b *Bus) takeCommands(ctx context.Context, l link) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	conn, err := l.control(ctx, fragile("weft control", cancel)...)
	if err != nil {
		return err
	}
	defer conn.Close()
	prefix, busy := b.options.Fabric.ControlSubject(""), make(chan struct{}, maxCommands)
	_, err = conn.Subscribe(prefix+">", func(msg *nats.Msg) {
		if !toInbox(msg) {
			return
		}
		select {
		case busy <- struct{}{}:
			go func() {
				defer func() { <-busy }()
				reply, err := b.carryOut(ctx, strings.TrimPrefix(msg.Subject, prefix), msg.Data)
				respond(msg, reply, err)
			}()
		default:
			respond(msg, nil, errors.New("too many commands are under way: try again"))
		}
	})
	if err := cmp.Or(err, conn.FlushTimeout(answerLimit)); err != nil {
		return err
	}
	b.report(func(s *Status) { s.Control, s.ControlError = true, "" })
	<-ctx.Done()
	return context.Cause(ctx)
}

func (b *Bus) carryOut(ctx context.Context, command string, request []byte) ([]byte, error) {
	answer := b.answerer.Load()
	if answer == nil {
		return nil, errors.New("the manager is starting: try again")
	}
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	return (*answer)(ctx, command, request)
}

// respond marks a failure as NATS services do. Its text may hold a node's name, and so stays out of the headers.
func respond(msg *nats.Msg, reply []byte, err error) {
	if err == nil {
		if !errors.Is(msg.Respond(reply), nats.ErrMaxPayload) {
			return
		}
		err = fmt.Errorf("it was carried out, but its reply of %d bytes is too long for NATS: ask over HTTP", len(reply))
	}
	_ = msg.RespondMsg(&nats.Msg{Header: nats.Header{micro.ErrorHeader: {"failed"}, micro.ErrorCodeHeader: {"422"}}, Data: []byte(err.Error())})
}
