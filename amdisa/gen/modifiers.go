package main

import (
	"fmt"
	"regexp"
	"strings"
)

const always = "omit: never"

var (
	namedBitPattern = regexp.MustCompile(`printNamedBit\(.*"(\w+)\\?"`)
	namedIntPattern = regexp.MustCompile(`printNamedInt\(.*"(\w+)\\?", (\w+), (\w+)\)`)
	negatedMatrix   = regexp.MustCompile(`^V_MFMA_F64_.*_gfx940`)
	laneSelect      = regexp.MustCompile(`^V_PERMLANEX?16_(VAR_)?B32_(e64_)?gfx1`)
	byteSelect      = regexp.MustCompile(`^V_CVT_(PK_)?F32_(BF|FP)8_(fake16_|t16_)?e64_(dpp8?_)?gfx12$`)
)

// modifierStyles gives the name, the style and further fields for each printer that needs no more.
var modifierStyles = map[string][]string{
	"printOModSI": {"omod", "asOutputScale"}, "printBitOp3": {"bitop3", "asTruthTable"},
	"printDim": {"dim", "asDimension", always}, "printR128A16": {"r128", "asR128"},
	"printDPP8": {"dpp8", "asLanes", always}, "printDPPCtrl": {"dpp_ctrl", "asDPP", always},
	"printDppBoundCtrl": {"bound_ctrl", "asDecimal"}, "printEndpgm": {"simm16", "asBare"},
	"printSwizzle": {"offset", "asSwizzle"}, "printIndexKey8bit": {"index_key", "asDecimal"},
	"printIndexKey16bit": {"index_key", "asDecimal"}, "printIndexKey32bit": {"index_key", "asDecimal"},
	"printMatrixAFMT": {"matrix_a_fmt", "asMatrixFormat"}, "printMatrixBFMT": {"matrix_b_fmt", "asMatrixFormat"},
	"printMatrixAScale": {"matrix_a_scale", "asScaleRow"}, "printMatrixBScale": {"matrix_b_scale", "asScaleRow"},
	"printMatrixAScaleFmt": {"matrix_a_scale_fmt", "asScaleFormat"}, "printMatrixBScaleFmt": {"matrix_b_scale_fmt", "asScaleFormat"},
	"printSDWADstSel": {"dst_sel", "asSelect", always}, "printSDWADstUnused": {"dst_unused", "asUnused", always},
	"printSDWASrc0Sel": {"src0_sel", "asSelect", always}, "printSDWASrc1Sel": {"src1_sel", "asSelect", always},
}

func (e *encoding) modifier(name, style string, value field, extras ...string) {
	if len(value.from) == 0 && value.base == 0 && len(extras) == 0 {
		return
	}
	parts := append([]string{fmt.Sprintf("name: %q", name), "style: " + style, "value: " + value.String()}, extras...)
	e.modifiers = append(e.modifiers, "{"+strings.Join(parts, ", ")+"}")
}

func (e *encoding) namedModifier(name, printer string) {
	value, gfx12 := e.field(name), strings.HasPrefix(e.text("DecoderNamespace"), "GFX12")
	if name == "gds" {
		e.modifier(name, "asGDS", value)
		return
	}
	if match := namedBitPattern.FindStringSubmatch(printer); match != nil {
		if name == "a16" && e.base().set("BVH") {
			value = constant(uint32(e.base().number("A16")))
		}
		e.modifier(match[1], "asFlag", value)
		return
	}
	if match := namedIntPattern.FindStringSubmatch(printer); match != nil {
		style, extras := "asDecimal", []string{}
		if e.types[name].text("DecoderMethod") == "decodeSMEMOffset" {
			style = "asScalarOffset"
		} else if match[2] == "true" {
			style = "asHex"
		}
		if match[3] == "true" {
			extras = append(extras, always)
		}
		e.modifier(match[1], style, value, extras...)
		return
	}
	if plain, ok := modifierStyles[printer]; ok {
		e.modifier(plain[0], plain[1], value, plain[2:]...)
		return
	}
	switch printer {
	case "printOffset":
		e.modifier("offset", "asDecimal", value)
	case "printFlatOffset":
		if e.flags["FlatGlobal"] || e.flags["FlatScratch"] || gfx12 {
			e.modifier("offset", "asFlatOffset", value)
		} else {
			e.modifier("offset", "asDecimal", value)
		}
	case "printCPol":
		e.cachePolicy(value)
	case "printDppFI":
		e.fetchInactive(value)
	case "printBLGP":
		if negatedMatrix.MatchString(e.name) {
			e.modifier("neg", "asList", value, "count: 3")
		} else {
			e.modifier("blgp", "asDecimal", value)
		}
	case "printOpSel":
		e.operandSelect()
	case "printOpSelHi":
		e.perSource("op_sel_hi", selectHighBit)
	case "printNegLo":
		e.perSource("neg_lo", negBit)
	case "printNegHi":
		e.perSource("neg_hi", absBit)
	default:
		panic(e.name + ": unknown printer " + printer)
	}
}

