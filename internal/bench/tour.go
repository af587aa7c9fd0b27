package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/weft-fabric/weft/internal/rig"
)

// Visit is what one stop of a tour cost.
type Visit struct {
	Stop       string  `json:"stop"`
	Seconds    float64 `json:"seconds"`
	ManagerCPU float64 `json:"manager_cpu"` // in seconds, with whatever else it did meanwhile
	PeakMB     int     `json:"peak_mb"`     // the manager's, since it started
	CommandCPU float64 `json:"command_cpu,omitzero"`
	CommandMB  int     `json:"command_mb,omitzero"` // never less than the tour's own, which a child inherits
	Bytes      int64   `json:"bytes"`
	Error      string  `json:"error,omitzero"`
}

// Visits is the outcome of a tour.
type Visits struct {
	Fabric string  `json:"fabric"`
	Visits []Visit `json:"visits"`
}

// Sound reports whether every stop had an answer.
func (r *Visits) Sound() bool {
	return !slices.ContainsFunc(r.Visits, func(v Visit) bool { return v.Error != "" })
}

func (v Visit) String() string {
	return fmt.Sprintf("%s\t%v\t%v\t%d\t%v\t%d\t%d\t%s", v.Stop, brief(v.Seconds), brief(v.ManagerCPU), v.PeakMB, brief(v.CommandCPU), v.CommandMB, v.Bytes, v.Error)
}

func (r *Visits) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s\tTime\tManager's CPU\tits peak MB\tCommand's CPU\tits peak MB\tBytes\t\n", r.Fabric)
	for _, v := range r.Visits {
		fmt.Fprintln(w, v)
	}
	_ = w.Flush()
	return b.String()
}

// Write counts the bytes of an answer.
func (v *Visit) Write(b []byte) (int, error) {
	v.Bytes += int64(len(b))
	return len(b), nil
}

// tour is a pair of managers with every feature on, and their simulator.
type tour struct {
	Options
	dir, socket, token string
	addresses          []string // each manager's for its peer, then each one's for HTTP
	names              *strings.Replacer

	console  io.Writer
	managers [2]*rig.Process
	watched  int // the manager whose costs are reported
}

// Tour visits every command, SA record, HTTP endpoint and NATS request of a running Weft, and then some faults.
func Tour(ctx context.Context, o Options, progress func(Visit)) (*Visits, error) {
	dir, err := os.MkdirTemp("", "weft-tour")
	if err != nil {
		return nil, err
	}
	if !o.Keep {
		defer os.RemoveAll(dir)
	}
	t := &tour{Options: o, dir: dir, socket: rig.SocketName(), token: rand.Text() + rand.Text()}
	if err := t.prepare(); err != nil {
		return nil, err
	}
	serve := rig.Command(context.WithoutCancel(ctx), dir, t.socket, o.Weft, "sim", "serve", "fabric.ibnd", "--ibsim", t.socket)
	if t.console, err = serve.StdinPipe(); err != nil {
		return nil, err
	}
	simulator, err := rig.Start(serve, filepath.Join(dir, "simulator.log"))
	if err != nil {
		return nil, err
	}
	defer simulator.Stop()
	defer t.stop(0)
	defer t.stop(1)
	if err := t.await(ctx, simulator, t.socket, 0); err != nil {
		return nil, err
	}
	report := &Visits{Fabric: o.Fabric}
	for stop := range strings.Lines(itinerary) {
		if stop = strings.TrimSpace(stop); stop == "" || stop[0] == '#' || o.Skip != nil && o.Skip.MatchString(stop) {
			continue
		}
		v := t.visit(ctx, stop)
		progress(v)
		report.Visits = append(report.Visits, v)
		if err := cmp.Or(ctx.Err(), simulator.Err()); err != nil {
			return nil, err
		}
	}
	return report, nil
}

func (t *tour) visit(ctx context.Context, stop string) Visit {
	v, before, began := Visit{Stop: stop}, t.managers, time.Now()
	var used [len(before)]time.Duration
	for i, p := range before {
		if p != nil {
			used[i] = p.CPUTime()
		}
	}
	if err := t.do(ctx, &v, strings.ReplaceAll(t.names.Replace(stop), "$NOW", began.Format(time.RFC3339Nano))); err != nil {
		v.Error = strings.Join(strings.Fields(err.Error()), " ")
	}
	v.Seconds = time.Since(began).Seconds()
	if p := t.managers[t.watched]; p != nil {
		if p != before[t.watched] {
			used[t.watched] = 0
		}
		v.ManagerCPU, v.PeakMB = (p.CPUTime() - used[t.watched]).Seconds(), p.PeakMemory()>>20
	}
	return v
}

