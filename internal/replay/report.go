package replay

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/history"
	"github.com/weft-fabric/weft/store"
	"github.com/weft-fabric/weft/transport/capture"
	"github.com/weft-fabric/weft/transport/mad"
)

// Report is the outcome of a replay. Its counts run up to the first request that differs.
type Report struct {
	// Same says that the recording is whole, and that every MAD and every event was repeated exactly.
	Same    bool        `json:"same"`
	Request *Difference `json:"request,omitzero"` // the first that the recording cannot answer
	Event   *Difference `json:"event,omitzero"`   // the first that differs

	CutShort   bool   `json:"cut_short,omitzero"`
	EndedEarly string `json:"ended_early,omitzero"` // why

	Release string    `json:"release"` // that made the recording
	Began   time.Time `json:"began"`
	Seconds float64   `json:"seconds"`

	Sent     uint64 `json:"sent"`
	Received uint64 `json:"received"`
	Timeouts uint64 `json:"timeouts"`
	Traps    uint64 `json:"traps"`
	Events   int    `json:"events"`

	Fabric *fabric.Fabric `json:"-"` // as the replay left it
	Census fabric.Census  `json:"census"`
}

// Difference is a point at which the manager departs from the recording. Either side may be empty.
type Difference struct {
	Time     time.Time `json:"time"`
	After    uint64    `json:"after"` // the latest event
	Frame    uint64    `json:"frame"` // the next packet, as Wireshark numbers them
	Replayed string    `json:"replayed"`
	Recorded string    `json:"recorded"`
}

func (r *Report) conclude(now time.Time, m *actors.Manager, started bool) {
	if started {
		status := m.Status()
		r.Timeouts, r.Traps = status.SMPs.Timeouts, status.Traps
	}
	r.Seconds, r.Census = now.Sub(r.Began).Seconds(), r.Fabric.Census()
	r.Same = r.Request == nil && r.Event == nil && !r.CutShort
}

func (r *Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Replayed %.3f s from %s, as recorded by Weft %q:\n", r.Seconds, history.Stamp(r.Began), r.Release)
	fmt.Fprintf(&b, "  %d MADs sent and %d received, %s, %s, %s\n", r.Sent, r.Received,
		english.Plural(int(r.Timeouts), "timeout", ""), english.Plural(int(r.Traps), "trap", ""), english.Plural(r.Events, "event", ""))
	fmt.Fprintf(&b, "  %s\n", r.Census.Spell())
	if r.EndedEarly != "" {
		fmt.Fprintf(&b, "The recording ended early: %q.\n", r.EndedEarly)
	}
	r.Event.write(&b, "The first event that differs")
	r.Request.write(&b, "The first request that the recording cannot answer")
	switch {
	case r.Same:
		b.WriteString("The replay matches the recording: the same MADs, LIDs, tables and events.")
	case r.Request != nil || r.Event != nil:
		b.WriteString("The replay differs from the recording.")
	default:
		b.WriteString("The recording is cut short, as by a crash or an unfinished copy. The replay matches what there is of it.")
	}
	return b.String()
}

func (d *Difference) write(b *strings.Builder, title string) {
	if d != nil {
		fmt.Fprintf(b, "%s, at %s, after event %d (frame %d):\n  replayed: %s\n  recorded: %s\n",
			title, history.Stamp(d.Time), d.After, d.Frame, cmp.Or(d.Replayed, "nothing"), cmp.Or(d.Recorded, "nothing"))
	}
}

// tell spells an event in full, since two that differ may read the same.
func tell(e events.Event) string {
	const longest = 600
	text, _ := e.MarshalJSON()
	return fmt.Sprintf("%.*s", longest, text)
}

func describe(r *capture.Record) string {
	var h mad.Header
	switch {
	case r.Kind == capture.Logged:
		e, err := store.DecodeEvent(r.Data)
		if err != nil {
			return "an event that cannot be read: " + err.Error()
		}
		return tell(e)
	case r.Kind == capture.Announced:
		return fmt.Sprintf("IsSM set to %d", r.N)
	case r.Kind != capture.Sent || h.Decode(r.Packet.MAD) != nil:
		return fmt.Sprintf("a record of kind %d", r.Kind)
	}
	method := cmp.Or(map[mad.Method]string{
		mad.Get: "Get", mad.Set: "Set", mad.GetResp: "GetResp", mad.TrapRepress: "TrapRepress", mad.Report: "Report",
	}[h.Method], fmt.Sprintf("method %#x", uint8(h.Method)))
	switch {
	case !h.Class.IsSMP() || len(r.Packet.MAD) < mad.Size:
		return fmt.Sprintf("%s of attribute %#x in class %#x, to LID %d", method, uint16(h.Attribute), uint8(h.Class), r.Packet.LID)
	case h.Class == mad.ClassSubnDirected:
		return fmt.Sprintf("%s %v, modifier %#x, by directed route %v", method, h.Attribute, h.Modifier, mad.Path(mad.SMP(r.Packet.MAD).InitialPath()))
	}
	return fmt.Sprintf("%s %v, modifier %#x, to LID %d", method, h.Attribute, h.Modifier, r.Packet.LID)
}

// contrast shows where r's MAD departs from another that is described in the same words.
func contrast(r, other *capture.Record) string {
	a, b := r.Packet.MAD, other.Packet.MAD
	if describe(r) != describe(other) || bytes.Equal(a, b) {
		return ""
	}
	i := 0
	for i < min(len(a), len(b)) && a[i] == b[i] {
		i++
	}
	return fmt.Sprintf(", with [% x] from byte %d of %d", a[i:min(i+8, len(a))], i, len(a))
}
