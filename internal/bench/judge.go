package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/internal/client"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/routing/verify"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/ibsim"
	"github.com/weft-fabric/weft/transport/mad"
)

// attach opens a port of the simulator for the length of use.
func (t *track) attach(use func(*loop.Loop, transport.Port) error) error { return t.attachAt("", use) }

func (t *track) attachAt(node string, use func(*loop.Loop, transport.Port) error) error {
	l := loop.New(1)
	defer l.Close()
	port, err := ibsim.Open(l, t.sim.socket(), node)
	if err != nil {
		return err
	}
	defer port.Close()
	return use(l, port)
}

// judge reads every port and table back. The manager keeps running, and what it sends meanwhile shows that it had not finished.
func (t *track) judge(ctx context.Context, r *Result) error {
	if r.PeakMB = t.manager.PeakMemory() >> 20; t.manager.Err() != nil {
		return t.manager.Err()
	}
	before := t.sim.traffic().mads
	var m *client.Map
	err := t.attach(func(l *loop.Loop, port transport.Port) (err error) {
		// No device is silent here, so a long wait for one only spares a busy machine a false fault.
		m, err = client.Discover(ctx, l, port, actors.Config{Dispatch: dispatch.Options{Window: 128, Allowance: time.Minute}})
		return err
	})
	if err != nil {
		return fmt.Errorf("reading the fabric back: %w", err)
	}
	if late := t.sim.traffic().mads - before - m.SMPs; late > 0 && t.standby == nil && !t.dawdles { // a pair never stops polling
		r.Faults = append(r.Faults, fmt.Sprintf("%d late MADs (raise --quiet)", late))
	}
	r.Faults = append(r.Faults, faults(m)...)
	if n := t.misplaced(m.Fabric); n > 0 {
		r.Faults = append(r.Faults, fmt.Sprint(n, " in the wrong partitions"))
	}
	r.Bisection, r.Rerouted = verify.Measure(m.Fabric, nil).Bisection, rerouted(t.seen, m.Fabric)
	t.seen = m.Fabric
	return nil
}

func faults(m *client.Map) (all []string) {
	count := func(n int, what string) {
		if n > 0 {
			all = append(all, fmt.Sprint(n, " ", what))
		}
	}
	bare := 0
	for n := range m.Nodes() {
		for _, p := range n.EndPorts() {
			if p.LID == 0 {
				bare++
			}
		}
	}
	routes := verify.Check(m.Fabric, verify.Options{})
	count(m.Census().Inactive, "inactive")
	count(bare, "without a LID")
	count(len(m.Faults), "faulty ports")
	count(routes.Unreachable, "unreachable")
	if len(routes.CreditLoops) > 0 {
		all = append(all, "credit loop on one lane")
	}
	return all
}

// rerouted counts the entries that lead elsewhere than they did. Those that came or went did not move any traffic.
func rerouted(before, after *fabric.Fabric) (entries int) {
	for n := range after.Nodes() {
		if old := before.ByGUID(n.GUID); old != nil {
			for lid, out := range n.LFT {
				if was := old.LFT.Out(mad.LID(lid)); was != out && was != mad.NoRoute && out != mad.NoRoute {
					entries++
				}
			}
		}
	}
	return entries
}

// askPaths times queries for random pairs of hosts, and checks the LIDs in every answer.
func (t *track) askPaths(ctx context.Context) (Result, error) {
	all, random := hosts(t.seen), rand.New(rand.NewPCG(1, 0))
	if len(all) == 0 {
		return Result{}, errNothingToSpare
	}
	pairs := make([][2]*fabric.Port, t.Paths)
	for i := range pairs {
		pairs[i] = [...]*fabric.Port{t.seen.Port(all[random.IntN(len(all))]), t.seen.Port(all[random.IntN(len(all))])}
	}
	r, wrong := Result{Step: Paths, MADs: t.Paths}, t.Paths
	err := t.attach(func(l *loop.Loop, port transport.Port) error {
		defer func(start time.Time) { r.Seconds = time.Since(start).Seconds() }(time.Now())
		return client.New(l, port, client.Options{}).Paths(ctx, len(pairs), func(i int) (from, to mad.GID) {
			return mad.NewGID(mad.DefaultPrefix, pairs[i][0].GUID), mad.NewGID(mad.DefaultPrefix, pairs[i][1].GUID)
		}, func(i int, path *mad.PathRecord) {
			if path.SLID == pairs[i][0].LID && path.DLID == pairs[i][1].LID {
				wrong--
			}
		})
	})
	if wrong > 0 {
		r.Faults = []string{fmt.Sprint(wrong, " paths wrong or missing")}
	}
	return r, err
}
