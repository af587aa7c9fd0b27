package sim

import (
	"fmt"

	"github.com/weft-fabric/weft/transport/mad"
)

// register answers the queries that lead from a switch's port to its plug. As in
// hardware, local ports and modules are numbered otherwise than InfiniBand's ports.
func (f *Fabric) register(r request) mad.Status {
	const badParameter, noModule = 7, 3
	var reg mad.Register
	reg.Decode(r.data)
	if r.node.VendorID != mad.VendorMellanox || !r.set {
		return mad.StatusBadAttribute
	}
	if reg.Method != mad.RegisterQuery {
		return f.reject(r, "it would write register %#x", reg.ID)
	}
	last, index := int(r.node.NumPorts), int(reg.Data[1])
	switch num := last - index/2; { // local ports are odd, and run backwards
	case reg.ID == mad.RegisterMCIA && index < last:
		if p := &r.node.ports[index+1]; p.cable == nil || p.unplugged {
			reg.Data[3] = noModule
		} else {
			copy(reg.Data[16:][:min(reg.Data[11], 28)], p.plug()[reg.Data[7]:])
		}
	case index%2 == 0 || num < 1:
		reg.Status = badParameter
	case reg.ID == mad.RegisterPLIB:
		reg.Data[3] = uint8(num)
	case reg.ID == mad.RegisterPMLP:
		reg.Data[3], reg.Data[7] = 4, uint8(num-1)
	default:
		reg.Status = badParameter
	}
	reg.Encode(r.data)
	return mad.StatusOK
}

// plug is the memory of the plug in a port: CMIS from NDR on, and SFF-8636 before. Both ends have one serial number.
func (p *port) plug() []byte {
	const qsfp28, osfp = 0x11, 0x19
	memory, fields := make([]byte, 256), [...]int{148, 168, 196}
	if memory[0] = qsfp28; p.fastest.Speed == mad.NDR {
		memory[0], fields = osfp, [...]int{129, 148, 166}
	}
	serial := min(uint64(p.node.label)<<8|uint64(p.num), uint64(p.cable.node.label)<<8|uint64(p.cable.num))
	for i, text := range [...]string{"Simulated", "CABLE-" + p.fastest.Speed.String(), fmt.Sprintf("S%X", serial<<4>>4)} {
		copy(memory[fields[i]:], fmt.Sprintf("%-16s", text))
	}
	return memory
}
