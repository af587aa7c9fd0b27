package mad

// TrapNumber says what a generic notice reports.
type TrapNumber uint16

// The generic traps. The subnet administrator issues the first four, devices the rest.
const (
	TrapPortInService    TrapNumber = 64
	TrapPortOutOfService TrapNumber = 65
	TrapGroupCreated     TrapNumber = 66
	TrapGroupDeleted     TrapNumber = 67
	TrapLinkState        TrapNumber = 128
	TrapLinkIntegrity    TrapNumber = 129
	TrapBufferOverrun    TrapNumber = 130
	TrapFlowControl      TrapNumber = 131
	TrapLocalChange      TrapNumber = 144
	TrapSystemImage      TrapNumber = 145
	TrapBadMKey          TrapNumber = 256
	TrapBadPKey          TrapNumber = 257
	TrapBadQKey          TrapNumber = 258
	TrapSwitchBadPKey    TrapNumber = 259
)

var trapMeanings = map[TrapNumber]string{
	TrapPortInService:    "a port is in service",
	TrapPortOutOfService: "a port is out of service",
	TrapGroupCreated:     "a multicast group was created",
	TrapGroupDeleted:     "a multicast group was deleted",
	TrapLinkState:        "a link changed state",
	TrapLinkIntegrity:    "too many physical errors",
	TrapBufferOverrun:    "too many buffer overruns",
	TrapFlowControl:      "flow control updates stopped",
	TrapLocalChange:      "capabilities or description changed",
	TrapSystemImage:      "the system image GUID changed",
	TrapBadMKey:          "a request had the wrong M_Key",
	TrapBadPKey:          "a packet had a bad P_Key",
	TrapBadQKey:          "a packet had a bad Q_Key",
	TrapSwitchBadPKey:    "a switch port dropped a packet with a bad P_Key",
	TrapLinkWidth:        "a link lost or regained lanes",
	TrapCostMatrix:       "the costs between switches changed",
}

// Meaning says in words what the trap reports, or nothing if it is unknown.
func (n TrapNumber) Meaning() string { return trapMeanings[n] }

// NoticeType is a notice's severity.
type NoticeType uint8

// The notice types.
const (
	NoticeFatal NoticeType = iota
	NoticeUrgent
	NoticeSecurity
	NoticeSubnetManagement
	NoticeInformational
)

// Notice is the content of a trap or a report.
type Notice struct {
	Generic   bool
	Type      NoticeType
	Producer  uint32     // a NodeType, or 4 for a class manager; the vendor ID unless Generic
	Number    TrapNumber // the device ID unless Generic
	IssuerLID LID
	Toggle    bool
	Count     uint16
	Data      [64]byte // may hold a key: log Details instead. InfiniBand carries 54 bytes
	Dialect   Dialect  // how Data is laid out
	IssuerGID GID      // lies beyond an InfiniBand SMP's data, so there only reports carry it
}

// Decode reads the attribute from b.
func (n *Notice) Decode(b []byte) {
	*n = Notice{}
	n.layout(reader(b))
}

// Encode writes as much of the attribute as fits in b, whichever form it came in.
func (n *Notice) Encode(b []byte) {
	ib := n.In(InfiniBand)
	ib.layout(writer(b))
}

func (n *Notice) kind(c *cursor) {
	c.flag(&n.Generic)
	field(c, &n.Type, 7)
	field(c, &n.Producer, 24)
	field(c, &n.Number, 16)
}

func (n *Notice) layout(c *cursor) {
	if c.stl {
		n.Dialect = OmniPath
		n.stlLayout(c)
		return
	}
	n.kind(c)
	field(c, &n.IssuerLID, 16)
	c.flag(&n.Toggle)
	field(c, &n.Count, 15)
	c.octets(n.Data[:54])
	c.octets(n.IssuerGID[:])
}

