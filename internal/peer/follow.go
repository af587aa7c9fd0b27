package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/nats-io/nats.go"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/events/stream"
	"github.com/weft-fabric/weft/internal/fabric"
)

// Follow implements actors.Link.
func (k *Link) Follow(peer int, after events.Position, into actors.Feed) (stop func()) {
	ctx, stop := context.WithCancel(k.ctx)
	k.working.Go(func() {
		err := k.follow(ctx, peer, after, into)
		k.loop.Do(func() { into.End(err) })
	})
	return stop
}

func (k *Link) follow(ctx context.Context, peer int, after events.Position, into actors.Feed) error {
	client, err := k.dial(ctx, peer)
	if err != nil {
		return err
	}
	defer client.Close()
	if after != (events.Position{}) {
		if err := k.mirror(ctx, client, after, into); !errors.Is(err, stream.ErrGap) {
			return err
		}
	}
	snapshot, err := client.Snapshot(ctx)
	if err != nil {
		return err
	}
	if snapshot.Position.Seq == 0 {
		return errors.New("it has published nothing yet")
	}
	f := fabric.New()
	for _, e := range snapshot.Events {
		if err := f.Apply(e); err != nil {
			return err
		}
	}
	k.loop.Do(func() { into.Adopt(f) })
	return k.mirror(ctx, client, snapshot.Position, into)
}

func (k *Link) mirror(ctx context.Context, client *stream.Client, after events.Position, into actors.Feed) error {
	for e, err := range client.Follow(ctx, after) {
		if err != nil {
			return err
		}
		k.loop.Do(func() { into.Mirror(e) })
	}
	return nil
}

func (k *Link) dial(ctx context.Context, peer int) (*stream.Client, error) {
	if k.Outside.URL != "" {
		conn, err := k.Outside.Dial(ctx)
		if err != nil {
			return nil, err
		}
		return stream.New(conn, k.Fabric)
	}
	theirs, err := k.exchange(ctx, peer, actors.Greeting{})
	if err != nil {
		return nil, err
	}
	secure := k.tls.Clone()
	secure.NextProtos = []string{natsProtocol}
	conn, err := nats.Connect("nats://"+k.Managers[peer], nats.UserInfo(theirs.Stream.User, theirs.Stream.Password), nats.Name("weft standby"),
		nats.NoReconnect(), nats.SkipHostLookup(), nats.PingInterval(answerLimit), nats.SetCustomDialer(tunnelDialer{secure}))
	if err != nil {
		return nil, err
	}
	return stream.New(conn, theirs.Stream.Fabric)
}

type tunnelDialer struct{ *tls.Config }

func (d tunnelDialer) Dial(network, address string) (net.Conn, error) {
	return tls.DialWithDialer(&net.Dialer{Timeout: answerLimit}, network, address, d.Config)
}
