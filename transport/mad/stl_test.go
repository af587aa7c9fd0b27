package mad

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
)

// stlForm is Omni-Path's form of an attribute that both dialects have.
type stlForm[T any, P interface {
	*T
	DecodeSTL([]byte)
	EncodeSTL([]byte)
}] struct{ Value T }

func (s *stlForm[T, P]) Decode(b []byte) { P(&s.Value).DecodeSTL(b) }
func (s *stlForm[T, P]) Encode(b []byte) { P(&s.Value).EncodeSTL(b) }

func stlAttributes() []attribute {
	return []attribute{
		&stlForm[NodeInfo, *NodeInfo]{}, &stlForm[SMInfo, *SMInfo]{}, &stlForm[Notice, *Notice]{}, &STLSwitchInfo{}, &STLPortInfo{},
		&PortStateInfo{}, &SCMap{}, &STLVLArbitration{}, &PreemptionMatrix{}, &BufferControl{}, &PortMaskBlock{}, &PortSelection{},
	}
}

// Wireshark checks where the fields lie, in package capture. This checks that none is missing, or shares a bit.
func TestSTLFieldsHaveBitsOfTheirOwn(t *testing.T) {
	for a, size := range map[attribute]int{&STLSwitchInfo{}: 84, &STLPortInfo{}: 240, &PortStateInfo{}: 8, &BufferControl{}: 132} {
		taken := make([]byte, Size)
		for _, f := range flatten(nil, "", reflect.ValueOf(a).Elem()) {
			wire := make([]byte, Size)
			fill(f.Value)
			a.Encode(wire)
			f.Value.SetZero()
			for i, bits := range wire {
				if taken[i]&bits != 0 {
					t.Errorf("%T.%s shares byte %d", a, f.Name, i)
				}
				taken[i] |= bits
			}
			if slices.Max(wire) == 0 {
				t.Errorf("%T.%s is not encoded", a, f.Name)
			}
		}
		if got := len(bytes.TrimRight(taken, "\x00")); got != size {
			t.Errorf("the fields of %T end at byte %d, want %d", a, got, size)
		}
	}
}

func TestMixedRouteOnTheWire(t *testing.T) {
	h := OmniPath.NewHeader(ClassSubnDirected, Get, AttrLFT, STLBlocks(3, 2))
	smp := make(SMP, OmniPath.SMPSize(h.Class, 1))
	h.Encode(smp)
	smp.SetMixedPath(0x102, "\x07")
	smp.ReturnPath()[0], smp.Data()[0] = 9, 0xdd

	want := make([]byte, 184)
	copy(want, []byte{0x80, 0x81, 0x80, 1, 0, 0, 0, 1, 17: 0x19, 20: 2, 23: 3, 34: 1, 2, 0xff, 0xff, 0xff, 0xff, 0, 7})
	want[105], want[176] = 9, 0xdd
	if source, destination := smp.DrLIDs(); !bytes.Equal(smp, want) || source != 0x102 || destination != PermissiveLID {
		t.Errorf("got %d to %d, and\n%x, want\n%x", source, destination, []byte(smp), want)
	}
}

func TestLIDsAndLinksMapBothWays(t *testing.T) {
	for narrow, wide := range map[LID]LID{0: 0, 0xbfff: 0xbfff, 0xc000: 0xf0000000, 0xfffe: 0xf0003ffe, 0xffff: 0xffffffff, 0x10000: 0x10000} {
		if narrow.Wide() != wide || wide.Narrow() != narrow {
			t.Errorf("%#x widens to %#x, and %#x narrows to %#x", narrow, narrow.Wide(), wide, wide.Narrow())
		}
	}
	for width, set := range map[Width]STLWidths{Width1x: 1, Width2x: 2, Width3x: 4, Width4x: 8} {
		if width.STL() != set || (set|1).Widest() != width {
			t.Errorf("%v is %d, and %d is %v", width, width.STL(), set, set.Widest())
		}
	}
	if Width12x.STL() != 0 || EDR.STL() != 0 || Speed25G.STL() != 2 || STLSpeeds(3).Fastest() != Speed25G {
		t.Error("a speed or width is mapped wrongly")
	}
	checkText(t, OmniPath, "Omni-Path", "omni-path")
	checkText(t, Speed12G, "12.5G")
	checkText(t, MTU10240, "10240")
}

