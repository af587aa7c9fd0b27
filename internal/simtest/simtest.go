// Package simtest runs the real manager on the strict simulator, in virtual time. It is for tests.
package simtest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/logtest"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/routing/verify"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// World is a simulated fabric on a virtual loop.
type World struct {
	*sim.Fabric
	T     testing.TB
	Loop  *loop.Loop
	Model *fabric.Fabric // what the fabric was built from
}

// New builds a world from a shape or a file. Within a subtest named Omni-Path it is of that dialect, so that one test can serve both.
func New(t testing.TB, spec string, seed uint64, o sim.Options) *World {
	t.Helper()
	model, err := shapes.LoadFor(o.Dialect, spec)
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(t.Name(), "/"+mad.OmniPath.String()) {
		o.Dialect = mad.OmniPath
	}
	l := loop.NewVirtual(seed)
	return &World{Fabric: sim.New(l, model, o), T: t, Loop: l, Model: model}
}

// Must fails the test on an error.
func (w *World) Must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// GUID finds a node by name.
func (w *World) GUID(name string) mad.GUID {
	w.T.Helper()
	guid, _, err := w.Find(name)
	w.Must(err)
	return guid
}

// Log keeps events in memory.
type Log struct {
	Events []events.Event
	Err    error // what Sync reports
	model  *fabric.Fabric

	base      *fabric.Fabric // what Events follow, if not nothing
	abandoned uint32

	replay   *fabric.Fabric // the fold of base and of so many Events as they would be read back
	replayed int
}

// Replay folds the events as they are stored, and checks that this gives the live model. It shows the text of each to read, once.
func (l *Log) Replay(read func(text []byte)) error {
	if l.replay == nil {
		l.replay, l.replayed = l.origin(), 0
	}
	if l.replayed == len(l.Events) {
		return nil
	}
	for ; l.replayed < len(l.Events); l.replayed++ {
		var stored events.Event
		text, err := l.Events[l.replayed].MarshalJSON()
		if read(text); err != nil {
			return err
		}
		if err := cmp.Or(stored.UnmarshalJSON(text), l.replay.Apply(stored)); err != nil {
			return fmt.Errorf("%s cannot be replayed: %w", text, err)
		}
	}
	if !logtest.Same(l.replay, l.model) {
		return fmt.Errorf("the replayed model differs from the live one at %v", l.model.Position)
	}
	return nil
}

// origin is the fabric that Events follow.
func (l *Log) origin() *fabric.Fabric {
	f := fabric.New()
	if l.base != nil {
		f = l.base.Fork()
	}
	f.Position.Log = l.Fabric().Position.Log
	return f
}

// Fabric implements actors.Log.
func (l *Log) Fabric() *fabric.Fabric {
	if l.model == nil {
		l.model = fabric.New()
	}
	return l.model
}

// Append implements actors.Log.
func (l *Log) Append(e events.Event) { l.Events = append(l.Events, e) }

// Sync implements actors.Log.
func (l *Log) Sync(done func(error)) { done(l.Err) }

// Of picks the bodies of one type out of events.
func Of[B events.Body](all []events.Event) (bodies []B) {
	for _, e := range all {
		if body, ok := e.Body.(B); ok {
			bodies = append(bodies, body)
		}
	}
	return bodies
}

// Manager is a manager in a world.
type Manager struct {
	*actors.Manager
	World   *World
	Port    *sim.Port
	Log     *Log
	Stopped bool
	Err     error // why it stopped

	told    int      // events that News has returned
	process *process // of a manager with peers
}

// Start runs a manager on the named node, or on the first. A nil log starts a new one.
func (w *World) Start(node string, log *Log, config actors.Config) *Manager {
	w.T.Helper()
	if log == nil {
		log = &Log{}
	}
	m := &Manager{World: w, Log: log, told: len(log.Events)}
	var err error
	m.Port, err = w.Attach(node)
	w.Must(err)
	config.Stopped = func(err error) { m.Stopped, m.Err = true, err }
	l, port := w.Loop, transport.Port(m.Port)
	if config.Peers != nil {
		m.process = &process{Port: port, world: l, loop: loop.NewVirtual(l.Rand().Uint64())}
		l, port = m.process.loop, m.process
	}
	m.Manager, err = actors.New(l, port, log, config)
	w.Must(err)
	m.Enter(m.Start)
	return m
}

// BringUp starts a manager on the first node, and requires a sound fabric of it.
func (w *World) BringUp(config actors.Config) *Manager {
	w.T.Helper()
	m := w.Start("", nil, config)
	m.Settle()
	m.RequireSound()
	m.News()
	return m
}

// Quit stops the manager in good order, and returns its log.
func (m *Manager) Quit() *Log {
	m.Enter(func() { m.Stop(nil) })
	m.World.Must(m.Port.Close())
	return m.Log
}

// Crash stops the manager, and returns its log as a kill would leave it.
func (m *Manager) Crash() *Log {
	kept := &Log{Events: slices.Clone(m.Log.Events), model: m.Log.origin(), base: m.Log.base, abandoned: m.Log.abandoned}
	kept.replay, kept.replayed, m.Log.replay = m.Log.replay, m.Log.replayed, nil
	for _, e := range kept.Events {
		m.World.Must(kept.Fabric().Apply(e))
	}
	m.Quit()
	return kept
}

