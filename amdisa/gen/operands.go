package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Bits of a register operand's value, and of LLVM's source modifiers.
const (
	vcc                      = 106
	wideLiteral              = 254
	vector                   = 1 << 8
	accumulator              = 1 << 9
	highHalfBit              = 9
	negBit, absBit, sextBit  = 0, 1, 4
	selectBit, selectHighBit = 2, 3
)

var (
	tokenPattern   = regexp.MustCompile(`\$\{?\w+\}?|\w+(:\w+)?|::|\[|\]`)
	optionalSuffix = regexp.MustCompile(`\{(_\w+)\}`)
	decoderPattern = regexp.MustCompile(`^(\w+)(?:<(\d+)>)?$`)
	widthPattern   = regexp.MustCompile(`\d+`)
	bufferPattern  = regexp.MustCompile(`buffer`)
	carryPattern   = regexp.MustCompile(`^V_(ADD|SUB|SUBREV)_CO_CI_U32_(e32|sdwa|dpp|dpp8)_gfx1`)
	selectPattern  = regexp.MustCompile(`^V_CNDMASK_B32_((e32|sdwa|dpp|dpp8)_gfx1|e32_vi)`)
)

// translate turns the record's assembly string into a mnemonic, operands and modifiers.
func (e *encoding) translate() {
	tokens := tokenPattern.FindAllString(optionalSuffix.ReplaceAllString(e.text("AsmString"), "$1"), -1)
	e.mnemonic = tokens[0]
	if e.flags["MIMG"] || e.flags["VIMAGE"] || e.flags["VSAMPLE"] {
		e.image()
	}
	if e.flags["VOPC"] && !e.has("sdst") && slices.ContainsFunc(e.list("Defs"), func(r string) bool { return strings.HasPrefix(r, "VCC") }) {
		e.impliedVCC()
	}
	if strings.Contains(e.mnemonic, "f8f6f4") {
		e.extra("resize: resizeMatrix")
	}
	if sign, ok := e.field("offset").from[23]; ok && bufferPattern.MatchString(e.mnemonic) {
		e.fix(sign, false) // a buffer's offset cannot be negative
	}
	if strings.HasPrefix(e.text("AsmString"), e.mnemonic+"  ") || strings.HasPrefix(e.text("AsmString"), e.mnemonic+" $cpol") {
		e.extra("wideGap: true")
	}
	grouped := false
	for i, token := range tokens[1:] {
		switch name := strings.Trim(token, "${}"); {
		case token == "[" || token == "]":
			grouped = token == "["
		case token == "::":
			e.extra("dual: %q, dualAt: %d", tokens[i+2], len(e.operands))
		case tokens[i] == "::":
		case token[0] != '$':
			e.word(token)
		case name == "attrchan" || name == "format":
		default:
			e.named(name, grouped)
		}
	}
}

func (e *encoding) operand(decoder string, count int, style string, value field, extras ...string) {
	if len(e.modifiers) > 0 {
		panic(e.name + " has an operand after a modifier")
	}
	parts := append([]string{"read: " + decoder, fmt.Sprint("count: ", count), "style: " + style, "value: " + value.String()}, extras...)
	e.operands = append(e.operands, "{"+strings.Join(parts, ", ")+"}")
}

func (e *encoding) impliedVCC() { e.operand("readLaneMask", 0, "asRegister", constant(vcc)) }

// word adds what the assembly string spells out.
func (e *encoding) word(word string) {
	switch word {
	case "vcc":
		e.operand("readSource", 2, "asRegister", constant(vcc))
	case "vcc_lo":
		e.operand("readSource", 1, "asRegister", constant(vcc))
	case "null", "m0":
		e.operand("readSource", 1, "asRegister", constant(map[string]uint32{"null": 124, "m0": 125}[word]))
		if !strings.Contains(e.name, "gfx11") && !strings.Contains(e.name, "gfx12") {
			panic(e.name + " names " + word)
		}
	case "off":
		e.operand("readOff", 0, "asRegister", constant(0))
	case "offen", "idxen", "lds", "gds", "tfe", "done", "row_en", "a16", "glc", "unorm", "r128":
		e.modifier(word, "asFlag", constant(1))
	default:
		panic(fmt.Sprintf("%s: unknown word %q in %s", e.name, word, e.text("AsmString")))
	}
}

