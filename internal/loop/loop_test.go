package loop

import (
	"cmp"
	"slices"
	"sync"
	"testing"
	"time"
)

func TestQueuedWorkRunsInOrderBeforeDoReturns(t *testing.T) {
	l := NewVirtual(1)
	var order []int
	var step func(int)
	step = func(n int) {
		if order = append(order, n); n < 8 {
			l.Soon(func() { step(2 * n) })
			l.Soon(func() { step(2*n + 1) })
		}
	}
	l.Do(func() { step(1) })
	if len(order) != 15 || !slices.IsSorted(order) {
		t.Errorf("ran %v", order)
	}
}

func TestTimersAgainstASortedList(t *testing.T) {
	type firing struct {
		at time.Duration
		id int
	}
	for seed := range uint64(20) {
		l := NewVirtual(seed)
		start := l.Now()
		var got, want []firing
		var timers []*Timer
		for id := range 200 {
			wait := time.Duration(l.Rand().IntN(20) - 2)
			timers = append(timers, l.After(wait, func() { got = append(got, firing{l.Now().Sub(start), id}) }))
			want = append(want, firing{max(wait, 0), id})
			if victim := l.Rand().IntN(3 * len(timers)); victim < len(timers) {
				timers[victim].Stop()
				want = slices.DeleteFunc(want, func(f firing) bool { return f.id == victim })
			}
		}
		l.RunFor(time.Second)
		slices.SortStableFunc(want, func(a, b firing) int { return cmp.Compare(a.at, b.at) })
		if !slices.Equal(got, want) || slices.ContainsFunc(timers, (*Timer).Pending) {
			t.Fatalf("seed %d: fired %v, want %v", seed, got, want)
		}
	}
}

func TestRunUntilStopsAtTheAnswerOrTheLimit(t *testing.T) {
	l := NewVirtual(1)
	start, done := l.Now(), false
	l.After(time.Hour, func() { l.Go(func() {}, func() { done = true }) })
	if l.RunUntil(time.Minute, func() bool { return done }) || l.Now().Sub(start) != time.Minute {
		t.Errorf("stopped after %v, want the limit", l.Now().Sub(start))
	}
	if !l.RunUntil(24*time.Hour, func() bool { return done }) || l.Now().Sub(start) != time.Hour {
		t.Errorf("stopped after %v, want an hour", l.Now().Sub(start))
	}
}

func TestRealTimersRunOnTimeOrLater(t *testing.T) {
	l := New(1)
	defer l.Close()
	fired := make(chan time.Duration, 8)
	start := time.Now()
	after := func(d time.Duration) *Timer {
		return l.After(d, func() {
			if early := d - time.Since(start); early > 0 {
				t.Errorf("the timer for %v ran %v early", d, early)
			}
			fired <- d
		})
	}
	l.Do(func() {
		after(time.Hour)
		after(2 * time.Millisecond)
		after(5 * time.Millisecond)
		after(0).Stop() // the alarm was set for this one
	})
	if first, second := <-fired, <-fired; first != 2*time.Millisecond || second != 5*time.Millisecond {
		t.Errorf("ran the timers for %v and %v", first, second)
	}
}

func TestOneFunctionAtATime(t *testing.T) {
	l := New(1)
	defer l.Close()
	count := 0
	var all sync.WaitGroup
	for range 400 {
		all.Add(1)
		all.Go(func() {
			l.Do(func() { count++; l.Go(func() {}, func() { count++; all.Done() }) })
		})
	}
	if all.Wait(); count != 800 {
		t.Errorf("counted %d", count)
	}
}

func TestCloseWaitsForWorkAndRunsNothingMore(t *testing.T) {
	l := New(1)
	worked := false
	l.Do(func() {
		l.Go(func() {
			for open := true; open; {
				open = l.Do(func() {})
			}
			worked = true
		}, func() { t.Error("done ran on a closed loop") })
	})
	if l.Close(); !worked {
		t.Error("Close did not wait")
	}
}
