package multicast

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// readAhead is how many blocks one job reads for no other reason than that they are unknown.
const readAhead = 4

// table is the state of one switch's table.
type table struct {
	last   mad.LID // the highest MLID that it has room for
	known  int     // the blocks before this are as the model says
	live   int     // the switch forwards by the blocks before this
	hasTop bool
	top    mad.LID
	job    *Job // under way

	audited, toAudit int // the blocks from the one up to the other are yet to be read back
}

// serves reports whether the switch is known to forward mlid by the model's entry.
func (t *table) serves(mlid mad.LID) bool {
	return mad.MFTBlockOf(mlid) < t.known && (!t.hasTop || t.top < noTop || mlid <= t.top)
}

// Past is what the manager can tell of a table without reading it.
type Past int

// The pasts.
const (
	Unknown  Past = iota // another manager may have written it
	AsLogged             // what the switch forwards by is as the model says
	Blank                // the switch has not been set up since it was reset
)

// Found is how a switch is when the manager meets it.
type Found struct {
	Past Past

	// HasTop says that the switch forwards no MLID above Top, unless that is zero.
	HasTop bool
	Top    mad.LID
}

// noTop is the MulticastFDBTop of a switch that forwards no MLID.
const noTop = mad.MinMulticastLID - 1

// Meet adds a switch, or starts afresh with one. It returns the event to record, or nil.
func (p *Planner) Meet(n *fabric.Node, found Found) events.Body {
	p.Forget(n.GUID)
	t := &table{last: min(noTop+mad.LID(n.MulticastFDBCap), mad.MaxMulticastLID), hasTop: found.HasTop, top: found.Top}
	if t.live = blocksTo(t.last); t.hasTop && t.top >= noTop {
		t.live = blocksTo(min(t.top, t.last))
	}
	t.known = [...]int{Unknown: 0, AsLogged: t.live, Blank: blocksTo(t.last)}[found.Past]
	if p.switches[n.GUID] = t; t.known < t.live {
		p.unread[n.GUID] = t
	}
	for mlid, tree := range p.trees {
		if tree.wanted[n.GUID].all > 0 {
			p.touch(mlid)
		}
	}
	entries := fabric.MFT{}
	for mlid, ports := range n.MFT {
		if entries[mlid] = ports; found.Past == Blank {
			entries[mlid] = fabric.PortSet{}
		}
	}
	return p.learn(n, entries, false)
}

func blocksTo(top mad.LID) int { return mad.Blocks(int(top-noTop), mad.MFTBlockSize) }

// Forget drops a switch that left the fabric.
func (p *Planner) Forget(sw mad.GUID) {
	if p.switches[sw] == nil {
		return
	}
	delete(p.switches, sw)
	delete(p.unread, sw)
	delete(p.audits, sw)
	for mlid, t := range p.trees {
		if _, ok := t.held[sw]; ok {
			delete(p.touch(mlid).held, sw)
		}
	}
}

// Audit has the blocks that groups use read back from a switch, and returns their number. A write that was meant
// for another switch lands here if a cable moves under it, and a second master may have written too.
func (p *Planner) Audit(sw mad.GUID) int {
	t, highest := p.switches[sw], noTop
	if t == nil {
		return 0
	}
	for mlid := range p.trees {
		highest = max(highest, mlid)
	}
	if t.audited, t.toAudit = 0, min(blocksTo(highest), t.known, t.live); t.toAudit > 0 {
		p.audits[sw] = t
	} else {
		delete(p.audits, sw)
	}
	return t.toAudit
}

// TopMoved reports whether a switch's MulticastFDBTop is not where it was found or put.
func (p *Planner) TopMoved(sw mad.GUID, top mad.LID) bool {
	t := p.switches[sw]
	return t != nil && t.hasTop && t.job == nil && t.top != top
}

// Job is work for one switch: reads or writes, and then perhaps a new top.
type Job struct {
	Switch mad.GUID
	Write  bool
	Blocks []Block // if they are to be read, the caller fills in their masks
	Top    mad.LID // zero to leave it
	Urgent bool    // members are waiting

	entries fabric.MFT // of a write
	known   int        // after a read
	audit   bool       // it reads blocks that are known already
}

