package actors

import "time"

// firstBound is that of the first bucket. Each of the others is four times the one before.
const firstBound = 16 * time.Microsecond

// Timings is a histogram of how long something took.
type Timings struct {
	Count   uint64
	Total   time.Duration
	Buckets [11]uint64 // each counts all that took no longer than its bound
}

// Bound is the longest time that a bucket counts.
func (*Timings) Bound(bucket int) time.Duration { return firstBound << (2 * bucket) }

func (t *Timings) add(took time.Duration) {
	t.Count, t.Total = t.Count+1, t.Total+took
	for i := range t.Buckets {
		if took <= t.Bound(i) {
			t.Buckets[i]++
		}
	}
}
