package mad

// DevMgtDataOffset is where the attribute starts in a device management MAD.
const DevMgtDataOffset = 64

// The attributes of the device management class, besides ClassPortInfo.
const (
	AttrIOUnitInfo          Attribute = 0x0010
	AttrIOControllerProfile Attribute = 0x0011 // the modifier is the slot
	AttrServiceEntries      Attribute = 0x0012
)

// StatusNoController answers a question about an empty slot.
const StatusNoController Status = 0x0100

// SlotState says whether a slot of an I/O unit holds a controller.
type SlotState uint8

// The states of a slot.
const (
	SlotEmpty     SlotState = 0x0
	SlotInstalled SlotState = 0x1
	SlotAbsent    SlotState = 0xf
)

// IOUnitInfo lists the slots of an I/O unit, such as a storage target.
type IOUnitInfo struct {
	ChangeID                uint16
	MaxControllers          uint8
	DiagDeviceID, OptionROM bool
	Slots                   [256]SlotState // slots count from 1, so slot n is Slots[n-1]
}

// Decode reads the attribute from b.
func (u *IOUnitInfo) Decode(b []byte) { u.layout(reader(b)) }

// Encode writes the attribute to b.
func (u *IOUnitInfo) Encode(b []byte) { u.layout(writer(b)) }

func (u *IOUnitInfo) layout(c *cursor) {
	field(c, &u.ChangeID, 16)
	field(c, &u.MaxControllers, 8)
	c.reserved(6)
	c.flag(&u.DiagDeviceID)
	c.flag(&u.OptionROM)
	each(c, u.Slots[:], 4)
}

// What the profile of an SRP controller says.
const (
	SRPIOClass    = 0x0100
	SRPIOSubclass = 0x609e
	SRPProtocol   = 0x0108

	// SRPServicePrefix starts the name of an SRP service. The target's extension follows, in hexadecimal.
	SRPServicePrefix = "SRP.T10:"
)

// IOControllerProfile describes the controller in one slot.
type IOControllerProfile struct {
	GUID                           GUID
	VendorID, DeviceID             uint32
	DeviceVersion                  uint16
	SubsystemVendorID, SubsystemID uint32
	IOClass, IOSubclass            uint16
	Protocol, ProtocolVersion      uint16
	SendDepth                      uint16
	RDMAReadDepth                  uint8
	SendSize, RDMASize             uint32
	Operations                     uint8
	ServiceEntries                 uint8
	ID                             [64]byte // untrusted text: read it with Description
}

// Decode reads the attribute from b.
func (p *IOControllerProfile) Decode(b []byte) { p.layout(reader(b)) }

// Encode writes the attribute to b.
func (p *IOControllerProfile) Encode(b []byte) { p.layout(writer(b)) }

func (p *IOControllerProfile) layout(c *cursor) {
	field(c, &p.GUID, 64)
	field(c, &p.VendorID, 24)
	c.reserved(8)
	field(c, &p.DeviceID, 32)
	field(c, &p.DeviceVersion, 16)
	c.reserved(16)
	field(c, &p.SubsystemVendorID, 24)
	c.reserved(8)
	field(c, &p.SubsystemID, 32)
	field(c, &p.IOClass, 16)
	field(c, &p.IOSubclass, 16)
	field(c, &p.Protocol, 16)
	field(c, &p.ProtocolVersion, 16)
	c.reserved(32)
	field(c, &p.SendDepth, 16)
	c.reserved(8)
	field(c, &p.RDMAReadDepth, 8)
	field(c, &p.SendSize, 32)
	field(c, &p.RDMASize, 32)
	field(c, &p.Operations, 8)
	c.reserved(8)
	field(c, &p.ServiceEntries, 8)
	c.reserved(8)
	c.reserved(64)
	c.octets(p.ID[:])
}

// ServiceEntry is one service of a controller.
type ServiceEntry struct {
	Name [40]byte // untrusted text: read it with Description
	ID   uint64
}

// ServiceEntries holds up to four consecutive services.
type ServiceEntries [4]ServiceEntry

// ServiceEntriesModifier addresses a controller's services from first to last. They count from 0.
func ServiceEntriesModifier(slot, first, last uint8) uint32 {
	return uint32(slot)<<16 | uint32(last)<<8 | uint32(first)
}

// Decode reads the attribute from b.
func (s *ServiceEntries) Decode(b []byte) { s.layout(reader(b)) }

// Encode writes the attribute to b.
func (s *ServiceEntries) Encode(b []byte) { s.layout(writer(b)) }

func (s *ServiceEntries) layout(c *cursor) {
	for i := range s {
		c.octets(s[i].Name[:])
		field(c, &s[i].ID, 64)
	}
}
