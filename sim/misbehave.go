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
			_ = f.Kill(n.GUID)
			return Fault{fmt.Sprintf("the power of %v is cut", n.Ref()), func() { _ = f.Revive(n.GUID) }}
		}
		_ = f.Unlink(n.GUID, num)
		return Fault{fmt.Sprintf("the cable of %v is pulled", n.PortRef(num)), func() { _ = f.Relink(n.GUID, num) }}
	}
	return Fault{"nothing breaks", func() {}}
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
