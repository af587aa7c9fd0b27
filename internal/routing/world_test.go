package routing

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/lids"
	"github.com/weft-fabric/weft/internal/routing/verify"
	"github.com/weft-fabric/weft/internal/shapes"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/transport/mad"
)

// world plays the manager and the hardware.
type world struct {
	testing.TB
	*fabric.Fabric
	options Options
	router  *Router
	random  *rand.Rand
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// load returns a shape or a real fabric, with LIDs.
func load(t testing.TB, spec string, lmc mad.LMC) *fabric.Fabric {
	if strings.HasSuffix(spec, ".ibnd") {
		spec = testenv.Fabric(t, spec)
	}
	return must(lids.Offline(must(shapes.Load(spec)), lmc)).Snapshot()
}

// bringUp routes f cold and activates it.
func bringUp(t testing.TB, f *fabric.Fabric, o Options) *world {
	w := &world{TB: t, Fabric: f.Fork(), options: o, random: rand.New(rand.NewPCG(1, 1))}
	w.restart()
	w.write(w.plan(Intent{Cold: true}))
	for a, b := range f.Links() {
		w.activate(f.Ref(a), f.Ref(b))
	}
	if o.Adaptive {
		w.write(w.plan(Intent{}))
	}
	w.wantIdle("bring-up")
	return w
}

func (w *world) restart() { w.router = must(New(w.options)) }

func (w *world) add(bodies ...events.Body) {
	w.Helper()
	for _, body := range bodies {
		if err := w.Add(body); err != nil {
			w.Fatal(err)
		}
	}
}

func (w *world) plan(intent Intent) *Plan {
	w.Helper()
	plan, err := w.router.Plan(w.Snapshot(), intent)
	if err != nil {
		w.Fatal(err)
	}
	return plan
}

func (w *world) write(plan *Plan) *Plan {
	w.add(plan.bodies()...)
	return plan
}

// settle plans, writes block by block with checks, and expects a sound fabric that needs no more.
func (w *world) settle(intent Intent) *Plan {
	w.Helper()
	plan := w.plan(intent)
	w.writeWarily(plan, math.MaxInt)
	if w.wantSound(); w.options.Adaptive && plan.Moves() {
		w.writeWarily(w.plan(Intent{}), math.MaxInt)
		w.wantSound()
	}
	w.wantIdle("a finished plan")
	return plan
}

func (w *world) wantIdle(after string) {
	w.Helper()
	if plan := w.plan(Intent{}); plan.Stages != nil {
		w.Fatalf("after %s, %v", after, &plan.Summary)
	}
}

func (w *world) check() verify.Report {
	return verify.Check(w.Fabric, verify.Options{Management: true, ActiveOnly: true})
}

func (w *world) wantSound() {
	w.Helper()
	if report := w.check(); !report.Sound() {
		w.Fatalf("unsound: %+v", report)
	}
}

// writeWarily writes the first blocks of a plan, in random order within each stage. No write may
// bring a loop, nor break a route unless a pause follows. Of a long stage, a sample is checked.
func (w *world) writeWarily(plan *Plan, blocks int) {
	w.Helper()
	const checksPerStage = 6
	last := w.check()
	for i, stage := range plan.Stages {
		withdraws := i+1 < len(plan.Stages) && plan.Stages[i+1].Pause
		writes := w.singleBlocks(stage)
		if stage.Lanes != nil && blocks >= min(len(writes), 1) {
			w.add(stage.Lanes)
		}
		for j, write := range writes[:min(blocks, len(writes))] {
			blocks--
			if w.add(write()); j+1 < len(writes) && w.random.IntN(len(writes)) >= checksPerStage {
				continue
			}
			now := w.check()
			if last.CreditLoops == nil && last.ForwardingLoops == nil && (now.CreditLoops != nil || now.ForwardingLoops != nil) {
				w.Fatalf("stage %d made a loop: %v %v", i, now.CreditLoops, now.ForwardingLoops)
			}
			if last.Unreachable == 0 && now.Unreachable > 0 && !withdraws {
				w.Fatalf("stage %d made a black hole: %v", i, now.DeadEnds[0])
			}
			last = now
		}
		if blocks == 0 && i+1 < len(plan.Stages) && (plan.Stages[i+1].Writes != nil || plan.Stages[i+1].Groups != nil) {
			return
		}
	}
}

// singleBlocks splits a stage into blocks of tables and single masks. Each makes its event when its turn comes.
func (w *world) singleBlocks(stage Stage) (writes []func() events.Body) {
	split := func(routes events.Routes, body func(events.Routes) events.Body) {
		for _, run := range routes.Runs {
			if run.First%mad.LFTBlockSize != 0 {
				w.Fatalf("a run starts at LID %d", run.First)
			}
			for ports := range slices.Chunk(run.Ports, mad.LFTBlockSize) {
				block := events.Routes{OnNode: routes.OnNode, Size: routes.Size, Runs: []events.Run{{First: run.First, Ports: ports}}}
				writes, run.First = append(writes, func() events.Body { return body(block) }), run.First+mad.LFTBlockSize
			}
		}
	}
	for _, routes := range stage.Writes {
		split(routes, func(block events.Routes) events.Body { return &events.RoutesWritten{Routes: block} })
	}
	for _, change := range stage.Groups {
		held := func() fabric.PortGroups { return w.ByGUID(change.Node.GUID).PortGroups }
		split(change.Routes, func(block events.Routes) events.Body {
			return &events.PortGroupsHeld{PortGroups: events.PortGroups{Routes: block, Masks: held().Masks}}
		})
		for i, mask := range change.Masks {
			if i >= len(held().Masks) || held().Masks[i] != mask {
				writes = append(writes, func() events.Body { return withMask(change.Node, held(), i, mask) })
			}
		}
	}
	w.random.Shuffle(len(writes), func(i, j int) { writes[i], writes[j] = writes[j], writes[i] })
	return writes
}

func (w *world) activate(ports ...events.Port) {
	for _, p := range ports {
		w.add(&events.PortsActivated{OnNode: events.OnNode{Node: p.Node}, Ports: []int{int(p.Num)}})
	}
}

func (w *world) unlink(e fabric.End) events.OnLink {
	link := events.OnLink{A: w.Ref(e), B: w.Ref(w.Port(e).Peer)}
	w.add(&events.LinkDown{OnLink: link})
	return link
}

// link lays a cable, if both ends are there and free.
func (w *world) link(link events.OnLink) bool {
	for _, p := range []events.Port{link.A, link.B} {
		if e, err := w.Find(p); err != nil || w.Port(e).Peer.Valid() {
			return false
		}
	}
	w.add(&events.LinkUp{OnLink: link, Signal: events.Signal{VLs: w.vls()}})
	w.activate(link.A, link.B)
	return true
}

func (w *world) vls() mad.VLs {
	for a := range w.Links() {
		return w.Port(a).VLs
	}
	return 0
}

// kill removes a switch. It returns the switch's links, and how to bring it back with an empty table.
func (w *world) kill(sw *fabric.Node) (links []events.OnLink, revive func()) {
	on := events.OnNode{Node: sw.Ref()}
	for num := range sw.Links() {
		if e := sw.End(num); w.Port(e).Peer.Valid() {
			links = append(links, w.unlink(e))
		}
	}
	w.add(&events.NodeLost{OnNode: on})
	return links, func() { w.add(&events.NodeFound{OnNode: on, Hardware: sw.Hardware}, sw.Describe(0)) }
}

func (w *world) drain(e fabric.End) (undo func()) {
	hold := events.Hold{OnPort: events.OnPort{Port: w.Ref(e)}, Action: events.Drain}
	w.add(&events.HoldPlaced{Hold: hold})
	return func() { w.add(&events.HoldLifted{Hold: hold}) }
}

func (w *world) switches() []*fabric.Node {
	return slices.DeleteFunc(w.Sorted(), func(n *fabric.Node) bool { return !n.IsSwitch() })
}

// trunks lists the ports of the given switches that lead to a switch.
func (w *world) trunks(switches ...*fabric.Node) (ends []fabric.End) {
	for _, sw := range switches {
		for num, p := range sw.Links() {
			if w.Node(p.Peer.Node).IsSwitch() {
				ends = append(ends, sw.End(num))
			}
		}
	}
	return ends
}

// leaf is the switch of the host in the middle of the host order.
func (w *world) leaf() *fabric.Node {
	hosts := HostOrder(w.Fabric)
	return w.Node(w.Attachment(hosts[len(hosts)/2]).Node)
}

// spine is the first switch above the leaf.
func (w *world) spine() *fabric.Node { return w.Node(w.Port(w.trunks(w.leaf())[0]).Peer.Node) }

func (w *world) wantNote(plan *Plan, part string) {
	w.Helper()
	if !strings.Contains(strings.Join(plan.Summary.Notes, "\n"), part) {
		w.Errorf("no note says %q: %v", part, &plan.Summary)
	}
}

func (w *world) bisection() float64 { return verify.Measure(w.Fabric, nil).Bisection }

func pick[T any](w *world, list []T) T { return list[w.random.IntN(len(list))] }
