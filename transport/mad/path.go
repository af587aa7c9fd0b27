package mad

import "strconv"

// Rate is a static rate, as records code it. Larger codes are not always faster.
type Rate uint8

// Rate10Gbps is what every 4x link carries.
const Rate10Gbps Rate = 3

var rateMbps = [...]int{
	2: 2500, 3: 10_000, 4: 30_000, 5: 5000, 6: 20_000, 7: 40_000, 8: 60_000, 9: 80_000, 10: 120_000,
	11: 14_000, 12: 56_000, 13: 112_000, 14: 168_000, 15: 25_000, 16: 100_000, 17: 200_000, 18: 300_000,
	19: 28_000, 20: 50_000, 21: 400_000, 22: 600_000, 23: 800_000, 24: 1_200_000,
}

// Mbps is the rate as a number, or 0 if the code is unknown.
func (r Rate) Mbps() int {
	if int(r) >= len(rateMbps) {
		return 0
	}
	return rateMbps[r]
}

// RateOf is the fastest rate that is no more than mbps, or 0 if there is none.
func RateOf(mbps int) (best Rate) {
	for code, rate := range rateMbps {
		if rate <= mbps && rate > rateMbps[best] {
			best = Rate(code)
		}
	}
	return best
}

func (r Rate) String() string {
	if r.Mbps() == 0 {
		return "rate code " + strconv.Itoa(int(r))
	}
	return strconv.FormatFloat(float64(r.Mbps())/1000, 'f', -1, 64) + " Gb/s"
}

// Selector says how a request bounds an MTU, a rate or a lifetime. Responses say Exactly.
type Selector uint8

// The selectors.
const (
	GreaterThan Selector = iota
	LessThan
	Exactly
	Best // the largest MTU or rate; the smallest lifetime
)

var selectorNames = names[Selector]{GreaterThan: "greater than", LessThan: "less than", Exactly: "exactly", Best: "best"}

func (s Selector) String() string { return selectorNames.of(s) }

// Selected is a value with its selector. Each is a component.
type Selected[T ~uint8] struct {
	Selector Selector
	Value    T
}

// Exact selects v itself.
func Exact[T ~uint8](v T) Selected[T] { return Selected[T]{Exactly, v} }

func (s *Selected[T]) layout(c *cursor) {
	field(c, &s.Selector, 2)
	field(c, &s.Value, 6)
}

// PathRecord is one way from a port to another, or to a group.
type PathRecord struct {
	ServiceID  uint64
	DGID, SGID GID
	DLID, SLID LID
	PathTraits
	Preference uint8
}

// PathTraits is what a PathRecord and a MultiPathRecord have in common.
type PathTraits struct {
	RawTraffic             bool
	FlowLabel              uint32
	HopLimit, TrafficClass uint8
	Reversible             bool
	NumbPath               uint8
	PKey                   PKey
	QoSClass               uint16
	SL                     SL
	MTU                    Selected[MTU]
	Rate                   Selected[Rate]
	PacketLife             Selected[uint8]
}

// Components of a PathRecord.
const (
	PathServiceID Mask = 3 // it takes two bits
	PathDGID      Mask = 2 << iota
	PathSGID
	PathDLID
	PathSLID
	PathRawTraffic
	_
	PathFlowLabel
	PathHopLimit
	PathTrafficClass
	PathReversible
	PathNumbPath
	PathPKey
	PathQoSClass
	PathSL
	PathMTUSelector
	PathMTU
	PathRateSelector
	PathRate
	PathPacketLifeSelector
	PathPacketLife
	PathPreference
)

// Decode reads the record from b. Unlike DecodeRecord, it does not allocate.
func (r *PathRecord) Decode(b []byte) { r.layout(reader(b)) }

// Encode writes the record to b. Unlike EncodeRecord, it does not allocate.
func (r *PathRecord) Encode(b []byte) { r.layout(writer(b)) }

func (r *PathRecord) layout(c *cursor) {
	serviceID(c, &r.ServiceID, func() {})
	c.octets(r.DGID[:])
	c.octets(r.SGID[:])
	field(c, &r.DLID, 16)
	field(c, &r.SLID, 16)
	r.PathTraits.layout(c)
	field(c, &r.Preference, 8)
}

// serviceID moves an ID that is two components, with other fields between them.
func serviceID(c *cursor, id *uint64, between func()) {
	high, low := *id>>56, *id<<8>>8
	field(c, &high, 8)
	between()
	if field(c, &low, 56); !c.writing {
		*id = high<<56 | low
	}
}

func (t *PathTraits) layout(c *cursor) {
	c.flag(&t.RawTraffic)
	c.reserved(3)
	field(c, &t.FlowLabel, 20)
	field(c, &t.HopLimit, 8)
	field(c, &t.TrafficClass, 8)
	c.flag(&t.Reversible)
	field(c, &t.NumbPath, 7)
	field(c, &t.PKey, 16)
	field(c, &t.QoSClass, 12)
	field(c, &t.SL, 4)
	t.MTU.layout(c)
	t.Rate.layout(c)
	t.PacketLife.layout(c)
}

// MultiPathRecord asks, by GetMulti, for paths from any of some ports to any of others.
type MultiPathRecord struct {
	PathTraits
	ServiceID    uint64
	Independence uint8 // 1 asks for paths that share as little as they can
	SGIDs, DGIDs []GID
}

// Components of a MultiPathRecord. Its first 16 are those of PathTraits: see TraitsMask.
const (
	MultiPathServiceID    Mask = 1<<16 | 1<<21
	MultiPathIndependence Mask = 1 << 17
	MultiPathSGIDs        Mask = 1 << 19
	MultiPathDGIDs        Mask = 1 << 20
)

// TraitsMask turns the mask of a MultiPathRecord's traits into that of a PathRecord's.
func TraitsMask(multiPath Mask) Mask { return multiPath & 0xffff * PathRawTraffic }

func (r *MultiPathRecord) layout(c *cursor) {
	sources, destinations := uint8(len(r.SGIDs)), uint8(len(r.DGIDs))
	r.PathTraits.layout(c)
	serviceID(c, &r.ServiceID, func() {
		field(c, &r.Independence, 2)
		c.reserved(6)
		field(c, &sources, 8)
		field(c, &destinations, 8)
	})
	if !c.writing {
		r.SGIDs, r.DGIDs = make([]GID, sources), make([]GID, destinations)
	}
	for _, gids := range [...][]GID{r.SGIDs, r.DGIDs} {
		for i := range gids {
			c.octets(gids[i][:])
		}
	}
}
