package actors_test

import (
	"cmp"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/internal/rules"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

var (
	seeds     = flag.Uint64("seeds", 16, "how many seeds the soak runs")
	firstSeed = flag.Uint64("seed", 0, "the first of them; a run of one tells all that happens")
	verbose   = flag.Bool("sets", false, "a run of one seed also tells of each Set")
)

// TestSoak runs the whole manager under every fault at once, and checks the invariants
// after each write and each fault. Then the faults stop, and the fabric must converge.
func TestSoak(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			defer func() {
				if reason := recover(); reason != nil {
					t.Errorf("panic: %v\n%s", reason, debug.Stack())
				}
				if t.Failed() {
					t.Logf("to repeat this: go test ./actors -run 'TestSoak$' -seeds 1 -seed %d", seed)
				}
			}()
			newSoak(t, seed).run()
		})
	}
}

// dualRail is a ring of three switches, whose hosts each have a link to two of them.
func dualRail(t *testing.T) string {
	var net strings.Builder
	for i := range 3 {
		fmt.Fprintf(&net, "Hca 2 \"h%d\"\n[1] \"s%[1]d\"[1]\n[2] \"s%d\"[2]\n\n", i, (i+1)%3)
	}
	for i := range 3 {
		fmt.Fprintf(&net, "Switch 4 \"s%d\"\n[1] \"h%[1]d\"[1]\n[2] \"h%[3]d\"[2]\n[3] \"s%[2]d\"[4]\n[4] \"s%[3]d\"[3]\n\n", i, (i+1)%3, (i+2)%3)
	}
	return testenv.File(t, "net", net.String())
}

// soak is a world in which things keep going wrong. Its seed also picks the fabric and the features.
type soak struct {
	*simtest.World
	*rand.Rand
	invariants

	config   actors.Config
	policy   *config.Config // the operator's latest
	tenanted bool
	keyed    bool

	team     *simtest.Team // nil for a lone manager
	members  []*member
	keys     vault
	hosts    []*client
	standing []sim.Fault
	due      []func() // the actions of rules that have fired
	orders   int
}

// member is one run of a manager.
type member struct {
	*simtest.Manager
	node       string
	unanswered map[int]string
	claims     int // how often it has claimed the subnet
	killed     bool
}

func pick[T any](s *soak, choices ...T) T { return choices[s.IntN(len(choices))] }

func newSoak(t *testing.T, seed uint64) *soak {
	s := &soak{Rand: rand.New(rand.NewPCG(seed, 1)), config: usual}
	options := rough
	options.TrapLoss, options.Loss, options.Dialect = 0.3, pick(s, 0, 0.01, 0.03), pick(s, mad.InfiniBand, mad.OmniPath)
	shape := pick(s, "ft2:4", "ft2:6", "ft3:4:2", "torus:3:3:1:1", "random:8:3:1", "torus:6:1:1:1", "")
	if shape == "" {
		s.World = simtest.New(t, dualRail(t), seed, options)
	} else {
		s.World = simtest.New(t, shape, seed, options)
	}
	s.config.Routing = routing.Options{Engine: pick(s, "", "", "updn", "lash")}
	s.config.Routing.Adaptive = options.Dialect == mad.OmniPath && !s.config.Routing.Layered() && s.IntN(2) == 0
	s.config.LMC, s.config.ElevatedPriority = pick[mad.LMC](s, 0, 0, 0, 1), pick[uint8](s, 0, 9)
	s.tenanted, s.keyed = s.IntN(3) > 0, s.IntN(2) == 0

	var nodes []string
	for n := range s.Model.Nodes() {
		if n.IsHost() {
			nodes, s.hosts = append(nodes, n.Name), append(s.hosts, attach(s.World, n.Name))
		}
	}
	nodes = []string{nodes[0], nodes[len(nodes)-1], nodes[len(nodes)/2]}[:pick(s, 1, 1, 2, 3)]
	if len(nodes) > 1 {
		s.team = s.NewTeam(nodes...)
		s.team.Delay = 20 * time.Millisecond
	}
	s.note("%s of %v with managers on %v, LMC %d, loss %v, routing %+v", shape, options.Dialect, nodes, s.config.LMC, options.Loss, s.config.Routing)
	s.watch()
	s.revise()
	s.members = make([]*member, len(nodes))
	for i, node := range nodes {
		s.start(i, node, nil)
	}
	return s
}

