package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/formats"
	"github.com/weft-fabric/weft/internal/rig"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve"
	"github.com/weft-fabric/weft/transport/mad"
)

// simulator is a running fabric, whose clients attach to the model's first node.
type simulator interface {
	socket() string

	// launcher is the words that attach a libibumad program to a node, or to the first.
	launcher(node string) []string
	nodeName(host mad.GUID) string

	// setLink pulls or restores a switch's cable; port 0 stands for all of them.
	setLink(p events.Port, up bool) error

	traffic() traffic

	// pause waits until traffic must be asked again, in a step that has lasted so long.
	pause(elapsed time.Duration)

	stop()
}

// traffic is what clients have sent so far.
type traffic struct {
	mads      int
	lastMAD   time.Time
	lastWrite time.Time // to a forwarding table or a port; zero if the simulator cannot tell
}

// bouncing is Debian's ibsim.
type bouncing struct {
	*rig.IBSim
	noticed traffic
}

// startBouncing gives ibsim the model in Weft's own words, so that any file that Weft reads can be raced.
func startBouncing(ctx context.Context, dir string, model *fabric.Fabric) (simulator, error) {
	file, err := os.Create(filepath.Join(dir, "fabric.ibnd"))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(formats.WriteIBNetDiscover(file, formats.SeenFrom(model, model.Node(1).End(0))), file.Close()); err != nil {
		return nil, err
	}
	running, err := rig.StartIBSim(ctx, dir, file.Name())
	return &bouncing{IBSim: running}, err
}

func (b *bouncing) socket() string { return b.Socket }
func (b *bouncing) stop()          { b.Stop() }

func (b *bouncing) nodeName(host mad.GUID) string { return fmt.Sprintf("H-%016x", uint64(host)) }
func (b *bouncing) launcher(node string) []string {
	return []string{"env", "SIM_HOST=" + node, "ibsim-run"}
}

func (b *bouncing) setLink(p events.Port, up bool) error {
	command := fmt.Sprintf(`%s "S-%016x"`, map[bool]string{false: "Unlink", true: "ReLink"}[up], uint64(p.GUID))
	if p.Num != 0 {
		command += fmt.Sprintf("[%d]", p.Num)
	}
	_, err := b.Console(command)
	return err
}

// traffic dates a MAD by when it is first noticed, which is never too early.
func (b *bouncing) traffic() traffic {
	if n := b.MADs(); n > b.noticed.mads {
		b.noticed = traffic{mads: n, lastMAD: time.Now()}
	}
	return b.noticed
}

// pause is a hundredth of the time so far. time.Sleep cannot do less than a millisecond.
func (b *bouncing) pause(elapsed time.Duration) {
	wait := unix.NsecToTimespec(int64(min(max(elapsed/100, 100*time.Microsecond), time.Millisecond)))
	_ = unix.Nanosleep(&wait, nil) // an interruption only makes it look early
}

// trapInterval is how long a device waits before it repeats a trap, such as one that went into the dead link.
const trapInterval = time.Second

// silent is Weft's simulator, as `weft sim serve --latency 1ms` runs it.
type silent struct {
	*serve.Server
	name, weft string
	lastWrite  time.Time // the server's to touch
}

func startSilent(weft string, model *fabric.Fabric, dialect mad.Dialect) (simulator, error) {
	name := rig.SocketName()
	server, err := serve.Start(name, model, sim.Options{Dialect: dialect, Latency: time.Millisecond, TrapInterval: trapInterval}, 1)
	if err != nil {
		return nil, err
	}
	s := &silent{Server: server, name: name, weft: weft}
	s.Do(func(f *sim.Fabric) {
		f.OnSet(func(w sim.Write) {
			switch w.Attribute {
			case mad.AttrLFT, mad.AttrMFT, mad.AttrPortInfo, mad.AttrPortStateInfo:
				s.lastWrite = time.Now()
			}
		})
	})
	return s, nil
}

func (s *silent) socket() string { return s.name }
func (s *silent) stop()          { s.Close() }

func (s *silent) nodeName(host mad.GUID) string { return host.String() }
func (s *silent) launcher(node string) []string {
	return []string{s.weft, "sim", "exec", "--ibsim", s.name, "--node=" + node, "--"}
}

func (s *silent) setLink(p events.Port, up bool) (err error) {
	s.Do(func(f *sim.Fabric) {
		if up {
			err = f.Relink(p.GUID, p.Num)
		} else {
			err = f.Unlink(p.GUID, p.Num)
		}
	})
	return err
}

func (s *silent) traffic() traffic {
	stats := s.Stats()
	t := traffic{mads: int(stats.Sent), lastMAD: stats.LastSent}
	s.Do(func(*sim.Fabric) { t.lastWrite = s.lastWrite })
	return t
}

// pause can be long, since this simulator dates MADs itself.
func (s *silent) pause(time.Duration) { time.Sleep(20 * time.Millisecond) }
