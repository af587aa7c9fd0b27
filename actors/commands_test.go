package actors_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/routing/verify"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

func order(m *simtest.Manager, verb actors.Verb, target string) string {
	m.World.T.Helper()
	text, err := m.Do(actors.Command{Verb: verb, Target: target})
	m.World.Must(err)
	m.RequireSound()
	return text
}

func TestDrainLosesNoPacketAndOutlastsARestart(t *testing.T) {
	// The routing root is leaf0.
	for target, leaf := range map[string]string{"leaf3:5": "leaf3", "spine0": "leaf3", "leaf0:5": "leaf0"} {
		t.Run(target, func(t *testing.T) {
			w, m := running(t)
			w.OnSet(func(write sim.Write) {
				if report := verify.Check(w.Snapshot(), verify.Options{}); !report.Sound() {
					t.Errorf("after %+v: %+v", write, report)
				}
			})
			if text := order(m, actors.Drain, target); !strings.Contains(text, "no traffic") {
				t.Errorf("it says: %s", text)
			}
			used := func() bool { return entriesOn(w.Snapshot(), w.GUID(leaf), 5) > 1 }
			m = w.Start("", m.Crash(), usual)
			if after(m, nil); used() {
				t.Error("it is in use while drained")
			}
			if order(m, actors.Undrain, target); !used() {
				t.Error("it is not in use again")
			}
		})
	}
}

func TestUndrainOfASwitchThatWasRemoved(t *testing.T) {
	w, m := running(t)
	order(m, actors.Drain, "spine1")
	after(m, w.Kill(w.GUID("spine1")))
	if order(m, actors.Undrain, "spine1"); len(m.Snapshot().Holds()) > 0 {
		t.Error("the hold remains")
	}
}

func TestDisableOutlastsTheSwitchsRestart(t *testing.T) {
	for _, target := range []string{"node00013", "leaf3:5"} {
		t.Run(target, func(t *testing.T) {
			w, m := running(t)
			links := m.Snapshot().Census().Links
			order(m, actors.Disable, target)
			held := m.Snapshot().Holds()[0].Port
			after(m, w.Kill(held.GUID))
			if after(m, w.Revive(held.GUID)); m.Snapshot().Census().Links != links-1 {
				t.Errorf("%d links are up, of %d", m.Snapshot().Census().Links, links)
			}
			if order(m, actors.Enable, target); m.Snapshot().Census().Links != links {
				t.Error("the link has not returned")
			}
		})
	}
}

func TestBounceLEDSweepAndRebalance(t *testing.T) {
	w, m := running(t)
	if order(m, actors.Bounce, "leaf3:5"); len(simtest.Of[*events.LinkUp](m.News())) != 1 {
		t.Error("the link did not bounce")
	}
	for _, verb := range []actors.Verb{actors.LEDOn, actors.LEDOff} {
		order(m, verb, "leaf2")
		if on, _ := w.LED(w.GUID("leaf2")); on != (verb == actors.LEDOn) {
			t.Errorf("after %q the LED is lit: %v", verb, on)
		}
	}
	w.Must(w.CorruptRoute(w.GUID("spine2"), lidOf(w, "node00009"), mad.NoRoute))
	order(m, actors.Sweep, "")
	order(m, actors.Rebalance, "")
	if logged := simtest.Of[*events.CommandReceived](m.News()); len(logged) != 4 {
		t.Errorf("logged %v", logged)
	}
}

func TestBadCommandsChangeNothing(t *testing.T) {
	w, m := running(t)
	for port := uint8(5); port < 8; port++ {
		after(m, w.Unlink(w.GUID("leaf7"), port))
	}
	refuses := func(c actors.Command, want string) {
		t.Helper()
		if _, err := m.Do(c); err == nil || !strings.Contains(err.Error(), want) || len(m.News()) > 0 {
			t.Errorf("%+v: got %v, want %q and no event", c, err, want)
		}
	}
	refuses(actors.Command{Verb: actors.Drain, Target: "nosuch"}, "nothing in the fabric")
	refuses(actors.Command{Verb: actors.Drain, Target: "leaf1:99"}, "no port 99")
	refuses(actors.Command{Verb: actors.Drain, Target: "leaf1"}, "has hosts")
	refuses(actors.Command{Verb: actors.Drain, Target: "node00009"}, "only way")
	refuses(actors.Command{Verb: actors.Drain, Target: "leaf1:5", Reason: "\x1b[2J"}, "one line")
	refuses(actors.Command{Verb: actors.Disable, Target: "leaf7:8"}, "last path")
	refuses(actors.Command{Verb: actors.Disable, Target: "leaf0:1", Force: true}, "own link")
	refuses(actors.Command{Verb: actors.Bounce, Target: "leaf1"}, "whole switch")
	refuses(actors.Command{Verb: actors.Undrain, Target: "leaf1:5"}, "not drained")
	refuses(actors.Command{Verb: actors.Enable, Target: "leaf1:5"}, "not a disabled port")

	w.Loop.Do(func() { m.LogAlarm(errors.New("disk full")) })
	m.News()
	refuses(actors.Command{Verb: actors.Drain, Target: "leaf1:5"}, "disk full")
	after(m, w.Unlink(w.GUID("leaf2"), 5))
}
