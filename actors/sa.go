package actors

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/sa"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// SAStats counts the subnet administrator's work.
type SAStats struct {
	Requests       uint64  `json:"requests"`
	Unanswered     uint64  `json:"unanswered"` // too early, too many, with a wrong key, or from nowhere
	Reports        uint64  `json:"reports"`    // retries included
	ReportsDropped uint64  `json:"reports_dropped"`
	Latency        Timings `json:"latency"` // from a request's arrival to its answer
}

// strayPatience is how long a port that is out of reach keeps what it registered.
const strayPatience = 10 * time.Minute

// administrator connects the subnet administrator to the port, the model and the devices.
type administrator struct {
	*Manager
	logic   *sa.Admin
	stats   SAStats
	queries queries
	reports reports
	aliases aliases

	newcomers map[mad.GUID]bool        // ports whose link is new to the model, and that have not been told so
	strays    map[mad.GUID]*loop.Timer // ports that are out of reach, and may not know it
	expiry    *loop.Timer
	expiresAt time.Time
}

func newAdministrator(m *Manager) *administrator {
	a := &administrator{Manager: m, newcomers: map[mad.GUID]bool{}, strays: map[mad.GUID]*loop.Timer{}}
	a.logic = sa.New(a, m.config.SA)
	a.queries = queries{administrator: a, waiting: map[fabric.End][]*query{}}
	a.reports = reports{administrator: a, subscribers: map[subscriberID]*subscriber{}, sent: map[uint32]*subscriber{}}
	a.aliases = aliases{administrator: a, owed: map[mad.GUID]uint32{}}
	return a
}

// These five implement sa.Manager.

func (a *administrator) Record(body events.Body) { a.record(body) }
func (a *administrator) Now() time.Time          { return a.loop.Now() }
func (a *administrator) Rand() *rand.Rand        { return a.loop.Rand() }
func (a *administrator) Rerouting() bool         { return !a.routes.idle() || a.activation.running }

func (a *administrator) Cached(r sa.Reading) []byte {
	switch dev := a.discovery.devices[r.Node]; {
	case dev == nil:
	case r.Attribute == mad.AttrPortInfo && int(uint8(r.Modifier)) < len(dev.seen):
		return dev.end(uint8(r.Modifier)).cachedPortInfo()
	case r.Attribute == mad.AttrSwitchInfo && dev.stlSwitch != nil:
		return sized(mad.STLSwitchInfoSize, dev.stlSwitch.Encode)
	case r.Attribute == mad.AttrSwitchInfo:
		return encoded(dev.switchInfo.Encode)
	case r.Attribute == mad.AttrSMInfo && dev.end(r.Port) == a.discovery.root:
		return a.wire().Encode(new(a.election.own()))
	}
	return nil
}

func (e end) cachedPortInfo() []byte {
	seen, local := e.seen(), e.seen().LocalPortNum
	if e.device.isSwitch() {
		local = e.device.info.LocalPortNum // not whichever route the last reading took
	}
	switch {
	case !seen.known || e.device.stlSwitch != nil && seen.stl == nil:
		return nil
	case seen.stl != nil:
		info := *seen.stl
		info.LocalPortNum = local
		return sized(mad.STLPortInfoSize, info.Encode)
	}
	info := seen.PortInfo
	info.LocalPortNum = local
	return encoded(info.Encode)
}

// receive takes a MAD of the administrator's class. Only a master answers.
func (a *administrator) receive(header *mad.Header, packet transport.Packet) {
	switch {
	case packet.Undelivered:
	case header.Method == mad.ReportResp:
		a.reports.acknowledged(uint32(header.TID), packet.LID)
	case header.Method.IsResponse():
	case !a.mayWrite() && !a.election.interim():
		a.stats.Requests++
		a.stats.Unanswered++
	default:
		a.stats.Requests++
		arrived := a.loop.Now()
		if reply, later := a.logic.Handle(a.model, packet); later != nil && a.mayWrite() {
			a.queries.add(later)
		} else { // what needs the devices goes unanswered until they are read
			a.reply(packet.Address, reply)
			a.stats.Latency.add(a.loop.Now().Sub(arrived))
		}
	}
}

func (a *administrator) reply(to transport.Address, reply []byte) {
	if reply == nil || a.stopped || a.port.Send(transport.Packet{Address: to, MAD: reply}) != nil {
		a.stats.Unanswered++
	}
}

