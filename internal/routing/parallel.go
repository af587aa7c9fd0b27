package routing

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/internal/loop"
)

// inParallel runs jobs 0 to n-1 on every core. No job may depend on another.
// A job's panic is raised again in the caller, who can recover from it.
func inParallel(n int, job func(int)) {
	var (
		next    atomic.Int64
		failure atomic.Pointer[string]
		workers sync.WaitGroup
	)
	for range min(n, loop.Cores()) {
		workers.Go(func() {
			defer func() {
				if reason := recover(); reason != nil {
					text := fmt.Sprint(reason)
					failure.Store(&text)
				}
			}()
			loop.Compute(func() {
				for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
					job(i)
				}
			})
		})
	}
	workers.Wait()
	if reason := failure.Load(); reason != nil {
		panic(*reason)
	}
}