// Settle runs until the manager has stopped, or has been idle for long enough that no trap is on its way.
func (m *Manager) Settle() {
	m.World.T.Helper()
	const quiet, limit = 20 * time.Millisecond, 10 * time.Minute
	for deadline := m.World.Loop.Now().Add(limit); m.World.Loop.Now().Before(deadline); {
		m.World.Loop.RunUntil(limit, func() bool { return m.Stopped || m.Idle() })
		if m.Stopped || !m.World.Loop.RunUntil(quiet, func() bool { return !m.Idle() }) {
			return
		}
	}
	m.World.T.Fatalf("the manager has not come to rest: %+v", m.Status())
}

// News returns the events since it was last called.
func (m *Manager) News() []events.Event {
	news := m.Log.Events[m.told:]
	m.told = len(m.Log.Events)
	return news
}

// Do carries out a command, and lets the fabric settle.
func (m *Manager) Do(c actors.Command) (text string, err error) {
	m.World.T.Helper()
	answered := false
	m.Enter(func() {
		m.Execute(c, func(o actors.Outcome, e error) { text, err, answered = o.Text, e, true })
	})
	if !m.World.Loop.RunUntil(time.Minute, func() bool { return answered }) {
		m.World.T.Fatalf("%+v got no answer", c)
	}
	m.Settle()
	return text, err
}

// RequireSound fails the test unless Sound finds nothing.
func (m *Manager) RequireSound() {
	m.World.T.Helper()
	m.World.Must(m.Sound())
}

// Sound is Converged, and also checks that no device was ever mistreated.
func (m *Manager) Sound() error {
	if violations := m.World.Violations(); len(violations) > 0 {
		return fmt.Errorf("hardware would punish this: %v", violations)
	}
	return m.Converged()
}

// Converged checks that all within the manager's reach is Active and routed safely, and that the model agrees with the devices.
func (m *Manager) Converged() error {
	if m.Stopped {
		return fmt.Errorf("the manager has stopped: %w", m.Err)
	}
	held, model := m.held(), m.Log.Fabric()
	if census := held.Census(); census.Inactive > 0 || census != model.Census() {
		return fmt.Errorf("the fabric has %+v, and the model %+v; problems: %v", census, model.Census(), model.Problems())
	}
	for n := range held.Nodes() {
		if err := agree(held, model, n); err != nil {
			return fmt.Errorf("%v: %w", n.Ref(), err)
		}
	}
	if report := verify.Check(held, verify.Options{}); !report.Sound() {
		return fmt.Errorf("the routes are not sound: %+v", report)
	}
	return nil
}

// held is what the devices within reach hold, with the SLs that the manager gives out.
func (m *Manager) held() *fabric.Fabric {
	held := m.Port.Snapshot()
	held.Manager.Lanes = m.Log.Fabric().Manager.Lanes
	return held
}

func agree(held, model *fabric.Fabric, n *fabric.Node) error {
	twin := model.ByGUID(n.GUID)
	if twin == nil || twin.Description() != n.Name {
		return errors.New("the model does not have it by that name")
	}
	if !slices.Equal(n.LFT, twin.LFT) && len(n.LFT) > 1 {
		return errors.New("the model has another forwarding table")
	}
	for num, p := range n.EndPorts() {
		if p.LID == 0 || p.LID != twin.Ports[num].LID {
			return fmt.Errorf("port %d has LID %d, and %d in the model", num, p.LID, twin.Ports[num].LID)
		}
	}
	for num, p := range n.Links() {
		if peer := twin.Ports[num].Peer; !peer.Valid() || peer.Port != p.Peer.Port || model.Node(peer.Node).GUID != held.Node(p.Peer.Node).GUID {
			return fmt.Errorf("the model does not link port %d to %v", num, held.Ref(p.Peer))
		}
	}
	return nil
}

// ForbidLoops fails the test if any one write leaves the tables within the
// manager's reach with a forwarding loop or a credit loop.
func (m *Manager) ForbidLoops() {
	m.World.OnSet(func(write sim.Write) {
		if write.Attribute == mad.AttrPKeyTable || m.World.T.Failed() {
			return
		}
		if err := m.Loops(); err != nil {
			m.World.T.Errorf("after %+v: %v", write, err)
		}
	})
}

// Loops finds a forwarding, multicast or credit loop in the tables within the manager's reach.
func (m *Manager) Loops() error {
	err := m.Port.CheckLoops()
	if errors.Is(err, sim.ErrMixedCreditLoop) {
		return nil
	}
	if errors.Is(err, sim.ErrCreditLoop) && m.Log.Fabric().Manager.Lanes != nil {
		if loops := verify.Check(m.held(), verify.Options{ActiveOnly: true}).CreditLoops; loops != nil {
			return fmt.Errorf("%w, and so have the layers: %v", sim.ErrCreditLoop, loops[0])
		}
		return nil
	}
	return err
}
