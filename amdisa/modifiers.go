package amdisa

import (
	"math/bits"
	"strings"
)

// appendModifier prints a modifier with the space before it.
func (p *processor) appendModifier(b []byte, m *modifierSpec, value uint32) []byte {
	if m.style >= asLoadPolicy {
		return p.appendPolicy(b, value, m.style)
	}
	if m.style == asGDS && p.has(cdna2) { // these have no GDS, and ignore the bit
		return b
	}
	b = append(b, ' ')
	switch m.style {
	case asFlag, asGDS:
		return append(b, m.name...)
	case asBare:
		return appendUint(b, value)
	case asOutputScale:
		return append(b, named(value, "", "mul:2", "mul:4", "div:2")...)
	case asDPP:
		return p.appendDPP(b, value)
	case asR128:
		if p.has(r128IsA16) {
			return append(b, "a16"...)
		}
		return append(b, m.name...)
	}
	b = append(append(b, m.name...), ':')
	switch m.style {
	case asList:
		return append(appendFields(append(b, '['), value, int(m.count), 1), ']')
	case asLanes:
		return append(appendFields(append(b, '['), value, 8, 3), ']')
	case asFlatOffset:
		return appendInt(b, signExtend(value, [...]int{9: 13, 10: 12, 11: 13, 12: 24}[max(p.generation, 9)]))
	case asTruthTable:
		if value <= 10 {
			return appendUint(b, value)
		}
	case asDimension:
		return concat(b, "SQ_RSRC_IMG_", dimensions[value&7].name)
	case asSelect:
		return append(b, named(value, "BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD")...)
	case asUnused:
		return append(b, named(value, "UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE")...)
	case asMatrixFormat:
		return append(b, named(value, "", "MATRIX_FMT_BF8", "MATRIX_FMT_FP6", "MATRIX_FMT_BF6", "MATRIX_FMT_FP4")...)
	case asScaleRow:
		return append(b, "MATRIX_SCALE_ROW1"...)
	case asScaleFormat:
		return append(b, named(value, "", "MATRIX_SCALE_FMT_E5M3", "MATRIX_SCALE_FMT_E4M3")...)
	case asSwizzle:
		return p.appendSwizzle(b, value)
	case asFormat:
		return p.appendFormat(b, value)
	}
	return p.appendImmediate(b, value, m.style)
}

func (p *processor) appendPolicy(b []byte, value uint32, s style) []byte {
	if p.generation >= 12 {
		return appendHints(b, value, s)
	}
	names := [...]string{" glc", " slc", "", "", ""}
	switch {
	case p.has(cdna3) && s == asScalarPolicy:
		names[1], names[4] = " nt", " sc1"
	case p.has(cdna3):
		names[0], names[1], names[4] = " sc0", " nt", " sc1"
	case p.has(cdna2):
		names[4] = " scc"
	case p.generation >= 10:
		names[2] = " dlc"
	}
	for bit, name := range names {
		if value>>bit&1 != 0 {
			b = append(b, name...)
		}
	}
	return b
}

