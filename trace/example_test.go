package trace_test

import (
	"fmt"
	"log"

	"github.com/warpglass/warpglass/trace"
)

func Example() {
	t, err := trace.Open("../examples/h100-trace")
	if err != nil {
		log.Fatal(err)
	}
	runs := map[string]int{}
	for _, recorder := range t.Recorders {
		for kernel, err := range recorder.Kernels.All() {
			if err != nil {
				log.Fatal(err)
			}
			if function := recorder.Functions.Get(kernel.Function); function != nil {
				runs[function.Symbol]++
			}
		}
	}
	fmt.Println(runs)
	// Output: map[_Z12count_brightPKffPj:100 _Z4blurILi1EEvPKfPf:100 _Z4blurILi7EEvPKfPf:100]
}

// A follower opens the trace again and again, and keeps a cursor for each recorder.
func ExampleTable_Since() {
	cursors := map[string]*trace.Cursor{}
	for range 2 {
		t, err := trace.Open("../examples/h100-trace")
		if err != nil {
			log.Fatal(err)
		}
		fresh := 0
		for _, recorder := range t.Recorders {
			if cursors[recorder.ID] == nil {
				cursors[recorder.ID] = new(trace.Cursor)
			}
			for range recorder.Kernels.Since(cursors[recorder.ID]) {
				fresh++
			}
		}
		fmt.Println(fresh, "new kernels")
	}
	// Output:
	// 300 new kernels
	// 0 new kernels
}