// named adds the operand or modifier that a $name stands for.
func (e *encoding) named(name string, grouped bool) {
	var extras []string
	if grouped {
		extras = append(extras, "flags: Grouped")
	}
	printer := e.types[name].text("PrintMethod")
	if strings.HasSuffix(printer, "InputMods") {
		flags, from := constant(0), e.field(name)
		if printer == "printOperandAndFPInputMods" {
			flags.takeAll(0, from, 2)
		} else {
			flags.take(2, from, sextBit)
		}
		extras = append(extras, "signs: "+flags.String())
		name = e.names[slices.Index(e.names, name)+1]
	}
	if name == e.names[0] {
		e.mnemonic += e.suffix(printer)
	}
	t := e.types[name]
	switch style, immediate := immediateStyles[printer]; {
	case strings.HasPrefix(printer, "printExpSrc"):
		n, value := int(name[3]-'0'), e.field(name)
		value.takeAll(8, e.field(fmt.Sprint("src", n/2)), 8)
		value.take(16, e.field("en"), n)
		value.take(17, e.field("compr"), 0)
		e.operand("readExport", 1, "asRegister", value)
	case t.is("RegisterOperand") || t.is("RegisterClassLike") || t.text("DecoderMethod") == "decodeSplitBarrier":
		e.register(name, extras)
	case t.text("DecoderMethod") == "decodeOperand_KImmFP":
		e.operand("readLiteral", 1, "asHex", constant(0))
		if literal := fmt.Sprint("literalAt: ", e.size-4); !slices.Contains(e.extras, literal) {
			e.extra("%s", literal)
		}
	case t.text("DecoderMethod") == "decodeOperand_KImmFP64":
		e.operand("readSource", 2, "asHex", constant(wideLiteral))
		e.extra("literalAt: %d", e.size-8)
	case t.text("DecoderMethod") == "decodeSOPPBrTarget":
		e.operand("readBranch", 0, "asDecimal", e.field(name))
	case t.text("DecoderMethod") == "decodeVersionImm":
		e.operand("readImmediate", 0, "asVersion", e.field(name))
	case immediate:
		value := e.field(name)
		if name == "attr" {
			value.takeAll(8, e.field("attrchan"), 2)
		}
		e.operand("readImmediate", 0, style, value)
	default:
		e.namedModifier(name, printer)
	}

	carries := carryPattern.MatchString(e.name)
	if carries && name == "vdst" || name == "src1" && (carries || selectPattern.MatchString(e.name)) {
		e.impliedVCC()
	}
	if name == "soffset" && e.flags["MTBUF"] {
		e.modifier("format", "asFormat", e.field("format"), "omit: 1")
	}
}

var immediateStyles = map[string]string{
	"printOperand": "asInt32", "printU16ImmOperand": "asHex", "printSMEMOffset": "asScalarOffset",
	"printSWaitCnt": "asWaitCount", "printDepCtr": "asDependencies", "printSDelayALU": "asDelay",
	"printHwreg": "asHardwareRegister", "printSendMsg": "asMessage", "printGPRIdxMode": "asIndexMode",
	"printExpTgt": "asExportTarget", "printInterpSlot": "asSlot", "printInterpAttr": "asAttribute",
}

