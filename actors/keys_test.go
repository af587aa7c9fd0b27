package actors_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/config"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// vault is a key store that can fail.
type vault struct {
	ring policy.Keyring
	err  error
}

func (v *vault) Load() (policy.Keyring, error) { return v.ring, nil }
func (v *vault) Save(ring policy.Keyring) error {
	if v.err == nil {
		v.ring = ring
	}
	return v.err
}

func keyed(t *testing.T, key mad.Key, protection int) *config.Config {
	c := simtest.Configuration(t, "{}")
	c.Policy.Keys, c.Secrets.MKey = policy.Keys{MKeyFile: "mkey", Protection: new(uint8(protection)), Lease: new(uint32(0))}, &key
	return c
}

func holding(w *simtest.World, key mad.Key) (ports int) {
	for n := range w.Model.Nodes() {
		for num := range n.EndPorts() {
			if info, _ := w.PortInfo(n.GUID, num); info.MKey == key {
				ports++
			}
		}
	}
	return ports
}

func TestKeysRotateAcrossACrash(t *testing.T) {
	const ports, first, second, third = 44, 0x5ec2e701, 0x5ec2e702, 0x5ec2e703
	for protection := range 3 {
		w, store := simtest.New(t, tree, uint64(protection), rough), &vault{}
		w.OnSet(func(write sim.Write) {
			if info, _ := w.PortInfo(write.Node, uint8(write.Modifier)); write.Attribute == mad.AttrPortInfo && info.MKey != 0 && !slices.Contains(store.ring.MKeys, info.MKey) {
				t.Fatal("a key was set before it was stored")
			}
		})
		m := w.BringUp(actors.Config{Policy: keyed(t, first, protection), Keys: store})

		store.err = errors.New("disk full")
		if _, err := m.Reconfigure(keyed(t, second, protection)); err == nil || holding(w, first) != ports {
			t.Fatalf("with a failing store: %v", err)
		}
		store.err = nil
		w.Loop.Do(func() { m.Apply(keyed(t, second, protection), "", false, func(*policy.Changes, error) {}) })
		w.Loop.RunUntil(time.Minute, func() bool { return holding(w, second) > 0 })
		if holding(w, first) == 0 {
			t.Fatal("the rotation ended before the crash")
		}
		m = w.Start("", m.Crash(), actors.Config{Policy: keyed(t, third, protection), Keys: store})
		m.Settle()
		if m.RequireSound(); holding(w, third) != ports || len(m.Snapshot().Problems()) > 0 {
			t.Errorf("at level %d, %d ports have the new key; problems: %v", protection, holding(w, third), m.Snapshot().Problems())
		}
		if _, err := m.Reconfigure(keyed(t, 0, protection)); err != nil || holding(w, 0) != ports {
			t.Errorf("at level %d, %d ports are open (%v)", protection, holding(w, 0), err)
		}
	}
}

func TestKeysThatCannotBeStoredAtTheStartStopNothing(t *testing.T) {
	const ports, first, second = 44, 0x5ec2e701, 0x5ec2e702
	for protection := range 3 {
		w, store := simtest.New(t, tree, 1, slow), &vault{}
		var log *simtest.Log
		for _, change := range [][2]mad.Key{{0, first}, {first, second}} {
			c := keyed(t, change[1], protection)
			store.err = errors.New("disk full")
			w.Must(w.Bounce(w.GUID("node00007"), 1))
			m := w.Start("", log, actors.Config{Policy: c, Keys: store})
			m.Settle()
			if m.RequireSound(); holding(w, change[0]) != ports || len(m.Snapshot().Problems()) != 1 {
				t.Fatalf("at level %d, %d ports keep their key; problems: %v", protection, holding(w, change[0]), m.Snapshot().Problems())
			}
			store.err = nil
			if _, err := m.Reconfigure(c); err != nil || holding(w, change[1]) != ports || len(m.Snapshot().Problems()) > 0 {
				t.Fatalf("at level %d, %d ports have the new key (%v)", protection, holding(w, change[1]), err)
			}
			log = m.Quit()
		}
	}
}

func TestKeyMismatchIsCalledOne(t *testing.T) {
	for protection := range uint8(3) {
		w := simtest.New(t, tree, 1, slow)
		c := usual
		c.Policy, c.Keys = keyed(t, 0x5ec2e701, 2), &vault{}
		log := w.BringUp(c).Quit()
		w.Must(w.SetMKey(w.GUID("node00007"), 1, 0xbad, protection, 0))
		m := w.Start("", log, c)
		w.Loop.RunFor(20 * time.Second)
		if !slices.ContainsFunc(simtest.Of[*events.ProblemRaised](m.News()), func(p *events.ProblemRaised) bool {
			return strings.Contains(p.Text, "node00007") && strings.Contains(p.Text, "M_Key mismatch")
		}) {
			t.Errorf("at level %d, problems: %v", protection, m.Snapshot().Problems())
		}
	}
}