func (s *soak) run() {
	const steps, atOnce = 50, 5
	longest, firstLie := pick(s, 14, 18, 22, 24), s.IntN(2*steps)
	for step := range steps {
		// From a microsecond on, evenly on a log scale.
		s.Loop.RunFor(time.Microsecond << s.IntN(longest+1))
		if len(s.standing) > s.IntN(atOnce) {
			s.undo(s.IntN(len(s.standing)))
		}
		for ; len(s.due) > 0; s.due = s.due[1:] {
			s.due[0]()
		}
		s.useFabric(pick(s, s.hosts...))
		switch i, kind := s.IntN(len(s.members)), s.IntN(20); {
		case kind < 4 && step >= firstLie:
			s.deceived = true
			s.cause(s.RandomDeceit())
		case kind == 4:
			s.silence(pick(s, s.Model.Sorted()...))
		case kind < 8:
			s.cause(s.RandomFault())
		case kind < 12:
			s.cause(s.RandomMishap())
		case s.members[i].killed || s.members[i].Paused():
		case kind < 14:
			s.upset(i)
		case kind < 16:
			s.reconfigure()
		default:
			s.command(s.members[i])
		}
		s.checkLogs()
	}
	for len(s.standing) > 0 {
		s.undo(0)
	}
	s.converge()
}

func (s *soak) note(format string, args ...any) {
	if *seeds == 1 {
		fmt.Fprintln(s.T.Output(), s.Loop.Now().Format("04:05.000000"), fmt.Sprintf(format, args...))
	}
}

func (s *soak) cause(fault sim.Fault) {
	s.note("%s", fault.What)
	s.standing = append(s.standing, fault)
	s.noteSplit()
}

func (s *soak) undo(i int) {
	s.note("undone: %s", s.standing[i].What)
	s.noteSplit()
	s.standing[i].Undo()
	s.standing = slices.Delete(s.standing, i, i+1)
}

func (s *soak) start(i int, node string, log *simtest.Log) {
	m, c := &member{node: node, unanswered: map[int]string{}}, s.config
	c.Policy, c.Keys, c.Priority = s.policy, &s.keys, uint8(s.IntN(3))
	var matcher *rules.Matcher
	c.Recorded = func(e events.Event) {
		s.note("    %s: %v", node, e.Body)
		s.checkEvent(m, e)
		// The rules start anew with each claim, since a standby's events are its master's.
		if _, claimed := e.Body.(*events.SubnetClaimed); claimed {
			m.claims++
			then := m.Snapshot()
			matcher = must(rules.NewMatcher(c.Policy.Rules, nil, func(uint64) (*fabric.Fabric, error) { return then, nil }))
		} else if _, resigned := e.Body.(*events.RoleChanged); resigned {
			matcher = nil
		} else if matcher != nil && e.Seq > 0 {
			s.automate(m, must(matcher.Step(e)))
		}
	}
	if s.members[i] = m; s.team != nil {
		m.Manager = s.team.Start(i, log, c)
	} else {
		m.Manager = s.Start(node, log, c)
	}
}

func (s *soak) silence(n *fabric.Node) {
	s.Must(s.Silence(n.GUID, true))
	s.silenced = true
	for _, m := range s.members {
		// A master behind a silent switch is hidden from the others.
		s.deceived = s.deceived || s.team != nil && s.Model.ByGUID(m.Port.Node()).Ports[1].Peer.Node == n.ID
	}
	s.cause(sim.Fault{What: n.Name + " falls silent", Undo: func() { s.Must(s.Silence(n.GUID, false)) }})
}

// upset is a fault of a manager, or of the network between managers.
func (s *soak) upset(i int) {
	switch m, kind := s.members[i], s.IntN(5); {
	case kind < 2:
		log := m.Crash()
		m.killed = true
		s.cause(sim.Fault{What: "the manager on " + m.node + " is killed", Undo: func() { s.start(i, m.node, log) }})
	case kind == 2 && s.team != nil:
		pause := time.Duration(s.IntN(6000)) * time.Millisecond
		s.note("the manager on %s pauses for %v", m.node, pause)
		s.Loop.Do(func() { m.Pause(pause) })
	case kind == 3 && s.team != nil:
		s.team.Down = true
		s.cause(sim.Fault{What: "the managers' network is down", Undo: func() { s.team.Down = false }})
	default:
		n := pick(s, s.Model.Sorted()...)
		s.note("on %s, the actor of %s panics", m.node, n.Name)
		s.tripped[n.GUID] = true
		m.Enter(func() { m.Trip(n.GUID) })
	}
}

// order gives a manager something to do. It may be refused, but it must be answered.
func (s *soak) order(m *member, what string, give func(answer func(error))) {
	s.orders++
	id := s.orders
	m.unanswered[id] = what
	s.note("%s is told: %s", m.node, what)
	m.Enter(func() {
		give(func(err error) {
			if s.note("%s answers %s: %v", m.node, what, err); m.unanswered[id] == "" {
				s.T.Errorf("%s is answered twice", what)
			}
			delete(m.unanswered, id)
		})
	})
}

func (s *soak) command(m *member) {
	n := pick(s, s.Model.Sorted()...)
	verb := pick(s, actors.Drain, actors.Undrain, actors.Disable, actors.Enable, actors.Bounce, actors.LEDOn, actors.Sweep, actors.Rebalance, actors.Handover)
	c := actors.Command{Verb: verb, Target: fmt.Sprintf("%s:%d", n.Name, s.IntN(int(n.NumPorts))+1)}
	if verb == actors.Handover {
		c.Target, c.Force = "", s.IntN(2) == 0
	} else if s.IntN(4) == 0 {
		c.Target = n.Name
	}
	s.order(m, fmt.Sprint(c), func(answer func(error)) { m.Execute(c, func(_ actors.Outcome, err error) { answer(err) }) })
}

