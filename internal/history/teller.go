package history

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/transport/mad"
)

// Teller writes events as sentences, one a line. It tells a burst of written routes in one.
type Teller struct {
	Out io.Writer

	first    events.Event // of the burst
	switches map[mad.GUID]bool
	events   int
	last     events.Event
}

// burstPause ends a burst.
const burstPause = time.Second

// Tell writes an event, or holds it back until its burst is over.
func (t *Teller) Tell(e events.Event) error {
	written, routes := e.Body.(*events.RoutesWritten)
	if !routes || e.Time.Sub(t.last.Time) > burstPause {
		if err := t.Flush(); err != nil {
			return err
		}
	}
	if !routes {
		return t.line(e, e.Body.String())
	}
	if t.events == 0 {
		t.first, t.switches = e, map[mad.GUID]bool{}
	}
	t.events, t.last, t.switches[written.Node.GUID] = t.events+1, e, true
	return nil
}

// Flush tells what is held back.
func (t *Teller) Flush() error {
	held := t.events
	switch t.events = 0; held {
	case 0:
		return nil
	case 1:
		return t.line(t.first, t.first.Body.String())
	}
	whom := t.first.Nodes()[0].String()
	if others := len(t.switches) - 1; others > 0 {
		whom += " and " + english.Plural(others, "other switch", "")
	}
	return t.line(t.first, fmt.Sprintf("wrote routes to %s (%d events, up to %d)", whom, held, t.last.Seq))
}

func (t *Teller) line(e events.Event, text string) error {
	_, err := fmt.Fprintf(t.Out, "%s %7d  %s\n", Stamp(e.Time), e.Seq, text)
	return err
}
