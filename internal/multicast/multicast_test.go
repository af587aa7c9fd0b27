package multicast

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/routing"
	"github.com/weft-fabric/weft/internal/routing/verify"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/transport/mad"
)

// world is a model, and switches on which a planner's writes land in any order.
type world struct {
	*testing.T
	*fabric.Fabric
	rand     *rand.Rand
	planner  *Planner
	router   *routing.Router
	hosts    []fabric.End
	hardware map[mad.GUID]fabric.MFT
	jobs     []*Job
	blocks   int
	safe     bool
}

var mlids = []mad.LID{0xc000, 0xc001, 0xc040}

func mgid(mlid mad.LID) mad.GID { return mad.NewGID(0xff12<<48, mad.GUID(mlid)) }

func newWorld(t *testing.T, spec string, seed uint64) *world {
	f, err := shapes.Load(spec)
	if err != nil {
		t.Fatal(err)
	}
	w := &world{T: t, Fabric: f.Fork(), rand: rand.New(rand.NewPCG(seed, 0)), planner: New(), hardware: map[mad.GUID]fabric.MFT{}}
	lid := f.MaxLID()
	for _, n := range f.Sorted() {
		active := &events.PortsActivated{OnNode: events.OnNode{Node: n.Ref()}}
		for num := range n.Links() {
			active.Ports = append(active.Ports, int(num))
		}
		w.add(active)
		for num, p := range n.EndPorts() {
			if p.LID == 0 {
				lid++
				w.add(&events.LIDAssigned{OnPort: events.OnPort{Port: n.PortRef(num)}, PortGUID: p.GUID, LID: lid})
			}
			if !n.IsSwitch() {
				w.hosts = append(w.hosts, n.End(num))
			}
		}
		if n.IsSwitch() {
			w.hardware[n.GUID] = fabric.MFT{}
			w.planner.Meet(n, Found{Past: Blank})
		}
	}
	for _, mlid := range mlids {
		w.add(&events.GroupCreated{Group: events.Group{MGID: mgid(mlid), MLID: mlid}})
	}
	w.router, _ = routing.New(routing.Options{})
	w.route(routing.Intent{Cold: true})
	return w
}

func (w *world) add(body events.Body) {
	if body != nil {
		if err := w.Add(body); err != nil {
			w.Fatal(err)
		}
	}
}

func (w *world) route(intent routing.Intent) {
	plan, err := w.router.Plan(w.Snapshot(), intent)
	if err != nil {
		w.Fatal(err)
	}
	for _, stage := range plan.Stages {
		for _, routes := range stage.Writes {
			w.add(&events.RoutesWritten{Routes: routes})
		}
	}
	var uplinks map[mad.GUID]uint8
	uplinks, w.safe = plan.Tree()
	w.planner.Span(w.Fabric, uplinks)
}

func (w *world) join(host fabric.End, mlid mad.LID, state mad.JoinState) {
	guid := w.Port(host).GUID
	w.add(&events.GroupJoined{Membership: events.Membership{Client: events.Client{PortGUID: guid}, MGID: mgid(mlid), GUID: guid, State: state}})
	w.planner.Follow(w.Fabric, map[mad.GUID]bool{guid: true})
}

// cut takes down a link between switches that carries multicast, or one that does not.
func (w *world) cut(used bool) *events.LinkUp {
	var links []*events.LinkUp
	for a, b := range w.Links() {
		if w.Node(a.Node).IsSwitch() && w.Node(b.Node).IsSwitch() && w.Node(a.Node).MFT[mlids[0]].Has(a.Port) == used {
			links = append(links, &events.LinkUp{OnLink: events.OnLink{A: w.Ref(a), B: w.Ref(b)}, Signal: w.Port(a).Signal})
		}
	}
	if links == nil {
		return nil
	}
	link := links[w.rand.IntN(len(links))]
	w.add(&events.LinkDown{OnLink: link.OnLink})
	w.route(routing.Intent{})
	return link
}

func (w *world) restore(link *events.LinkUp) {
	w.add(link)
	for _, p := range []events.Port{link.A, link.B} {
		w.add(&events.PortsActivated{OnNode: events.OnNode{Node: p.Node}, Ports: []int{int(p.Num)}})
	}
	w.route(routing.Intent{})
}

// step carries out one job, chosen at random. One that fails lands in part.
func (w *world) step(fail bool) bool {
	if w.jobs = append(w.jobs, w.planner.Plan(w.Fabric)...); len(w.jobs) == 0 {
		return false
	}
	i := w.rand.IntN(len(w.jobs))
	j := w.jobs[i]
	w.jobs = slices.Delete(w.jobs, i, i+1)
	table := w.hardware[j.Switch]
	for k, b := range j.Blocks {
		if w.blocks++; !j.Write {
			j.Blocks[k].Masks = table.Block(b.Number, b.Position)
		} else if !fail || w.rand.IntN(2) == 0 {
			for at, mask := range b.Masks {
				mlid := mad.MFTFirst(b.Number) + mad.LID(at)
				store := table[mlid].Without(fabric.PortSet{}.WithMask(b.Position, 0xffff)).WithMask(b.Position, mask)
				if table[mlid] = store; store.Empty() {
					delete(table, mlid)
				}
			}
		}
	}
	w.add(w.planner.Finish(w.Fabric, j, !fail))
	return true
}

func (w *world) settle() {
	for w.step(false) {
	}
	if !w.planner.Settled() {
		w.Fatal("the planner has no job, and is not settled")
	}
}