func (e *encoding) cachePolicy(value field) {
	if e.flags["IsAtomicRet"] && (e.flags["MUBUF"] || e.flags["FLAT"] || e.flags["SMRD"]) {
		value.force(1)
	}
	style := "asLoadPolicy"
	switch {
	case e.flags["SMRD"]:
		style = "asScalarPolicy"
	case e.flags["IsAtomicRet"] || e.flags["IsAtomicNoRet"]:
		style = "asAtomicPolicy"
	case e.set("mayStore") && (!e.set("mayLoad") || strings.HasSuffix(e.mnemonic, "store_from_lds") || strings.Contains(e.mnemonic, "store_async")):
		style = "asStorePolicy"
	}
	e.modifier("cpol", style, value)
}

// fetchInactive handles DPP's fi. In DPP8 it shares the first source's field, which is 0xe9 without it and 0xea with it.
func (e *encoding) fetchInactive(value field) {
	if e.has("dpp8") {
		for bit := 2; bit < 9; bit++ {
			e.fix(value.from[bit], 0xe8>>bit&1 != 0)
		}
		e.extra("oneOf: %#x", uint64(3)<<value.from[0])
		value = field{from: map[int]int{0: value.from[1]}}
	}
	e.modifier("fi", "asDecimal", value)
}

func (e *encoding) operandSelect() {
	value, first := constant(0), e.field("src0_modifiers")
	value.take(0, first, selectBit)
	switch {
	case byteSelect.MatchString(e.name):
		value.take(1, first, selectHighBit)
	case laneSelect.MatchString(e.name):
		value.take(1, e.field("src1_modifiers"), selectBit)
	default:
		e.perSource("op_sel", selectBit)
		return
	}
	e.modifier("op_sel", "asList", value, "count: 2")
}

// perSource gathers one bit of each source's modifiers into a list.
func (e *encoding) perSource(name string, bit int) {
	count := 0
	for e.has(fmt.Sprint("src", count)) {
		count++
	}
	if count == 1 && e.has("src2") || e.flags["IsWMMA"] || e.flags["IsSWMMAC"] {
		count = 3
	}
	value, omit := constant(0), 0
	for i := range count {
		if source := fmt.Sprintf("src%d_modifiers", i); e.has(source) {
			value.take(i, e.field(source), bit)
		}
	}
	if bit == selectHighBit && e.flags["IsPacked"] {
		omit = 1<<count - 1
	}
	if bit == selectBit && count > 0 && e.flags["VOP3_OPSEL"] && (e.has("vdst") || e.has("sdst")) {
		value.take(count, e.field("src0_modifiers"), selectHighBit)
		count++
	}
	e.modifier(name, "asList", value, fmt.Sprint("count: ", count), fmt.Sprint("omit: ", omit))
}

// base gives the operation that an image instruction's variants share.
func (e *encoding) base() *record {
	if base := e.all[e.text("BaseOpcode")]; base != nil {
		return base
	}
	return &record{}
}

// image places the addresses that follow the instruction, and notes what decides the operands' sizes.
func (e *encoding) image() {
	for i := 1; e.flags["MIMG"] && e.has(fmt.Sprint("vaddr", i)); i++ {
		for bit := range 8 {
			e.place(fmt.Sprint("vaddr", i), bit, 56+8*i+bit)
		}
		e.size = 8 + (i+3)/4*4
	}
	base := e.base()
	if base.set("BVH") {
		return
	}
	dataSizes, addressSizes := 0, 0
	for _, variant := range e.all.variants(e.record) {
		dataSizes |= 1 << variant.number("VDataDwords")
		addressSizes |= 1 << variant.number("VAddrDwords")
	}
	traits := []string{"0"}
	for _, trait := range [][2]string{
		{"Coordinates", "hasCoordinates"}, {"LodOrClampOrMip", "hasLevel"}, {"Gradients", "hasGradients"}, {"G16", "halfGradients"},
	} {
		if base.set(trait[0]) {
			traits = append(traits, trait[1])
		}
	}
	if e.flags["Gather4"] {
		traits = append(traits, "gathers")
	}
	if encoding := e.text("MIMGEncoding"); strings.HasSuffix(encoding, "NSA") || strings.HasSuffix(encoding, "Gfx12") {
		traits = append(traits, "scattered")
	}
	if !e.has("vdata") {
		traits = append(traits, "noData")
	}
	if len(traits) > 1 {
		traits = traits[1:]
	}
	e.extra("resize: resizeImage, image: image{%s, %d, %#x, %#x}", strings.Join(traits, " | "), base.number("NumExtraArgs"), dataSizes, addressSizes)
}

var variantsByOperation map[[2]string][]*record

// variants gives the records of one image operation and encoding, which differ in their operands' sizes.
func (all records) variants(r *record) []*record {
	key := func(r *record) [2]string { return [2]string{r.text("BaseOpcode"), r.text("MIMGEncoding")} }
	if variantsByOperation == nil {
		variantsByOperation = map[[2]string][]*record{}
		for _, other := range all {
			variantsByOperation[key(other)] = append(variantsByOperation[key(other)], other)
		}
	}
	return variantsByOperation[key(r)]
}
