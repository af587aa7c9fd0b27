package mad

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
)

type attribute interface {
	Decode([]byte)
	Encode([]byte)
}

// place is where the specification puts a field, in bits.
type place struct{ offset, width int }

var layouts = map[attribute]map[string]place{
	&NodeInfo{}: {
		"BaseVersion": {0, 8}, "ClassVersion": {8, 8}, "Type": {16, 8}, "NumPorts": {24, 8}, "SystemImageGUID": {32, 64},
		"NodeGUID": {96, 64}, "PortGUID": {160, 64}, "PartitionCap": {224, 16}, "DeviceID": {240, 16}, "Revision": {256, 32},
		"LocalPortNum": {288, 8}, "VendorID": {296, 24},
	},
	&SwitchInfo{}: {
		"LinearFDBCap": {0, 16}, "RandomFDBCap": {16, 16}, "MulticastFDBCap": {32, 16}, "LinearFDBTop": {48, 16},
		"DefaultPort": {64, 8}, "DefaultMulticastPrimaryPort": {72, 8}, "DefaultMulticastNotPrimaryPort": {80, 8},
		"LifeTimeValue": {88, 5}, "PortStateChange": {93, 1}, "OptimizedSLToVLMapping": {94, 2}, "LIDsPerPort": {96, 16},
		"PartitionEnforcementCap": {112, 16}, "InboundEnforcementCap": {128, 1}, "OutboundEnforcementCap": {129, 1},
		"FilterRawInboundCap": {130, 1}, "FilterRawOutboundCap": {131, 1}, "EnhancedPort0": {132, 1}, "MulticastFDBTop": {144, 16},
	},
	&PortInfo{}: {
		"MKey": {0, 64}, "GIDPrefix": {64, 64}, "LID": {128, 16}, "MasterSMLID": {144, 16}, "Capabilities": {160, 32},
		"DiagCode": {192, 16}, "MKeyLeasePeriod": {208, 16}, "LocalPortNum": {224, 8}, "LinkWidthEnabled": {232, 8},
		"LinkWidthSupported": {240, 8}, "LinkWidthActive": {248, 8}, "LinkSpeedSupported": {256, 4}, "State": {260, 4},
		"PhysicalState": {264, 4}, "LinkDownDefaultState": {268, 4}, "MKeyProtectBits": {272, 2}, "LMC": {277, 3},
		"LinkSpeedActive": {280, 4}, "LinkSpeedEnabled": {284, 4}, "NeighborMTU": {288, 4}, "MasterSMSL": {292, 4},
		"VLCap": {296, 4}, "InitType": {300, 4}, "VLHighLimit": {304, 8}, "VLArbitrationHighCap": {312, 8},
		"VLArbitrationLowCap": {320, 8}, "InitTypeReply": {328, 4}, "MTUCap": {332, 4}, "VLStallCount": {336, 3},
		"HOQLife": {339, 5}, "OperationalVLs": {344, 4}, "PartitionEnforcementInbound": {348, 1},
		"PartitionEnforcementOutbound": {349, 1}, "FilterRawInbound": {350, 1}, "FilterRawOutbound": {351, 1},
		"MKeyViolations": {352, 16}, "PKeyViolations": {368, 16}, "QKeyViolations": {384, 16}, "GUIDCap": {400, 8},
		"ClientReregister": {408, 1}, "MulticastPKeyTrapSuppression": {409, 2}, "SubnetTimeout": {411, 5},
		"RespTimeValue": {419, 5}, "LocalPhyErrors": {424, 4}, "OverrunErrors": {428, 4}, "MaxCreditHint": {432, 16},
		"LinkRoundTripLatency": {456, 24}, "Capabilities2": {480, 16}, "LinkSpeedExtActive": {496, 4},
		"LinkSpeedExtSupported": {500, 4}, "LinkSpeedExtEnabled": {507, 5},
	},
	&SMInfo{}:  {"GUID": {0, 64}, "SMKey": {64, 64}, "ActCount": {128, 32}, "Priority": {160, 4}, "State": {164, 4}},
	&LEDInfo{}: {"On": {0, 1}},
	&Notice{}: {
		"Generic": {0, 1}, "Type": {1, 7}, "Producer": {8, 24}, "Number": {32, 16}, "IssuerLID": {48, 16},
		"Toggle": {64, 1}, "Count": {65, 15}, "Data": {80, 432}, "IssuerGID": {512, 128},
	},
}

