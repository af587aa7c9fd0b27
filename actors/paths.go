package actors

import (
	"time"

	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// suspectAfter is how long a switch that lost a link may take to answer before its other links are looked at.
const suspectAfter = 5 * time.Millisecond

// paths is discovery's knowledge of directed routes.
type paths struct {
	outdated bool      // switches' cables changed since routes were last found
	suspects deviceSet // switches that lost a link, and have not answered since
	mending  bool      // a search is queued
	search   uint32    // numbers the searches, to mark devices by
}

// mendSoon finds new routes once the news that is already here has been read.
func (d *discovery) mendSoon() {
	if d.outdated = true; !d.mending {
		d.mending = true
		d.loop.Soon(func() { d.mending = false; d.mend() })
	}
}

// mend gives every switch a shortest directed route, and removes those that
// have none. Adapters are reached through their switches, so they follow.
func (d *discovery) mend() {
	if !d.outdated || !d.current() || !d.root.valid() {
		return
	}
	d.search++
	reached := d.traverse(func(to *device, by end) {
		agent := to.agent(0)
		agent.Via, agent.Port = by.device.agent(by.num), by.num
	})
	if reached < len(d.forwarders) {
		for _, sw := range d.switches() {
			if sw.visited != d.search {
				d.removeSwitch(sw)
			}
		}
	}
	d.outdated = false
	d.dispatcher.Redirect()
	d.routes.resume()
}

// traverse goes through the switches breadth first, and counts them. It takes a
// cable that is in doubt only when no other leads on.
func (d *discovery) traverse(visit func(to *device, by end)) (switches int) {
	var queue []*device
	var doubtful []end
	cross := func(by end) {
		if to := by.peer().device; to.visited != d.search {
			to.visited, queue = d.search, append(queue, to)
			visit(to, by)
		}
	}
	if d.root.device.isSwitch() {
		d.root.device.visited, queue = d.search, append(queue, d.root.device)
	} else if peer := d.root.peer(); peer.valid() && peer.device.isSwitch() {
		cross(d.root)
	}
	for switches < len(queue) || len(doubtful) > 0 {
		if switches == len(queue) {
			cross(doubtful[0])
			doubtful = doubtful[1:]
			continue
		}
		sw := queue[switches]
		switches++
		_, suspected := d.suspects[sw]
		for e := range sw.cabled() {
			switch to := e.peer().device; {
			case to.visited == d.search || !to.isSwitch():
			case suspected || e.socket().shunned || d.drained(e):
				doubtful = append(doubtful, e)
			default:
				cross(e)
			}
		}
	}
	return switches
}

func (d *discovery) drained(e end) bool {
	at := d.locate(e)
	return at.Valid() && d.model.Drained(at)
}

// upstream is the port by which the directed route to a device leaves the node before it.
func (d *discovery) upstream(e end) end {
	if agent := e.device.agent(e.num); agent != nil && agent.Via != nil {
		for own := range e.device.cabled() {
			if peer := own.peer(); peer.num == agent.Port && peer.device.agent(peer.num) == agent.Via {
				return peer
			}
		}
	}
	return end{}
}

// suspect follows up the far end of a lost link. If the whole switch is dead,
// its neighbours say so in a round trip, long before a request to it times out.
func (d *discovery) suspect(sw *device) {
	if _, already := d.suspects[sw]; already {
		return
	}
	d.suspects.add(sw)
	askNeighbours := func() {
		for own := range sw.cabled() {
			if d.current() && d.explorable(own.peer()) {
				d.peek(own.peer())
			}
		}
	}
	timer := d.loop.After(suspectAfter, askNeighbours)
	d.loop.Soon(func() { // after its route is mended
		d.ask(&dispatch.Request{Device: sw.agent(0), Attribute: mad.AttrNodeInfo}, false, func(_ []byte, err error) {
			if err != nil && timer.Pending() {
				askNeighbours()
			}
			if timer.Stop(); err == nil {
				delete(d.suspects, sw)
				d.routes.resume()
			}
		})
	})
}

// peek reads a port without waiting for its actor, to learn only whether its link has fallen.
func (d *discovery) peek(e end) {
	s := e.socket()
	if s.peeking || e.device.gone {
		return
	}
	s.peeking = true
	peer, before := e.peer(), e.state()
	r := &dispatch.Request{Device: e.device.agent(e.num), Attribute: mad.AttrPortInfo, Modifier: e.portInfo().modifier}
	d.ask(r, true, func(data []byte, err error) {
		switch s.peeking = false; {
		case e.device.gone:
		case err != nil:
			d.failed(e.device, &smpError{e.num, r.Attribute, r.Modifier, err})
		case e.device.dialect().decodePort(data).State < before && e.peer() == peer:
			d.cut(e)
			d.inspect(e.device, readPorts{e.num}, dispatch.Repair)
		}
	})
}
