package actors

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// commandPatience is how long a command waits to reach the disk.
	commandPatience = 5 * time.Second

	maxReason = 1000
)

var errNotMaster = errors.New("this manager is not writing to the fabric: see `weft status`")

// Verb is what an operator can order.
type Verb string

// The verbs.
const (
	Drain     Verb = "drain"
	Undrain   Verb = "undrain"
	Disable   Verb = "disable"
	Enable    Verb = "enable"
	Bounce    Verb = "bounce"
	LEDOn     Verb = "led on"
	LEDOff    Verb = "led off"
	Sweep     Verb = "sweep"
	Rebalance Verb = "rebalance"
	Handover  Verb = "handover"
)

// Command is an operator's order.
type Command struct {
	Verb   Verb   `json:"verb"`
	Target string `json:"target,omitzero"` // as fabric.Lookup takes it
	Reason string `json:"reason,omitzero"`
	Force  bool   `json:"force,omitzero"` // even if it cuts switches off
}

// Outcome says what a command did.
type Outcome struct {
	Text string `json:"text"`
}

func (o Outcome) String() string { return o.Text }

// Execute carries out a command, and calls done once it has taken effect and is on disk.
func (m *Manager) Execute(c Command, done func(Outcome, error)) {
	x := &execution{Manager: m, Command: c, reply: done}
	verbs := map[Verb]func() error{
		Drain: x.drain, Undrain: x.undrain, Disable: x.disable, Enable: x.enable, Bounce: x.bounce,
		LEDOn: x.led, LEDOff: x.led, Sweep: x.sweepNow, Rebalance: x.rebalance, Handover: x.handover,
	}
	err := m.admits(c.Reason)
	if verbs[c.Verb] == nil {
		err = fmt.Errorf("there is no command %q", c.Verb)
	} else if err == nil {
		err = verbs[c.Verb]()
	}
	if err != nil {
		done(Outcome{}, err)
	}
}

// admits says why an operator's order, with the given reason, cannot be taken now.
func (m *Manager) admits(reason string) error {
	switch problem, failing := m.model.Problem(events.Port{}, causeLog); {
	case len(reason) > maxReason || strings.ContainsFunc(reason, func(r rune) bool { return r < ' ' }):
		return fmt.Errorf("the reason must be one line of at most %d bytes", maxReason)
	case failing:
		return fmt.Errorf("commands are refused while %s", problem.Text)
	case !m.mayWrite():
		return errNotMaster
	}
	return nil
}

// execution is a command under way. Each verb returns an error having changed nothing, or else replies later.
type execution struct {
	*Manager
	Command
	reply func(Outcome, error)
}

// finishing returns the callback that ends the command, with the given words if all went well.
func (x *execution) finishing(words func() string) func(error) {
	return func(err error) {
		if err != nil {
			x.reply(Outcome{}, err)
			return
		}
		text := words()
		x.durable(commandPatience, func(err error) {
			if err != nil {
				err = fmt.Errorf("%s, but that may not outlast a restart: %w", text, err)
			}
			x.reply(Outcome{text}, err)
		})
	}
}

func (x *execution) saying(format string, args ...any) func(error) {
	return x.finishing(func() string { return fmt.Sprintf(format, args...) })
}

func (x *execution) log(port events.Port) {
	x.record(&events.CommandReceived{OnPort: events.OnPort{Port: port}, Command: string(x.Verb), Reason: x.Reason})
}

// target finds the switch or the switch port that the command is for. A host stands for the port it is plugged into.
func (x *execution) target() (end, error) {
	at, err := x.model.Lookup(x.Target)
	if err != nil {
		return end{}, err
	}
	if n := x.model.Node(at.Node); !n.IsSwitch() {
		var links []fabric.End
		for num, p := range n.Links() {
			if at.Port == 0 || at.Port == num {
				links = append(links, p.Peer)
			}
		}
		if len(links) != 1 || !x.model.Node(links[0].Node).IsSwitch() {
			return end{}, fmt.Errorf("%q does not mean one link to a switch: name a port that has one, as in %v:1", x.Target, n.GUID)
		}
		at = links[0]
	}
	sw := x.discovery.devices[x.model.Node(at.Node).GUID]
	if sw == nil {
		return end{}, fmt.Errorf("%v is out of reach", x.model.Node(at.Node).Ref())
	}
	return sw.end(at.Port), nil
}

