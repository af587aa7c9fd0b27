package capture

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/testenv"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

var began = time.Date(2030, 1, 2, 3, 4, 5, 123456789, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t testing.TB, records ...Record) string {
	path := filepath.Join(t.TempDir(), "capture")
	w := NewWriter(must(os.Create(path)), 1<<30, Header{Began: began, Fabric: fabric.New()}, NewRedactor())
	for _, r := range records {
		w.Add(r)
	}
	w.Close()
	must(w.Wait())
	return path
}

func unpack(path string) []byte {
	unpacker := must(zstd.NewReader(nil))
	defer unpacker.Close()
	return must(unpacker.DecodeAll(must(os.ReadFile(path)), nil))
}

func smp(method mad.Method, attribute mad.Attribute, key mad.Key, encode func([]byte)) Record {
	s, h := mad.SMP(make([]byte, mad.Size)), mad.NewHeader(mad.ClassSubnDirected, method, attribute, 7)
	h.TID = 0x1234
	h.Encode(s)
	s.SetPath("\x01\x13")
	s.SetMKey(key)
	encode(s.Data())
	return Record{Kind: Sent, Time: began, Packet: transport.Packet{Address: transport.Address{LID: mad.PermissiveLID}, MAD: s}}
}

func sa(message []byte) Record {
	return Record{Kind: Received, Time: began, Packet: transport.Packet{Address: transport.Address{LID: 9, QP: 1, QKey: transport.GSIQKey, SL: 3}, MAD: message}}
}

func TestRecordsComeBackAsTheyWere(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	var records []Record
	for i := range 3 * batchRecords {
		message := make([]byte, 1+i%700)
		_, _ = random.Read(message)
		message[min(1, len(message)-1)] = byte(mad.ClassPerf)
		n := random.Uint64()
		grh := transport.GRH{Present: i%3 == 0, GIDIndex: 1, HopLimit: 2, TrafficClass: 3, FlowLabel: 4, GID: mad.NewGID(5, mad.GUID(n))}
		records = append(records, Record{Kind: []Kind{Received, Sent}[i%2], Time: began.Add(time.Duration(i)), N: n, Data: []byte("abcde")[:i%5], Packet: transport.Packet{
			Address: transport.Address{LID: mad.LID(n), QP: 6, QKey: 7, SL: 8, PathBits: 9, PKeyIndex: 10, GRH: grh},
			MAD:     message, Timeout: time.Duration(n), Undelivered: i%5 == 0,
		}})
	}
	r := must(Open(write(t, records...)))
	defer r.Close()
	for _, want := range records {
		if got := must(r.Next()); !reflect.DeepEqual(*got, want) {
			t.Fatalf("want %+v\n got %+v", want, *got)
		}
	}
	if last := must(r.Next()); last.Kind != End || len(last.Data) > 0 {
		t.Errorf("the last record is %+v", last)
	}
}

func TestNoKeyIsWritten(t *testing.T) {
	const key = mad.Key(0x5ec4e75ec4e75ec4)
	secret := binary.BigEndian.AppendUint64(nil, uint64(key))
	port, manager := mad.PortInfo{MKey: key}, mad.SMInfo{SMKey: key}
	trap := mad.Notice{Generic: true, Number: mad.TrapBadMKey}
	copy(trap.Data[14:], secret)
	report := mad.NewSARequest(mad.Report, &mad.NodeRecord{}, 0, 0)
	copy(report[36:], secret)
	binary.BigEndian.PutUint16(report[16:], uint16(mad.AttrNotice))
	trap.Encode(report[mad.SAHeaderSize:])
	records := []Record{
		smp(mad.Set, mad.AttrPortInfo, key, port.Encode), smp(mad.Get, mad.AttrSMInfo, key, manager.Encode),
		smp(mad.Trap, mad.AttrNotice, 0, trap.Encode), sa(report), sa(report[:44]),
	}
	service := &mad.ServiceRecord{Key: mad.ServiceKey(append(secret, secret...))}
	for _, record := range []mad.Record{&mad.PortInfoRecord{Info: port}, &mad.SMInfoRecord{Info: manager}, service} {
		one := mad.NewSARequest(mad.Set, record, 0, 0)
		var h mad.SAHeader
		_ = h.Decode(one)
		h.SMKey = key
		h.Encode(one)
		h.Offset = uint16(mad.RecordTypeOf(record).Size+7) / 8
		table := append(make([]byte, mad.SAHeaderSize), bytes.Repeat(one[mad.SAHeaderSize:][:h.Offset*8], 20)...)
		h.Encode(table)
		records = append(records, sa(one), sa(table))
	}
	digest := events.Event{Body: &events.ServiceRegistered{KeyDigest: secret}}
	path := write(t, append(records, Record{Kind: Logged, event: &digest})...)
	if bytes.Contains(unpack(path), secret[:3]) {
		t.Error("the file holds a key")
	}
	r := must(Open(path))
	defer r.Close()
	first := mad.SMP(must(r.Next()).Packet.MAD)
	if port.Decode(first.Data()); port.MKey == 0 || port.MKey != first.MKey() {
		t.Error("equal keys must have equal stand-ins")
	}
	for _, record := range records {
		if !bytes.Contains(record.Packet.MAD, secret) {
			t.Errorf("the caller's MAD was changed, or had no key: %x", record.Packet.MAD)
		}
	}
}

