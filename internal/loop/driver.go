package loop

import (
	"math/rand/v2"
	"time"
)

// Driver stands between a loop and the world. Nothing happens on a driven loop
// but what its driver passes to Do, so a driver can record a run, or repeat one.
// After each Do, Next tells it when to have the loop Ring.
type Driver interface {
	Now() time.Time

	// Go runs work, and then passes done to Do.
	Go(work, done func())

	// Queued says that something waits for the end of this Do or, outside one, for the next.
	Queued()
}

// NewDriven returns a loop that has no clock and no threads but its driver's.
func NewDriven(seed uint64, d Driver) *Loop {
	return &Loop{rand: rand.New(rand.NewPCG(seed, 0)), driver: d}
}
