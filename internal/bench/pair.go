package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/internal/client"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	watchEvery = 5 * time.Millisecond

	// pollingMADs is more than two managers send to each other in a second.
	pollingMADs = 50
)

// pairing is how a kind of manager runs as one of two. Each has a folder and a node, and the first has the higher priority.
type pairing struct {
	command  func(t *track, i int) ([]string, error)
	roles    [2]string // what a master prints, and what a standby does
	handOver func(ctx context.Context, t *track) error
}

func (t *track) folder(i int) string { return filepath.Join(t.dir, fmt.Sprint("manager", i)) }

// node names where a manager runs. The first may be in a switch.
func (t *track) node(i int) string {
	if i == 0 {
		return ""
	}
	return t.sim.nodeName(t.homes[i])
}

func weftPair() pairing {
	return pairing{
		roles: [...]string{"SUBNET UP", "this manager is standby"},
		command: func(t *track, i int) ([]string, error) {
			config, err := rig.PeerConfig(t.folder(i), t.addresses, i, t.secret)
			return slices.Concat([]string{t.Weft, "run", "--ibsim", t.sim.socket(), "--node=" + t.node(i), "--state", t.folder(i),
				"--config", config, "--priority", fmt.Sprint(1 - i)}, t.WeftFlags), err
		},
		handOver: func(ctx context.Context, t *track) error {
			if out, err := rig.Command(ctx, t.dir, "", t.Weft, "handover", "--state", t.folder(0)).CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		},
	}
}

// openSMPair hands over in the only way that OpenSM has: the master's priority is lowered.
func openSMPair() pairing {
	config := func(t *track, i int) string { return filepath.Join(t.folder(i), "opensm.conf") }
	rank := func(t *track, i, priority int) error {
		text := fmt.Appendf(nil, "sm_priority %d\n", priority)
		if i == 1 && slices.Contains(t.Steps, Handover) {
			// A poll during the handover would have it send a trap, whose repress ibsim drops and it awaits for ever.
			text = append(text, "sminfo_polling_timeout 3600000\n"...)
		}
		return os.WriteFile(config(t, i), text, 0o600)
	}
	return pairing{
		roles: [...]string{"Entering MASTER state", "Entering STANDBY state"},
		command: func(t *track, i int) ([]string, error) {
			return slices.Concat(t.sim.launcher(t.node(i)),
				[]string{"opensm", "-F", config(t, i), "-f", filepath.Join(t.folder(i), "opensm.log")}, t.tuning()), rank(t, i, 2-i)
		},
		handOver: func(_ context.Context, t *track) error {
			return cmp.Or(rank(t, 0, 0), syscall.Kill(t.manager.PID(), syscall.SIGHUP))
		},
	}
}

// pairUp replaces the lone manager with a master and a standby, both with their default timers.
func (t *track) pairUp(ctx context.Context) (err error) {
	all := hosts(t.seen)
	if len(all) < 3 {
		return errNothingToSpare
	}
	t.stopManager()
	t.homes, t.witness = [...]mad.GUID{t.home, t.seen.Node(all[len(all)-1].Node).GUID}, t.seen.Node(all[len(all)/3].Node).GUID
	if t.addresses, err = rig.FreeAddresses(len(t.homes)); err != nil {
		return err
	}
	t.secret = rand.Text() + rand.Text()
	for i, process := range [...]**rig.Process{&t.manager, &t.standby} {
		if err := os.Mkdir(t.folder(i), 0o700); err != nil {
			return err
		}
		argv, err := t.pairing.command(t, i)
		if err != nil {
			return err
		}
		if *process, err = rig.Start(rig.Command(ctx, t.folder(i), t.sim.socket(), argv...), filepath.Join(t.folder(i), "manager.log")); err != nil {
			return err
		}
		if err := t.calm(ctx, func() bool { return strings.Contains((*process).Log(), t.pairing.roles[i]) }); err != nil {
			return err
		}
	}
	return t.judge(ctx, &Result{})
}

