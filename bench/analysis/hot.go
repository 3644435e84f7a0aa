//go:build unix

package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strings"

	"github.com/warpglass/warpglass/internal/output"
	"github.com/warpglass/warpglass/trace"
)

// timeHot samples about as much code as a large model runs: 200 kernels of 500 instructions, five to a line.
func timeHot(binary, parent string, rows int64, runs int) {
	const instructions, perKernel, perLine, stalls = 100_000, 500, 5, 18
	dir, err := os.MkdirTemp(parent, "samples-")
	check(err)
	defer os.RemoveAll(dir)
	w, err := trace.Create(dir, trace.Origin{Sampled: true})
	check(err)
	for id := int32(1); id <= stalls; id++ {
		w.Stalls.Append(trace.Stall{ID: id, Name: fmt.Sprint("stall_", id)})
	}
	for i := range int32(instructions) {
		line := i/perLine + 1
		if i%perLine == 0 {
			w.Frames.Append(trace.Frame{ID: line, Language: trace.DeviceCode, File: "model.cu", Line: line})
			w.Stacks.Append(trace.Stack{ID: line, Frame: line})
			w.SourceLines.Append(trace.SourceLine{File: "model.cu", Line: line, Text: fmt.Sprint("sum += weights[i] * inputs[i + ", line, "];")})
		}
		w.Instructions.Append(trace.Instruction{ID: i + 1, Symbol: fmt.Sprint("kernel_", i/perKernel), Offset: 16 * int64(i%perKernel), Stack: line})
	}
	random, total := rand.New(rand.NewPCG(1, 0)), int64(0)
	for row := range rows {
		at := int32(row / 4 % instructions)
		sample := trace.Sample{Start: row / 4 / instructions, Count: 1 + random.Int64N(1000), Instruction: at + 1, Stall: 1 + (at+random.Int32N(6))%stalls}
		w.Samples.Append(sample)
		total += sample.Count
	}
	check(w.Close(trace.Status{}))
	figures, printed := measure(runs, binary, "hot", dir)
	if !strings.Contains(string(printed), output.Count(total)+" samples") {
		log.Fatalf("hot did not count %d samples:\n%s", total, printed)
	}
	fmt.Printf("\n| `hot`, %d rows of samples | %s |\n", rows, figures)
}
