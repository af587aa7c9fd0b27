package simtest

import (
	"bytes"
	"time"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
)

// process gives a manager a loop of its own, which keeps step with the world's unless it is paused.
type process struct {
	transport.Port
	world, loop *loop.Loop
	receiver    transport.Receiver
	alarm       *loop.Timer
	paused      bool
	waiting     []func()
}

// run is called on the world's loop.
func (p *process) run(fn func()) {
	if p.paused {
		p.waiting = append(p.waiting, fn)
		return
	}
	p.loop.Skip(p.world.Now().Sub(p.loop.Now()))
	p.loop.Do(fn)
	p.loop.RunFor(0)
	p.alarm.Stop()
	if wait, pending := p.loop.Next(); pending {
		p.alarm = p.world.After(wait, func() { p.run(func() {}) })
	}
}

func (p *process) Listen(r transport.Receiver) { p.receiver = r; p.Port.Listen(p) }
func (p *process) Fail(err error)              { p.run(func() { p.receiver.Fail(err) }) }
func (p *process) Receive(packet transport.Packet) {
	packet.MAD = bytes.Clone(packet.MAD)
	p.run(func() { p.receiver.Receive(packet) })
}

// Enter runs fn on the manager's loop.
func (m *Manager) Enter(fn func()) {
	if m.process == nil {
		m.World.Loop.Do(fn)
	} else {
		m.World.Loop.Do(func() { m.process.run(fn) })
	}
}

// Paused reports whether a member of a team is in a Pause.
func (m *Manager) Paused() bool { return m.process != nil && m.process.paused }

// Pause stops a member of a team for a while, as SIGSTOP would. What arrives meanwhile waits for it.
func (m *Manager) Pause(d time.Duration) {
	p := m.process
	p.paused = true
	p.world.After(d, func() {
		waiting := p.waiting
		p.paused, p.waiting = false, nil
		for _, fn := range waiting {
			p.run(fn)
		}
	})
}
