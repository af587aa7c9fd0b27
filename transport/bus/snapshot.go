package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/events/stream"
)

// A snapshot that nobody has asked for in this time is let go.
const snapshotLife = 5 * time.Second

// Requests beyond this many are dropped, and their clients ask again.
const maxWaiting = 64

// snapshots answers requests for snapshots, which are the only messages that the manager takes from subscribers.
type snapshots struct {
	*Bus
	at     events.Position
	time   time.Time
	bodies []events.Body
}

func (b *Bus) serveSnapshots(ctx context.Context, conn *nats.Conn) (stop func(), err error) {
	requests := make(chan *nats.Msg, maxWaiting)
	if _, err := conn.ChanSubscribe(b.options.Fabric.SnapshotSubject(), requests); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		var expired <-chan time.Time
		for s := (snapshots{Bus: b}); ; {
			select {
			case <-ctx.Done():
				return
			case <-expired:
				s = snapshots{Bus: b}
			case request := <-requests:
				began := time.Now()
				s.answer(request, int(conn.MaxPayload()))
				sleep(ctx, time.Since(began)) // however many ask, they get at most half a core
				expired = time.After(snapshotLife)
			}
		}
	})
	return func() { cancel(); serving.Wait() }, nil
}

// toInbox reports whether a message is a request whose reply goes to an inbox; _R_ is one in another account.
// Any other reply subject would let the asker publish with the manager's rights.
func toInbox(msg *nats.Msg) bool {
	return strings.HasPrefix(msg.Reply, "_INBOX") || strings.HasPrefix(msg.Reply, "_R_.")
}

func (s *snapshots) answer(msg *nats.Msg, maxPayload int) {
	if !toInbox(msg) {
		return
	}
	var request stream.PageRequest
	var page stream.Page
	var err error
	if len(msg.Data) > 0 {
		err = json.Unmarshal(msg.Data, &request)
	}
	if err == nil {
		page, err = s.page(request, maxPayload/2)
	}
	if err != nil {
		page = stream.Page{Error: err.Error()}
	}
	text, _ := json.Marshal(page)
	_ = msg.Respond(text) // the asker tries again
}

func (s *snapshots) page(request stream.PageRequest, limit int) (stream.Page, error) {
	if request.Position.Seq == 0 {
		request.Position = s.position()
	}
	if s.bodies == nil || request.Position != s.at {
		f, err := s.log.History().Fabric(request.Position.Seq)
		if err != nil {
			return stream.Page{}, err
		}
		s.at, s.time, s.bodies = request.Position, f.Time, f.Checkpoint()
	}
	if request.Offset < 0 || request.Offset > len(s.bodies) {
		return stream.Page{}, fmt.Errorf("offset %d is outside the snapshot's %d events", request.Offset, len(s.bodies))
	}
	page := stream.Page{Snapshot: stream.Snapshot{Position: s.at}, Total: len(s.bodies)}
	for _, body := range s.bodies[request.Offset:] {
		e := events.Event{Position: s.at, Time: s.time, Body: body}
		text, err := e.MarshalJSON()
		if err != nil {
			return page, err
		}
		if limit -= len(text); limit < 0 && len(page.Events) > 0 {
			break
		}
		page.Events = append(page.Events, e)
	}
	return page, nil
}
