package sim

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// What CheckLoops finds, besides ErrMulticastLoop, from the worst on.
var (
	ErrForwardingLoop  = errors.New("the linear tables have a loop")
	ErrCreditLoop      = errors.New("unicast on one lane has a credit loop")
	ErrMixedCreditLoop = errors.New("multicast and unicast on one lane have a credit loop")
)

// CheckLoops follows all that the Active hosts within c's reach can send to each other, by every choice that
// adaptive routing has and by every multicast entry. Packets may be lost. It is quick enough to follow every write.
func (c *Port) CheckLoops() error {
	var hosts []*port
	s, top := search{marks: make([]int, c.fabric.ports), turns: make([]fabric.PortSet, c.fabric.ports)}, mad.LID(0)
	for _, n := range c.reach() {
		top = max(top, n.switchInfo.MulticastFDBTop)
		n.eachPort(func(p *port) {
			if p.isEnd() && p.passesData() {
				hosts = append(hosts, p)
			}
		})
	}
	for _, to := range hosts {
		for lid := to.info.LID; to.hasLID(lid); lid++ {
			if at := s.circle(hosts, func(in *port) fabric.PortSet { return in.node.choices(lid) }); at != nil {
				return fmt.Errorf("%w: LID %d comes back to %v", ErrForwardingLoop, lid, at.ref())
			}
		}
	}
	waits := func(in *port) fabric.PortSet { return s.turns[in.index] }
	deadlock := s.circle(hosts, waits)
	for mlid := mad.MinMulticastLID; mlid <= top; mlid++ {
		if at := s.circle(hosts, func(in *port) fabric.PortSet { return in.copies(mlid) }); at != nil {
			return fmt.Errorf("%w: LID %#x comes back to %v", ErrMulticastLoop, mlid, at.ref())
		}
	}
	if deadlock != nil {
		return fmt.Errorf("%w, through %v", ErrCreditLoop, deadlock.ref())
	}
	if at := s.circle(hosts, waits); at != nil {
		return fmt.Errorf("%w, through %v", ErrMixedCreditLoop, at.ref())
	}
	return nil
}

func (p *port) passesData() bool {
	return p.peer != nil && p.info.State == mad.PortActive && p.peer.info.State == mad.PortActive
}

func (n *node) choices(lid mad.LID) (ports fabric.PortSet) {
	if n.stl == nil || !n.stl.AdaptiveRouting.Enable {
		return ports.With(n.route(lid))
	}
	for _, num := range n.exits(lid) {
		ports = ports.With(num)
	}
	return ports
}

// copies is the ports by which a multicast packet that came in by p goes on to other switches.
func (p *port) copies(mlid mad.LID) (ports fabric.PortSet) {
	p.node.eachPort(func(out *port) {
		if out != p && out.peer != nil && !out.peer.isEnd() && p.node.replicates(mlid, out.num) {
			ports = ports.With(out.num)
		}
	})
	return ports
}

// search goes depth first through the ports by which packets enter switches.
type search struct {
	pass  int
	marks []int            // by port: pass once it is done with, and -pass while it is on the present path
	turns []fabric.PortSet // by port: where packets that came in by it went on, in any pass
}

// circle returns a port to which packets from the hosts can come back, if there is one.
func (s *search) circle(hosts []*port, onward func(in *port) fabric.PortSet) *port {
	s.pass++
	for _, host := range hosts {
		if at := s.leave(host, onward); at != nil {
			return at
		}
	}
	return nil
}

func (s *search) leave(out *port, onward func(in *port) fabric.PortSet) *port {
	in := out.peer
	switch {
	case !out.passesData() || in.isEnd() || s.marks[in.index] == s.pass:
		return nil
	case s.marks[in.index] == -s.pass:
		return in
	}
	next := onward(in)
	s.marks[in.index], s.turns[in.index] = -s.pass, s.turns[in.index].Union(next)
	for num := uint8(1); num <= in.node.NumPorts; num++ {
		if next.Has(num) {
			if at := s.leave(&in.node.ports[num], onward); at != nil {
				return at
			}
		}
	}
	s.marks[in.index] = s.pass
	return nil
}
