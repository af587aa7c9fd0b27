package main

import (
	"errors"
	"path/filepath"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/daemon"
	"github.com/weft-fabric/weft/internal/replay"
)

// recordFlags is embedded by the commands that run a manager.
type recordFlags struct {
	Record        string `help:"Record every MAD, command and event to this new file, for weft replay and Wireshark." placeholder:"FILE"`
	RecordMaxSize size   `help:"End the recording at this size (default: 1GiB)." placeholder:"SIZE"`
}

func (f recordFlags) request() replay.Request {
	return replay.Request{Path: f.Record, Limit: int64(f.RecordMaxSize)}
}

type recordCommand struct {
	Start recordStartCommand `cmd:"" help:"Start recording. The manager reads the fabric afresh, so that a replay can begin there."`
	Stop  recordStopCommand  `cmd:"" help:"End the recording."`
}

type recordStartCommand struct {
	stateFlag
	File    string `arg:"" help:"The new file, which the manager writes."`
	MaxSize size   `help:"End the recording at this size (default: 1GiB)." placeholder:"SIZE"`
}

func (c recordStartCommand) Run(e *env) (err error) {
	request := replay.Request{Limit: int64(c.MaxSize)}
	if request.Path, err = filepath.Abs(c.File); err != nil {
		return err
	}
	if _, err = daemon.StartRecording.Call(e.ctx, c.folder(), request); err != nil {
		return err
	}
	return e.print(request)
}

type recordStopCommand struct{ stateFlag }

func (c recordStopCommand) Run(e *env) error {
	summary, err := daemon.StopRecording.Call(e.ctx, c.folder(), struct{}{})
	if err != nil {
		return err
	}
	return e.verdict(summary, summary.Early != "")
}

type replayCommand struct {
	File    string `arg:"" help:"A recording."`
	Events  bool   `help:"Print the replayed events first."`
	Routing string `help:"Use this routing engine instead of the recorded one." placeholder:"ENGINE"`
}

func (c replayCommand) Run(e *env) error {
	var o replay.Options
	if c.Routing != "" {
		o.Configure = func(config *actors.Config) { config.Routing.Engine = c.Routing }
	}
	var report *replay.Report
	var failure error
	err := printEvents(e, func(yield func(events.Event, error) bool) {
		wanted := c.Events
		o.Event = func(event events.Event) { wanted = wanted && yield(event, nil) }
		report, failure = replay.Run(e.ctx, c.File, o)
	}, true)
	if err = errors.Join(err, failure); err != nil {
		return err
	}
	return e.verdict(report, !report.Same)
}
