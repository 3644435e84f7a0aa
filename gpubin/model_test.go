package gpubin_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/warpglass/warpglass/gpubin"
	"github.com/warpglass/warpglass/gpubin/code"
)

func kernel(o *code.Object, name string) *code.Kernel {
	return &o.Kernels[slices.IndexFunc(o.Kernels, func(k code.Kernel) bool { return k.Name == name })]
}

// The figures here are those that the sources in testdata/src declare.
func TestOneModelForBothVendors(t *testing.T) {
	for name, c := range map[string]struct{ version, shared int }{
		"abi7.cubin": {7, 400}, "sm_90a.cubin": {8, 1424}, "sm_80.ptx": {0, 0}, "v4.co": {4, 400}, "v5.co": {5, 400}, "v6.co": {6, 400},
	} {
		o := must(gpubin.Parse(fixture(name)))
		tile := kernel(o, "_Z4tileILi100EEvPf4Pair")
		got := fmt.Sprint(o.Version, len(o.Kernels), len(o.Functions), tile.Shared, tile.MaxThreads, tile.ArgCount, tile.Args[1].Offset, tile.Args[1].Size, tile.ArgsSize)
		if want := fmt.Sprint(c.version, 7, 1, c.shared, 128, 2, 8, 16, 24); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		if helper := &o.Functions[0]; !strings.HasSuffix(helper.Name, "_Z6helperfi") || o.FunctionAt(helper.Address+4) != helper {
			t.Errorf("%s: the device function is %+v", name, helper)
		}
		var end uint64
		for i := range o.Kernels {
			k := &o.Kernels[i]
			if offset, ok := o.FileOffset(k.Address); k.Address < end || k.Size == 0 || !ok || offset != k.Offset || o.FunctionAt(k.Address) != &k.Function {
				t.Errorf("%s: %s has no range of its own: %+v", name, k.Name, k.Function)
			}
			end = k.Address + k.Size
		}
		if o.FunctionAt(end+1<<20) != nil || o.FunctionAt(0) != nil {
			t.Errorf("%s has a function outside its code", name)
		}
		if o.Kind == code.PTX {
			continue
		}
		if stack := kernel(o, "stack").Stack; stack < 256 || kernel(o, "saxpy").Stack != 0 {
			t.Errorf("%s: a stack of %d bytes", name, stack)
		}
		if !bytes.Equal(o.Code(&kernel(o, "_Z4fillIiEvPT_").Function), o.Code(&kernel(o, "_Z4fillIjEvPT_").Function)) {
			t.Errorf("%s: the instances of fill differ", name)
		}
	}
}

func TestFixedBlockAndLargeArguments(t *testing.T) {
	k := must(gpubin.Parse(fixture("sm_120f.cubin"))).Kernels[0]
	if want := []code.Arg{{Offset: 0, Size: 4}, {Offset: 4, Size: 20000}, {Offset: 20008, Size: 8}}; k.RequiredThreads != [3]int{64, 2, 1} || !slices.Equal(k.Args, want) {
		t.Errorf("got %+v", k)
	}
}

// Both hold one kernel, with its metadata as YAML and as MessagePack.
func TestVersions2And3Agree(t *testing.T) {
	describe := func(name string) string {
		o := must(gpubin.Parse(fixture(name)))
		k := o.Kernels[0]
		return fmt.Sprint(o.Target, k.Name, o.Code(&k.Function), k.Registers, k.ScalarRegisters, k.Shared, k.WaveSize, k.MaxThreads, k.Args, k.ArgsSize)
	}
	if v2, v3 := describe("v2.co"), describe("v3.co"); v2 != v3 || !strings.Contains(v2, "400 64 1024 [{0 8 global_buffer p} {8 4 by_value v}]") {
		t.Errorf("version 2: %s\nversion 3: %s", v2, v3)
	}
	unnamed := fixture("v2.co")
	unnamed[48] = 0 // the oldest compilers leave the processor out of e_flags
	if got := must(gpubin.Parse(unnamed)).Target.String(); got != "gfx906:sramecc-:xnack-" {
		t.Errorf("the note gives %s", got)
	}
}

func TestKernelWithoutMetadata(t *testing.T) {
	exact := kernel(must(gpubin.Parse(fixture("v5.co"))), "spill")
	k := kernel(must(gpubin.Parse(bytes.Replace(fixture("v5.co"), []byte("AMDGPU\x00"), []byte("OTHERS\x00"), 1))), "spill")
	if k.Function != exact.Function || k.Stack != exact.Stack || k.Registers != (exact.Registers+7)&^7 || k.WaveSize != 64 {
		t.Errorf("the descriptor gives %+v, the metadata %+v", k, exact)
	}
}

func TestPTXAsPeopleWriteIt(t *testing.T) {
	o := must(gpubin.Parse([]byte("\ufeff/* .entry no( */ // {\r\n.version 8.0\r\n.target sm_90a, debug\r\n" + `
.extern .func (.param .b32 r) declared(.param .b64 p);
.global .b8 table[2] = {1, 2};
.file 1 "a}b.cu"
.entry k(.param .u8 c, .param .u64 .ptr .global .align 1 p) .reqntid 32, 4 { { /* } */ } ret; }`)))
	if k := o.Kernels[0]; o.Target.String() != "sm_90a" || len(o.Kernels) != 1 || o.Functions != nil || k.ArgsSize != 16 ||
		k.RequiredThreads != [3]int{32, 4, 1} || !bytes.HasSuffix(o.Code(&k.Function), []byte("ret; }")) {
		t.Errorf("got %+v", o)
	}
}
