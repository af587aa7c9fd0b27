package daemon

import (
	"context"
	"os"

	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/internal/replay"
)

// The commands that start and stop a recording.
const (
	StartRecording control.Command[replay.Request, struct{}] = "record-start"
	StopRecording  control.Command[struct{}, replay.Summary] = "record-stop"
)

// recorder gives a manager files to record to. Its methods are called off the loop.
type recorder struct {
	loop    *loop.Loop
	manager *replay.Host
	console *console
}

func (r recorder) serve(server *control.Server) {
	control.Handle(server, StartRecording, func(_ context.Context, request replay.Request) (struct{}, error) {
		return struct{}{}, r.start(request)
	})
	control.Handle(server, StopRecording, func(ctx context.Context, _ struct{}) (replay.Summary, error) {
		recording, err := control.Await(ctx, r.loop, func(done func(*replay.Recording, error)) { done(r.manager.EndRecording()) })
		if err != nil {
			return replay.Summary{}, err
		}
		return recording.Wait(), nil
	})
}

func (r recorder) start(request replay.Request) error {
	file, err := request.Create()
	if err != nil {
		return err
	}
	_, err = control.Await(context.Background(), r.loop, func(done func(struct{}, error)) {
		done(struct{}{}, r.manager.Record(request, file, r.ended))
	})
	if err != nil {
		_ = file.Close()
		_ = os.Remove(request.Path)
	}
	return err
}

func (r recorder) ended(s replay.Summary) {
	line := r.console.logger.Info
	if s.Early != "" {
		line = r.console.logger.Warn
	}
	r.console.queue(func() { line().Msg(s.String()) })
}
