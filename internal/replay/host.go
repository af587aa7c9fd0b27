package replay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/capture"
	"github.com/weft-fabric/weft/transport/mad"
)

// defaultLimit bounds a recording, in bytes.
const defaultLimit = 1 << 30

// commandPatience is how long a command that is under way keeps a recording from starting.
const commandPatience = time.Minute

// view is the manager's methods that change nothing. Any other must be given as an order, or replay would not repeat it.
type view interface {
	Status() actors.Status
	Ready() bool
	Idle() bool
	Snapshot() *fabric.Fabric
	Own() *fabric.Fabric
	Counters() *counters.Table
	Tenants() []policy.Tenant
	Managers() []events.SubnetManager
	Peers() []events.Peer
}

// Host runs a manager that can be recorded, and replaces it when a recording starts. Its methods are for the loop.
type Host struct {
	view
	manager *actors.Manager
	loop    *loop.Loop
	port    *sharedPort
	log     actors.Log
	config  actors.Config

	tap         *tap // from the first recording on
	started     bool
	alarm       error
	commands    int // under way
	lastCommand time.Time
	keys        *keyStore
	redactor    capture.Redactor
	files       sync.WaitGroup
}

// NewHost is actors.New.
func NewHost(l *loop.Loop, port transport.Port, log actors.Log, config actors.Config) (h *Host, err error) {
	h = &Host{loop: l, port: &sharedPort{Port: port}, log: log, keys: &keyStore{store: config.Keys}}
	if config.Keys != nil {
		config.Keys = h.keys
	}
	h.config = config
	if h.manager, err = actors.New(l, h.port.lease(), log, config); err != nil {
		return nil, err
	}
	h.view = h.manager
	return h, nil
}

// Start is the manager's.
func (h *Host) Start() {
	h.started = true
	h.give(order{Start: true}, (*actors.Manager).Start)
}

// Stop is the manager's.
func (h *Host) Stop(reason error) {
	h.give(order{Stop: &failure{reason}}, func(m *actors.Manager) { m.Stop(reason) })
}

// LogAlarm is the manager's.
func (h *Host) LogAlarm(err error) {
	h.alarm = err
	h.give(order{LogAlarm: &failure{err}}, func(m *actors.Manager) { m.LogAlarm(err) })
}

// RefusePolicy is the manager's.
func (h *Host) RefusePolicy(reason error) {
	h.give(order{RefusePolicy: &failure{reason}}, func(m *actors.Manager) { m.RefusePolicy(reason) })
}

// Execute is the manager's.
func (h *Host) Execute(c actors.Command, done func(actors.Outcome, error)) {
	done = awaited(h, done)
	h.give(order{Execute: &c}, func(m *actors.Manager) { m.Execute(c, done) })
}

// Apply is the manager's.
func (h *Host) Apply(c *config.Config, reason string, discard bool, done func(*policy.Changes, error)) {
	done = awaited(h, done)
	var o order
	if h.tap != nil { // a long policy takes a while to write out
		o.Apply = &application{redact(c, &h.redactor), reason, discard}
	}
	h.give(o, func(m *actors.Manager) { m.Apply(c, reason, discard, done) })
}

// Automate is the manager's.
func (h *Host) Automate(step actors.RuleStep, done func(struct{}, error)) {
	done = awaited(h, done)
	h.give(order{Automate: &step}, func(m *actors.Manager) { m.Automate(step, func(err error) { done(struct{}{}, err) }) })
}

// Rename is the manager's.
func (h *Host) Rename(names map[mad.GUID]string) (differs bool) {
	h.give(order{Rename: &names}, func(m *actors.Manager) { differs = m.Rename(names) })
	return differs
}

// Level is the manager's.
func (h *Host) Level(r actors.LevelRequest, done func(*actors.Level, error)) {
	done = awaited(h, done)
	h.give(order{Level: &r}, func(m *actors.Manager) { m.Level(r, done) })
}

// Cables is the manager's.
func (h *Host) Cables(target string, done func([]actors.Cable, error)) {
	done = awaited(h, done)
	h.give(order{Cables: &target}, func(m *actors.Manager) { m.Cables(target, done) })
}

