package dispatch

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/weft-fabric/weft/internal/loop"
	"github.com/weft-fabric/weft/transport"
	"github.com/weft-fabric/weft/transport/mad"
)

// wire is a port whose packets the test answers.
type wire struct {
	transport.Port
	*Dispatcher
	loop *loop.Loop
	sent []sent
	each func(sent)
}

type sent struct {
	mad.Header
	smp mad.SMP
	at  time.Time
}

func newWire(seed uint64, o Options) *wire {
	w := &wire{loop: loop.NewVirtual(seed)}
	w.Dispatcher = New(w.loop, w, o)
	return w
}

func (w *wire) Close() error { return nil }

func (w *wire) Send(p transport.Packet) error {
	s := sent{smp: slices.Clone(p.MAD), at: w.loop.Now()}
	err := s.Decode(p.MAD)
	if w.sent = append(w.sent, s); w.each != nil {
		w.each(s)
	}
	return err
}

func (w *wire) answer(s sent, status mad.Status) {
	header := s.Response(status)
	w.Receive(&header, transport.Packet{MAD: s.smp})
}

// outcome records how a request ended, and how often.
type outcome struct {
	Request
	calls int
	err   error
}

func (w *wire) ask(device *Device, priority Priority) *outcome {
	o := &outcome{Request: Request{Device: device, Method: mad.Get, Attribute: mad.AttrNodeInfo, Priority: priority}}
	o.Done = func(_ []byte, err error) { o.calls, o.err = o.calls+1, err }
	w.Submit(&o.Request)
	return o
}

func behind(port uint8) *Device { return &Device{Via: &Device{}, Port: port} }

func TestRetriesAreSteppedAndJittered(t *testing.T) {
	w := newWire(1, Options{})
	began, o := w.loop.Now(), w.ask(behind(1), Bulk)
	w.loop.RunUntil(time.Minute, func() bool { return o.calls > 0 })
	if took := w.loop.Now().Sub(began); !errors.Is(o.err, ErrTimeout) || took != 750*time.Millisecond || len(w.sent) < 6 {
		t.Fatalf("%v after %v and %d tries", o.err, took, len(w.sent))
	}
	for i := 1; i < len(w.sent); i++ {
		step := time.Duration(i) * 35 * time.Millisecond
		if wait := w.sent[i].at.Sub(w.sent[i-1].at); wait < step*8/10 || wait > step*12/10 || wait == step {
			t.Errorf("try %d waited %v", i, wait)
		}
	}
}

func TestAStarvedProcessTakesNoDeviceForSilent(t *testing.T) {
	w := newWire(1, Options{})
	o := w.ask(behind(1), Bulk)
	for range 5 {
		w.loop.Skip(time.Second)
		w.loop.RunFor(time.Millisecond)
	}
	if w.answer(w.sent[0], mad.StatusOK); o.calls != 1 || o.err != nil {
		t.Errorf("it ended %d times, with %v", o.calls, o.err)
	}
	silent := w.ask(behind(2), Bulk)
	for range maxTries + 1 {
		w.loop.Skip(time.Second)
		w.loop.RunFor(time.Millisecond)
	}
	if !errors.Is(silent.err, ErrTimeout) {
		t.Errorf("a silent device gives %v", silent.err)
	}
}

func TestEveryKeyIsTriedSeveralTimes(t *testing.T) {
	w, device, tries := newWire(1, Options{}), behind(1), map[mad.Key]int{}
	device.MKey, device.Spare = 1, []mad.Key{2, 3, 4}
	w.each = func(s sent) { tries[s.smp.MKey()]++ }
	o := w.ask(device, Bulk)
	w.loop.RunUntil(time.Minute, func() bool { return o.calls > 0 })
	if min(tries[1], tries[2], tries[3], tries[4]) < 4 {
		t.Errorf("the keys were tried %v times", tries)
	}
}

func TestTwoAnswersToASpareKeyLeaveItFirst(t *testing.T) {
	w, device := newWire(1, Options{}), behind(1)
	device.MKey, device.Spare = 1, []mad.Key{2}
	w.ask(device, Bulk)
	w.ask(device, Bulk)
	w.loop.RunUntil(time.Minute, func() bool { return len(w.sent) == 4 })
	w.answer(w.sent[2], mad.StatusOK)
	if w.answer(w.sent[3], mad.StatusOK); device.MKey != 2 {
		t.Errorf("the device's key is taken to be %d", device.MKey)
	}
}

func TestRepliesAreChecked(t *testing.T) {
	for name, spoil := range map[string]func(*mad.Header, mad.SMP){
		"attribute": func(h *mad.Header, _ mad.SMP) { h.Attribute++ },
		"modifier":  func(h *mad.Header, _ mad.SMP) { h.Modifier++ },
		"class":     func(h *mad.Header, _ mad.SMP) { h.Class = mad.ClassSubnLID },
		"direction": func(h *mad.Header, _ mad.SMP) { h.Returning = false },
		"serial":    func(h *mad.Header, _ mad.SMP) { h.TID += 1 << 20 },
		"path":      func(_ *mad.Header, s mad.SMP) { s.InitialPath()[0]++ },
		"source":    func(_ *mad.Header, s mad.SMP) { s[35] = 7 },
	} {
		w := newWire(1, Options{})
		o := w.ask(behind(1), Bulk)
		header, smp := w.sent[0].Response(mad.StatusOK), slices.Clone(w.sent[0].smp)
		spoil(&header, smp)
		if w.Receive(&header, transport.Packet{MAD: smp}); o.calls != 0 || w.Stats().Strays != 1 {
			t.Errorf("a reply with another %s was taken", name)
		}
		if w.answer(w.sent[0], mad.StatusBadValue); !errors.Is(o.err, mad.StatusBadValue) {
			t.Errorf("the true reply gave %v", o.err)
		}
	}
}

