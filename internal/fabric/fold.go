package fabric

import (
	"fmt"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// Apply folds one event into the model. An event that contradicts the model gives an error.
func (f *Fabric) Apply(e events.Event) error {
	f.Time = e.Time
	if err := f.Add(e.Body); err != nil {
		return fmt.Errorf("event %d (%s): %w", e.Seq, e.Body.Kind(), err)
	}
	f.Position = e.Position
	return nil
}

// Add folds in a body that has no place in a log, as file readers do.
func (f *Fabric) Add(body events.Body) error {
	switch e := body.(type) {
	case *events.NodeFound:
		return f.addNode(e)
	case *events.NodeChanged:
		return f.onNode(e.Node, func(n *Node) error {
			n.Name, n.description, n.SystemGUID = e.Node.Name, e.Description, e.SystemGUID
			return nil
		})
	case *events.NodeLost:
		return f.onNode(e.Node, f.removeNode)
	case *events.PortDescribed:
		return f.describePort(e)
	case *events.PortsActivated:
		return f.activate(e)
	case *events.LinkUp:
		return f.link(e)
	case *events.LinkDown:
		return f.unlink(e)
	case *events.LIDAssigned:
		return f.assign(e)
	case *events.LIDReleased:
		f.setLease(e.PortGUID, Lease{})
	case *events.RoutesWritten:
		return f.route(e.Routes)
	case *events.RoutesFound:
		return f.route(e.Routes)
	case *events.PortGroupsHeld:
		return f.holdPortGroups(e.PortGroups)
	case *events.HoldPlaced:
		editMap(f, &f.holds)[keyOf(e.Port, string(e.Action))] = e.Hold
		f.markDrained(e.Port)
	case *events.HoldLifted:
		delete(editMap(f, &f.holds), keyOf(e.Port, string(e.Action)))
		f.markDrained(e.Port)
	case *events.ProblemRaised:
		editMap(f, &f.problems)[keyOf(e.Port, e.Cause)] = e.Problem
	case *events.ProblemCleared:
		delete(editMap(f, &f.problems), keyOf(e.Port, e.Cause))
	default:
		f.Manager.add(body)
		return f.register(body)
	}
	return nil
}

func (m *Manager) add(body events.Body) {
	switch e := body.(type) {
	case *events.ManagerStarted:
		*m = Manager{Started: e, Routes: m.Routes, Policy: m.Policy, Lanes: m.Lanes}
	case *events.RoleChanged:
		if m.Role = e; e.State != mad.SMMaster {
			m.Claimed, m.Up = nil, nil
		}
	case *events.PolicyApplied:
		// A repaired log may lack a part, and half a policy is none.
		if e.Parts == 0 || e.Parts == len(m.parts) {
			m.Policy = e.Join(m.parts[:e.Parts])
		}
		m.parts = nil
	case *events.PolicyPart:
		if e.Index == 0 || e.Index == len(m.parts) {
			m.parts = append(m.parts[:e.Index:e.Index], e)
		}
	case *events.SubnetClaimed:
		m.Claimed = e
	case *events.ObserverReported:
		m.Observer = e
	case *events.SubnetUp:
		m.Up = e
	case *events.ManagerStopped:
		m.Stopped = e
	case *events.RoutesPlanned:
		m.Routes = e
	case *events.LanesAssigned:
		if m.Lanes = e; e.Lanes == 0 {
			m.Lanes = nil
		}
	}
}

// Find locates a port that an event names.
func (f *Fabric) Find(p events.Port) (End, error) {
	n := f.ByGUID(p.GUID)
	if n == nil {
		return End{}, fmt.Errorf("%v is not in the fabric", p.Node)
	}
	if p.Num > n.NumPorts || p.Num == 0 && !n.IsSwitch() {
		return End{}, fmt.Errorf("%v has no port %d: its ports are 1 to %d", p.Node, p.Num, n.NumPorts)
	}
	return n.End(p.Num), nil
}

func (f *Fabric) onNode(ref events.Node, change func(*Node) error) error {
	n := f.ByGUID(ref.GUID)
	if n == nil {
		return fmt.Errorf("%v is not in the fabric", ref)
	}
	return change(f.editNode(n.ID))
}

func (f *Fabric) addNode(e *events.NodeFound) error {
	if other := f.ByGUID(e.Node.GUID); other != nil {
		return fmt.Errorf("%v has GUID %v, as %v does", e.Node, e.Node.GUID, other.Ref())
	}
	if e.NumPorts > mad.MaxPorts {
		return fmt.Errorf("%v has %d ports, and the most is %d", e.Node, e.NumPorts, mad.MaxPorts)
	}
	n := &Node{
		GUID: e.Node.GUID, Name: e.Node.Name, description: e.Description, Hardware: e.Hardware, Ports: make([]Port, int(e.NumPorts)+1),
		owner: f.generation, portsOwner: f.generation,
	}
	if n.IsSwitch() {
		n.exits = make([]Exit, len(n.Ports))
	}
	f.Dialect = e.Dialect
	nodes := editSlice(f, &f.nodes)
	if last := len(f.free.value) - 1; last >= 0 {
		free := editSlice(f, &f.free)
		n.ID, *free = (*free)[last], (*free)[:last]
		(*nodes)[n.ID] = n
	} else {
		n.ID, *nodes = NodeID(len(*nodes)), append(*nodes, n)
	}
	editMap(f, &f.byGUID)[n.GUID] = n.ID
	for num := range n.Ports {
		n.Ports[num].drained = f.held(n.PortRef(uint8(num)))
	}
	return nil
}

func (f *Fabric) removeNode(n *Node) error {
	for num := range n.Links() {
		return fmt.Errorf("%v still has a link", n.PortRef(num))
	}
	for num := range n.EndPorts() {
		f.withdraw(n.End(num))
	}
	(*editSlice(f, &f.nodes))[n.ID] = nil
	free := editSlice(f, &f.free)
	*free = append(*free, n.ID)
	delete(editMap(f, &f.byGUID), n.GUID)
	return nil
}

func (f *Fabric) describePort(e *events.PortDescribed) error {
	end, err := f.Find(e.Port)
	if err != nil {
		return err
	}
	if end.Port != 0 && f.Node(end.Node).IsSwitch() {
		return fmt.Errorf("%v cannot have a GUID: on a switch, only port 0 does", e.Port)
	}
	// A port without a link is checked when it gets one.
	if err := f.checkPortGUID(end, e.PortGUID); err != nil && (end.Port == 0 || f.Port(end).Peer.Valid()) {
		return err
	}
	f.changePort(end, func(p *Port) {
		p.GUID, p.Capabilities, p.PKeys, p.ManagementAllowed = e.PortGUID, e.Capabilities, f.sharePKeys(e.PKeys), e.ManagementAllowed
		if end.Port == 0 {
			p.Signal = e.Internal
		}
	})
	return nil
}

// sharePKeys gives a run of ports with equal tables one copy, which a path query then finds in the cache.
func (f *Fabric) sharePKeys(table []mad.PKey) []mad.PKey {
	if len(table) == 0 {
		return table
	}
	if !slices.Equal(table, f.lastPKeys) {
		f.lastPKeys = table
	}
	return f.lastPKeys
}

func (f *Fabric) checkPortGUID(end End, guid mad.GUID) error {
	if other := f.ByPortGUID(guid); other.Valid() && other != end {
		return fmt.Errorf("%v has port GUID %v, as %v does", f.Ref(end), guid, f.Ref(other))
	}
	return nil
}

func (f *Fabric) activate(e *events.PortsActivated) error {
	return f.onNode(e.Node, func(n *Node) error {
		for _, num := range e.Ports {
			if num < 0 || num >= len(n.Ports) || num == 0 && !n.IsSwitch() {
				return fmt.Errorf("%v has no port %d", e.Node, num)
			}
			if num != 0 && !n.Ports[num].Peer.Valid() {
				return fmt.Errorf("%v has no link, so it cannot be active", n.PortRef(uint8(num)))
			}
		}
		for _, num := range e.Ports {
			f.changePort(n.End(uint8(num)), func(p *Port) { p.Active = true })
		}
		return nil
	})
}

func (f *Fabric) ends(link events.OnLink) (a, b End, err error) {
	if a, err = f.Find(link.A); err == nil {
		b, err = f.Find(link.B)
	}
	return a, b, err
}

func (f *Fabric) link(e *events.LinkUp) error {
	a, b, err := f.ends(e.OnLink)
	if err != nil {
		return err
	}
	if a == b || a.Port == 0 || b.Port == 0 {
		return fmt.Errorf("no cable can join %v and %v", e.A, e.B)
	}
	for _, end := range [...]End{a, b} {
		p := f.Port(end)
		if p.Peer.Valid() {
			return fmt.Errorf("%v is already linked to %v", f.Ref(end), f.Ref(p.Peer))
		}
		if err := f.checkPortGUID(end, p.GUID); err != nil {
			return err
		}
	}
	if guid := f.Port(a).GUID; guid != 0 && guid == f.Port(b).GUID {
		return fmt.Errorf("%v has port GUID %v, as %v does", e.A, guid, e.B)
	}
	f.changePort(a, func(p *Port) { p.Peer, p.Signal, p.Widest = b, e.Signal, e.Widest })
	f.changePort(b, func(p *Port) { p.Peer, p.Signal, p.Widest = a, e.Signal, e.Widest })
	return nil
}

func (f *Fabric) unlink(e *events.LinkDown) error {
	a, b, err := f.ends(e.OnLink)
	if err != nil {
		return err
	}
	if f.Port(a).Peer != b {
		return fmt.Errorf("%v is not linked to %v", e.A, e.B)
	}
	for _, end := range [...]End{a, b} {
		f.changePort(end, func(p *Port) { p.Peer, p.Signal, p.Widest, p.Active = End{}, events.Signal{}, 0, false })
	}
	return nil
}

// changePort edits a port, and keeps the indexes of end ports in step.
func (f *Fabric) changePort(end End, change func(*Port)) {
	p, n := f.editPort(end), f.Node(end.Node)
	next := *p
	if change(&next); n.IsSwitch() {
		n.exits[end.Port] = next.Exit()
	}
	was, is := n.isEndPort(int(end.Port), p), n.isEndPort(int(end.Port), &next)
	if was && is && next.GUID == p.GUID {
		*p = next
		return
	}
	if was {
		f.withdraw(end)
	}
	if change(p); is {
		editMap(f, &f.byPortGUID)[p.GUID] = end
		f.setMissing(p.GUID, time.Time{})
		f.address(end, f.leases.value[p.GUID])
	}
}

// withdraw takes an end port out of the fabric. Its lease waits for it.
func (f *Fabric) withdraw(end End) {
	guid := f.Port(end).GUID
	f.address(end, Lease{})
	f.setMissing(guid, f.Time)
	delete(editMap(f, &f.byPortGUID), guid)
}

func (f *Fabric) setMissing(port mad.GUID, since time.Time) {
	if lease, ok := f.Lease(port); ok {
		lease.MissingSince = since
		editMap(f, &f.leases)[port] = lease
	}
}

// address gives an end port the LIDs of a lease, in place of those it had.
func (f *Fabric) address(end End, lease Lease) {
	p := f.editPort(end)
	index(f, &f.byLID, p.LID, p.LMC, End{})
	p.LID, p.LMC = lease.LID, lease.LMC
	index(f, &f.byLID, p.LID, p.LMC, end)
}

// index files an owner under each LID of a block.
func index[Owner any](f *Fabric, s *shared[[]Owner], first mad.LID, lmc mad.LMC, owner Owner) {
	if first == 0 {
		return
	}
	byLID, limit := editSlice(f, s), first+lmc.Count()
	*byLID = append(*byLID, make([]Owner, max(int(limit)-len(*byLID), 0))...)
	for lid := first; lid < limit; lid++ {
		(*byLID)[lid] = owner
	}
}

func (f *Fabric) assign(e *events.LIDAssigned) error {
	limit := e.LID + e.LMC.Count()
	if e.LMC > mad.MaxLMC || !e.LID.IsUnicast() || !(limit - 1).IsUnicast() {
		return fmt.Errorf("%v cannot have LID %d with LMC %d: LIDs run from 1 to %d", e.Port, e.LID, e.LMC, mad.MaxUnicastLID)
	}
	for lid := e.LID; lid < limit && int(lid) < len(f.leased.value); lid++ {
		if other := f.leased.value[lid]; other != 0 && other != e.PortGUID {
			return fmt.Errorf("%v has LID %d, as %v does", e.Port, lid, f.leases.value[other].Port)
		}
	}
	f.setLease(e.PortGUID, Lease{e.Port, e.LID, e.LMC, e.MissingSince})
	return nil
}

// setLease replaces a port's lease. The zero Lease is none.
func (f *Fabric) setLease(port mad.GUID, lease Lease) {
	leases := editMap(f, &f.leases)
	index(f, &f.leased, leases[port].LID, leases[port].LMC, 0)
	index(f, &f.leased, lease.LID, lease.LMC, port)
	if leases[port] = lease; lease.LID == 0 {
		delete(leases, port)
	}
	if end := f.ByPortGUID(port); end.Valid() {
		f.address(end, lease)
	}
}

func (f *Fabric) route(r events.Routes) error {
	return f.onTable(r, func(n *Node) {
		if !f.tableless {
			f.lay(r, &n.LFT, &n.tableOwner)
		}
	})
}

// onTable edits the switch that r names, if r fits in a table.
func (f *Fabric) onTable(r events.Routes, edit func(*Node)) error {
	if r.Size < 0 || r.Size > int(mad.MaxUnicastLID)+1 {
		return fmt.Errorf("the table of %v cannot have %d entries", r.Node, r.Size)
	}
	for _, run := range r.Runs {
		if int(run.First)+len(run.Ports) > r.Size {
			return fmt.Errorf("routes from LID %d overrun the table of %v, which has %d entries", run.First, r.Node, r.Size)
		}
	}
	return f.onNode(r.Node, func(n *Node) error {
		edit(n)
		return nil
	})
}

func (f *Fabric) lay(r events.Routes, table *Table, owner *generation) {
	if len(r.Runs) == 1 && len(r.Runs[0].Ports) == r.Size {
		// Events never change, so a whole table needs no copy.
		*table, *owner = r.Runs[0].Ports, nil
		return
	}
	if len(*table) != r.Size || *owner != f.generation && len(r.Runs) > 0 {
		*table, *owner = table.Resized(r.Size), f.generation
	}
	for _, run := range r.Runs {
		copy((*table)[run.First:], run.Ports)
	}
}

func (f *Fabric) markDrained(p events.Port) {
	if n := f.ByGUID(p.GUID); n != nil && p.Num <= n.NumPorts {
		f.editPort(n.End(p.Num)).drained = f.held(p)
	}
}

// held counts a port that is to be disabled as drained, so that traffic leaves it first.
func (f *Fabric) held(p events.Port) bool {
	_, drained := f.Hold(p, events.Drain)
	_, disabled := f.Hold(p, events.Disable)
	_, quarantined := f.Hold(p, events.Quarantine)
	return drained || disabled || quarantined
}
