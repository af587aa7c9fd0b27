// Package counters turns readings of port counters, which stick, wrap and are
// reset by others, into totals that only grow, and judges their rates. It does no I/O.
package counters

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

const (
	// By default a pass comes every perPort for each port, which bounds its share of a core, and at most every shortestPeriod.
	perPort        = 8 * time.Millisecond
	shortestPeriod = 10 * time.Second

	// calmPasses is how many readings in a row must be below a limit before a problem clears.
	calmPasses = 3

	// WordSize is the bytes in a unit of the data counters.
	WordSize = 4

	// Count is the number of counters that a port has.
	Count = mad.MulticastRcvPackets + 1
)

// Options are the configuration's counters section. Zero selects a default.
type Options struct {
	Seconds         float64 `json:"seconds,omitzero"` // between passes
	ErrorsPerMinute float64 `json:"errors-per-minute,omitzero"`
	WaitsPerSecond  float64 `json:"waits-per-second,omitzero"`
	ResetStuck      bool    `json:"reset-stuck,omitzero"`
	Off             bool    `json:"off,omitzero"`
}

// Check says what is out of range.
func (o Options) Check() error {
	if o.Seconds != 0 && !(o.Seconds >= 1 && o.Seconds <= 86400) {
		return errors.New("seconds must be from 1 to 86400, or left out to suit the fabric's size")
	}
	if !(o.ErrorsPerMinute >= 0 && o.WaitsPerSecond >= 0) || math.IsInf(o.ErrorsPerMinute+o.WaitsPerSecond, 0) {
		return errors.New("errors-per-minute and waits-per-second must be positive numbers")
	}
	return nil
}

// Period is the time between two passes over so many ports.
func (o Options) Period(ports int) time.Duration {
	return cmp.Or(time.Duration(o.Seconds*float64(time.Second)), max(time.Duration(ports)*perPort, shortestPeriod))
}

// Set is a set of counters.
type Set uint32

// Has reports whether c is in the set.
func (s Set) Has(c mad.Counter) bool { return s>>c&1 != 0 }

// List spells the set out.
func (s Set) List() (list []mad.Counter) {
	for c := range Count {
		if s.Has(c) {
			list = append(list, c)
		}
	}
	return list
}

const (
	traffic Set = 1<<mad.XmitData | 1<<mad.RcvData | 1<<mad.XmitPackets | 1<<mad.RcvPackets
	casts   Set = 1<<Count - 1<<mad.UnicastXmitPackets

	// physical are the errors that a bad cable causes. The others have causes elsewhere.
	physical Set = 1<<mad.SymbolErrors | 1<<mad.LinkErrorRecoveries | 1<<mad.RcvErrors |
		1<<mad.LocalLinkIntegrityErrors | 1<<mad.ExcessiveBufferOverruns
)

// Agent says which counters a performance agent offers in PortCounters, and which in PortCountersExtended.
type Agent struct{ narrow, wide Set }

// AgentOf reads an agent's capabilities. One that tells none has the basic counters.
func AgentOf(info mad.ClassPortInfo) (a Agent) {
	if a.narrow = 1<<mad.XmitWait - 1; info.Capabilities&mad.PerfCapXmitWait != 0 {
		a.narrow |= 1 << mad.XmitWait
	}
	if info.Capabilities&mad.PerfCapExtended != 0 {
		a.wide = traffic | casts
	} else if info.Capabilities&mad.PerfCapExtendedNoIETF != 0 {
		a.wide = traffic
	}
	if a.wide != 0 && info.Capabilities2&mad.PerfCap2WideErrors != 0 {
		a.wide |= a.narrow | 1<<mad.XmitWait
	}
	a.narrow &^= a.wide
	return a
}

// Reading is what a port's agent has answered so far.
type Reading struct {
	Agent
	values [Count]uint64
	has    Set
	benign Set // of the physical errors
}

// Next is the attribute to ask for, if any is left.
func (r *Reading) Next() (mad.Attribute, bool) {
	if r.narrow&^r.has != 0 {
		return mad.AttrPortCounters, true
	}
	return mad.AttrPortCountersExtended, r.wide&^r.has != 0
}

// Take takes in the answer to Next.
func (r *Reading) Take(data []byte) {
	if next, _ := r.Next(); next == mad.AttrPortCounters {
		var p mad.PortCounters
		p.Decode(data)
		r.keep(r.narrow, p.Values[:])
	} else {
		var p mad.PortCountersExtended
		p.Decode(data)
		r.keep(r.wide, p.Values[:])
	}
}

