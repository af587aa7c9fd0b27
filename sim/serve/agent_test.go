package serve_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sim"
	"github.com/weft-fabric/weft/sim/serve/servetest"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/ibsim"
	"github.com/weft-fabric/weft/transport/mad"
	"github.com/weft-fabric/weft/transport/umad"
)

const umad0 = "/dev/infiniband/umad0"

func registration(class mad.Class, methods uint64) *umad.Registration {
	r := &umad.Registration{Class: class, ClassVersion: class.Version(), Methods: [2]uint64{methods}}
	if !class.IsSMP() {
		r.QP = 1
	}
	return r
}

func register(d umad.Device, class mad.Class, methods uint64) (id uint32) {
	r := registration(class, methods)
	check(d.Register(r))
	return r.ID
}

func write(d umad.Device, agent uint32, p transport.Packet, retries uint32) {
	h := umad.Header{Agent: agent, TimeoutMs: uint32(p.Timeout.Milliseconds()), Retries: retries}
	must(d.Write(append(umad.AppendHeader(nil, h, p.Address), p.MAD...)))
}

func read(d umad.Device) (h umad.Header, m mad.Header) {
	frame := make([]byte, 4096)
	must(d.Read(frame))
	h, _ = umad.DecodeHeader(frame)
	check(m.Decode(frame[umad.HeaderSize:]))
	return h, m
}

func open(t *testing.T, s *servetest.Served, node string) umad.Device {
	d := must(ibsim.Driver{Simulator: s.Name, Node: node}.OpenDevice(umad0))
	t.Cleanup(func() { d.Close() })
	return d
}

func TestTimeoutsRetriesAndDuplicates(t *testing.T) {
	s := servetest.Serve(t, "ft2:4", sim.Options{})
	d := open(t, s, "")
	agent := register(d, mad.ClassSubnDirected, 0)
	lost := directed("\x01\x63", mad.AttrNodeInfo, 7)
	lost.Timeout = time.Millisecond
	write(d, agent, lost, 3)
	h, m := read(d)
	equal(t, "timed out", h, umad.Header{Agent: agent, Status: uint32(unix.ETIMEDOUT), TimeoutMs: 1, Retries: 3, Length: 88})
	equal(t, "its TID", m.TID, 7)
	equal(t, "copies", s.Stats().Unroutable, 4)

	lost.Timeout = time.Minute
	write(d, agent, lost, 0)
	write(d, agent, lost, 0)
	h, _ = read(d)
	equal(t, "a TID in use", unix.Errno(h.Status), unix.EINVAL)

	unawaited := directed("", mad.AttrNodeInfo, 8)
	unawaited.Timeout = 0
	write(d, agent, unawaited, 0)
	write(d, agent, directed("", mad.AttrNodeInfo, 0xdeadbeef_00000009), 0)
	_, m = read(d)
	equal(t, "the one awaited", uint32(m.TID), 9)
	equal(t, "the upper half is the driver's", m.TID>>32 != 0xdeadbeef, true)
}

func TestMethodMasks(t *testing.T) {
	s := servetest.Serve(t, "ft2:4", sim.Options{})
	asker, server := open(t, s, ""), open(t, s, "leaf0")
	agent := register(asker, mad.ClassSubnDirected, 0)
	register(server, mad.ClassSubnDirected, 1<<mad.Set)
	write(asker, agent, directed("\x01", mad.AttrSMInfo, 1), 0)
	_, m := read(asker)
	equal(t, "unclaimed", m.Status, mad.StatusBadAttribute)

	getter := register(server, mad.ClassSubnDirected, 1<<mad.Get)
	write(asker, agent, directed("\x01", mad.AttrSMInfo, 2), 0)
	h, _ := read(server)
	equal(t, "agent", h.Agent, getter)

	claim := registration(mad.ClassSubnDirected, 1<<mad.Get)
	equal(t, "claimed twice", errors.Is(open(t, s, "leaf0").Register(claim), unix.EINVAL), true)
	equal(t, "on another node", asker.Register(claim), nil)
	server.Close()
	equal(t, "once released", open(t, s, "leaf0").Register(claim), nil)
}

// joined serves two hosts that can exchange any MAD, with LIDs from 4 and 8 and a second partition.
func joined(t *testing.T) *servetest.Served {
	s := servetest.Serve(t, "ft2:4", sim.Options{})
	s.Do(func(f *sim.Fabric) {
		activate := func(p *mad.PortInfo) { p.State = mad.PortActive }
		leaf, _, _ := f.Find("leaf0")
		check(f.CorruptSwitch(leaf, func(info *mad.SwitchInfo) { info.LinearFDBTop = 11 }))
		for i, name := range []string{"node00000", "node00001"} {
			host, _, _ := f.Find(name)
			port, lid := uint8(i+1), mad.LID(4*i+4)
			check(errors.Join(f.SetLID(host, 1, lid, 2), f.SetPKeys(host, 1, 0xffff, 0x8005),
				f.CorruptPort(host, 1, activate), f.CorruptPort(leaf, port, activate)))
			for bits := range mad.LID(4) {
				check(f.CorruptRoute(leaf, lid+bits, port))
			}
		}
	})
	return s
}

