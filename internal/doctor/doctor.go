// Package doctor checks whether this machine can manage its fabric. It changes nothing.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/client"
	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/dispatch"
	"github.com/weft-fabric/weft/transport/mad"
)

// window is small, since a master's SMPs share the devices' queues.
const window = 4

// Options say what to examine.
type Options struct {
	State control.Folder
	Open  func(*loop.Loop) (transport.Port, error)
	MKey  mad.Key
	Names map[mad.GUID]string
}

// Report is what was found, in the order in which faults are best put right.
type Report struct {
	Findings []Finding `json:"findings"`
}

// Finding is the result of one check.
type Finding struct {
	Check string `json:"check"`
	Fault bool   `json:"fault"`
	Text  string `json:"text"`
}

// Faulty reports whether any check failed.
func (r *Report) Faulty() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Fault })
}

func (r *Report) String() string {
	var lines []string
	for _, f := range r.Findings {
		lines = append(lines, fmt.Sprintf("%-5s %s: %s", map[bool]string{false: "ok", true: "FAULT"}[f.Fault], f.Check, f.Text))
	}
	return strings.Join(lines, "\n")
}

func (r *Report) add(check string, fault bool, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{check, fault, fmt.Sprintf(format, args...)})
}

// Examine runs each check that the ones before it allow.
func Examine(ctx context.Context, o Options) *Report {
	r := &Report{}
	running := r.checkState(ctx, o.State)
	l := loop.New(1)
	defer l.Close()
	port, err := o.Open(l)
	if err != nil {
		r.add("port", true, "%v", err)
		return r
	}
	defer port.Close()
	r.add("port", false, "%s is open", port.Name())
	if device, ok := port.(interface{ MayManage() error }); ok {
		if err := device.MayManage(); err != nil {
			r.add("permissions", true, "%v", err)
		} else {
			r.add("permissions", false, "this user may run a manager on it")
		}
	}
	config := actors.Config{MKey: o.MKey, Names: o.Names, SkipTables: true, Canvass: true, Dispatch: dispatch.Options{Window: window}}
	m, err := client.Discover(ctx, l, port, config)
	if err != nil {
		r.add("fabric", true, "%v", err)
		return r
	}
	census := m.Census()
	r.add("fabric", census.Links == 0, "%s are within reach", census.Spell())
	for _, fault := range m.Faults {
		r.add("fabric", true, "%s", fault)
	}
	r.checkManagers(m, running)
	return r
}

// checkState reports whether a manager runs in the state folder.
func (r *Report) checkState(ctx context.Context, state control.Folder) bool {
	if status, err := state.Status(ctx); err == nil && status.Running {
		r.add("state", false, "Weft is running in %s", state)
		return true
	}
	// A manager makes the folders that are missing. Only a folder has a "." in it.
	dir := string(state)
	err := unix.Access(dir+"/.", unix.W_OK)
	for errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		err = unix.Access(dir+"/.", unix.W_OK)
	}
	if err != nil {
		r.add("state", true, "cannot write to %s (%v): run as its owner, or name another folder with --state", dir, err)
	} else {
		r.add("state", false, "this user may write to %s", state)
	}
	return false
}

func (r *Report) checkManagers(m *client.Map, running bool) {
	before, masters := len(r.Findings), 0
	for _, n := range m.Sorted() {
		for num, p := range n.EndPorts() {
			switch i := slices.IndexFunc(m.Managers, func(sm events.SubnetManager) bool { return sm.Port == n.PortRef(num) }); {
			case !p.Capabilities.Has(mad.CapIsSM):
			case i < 0:
				r.add("managers", true, "the one at %v does not answer: it is busy or hung, or wants an SM_Key", n.PortRef(num))
			case m.Managers[i].Self && !running:
				r.add("managers", true, "%v, on this very port: stop it or choose another port; if it is Weft, give its --state", m.Managers[i])
			default:
				r.add("managers", false, "%v", m.Managers[i])
			}
		}
	}
	for _, sm := range m.Managers {
		if sm.State == mad.SMMaster {
			masters++
		}
	}
	if masters > 1 {
		r.add("managers", true, "%d are master at once: stop all but one, or give them the same SM_Key", masters)
	} else if len(r.Findings) == before {
		r.add("managers", false, "there is none, so weft run would become master")
	}
}
