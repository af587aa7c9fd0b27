package bus_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/events/stream"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/bus"
)

// subscribe connects as any NATS program would.
func subscribe(t testing.TB, dir string) *nats.Conn {
	t.Helper()
	access, err := stream.ReadAccess(dir)
	check(t, err)
	return connect(t, access.URL, nats.UserInfo(access.User, access.Password), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

func TestSubjectsSelectByNodeAndKind(t *testing.T) {
	t.Parallel()
	dir, w, _ := manager(t, bus.Options{})
	js, _ := jetstream.New(subscribe(t, dir))
	host := w.Fabric().Node(1)
	consumer, err := js.CreateConsumer(limited(t), "WEFT_default", jetstream.ConsumerConfig{
		Durable: "mine", FilterSubject: fmt.Sprintf("weft.default.events.%v.*.link.up", host.GUID),
	})
	check(t, err)
	msg, err := consumer.Next()
	check(t, err)
	check(t, msg.DoubleAck(limited(t)))
	var e events.Event
	if check(t, e.UnmarshalJSON(msg.Data())); e.Body.Kind() != "link.up" || e.Nodes()[0] != host.Ref() {
		t.Errorf("got %v", e.Body)
	}
}

func TestSubscribersOnlyRead(t *testing.T) {
	t.Parallel()
	dir, w, p := manager(t, bus.Options{})
	if _, err := nats.Connect(p.Status().URL); err == nil || !strings.HasPrefix(p.Status().URL, "nats://127.0.0.1:") {
		t.Fatalf("%s is open to all", p.Status().URL)
	}
	client, conn := dial(t, dir), subscribe(t, dir)
	follow(t, client, fabric.New()).catchUp(w)
	js, _ := jetstream.New(conn)
	s, err := js.Stream(limited(t), "WEFT_default")
	check(t, err)
	_, err = s.CreateConsumer(limited(t), jetstream.ConsumerConfig{Durable: "mine"})
	check(t, err)

	for i, forbidden := range []string{"weft.default.events._._.trap", "$JS.API.STREAM.PURGE.WEFT_default", "$JS.API.STREAM.DELETE.WEFT_default"} {
		check(t, conn.Publish(forbidden, nil))
		for _, allowed := range []string{"weft.default.snapshot", "$JS.API.STREAM.INFO.WEFT_default", "$JS.API.CONSUMER.MSG.NEXT.WEFT_default.mine"} {
			check(t, conn.PublishRequest(allowed, forbidden, nil))
		}
		_, err := s.CreatePushConsumer(limited(t), jetstream.ConsumerConfig{Name: fmt.Sprint("push", i), DeliverSubject: forbidden, HeadersOnly: true, AckPolicy: jetstream.AckNonePolicy})
		if err == nil {
			t.Errorf("a consumer may deliver to %s", forbidden)
		}
	}
	snapshot(t, client) // all that came before has been answered
	w.Flap(1)
	follow(t, client, fabric.New()).catchUp(w)
	info, err := s.Info(limited(t))
	if err != nil || info.State.FirstSeq != 1 || info.State.LastSeq != w.Appended() || len(p.changes) > 0 {
		t.Errorf("the stream was disturbed: %+v, %v, %+v", info, err, p.Status())
	}
}

func TestAFloodOfRequestsIsShed(t *testing.T) {
	t.Parallel()
	dir, w, p := manager(t, bus.Options{})
	c, conn := follow(t, dial(t, dir), fabric.New()), subscribe(t, dir)
	c.catchUp(w)
	for range 2000 {
		check(t, conn.PublishRequest("weft.default.snapshot", "_INBOX.unheard", nil))
	}
	check(t, conn.Flush())
	w.Flap(1)
	if c.catchUp(w); len(p.changes) > 0 {
		t.Errorf("the stream was disturbed: %+v", <-p.changes)
	}
}
