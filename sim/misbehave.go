package sim

import (
	"fmt"
	"time"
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
