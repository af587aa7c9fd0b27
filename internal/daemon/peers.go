package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"syscall"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/peer"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/mad"
)

// join gives a manager the peers that its configuration lists, if any. It calls hold when the manager gains or loses the right to publish.
func join(l *loop.Loop, log *store.Log, o *Options, hold func(bool)) (*peer.Link, error) {
	if o.Manager.Policy == nil || o.Manager.Policy.HA == nil || o.Manager.Observe {
		return nil, nil
	}
	ha, recorded := *o.Manager.Policy.HA, o.Manager.Recorded
	link, err := peer.New(l, peer.Options{HA: ha, State: o.State, Fabric: cmp.Or(o.Bus.Fabric, events.DefaultFabric), Outside: o.Bus.Outside})
	o.Bus.Held, o.Manager.Peers = true, &actors.Peers{Addresses: ha.Managers, Self: slices.Index(ha.Managers, ha.Self), Link: link, Log: log}
	o.Manager.Recorded = func(e events.Event) {
		if role, ok := e.Body.(*events.RoleChanged); ok {
			hold(role.State != mad.SMMaster)
		}
		recorded(e)
	}
	return link, err
}

// claimPrefix warns if another manager on this host has the same subnet prefix.
// The claim is an abstract socket, which Linux releases however the process ends.
func claimPrefix(o Options) (release func()) {
	if o.Manager.Observe || o.Demo || runtime.GOOS != "linux" {
		return func() {}
	}
	prefix := cmp.Or(o.Manager.Prefix, mad.DefaultPrefix)
	claim, err := net.ListenPacket("unixgram", fmt.Sprintf("@weft/prefix/%v", prefix))
	if err == nil {
		return func() { _ = claim.Close() }
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		o.Console.Warn().Msgf("another Weft on this host has subnet prefix %v too: if it manages another subnet, "+
			"give each its own with --prefix, or MPI will take the two for one", prefix)
	}
	return func() {}
}