// appendHints prints gfx12's temporal hint and scope.
func appendHints(b []byte, value uint32, s style) []byte {
	const device, system, nonVolatile, scaleOffset = 2, 3, 1 << 5, 1 << 11
	hint, scope := value&7, value>>3&3
	if value&scaleOffset != 0 {
		b = append(b, " scale_offset"...)
	}
	access, names := "TH_LOAD_", [8]string{"", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT"}
	if s == asStorePolicy {
		access, names[3], names[7] = "TH_STORE_", "WB", "NT_WB"
	}
	if scope == system {
		names[3] = "BYPASS"
	}
	if s == asAtomicPolicy {
		access, names = "TH_ATOMIC_", [8]string{"", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "CASCADE_RT", "CASCADE_NT", "CASCADE_NT"}
		if scope < device {
			clear(names[4:])
		}
	}
	switch {
	case hint == 0:
	case names[hint] != "":
		b = concat(b, " th:", access, names[hint])
	case s == asAtomicPolicy:
		b = appendHex(concat(b, " th:", access), hint)
	default:
		b = appendHex(append(b, " th:"...), hint)
	}
	if scope != 0 {
		b = concat(b, " scope:SCOPE_", named(scope, "CU", "SE", "DEV", "SYS"))
	}
	if value&nonVolatile != 0 {
		b = append(b, " nv"...)
	}
	return b
}

var wholeDPPControls = []symbol{
	{0x130, 80, 94, "wave_shl:1"}, {0x134, 80, 94, "wave_rol:1"}, {0x138, 80, 94, "wave_shr:1"}, {0x13c, 80, 94, "wave_ror:1"},
	{0x140, 80, 125, "row_mirror"}, {0x141, 80, 125, "row_half_mirror"}, {0x142, 80, 94, "row_bcast:15"}, {0x143, 80, 94, "row_bcast:31"},
}

func (p *processor) appendDPP(b []byte, v uint32) []byte {
	name := ""
	switch group := v >> 4; {
	case v < 0x100:
		return append(appendFields(append(b, "quad_perm:["...), v, 4, 2), ']')
	case group <= 0x12 && v&15 != 0:
		name = named(group-0x10, "row_shl:", "row_shr:", "row_ror:")
	case group == 0x15 && p.has(cdna2):
		name = "row_newbcast:"
	case group == 0x15 && p.generation >= 10:
		name = "row_share:"
	case group == 0x16 && p.generation >= 10:
		name = "row_xmask:"
	}
	if name != "" {
		return appendUint(append(b, name...), v&15)
	}
	if name = p.lookUp(wholeDPPControls, v); name != "" {
		return append(b, name...)
	}
	return append(appendHex(append(b, "/* invalid dpp_ctrl "...), v), " */"...)
}

func (p *processor) appendSwizzle(b []byte, v uint32) []byte {
	keep, set, flip := v&31, v>>5&31, v>>10&31
	switch group := 32 - keep; {
	case v >= 0xe000 && p.generation >= 9:
		return concat(b, "swizzle(FFT,", named(v&31), ")")
	case v >= 0xc000 && p.generation >= 9:
		return concat(b, "swizzle(ROTATE,", named(v>>10&1), ",", named(v>>5&31), ")")
	case v>>8 == 0x80:
		return append(appendFields(append(b, "swizzle(QUAD_PERM,"...), v, 4, 2), ')')
	case v >= 0x8000:
		return appendUint(b, v)
	case keep == 31 && set == 0 && bits.OnesCount32(flip) == 1:
		return concat(b, "swizzle(SWAP,", named(flip), ")")
	case keep == 31 && set == 0 && flip > 0 && bits.OnesCount32(flip+1) == 1:
		return concat(b, "swizzle(REVERSE,", named(flip+1), ")")
	case group > 1 && bits.OnesCount32(group) == 1 && set < group && flip == 0:
		return concat(b, "swizzle(BROADCAST,", named(group), ",", named(set), ")")
	}
	// Each bit of the lane number becomes 0 or 1, or is preserved or inverted.
	b = append(b, `swizzle(BITMASK_PERM,"`...)
	for bit := 4; bit >= 0; bit-- {
		fromZero, fromOne := (set^flip)>>bit&1, (keep|set^flip)>>bit&1
		b = append(b, "0pi1"[fromZero<<1|fromOne])
	}
	return append(b, `")`...)
}

var (
	numberFormats = []string{"UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"}
	// dataFormats has each layout with the number formats that it comes in from gfx10 and from gfx11, as sets of bits.
	dataFormats = [16]struct {
		name    string
		numbers [2]uint32
	}{
		{name: "INVALID"}, {"8", [2]uint32{0x3f, 0x3f}}, {"16", [2]uint32{0xbf, 0xbf}}, {"8_8", [2]uint32{0x3f, 0x3f}},
		{"32", [2]uint32{0xb0, 0xb0}}, {"16_16", [2]uint32{0xbf, 0xbf}}, {"10_11_11", [2]uint32{0xbf, 0x80}},
		{"11_11_10", [2]uint32{0xbf, 0x80}}, {"10_10_10_2", [2]uint32{0x3f, 0x33}}, {"2_10_10_10", [2]uint32{0x3f, 0x3f}},
		{"8_8_8_8", [2]uint32{0x3f, 0x3f}}, {"32_32", [2]uint32{0xb0, 0xb0}}, {"16_16_16_16", [2]uint32{0xbf, 0xbf}},
		{"32_32_32", [2]uint32{0xb0, 0xb0}}, {"32_32_32_32", [2]uint32{0xb0, 0xb0}}, {name: "RESERVED_15"},
	}
)

// appendFormat prints a typed buffer's format. From gfx10, one number counts through the valid pairs.
func (p *processor) appendFormat(b []byte, v uint32) []byte {
	if p.generation < 10 {
		var parts []string
		if v&15 != 1 {
			parts = append(parts, "BUF_DATA_FORMAT_"+dataFormats[v&15].name)
		}
		if v>>4 != 0 {
			parts = append(parts, "BUF_NUM_FORMAT_"+numberFormats[v>>4&7])
		}
		return concat(b, "[", strings.Join(parts, ","), "]")
	}
	if v == 0 {
		return append(b, "[BUF_FMT_INVALID]"...)
	}
	rest := int(v) - 1
	for _, data := range &dataFormats {
		numbers := setNames(data.numbers[min(p.generation-10, 1)], numberFormats...)
		if rest < len(numbers) {
			return concat(b, "[BUF_FMT_", data.name, "_", numbers[rest], "]")
		}
		rest -= len(numbers)
	}
	return appendUint(b, v)
}
