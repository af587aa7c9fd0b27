package replay

import (
	"bytes"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/capture"
)

// team is a manager's Peers as they are recorded.
type team struct {
	Addresses []string `json:"addresses"`
	Self      int      `json:"self"`
	Abandoned uint32   `json:"abandoned"`
}

// news is what the manager's Nth use of its link brought: a greeting or, from a feed, a snapshot, an event or its end.
type news struct {
	N        uint64    `json:"n"`
	Greeting *greeting `json:"greeting,omitzero"`
	Snapshot []byte    `json:"snapshot,omitzero"`
	Event    []byte    `json:"event,omitzero"`
	Failure  failure   `json:"failure,omitzero"`
}

type greeting struct {
	actors.Greeting
	Stored storedKeys `json:"stored"`
}

func redactGreeting(g actors.Greeting, r *capture.Redactor) *greeting {
	return &greeting{g, redactKeys(g.Keys, r)}
}

func (g greeting) restore() actors.Greeting {
	g.Keys = g.Stored.restore()
	return g.Greeting
}

// tappedLink makes all that comes from the peers an input of the tap.
type tappedLink struct {
	tap      *tap
	link     actors.Link
	redactor *capture.Redactor
	uses     uint64
}

func (t *tap) tapPeers(c actors.Config, r *capture.Redactor) actors.Config {
	if c.Peers != nil {
		c.Peers = new(*c.Peers)
		c.Peers.Link = &tappedLink{tap: t, link: c.Peers.Link, redactor: r}
	}
	return c
}

func (k *tappedLink) Greet(peer int, own actors.Greeting, done func(actors.Greeting, error)) {
	k.uses++
	n := k.uses
	k.link.Greet(peer, own, func(theirs actors.Greeting, err error) {
		k.tap.call(order{News: &news{N: n, Greeting: redactGreeting(theirs, k.redactor), Failure: failure{err}}}, func() { done(theirs, err) })
	})
}

func (k *tappedLink) Follow(peer int, after events.Position, into actors.Feed) (stop func()) {
	k.uses++
	return k.link.Follow(peer, after, tappedFeed{k.tap, k.uses, into})
}

// tappedFeed leaves out what it cannot encode, which replay then reports as a difference.
type tappedFeed struct {
	tap  *tap
	n    uint64
	into actors.Feed
}

func (f tappedFeed) Adopt(snapshot *fabric.Fabric) {
	got := &news{N: f.n}
	if f.tap.recording() {
		got.Snapshot, _ = capture.EncodeFabric(snapshot)
	}
	f.tap.call(order{News: got}, func() { f.into.Adopt(snapshot) })
}

func (f tappedFeed) Mirror(e events.Event) {
	got := &news{N: f.n}
	if f.tap.recording() {
		got.Event, _ = capture.EncodeEvent(e)
	}
	f.tap.call(order{News: got}, func() { f.into.Mirror(e) })
}

func (f tappedFeed) End(err error) {
	f.tap.call(order{News: &news{N: f.n, Failure: failure{err}}}, func() { f.into.End(err) })
}

// playedPeers is the link and the replica of a replayed manager. It reaches no one.
type playedPeers struct {
	model     *fabric.Fabric
	abandoned uint32
	uses      uint64
	greetings map[uint64]func(actors.Greeting, error)
	feeds     map[uint64]actors.Feed
}

func (p *playedPeers) Greet(_ int, _ actors.Greeting, done func(actors.Greeting, error)) {
	p.uses++
	p.greetings[p.uses] = done
}

func (p *playedPeers) Follow(_ int, _ events.Position, into actors.Feed) (stop func()) {
	p.uses++
	p.feeds[p.uses] = into
	return func() {}
}

func (p *playedPeers) Abandoned() uint32 { return p.abandoned }

func (p *playedPeers) Adopt(f *fabric.Fabric) {
	p.abandoned = max(p.abandoned, p.model.Position.Epoch)
	*p.model = *f.Fork()
}

// repeat returns what brings the news again, or nil if it makes no sense.
func (p *playedPeers) repeat(n *news) func() {
	if n == nil {
		return nil
	}
	switch done, feed := p.greetings[n.N], p.feeds[n.N]; {
	case n.Greeting != nil && done != nil:
		delete(p.greetings, n.N)
		return func() { done(n.Greeting.restore(), n.Failure.err) }
	case feed == nil:
	case n.Snapshot != nil:
		if f, err := store.ReadFabric(bytes.NewReader(n.Snapshot)); err == nil {
			return func() { feed.Adopt(f) }
		}
	case n.Event != nil:
		if e, err := store.DecodeEvent(n.Event); err == nil {
			return func() { feed.Mirror(e) }
		}
	default:
		return func() { feed.End(n.Failure.err) }
	}
	return nil
}
