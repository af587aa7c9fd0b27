package sim

import (
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/transport/mad"
)

// ErrMulticastLoop reports a multicast packet that would circle for ever.
var ErrMulticastLoop = errors.New("the multicast tables have a loop")

// Multicast sends a data packet from an end port along the switches' multicast
// tables, and counts the copies that reach each end port, by port GUID. It
// travels on SL 0 and in the partition that comes first in the sender's table.
func (f *Fabric) Multicast(node mad.GUID, num uint8, mlid mad.LID) (copies map[mad.GUID]int, err error) {
	from, err := f.port(node, num)
	if err != nil {
		return nil, err
	}
	if mlid < mad.MinMulticastLID || mlid > mad.MaxMulticastLID {
		return nil, fmt.Errorf("0x%x is not a multicast LID", mlid)
	}
	from = from.end()
	w := flood{fabric: f, copies: map[mad.GUID]int{}, onPath: map[*port]bool{}}
	w.packet.source, w.packet.destination = from.info.LID, mlid
	if len(from.pkeys) > 0 {
		w.packet.pkey = from.pkeys[0]
	}
	if from.node.isSwitch() {
		err = w.replicate(from)
	} else {
		err = w.leave(from, from)
	}
	return w.copies, err
}

// flood follows the copies of one multicast packet, depth first.
type flood struct {
	fabric *Fabric
	packet packet
	copies map[mad.GUID]int
	onPath map[*port]bool // the ports that the present copy came in by
}

func (w *flood) leave(in, out *port) error {
	w.packet.in = in
	switch {
	case out.num == 0:
		w.copies[out.guid]++
	case w.fabric.cross(&w.packet, out.num) != nil:
	case out.peer.isEnd():
		w.copies[out.peer.guid]++
	default:
		return w.replicate(out.peer)
	}
	return nil
}

func (w *flood) replicate(in *port) error {
	if w.onPath[in] {
		return fmt.Errorf("%w: LID 0x%x comes back to %v", ErrMulticastLoop, w.packet.destination, in.ref())
	}
	w.onPath[in] = true
	defer delete(w.onPath, in)
	for i := range in.node.ports {
		if out := &in.node.ports[i]; out != in && in.node.replicates(w.packet.destination, out.num) {
			if err := w.leave(in, out); err != nil {
				return err
			}
		}
	}
	return nil
}
