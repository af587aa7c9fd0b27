// Package actors is the subnet manager: an actor for each node and each switch,
// and the manager that directs them.
//
// Work is proportional to change. Discovery follows what the hardware reports
// and records it as events; activation brings new ports up; routing moves the
// tables toward what the model needs. Each runs at its own pace, on one loop.
package actors

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/internal/sa"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// Log stores events. Its methods are called on the loop, and never block.
type Log interface {
	// Fabric is the fold of the events so far. The manager goes on folding into it.
	Fabric() *fabric.Fabric
	Append(events.Event)

	// Sync calls done once all that was appended is durable, or cannot be made so.
	Sync(done func(error))
}

// Config is how a manager behaves. The zero value is safe, and polls nothing.
// Recordings hold it as JSON, and package replay sees to the fields that are left out of that.
type Config struct {
	Release string
	Prefix  mad.GUID // fe80:: if zero
	LMC     mad.LMC
	Names   map[mad.GUID]string // by node GUID, in place of descriptions

	Priority         uint8
	ElevatedPriority uint8    // taken by a master that has seen another manager
	Standing         Standing // from Retire

	Policy      *config.Config `json:"-"` // nil for the one in the log, if any
	PolicyError error          `json:"-"` // why the policy in the log is used, and not the files'
	Keys        KeyStore       `json:"-"`
	MKey        mad.Key        `json:"-"` // for a manager that only reads, and has no Policy
	Peers       *Peers         `json:"-"` // nil for a manager that keeps a history of its own

	Sweep     time.Duration // between checks for lost traps; 0 turns off all periodic work
	Grace     time.Duration // for which a silent host keeps its place
	TrapLimit int           // error traps a minute past which a port is disabled; 0 for never

	Once              bool // stop after the first sweep
	Observe           bool // never write, and never announce a manager
	SkipTables        bool // when observing, leave forwarding tables unread
	Canvass           bool // when observing once, ask the managers for their state
	DiscardPartitions bool // erase the partitions that are found, instead of stopping

	Routing  routing.Options
	SA       sa.Options
	Dispatch dispatch.Options
	Counters *counters.Options // nil to read no port counters

	Recorded func(events.Event) `json:"-"` // sees each event, if set
	Stopped  func(error)        `json:"-"` // hears that the manager has stopped, if set
}

// Check says what is out of range.
func (c Config) Check() error {
	if c.LMC > mad.MaxLMC {
		return fmt.Errorf("the LMC is %d: it must be from 0 to %d", c.LMC, mad.MaxLMC)
	}
	if priority := max(c.Priority, c.ElevatedPriority); priority > maxPriority {
		return fmt.Errorf("the priority is %d: it must be from 0 to %d", priority, maxPriority)
	}
	return nil
}

// Manager manages one subnet. All of its methods must be called on its loop.
type Manager struct {
	loop       *loop.Loop
	port       transport.Port
	log        Log
	config     Config
	dispatcher *dispatch.Dispatcher
	system     *system
	spareCalls []*call

	model   *fabric.Fabric
	epoch   uint32
	started time.Time
	unclean bool // the manager before this one did not stop in good order, or was not Weft
	stopped bool

	lastHalt *blockage // of any discovery

	sweeps, repairs Timings
	sweepBegan      time.Time // zero between sweeps

	discovery  *discovery
	election   *election
	guard      *guard
	governor   *governor
	keys       *keys
	observer   *observer
	standby    *standby // nil without peers
	activation *activation
	routes     *routes
	traps      *traps
	health     *health
	incident   *incident
	audit      audit
	admin      *administrator
	multicast  *trees
	meter      *meter
}

// New returns a manager that has sent nothing yet.
func New(l *loop.Loop, port transport.Port, log Log, config Config) (*Manager, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	config.Prefix = cmp.Or(config.Prefix, mad.DefaultPrefix)
	m := &Manager{loop: l, port: port, log: log, config: config, model: log.Fabric()}
	m.dispatcher = dispatch.New(l, leasedPort{port, m}, config.Dispatch)
	m.election = newElection(m)
	m.routes = &routes{Manager: m, unsure: deviceSet{}}
	m.dispatcher.Source, m.dispatcher.Withhold = m.routes.source, m.election.withholds
	m.traps, m.health, m.incident = newTraps(m), newHealth(m), &incident{Manager: m}
	m.admin, m.multicast = newAdministrator(m), newTrees(m)
	m.observer, m.meter, m.standby = &observer{Manager: m}, &meter{Manager: m}, newStandby(m)
	var err error
	if m.governor, err = newGovernor(m); err != nil {
		return nil, err
	}
	if m.routes.router, err = routing.New(m.config.Routing); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Manager) openEpoch(epoch uint32) {
	m.epoch, m.unclean = epoch, m.model.Manager.Stopped == nil || m.model.Manager.Claimed == nil
	m.record(&events.ManagerStarted{Release: m.config.Release, Device: m.port.Name(), Parent: m.model.Position})
	for _, cause := range []string{causeIsolated, causeRival, causeLIDs, causeRouting, causeLog, causePolicy, causeMulticast} {
		m.clear(events.Port{}, cause)
	}
}

// Start begins to discover the fabric. It opens an epoch now or, with peers, each time that it becomes master.
func (m *Manager) Start() {
	if m.started, m.system = m.loop.Now(), newSystem(m); !m.follows() {
		m.openEpoch(m.model.Position.Epoch + 1)
	}
	m.startOver()
	m.election.succeed(m.config.Standing)
	m.port.Listen(receiver{m})
	if m.config.Observe {
		m.governor.open()
	} else if err := m.port.SetIsSM(true); err != nil {
		m.Stop(err)
	}
	m.startPolling()
	m.meter.start()
}