// calm waits until the managers are ready, and do no more than poll each other.
func (t *track) calm(ctx context.Context, ready func() bool) error {
	work := func() (mads int, used time.Duration) {
		if used = t.manager.CPUTime(); t.standby != nil {
			used += t.standby.CPUTime()
		}
		return t.sim.traffic().mads, used
	}
	for start := time.Now(); time.Since(start) < t.Limit; {
		mads, used := work()
		began := ready()
		time.Sleep(2 * t.Quiet)
		if err := cmp.Or(ctx.Err(), t.manager.Err()); err != nil {
			return err
		}
		if m, u := work(); began && float64(m-mads) < pollingMADs*max(2*t.Quiet.Seconds(), 1) && u-used < 2*busyCPU {
			return nil
		}
	}
	return fmt.Errorf("not finished after %v: raise --limit", t.Limit)
}

// succeed times a change of master, until every port names the new one and that has answered a distant host.
func (t *track) succeed(ctx context.Context, step Step) (r Result, err error) {
	if t.standby == nil {
		if err := t.pairUp(ctx); err != nil {
			return r, err
		}
	}
	before, first := t.seen, t.sim.traffic().mads
	err = t.attachAt(t.sim.nodeName(t.witness), func(l *loop.Loop, port transport.Port) error {
		ctx, cancel := context.WithTimeout(ctx, t.Limit)
		defer cancel()
		acted, start := make(chan error, 1), time.Now()
		go func() {
			if step == Failover {
				acted <- syscall.Kill(t.manager.PID(), syscall.SIGKILL)
			} else if err := t.pairing.handOver(ctx, t); err != nil {
				acted <- err
				cancel()
			} else {
				acted <- nil
			}
		}()
		err := t.watch(ctx, client.New(l, port, client.Options{Timeout: 4 * watchEvery}))
		r = Result{Step: step, Seconds: time.Since(start).Seconds()}
		return cmp.Or(<-acted, err)
	})
	if err != nil {
		return r, err
	}
	t.manager, t.standby, t.homes = t.standby, t.manager, [...]mad.GUID{t.homes[1], t.homes[0]}
	if err := t.calm(ctx, func() bool { return true }); err != nil {
		return r, err
	}
	r.MADs, r.Written = t.sim.traffic().mads-first, r.Seconds
	if err = t.judge(ctx, &r); moved(before, t.seen) {
		r.Faults = append(r.Faults, "LIDs changed")
	}
	return r, err
}

// watch returns once the standby is everyone's manager, and gives paths.
func (t *track) watch(ctx context.Context, c *client.Client) error {
	port := func(node mad.GUID) (first *fabric.Port) {
		for _, p := range t.seen.ByGUID(node).EndPorts() {
			first = cmp.Or(first, p)
		}
		return first
	}
	heir, own := port(t.homes[1]), port(t.witness)
	var all []mad.LID
	for n := range t.seen.Nodes() {
		for _, p := range n.EndPorts() {
			all = append(all, p.LID)
		}
	}
	// The witness looks at its own port alone until that changes, so as not to slow the managers.
	for _, left := range [...][]mad.LID{{own.LID}, all} {
		for left = c.Strays(ctx, left, heir.LID); len(left) > 0 && ctx.Err() == nil; left = c.Strays(ctx, left, heir.LID) {
			time.Sleep(watchEvery)
		}
	}
	for answered := false; !answered; {
		err := c.Paths(ctx, 1, func(int) (from, to mad.GID) {
			return mad.NewGID(mad.DefaultPrefix, own.GUID), mad.NewGID(mad.DefaultPrefix, heir.GUID)
		}, func(_ int, path *mad.PathRecord) { answered = path.DLID == heir.LID })
		if ctx.Err() != nil {
			return errors.Join(fmt.Errorf("the standby has not taken over: %w", ctx.Err()), err)
		} else if !answered {
			time.Sleep(watchEvery)
		}
	}
	return nil
}

func moved(before, after *fabric.Fabric) bool {
	for n := range after.Nodes() {
		for _, p := range n.EndPorts() {
			if old := before.ByPortGUID(p.GUID); old.Valid() && before.Port(old).LID != p.LID {
				return true
			}
		}
	}
	return false
}
