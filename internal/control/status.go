package control

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/bus"
	"github.com/weft-fabric/weft/transport/mad"
)

// Status is a fabric's health at a glance.
type Status struct {
	Running bool     `json:"running"`
	Faults  []string `json:"faults"` // all that is wrong, in a few words each

	fabric.Census
	Started  *events.ManagerStarted   `json:"started" jsonschema:"nullable"`
	Role     *events.RoleChanged      `json:"role" jsonschema:"nullable"`
	Master   *events.SubnetClaimed    `json:"master" jsonschema:"nullable"`
	Up       *events.SubnetUp         `json:"up" jsonschema:"nullable"`
	Stopped  *events.ManagerStopped   `json:"stopped" jsonschema:"nullable"`
	Routes   *events.RoutesPlanned    `json:"routes" jsonschema:"nullable"`
	Observer *events.ObserverReported `json:"observer,omitzero"`
	Problems []events.Problem         `json:"problems"`
	Holds    []events.Hold            `json:"holds"`
	Log      store.Extent             `json:"log"`

	// Only while a manager runs.
	PID      int         `json:"pid,omitzero"`
	Since    time.Time   `json:"since,omitzero"`
	LogError string      `json:"log_error,omitzero"`
	Stream   *bus.Status `json:"stream,omitzero"`
	Live     *Live       `json:"live,omitzero"`
}

// Live is what only a running manager knows.
type Live struct {
	Activity string `json:"activity"` // such as discovering or idle
	Ready    bool   `json:"ready"`    // see Status.Ready
	SMPs     uint64 `json:"smps"`
	Retries  uint64 `json:"retries"`
	Timeouts uint64 `json:"timeouts"`
	Traps    uint64 `json:"traps"`

	Managers []events.SubnetManager `json:"managers"`
	Peers    []events.Peer          `json:"peers,omitzero"`
}

func statusOf(f *fabric.Fabric) Status {
	m := f.Manager
	return Status{
		Census: f.Census(), Started: m.Started, Role: m.Role, Master: m.Claimed, Up: m.Up, Stopped: m.Stopped, Routes: m.Routes, Observer: m.Observer,
		Problems: f.Problems(), Holds: f.Holds(),
	}
}

// faults judges the status. A manager that was told to stop, and a hold, are no faults.
func (s Status) faults() []string {
	faults := []string{}
	add := func(wrong bool, text string) {
		if wrong {
			faults = append(faults, text)
		}
	}
	add(!s.Running && s.Started == nil, "no manager has run")
	add(!s.Running && s.Started != nil && s.Stopped == nil, "the manager died")
	add(s.Stopped != nil && s.Stopped.Error != "", "the manager failed")
	standby := s.Role != nil && s.Role.State == mad.SMStandby
	add(s.Up == nil && s.Observer == nil && !standby && (s.Running || s.Started != nil), "the subnet is not up")
	add(s.Up != nil && s.Inactive > 0, english.Plural(s.Inactive, "inactive link", ""))
	add(len(s.Problems) > 0, english.Plural(len(s.Problems), "problem", ""))
	add(s.LogError != "", "the log is failing")
	add(s.Stream != nil && s.Stream.Error != "", "the stream is failing")
	add(s.Stream != nil && s.Stream.ControlError != "", "NATS control is failing")
	add(s.Live != nil && slices.ContainsFunc(s.Live.Peers, func(p events.Peer) bool { return p.Error != "" }), "a peer is out of touch")
	return faults
}

// maxListed is how many problems, and how many holds, the text shows.
const maxListed = 20

func (s Status) String() string {
	var b strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&b, "%-9s"+format+"\n", append([]any{label}, args...)...)
	}
	row("Health", "%s", cmp.Or(strings.Join(s.Faults, "; "), "no faults"))
	row("Manager", "%s", s.manager())
	if s.Role != nil {
		row("Role", "%v: %s", s.Role.State, s.Role.Why)
	}
	if s.Observer != nil {
		row("Role", "%v", s.Observer)
	}
	if m := s.Master; m != nil {
		row("Master", "%v (%v), priority %d, subnet %v", m.Port, m.PortGUID, m.Priority, m.Prefix)
	}
	row("Fabric", "%s, %s, %s (%d inactive)", english.Plural(s.Switches, "switch", ""),
		english.Plural(s.Adapters, "adapter", ""), english.Plural(s.Links, "link", ""), s.Inactive)
	if s.Routes != nil {
		row("Routing", "%s", joined(s.Routes.Engine, s.Routes.Why))
	}
	if l := s.Live; l != nil {
		for _, other := range l.Managers {
			if !other.Self {
				row("Other SM", "%v", other)
			}
		}
		for _, peer := range l.Peers {
			row("Peer", "%v", peer)
		}
		row("Traffic", "%d SMPs, %d retried, %d unanswered; %d traps", l.SMPs, l.Retries, l.Timeouts, l.Traps)
	}
	row("Log", "%s", joined(fmt.Sprintf("events %d to %d, %s", min(s.Log.Start+1, s.Log.Head.Seq), s.Log.Head.Seq, humanize.IBytes(uint64(s.Log.Bytes))), s.LogError))
	if s.Stream != nil {
		row("Stream", "%s", joined(fmt.Sprintf("%s, %d behind", cmp.Or(s.Stream.URL, "no server yet"), s.Stream.Lag), cmp.Or(s.Stream.Error, s.Stream.ControlError)))
	}
	for _, p := range s.Problems[:min(len(s.Problems), maxListed)] {
		row("Problem", "%s", p.Text)
	}
	for _, h := range s.Holds[:min(len(s.Holds), maxListed)] {
		row("Hold", "%v", &events.HoldPlaced{Hold: h})
	}
	if more := max(len(s.Problems)-maxListed, 0) + max(len(s.Holds)-maxListed, 0); more > 0 {
		row("", "and %d more, which --json lists", more)
	}
	return strings.TrimSuffix(b.String(), "\n")
}

func (s Status) manager() string {
	switch {
	case s.Running:
		text := fmt.Sprintf("running since %s, as process %d", history.Stamp(s.Since), s.PID)
		if s.Started != nil {
			text += " on " + s.Started.Device
		}
		if s.Live != nil {
			return joined(text, s.Live.Activity)
		}
		return text
	case s.Started == nil:
		return "not running"
	case s.Stopped == nil:
		return "not running; last heard of at " + history.Stamp(s.Log.HeadTime)
	}
	return joined("not running; stopped at "+history.Stamp(s.Log.HeadTime), s.Stopped.Error)
}

func joined(text, detail string) string {
	if detail == "" {
		return text
	}
	return text + ": " + detail
}

// Passive reports whether the manager has read the fabric, and leaves it to another.
func (s Status) Passive() bool {
	return s.Live != nil && (s.Live.Activity == "observing" || s.Live.Activity == "standing by")
}

// Ready reports whether the manager has finished starting up. It says nothing of the fabric's health.
func (s Status) Ready() bool { return s.Live != nil && s.Live.Ready }
