package mad

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestRecordSizes(t *testing.T) {
	want := map[string]int{
		"ClassPortInfo": 72, "Notice": 80, "InformInfo": 40, "InformInfoRecord": 64, "NodeRecord": 112,
		"PortInfoRecord": 72, "SLToVLRecord": 16, "SwitchInfoRecord": 24, "LFTRecord": 72, "MFTRecord": 72,
		"SMInfoRecord": 32, "LinkRecord": 8, "GUIDInfoRecord": 72, "ServiceRecord": 176, "PKeyRecord": 72,
		"PathRecord": 64, "VLArbitrationRecord": 72, "MCMemberRecord": 56, "MultiPathRecord": 24,
	}
	for _, typ := range RecordTypes() {
		if typ.Size != want[typ.Name] {
			t.Errorf("%s takes %d bytes, want %d", typ.Name, typ.Size, want[typ.Name])
		}
	}
}

// The numbers are what Linux hosts and srp_daemon send, or the last component of a long layout.
func TestComponentsFollowTheLayouts(t *testing.T) {
	var (
		path    PathRecord
		multi   MultiPathRecord
		member  MCMemberRecord
		node    NodeRecord
		port    PortInfoRecord
		service ServiceRecord
		inform  InformInfoRecord
	)
	for i, c := range []struct{ derived, named, want Mask }{
		{MaskOf(&path, &path.DGID, &path.SGID, &path.TrafficClass, &path.NumbPath, &path.PKey),
			PathDGID | PathSGID | PathTrafficClass | PathNumbPath | PathPKey, 0x340c},
		{MaskOf(&path, &path.ServiceID, &path.Reversible, &path.QoSClass), PathServiceID | PathReversible | PathQoSClass, 0x4803},
		{MaskOf(&path, &path.Preference), PathPreference, 1 << 22},
		{TraitsMask(MaskOf(&multi, &multi.PKey, &multi.PacketLife.Value)), PathPKey | PathPacketLife, 1<<13 | 1<<21},
		{MaskOf(&multi, &multi.ServiceID, &multi.DGIDs), MultiPathServiceID | MultiPathDGIDs, 0x310000},
		{MaskOf(&member, &member.MGID, &member.PortGID, &member.PKey, &member.JoinState),
			MemberMGID | MemberPortGID | MemberPKey | MemberJoinState, 0x10083},
		{MaskOf(&node, &node.Info.PortGUID, &node.Description), NodeRecordPortGUID | NodeRecordDescription, 0x4100},
		{MaskOf(&port, &port.Info.Capabilities, &port.Info.Capabilities2),
			PortInfoRecordCapabilities | PortInfoRecordCapabilities2, 0x80 | 1<<53},
		{MaskOf(&service, &service.Key, &service.Data64), ServiceKeyed | 3<<35, 0x20 | 3<<35},
		{MaskOf(&inform, &inform.Info.Producer), 1 << 15, 1 << 15},
	} {
		if c.derived != c.want || c.named != c.want {
			t.Errorf("case %d: the layout gives %#x and the constants %#x, want %#x", i, c.derived, c.named, c.want)
		}
	}
}

func TestFilterHeedsOnlyItsComponents(t *testing.T) {
	for _, typ := range RecordTypes() {
		r, wire := typ.New(), make([]byte, typ.Size)
		for _, f := range Fields(r) {
			fill(f.Value)
			EncodeRecord(wire, r)
			if typ.Filter(nil, f.Mask).Matches(wire) || !typ.Filter(wire, f.Mask).Matches(wire) {
				t.Errorf("%s.%s is not compared", typ.Name, f.Name)
			}
			if !typ.Filter(nil, ^f.Mask).Matches(wire) && f.Name != "Weights" { // which outruns a 64-bit mask
				t.Errorf("%s.%s is compared unasked", typ.Name, f.Name)
			}
			f.Value.SetZero()
		}
	}
}

func TestRequestOnTheWire(t *testing.T) {
	b := NewSARequest(Get, &PathRecord{DLID: 0x1234, PathTraits: PathTraits{Reversible: true, MTU: Exact(MTU2048)}}, PathDLID, 0)
	want := make([]byte, Size)
	copy(want, []byte{1, 3, 2, 1})
	want[17], want[45], want[55] = 0x35, 8, 0x10
	want[56+40], want[56+41], want[56+49], want[56+54] = 0x12, 0x34, 0x80, 0x84
	if !bytes.Equal(b, want) {
		t.Errorf("got\n%x, want\n%x", b, want)
	}
}

