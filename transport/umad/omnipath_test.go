package umad

import (
	"testing"
	"testing/fstest"

	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

func TestOmniPathPort(t *testing.T) {
	k := newFake("hfi1_0:1 omni-path")
	keys := func(table ...string) {
		for i, key := range table {
			k.sysfs["class/infiniband/hfi1_0/ports/1/pkeys/"+string(rune('0'+i))] = &fstest.MapFile{Data: []byte(key + "\n")}
		}
	}
	keys("0x8001", "0x7fff", "0xffff")
	s := k.listen(t, Options{})
	must(t, s.setIsSM(true))
	send := func(class mad.Class, method mad.Method, size int, lid mad.LID) (*fakeDevice, transport.Address, int) {
		h, b := mad.OmniPath.NewHeader(class, method, 0, 0), make([]byte, size)
		h.Encode(b)
		must(t, s.send(transport.Packet{Address: transport.Address{LID: lid}, MAD: b}))
		d := k.find(func(d *fakeDevice) bool { return len(d.written) > 0 })
		frame := d.written[0]
		d.written = nil
		_, to := DecodeHeader(frame)
		return d, to, len(frame) - HeaderSize
	}
	if _, to, size := send(mad.ClassSubnLID, mad.Get, 32, 5); to.PKeyIndex != 2 || to.GRH.Present || size != minWrite {
		t.Errorf("a Get went as %d bytes to %+v", size, to)
	}
	d, far, size := send(mad.ClassSubnAdm, mad.GetResp, 301, 0x12345)
	if d.ClassVersion != mad.STLVersion || d.Methods[0] == 0 || size != 304 || far.GRH.GID.GUID() != 0x00066a0000012345 {
		t.Errorf("a response went as %d bytes to %+v by %+v", size, far, d.Registration)
	}

	keys("0x7fff", "0x8001", "0x0000")
	h, b := mad.OmniPath.NewHeader(mad.ClassSubnDirected, mad.GetResp, mad.AttrPKeyTable, 0), make([]byte, mad.MaxSize)
	h.Encode(b)
	d.arrivals <- append(AppendHeader(nil, Header{}, far), b...)
	if got := <-s.packets; len(got.MAD) != mad.MaxSize || got.LID != 0x12345 {
		t.Errorf("%d bytes came from LID %#x", len(got.MAD), got.LID)
	}
	if _, to, _ := send(mad.ClassSubnLID, mad.Get, 32, 5); to.PKeyIndex != 0 {
		t.Errorf("after the table changed, the index is %d", to.PKeyIndex)
	}
}
