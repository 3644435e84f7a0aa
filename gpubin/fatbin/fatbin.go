// Package fatbin reads NVIDIA's container of cubins, PTX and LTO-IR.
package fatbin

import (
	"encoding/binary"
	"fmt"

	"github.com/warpglass/warpglass/gpubin/code"
	"github.com/warpglass/warpglass/gpubin/internal/span"
	"github.com/warpglass/warpglass/gpubin/target"
)

// Magic starts a fatbin: the magic number, version 1 and a header size of 16.
const Magic = "\x50\xed\x55\xba\x01\x00\x10\x00"

// HeaderSize is the length of a fatbin's own header.
const HeaderSize = 16

const (
	entryHeaderSize = 64
	entryVersion    = 0x0101

	flagLZ4          = 0x2000
	flagZstd         = 0x8000
	flagObfuscated   = 0x10000
	flagArchSpecific = 0x100000
	flagFamily       = 0x200000
)

var le = binary.LittleEndian

// Entry is one image of a fatbin.
type Entry struct {
	Kind       code.Kind // empty for a kind that this package does not know
	KindNumber uint16
	Target     target.Target
	Source     string // recorded by builds with line information
	LZ4, Zstd  bool
	Obfuscated bool
	Offset     int    // of Payload, from the start of the fatbin
	Payload    []byte // as stored
	Size       uint64 // unpacked, as the header claims
}

// Plausible tells a fatbin, sound or not, from its magic number occurring in other data.
func Plausible(data []byte) bool {
	return len(data) >= HeaderSize+4 && le.Uint16(data[HeaderSize+2:]) == entryVersion
}

// Size gives the length that a fatbin's header claims. data must hold the header.
func Size(data []byte) uint64 { return HeaderSize + min(le.Uint64(data[8:]), 1<<62) }

// Parse reads the fatbin at the start of data. It gives the sound entries, the number
// of bytes that belong to the fatbin, and the first thing that is wrong with it.
func Parse(data []byte) (entries []Entry, size int, err error) {
	if len(data) < HeaderSize || !span.HasPrefix(data, Magic) {
		return nil, 0, fmt.Errorf("truncated fatbin: %d bytes cannot hold its header", len(data))
	}
	if claimed := Size(data); claimed <= uint64(len(data)) {
		data = data[:claimed]
	} else {
		err = fmt.Errorf("truncated or corrupt fatbin: it claims %d bytes, and %d are left", claimed, len(data))
	}
	size = HeaderSize
	// Past a bad entry, the search for the next one ends at the next fatbin.
	for at := size; at < len(data); {
		entry, length, ok := readEntry(data[at:])
		if ok {
			entry.Offset += at
			entries = append(entries, entry)
			at += length
			size = at
			continue
		}
		if err == nil {
			err = fmt.Errorf("corrupt fatbin: the entry %d bytes in has a bad header, or a size past the fatbin's end", at)
		}
		if span.HasPrefix(data[at:], Magic) {
			break
		}
		at++
	}
	return entries, size, err
}

func readEntry(data []byte) (e Entry, length int, ok bool) {
	if len(data) < entryHeaderSize || le.Uint16(data[2:]) != entryVersion {
		return e, 0, false
	}
	headerSize, sm, flags := uint64(le.Uint32(data[4:])), le.Uint32(data[28:]), le.Uint64(data[40:])
	payload, ok := span.At(data, headerSize, le.Uint64(data[8:]))
	if !ok || headerSize < entryHeaderSize || sm < 10 || sm > 999 {
		return e, 0, false
	}
	e = Entry{
		KindNumber: le.Uint16(data), Offset: int(headerSize), Payload: payload, Size: uint64(len(payload)),
		LZ4: flags&flagLZ4 != 0, Zstd: flags&flagZstd != 0, Obfuscated: flags&flagObfuscated != 0,
	}
	if e.LZ4 || e.Zstd {
		e.Size = le.Uint64(data[56:])
		if e.Payload, ok = span.At(payload, 0, uint64(le.Uint32(data[16:]))); !ok {
			return e, 0, false
		}
	}
	switch e.KindNumber {
	case 1:
		e.Kind = code.PTX
	case 2:
		e.Kind = code.Cubin
	case 8:
		e.Kind = code.LTOIR
	}
	e.Target = target.SM(int(sm), 0)
	if flags&flagArchSpecific != 0 {
		e.Target.Suffix = 'a'
	} else if flags&flagFamily != 0 {
		e.Target.Suffix = 'f'
	}
	source, _ := span.At(data[:headerSize], uint64(le.Uint32(data[32:])), uint64(le.Uint32(data[36:])))
	e.Source = string(span.CString(source, 0))
	return e, int(headerSize) + len(payload), true
}
