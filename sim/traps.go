package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// trap is a notice that an end port repeats until it is repressed. A port
// keeps one for each trap number, so a new notice takes the place of an old one.
type trap struct {
	notice mad.Notice
	tid    uint64
	repeat *loop.Timer // nil until it has been sent
}

// changed is the content of trap 144.
func (p *port) changed() mad.TrapDetails {
	return mad.TrapDetails{LID: p.info.LID, Capabilities: p.read(p).Capabilities}
}

// raise makes an end port report to its manager, if it has one.
func (f *Fabric) raise(p *port, number mad.TrapNumber, details mad.TrapDetails) {
	if p.node.dead || p.info.MasterSMLID == 0 {
		return
	}
	notice := mad.Notice{Generic: true, Type: mad.NoticeUrgent, Producer: uint32(p.node.Type), Number: number, Dialect: f.dialect}
	if number >= mad.TrapBadMKey && number <= mad.TrapSwitchBadPKey {
		notice.Type = mad.NoticeSecurity
	} else if number >= mad.TrapLocalChange {
		notice.Type = mad.NoticeInformational
	}
	notice.SetDetails(details)

	h := p.hosted()
	if i := slices.IndexFunc(h.traps, func(t *trap) bool { return t.notice.Number == number }); i >= 0 {
		if h.traps[i].repeat == nil {
			h.traps[i].notice = notice
			return
		}
		h.forget(i)
	}
	f.trapTID++
	t := &trap{notice: notice, tid: uint64(f.trapTID)}
	h.traps = append(h.traps, t)
	f.loop.Soon(func() { f.sendTrap(p, t) })
}

func (f *Fabric) sendTrap(from *port, t *trap) {
	if !slices.Contains(from.host.traps, t) {
		return
	}
	t.repeat = f.loop.After(cmp.Or(f.options.TrapInterval, time.Second), func() { f.sendTrap(from, t) })
	if from.node.silent {
		return
	}
	f.counters.Traps++
	h := f.dialect.NewHeader(mad.ClassSubnLID, mad.Trap, mad.AttrNotice, 0)
	h.TID, t.notice.IssuerLID = t.tid, from.info.LID
	p := f.newPacket(h, nil)
	if f.chance(f.options.TrapLoss) {
		f.drop(p, &f.counters.Lost)
		return
	}
	to := transport.Address{LID: from.info.MasterSMLID, SL: from.info.MasterSMSL}
	if f.dialect == mad.OmniPath {
		t.notice.EncodeSTL(p.resize(mad.OmniPath.DataOffset(h.Class), mad.STLNoticeSize))
		to.PKeyIndex = uint16(from.managementIndex(mad.LimitedManagementPKey))
	} else {
		t.notice.Encode(mad.SMP(p.mad).Data())
	}
	p.address(from, to, 0)
	f.transmit(p, from)
}

func (f *Fabric) repress(p *port, tid uint64) {
	h := p.hosted()
	if i := slices.IndexFunc(h.traps, func(t *trap) bool { return t.tid == tid }); i >= 0 {
		h.forget(i)
		f.counters.Repressed++
	}
}

func (h *host) forget(i int) {
	h.traps[i].repeat.Stop()
	h.traps = slices.Delete(h.traps, i, i+1)
}

// Trap makes a port raise a trap, with details that suit its number.
func (f *Fabric) Trap(node mad.GUID, num uint8, number mad.TrapNumber) error {
	return f.onPort(node, num, func(p *port) {
		details := p.end().changed()
		details.Port, details.SystemImage, details.DestinationLID = p.num, p.node.SystemGUID, details.LID
		details.Method, details.Attribute = mad.Set, mad.AttrPortInfo
		if p.peer != nil && number >= mad.TrapBadMKey {
			details.LID = p.peer.end().info.LID
		}
		f.raise(p.end(), number, details)
	})
}

// Storm makes a port raise a trap now and then at every interval, until stop is called.
func (f *Fabric) Storm(node mad.GUID, num uint8, number mad.TrapNumber, interval time.Duration) (stop func(), err error) {
	if err := f.Trap(node, num, number); err != nil {
		return nil, err
	}
	var (
		timer *loop.Timer
		again func()
	)
	interval = max(interval, time.Microsecond)
	again = func() {
		_ = f.Trap(node, num, number) // the port is known to exist
		timer = f.loop.After(interval, again)
	}
	timer = f.loop.After(interval, again)
	return func() { timer.Stop() }, nil
}

// LoseTraps sets the chance that a trap vanishes. At 1, no trap arrives.
func (f *Fabric) LoseTraps(chance float64) { f.options.TrapLoss = chance }
