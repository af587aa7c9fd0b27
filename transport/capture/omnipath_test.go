package capture

import (
	"bytes"
	"testing"

	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

func stl(method mad.Method, attribute mad.Attribute, encode func([]byte)) Record {
	h := mad.OmniPath.NewHeader(mad.ClassSubnDirected, method, attribute, mad.STLPorts(0, 1))
	s := make(mad.SMP, mad.OmniPath.SMPSize(h.Class, mad.STLDataSize(attribute, h.Modifier)))
	h.Encode(s)
	s.SetPath("\x01\x13")
	encode(s.Data())
	return Record{Kind: Sent, Time: began, Packet: transport.Packet{Address: transport.Address{LID: mad.PermissiveLID}, MAD: s}}
}

func TestOmniPathMADsOfAnyLengthComeBack(t *testing.T) {
	for _, size := range []int{1, 32, 61, 256, 2048, 5000} {
		r := Record{Kind: Received, Packet: transport.Packet{MAD: bytes.Repeat([]byte{mad.STLVersion}, size)}}
		var back Record
		if _, err := cutRecord(appendRecord(nil, &r), &back); err != nil || !bytes.Equal(back.Packet.MAD, r.Packet.MAD) {
			t.Errorf("%d bytes came back as %d: %v", size, len(back.Packet.MAD), err)
		}
	}
}

func TestWiresharkDecodesOmniPath(t *testing.T) {
	node := mad.NodeInfo{Type: mad.Switch, NumPorts: 48, NodeGUID: 0x00117501020304, PortGUID: 0x77, PartitionCap: 32, LocalPortNum: 19, VendorID: 0x1175}
	port := mad.STLPortInfo{
		PortStates: mad.PortStates{State: mad.PortArmed, NeighborNormal: true}, LID: 0x12345, LMC: 2, VLCap: 8, OperationalVLs: 7,
		LinkInitReason: mad.InitQuarantined, PartitionEnforcementOutbound: true, NeighborPortNum: 33, SubnetTimeout: 17,
		LinkWidthDowngradeEnabled: 12, CRCModeEnabled: 3, VLMarker: true, PacketFormatsEnabled: 10, MKeyLeasePeriod: 60,
		FlitControl: mad.FlitControl{MaxNestLevelTxEnabled: 5, PreemptionLimit: 16}, BufferUnits: mad.BufferUnits{VL15CreditRate: 18},
		MasterSMLID: 5, MKey: 1, GIDPrefix: mad.DefaultPrefix, NeighborNodeGUID: 0x99, Capabilities3: mad.CapAsyncSCToVL,
		OverallBufferSpace: 2176, ReplayWireDepth: 12, MgmtAllowed: true, MTUCap: mad.MTU10240, LocalPortNum: 4,
	}
	sw := mad.STLSwitchInfo{
		LinearFDBTop: 5000, MulticastFDBTop: 0xc001, PortStateChange: true, PortGroupTop: 3, EnhancedPort0: true, MulticastMask: 4,
		AdaptiveRouting: mad.AdaptiveRouting{Algorithm: 2, Threshold: 3}, Capabilities: mad.SwitchCapAdaptiveRouting,
	}
	manager := mad.SMInfo{GUID: 0x42, ActCount: 99, ElapsedTime: 6, Priority: 7, ElevatedPriority: 9, State: mad.SMMaster}
	trap := mad.Notice{Generic: true, Type: 1, Producer: 2, Number: mad.TrapLinkIntegrity, IssuerLID: 0x21}
	trap.SetDetails(mad.TrapDetails{LID: 0x22, Port: 6})
	checkWireshark(t, "opa.", []dissected{
		{stl(mad.GetResp, mad.AttrNodeInfo, node.EncodeSTL), map[string]uint64{
			"mad.mgmtclass": 0x81, "nodeinfo.numports": 48, "nodeinfo.nodeguid": uint64(node.NodeGUID), "nodeinfo.portguid": 0x77,
			"nodeinfo.partitioncap": 32, "nodeinfo.localportnum": 19, "nodeinfo.vendorid": 0x1175,
		}},
		{stl(mad.Set, mad.AttrPortInfo, port.Encode), map[string]uint64{
			"portstates.portstate": 3, "portstates.neighbornormal": 1, "portinfo.lid": 0x12345, "portinfo.lmc": 2, "portinfo.vl.cap": 8,
			"portinfo.operationalvl": 7, "portinfo.linkinitreason": 9, "portinfo.partitionenforcementoutbound": 1,
			"portinfo.neighborportnum": 33, "portinfo.timeout": 17, "portinfo.linkwidthdowngradeenabled": 12, "portinfo.portltpcrc.enabled": 3,
			"portinfo.portmode.isvlmarkerenabled": 1, "portinfo.portpacketformats.enabled": 10, "portinfo.m_keyleaseperiod": 60,
			"portinfo.flitcontrol.interleave.maxnestleveltxenabled": 5, "portinfo.flitcontrol.preemption.preemptionlimit": 16,
			"portinfo.bufferunits.vl15credit": 18, "portinfo.mastersmlid": 5, "portinfo.mkey": 1, "portinfo.subnetprefix": uint64(mad.DefaultPrefix),
			"portinfo.neighbornodeguid": 0x99, "portinfo.capabilitymask3.isasyncsc2vlsupported": 1, "portinfo.overallbufferspace": 2176,
			"portinfo.replaydepth.wiredepth": 12, "portinfo.portneighbormode.mgmtallowed": 1, "portinfo.mtu.cap": 7, "portinfo.localportnum": 4,
		}},
		{stl(mad.Set, mad.AttrSwitchInfo, sw.Encode), map[string]uint64{
			"switchinfo.linearfdbtop": 5000, "switchinfo.multicastfdbtop": 0xf0000001, "switchinfo.portstatechange": 1,
			"switchinfo.portgrouptop": 3, "switchinfo.enhancedportzero": 1, "switchinfo.multicastmask": 4,
			"switchinfo.adaptiveroutingalgorithm": 2, "switchinfo.adaptiveroutingthreshold": 3,
			"switchinfo.switchcapabilitymask.isadaptiveroutingsupported": 1,
		}},
		{stl(mad.GetResp, mad.AttrSMInfo, manager.EncodeSTL), map[string]uint64{
			"sminfo.guid": 0x42, "sminfo.actcount": 99, "sminfo.elapsedtime": 6, "sminfo.priority": 7, "sminfo.elevatedpriority": 9,
		}},
		{stl(mad.Trap, mad.AttrNotice, trap.EncodeSTL), map[string]uint64{
			"notice.trapnumber": 129, "notice.issuerlid": 0x21, "trap.lidaddr": 0x22, "trap.portno": 6,
		}},
	})
}
