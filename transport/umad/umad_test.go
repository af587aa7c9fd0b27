package umad

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

var _ transport.Port = (*Port)(nil)

func message(class mad.Class, method mad.Method, size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i / 7)
	}
	h := mad.NewHeader(class, method, 0x11, 0)
	h.Encode(b)
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestChoiceOfPort(t *testing.T) {
	xdr := []string{"mlx5_0:1 no-qp0 guid=7", "smi1:1 guid=7 down", "smi1:2 guid=7", "smi1:3 guid=7"}
	for _, c := range []struct {
		ports []string
		o     Options
		want  string
	}{
		{[]string{"mlx5_0:1 ethernet", "mlx5_1:1 down", "mlx5_2:1 no-qp0", "mlx5_3:1"}, Options{}, "mlx5_3:1"},
		{[]string{"mlx5_0:1 ethernet", "hfi1_0:1 omni-path"}, Options{}, "hfi1_0:1"},
		{[]string{"mlx5_10:1", "mlx5_2:1"}, Options{}, "mlx5_2:1"},
		{[]string{"mlx5_0:1", "mlx5_0:2"}, Options{Device: "mlx5_0/2"}, "mlx5_0:2"},
		{[]string{"mlx4_0:1", "mlx4_1:1 down", "mlx4_1:2"}, Options{Device: "mlx4_1"}, "mlx4_1:2"},
		{[]string{"mlx4_0:1", "mlx4_0:2"}, Options{Device: "mlx4_0:2"}, "mlx4_0:2"},
		{[]string{"sx_ib_0:0 down"}, Options{}, "sx_ib_0:0"},
		{[]string{"mlx5_0:1 no-qp0"}, Options{QP1Only: true}, "mlx5_0:1"},
		{[]string{"mlx5_0:1 no-qp0 guid=0", "mlx5_1:1 guid=0"}, Options{}, "mlx5_1:1"},
		{[]string{"mlx5_0:1", "mlx5_1:1"}, Options{GSIDevice: "mlx5_1"}, "mlx5_1:1 (SMPs by mlx5_0:1)"},
		{xdr, Options{}, "mlx5_0:1 (SMPs by smi1:2)"},
		{xdr, Options{Device: "mlx5_0"}, "mlx5_0:1 (SMPs by smi1:2)"},
		{xdr, Options{Device: "smi1:3"}, "mlx5_0:1 (SMPs by smi1:3)"},
	} {
		if got := newFake(c.ports...).listen(t, c.o).Name(); got != c.want {
			t.Errorf("%+v among %q chose %s, want %s", c.o, c.ports, got, c.want)
		}
	}
}

func TestOpenNamesCauseAndRemedy(t *testing.T) {
	without := func(prefix string) *fakeKernel {
		k := newFake("mlx5_0:1")
		maps.DeleteFunc(k.sysfs, func(name string, _ *fstest.MapFile) bool { return strings.HasPrefix(name, prefix) })
		return k
	}
	refusing := func(what string, err error) *fakeKernel {
		return &fakeKernel{sysfs: machine("mlx5_0:1"), refuse: map[string]error{what: err}}
	}
	for _, c := range []struct {
		kernel        *fakeKernel
		device        string
		cause, remedy string
	}{
		{without("class"), "", "no InfiniBand or Omni-Path device", "driver"},
		{without("class/infiniband_mad"), "", "ib_umad is not loaded", "modprobe ib_umad"},
		{without("class/infiniband_mad/umad"), "", "takes management datagrams", "InfiniBand or Omni-Path adapter"},
		{newFake("mlx5_0:1 ethernet"), "", "mlx5_0:1 is an Ethernet port", "link type"},
		{newFake("mlx5_0:1 down", "mlx5_1:1"), "mlx5_0", "mlx5_0:1 is down, in physical state Polling", "cable"},
		{newFake("mlx5_0:1 no-qp0"), "", "may not send SMPs", "physical function"},
		{newFake("mlx5_0:1", "mlx5_1:1"), "mlx5_0:2", `no port "mlx5_0:2"`, "mlx5_0:1, mlx5_1:1"},
		{refusing("/dev/infiniband/umad0", unix.EACCES), "", "no permission to open /dev/infiniband/umad0", "root"},
		{refusing("/dev/infiniband/umad0", fs.ErrNotExist), "", "/dev/infiniband/umad0 does not", "container"},
		{refusing("register", unix.EPROTONOSUPPORT), "", "has no QP0", "another port"},
		{refusing("register", unix.EACCES), "", "security policy", "SELinux"},
	} {
		_, err := c.kernel.kernel().openPort(loop.NewVirtual(1), Options{Device: c.device})
		wantError(t, err, c.cause, c.remedy)
		if d := c.kernel.find(func(*fakeDevice) bool { return true }); d != nil {
			t.Errorf("%s: %s is left open", c.cause, d.path)
		}
	}
}

