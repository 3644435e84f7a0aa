package gpubin_test

import (
	"fmt"
	"log"
	"os"

	"github.com/warpglass/warpglass/gpubin"
	"github.com/warpglass/warpglass/gpubin/target"
)

func ExampleOpen() {
	file, err := gpubin.Open("testdata/libcuda-kernels.so")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	gpu, _ := target.Parse("10.3")
	for _, image := range file.Images {
		fmt.Println(image.Kind, image.Target, image.Compression, image.Kind.Native() && image.Target.RunsOn(gpu))
	}
	// Output:
	// cubin sm_80 zstd false
	// ptx sm_80 zstd false
	// cubin sm_90a zstd false
	// cubin sm_100f zstd true
}

func ExampleImages() {
	for image, err := range gpubin.Images("testdata/libhip-arm64.so") {
		if err != nil {
			log.Print(err) // the other images still come
			continue
		}
		object, err := image.Object()
		if err != nil {
			log.Fatal(err)
		}
		for _, kernel := range object.Kernels {
			if kernel.Shared > 1024 {
				fmt.Println(image.Target, kernel.Name, kernel.Shared)
			}
		}
	}
	// Output:
	// gfx11-generic _Z4tileILi8192EEvPf4Pair 32768
	// gfx90a:xnack+ _Z4tileILi8192EEvPf4Pair 32768
}

func ExampleParse() {
	data, err := os.ReadFile("testdata/sm_90a.cubin")
	if err != nil {
		log.Fatal(err)
	}
	object, err := gpubin.Parse(data)
	if err != nil {
		log.Fatal(err)
	}
	kernel := &object.Kernels[0]
	fmt.Println(object.Target, kernel.Name, kernel.Registers, "registers")
	fmt.Println(len(object.Code(&kernel.Function))/16, "instructions in", string(object.ELF.Name(object.ELF.Section(kernel.Section))))
	// Output:
	// sm_90a spill 64 registers
	// 264 instructions in .text.spill
}

func ExampleForEach() {
	file, err := gpubin.Open("testdata/v3.ccob")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	kernels := make([]int, len(file.Images))
	gpubin.ForEach(file.Images, func(i int, r *gpubin.Reader) {
		if object, err := r.Object(file.Images[i]); err == nil {
			kernels[i] = len(object.Kernels)
		}
	})
	fmt.Println(kernels)
	// Output: [7 7]
}