const soakRules = `
rules:
- {name: drain, on: link.up, count: 2, within: 1m, limit: 3, drain: {for: 5s}}
- {name: disable, on: link.down, count: 2, within: 1m, limit: 3, disable: {for: 5s}}
`

// automate stands in for the engine, which needs a disk and a real clock.
func (s *soak) automate(m *member, matches []*rules.Match) {
	for _, match := range matches {
		if due, allowed := match.Due(); due && allowed {
			match.Fired()
			fired := match.Firing()
			hold := events.Hold{OnPort: fired.OnPort, Peer: match.Peer, Action: events.HoldAction(fired.Action), Reason: "by a rule"}
			s.due = append(s.due, func() {
				for _, step := range []actors.RuleStep{{Fired: fired}, {Isolate: &actors.Isolation{Hold: hold, For: 5 * time.Second}}} {
					if !m.killed {
						s.order(m, fired.String(), func(answer func(error)) { m.Automate(step, answer) })
					}
				}
			})
		}
	}
}

// revise writes a new configuration. Hosts come and go in two tenants, which trade P_Keys, but none changes sides.
func (s *soak) revise() {
	text := soakRules
	if s.tenanted {
		var sides [2][]string
		for p := range s.EndPorts() {
			if side := s.side(p); len(sides[side]) == 0 || s.IntN(4) > 0 {
				sides[side] = append(sides[side], fmt.Sprintf("%v=full", p.GUID))
			}
		}
		text += "partitions:\n"
		for side, key := range s.Perm(tenantKeys)[:2] {
			text += fmt.Sprintf("- {name: t%d, pkey: %d, ipoib: true, members: [%s]}\n", side, firstTenantKey+key, strings.Join(sides[side], ", "))
		}
	}
	if !s.config.Routing.Layered() {
		text += pick(s, "", "", "qos: {}\n", "qos: {high-limit: 9, rules: {sl: 3}}\n")
	}
	s.policy = simtest.Configuration(s.T, text)
	if s.keyed {
		key := secret + mad.Key(s.IntN(4)) // a port that misses four new keys is locked for good
		s.policy.Policy.Keys = policy.Keys{MKeyFile: "mkey", Protection: new(uint8(s.IntN(3))), Lease: new(uint32(0))}
		s.policy.Secrets.MKey, s.policy.Secrets.SAKey = &key, &key
	}
	s.note("the configuration is %q, with M_Key %#x", strings.TrimPrefix(text, soakRules), uint64(*cmp.Or(s.policy.Secrets.MKey, new(mad.Key))))
}

func (s *soak) reconfigure() {
	s.revise()
	s.apply()
}

func (s *soak) apply() {
	for _, m := range s.members {
		if c := s.policy; !m.killed {
			s.order(m, "apply", func(answer func(error)) { m.Apply(c, "", false, func(_ *policy.Changes, err error) { answer(err) }) })
		}
	}
}

// useFabric has a host join or leave groups, ask for a path, register a service or subscribe to traps.
func (s *soak) useFabric(host *client) {
	send := func(method mad.Method, r mad.Record, mask mad.Mask) {
		to := transport.Address{LID: host.Home().SMLID, QP: 1, QKey: transport.GSIQKey}
		s.Loop.Do(func() {
			s.Must(host.Send(transport.Packet{Address: to, MAD: mad.NewSARequest(method, r, mask, 0), Timeout: time.Second}))
		})
	}
	switch s.IntN(4) {
	case 0:
		send(mad.Get, &mad.PathRecord{SLID: host.Home().LID, DLID: pick(s, s.hosts...).Home().LID}, mad.PathSLID|mad.PathDLID)
	case 1:
		r := &mad.ServiceRecord{ID: s.Uint64N(3), GID: host.gid(), Lease: pick[uint32](s, 5, mad.IndefiniteLease)}
		binary.BigEndian.PutUint64(r.Key[:], uint64(secret))
		send(mad.Set, r, mad.ServiceID|mad.ServiceGID|mad.ServiceLease|mad.ServiceKeyed)
	case 2:
		send(mad.Set, &mad.InformInfo{FirstLID: mad.PermissiveLID, Generic: 1, Subscribe: 1, Type: mad.AnyNoticeType, Number: mad.AnyTrap, QP: 1, Producer: mad.AnyProducer}, 0)
	}
	for _, group := range pick(s, s.members...).Log.Fabric().Groups() {
		for _, host = range []*client{host, pick(s, s.hosts...), pick(s, s.hosts...)} {
			r := &mad.MCMemberRecord{MGID: group.MGID, PortGID: host.gid(), JoinState: mad.JoinFull}
			send(pick(s, mad.Set, mad.Set, mad.Set, mad.Delete), r, mad.MemberMGID|mad.MemberPortGID|mad.MemberJoinState)
		}
	}
}
