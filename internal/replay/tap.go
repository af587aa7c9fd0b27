package replay

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/weft-fabric/weft/actors"
	"github.com/weft-fabric/weft/events"
	"github.com/weft-fabric/weft/internal/fabric"
	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/capture"
)

const (
	// Within a turn, the manager's clock moves in steps of at least tick, each of which is recorded.
	tick = time.Millisecond

	// flushEvery bounds what a crash takes from a recording.
	flushEvery = 100 * time.Millisecond
)

// tap is all of the world to one manager: its port, its log and its loop's driver.
// It passes everything on, and records it for as long as it has a file.
type tap struct {
	transport.Port
	log      actors.Log
	receiver transport.Receiver

	outer, inner *loop.Loop
	alarm        *loop.Timer
	alarmAt      time.Time
	inTurn       bool
	retired      bool

	file         *Recording
	writer       *capture.Writer // nil once the recording has ended
	flush        *loop.Timer
	began, now   time.Time
	readings     uint64 // of the clock, in this turn
	works, syncs uint64
}

func newTap(outer *loop.Loop, port transport.Port, log actors.Log, seed uint64, file *Recording) *tap {
	t := &tap{Port: port, log: log, outer: outer, file: file, writer: file.writer, began: outer.Now()}
	t.inner = loop.NewDriven(seed, t)
	return t
}

// recording notices a recording that has ended by itself.
func (t *tap) recording() bool {
	if t.writer != nil {
		select {
		case <-t.writer.Done():
			t.writer = nil
		default:
		}
	}
	return t.writer != nil
}

func (t *tap) end() (file *Recording) {
	if t.writer != nil {
		t.writer.Close()
	}
	file, t.file, t.writer = t.file, nil, nil
	return file
}

// retire lets nothing more reach the manager.
func (t *tap) retire() { t.retired = true }

// turn gives the manager one input, and runs all that follows from it.
func (t *tap) turn(input capture.Record, deliver func()) {
	if t.retired {
		return
	}
	if t.inTurn {
		t.outer.Soon(func() { t.turn(input, deliver) })
		return
	}
	t.now, t.readings = t.clock(), 0
	t.add(input)
	t.inTurn = true
	t.inner.Do(deliver)
	t.inTurn = false
	t.setAlarm()
	if t.writer != nil && !t.flush.Pending() {
		t.flush = t.outer.After(flushEvery, func() {
			if t.recording() {
				t.writer.Flush()
			}
		})
	}
}

// setAlarm never puts the alarm back: one that rings early costs less than moving it for every packet.
func (t *tap) setAlarm() {
	wait, pending := t.inner.Next()
	if due := t.outer.Now().Add(wait); pending && (!t.alarm.Pending() || t.alarmAt.Sub(due) > tick) {
		t.alarm.Stop()
		t.alarm, t.alarmAt = t.outer.After(wait, t.ring), due
	}
}

func (t *tap) ring() { t.turn(capture.Record{Kind: capture.Rang}, t.inner.Ring) }

func (t *tap) add(r capture.Record) {
	if t.writer != nil {
		r.Time = t.now
		t.writer.Add(r)
	}
}

// clock never jumps, since a recording holds one reading for each moment. It keeps its
// monotonic reading, so that the timers that outlast a recording take no notice of a jump during it.
func (t *tap) clock() time.Time { return t.began.Add(t.outer.Now().Sub(t.began)) }

// These three implement loop.Driver.

func (t *tap) Now() time.Time {
	if t.writer == nil {
		return t.outer.Now()
	}
	now := t.clock()
	if !t.inTurn {
		return now
	}
	if t.readings++; now.Sub(t.now) >= tick {
		t.now = now
		t.add(capture.Record{Kind: capture.Ticked, N: t.readings})
	}
	return t.now
}

func (t *tap) Go(work, done func()) {
	t.works++
	ended := capture.Record{Kind: capture.Worked, N: t.works}
	t.outer.Go(work, func() { t.turn(ended, done) })
}

func (t *tap) Queued() {
	if !t.inTurn {
		t.outer.Soon(t.ring)
	}
}

// These five complete transport.Port and implement transport.Receiver.

func (t *tap) Listen(r transport.Receiver) {
	t.receiver = r
	t.Port.Listen(t)
}

func (t *tap) Send(packet transport.Packet) error {
	err := t.Port.Send(packet)
	t.add(capture.Record{Kind: capture.Sent, Packet: packet, Data: errorText(err)})
	return err
}

func (t *tap) SetIsSM(on bool) error {
	err := t.Port.SetIsSM(on)
	t.add(capture.Record{Kind: capture.Announced, N: count(on), Data: errorText(err)})
	return err
}

func (t *tap) Receive(packet transport.Packet) {
	if t.inTurn {
		packet.MAD = bytes.Clone(packet.MAD)
	}
	t.turn(capture.Record{Kind: capture.Received, Packet: packet}, func() { t.receiver.Receive(packet) })
}

func (t *tap) Fail(err error) {
	t.turn(capture.Record{Kind: capture.Failed, Data: errorText(err)}, func() { t.receiver.Fail(err) })
}

// These three implement actors.Log.

func (t *tap) Fabric() *fabric.Fabric { return t.log.Fabric() }

func (t *tap) Append(e events.Event) {
	if t.log.Append(e); t.writer != nil {
		t.writer.Log(e)
	}
}

func (t *tap) Sync(done func(error)) {
	t.syncs++
	n := t.syncs
	t.log.Sync(func(err error) {
		t.turn(capture.Record{Kind: capture.Synced, N: n, Data: errorText(err)}, func() { done(err) })
	})
}

func (t *tap) call(o order, give func()) {
	text, _ := json.Marshal(o) // an order has nothing that JSON cannot hold
	t.turn(capture.Record{Kind: capture.Called, Data: text}, give)
}

func count(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
