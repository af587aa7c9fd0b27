// Package daemon runs a manager with all that goes around it: the log, the
// stream, the control socket and the operator's console.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rs/zerolog"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/replay"
	"github.com/weft-fabric/weft/internal/web"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/bus"
	"github.com/weft-fabric/weft/transport/mad"
)

// Operate is how commands reach the manager.
const Operate control.Command[actors.Command, actors.Outcome] = "operate"

// Options say what to run.
type Options struct {
	State   string
	Open    func(*loop.Loop) (transport.Port, error)
	Manager actors.Config
	Store   store.Options
	Bus     bus.Options
	Record  replay.Request // from the start, if it has a path
	HTTP    web.Options
	Console zerolog.Logger
	Demo    bool // no real host is on its fabric

	// A configuration is read again from Files, by Load, at each Hangup, and so is the NameMap.
	Files   config.Files
	NameMap string
	Load    func(config.Files) (*config.Config, error)
	Hangup  <-chan os.Signal

	applied func(*config.Config)      // sees each that takes effect, on the loop
	renamed func(map[mad.GUID]string) // likewise
}

// manage is Run for as long as the port lasts.
func manage(ctx context.Context, o Options) (err error) {
	site, err := web.Listen(o.HTTP)
	if err != nil {
		return err
	}
	defer site.Close()
	l := loop.New(uint64(time.Now().UnixNano()))
	port, err := o.Open(l)
	if err != nil {
		l.Close()
		return err
	}
	defer port.Close()

	var manager *replay.Host
	o.Store.Alarm = func(err error) { manager.LogAlarm(err) }
	var stream *bus.Bus
	o.Store.Adopted, o.Store.Repaired = func() { stream.Restart() }, o.repaired
	log, err := store.Open(o.State, l, o.Store)
	if err != nil {
		l.Close()
		return err
	}
	console := newConsole(o.Console)
	defer func() {
		err = errors.Join(err, within(closePatience, func() error {
			defer console.close()
			// In this order, so that subscribers hear the last events.
			if l.Close(); manager != nil {
				manager.Close()
			}
			if stream != nil {
				defer stream.Close()
			}
			return log.Close()
		}))
	}()

	stopped := make(chan error, 1)
	var rules *automation
	o.Manager.Recorded = func(e events.Event) { console.event(e); rules.event(e) }
	o.Manager.Stopped = func(err error) { stopped <- err }
	o.Manager.Keys = o.keys()
	link, err := join(l, log, &o, func(held bool) { stream.Hold(held) })
	if err != nil {
		return err
	}
	defer link.Close()
	defer claimPrefix(o)()
	if manager, err = replay.NewHost(l, port, log, o.Manager); err != nil {
		return err
	}
	o.Bus.Changed, o.Bus.Busy = console.stream, console.bringingUp.Load
	if stream, err = bus.Start(o.State, log, o.Bus); err != nil {
		return err
	}
	parts := control.Manager{Loop: l, Log: log, Bus: stream}
	rules = newAutomation(o, parts, manager, console)
	defer rules.Close()
	server := serve(o.State, parts, manager)
	reload := &reloader{Options: o, loop: l, manager: manager}
	reload.files.Store(&o.Files)
	control.Handle(server, Apply, reload.apply)
	recorder := recorder{l, manager, console}
	if recorder.serve(server); o.Record.Path != "" {
		if err := recorder.start(o.Record); err != nil {
			return err
		}
	}
	backend := publish(server, reload)
	defer func() { err = errors.Join(err, within(closePatience, func() error { server.Close(); return nil })) }()
	listening, cancel := context.WithCancel(ctx)
	defer cancel()
	l.Do(func() {
		if err = link.Listen(manager); err == nil {
			listen(listening, server, console)
			manager.Start()
			console.progress(l, manager)
			notifySystemd(l, server.Live)
		}
	})
	if err != nil {
		return err
	}
	stream.Serve(server.Answer)
	if site != nil {
		site.Serve(backend)
		defer site.Close() // before the log is
		console.queue(func() { o.Console.Info().Msg("the web page is at " + site.URL()) })
	}
	defer context.AfterFunc(ctx, func() { l.Do(func() { manager.Stop(nil) }) })()
	go reload.onHangup(listening)
	err = <-stopped
	// Standbys need not wait while the log closes. Closing the port does the same, so a failure changes nothing.
	l.Do(func() {
		if _ = port.SetIsSM(false); err != nil && manager.PortFailed() {
			err = portLoss{err}
		}
	})
	return err
}

// closePatience bounds the wait for the last writes, which nothing can interrupt.
const closePatience = 15 * time.Second

// within runs finish, and abandons it if it takes too long.
func within(patience time.Duration, finish func() error) error {
	done := make(chan error, 1)
	go func() { done <- finish() }()
	select {
	case err := <-done:
		return err
	case <-time.After(patience):
		return fmt.Errorf("the last events were still not written after %v, and may be lost: check the state folder's disk", patience)
	}
}

func serve(state string, parts control.Manager, manager *replay.Host) *control.Server {
	ready := false
	parts.Live = func() control.Live {
		s := manager.Status()
		ready = ready || manager.Ready() // later work, such as a repair, is no new start
		return control.Live{
			Activity: s.Phase, Ready: ready, SMPs: s.SMPs.Sent, Retries: s.SMPs.Retries, Timeouts: s.SMPs.Timeouts, Traps: s.Traps,
			Managers: manager.Managers(), Peers: manager.Peers(),
		}
	}
	parts.Own = func() *fabric.Fabric { return manager.Own() }
	server := control.NewServer(state, parts)
	control.Publish(server, Operate, control.Changes,
		"Drain, undrain, disable, enable or bounce a target; or led on, led off, sweep, rebalance or handover.", onLoop(parts.Loop, manager.Execute))
	control.Publish(server, Level, control.Reads, "The service level and lanes that one host gets towards another.", onLoop(parts.Loop, manager.Level))
	control.Publish(server, Cables, control.Reads, "The make and serial number of the cable at a target.", onLoop(parts.Loop, manager.Cables))
	return server
}
