package mad

import "math/bits"

// PortState is the state of a link's logical layer.
type PortState uint8

// A port steps from Down to Active. In a Set, zero leaves the state alone.
const (
	PortUnchanged PortState = iota
	PortDown
	PortInit
	PortArmed
	PortActive
)

var portStateNames = names[PortState]{PortDown: "Down", PortInit: "Init", PortArmed: "Armed", PortActive: "Active"}

func (s PortState) String() string { return portStateNames.of(s) }

// PhysicalState is the state of a link's physical layer.
type PhysicalState uint8

// A Set may ask only for Sleep, Polling or Disabled; zero leaves the state alone.
const (
	PhysicalUnchanged PhysicalState = iota
	PhysicalSleep
	PhysicalPolling
	PhysicalDisabled
	PhysicalTraining
	PhysicalLinkUp
)

// Width is a link's number of lanes, as PortInfo codes it.
type Width uint8

// The widths. They are bits, so that PortInfo can list several.
const (
	Width1x Width = 1 << iota
	Width4x
	Width8x
	Width12x
	Width2x
	Width3x // only on Omni-Path
)

var widthNames = names[Width]{Width1x: "1x", Width2x: "2x", Width3x: "3x", Width4x: "4x", Width8x: "8x", Width12x: "12x"}

// Lanes is the width as a number, or 0 if it is unknown.
func (w Width) Lanes() int { return [...]int{0, 1, 4, 8, 12, 2, 3, 0, 0}[bits.Len8(uint8(w))] }

func (w Width) String() string { return widthNames.of(w) }

// MarshalText writes a width such as 4x.
func (w Width) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText reads a width such as 4x.
func (w *Width) UnmarshalText(text []byte) error { return widthNames.parse(w, "link width", text) }

// Speed is a lane's signalling rate, whichever field of PortInfo reports it.
type Speed uint8

// The speeds, slowest first. PortInfo reports FDR10 as QDR; only files tell them apart.
const (
	SDR Speed = iota + 1
	DDR
	QDR
	FDR10
	FDR
	EDR
	HDR
	NDR
	XDR

	// Omni-Path has speeds of its own.
	Speed12G
	Speed25G
)

var speedNames = names[Speed]{
	SDR: "SDR", DDR: "DDR", QDR: "QDR", FDR10: "FDR10", FDR: "FDR", EDR: "EDR", HDR: "HDR", NDR: "NDR", XDR: "XDR",
	Speed12G: "12.5G", Speed25G: "25G",
}

// Mbps is the nominal rate of one lane, or 0 if the speed is unknown.
func (s Speed) Mbps() int {
	if s > Speed25G {
		return 0
	}
	return [...]int{0, 2500, 5000, 10_000, 10_000, 14_000, 25_000, 50_000, 100_000, 200_000, 12_500, 25_000}[s]
}

func (s Speed) String() string { return speedNames.of(s) }

// MarshalText writes a speed such as HDR.
func (s Speed) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a speed such as HDR.
func (s *Speed) UnmarshalText(text []byte) error { return speedNames.parse(s, "link speed", text) }

// MTU is the largest payload, as PortInfo codes it. Larger codes are larger sizes.
type MTU uint8

// The MTUs.
const (
	MTU256 MTU = iota + 1
	MTU512
	MTU1024
	MTU2048
	MTU4096
	MTU8192 // this and the next only on Omni-Path
	MTU10240
)

var mtuNames = names[MTU]{
	MTU256: "256", MTU512: "512", MTU1024: "1024", MTU2048: "2048", MTU4096: "4096", MTU8192: "8192", MTU10240: "10240",
}

// Bytes is the size, or 0 if the code is unknown.
func (m MTU) Bytes() int {
	return [...]int{0, 256, 512, 1024, 2048, 4096, 8192, 10240, 0}[min(m, MTU10240+1)]
}

func (m MTU) String() string { return mtuNames.of(m) }

// MarshalText writes the size in bytes.
func (m MTU) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads a size in bytes.
func (m *MTU) UnmarshalText(text []byte) error { return mtuNames.parse(m, "valid MTU", text) }

// VLs is a number of data lanes, as PortInfo codes it. Larger codes are more lanes.
type VLs uint8

// The lane counts.
const (
	VLs1 VLs = iota + 1
	VLs2
	VLs4
	VLs8
	VLs15
)

var vlNames = names[VLs]{VLs1: "VL0", VLs2: "VL0-1", VLs4: "VL0-3", VLs8: "VL0-7", VLs15: "VL0-14"}

// Count is the number of data lanes.
func (v VLs) Count() int { return min(1<<v/2, 15) }

func (v VLs) String() string { return vlNames.of(v) }

// MarshalText writes a range such as VL0-7.
func (v VLs) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads a range such as VL0-7.
func (v *VLs) UnmarshalText(text []byte) error { return vlNames.parse(v, "range of lanes", text) }

// SL is a service level, from 0 to 15, or to 31 on Omni-Path.
type SL uint8
