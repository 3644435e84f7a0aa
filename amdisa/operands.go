package amdisa

import "math"

// Operand codes.
const (
	codeVCC        = 106
	codeLastTTMP   = 123
	codeZero       = 128
	codeLastPlus   = 192
	codeLastMinus  = 208
	codeFirstFloat = 240
	codeLastFloat  = 248
	codeLiteral64  = 254
	codeLiteral    = 255

	vectorBit      = 1 << 8
	accumulatorBit = 1 << 9
)

// invalid marks an operand code that means nothing at some width.
const invalid Kind = 255

var inlineFloats = [...]struct {
	value      float32
	text       string
	half, bf16 uint16
}{
	{0.5, "0.5", 0x3800, 0x3f00}, {-0.5, "-0.5", 0xb800, 0xbf00}, {1, "1.0", 0x3c00, 0x3f80}, {-1, "-1.0", 0xbc00, 0xbf80},
	{2, "2.0", 0x4000, 0x4000}, {-2, "-2.0", 0xc000, 0xc000}, {4, "4.0", 0x4400, 0x4080}, {-4, "-4.0", 0xc400, 0xc080},
	{0.5 / math.Pi, "0.15915494", 0x3118, 0x3e22},
}

// specialNames has each special register's name as 32 bits and, where it can be that, as 64.
var specialNames = [256][2]string{
	102: {"flat_scratch_lo", "flat_scratch"}, 103: {"flat_scratch_hi"},
	104: {"xnack_mask_lo", "xnack_mask"}, 105: {"xnack_mask_hi"},
	106: {"vcc_lo", "vcc"}, 107: {"vcc_hi"},
	108: {"tba_lo", "tba"}, 109: {"tba_hi"}, 110: {"tma_lo", "tma"}, 111: {"tma_hi"},
	124: {"m0"}, 125: {"null", "null"},
	126: {"exec_lo", "exec"}, 127: {"exec_hi"},
	230: {"src_flat_scratch_base_lo", "src_flat_scratch_base_lo"}, 231: {"src_flat_scratch_base_hi"},
	235: {"src_shared_base", "src_shared_base"}, 236: {"src_shared_limit", "src_shared_limit"},
	237: {"src_private_base", "src_private_base"}, 238: {"src_private_limit", "src_private_limit"},
	239: {"src_pops_exiting_wave_id", "src_pops_exiting_wave_id"},
	251: {"src_vccz", "src_vccz"}, 252: {"src_execz", "src_execz"}, 253: {"src_scc", "src_scc"},
	254: {"src_lds_direct"},
}

func (p *processor) specialName(code uint32, count uint8) string {
	if p.generation >= 11 && code&^1 == 124 { // m0 and null changed places
		code ^= 1
	}
	if count > 2 && code != 125 {
		return ""
	}
	return specialNames[uint8(code)][min(count, 2)-1]
}

// scalar interprets an operand code below 256.
func (d *Decoder) scalar(code uint32, count uint8) Operand {
	lastSGPR, firstTTMP := uint32(101), uint32(108)
	if d.processor.generation >= 10 {
		lastSGPR = 105
	} else if d.processor.generation == 8 {
		firstTTMP = 112
	}
	// The hardware ignores the low bits of a range's first register.
	aligned := func(kind Kind, number, limit uint32) Operand {
		number &^= [...]uint32{0, 0, 1, 3}[min(count, 3)]
		if number+uint32(count) > limit || count == 5 || count == 6 || count > 16 {
			kind = invalid
		}
		return Operand{Kind: kind, Count: count, Value: number}
	}
	switch {
	case code <= lastSGPR:
		return aligned(SGPR, code, 106)
	case code >= firstTTMP && code <= codeLastTTMP:
		return aligned(TTMP, code-firstTTMP, 16)
	case code >= codeZero && code <= codeLastPlus:
		return Operand{Kind: Integer, Value: code - codeZero}
	case code > codeLastPlus && code <= codeLastMinus:
		return Operand{Kind: Integer, Value: codeLastPlus - code}
	case code >= codeFirstFloat && code <= codeLastFloat:
		return Operand{Kind: Float, Value: math.Float32bits(inlineFloats[code-codeFirstFloat].value)}
	case code == codeLiteral:
		return Operand{Kind: Literal}
	case code == codeLiteral64 && d.processor.has(gfx125):
		return Operand{Kind: Literal64}
	case d.processor.specialName(code, count) != "":
		return Operand{Kind: Special, Count: count, Value: code}
	}
	return Operand{Kind: invalid}
}

// readOperands fills in the operands and the size, and tells whether they are valid.
func (d *Decoder) readOperands(inst *Inst, f *form, address uint64) bool {
	w := &inst.words
	inst.Size, inst.count, inst.hasTarget = int(f.size), uint8(len(f.operands)), false
	for n, index := range f.operands {
		spec, op := &operandSpecs[index], &inst.operands[n]
		value, count, flags := spec.value.in(w), spec.count, spec.flags
		if spec.signs.first.mask != 0 {
			flags |= Flags(spec.signs.in(w))
		}
		switch spec.read {
		case readSource:
		case readLowHalf:
			if value&vectorBit != 0 {
				value = value&^0x80 | value&0x80<<2
			}
			fallthrough
		case readHalf:
			if value&vectorBit != 0 {
				flags |= LowHalf << (value >> 9 & 1)
			}
			value &^= accumulatorBit
		case readCompareResult:
			if value ^= 0x80; value >= 0x80 {
				value = codeVCC
			}
			fallthrough
		case readLaneMask:
			count = d.processor.wave / 32
		case readSDWA:
			if value == codeLiteral {
				return false
			}
		case readExport:
			const enabled, compressed = 1 << 16, 1 << 17
			if value&enabled == 0 {
				*op = Operand{Kind: Off}
				continue
			} else if value&compressed != 0 {
				value >>= 8
			}
			value = value&0xff | vectorBit
		case readLiteral:
			value = codeLiteral
		case readBranch:
			inst.target, inst.hasTarget = address+4+uint64(4*int64(int16(value))), true
			fallthrough
		case readImmediate:
			*op = Operand{Kind: Immediate, style: spec.style, Value: value}
			continue
		case readOff:
			*op = Operand{Kind: Off}
			continue
		}

		if value&vectorBit != 0 {
			op.Kind, op.Count, op.Flags, op.style, op.Value = VGPR+Kind(value>>9&1), count, flags, spec.style, value&0xff
			if value&accumulatorBit != 0 && value&0xff+uint32(count) > 256 {
				return false
			}
			continue
		}
		if count <= 2 {
			*op = d.scalars[(count-1)&1][uint8(value)]
		} else {
			*op = d.scalar(value&0xff, count)
		}
		switch op.Flags, op.style = flags, spec.style; op.Kind {
		case invalid:
			return false
		case Literal, Literal64:
			at := f.literalAt
			if at == 0 {
				at = f.size
			}
			// Before gfx10 only one-word instructions take a literal, and in gfx1250 no three-word one does.
			if at > 4 && d.processor.generation < 10 || at > 8 && d.processor.has(gfx125) {
				return false
			}
			end := int(at) + 4*int(1+op.Kind-Literal)
			if end != inst.Size && (inst.Size > int(f.size) || f.literalAt != 0) { // operands share one literal
				return false
			}
			op.Value, inst.Size = w[at/4&7], end
		}
	}
	return true
}
