package sim_test

import (
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

func notice(p transport.Packet) (n mad.Notice) {
	n.Decode(mad.SMP(p.MAD).Data())
	return n
}

func (w *world) repress(trap transport.Packet, key mad.Key) {
	h := header(trap)
	h.Method = mad.TrapRepress
	h.Encode(trap.MAD)
	mad.SMP(trap.MAD).SetMKey(key)
	w.manager.send(trap)
}

func TestTrapsRepeatUntilRepressed(t *testing.T) {
	w := running(t)
	check(w.SetMKey(right, 0, 7, 0, 0))
	check(w.Unlink(cat, 1))
	count := func() (n int) {
		w.loop.RunFor(3 * time.Second)
		for _, p := range w.manager.take() {
			if notice(p).Number == mad.TrapLinkState {
				n++
			}
		}
		return n
	}
	trap := w.manager.take()[0]
	equal(t, "issuer", notice(trap).IssuerLID, rightLID)
	equal(t, "repeats", count(), 3)
	w.repress(trap, 8)
	equal(t, "after the wrong M_Key", count(), 3)
	w.repress(trap, 7)
	equal(t, "after repression", count(), 0)
}

func TestTrapsNeedARoute(t *testing.T) {
	w := running(t)
	check(w.Unlink(left, 3))
	got := w.manager.take()
	equal(t, "traps", len(got), 1)
	w.repress(got[0], 0)
	check(w.CorruptRoute(right, antLID, 4))
	w.loop.RunFor(time.Second)
	equal(t, "once rerouted", w.manager.take()[0].LID, rightLID)

	w.LoseTraps(1)
	w.loop.RunFor(time.Minute)
	equal(t, "while traps are lost", len(w.manager.take()), 0)
}

func TestEveryTrap(t *testing.T) {
	w := running(t)
	for _, number := range []mad.TrapNumber{128, 129, 130, 131, 144, 145, 256, 257, 258, 259} {
		check(w.Trap(right, 2, number))
		trap := w.manager.take()[0]
		equal(t, "number", notice(trap).Number, number)
		w.repress(trap, 0)
	}
	check(w.Rename(bee, "wasp"))
	equal(t, "renamed", new(notice(w.manager.take()[0])).Details().OtherChanges, true)

	stop := must(w.Storm(right, 2, mad.TrapLinkIntegrity, 100*time.Microsecond))
	equal(t, "storm", len(w.manager.take()), 101)
	stop()
	equal(t, "after the storm", len(w.manager.take()), 0)
}

func TestKillAndRevive(t *testing.T) {
	w := running(t)
	check(w.Unlink(right, 2))
	check(w.Kill(right))
	equal(t, "powered", w.Snapshot().Census(), fabric.Census{Switches: 1, Adapters: 3, Links: 1})
	equal(t, "reachable", w.manager.Snapshot().Census(), fabric.Census{Switches: 1, Adapters: 1, Links: 1})
	check(w.Revive(right))
	held := w.Snapshot()
	equal(t, "revived", held.Census(), fabric.Census{Switches: 2, Adapters: 3, Links: 4, Inactive: 3})
	equal(t, "its LID", held.ByGUID(right).Ports[0].LID, 0)
	equal(t, "its table", len(held.ByGUID(right).LFT), 0)
	equal(t, "a host's LID", held.ByGUID(bee).Ports[1].LID, beeLID)
}

func TestAPowerCutEmptiesTheQueue(t *testing.T) {
	w := newWorld(t, sim.Options{Latency: time.Millisecond})
	w.manager.send(directed(toRight, mad.Set, mad.AttrLEDInfo, 0, &mad.LEDInfo{On: true}))
	check(w.Kill(right))
	check(w.Revive(right))
	equal(t, "responses", len(w.manager.take()), 0)
	equal(t, "LED", must(w.LED(right)), false)
}

func TestRecabling(t *testing.T) {
	w := running(t)
	equal(t, "a port in use", w.Link(cat, 1, left, 9) != nil, true)
	check(w.Unlink(cat, 1))
	check(w.Link(cat, 1, left, 9))
	equal(t, "moved", mad.Description(w.get(toLeft.Then(9), mad.AttrNodeDescription, 0)), "cat")
	equal(t, "the old cable", w.Relink(right, 2) != nil, true)
	equal(t, "an unknown node", w.Unlink(0x999, 1) != nil, true)
}

func TestSickDevices(t *testing.T) {
	w := running(t)
	check(w.Silence(right, true))
	equal(t, "a silent switch", w.answersAt(toRight), false)
	equal(t, "behind it", w.answersAt(toBee), true)

	check(w.IgnoreSets(bee, true))
	equal(t, "acknowledged", w.setPort(toBee, 1, func(p *mad.PortInfo) { p.LID = 9 }), mad.StatusOK)
	equal(t, "ignored", must(w.PortInfo(bee, 1)).LID, beeLID)

	check(w.SetErrorRate(bee, 1, 1, mad.AttrNodeInfo))
	equal(t, "a lossy port", w.answersAt(toBee), false)
	w.get(toBee, mad.AttrNodeDescription, 0)

	check(w.SetGUID(cat, ant))
	var twin mad.NodeInfo
	twin.Decode(w.get(toCat, mad.AttrNodeInfo, 0))
	equal(t, "a twin's port", twin.PortGUID, w.manager.NodeInfo().PortGUID)
	equal(t, "the genuine one stays", w.Snapshot().ByGUID(ant).Name, "ant")
}
