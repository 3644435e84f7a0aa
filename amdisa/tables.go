package amdisa

import "math/bits"

// The types of tables_gen.go, which gen/generate.sh writes.

// processor is a target in one wave size.
type processor struct {
	name       string
	generation uint8
	wave       uint8
	bit        uint8 // in processorSets
	traits     trait
}

type trait uint8

const (
	cdna2 trait = 1 << iota // gfx90a and later
	cdna3                   // gfx942 and later
	rdna2                   // gfx1030 and later
	unpackedD16
	r128IsA16
	g16
	partialNSA
	gfx125
)

func (p *processor) has(t trait) bool { return p.traits&t != 0 }

// opcode is one encoding of one operation. Where several match, the first counts.
type opcode struct {
	name       string
	value      uint64 // of the bits in its form's mask
	form       uint16
	processors uint16
}

// form is the layout that similar opcodes share.
type form struct {
	mask                uint64
	oneOf               uint64 // two bits of which exactly one is set, if not 0
	tailMask, tail      uint64 // as mask and value, for the bytes after the first 8
	size                uint8  // without a literal that only some operands need
	literalAt           uint8  // the offset of a literal that is part of size, or 0
	class               Class
	flow                Flow
	resize              resize
	wideGap             bool // LLVM prints two spaces after the opcode
	dualAt              uint8
	image               image
	dual                string
	operands, modifiers []uint16
}

type operandSpec struct {
	read         reading
	count        uint8
	style        style
	flags        Flags
	value, signs field // signs gives Neg, Abs and SignExtend
}

type modifierSpec struct {
	name  string
	style style
	count uint8  // of a list
	omit  uint32 // the default, which is not printed
	value field
}

const never = ^uint32(0)

// words holds an instruction. Its length lets a masked index need no bounds check.
type words [8]uint32

// field is a value whose bits are spread over an instruction.
type field struct {
	base  uint32
	first run
	more  []run
}

// run is those bits of a field that one rotation of one word puts in place.
type run struct {
	word, rotation uint8
	mask           uint32
}

func (f *field) in(w *words) uint32 {
	value := f.base ^ bits.RotateLeft32(w[f.first.word&7], int(f.first.rotation))&f.first.mask
	for _, r := range f.more {
		value ^= bits.RotateLeft32(w[r.word&7], int(r.rotation)) & r.mask
	}
	return value
}

// reading is how an operand's field is interpreted.
type reading uint8

const (
	readSource   reading = iota // 0-255 scalar or constant, +256 vector, +512 accumulator
	readHalf                    // as a source, but +512 is the high half of a vector register
	readLowHalf                 // as readHalf, for v0-v127 only, with +128 for the high half
	readLaneMask                // a source that is as wide as the wave
	readSDWA
	readCompareResult
	readExport
	readLiteral
	readImmediate
	readBranch
	readOff
)

// style is how a value is printed.
type style uint8

const (
	// The types of a source, which decide how a literal reads.
	asRegister style = iota
	asInt32
	asInt64
	asFloat64
	asInt16
	asFloat16
	asBFloat16
	asFloat16Pair
	asBFloat16Pair
	asFloat16Splat
	asBits

	// Immediates, some of which are also modifiers.
	asDecimal
	asHex
	asScalarOffset
	asWaitCount
	asDependencies
	asDelay
	asHardwareRegister
	asMessage
	asIndexMode
	asVersion
	asExportTarget
	asSlot
	asAttribute

	// Modifiers.
	asFlag
	asGDS
	asBare
	asList
	asFlatOffset
	asOutputScale
	asTruthTable
	asDimension
	asR128
	asLanes
	asDPP
	asSwizzle
	asSelect
	asUnused
	asFormat
	asMatrixFormat
	asScaleRow
	asScaleFormat
	asLoadPolicy
	asStorePolicy
	asAtomicPolicy
	asScalarPolicy
)
