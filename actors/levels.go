package actors

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/policy"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// LevelRequest is what one host would ask about another. What is zero is not asked for.
type LevelRequest struct {
	From    string      `json:"from"`
	To      string      `json:"to"`
	PKey    policy.PKey `json:"pkey,omitzero"`
	Service uint64      `json:"service,omitzero"`
}

// Level is the path that the administrator gives two ports, and the lanes that the devices give that path.
type Level struct {
	From   events.Port `json:"from"`
	To     events.Port `json:"to"`
	Denied string      `json:"denied,omitzero"` // why their packets do not arrive
	PKey   mad.PKey    `json:"p_key,omitzero"`
	SL     mad.SL      `json:"sl"`
	MTU    mad.MTU     `json:"mtu,omitzero"`
	Mbps   int         `json:"mbps,omitzero"`
	Hops   []Hop       `json:"hops,omitzero"`
}

// Hop is the lane on which a port sends.
type Hop struct {
	Port events.Port `json:"port"`
	VL   uint8       `json:"vl"`
}

func (l Level) String() string {
	lines := []string{fmt.Sprintf("from %v to %v:", l.From, l.To)}
	if l.PKey != 0 {
		lines[0] += fmt.Sprintf(" SL %d, P_Key %v, MTU %v, %v", l.SL, l.PKey, l.MTU, mad.RateOf(l.Mbps))
	}
	for _, hop := range l.Hops {
		lines = append(lines, fmt.Sprintf("  VL %d out of %v", hop.VL, hop.Port))
	}
	if l.Denied != "" {
		lines = append(lines, "  "+l.Denied)
	}
	return strings.Join(lines, "\n")
}

// Level asks the administrator as one host would about another, then reads the SL-to-VL table of each port on the way.
func (m *Manager) Level(r LevelRequest, done func(*Level, error)) {
	from, err := m.endPort(r.From)
	to, toErr := m.endPort(r.To)
	if err = cmp.Or(err, toErr); err == nil && !m.mayWrite() {
		err = errNotMaster
	}
	if err != nil {
		done(nil, err)
		return
	}
	l := &Level{From: m.model.Ref(from), To: m.model.Ref(to)}
	path := m.admin.path(from, to, r)
	if path == nil {
		l.Denied = "no path: they share no such partition in which one is a full member, or have no route"
		done(l, nil)
		return
	}
	l.PKey, l.SL, l.MTU, l.Mbps = path.PKey, path.SL, path.MTU.Value, path.Rate.Value.Mbps()
	hops, err := m.model.Route(from, path.DLID)
	var read barrier
	l.Hops = make([]Hop, len(hops))
	in := uint8(0)
	for i, at := range hops {
		l.Hops[i].Port = m.model.Ref(at)
		finished := read.add()
		dialectOf(m.wire()).readLane(m, m.discovery.find(l.From), m.discovery.find(l.Hops[i].Port), in, l.SL, func(vl uint8, failure error) {
			if l.Hops[i].VL = vl; failure != nil {
				err = fmt.Errorf("%v: %w", l.Hops[i].Port, failure)
			} else if vl == mad.ManagementVL {
				l.Denied = "VL 15 drops these packets: map this SL to another lane"
			}
			finished()
		})
		in = m.model.Port(at).Peer.Port
	}
	read.wait(func() { done(l, err) })
}

// endPort finds the one port with a LID that a name stands for.
func (m *Manager) endPort(text string) (fabric.End, error) {
	at, err := m.model.Lookup(text)
	if err != nil {
		return at, err
	}
	n := m.model.Node(at.Node)
	var found []fabric.End
	for num := range n.EndPorts() {
		if at.Port == 0 || at.Port == num || n.IsSwitch() {
			found = append(found, n.End(num))
		}
	}
	if len(found) != 1 {
		return at, fmt.Errorf("%q means %d linked ports: name one, as in %v:1", text, len(found), n.GUID)
	}
	return found[0], nil
}

func (a *administrator) path(from, to fabric.End, r LevelRequest) *mad.PathRecord {
	ask := &mad.PathRecord{SLID: a.model.Port(from).LID, DLID: a.model.Port(to).LID, ServiceID: r.Service}
	mask := mad.PathSLID | mad.PathDLID
	if ask.PKey = mad.PKey(r.PKey) | mad.FullMember; r.PKey != 0 {
		mask |= mad.PathPKey
	}
	if r.Service != 0 {
		mask |= mad.PathServiceID
	}
	reply, _ := a.logic.Handle(a.model, transport.Packet{Address: transport.Address{LID: ask.SLID}, MAD: mad.NewSARequest(mad.Get, ask, mask, 0)})
	var header mad.SAHeader
	if header.Decode(reply) != nil || header.Status != mad.StatusOK {
		return nil
	}
	ask.Decode(reply[mad.SAHeaderSize:])
	return ask
}