func TestNoticeChangesDialect(t *testing.T) {
	details := TrapDetails{LID: 7, DestinationLID: 0xc001, PKey: 0x8005, SL: 3, QP: 9, DestinationQP: 1, GID: GID{1}, DestinationGID: GID{2}}
	for _, number := range []TrapNumber{TrapBadPKey, TrapSwitchBadPKey} {
		n, wire := Notice{Generic: true, Number: number}, make([]byte, STLNoticeSize)
		n.SetDetails(details)
		n.EncodeSTL(wire)
		n.DecodeSTL(wire)
		there := n.Details()
		n.Encode(wire)
		if n.Decode(wire); there != details || n.Details() != details {
			t.Errorf("trap %d became %+v, then %+v", number, there, n.Details())
		}
	}
}

func TestSecretsInOmniPath(t *testing.T) {
	const key = 0x7777777777777777
	ports := make([]byte, 2*STLPortInfoSize)
	(&STLPortInfo{MKey: key}).Encode(ports)
	(&STLPortInfo{MKey: key}).Encode(ports[STLPortInfoSize:])
	aggregate, data := AppendSegment(nil, AttrSMInfo, 0, STLSMInfoSize)
	(&SMInfo{SMKey: key}).EncodeSTL(data)
	aggregate, data = AppendSegment(aggregate, AttrPortInfo, STLPorts(1, 2), len(ports))
	copy(data, ports)
	trap, notice := make([]byte, STLNoticeSize), Notice{Generic: true, Number: TrapBadMKey, Dialect: OmniPath}
	copy(notice.Data[16:], "wwwwwwww")
	notice.EncodeSTL(trap)
	for a, data := range map[Attribute][]byte{AttrPortInfo: ports, AttrAggregate: aggregate, AttrNotice: trap} {
		for _, class := range []Class{ClassSubnLID, ClassSubnDirected} {
			h, smp := OmniPath.NewHeader(class, Set, a, 2), make(SMP, OmniPath.SMPSize(class, len(data)))
			h.Encode(smp)
			smp.SetMKey(key)
			copy(smp.Data(), data)
			want := bytes.ReplaceAll(smp, []byte("w"), []byte{0})
			for secret := range Secrets(smp) {
				clear(secret)
			}
			if !bytes.Equal(smp, want) {
				t.Errorf("%v without its secrets is %x", a, []byte(smp))
			}
		}
	}
}

func FuzzSTL(f *testing.F) {
	f.Add([]byte{STLVersion, 1})
	f.Add(bytes.Repeat([]byte{STLVersion, 1, 0, 0x80, 0, 0x80, 0, 3}, 40))
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, first := range stlAttributes() {
			second, wire := fresh(first), make([]byte, Size)
			first.Decode(b)
			first.Encode(wire)
			first.Encode(wire[:min(len(b), Size)])
			if second.Decode(wire); !reflect.DeepEqual(first, second) {
				t.Errorf("%+v became %+v", first, second)
			}
		}
		for a := AttrPortStatus; a <= AttrErrorInfo; a++ {
			var first, second STLPortCounters
			wire := make([]byte, STLPortCountersSize(a, 0))
			first.Decode(a, b)
			first.Encode(a, wire)
			if second.Decode(a, wire); first != second {
				t.Errorf("%+v became %+v", first, second)
			}
		}
		if smp := SMP(b); smp.Whole() {
			size := 0
			for s := range Segments(smp.Data(), MaxSegments) {
				size += SegmentHeaderSize + len(s.Data())
			}
			if size > len(smp.Data()) {
				t.Errorf("%d bytes hold %d of segments", len(smp.Data()), size)
			}
		}
		for secret := range Secrets(b) {
			if len(secret) == 0 {
				t.Error("a secret is empty")
			}
		}
	})
}
