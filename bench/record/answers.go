//go:build linux

package main

import (
	"fmt"
	"log"
	"os/exec"
	"time"

	"github.com/warpglass/warpglass/internal/output"
)

func timed(argv ...string) time.Duration {
	start := time.Now()
	if said, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		log.Fatalf("%s: %v\n%s", argv[0], err, said)
	}
	return time.Since(start)
}

func sampling() {
	buildGPU()
	base, added := race([]string{"--sample"}, 8, func(string) []string { return []string{rig.Path("launches"), "busy"} }, nil)
	row(fmt.Sprintf("Added by sampling to a GPU-bound loop of %.1f ms kernels", base/1e6), "under 5%", "%+.2f%%", 100*added["--sample"]/base)

	check(rig.NVCC("hot_line", "-lineinfo", "examples/faults/hot_line.cu"))
	dir, count := rig.Path("sampled"), fmt.Sprint(*ncuKernels)
	ours := timed(*binary, "record", "--sample", "-o", dir, "--", rig.Path("hot_line"), "1000") + timed(*binary, "hot", dir)
	theirs := timed("ncu", "--set", "full", "--launch-count", count, "-o", rig.Path("ncu"), rig.Path("hot_line"), "1000")
	row("From start to a per-line answer, 1,000 kernels", "5x sooner than ncu --set full", "warpglass %s, ncu %s for %s of them",
		output.Duration(int64(ours)), output.Duration(int64(theirs)), output.Count(*ncuKernels))
}

func stacks() {
	base, added := race([]string{"--stacks", "with_stack"}, 8, func(name string) []string { return []string{"python3", rig.Path("src/steps.py"), name} }, nil)
	row(fmt.Sprintf("Added with stacks to a training step of %.1f ms", base/1e6), "at most half of torch.profiler",
		"%s", listAdded(added, func(ns float64) string { return fmt.Sprintf("%+.2f ms", ns/1e6) }))
}
