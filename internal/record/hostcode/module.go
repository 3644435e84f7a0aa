// Package hostcode names the places in a host program that its stacks run through.
package hostcode

import (
	"cmp"
	"debug/elf"
	"os"
	"runtime/debug"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/warpglass/warpglass/gpubin/elf64"
)

// Place is a function, and a line in it if the module has debug information.
type Place struct {
	Function, File string
	Line           int32
}

// Module is an executable or library. One that cannot be read knows no names.
type Module struct {
	mapping   []byte
	symbols   *elf64.Symbols
	functions []function // by address
	lines     *debugInfo
}

type function struct {
	start        uint64
	size, symbol uint32
}

// Open reads a module's symbols. It stays mapped, as frameworks' tables are too large to copy.
func Open(path string) (m *Module) {
	m = new(Module)
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return m
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		m.mapping, _ = unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	}
	defer m.survive(debug.SetPanicOnFault(true))
	parsed, err := elf64.Parse(m.mapping)
	if err != nil {
		return m
	}
	m.symbols = parsed.Symbols()
	for i := range m.symbols.Len() {
		if symbol := m.symbols.At(i); symbol.Type == elf.STT_FUNC && symbol.Section != 0 {
			m.functions = append(m.functions, function{symbol.Value, uint32(symbol.Size), uint32(i)})
		}
	}
	slices.SortFunc(m.functions, func(a, b function) int { return cmp.Compare(a.start, b.start) })
	m.lines = readDebugInfo(parsed, m.mapping)
	unix.Madvise(m.mapping, unix.MADV_DONTNEED)
	return m
}

// survive forgets a module that was cut short while it was mapped, or that made a parser panic.
func (m *Module) survive(before bool) {
	if debug.SetPanicOnFault(before); recover() != nil {
		*m = Module{}
	}
}

// At gives the place of an address, after those of the calls that were inlined there.
func (m *Module) At(address uint64) (places []Place) {
	places = make([]Place, 1)
	defer m.survive(debug.SetPanicOnFault(true))
	i, _ := slices.BinarySearchFunc(m.functions, address+1, func(f function, next uint64) int { return cmp.Compare(f.start, next) })
	if i > 0 && address-m.functions[i-1].start < uint64(m.functions[i-1].size) {
		places[0].Function = string(m.symbols.Name(m.symbols.At(int(m.functions[i-1].symbol))))
	}
	if m.lines != nil {
		return m.lines.refine(places, address)
	}
	return places
}
