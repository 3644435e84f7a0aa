package hostcode

import (
	"bytes"
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"slices"

	"github.com/warpglass/warpglass/gpubin/elf64"
)

// maxDebugInfo keeps a debug build of a whole framework from stalling the recorder. Its functions are still named.
const maxDebugInfo = 64 << 20

// debugInfo reads each compilation unit when an address first falls in it.
type debugInfo struct {
	data  *dwarf.Data
	units []*unit
}

type unit struct {
	entry   *dwarf.Entry
	ranges  [][2]uint64
	lines   *dwarf.LineReader
	files   []*dwarf.LineFile
	rows    []row     // by address
	inlined []inlined // callers first
}

type row struct {
	address uint64
	file    *dwarf.LineFile // nil where code ends
	line    int32
}

type inlined struct {
	entry  *dwarf.Entry
	ranges [][2]uint64
}

func covers(ranges [][2]uint64, address uint64) bool {
	return slices.ContainsFunc(ranges, func(r [2]uint64) bool { return r[0] <= address && address < r[1] })
}

func readDebugInfo(parsed *elf64.File, content []byte) *debugInfo {
	if info := parsed.Named(".debug_info"); info == nil || info.Size > maxDebugInfo {
		return nil
	}
	file, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return nil
	}
	d := new(debugInfo)
	if d.data, err = file.DWARF(); err != nil {
		return nil
	}
	for reader := d.data.Reader(); ; reader.SkipChildren() {
		entry, _ := reader.Next()
		if entry == nil {
			return d
		}
		ranges, _ := d.data.Ranges(entry)
		d.units = append(d.units, &unit{entry: entry, ranges: ranges})
	}
}

func (d *debugInfo) read(u *unit) {
	if u.lines, _ = d.data.LineReader(u.entry); u.lines == nil {
		u.ranges = nil
		return
	}
	for entry := new(dwarf.LineEntry); u.lines.Next(entry) == nil; {
		if entry.EndSequence {
			entry.File = nil
		}
		u.rows = append(u.rows, row{entry.Address, entry.File, int32(entry.Line)})
	}
	// Where one sequence ends and another begins, the beginning counts.
	begins := map[bool]int{true: 1}
	slices.SortStableFunc(u.rows, func(a, b row) int {
		if a.address != b.address {
			return cmp.Compare(a.address, b.address)
		}
		return begins[a.file != nil] - begins[b.file != nil]
	})
	u.files = u.lines.Files()

	reader := d.data.Reader()
	reader.Seek(u.entry.Offset)
	reader.Next()
	for entry, _ := reader.Next(); entry != nil && entry.Tag != dwarf.TagCompileUnit; entry, _ = reader.Next() {
		if entry.Tag == dwarf.TagInlinedSubroutine {
			ranges, _ := d.data.Ranges(entry)
			u.inlined = append(u.inlined, inlined{entry, ranges})
		}
	}
}

// refine adds lines and inlined calls to the one place that the symbol table gave.
func (d *debugInfo) refine(places []Place, address uint64) []Place {
	i := slices.IndexFunc(d.units, func(u *unit) bool { return covers(u.ranges, address) })
	if i < 0 {
		return places
	}
	u := d.units[i]
	if u.lines == nil {
		d.read(u)
	}
	for _, call := range u.inlined {
		if !covers(call.ranges, address) {
			continue
		}
		file, _ := call.entry.Val(dwarf.AttrCallFile).(int64)
		if line, _ := call.entry.Val(dwarf.AttrCallLine).(int64); uint64(file) < uint64(len(u.files)) && u.files[file] != nil {
			places[len(places)-1].File, places[len(places)-1].Line = u.files[file].Name, int32(line)
		}
		places = append(places, Place{Function: d.name(call.entry)})
	}
	next, _ := slices.BinarySearchFunc(u.rows, address+1, func(r row, next uint64) int { return cmp.Compare(r.address, next) })
	if next > 0 && u.rows[next-1].file != nil {
		places[len(places)-1].File, places[len(places)-1].Line = u.rows[next-1].file.Name, u.rows[next-1].line
	}
	return places
}

// name follows an inlined call to its function's definition, and that to its declaration.
func (d *debugInfo) name(entry *dwarf.Entry) (name string) {
	for hops := 0; entry != nil && hops < 4; hops++ {
		if symbol, ok := entry.Val(dwarf.AttrLinkageName).(string); ok {
			return symbol
		}
		if plain, ok := entry.Val(dwarf.AttrName).(string); ok {
			name = plain
		}
		next, ok := cmp.Or(entry.Val(dwarf.AttrAbstractOrigin), entry.Val(dwarf.AttrSpecification)).(dwarf.Offset)
		if !ok {
			break
		}
		reader := d.data.Reader()
		reader.Seek(next)
		entry, _ = reader.Next()
	}
	return name
}
