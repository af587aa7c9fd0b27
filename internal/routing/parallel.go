package routing

import (
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/internal/loop"
)

// inParallel runs jobs 0 to n-1 on every core. No job may depend on another.
func inParallel(n int, job func(int)) {
	var (
		next    atomic.Int64
		workers sync.WaitGroup
	)
	for range min(n, loop.Cores()) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				job(i)
			}
		})
	}
	workers.Wait()
}
