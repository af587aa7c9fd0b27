package mad

import "encoding/binary"

// VendorMellanox is the VendorID of Mellanox's and NVIDIA's devices.
const VendorMellanox = 0x0002c9

// AttrRegister is their attribute for reading a firmware register. A query travels in a Set.
const AttrRegister Attribute = 0xff52

// The registers that lead from a port to its cable.
const (
	RegisterPLIB = 0x500a // a local port's InfiniBand number
	RegisterPMLP = 0x5002 // a local port's module
	RegisterMCIA = 0x9014 // a module's memory
)

// RegisterQuery is the method that reads a register.
const RegisterQuery = 1

// Register is an operation on a register, or its result: an operation TLV, then a register TLV.
type Register struct {
	ID             uint16
	Method, Status uint8
	Words          uint8 // the register's length
	Data           [44]byte
}

// Decode reads the attribute from b.
func (r *Register) Decode(b []byte) {
	*r = Register{ID: binary.BigEndian.Uint16(b[4:]), Status: b[2] & 0x7f, Method: b[6] & 0x7f, Words: b[17] - 1}
	copy(r.Data[:], b[20:])
}

// Encode writes the attribute to b.
func (r *Register) Encode(b []byte) {
	const operationTLV, operationWords, registerTLV, class = 1, 4, 3, 1
	binary.BigEndian.PutUint16(b, operationTLV<<11|operationWords)
	binary.BigEndian.PutUint16(b[4:], r.ID)
	b[2], b[6], b[7] = r.Status, r.Method, class
	binary.BigEndian.PutUint16(b[16:], registerTLV<<11|uint16(r.Words+1))
	copy(b[20:], r.Data[:])
}