// suffix names the encoding, for an operation that has several.
func (e *encoding) suffix(printer string) string {
	several := func(class string) bool { return e.flags[class] && e.is(class+"_Real") && !e.set("IsSingle") }
	switch {
	case printer == "printVINTRPDst":
		return "_e32"
	case printer != "printVOPDst":
	case e.flags["VOP3"] && e.flags["DPP"]:
		return "_e64_dpp"
	case several("VOP3"):
		return "_e64"
	case e.flags["VOP3"]:
	case e.flags["DPP"]:
		return "_dpp"
	case e.flags["SDWA"]:
		return "_sdwa"
	case several("VOP1") || several("VOP2"):
		return "_e32"
	}
	return ""
}

// constantStyles says how a constant reads in an operand, by the last part of the operand's type.
var constantStyles = map[string]string{
	"INT32": "asInt32", "FP32": "asInt32", "V2FP32": "asInt32", "V2INT32": "asInt32", "V2INT16": "asInt32",
	"INT64": "asInt64", "FP64": "asFloat64", "INT16": "asInt16", "FP16": "asFloat16", "BF16": "asBFloat16",
	"V2FP16": "asFloat16Pair", "V2BF16": "asBFloat16Pair", "SPLAT": "asFloat16Splat",
}

// register adds an operand in the common numbering: 0-255 scalar or constant, +256 vector, +512 accumulator.
func (e *encoding) register(name string, extras []string) {
	t, value := e.types[name], e.field(name)
	class := cmp.Or(e.all[t.text("RegClass")], t)
	method := cmp.Or(t.text("DecoderMethod"), class.text("DecoderMethod"), "Decode"+class.name+"RegisterClass")
	match := decoderPattern.FindStringSubmatch(method)
	width, _ := strconv.Atoi(cmp.Or(match[2], widthPattern.FindString(class.name), "32"))
	count, decoder := (width+31)/32, "readSource"
	switch method = match[1]; {
	case method == "DecodeVGPR_16_Lo128RegisterClass":
		value.take(highHalfBit, value, 7)
		delete(value.from, 7)
		fallthrough
	case method == "DecodeVGPR_16RegisterClass", method == "decodeOperand_VGPR_16":
		value.force(vector)
		fallthrough
	case method == "decodeOperand_VSrcT16":
		decoder = "readHalf"
		if name == "vdst" {
			value.take(highHalfBit, e.field("src0_modifiers"), selectHighBit)
		} else {
			value.take(highHalfBit, e.field(name+"_modifiers"), selectBit)
		}
	case method == "decodeOperand_VSrcT16_Lo128":
		decoder = "readLowHalf"
	case method == "decodeBoolReg":
		decoder = "readLaneMask"
	case method == "decodeSDWAVopcDst":
		decoder = "readCompareResult"
	case strings.HasPrefix(method, "decodeSDWASrc"):
		decoder, value.base = "readSDWA", vector
	case method == "decodeOperandVOPDDstY": // it is in the other bank from the first result
		value.take(0, e.field("vdstX"), 0)
		value.base = vector | 1
	case method == "DecodeVGPR_32_Lo128RegisterClass":
		if high, ok := value.from[7]; ok {
			e.fix(high, false)
		}
		value.force(vector)
	case method == "decodeAV10", method == "decodeAVLdSt", strings.HasPrefix(method, "DecodeV"):
		value.force(vector)
	case strings.HasPrefix(method, "DecodeA"):
		value.force(vector | accumulator)
	case strings.HasSuffix(method, "A9"):
		value.force(accumulator)
	case strings.HasPrefix(method, "DecodeSReg"), strings.HasPrefix(method, "decodeSrc"), method == "decodeOperand_VSrc_f64", method == "decodeSplitBarrier":
	default:
		panic(e.name + ": unknown decoder " + method)
	}
	if t.text("PrintMethod") == "printAVLdSt32Align2RegOp" {
		count = 1
	}
	kind := t.text("OperandType")
	style := cmp.Or(constantStyles[kind[strings.LastIndexByte(kind, '_')+1:]], "asRegister")
	if strings.Contains(kind, "NOINLINE") {
		style = "asBits"
	}
	e.operand(decoder, count, style, value, extras...)
}