func TestServiceKeyNeverPrints(t *testing.T) {
	r := ServiceRecord{Key: ServiceKey{0: 171, 15: 171}}
	text, _ := json.Marshal(r)
	if all := fmt.Sprintf("%s %v %+v %#v %x %d", text, r, r, r, r.Key, r.Key); strings.Contains(all, "171") || strings.Contains(all, "ab0") {
		t.Errorf("the key shows in %s", all)
	}
}

func TestRateOf(t *testing.T) {
	for mbps, want := range map[int]Rate{0: 0, 2500: 2, 56_000: 12, 55_999: 20, 400_000: 21, 9_000_000: 24} {
		if got := RateOf(mbps); got != want {
			t.Errorf("RateOf(%d) = %d, want %d", mbps, got, want)
		}
	}
}

// The sizes are those of the structures in opa-fm's headers, padded.
func TestSTLRecordSizes(t *testing.T) {
	for attribute, want := range map[Attribute]int{
		AttrClassPortInfo: 80, AttrNotice: 96, AttrInformInfo: 40, AttrInformInfoRecord: 48, AttrNodeRecord: 120,
		AttrPortInfoRecord: 384, AttrSwitchInfoRecord: 96, AttrSMInfoRecord: 40, AttrLinkRecord: 16, AttrLFTRecord: 72,
		AttrMFTRecord: 72, AttrPKeyRecord: 72, AttrSCToSCRecord: 40, AttrVLArbitrationRecord: 264, AttrBufferControlRecord: 144,
		AttrPortGroupRecord: 72, AttrPortGroupFTRecord: 72, AttrCableInfoRecord: 72, AttrTraceRecord: 40, AttrVFInfoRecord: 128,
		AttrFabricInfoRecord: 408, AttrQuarantinedNodeRecord: 216,
	} {
		if typ := OmniPath.RecordType(attribute); typ.Size != want {
			t.Errorf("%s takes %d bytes, want %d", typ.Name, typ.Size, want)
		}
	}
}

func TestSTLComponentsFollowTheLayouts(t *testing.T) {
	for _, c := range []struct {
		attribute Attribute
		record    Record
		want      Mask
	}{
		{AttrNodeRecord, &NodeRecord{Info: NodeInfo{PortGUID: 1}, Description: Name{1}}, STLNodeRecordPortGUID | 0x8000},
		{AttrPortInfoRecord, &PortInfoRecord{Port: 1, STL: STLPortInfo{Capabilities: 1<<31 | 1}}, PortInfoRecordPort | STLPortInfoRecordCapabilities},
		{AttrLinkRecord, &LinkRecord{ToLID: 1}, STLLinkToLID},
		{AttrLFTRecord, &LFTRecord{Block: 1}, 4},
		{AttrMFTRecord, &MFTRecord{Block: 1}, 8},
		{AttrPortGroupRecord, &PortGroupRecord{Block: 1}, 4},
		{AttrPortGroupFTRecord, &PortGroupFTRecord{Block: 1}, 2},
		{AttrCableInfoRecord, &CableInfoRecord{Last: 1, Address: 1}, CableInfoExtent},
		{AttrVFInfoRecord, &VFInfoRecord{ServiceID: 1, MGID: GID{1}, SL: 1}, VFInfoServiceID | VFInfoMGID | 0x80},
		{AttrInformInfoRecord, &InformInfoRecord{Info: InformInfo{Number: 1, Producer: 1}}, 0x8400},
	} {
		if got := OmniPath.RecordType(c.attribute).occupied(c.record); got != c.want {
			t.Errorf("%T occupies %#x, want %#x", c.record, got, c.want)
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add([]byte{})
	f.Add(bytes.Repeat([]byte{0xa5, 0x03, 0xff}, 90))
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, typ := range append(RecordTypes(), stlRecordTypes...) {
			_, _ = typ.Records(b)
			first, second := typ.New(), typ.New()
			typ.Decode(b, first)
			typ.Decode(typ.Request(Get, first, 0, 0)[SAHeaderSize:], second)
			if !reflect.DeepEqual(first, second) {
				t.Errorf("%s changed in a round trip: %v became %v", typ.Name, first, second)
			}
		}
	})
}
