package target

import "slices"

// genericMembers is the table "AMDGPU Generic Processors" of LLVM's AMDGPU user guide.
var genericMembers = map[string][]string{
	"gfx9-generic":    {"gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"},
	"gfx9-4-generic":  {"gfx942", "gfx950"},
	"gfx10-1-generic": {"gfx1010", "gfx1011", "gfx1012", "gfx1013"},
	"gfx10-3-generic": {"gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"},
	"gfx11-generic":   {"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"},
	"gfx12-generic":   {"gfx1200", "gfx1201"},
}

// RunsOn tells whether machine code built for t runs on gpu.
// A feature that gpu leaves out is taken to suit the code.
func (t Target) RunsOn(gpu Target) bool {
	switch {
	case t.Vendor != gpu.Vendor:
		return false
	case t.Vendor == AMD:
		return (t.Processor == gpu.Processor || slices.Contains(genericMembers[t.Processor], gpu.Processor)) &&
			t.XNACK.allows(gpu.XNACK) && t.SRAMECC.allows(gpu.SRAMECC)
	case t.Suffix == 'a' || tegra(t.SM) || tegra(gpu.SM):
		return t.SM == gpu.SM
	}
	return t.SM/10 == gpu.SM/10 && t.SM <= gpu.SM
}

// CompilesFor tells whether PTX or other intermediate code built for t can be compiled for gpu.
func (t Target) CompilesFor(gpu Target) bool {
	if t.Vendor == NVIDIA && t.Suffix == 0 {
		return gpu.Vendor == NVIDIA && t.SM <= gpu.SM
	}
	return t.RunsOn(gpu) || t.Processor == PortableSPIRV && gpu.Vendor == AMD
}

func (s Setting) allows(gpu Setting) bool { return s == Any || gpu == Any || s == gpu }

// tegra tells the GPUs that NVIDIA leaves out of binary compatibility between minor revisions.
func tegra(sm int) bool {
	return slices.Contains([]int{32, 53, 62, 72, 87, 101}, sm)
}