// TrapDetails is what a generic notice says beyond its number. Each trap uses
// a few of the fields. The key that trap 256 quotes is left out on purpose.
type TrapDetails struct {
	LID            LID          `json:"lid,omitzero"` // the port concerned; for key violations, the sender
	Port           uint8        `json:"port,omitzero"`
	DestinationLID LID          `json:"destination_lid,omitzero"`
	GID            GID          `json:"gid,omitzero"`
	DestinationGID GID          `json:"destination_gid,omitzero"`
	Capabilities   Capabilities `json:"capabilities,omitzero"`
	OtherChanges   bool         `json:"other_changes,omitzero"`
	ChangeFlags    uint16       `json:"change_flags,omitzero"`
	SystemImage    GUID         `json:"system_image,omitzero"`
	Method         Method       `json:"method,omitzero"`
	Attribute      Attribute    `json:"attribute,omitzero"`
	Modifier       uint32       `json:"modifier,omitzero"`
	PKey           PKey         `json:"p_key,omitzero"`
	QKey           uint32       `json:"q_key,omitzero"`
	SL             SL           `json:"sl,omitzero"`
	QP             uint32       `json:"qp,omitzero"`
	DestinationQP  uint32       `json:"destination_qp,omitzero"`
}

// Details decodes the data of a generic notice.
func (n *Notice) Details() (d TrapDetails) {
	if n.Generic {
		n.details(reader(n.Data[:]), &d)
	}
	return d
}

// SetDetails encodes the fields that the notice's trap uses.
func (n *Notice) SetDetails(d TrapDetails) { n.details(writer(n.Data[:]), &d) }

func (n *Notice) details(c *cursor, d *TrapDetails) {
	if n.Dialect == OmniPath {
		d.stlLayout(c, n.Number)
	} else {
		d.layout(c, n.Number)
	}
}

func (d *TrapDetails) layout(c *cursor, number TrapNumber) {
	switch number {
	case TrapPortInService, TrapPortOutOfService, TrapGroupCreated, TrapGroupDeleted:
		c.reserved(48)
		c.octets(d.GID[:])
	case TrapLinkState:
		field(c, &d.LID, 16)
	case TrapLinkIntegrity, TrapBufferOverrun, TrapFlowControl:
		d.subject(c)
		field(c, &d.Port, 8)
	case TrapLocalChange:
		d.subject(c)
		c.reserved(15)
		c.flag(&d.OtherChanges)
		field(c, &d.Capabilities, 32)
		field(c, &d.ChangeFlags, 16)
	case TrapSystemImage:
		d.subject(c)
		c.reserved(16)
		field(c, &d.SystemImage, 64)
	case TrapBadMKey:
		d.subject(c)
		c.reserved(16)
		field(c, &d.Method, 8)
		c.reserved(8)
		field(c, &d.Attribute, 16)
		field(c, &d.Modifier, 32)
	case TrapBadPKey, TrapBadQKey, TrapSwitchBadPKey:
		d.violation(c, number)
	}
}

func (d *TrapDetails) subject(c *cursor) {
	c.reserved(16)
	field(c, &d.LID, 16)
}

// violation lays out the three traps that quote a refused packet's headers.
func (d *TrapDetails) violation(c *cursor, number TrapNumber) {
	d.subject(c)
	field(c, &d.DestinationLID, 16)
	switch number {
	case TrapBadQKey:
		field(c, &d.QKey, 32)
	case TrapBadPKey:
		c.reserved(16)
		fallthrough
	default:
		field(c, &d.PKey, 16)
	}
	field(c, &d.SL, 4)
	c.reserved(4)
	field(c, &d.QP, 24)
	c.reserved(8)
	field(c, &d.DestinationQP, 24)
	c.octets(d.GID[:])
	c.octets(d.DestinationGID[:])
	if number == TrapSwitchBadPKey {
		c.reserved(16)
		field(c, &d.Port, 8)
	}
}
