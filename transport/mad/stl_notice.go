package mad

// The traps that only Omni-Path has.
const (
	TrapLinkWidth  TrapNumber = 2048
	TrapCostMatrix TrapNumber = 2049
)

// DecodeSTL reads Omni-Path's form of the attribute from b.
func (n *Notice) DecodeSTL(b []byte) {
	n.Dialect = OmniPath
	n.stlLayout(reader(b))
}

// EncodeSTL writes Omni-Path's form of the attribute to b, whichever form it came in.
func (n *Notice) EncodeSTL(b []byte) {
	stl := n.In(OmniPath)
	stl.stlLayout(writer(b))
}

// In lays a generic notice's details out for a dialect. A vendor's data stays as it is.
func (n Notice) In(d Dialect) Notice {
	if n.Dialect != d && n.Generic {
		details := n.Details()
		n.Dialect, n.Data = d, [len(n.Data)]byte{}
		n.SetDetails(details)
	}
	return n
}

func (n *Notice) stlLayout(c *cursor) {
	n.kind(c)
	c.flag(&n.Toggle)
	field(c, &n.Count, 15)
	field(c, &n.IssuerLID, 32)
	c.reserved(32)
	c.octets(n.IssuerGID[:])
	c.octets(n.Data[:])
}

func (d *TrapDetails) stlLayout(c *cursor, number TrapNumber) {
	switch number {
	case TrapPortInService, TrapPortOutOfService, TrapGroupCreated, TrapGroupDeleted:
		c.octets(d.GID[:])
	case TrapLinkState, TrapLinkWidth:
		field(c, &d.LID, 32)
	case TrapLinkIntegrity, TrapBufferOverrun, TrapFlowControl:
		field(c, &d.LID, 32)
		field(c, &d.Port, 8)
	case TrapLocalChange:
		field(c, &d.LID, 32)
		field(c, &d.Capabilities, 32)
		c.reserved(32)
		if field(c, &d.ChangeFlags, 16); !c.writing {
			d.OtherChanges = d.ChangeFlags != 0
		}
	case TrapSystemImage:
		field(c, &d.SystemImage, 64)
		field(c, &d.LID, 32)
	case TrapBadMKey:
		c.wideLID(&d.LID)
		c.reserved(32)
		field(c, &d.Method, 8)
		c.reserved(8)
		field(c, &d.Attribute, 16)
		field(c, &d.Modifier, 32)
	case TrapBadPKey, TrapBadQKey, TrapSwitchBadPKey:
		d.stlViolation(c, number)
	}
}

func (d *TrapDetails) stlViolation(c *cursor, number TrapNumber) {
	if number == TrapSwitchBadPKey {
		valid := uint16(0xff00) // a bit for each field that follows
		field(c, &valid, 16)
		field(c, &d.PKey, 16)
	}
	field(c, &d.LID, 32)
	c.wideLID(&d.DestinationLID)
	switch number {
	case TrapBadQKey:
		field(c, &d.QKey, 32)
	case TrapBadPKey:
		c.reserved(16)
		field(c, &d.PKey, 16)
	}
	field(c, &d.SL, 5)
	c.reserved(27)
	c.octets(d.GID[:])
	c.octets(d.DestinationGID[:])
	if number != TrapSwitchBadPKey {
		c.reserved(8)
	}
	field(c, &d.QP, 24)
	c.reserved(8)
	field(c, &d.DestinationQP, 24)
}
