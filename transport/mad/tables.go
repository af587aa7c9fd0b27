package mad

// SLToVLTable gives the lane that each service level takes. Lane 15 drops the packet.
type SLToVLTable [16]uint8

// SLToVLModifier addresses the table for a pair of a switch's ports. Adapters ignore it.
func SLToVLModifier(in, out uint8) uint32 { return uint32(in)<<8 | uint32(out) }

// SLToVLEveryInput is the modifier bit that addresses all input ports of a switch that has OptimizedSLToVLMapping.
const SLToVLEveryInput = 1 << 17

// Decode reads the attribute from b.
func (t *SLToVLTable) Decode(b []byte) { t.layout(reader(b)) }

// Encode writes the attribute to b.
func (t *SLToVLTable) Encode(b []byte) { t.layout(writer(b)) }

func (t *SLToVLTable) layout(c *cursor) { each(c, t[:], 4) }

// VLWeight lets a lane send Weight units of 64 bytes in its turn.
type VLWeight struct{ VL, Weight uint8 }

// VLArbitrationBlock is half of a port's low or high priority arbitration table.
type VLArbitrationBlock [32]VLWeight

// The blocks at which the two arbitration tables start.
const (
	VLArbitrationLow  = 1
	VLArbitrationHigh = 3
)

// VLArbitrationModifier addresses a block of a port's arbitration tables. Only switches heed the port.
func VLArbitrationModifier(port, block uint8) uint32 { return uint32(block)<<16 | uint32(port) }

// Decode reads the attribute from b.
func (v *VLArbitrationBlock) Decode(b []byte) { v.layout(reader(b)) }

// Encode writes the attribute to b.
func (v *VLArbitrationBlock) Encode(b []byte) { v.layout(writer(b)) }

func (v *VLArbitrationBlock) layout(c *cursor) {
	for i := range v {
		c.reserved(4)
		field(c, &v[i].VL, 4)
		field(c, &v[i].Weight, 8)
	}
}

// GUIDBlock is one block of GUIDInfo, and the modifier is its number. The
// first GUID of block 0 is the port's own; the others are aliases, or zero.
type GUIDBlock [GUIDBlockSize]GUID

// GUIDBlockSize is the number of GUIDs in a block.
const GUIDBlockSize = 8

// Decode reads the attribute from b.
func (g *GUIDBlock) Decode(b []byte) { g.layout(reader(b)) }

// Encode writes the attribute to b.
func (g *GUIDBlock) Encode(b []byte) { g.layout(writer(b)) }

func (g *GUIDBlock) layout(c *cursor) { each(c, g[:], 64) }

// A multicast forwarding table travels in blocks of 32 MLIDs, and each block in positions of 16 ports.
const (
	MFTBlockSize    = 32
	MFTPositionSize = 16
)

// MFTBlock holds, for each MLID of a block, a bit for each port of a position.
type MFTBlock [MFTBlockSize]uint16

// MFTBlockOf is the block that holds an MLID.
func MFTBlockOf(mlid LID) int { return int(mlid-MinMulticastLID) / MFTBlockSize }

// MFTFirst is the first MLID of a block.
func MFTFirst(block int) LID { return MinMulticastLID + LID(block*MFTBlockSize) }

// MFTModifier addresses one position of one block.
func MFTModifier(block, position int) uint32 { return uint32(position)<<28 | uint32(block) }

// Decode reads the attribute from b.
func (m *MFTBlock) Decode(b []byte) { m.layout(reader(b)) }

// Encode writes the attribute to b.
func (m *MFTBlock) Encode(b []byte) { m.layout(writer(b)) }

func (m *MFTBlock) layout(c *cursor) { each(c, m[:], 16) }
