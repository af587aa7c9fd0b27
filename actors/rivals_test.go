package actors_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/internal/simtest"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// poser is a host that answers SMInfo, always the same, and does nothing else.
type poser struct {
	*sim.Port
	info mad.SMInfo
}

func pose(w *simtest.World, host string, info mad.SMInfo) *poser {
	p := &poser{must(w.Attach(host)), info}
	p.info.GUID = p.NodeInfo().PortGUID
	p.Listen(p)
	w.Loop.Do(func() { w.Must(p.SetIsSM(true)) })
	return p
}

func (p *poser) Fail(error) {}
func (p *poser) Receive(packet transport.Packet) {
	var h mad.Header
	if h.Decode(packet.MAD) == nil && h.Attribute == mad.AttrSMInfo && !h.Method.IsResponse() {
		reply, header := mad.SMP(bytes.Clone(packet.MAD)), h.Response(mad.StatusOK)
		header.Encode(reply)
		p.info.Encode(reply.Data())
		_ = p.Send(transport.Packet{Address: packet.Address, MAD: reply})
	}
}

func complains(m *simtest.Manager, words string) bool {
	return slices.ContainsFunc(m.Own().Problems(), func(p events.Problem) bool { return strings.Contains(p.Text, words) })
}

func TestAHostThatPosesAsAManagerStopsNothingForLong(t *testing.T) {
	for name, c := range map[string]struct {
		claim mad.SMInfo
		first bool // it was there before Weft
		costs time.Duration
	}{
		"a lesser master":                 {mad.SMInfo{State: mad.SMMaster, SMKey: 1}, false, 6 * time.Second},
		"a better master":                 {mad.SMInfo{State: mad.SMMaster, SMKey: 1, Priority: 15}, false, 95 * time.Second},
		"a better master without the key": {mad.SMInfo{State: mad.SMMaster, SMKey: 7, Priority: 15}, false, 0},
		"a better standby":                {mad.SMInfo{State: mad.SMStandby, SMKey: 1, Priority: 15}, false, 95 * time.Second},
		"the master of a cold fabric":     {mad.SMInfo{State: mad.SMMaster, SMKey: 1}, true, 95 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			w := simtest.New(t, tree, 1, slow)
			var m *simtest.Manager
			if !c.first {
				m = w.BringUp(withPriority(5, 0))
			}
			host := pose(w, "node00020", c.claim)
			if c.first {
				m = w.Start("", nil, withPriority(5, 0))
			}
			var lost time.Duration
			for range 3000 {
				w.Loop.RunFor(100 * time.Millisecond)
				if phase := m.Status().Phase; phase == "standing by" || phase == "checking for other managers" {
					lost += 100 * time.Millisecond
				}
			}
			if lost > c.costs || lost < c.costs/2 || !complains(m, "so it is ignored") {
				t.Errorf("it waited for %v, and has the problems %v", lost, m.Own().Problems())
			}
			w.Must(w.Unlink(w.GUID("leaf1"), 6))
			requireMaster(time.Second, m)
			w.Must(host.Close())
			if w.Loop.RunFor(5 * time.Second); complains(m, "ignored") {
				t.Error("the problem outlives its cause")
			}
		})
	}
}

func TestAMasterThatManagesIsNeverWrittenOver(t *testing.T) {
	for _, key := range []mad.Key{1, 7} {
		w := simtest.New(t, tree, 1, slow)
		m := w.BringUp(withPriority(5, 0))
		rival := pose(w, "node00020", mad.SMInfo{State: mad.SMMaster, SMKey: key})
		w.Loop.RunFor(10 * time.Second)
		w.Must(w.CorruptPort(w.GUID("leaf5"), 0, func(p *mad.PortInfo) { p.MasterSMLID = rival.PortInfo().LID }))
		w.Loop.RunFor(1100 * time.Millisecond)
		w.OnSet(func(write sim.Write) { t.Errorf("with SM_Key %d, it wrote %+v", uint64(key), write) })
		w.Must(w.Unlink(w.GUID("leaf1"), 6))
		if w.Loop.RunFor(5 * time.Minute); !complains(m, "is master too") || complains(m, "another SM_Key") != (key != 1) {
			t.Errorf("its problems are %v", m.Own().Problems())
		}
	}
}

func TestSetsThatWereQueuedStopAtASecondMaster(t *testing.T) {
	w := simtest.New(t, "ft2:24", 1, sim.Options{Latency: 20 * time.Millisecond})
	m := w.BringUp(governed(t, "{}"))
	rival := pose(w, "node00020", mad.SMInfo{State: mad.SMStandby, SMKey: 1})
	w.Loop.RunFor(10 * time.Second)
	w.Loop.Do(func() { m.Apply(simtest.Configuration(t, "qos: {}"), "", false, func(*policy.Changes, error) {}) })
	w.Loop.RunFor(100 * time.Millisecond)
	rival.info.State = mad.SMMaster
	if !w.Loop.RunUntil(3*time.Second, func() bool { return complains(m, "is master too") }) || m.Idle() {
		t.Fatalf("it is %s", m.Status().Phase)
	}
	w.Loop.RunFor(100 * time.Millisecond) // for those on the wire
	w.OnSet(func(write sim.Write) { t.Errorf("it wrote %+v", write) })
	w.Loop.RunFor(2 * time.Second)
}

// sendSMInfo has a host send an SMInfo by LID, and returns the answer.
func (c *client) sendSMInfo(to mad.LID, method mad.Method, modifier uint32, key mad.Key, info mad.SMInfo) (answer mad.SMInfo) {
	smp, header := mad.SMP(make([]byte, mad.Size)), mad.NewHeader(mad.ClassSubnLID, method, mad.AttrSMInfo, modifier)
	header.Encode(smp)
	smp.SetMKey(key)
	info.Encode(smp.Data())
	if c.exchange(transport.Address{LID: to}, smp) {
		answer.Decode(mad.SMP(c.last).Data())
	}
	return answer
}

func TestOrdersToAStandbyNeedTheMKey(t *testing.T) {
	config := usual
	config.Policy = keyed(t, 0x11, 1)
	team, first, second := warmPair(t, config, usual)
	host, standby := attach(team.World, "node00009"), second.Port.PortInfo().LID
	master := mad.SMInfo{GUID: first.Port.NodeInfo().PortGUID, State: mad.SMMaster, SMKey: 1}
	const disable = 3
	for key, want := range []mad.SMState{0: mad.SMStandby, 1: mad.SMNotActive} {
		host.sendSMInfo(standby, mad.Set, disable, mad.Key(key*0x11), master)
		// OpenSM ignores a manager that hides even the well-known SM_Key.
		if got := host.sendSMInfo(standby, mad.Get, 0, 0, mad.SMInfo{}); got.State != want || got.SMKey != 1 {
			t.Errorf("after an order with M_Key %#x, it is %v", key*0x11, got.State)
		}
	}
}

func TestAMasterThatStartsOverKeepsItsName(t *testing.T) {
	team, first, second := warmPair(t, usual, usual)
	w, host := team.World, attach(team.World, "node00021")
	w.Loop.Do(func() { first.Execute(actors.Command{Verb: actors.Handover}, func(actors.Outcome, error) {}) })
	for range 200 {
		if got := host.sendSMInfo(second.Port.PortInfo().LID, mad.Get, 0, 0, mad.SMInfo{}); got.State == mad.SMMaster && got.GUID == 0 {
			t.Fatal("it answered with no GUID, which other managers ignore")
		}
	}
	requireMaster(time.Second, second, first)
}