// cable finds a target that is about to lose its link. Of two switches it picks
// the nearer to the manager, which can still be reached afterwards.
func (x *execution) cable() (end, error) {
	e, err := x.target()
	switch {
	case err != nil:
		return end{}, err
	case e.num == 0:
		return end{}, fmt.Errorf("%v is a whole switch: name one of its ports, as in %v:1", e.device.ref(), e.device.info.NodeGUID)
	case e.peer() == x.discovery.root:
		return end{}, fmt.Errorf("%v is the manager's own link: move the manager first", e.ref())
	case !e.joinsSwitches():
		return e, nil
	case !x.Force && !x.model.Spare(x.locate(e)):
		return end{}, fmt.Errorf("%v is the last path between two parts of the fabric: pass --force to cut it all the same", e.ref())
	case x.discovery.upstream(e) == e.peer():
		return e.peer(), nil
	}
	return e, nil
}

func (x *execution) reason() string { return cmp.Or(x.Reason, "by an operator") }

func (x *execution) drain() error {
	e, err := x.target()
	if err != nil {
		return err
	}
	if err := x.drainable(e); err != nil {
		return err
	}
	hold := holdOn(e, events.Drain, x.reason())
	x.health.place(hold, x.finishing(func() string {
		if left := x.routesAcross(e); left > 0 {
			return fmt.Sprintf("%s is drained, but %d routes have no other way: they break if it is removed", hold.Target(), left)
		}
		return hold.Target() + " is drained: it carries no traffic for others"
	}))
	return nil
}

func (x *execution) drainable(e end) error {
	if e.num > 0 {
		if !x.model.Spare(x.locate(e)) {
			return fmt.Errorf("%v is the only way to %v, so its traffic has nowhere to go: see `weft disable`", e.ref(), x.model.Ref(x.model.Port(x.locate(e)).Peer).Node)
		}
		return nil
	}
	for _, p := range x.model.Node(x.locate(e).Node).Links() {
		if n := x.model.Node(p.Peer.Node); n.IsHost() && !x.Force {
			return fmt.Errorf("%v has hosts, such as %v, which would share one link: pass --force if they are idle", e.device.ref(), n.Ref())
		}
	}
	return nil
}

// routesAcross counts the routes that still use a link, or that pass through a switch.
func (x *execution) routesAcross(e end) (count int) {
	at := x.locate(e)
	if !at.Valid() {
		return 0
	}
	sw := x.model.Node(at.Node)
	for num, p := range sw.Links() {
		peer := x.model.Node(p.Peer.Node)
		if e.num == num {
			count += bytes.Count(sw.LFT, []byte{num}) + bytes.Count(peer.LFT, []byte{p.Peer.Port})
		}
		for lid, out := range peer.LFT {
			if onward := sw.LFT.Out(mad.LID(lid)); e.num == 0 && out == p.Peer.Port && onward <= sw.NumPorts && e.device.end(onward).joinsSwitches() {
				count++
			}
		}
	}
	return count
}

func (x *execution) disable() error {
	e, err := x.cable()
	if err != nil {
		return err
	}
	hold := holdOn(e, events.Disable, x.reason())
	x.health.place(hold, x.saying("%s is disabled", hold.Target()))
	return nil
}

// held finds the holds on the target, at either end of its link, even if that end has left the fabric.
func (x *execution) held(action events.HoldAction) (holds []events.Hold) {
	e, err := x.target()
	means := func(p events.Port) bool {
		if err == nil {
			return p.GUID == e.device.info.NodeGUID && p.Num == e.num
		}
		return fabric.Names(x.Target, p) || fabric.Names(x.Target, events.Port{Node: p.Node})
	}
	for _, hold := range x.model.Holds() {
		if hold.Action == action && (means(hold.Port) || means(hold.Peer)) {
			holds = append(holds, hold)
		}
	}
	return holds
}

func (x *execution) lift(holds []events.Hold, result string) {
	var lifted barrier
	var failure error
	for _, hold := range holds {
		if e := x.discovery.find(hold.Port); e.valid() {
			x.health.pardon(e)
		}
		done := lifted.add()
		x.health.lift(hold, x.reason(), func(err error) { failure = errors.Join(failure, err); done() })
	}
	lifted.wait(func() { x.saying("%s is %s", holds[0].Target(), result)(failure) })
}

