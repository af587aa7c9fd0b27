package actors

import (
	"errors"
	"fmt"
	"log/slog"
	"math"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport/dispatch"
)

var (
	errGone    = errors.New("the device has left the fabric")
	errCrashed = errors.New("its actor crashed")
)

// system runs protoactor on the loop, so that actors take turns in a repeatable order.
type system struct {
	root    *actor.RootContext
	options []actor.PropsOption
	manager *actor.PID
}

// scheduler makes the loop a protoactor dispatcher.
type scheduler struct{ *loop.Loop }

func (s scheduler) Schedule(fn func()) { s.Soon(fn) }
func (scheduler) Throughput() int      { return math.MaxInt }

func newSystem(m *Manager) *system {
	// The supervisor reports failures as events, so protoactor has nothing to add.
	quiet := actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) })
	s := &system{
		root: actor.NewActorSystem(quiet).Root,
		// A mailbox needs no bound of its own: the loop empties it before any more input is read.
		options: []actor.PropsOption{
			actor.WithDispatcher(scheduler{m.loop}), actor.WithMailbox(actor.UnboundedLockfree()), actor.WithGuardian(supervisor{m}),
		},
	}
	s.manager = s.spawn(func() actor.Actor { return actor.ReceiveFunc(m.receive) })
	return s
}

func (s *system) spawn(produce actor.Producer) *actor.PID {
	props := actor.PropsFromProducer(produce, s.options...)
	return s.root.Spawn(props)
}

// supervisor restarts a device's actor, whose jobs then fail and whose device is
// surveyed afresh. The manager's own state cannot be rebuilt in place, so it stops.
type supervisor struct{ m *Manager }

func (s supervisor) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	if child.Equal(s.m.system.manager) {
		s.m.Stop(fmt.Errorf("internal error, please report it: %v", reason))
		return
	}
	s.m.system.root.Send(child, crashed{fmt.Errorf("%w: %v", errCrashed, reason)})
	parent.ResumeChildren(child)
}

// order gives a device's actor a job.
type order struct {
	task     task
	priority dispatch.Priority
	done     func(error) // runs in the manager's actor
}

// A task is what an order asks for.
type task interface{ lane() laneID }

// The messages that actors send, besides orders.
type (
	// finished tells the manager how an order ended.
	finished struct {
		order *order
		err   error
	}

	// portChanged tells the manager that a port was read for the first time, came up, or fell back.
	portChanged struct {
		end
		fell bool
	}

	// mayHaveRestarted tells the manager that no link of a switch is known to have stayed up.
	mayHaveRestarted struct{ *device }

	// panicked carries a panic from a dispatcher callback into its actor, where the supervisor sees it.
	panicked struct{ reason any }

	// crashed tells an actor to drop what it was doing, and distrust what it has seen.
	crashed struct{ err error }
)

// tell orders a job of a device's actor. Done is called exactly once, and never at once.
func (m *Manager) tell(d *device, t task, priority dispatch.Priority, done func(error)) {
	o := &order{t, priority, done}
	if d == nil || d.gone {
		m.system.root.Send(m.system.manager, finished{o, errGone})
	} else {
		m.system.root.Send(d.pid, o)
	}
}

func (m *Manager) receive(ctx actor.Context) {
	if m.stopped {
		return
	}
	switch msg := ctx.Message().(type) {
	case finished:
		msg.order.done(msg.err)
	case portChanged:
		m.discovery.portChanged(msg.end, msg.fell)
	case mayHaveRestarted:
		m.discovery.restarted(msg.device)
	}
}

// barrier runs a function once a set of callbacks have all come.
type barrier struct {
	open int
	then func()
}

// add returns one more callback to wait for.
func (b *barrier) add() func() {
	b.open++
	return func() { b.open--; b.check() }
}

// wait names what comes next. It runs at once if nothing is open.
func (b *barrier) wait(then func()) {
	b.then = then
	b.check()
}

func (b *barrier) check() {
	if then := b.then; b.open == 0 && then != nil {
		b.then = nil
		then()
	}
}
