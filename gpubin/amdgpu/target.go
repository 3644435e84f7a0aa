package amdgpu

import (
	"cmp"
	"fmt"

	"github.com/warpglass/warpglass/gpubin/elf64"
	"github.com/warpglass/warpglass/gpubin/target"
)

// processors names the values of EF_AMDGPU_MACH, as LLVM's ELF.h assigns them.
var processors = [256]string{
	0x20: "gfx600", 0x21: "gfx601", 0x22: "gfx700", 0x23: "gfx701", 0x24: "gfx702", 0x25: "gfx703",
	0x26: "gfx704", 0x28: "gfx801", 0x29: "gfx802", 0x2a: "gfx803", 0x2b: "gfx810", 0x2c: "gfx900",
	0x2d: "gfx902", 0x2e: "gfx904", 0x2f: "gfx906", 0x30: "gfx908", 0x31: "gfx909", 0x32: "gfx90c",
	0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012", 0x36: "gfx1030", 0x37: "gfx1031", 0x38: "gfx1032",
	0x39: "gfx1033", 0x3a: "gfx602", 0x3b: "gfx705", 0x3c: "gfx805", 0x3d: "gfx1035", 0x3e: "gfx1034",
	0x3f: "gfx90a", 0x40: "gfx940", 0x41: "gfx1100", 0x42: "gfx1013", 0x43: "gfx1150", 0x44: "gfx1103",
	0x45: "gfx1036", 0x46: "gfx1101", 0x47: "gfx1102", 0x48: "gfx1200", 0x49: "gfx1250", 0x4a: "gfx1151",
	0x4b: "gfx941", 0x4c: "gfx942", 0x4e: "gfx1201", 0x4f: "gfx950", 0x51: "gfx9-generic",
	0x52: "gfx10-1-generic", 0x53: "gfx10-3-generic", 0x54: "gfx11-generic", 0x55: "gfx1152",
	0x58: "gfx1153", 0x59: "gfx12-generic", 0x5a: "gfx1251", 0x5f: "gfx9-4-generic",
}

// Version gives the code object version, 2 or later.
func Version(h elf64.Header) int { return int(h.ABIVersion) + 2 }

// KnownProcessor tells whether this package can name the processor of a code object.
func KnownProcessor(h elf64.Header) bool { return processors[h.Flags&0xff] != "" }

// Target gives the processor and features that a code object was built for.
func Target(f *elf64.File) target.Target {
	if Version(f.Header) == 2 && !KnownProcessor(f.Header) {
		if t, ok := targetFromISANote(f); ok {
			return t
		}
	}
	return HeaderTarget(f.Header)
}

// HeaderTarget is Target for all but the oldest code objects, which name their processor in a note.
func HeaderTarget(h elf64.Header) target.Target {
	t := target.Target{Vendor: target.AMD, Processor: processors[h.Flags&0xff]}
	if t.Processor == "" {
		t.Processor = fmt.Sprintf("amdgcn-%#x", h.Flags&0xff)
	}
	if Version(h) >= 4 {
		settings := [4]target.Setting{2: target.Off, 3: target.On}
		t.XNACK, t.SRAMECC = settings[h.Flags>>8&3], settings[h.Flags>>10&3]
		return t
	}
	// Before version 4 there is no "any": a feature that the processor has is on or off.
	settings := [2]target.Setting{target.Off, target.On}
	switch t.Processor {
	case "gfx906", "gfx908", "gfx90a":
		t.SRAMECC = settings[h.Flags>>9&1]
		if Version(h) == 2 {
			t.SRAMECC = target.Off
		}
		fallthrough
	case "gfx801", "gfx810", "gfx900", "gfx902", "gfx904", "gfx909", "gfx90c", "gfx1010", "gfx1011", "gfx1012", "gfx1013":
		t.XNACK = settings[h.Flags>>8&1]
	}
	return t
}

// isaNoteTargets has the version 2 ISA numbers that do not spell their target, from LLVM's AMDGPU user guide.
var isaNoteTargets = map[string]string{
	"gfx800": "gfx802", "gfx801": "gfx801:xnack+", "gfx804": "gfx803", "gfx810": "gfx810:xnack+",
	"gfx900": "gfx900:xnack-", "gfx901": "gfx900:xnack+", "gfx902": "gfx902:xnack-", "gfx903": "gfx902:xnack+",
	"gfx904": "gfx904:xnack-", "gfx905": "gfx904:xnack+", "gfx906": "gfx906:sramecc-:xnack-",
	"gfx907": "gfx906:sramecc-:xnack+", "gfx90c": "gfx90c:xnack-",
}

func targetFromISANote(f *elf64.File) (target.Target, bool) {
	for note := range f.Notes() {
		if isa := note.Description; note.Owner == "AMD" && note.Type == noteISAVersion && len(isa) >= 16 {
			name := fmt.Sprintf("gfx%d%x%x", le.Uint32(isa[4:]), le.Uint32(isa[8:]), le.Uint32(isa[12:]))
			t, err := target.Parse(cmp.Or(isaNoteTargets[name], name))
			return t, err == nil
		}
	}
	return target.Target{}, false
}
