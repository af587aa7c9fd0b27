package sim

import (
	"fmt"
	"math"
	"time"

	"github.com/weft-fabric/weft/transport/mad"
)

// Fault is something that has gone wrong, and can be put right.
type Fault struct {
	What string
	Undo func()
}

// RandomFault pulls a cable or cuts a switch's power, though not for the model's
// first node, where a manager attaches, or its switch.
func (f *Fabric) RandomFault() Fault {
	const attempts, switchOdds = 100, 4
	random, home := f.loop.Rand(), f.model.Node(1)
	for range attempts {
		n := f.model.ByGUID(f.nodes[random.IntN(len(f.nodes))].label)
		num := uint8(random.IntN(int(n.NumPorts)) + 1)
		peer := f.model.Node(n.Ports[num].Peer.Node)
		if peer == nil || n == home || peer == home || !n.IsSwitch() && random.IntN(len(f.nodes)) > f.switches {
			continue
		}
		// Both calls name what the model has, so neither can fail.
		if n.IsSwitch() && n.ID != home.Ports[1].Peer.Node && random.IntN(switchOdds) == 0 {
			return f.cutPower(f.byLabel[n.GUID])
		}
		_ = f.Unlink(n.GUID, num)
		return Fault{fmt.Sprintf("the cable of %v is pulled", n.PortRef(num)), func() { _ = f.Relink(n.GUID, num) }}
	}
	return lasting("nothing breaks")
}

// cutPower keeps a node off for at least long enough that an SMP goes unanswered. Hardware takes a thousand times that.
func (f *Fabric) cutPower(n *node) Fault {
	const quickestStart = 10 * time.Millisecond
	_ = f.Kill(n.label)
	ready := f.loop.Now().Add(quickestStart)
	return Fault{fmt.Sprintf("the power of %v is cut", n.ref()), func() {
		if wait := ready.Sub(f.loop.Now()); wait > 0 {
			f.loop.After(wait, func() { _ = f.Revive(n.label) })
		} else {
			_ = f.Revive(n.label)
		}
	}}
}

// RandomMishap causes a fault that RandomFault never does: a link bounces, the
// manager's own cable is pulled, or any other node restarts or loses its power.
func (f *Fabric) RandomMishap() Fault {
	p := f.randomSocket()
	if p == nil {
		return lasting("nothing breaks")
	}
	// Every call names what the fabric has, so none can fail.
	switch n, home := f.either(p), f.model.Node(1).GUID; f.loop.Rand().IntN(4) {
	case 0:
		return f.cutPower(n)
	case 1:
		f.cutPower(n).Undo()
		return lasting("%v restarts", n.ref())
	case 2:
		_ = f.Unlink(home, 0)
		return Fault{"the manager's cable is pulled", func() { _ = f.Relink(home, 0) }}
	}
	f.retrain(p)
	return lasting("the link of %v bounces", p.ref())
}

// RandomDeceit causes a fault that hides the truth from a manager for a time, so that no write
// is sure to be safe: a node falls silent, a link loses most packets, two cables swap at
// once, or a node takes another GUID, which may be in use, miscounts its ports, or never gives the same GUID twice.
func (f *Fabric) RandomDeceit() Fault {
	p, other := f.randomSocket(), f.randomSocket()
	if p == nil {
		return lasting("nothing breaks")
	}
	a, b := p.cable, other.cable
	switch kind := f.loop.Rand().IntN(6); {
	case kind == 4:
		ports := uint8(f.loop.Rand().IntN(2 * int(p.node.NumPorts)))
		return f.either(p).lying(fmt.Sprintf("claims %d ports", ports), func(info *mad.NodeInfo) { info.NumPorts = ports })
	case kind == 5:
		return f.either(p).lying("keeps changing its GUID", f.InventGUID)
	case kind == 0 && p != other && a != other && a.node.isSwitch() == b.node.isSwitch():
		_, _ = f.Unlink(p.node.label, p.num), f.Unlink(other.node.label, other.num)
		_, _ = f.Link(p.node.label, p.num, b.node.label, b.num), f.Link(other.node.label, other.num, a.node.label, a.num)
		return lasting("the cables of %v and %v are swapped", p.ref(), other.ref())
	case kind == 1:
		p.errors = &linkErrors{chance: 0.7}
		return Fault{fmt.Sprintf("%v loses most packets", p.ref()), func() { p.errors = nil }}
	case kind == 2:
		n, guid := f.either(p), f.either(other).label+mad.GUID(f.loop.Rand().IntN(2))<<40
		_ = f.SetGUID(n.label, guid)
		return Fault{fmt.Sprintf("%v takes GUID %v", n.name, guid), func() { _ = f.SetGUID(n.label, n.label) }}
	}
	n := [...]*node{p.node, a.node}[f.loop.Rand().IntN(2)]
	n.silent = true
	return Fault{fmt.Sprintf("%v falls silent", n.ref()), func() { n.silent = false }}
}