// Block is one position of one block.
type Block struct {
	Number, Position int
	Masks            mad.MFTBlock
}

// Settled reports whether every switch is known to hold what it should.
func (p *Planner) Settled() bool { return len(p.dirty) == 0 && len(p.unread) == 0 }

// Plan returns the jobs that may start now, in order of GUID. A switch gets no
// other job until this one is finished, so holding a failed job back rests its switch.
func (p *Planner) Plan(f *fabric.Fabric) []*Job {
	jobs := map[mad.GUID]*Job{}
	job := func(sw mad.GUID) *Job {
		if jobs[sw] == nil {
			jobs[sw] = &Job{Switch: sw, entries: fabric.MFT{}}
		}
		return jobs[sw]
	}
	for mlid, t := range p.dirty {
		if p.planTree(f, mlid, t, job) {
			if delete(p.dirty, mlid); len(t.members)+len(t.held) == 0 {
				delete(p.trees, mlid)
			}
		}
	}
	for sw, t := range p.unread {
		if jobs[sw] == nil && t.job == nil {
			job(sw).known = min(t.known+readAhead, t.live)
		}
	}
	for sw, t := range p.audits {
		if jobs[sw] == nil && t.job == nil {
			j := job(sw)
			j.known, j.audit = min(t.audited+readAhead, t.toAudit), true
		}
	}
	sorted := slices.SortedFunc(maps.Values(jobs), func(a, b *Job) int { return cmp.Compare(a.Switch, b.Switch) })
	for _, j := range sorted {
		p.begin(f.ByGUID(j.Switch), j)
	}
	return sorted
}

// planTree asks for what brings switches closer to a tree, and reports whether they hold it already.
func (p *Planner) planTree(f *fabric.Fabric, mlid mad.LID, t *tree, job func(mad.GUID) *Job) (held bool) {
	if t.wanted == nil {
		p.shape(t)
	}
	block, graft, held := mad.MFTBlockOf(mlid), p.mayGraft(f, mlid, t), true
	consider := func(sw mad.GUID) {
		b, e, table := t.wanted[sw], t.held[sw], p.switches[sw]
		target := b.ports()
		if table == nil || mlid > table.last || e == (entry{target, target}) && (target.Empty() || table.serves(mlid)) {
			return
		}
		if held = false; !graft {
			target = target.Without(b.links.Without(e.least))
		}
		for _, port := range target.Ports() {
			// A switch may come back with fewer ports than the spanning tree knows.
			if n := f.ByGUID(sw); n != nil && port > int(n.NumPorts) {
				target = setting(target, uint8(port), false)
			}
		}
		switch {
		case table.job != nil:
		case block >= table.known:
			j := job(sw)
			j.known, j.Urgent = max(j.known, block+1), true
		case e != entry{target, target} || !table.serves(mlid):
			j := job(sw)
			j.entries[mlid], j.Urgent = target, true
		}
	}
	for sw := range t.wanted {
		consider(sw)
	}
	for sw := range t.held {
		if t.wanted[sw].all == 0 {
			consider(sw)
		}
	}
	return held
}

// mayGraft reports whether all that a tree's packets can reach is known to forward them only over wanted links.
func (p *Planner) mayGraft(f *fabric.Fabric, mlid mad.LID, t *tree) bool {
	block := mad.MFTBlockOf(mlid)
	for sw, b := range t.wanted {
		table := p.switches[sw]
		if b.ports().Empty() {
			continue // nothing will be sent to it
		}
		if table == nil || block >= table.known && mlid <= table.last {
			return false
		}
		n := f.ByGUID(sw)
		for _, port := range t.held[sw].most.Without(b.ports()).Ports() {
			// A link that is down may be back at any moment.
			if peer := f.Node(n.Ports[port].Peer.Node); peer == nil || peer.IsSwitch() {
				return false
			}
		}
	}
	return true
}

