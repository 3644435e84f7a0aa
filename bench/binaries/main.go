// Command binaries times ls, kernels, extract, size and check beside the vendors' tools,
// on the libraries that WARPGLASS_LARGE=1 scripts/tools installs. Run it from the
// repository: go run ./bench/binaries
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/warpglass/warpglass/gpubin"
	"github.com/warpglass/warpglass/gpubin/code"
	"github.com/warpglass/warpglass/internal/testenv"
)

var (
	runs = flag.Int("runs", 5, "timed runs of each side, after one that warms the cache")
	only = flag.String("only", "", "only the work whose name matches this `REGEX`")
)

// work is one side of a race. It runs in an empty folder.
type work func(folder string) error

type bench struct{ scratch, warpglass string }

func main() {
	log.SetFlags(0)
	flag.Parse()
	scratch, err := os.MkdirTemp("", "warpglass-bench-")
	if err != nil {
		log.Fatal(err)
	}
	err = bench{scratch, filepath.Join(scratch, "warpglass")}.run()
	if err = errors.Join(err, os.RemoveAll(scratch)); err != nil {
		log.Fatal(err)
	}
}

func installed(path string) string { return filepath.Join(testenv.Dir(), path) }

func (b bench) run() error {
	build := exec.Command("go", "build", "-o", b.warpglass, "./cmd/warpglass")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return err
	}
	fmt.Printf("Median wall time of %d alternating runs on %d cores, warm cache, output to /dev/null\n\n", *runs, runtime.NumCPU())
	fmt.Printf("%-22s %9s %9s %8s %7s\n", "WORK", "OURS", "PEER", "SPEEDUP", "TARGET")

	cuobjdump := installed("cuobjdump/bin/cuobjdump")
	var failures []error
	for _, library := range [][2]string{
		{"cuSPARSE", "cusparse/lib/libcusparse.so.12"}, {"cuBLAS", "cublas/lib/libcublas.so.13"}, {"cuBLASLt", "cublas/lib/libcublasLt.so.13"},
	} {
		name, path := library[0], installed(library[1])
		usage := command(cuobjdump, "-res-usage", path)
		failures = append(failures,
			b.race("ls "+name, 20, command(b.warpglass, "ls", path), command(cuobjdump, "-lelf", path)),
			b.race("kernels "+name, 4, command(b.warpglass, "kernels", path), usage),
			b.race("  --mangled "+name, 0, command(b.warpglass, "kernels", "--mangled", path), usage),
			b.race("  unpacking "+name, 0, unpackCubins(path), usage),
			b.race("extract "+name, 2, command(b.warpglass, "extract", "--kind", "cubin", "-o", ".", path), command(cuobjdump, "-xelf", "all", path)),
			b.race("size "+name, 0, command(b.warpglass, "size", path), nil),
			b.race("check "+name, 0, command(b.warpglass, "check", "--target", "sm_90", path), nil),
		)
	}
	rocsparse := installed("rocsparse/usr/lib/x86_64-linux-gnu/librocsparse.so.0")
	failures = append(failures,
		b.race("ls rocSPARSE", 0, command(b.warpglass, "ls", rocsparse), nil),
		b.race("kernels rocSPARSE", 10, command(b.warpglass, "kernels", rocsparse), llvmKernels(rocsparse)),
		b.race("size rocSPARSE", 0, command(b.warpglass, "size", rocsparse), nil),
		b.heaps(rocsparse, installed("cublas/lib/libcublasLt.so.13"), installed("cusparse/lib/libcusparse.so.12")),
	)
	return errors.Join(failures...)
}

func wanted(name string) bool {
	matched, _ := regexp.MatchString(*only, name)
	return matched
}

func command(program string, args ...string) work {
	return func(folder string) error {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Stderr = folder, os.Stderr
		return cmd.Run()
	}
}

// unpackCubins is the part of kernels that no reader of these files can leave out, through the Go package.
func unpackCubins(path string) work {
	return func(string) error {
		f, err := gpubin.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		cubins := slices.DeleteFunc(slices.Clone(f.Images), func(i *gpubin.Image) bool { return i.Kind != code.Cubin })
		failures := make([]error, len(cubins))
		gpubin.ForEach(cubins, func(i int, r *gpubin.Reader) { _, failures[i] = r.Data(cubins[i]) })
		return errors.Join(failures...)
	}
}

// llvmKernels reads all the notes in one process, which is LLVM's fastest way.
func llvmKernels(path string) work {
	return func(folder string) error {
		// llvm-objdump writes beside its input.
		if err := os.Symlink(path, filepath.Join(folder, "library")); err != nil {
			return err
		}
		return command("sh", "-c", "llvm-objdump-22 --offloading library && llvm-readelf-22 --notes ./*amdgcn*")(folder)
	}
}

func (b bench) race(name string, target float64, ours, peer work) error {
	if !wanted(name) {
		return nil
	}
	sides := []work{ours}
	if peer != nil {
		sides = append(sides, peer)
	}
	times := make([][]float64, len(sides))
	for range 1 + *runs {
		for i, side := range sides {
			seconds, err := b.time(side)
			if err != nil {
				return fmt.Errorf("%s: %w; WARPGLASS_LARGE=1 scripts/tools installs what is needed", name, err)
			}
			times[i] = append(times[i], seconds)
		}
	}
	median := func(side int) float64 { return slices.Sorted(slices.Values(times[side][1:]))[*runs/2] }
	fmt.Printf("%-22s %7.3f s", name, median(0))
	if peer != nil {
		fmt.Printf(" %7.3f s %7.1fx", median(1), median(1)/median(0))
	}
	if target > 0 {
		fmt.Printf(" %6.0fx  %s", target, verdict(median(1)/median(0) >= target))
	}
	fmt.Println()
	return nil
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

func (b bench) time(w work) (float64, error) {
	folder, err := os.MkdirTemp(b.scratch, "")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(folder)
	start := time.Now()
	err = w(folder)
	return time.Since(start).Seconds(), err
}