// foresee is shown each event before the model is, while what it removes can
// still be looked at. What follows from the event is done once it is recorded.
func (a *administrator) foresee(body events.Body) {
	if a.config.Observe {
		return
	}
	switch e := body.(type) {
	case *events.SubnetClaimed:
		a.loop.Soon(a.open)
	case *events.LinkUp:
		for _, p := range a.hostPorts(e.OnLink) {
			a.arrived(p.GUID, a.lapsed(e.OnLink))
		}
	case *events.PortDescribed:
		unjudged := len(e.PKeys) == 0 && a.strays[e.PortGUID] != nil
		if !unjudged && len(a.model.Memberships(e.PortGUID))+len(a.model.Services(e.PortGUID)) > 0 {
			a.loop.Soon(func() { a.logic.Confine(a.model, e.PortGUID) })
		}
	case *events.PortsActivated:
		a.activated(e)
	case *events.LinkDown:
		for _, p := range a.hostPorts(e.OnLink) {
			a.departed(p, p.Active, a.lapsed(e.OnLink))
		}
	case *events.NodeLost:
		if n := a.model.ByGUID(e.Node.GUID); n != nil && n.IsSwitch() {
			a.multicast.planner.Forget(n.GUID)
			a.departed(&n.Ports[0], true, true)
		}
	case *events.RoutesFound:
		a.multicast.foreign = true
	case *events.GroupCreated:
		a.reports.group(mad.TrapGroupCreated, &e.Group)
	case *events.GroupDeleted:
		a.reports.group(mad.TrapGroupDeleted, &e.Group)
	case *events.GroupJoined:
		a.multicast.follow(e.PortGUID)
	case *events.GroupLeft:
		a.multicast.follow(e.PortGUID)
	case *events.AliasSet:
		a.aliases.changing(e)
	case *events.ServiceRegistered:
		a.expireBy(e.Expires)
	}
}

// open takes up what the log holds, when the manager becomes master.
func (a *administrator) open() {
	a.govern()
	for _, port := range a.model.Clients() {
		if !a.model.ByPortGUID(port).Valid() {
			a.await(port)
		}
		a.multicast.follow(port)
		for _, alias := range a.model.Aliases(port) {
			a.aliases.owe(alias)
		}
	}
	a.expireBy(a.loop.Now())
}

func (a *administrator) hostPorts(link events.OnLink) (ports []*fabric.Port) {
	for _, ref := range [...]events.Port{link.A, link.B} {
		if at, err := a.model.Find(ref); err == nil && !a.model.Node(at.Node).IsSwitch() {
			ports = append(ports, a.model.Port(at))
		}
	}
	return ports
}

// newcomer reports, once, that a port may have lost its registrations while it was out of reach.
func (a *administrator) newcomer(port mad.GUID) bool {
	defer delete(a.newcomers, port)
	return a.newcomers[port]
}

// activated reports the end ports that come into service: a switch does with its first link.
func (a *administrator) activated(e *events.PortsActivated) {
	n := a.model.ByGUID(e.Node.GUID)
	if n == nil {
		return
	}
	ports := e.Ports
	if n.IsSwitch() {
		if ports = []int{0}; slices.ContainsFunc(n.Ports, func(p fabric.Port) bool { return p.Active }) {
			return
		}
	}
	for _, num := range ports {
		p := &n.Ports[num]
		a.report(mad.TrapPortInService, p)
		a.aliases.write(p.GUID)
	}
}

func (a *administrator) report(number mad.TrapNumber, p *fabric.Port) {
	a.reports.service(number, p, p.GUID)
	for _, alias := range a.model.Aliases(p.GUID) {
		a.reports.service(number, p, alias.GUID)
	}
}

// lapsed reports whether a link is seen not to be Active, so that its hosts know to start afresh.
func (a *administrator) lapsed(link events.OnLink) bool {
	return slices.ContainsFunc([]events.Port{link.A, link.B}, func(p events.Port) bool {
		dev := a.discovery.devices[p.GUID]
		return dev != nil && int(p.Num) < len(dev.seen) && dev.seen[p.Num].known && dev.seen[p.Num].State != mad.PortActive
	})
}

func (a *administrator) departed(p *fabric.Port, wasInService, lapsed bool) {
	if delete(a.newcomers, p.GUID); wasInService {
		a.report(mad.TrapPortOutOfService, p)
	}
	if lapsed {
		a.evict(p.GUID)
	} else {
		a.await(p.GUID)
	}
}

// await keeps what a port registered for a while. Its clients may notice
// nothing, and not all of them can be made to register again.
func (a *administrator) await(port mad.GUID) {
	a.strays[port].Stop()
	a.strays[port] = a.loop.After(strayPatience, func() { a.evict(port) })
	a.refollow(port)
}

func (a *administrator) arrived(port mad.GUID, lapsed bool) {
	a.newcomers[port] = true
	if a.strays[port] != nil && lapsed {
		a.evict(port)
	}
	a.endWait(port)
	a.refollow(port)
}

func (a *administrator) refollow(port mad.GUID) {
	if len(a.model.Memberships(port)) > 0 {
		a.multicast.follow(port)
	}
}

func (a *administrator) endWait(port mad.GUID) {
	a.strays[port].Stop()
	delete(a.strays, port)
}

func (a *administrator) evict(port mad.GUID) {
	a.endWait(port)
	a.loop.Soon(func() {
		if !a.stopped {
			a.logic.Evict(a.model, port)
		}
	})
}

// expireBy makes sure that leases are looked at soon after a time. Each look
// goes through every service, so two are a quarter of a second apart at least.
func (a *administrator) expireBy(when time.Time) {
	if when.IsZero() {
		return
	}
	const granularity = 250 * time.Millisecond
	if when = when.Truncate(granularity).Add(granularity); !a.expiry.Pending() || when.Before(a.expiresAt) {
		a.expiry.Stop()
		a.expiresAt, a.expiry = when, a.loop.After(when.Sub(a.loop.Now()), func() {
			if !a.stopped {
				a.expireBy(a.logic.Expire(a.model))
			}
		})
	}
}
