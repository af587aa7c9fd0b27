package sa_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestBroadcastIsRepairedWithoutALoop(t *testing.T) {
	for _, spec := range []string{"ft3:4:4", "torus:3:3:3:1"} {
		l := newLive(t, spec, true)
		if l.kinds["multicast.written"] > 0 {
			t.Error("a fabric without members had its tables written")
		}
		l.sim.SetOptions(sim.Options{Jitter: 3 * time.Millisecond})
		l.do(l.joinAll)
		l.checkBroadcast(l.hosts)
		l.sim.OnSet(func(sim.Write) {
			for _, h := range l.hosts {
				_, err := l.sim.Multicast(h.at.GUID, 1, mad.MinMulticastLID)
				l.check(err)
			}
		})
		for _, on := range []bool{false, true, true} {
			link, writes := l.trunk(on), l.kinds["multicast.written"]
			l.do(func() { l.check(l.sim.Unlink(link.GUID, link.Num)) })
			if l.checkBroadcast(l.hosts); (l.kinds["multicast.written"] > writes) != on {
				t.Errorf("%s: the loss of %v, on the tree: %v, took %d writes", spec, link, on, l.kinds["multicast.written"]-writes)
			}
			l.do(func() { l.check(l.sim.Relink(link.GUID, link.Num)) })
			l.checkBroadcast(l.hosts)
		}
	}
}

func TestSilentSwitchHoldsUpOnlyItsOwnHosts(t *testing.T) {
	l := newLive(t, "ft2:4", true)
	last := l.hosts[len(l.hosts)-1]
	leaf := l.model().Node(l.model().ByGUID(last.at.GUID).Ports[1].Peer.Node).GUID
	l.check(l.sim.Silence(leaf, true))
	l.loop.Do(l.joinAll)
	l.loop.RunFor(100 * time.Millisecond)
	l.checkBroadcast(l.hosts[:len(l.hosts)-2])
	l.loop.RunFor(2 * time.Second)
	l.do(func() { l.check(l.sim.Silence(leaf, false)) })
	l.checkBroadcast(l.hosts)
}

func TestRegistrationsOutlastARestartButNotTheirPort(t *testing.T) {
	l := newLive(t, "ft2:4", true)
	l.do(l.joinAll)
	writes := l.kinds["multicast.written"]
	l.start()
	if l.checkBroadcast(l.hosts); l.kinds["multicast.written"] > writes {
		t.Error("a restart rewrote multicast tables")
	}

	last := l.hosts[len(l.hosts)-1]
	l.do(func() { l.check(l.sim.Unlink(last.at.GUID, 1)) })
	l.do(func() { l.check(l.sim.Relink(last.at.GUID, 1)) })
	l.checkBroadcast(l.hosts[:len(l.hosts)-1])
}

func TestHostsThatWereOnlyCutOffKeepTheirRegistrations(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(l *live, last *host)
		lost      int
	}{
		"for a moment":     {func(*live, *host) {}, 0},
		"across a restart": {func(l *live, _ *host) { l.start() }, 0},
		"for an hour":      {func(l *live, _ *host) { l.loop.RunFor(time.Hour) }, 2},
		"and one restarts": {func(l *live, last *host) {
			l.do(func() { l.check(errors.Join(l.sim.Unlink(last.at.GUID, 1), l.sim.Relink(last.at.GUID, 1))) })
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLive(t, "ft2:4", true)
			l.do(l.joinAll)
			last := l.hosts[len(l.hosts)-1]
			claim := func(h *host) mad.GUID {
				r := &mad.GUIDInfoRecord{LID: h.PortInfo().LID, Block: 1, GUIDs: mad.GUIDBlock{0xa11a5}}
				got, err := l.ask(h, mad.Set, r, mad.RecordLID|mad.GUIDInfoRecordBlock|mad.GUIDInfoRecordGUID0)
				l.check(err)
				return got[0].(*mad.GUIDInfoRecord).GUIDs[0]
			}
			claim(last)
			f := l.manager.Snapshot()
			leaf := f.Node(f.ByGUID(last.at.GUID).Ports[1].Peer.Node)
			uplinks := func(change func(mad.GUID, uint8) error) {
				for num, p := range leaf.Links() {
					if f.Node(p.Peer.Node).IsSwitch() {
						l.check(change(leaf.GUID, num))
					}
				}
			}
			asked, _ := l.sim.Reregistrations(last.at.GUID, 1)
			l.do(func() { uplinks(l.sim.Unlink) })
			if l.checkBroadcast(l.hosts[:len(l.hosts)-2]); claim(l.hosts[1]) != 0 {
				t.Error("another port took the alias")
			}
			c.meanwhile(l, last)
			l.do(func() { uplinks(l.sim.Relink) })
			l.checkBroadcast(l.hosts[:len(l.hosts)-c.lost])
			if now, _ := l.sim.Reregistrations(last.at.GUID, 1); now != asked+1 || l.model().IsAlias(0xa11a5) != (c.lost == 0) {
				t.Errorf("the host was asked to reregister %d times, and has aliases %v", now-asked, l.model().Aliases(last.guid))
			}
		})
	}
}

