package main

import (
	"fmt"
	"maps"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// field says where an operand's bits come from. Its value is base XOR those bits.
type field struct {
	from map[int]int // bit of the value to bit of the instruction
	base uint32
}

func constant(value uint32) field { return field{map[int]int{}, value} }

// take copies one bit of another field.
func (f *field) take(to int, other field, bit int) {
	if position, ok := other.from[bit]; ok {
		f.from[to] = position
	}
	f.base |= other.base >> bit & 1 << to
}

// takeAll copies another field's low bits.
func (f *field) takeAll(to int, other field, count int) {
	for bit := range count {
		f.take(to+bit, other, bit)
	}
}

// force sets bits whatever the instruction holds.
func (f *field) force(ones uint32) {
	maps.DeleteFunc(f.from, func(bit, _ int) bool { return ones>>bit&1 != 0 })
	f.base |= ones
}

// String gives the Go literal: the base, then runs of bits that one rotation puts in place.
func (f field) String() string {
	type move struct{ word, rotation int }
	masks, order := map[move]uint32{}, []move{}
	for _, bit := range slices.Sorted(maps.Keys(f.from)) {
		m := move{f.from[bit] / 32, (bit - f.from[bit]) & 31}
		if masks[m] == 0 {
			order = append(order, m)
		}
		masks[m] |= 1 << bit
	}
	runs := []string{}
	for _, m := range order {
		runs = append(runs, fmt.Sprintf("{%d, %d, %#x}", m.word, m.rotation, masks[m]))
	}
	switch len(runs) {
	case 0:
		return fmt.Sprintf("field{base: %d}", f.base)
	case 1:
		return fmt.Sprintf("field{%d, run%s, nil}", f.base, runs[0])
	}
	return fmt.Sprintf("field{%d, run%s, []run{%s}}", f.base, runs[0], strings.Join(runs[1:], ", "))
}

// encoding is one instruction record on its way into the tables.
type encoding struct {
	*record
	all         records
	flags       map[string]bool
	names       []string // of operands, results first
	types       map[string]*record
	positions   map[string]map[int]int
	mask, value [2]uint64

	mnemonic            string
	size                int
	operands, modifiers []string // Go literals
	extras              []string // further fields of the form
	targets             []bool
}

var (
	operandPattern = regexp.MustCompile(`(\w+):\$(\w+)`)
	bitPattern     = regexp.MustCompile(`^(\w+)(?:\{(\d+)\})?$`)
	tiePattern     = regexp.MustCompile(`\$(\w+) *= *\$(\w+)`)
)

func (all records) encoding(r *record, flagNames []string) *encoding {
	e := &encoding{
		record: r, all: all, size: r.number("Size"),
		flags: map[string]bool{}, types: map[string]*record{}, positions: map[string]map[int]int{},
	}
	for i, bit := range r.bits("TSFlags") {
		e.flags[flagNames[i]] = bit == "1"
	}
	for _, match := range operandPattern.FindAllStringSubmatch(r.fields["OutOperandList"]+r.fields["InOperandList"], -1) {
		e.names, e.types[match[2]] = append(e.names, match[2]), all[match[1]]
	}
	for position, bit := range r.bits("Inst") {
		match := bitPattern.FindStringSubmatch(bit)
		switch {
		case position >= 8*e.size || match == nil:
		case bit == "0" || bit == "1":
			e.fix(position, bit == "1")
		default:
			index, _ := strconv.Atoi(match[2])
			e.place(match[1], index, position)
		}
	}
	for _, tie := range tiePattern.FindAllStringSubmatch(r.text("Constraints"), -1) {
		if e.positions[tie[1]] == nil {
			e.positions[tie[1]] = e.positions[tie[2]]
		} else if e.positions[tie[2]] == nil {
			e.positions[tie[2]] = e.positions[tie[1]]
		}
	}
	return e
}

func (e *encoding) place(operand string, bit, position int) {
	if e.positions[operand] == nil {
		e.positions[operand] = map[int]int{}
	}
	e.positions[operand][bit] = position
}

func (e *encoding) fix(position int, one bool) {
	e.mask[position/64] |= 1 << (position % 64)
	if one {
		e.value[position/64] |= 1 << (position % 64)
	}
}

func (e *encoding) fixedBits() int {
	return bits.OnesCount64(e.mask[0]) + bits.OnesCount64(e.mask[1])
}

func (e *encoding) has(operand string) bool { return e.types[operand] != nil }

func (e *encoding) field(operand string) field {
	f := constant(0)
	if e.has(operand) {
		f.base = uint32(e.number(operand))
		maps.Copy(f.from, e.positions[operand])
	}
	return f
}

func (e *encoding) extra(format string, args ...any) {
	e.extras = append(e.extras, fmt.Sprintf(format, args...))
}

// kinds give a class and a flow to mnemonics. The first match counts.
var kinds = []struct {
	pattern     *regexp.Regexp
	class, flow string
}{
	{regexp.MustCompile(`^s_branch`), "Control", "Jump"},
	{regexp.MustCompile(`^s_cbranch_(g_fork|join)`), "Control", "Next"},
	{regexp.MustCompile(`^s_(cbranch_|subvector_loop)`), "Control", "Branch"},
	{regexp.MustCompile(`^s_(call_|swappc|swap_pc)`), "Control", "Call"},
	{regexp.MustCompile(`^s_(setpc|set_pc|add_pc|rfe)`), "Control", "Indirect"},
	{regexp.MustCompile(`^s_(endpgm|code_end)`), "Control", "End"},
	{regexp.MustCompile(`^(s_barrier|ds_gws_barrier)`), "Barrier", "Next"},
	{regexp.MustCompile(`^s_(wait|nop|sleep|delay_alu|clause|inst_prefetch|set_inst_prefetch)`), "Wait", "Next"},
	{regexp.MustCompile(`^v_(mfma|smfmac|wmma|swmmac)`), "Matrix", "Next"},
	{regexp.MustCompile(`^(s_)?scratch_`), "Scratch", "Next"},
	{regexp.MustCompile(`^(ds|lds)_`), "LDS", "Next"},
	{regexp.MustCompile(`^(t?buffer|flat|global|image|tensor|cluster)_`), "VectorMemory", "Next"},
	{regexp.MustCompile(`^s_(load|store|buffer|atomic|dcache|prefetch|gl1_inv|atc_probe)`), "ScalarMemory", "Next"},
	{regexp.MustCompile(`^exp`), "Export", "Next"},
	{regexp.MustCompile(`^s_`), "ScalarALU", "Next"},
	{regexp.MustCompile(`^v_`), "VectorALU", "Next"},
}

func (e *encoding) kind() (class, flow string) {
	for _, k := range kinds {
		if k.pattern.MatchString(e.mnemonic) {
			return k.class, k.flow
		}
	}
	panic("no class for " + e.mnemonic)
}