func TestLongMADsAndWholeAddresses(t *testing.T) {
	s := joined(t)
	manager, host := attach(t, ibsim.Open, s, "node00000"), attach(t, ibsim.Open, s, "node00001")
	manager.loop.Do(func() { check(manager.SetIsSM(true)) })
	gidOf := func(name string) (gid mad.GID) {
		check(gid.UnmarshalText(bytes.TrimSpace(must(ibsim.Driver{Simulator: s.Name, Node: name}.ReadFile("class/infiniband/sim0/ports/1/gids/0")))))
		return gid
	}
	message := func(h mad.Header, size int) []byte {
		b := bytes.Repeat([]byte("0123456"), size)[:size]
		(&mad.SAHeader{Header: h, RMPP: mad.WholeRMPP()}).Encode(b)
		return b
	}
	to := transport.Address{
		LID: 5, QP: 1, QKey: transport.GSIQKey, SL: 3, PathBits: 2, PKeyIndex: 1,
		GRH: transport.GRH{Present: true, HopLimit: 9, TrafficClass: 8, FlowLabel: 7, GID: gidOf("node00000")},
	}
	from := to
	from.LID, from.PathBits, from.GRH.GID = 10, 1, gidOf("node00001")

	for _, size := range []int{mad.SAHeaderSize, 300, 3 << 20} {
		request := message(mad.NewHeader(mad.ClassSubnAdm, mad.GetMulti, 0, 0), size)
		host.send(transport.Packet{Address: to, MAD: request, Timeout: time.Minute})
		got := <-manager.packets
		equal(t, "sender", got.Address, from)
		equal(t, "request", bytes.Equal(got.MAD[mad.SAHeaderSize:], request[mad.SAHeaderSize:]), true)

		var h mad.SAHeader
		check(h.Decode(got.MAD))
		equal(t, "one segment", h.RMPP.Last, size <= mad.Size)
		manager.send(transport.Packet{Address: got.Address, MAD: message(h.Response(mad.StatusOK), size+8)})
		got = <-host.packets
		equal(t, "responder", got.Address, to)
		equal(t, "length", len(got.MAD), size+8)
	}
}

func TestOmniPathLengths(t *testing.T) {
	s := joined(t)
	sender, receiver := open(t, s, "node00000"), open(t, s, "node00001")
	register(receiver, 0x21, 1<<mad.Report)
	agent := register(sender, 0x21, 0)
	for _, size := range []int{40, 2048} {
		p := transport.Packet{Address: transport.Address{LID: 8, QP: 1, QKey: transport.GSIQKey}, MAD: make([]byte, size)}
		(&mad.Header{BaseVersion: 0x80, Class: 0x21, ClassVersion: 1, Method: mad.Report}).Encode(p.MAD)
		write(sender, agent, p, 0)
		h, _ := read(receiver)
		equal(t, "length", int(h.Length), umad.HeaderSize+size)
	}
}

func FuzzDriver(f *testing.F) {
	opened := ibsim.AppendCall(nil, ibsim.CallOpen, []byte("\x00"+umad0))
	frame := append(make([]byte, umad.HeaderSize), directed("", mad.AttrNodeInfo, 1).MAD...)
	f.Add(ibsim.AppendCall(opened, ibsim.CallWrite, frame))
	f.Add(ibsim.AppendCall(nil, ibsim.CallOpen, []byte("leaf0\x00/sys/class/infiniband/sim0/ports/0/pkeys/7")))
	f.Add(ibsim.AppendCall(nil, umad.RegisterAgent2, append([]byte{1}, make([]byte, 43)...)))
	f.Add([]byte("GET / HTTP/1.0\r\n\r\n"))
	s := servetest.Serve(f, "ft2:4", sim.Options{})
	held := must(ibsim.Driver{Simulator: s.Name}.OpenDevice(umad0))
	defer held.Close()
	f.Fuzz(func(t *testing.T, calls []byte) {
		conn := must(net.DialUnix("unix", nil, &net.UnixAddr{Name: ibsim.DriverSocket(s.Name)}))
		defer conn.Close()
		_, _ = conn.Write(calls) // the server may hang up at any point
		_ = conn.CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
		equal(t, "devices left open", s.Stats().Clients, 1)
	})
}
