package metrics

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/internal/counters"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/transport/mad"
)

// A large fabric has over a million series, for which the client library would
// need many seconds and gigabytes. So they are written straight from the table.

// counterNames are those of treydock/infiniband_exporter, as all names and labels here are that start with infiniband.
var counterNames = [counters.Count]string{
	mad.SymbolErrors: "symbol_error", mad.LinkErrorRecoveries: "link_error_recovery", mad.LinkDowned: "link_downed",
	mad.RcvErrors: "receive_errors", mad.RcvRemotePhysicalErrors: "receive_remote_physical_errors",
	mad.RcvSwitchRelayErrors: "receive_switch_relay_errors", mad.XmitDiscards: "transmit_discards",
	mad.XmitConstraintErrors: "transmit_constraint_errors", mad.RcvConstraintErrors: "receive_constraint_errors",
	mad.LocalLinkIntegrityErrors: "local_link_integrity_errors", mad.ExcessiveBufferOverruns: "excessive_buffer_overrun_errors",
	mad.VL15Dropped: "vl15_dropped", mad.XmitWait: "transmit_wait",
	mad.XmitData: "transmit_data_bytes", mad.RcvData: "receive_data_bytes",
	mad.XmitPackets: "transmit_packets", mad.RcvPackets: "receive_packets",
	mad.UnicastXmitPackets: "unicast_transmit_packets", mad.UnicastRcvPackets: "unicast_receive_packets",
	mad.MulticastXmitPackets: "multicast_transmit_packets", mad.MulticastRcvPackets: "multicast_receive_packets",
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// subject is a node or a port that series are about.
type subject struct {
	node     *fabric.Node
	port     *fabric.Port // of a node: its port 0, or its first with a link
	labels   string       // without the closing brace
	counters *counters.Port
}

type exposition struct {
	*bufio.Writer
	fabric *fabric.Fabric
	name   string
}

// writePorts writes the series of every node and port. The writer keeps its first error, and then writes no more.
func writePorts(w io.Writer, f *fabric.Fabric, table *counters.Table) {
	nodes, ports := map[string][]subject{}, map[string][]subject{}
	for _, n := range f.Sorted() {
		kind, guid := kindOf(n), `{guid="`+n.GUID.String()+`"`
		for _, p := range n.EndPorts() {
			nodes[kind] = append(nodes[kind], subject{node: n, port: p, labels: guid})
			break
		}
		for num, p := range n.Links() {
			ports[kind] = append(ports[kind], subject{n, p, guid + `,port="` + strconv.Itoa(int(num)) + `"`, table.Port(n.PortRef(num))})
		}
	}
	e := &exposition{Writer: bufio.NewWriterSize(w, 1<<18), fabric: f}
	for _, kind := range [...]string{"switch", "hca"} {
		e.identities(kind, nodes[kind], ports[kind])
		e.totals(kind, ports[kind])
	}
	e.rates("infiniband_switch_port_", ports["switch"])
	e.rates("infiniband_hca_", nodes["hca"])
	e.family("weft_port_stuck", "gauge", "1 for a counter that is stuck at its maximum.")
	for _, group := range [...][]subject{ports["switch"], ports["hca"]} {
		for _, s := range group {
			if s.counters != nil && s.counters.Stuck != 0 {
				for _, c := range s.counters.Stuck.List() {
					e.sample(s.labels+`,counter="`+c.String()+`"`, 1)
				}
			}
		}
	}
	_ = e.Flush()
}

func kindOf(n *fabric.Node) string {
	if n.IsSwitch() {
		return "switch"
	}
	return "hca"
}

func (e *exposition) family(name, kind, help string) {
	e.name = name
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

func (e *exposition) sample(labels string, value uint64) {
	line := append(append(append(e.AvailableBuffer(), e.name...), labels...), "} "...)
	_, _ = e.Write(append(strconv.AppendUint(line, value, 10), '\n'))
}

func (e *exposition) totals(kind string, ports []subject) {
	for c := range counters.Count {
		e.family("infiniband_"+kind+"_port_"+counterNames[c]+"_total", "counter", c.String()+", kept growing through resets.")
		unit := uint64(1)
		if c == mad.XmitData || c == mad.RcvData {
			unit = counters.WordSize
		}
		for _, s := range ports {
			if s.counters != nil && s.counters.Has(c) {
				e.sample(s.labels, unit*s.counters.Totals[c])
			}
		}
	}
}

func (e *exposition) identities(kind string, nodes, ports []subject) {
	named := func(s subject) string { return s.labels + "," + kind + `="` + escaper.Replace(s.node.Name) + `"` }
	e.family("infiniband_"+kind+"_info", "gauge", "A node's name and LID.")
	for _, s := range nodes {
		e.sample(fmt.Sprintf(`%s,lid="%d"`, named(s), s.port.LID), 1)
	}
	e.family("infiniband_"+kind+"_uplink_info", "gauge", "What is at the other end of a port's cable.")
	for _, s := range ports {
		peer := e.fabric.Node(s.port.Peer.Node)
		lid, sort := peer.Ports[s.port.Peer.Port].LID, "CA"
		if peer.IsSwitch() {
			lid, sort = peer.Ports[0].LID, "SW"
		}
		e.sample(named(s)+`,uplink="`+escaper.Replace(peer.Name)+`",uplink_guid="`+peer.GUID.String()+`",uplink_type="`+sort+
			`",uplink_port="`+strconv.Itoa(int(s.port.Peer.Port))+`",uplink_lid="`+strconv.Itoa(int(lid))+`"`, 1)
	}
}

func (e *exposition) rates(prefix string, subjects []subject) {
	e.family(prefix+"rate_bytes_per_second", "gauge", "What a link can carry.")
	for _, s := range subjects {
		e.sample(s.labels, uint64(counters.BytesPerSecond(s.port.Signal)))
	}
}
