package actors

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// maxDevices stops a device that invents GUIDs. It is above the number of LIDs.
	maxDevices = 1 << 16

	// settleAfter is how long findings wait for a quiet moment on a restless fabric.
	settleAfter = 250 * time.Millisecond
)

// discovery keeps the graph of devices and cables in step with the hardware.
//
// It has no rounds: each port that comes up is probed at once, and each device
// found is surveyed at once. A lost link reaches the model immediately, and new
// things when discovery settles, so that their order of arrival does not matter.
type discovery struct {
	*Manager
	started    time.Time
	root       end // the manager's own port
	devices    map[mad.GUID]*device
	forwarders deviceSet        // those of them that are switches
	owners     map[mad.GUID]end // end ports, by port GUID
	changed    deviceSet        // since the last commit

	pending   int  // probes and jobs under way
	complete  bool // it has settled since it started
	expanding bool // a switch was found since the overdue timer was set
	halted    bool // it is about to start over, so nothing may be judged
	settling  bool
	wary      bool // a port was seen at two cables, so a switch may be inventing GUIDs, and each new one must give its own twice
	overdue   *loop.Timer
	ownLink   *loop.Timer // while the manager is isolated

	sightings map[end]*sighting // cables seen from one side only
	failures  []failure
	blocked   map[end]*blockage
	retry     *loop.Timer

	paths
}

func newDiscovery(m *Manager) *discovery {
	return &discovery{
		Manager: m, started: m.loop.Now(),
		devices: map[mad.GUID]*device{}, forwarders: deviceSet{}, owners: map[mad.GUID]end{}, changed: deviceSet{},
		sightings: map[end]*sighting{}, blocked: map[end]*blockage{}, paths: paths{suspects: deviceSet{}},
	}
}

// sorted lists the devices in order of GUID.
func (d *discovery) sorted() []*device {
	return slices.SortedFunc(maps.Values(d.devices), compareDevices)
}

// switches lists the switches in order of GUID.
func (d *discovery) switches() []*device {
	return slices.SortedFunc(maps.Keys(d.forwarders), compareDevices)
}

// find gives the port that the log names, if it is within reach. A switch may come back with fewer ports.
func (d *discovery) find(p events.Port) end {
	if dev := d.devices[p.GUID]; dev != nil && p.Num <= dev.info.NumPorts {
		return dev.end(p.Num)
	}
	return end{}
}

// start asks the local port who it is.
func (d *discovery) start() {
	local := d.keys.agent(nil, 0)
	d.ask(&dispatch.Request{Device: local, Attribute: mad.AttrNodeInfo}, true, func(data []byte, err error) {
		var info mad.NodeInfo
		if d.wire().Decode(&info, data); err == nil && mad.DialectOf(info.BaseVersion) > d.wire() {
			// An Omni-Path port answers this much in InfiniBand's format.
			d.dispatcher.Dialect = mad.OmniPath
			d.start()
			return
		} else if err == nil {
			err = d.plausible(info, true)
		}
		if err != nil {
			d.ownPortFailed(err)
			return
		}
		found := d.add(info)
		d.root = found.end(found.endPort(info.LocalPortNum))
		d.enter(d.root, info, local)
	})
}

// ask sends a Get on discovery's own account. Discovery does not settle until those that count are answered.
func (d *discovery) ask(r *dispatch.Request, counts bool, use func([]byte, error)) {
	r.Method, r.Priority = mad.Get, d.priority()
	if counts {
		d.begin()
	}
	r.Done = func(data []byte, err error) {
		if d.current() && !errors.Is(err, dispatch.ErrCancelled) {
			use(data, err)
		}
		if counts {
			d.finish()
		}
	}
	d.dispatcher.Submit(r)
}

// current reports whether this is still the manager's view: it starts a new one when it loses its own link.
func (d *discovery) current() bool { return d.discovery == d && !d.stopped }

func (d *discovery) priority() dispatch.Priority {
	if d.complete {
		return dispatch.Repair
	}
	return dispatch.Bulk
}

// inspect orders a job that reads a device, and commits what it finds.
func (d *discovery) inspect(dev *device, t task, priority dispatch.Priority) {
	d.begin()
	d.tell(dev, t, priority, func(err error) {
		if err == nil {
			err = d.tooSmall(dev)
		}
		if err != nil {
			d.failed(dev, err)
		} else if !dev.gone {
			d.inspected(dev, t)
		}
		d.finish()
	})
}

// tooSmall refuses a new switch that cannot route the LIDs in use, since every port above its limit would lose its routes.
func (d *discovery) tooSmall(dev *device) error {
	room, top := dev.switchInfo.LinearFDBCap, d.model.MaxLID()
	if dev.ready || !dev.isSwitch() || room > uint32(top) || d.config.Observe || d.model.ByGUID(dev.info.NodeGUID) != nil {
		return nil
	}
	return fmt.Errorf("a forwarding table of %d entries, too few for LID %d", room, top)
}

func (d *discovery) inspected(dev *device, t task) {
	switch t := t.(type) {
	case readPorts:
		for _, num := range t {
			d.consider(dev.end(num))
		}
	case survey:
		if delete(d.suspects, dev); t.all {
			dev.ready = true
		} else if !dev.tableFound && !d.config.Observe {
			return // its ports have spoken for themselves
		}
	case identify:
		dev.ready = true
	case auditRoutes, auditLanes:
		return
	}
	d.changed.add(dev)
}

// surveyChanges has a switch look for ports that changed. Requests that pile up become one.
func (d *discovery) surveyChanges(sw *device, priority dispatch.Priority) {
	if !sw.queued {
		sw.queued = true
		d.inspect(sw, survey{}, priority)
		d.probeQuarantined(sw)
	}
}

// resurvey reads all about a device, by one of its ports.
func (d *discovery) resurvey(e end, priority dispatch.Priority) {
	if e.device.isSwitch() {
		d.inspect(e.device, survey{all: true}, priority)
	} else {
		d.inspect(e.device, identify{port: e.num, again: e.seen().known}, priority)
	}
}

func (d *discovery) begin() {
	if d.pending++; d.complete && !d.overdue.Pending() {
		d.overdue = d.loop.After(settleAfter, d.settleOverdue)
	}
}

func (d *discovery) finish() {
	if d.pending--; d.pending > 0 || d.settling {
		return
	}
	// Messages that are on their way may start more work.
	d.settling = true
	d.tell(nil, nil, 0, func(error) {
		if d.settling = false; d.pending == 0 {
			d.settle()
		}
		if d.pending == 0 {
			d.dispatcher.BeginSweep()
		}
	})
}

// settleOverdue keeps constant unrest in one place from starving the others. A
// region that is still being explored may have a master of its own, so that waits.
func (d *discovery) settleOverdue() {
	if !d.expanding {
		d.settle()
	}
	if d.expanding = false; d.pending > 0 && d.current() {
		d.overdue.Stop()
		d.overdue = d.loop.After(settleAfter, d.settleOverdue)
	}
}

// settle judges what was left open and, unless that raises new questions, commits the findings.
func (d *discovery) settle() {
	if !d.current() || d.halted {
		return
	}
	before := d.pending
	d.mend()
	d.judgeFailures()
	if d.pending == before {
		d.judgeSightings()
	}
	if d.pending > 0 && before == 0 || !d.current() || d.halted {
		return
	}
	d.overdue.Stop()
	d.mend()
	d.settled()
}