func (t *tour) do(ctx context.Context, v *Visit, stop string) error {
	verb, rest, _ := strings.Cut(stop, " ")
	if verb == "start" {
		return t.start(ctx, rest)
	}
	ctx, cancel := context.WithTimeout(ctx, t.Limit)
	defer cancel()
	name, body, _ := strings.Cut(rest, " ")
	switch verb {
	case "stop":
		t.stop(0)
		t.stop(1)
		return nil
	case "watch":
		t.watched = slices.Index([]string{"master", "standby"}, name)
		return nil
	case "until":
		return t.until(ctx, name, body)
	case "GET", "POST":
		return t.request(ctx, v, verb, name, body)
	case "nats":
		return t.command(ctx, v, name, body)
	case "snapshot":
		return t.snapshot(ctx, v)
	case "Unlink", "ReLink":
		return t.fault(ctx, stop)
	}
	return t.weft(ctx, v, stop, v)
}

// weft runs a command. One that finds a fault has answered too.
func (t *tour) weft(ctx context.Context, v *Visit, line string, out io.Writer) error {
	var complaint bytes.Buffer
	cmd := rig.Command(ctx, t.dir, t.socket, append([]string{t.Weft}, strings.Fields(line)...)...)
	cmd.Env = append(cmd.Env, "WEFT_STATE="+t.state(t.watched))
	cmd.Stdout, cmd.Stderr = out, &complaint
	err := cmd.Run()
	if cmd.ProcessState == nil {
		return err
	}
	v.CommandCPU = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		v.CommandMB = int(usage.Maxrss >> 10)
	}
	if err != nil && cmd.ProcessState.ExitCode() != 1 {
		return fmt.Errorf("%w: %.200s", err, complaint.String())
	}
	return nil
}

// until repeats a command until it prints some text.
func (t *tour) until(ctx context.Context, line, text string) error {
	for {
		var out strings.Builder
		if err := t.weft(ctx, &Visit{}, line, &out); ctx.Err() != nil || strings.Contains(out.String(), text) {
			return cmp.Or(ctx.Err(), err)
		}
		time.Sleep(t.Quiet)
	}
}

// fault gives the simulator a command, and waits until the manager has rerouted and is all but idle.
func (t *tour) fault(ctx context.Context, command string) error {
	master := t.managers[t.watched]
	from := len(master.Log())
	if _, err := fmt.Fprintln(t.console, command); err != nil {
		return err
	}
	err := t.await(ctx, master, "routing (", from)
	for used := time.Duration(0); err == nil && master.CPUTime() > used+busyCPU; err = ctx.Err() {
		used = master.CPUTime()
		time.Sleep(t.Quiet)
	}
	return err
}

func (t *tour) state(i int) string { return filepath.Join(t.dir, fmt.Sprint("manager", i)) }

// start starts or restarts the master or the standby, which is then the one watched.
func (t *tour) start(ctx context.Context, role string) (err error) {
	i, node := 0, ""
	if role == "standby" {
		i, node = 1, t.names.Replace("$FAR")
	}
	t.stop(i)
	log := filepath.Join(t.state(i), "manager.log")
	_ = os.Remove(log) // there is none at first
	argv := append([]string{
		t.Weft, "run", "--ibsim", t.socket, "--node=" + node, "--state", t.state(i), "--config", filepath.Join(t.state(i), "weft.yaml"),
		"--http", t.addresses[2+i], "--http-token", filepath.Join(t.state(i), "secret"), "--nats-control", "--priority", fmt.Sprint(1 - i),
	}, t.WeftFlags...)
	if t.managers[i], err = rig.Start(rig.Command(ctx, t.dir, t.socket, argv...), log); err != nil {
		return err
	}
	t.watched = i
	return t.await(ctx, t.managers[i], weftPair().roles[i], 0)
}

func (t *tour) stop(i int) {
	if t.managers[i] != nil {
		t.managers[i].Stop()
		t.managers[i] = nil
	}
}

// await waits for a process to print some text, past the first bytes of its output.
func (t *tour) await(ctx context.Context, p *rig.Process, text string, from int) error {
	for began := time.Now(); !strings.Contains(p.Log()[from:], text); time.Sleep(4 * watchEvery) {
		if err := cmp.Or(ctx.Err(), p.Err()); err != nil {
			return err
		}
		if time.Since(began) > t.Limit {
			return fmt.Errorf("not finished after %v: raise --limit", t.Limit)
		}
	}
	return nil
}
