package actors

import (
	"errors"

	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// readTogether is how an Omni-Path node is read: as many ports as fit in a GMP, first their data and then their errors.
func (r *reader) readTogether() {
	count := 1 // each port of an HFI has its own agent
	if r.node.IsSwitch() {
		count = (mad.MaxSize - mad.HeaderSize - mad.PortSelectionSize) / mad.STLPortCountersSize(mad.AttrDataPortCounters, 0)
	}
	batch := make([]mad.STLPortCounters, min(count, len(r.ports)))
	r.askTogether(mad.AttrDataPortCounters, batch, func() {
		r.askTogether(mad.AttrErrorPortCounters, batch, func() {
			for i := range batch {
				r.held.Ports[r.ports[i]].Add(counters.ReadingOf(&batch[i]), r.loop.Now(), *r.config.Counters)
			}
			r.next.Read += len(batch)
			r.skip(len(batch))
		})
	})
}

// askTogether reads an attribute of the next ports into batch. If that fails, it moves on without calling then.
func (r *reader) askTogether(attribute mad.Attribute, batch []mad.STLPortCounters, then func()) {
	var selection mad.PortSelection
	for _, num := range r.ports[:len(batch)] {
		selection.Add(num)
	}
	r.dispatcher.Submit(&dispatch.Request{
		Device: r.request.Device, Priority: dispatch.Background,
		Method: mad.Get, Attribute: attribute, Modifier: mad.STLPorts(0, len(batch)), Data: sized(mad.PortSelectionSize, selection.Encode),
		Done: func(data []byte, err error) {
			_, refused := errors.AsType[mad.Status](err)
			switch {
			case r.stopped:
			case err != nil && !refused: // its other ports would be as silent
				r.next.Unread += len(r.ports)
				r.skip(len(r.ports))
			case refused || !decodeTogether(attribute, data, r.ports, batch):
				r.next.Unread += len(batch)
				r.skip(len(batch))
			default:
				then()
			}
		},
	})
}

// decodeTogether refuses an answer that is cut short or about other ports, since a counter that falls is taken for reset.
func decodeTogether(attribute mad.Attribute, data []byte, ports []uint8, batch []mad.STLPortCounters) bool {
	size := mad.STLPortCountersSize(attribute, 0)
	if len(data) < mad.PortSelectionSize+len(batch)*size {
		return false
	}
	for i := range batch {
		if batch[i].Decode(attribute, data[mad.PortSelectionSize+i*size:]); batch[i].Port != ports[i] {
			return false
		}
	}
	return true
}