// TestRotationUnderLossAndCrashes rotates again and again. Whenever the manager says that all is well, every port must hold the key.
func TestRotationUnderLossAndCrashes(t *testing.T) {
	const ports = 44
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, key := rand.New(rand.NewPCG(seed, 0)), mad.Key(0x5ec2e700)
			w, c := simtest.New(t, tree, seed, slow), usual
			c.Policy, c.Keys = keyed(t, key, random.IntN(3)), &vault{}
			m := w.BringUp(c)
			for turn := range 5 {
				key++
				c.Policy = keyed(t, key, random.IntN(3))
				w.SetOptions(sim.Options{Latency: time.Millisecond, Jitter: 3 * time.Millisecond, QueueDepth: 2, Late: 0.002, Loss: 0.2 * random.Float64()})
				// A device falls silent for a while, at about that time.
				mute, soon := w.Model.Sorted()[random.IntN(ports)].GUID, func() time.Duration { return time.Duration(random.Int64N(1 << random.IntN(34))) }
				w.Loop.Do(func() {
					w.Loop.After(soon(), func() {
						w.Must(w.Silence(mute, true))
						w.Loop.After(soon(), func() { w.Must(w.Silence(mute, false)) })
					})
				})
				w.Loop.RunFor(soon())
				answered, crash := false, random.IntN(2) == 0
				w.Loop.Do(func() {
					m, key := m, key
					m.Apply(c.Policy, "", false, func(_ *policy.Changes, err error) {
						if answered = true; err == nil && holding(w, key) != ports {
							t.Errorf("turn %d succeeded, and %d ports have the key", turn, holding(w, key))
						}
					})
				})
				if halfway := random.IntN(ports); crash {
					w.Loop.RunUntil(time.Minute, func() bool { return answered || holding(w, key) > halfway })
					m = w.Start("", m.Crash(), c)
				}
				w.Loop.RunUntil(time.Minute, func() bool { return m.Idle() && (crash || answered) })
				if f := m.Snapshot(); holding(w, key) != ports && len(f.Problems()) == 0 && m.Idle() && crash {
					t.Errorf("in turn %d, %d ports have the key, and there is no problem", turn, holding(w, key))
				}
				if turn < 4 && random.IntN(2) == 0 && answered && !crash {
					continue
				}
				w.SetOptions(slow)
				w.Loop.RunFor(20 * time.Second)
				if !w.Loop.RunUntil(time.Minute, func() bool { return m.Idle() && len(m.Snapshot().Problems()) == 0 && holding(w, key) == ports }) {
					t.Fatalf("after turn %d, %d ports have the key; problems: %v", turn, holding(w, key), m.Snapshot().Problems())
				}
			}
		})
	}
}

func TestANewSAKeyEndsTrust(t *testing.T) {
	for _, restart := range [...]bool{false, true} {
		w, c := simtest.New(t, tree, 1, slow), usual
		withKey := func(key mad.Key) *config.Config {
			c := simtest.Configuration(t, "{}")
			c.Secrets.SAKey = &key
			return c
		}
		c.Policy, c.Keys = withKey(7), &vault{}
		m, host := w.BringUp(c), attach(w, "node00009")
		for _, number := range [...]mad.TrapNumber{mad.AnyTrap, mad.TrapBadMKey} {
			info := &mad.InformInfo{FirstLID: mad.PermissiveLID, Generic: 1, Subscribe: 1, Type: mad.AnyNoticeType, Number: number, Producer: mad.AnyProducer}
			to := transport.Address{LID: host.PortInfo().MasterSMLID, QP: 1, QKey: transport.GSIQKey}
			request := mad.NewSARequest(mad.Set, info, 0, 0)
			var header mad.SAHeader
			w.Must(header.Decode(request))
			header.SMKey = 7
			header.Encode(request)
			w.Loop.Do(func() { w.Must(host.Send(transport.Packet{Address: to, MAD: request})) })
		}
		w.Loop.RunFor(time.Second)
		for _, step := range []struct {
			key  mad.Key
			want string
		}{{7, "[true true]"}, {8, "[false]"}} {
			if c.Policy = withKey(step.key); restart {
				m = w.Start("", m.Quit(), c)
				m.Settle()
			} else {
				must(m.Reconfigure(c.Policy))
			}
			var trusted []bool
			for _, s := range m.Snapshot().AllSubscriptions() {
				trusted = append(trusted, s.Trusted)
			}
			if fmt.Sprint(trusted) != step.want {
				t.Errorf("with a restart %v, the subscriptions' trust is %v, and not %s", restart, trusted, step.want)
			}
		}
	}
}

func TestAnEarlierKeyIsFoundWithoutAViolation(t *testing.T) {
	w, c := simtest.New(t, tree, 1, slow), usual
	c.Policy, c.Keys = keyed(t, 0x5ec2e701, 1), &vault{}
	log := w.BringUp(c).Quit()
	c.Policy = keyed(t, 0x5ec2e702, 1)
	m := w.Start("", log, c)
	if m.Settle(); holding(w, 0x5ec2e702) != 44 || m.Status().SMPs.Retries > 0 {
		t.Errorf("%d ports have the new key, after %+v", holding(w, 0x5ec2e702), m.Status().SMPs)
	}
}

func TestRotationTellsOfDevicesOutOfReach(t *testing.T) {
	w, c := simtest.New(t, tree, 1, slow), usual
	c.Policy, c.Keys = keyed(t, 0x5ec2e701, 2), &vault{}
	m := w.BringUp(c)
	w.Must(w.Silence(w.GUID("leaf3"), true))
	w.Loop.RunFor(time.Minute)
	if _, err := m.Reconfigure(keyed(t, 0x5ec2e702, 2)); err == nil || !strings.Contains(err.Error(), "behind spine0") {
		t.Errorf("%d ports have the new key, and it says %v", holding(w, 0x5ec2e702), err)
	}
	w.Must(w.Silence(w.GUID("leaf3"), false))
	if w.Loop.RunFor(2 * time.Minute); holding(w, 0x5ec2e702) != 44 {
		t.Errorf("in the end %d ports have it", holding(w, 0x5ec2e702))
	}
}