func TestMayManageOpensNothing(t *testing.T) {
	k := newFake("mlx5_0:1")
	p, err := k.kernel().openPort(loop.NewVirtual(1), Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	if err := p.MayManage(); err != nil || k.find(isISSM) != nil {
		t.Errorf("got %v, and issm is %v", err, k.find(isISSM))
	}
	k.refuse = map[string]error{"/dev/infiniband/issm0": unix.EACCES}
	wantError(t, p.MayManage(), "no permission to open /dev/infiniband/issm0", "udev")
}

func claims(d *fakeDevice) bool { return d.Methods[0] != 0 }
func isISSM(d *fakeDevice) bool { return strings.Contains(d.path, "issm") }

func TestOnlyOneManagerButAnyClients(t *testing.T) {
	k := newFake("mlx5_0:1")
	first, second := k.listen(t, Options{}), k.listen(t, Options{})
	if k.find(claims) != nil || k.find(isISSM) != nil {
		t.Fatal("an open port claims requests before it is a manager")
	}
	must(t, first.setIsSM(true))
	must(t, first.setIsSM(true))
	if !isISSM(k.devices[len(k.devices)-1]) {
		t.Error("issm was not the last to be opened")
	}
	wantError(t, second.setIsSM(true), "another subnet manager is running on mlx5_0:1", "stop it")
	must(t, first.setIsSM(false))
	must(t, second.setIsSM(true))
	must(t, second.Close())
	if k.find(claims) != nil || k.find(isISSM) != nil {
		t.Error("a closed port is still a manager")
	}

	_, err := k.open("/dev/infiniband/issm0")
	must(t, err)
	wantError(t, first.setIsSM(true), "another subnet manager")
	if k.find(claims) != nil {
		t.Error("claims outlast a refused issm")
	}
}

func TestEachPacketLeavesByItsAgent(t *testing.T) {
	k := newFake("mlx5_0:1 no-qp0 guid=7", "smi1:1 guid=7")
	s := k.listen(t, Options{})
	must(t, s.setIsSM(true))
	if got := k.find(isISSM).path; got != "/dev/infiniband/issm1" {
		t.Errorf("holds %s", got)
	}
	const smi, gsi = "/dev/infiniband/umad1", "/dev/infiniband/umad0"
	for _, c := range []struct {
		class   mad.Class
		method  mad.Method
		size    int
		timeout time.Duration
		path    string
		agent   Registration
		want    Header
	}{
		{mad.ClassSubnDirected, mad.Get, 256, 200 * time.Millisecond, smi, Registration{Class: 0x81, ClassVersion: 1}, Header{TimeoutMs: 200}},
		{mad.ClassSubnLID, mad.GetResp, 256, 0, smi, Registration{Class: 1, ClassVersion: 1, Methods: [2]uint64{0xa6}}, Header{}},
		{mad.ClassPerf, mad.Get, 256, time.Microsecond, gsi, Registration{QP: 1, ClassVersion: 1}, Header{TimeoutMs: 1}},
		{mad.ClassSubnAdm, mad.Report, 256, time.Second, gsi, Registration{QP: 1, Class: 3, ClassVersion: 2, RMPPVersion: 1}, Header{TimeoutMs: 1000}},
		{
			mad.ClassSubnAdm, mad.GetTable.Response(), 200_000, 0, gsi,
			Registration{QP: 1, Class: 3, ClassVersion: 2, RMPPVersion: 1, Methods: [2]uint64{0x3c0006}}, Header{Retries: 3},
		},
	} {
		m := message(c.class, c.method, c.size)
		must(t, s.send(transport.Packet{MAD: m, Timeout: c.timeout}))
		d := k.find(func(d *fakeDevice) bool { return len(d.written) > 0 })
		h, _ := DecodeHeader(d.written[0])
		c.agent.ID, c.want.Agent = d.ID, d.ID
		if d.path != c.path || d.Registration != c.agent || h != c.want || !bytes.Equal(d.written[0][HeaderSize:], m) {
			t.Errorf("class %#x method %#x left by %s %+v with %+v", c.class, c.method, d.path, d.Registration, h)
		}
		d.written = nil
	}
	wantError(t, s.send(transport.Packet{MAD: []byte{1}}), "shorter")
	wantError(t, k.listen(t, Options{QP1Only: true}).send(transport.Packet{MAD: message(mad.ClassSubnLID, mad.Get, 256)}), "not open")
}

var farAway = transport.Address{
	LID: 0x1234, QP: 0x56, QKey: transport.GSIQKey, SL: 7, PathBits: 3, PKeyIndex: 0x0102,
	GRH: transport.GRH{Present: true, GIDIndex: 4, HopLimit: 64, TrafficClass: 9, FlowLabel: 0xabcde, GID: mad.GID{0: 0xfe, 15: 0xdd}},
}

// The offsets are those of rdma/ib_user_mad.h.
func TestKernelLayouts(t *testing.T) {
	want := make([]byte, 64)
	for i := range 5 {
		binary.NativeEndian.PutUint32(want[4*i:], uint32(i+1))
	}
	copy(want[20:], []byte{0, 0, 0, 0x56, 0x80, 1, 0, 0, 0x12, 0x34, 7, 3, 1, 4, 64, 9, 0xfe})
	copy(want[51:], []byte{0xdd, 0, 0x0a, 0xbc, 0xde})
	binary.NativeEndian.PutUint16(want[56:], 0x0102)
	if got := AppendHeader(nil, Header{1, 2, 3, 4, 5}, farAway); !bytes.Equal(got, want) {
		t.Errorf("the header is\n%x, want\n%x", got, want)
	}
	var r Registration
	got := []uintptr{unsafe.Offsetof(r.QP), unsafe.Offsetof(r.Class), unsafe.Offsetof(r.Methods), unsafe.Offsetof(r.RMPPVersion), unsafe.Sizeof(r)}
	if !slices.Equal(got, []uintptr{4, 8, 16, 36, 40}) {
		t.Errorf("the registration's offsets are %v", got)
	}
}

func TestReceiving(t *testing.T) {
	k := newFake("mlx5_0:1")
	s := k.listen(t, Options{})
	must(t, s.setIsSM(true))
	admin := k.find(func(d *fakeDevice) bool { return d.Class == mad.ClassSubnAdm && claims(d) })
	asRead := farAway
	asRead.QKey = 0
	admin.arrivals <- append(AppendHeader(nil, Header{Status: uint32(unix.ETIMEDOUT)}, asRead), make([]byte, mad.HeaderSize)...)
	for _, size := range []int{256, 200_000, 56} {
		m := message(mad.ClassSubnAdm, mad.GetMulti, size)
		admin.arrivals <- append(AppendHeader(nil, Header{}, asRead), m...)
		if got := <-s.packets; got.Address != farAway || !bytes.Equal(got.MAD, m) {
			t.Errorf("a message of %d bytes arrived as %d bytes from %+v", size, len(got.MAD), got.Address)
		}
	}
	if n := s.Timeouts(); n != 1 {
		t.Errorf("counted %d timeouts, want 1", n)
	}
	if got := s.Home(); got != (transport.Home{LID: 26, SMLID: 3, SMSL: 2}) {
		t.Errorf("home is %+v", got)
	}
	must(t, s.Close())
	if len(s.failures) > 0 {
		t.Errorf("closing was taken for a failure: %v", <-s.failures)
	}
}

func TestRemovalFailsOnce(t *testing.T) {
	k := newFake("mlx5_0:1")
	s := k.listen(t, Options{})
	for _, d := range k.devices {
		close(d.arrivals)
	}
	s.readers.Wait()
	if len(s.failures) != 1 {
		t.Fatalf("failed %d times", len(s.failures))
	}
	wantError(t, <-s.failures, "mlx5_0:1 is gone", "removed or reset")
}
