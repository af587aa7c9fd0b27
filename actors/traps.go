package actors

import (
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// Of the traps of one sort from one port, trapBurst are recorded at once. While
	// more keep coming, one event every trapPeriod stands for all of them.
	trapBurst  = 10
	trapPeriod = 30 * time.Second

	// maxTrapSources bounds the sorts that are told apart. Past it, the rest count as one.
	maxTrapSources = 1 << 16

	// repressEvery spaces the answers to a storm, which would otherwise crowd all else out of the device's queue.
	repressEvery = 10 * time.Millisecond

	// rereadEvery limits how often one port's traps make the manager read it.
	rereadEvery = time.Second
)

// traps represses, records and acts on what devices report.
type traps struct {
	*Manager
	sources map[trapKey]*trapSource
	count   uint64
	sweeps  throttled // for all the link traps that name no switch
}

type trapKey struct {
	lid    mad.LID
	number mad.TrapNumber
	port   uint8
}

// trapSource is a sort of trap that has come lately.
type trapSource struct {
	recorded   int
	suppressed int
	latest     events.Trap
	repressed  time.Time
	throttled
}

// throttled is work that traps cause.
type throttled struct {
	pause *loop.Timer // since it last ran
	again bool        // it was asked for during the pause
}

func newTraps(m *Manager) *traps { return &traps{Manager: m, sources: map[trapKey]*trapSource{}} }

func (t *traps) receive(header mad.Header, packet transport.Packet) {
	t.count++
	var notice mad.Notice
	header.Dialect().Decode(&notice, mad.SMP(packet.MAD).Data())
	// The local port may send its own traps from LID 0.
	if root := t.discovery.root; packet.LID == 0 && root.valid() {
		packet.LID = root.seen().LID
	}
	trap := events.Trap{
		// A host can write any issuer into a notice, but not any source into a packet.
		IssuerLID: packet.LID,
		Generic:   notice.Generic, Type: notice.Type, Producer: notice.Producer, Number: notice.Number, Details: notice.Details(),
	}
	var issuer end
	if at := t.model.ByLID(trap.IssuerLID); at.Valid() {
		trap.Port = t.model.Ref(at)
		if dev := t.discovery.devices[trap.Port.GUID]; dev != nil && dev.committed && dev.agent(at.Port) != nil {
			issuer = dev.end(at.Port)
		}
	}
	source := t.source(trapKey{trap.IssuerLID, trap.Number, trap.Details.Port}, issuer)
	if now := t.loop.Now(); source.recorded < trapBurst || now.Sub(source.repressed) >= repressEvery {
		source.repressed, header.Method = now, mad.TrapRepress
		key := t.keys.MKey()
		if issuer.valid() {
			key = issuer.socket().agent.MKey // any other would be a violation, and raise one more trap
		}
		t.answer(header, packet, key, nil)
	}
	// Before the manager is master there is nothing to do: every switch is looked at then.
	if trap.Generic && t.guard.claimed {
		t.act(&trap, issuer, source)
	}
	if source.recorded < trapBurst {
		source.recorded++
		t.record(new(trap))
		t.admin.reports.forward(notice, trap.IssuerLID)
	} else {
		source.suppressed++
		source.latest = trap
	}
}

// source tells apart only what a sender cannot vary at will.
func (t *traps) source(key trapKey, issuer end) *trapSource {
	if !issuer.valid() || key.number.Meaning() == "" {
		key.number, key.port = 0, 0
	} else if !issuer.device.isSwitch() || key.port > issuer.device.info.NumPorts {
		key.port = 0
	}
	if t.sources[key] == nil && len(t.sources) >= maxTrapSources {
		key = trapKey{}
	}
	if t.sources[key] == nil {
		t.sources[key] = &trapSource{}
		t.summarise(key)
	}
	return t.sources[key]
}

// summarise records what a source's period left unsaid, and forgets the source once it is calm.
func (t *traps) summarise(key trapKey) {
	t.loop.After(trapPeriod, func() {
		source := t.sources[key]
		if source.suppressed == 0 {
			delete(t.sources, key)
			return
		}
		summary := source.latest
		summary.Suppressed, source.suppressed = source.suppressed-1, 0
		t.record(&summary)
		t.summarise(key)
	})
}

func (t *traps) act(trap *events.Trap, issuer end, source *trapSource) {
	d := t.discovery
	switch trap.Number {
	case mad.TrapLinkState:
		if !issuer.valid() || !issuer.device.isSwitch() {
			t.throttle(&t.sweeps, t.sweep)
			return
		}
		// The link that changed may be the very one by which this switch is reached.
		if last := d.upstream(issuer); last.valid() && !issuer.device.queued {
			d.peek(last)
		}
		d.surveyChanges(issuer.device, dispatch.Repair)
	case mad.TrapLocalChange, mad.TrapSystemImage:
		if issuer.valid() {
			t.throttle(&source.throttled, func() {
				if !issuer.device.gone && issuer.socket().agent != nil {
					d.inspect(issuer.device, identify{port: issuer.num, again: true}, dispatch.Bulk)
				}
			})
		}
	case mad.TrapLinkWidth:
		if issuer.valid() && issuer.device.isSwitch() {
			t.throttle(&source.throttled, func() { d.resurvey(issuer, dispatch.Bulk) })
		}
	case mad.TrapBadMKey:
		t.throttle(&source.throttled, func() { t.keys.refused(trap, issuer) })
	case mad.TrapLinkIntegrity, mad.TrapBufferOverrun, mad.TrapFlowControl:
		if port := trap.Details.Port; issuer.valid() && issuer.device.isSwitch() && port > 0 && port <= issuer.device.info.NumPorts {
			issuer.num = port
		}
		if issuer.valid() {
			t.health.errorTrap(issuer)
		}
	}
}

// throttle runs work now, or else once when the source's pause is over.
func (t *traps) throttle(source *throttled, work func()) {
	if source.again = source.pause.Pending(); source.again {
		return
	}
	work()
	source.pause = t.loop.After(rereadEvery, func() {
		if source.again {
			t.throttle(source, work)
		}
	})
}