func TestMovedCableClosesNoLoop(t *testing.T) {
	// Two links of the tree trade ends while no manager runs. One of the two ways closes a loop.
	for swap := range 2 {
		l := newLive(t, "ft3:4:4", true)
		// The last of many groups is the slowest for the next manager to find.
		const groups = 900
		create := func(h *host, i int) {
			r := &mad.MCMemberRecord{MGID: mad.NewGID(0xff12<<48, mad.GUID(i)), PortGID: h.gid(), PKey: mad.DefaultPKey, JoinState: mad.JoinFull}
			h.send(mad.Set, r, 0x130c7, i)
		}
		for i := 1; i < groups; i++ {
			l.loop.Do(func() { create(l.hosts[i%len(l.hosts)], i) })
			l.loop.RunFor(time.Microsecond)
		}
		l.do(func() {
			for _, h := range l.hosts {
				create(h, groups)
			}
		})
		f, mlid := l.manager.Snapshot(), mad.MinMulticastLID+groups
		var links [][2]events.Port
		for a, b := range f.Links() {
			if f.Node(a.Node).MFT[mlid].Has(a.Port) && f.Node(b.Node).MFT[mlid].Has(b.Port) {
				links = append(links, [2]events.Port{f.Ref(a), f.Ref(b)})
			}
		}
		x, y := links[0], links[len(links)-1]
		l.do(func() {
			l.manager.Stop(nil)
			l.check(errors.Join(l.sim.Unlink(x[0].GUID, x[0].Num), l.sim.Unlink(y[0].GUID, y[0].Num)))
			for i := range 2 {
				l.check(l.sim.Link(x[i].GUID, x[i].Num, y[i^swap].GUID, y[i^swap].Num))
			}
		})
		l.sim.SetOptions(sim.Options{Latency: time.Millisecond})
		l.sim.OnSet(func(sim.Write) {
			for _, h := range l.hosts {
				_, err := l.sim.Multicast(h.at.GUID, 1, mlid)
				l.check(err)
			}
		})
		l.log = actors.NoLog()
		l.start()
		if l.do(l.joinAll); l.model().Census().Inactive > 0 {
			t.Error("a link is not Active")
		}
		l.checkBroadcast(l.hosts)
	}
}

// forgetTops turns every switch into one that has no MulticastFDBTop.
func (l *live) forgetTops() {
	for n := range l.model().Nodes() {
		if n.IsSwitch() {
			l.check(l.sim.CorruptPort(n.GUID, 0, func(p *mad.PortInfo) { p.Capabilities &^= mad.CapMulticastFDBTop }))
			l.check(l.sim.CorruptSwitch(n.GUID, func(s *mad.SwitchInfo) { s.MulticastFDBTop = 0 }))
		}
	}
}

