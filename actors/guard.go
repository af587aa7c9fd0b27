package actors

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	maxPriority = 15

	// smKey is the SM_Key that OpenSM uses unless told otherwise. It ignores managers that have another.
	smKey mad.Key = 1

	// A master may say nothing for as long as it takes to route a large fabric,
	// so one that the ports name is asked this often: half a minute of silence.
	masterAsks = 40

	rivalPoll = time.Second
)

// guard keeps the manager from writing to a fabric that is someone else's.
type guard struct {
	*Manager
	claimed   bool
	contested bool // another master appeared later, and writes are on hold
}

// rival is another subnet manager.
type rival struct {
	at end
	mad.SMInfo
}

func (r rival) String() string {
	return fmt.Sprintf("the subnet manager on %v (GUID %v, priority %d)", r.at.ref(), r.GUID, r.Priority)
}

// own is this manager's SMInfo.
func (g *guard) own() mad.SMInfo {
	info := mad.SMInfo{Priority: g.config.Priority, State: mad.SMDiscovering, ActCount: uint32(g.loop.Now().Sub(g.started) / time.Millisecond)}
	if root := g.discovery.root; root.valid() {
		info.GUID = root.socket().guid
	}
	if g.claimed {
		info.State = mad.SMMaster
	}
	return info
}

// outranked reports whether another manager would win an election: by higher priority, then lower GUID.
func (g *guard) outranked(by mad.SMInfo) bool {
	own := g.own()
	return cmp.Or(cmp.Compare(by.Priority, own.Priority), cmp.Compare(own.GUID, by.GUID)) > 0
}

// clearToWrite calls then unless the devices show that the fabric has another owner.
func (g *guard) clearToWrite(devices []*device, then func()) {
	var rivals []rival
	var asked barrier
	for _, dev := range devices {
		for e := range dev.ends() {
			if e.socket().agent != nil && e != g.discovery.root && e.capabilities().Has(mad.CapIsSM) {
				done := asked.add()
				g.askSMInfo(e, masterAsks, func(info mad.SMInfo) { rivals = append(rivals, rival{e, info}); done() })
			}
		}
	}
	asked.wait(func() {
		if g.guard != g || g.stopped {
			return
		}
		slices.SortFunc(rivals, func(a, b rival) int { return compareEnds(a.at, b.at) })
		if g.claimed {
			g.defend(rivals, devices, then)
		} else if err := g.objection(rivals, devices); err != nil {
			g.Stop(err)
		} else {
			g.claim()
			then()
		}
	})
}

// askSMInfo gives the state "not active" for a manager that does not answer.
func (g *guard) askSMInfo(e end, asks int, use func(mad.SMInfo)) {
	agent := e.socket().agent
	if agent == nil || e.device.gone {
		use(mad.SMInfo{})
		return
	}
	own := g.own()
	own.SMKey = smKey
	g.dispatcher.Submit(&dispatch.Request{
		Device: agent, Method: mad.Get, Attribute: mad.AttrSMInfo, Data: encoded(own.Encode),
		Done: func(data []byte, err error) {
			if root := g.discovery.root; err != nil && asks > 1 && g.guard == g && e.seen().LID == root.seen().MasterSMLID {
				g.askSMInfo(e, asks-1, use)
				return
			}
			var info mad.SMInfo
			info.Decode(data)
			use(info)
		},
	})
}

func (g *guard) objection(rivals []rival, devices []*device) error {
	for _, r := range rivals {
		if r.State == mad.SMMaster || r.State == mad.SMDiscovering && g.outranked(r.SMInfo) {
			return fmt.Errorf("%v is %v, so Weft has written nothing: stop that manager first, or watch beside it with --observe", r, r.State)
		}
	}
	for _, dev := range devices {
		for e := range dev.ends() {
			if partitioned(e) && !g.config.DiscardPartitions {
				return fmt.Errorf("%v holds P_Keys %v, which Weft did not set, so it has written nothing: "+
					"managing this fabric would end that isolation; pass --discard-partitions if that is what you want", e.ref(), e.seen().pkeys)
			}
		}
	}
	return nil
}

// partitioned reports whether a port's P_Keys come from a partition policy.
// Some adapters start as limited members, so that alone shows one only in use.
func partitioned(e end) bool {
	keys := e.seen().pkeys
	foreign := slices.ContainsFunc(keys, func(k mad.PKey) bool { return k.Partition() != 0 && k.Partition() != mad.DefaultPKey.Partition() })
	return foreign || e.num > 0 && e.state() == mad.PortActive && len(keys) > 0 && !slices.Contains(keys, mad.DefaultPKey)
}

func (g *guard) claim() {
	g.claimed = true
	root := g.discovery.root
	g.record(&events.SubnetClaimed{
		OnPort: events.OnPort{Port: root.ref()}, PortGUID: root.socket().guid, Prefix: g.config.Prefix, Priority: g.config.Priority,
	})
	g.health.resume()
}

// defend deals with a second master, as when two subnets are cabled together.
// The lesser of the two must give way, and until it has, neither may write.
func (g *guard) defend(rivals []rival, devices []*device, then func()) {
	i := slices.IndexFunc(rivals, func(r rival) bool { return r.State == mad.SMMaster })
	switch g.contested = i >= 0; {
	case !g.contested:
		g.clear(events.Port{}, causeRival)
		g.routes.resume()
		then()
	case g.outranked(rivals[i].SMInfo):
		g.Stop(fmt.Errorf("%v is master too, and outranks this one: stop one of them, or part the subnets", rivals[i]))
	default:
		g.raise(events.Port{}, causeRival, fmt.Sprintf("%v is master too, so Weft writes nothing: stop it, or part the subnets", rivals[i]))
		g.loop.After(rivalPoll, func() { g.clearToWrite(devices, then) })
	}
}
