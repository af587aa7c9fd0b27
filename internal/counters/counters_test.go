package counters

import (
	"math"
	"testing"
)

func TestGrowth(t *testing.T) {
	for _, c := range [][3]uint64{{5, 9, 4}, {9, 5, 5}, {math.MaxUint32, 3, 3}, {1 << 60, 3, 3}, {math.MaxUint64 - 1, 3, 5}} {
		if got := growth(c[0], c[1]); got != c[2] {
			t.Errorf("from %d to %d is %d, not %d", c[0], c[1], got, c[2])
		}
	}
}