func TestWiresharkDecodesTheSameValues(t *testing.T) {
	node := mad.NodeInfo{Type: mad.Switch, NumPorts: 40, NodeGUID: 0x0002c90300a1b2c3, PortGUID: 0x77, PartitionCap: 8, LocalPortNum: 19, VendorID: 0x2c9}
	port := mad.PortInfo{GIDPrefix: mad.DefaultPrefix, LID: 0x123, MasterSMLID: 5, LMC: 2, State: mad.PortArmed, NeighborMTU: mad.MTU2048, HOQLife: 18}
	sw := mad.SwitchInfo{LinearFDBCap: 49152, LinearFDBTop: 5000, PortStateChange: true}
	manager := mad.SMInfo{GUID: 0x42, SMKey: 1, ActCount: 99, Priority: 7, State: mad.SMMaster}
	trap := mad.Notice{Generic: true, Type: 1, Producer: 2, Number: mad.TrapLinkState, IssuerLID: 0x21}
	path := &mad.PathRecord{DLID: 0x31, SLID: 0x32}
	path.PKey, path.SL = 0x8005, 4
	checkWireshark(t, "infiniband.", []dissected{
		{smp(mad.GetResp, mad.AttrNodeInfo, 0, node.Encode), map[string]uint64{
			"lrh.vl": 15, "lrh.dlid": 0xffff, "mad.mgmtclass": 0x81, "mad.method": 0x81, "mad.transactionid": 0x1234, "mad.attributemodifier": 7,
			"smpdirected.hopcount": 2, "nodeinfo.nodetype": 2, "nodeinfo.numports": 40, "nodeinfo.nodeguid": uint64(node.NodeGUID),
			"nodeinfo.portguid": 0x77, "nodeinfo.partitioncap": 8, "nodeinfo.localportnum": 19, "nodeinfo.vendorid": 0x2c9,
		}},
		{smp(mad.Set, mad.AttrPortInfo, 0, port.Encode), map[string]uint64{
			"portinfo.guid": uint64(port.GIDPrefix), "portinfo.lid": 0x123, "portinfo.mastersmlid": 5, "portinfo.lmc": 2,
			"portinfo.portstate": 3, "portinfo.neighbormtu": 4, "portinfo.hoqlife": 18,
		}},
		{smp(mad.Set, mad.AttrSwitchInfo, 0, sw.Encode), map[string]uint64{
			"switchinfo.linearfdbcap": 49152, "switchinfo.linearfdbtop": 5000, "switchinfo.portstatechange": 1,
		}},
		{smp(mad.GetResp, mad.AttrSMInfo, 0, manager.Encode), map[string]uint64{
			"sminfo.guid": 0x42, "sminfo.sm_key": 1, "sminfo.actcount": 99, "sminfo.priority": 7, "sminfo.smstate": 3,
		}},
		{smp(mad.Trap, mad.AttrNotice, 0, trap.Encode), map[string]uint64{"notice.trapnumberdeviceid": 128, "notice.issuerlid": 0x21}},
		{sa(mad.NewSARequest(mad.Get, path, 0x30, 0)), map[string]uint64{
			"lrh.vl": 0, "lrh.sl": 3, "lrh.slid": 9, "bth.destqp": 1, "deth.q_key": transport.GSIQKey, "sa.componentmask": 0x30,
			"pathrecord.dlid": 0x31, "pathrecord.slid": 0x32, "pathrecord.p_key": 0x8005, "pathrecord.sl": 4,
		}},
	})
}

// dissected is a record, and what Wireshark must find in it.
type dissected struct {
	Record
	fields map[string]uint64
}

func checkWireshark(t *testing.T, protocol string, cases []dissected) {
	testenv.Need(t, "tshark")
	t.Parallel()
	records, columns := []Record{{Kind: Rang}}, map[string]int{}
	args := []string{"-n", "-T", "fields", "-e", "frame.time_epoch"}
	for _, c := range cases {
		records = append(records, c.Record)
		for name := range c.fields {
			if columns[name] == 0 {
				columns[name], args = len(columns)+1, append(args, "-e", protocol+name)
			}
		}
	}
	for i := range 50 * batchRecords { // enough for Wireshark to refill its buffers many times
		records = append(records, Record{Kind: Rang, N: uint64(i * i * i)})
	}
	tshark := exec.CommandContext(t.Context(), "tshark", append(args, "-r", write(t, records...))...)
	tshark.Stderr = t.Output()
	lines := strings.Split(strings.TrimSuffix(string(must(tshark.Output())), "\n"), "\n")
	if len(lines) != len(cases) {
		t.Fatalf("tshark shows %q", lines)
	}
	for i, c := range cases {
		values := strings.Split(lines[i], "\t")
		if !strings.HasPrefix(values[0], fmt.Sprint(began.Unix(), ".12345678")) {
			t.Errorf("frame %d has the time %s", i+1, values[0])
		}
		for name, want := range c.fields {
			if got, err := strconv.ParseUint(values[columns[name]], 0, 64); err != nil || got != want {
				t.Errorf("%s is %q, not %#x", name, values[columns[name]], want)
			}
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(appendRecord(nil, new(stl(mad.Set, mad.AttrPortInfo, func([]byte) {}))))
	f.Add(appendRecord(nil, new(smp(mad.Get, mad.AttrPortInfo, 5, func([]byte) {}))))
	f.Add(appendRecord(nil, new(sa(mad.NewSARequest(mad.GetTable, &mad.ServiceRecord{}, 0, 0)))))
	keys := NewRedactor()
	f.Fuzz(func(t *testing.T, batch []byte) {
		var first, second Record
		if _, err := cutRecord(batch, &first); err != nil {
			return
		}
		keys.redact(first.Packet.MAD)
		if _, err := cutRecord(appendRecord(nil, &first), &second); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v: %v", first, second, err)
		}
	})
}