func (x *execution) undrain() error {
	holds := x.held(events.Drain)
	if holds == nil {
		return fmt.Errorf("%q is not drained: `weft holds` lists what is", x.Target)
	}
	x.lift(holds, "back in use")
	return nil
}

func (x *execution) enable() error {
	if holds := x.held(events.Disable); holds != nil {
		x.lift(holds, "enabled")
		return nil
	}
	// Another tool may have disabled it.
	e, err := x.target()
	if err != nil {
		return err
	}
	if e.num == 0 || e.state() > mad.PortDown {
		return fmt.Errorf("%q is not a disabled port: `weft holds` lists those that Weft disabled", x.Target)
	}
	x.log(e.ref())
	x.health.setPhysical(e, mad.PhysicalPolling, x.saying("%v is enabled", e.ref()))
	return nil
}

func (x *execution) bounce() error {
	e, err := x.cable()
	if err != nil {
		return err
	}
	if _, disabled := x.model.Hold(e.ref(), events.Disable); disabled {
		return fmt.Errorf("%v is disabled: use `weft enable`", e.ref())
	}
	x.log(e.ref())
	x.health.pardon(e)
	x.health.setPhysical(e, mad.PhysicalPolling, x.saying("the link at %v is restarting", e.ref()))
	return nil
}

func (x *execution) led() error {
	at, err := x.model.Lookup(x.Target)
	if err != nil {
		return err
	}
	n := x.model.Node(at.Node)
	for num, p := range n.EndPorts() {
		if !p.Capabilities.Has(mad.CapLEDInfo) {
			return fmt.Errorf("%v has no LED that a manager can light", n.Ref())
		}
		x.log(n.PortRef(0))
		e := x.discovery.find(n.PortRef(max(num, at.Port)))
		if !e.valid() {
			break
		}
		request := exchange{e.led(x.Verb == LEDOn), new([mad.DataSize]byte)}
		lit := fmt.Stringer(n.Ref())
		if at.Port > 0 && x.model.Dialect == mad.OmniPath { // where each port has its own
			lit = n.PortRef(at.Port)
		}
		x.tell(e.device, request, dispatch.Repair, x.saying("%v has its %s", lit, strings.Replace(string(x.Verb), "led", "LED", 1)))
		return nil
	}
	return fmt.Errorf("%v is out of reach", n.Ref())
}

// sweepNow does at once what the audit does slowly: it reads every device back, and restores what drifted.
func (x *execution) sweepNow() error {
	x.log(events.Port{})
	d, before := x.discovery, x.dispatcher.Stats().Sent
	x.sweep()
	for _, e := range sortedEnds(d.blocked) {
		d.probe(e)
	}
	for _, dev := range d.sorted() {
		if d.reread(dev, dispatch.Bulk); dev.isSwitch() {
			d.inspect(dev, auditRoutes{0, blocks(int(mad.MaxUnicastLID))}, dispatch.Bulk)
		}
	}
	x.whenIdle(time.Millisecond, x.finishing(func() string {
		c := x.model.Census()
		return fmt.Sprintf("swept %d switches and %d adapters with %d SMPs", c.Switches, c.Adapters, x.dispatcher.Stats().Sent-before)
	}))
	return nil
}

// whenIdle looks ever less often, and gives up on a fabric that does not come to rest.
func (m *Manager) whenIdle(waited time.Duration, done func(error)) {
	const patience, closeness = 10 * time.Minute, 16
	switch {
	case m.Idle():
		done(nil)
	case waited > patience || m.stopped:
		done(errors.New("the fabric has not come to rest: see `weft events`"))
	default:
		m.loop.After(waited/closeness, func() { m.whenIdle(waited+waited/closeness, done) })
	}
}

func (x *execution) rebalance() error {
	x.log(events.Port{})
	before := x.model.Manager.Routes
	x.routes.intent.Rebalance = true
	x.routes.update(x.finishing(func() string {
		if plan := x.model.Manager.Routes; plan != before {
			return plan.String()
		}
		return "the routes are as balanced as they can be"
	}))
	return nil
}
