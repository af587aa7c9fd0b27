// Package sim simulates an InfiniBand or Omni-Path fabric, faults included, and is as
// unforgiving as hardware: what cannot be delivered vanishes without a word.
//
// A Fabric lives on a loop. Call its methods on that loop or, if the loop is
// virtual, from the goroutine that drives it. All chance comes from the loop's seed.
//
// Methods name a node by the GUID that it has in the model, whatever GUID it
// has been made to report since.
package sim

import (
	"fmt"
	"time"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport/mad"
)

// Options says how far a fabric is from ideal. The zero value answers at once and loses nothing.
type Options struct {
	// Dialect is the kind of hardware. It cannot change once the fabric is built.
	Dialect mad.Dialect

	// Latency is how long a device takes over one MAD. It serves one at a time.
	Latency time.Duration

	// Jitter is the most by which a MAD is delayed on its way to a client, so that replies shuffle.
	Jitter time.Duration

	// QueueDepth is how many SMPs a device holds, the one it is serving
	// included. It drops the rest. Zero sets no limit.
	QueueDepth int

	// WideErrors has performance agents offer their error and wait counters in 64 bits too.
	WideErrors bool

	// Loss is the chance that a request, a response or a trap vanishes on the wire.
	Loss float64

	// Late is the chance that a device's response comes only after its request has timed out.
	Late float64

	// TrapLoss is the further chance that a trap vanishes, each time it is sent.
	TrapLoss float64

	// TrapInterval is how often a trap is repeated until it is repressed. Zero means a second.
	TrapInterval time.Duration

	// NeighborDelay is how long after an Omni-Path port is armed its peer's NeighborNormal rises.
	NeighborDelay time.Duration

	// Training is how long a link that restarts is down. The answer to a Set that restarts the link it came by is then lost.
	Training time.Duration

	// Targets lists the adapters that start as storage targets, as by MakeTarget. Other GUIDs are passed over.
	Targets []mad.GUID

	// Resume starts the devices with the model's port states and tables, instead of freshly powered on.
	Resume bool
}

// Check says what is wrong with options that came from a user, for a given model.
func (o Options) Check(model *fabric.Fabric) error {
	const longest = time.Minute
	switch isChance := func(p float64) bool { return p >= 0 && p <= 1 }; {
	case min(o.Latency, o.Jitter) < 0 || max(o.Latency, o.Jitter) > longest:
		return fmt.Errorf("latency (%v) and jitter (%v) must be from 0 to %v", o.Latency, o.Jitter, longest)
	case o.NeighborDelay < 0 || o.NeighborDelay > longest:
		return fmt.Errorf("the neighbour delay (%v) must be from 0 to %v", o.NeighborDelay, longest)
	case o.TrapInterval != 0 && o.TrapInterval < time.Millisecond:
		return fmt.Errorf("traps cannot repeat every %v: give a millisecond or more", o.TrapInterval)
	case o.QueueDepth < 0:
		return fmt.Errorf("the queue depth cannot be %d: give 1 or more, or 0 for no limit", o.QueueDepth)
	case !isChance(o.Loss) || !isChance(o.Late):
		return fmt.Errorf("the chances of loss (%v) and lateness (%v) must be from 0 to 1: write 0.01 for 1%%", o.Loss, o.Late)
	}
	for _, guid := range o.Targets {
		if n := model.ByGUID(guid); n == nil || n.IsSwitch() {
			return fmt.Errorf("%v cannot be a storage target: name an adapter", guid)
		}
	}
	return nil
}

// Fabric is a set of simulated devices and their cables.
type Fabric struct {
	loop    *loop.Loop
	options Options
	dialect mad.Dialect
	model   *fabric.Fabric

	nodes    []*node // in order of GUID
	byLabel  map[mad.GUID]*node
	switches int
	ports    int

	spare   []*packet
	trapTID uint32

	counters   Counters
	violations []Violation
	kinds      map[string]int // violations listed, by their wording
	onSet      func(Write)
}

// New builds the devices of a model, freshly powered on: linked ports are in
// Init and tables are unwritten. Ports keep the LIDs and P_Keys that the
// model gives them. The model must not change afterwards.
func New(l *loop.Loop, model *fabric.Fabric, o Options) *Fabric {
	f := &Fabric{loop: l, options: o, dialect: o.Dialect, model: model, kinds: map[string]int{}, byLabel: make(map[mad.GUID]*node, model.IDs())}
	for _, m := range model.Sorted() {
		n := newNode(m, o.Dialect)
		f.nodes, f.byLabel[m.GUID] = append(f.nodes, n), n
		if m.IsSwitch() {
			f.switches++
		}
		for i := range n.ports {
			n.ports[i].index, f.ports = f.ports, f.ports+1
		}
	}
	at := func(e fabric.End) *port { return &f.byLabel[model.Node(e.Node).GUID].ports[e.Port] }
	for a, b := range model.Links() {
		plug(at(a), at(b))
		at(a).linkUp()
		at(b).linkUp()
	}
	if o.Resume {
		f.resume()
	}
	for _, guid := range o.Targets {
		_ = f.MakeTarget(guid)
	}
	return f
}

// Dialect is the kind of hardware that the fabric has.
func (f *Fabric) Dialect() mad.Dialect { return f.dialect }

// SetOptions changes the options of a running fabric.
func (f *Fabric) SetOptions(o Options) { f.options = o }

// Find resolves a name as the model's Lookup does. The port is 0 where the
// name is of a whole node. The empty name is the model's first node or,
// in a fabric that was resumed, its manager's port.
func (f *Fabric) Find(name string) (node mad.GUID, port uint8, err error) {
	if claim := f.model.Manager.Claimed; name == "" && f.options.Resume && claim != nil && f.byLabel[claim.Port.GUID] != nil {
		return claim.Port.GUID, claim.Port.Num, nil
	}
	if name == "" {
		for first := range f.model.Nodes() {
			return first.GUID, 0, nil
		}
	}
	end, err := f.model.Lookup(name)
	if err != nil {
		return 0, 0, err
	}
	return f.model.Node(end.Node).GUID, end.Port, nil
}

func (f *Fabric) onNode(guid mad.GUID, do func(*node)) error {
	n := f.byLabel[guid]
	if n == nil {
		return fmt.Errorf("the simulated fabric has no node %v", guid)
	}
	do(n)
	return nil
}

func (f *Fabric) port(guid mad.GUID, num uint8) (p *port, err error) {
	if err := f.onNode(guid, func(n *node) { p = n.port(uint32(num)) }); err != nil {
		return nil, err
	}
	if p == nil {
		n := f.byLabel[guid]
		return nil, fmt.Errorf("%v has no port %d: its ports are 1 to %d", n.ref(), num, n.NumPorts)
	}
	return p, nil
}

func (f *Fabric) onPort(guid mad.GUID, num uint8, do func(*port)) error {
	p, err := f.port(guid, num)
	if err == nil {
		do(p)
	}
	return err
}

func (f *Fabric) chance(p float64) bool { return p > 0 && f.loop.Rand().Float64() < p }

// upTo is a random time shorter than limit.
func (f *Fabric) upTo(limit time.Duration) time.Duration {
	if limit <= 0 {
		return 0
	}
	return time.Duration(f.loop.Rand().Int64N(int64(limit)))
}

// after spares an ideal fabric the cost of timers.
func (f *Fabric) after(d time.Duration, fn func()) {
	if d <= 0 {
		f.loop.Soon(fn)
	} else {
		f.loop.After(d, fn)
	}
}
