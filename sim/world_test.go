package sim_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// The test fabric: ant -1 left 3-3 right 1- bee, with cat on port 2 of right and
// a second cable between the ports 4. Only right has an enhanced port 0.
const (
	ant, bee, cat, left, right mad.GUID = 0x100, 0x200, 0x300, 0x400, 0x500

	antLID, beeLID, catLID, leftLID, rightLID mad.LID = 1, 2, 3, 4, 5

	toAnt, toLeft, toRight, toBee, toCat mad.Path = "", "\x01", "\x01\x03", "\x01\x03\x01", "\x01\x03\x02"
)

var hdr = events.Signal{Width: mad.Width4x, Speed: mad.HDR, MTU: mad.MTU4096, VLs: mad.VLs8}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func testModel() *fabric.Fabric {
	f := fabric.New()
	for i, name := range []string{"ant", "bee", "cat", "left", "right"} {
		guid, hardware := mad.GUID(i+1)<<8, events.Hardware{Type: mad.Adapter, NumPorts: 2}
		if guid >= left {
			hardware = events.Hardware{Type: mad.Switch, NumPorts: 20, EnhancedPort0: guid == right, LinearFDBCap: 1024}
		}
		check(f.Add(&events.NodeFound{OnNode: events.OnNode{Node: events.Node{GUID: guid, Name: name}}, Hardware: hardware}))
	}
	link := func(a mad.GUID, aPort uint8, b mad.GUID, bPort uint8) {
		check(f.Add(&events.LinkUp{OnLink: events.OnLink{A: f.ByGUID(a).PortRef(aPort), B: f.ByGUID(b).PortRef(bPort)}, Signal: hdr}))
	}
	link(ant, 1, left, 1)
	link(left, 3, right, 3)
	link(left, 4, right, 4)
	link(bee, 1, right, 1)
	link(cat, 1, right, 2)
	return f
}

type world struct {
	testing.TB
	*sim.Fabric
	loop    *loop.Loop
	manager *client // on ant
}

func newWorld(t testing.TB, o sim.Options) *world {
	w := &world{TB: t, loop: loop.NewVirtual(1)}
	w.Fabric = sim.New(w.loop, testModel(), o)
	w.manager = w.attach("")
	check(w.manager.SetIsSM(true))
	return w
}

// client keeps what arrives at a port.
type client struct {
	*sim.Port
	world *world
	inbox []transport.Packet
	quiet bool
	mkey  mad.Key
}

func (w *world) attach(name string) *client {
	c := &client{Port: must(w.Attach(name)), world: w}
	c.Listen(c)
	return c
}

func (c *client) Fail(err error) { c.world.Fatal(err) }

func (c *client) Receive(p transport.Packet) {
	if !c.quiet {
		p.MAD = slices.Clone(p.MAD)
		c.inbox = append(c.inbox, p)
	}
}

func (c *client) send(p transport.Packet) { check(c.Send(p)) }

// take lets a little time pass, and empties the inbox.
func (c *client) take() (got []transport.Packet) {
	c.world.loop.RunFor(10 * time.Millisecond)
	got, c.inbox = c.inbox, nil
	return got
}

func header(p transport.Packet) (h mad.Header) {
	check(h.Decode(p.MAD))
	return h
}

// noAnswer is the status of a request that got no response.
const noAnswer mad.Status = 0xffff

// ask sends a request, and leaves in the inbox all but its response.
func (c *client) ask(request transport.Packet) (mad.Status, []byte) {
	if header(request).Class.IsSMP() {
		mad.SMP(request.MAD).SetMKey(c.mkey)
	}
	c.send(request)
	c.inbox = c.take()
	i := slices.IndexFunc(c.inbox, func(p transport.Packet) bool { return header(p).Method.IsResponse() })
	if i < 0 {
		return noAnswer, nil
	}
	response := c.inbox[i]
	c.inbox = slices.Delete(c.inbox, i, i+1)
	h, offset := header(response), 64
	if h.Dialect() == mad.OmniPath {
		if offset = mad.HeaderSize; h.Class.IsSMP() {
			offset = mad.OmniPath.DataOffset(h.Class)
		}
	}
	return h.Status, response.MAD[offset:]
}

type encoder interface{ Encode([]byte) }

type raw []byte