var trapLayouts = map[TrapNumber]map[string]place{
	TrapGroupCreated:  {"GID": {48, 128}},
	TrapLinkState:     {"LID": {0, 16}},
	TrapBufferOverrun: {"LID": {16, 16}, "Port": {32, 8}},
	TrapLocalChange:   {"LID": {16, 16}, "OtherChanges": {47, 1}, "Capabilities": {48, 32}, "ChangeFlags": {80, 16}},
	TrapSystemImage:   {"LID": {16, 16}, "SystemImage": {48, 64}},
	TrapBadMKey:       {"LID": {16, 16}, "Method": {48, 8}, "Attribute": {64, 16}, "Modifier": {80, 32}},
	TrapBadPKey: {
		"LID": {16, 16}, "DestinationLID": {32, 16}, "PKey": {64, 16}, "SL": {80, 4}, "QP": {88, 24},
		"DestinationQP": {120, 24}, "GID": {144, 128}, "DestinationGID": {272, 128},
	},
	TrapBadQKey: {
		"LID": {16, 16}, "DestinationLID": {32, 16}, "QKey": {48, 32}, "SL": {80, 4}, "QP": {88, 24},
		"DestinationQP": {120, 24}, "GID": {144, 128}, "DestinationGID": {272, 128},
	},
	TrapSwitchBadPKey: {
		"LID": {16, 16}, "DestinationLID": {32, 16}, "PKey": {48, 16}, "SL": {64, 4}, "QP": {72, 24},
		"DestinationQP": {104, 24}, "GID": {128, 128}, "DestinationGID": {256, 128}, "Port": {400, 8},
	},
}

// checkLayout sets every bit of one field of v at a time, and looks where they land. Unlisted fields must land nowhere.
func checkLayout(t *testing.T, what string, v reflect.Value, places map[string]place, encode func() []byte) {
	t.Helper()
	for _, f := range flatten(nil, "", v) {
		fill(f.Value)
		got, p := encode(), places[f.Name]
		want := make([]byte, len(got))
		for bit := p.offset; bit < p.offset+p.width; bit++ {
			want[bit/8] |= 0x80 >> (bit % 8)
		}
		if !bytes.Equal(got, want) {
			t.Errorf("%s: %s lands at\n%x, want\n%x", what, f.Name, got, want)
		}
		f.Value.SetZero()
	}
}

func fresh(a attribute) attribute {
	return reflect.New(reflect.TypeOf(a).Elem()).Interface().(attribute)
}

func TestFieldsLieWhereSpecified(t *testing.T) {
	for kind, places := range layouts {
		a := fresh(kind)
		checkLayout(t, fmt.Sprintf("%T", a), reflect.ValueOf(a).Elem(), places, func() []byte {
			wire := make([]byte, 80)
			a.Encode(wire)
			return wire
		})
	}
	for number, places := range trapLayouts {
		var d TrapDetails
		checkLayout(t, fmt.Sprint("trap ", number), reflect.ValueOf(&d).Elem(), places, func() []byte {
			n := Notice{Generic: true, Number: number}
			n.SetDetails(d)
			return n.Data[:]
		})
	}
}

func TestDirectedRouteOnTheWire(t *testing.T) {
	smp := make(SMP, Size)
	h := NewHeader(ClassSubnDirected, Set, AttrPortInfo, 0x80000011).Response(StatusBadValue)
	h.TID = 0x0102030405060708
	h.Encode(smp)
	smp.SetPath(Path("").Then(1).Then(200))
	smp.SetMKey(0xa1a2)
	(&PKeyBlock{1: 0x8001}).Encode(smp.Data())

	want := make([]byte, Size)
	copy(want, []byte{1, 0x81, 1, 0x81, 0x80, 0x1c, 0, 2, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0x15, 0, 0, 0x80, 0, 0, 0x11})
	copy(want[30:], []byte{0xa1, 0xa2, 0xff, 0xff, 0xff, 0xff})
	copy(want[66:], []byte{0x80, 1})
	copy(want[129:], []byte{1, 200})
	if !bytes.Equal(smp, want) {
		t.Errorf("got\n%x, want\n%x", []byte(smp), want)
	}
	var back Header
	if h.HopCount = 2; back.Decode(smp) != nil || back != h {
		t.Errorf("decoded %+v, want %+v", back, h)
	}
	if got := Path(smp.InitialPath()).String(); got != "0,1,200" {
		t.Errorf("the path is %s", got)
	}
}

func allAttributes() []attribute {
	all := []attribute{&PKeyBlock{}, &SLToVLTable{}, &VLArbitrationBlock{}, &GUIDBlock{}, &MFTBlock{}, &PathRecord{}}
	for kind := range layouts {
		all = append(all, fresh(kind))
	}
	return all
}

func FuzzAttributes(f *testing.F) {
	f.Add([]byte{})
	f.Add([]byte{1, 0x81, 1})
	f.Add(bytes.Repeat([]byte{0xff}, Size))
	f.Add(bytes.Repeat([]byte{0x81, 0x1b, 0x5a, 0xc3, 0, 0x90, 7}, 40))
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, first := range allAttributes() {
			second, wire := fresh(first), make([]byte, Size)
			first.Decode(b)
			first.Encode(wire)
			first.Encode(wire[:min(len(b), Size)]) // too little room must do no harm
			if second.Decode(wire); !reflect.DeepEqual(first, second) {
				t.Errorf("%+v became %+v", first, second)
			}
		}
		var n, again Notice
		for number := range trapLayouts {
			n.Decode(b)
			n.Generic, n.Number, again = true, number, Notice{Generic: true, Number: number}
			if again.SetDetails(n.Details()); again.Details() != n.Details() {
				t.Errorf("trap %d: %+v became %+v", number, n.Details(), again.Details())
			}
		}
		var h Header
		if err := h.Decode(b); (err != nil) != (len(b) < HeaderSize) {
			t.Errorf("a header of %d bytes gave %v", len(b), err)
		}
		if len(b) >= Size && len(SMP(b).InitialPath())+len(SMP(b).ReturnPath()) > 2*MaxHops {
			t.Error("a path is too long")
		}
		if text := Description(b); strings.ContainsAny(text, "\x00\n\r\t\x1b\u009b\u202e") {
			t.Errorf("the description %q can act on a terminal", text)
		}
	})
}

