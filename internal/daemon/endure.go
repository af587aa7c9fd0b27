package daemon

import (
	"context"
	"errors"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/replay"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// retryEvery is how often a port that has gone, or a socket that cannot be made, is tried.
const retryEvery = time.Second

// portLoss is a stop that the port's return can mend.
type portLoss struct{ error }

// Run manages a fabric until ctx ends or the manager stops. If the port goes, it waits for it, and starts again as after a restart.
func Run(ctx context.Context, o Options) error {
	open := o.Open
	o.applied = func(c *config.Config) {
		o.Files, o.Manager.Policy, o.Manager.PolicyError = c.Files, c, nil
	}
	o.renamed = func(names map[mad.GUID]string) { o.Manager.Names = names }
	for {
		err := manage(ctx, o)
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return nil
		} else if o.Manager.Once || !errors.As(err, new(portLoss)) {
			return err
		}
		o.Console.Error().Msgf("%v; waiting for it to return", err)
		o.Record = replay.Request{} // its file exists now
		o.Open = func(l *loop.Loop) (transport.Port, error) { return o.awaitPort(ctx, l, open) }
	}
}

func (o Options) awaitPort(ctx context.Context, l *loop.Loop, open func(*loop.Loop) (transport.Port, error)) (transport.Port, error) {
	for said := ""; pause(ctx); {
		port, err := open(l)
		if err == nil {
			return port, nil
		}
		if err.Error() != said {
			said = err.Error()
			o.Console.Warn().Msg("still waiting: " + said)
		}
		_, _ = systemd.SdNotify(false, systemd.SdNotifyWatchdog+"\nSTATUS=waiting for its port") // the next makes good a lost one
	}
	return nil, ctx.Err()
}

func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryEvery):
		return true
	}
}

// listen makes the control socket, and goes on trying if the disk refuses it. It waits little for one that does not answer.
func listen(ctx context.Context, server *control.Server, c *console) {
	tried := make(chan struct{})
	go func() {
		err := server.Listen()
		if close(tried); err == nil {
			return
		}
		c.logger.Error().Msgf("%v; the fabric is managed, but commands cannot reach this manager until that disk is mended", err)
		for pause(ctx) {
			if server.Listen() == nil {
				c.logger.Info().Msg("commands reach this manager again")
				return
			}
		}
	}()
	select {
	case <-tried:
	case <-time.After(retryEvery):
	}
}

// repaired tells of a damaged log. The fabric needs its manager more than the history needs to be whole.
func (o Options) repaired(r store.Repaired, pending error) {
	lead := "repaired the log: "
	if pending != nil {
		lead = "once the disk allows, the log is repaired thus: "
	}
	for line := range strings.Lines(r.String()) {
		o.Console.Error().Msg(lead + strings.TrimSpace(line))
	}
}

// keys is the key store. A damaged one is set aside if the configuration has the key without which no port could be managed.
func (o Options) keys() config.KeyStore {
	keys := config.KeyStore(o.State)
	if c := o.Manager.Policy; c != nil && c.Secrets.MKey != nil && !o.Manager.Observe {
		if kept := keys.SetAsideIfDamaged(); kept != "" {
			o.Console.Error().Msgf("the stored keys were damaged, and are kept as %s: only the keys that the configuration gives are known", kept)
		}
	}
	return keys
}