// begin turns what a job is for into blocks.
func (p *Planner) begin(n *fabric.Node, j *Job) {
	t := p.switches[j.Switch]
	t.job = j
	if t.hasTop && t.top < noTop && t.known < t.live {
		// Lowering the top puts the whole table out of use at one stroke, with no need to read it.
		*j = Job{Switch: j.Switch, Write: true, Top: noTop, Urgent: j.Urgent}
		return
	}
	if j.Write = j.known == 0; !j.Write {
		first := t.known
		if j.audit {
			if first, t.audited = t.audited, j.known; t.audited == t.toAudit {
				delete(p.audits, j.Switch)
			}
		}
		for number := first; number < j.known; number++ {
			for position := range n.MFTPositions() {
				j.Blocks = append(j.Blocks, Block{Number: number, Position: position})
			}
		}
		return
	}
	differ := map[int]fabric.PortSet{} // by block
	for mlid, target := range j.entries {
		held, number := p.trees[mlid].held, mad.MFTBlockOf(mlid)
		e := entry{held[j.Switch].least, held[j.Switch].most.Union(target)}
		e.least = e.least.Without(e.least.Without(target))
		store(held, j.Switch, e)
		differ[number] = differ[number].Union(e.most.Without(e.least))
		if t.hasTop && mlid > t.top {
			j.Top = max(j.Top, min(mad.MFTFirst(number+1)-1, t.last))
		}
	}
	after := fabric.MFT{}
	maps.Copy(after, n.MFT)
	maps.Copy(after, j.entries)
	for _, number := range slices.Sorted(maps.Keys(differ)) {
		for position := range n.MFTPositions() {
			// An Omni-Path SMP cannot write part of a mask.
			if differ[number].Mask(position) != 0 || n.Dialect == mad.OmniPath && !differ[number].Empty() {
				j.Blocks = append(j.Blocks, Block{number, position, after.Block(number, position)})
			}
		}
	}
}

// Finish takes the outcome of a job, and returns the event to record, or nil.
func (p *Planner) Finish(f *fabric.Fabric, j *Job, done bool) events.Body {
	t := p.switches[j.Switch]
	if t == nil || t.job != j {
		return nil
	}
	if t.job = nil; !done {
		return nil
	}
	n := f.ByGUID(j.Switch)
	if j.Top != 0 {
		t.top, t.live = j.Top, blocksTo(j.Top)
	}
	if !j.Write {
		j.entries, t.known = j.read(n), max(t.known, j.known)
	}
	if t.known >= t.live {
		delete(p.unread, j.Switch)
	}
	return p.learn(n, j.entries, j.Write)
}

// learn takes note of what a switch holds, and returns the event that tells the model, or nil.
func (p *Planner) learn(n *fabric.Node, entries fabric.MFT, written bool) events.Body {
	change := events.MulticastRoutes{OnNode: events.OnNode{Node: n.Ref()}}
	for _, mlid := range slices.Sorted(maps.Keys(entries)) {
		ports := entries[mlid]
		if store(p.touch(mlid).held, n.GUID, entry{ports, ports}); ports != n.MFT[mlid] {
			change.Entries = append(change.Entries, events.MulticastEntry{MLID: mlid, Ports: ports.Ports()})
		}
	}
	switch {
	case change.Entries == nil:
		return nil
	case written:
		return &events.MulticastWritten{MulticastRoutes: change}
	}
	return &events.MulticastFound{MulticastRoutes: change}
}

// read lists the entries in which what a job read differs from the model.
func (j *Job) read(n *fabric.Node) fabric.MFT {
	var exist fabric.PortSet
	for port := range n.Ports {
		exist = exist.With(uint8(port))
	}
	found := fabric.MFT{}
	for _, b := range j.Blocks {
		for i, mask := range b.Masks {
			mlid := mad.MFTFirst(b.Number) + mad.LID(i)
			found[mlid] = found[mlid].WithMask(b.Position, mask&exist.Mask(b.Position))
		}
	}
	maps.DeleteFunc(found, func(mlid mad.LID, ports fabric.PortSet) bool { return ports == n.MFT[mlid] })
	return found
}