func (r *Reading) keep(offered Set, values []uint64) {
	r.has |= offered
	for c, value := range values {
		if offered.Has(mad.Counter(c)) {
			r.values[c] = value
		}
	}
}

// Port is what is known of one port's counters. The zero Port has never been read.
type Port struct {
	At     time.Time
	Totals [Count]uint64
	Stuck  Set
	Rates

	last          Reading
	errors, waits trend
}

// Rates are those between a port's last two readings.
type Rates struct {
	Sent     float64 `json:"sent_bytes_per_second"`
	Received float64 `json:"received_bytes_per_second"`
	Errors   float64 `json:"errors_per_minute"`
	Waits    float64 `json:"waits_per_second"`
}

// Has reports whether the port has the counter.
func (p *Port) Has(c mad.Counter) bool { return p.last.has.Has(c) }

// Add folds in a reading, and returns the counters that have become stuck.
func (p *Port) Add(r *Reading, now time.Time, o Options) (stuck Set) {
	var grown [Count]float64
	var errs float64
	for c := range Count {
		if !r.has.Has(c) {
			continue
		}
		delta := growth(p.last.values[c], r.values[c])
		if p.Has(c) && p.last.wide.Has(c) != r.wide.Has(c) {
			delta = 0 // a different register, which has nothing to do with the last
		}
		p.Totals[c] += delta
		if grown[c] = float64(delta); (physical &^ r.benign).Has(c) {
			errs += grown[c]
		}
		if !r.wide.Has(c) && r.values[c] == c.Max() {
			stuck |= 1 << c
		}
	}
	if seconds := now.Sub(p.At).Seconds(); !p.At.IsZero() && seconds > 0 {
		p.Rates = Rates{WordSize * grown[mad.XmitData] / seconds, WordSize * grown[mad.RcvData] / seconds, 60 * errs / seconds, grown[mad.XmitWait] / seconds}
		// A link that goes down, as at each reboot, counts errors as it does. A stuck counter is no proof of calm.
		p.errors.note(p.Errors > cmp.Or(o.ErrorsPerMinute, 10) && grown[mad.LinkDowned] == 0, stuck&physical != 0)
		p.waits.note(p.Waits > cmp.Or(o.WaitsPerSecond, 1e7), stuck.Has(mad.XmitWait))
	}
	p.At, p.last, p.Stuck, stuck = now, *r, stuck, stuck&^p.Stuck
	return stuck
}

// growth is the least that a counter can have counted between two readings.
// One that fell was reset, unless it has 64 bits and was about to wrap.
func growth(last, now uint64) uint64 {
	if now >= last || now-last < 1<<56 {
		return now - last
	}
	return now
}

// Cleared notes that the stuck counters were reset.
func (p *Port) Cleared() {
	for _, c := range p.Stuck.List() {
		p.last.values[c] = 0
	}
	p.Stuck = 0
}

// trend is how a rate has compared with its limit.
type trend struct {
	over bool
	calm uint8
}

func (t *trend) note(over, blind bool) {
	if t.over = over; over {
		t.calm = 0
	} else if !blind {
		t.calm = min(t.calm+1, calmPasses)
	}
}

// Node is the counters of one node.
type Node struct {
	Agent Agent  // zero until it has been asked
	Ports []Port // by number
	Seen  time.Time
}

// Table is the result of a pass, with what earlier ones found of nodes that are away. It never changes.
type Table struct {
	Nodes    map[mad.GUID]*Node
	Finished time.Time
	Took     time.Duration
	Period   time.Duration
	First    bool // so it has no rates
	Read     int  // ports
	Unread   int  // ports whose agent was silent, or refused
}

// Rest is the time until the next pass. The second comes soon, since rates need it.
func (t *Table) Rest() time.Duration {
	period := t.Period
	if t.First {
		period = min(period, shortestPeriod)
	}
	return max(period-t.Took, period/2)
}

// Port returns a port's counters, or nil if it was never read. A nil table has none.
func (t *Table) Port(p events.Port) *Port {
	if t == nil {
		return nil
	}
	if n := t.Nodes[p.GUID]; n != nil && int(p.Num) < len(n.Ports) && !n.Ports[p.Num].At.IsZero() {
		return &n.Ports[p.Num]
	}
	return nil
}

// Rates are a port's rates, if the last pass read it.
func (t *Table) Rates(p events.Port) Rates {
	if port := t.Port(p); port != nil && !port.At.Before(t.Finished.Add(-t.Took)) {
		return port.Rates
	}
	return Rates{}
}