// startOver forgets all that was seen of the hardware. It also follows the loss
// of the manager's own link, for anything may happen while that is down.
func (m *Manager) startOver() {
	if old := m.discovery; old != nil {
		for _, dev := range old.sorted() {
			old.retire(dev)
		}
		m.unclean = true
		m.routes.abandon()
		m.election.startedOver()
	}
	m.discovery, m.guard, m.activation = newDiscovery(m), &guard{Manager: m}, newActivation(m)
	m.dispatcher.BeginSweep()
	m.standby.introduce(m.discovery.start)
}

// Stop closes the epoch, for the given reason if there is one. The fabric runs on as it is.
func (m *Manager) Stop(reason error) {
	if m.stopped {
		return
	}
	e := &events.ManagerStopped{MulticastUnsure: m.multicast.unsure()}
	if reason != nil {
		e.Error = reason.Error()
	}
	m.record(e)
	m.stopped = true
	if m.dispatcher.Close(); m.config.Stopped != nil {
		m.config.Stopped(reason)
	}
}

// settled takes over when discovery has nothing more to find.
func (m *Manager) settled() {
	d := m.discovery
	if !m.sweepBegan.IsZero() && d.pending == 0 {
		m.sweeps.add(m.loop.Now().Sub(m.sweepBegan))
		m.sweepBegan = time.Time{}
	}
	if d.root.num > 0 && !d.root.peer().valid() {
		m.isolated()
		return
	}
	m.clear(events.Port{}, causeIsolated)
	if m.follows() {
		m.standby.settled()
		return
	}
	before := m.model.Position
	devices := d.commit()
	if m.config.Observe || m.standingBy() {
		m.observed(devices)
	} else {
		// A round takes a plan of the whole fabric, and most readings are the audit's, which bring no news.
		if m.model.Position == before {
			devices = slices.DeleteFunc(devices, m.activation.finished)
		}
		m.activation.add(devices...)
		m.routes.resume()
	}
	m.incident.conclude()
}

// isolated waits for the manager's own link, and leaves the model as it was last known.
func (m *Manager) isolated() {
	const pollEvery = 100 * time.Millisecond
	d := m.discovery
	text := fmt.Sprintf("%s has no working link: check its cable and the port at the other end", m.port.Name())
	if m.config.Once {
		m.Stop(errors.New(text))
		return
	}
	if m.standby != nil && m.election.state == mad.SMMaster {
		// A peer takes over meanwhile, and its history is the one to go on with.
		m.election.rediscover("its own link is down")
		return
	}
	m.raise(events.Port{}, causeIsolated, text)
	m.governor.postpone()
	m.incident.conclude()
	d.ownLink.Stop()
	d.ownLink = m.loop.After(pollEvery, func() {
		if !d.current() {
			return
		}
		// A neighbour that has yet to answer is asked at once. One that answered and then failed waits its turn.
		if b := d.blocked[d.root]; b != nil && (b.wait <= lastRetry || !b.due.After(m.loop.Now())) {
			if d.probe(d.root); b.cause == causeDuplicate || b.cause == causeInvalid {
				d.resurvey(d.root, dispatch.Repair) // the wrong GUID may have been this port's own
			}
		}
		d.inspect(d.root.device, readPorts{d.root.num}, dispatch.Repair)
	})
}

// mayWrite reports whether Sets are allowed.
func (m *Manager) mayWrite() bool {
	return m.guard.claimed && !m.election.contested && !m.discovery.halted && !m.stopped
}

func (m *Manager) standingBy() bool {
	return m.election.state == mad.SMStandby || m.election.state == mad.SMNotActive
}

// Snapshot returns the fabric as it is now.
func (m *Manager) Snapshot() *fabric.Fabric { return m.model.Snapshot() }

// Status is what the log cannot tell about a running manager.
type Status struct {
	Phase      string         `json:"phase"`
	Discovered int            `json:"discovered"` // nodes within reach
	Traps      uint64         `json:"traps"`
	SMPs       dispatch.Stats `json:"smps"`
	SA         SAStats        `json:"sa"`
	Sweeps     Timings        `json:"sweeps"`
	Repairs    Timings        `json:"repairs"`
}

// Status reports what the manager is doing.
func (m *Manager) Status() Status {
	s := Status{Discovered: len(m.discovery.devices), Traps: m.traps.count, SMPs: m.dispatcher.Stats(), SA: m.admin.stats, Sweeps: m.sweeps, Repairs: m.repairs}
	switch {
	case m.stopped:
		s.Phase = "stopped"
	case !m.discovery.complete:
		s.Phase = "discovering"
	case m.config.Observe:
		s.Phase = "observing"
	case m.standingBy():
		s.Phase = "standing by"
	case !m.mayWrite():
		s.Phase = "checking for other managers"
	case m.routes.running:
		s.Phase = "routing"
	case m.activation.running:
		s.Phase = "activating ports"
	default:
		s.Phase = "idle"
	}
	return s
}

// Ready reports whether the manager has started up: it has brought the subnet up, or as far as it can, or it stands by or observes.
func (m *Manager) Ready() bool {
	return m.activation.up || m.standingBy() || m.Idle() && (m.config.Observe || m.mayWrite())
}

// Idle reports whether the manager has done all that it knows needs doing.
func (m *Manager) Idle() bool {
	return m.standingBy() || m.discovery.complete && !m.follows() && m.discovery.pending == 0 && !m.activation.running && m.routes.idle() && m.multicast.idle()
}
