package mad

// SCMap is any of the maps between service levels, service channels and lanes: SLtoSC, SCtoSL, SCtoSC and the three SCtoVL.
// Channel 15 and lane 15 belong to management, and data that maps to either is dropped.
type SCMap [32]uint8

// Decode reads one map from b.
func (m *SCMap) Decode(b []byte) { m.layout(reader(b)) }

// Encode writes one map to b.
func (m *SCMap) Encode(b []byte) { m.layout(writer(b)) }

func (m *SCMap) layout(c *cursor) {
	for i := range m {
		c.reserved(3)
		field(c, &m[i], 5)
	}
}

// VLArbitrationSection is one of the four parts of an Omni-Path port's arbitration tables.
type VLArbitrationSection uint8

// The sections. The last is a PreemptionMatrix, and each other an STLVLArbitration.
const (
	SectionLow VLArbitrationSection = iota
	SectionHigh
	SectionPreempt
	SectionMatrix
)

// STLVLArbitration is a whole arbitration table, of which a port keeps as many entries as PortInfo says.
type STLVLArbitration [128]VLWeight

// Decode reads one port's table from b.
// Every port has three, so they are spared the cursor.
func (v *STLVLArbitration) Decode(b []byte) {
	*v = STLVLArbitration{}
	for i := range min(len(v), len(b)/2) {
		v[i] = VLWeight{b[2*i] % STLVLs, b[2*i+1]}
	}
}

// Encode writes one port's table to b.
func (v *STLVLArbitration) Encode(b []byte) {
	for i := range min(len(v), len(b)/2) {
		b[2*i], b[2*i+1] = v[i].VL%STLVLs, v[i].Weight
	}
}

// PreemptionMatrix holds, for each lane, a bit for each lane that it may preempt.
type PreemptionMatrix [STLVLs]uint32

// Decode reads one port's matrix from b.
func (m *PreemptionMatrix) Decode(b []byte) { each(reader(b), m[:], 32) }

// Encode writes one port's matrix to b.
func (m *PreemptionMatrix) Encode(b []byte) { each(writer(b), m[:], 32) }

// BufferLimits is a lane's part of a buffer.
type BufferLimits struct{ Dedicated, Shared uint16 }

// BufferControl divides the neighbour's receive buffer among the lanes that a port sends on, in the neighbour's units.
type BufferControl struct {
	OverallShared uint16
	VL            [STLVLs]BufferLimits
}

// Decode reads one port's table from b.
func (t *BufferControl) Decode(b []byte) { t.layout(reader(b)) }

// Encode writes one port's table to b.
func (t *BufferControl) Encode(b []byte) { t.layout(writer(b)) }

func (t *BufferControl) layout(c *cursor) {
	c.reserved(16)
	field(c, &t.OverallShared, 16)
	for vl := range t.VL {
		field(c, &t.VL[vl].Dedicated, 16)
		field(c, &t.VL[vl].Shared, 16)
	}
}

// The multicast and port group tables travel in blocks of 8 entries, and each block in positions of 64 ports.
const (
	PortMaskBlockSize    = 8
	PortMaskPositionSize = 64
)

// PortMaskBlock holds, for each MLID or port group of a block, a bit for each port of a position.
// In the multicast table bit 0 is port 0. A port group cannot hold port 0, so there bit 0 is port 1.
type PortMaskBlock [PortMaskBlockSize]uint64

// Decode reads one block from b.
func (m *PortMaskBlock) Decode(b []byte) { each(reader(b), m[:], 64) }

// Encode writes one block to b.
func (m *PortMaskBlock) Encode(b []byte) { each(writer(b), m[:], 64) }

// NoPortGroup marks a LID that only the linear table routes. The port group forwarding table is laid out as that one is.
const NoPortGroup = 255

// A cable's memory is read DataSize bytes at a time, as it lies. The page that identifies the cable is the second.
const (
	CablePageSize   = 128
	CableMemorySize = 4096
)
