package hostcode

import (
	"encoding/binary"
	"strings"
)

// Python is a function's code object.
type Python struct {
	Name, File   string
	FirstLine    int32
	Lines        []byte // co_linetable
	MinorVersion int
}

// PythonText decodes a str whose characters are this many bytes wide.
func PythonText(characters []byte, width int) string {
	var text strings.Builder
	for ; width > 0 && len(characters) >= width; characters = characters[width:] {
		var wide [4]byte
		copy(wide[:], characters[:width])
		text.WriteRune(rune(binary.LittleEndian.Uint32(wide[:])))
	}
	return text.String()
}

// Line gives the line of the instruction at an offset in bytes. One that has none gets the line before.
func (p *Python) Line(offset uint64) int32 {
	line, end, table := p.FirstLine, uint64(0), p.Lines
	for len(table) >= 2 && p.MinorVersion == 10 && end <= offset {
		const noLine = -128
		if end += uint64(table[0]); int8(table[1]) != noLine {
			line += int32(int8(table[1]))
		}
		table = table[2:]
	}
	// From 3.11, only an entry's first byte has the top bit set. CPython describes this in locations.md.
	for ; len(table) > 0 && p.MinorVersion > 10 && end <= offset; table = table[1:] {
		const sameLine, twoLinesOn, noColumns, long = 10, 12, 13, 14
		if table[0] < 0x80 {
			continue
		}
		end += 2 * uint64(table[0]&7+1)
		switch form := table[0] >> 3 & 15; {
		case form >= sameLine && form <= twoLinesOn:
			line += int32(form - sameLine)
		case form == noColumns || form == long:
			line += signedVarint(table[1:])
		}
	}
	return line
}

// signedVarint has six bits in each byte, and its sign in the lowest.
func signedVarint(bytes []byte) int32 {
	value := uint32(0)
	for i, b := range bytes {
		if value |= uint32(b&63) << (6 * i); b&64 == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -int32(value >> 1)
	}
	return int32(value >> 1)
}