func TestRepairsOvertake(t *testing.T) {
	w := newWire(1, Options{Window: 1})
	w.ask(behind(1), Bulk)
	w.ask(behind(2), Background)
	w.ask(behind(3), Bulk)
	w.ask(behind(4), Repair)
	var order []byte
	for i := range 4 {
		order = append(order, w.sent[i].smp.InitialPath()...)
		w.answer(w.sent[i], mad.StatusOK)
	}
	if !slices.Equal(order, []byte{1, 4, 3, 2}) {
		t.Errorf("the order was %v", order)
	}
}

func TestWindowFollowsLoss(t *testing.T) {
	w := newWire(1, Options{Window: 64})
	lossy := false
	w.each = func(s sent) {
		if !lossy || w.loop.Rand().IntN(5) > 0 {
			w.loop.After(time.Millisecond, func() { w.answer(s, mad.StatusOK) })
		}
	}
	var sizes []int
	for _, lossy = range []bool{false, true, false} {
		for range 5000 {
			w.ask(behind(1), Bulk)
		}
		w.loop.RunFor(time.Hour)
		w.BeginSweep()
		sizes = append(sizes, w.Stats().Window)
	}
	if sizes[0] != 64 || sizes[1] > 16 || sizes[2] != 64 {
		t.Errorf("the window was %v", sizes)
	}
}

func TestSweepLosesBoundedTime(t *testing.T) {
	w := newWire(1, Options{SweepLimit: 2 * time.Second})
	timeOut := func() time.Duration {
		began, o := w.loop.Now(), w.ask(behind(1), Bulk)
		w.loop.RunUntil(time.Minute, func() bool { return o.calls > 0 })
		return w.loop.Now().Sub(began)
	}
	for range 20 {
		timeOut()
	}
	if took := timeOut(); took != 35*time.Millisecond {
		t.Errorf("past the limit, a request took %v", took)
	}
	if w.BeginSweep(); timeOut() != 750*time.Millisecond {
		t.Error("a new sweep has no new allowance")
	}
}

func TestRedirect(t *testing.T) {
	w := newWire(1, Options{})
	sw := behind(1)
	o := w.ask(&Device{Via: sw, Port: 9}, Bulk)
	sw.Port = 2
	w.Redirect()
	if w.answer(w.sent[0], mad.StatusOK); o.calls > 0 || !slices.Equal(w.sent[1].smp.InitialPath(), []byte{2, 9}) {
		t.Errorf("it ended %d times, and was sent again by %v", o.calls, w.sent[1].smp.InitialPath())
	}
}

func TestRouteLongerThanAnSMPHolds(t *testing.T) {
	w, device := newWire(1, Options{}), &Device{}
	for range mad.MaxHops + 1 {
		device = &Device{Via: device, Port: 1}
	}
	o := w.ask(device, Bulk)
	if w.loop.RunFor(0); !errors.Is(o.err, ErrTooFar) || len(w.sent) > 0 {
		t.Errorf("got %v", o.err)
	}
}

// Under loss, duplicates, bounces, cancellation and closing, each request ends once and no bound is passed.
func TestEveryRequestEndsOnce(t *testing.T) {
	for seed := range uint64(50) {
		options := Options{Window: 8, PerDevice: 2, MaxWaiting: 100}
		w := newWire(seed, options)
		random, devices := w.loop.Rand(), []*Device{behind(1), behind(2), behind(3), behind(4), behind(5), behind(6)}
		soon := func(fn func()) { w.loop.After(time.Duration(random.IntN(100))*time.Millisecond, fn) }
		w.each = func(s sent) {
			flying := map[*Device]int{}
			for _, slot := range w.slots[:w.high] {
				if slot.request != nil {
					flying[slot.request.Device]++
				}
			}
			if busy := flying[devices[s.smp.InitialPath()[0]-1]]; busy > options.PerDevice || w.window.used > options.Window {
				t.Fatalf("seed %d: %d at one device, %d in the window", seed, busy, w.window.used)
			}
			for range random.IntN(3) {
				soon(func() { w.answer(s, mad.Status(random.IntN(2))) })
			}
			if random.IntN(10) == 0 {
				soon(func() { w.Receive(&s.Header, transport.Packet{MAD: s.smp, Undelivered: true}) })
			}
		}
		var all []*outcome
		for i := range 600 {
			all = append(all, w.ask(devices[random.IntN(len(devices))], Priority(random.IntN(3))))
			if random.IntN(5) == 0 {
				w.Cancel(&all[len(all)-1-random.IntN(min(len(all), 50))].Request)
			}
			if w.loop.RunFor(time.Duration(random.IntN(8)) * time.Millisecond); seed%5 == 0 && i == 500 {
				w.Dispatcher.Close()
			}
		}
		w.loop.RunFor(time.Hour)
		if i := slices.IndexFunc(all, func(o *outcome) bool { return o.calls != 1 }); i >= 0 {
			t.Fatalf("seed %d: request %d ended %d times", seed, i, all[i].calls)
		}
		if s := w.Stats(); s.InFlight+s.Waiting+w.window.used > 0 || slices.ContainsFunc(devices, func(d *Device) bool { return d.busy != 0 }) {
			t.Fatalf("seed %d: left over: %+v", seed, s)
		}
	}
}