func TestAnotherManagersEntriesAreRemoved(t *testing.T) {
	for name, prepare := range map[string]func(*live){
		"with tops":    func(l *live) { l.log = actors.NoLog() },
		"without tops": func(l *live) { l.forgetTops(); l.log = actors.NoLog() },
		"after a manager that stopped before it had read them": func(l *live) {
			l.forgetTops()
			l.log = actors.NoLog()
			l.launch()
			l.until(func() bool { return l.model().Manager.Up != nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLive(t, "ft2:4", true)
			l.do(l.joinAll)
			prepare(l)
			l.start()
			l.checkBroadcast(l.hosts[:1])
			l.do(func() { l.hosts[0].join(); l.hosts[5].join() })
			l.checkBroadcast([]*host{l.hosts[0], l.hosts[5]})
		})
	}
}

func TestCleanRestartReadsNoMulticastTable(t *testing.T) {
	l := newLive(t, "ft2:4", true)
	l.do(l.joinAll)
	l.forgetTops()
	l.start()
	if up := l.model().Manager.Up.SMPs; l.manager.Status().SMPs.Sent != up {
		t.Errorf("%d SMPs followed SUBNET UP", l.manager.Status().SMPs.Sent-up)
	}
}

func TestReportsReachTheSubscribersOwnQPInOrder(t *testing.T) {
	l := newLive(t, "ft2:4", true)
	watcher, mute, subject := l.hosts[1], l.hosts[2], l.hosts[7]
	watcher.QP, watcher.deaf, mute.deaf = 77, 2, 1000
	for _, h := range []*host{watcher, mute} {
		_, err := l.ask(h, mad.Set, &mad.InformInfo{
			FirstLID: mad.PermissiveLID, Generic: 1, Subscribe: 1, Type: mad.AnyNoticeType, Number: mad.AnyTrap, Producer: mad.AnyProducer,
		}, 0)
		l.check(err)
	}
	l.do(func() {
		subject.send(mad.Set, &mad.MCMemberRecord{PortGID: subject.gid(), PKey: mad.DefaultPKey, JoinState: mad.JoinFull}, 0x130c7, 1)
	})
	l.do(func() { l.check(l.sim.Unlink(subject.at.GUID, 1)) })
	l.do(func() { l.check(l.sim.Relink(subject.at.GUID, 1)) })
	var got []mad.TrapNumber
	for _, n := range watcher.reports {
		if got = append(got, n.Number); n.Number < mad.TrapGroupCreated && n.Details().GID != subject.gid() {
			t.Errorf("trap %d is about %v", n.Number, n.Details().GID)
		}
	}
	if want := []mad.TrapNumber{66, 128, 65, 67, 128, 64}; !slices.Equal(got, want) {
		t.Errorf("got traps %v, want %v", got, want)
	}
	if l.loop.RunFor(time.Minute); l.manager.Status().SA.ReportsDropped != 6 {
		t.Errorf("got %+v", l.manager.Status().SA)
	}
}

func TestLeasesRunOutAcrossARestart(t *testing.T) {
	l := newLive(t, "ft2:4", true)
	r := &mad.ServiceRecord{GID: l.hosts[1].gid(), Lease: 15}
	_, err := l.ask(l.hosts[1], mad.Set, r, mad.ServiceID|mad.ServiceGID|mad.ServiceLease)
	l.check(err)
	l.start()
	for _, want := range []error{nil, mad.StatusNoRecords} {
		l.do(func() {})
		if _, err := l.ask(l.hosts[2], mad.Get, r, mad.ServiceGID); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestAliasReachesTheDevice(t *testing.T) {
	l := newLive(t, "ft2:4", true)
	h, sets := l.hosts[3], 0
	l.sim.OnSet(func(w sim.Write) {
		if w.Attribute == mad.AttrGUIDInfo && w.Node == h.at.GUID && w.Modifier == 1 {
			sets++
		}
	})
	l.do(func() {
		h.send(mad.Set, &mad.GUIDInfoRecord{LID: h.PortInfo().LID, Block: 1}, mad.RecordLID|mad.GUIDInfoRecordBlock|mad.GUIDInfoRecordGUID0, 1)
	})
	if sets != 1 || len(l.model().Problems()) > 0 {
		t.Errorf("%d Sets, and problems %v", sets, l.model().Problems())
	}
}

func TestGreedyHostStarvesNoOne(t *testing.T) {
	l := newLive(t, "ft2:4", true)
	greedy, modest, before := l.hosts[1], l.hosts[2], -1
	l.sim.SetOptions(sim.Options{Latency: 50 * time.Microsecond})
	modest.heard = func([]byte) { before = len(greedy.replies) }
	l.do(func() {
		for tid := range 100 {
			greedy.send(mad.GetTable, &mad.SLToVLRecord{}, 0, tid)
		}
		modest.send(mad.GetTable, &mad.SLToVLRecord{}, 0, 0)
	})
	if before < 0 || before > 1 || len(greedy.replies) != 16 {
		t.Errorf("the modest host waited for %d of the greedy one's %d answers", before, len(greedy.replies))
	}

	l.check(l.sim.Silence(l.hosts[5].at.GUID, true))
	if _, err := l.ask(greedy, mad.GetTable, &mad.SLToVLRecord{}, 0); !errors.Is(err, mad.StatusNoResources) {
		t.Errorf("a table that cannot be read in full gives %v", err)
	}
}