// Hear is the manager's.
func (h *Host) Hear(theirs actors.Greeting, answer func(actors.Greeting, error)) {
	h.give(order{Hear: redactGreeting(theirs, &h.redactor)}, func(m *actors.Manager) { m.Hear(theirs, answer) })
}

// awaited keeps the manager from being replaced while it owes an answer.
func awaited[T any](h *Host, done func(T, error)) func(T, error) {
	h.commands, h.lastCommand = h.commands+1, h.loop.Now()
	return func(answer T, err error) {
		h.commands--
		done(answer, err)
	}
}

func (h *Host) give(o order, call func(*actors.Manager)) {
	if m := h.manager; h.tap == nil {
		call(m)
	} else {
		h.tap.call(o, func() { call(m) })
	}
}

// Request asks for a recording.
type Request struct {
	Path  string `json:"path"`
	Limit int64  `json:"limit,omitzero"` // defaultLimit if zero
}

func (r Request) String() string { return "recording to " + r.Path }

// Create makes the request's file, for its owner's eyes only. It may wait for the disk, so call it off the loop.
func (r Request) Create() (*os.File, error) {
	file, err := os.OpenFile(r.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s exists, and a recording overwrites nothing: choose another name", r.Path)
	}
	return file, err
}

// Recording is a capture that is being written, or has been.
type Recording struct {
	Request
	writer *capture.Writer
}

// Summary says how a recording ended.
type Summary struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
	Early string `json:"ended_early,omitzero"` // why
}

func (s Summary) String() string {
	text := fmt.Sprintf("recorded %s to %s", humanize.IBytes(uint64(s.Bytes)), s.Path)
	if s.Early != "" {
		text += "; it ended early: " + s.Early
	}
	return text
}

// Wait returns once the file is closed. Call it off the loop.
func (r *Recording) Wait() Summary {
	size, err := r.writer.Wait()
	return Summary{r.Path, size, string(errorText(err))}
}

// Record starts a recording into out, which it closes at the end. Ended is then called, off the loop.
//
// Replay cannot rebuild what a running manager has in memory. So that one
// retires, and a new one takes up the log, and reads the fabric, as after a restart.
func (h *Host) Record(r Request, out io.WriteCloser, ended func(Summary)) error {
	switch {
	case h.tap != nil && h.tap.recording():
		return fmt.Errorf("%s is being recorded: end that with `weft record stop`", h.tap.file.Path)
	case h.commands > 0 && h.loop.Now().Sub(h.lastCommand) < commandPatience:
		return errors.New("a command is under way: try again when it has finished")
	case h.started && h.Status().Phase == "stopped":
		return errors.New("the manager is stopping")
	case h.started:
		if h.tap != nil {
			h.tap.retire()
		}
		peers := h.config.Peers // and not the tap that stood in for them
		h.config, h.commands = h.manager.Retire("record start"), 0
		h.config.Peers = peers
	}
	h.redactor = capture.NewRedactor()
	config := encodeConfig(h.config, h.keys.last(), &h.redactor)
	header := capture.Header{Began: h.loop.Now().UTC(), Port: h.port.Name(), Seed: h.loop.Rand().Uint64(), Config: config, Fabric: h.Snapshot()}
	file := &Recording{r, capture.NewWriter(out, cmp.Or(r.Limit, defaultLimit), header, h.redactor)}
	h.files.Go(func() { ended(file.Wait()) })
	h.tap = newTap(h.loop, h.port.lease(), h.log, header.Seed, file)
	h.manager, _ = actors.New(h.tap.inner, h.tap, h.tap, h.tap.tapPeers(h.config, &h.redactor)) // its forerunner ran with this
	if h.view = h.manager; h.started {
		h.Start()
		h.LogAlarm(h.alarm)
	}
	return nil
}

// EndRecording ends the recording, unless that has ended by itself, and returns it. The manager goes on as it is.
func (h *Host) EndRecording() (*Recording, error) {
	if h.tap == nil || h.tap.file == nil {
		return nil, errors.New("nothing is being recorded: begin with `weft record start FILE`")
	}
	return h.tap.end(), nil
}

// PortFailed reports whether the port has gone, which stops the manager.
func (h *Host) PortFailed() bool { return h.port.failed }

// Close ends any recording, and waits for its file. Call it once the loop is closed.
func (h *Host) Close() {
	_, _ = h.EndRecording()
	h.files.Wait()
}
