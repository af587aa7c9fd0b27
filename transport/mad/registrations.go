package mad

import "strings"

// The records in this file are those that hosts set and delete.

// JoinState is the ways in which a port belongs to a multicast group.
type JoinState uint8

// The join states. Only the full ones create a group and keep it alive.
const (
	JoinFull JoinState = 1 << iota
	JoinNonMember
	JoinSendOnly
	JoinSendOnlyFull
)

// Sustains reports whether such a member keeps its group in being.
func (s JoinState) Sustains() bool { return s&(JoinFull|JoinSendOnlyFull) != 0 }

// Receives reports whether such a member is sent the group's packets.
func (s JoinState) Receives() bool { return s&(JoinFull|JoinNonMember) != 0 }

func (s JoinState) String() string {
	var ways []string
	for bit, name := range [...]string{"full member", "non-member", "send-only non-member", "send-only full member"} {
		if s>>bit&1 == 1 {
			ways = append(ways, name)
		}
	}
	if ways == nil {
		return "none"
	}
	return strings.Join(ways, " and ")
}

// MCMemberRecord is a multicast group, and one port's membership of it.
type MCMemberRecord struct {
	MGID, PortGID GID
	QKey          uint32
	MLID          LID
	MTU           Selected[MTU]
	TrafficClass  uint8
	PKey          PKey
	Rate          Selected[Rate]
	PacketLife    Selected[uint8]
	SL            SL
	FlowLabel     uint32
	HopLimit      uint8
	Scope         uint8
	JoinState     JoinState
	ProxyJoin     bool
}

// Components of an MCMemberRecord.
const (
	MemberMGID Mask = 1 << iota
	MemberPortGID
	MemberQKey
	MemberMLID
	MemberMTUSelector
	MemberMTU
	MemberTrafficClass
	MemberPKey
	MemberRateSelector
	MemberRate
	MemberPacketLifeSelector
	MemberPacketLife
	MemberSL
	MemberFlowLabel
	MemberHopLimit
	MemberScope
	MemberJoinState
	MemberProxyJoin
)

func (r *MCMemberRecord) layout(c *cursor) {
	c.octets(r.MGID[:])
	c.octets(r.PortGID[:])
	field(c, &r.QKey, 32)
	field(c, &r.MLID, 16)
	r.MTU.layout(c)
	field(c, &r.TrafficClass, 8)
	field(c, &r.PKey, 16)
	r.Rate.layout(c)
	r.PacketLife.layout(c)
	field(c, &r.SL, 4)
	field(c, &r.FlowLabel, 20)
	field(c, &r.HopLimit, 8)
	field(c, &r.Scope, 4)
	field(c, &r.JoinState, 4)
	c.flag(&r.ProxyJoin)
}

// ServiceRecord advertises a service. ID, GID and PKey identify it.
type ServiceRecord struct {
	ID     uint64
	GID    GID
	PKey   PKey
	Lease  uint32 // in seconds
	Key    ServiceKey
	Name   Name
	Data8  [16]uint8
	Data16 [8]uint16
	Data32 [4]uint32
	Data64 [2]uint64
}

// IndefiniteLease never runs out.
const IndefiniteLease = 1<<32 - 1

// Components of a ServiceRecord. Each element of the data follows as one of its own.
const (
	ServiceID Mask = 1 << iota
	ServiceGID
	ServicePKey
	_
	ServiceLease
	ServiceKeyed
	ServiceName
)

func (r *ServiceRecord) layout(c *cursor) {
	field(c, &r.ID, 64)
	c.octets(r.GID[:])
	field(c, &r.PKey, 16)
	c.reserved(16)
	field(c, &r.Lease, 32)
	c.octets(r.Key[:])
	c.octets(r.Name[:])
	each(c, r.Data8[:], 8)
	each(c, r.Data16[:], 16)
	each(c, r.Data32[:], 32)
	each(c, r.Data64[:], 64)
}

// InformInfo subscribes to notices, or unsubscribes. All ones in FirstLID,
// Type, Number or Producer stands for any.
type InformInfo struct {
	GID       GID        `json:"gid,omitzero"` // the subject; if zero, the LIDs count
	FirstLID  LID        `json:"first_lid"`
	LastLID   LID        `json:"last_lid"`
	Generic   uint8      `json:"generic"`   // 0 or 1
	Subscribe uint8      `json:"subscribe"` // 0 or 1
	Type      uint16     `json:"type"`
	Number    TrapNumber `json:"number"`
	QP        uint32     `json:"qp"`
	RespTime  uint8      `json:"resp_time"`
	Producer  uint32     `json:"producer"`
}

// What an InformInfo gives to mean any.
const (
	AnyNoticeType = 0xffff
	AnyTrap       = 0xffff
	AnyProducer   = 0xffffff
)

// ClassManager is the producer of the notices that the subnet administrator issues.
const ClassManager = 4

func (r *InformInfo) layout(c *cursor) {
	c.octets(r.GID[:])
	c.lid(&r.FirstLID)
	if c.lid(&r.LastLID); !c.stl {
		c.reserved(16)
	}
	field(c, &r.Generic, 8)
	field(c, &r.Subscribe, 8)
	if field(c, &r.Type, 16); c.stl {
		c.reserved(16)
	}
	field(c, &r.Number, 16)
	field(c, &r.QP, 24)
	c.reserved(3)
	field(c, &r.RespTime, 5)
	c.reserved(8)
	field(c, &r.Producer, 24)
}

// InformInfoRecord is one subscription. Enum tells those of one subscriber apart.
type InformInfoRecord struct {
	SubscriberGID GID
	SubscriberLID LID // Omni-Path has this instead
	Enum          uint16
	Info          InformInfo
}

func (r *InformInfoRecord) layout(c *cursor) {
	if c.stl {
		c.lid(&r.SubscriberLID)
	} else {
		c.octets(r.SubscriberGID[:])
	}
	field(c, &r.Enum, 16)
	c.reserved(64 - c.bit%64)
	r.Info.layout(c)
}
