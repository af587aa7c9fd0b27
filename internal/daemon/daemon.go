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
	"github.com/weft-fabric/weft/internal/peer"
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

// assembly is the parts of one run. They call each other back, so each is reached through here once it exists.
type assembly struct {
	Options
	site    *web.Site
	loop    *loop.Loop
	port    transport.Port
	log     *store.Log
	console *console
	link    *peer.Link
	manager *replay.Host
	stream  *bus.Bus
	rules   *automation
	stopped chan error
}

// manage is Run for as long as the port lasts.
func manage(ctx context.Context, o Options) (err error) {
	a := &assembly{Options: o, stopped: make(chan error, 1)}
	if a.site, err = web.Listen(o.HTTP); err != nil {
		return err
	}
	defer a.site.Close()
	a.loop = loop.New(uint64(time.Now().UnixNano()))
	if a.port, err = o.Open(a.loop); err != nil {
		a.loop.Close()
		return err
	}
	defer a.port.Close()

	a.Store.Alarm = func(err error) { a.manager.LogAlarm(err) }
	a.Store.Adopted, a.Store.Repaired = func() { a.stream.Restart() }, o.repaired
	if a.log, err = store.Open(o.State, a.loop, a.Store); err != nil {
		a.loop.Close()
		return err
	}
	a.console = newConsole(o.Console)
	defer func() { err = errors.Join(err, within(a.closeLog)) }()

	a.Manager.Recorded = func(e events.Event) { a.console.event(e); a.rules.event(e) }
	a.Manager.Stopped = func(err error) { a.stopped <- err }
	a.Manager.Keys = o.keys()
	if a.link, err = join(a.loop, a.log, &a.Options, func(held bool) { a.stream.Hold(held) }); err != nil {
		return err
	}
	defer a.link.Close()
	defer claimPrefix(a.Options)()
	if a.manager, err = replay.NewHost(a.loop, a.port, a.log, a.Manager); err != nil {
		return err
	}
	a.Bus.Changed, a.Bus.Busy = a.console.stream, a.console.bringingUp.Load
	if a.stream, err = bus.Start(o.State, a.log, a.Bus); err != nil {
		return err
	}
	return a.run(ctx)
}

// closeLog ends the log and all that writes or reads it, in such an order that subscribers hear the last events.
func (a *assembly) closeLog() error {
	defer a.console.close()
	if a.loop.Close(); a.manager != nil {
		a.manager.Close()
	}
	if a.stream != nil {
		defer a.stream.Close()
	}
	return a.log.Close()
}

// run starts the manager, and takes commands for it until it stops.
func (a *assembly) run(ctx context.Context) (err error) {
	l, manager := a.loop, a.manager
	parts := control.Manager{Loop: l, Log: a.log, Bus: a.stream}
	a.rules = newAutomation(a.Options, parts, manager, a.console)
	defer a.rules.Close()
	server := serve(a.State, parts, manager)
	reload := &reloader{Options: a.Options, loop: l, manager: manager}
	reload.files.Store(&a.Files)
	control.Handle(server, Apply, reload.apply)
	recorder := recorder{l, manager, a.console}
	if recorder.serve(server); a.Record.Path != "" {
		if err := recorder.start(a.Record); err != nil {
			return err
		}
	}
	backend := publish(server, reload)
	defer func() { err = errors.Join(err, within(func() error { server.Close(); return nil })) }()
	listening, cancel := context.WithCancel(ctx)
	defer cancel()
	l.Do(func() {
		if err = a.link.Listen(manager); err == nil {
			listen(listening, server, a.console)
			manager.Start()
			a.console.progress(l, manager)
			notifySystemd(l, server.Live)
		}
	})
	if err != nil {
		return err
	}
	a.stream.Serve(server.Answer)
	if a.site != nil {
		a.site.Serve(backend)
		defer a.site.Close() // before the log is
		a.console.queue(func() { a.Console.Info().Msg("the web page is at " + a.site.URL()) })
	}
	defer context.AfterFunc(ctx, func() { l.Do(func() { manager.Stop(nil) }) })()
	go reload.onHangup(listening)
	err = <-a.stopped
	// Standbys need not wait while the log closes. Closing the port does the same, so a failure changes nothing.
	l.Do(func() {
		if _ = a.port.SetIsSM(false); err != nil && manager.PortFailed() {
			err = portLoss{err}
		}
	})
	return err
}

// closePatience bounds the wait for the last writes, which nothing can interrupt.
const closePatience = 15 * time.Second

// within runs finish, and abandons it if it takes too long.
func within(finish func() error) error {
	done := make(chan error, 1)
	go func() { done <- finish() }()
	select {
	case err := <-done:
		return err
	case <-time.After(closePatience):
		return fmt.Errorf("the last events were still not written after %v, and may be lost: check the state folder's disk", closePatience)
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
