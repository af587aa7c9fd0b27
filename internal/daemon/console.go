package daemon

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/replay"
	"github.com/weft-fabric/weft/transport/bus"
)

const (
	// consoleQueue bounds the lines that wait. A terminal that is stuck must not stop the manager.
	consoleQueue = 1024

	progressEvery = 2 * time.Second
)

// console tells the operator what matters. The log has the rest.
type console struct {
	logger  zerolog.Logger
	lines   chan func()
	dropped atomic.Uint64
	writer  sync.WaitGroup
	up      bool

	bringingUp atomic.Bool // from the claim to SUBNET UP
}

func newConsole(logger zerolog.Logger) *console {
	c := &console{logger: logger, lines: make(chan func(), consoleQueue)}
	c.writer.Go(func() {
		for write := range c.lines {
			write()
			if len(c.lines) == 0 && c.dropped.Load() > 0 {
				c.logger.Warn().Msgf("%d lines were left out here: see `weft events`", c.dropped.Swap(0))
			}
		}
	})
	return c
}

func (c *console) close() {
	close(c.lines)
	c.writer.Wait()
}

func (c *console) queue(write func()) {
	select {
	case c.lines <- write:
	default:
		c.dropped.Add(1)
	}
}

func (c *console) event(e events.Event) {
	switch e.Body.(type) {
	case *events.SubnetClaimed:
		c.bringingUp.Store(true)
	case *events.SubnetUp, *events.RoleChanged:
		c.bringingUp.Store(false)
	}
	if level := c.level(e.Body); level >= c.logger.GetLevel() {
		c.queue(func() {
			c.logger.WithLevel(level).Uint64("seq", e.Seq).Str("kind", string(e.Body.Kind())).Msg(e.Body.String())
		})
	}
}

// level keeps the parts of bring-up and of incidents quiet, since each has its summary.
func (c *console) level(body events.Body) zerolog.Level {
	switch e := body.(type) {
	case *events.SubnetUp:
		c.up = true
		return zerolog.InfoLevel
	case *events.ManagerStarted, *events.RoleChanged, *events.SubnetClaimed, *events.ManagerStopped, *events.RoutesPlanned,
		*events.LanesAssigned, *events.HoldLifted, *events.ProblemCleared, *events.CommandReceived,
		*events.PolicyApplied, *events.KeysChanged, *events.ObserverReported:
		return zerolog.InfoLevel
	case *events.LinkUp, *events.NodeFound, *events.NodeChanged:
		if c.up {
			return zerolog.InfoLevel
		}
	case *events.Incident, *events.ProblemRaised, *events.HoldPlaced, *events.DriftFound:
		return zerolog.WarnLevel
	case *events.RuleFired:
		return zerolog.InfoLevel
	case *events.RuleSkipped:
		return zerolog.WarnLevel
	case *events.RuleFinished:
		if e.Error != "" {
			return zerolog.WarnLevel
		}
	case *events.ActorRestarted:
		return zerolog.ErrorLevel
	}
	return zerolog.DebugLevel
}

func (c *console) stream(s bus.Status) {
	c.queue(func() {
		switch {
		case s.Error != "":
			c.logger.Warn().Msgf("events are not reaching NATS: %s", s.Error)
		case s.ControlError != "":
			c.logger.Warn().Msg(s.ControlError)
		case s.Control:
			c.logger.Info().Msg("commands are taken over NATS")
		default:
			c.logger.Info().Msgf("events are on NATS at %s", s.URL)
		}
	})
}

// progress reports on a bring-up for as long as it is moving.
func (c *console) progress(l *loop.Loop, m *replay.Host) {
	l.After(progressEvery, func() {
		if s := m.Status(); !c.up && !m.Idle() {
			if s.Discovered > 1 {
				c.queue(func() { c.logger.Info().Msgf("%s: %d nodes found, %d SMPs sent", s.Phase, s.Discovered, s.SMPs.Sent) })
			}
			c.progress(l, m)
		}
	})
}