// InventGUID is a lie for Forge: the node never gives the same GUID twice.
func (f *Fabric) InventGUID(info *mad.NodeInfo) {
	change := mad.GUID(f.loop.Rand().Uint32()) << 24
	info.NodeGUID, info.PortGUID = info.NodeGUID^change, info.PortGUID^change
}

func (n *node) lying(what string, lie func(*mad.NodeInfo)) Fault {
	n.lie = lie
	return Fault{fmt.Sprintf("%v %s", n.ref(), what), func() { n.lie = nil }}
}

// lasting is a fault with nothing to undo.
func lasting(format string, args ...any) Fault { return Fault{fmt.Sprintf(format, args...), func() {}} }

// either picks the node at one end of a cable, though not the manager's.
func (f *Fabric) either(p *port) *node {
	if far := p.cable.node; f.loop.Rand().IntN(2) == 0 && far.label != f.model.Node(1).GUID {
		return far
	}
	return p.node
}

// randomSocket picks a switch's port whose link is up, if there is one.
func (f *Fabric) randomSocket() *port {
	var up []*port
	for _, n := range f.nodes {
		n.eachPort(func(p *port) {
			if n.isSwitch() && p.peer != nil && n.label != f.model.Node(1).GUID {
				up = append(up, p)
			}
		})
	}
	if up == nil {
		return nil
	}
	return up[f.loop.Rand().IntN(len(up))]
}

// Misbehave has a fault and its repair take turns for ever, and tells of each.
func (f *Fabric) Misbehave(every time.Duration, tell func(string)) {
	f.loop.After(every, func() {
		fault := f.RandomFault()
		tell(fault.What)
		f.loop.After(every, func() {
			fault.Undo()
			tell("that is put right")
			f.Misbehave(every, tell)
		})
	})
}

// Bustle has the counters of Active ports count traffic for ever, though none flows. Each port's load
// swells and ebbs with its node's, and the last switch's last cable is a bad one for a minute in every two.
func (f *Fabric) Bustle() {
	const tick, swell = 250 * time.Millisecond, time.Minute
	phase := 2 * math.Pi * float64(f.loop.Now().UnixNano()%int64(2*swell)) / float64(swell)
	var bad *port
	for i, n := range f.nodes {
		n.eachPort(func(p *port) {
			if p.peer == nil || p.info.State != mad.PortActive {
				return
			}
			load := math.Pow((1+math.Sin(phase+float64(i)/5))/2, 3) * (0.5 + 0.4*f.loop.Rand().Float64())
			words := uint64(load * float64(p.fastest.Mbps()) * 0.8e6 / 32 * tick.Seconds())
			p.count(mad.XmitData, words)
			p.count(mad.XmitPackets, words/512)
			p.peer.count(mad.RcvData, words)
			p.peer.count(mad.RcvPackets, words/512)
			if n.isSwitch() {
				bad = p
			}
		})
	}
	if bad != nil && phase < 2*math.Pi {
		bad.count(mad.SymbolErrors, 1)
	}
	f.loop.After(tick, f.Bustle)
}
