package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/transport/mad"
)

// busyCPU is the processor time after which a silent manager counts as still at work.
const busyCPU = 50 * time.Millisecond

var errNothingToSpare = errors.New("the fabric is too small for this step: leave it out of --steps")

// track is one manager's run on a simulator of its own.
type track struct {
	Options
	entrant
	run int
	dir string

	sim     simulator
	manager *rig.Process
	seen    *fabric.Fabric // after the last step
	home    mad.GUID       // the node that the manager runs on
	cut     events.Port    // by the last step that cut anything

	tenants map[mad.GUID][]mad.PKey // by port GUID

	// Once there is a pair:
	standby   *rig.Process
	homes     [2]mad.GUID // the master's node, then the standby's
	witness   mad.GUID    // a host that runs neither
	addresses []string
	secret    string
}

func (t *track) race(ctx context.Context, model *fabric.Fabric) (results []Result, err error) {
	if err := os.Mkdir(t.dir, 0o700); err != nil {
		return nil, err
	}
	if err := t.writePolicy(model); err != nil {
		return nil, err
	}
	if t.Silent {
		t.sim, err = startSilent(t.Weft, model, t.dialect())
	} else {
		// It must outlast the manager, which says goodbye to it.
		t.sim, err = startBouncing(context.WithoutCancel(ctx), t.dir, model)
	}
	if err != nil {
		return nil, err
	}
	defer t.sim.stop()
	defer t.stopManager()
	t.home, t.seen = model.Node(1).GUID, fabric.New()
	for _, step := range slices.Concat([]Step{Bringup}, t.Steps) {
		r, err := t.take(ctx, step)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", step, err)
		}
		t.Progress(t.name, t.run, r)
		results = append(results, r)
	}
	return results, nil
}

func (t *track) take(ctx context.Context, step Step) (r Result, err error) {
	unlink := func() error { return t.sim.setLink(t.cut, false) }
	relink := func() error { return t.sim.setLink(t.cut, true) }
	switch step {
	case Link, Spine, Host:
		if t.cut, err = victim(t.seen, t.home, step); err != nil {
			return r, err
		}
	}
	switch step {
	case Handover, Failover:
		return t.succeed(ctx, step)
	case Bringup, Restart:
		t.stopManager()
		return t.measure(ctx, step, func() (err error) {
			t.manager, err = t.start(ctx, t)
			return err
		})
	case Link, Spine:
		return t.measure(ctx, step, unlink)
	case Relink:
		return t.measure(ctx, step, relink)
	case Host:
		outage, err := t.measure(ctx, step, unlink)
		if err == nil {
			r, err = t.measure(ctx, step, relink)
		}
		r.Faults = append(r.Faults, outage.Faults...)
		return r, err
	}
	if r, err = t.askPaths(ctx); err == nil {
		err = t.judge(ctx, &r)
	}
	return r, err
}

func (t *track) stopManager() {
	for _, p := range [...]*rig.Process{t.standby, t.manager} {
		if p != nil {
			p.Stop()
		}
	}
}

// measure acts, waits until the wire is silent and the manager idle, and judges the fabric.
func (t *track) measure(ctx context.Context, step Step, act func() error) (Result, error) {
	first, start := t.sim.traffic().mads, time.Now()
	if err := act(); err != nil {
		return Result{}, err
	}
	quiet, starting := t.Quiet, step == Bringup || step == Restart
	if starting && t.dawdles {
		start = time.Now()
	}
	if t.Silent {
		quiet += trapInterval
	}
	sent, idleSince, used := traffic{mads: first}, start, t.manager.CPUTime()
	for polled := sent; time.Since(idleSince) < quiet || starting && sent.mads == first; {
		if time.Since(start) > t.Limit {
			return Result{}, fmt.Errorf("not finished after %v: raise --limit", t.Limit)
		}
		if err := cmp.Or(ctx.Err(), t.manager.Err()); err != nil {
			return Result{}, err
		}
		t.sim.pause(time.Since(start))
		if now := t.sim.traffic(); now != polled {
			if !t.dawdles || now.mads > polled.mads+1 || now.lastWrite != polled.lastWrite {
				sent, idleSince = now, time.Now()
			}
			polled = now
		} else if now := t.manager.CPUTime(); now > used+busyCPU {
			used, idleSince = now, time.Now()
		}
	}
	into := func(at time.Time) float64 { return max(at.Sub(start), 0).Seconds() }
	r := Result{Step: step, Seconds: into(sent.lastMAD), Written: into(sent.lastWrite), MADs: sent.mads - first}
	before := t.seen
	err := t.judge(ctx, &r)
	if err == nil && !starting && t.seen.Census().Links == before.Census().Links {
		err = fmt.Errorf("the simulator changed no link at %v", t.cut)
	}
	return r, err
}

// victim names what a step unlinks; port 0 is a whole switch. It starts from a host
// halfway through the fabric, and spares the manager's own link and switch.
func victim(f *fabric.Fabric, home mad.GUID, step Step) (events.Port, error) {
	spared := map[fabric.NodeID]bool{f.ByGUID(home).ID: true}
	for num := range f.ByGUID(home).EndPorts() {
		spared[f.Attachment(f.ByGUID(home).End(num)).Node] = true
	}
	all := hosts(f)
	for _, host := range slices.Concat(all[len(all)/2:], all[:len(all)/2]) {
		down := f.Attachment(host)
		if spared[host.Node] || !down.Valid() {
			continue
		}
		if step == Host {
			return f.Ref(down), nil
		}
		leaf := f.Node(down.Node)
		for num, p := range leaf.Links() {
			switch above := f.Node(p.Peer.Node); {
			case !above.IsSwitch() || above == leaf:
			case step == Link:
				return leaf.PortRef(num), nil
			case !spared[above.ID]:
				return above.PortRef(0), nil
			}
		}
	}
	return events.Port{}, errNothingToSpare
}

// hosts lists the ports that carry applications' traffic, in order of GUID.
func hosts(f *fabric.Fabric) (all []fabric.End) {
	for _, n := range f.Sorted() {
		for num := range n.EndPorts() {
			if n.IsHost() {
				all = append(all, n.End(num))
			}
		}
	}
	return all
}
