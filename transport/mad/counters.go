package mad

// PerfDataOffset is where the attribute starts in a performance management MAD.
const PerfDataOffset = 64

// The attributes of the performance management class, besides ClassPortInfo.
const (
	AttrPortCounters         Attribute = 0x0012
	AttrPortCountersExtended Attribute = 0x001d
)

// What a performance agent's ClassPortInfo may offer in Capabilities.
const (
	PerfCapExtended       = 1 << 9
	PerfCapExtendedNoIETF = 1 << 10 // PortCountersExtended without its unicast and multicast counters
	PerfCapXmitWait       = 1 << 12
)

// PerfCap2WideErrors is a bit of Capabilities2. It says that PortCountersExtended has the error and wait counters too.
const PerfCap2WideErrors = 1 << 1

// Counter is one of the counters in PortCounters. Its number is its bit in Select.
type Counter uint8

// The counters. Data is counted in units of four bytes.
const (
	SymbolErrors Counter = iota
	LinkErrorRecoveries
	LinkDowned
	RcvErrors
	RcvRemotePhysicalErrors
	RcvSwitchRelayErrors
	XmitDiscards
	XmitConstraintErrors
	RcvConstraintErrors
	LocalLinkIntegrityErrors
	ExcessiveBufferOverruns
	VL15Dropped
	XmitData
	RcvData
	XmitPackets
	RcvPackets
	XmitWait

	// These are only in PortCountersExtended, so they have no Max and no bit in Select.
	UnicastXmitPackets
	UnicastRcvPackets
	MulticastXmitPackets
	MulticastRcvPackets

	// Only Omni-Path has these.
	SwitchCongestion
	RcvFECN
	RcvBECN
	XmitTimeCongested
	XmitWastedBandwidth
	XmitWaitData
	RcvBubble
	MarkFECN
	FMConfigErrors
	UncorrectableErrors
)

var counterNames = names[Counter]{
	SymbolErrors: "SymbolErrorCounter", LinkErrorRecoveries: "LinkErrorRecoveryCounter", LinkDowned: "LinkDownedCounter",
	RcvErrors: "PortRcvErrors", RcvRemotePhysicalErrors: "PortRcvRemotePhysicalErrors",
	RcvSwitchRelayErrors: "PortRcvSwitchRelayErrors", XmitDiscards: "PortXmitDiscards",
	XmitConstraintErrors: "PortXmitConstraintErrors", RcvConstraintErrors: "PortRcvConstraintErrors",
	LocalLinkIntegrityErrors: "LocalLinkIntegrityErrors", ExcessiveBufferOverruns: "ExcessiveBufferOverrunErrors",
	VL15Dropped: "VL15Dropped", XmitData: "PortXmitData", RcvData: "PortRcvData",
	XmitPackets: "PortXmitPkts", RcvPackets: "PortRcvPkts", XmitWait: "PortXmitWait",
	UnicastXmitPackets: "PortUnicastXmitPkts", UnicastRcvPackets: "PortUnicastRcvPkts",
	MulticastXmitPackets: "PortMulticastXmitPkts", MulticastRcvPackets: "PortMulticastRcvPkts",
	SwitchCongestion: "SwPortCongestion", RcvFECN: "PortRcvFECN", RcvBECN: "PortRcvBECN", XmitTimeCongested: "PortXmitTimeCong",
	XmitWastedBandwidth: "PortXmitWastedBW", XmitWaitData: "PortXmitWaitData", RcvBubble: "PortRcvBubble", MarkFECN: "PortMarkFECN",
	FMConfigErrors: "FMConfigErrors", UncorrectableErrors: "UncorrectableErrors",
}

func (c Counter) String() string { return counterNames.of(c) }

// MarshalText writes a counter's name.
func (c Counter) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads a counter's name.
func (c *Counter) UnmarshalText(text []byte) error { return counterNames.parse(c, "counter", text) }

func (c Counter) width() uint {
	return [...]uint{16, 8, 8, 16, 16, 16, 16, 8, 8, 4, 4, 16, 32, 32, 32, 32, 32}[c]
}

// Max is the value at which the counter sticks.
func (c Counter) Max() uint64 { return 1<<c.width() - 1 }

// PortCounters holds the counters of one port. A Set clears those that it selects.
type PortCounters struct {
	Port   uint8
	Select uint32
	Values [XmitWait + 1]uint64
}

// Decode reads the attribute from b.
func (p *PortCounters) Decode(b []byte) { p.layout(reader(b)) }

// Encode writes the attribute to b.
func (p *PortCounters) Encode(b []byte) { p.layout(writer(b)) }

func (p *PortCounters) layout(c *cursor) {
	low, high := uint16(p.Select), uint8(p.Select>>16)
	c.reserved(8)
	field(c, &p.Port, 8)
	field(c, &low, 16)
	for counter := range Counter(len(p.Values)) {
		switch counter {
		case LocalLinkIntegrityErrors:
			field(c, &high, 8)
		case VL15Dropped:
			c.reserved(16)
		}
		field(c, &p.Values[counter], counter.width())
	}
	p.Select = uint32(high)<<16 | uint32(low)
}

// PortCountersExtended holds the counters of one port in 64 bits, as far as its agent offers them.
type PortCountersExtended struct {
	Port   uint8
	Select uint16 // a bit for each counter of data and packets, in order
	Values [MulticastRcvPackets + 1]uint64
}

// Decode reads the attribute from b.
func (p *PortCountersExtended) Decode(b []byte) { p.layout(reader(b)) }

// Encode writes the attribute to b.
func (p *PortCountersExtended) Encode(b []byte) { p.layout(writer(b)) }

func (p *PortCountersExtended) layout(c *cursor) {
	c.reserved(8)
	field(c, &p.Port, 8)
	field(c, &p.Select, 16)
	c.reserved(32)
	for _, run := range [...][2]Counter{{XmitData, RcvPackets}, {UnicastXmitPackets, MulticastRcvPackets}, {SymbolErrors, VL15Dropped}, {XmitWait, XmitWait}} {
		for counter := run[0]; counter <= run[1]; counter++ {
			field(c, &p.Values[counter], 64)
		}
	}
}