// flood follows a packet that enters a switch, and fails the test if it loops.
func (w *world) flood(in fabric.End, mlid mad.LID, copies map[fabric.End]int, depth int) {
	if depth > len(w.hardware) {
		w.Fatalf("MLID %#x loops through %v", mlid, w.Ref(in))
	}
	n := w.Node(in.Node)
	for _, port := range w.hardware[n.GUID][mlid].Ports() {
		switch peer := n.Ports[port].Peer; {
		case port == int(in.Port) || !peer.Valid():
		case w.Node(peer.Node).IsSwitch():
			w.flood(peer, mlid, copies, depth+1)
		default:
			copies[peer]++
		}
	}
}

func (w *world) checkDelivery() {
	for _, mlid := range mlids {
		members := w.Group(mgid(mlid)).Members()
		for _, sender := range members {
			got, want := map[fabric.End]int{}, map[fabric.End]int{}
			for _, m := range members {
				if m != sender && m.State.Receives() {
					want[w.ByPortGUID(m.GUID)] = 1
				}
			}
			if w.flood(w.Port(w.ByPortGUID(sender.GUID)).Peer, mlid, got, 0); !maps.Equal(got, want) {
				w.Fatalf("MLID %#x from %v reaches %v, want %v", mlid, sender.GUID, got, want)
			}
		}
	}
	for guid, table := range w.hardware {
		if !maps.Equal(table, w.ByGUID(guid).MFT) {
			w.Fatalf("switch %v holds %v, and the model says %v", guid, table, w.ByGUID(guid).MFT)
		}
	}
}

func (w *world) creditLoops() []verify.CreditLoop {
	var turns []verify.Turn
	for n := range w.Nodes() {
		for mlid, ports := range n.MFT {
			for _, port := range ports.Ports() {
				peer := n.Ports[port].Peer
				for _, next := range w.Node(peer.Node).MFT[mlid].Ports() {
					if to := (fabric.End{Node: peer.Node, Port: uint8(next)}); to != peer {
						turns = append(turns, verify.Turn{From: verify.Channel{End: n.End(uint8(port))}, To: verify.Channel{End: to}})
					}
				}
			}
		}
	}
	return verify.Check(w.Fabric, verify.Options{Management: true, Turns: turns}).CreditLoops
}

func TestTreesNeverLoopAndConverge(t *testing.T) {
	for _, spec := range []string{"ft2:8", "ft3:4:4", "torus:3:3:3:1", "random:16:4:1", "dragonfly:4:1:1"} {
		for seed := range uint64(6) {
			t.Run(fmt.Sprint(spec, "/", seed), func(t *testing.T) {
				w := newWorld(t, spec, seed)
				var down *events.LinkUp
				for round := range 300 {
					switch w.rand.IntN(12) {
					case 0, 1, 2:
						w.join(w.hosts[w.rand.IntN(len(w.hosts))], mlids[w.rand.IntN(len(mlids))], 1<<w.rand.IntN(5)&0xf)
					case 3:
						if down == nil {
							down = w.cut(true)
						} else {
							w.restore(down)
							down = nil
						}
					default:
						w.step(w.rand.IntN(5) == 0)
					}
					for guid := range w.hardware {
						for _, mlid := range mlids {
							w.flood(w.ByGUID(guid).End(0), mlid, map[fabric.End]int{}, 0)
						}
					}
					if round%60 == 59 {
						w.settle()
						w.checkDelivery()
						if loops := w.creditLoops(); len(loops) > 0 || !w.safe {
							t.Fatalf("safe is %v, and the credit loops are %v", w.safe, loops)
						}
					}
				}
			})
		}
	}
}

func TestTreesAddNoCreditLoopOnARealFabric(t *testing.T) {
	w := newWorld(t, testenv.Fabric(t, "ndr-542.ibnd"), 1)
	for _, host := range w.hosts {
		w.join(host, mlids[0], mad.JoinFull)
	}
	for fault := range 20 {
		if w.settle(); len(w.creditLoops()) > 0 || !w.safe {
			t.Fatalf("after %d faults, safe is %v and the credit loops are %v", fault, w.safe, w.creditLoops())
		}
		w.cut(true)
	}
}

func TestWorkFollowsTheChange(t *testing.T) {
	w := newWorld(t, "ft3:8:8", 1)
	cost := func(change func()) int {
		before := w.blocks
		change()
		w.settle()
		return w.blocks - before
	}
	if n := cost(func() { w.join(w.hosts[0], mlids[0], mad.JoinFull) }); n != 0 {
		t.Errorf("a cold fabric with one member took %d blocks", n)
	}
	cost(func() {
		for _, host := range w.hosts[2:] {
			w.join(host, mlids[0], mad.JoinFull)
		}
	})
	if n := cost(func() { w.join(w.hosts[1], mlids[0], mad.JoinFull) }); n != 1 {
		t.Errorf("one more member took %d blocks", n)
	}
	if n := cost(func() { w.cut(false) }); n != 0 {
		t.Errorf("the loss of a link off the tree took %d blocks", n)
	}
}

func TestStaleEntriesGo(t *testing.T) {
	w := newWorld(t, "torus:3:3:3:1", 1)
	for guid, table := range w.hardware {
		table[mlids[0]], table[0xd000] = fabric.PortSet{0xfe}, fabric.PortSet{0x06}
		w.planner.Meet(w.ByGUID(guid), Found{Past: Unknown})
	}
	w.join(w.hosts[0], mlids[0], mad.JoinFull)
	w.join(w.hosts[13], mlids[0], mad.JoinFull)
	w.settle()
	w.checkDelivery()
	for guid, table := range w.hardware {
		if !table[0xd000].Empty() {
			t.Errorf("switch %v still forwards an MLID that has no group", guid)
		}
	}
}