func (r raw) Encode(b []byte) { copy(b, r) }

func packet(class mad.Class, lid mad.LID, method mad.Method, attribute mad.Attribute, modifier uint32, data encoder) transport.Packet {
	p := transport.Packet{Address: transport.Address{LID: lid}, MAD: make([]byte, mad.Size), Timeout: time.Second}
	h := mad.NewHeader(class, method, attribute, modifier)
	h.Encode(p.MAD)
	if data != nil {
		data.Encode(p.MAD[64:])
	}
	if !class.IsSMP() {
		p.QP, p.QKey = 1, transport.GSIQKey
	}
	return p
}

func directed(path mad.Path, method mad.Method, attribute mad.Attribute, modifier uint32, data encoder) transport.Packet {
	if attribute == mad.AttrPortInfo {
		modifier ^= mad.ExtendedSpeedsModifier
	}
	p := packet(mad.ClassSubnDirected, mad.PermissiveLID, method, attribute, modifier, data)
	mad.SMP(p.MAD).SetPath(path)
	return p
}

func (w *world) get(path mad.Path, attribute mad.Attribute, modifier uint32) []byte {
	w.Helper()
	status, data := w.manager.ask(directed(path, mad.Get, attribute, modifier, nil))
	w.ok(status)
	return data
}

func (w *world) ok(status mad.Status) {
	w.Helper()
	equal(w, "status", status, mad.StatusOK)
}

func (w *world) set(path mad.Path, attribute mad.Attribute, modifier uint32, data encoder) mad.Status {
	status, _ := w.manager.ask(directed(path, mad.Set, attribute, modifier, data))
	return status
}

func (w *world) setPort(path mad.Path, num uint8, change func(*mad.PortInfo)) mad.Status {
	var info mad.PortInfo
	info.Decode(w.get(path, mad.AttrPortInfo, uint32(num)))
	info = info.ForSet()
	change(&info)
	return w.set(path, mad.AttrPortInfo, uint32(num), &info)
}

func (w *world) setState(path mad.Path, num uint8, state mad.PortState) mad.Status {
	return w.setPort(path, num, func(p *mad.PortInfo) { p.State = state })
}

func (w *world) setSwitch(path mad.Path, change func(*mad.SwitchInfo)) mad.Status {
	var info mad.SwitchInfo
	info.Decode(w.get(path, mad.AttrSwitchInfo, 0))
	info.PortStateChange = false
	change(&info)
	return w.set(path, mad.AttrSwitchInfo, 0, &info)
}

// address gives out LIDs and routes.
func (w *world) address() *world {
	for i, path := range []mad.Path{toAnt, toBee, toCat, toLeft, toRight} {
		w.ok(w.setPort(path, 0, func(p *mad.PortInfo) { p.LID, p.MasterSMLID = mad.LID(i+1), antLID }))
	}
	for path, table := range map[mad.Path]raw{toLeft: {255, 1, 3, 3, 0, 3}, toRight: {255, 3, 1, 2, 3, 0}} {
		w.ok(w.set(path, mad.AttrLFT, 0, table))
		w.ok(w.setSwitch(path, func(s *mad.SwitchInfo) { s.LinearFDBTop, s.PortStateChange = rightLID, true }))
	}
	return w
}

func (w *world) activate() *world {
	w.Helper()
	ports := map[mad.Path][]uint8{toAnt: {1}, toBee: {1}, toCat: {1}, toLeft: {1, 3, 4}, toRight: {0, 1, 2, 3, 4}}
	for _, state := range []mad.PortState{mad.PortArmed, mad.PortActive} {
		for path, nums := range ports {
			for _, num := range nums {
				w.ok(w.setState(path, num, state))
			}
		}
	}
	return w
}

func running(t testing.TB) *world { return newWorld(t, sim.Options{}).address().activate() }

func (w *world) state(node mad.GUID, num uint8) mad.PortState {
	return must(w.PortInfo(node, num)).State
}

// violated requires that the last violation mention text, or that there be none if it is empty.
func (w *world) violated(text string) {
	w.Helper()
	all := w.Violations()
	if (len(all) == 0) != (text == "") || len(all) > 0 && !strings.Contains(all[len(all)-1].String(), text) {
		w.Errorf("violations: got %v, want one about %q", all, text)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
