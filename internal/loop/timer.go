package loop

import (
	"container/heap"
	"time"
)

// Timer is a function waiting for its time.
type Timer struct {
	loop  *Loop
	fn    func()
	due   time.Time
	order uint64
	index int // in the heap; -1 once run or stopped
}

// After runs fn on the loop once d has passed. Timers due together run in the order they were made.
func (l *Loop) After(d time.Duration, fn func()) *Timer {
	l.created++
	t := &Timer{loop: l, fn: fn, due: l.Now().Add(max(d, 0)), order: l.created}
	heap.Push(&l.timers, t)
	if t.index == 0 && l.alarm != nil {
		l.alarm.Reset(d)
	}
	return t
}

// Pending reports whether the timer is still to run. A nil timer is not.
func (t *Timer) Pending() bool { return t != nil && t.index >= 0 }

// Stop keeps a pending timer from running.
func (t *Timer) Stop() {
	if t.Pending() {
		heap.Remove(&t.loop.timers, t.index)
	}
}

// Ring runs the timers that are due. Only a Driver need call it.
func (l *Loop) Ring() {
	for now := l.Now(); len(l.timers) > 0 && !l.timers[0].due.After(now); {
		heap.Pop(&l.timers).(*Timer).fn()
	}
	if len(l.timers) > 0 && l.alarm != nil {
		l.alarm.Reset(time.Until(l.timers[0].due))
	}
}

type timerHeap []*Timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	if c := h[i].due.Compare(h[j].due); c != 0 {
		return c < 0
	}
	return h[i].order < h[j].order
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(x any) {
	t := x.(*Timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.index = nil, (*h)[:last], -1
	return t
}
