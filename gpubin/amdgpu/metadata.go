package amdgpu

import (
	"bytes"
	"iter"

	"github.com/tinylib/msgp/msgp"

	"github.com/warpglass/warpglass/gpubin/code"
)

// readMetadata applies a MessagePack note, as of version 3, to the kernels that it describes.
func readMetadata(note []byte, kernels map[string]*code.Kernel, options code.Options) error {
	d := decoder{Options: options, rest: note}
	for key := range d.keys() {
		if string(key) != "amdhsa.kernels" {
			d.skip()
			continue
		}
		for range d.elements() {
			var m code.Kernel
			symbol := d.kernel(&m)
			if k := kernels[string(bytes.TrimSuffix(symbol, []byte(descriptorName)))]; k != nil {
				m.Function, m.WorkgroupMode, m.DynamicStack = k.Function, k.WorkgroupMode, k.DynamicStack
				*k = m
			}
		}
	}
	return d.err
}

// decoder reads MessagePack in place, and keeps its first error.
type decoder struct {
	code.Options
	rest []byte
	err  error
}

func (d *decoder) kernel(k *code.Kernel) (symbol []byte) {
	for key := range d.keys() {
		switch string(key) {
		case ".symbol":
			symbol = d.text()
		case ".vgpr_count":
			k.Registers = d.number()
		case ".sgpr_count":
			k.ScalarRegisters = d.number()
		case ".agpr_count":
			k.AccumRegisters = d.number()
		case ".vgpr_spill_count", ".sgpr_spill_count":
			k.Spills += d.number()
		case ".group_segment_fixed_size":
			k.Shared = d.number()
		case ".private_segment_fixed_size":
			k.Stack = d.number()
		case ".kernarg_segment_size":
			k.ArgsSize = d.number()
		case ".wavefront_size":
			k.WaveSize = d.number()
		case ".max_flat_workgroup_size":
			k.MaxThreads = d.number()
		case ".reqd_workgroup_size":
			for i := range d.elements() {
				k.RequiredThreads[i%3] = d.number()
			}
		case ".args":
			for range d.elements() {
				if k.ArgCount++; d.SkipArgs {
					d.skip()
				} else {
					k.Args = append(k.Args, d.arg())
				}
			}
		default:
			d.skip()
		}
	}
	return symbol
}

func (d *decoder) arg() (a code.Arg) {
	for key := range d.keys() {
		switch string(key) {
		case ".offset":
			a.Offset = d.number()
		case ".size":
			a.Size = d.number()
		case ".name":
			a.Name = string(d.text())
		case ".value_kind":
			a.Kind = string(d.text())
		default:
			d.skip()
		}
	}
	return a
}

func read[T any](d *decoder, parse func([]byte) (T, []byte, error)) (value T) {
	if d.err == nil {
		value, d.rest, d.err = parse(d.rest)
	}
	return value
}

func (d *decoder) text() []byte { return read(d, msgp.ReadStringZC) }

func (d *decoder) number() int { return int(read(d, msgp.ReadUint32Bytes)) }

func (d *decoder) skip() {
	if d.err == nil {
		d.rest, d.err = msgp.Skip(d.rest)
	}
}

// keys yields the keys of a map. The loop's body must consume each value.
func (d *decoder) keys() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for n := read(d, msgp.ReadMapHeaderBytes); n > 0 && d.err == nil && yield(d.text()); n-- {
		}
	}
}

// elements yields the indices of an array. The loop's body must consume each element.
func (d *decoder) elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, n := 0, int(read(d, msgp.ReadArrayHeaderBytes)); i < n && d.err == nil && yield(i); i++ {
		}
	}
}
