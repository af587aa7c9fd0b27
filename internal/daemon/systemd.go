package daemon

import (
	"os"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/weft-fabric/weft/internal/control"
	"github.com/weft-fabric/weft/internal/loop"
)

const notifyEvery = time.Second

// notifySystemd tells the service manager, if there is one, what the manager is doing and whether it is ready.
// Each message starts on the loop, so a loop that hangs starves the watchdog.
func notifySystemd(l *loop.Loop, ask func() control.Live) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}
	live := ask()
	every, state := notifyEvery, systemd.SdNotifyWatchdog+"\nSTATUS="+live.Activity
	if limit, _ := systemd.SdWatchdogEnabled(false); limit > 0 {
		every = min(every, limit/3)
	}
	if live.Ready {
		state += "\n" + systemd.SdNotifyReady
	}
	// Sending may block. A message that is lost is made good by the next.
	l.Go(func() { _, _ = systemd.SdNotify(false, state) }, func() { l.After(every, func() { notifySystemd(l, ask) }) })
}