func TestCodecAllocatesNothing(t *testing.T) {
	wire := bytes.Repeat([]byte{0x81}, Size)
	for _, a := range allAttributes() {
		if n := testing.AllocsPerRun(10, func() { a.Decode(wire); a.Encode(wire) }); n != 0 {
			t.Errorf("%T makes %v allocations", a, n)
		}
	}
	if n := testing.AllocsPerRun(10, func() {
		var h Header
		_ = h.Decode(wire)
		h.Encode(wire)
		SMP(wire).SetPath("\x01\x02")
		notice := Notice{Generic: true, Number: TrapBadPKey}
		notice.SetDetails(notice.Details())
	}); n != 0 {
		t.Errorf("headers and traps make %v allocations", n)
	}
}

// Snapshots are read from many goroutines, so the race detector must find no write here.
func TestEncodingOnlyReads(t *testing.T) {
	for _, a := range allAttributes() {
		var wires [2][Size]byte
		var both sync.WaitGroup
		for i := range wires {
			both.Go(func() { a.Encode(wires[i][:]) })
		}
		if both.Wait(); wires[0] != wires[1] {
			t.Errorf("%T encodes in two ways", a)
		}
	}
}

func TestKeysNeverPrint(t *testing.T) {
	const key = 0x7777777777777777
	notice := Notice{Generic: true, Number: TrapBadMKey}
	copy(notice.Data[14:], "wwwwwwww")
	for _, v := range []any{Key(key), &PortInfo{MKey: key}, SMInfo{SMKey: key}, SAHeader{SMKey: key}, []Key{key}, notice.Details()} {
		text, err := json.Marshal(v)
		for _, verb := range []string{"%v", "%+v", "%#v", "%d", "%x", "%#016X", "%s", "%q"} {
			text = fmt.Appendf(text, verb, v)
		}
		if err != nil || bytes.Contains(text, []byte("7777")) || bytes.Contains(text, fmt.Append(nil, uint64(key))) {
			t.Errorf("%T prints as %s (%v)", v, text, err)
		}
	}
}

func checkText[T interface {
	comparable
	encoding.TextMarshaler
}](t *testing.T, v T, spellings ...string) {
	t.Helper()
	if text, _ := v.MarshalText(); string(text) != spellings[0] {
		t.Errorf("%T is written %s, want %s", v, text, spellings[0])
	}
	var back T
	read := any(&back).(encoding.TextUnmarshaler).UnmarshalText
	for _, text := range spellings {
		if err := read([]byte(text)); err != nil || back != v {
			t.Errorf("%q is read as %v, %v", text, back, err)
		}
	}
	if err := read([]byte("what?")); err == nil || !strings.Contains(err.Error(), `"what?"`) {
		t.Errorf("a bad %T gives %v", v, err)
	}
}

func TestText(t *testing.T) {
	checkText(t, GUID(0x2c90300a1b2c3), "0x0002c90300a1b2c3", "0002:C903:00A1:B2C3", "2c90300a1b2c3")
	checkText(t, NewGID(DefaultPrefix, 0x2c90300010002), "fe80::2:c903:1:2")
	checkText(t, Width12x, "12x", "12X")
	checkText(t, NDR, "NDR", "ndr")
	checkText(t, Speed(77), "77")
	checkText(t, MTU4096, "4096")
	checkText(t, VLs8, "VL0-7")
	checkText(t, Router, "router")
	checkText(t, SMStandby, "standby")
}

func TestSpeedHeedsTheCapability(t *testing.T) {
	p := PortInfo{LinkSpeedActive: 4, LinkSpeedExtActive: 8}
	if with, without := p.Speed(CapExtendedSpeeds), p.Speed(0); with != NDR || without != QDR {
		t.Errorf("got %v with the capability and %v without", with, without)
	}
}

func TestForSetOrdersNothing(t *testing.T) {
	read := PortInfo{LID: 7, State: PortActive, PhysicalState: PhysicalLinkUp, ClientReregister: true, LinkWidthEnabled: 3, LinkSpeedEnabled: 7, LinkSpeedExtEnabled: 1}
	if got := read.ForSet(); got != (PortInfo{LID: 7, LinkDownDefaultState: PhysicalPolling}) {
		t.Errorf("got %+v", got)
	}
}

func BenchmarkPortInfo(b *testing.B) {
	var p PortInfo
	wire := bytes.Repeat([]byte{0x5a}, DataSize)
	for b.Loop() {
		p.Decode(wire)
		p.Encode(wire)
	}
}
