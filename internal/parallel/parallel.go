// Package parallel spreads a loop over the cores that are idle. Loops may nest:
// all of them share one helper goroutine for each further core.
package parallel

import (
	"iter"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

var helpers = make(chan struct{}, runtime.GOMAXPROCS(0)-1)

// For calls body with each index below n.
func For(n int, body func(i int)) { workers(helpers, n, each(body)) }

// ForApart is For with helpers of its own, for a loop that the shared ones may be waiting on.
// Like For, it hands out the indices in order.
func ForApart(n int, body func(i int)) {
	workers(make(chan struct{}, runtime.GOMAXPROCS(0)-1), n, each(body))
}

func each(body func(i int)) func(iter.Seq[int]) {
	return func(share iter.Seq[int]) {
		for i := range share {
			body(i)
		}
	}
}

// Workers is For for workers that keep state: each ranges over its share of the indices.
// A helper's fault in mapped memory is raised again in the caller, who can recover from it.
func Workers(n int, worker func(share iter.Seq[int])) { workers(helpers, n, worker) }

func workers(helpers chan struct{}, n int, worker func(share iter.Seq[int])) {
	var (
		next    atomic.Int64
		running sync.WaitGroup
		fault   atomic.Pointer[any]
		share   iter.Seq[int]
	)
	help := func() {
		defer func() {
			<-helpers
			if cause := recover(); IsFault(cause) {
				fault.Store(&cause)
			} else if cause != nil {
				panic(cause)
			}
		}()
		debug.SetPanicOnFault(true)
		worker(share)
	}
	share = func(yield func(int) bool) {
		for i := int(next.Add(1) - 1); i < n; i = int(next.Add(1) - 1) {
			if i+1 < n {
				select {
				case helpers <- struct{}{}:
					running.Go(help)
				default:
				}
			}
			if !yield(i) {
				return
			}
		}
	}
	defer func() {
		running.Wait()
		if cause := fault.Load(); cause != nil {
			panic(*cause)
		}
	}()
	worker(share)
}

// IsFault tells whether a recovered value is an access to memory that is no longer
// there, as when a mapped file is cut short.
func IsFault(recovered any) bool {
	_, ok := recovered.(interface{ Addr() uintptr })
	return ok
}
