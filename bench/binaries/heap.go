package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/warpglass/warpglass/bench/race"
)

const heapTarget = 256e6

// heaps measures each command on one file that joins the libraries.
func heaps(b race.Bench, libraries ...string) error {
	if !race.Wanted("heap") {
		return nil
	}
	joined := filepath.Join(b.Scratch, "joined.so")
	size, err := join(joined, libraries)
	if err != nil {
		return err
	}
	fmt.Printf("\nPeak anonymous memory on a library of %.2f GB, target %.0f MB\n\n", float64(size)/1e9, heapTarget/1e6)
	for _, command := range []string{"ls", "kernels", "kernels --sort registers --format json", "size", "check --target sm_90,gfx90a", "extract -o out"} {
		cmd := exec.Command(b.Warpglass, append(strings.Fields(command), joined)...)
		cmd.Dir, cmd.Stderr = b.Scratch, os.Stderr
		peak, err := peakAnonymous(cmd)
		if err != nil {
			return fmt.Errorf("%s: %w", command, err)
		}
		fmt.Printf("%-40s %4.0f MB  %s\n", command, float64(peak)/1e6, race.Verdict(peak < heapTarget))
	}
	return nil
}

func join(path string, parts []string) (size int64, err error) {
	out, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	defer out.Close()
	for _, part := range parts {
		in, err := os.Open(part)
		if err != nil {
			return 0, err
		}
		n, err := io.Copy(out, in)
		if in.Close(); err != nil {
			return 0, err
		}
		size += n
	}
	return size, nil
}

// peakAnonymous samples the heap, stacks and runtime of a process, without the files that it maps.
func peakAnonymous(cmd *exec.Cmd) (peak int64, err error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			return peak, err
		case <-time.After(time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			_, rest, _ := bytes.Cut(status, []byte("RssAnon:"))
			var kib int64
			fmt.Sscan(string(rest), &kib)
			peak = max(peak, kib<<10)
		}
	}
}
