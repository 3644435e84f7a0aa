package events

import (
	"github.com/zeebo/xxh3"

	"github.com/warpglass/warpglass/gpubin"
)

// code is what is remembered of a code object's bytes.
type code struct {
	target  string
	kernels map[uint64]kernelCode // by the hash of the symbol; nil if the object could not be read
}

type kernelCode struct {
	registers    int32
	instructions uint64 // a hash
}

func inspect(image []byte) *code {
	object, err := gpubin.Parse(image)
	if err != nil {
		return new(code)
	}
	c := &code{target: object.Target.String(), kernels: make(map[uint64]kernelCode, len(object.Kernels))}
	for i := range object.Kernels {
		kernel := &object.Kernels[i]
		c.kernels[xxh3.HashString(kernel.Name)] = kernelCode{int32(kernel.Registers), xxh3.Hash(object.Code(&kernel.Function))}
	}
	return c
}
